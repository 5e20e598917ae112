//! The unit of work: a short transaction on the user's own pool, within the request's budget.

mod backend;
mod connections;
mod error;
mod leash;
mod once;
mod slow;
mod tx;

use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::time::Duration;

use seawall::{Code, Context, Failure, RetryPolicy, TimeoutBudget};
use sqlx::Pool;
use tokio::time::{Instant, sleep, timeout};

pub use self::backend::Backend;
use self::backend::Terms;
use self::connections::Connections;
pub use self::error::TxError;
pub use self::once::Executed;
pub use self::tx::{NewEvent, Tx};
use crate::database::Statement;
use crate::database::turns::Turns;

/// The database's own limit comes first, since it also stops the statement.
const CLIENT_SLACK: Duration = Duration::from_millis(100);
/// A commit is never given up on sooner, however little is left of the budget.
const LEAST_COMMIT_TIME: Duration = Duration::from_secs(1);
/// A turn that comes late still has the time to take a lock that is free.
const LEAST_LOCK_WAIT: Duration = Duration::from_millis(20);
const INQUIRY_TIME: Duration = Duration::from_secs(1);
const RERUN_PAUSES: RetryPolicy = RetryPolicy::endless(Duration::from_millis(5), Duration::from_millis(200));

/// A function `async fn(&mut Tx<DB>, I) -> Result<T, TxError>`. It may be run more than once, so it must do nothing
/// outside its transaction.
pub trait Handler<'t, DB: Backend, I, T>: Fn(&'t mut Tx<DB>, I) -> Self::Future + Send + Sync {
    /// What it returns.
    type Future: Future<Output = Result<T, TxError>> + Send + 't;
}

