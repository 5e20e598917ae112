//! Durable jobs. Each is enqueued in a user's transaction, and run at least once by whichever node takes its lease.

use std::collections::HashMap;
use std::panic::AssertUnwindSafe;
use std::sync::Arc;
use std::time::Duration;

use futures_util::FutureExt;
use seawall::lanes::{self, Items, Lanes};
use seawall::write::{Ledger, LedgerError, Timestamp};
use seawall::{BoxFuture, Code, Context, Entity, Failure, RetryPolicy, Text, TimeoutBudget};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use tokio::task::JoinSet;
use tokio::time::{sleep, timeout};
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;
use uuid::Uuid;

use crate::database::{Row, Statement};
use crate::{Parked, ParkedKind, Store};

const POLL_EVERY: Duration = Duration::from_millis(100);
/// How long a dead node's job waits for another. A living node renews its lease three times in this.
const LEASE: Duration = Duration::from_secs(10);

/// The part of a context that outlives its request.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct StoredContext {
    correlation_id: Text,
    tenant: Option<Text>,
    actor: Option<Text>,
    entity: Option<(Text, Text)>,
}

impl From<&Context> for StoredContext {
    fn from(context: &Context) -> Self {
        let Context { correlation_id, tenant, actor, entity, .. } = context.clone();
        Self { correlation_id, tenant, actor, entity: entity.map(|entity| (entity.kind, entity.id)) }
    }
}

/// A job, as its handler gets it.
#[derive(Clone, Debug)]
pub struct Job<P> {
    /// The same on every try, so it serves as the key of the job's writes and commands.
    pub id: Uuid,
    /// 1 for the first try.
    pub attempt: u32,
    /// That of the request which enqueued it, with the job's timeout as its budget.
    pub context: Context,
    /// Its payload.
    pub payload: P,
}

/// How one kind of job is run.
#[derive(Clone, Copy, Debug)]
pub struct JobPolicy {
    /// How many run at once on one node. 10.
    pub concurrency: usize,
    /// The limit for one try. 60 s.
    pub timeout: Duration,
    /// 10 tries, with a backoff from 1 s to 5 minutes.
    pub retry: RetryPolicy,
}

impl Default for JobPolicy {
    fn default() -> Self {
        let retry = RetryPolicy {
            max_attempts: 10,
            initial_delay: Duration::from_secs(1),
            max_delay: Duration::from_secs(300),
            ..Default::default()
        };
        Self { concurrency: 10, timeout: Duration::from_secs(60), retry }
    }
}

type Handle = dyn Fn(Job<String>) -> BoxFuture<'static, Result<(), Failure>> + Send + Sync;

/// The kinds of job that this process runs. Jobs of other kinds wait for a process that runs them.
pub struct Jobs {
    store: Arc<Store>,
    kinds: HashMap<Text, (JobPolicy, Box<Handle>)>,
}

/// Jobs being run. They stop when this is dropped, and are then taken up again once their leases have ended.
pub struct Workers {
    runner: Arc<Runner>,
    _loop: JoinSet<()>,
}

struct Runner {
    jobs: Jobs,
    running: TaskTracker,
    stopping: CancellationToken,
}

struct Due {
    id: Uuid,
    kind: Text,
    generation: i64,
}

impl Jobs {
    /// With no kinds yet.
    pub fn new(store: Arc<Store>) -> Self {
        Self { store, kinds: HashMap::new() }
    }

    /// Runs jobs of `kind` with `handler`. A retryable failure, a timeout or a panic is tried again. Any other failure,
    /// or the last try's, makes the job dead and opens a case.
    pub fn on<P, Fut>(
        mut self,
        kind: &str,
        policy: JobPolicy,
        handler: impl Fn(Job<P>) -> Fut + Send + Sync + 'static,
    ) -> Self
    where
        P: DeserializeOwned,
        Fut: Future<Output = Result<(), Failure>> + Send + 'static,
    {
        let handle: Box<Handle> =
            Box::new(move |Job { id, attempt, context, payload }| match serde_json::from_str(&payload) {
                Ok(payload) => Box::pin(handler(Job { id, attempt, context, payload })),
                Err(_) => Box::pin(async { Err(Failure::invalid("its payload does not fit its handler's type")) }),
            });
        self.kinds.insert(kind.into(), (policy, handle));
        self
    }

    /// Starts to run them on the current runtime.
    pub fn start(self) -> Workers {
        let runner = Arc::new(Runner { jobs: self, running: TaskTracker::new(), stopping: CancellationToken::new() });
        Workers { _loop: JoinSet::from_iter([lanes::run_forever(runner.clone())]), runner }
    }
}

impl Workers {
    /// Begins no more jobs, and waits for those that are running, each up to its timeout.
    pub async fn stop(self) {
        self.runner.stopping.cancel();
        self.runner.running.close();
        self.runner.running.wait().await;
    }
}

impl Lanes for Runner {
    const NAME: &str = "jobs";

    async fn due(&self) -> Result<Vec<Text>, LedgerError> {
        let mut statement = Statement::new("SELECT '' WHERE FALSE", []);
        for kind in self.jobs.kinds.keys().map(Text::as_str) {
            let has_due = " UNION ALL SELECT ? WHERE (SELECT min(due_at) FROM seawall_job WHERE due_at IS NOT NULL AND kind = ?) <= ?";
            statement.push(has_due, [kind.into(), kind.into(), self.jobs.store.now().into()]);
        }
        self.jobs.store.database.read(statement).await?.into_iter().map(|mut row| row.text().map(Text::from)).collect()
    }

    async fn run(self: Arc<Self>, kind: Text) -> Result<(), LedgerError> {
        lanes::drain(self, &kind).await
    }

