//! Stores what a claim's owner found out.

use std::sync::Arc;
use std::time::Duration;

use tokio::time::Instant;
use uuid::Uuid;

use super::life::Report;
use super::{Attempt, LedgerError, Writes};
use crate::RetryPolicy;

const MOST_RACES: u32 = 20;
const PAUSES: RetryPolicy = RetryPolicy {
    max_attempts: u32::MAX,
    initial_delay: Duration::from_millis(50),
    max_delay: Duration::from_secs(1),
    jitter: true,
    budget: None,
};

impl Writes {
    /// Applies `change` to a record, starting from `known` or else from what is stored, and again after each lost
    /// race. Returns the record as it then stands.
    pub(super) async fn amend(
        &self,
        id: Uuid,
        mut known: Option<Arc<Attempt>>,
        change: impl Fn(&Attempt) -> Option<Attempt>,
    ) -> Result<Option<Arc<Attempt>>, LedgerError> {
        for _ in 0..MOST_RACES {
            let current = match known.take() {
                Some(known) => known,
                None => match self.ledger.get(id).await? {
                    Some(stored) => Arc::new(stored),
                    None => return Ok(None),
                },
            };
            let Some(next) = change(&current).map(Arc::new) else { return Ok(Some(current)) };
            if self.ledger.put(next.clone()).await? {
                return Ok(Some(next));
            }
        }
        Err(LedgerError::unchanged("the key's record keeps changing"))
    }

    pub(super) async fn record(
        &self,
        id: Uuid,
        known: Option<Arc<Attempt>>,
        report: &Report,
    ) -> Result<Option<Arc<Attempt>>, LedgerError> {
        self.amend(id, known, |current| current.reported(report, self.ledger.now())).await
    }

    /// Keeps trying to record a result while the store is down. If that fails too, the row's deadline makes the write
    /// unknown, which is less than we knew but still true.
    pub(super) async fn record_eventually(&self, id: Uuid, report: &Report, patience: Duration) {
        let give_up = Instant::now() + patience;
        for failures in 1.. {
            tokio::time::sleep(PAUSES.backoff(failures, fastrand::f64())).await;
            match self.record(id, None, report).await {
                Ok(_) => return,
                Err(error) if Instant::now() >= give_up || self.stopping.is_cancelled() => {
                    let result = report.certainty.as_str();
                    tracing::error!(command_id = %id, result, %error, "a write's result could not be recorded");
                    return;
                }
                Err(_) => {}
            }
        }
    }
}