impl<'t, DB: Backend, I, T, F, Fut> Handler<'t, DB, I, T> for F
where
    F: Fn(&'t mut Tx<DB>, I) -> Fut + Send + Sync,
    Fut: Future<Output = Result<T, TxError>> + Send + 't,
{
    type Future = Fut;
}

/// The limits of a [`UnitOfWork`]. The request's budget can only lower them.
#[derive(Clone, Copy, Debug)]
pub struct Limits {
    /// For the whole work, reruns included. 10 s.
    pub total: Duration,
    /// For one wait for a lock. 1 s.
    pub lock_wait: Duration,
    /// For the wait for a connection while the pool is full. 100 ms.
    pub pool_wait: Duration,
    /// How often the work is run again after a deadlock or a serialization failure. 3.
    pub reruns: u32,
    /// Run at PostgreSQL's SERIALIZABLE level, and not at the database's default. SQLite always does.
    pub serializable: bool,
    /// A query or a transaction that takes this long is logged. 500 ms.
    pub slow_after: Duration,
    /// Log a slow query's plan too. Off, since a plan can show the query's values.
    pub explain: bool,
    /// How long a command's key and response are kept. 7 days.
    pub command_retention: Duration,
    /// How long a message's id is kept. 30 days.
    pub inbox_retention: Duration,
}

impl Default for Limits {
    fn default() -> Self {
        Self {
            total: Duration::from_secs(10),
            lock_wait: Duration::from_secs(1),
            pool_wait: Duration::from_millis(100),
            reruns: 3,
            serializable: false,
            slow_after: Duration::from_millis(500),
            explain: false,
            command_retention: Duration::from_secs(7 * 86_400),
            inbox_retention: Duration::from_secs(30 * 86_400),
        }
    }
}

/// What runs inside the transaction.
trait Body<DB: Backend>: Sync {
    type Output: Send;
    const ONLY_READS: bool = false;

    fn run(&self, tx: &mut Tx<DB>) -> impl Future<Output = Result<Self::Output, TxError>> + Send;
}

struct Plain<I, F, T, const ONLY_READS: bool = false>(I, F, std::marker::PhantomData<fn() -> T>);

impl<DB: Backend, I: Clone + Sync, T: Send, F: for<'t> Handler<'t, DB, I, T>, const ONLY_READS: bool> Body<DB>
    for Plain<I, F, T, ONLY_READS>
{
    type Output = T;
    const ONLY_READS: bool = ONLY_READS;

    async fn run(&self, tx: &mut Tx<DB>) -> Result<T, TxError> {
        let work = self.1(tx, self.0.clone());
        work.await
    }
}

/// Runs handlers in transactions on a pool. Seawall's tables must be in the same database; opening a [`crate::Store`] on
/// it makes them.
pub struct UnitOfWork<DB: Backend> {
    connections: Arc<Connections<DB>>,
    turns: Option<Turns>,
    limits: Limits,
    is_explaining: Arc<AtomicBool>,
}

impl<DB: Backend> Clone for UnitOfWork<DB> {
    fn clone(&self) -> Self {
        Self {
            connections: self.connections.clone(),
            turns: self.turns.clone(),
            limits: self.limits,
            is_explaining: self.is_explaining.clone(),
        }
    }
}

fn left_of(budget: TimeoutBudget) -> Duration {
    budget.remaining().unwrap_or(Duration::MAX / 2)
}

fn out_of_time() -> Failure {
    Failure::new(Code::Timeout, "time ran out; nothing was changed")
}

impl<DB: Backend> UnitOfWork<DB> {
    /// With the default [`Limits`].
    pub fn new(pool: Pool<DB>) -> Self {
        Self {
            turns: DB::turns(&pool),
            connections: Arc::new(Connections::new(pool)),
            limits: Limits::default(),
            is_explaining: Arc::default(),
        }
    }

    /// With other limits.
    pub fn with_limits(self, limits: Limits) -> Self {
        Self { limits, ..self }
    }

    /// Runs `handler` in a transaction and commits it. Every failure but [`Code::UnknownExternalOutcome`] means that
    /// nothing was changed.
    pub async fn run<I, T, F>(&self, context: &Context, input: I, handler: F) -> Result<T, Failure>
    where
        I: Clone + Send + Sync,
        T: Send,
        F: for<'t> Handler<'t, DB, I, T>,
    {
        self.transact(context, &Plain::<_, _, _>(input, handler, Default::default())).await
    }

    /// Runs a handler that only reads, under the same limits. In SQLite it does not wait for writers, and PostgreSQL
    /// refuses any change in it.
    pub async fn read<I, T, F>(&self, context: &Context, input: I, handler: F) -> Result<T, Failure>
    where
        I: Clone + Send + Sync,
        T: Send,
        F: for<'t> Handler<'t, DB, I, T>,
    {
        self.transact(context, &Plain::<_, _, _, true>(input, handler, Default::default())).await
    }

    async fn transact<B: Body<DB>>(&self, context: &Context, body: &B) -> Result<B::Output, Failure> {
        let (budget, mut runs) = (context.budget.at_most(self.limits.total), 0);
        loop {
            runs += 1;
            let error = match self.run_once(context, budget, body).await {
                Ok(output) => return Ok(output),
                Err(error) => error,
            };
            let pause = RERUN_PAUSES.backoff(runs, fastrand::f64());
            if !error.deserves_rerun() || runs > self.limits.reruns || pause >= left_of(budget) {
                return Err(Failure::from(error).with_retried(runs > 1));
            }
            sleep(pause).await;
        }
    }

    async fn run_once<B: Body<DB>>(
        &self,
        context: &Context,
        budget: TimeoutBudget,
        body: &B,
    ) -> Result<B::Output, TxError> {
        budget.check("the transaction")?;
        let (_place, connection) =
            self.connections.take(context.tenant.as_deref(), self.limits.pool_wait, budget).await?;
        let began = Instant::now();
        let _turn = match self.turns.as_ref().filter(|_| !B::ONLY_READS) {
            Some(turns) => Some(turns.wait(self.limits.lock_wait.min(left_of(budget))).await?),
            None => None,
        };
        let remaining = left_of(budget);
        let terms = Terms {
            remaining,
            lock_wait: self.limits.lock_wait.saturating_sub(began.elapsed()).max(LEAST_LOCK_WAIT).min(remaining),
            is_serializable: self.limits.serializable,
            only_reads: B::ONLY_READS,
        };
        let (inner, leash) =
            timeout(remaining + CLIENT_SLACK, DB::begin(connection, terms)).await.map_err(|_| out_of_time())??;
        let mut tx = Tx {
            leash,
            inner,
            context: context.clone(),
            deferred: Vec::new(),
            slow_after: self.limits.slow_after,
            slow: Vec::new(),
        };
        let work = async {
            let output = body.run(&mut tx).await?;
            let last = [Statement::new(DB::IS_ALIVE, [])]
                .into_iter()
                .chain(tx.deferred.drain(..))
                .chain([Statement::new(DB::IDENTIFY, [])])
                .collect();
            let identity =
                DB::run(&mut tx.inner, last).await.map_err(once::lost_race)?.pop().and_then(|mut row| row.maybe_text());
            Ok::<_, TxError>((output, identity))
        };
        let done = timeout(left_of(budget) + CLIENT_SLACK, work).await;
        self.log_slowness(context, std::mem::take(&mut tx.slow), began.elapsed());
        let (output, identity) = done.map_err(|_| out_of_time())??;
        let Tx { leash, inner, .. } = tx;
        leash.allow_commit();
        match timeout(left_of(budget).max(LEAST_COMMIT_TIME), inner.commit()).await {
            Ok(Ok(())) => Ok(output),
            Ok(Err(error)) if !DB::may_have_committed(&error) => Err(error.into()),
            _ => match timeout(INQUIRY_TIME, self.has_committed(identity)).await.ok().flatten() {
                Some(true) => Ok(output),
                Some(false) => Err(Failure::new(
                    Code::StoreUnavailable,
                    "the connection broke, and the transaction was rolled back",
                )
                .into()),
                None => Err(Failure::new(
                    Code::UnknownExternalOutcome,
                    "the connection broke during the commit, which may have succeeded",
                )
                .into()),
            },
        }
    }

    /// Asks, on other connections, what became of a commit whose answer was lost.
    async fn has_committed(&self, identity: Option<String>) -> Option<bool> {
        if DB::HAS_COMMITTED.is_empty() {
            return None;
        }
        // A transaction gets no id until it writes, so this one has only read.
        let Some(identity) = identity else { return Some(true) };
        loop {
            if let Ok(mut connection) = self.connections.pool.acquire().await {
                let rows =
                    DB::run(&mut connection, vec![Statement::new(DB::HAS_COMMITTED, [identity.as_str().into()])]).await;
                match rows.ok()?.pop()?.maybe_text()?.as_str() {
                    "committed" => return Some(true),
                    "aborted" => return Some(false),
                    _ => {}
                }
            }
            sleep(Duration::from_millis(20)).await;
        }
    }
}
