//! What the write protocol needs of a store.

use std::pin::Pin;
use std::sync::Arc;

use uuid::Uuid;

use super::{Attempt, Timestamp};

/// What a [`Ledger`] returns. It must end within a few seconds, whatever state the store is in.
pub type LedgerFuture<'a, T> = Pin<Box<dyn Future<Output = Result<T, LedgerError>> + Send + 'a>>;

/// The store could not be used.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{cause}")]
pub struct LedgerError {
    /// What went wrong, free of secrets.
    pub cause: String,
    /// The change may be stored all the same, as when the connection broke during its commit.
    pub maybe_stored: bool,
}

impl LedgerError {
    /// A failure after which the store is certainly unchanged.
    pub fn unchanged(cause: impl Into<String>) -> Self {
        Self { cause: cause.into(), maybe_stored: false }
    }
}

/// A durable map of [`Attempt`]s with compare-and-swap. Every decision about a write is the engine's, so all stores
/// behave alike.
pub trait Ledger: Send + Sync + 'static {
    /// The time on the store's clock.
    fn now(&self) -> Timestamp;

    /// Stores `attempt` if it directly follows what is stored: generation 1 needs its id and its twin to be free, and
    /// any other needs the record to be one generation behind. `true` means that the change is on disk.
    fn put(&self, attempt: Arc<Attempt>) -> LedgerFuture<'_, bool>;

    /// The record with this id.
    fn get(&self, id: Uuid) -> LedgerFuture<'_, Option<Attempt>>;

    /// The record with this [`Attempt::twin`].
    fn get_twin(&self, twin: Uuid) -> LedgerFuture<'_, Option<Attempt>>;

    /// Up to `limit` records whose [`Attempt::due_at`] has come, longest overdue first.
    fn due(&self, limit: usize) -> LedgerFuture<'_, Vec<Attempt>>;
}
