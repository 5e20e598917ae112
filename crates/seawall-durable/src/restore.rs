//! What a store needs after it has been restored from a backup.

use std::sync::Arc;

use futures_util::future::try_join_all;
use seawall::write::{LedgerError, Status, Writes};
use seawall::{Engine, Policy};

use crate::{AttemptFilter, PageRequest, Store};

const PAGE: usize = 500;

impl Store {
    /// Makes every queued write [unknown](Writes::doubt_queued), and says how many there were. No node may be running.
    pub async fn doubt_queued(self: &Arc<Self>) -> Result<usize, LedgerError> {
        let engine = Engine::new(&Policy::default()).map_err(|error| LedgerError::unchanged(error.to_string()))?;
        let writes = Writes::new(Arc::new(engine), self.clone());
        let (queued, mut count) = (AttemptFilter { status: Some(Status::Queued), ..Default::default() }, 0);
        let mut after = None;
        loop {
            let page = self.attempts(&queued, PageRequest { after, limit: PAGE }).await?;
            count += try_join_all(page.items.iter().map(|attempt| writes.doubt_queued(attempt.id))).await?.len();
            after = page.next;
            if after.is_none() {
                return Ok(count);
            }
        }
    }
}
