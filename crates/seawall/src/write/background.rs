//! Finds the records that have fallen due, and the protocol that can tend each.

use std::sync::Arc;
use std::time::Duration;

use uuid::Uuid;

use super::{Attempt, LedgerError, LedgerFuture, Recoverable, Writes};
use crate::lanes::{self, Items, Lanes};
use crate::typed::Unrouted;
use crate::{Operation, Text};

const POLL_EVERY: Duration = Duration::from_millis(200);
const MOST_AT_ONCE: usize = 64;

/// A [`Recoverable`] of any type.
pub trait Tender: Send + Sync {
    /// See [`Recoverable::operation`].
    fn operation(&self) -> &Operation;

    /// See [`Writes::tend`].
    fn tend<'a>(&'a self, writes: &'a Writes, attempt: Attempt) -> LedgerFuture<'a, ()>;
}

impl<R: Recoverable> Tender for R {
    fn operation(&self) -> &Operation {
        Recoverable::operation(self)
    }

    fn tend<'a>(&'a self, writes: &'a Writes, attempt: Attempt) -> LedgerFuture<'a, ()> {
        Box::pin(writes.tend(attempt, Some(self)))
    }
}

/// Knows how to reach some operations under the policy now in force.
pub trait Routes: Send + Sync + 'static {
    /// The operation with these names, if it is one of them.
    fn route(&self, dependency: &str, operation: &str) -> Option<Box<dyn Tender>>;
}

impl Writes {
    /// Lets the background use `routes`. Those that were added later are asked first.
    pub fn add_routes(&self, routes: Arc<dyn Routes>) {
        self.shared.routes.write().push(routes);
    }

    fn route(&self, attempt: &Attempt) -> Option<Box<dyn Tender>> {
        self.shared.routes.read().iter().rev().find_map(|routes| routes.route(&attempt.dependency, &attempt.operation))
    }

    /// Expires, reconciles and delivers whatever falls due, until it is dropped.
    pub async fn settle_forever(self) {
        lanes::run_forever(Arc::new(self)).await;
    }

    /// The same for one dependency while the policy has it, in a process that knows nothing of the others' writes.
    pub async fn settle_only(self, dependency: &'static str) {
        let (writes, mut complaints) = (Arc::new(self), lanes::Complaints::default());
        loop {
            if writes.engine.operations().iter().any(|operation| operation.dependency() == dependency) {
                complaints.note(Self::NAME, lanes::drain(writes.clone(), dependency).await);
            }
            tokio::time::sleep(POLL_EVERY).await;
        }
    }
}

impl Lanes for Writes {
    const NAME: &str = "reconciliation";

    async fn due(&self) -> Result<Vec<Text>, LedgerError> {
        self.ledger.due_dependencies().await
    }

    async fn run(self: Arc<Self>, dependency: Text) -> Result<(), LedgerError> {
        lanes::drain(self, &dependency).await
    }

    async fn pause(&self) {
        let _ = tokio::time::timeout(POLL_EVERY, self.shared.work_is_due.notified()).await;
    }
}

impl Items for Writes {
    type Item = Attempt;

    async fn fetch(&self, dependency: &str, limit: usize) -> Result<Vec<(Uuid, Attempt)>, LedgerError> {
        Ok(self.ledger.due(dependency, limit).await?.into_iter().map(|attempt| (attempt.id, attempt)).collect())
    }

    /// Most of a bulkhead is left to live calls.
    fn width(&self, attempt: &Attempt) -> usize {
        self.route(attempt)
            .map_or(MOST_AT_ONCE, |route| MOST_AT_ONCE.min(route.operation().bulkhead().size() as usize / 4))
    }

    async fn work(self: Arc<Self>, attempt: Attempt) -> Result<(), LedgerError> {
        match self.route(&attempt) {
            Some(route) => route.tend(&self, attempt).await,
            None => self.tend(attempt, None::<&Unrouted>).await,
        }
    }
}
