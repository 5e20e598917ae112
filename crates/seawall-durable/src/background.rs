//! The work that nobody waits for. Every node does all of it: there is no leader, and the ledger's fencing keeps two
//! nodes from doing one thing twice.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;
use std::time::Duration;

use seawall::Text;
use seawall::write::{Attempt, LedgerError, Recoverable, Status, Writes};
use tokio::task::JoinSet;
use tokio::time::{sleep, timeout};

use crate::Store;

const POLL_EVERY: Duration = Duration::from_millis(200);
const HOUSEKEEPING_EVERY: Duration = Duration::from_secs(1);
/// Records read at once for one dependency, beyond those in hand.
const READ_AHEAD: usize = 32;
const MOST_AT_ONCE: usize = 64;
/// Retention removes this many at a time and then makes way, so that live writes never wait long behind it.
const PRUNE_BATCH: usize = 200;
const PRUNE_PAUSE: Duration = Duration::from_millis(5);
/// With this many writes waiting for delivery, no more are accepted.
const MOST_QUEUED: usize = 100_000;

/// Finds a record's operation under the policy now in force.
pub trait Routes: Send + Sync + 'static {
    /// The protocol's form of an operation.
    type Route: Recoverable + 'static;

    /// The operation with these names.
    fn route(&self, dependency: &str, operation: &str) -> Option<Self::Route>;
}

/// Expiry, reconciliation, delivery, retention and operators' circuit orders. It stops when dropped; a write that it
/// has sent still runs to its end under [`Writes::drain`].
pub struct Background {
    _tasks: JoinSet<()>,
}

impl Background {
    /// Starts the work on the current runtime.
    pub fn start<R: Routes>(store: Arc<Store>, writes: Writes, routes: Arc<R>) -> Self {
        let mut tasks = JoinSet::new();
        tasks.spawn(prune(store.clone()));
        tasks.spawn(follow_store(store, writes.clone()));
        tasks.spawn(settle(writes, routes));
        Self { _tasks: tasks }
    }
}

/// Logs a job's trouble when it begins, and not on every round.
#[derive(Default)]
struct Trouble(bool);

impl Trouble {
    fn note<T>(&mut self, job: &str, result: Result<T, LedgerError>) -> Option<T> {
        if let (Err(error), false) = (&result, self.0) {
            tracing::error!(job, %error, "background work is held up, because the store cannot be used");
        }
        self.0 = result.is_err();
        result.ok()
    }
}

async fn prune(store: Arc<Store>) {
    let mut trouble = Trouble::default();
    loop {
        let has_more = trouble.note("retention", store.prune(PRUNE_BATCH).await) == Some(PRUNE_BATCH);
        sleep(if has_more { PRUNE_PAUSE } else { HOUSEKEEPING_EVERY }).await;
    }
}

async fn follow_store(store: Arc<Store>, writes: Writes) {
    let mut trouble = Trouble::default();
    loop {
        let round = async {
            store.obey_circuit_orders(writes.engine()).await?;
            writes.set_queue_full(store.count(Status::Queued, MOST_QUEUED).await? >= MOST_QUEUED as i64);
            Ok(())
        };
        trouble.note("circuits", round.await);
        sleep(HOUSEKEEPING_EVERY / 2).await;
    }
}

/// Gives each dependency with work a lane of its own, so that one's backlog never delays another's.
async fn settle<R: Routes>(writes: Writes, routes: Arc<R>) {
    let (mut lanes, mut busy, mut trouble) = (JoinSet::new(), HashMap::new(), Trouble::default());
    loop {
        while let Some(ended) = lanes.try_join_next_with_id() {
            let id = ended.as_ref().map_or_else(|error| error.id(), |(id, _)| *id);
            busy.retain(|_, lane| *lane != id);
            ended.ok().and_then(|(_, result)| trouble.note("reconciliation", result));
        }
        for dependency in trouble.note("reconciliation", writes.ledger().due_dependencies().await).unwrap_or_default() {
            let start = |name: &Text| lanes.spawn(lane(writes.clone(), routes.clone(), name.clone())).id();
            busy.entry(dependency).or_insert_with_key(start);
        }
        // The short pause keeps a stream of accepted writes from becoming a stream of scans.
        sleep(POLL_EVERY / 20).await;
        let _ = timeout(POLL_EVERY, writes.work_is_due()).await;
    }
}

/// Tends one dependency's due records until none is left.
async fn lane<R: Routes>(writes: Writes, routes: Arc<R>, dependency: Text) -> Result<(), LedgerError> {
    let (mut running, mut in_hand, mut waiting) = (JoinSet::new(), HashSet::new(), Vec::<Attempt>::new());
    loop {
        if waiting.is_empty() {
            waiting = writes.ledger().due(&dependency, in_hand.len() + READ_AHEAD).await?;
            waiting.retain(|attempt| !in_hand.contains(&attempt.id));
            // Other nodes read the same records. In another order they seldom reach for the same one.
            fastrand::shuffle(&mut waiting);
        }
        while let Some(attempt) = waiting.pop() {
            let route = routes.route(&attempt.dependency, &attempt.operation);
            // Most of a bulkhead is left to live calls.
            let share = route.as_ref().map_or(MOST_AT_ONCE, |route| route.operation().bulkhead().size() as usize / 4);
            if running.len() >= share.clamp(1, MOST_AT_ONCE) {
                waiting.push(attempt);
                break;
            }
            let (writes, id) = (writes.clone(), attempt.id);
            in_hand.insert(id);
            running.spawn(async move { (id, writes.tend(attempt, route.as_ref()).await) });
        }
        let mut ended = match timeout(POLL_EVERY, running.join_next()).await {
            Ok(None) => return Ok(()),
            Ok(ended) => ended,
            Err(_) => None,
        };
        while let Some(task) = ended {
            let (id, result) = task.map_err(|error| LedgerError::unchanged(error.to_string()))?;
            result?;
            in_hand.remove(&id);
            ended = running.try_join_next();
        }
    }
}
