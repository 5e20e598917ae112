//! The last quarter of an hour on this node, for the console's charts.

use std::collections::{BTreeMap, VecDeque};
use std::sync::{Arc, Weak};
use std::time::Duration;

use seawall::breaker::CircuitState;
use seawall::stats::{Count, Histogram, LAST_COUNTED_TRY, Timing};
use seawall::write::{Ledger, Timestamp};
use seawall::{CircuitReport, ENDPOINTS, Engine, Operation};
use seawall_config::CAMUNDA;

use crate::Console;

pub(crate) const SAMPLE_EVERY: Duration = Duration::from_secs(2);
const MOST_SAMPLES: usize = 451;
const MOST_CHANGES: usize = 20;
const FAILED: [Count; 5] =
    [Count::CallFailed, Count::CallTimedOut, Count::CallUnavailable, Count::CallUnknown, Count::CallStoreUnavailable];
const REFUSED: [Count; 3] = [Count::CallCircuitOpen, Count::CallBulkheadFull, Count::CallRateLimited];

/// One dependency at one time. Counts are since the node started.
#[derive(Clone)]
pub(crate) struct Sample {
    pub at: Timestamp,
    pub calls: u64,
    pub failed: u64,
    pub refused: u64,
    pub retries: u64,
    pub tries: Histogram,
    /// Places taken and places in all, of its fullest bulkhead.
    pub bulkhead: (u32, u32),
    /// That of its worst circuit.
    pub state: CircuitState,
}

#[derive(Default)]
pub(crate) struct History {
    pub samples: BTreeMap<String, VecDeque<Sample>>,
    /// Each circuit's changes, latest first.
    pub changes: BTreeMap<String, VecDeque<(Timestamp, String)>>,
    circuits: BTreeMap<String, CircuitReport>,
}

pub(crate) fn dependency_of(circuit: &str) -> &str {
    circuit.split('.').next().unwrap_or_default()
}

pub(crate) fn worst(states: impl IntoIterator<Item = CircuitState>) -> CircuitState {
    states
        .into_iter()
        .max_by_key(|&state| (state == CircuitState::Open, state == CircuitState::HalfOpen))
        .unwrap_or(CircuitState::Closed)
}

fn sample(operations: &[Arc<Operation>], at: Timestamp) -> Sample {
    // A long poll is slow when all is well.
    let operations = Vec::from_iter(
        operations.iter().filter(|operation| (operation.dependency(), operation.name()) != (CAMUNDA, "activate")),
    );
    let sum = |counts: &[Count]| {
        operations.iter().flat_map(|operation| counts.iter().map(|&count| operation.stats().get(count))).sum()
    };
    let mut tries = Histogram::default();
    for own in operations.iter().map(|operation| operation.stats().histogram(Timing::Try)) {
        tries.buckets.iter_mut().zip(own.buckets).for_each(|(sum, count)| *sum += count);
        tries.sum += own.sum;
    }
    let bulkheads = operations.iter().map(|operation| (operation.bulkhead().in_use(), operation.bulkhead().size()));
    Sample {
        at,
        calls: sum(&Count::ENDINGS.map(|(count, _)| count)),
        failed: sum(&FAILED),
        refused: sum(&REFUSED),
        retries: operations
            .iter()
            .flat_map(|operation| (2..=LAST_COUNTED_TRY).map(|number| operation.stats().retries(number)))
            .sum(),
        tries,
        bulkhead: bulkheads
            .max_by_key(|&(used, size)| (u64::from(used) * 1000 / u64::from(size.max(1)), size))
            .unwrap_or_default(),
        state: worst(operations.iter().map(|operation| operation.circuit_state())),
    }
}

impl History {
    fn note(&mut self, engine: &Engine, at: Timestamp) {
        let mut before = std::mem::take(&mut self.samples);
        for operations in engine.operations().chunk_by(|one, next| one.dependency() == next.dependency()) {
            let name = operations[0].dependency();
            if name != ENDPOINTS {
                let mut samples = before.remove(name).unwrap_or_default();
                samples.drain(..(samples.len() + 1).saturating_sub(MOST_SAMPLES));
                samples.push_back(sample(operations, at));
                self.samples.insert(name.to_owned(), samples);
            }
        }
        let before = std::mem::replace(
            &mut self.circuits,
            engine.circuits().into_iter().map(|report| (report.name.clone(), report)).collect(),
        );
        self.changes.retain(|name, _| self.circuits.contains_key(name));
        for (old, now) in self.circuits.iter().filter_map(|(name, now)| Some((before.get(name)?, now))) {
            let openings = now.history.entered[CircuitState::Open as usize]
                .saturating_sub(old.history.entered[CircuitState::Open as usize]);
            let change = match (now.state.as_str(), now.forced.is_some()) {
                _ if (old.state, old.forced, openings) == (now.state, now.forced, 0) => continue,
                (state, true) => format!("forced {state}"),
                (state, _) if openings > 0 && now.state != CircuitState::Open => {
                    format!("opened, and is {state} again")
                }
                (state, _) => state.to_owned(),
            };
            if let Some(latest) =
                self.samples.get_mut(dependency_of(&now.name)).and_then(VecDeque::back_mut).filter(|_| openings > 0)
            {
                latest.state = CircuitState::Open;
            }
            let changes = self.changes.entry(now.name.clone()).or_default();
            changes.push_front((at, change));
            changes.truncate(MOST_CHANGES);
        }
    }
}

/// It ends with its console.
pub(crate) async fn keep(console: Weak<Console>) {
    while let Some(console) = console.upgrade() {
        console.history.lock().note(console.writes.engine(), console.store.now());
        drop(console);
        tokio::time::sleep(SAMPLE_EVERY).await;
    }
}
