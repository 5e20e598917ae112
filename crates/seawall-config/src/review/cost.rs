//! What one call can cost its caller and its dependency.

use std::time::Duration;

use seawall::Effect;

use super::Subject;
use crate::Config;

/// An operation's worst case.
#[derive(Clone, Debug, PartialEq)]
pub struct Cost {
    /// Its dependency's name.
    pub dependency: String,
    /// Its own.
    pub operation: String,
    /// What repeating it would do.
    pub effect: Effect,
    /// The longest that a caller waits.
    pub longest_wait: Duration,
    /// The limit for one try.
    pub timeout: Duration,
    /// The most tries of one call.
    pub most_tries: u32,
    /// Tries for each call when all of many calls fail, before any circuit opens.
    pub amplification: f64,
    /// The most tries in flight on one node, in its bulkhead.
    pub most_in_flight: u32,
}

impl Subject<'_> {
    /// The tries that can begin within the deadline if each takes `each`.
    pub(super) fn tries_that_fit(&self, each: Duration) -> u32 {
        let (retry, mut elapsed) = (self.own.retry, Duration::ZERO);
        let retries = (1..retry.max_attempts).take_while(|&made| {
            elapsed += each + retry.backoff(made, 1.0);
            elapsed < self.own.deadline()
        });
        1 + retries.count() as u32
    }

    pub(super) fn most_tries(&self) -> u32 {
        // Both of a hedged pair count as tries, with no backoff between them.
        let retried = self.tries_that_fit(Duration::ZERO);
        if self.own.hedge.is_some() { (retried + 1).min(self.own.retry.max_attempts.max(2)) } else { retried }
    }

    pub(super) fn longest_wait(&self) -> Duration {
        let bulkhead = self.bulkhead();
        let queued = if bulkhead.queue_size == 0 { Duration::ZERO } else { bulkhead.max_wait.unwrap_or(Duration::MAX) };
        // A dependency's Retry-After can stretch a backoff to any length.
        let longest = if self.most_tries() > 1 { Duration::MAX } else { queued.saturating_add(self.own.timeout) };
        longest.min(self.own.deadline())
    }
}

impl Config {
    /// The worst case of each operation of each dependency that the file declares.
    pub fn costs(&self) -> Vec<Cost> {
        let cost = |subject: Subject<'_>| {
            let (most_tries, budget) = (subject.most_tries(), subject.own.retry.budget);
            Cost {
                dependency: subject.dependency.to_owned(),
                operation: subject.name.to_owned(),
                effect: subject.own.effect,
                longest_wait: subject.longest_wait(),
                timeout: subject.own.timeout,
                most_tries,
                amplification: budget
                    .map_or(f64::MAX, |budget| (100.0 + budget.percent) / 100.0)
                    .min(most_tries.into()),
                most_in_flight: subject.bulkhead().max_concurrent,
            }
        };
        self.subjects().map(cost).collect()
    }
}
