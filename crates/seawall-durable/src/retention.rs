//! Removes what has outlived its retention. Whatever is unsettled or has an open case has no expiry.

use std::time::Duration;

use seawall::write::{Ledger, LedgerError, Timestamp};

use crate::Store;
use crate::database::Statement;

/// How long the closed case of an event, a message or a job is kept. A write's goes with the write.
const CLOSED_CASES_KEPT: Duration = Duration::from_secs(90 * 86_400);

/// A replayed job needs its earlier writes, or it would make them again. They are kept this long after its case closes.
const KEPT_FOR_A_REPLAY: Duration = Duration::from_secs(7 * 86_400);
const LOOK_AGAIN_AFTER: Duration = Duration::from_secs(86_400);

/// A table whose rows expire.
struct Expiring {
    table: &'static str,
    key: &'static str,
    time: &'static str,
    kept_for: Duration,
}

const WRITES: Expiring =
    Expiring { table: "external_call_attempt", key: "attempt_id", time: "expires_at", kept_for: Duration::ZERO };
const EXPIRING: [Expiring; 5] = [
    WRITES,
    Expiring { table: "seawall_command", key: "id", ..WRITES },
    Expiring { table: "seawall_inbox", key: "consumer, message_id", ..WRITES },
    Expiring { table: "seawall_lease", key: "name", time: "ends_at", kept_for: Duration::from_secs(3600) },
    Expiring { table: "seawall_fallout", key: "case_id", time: "released_at", kept_for: CLOSED_CASES_KEPT },
];
/// A write on which work has paused keeps the work's other writes while its case is open, and then the earlier ones for as long as it
/// is kept itself.
const MAY_BE_REPLAYED: &str = "EXISTS (SELECT 1 FROM seawall_fallout WHERE parked_correlation = correlation_id AND \
    CASE WHEN parked_id IS NULL THEN state = 'open' OR opened_at > updated_at ELSE coalesce(released_at > ?, TRUE) END)";

impl Expiring {
    /// Ends a DELETE or an UPDATE with a batch. The outer test runs again on a row that another node has just changed.
    fn batch(&self, mut statement: Statement, before: Timestamp, limit: usize) -> Statement {
        let Self { table, key, time, .. } = *self;
        statement.push_all(&[
            time,
            " + 0 <= ? AND (",
            key,
            ") IN (SELECT ",
            key,
            " FROM ",
            table,
            " WHERE ",
            time,
            " <= ? ORDER BY ",
            time,
        ]);
        statement.push(" LIMIT ?) RETURNING ", [before.into(), before.into(), limit.into()]).push(time, []);
        statement
    }
}

impl Store {
    /// Deals with up to `limit` rows of each kind whose retention is over, and says how many in all. An idle store is only
    /// read.
    pub async fn prune(&self, limit: usize) -> Result<usize, LedgerError> {
        let (mut earliest, now) = (Statement::default(), self.now());
        for Expiring { table, time, .. } in EXPIRING {
            earliest.push_all(&[
                if earliest.is_empty() { "SELECT" } else { "," },
                " (SELECT min(",
                time,
                ") FROM ",
                table,
                " WHERE ",
                time,
                " IS NOT NULL)",
            ]);
        }
        let Some(mut earliest) = self.database.read(earliest).await?.pop() else { return Ok(0) };
        let (mut handled, ago) = (0, |time: Duration| Timestamp(now.0 - time.as_millis() as i64));
        for expiring in EXPIRING {
            let before = ago(expiring.kept_for);
            if earliest.maybe_integer().is_none_or(|first| first > before.0) {
                continue;
            }
            let (mut statements, mut remove) = (Vec::new(), Statement::default());
            remove.push_all(&["DELETE FROM ", expiring.table, " WHERE "]);
            if expiring.table == WRITES.table {
                let mut keep = Statement::new(
                    "UPDATE external_call_attempt SET expires_at = ? WHERE ",
                    [(now + LOOK_AGAIN_AFTER).into()],
                );
                for statement in [&mut keep, remove.push("NOT ", [])] {
                    statement.push(MAY_BE_REPLAYED, [ago(KEPT_FOR_A_REPLAY).into()]).push(" AND ", []);
                }
                statements.push(keep);
            }
            let statements =
                statements.into_iter().chain([remove]).map(|statement| expiring.batch(statement, before, limit));
            handled += self.database.write(statements.collect()).await?.len();
        }
        Ok(handled)
    }
}
