//! What this process knows of its own durable work, for its metrics.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Duration;

use parking_lot::Mutex;
use seawall::write::Category;

use crate::Store;

/// How far a consumer is behind in one partition.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Lag {
    /// The topic.
    pub topic: String,
    /// The partition.
    pub partition: i32,
    /// Messages that are not done with yet.
    pub messages: i64,
    /// How old the oldest of them is.
    pub age: Duration,
}

#[derive(Default)]
pub(crate) struct Figures {
    cases_opened: [AtomicU64; Category::ALL.len()],
    lags: Mutex<BTreeMap<String, Vec<Lag>>>,
}

impl Store {
    pub(crate) fn count_case(&self, category: Category) {
        self.figures.cases_opened[category as usize].fetch_add(1, Relaxed);
    }

    /// How many cases about events, messages or jobs this process has opened.
    pub fn cases_opened(&self, category: Category) -> u64 {
        self.figures.cases_opened[category as usize].load(Relaxed)
    }

    /// Replaces what is known of a consumer's lag.
    pub fn report_lag(&self, consumer: &str, lags: Vec<Lag>) {
        self.figures.lags.lock().insert(consumer.to_owned(), lags);
    }

    /// Each of this process's consumers, with its lag in the partitions that it has.
    pub fn lags(&self) -> BTreeMap<String, Vec<Lag>> {
        self.figures.lags.lock().clone()
    }
}