    async fn pause(&self) {
        sleep(POLL_EVERY).await;
    }
}

impl Items for Runner {
    type Item = Due;

    async fn fetch(&self, kind: &str, limit: usize) -> Result<Vec<(Uuid, Due)>, LedgerError> {
        let sql = "SELECT id, generation FROM seawall_job WHERE kind = ? AND due_at <= ? ORDER BY due_at LIMIT ?";
        let limit = if self.stopping.is_cancelled() { 0 } else { limit };
        let rows = self
            .jobs
            .store
            .database
            .read(Statement::new(sql, [kind.into(), self.jobs.store.now().into(), limit.into()]))
            .await?;
        let due = |mut row: Row| Ok(Due { id: row.id()?, kind: kind.into(), generation: row.integer()? });
        rows.into_iter().map(|row| due(row).map(|due| (due.id, due))).collect()
    }

    fn width(&self, due: &Due) -> usize {
        self.jobs.kinds.get(&due.kind).map_or(1, |(policy, _)| policy.concurrency)
    }

    async fn work(self: Arc<Self>, due: Due) -> Result<(), LedgerError> {
        let _running = self.running.token();
        match self.jobs.kinds.get(&due.kind).filter(|_| !self.stopping.is_cancelled()) {
            Some((policy, handle)) => {
                Lease { store: &self.jobs.store, id: due.id, generation: due.generation + 1 }
                    .run(&due.kind, policy, handle)
                    .await
            }
            None => Ok(()),
        }
    }
}

/// One node's hold on a job. Every change names its generation, so a node that has lost the job changes nothing.
struct Lease<'a> {
    store: &'a Store,
    id: Uuid,
    generation: i64,
}

impl Lease<'_> {
    fn set_due(&self, due_at: Option<Timestamp>) -> Statement {
        Statement::new(
            "UPDATE seawall_job SET due_at = ? WHERE id = ? AND generation = ?",
            [due_at.into(), self.id.into(), self.generation.into()],
        )
    }

    async fn run(&self, kind: &str, policy: &JobPolicy, handle: &Handle) -> Result<(), LedgerError> {
        // The try is counted before it runs, so that a job which kills its process also comes to an end.
        let take = "UPDATE seawall_job SET generation = generation + 1, tries = tries + 1, due_at = ? \
            WHERE id = ? AND generation = ? AND due_at + 0 <= ? RETURNING tries, context, payload";
        let now = self.store.now();
        let take =
            Statement::new(take, [(now + LEASE).into(), self.id.into(), (self.generation - 1).into(), now.into()]);
        let Some(mut row) = self.store.database.write(vec![take]).await?.pop() else { return Ok(()) };
        let (attempt, stored, payload) =
            (row.integer()?.try_into().unwrap_or(u32::MAX), row.document::<StoredContext>()?, row.text()?);
        let entity = stored.entity.clone().map(|(kind, id)| Entity { kind, id });
        let budget = TimeoutBudget::from_now(policy.timeout);
        let context = Context {
            correlation_id: stored.correlation_id,
            tenant: stored.tenant.clone(),
            actor: stored.actor,
            entity,
            budget,
            ..Default::default()
        };
        let ended = match attempt > policy.retry.max_attempts {
            true => Err(Failure::new(Code::Internal, "its last try never ended")),
            false => {
                self.renewing(
                    AssertUnwindSafe(async { handle(Job { id: self.id, attempt, context, payload }).await })
                        .catch_unwind(),
                    policy.timeout,
                )
                .await
            }
        };
        let failure = match ended {
            Ok(()) => {
                return self
                    .store
                    .database
                    .write(vec![Statement::new("DELETE FROM seawall_job WHERE id = ?", [self.id.into()])])
                    .await
                    .map(drop);
            }
            Err(failure) => failure,
        };
        if (failure.code().retryable() || failure.code() == Code::Internal) && attempt < policy.retry.max_attempts {
            let wait = policy.retry.backoff(attempt, fastrand::f64()).max(failure.retry_after().unwrap_or_default());
            tracing::info!(job_id = %self.id, kind, retry_attempt = attempt, error = %failure, "a job failed, and will be tried again");
            return self.store.database.write(vec![self.set_due(Some(self.store.now() + wait))]).await.map(drop);
        }
        let entity = stored.entity.map(|(kind, id)| (kind.into(), id.into()));
        let parked = Parked {
            kind: ParkedKind::Job,
            id: self.id.to_string(),
            name: kind.to_owned(),
            tenant: stored.tenant.map(Into::into),
            entity,
        };
        self.store
            .park(
                self.set_due(None),
                "SELECT 1 FROM seawall_job WHERE due_at IS NULL AND id = ?",
                &parked,
                &failure.to_string(),
            )
            .await
    }

    async fn renewing<P>(
        &self,
        work: impl Future<Output = Result<Result<(), Failure>, P>>,
        limit: Duration,
    ) -> Result<(), Failure> {
        let mut work = std::pin::pin!(timeout(limit, work));
        loop {
            let renew = async {
                sleep(LEASE / 3).await;
                // If this fails, the job may be run twice, which its handler must allow for anyway.
                let _ = self.store.database.write(vec![self.set_due(Some(self.store.now() + LEASE))]).await;
            };
            if let futures_util::future::Either::Left((ended, _)) =
                futures_util::future::select(work.as_mut(), std::pin::pin!(renew)).await
            {
                let ended = ended.map_err(|_| Failure::new(Code::Timeout, "it did not finish within its timeout"))?;
                return ended.unwrap_or_else(|_| Err(Failure::new(Code::Internal, "its handler panicked")));
            }
        }
    }
}
