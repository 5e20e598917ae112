//! An [`Attempt`] as a row of `external_call_attempt`.

use bytes::Bytes;
use seawall::write::{Attempt, LedgerError, Status, Timestamp};
use seawall::{Certainty, Entity};

use crate::database::{Row, Value, damaged};

/// The columns, less the response, in the order of [`encode`] and [`decode`].
macro_rules! columns {
    () => {
        "attempt_id, generation, created_at, twin, tenant_id, external_system, operation, idempotency_key, \
         business_entity_type, business_entity_id, correlation_id, status, outcome, request_hash, updated_at, \
         timeout_at, due_at, expires_at, detail"
    };
}

/// Selects whole records. Only these may be changed and stored again.
pub(crate) const SELECT: &str = concat!("SELECT ", columns!(), ", response_snapshot FROM external_call_attempt");
/// Selects records without their responses, for lists.
pub(crate) const SELECT_BRIEF: &str = concat!("SELECT ", columns!(), " FROM external_call_attempt");
/// What stands before and after a table of [`encode`]d rows.
pub(crate) const INSERT: [&str; 2] = [
    concat!("INSERT INTO external_call_attempt (", columns!(), ", response_snapshot) "),
    " ON CONFLICT DO NOTHING RETURNING attempt_id",
];
/// `created_at` tells a record from an earlier one with its id that retention has removed.
pub(crate) const UPDATE: [&str; 2] = [
    "UPDATE external_call_attempt SET generation = column2, twin = column4, \
     operation = column7, business_entity_type = column9, business_entity_id = column10, correlation_id = column11, \
     status = column12, outcome = column13, request_hash = column14, updated_at = column15, timeout_at = column16, \
     due_at = column17, expires_at = column18, detail = column19, response_snapshot = column20 FROM (",
    ") AS changed WHERE attempt_id = column1 AND generation = column2 - 1 AND created_at = column3 RETURNING attempt_id",
];

/// A record's row, only if it is the one whose [`identity`] is given. A rival can have its generation, and within one millisecond
/// even its `detail`.
macro_rules! if_stored {
    () => {
        "external_call_attempt WHERE attempt_id = ? AND generation = ? AND request_hash = ? AND detail = ?"
    };
}
pub(crate) use if_stored;

pub(crate) fn identity(attempt: &Attempt, detail: Value) -> [Value; 4] {
    [attempt.id.into(), attempt.generation.into(), Bytes::copy_from_slice(&attempt.fingerprint).into(), detail]
}

pub(crate) fn document(value: &impl serde::Serialize) -> Result<String, LedgerError> {
    serde_json::to_string(value).map_err(damaged)
}

/// What a lookup needs may come from the request's body.
pub(crate) fn detail(attempt: &Attempt) -> Result<Value, LedgerError> {
    let text = document(&attempt.detail)?;
    Ok(if attempt.detail.reference.is_empty() { text.into() } else { Value::private(text) })
}

pub(crate) fn encode(attempt: &Attempt, detail: Value) -> Vec<Value> {
    let entity = attempt.entity.as_ref();
    vec![
        attempt.id.into(),
        attempt.generation.into(),
        attempt.created_at.into(),
        attempt.twin.into(),
        attempt.tenant.as_deref().into(),
        attempt.dependency.as_str().into(),
        attempt.operation.as_str().into(),
        attempt.key.as_str().into(),
        entity.map(|entity| entity.kind.as_str()).into(),
        entity.map(|entity| entity.id.as_str()).into(),
        attempt.correlation_id.as_str().into(),
        attempt.status.as_str().into(),
        attempt.certainty.as_str().into(),
        Bytes::copy_from_slice(&attempt.fingerprint).into(),
        attempt.updated_at.into(),
        attempt.timeout_at.into(),
        attempt.due_at.into(),
        attempt.expires_at.into(),
        detail,
        Value::private(attempt.response.clone()),
    ]
}

fn named<T: Copy>(name: &str, all: &[T], name_of: fn(T) -> &'static str) -> Result<T, LedgerError> {
    all.iter().copied().find(|&one| name_of(one) == name).ok_or_else(|| damaged(format!("{name} is not known")))
}

pub(crate) fn decode(mut row: Row) -> Result<Attempt, LedgerError> {
    const CERTAINTIES: [Certainty; 4] =
        [Certainty::Applied, Certainty::Rejected, Certainty::NotApplied, Certainty::Unknown];
    Ok(Attempt {
        id: row.id()?,
        generation: row.integer()?,
        created_at: Timestamp(row.integer()?),
        twin: row.maybe_text().map(|twin| twin.parse()).transpose().map_err(damaged)?,
        tenant: row.maybe_text().map(Into::into),
        dependency: row.text()?.into(),
        operation: row.text()?.into(),
        key: row.text()?.into(),
        entity: row.maybe_text().zip(row.maybe_text()).map(|(kind, id)| Entity { kind: kind.into(), id: id.into() }),
        correlation_id: row.text()?.into(),
        status: named(&row.text()?, &Status::ALL, Status::as_str)?,
        certainty: named(&row.text()?, &CERTAINTIES, Certainty::as_str)?,
        fingerprint: row.maybe_blob().unwrap_or_default().as_ref().try_into().map_err(damaged)?,
        updated_at: Timestamp(row.integer()?),
        timeout_at: Timestamp(row.integer()?),
        due_at: row.maybe_integer().map(Timestamp),
        expires_at: row.maybe_integer().map(Timestamp),
        detail: row.document()?,
        request: None,
        news: Default::default(),
        response: row.maybe_blob(),
    })
}
