//! Durable jobs. Each is enqueued in a user's transaction, and run at least once by whichever node takes its lease.

mod lease;

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use seawall::Text;
use seawall::job::{Handlers, Job, JobError, JobPolicy};
use seawall::lanes::{self, Items, Lanes};
use seawall::write::{Ledger, LedgerError, Settled, Writes};
use serde::Serialize;
use serde::de::DeserializeOwned;
use tokio::task::JoinSet;
use tokio::time::sleep;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;
use uuid::Uuid;

use self::lease::Lease;
use crate::Store;
use crate::database::{Row, Statement};

const POLL_EVERY: Duration = Duration::from_millis(100);

/// A path names a kind of job that has no handler.
#[derive(Debug, thiserror::Error)]
#[error("no handler has been given for jobs of the kind `{0}`")]
pub struct UnknownKind(String);

/// The kinds of job that this process runs. Jobs of other kinds wait for a process that runs them.
pub struct Jobs {
    store: Arc<Store>,
    writes: Writes,
    handlers: Handlers,
    /// What follows a kind when it completes, or when it ends in the alternative with a code.
    paths: HashMap<(Text, Option<Text>), Text>,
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
    /// With no kinds yet. `writes` must have `store` as its ledger.
    pub fn new(store: Arc<Store>, writes: &Writes) -> Self {
        Self { store, writes: writes.clone(), handlers: Handlers::default(), paths: HashMap::new() }
    }

    /// Runs jobs of `kind` with `handler`; see [`Handlers::on`].
    pub fn on<P: DeserializeOwned, R: Serialize, Fut>(
        self,
        kind: &str,
        policy: JobPolicy,
        handler: impl Fn(Job<P>) -> Fut + Send + Sync + 'static,
    ) -> Self
    where
        Fut: Future<Output = Result<R, JobError>> + Send + 'static,
    {
        self.with(Handlers::default().on(kind, policy, handler))
    }

    /// Runs all of these kinds.
    pub fn with(mut self, handlers: Handlers) -> Self {
        self.handlers.0.extend(handlers.0);
        self
    }

    /// Runs `handler` as a job of `kind` whenever a write of this process's that was unknown or queued is settled, by
    /// reconciliation or by an operator, on any node. The job has the write's context.
    pub fn on_settled<Fut>(self, kind: &str, handler: impl Fn(Job<Settled>) -> Fut + Send + Sync + 'static) -> Self
    where
        Fut: Future<Output = Result<(), JobError>> + Send + 'static,
    {
        self.writes.announce_settled(kind);
        self.on(kind, JobPolicy::default(), handler)
    }

    /// A job of each of these kinds becomes one of the next when it completes, with what it returned in its payload.
    pub fn sequence(self, kinds: &[&str]) -> Result<Self, UnknownKind> {
        kinds.windows(2).try_fold(self, |jobs, pair| jobs.path(pair[0], None, pair[1]))
    }

    /// A job of the kind `from` becomes one of the kind `to` when it ends in the alternative `code`.
    pub fn alternative(self, from: &str, code: &str, to: &str) -> Result<Self, UnknownKind> {
        self.path(from, Some(code), to)
    }

    fn path(mut self, from: &str, code: Option<&str>, to: &str) -> Result<Self, UnknownKind> {
        if let Some(kind) = [from, to].into_iter().find(|&kind| !self.handlers.0.contains_key(kind)) {
            return Err(UnknownKind(kind.to_owned()));
        }
        self.paths.insert((from.into(), code.map(Text::from)), to.into());
        Ok(self)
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

impl Runner {
    fn may_begin(&self, kind: &str) -> bool {
        !self.stopping.is_cancelled() && self.jobs.handlers.0.get(kind).is_some_and(|handler| handler.policy.room() > 0)
    }
}

impl Lanes for Runner {
    const NAME: &str = "jobs";

    async fn due(&self) -> Result<Vec<Text>, LedgerError> {
        let mut statement = Statement::new("SELECT '' WHERE FALSE", []);
        for kind in self.jobs.handlers.0.keys().map(Text::as_str) {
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
        if !self.may_begin(kind) {
            return Ok(Vec::new());
        }
        let (sql, store) = (
            "SELECT id, generation FROM seawall_job WHERE kind = ? AND due_at <= ? ORDER BY due_at LIMIT ?",
            &self.jobs.store,
        );
        let rows = store.database.read(Statement::new(sql, [kind.into(), store.now().into(), limit.into()])).await?;
        let due = |mut row: Row| Ok(Due { id: row.id()?, kind: kind.into(), generation: row.integer()? });
        rows.into_iter().map(|row| due(row).map(|due| (due.id, due))).collect()
    }

    fn width(&self, due: &Due) -> usize {
        self.jobs.handlers.0.get(&due.kind).map_or(1, |handler| handler.policy.concurrency)
    }

    async fn work(self: Arc<Self>, Due { id, kind, generation }: Due) -> Result<(), LedgerError> {
        let _running = self.running.token();
        match self.jobs.handlers.0.get(&kind).filter(|_| self.may_begin(&kind)) {
            Some(handler) => Lease { jobs: &self.jobs, id, kind, generation: generation + 1 }.run(handler).await,
            None => Ok(()),
        }
    }
}
