//! Reads the audit trail.

use seawall::Entity;
use seawall::write::{LedgerError, Timestamp};

use crate::database::{Row, Statement};
use crate::{Cursor, Store};

const MOST_ENTRIES: usize = 1000;

/// What a transaction recorded with [`crate::Tx::audit`].
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct AuditEntry {
    /// When.
    pub at: Timestamp,
    /// Whose work it was.
    pub tenant: Option<String>,
    /// On whose behalf it was done.
    pub actor: Option<String>,
    /// The request that did it.
    pub correlation_id: String,
    /// What was done.
    pub action: String,
    /// What else it recorded.
    pub detail: serde_json::Value,
}

impl Store {
    /// An entity's latest 1,000 entries, oldest first: one tenant's, or with `None` everyone's. `beside` narrows them to the
    /// time of one page of writes, given as that page's `after` and `next`.
    pub async fn audit_trail(
        &self,
        entity: &Entity,
        tenant: Option<&str>,
        beside: [Option<Cursor>; 2],
    ) -> Result<Vec<AuditEntry>, LedgerError> {
        let [before, since] = beside.map(|cursor| cursor.map(|cursor| cursor.time));
        let mut statement = Statement::new(
            "SELECT created_at, tenant_id, actor_id, correlation_id, action, detail FROM seawall_audit \
             WHERE entity_id = ? AND entity_type = ? AND created_at >= ? AND created_at < ?",
            [
                entity.id.as_str().into(),
                entity.kind.as_str().into(),
                since.unwrap_or_default().into(),
                before.unwrap_or(Timestamp(i64::MAX)).into(),
            ],
        );
        statement.push_some(" AND tenant_id = ?", tenant).push(" ORDER BY seq DESC LIMIT ?", [MOST_ENTRIES.into()]);
        let entry = |mut row: Row| {
            let (at, tenant, actor) = (Timestamp(row.integer()?), row.maybe_text(), row.maybe_text());
            Ok(AuditEntry {
                at,
                tenant,
                actor,
                correlation_id: row.text()?,
                action: row.text()?,
                detail: row.document()?,
            })
        };
        self.database.read(statement).await?.into_iter().rev().map(entry).collect()
    }
}
