//! A payment provider behind a bad network. It keeps to what the policy says of it, and to nothing more.

use std::future::pending;
use std::sync::Arc;
use std::time::Duration;

use seawall::write::Finding;
use seawall::{Fault, Outcome, Reply, Text, Verdict};
use tokio::time::sleep;

use crate::history::Send;
use crate::world::World;
use crate::{ms, one_in};

/// No request is on its way for longer.
pub const LONGEST_WAY: Duration = Duration::from_millis(2500);
pub const DEDUPE_WINDOW: Duration = Duration::from_secs(50);

pub fn way(is_stormy: bool) -> Duration {
    if is_stormy && one_in(3) { LONGEST_WAY.mul_f64(fastrand::f64().sqrt()) } else { ms(fastrand::u64(1..30)) }
}

impl World {
    /// From here on the request travels, whatever becomes of its sender.
    pub async fn send(
        self: &Arc<Self>,
        (order, amount): (usize, u8),
        key: Text,
        request: Option<usize>,
    ) -> Result<Reply<()>, Fault> {
        let (was_on_record, mut had_unsettled_twin) = (self.record(&key).await.is_some(), false);
        let keys = self.history.lock().keys_of(order);
        for twin in keys.iter().filter(|&twin| *twin != key) {
            had_unsettled_twin |= self.record(twin).await.is_some_and(|twin| twin.outcome() == Outcome::Unknown);
        }
        let send = Send {
            order,
            amount,
            key,
            request,
            left_at: self.now(),
            was_on_record,
            had_unsettled_twin,
            applied_at: None,
        };
        let (world, is_stormy) = (self.clone(), self.is_stormy(order));
        let number = {
            let sends = &mut self.history.lock().sends;
            sends.push(send);
            sends.len() - 1
        };
        let arrival = tokio::spawn(async move {
            sleep(way(is_stormy)).await;
            match fastrand::u32(..if is_stormy { 10 } else { 1 }) {
                1 => None,
                2 => Some(Verdict::UNKNOWN),
                3 => Some(Verdict::THROTTLED),
                _ => Some(world.work_on(number)),
            }
        });
        let verdict = arrival.await.unwrap();
        sleep(way(is_stormy)).await;
        match (verdict, fastrand::u32(..if is_stormy { 6 } else { 1 })) {
            (None, _) | (_, 1) => pending().await,
            (_, 2) => Err(Fault::broken("the connection broke")),
            (_, 3) => Ok(Reply::new((), Verdict::UNKNOWN)),
            (Some(verdict), _) => Ok(Reply::new((), verdict)),
        }
    }

    fn work_on(&self, number: usize) -> Verdict {
        let (sends, now) = (&mut self.history.lock().sends, self.now());
        let Send { order, key, .. } = sends[number].clone();
        // At worst it counts its window from the moment that the request left.
        let is_remembered =
            |send: &Send| send.key == key && send.applied_at.is_some() && now < send.left_at + DEDUPE_WINDOW;
        if Self::deduplicates(order) && sends.iter().any(is_remembered) {
            return Verdict::APPLIED;
        }
        // It does not remember a rejection, and may take the same request later.
        if order % 7 == 6 && !one_in(3) {
            return Verdict::REJECTED;
        }
        sends[number].applied_at = Some(now);
        Verdict::APPLIED
    }

    /// What its books say now, as an operator would read them.
    pub fn is_applied(&self, key: &str) -> bool {
        self.history.lock().sends.iter().any(|send| send.key == key && send.applied_at.is_some())
    }

    pub async fn look_up(&self, order: usize, key: &str) -> Result<Reply<Finding>, Fault> {
        sleep(ms(fastrand::u64(1..30))).await;
        let finding = if self.is_applied(key) { Finding::Applied(None) } else { Finding::NotApplied };
        sleep(way(self.is_stormy(order))).await;
        match self.is_stormy(order) && one_in(3) {
            true => Ok(Reply::new(Finding::Undecided, Verdict::UNKNOWN)),
            false => Ok(Reply::new(finding, Verdict::APPLIED)),
        }
    }
}
