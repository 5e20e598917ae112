//! The write protocol: a write is on disk before its first byte leaves, is sent again only when that is safe, and if
//! its outcome is unknown ends reconciled or in front of an operator.
//!
//! ```text
//! QUEUED ─► PENDING ─► SUCCEEDED                 a repeat gets the stored response
//!              ├─────► FAILED      rejected:     a repeat gets the stored response
//!              │                   not applied:  the key is free, and a repeat is sent
//!              └─────► UNKNOWN ─► RECONCILED     by a lookup, or by an operator through a fallout case
//! ```

mod attempt;
mod background;
mod case;
mod claim;
mod ledger;
mod life;
mod lookup;
mod memory;
mod record;
mod recover;
mod request;
mod send;
mod waiting;
mod written;

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::time::Duration;

use parking_lot::RwLock;
use tokio::sync::Notify;
use tokio::time::timeout;
use tokio_util::task::TaskTracker;
use uuid::Uuid;

pub use self::attempt::{Attempt, Detail, Event, News, Status, Step, Terms, Timestamp};
pub use self::background::{Routes, Tender};
pub use self::case::{Case, Category, Decision, Resolution};
pub use self::ledger::{Ledger, LedgerError, LedgerFuture};
pub use self::lookup::Finding;
pub use self::memory::MemoryLedger;
pub use self::recover::Recoverable;
pub use self::request::{Key, WriteCall, WriteRequest};
pub use self::send::Receipt;
pub use self::waiting::Settled;
pub use self::written::{WriteResult, Written};
use crate::{Code, Context, Effect, Engine, Failure, Operation, Outcome, Text};

/// How long a request that is not a write to be sent waits for the ledger.
const CONSULT_TIME: Duration = Duration::from_secs(1);

#[derive(Default)]
struct Shared {
    is_stopping: AtomicBool,
    queue_is_full: AtomicBool,
    work_is_due: Notify,
    routes: RwLock<Vec<Arc<dyn Routes>>>,
    hook: RwLock<Option<Text>>,
    cases_opened: [AtomicU64; Category::ALL.len()],
}

/// Makes an engine's writes, through one ledger. Clones share everything.
#[derive(Clone)]
pub struct Writes {
    engine: Arc<Engine>,
    ledger: Arc<dyn Ledger>,
    tasks: TaskTracker,
    shared: Arc<Shared>,
}

impl Writes {
    /// Writes that are recorded in `ledger`. Something must run [`Writes::settle_forever`] beside them.
    pub fn new(engine: Arc<Engine>, ledger: Arc<dyn Ledger>) -> Self {
        Self { engine, ledger, tasks: TaskTracker::new(), shared: Arc::default() }
    }

    /// The engine.
    pub fn engine(&self) -> &Arc<Engine> {
        &self.engine
    }

    /// The ledger.
    pub fn ledger(&self) -> &dyn Ledger {
        self.ledger.as_ref()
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
        let refused = |code, message| Written::failed(Failure::new(code, message), Outcome::NotApplied, None);
        let written = if operation.policy.effect != Effect::Write {
            refused(Code::Internal, "only a write goes through the ledger")
        } else if request.key.is_none() && operation.policy.write.requires_key {
            // It may repeat a write from before a reload asked for keys.
            let (outcome, attempt) = known_of(self.find(&request.draft(operation, context))).await;
            Written { outcome, attempt, ..refused(Code::IdempotencyKeyRequired, "a write needs an idempotency key") }
        } else {
            self.send(operation, context, span, request, call).await
        };
        written.report(operation, context, span, request.key.as_ref());
        written
    }

