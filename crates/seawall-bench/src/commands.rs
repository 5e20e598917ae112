//! An idempotent command against the same transaction written by hand with sqlx, on the same tables in PostgreSQL.

use std::time::{Duration, Instant};

use seawall::write::Key;
use seawall::{Context, digest_of};
use seawall_durable::{Limits, NewEvent, Tx, TxError, UnitOfWork};
use seawall_testbed::{Cluster, PATIENCE, TestStore};
use serde::Serialize;
use sqlx::postgres::PgPoolOptions;
use sqlx::{PgPool, Postgres, query, query_as};
use tokio::runtime::Runtime;
use tokio::task::JoinSet;
use uuid::Uuid;

use crate::{alternate, open};

const TIME: Duration = Duration::from_secs(2);
const CREDIT: &str = "UPDATE account SET balance = balance + 1 WHERE id = $1";

#[derive(Clone, Serialize)]
struct Deposit {
    account: i32,
    note: String,
}

impl NewEvent for Deposit {
    const AGGREGATE: &str = "account";
    const TYPE: &str = "Deposited";

    fn aggregate_id(&self) -> String {
        self.account.to_string()
    }
}

async fn handle(tx: &mut Tx<Postgres>, deposit: Deposit) -> Result<u64, TxError> {
    tx.audit(&format!("account/{}", deposit.account).parse()?, "deposit", &deposit)?;
    tx.publish(&deposit)?;
    tx.execute(query(CREDIT).bind(deposit.account)).await
}

/// If it `is_bare` it sets no timeouts, and a concurrent repeat fails on the primary key and is not made to wait.
async fn by_hand(pool: &PgPool, key: &str, deposit: Deposit, is_bare: bool) -> sqlx::Result<()> {
    let limited = "BEGIN; SET LOCAL statement_timeout = 10000; SET LOCAL lock_timeout = 1000";
    let (mut tx, hash, id) = (
        pool.begin_with(if is_bare { "BEGIN" } else { limited }).await?,
        digest_of("deposit", &deposit).unwrap(),
        deposit.aggregate_id(),
    );
    if !is_bare {
        query("SELECT pg_advisory_xact_lock(hashtextextended($1, 0))").bind(key).execute(&mut *tx).await?;
    }
    let earlier = query_as::<_, (Vec<u8>, String)>("SELECT request_hash, response FROM seawall_command WHERE id = $1");
    assert!(earlier.bind(key).fetch_optional(&mut *tx).await?.is_none());
    let (changed, json) = (
        query(CREDIT).bind(deposit.account).execute(&mut *tx).await?.rows_affected(),
        serde_json::to_string(&deposit).unwrap(),
    );
    let audit = "INSERT INTO seawall_audit (correlation_id, entity_type, entity_id, action, detail) VALUES ('', 'account', $1, 'deposit', $2)";
    query(audit).bind(&id).bind(&json).execute(&mut *tx).await?;
    let event = "INSERT INTO seawall_outbox (id, aggregatetype, aggregateid, type, payload) VALUES (gen_random_uuid(), 'account', $1, 'Deposited', $2::jsonb)";
    query(event).bind(&id).bind(&json).execute(&mut *tx).await?;
    let record =
        "INSERT INTO seawall_command (id, request_hash, response, expires_at) VALUES ($1, $2, $3, 4102444800000)";
    query(record).bind(key).bind(&hash[..]).bind(changed.to_string()).execute(&mut *tx).await?;
    tx.commit().await
}

/// Commands per second.
async fn drive(url: &str, callers: u32, size: usize, contender: usize) -> f64 {
    let pool = PgPoolOptions::new().min_connections(callers).max_connections(callers).connect(url).await.unwrap();
    let (work, began) = (
        UnitOfWork::new(pool.clone()).with_limits(Limits { pool_wait: PATIENCE, ..Default::default() }),
        Instant::now(),
    );
    let caller = |_| {
        let (pool, work, mut done) = (pool.clone(), work.clone(), 0.0);
        let note = String::from_iter(std::iter::repeat_with(fastrand::alphanumeric).take(size));
        async move {
            while began.elapsed() < TIME {
                let (key, deposit) =
                    (Uuid::new_v4().to_string(), Deposit { account: fastrand::i32(1..=10_000), note: note.clone() });
                match contender {
                    0 => drop(
                        work.command(&Context::default(), "deposit", &Key::new(&key).unwrap(), deposit, handle)
                            .await
                            .unwrap(),
                    ),
                    _ => by_hand(&pool, &key, deposit, contender == 2).await.unwrap(),
                }
                done += 1.0;
            }
            done
        }
    };
    JoinSet::from_iter((0..callers).map(caller)).join_all().await.iter().sum::<f64>() / began.elapsed().as_secs_f64()
}

pub fn run() {
    let (runtime, cluster) = (Runtime::new().unwrap(), Cluster::start());
    for (callers, size) in [(1, 100), (16, 100), (16, 20_000)] {
        let rates = alternate(3, |contender| {
            let database = TestStore::in_cluster(&cluster.url);
            open(&runtime, &database);
            database.sql("CREATE TABLE account (id INT PRIMARY KEY, balance BIGINT); INSERT INTO account SELECT generate_series(1, 10000), 0");
            [runtime.block_on(drive(&database.url, callers, size, contender))]
        });
        let ([ours], [same], [bare]) = (rates[0], rates[1], rates[2]);
        println!(
            "{callers:>2} callers, {size:>5} bytes: {ours:.0}/s; by hand {same:.0}/s, cost {:.2}; bare {bare:.0}/s, cost {:.2}",
            same / ours,
            bare / ours
        );
    }
}
