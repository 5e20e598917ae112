//! The one loop behind all background work. Each kind of work has a lane of its own, so that one's backlog never delays
//! another's. Every node runs every lane: there is no leader, and each item's own fencing keeps two nodes from doing one
//! thing twice.

use std::collections::{HashMap, HashSet};
use std::future::poll_fn;
use std::pin::pin;
use std::sync::Arc;
use std::task::Poll;
use std::time::Duration;

use tokio::task::JoinSet;
use tokio::time::{sleep, timeout};
use uuid::Uuid;

use crate::Text;
use crate::write::LedgerError;

const MOST_LANES: usize = 256;
/// The least time between two searches for work, however often the loop is woken.
const LEAST_PAUSE: Duration = Duration::from_millis(5);
const PAUSE_AFTER_TROUBLE: Duration = Duration::from_millis(250);
/// Items read at once for one lane, beyond those in hand.
const READ_AHEAD: usize = 32;
const REFILL_EVERY: Duration = Duration::from_millis(200);

/// Work that is kept in a store.
pub trait Lanes: Send + Sync + 'static {
    /// What the log calls it.
    const NAME: &str;

    /// The lanes that have something to do.
    fn due(&self) -> impl Future<Output = Result<Vec<Text>, LedgerError>> + Send;

    /// Works in one lane until nothing is left to do there.
    fn run(self: Arc<Self>, lane: Text) -> impl Future<Output = Result<(), LedgerError>> + Send;

    /// Resolves when it is time to look for work again.
    fn pause(&self) -> impl Future<Output = ()> + Send;
}

/// Logs a job's trouble when it begins, and not on every round.
#[derive(Debug, Default)]
pub struct Complaints(bool);

impl Complaints {
    /// The value, if there is one.
    pub fn note<T>(&mut self, job: &str, result: Result<T, LedgerError>) -> Option<T> {
        if let (Err(error), false) = (&result, self.0) {
            tracing::error!(job, %error, "background work is held up, because the store cannot be used");
        }
        self.0 = result.is_err();
        result.ok()
    }
}

/// Runs each lane while it has work. It ends only when it is dropped, and its lanes end with it.
pub async fn run_forever<L: Lanes>(lanes: Arc<L>) {
    let (mut running, mut busy) = (JoinSet::new(), HashMap::new());
    let (mut of_lanes, mut of_search) = (Complaints::default(), Complaints::default());
    loop {
        let mut had_trouble = false;
        while let Some(ended) = running.try_join_next_with_id() {
            let id = ended.as_ref().map_or_else(|error| error.id(), |(id, _)| *id);
            busy.retain(|_, lane| *lane != id);
            had_trouble |= ended.ok().and_then(|(_, result)| of_lanes.note(L::NAME, result)).is_none();
        }
        let due = of_search.note(L::NAME, lanes.due().await);
        had_trouble |= due.is_none();
        for lane in due.unwrap_or_default() {
            if busy.len() < MOST_LANES {
                busy.entry(lane).or_insert_with_key(|lane: &Text| running.spawn(lanes.clone().run(lane.clone())).id());
            }
        }
        sleep(if had_trouble { PAUSE_AFTER_TROUBLE } else { LEAST_PAUSE }).await;
        lanes.pause().await;
    }
}

/// A lane of items that are independent of each other.
pub trait Items: Send + Sync + 'static {
    /// One of them.
    type Item: Send + 'static;

    /// Up to `limit` that are due, each with its id.
    fn fetch(
        &self,
        lane: &str,
        limit: usize,
    ) -> impl Future<Output = Result<Vec<(Uuid, Self::Item)>, LedgerError>> + Send;

    /// How many may be in hand, this one included.
    fn width(&self, item: &Self::Item) -> usize;

    /// Takes an item's lease and does its work. Afterwards it must be due no more, or due later.
    fn work(self: Arc<Self>, item: Self::Item) -> impl Future<Output = Result<(), LedgerError>> + Send;
}

/// Works on a lane's due items, several at once, until none is left.
pub async fn drain<I: Items>(items: Arc<I>, lane: &str) -> Result<(), LedgerError> {
    let (mut running, mut in_hand, mut waiting) = (JoinSet::new(), HashSet::new(), Vec::new());
    // After a failure nothing new is begun, and what has been is left to finish.
    let mut failure = None;
    loop {
        if waiting.is_empty() && failure.is_none() {
            waiting = items
                .fetch(lane, in_hand.len() + READ_AHEAD)
                .await
                .map_err(|error| failure = Some(error))
                .unwrap_or_default();
            waiting.retain(|(id, _)| !in_hand.contains(id));
            // Other nodes read the same items. In another order they seldom reach for the same one.
            fastrand::shuffle(&mut waiting);
        }
        while let Some((id, item)) =
            waiting.pop_if(|(_, item)| failure.is_none() && running.len() < items.width(item).max(1))
        {
            let work = items.clone().work(item);
            in_hand.insert(id);
            running.spawn(async move { (id, work.await) });
        }
        let mut ended = match timeout(REFILL_EVERY, running.join_next()).await {
            Ok(None) => return failure.map_or(Ok(()), Err),
            Ok(ended) => ended,
            Err(_) => None,
        };
        while let Some(task) = ended {
            match task.map(|(id, result)| (in_hand.remove(&id), result)) {
                Ok((_, result)) => failure = failure.or(result.err()),
                Err(error) => failure = Some(LedgerError::unchanged(error.to_string())),
            }
            ended = running.try_join_next();
        }
    }
}

/// Runs `work`, and beside it `renew` after every so long, to keep a lease on it.
pub async fn renewing<T, Fut: Future>(work: impl Future<Output = T>, every: Duration, renew: impl Fn() -> Fut) -> T {
    let mut work = pin!(work);
    let mut renewals = pin!(async {
        loop {
            sleep(every).await;
            renew().await;
        }
    });
    poll_fn(|task| match work.as_mut().poll(task) {
        Poll::Pending => renewals.as_mut().poll(task),
        ended => ended,
    })
    .await
}
