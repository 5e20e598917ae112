//! What SQLite lacks of PostgreSQL's hold on a transaction: a time limit for its statements, and that nothing commits after it has failed.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::time::Instant;

use sqlx::SqliteConnection;

/// Virtual machine steps between two looks at the clock. A `COMMIT` or a `ROLLBACK` has fewer, and is never stopped.
const STEPS: i32 = 2000;

/// Holds until it is dropped. The connection keeps its hooks, which then let everything pass.
#[derive(Default)]
pub struct Leash(Arc<State>);

#[derive(Default)]
struct State {
    is_dropped: AtomicBool,
    awaits_rollback: AtomicBool,
}

impl Leash {
    pub(super) async fn put_on(connection: &mut SqliteConnection, deadline: Instant) -> sqlx::Result<Self> {
        let (leash, mut handle) = (Self::default(), connection.lock_handle().await?);
        let [running, committing, rolling_back] = [(); 3].map(|()| leash.0.clone());
        handle.set_progress_handler(STEPS, move || match running.is_dropped.load(SeqCst) {
            false => Instant::now() < deadline,
            // The statement of work that has been dropped runs on, with the rollback waiting behind it.
            true => !running.awaits_rollback.swap(false, SeqCst),
        });
        // Some errors end the transaction, and what follows them would commit statement by statement.
        handle.set_commit_hook(move || committing.is_dropped.load(SeqCst));
        handle.set_rollback_hook(move || rolling_back.awaits_rollback.store(false, SeqCst));
        Ok(leash)
    }

    pub(super) fn note_begin(&self) {
        self.0.awaits_rollback.store(true, SeqCst);
    }

    pub(super) fn allow_commit(self) {
        self.0.awaits_rollback.store(false, SeqCst);
    }
}

impl Drop for Leash {
    fn drop(&mut self) {
        self.0.is_dropped.store(true, SeqCst);
    }
}