    /// For a call that is not a write today: the ledger's answer if it was one when it was first sent. A reload that
    /// changes an effect must not make a recorded write sendable again. If the store is down, an idempotent call with a
    /// key is refused and the others go on.
    pub async fn recall<T>(
        &self,
        operation: &Operation,
        context: &Context,
        request: &WriteRequest,
    ) -> Option<Written<T>> {
        let (span, wanted) = (operation.begin(context), request.draft(operation, context));
        let must_know = operation.policy.effect == Effect::Idempotent && request.key.is_some();
        let patience = if must_know { CONSULT_TIME } else { CONSULT_TIME.min((span.end - span.start) / 2) };
        let found = timeout(patience, self.find(&wanted))
            .await
            .unwrap_or_else(|_| Err(LedgerError::unchanged("it did not answer in time")));
        let written = match found {
            Err(error) => must_know.then(|| Written::without_ledger(error))?,
            Ok(stored) => {
                // Some clients put one key on all the calls of a job. Only the write's own route can repeat it.
                let stored = stored.filter(|stored| stored.detail.summary == wanted.detail.summary)?;
                let (written, count) = Written::from_record(
                    &stored,
                    stored.on_repeat(&wanted, self.ledger.now()),
                    stored.tenant == wanted.tenant,
                )?;
                operation.stats.count(count);
                written
            }
        };
        written.report(operation, context, span, request.key.as_ref());
        Some(written)
    }

    /// What a refusal of a malformed request may say of its key, and the key's record if it has one.
    pub async fn outcome_of(&self, tenant: Option<&str>, dependency: &str, key: &Key) -> (Outcome, Option<Uuid>) {
        known_of(self.attempt_by_key(tenant, dependency, key)).await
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
            // A key in a body, or one that Seawall made, reaches the dependency as it is, whoever the tenant.
            None if tenant.is_some() => self.attempt(tenant, request::attempt_id(dependency, key.as_str())).await,
            _ => Ok(derived),
        }
    }

    /// An operator closes a write's case, as applied or as not applied.
    pub async fn resolve(&self, attempt: Uuid, decision: &Decision, applied: bool) -> Result<Arc<Attempt>, Failure> {
        self.act(attempt, |current| current.resolved(decision, applied, self.ledger.now())).await
    }

    /// An operator asks for one more lookup or resend of a write whose case is open.
    pub async fn reconcile_again(&self, attempt: Uuid, decision: &Decision) -> Result<Arc<Attempt>, Failure> {
        self.act(attempt, |current| current.due_again(decision, self.ledger.now())).await
    }

    /// For a store that has been restored from a backup, since which a queued write may have been delivered: it becomes unknown,
    /// and is sent only once a lookup or an operator has ruled that out, or if the dependency deduplicates.
    pub async fn doubt_queued(&self, attempt: Uuid) -> Result<(), LedgerError> {
        self.amend(attempt, None, |current| current.doubted(self.ledger.now())).await.map(drop)
    }

    async fn act(
        &self,
        id: Uuid,
        change: impl Fn(&Attempt) -> Result<Attempt, Failure>,
    ) -> Result<Arc<Attempt>, Failure> {
        let mut refusal = None;
        let stored =
            self.amend(id, None, |current| change(current).map_err(|failure| refusal = Some(failure)).ok()).await?;
        refusal.map_or(stored.ok_or_else(|| Failure::new(Code::NotFound, "there is no such write")), Err)
    }

    /// How many cases of a category this node has opened.
    pub fn cases_opened(&self, category: Category) -> u64 {
        self.shared.cases_opened[category as usize].load(Relaxed)
    }

    /// While set, writes that ask to be queued are refused.
    pub fn set_queue_full(&self, is_full: bool) {
        self.shared.queue_is_full.store(is_full, Relaxed);
    }

    /// Waits until every write has ended and is recorded. Each ends by its own deadline, but one that waits for a store
    /// that is down gives up after `patience`.
    pub async fn drain(&self, patience: Duration) {
        self.tasks.close();
        if timeout(patience, self.tasks.wait()).await.is_err() {
            self.shared.is_stopping.store(true, Relaxed);
            self.tasks.wait().await;
        }
    }
}

async fn known_of(record: impl Future<Output = Result<Option<Attempt>, LedgerError>>) -> (Outcome, Option<Uuid>) {
    match timeout(CONSULT_TIME, record).await {
        Ok(Ok(Some(stored))) => (stored.outcome(), Some(stored.id)),
        Ok(Ok(None)) => (Outcome::NotApplied, None),
        _ => (Outcome::Unknown, None),
    }
}
