//! Takes connections from the user's pool: fairly between tenants, and with a quick refusal when it is full.

use std::sync::Arc;
use std::time::Duration;

use seawall::bulkhead::{Bulkhead, Entry, Permit};
use seawall::{BulkheadPolicy, Code, Failure, Moment, TimeoutBudget};
use sqlx::Pool;
use sqlx::pool::PoolConnection;
use tokio::time::{Instant, timeout};

use super::{Backend, TxError, left_of};

const MOST_WAITING: u32 = 10_000;
/// A connection is back in the pool a moment after its place is free.
const HAND_OVER_TIME: Duration = Duration::from_millis(25);

pub(super) struct Connections<DB: Backend> {
    pub pool: Pool<DB>,
    /// The pool serves in the order of arrival, so one tenant's burst would fill it for all.
    places: Arc<Bulkhead>,
    made: Instant,
}

fn refusal(code: Code, message: &'static str) -> TxError {
    Failure::new(code, message).with_retry_after(Duration::from_secs(1)).into()
}

fn full() -> TxError {
    refusal(Code::BulkheadFull, "every connection to the database is in use")
}

impl<DB: Backend> Connections<DB> {
    pub fn new(pool: Pool<DB>) -> Self {
        let policy = BulkheadPolicy {
            max_concurrent: pool.options().get_max_connections(),
            queue_size: MOST_WAITING,
            ..Default::default()
        };
        Self { pool, places: Arc::new(Bulkhead::new("database", policy)), made: Instant::now() }
    }

    /// Waits no longer than `wait` while the pool is full.
    pub async fn take(
        &self,
        tenant: Option<&str>,
        wait: Duration,
        budget: TimeoutBudget,
    ) -> Result<(Permit<'_>, PoolConnection<DB>), TxError> {
        let began = Instant::now();
        let place = match self.places.enter(tenant, Moment::default() + (began - self.made)) {
            Entry::Admitted(place) => place,
            Entry::Queued(waiter) => timeout(wait.min(left_of(budget)), waiter.permit()).await.map_err(|_| full())?,
            Entry::Full => return Err(full()),
        };
        // The pool may have other users.
        let mut acquiring = std::pin::pin!(self.pool.acquire());
        loop {
            let patience = wait.saturating_sub(began.elapsed()).max(HAND_OVER_TIME).min(left_of(budget));
            if let Ok(connection) = timeout(patience, acquiring.as_mut()).await {
                return Ok((place, connection?));
            }
            // Making a new connection may take longer than waiting for one should.
            if self.pool.size() >= self.pool.options().get_max_connections() && began.elapsed() >= wait {
                return Err(full());
            }
            if left_of(budget).is_zero() {
                return Err(refusal(Code::StoreUnavailable, "no connection to the database could be made in time"));
            }
        }
    }
}
