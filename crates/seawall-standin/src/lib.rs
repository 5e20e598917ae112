//! A stand-in for Camunda 8, for tests and drills. It follows a deployed BPMN model in memory, behind the part of the
//! REST API that Seawall uses. It is written from Camunda's documentation, and is no workflow engine to rely on.

mod api;
mod instances;
mod jobs;
mod model;

use std::sync::Arc;

use axum::http::StatusCode;
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use tokio::sync::Notify;

use crate::instances::Cluster;

/// One cluster. Clones share it.
#[derive(Clone, Default)]
pub struct StandIn(Arc<Shared>);

#[derive(Default)]
struct Shared {
    cluster: Mutex<Cluster>,
    changed: Notify,
}

/// What has happened so far.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct Tally {
    /// Instances that were started.
    pub started: usize,
    /// Those that have reached an end event.
    pub ended: usize,
    /// Jobs that were completed.
    pub completed_jobs: usize,
    /// Jobs that were handed to a second worker while the first still had them.
    pub handed_out_twice: usize,
}

/// A status and the `detail` of its problem.
struct Refusal(StatusCode, String);

fn not_found(what: &str) -> Refusal {
    Refusal(StatusCode::NOT_FOUND, format!("there is no such {what}"))
}

impl StandIn {
    /// From now on this share of jobs is offered again at once, as if their leases had lapsed.
    pub fn hand_out_twice(&self, share: f64) {
        self.0.cluster.lock().share_twice = share;
    }

    /// What has happened so far.
    pub fn tally(&self) -> Tally {
        self.0.cluster.lock().tally
    }

    fn change<T>(&self, change: impl FnOnce(&mut Cluster) -> T) -> T {
        let changed = change(&mut self.0.cluster.lock());
        self.0.changed.notify_waiters();
        changed
    }
}
