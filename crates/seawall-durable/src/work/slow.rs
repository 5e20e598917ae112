//! The slow-query log.

use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use seawall::Context;
use sqlx::{AssertSqlSafe, SqlSafeStr};

use super::backend::Query;
use super::{Backend, UnitOfWork};

const EXPLAIN_TIME: Duration = Duration::from_secs(2);

impl<DB: Backend> UnitOfWork<DB> {
    pub(super) fn log_slowness(&self, context: &Context, queries: Vec<(Query<DB>, Duration)>, whole: Duration) {
        let correlation_id = &context.correlation_id;
        if whole >= self.limits.slow_after {
            tracing::warn!(%correlation_id, tenant_id = context.tenant.as_deref(), elapsed_ms = whole.as_millis() as u64, "a transaction was slow");
        }
        for (query, took) in queries {
            tracing::warn!(%correlation_id, sql = query.sql.as_str(), elapsed_ms = took.as_millis() as u64, "a query was slow");
            // One at a time, so that a slow database is not made slower by being asked why.
            if self.limits.explain && !self.is_explaining.swap(true, Relaxed) {
                let (work, correlation_id, sql) = (self.clone(), correlation_id.clone(), query.sql.clone());
                tokio::spawn(async move {
                    if let Ok(Ok(plan)) = tokio::time::timeout(EXPLAIN_TIME, work.explain(query)).await {
                        tracing::warn!(%correlation_id, sql = sql.as_str(), plan, "the plan of a slow query");
                    }
                    work.is_explaining.store(false, Relaxed);
                });
            }
        }
    }

    /// The query is planned, and not run.
    async fn explain(&self, query: Query<DB>) -> sqlx::Result<String> {
        // In SQLite a second statement in the text would be run.
        let first = query.sql.as_str().trim_end().trim_end_matches(';');
        if first.contains(';') {
            return Ok("none, since the text may hold several statements".to_owned());
        }
        let sql = AssertSqlSafe([DB::EXPLAIN, first].concat()).into_sql_str();
        let mut connection = self.connections.pool.acquire().await?;
        let rows = DB::fetch(&mut connection, Query { sql, ..query }).await?;
        Ok(Vec::from_iter(rows.iter().map(DB::plan_line)).join("\n"))
    }
}
