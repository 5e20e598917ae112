//! How a transaction fails, in the terms of the taxonomy.

use std::time::Duration;

use seawall::{Code, Failure};

use crate::database::cause_of;

/// Why a handler did not finish. Either kind rolls the transaction back, and both come in through `?`.
#[derive(Debug, thiserror::Error)]
pub enum TxError {
    /// The database refused a statement.
    #[error(transparent)]
    Database(#[from] sqlx::Error),
    /// The handler refused the work.
    #[error(transparent)]
    Failure(#[from] Failure),
}

impl From<serde_json::Error> for TxError {
    fn from(error: serde_json::Error) -> Self {
        Failure::new(Code::Internal, format!("a value does not fit its JSON: {error}")).into()
    }
}

/// A serialization failure or a deadlock, as against a wait for a lock that has used up its limit.
pub(super) fn is_collision(error: &sqlx::Error) -> bool {
    matches!(error.as_database_error().and_then(|error| error.code()).as_deref(), Some("40001" | "40P01"))
}

impl TxError {
    pub(super) fn deserves_rerun(&self) -> bool {
        match self {
            Self::Database(error) => is_collision(error),
            Self::Failure(failure) => failure.code() == Code::Contention,
        }
    }
}

/// SQLite's codes are numbers, whose low byte is the kind. PostgreSQL's are five characters.
fn code_of(error: &sqlx::Error) -> Code {
    use sqlx::Error::*;
    let database = match error {
        Database(database) => database,
        RowNotFound => return Code::NotFound,
        PoolTimedOut => return Code::BulkheadFull,
        Io(error) if error.kind() == std::io::ErrorKind::ResourceBusy => return Code::Contention,
        Io(_) | Tls(_) | Protocol(_) | PoolClosed | WorkerCrashed => return Code::StoreUnavailable,
        InvalidArgument(_) => return Code::ValidationFailed,
        _ => return Code::Internal,
    };
    let code = database.code().unwrap_or_default();
    match (code.len(), &*code) {
        _ if database.is_unique_violation() => Code::Conflict,
        (5, "40001" | "40P01" | "55P03") => Code::Contention,
        (5, "57014" | "25P03") => Code::Timeout,
        (5, "22021" | "22P05") => Code::ValidationFailed,
        (5, _) if ["08", "53", "57P", "25006", "40003"].iter().any(|class| code.starts_with(class)) => {
            Code::StoreUnavailable
        }
        (5, _) => Code::Internal,
        // Busy or locked; interrupted; then read-only, I/O, full or not to be opened.
        _ => match code.parse::<u16>().map(|code| code & 0xff) {
            Ok(5 | 6) => Code::Contention,
            Ok(9) => Code::Timeout,
            Ok(8 | 10 | 13 | 14) => Code::StoreUnavailable,
            _ => Code::Internal,
        },
    }
}

impl From<TxError> for Failure {
    fn from(error: TxError) -> Self {
        let error = match error {
            TxError::Failure(failure) => return failure,
            TxError::Database(error) => error,
        };
        // Customers may see the first few, so those name no table.
        let code = code_of(&error);
        let failure = match code {
            Code::NotFound => Failure::new(code, "there is no such record"),
            Code::Conflict => Failure::new(code, "such a record exists already"),
            Code::Contention => {
                Failure::new(code, "others are changing the same records; this request changed nothing")
            }
            Code::Timeout => Failure::new(code, "the database did not finish in time; nothing was changed"),
            Code::ValidationFailed => Failure::new(code, "a text holds a character that cannot be stored"),
            _ => Failure::new(code, format!("the database failed: {}", cause_of(&error))),
        };
        if code.retryable() { failure.with_retry_after(Duration::from_secs(1)) } else { failure }
    }
}
