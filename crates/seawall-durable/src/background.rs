//! The work that nobody waits for.

use std::sync::Arc;
use std::time::Duration;

use seawall::lanes::Complaints;
use seawall::write::{Status, Writes};
use tokio::task::JoinSet;
use tokio::time::sleep;

use crate::Store;

const HOUSEKEEPING_EVERY: Duration = Duration::from_secs(1);
/// Retention removes this many at a time and then makes way, so that live writes never wait long behind it.
const PRUNE_BATCH: usize = 200;
const PRUNE_PAUSE: Duration = Duration::from_millis(5);
/// With this many writes waiting for delivery, no more are accepted.
const MOST_QUEUED: usize = 100_000;

/// Expiry, reconciliation, delivery, retention and operators' circuit orders. It stops when dropped; a write that it
/// has sent still runs to its end under [`Writes::drain`].
pub struct Background {
    _tasks: JoinSet<()>,
}

impl Background {
    /// Starts the work on the current runtime.
    pub fn start(store: Arc<Store>, writes: Writes) -> Self {
        Self::beside(writes.clone().settle_forever(), store, writes)
    }

    /// The same for a process that makes writes to one dependency alone, and so knows nothing of the others'.
    pub fn reconciling_only(store: Arc<Store>, writes: Writes, dependency: &'static str) -> Self {
        Self::beside(writes.clone().settle_only(dependency), store, writes)
    }

    fn beside(reconciling: impl Future<Output = ()> + Send + 'static, store: Arc<Store>, writes: Writes) -> Self {
        let mut tasks = JoinSet::from_iter([reconciling]);
        tasks.spawn(prune(store.clone()));
        tasks.spawn(follow_store(store, writes));
        Self { _tasks: tasks }
    }
}

async fn prune(store: Arc<Store>) {
    let mut trouble = Complaints::default();
    loop {
        let has_more = trouble.note("retention", store.prune(PRUNE_BATCH).await) >= Some(PRUNE_BATCH);
        sleep(if has_more { PRUNE_PAUSE } else { HOUSEKEEPING_EVERY }).await;
    }
}

async fn follow_store(store: Arc<Store>, writes: Writes) {
    let mut trouble = Complaints::default();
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
