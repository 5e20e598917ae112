//! How far a consumer has got in each partition that it has. Messages finish out of order, and an offset may be stored
//! only once all before it have finished.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use parking_lot::Mutex;
use rdkafka::consumer::{BaseConsumer, Consumer, ConsumerContext, Rebalance};
use rdkafka::error::KafkaError;
use rdkafka::{ClientContext, Statistics};
use seawall_durable::{Inbox, Lag};

use crate::publisher::Logging;

/// One partition, from its assignment to its revocation.
#[derive(Default)]
pub(crate) struct Partition {
    /// Messages in hand, each with its time.
    unfinished: BTreeMap<i64, Option<SystemTime>>,
    /// The last that was taken in hand, and its time.
    latest: Option<(i64, Option<SystemTime>)>,
    pub is_revoked: bool,
}

impl Partition {
    pub fn begin(&mut self, offset: i64, time: Option<SystemTime>) {
        self.unfinished.insert(offset, time);
        self.latest = Some((offset, time));
    }

    /// Returns the offset up to which everything is finished, if that has moved.
    pub fn finish(&mut self, offset: i64) -> Option<i64> {
        let was_first = self.unfinished.keys().next() == Some(&offset);
        self.unfinished.remove(&offset);
        let done = self.unfinished.keys().next().map(|first| first - 1).or(self.latest.map(|(offset, _)| offset));
        done.filter(|_| was_first && !self.is_revoked)
    }
}

type TopicAndNumber = (String, i32);

pub(crate) struct Progress {
    pub inbox: Arc<Inbox>,
    partitions: Mutex<HashMap<TopicAndNumber, Arc<Mutex<Partition>>>>,
}

impl Progress {
    pub fn new(inbox: Arc<Inbox>) -> Self {
        Self { inbox, partitions: Mutex::default() }
    }

    pub fn partition(&self, topic: &str, partition: i32) -> Arc<Mutex<Partition>> {
        self.partitions.lock().entry((topic.to_owned(), partition)).or_default().clone()
    }
}

impl ClientContext for Progress {
    fn error(&self, error: KafkaError, reason: &str) {
        Logging.error(error, reason);
    }

    fn stats(&self, statistics: Statistics) {
        let mut lags = Vec::new();
        for (topic, figures) in &statistics.topics {
            for figures in figures.partitions.values().filter(|figures| figures.partition >= 0 && figures.desired) {
                let state = self.partition(topic, figures.partition);
                let state = state.lock();
                let next = state.unfinished.keys().next().copied().or(state.latest.map(|(offset, _)| offset + 1));
                let next = next.unwrap_or(figures.committed_offset.max(figures.lo_offset));
                // A transaction's marker has an offset but is no message, so with nothing in hand the client knows best.
                let is_at_end =
                    state.unfinished.is_empty() && figures.fetchq_cnt == 0 && figures.next_offset >= figures.ls_offset;
                let messages = if is_at_end { 0 } else { (figures.ls_offset - next).max(0) };
                // What has not been read yet is no older than the last that was.
                let oldest = state.unfinished.values().next().copied().or(state.latest.map(|(_, time)| time)).flatten();
                let age =
                    oldest.filter(|_| messages > 0).and_then(|time| time.elapsed().ok()).unwrap_or(Duration::ZERO);
                lags.push(Lag { topic: topic.clone(), partition: figures.partition, messages, age });
            }
        }
        self.inbox.store().report_lag(self.inbox.name(), lags);
    }
}

impl ConsumerContext for Progress {
    /// What is in hand of a revoked partition is dropped, since its next owner reads it again. A handler that is still
    /// running holds its message's row in the inbox, so that owner waits for it and keeps the order.
    fn pre_rebalance(&self, consumer: &BaseConsumer<Self>, rebalance: &Rebalance<'_>) {
        if let Rebalance::Revoke(revoked) = rebalance {
            // A pause outlives the assignment, and the partition would come back paused.
            let _ = consumer.resume(revoked);
            let mut partitions = self.partitions.lock();
            let gone = revoked
                .elements()
                .into_iter()
                .filter_map(|one| partitions.remove(&(one.topic().to_owned(), one.partition())));
            gone.for_each(|partition| partition.lock().is_revoked = true);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_offset_is_stored_only_when_all_before_it_have_finished() {
        let mut partition = Partition::default();
        [10, 11, 13, 14].into_iter().for_each(|offset| partition.begin(offset, None));
        assert_eq!([11, 10, 14, 13].map(|offset| partition.finish(offset)), [None, Some(12), None, Some(14)]);
        partition.begin(15, None);
        partition.is_revoked = true;
        assert_eq!(partition.finish(15), None);
    }
}
