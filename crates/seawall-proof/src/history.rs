//! What happened in one run, as an observer who sees everything would have it. Times count from its start.

use std::collections::BTreeMap;
use std::time::Duration;

use seawall::write::Attempt;
use seawall::{Certainty, Outcome, Text};

/// A request that left a node for the provider.
#[derive(Clone, Debug)]
pub struct Send {
    /// What it pays for. An order has one key, unless it is keyless.
    pub order: usize,
    pub amount: u8,
    pub key: Text,
    /// The caller's request that it was made for. `None` is the background.
    pub request: Option<usize>,
    pub left_at: Duration,
    /// Whether the store had a record of its key at that moment.
    pub was_on_record: bool,
    /// Whether the store had another key of its order as unknown at that moment.
    pub had_unsettled_twin: bool,
    /// When it moved money, if it did.
    pub applied_at: Option<Duration>,
}

/// What a caller was told.
#[derive(Clone, Debug)]
pub struct Answer {
    pub order: usize,
    /// `None` if its key was said to belong to another request.
    pub amount: Option<u8>,
    /// The key that it spoke of. A keyless request may be refused without one.
    pub key: Option<Text>,
    pub request: usize,
    pub asked_at: Duration,
    pub told_at: Duration,
    pub outcome: Outcome,
    /// It was accepted for later delivery.
    pub is_queued: bool,
}

/// What is left of an event or a job, long after the last fault.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Left {
    #[default]
    Gone,
    /// It is gone at an operator's word.
    Discarded,
    InCase,
    /// An event is still in the outbox, or a job is paused on its write.
    Waiting,
    /// A job is in the table for no reason.
    Stuck,
}

/// An event that a service has committed.
#[derive(Clone, Debug, Default)]
pub struct Event {
    pub aggregate: usize,
    /// Its place among all arrivals at the receiver, the first time that it was taken.
    pub arrived: Option<usize>,
    pub left: Left,
}

/// A job that a service has committed. It pays for an order, and then ships it or apologizes.
#[derive(Clone, Debug, Default)]
pub struct Job {
    pub order: usize,
    pub shipped_at: Option<Duration>,
    pub has_apologized: bool,
    pub left: Left,
}

/// What the hook for settled writes was told.
#[derive(Clone, Debug)]
pub struct News {
    pub key: Text,
    pub result: Certainty,
    pub told_at: Duration,
}

#[derive(Clone, Copy, Debug)]
pub enum Subject {
    Order(usize),
    Aggregate(usize),
}

#[derive(Debug, Default)]
pub struct History {
    /// The order of each request, also of those that were never answered.
    pub requests: Vec<usize>,
    pub sends: Vec<Send>,
    pub answers: Vec<Answer>,
    /// In the order of their commits.
    pub events: Vec<Event>,
    pub jobs: Vec<Job>,
    /// `None` if there is no hook.
    pub news: Option<Vec<News>>,
    /// Each key's record, long after the last fault.
    pub records: BTreeMap<Text, Attempt>,
}

impl History {
    /// The keys that have stood for an order.
    pub fn keys_of(&self, order: usize) -> Vec<Text> {
        let sent = self.sends.iter().filter(|send| send.order == order).map(|send| &send.key);
        let told = self.answers.iter().filter(|answer| answer.order == order).flat_map(|answer| &answer.key);
        let mut keys = Vec::from_iter(sent.chain(told).cloned().chain([order.to_string().into()]));
        keys.sort();
        keys.dedup();
        keys
    }

    pub fn of(&self, subject: Subject) -> String {
        fn lines<T: std::fmt::Debug>(items: impl Iterator<Item = T>) -> String {
            items.map(|item| format!("{item:?}\n")).collect()
        }
        match subject {
            Subject::Aggregate(aggregate) => {
                lines(self.events.iter().enumerate().filter(|(_, event)| event.aggregate == aggregate))
            }
            Subject::Order(order) => {
                let mut text = lines(self.sends.iter().filter(|send| send.order == order))
                    + &lines(self.answers.iter().filter(|answer| answer.order == order))
                    + &lines(self.jobs.iter().filter(|job| job.order == order));
                for record in self.keys_of(order).iter().filter_map(|key| self.records.get(key)) {
                    text +=
                        &format!("{} {} {:?} {:?}\n", record.key, record.operation, record.status, record.detail.terms);
                    text += &lines(record.detail.history.iter());
                    text += &lines(self.news.iter().flatten().filter(|news| news.key == record.key));
                }
                text
            }
        }
    }
}
