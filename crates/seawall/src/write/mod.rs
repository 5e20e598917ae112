//! The write protocol: a write is on disk before its first byte leaves, and is sent again only when that is safe.
//!
//! ```text
//! PENDING ─► SUCCEEDED                 a repeat gets the stored response
//!    ├─────► FAILED     rejected:      a repeat gets the stored response
//!    │                  not applied:   the key is free, and a repeat is sent
//!    └─────► UNKNOWN                   a repeat is answered unknown, or sent within the dedupe window
//! ```

mod attempt;
mod claim;
mod ledger;
mod life;
mod memory;
mod record;
mod request;
mod send;
mod written;

use std::sync::Arc;
use std::time::Duration;

use tokio::time::timeout;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;
use uuid::Uuid;

pub use self::attempt::{Attempt, Detail, Event, Status, Step, Terms, Timestamp};
pub use self::ledger::{Ledger, LedgerError, LedgerFuture};
use self::life::Repeat;
pub use self::memory::MemoryLedger;
pub use self::request::{Key, WriteCall, WriteRequest};
pub use self::written::{WriteResult, Written};
use crate::operation::Span;
use crate::report::{Ending, WriteFacts};
use crate::stats::Count;
use crate::{Code, Context, Effect, Engine, Failure, Operation, Outcome};

/// Records expired in one go.
const EXPIRY_BATCH: usize = 128;
/// How long a request that is not a write to be sent waits for the ledger.
const CONSULT_TIME: Duration = Duration::from_secs(1);

/// Makes writes, through one ledger. Clones share their tasks.
#[derive(Clone)]
pub struct Writes {
    ledger: Arc<dyn Ledger>,
    tasks: TaskTracker,
    stopping: CancellationToken,
}

impl Writes {
    /// Writes that are recorded in `ledger`.
    pub fn new(ledger: Arc<dyn Ledger>) -> Self {
        Self { ledger, tasks: TaskTracker::new(), stopping: CancellationToken::new() }
    }

    /// Makes a write, or answers it from the ledger. Once it is sent it runs to its timeout and is recorded, even if
    /// this future is dropped.
    pub async fn write<C: WriteCall>(
        &self,
        operation: &Arc<Operation>,
        context: &Context,
        request: &WriteRequest,
        call: C,
    ) -> Written<C::Answer> {
        let span = operation.begin(context);
        let written = if operation.policy.effect != Effect::Write {
            Written::failed(
                Failure::new(Code::Internal, "only a write goes through the ledger"),
                Outcome::NotApplied,
                None,
            )
        } else if request.key.is_none() && operation.policy.write.requires_key {
            let failure = Failure::new(Code::IdempotencyKeyRequired, "a write needs an idempotency key");
            Written::failed(failure, Outcome::NotApplied, None)
        } else {
            self.send(operation, context, span, request.draft(operation, context), call).await
        };
        report(operation, context, span, request, &written);
        written
    }

    /// For a call that is not a write today: the ledger's answer if it was one when it was first sent. A reload that
    /// changes an effect must not make a recorded write sendable again. Calls go on if the store is down.
    pub async fn recall<T>(
        &self,
        operation: &Operation,
        context: &Context,
        request: &WriteRequest,
    ) -> Option<Written<T>> {
        let (span, wanted) = (operation.begin(context), request.draft(operation, context));
        let patience = (span.end - span.start) / 2;
        let stored = timeout(patience.min(CONSULT_TIME), self.find(&wanted)).await.ok()?.ok()??;
        let repeat = Some(stored.on_repeat(&wanted, self.ledger.now())).filter(|&repeat| repeat != Repeat::Reused)?;
        let (written, count) = Written::from_record(&stored, repeat, true)?;
        operation.stats.count(count);
        report(operation, context, span, request, &written);
        Some(written)
    }

    /// What a refusal of a malformed request may say of its key, and the key's record if it has one.
    pub async fn outcome_of(&self, tenant: Option<&str>, dependency: &str, key: &Key) -> (Outcome, Option<Uuid>) {
        match timeout(CONSULT_TIME, self.attempt_by_key(tenant, dependency, key)).await {
            Ok(Ok(Some(stored))) => (stored.outcome(), Some(stored.id)),
            Ok(Ok(None)) => (Outcome::NotApplied, None),
            _ => (Outcome::Unknown, None),
        }
    }

    /// The record with this id, if it is this tenant's.
    pub async fn attempt(&self, tenant: Option<&str>, id: Uuid) -> Result<Option<Attempt>, LedgerError> {
        Ok(self.ledger.get(id).await?.filter(|stored| stored.tenant.as_deref() == tenant))
    }

    /// The record of this tenant's key.
    pub async fn attempt_by_key(
        &self,
        tenant: Option<&str>,
        dependency: &str,
        key: &Key,
    ) -> Result<Option<Attempt>, LedgerError> {
        let derived = self.attempt(tenant, request::attempt_id(dependency, &key.external(tenant))).await?;
        match derived {
            // A key that Seawall made reaches the dependency as it is, whoever the tenant.
            None if tenant.is_some() => self.attempt(tenant, request::attempt_id(dependency, key.as_str())).await,
            _ => Ok(derived),
        }
    }

    /// Turns a batch of PENDING records that are past their deadline into UNKNOWN. Returns whether more may be waiting.
    pub async fn expire_overdue(&self, engine: &Engine) -> Result<bool, LedgerError> {
        let due = self.ledger.due(EXPIRY_BATCH).await?;
        let expiries = due.iter().filter_map(|stored| stored.expired(self.ledger.now())).map(|lapsed| async move {
            self.store_expiry(engine.operation(&lapsed.dependency, &lapsed.operation).as_deref(), lapsed).await
        });
        futures_util::future::join_all(expiries).await.into_iter().collect::<Result<(), _>>()?;
        Ok(due.len() == EXPIRY_BATCH)
    }

    /// Waits until every write has ended and is recorded. Each ends by its own deadline, but one that waits for a store
    /// that is down gives up after `patience`.
    pub async fn drain(&self, patience: Duration) {
        self.tasks.close();
        if timeout(patience, self.tasks.wait()).await.is_err() {
            self.stopping.cancel();
            self.tasks.wait().await;
        }
    }
}

fn report<T>(operation: &Operation, context: &Context, span: Span, request: &WriteRequest, written: &Written<T>) {
    let mut ending = match &written.result {
        WriteResult::Answered(reply) => Ending::answered(reply.verdict, written.tries),
        WriteResult::Failed(failure) => Ending::failed(failure, written.tries),
        WriteResult::Replayed(_) => {
            Ending { count: Count::CallReplayed, tries: 0, status: None, failure: None, write: None }
        }
    };
    let key = request.key.as_ref().map(Key::as_str);
    ending.write = Some(WriteFacts { attempt: written.attempt, key, outcome: written.outcome });
    operation.report(context, span, operation.clock.now(), &ending);
}
