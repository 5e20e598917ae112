//! A transaction, as a handler has it.

use std::time::Duration;

use seawall::job::Origin;
use seawall::{Code, Context, Entity, Failure};
use serde::Serialize;
use sqlx::{Execute, FromRow, Transaction};
use tokio::time::Instant;
use uuid::Uuid;

use super::backend::Query;
use super::leash::Leash;
use super::{Backend, TxError};
use crate::database::{Statement, Value};

const MOST_SLOW_QUERIES: usize = 5;

/// An event that a transaction can publish. It is sent as its JSON.
pub trait NewEvent: Serialize {
    /// The kind of aggregate that it happens to, which the policy's `outbox` routes by.
    const AGGREGATE: &str;
    /// Its type.
    const TYPE: &str;
    /// The version of its schema. Raise it when consumers of the old one could not read the new.
    const VERSION: u32 = 1;

    /// Which aggregate it happened to.
    fn aggregate_id(&self) -> String;
}

/// An open transaction. It gives out no context, so no protected call can be made while it holds locks.
///
/// Events, audit entries and jobs are written just before the commit, in one round trip.
pub struct Tx<DB: Backend> {
    /// Dropped first, so that it holds nothing against the connection's next user.
    pub(super) leash: Leash,
    pub(super) inner: Transaction<'static, DB>,
    pub(super) context: Context,
    pub(super) deferred: Vec<Statement>,
    pub(super) slow_after: Duration,
    pub(super) slow: Vec<(Query<DB>, Duration)>,
}

impl<DB: Backend> Tx<DB> {
    /// The connection, for any sqlx call. Only the methods below show in the slow-query log by themselves.
    pub fn conn(&mut self) -> &mut DB::Connection {
        &mut self.inner
    }

    /// Whose work this is.
    pub fn tenant(&self) -> Option<&str> {
        self.context.tenant.as_deref()
    }

    /// On whose behalf it is done.
    pub fn actor(&self) -> Option<&str> {
        self.context.actor.as_deref()
    }

    /// Runs a query, and gives its rows.
    pub async fn fetch<'q, T: for<'r> FromRow<'r, DB::Row>>(
        &mut self,
        query: impl Execute<'q, DB>,
    ) -> Result<Vec<T>, TxError> {
        let (query, began) = (take_apart(query)?, Instant::now());
        let rows = DB::fetch(&mut self.inner, copy(&query)).await;
        self.note_time(query, began);
        Ok(rows?.iter().map(T::from_row).collect::<Result<_, _>>()?)
    }

    /// Runs a statement, and says how many rows it changed.
    pub async fn execute<'q>(&mut self, query: impl Execute<'q, DB>) -> Result<u64, TxError> {
        let (query, began) = (take_apart(query)?, Instant::now());
        let changed = DB::execute(&mut self.inner, copy(&query)).await;
        self.note_time(query, began);
        Ok(changed?)
    }

    /// Optimistic locking: runs a statement whose `WHERE` names the version that was read. If it changes no row, someone
    /// else got there first, which is [`Code::ConcurrentModification`].
    pub async fn update_expected<'q>(&mut self, query: impl Execute<'q, DB>) -> Result<(), TxError> {
        match self.execute(query).await? {
            0 => {
                Err(Failure::new(Code::ConcurrentModification, "it has been changed since it was read; read it again")
                    .into())
            }
            _ => Ok(()),
        }
    }

    fn note_time(&mut self, query: Query<DB>, began: Instant) {
        if began.elapsed() >= self.slow_after && self.slow.len() < MOST_SLOW_QUERIES {
            self.slow.push((query, began.elapsed()));
        }
    }

    /// Puts an event into the outbox, and gives its id. No text in it may hold a NUL character.
    pub fn publish<E: NewEvent>(&mut self, event: &E) -> Result<Uuid, TxError> {
        let (id, context, payload) = (Uuid::new_v4(), &self.context, serde_json::to_string(event)?);
        // PostgreSQL's `jsonb` would refuse it too, and quote the payload in the server's log.
        if payload.split(r"\\").any(|part| part.contains(r"\u0000")) {
            return Err(Failure::invalid("an event cannot hold a NUL character").into());
        }
        let mut insert = Statement::new(
            "INSERT INTO seawall_outbox (id, aggregatetype, aggregateid, type, version, tenant_id, correlation_id, payload) VALUES (?,?,?,?,?,?,?,",
            [
                id.into(),
                E::AGGREGATE.into(),
                event.aggregate_id().into(),
                E::TYPE.into(),
                i64::from(E::VERSION).into(),
                context.tenant.as_deref().into(),
                Some(context.correlation_id.as_str()).filter(|id| !id.is_empty()).into(),
            ],
        );
        insert.push(DB::JSON, [Value::private(payload)]).push(")", []);
        self.deferred.push(insert);
        Ok(id)
    }

    /// Adds an entry to `seawall_audit`, with the tenant, the actor and the correlation id.
    pub fn audit(&mut self, entity: &Entity, action: &str, detail: &impl Serialize) -> Result<(), TxError> {
        let context = &self.context;
        self.deferred.push(Statement::new(
            "INSERT INTO seawall_audit (tenant_id, actor_id, correlation_id, entity_type, entity_id, action, detail) VALUES (?,?,?,?,?,?,?)",
            [
                context.tenant.as_deref().into(),
                context.actor.as_deref().into(),
                context.correlation_id.as_str().into(),
                entity.kind.as_str().into(),
                entity.id.as_str().into(),
                action.into(),
                Value::private(serde_json::to_string(detail)?),
            ],
        ));
        Ok(())
    }

    /// Adds a job that is to run no sooner than `delay` from now, and gives its id.
    pub fn enqueue(&mut self, kind: &str, payload: &impl Serialize, delay: Duration) -> Result<Uuid, TxError> {
        let (id, mut context) = (Uuid::new_v4(), self.context.clone());
        // By this, retention knows the writes of a job that is dead.
        if context.correlation_id.is_empty() {
            context.correlation_id = id.to_string().into();
        }
        let context = serde_json::to_string(&Origin::from(&context))?;
        let values = [id.into(), kind.into(), context.into(), Value::private(serde_json::to_string(payload)?)];
        self.deferred.push(ending_in_time::<DB>(
            "INSERT INTO seawall_job (id, kind, context, payload, due_at) VALUES (?,?,?,?, ",
            values,
            delay,
        ));
        Ok(id)
    }
}

/// An insert whose last value is the database's time plus `ahead`.
pub(super) fn ending_in_time<DB: Backend>(
    start: &'static str,
    values: impl IntoIterator<Item = Value>,
    ahead: Duration,
) -> Statement {
    let mut statement = Statement::new(start, values);
    statement.push(DB::NOW, []).push(" + ?)", [(ahead.as_millis().min(1 << 50) as i64).into()]);
    statement
}

fn take_apart<'q, DB: Backend>(mut query: impl Execute<'q, DB>) -> sqlx::Result<Query<DB>> {
    let arguments = query.take_arguments().map_err(sqlx::Error::Encode)?.unwrap_or_default();
    Ok(Query { arguments, is_persistent: query.persistent(), sql: query.sql() })
}

fn copy<DB: Backend>(query: &Query<DB>) -> Query<DB> {
    Query { sql: query.sql.clone(), arguments: query.arguments.clone(), is_persistent: query.is_persistent }
}
