//! One node's way to the store that all share: slow, lossy, and with a clock that is a little off.

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use seawall::Text;
use seawall::write::{Attempt, Ledger, LedgerError, LedgerFuture, Status, Timestamp};
use seawall_durable::simulation::{Row, Transaction, Way};
use tokio::time::{Instant, sleep};
use uuid::Uuid;

use crate::process::Process;
use crate::world::World;
use crate::{Without, ms, one_in};

/// As much as the PostgreSQL store lets pass.
pub const WORST_SKEW_MS: i64 = 250;
/// Once the faults are over, most of a run is idle polling. A slow store makes less of it.
const CALM_READ_TIME: Duration = Duration::from_millis(400);

pub struct Connection {
    pub world: Arc<World>,
    pub process: Arc<Process>,
    pub skew_ms: i64,
}

/// The observer's way, which takes no time and has no faults.
pub struct Direct(pub Instant);

impl Way for Direct {
    fn now(&self) -> Timestamp {
        Timestamp(0) + self.0.elapsed()
    }

    fn carry(&self, transaction: Transaction) -> LedgerFuture<'_, Vec<Row>> {
        Box::pin(async { transaction.run() })
    }
}

impl Connection {
    async fn travel(&self) {
        if self.world.has_faults() {
            sleep(ms(if one_in(30) { fastrand::u64(..2000) } else { fastrand::u64(..4) })).await;
        }
    }

    async fn there_and_back<T>(&self, errand: impl Future<Output = T>) -> T {
        self.process.runs().await;
        self.travel().await;
        let result = errand.await;
        self.travel().await;
        self.process.runs().await;
        // What comes back in one millisecond then does not always share the next commit.
        for _ in 0..fastrand::u32(..4) {
            tokio::task::yield_now().await;
        }
        result
    }

    fn read<'a, T: Send + 'a>(&'a self, read: impl FnOnce() -> LedgerFuture<'a, T> + Send + 'a) -> LedgerFuture<'a, T> {
        Box::pin(self.there_and_back(async move {
            if !self.world.has_faults() {
                sleep(CALM_READ_TIME).await;
            } else if one_in(40) {
                return Err(LedgerError::unchanged("it is down"));
            }
            read().await
        }))
    }

    fn write<T: Send + 'static>(&self, commit: impl Future<Output = T> + Send + 'static) -> LedgerFuture<'_, T> {
        Box::pin(self.there_and_back(async move {
            match fastrand::u32(..if self.world.has_faults() { 40 } else { 1 }) {
                1 => return Err(LedgerError::unchanged("it is down")),
                2 => {}
                3 => drop(commit.await),
                4 => commit_after(fastrand::u64(..5000), commit),
                _ => return Ok(commit.await),
            }
            Err(LedgerError { cause: "it did not answer".to_owned(), maybe_stored: true })
        }))
    }
}

fn commit_after(milliseconds: u64, commit: impl Future + Send + 'static) {
    tokio::spawn(async move {
        sleep(ms(milliseconds)).await;
        commit.await;
    });
}

async fn commit(world: Arc<World>, mut attempt: Arc<Attempt>) -> bool {
    if world.without == Without::Fencing
        && let Ok(Some(stored)) = world.ledger.get(attempt.id).await
        && attempt.generation > 1
    {
        attempt = Arc::new(Attempt { generation: stored.generation + 1, ..Attempt::clone(&attempt) });
    }
    world.ledger.put(attempt).await.unwrap()
}

impl Way for Connection {
    fn now(&self) -> Timestamp {
        Ledger::now(self)
    }

    fn carry(&self, transaction: Transaction) -> LedgerFuture<'_, Vec<Row>> {
        match transaction.is_write {
            // The disk itself has no faults, so a statement that it refuses is wrong.
            true => self.write(async { transaction.run().unwrap() }),
            false => self.read(|| Box::pin(async { Ok(transaction.run().unwrap()) })),
        }
    }
}

impl Ledger for Connection {
    fn now(&self) -> Timestamp {
        Timestamp(self.world.ledger.now().0 + self.skew_ms)
    }

    fn keeps_real_time(&self) -> bool {
        false
    }

    fn put(&self, attempt: Arc<Attempt>) -> LedgerFuture<'_, bool> {
        let is_first_claim = attempt.generation == 1 && attempt.status == Status::Pending;
        let commit = commit(self.world.clone(), attempt);
        match self.world.without {
            Without::CommitBeforeSend if is_first_claim => self.write(async { (commit_after(50, commit), true).1 }),
            _ => self.write(commit),
        }
    }

    fn get(&self, id: Uuid) -> LedgerFuture<'_, Option<Attempt>> {
        self.read(move || self.world.ledger.get(id))
    }

    fn get_twin(&self, twin: Uuid) -> LedgerFuture<'_, Option<Attempt>> {
        self.read(move || self.world.ledger.get_twin(twin))
    }

    fn due_dependencies(&self) -> LedgerFuture<'_, Vec<Text>> {
        self.read(|| self.world.ledger.due_dependencies())
    }

    fn due<'a>(&'a self, dependency: &'a str, limit: usize) -> LedgerFuture<'a, Vec<Attempt>> {
        // As with a real store, it is the node's idea of the time that says what is due.
        let now = Ledger::now(self);
        let is_due = move |attempt: &Attempt| attempt.due_at <= Some(now);
        let due = self.read(move || self.world.ledger.due(dependency, limit));
        Box::pin(async move { Ok(due.await?.into_iter().filter(is_due).collect()) })
    }

    fn request(&self, id: Uuid) -> LedgerFuture<'_, Option<Bytes>> {
        self.read(move || self.world.ledger.request(id))
    }

    fn successes<'a>(&'a self, names: [&'a str; 2], before: Timestamp, limit: usize) -> LedgerFuture<'a, Vec<Attempt>> {
        self.read(move || self.world.ledger.successes(names, before, limit))
    }
}
