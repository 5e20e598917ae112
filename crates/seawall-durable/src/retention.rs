//! Removes what has outlived its retention. Whatever is unsettled or has an open case has no expiry.

use std::time::Duration;

use seawall::write::{Ledger, LedgerError, Timestamp};

use crate::Store;
use crate::database::Statement;

/// How long the closed case of an event, a message or a job is kept. A write's goes with the write.
const CLOSED_CASES_KEPT: Duration = Duration::from_secs(90 * 86_400);

/// A query for the earliest expiry, and a statement that removes a batch. Its outer test runs again on a row that
/// another node has just changed.
macro_rules! expiring {
    ($table:literal, $key:literal, $time:literal, $only:literal) => {
        (
            concat!("SELECT min(", $time, ") FROM ", $table, " WHERE ", $only),
            concat!(
                "DELETE FROM ",
                $table,
                " WHERE ",
                $time,
                " + 0 <= ? AND (",
                $key,
                ") IN (SELECT ",
                $key,
                " FROM ",
                $table,
                " WHERE ",
                $only,
                " AND ",
                $time,
                " <= ? ORDER BY ",
                $time,
                " LIMIT ?) RETURNING ",
                $time
            ),
        )
    };
}

const EXPIRING: [((&str, &str), Duration); 5] = [
    (expiring!("external_call_attempt", "attempt_id", "expires_at", "expires_at IS NOT NULL"), Duration::ZERO),
    (expiring!("seawall_command", "id", "expires_at", "TRUE"), Duration::ZERO),
    (expiring!("seawall_inbox", "consumer, message_id", "expires_at", "TRUE"), Duration::ZERO),
    (expiring!("seawall_lease", "name", "ends_at", "TRUE"), Duration::from_secs(3600)),
    (expiring!("seawall_fallout", "case_id", "released_at", "released_at IS NOT NULL"), CLOSED_CASES_KEPT),
];

impl Store {
    /// Removes up to `limit` rows of each kind whose retention is over, and says how many in all. An idle store is only
    /// read.
    pub async fn prune(&self, limit: usize) -> Result<usize, LedgerError> {
        let mut earliest = Statement::default();
        for (index, ((query, _), _)) in EXPIRING.iter().enumerate() {
            earliest.push(if index == 0 { "SELECT (" } else { ", (" }, []).push(query, []).push(")", []);
        }
        let (Some(mut earliest), mut removed) = (self.database.read(earliest).await?.pop(), 0) else { return Ok(0) };
        for ((_, remove), kept_for) in EXPIRING {
            let before = Timestamp(self.now().0 - kept_for.as_millis() as i64);
            if earliest.maybe_integer().is_some_and(|first| first <= before.0) {
                removed += self
                    .database
                    .write(vec![Statement::new(remove, [before.into(), before.into(), limit.into()])])
                    .await?
                    .len();
            }
        }
        Ok(removed)
    }
}
