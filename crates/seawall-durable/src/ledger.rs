//! The store as the engine's [`Ledger`].

use std::sync::Arc;

use bytes::Bytes;
use seawall::Text;
use seawall::write::{Attempt, Ledger, LedgerError, LedgerFuture, Timestamp};
use uuid::Uuid;

use crate::database::{Statement, Value};
use crate::{Store, row};

/// Steps from one dependency to the next in the index, so that a large backlog costs no more than a small one.
const DUE_DEPENDENCIES: &str = "WITH RECURSIVE found (name) AS ( \
        SELECT min(external_system) FROM external_call_attempt WHERE due_at IS NOT NULL \
        UNION ALL \
        SELECT (SELECT min(external_system) FROM external_call_attempt WHERE due_at IS NOT NULL AND external_system > name) \
        FROM found WHERE name IS NOT NULL) \
    SELECT name FROM found \
    WHERE (SELECT min(due_at) FROM external_call_attempt WHERE due_at IS NOT NULL AND external_system = name) <= ?";

impl Store {
    async fn select(&self, statement: Statement) -> Result<Vec<Attempt>, LedgerError> {
        self.database.read(statement).await?.into_iter().map(row::decode).collect()
    }

    async fn select_one(&self, condition: &'static str, id: Uuid) -> Result<Option<Attempt>, LedgerError> {
        Ok(self.select(joined(row::SELECT, condition, [id.into()]).kept_prepared()).await?.pop())
    }
}

fn joined<const N: usize>(start: &'static str, condition: &'static str, values: [Value; N]) -> Statement {
    let mut statement = Statement::new(start, []);
    statement.push(condition, values);
    statement
}

impl Ledger for Store {
    fn now(&self) -> Timestamp {
        self.database.now()
    }

    fn keeps_real_time(&self) -> bool {
        self.database.is_real()
    }

    fn is_watching(&self) -> bool {
        self.sends_webhooks.load(std::sync::atomic::Ordering::Relaxed)
    }

    fn put(&self, attempt: Arc<Attempt>) -> LedgerFuture<'_, bool> {
        Box::pin(async move { self.committer.put(&attempt, self.write_webhooks(&attempt)).await })
    }

    fn get(&self, id: Uuid) -> LedgerFuture<'_, Option<Attempt>> {
        Box::pin(self.select_one(" WHERE attempt_id = ?", id))
    }

    fn get_twin(&self, twin: Uuid) -> LedgerFuture<'_, Option<Attempt>> {
        Box::pin(self.select_one(" WHERE twin = ?", twin))
    }

    fn due_dependencies(&self) -> LedgerFuture<'_, Vec<Text>> {
        Box::pin(async move {
            let rows = self.database.read(Statement::new(DUE_DEPENDENCIES, [self.now().into()])).await?;
            rows.into_iter().map(|mut row| row.text().map(Text::from)).collect()
        })
    }

    fn due<'a>(&'a self, dependency: &'a str, limit: usize) -> LedgerFuture<'a, Vec<Attempt>> {
        let condition = " WHERE external_system = ? AND due_at <= ? ORDER BY due_at LIMIT ?";
        Box::pin(self.select(joined(row::SELECT, condition, [dependency.into(), self.now().into(), limit.into()])))
    }

    fn request(&self, id: Uuid) -> LedgerFuture<'_, Option<Bytes>> {
        let statement = Statement::new("SELECT snapshot FROM seawall_request WHERE attempt_id = ?", [id.into()]);
        Box::pin(async move { Ok(self.database.read(statement).await?.pop().and_then(|mut row| row.maybe_blob())) })
    }

    fn successes<'a>(&'a self, names: [&'a str; 2], before: Timestamp, limit: usize) -> LedgerFuture<'a, Vec<Attempt>> {
        let condition = " WHERE status = 'SUCCEEDED' AND external_system = ? AND operation = ? AND updated_at <= ? \
            ORDER BY updated_at DESC LIMIT ?";
        Box::pin(self.select(joined(
            row::SELECT_BRIEF,
            condition,
            [names[0].into(), names[1].into(), before.into(), limit.into()],
        )))
    }
}
