//! Delivers the events of one kind of aggregate: each aggregate's in turn, and many aggregates at once.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;
use std::time::Duration;

use seawall::event::{Delivery, Sink};
use seawall::write::{Ledger, LedgerError};
use seawall::{RetryPolicy, Text};
use tokio::sync::Semaphore;
use tokio::task::JoinSet;
use tokio::time::{Instant, sleep, timeout_at};

use super::Shared;
use super::table::{MOST_BYTES_PER_FETCH, Stored, for_each_of, free_held, wait_until};

const BATCH: usize = 1000;
/// The database measures every payload of a batch, so batches grow only while payloads prove small.
const FIRST_BATCH: usize = 32;
const LONGEST_ASKED_WAIT: Duration = Duration::from_secs(3600);
/// A round waits this long for its slowest aggregate, and then goes on without it.
const ROUND_TIME: Duration = Duration::from_millis(200);
/// An aggregate reports what it has delivered at least this often.
const TURN_TIME: Duration = Duration::from_secs(1);
const PAUSE_IN_AN_OUTAGE: Duration = Duration::from_millis(250);
const BACKOFF: RetryPolicy = RetryPolicy::endless(Duration::from_millis(250), Duration::from_secs(10));

/// What one aggregate's turn came to.
struct Turn {
    aggregate: Text,
    delivered: Vec<i64>,
    /// One of those had been stuck, so others may be held behind it.
    has_unstuck: bool,
    stopped_at: Option<(Stored, Delivery)>,
}

async fn take_turn(aggregate: Text, events: Vec<Stored>, sink: Option<Arc<dyn Sink>>, places: Arc<Semaphore>) -> Turn {
    let _place = places.acquire().await;
    let (mut turn, began) =
        (Turn { aggregate, delivered: Vec::new(), has_unstuck: false, stopped_at: None }, Instant::now());
    for stored in events.into_iter().take_while(|_| began.elapsed() < TURN_TIME) {
        let delivery = match (&sink, stored.flaw) {
            (None, _) => {
                Delivery::Undeliverable(format!("`outbox` has no route for `{}`", stored.event.aggregate.kind))
            }
            (_, Some(flaw)) => Delivery::Undeliverable(flaw.to_owned()),
            (Some(sink), None) => sink.deliver(&stored.event).await,
        };
        if delivery != Delivery::Delivered {
            turn.stopped_at = Some((stored, delivery));
            break;
        }
        turn.delivered.push(stored.seq);
        turn.has_unstuck |= stored.tries > 0;
    }
    turn
}

pub(super) async fn run(relay: &Shared, kind: &str) -> Result<(), LedgerError> {
    let width = relay.sinks.read().get(kind).map_or(BATCH, |sink| sink.width().clamp(1, BATCH));
    let (mut turns, mut busy, places) = (JoinSet::new(), HashSet::<Text>::new(), Arc::new(Semaphore::new(width)));
    let mut batch = FIRST_BATCH;
    loop {
        let mut held = Vec::new();
        if !relay.stopping.is_cancelled() && relay.holds_lease(kind).await? && turns.len() < width {
            let (sink, mut by_aggregate) = (relay.sinks.read().get(kind).cloned(), HashMap::<_, Vec<_>>::new());
            let events = relay.store.ready_events(kind, &Vec::from_iter(busy.iter().map(Text::as_str)), batch).await?;
            let usual_size = events.iter().map(|stored| stored.size).sum::<usize>() / events.len().max(1);
            batch = (MOST_BYTES_PER_FETCH / usual_size.max(1)).clamp(1, BATCH.min(batch * 8));
            for stored in events {
                if stored.is_behind {
                    held.push(stored.seq)
                } else {
                    by_aggregate.entry(stored.event.aggregate.id.clone()).or_default().push(stored)
                }
            }
            // Events that have failed before go last, so that they do not use up a half-open circuit's trials.
            let mut aggregates = Vec::from_iter(by_aggregate);
            aggregates.sort_by_key(|(_, events)| (events[0].tries, events[0].seq));
            for (aggregate, events) in aggregates {
                busy.insert(aggregate.clone());
                turns.spawn(take_turn(aggregate, events, sink.clone(), places.clone()));
            }
        }
        if turns.is_empty() && held.is_empty() {
            return Ok(());
        }
        let (mut ended, round_end) = (Vec::new(), Instant::now() + ROUND_TIME);
        while let Ok(Some(turn)) = timeout_at(round_end, turns.join_next()).await {
            ended.push(turn.map_err(|error| LedgerError::unchanged(error.to_string()))?);
        }
        record(relay, kind, &held, &ended).await?;
        ended.iter().for_each(|turn| _ = busy.remove(&turn.aggregate));
        let is_outage = |turn: &Turn| {
            turn.delivered.is_empty() && !matches!(turn.stopped_at, Some((_, Delivery::Undeliverable(_))))
        };
        if !ended.is_empty() && ended.iter().all(is_outage) {
            sleep(PAUSE_IN_AN_OUTAGE).await;
        }
    }
}

async fn record(relay: &Shared, kind: &str, held: &[i64], turns: &[Turn]) -> Result<(), LedgerError> {
    let delivered = Vec::from_iter(turns.iter().flat_map(|turn| turn.delivered.iter().copied()));
    let mut statements = Vec::from_iter(
        delivered.chunks(BATCH).filter_map(|seqs| for_each_of("DELETE FROM seawall_outbox WHERE seq IN", seqs)),
    );
    statements
        .extend(for_each_of("UPDATE seawall_outbox SET state = 'held' WHERE state || '' = 'ready' AND seq IN", held));
    for turn in turns {
        if let Some((stored, Delivery::Failed { cause, retry_after })) = &turn.stopped_at {
            let wait = BACKOFF.backoff(stored.tries.try_into().unwrap_or(u32::MAX).saturating_add(1), fastrand::f64());
            let wait = wait.max(retry_after.unwrap_or_default().min(LONGEST_ASKED_WAIT));
            tracing::debug!(event_id = stored.event.id.as_str(), cause, "an event will be tried again");
            statements.push(wait_until(stored.seq, relay.store.now() + wait));
        }
        statements.extend(turn.has_unstuck.then(|| free_held(Some((kind, &turn.aggregate)))));
    }
    if !statements.is_empty() {
        relay.store.database.write(statements).await?;
    }
    for turn in turns {
        if let Some((stored, Delivery::Undeliverable(cause))) = &turn.stopped_at {
            relay.store.park_event(stored, cause).await?;
        }
    }
    Ok(())
}
