//! The unit of work.

use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

use seawall::{Code, Context, Failure};
use seawall_durable::*;
use seawall_testbed::{Cluster, Kind, TestStore, Trap, until};
use sqlx::pool::PoolOptions;
use sqlx::{Postgres, query};
use tokio::sync::Barrier;

use crate::shop::*;

const CREDIT: &str = "UPDATE account SET balance = balance + 1 WHERE id = 'a'";

#[derive(serde::Serialize)]
struct Told(&'static str);
impl NewEvent for Told {
    const AGGREGATE: &str = "order";
    const TYPE: &str = "Told";

    fn aggregate_id(&self) -> String {
        "o-1".into()
    }
}

fn code<T: std::fmt::Debug>(result: Result<T, Failure>) -> Code {
    result.unwrap_err().code()
}

on_both_databases! {
    async fn balance(tx: &mut Tx<DB>, (): ()) -> Result<Vec<(i64,)>, TxError> {
        tx.fetch(sqlx::query("SELECT balance FROM account WHERE id = 'a'")).await
    }

    #[tokio::test(flavor = "multi_thread")]
    async fn a_read_does_not_wait_for_a_writer() {
        let shop = shop().await;
        let writer = shop.db.hold("BEGIN; UPDATE account SET balance = 5");
        assert_eq!(shop.work.read(&within(20_000), (), balance).await.unwrap(), [(0,)]);
        writer.open();
    }

    #[tokio::test(flavor = "multi_thread")]
    async fn a_tenant_with_a_long_line_of_its_own_leaves_connections_to_another() {
        async fn wait(_: &mut Tx<DB>, mut released: tokio::sync::watch::Receiver<bool>) -> Result<(), TxError> {
            released.wait_for(|&is| is).await.unwrap();
            Ok(())
        }
        let (shop, (release, released), greedy) = (shop().await, tokio::sync::watch::channel(false), of("greedy"));
        shop.work.read(&of("modest"), (), balance).await.unwrap();
        let burst = futures_util::future::try_join_all((0..20).map(|_| shop.work.read(&greedy, released.clone(), wait)));
        let modest = async { (shop.work.read(&of("modest"), (), balance).await, release.send(true)).0 };
        let (burst, modest) = futures_util::future::join(burst, modest).await;
        assert_eq!((burst.unwrap().len(), modest.unwrap()), (20, vec![(0,)]));
    }


    async fn run_all(tx: &mut Tx<DB>, statements: &'static [&'static str]) -> Result<(), TxError> {
        for statement in statements {
            tx.execute(query(*statement)).await?;
        }
        Ok(())
    }

    #[tokio::test(flavor = "multi_thread")]
    async fn a_statement_is_stopped_when_the_budget_ends() {
        const ENDLESS: &str = "WITH RECURSIVE c (n) AS (SELECT 1 UNION ALL SELECT n FROM c) SELECT count(*) FROM c";
        let shop = shop().await;
        assert_eq!(code(shop.work.run(&within(500), &[CREDIT, ENDLESS][..], run_all).await), Code::Timeout);
        // This needs the lock that the endless one held, and no limit of that one's may linger.
        shop.work.run(&Context::default(), &[CREDIT][..], run_all).await.unwrap();
        assert!(tokio::time::timeout(ms(200), shop.work.run(&within(1500), &[CREDIT, ENDLESS][..], run_all)).await.is_err());
        shop.work.run(&Context::default(), &[CREDIT][..], run_all).await.unwrap();
        assert_eq!(shop.balances(), ["2", "0"]);
    }

    #[tokio::test(flavor = "multi_thread")]
    async fn the_pools_other_users_meet_no_limit_of_finished_work() {
        const LONG: &str = "WITH RECURSIVE c (n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM c WHERE n < 9000) \
            UPDATE account SET balance = balance + (SELECT count(*) FROM c) WHERE id = 'b'";
        let shop = shop().await;
        let pool = PoolOptions::<DB>::new().max_connections(1).connect_with((*shop.pool.connect_options()).clone()).await.unwrap();
        let work = UnitOfWork::new(pool.clone()).with_limits(patient());
        for statements in [&[CREDIT][..], &["SELECT 1"], &[CREDIT, "not SQL"], &["not SQL"]] {
            let _ = work.run(&Context::default(), statements, run_all).await;
            query(LONG).execute(&pool).await.unwrap();
        }
        assert_eq!(shop.balances(), ["1", "36000"]);
    }

    #[tokio::test(flavor = "multi_thread")]
    async fn a_wait_for_a_lock_is_bounded() {
        let shop = shop().await;
        let release = shop.db.hold("BEGIN; UPDATE account SET version = 2");
        let hasty = shop.work.clone().with_limits(Limits { lock_wait: ms(100), total: ms(3_600_000), ..patient() });
        assert_eq!(code(hasty.run(&Context::default(), &[CREDIT][..], run_all).await), Code::Contention);
        release.open();
        shop.work.run(&Context::default(), &[CREDIT][..], run_all).await.unwrap();
        assert_eq!(shop.balances(), ["1", "0"]);
    }

    #[tokio::test(flavor = "multi_thread")]
    async fn a_stale_version_is_a_concurrent_modification() {
        async fn bump(tx: &mut Tx<DB>, seen: i64) -> Result<(), TxError> {
            tx.execute(query(CREDIT)).await?;
            tx.update_expected(query("UPDATE account SET version = version + 1 WHERE id = 'b' AND version = $1").bind(seen)).await
        }
        let shop = shop().await;
        shop.work.run(&Context::default(), 1, bump).await.unwrap();
        assert_eq!(code(shop.work.run(&Context::default(), 1, bump).await), Code::ConcurrentModification);
        assert_eq!(shop.balances(), ["1", "0"]);
    }

    #[tokio::test(flavor = "multi_thread")]
    async fn a_full_pool_is_a_controlled_rejection() {
        let shop = shop().await;
        let held = futures_util::future::try_join_all((0..8).map(|_| shop.pool.acquire())).await.unwrap();
        let failure = UnitOfWork::new(shop.pool.clone()).run(&Context::default(), &[CREDIT][..], run_all).await.unwrap_err();
        assert_eq!((failure.code(), failure.retry_after().is_some(), held.len()), (Code::BulkheadFull, true, 8));
    }

    #[tokio::test(flavor = "multi_thread")]
    async fn a_slow_query_is_logged_with_its_plan_and_is_not_run_again() {
        let (log, shop) = (&LOG.0, shop().await);
        let work = shop.work.clone().with_limits(Limits { slow_after: ms(0), explain: true, ..patient() });
        work.run(&of(module_path!()), &[CREDIT][..], run_all).await.unwrap();
        let is_plan = |line: &str| line.contains(module_path!()) && line.split_once("plan=").is_some_and(|(_, plan)| plan.contains("account"));
        until("the plan is logged", || log.lock().lines().any(is_plan));
        assert_eq!(shop.balances(), ["1", "0"]);
    }

    #[tokio::test(flavor = "multi_thread")]
    async fn an_event_with_a_nul_character_is_refused_before_the_database_sees_it() {
        async fn publish(tx: &mut Tx<DB>, text: &'static str) -> Result<(), TxError> {
            tx.publish(&Told(text)).map(drop)
        }
        let shop = shop().await;
        for (text, refusal) in [("a\0", Some(Code::ValidationFailed)), ("\\\0", Some(Code::ValidationFailed)), (r"\u0000", None)] {
            assert_eq!(shop.work.run(&Context::default(), text, publish).await.err().map(|failure| failure.code()), refusal);
        }
    }

    #[tokio::test(flavor = "multi_thread")]
    async fn work_that_is_dropped_or_whose_transaction_has_failed_is_never_called_a_success() {
        async fn swallow(tx: &mut Tx<DB>, spoiler: &'static str) -> Result<(), TxError> {
            tx.execute(query(CREDIT)).await?;
            assert!(tx.execute(query(spoiler)).await.is_err());
            assert!(query(CREDIT).execute(tx.conn()).await.is_err());
            Ok(())
        }
        async fn stall(tx: &mut Tx<DB>, _: ()) -> Result<(), TxError> {
            tx.execute(query(CREDIT)).await?;
            std::future::pending().await
        }
        let shop = shop().await;
        let spoiler = if shop.db.is_sqlite() { "INSERT OR ROLLBACK INTO account VALUES ('a', 0, 0)" } else { "SELECT 1 / 0" };
        assert!(shop.work.run(&Context::default(), spoiler, swallow).await.is_err());
        assert!(tokio::time::timeout(ms(200), shop.work.run(&Context::default(), (), stall)).await.is_err());
        for _ in 0..10 {
            shop.work.run(&Context::default(), &[CREDIT][..], run_all).await.unwrap();
        }
        assert_eq!(shop.balances(), ["10", "0"]);
    }
}

/// Runs one statement, meets the other transaction if this is the first run, and runs another.
async fn interleave(
    tx: &mut Tx<Postgres>,
    (statements, meeting, runs): ([&'static str; 2], Arc<Barrier>, Arc<AtomicU32>),
) -> Result<(), TxError> {
    tx.execute(query(statements[0])).await?;
    if runs.fetch_add(1, Relaxed) < 2 {
        meeting.wait().await;
    }
    tx.execute(query(statements[1])).await.map(drop)
}

/// How many of the two succeeded, and how many runs there were.
async fn collide(work: &UnitOfWork<Postgres>, both: [[&'static str; 2]; 2]) -> (usize, u32) {
    let (meeting, runs, context) = (Arc::new(Barrier::new(2)), Arc::new(AtomicU32::new(0)), Context::default());
    let results = futures_util::future::join_all(
        both.map(|one| work.run(&context, (one, meeting.clone(), runs.clone()), interleave)),
    )
    .await;
    results
        .iter()
        .filter_map(|result| result.as_ref().err())
        .for_each(|failure| assert_eq!(failure.code(), Code::Contention));
    (results.iter().flatten().count(), runs.load(Relaxed))
}

#[tokio::test(flavor = "multi_thread")]
async fn a_deadlock_is_run_again_a_bounded_number_of_times() {
    const OTHER: &str = "UPDATE account SET balance = balance + 1 WHERE id = 'b'";
    let (shop, crosswise) = (Shop::<Postgres>::new(Kind::Postgres).await, [[CREDIT, OTHER], [OTHER, CREDIT]]);
    assert!(matches!(collide(&shop.work, crosswise).await, (2, 3..)));
    assert_eq!(collide(&shop.work.clone().with_limits(Limits { reruns: 0, ..patient() }), crosswise).await, (1, 2));
    assert_eq!(shop.balances(), ["3", "3"]);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_serialization_failure_is_run_again() {
    let shop = Shop::<Postgres>::new(Kind::Postgres).await;
    let work = shop.work.clone().with_limits(Limits { serializable: true, reruns: 20, ..patient() });
    assert!(matches!(collide(&work, [["SELECT * FROM account", CREDIT]; 2]).await, (2, 3..)));
    assert_eq!(shop.balances(), ["2", "0"]);
}

/// Has the commit of each change to an account run a statement.
fn at_commit(statement: &str) -> String {
    format!(
        "CREATE FUNCTION at_commit() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN {statement}; RETURN NULL; END $$; \
         CREATE CONSTRAINT TRIGGER at_commit AFTER UPDATE ON account INITIALLY DEFERRED FOR EACH ROW EXECUTE FUNCTION at_commit()"
    )
}

#[tokio::test(flavor = "multi_thread")]
async fn a_commit_whose_answer_is_lost_is_asked_about_or_else_called_unknown() {
    async fn credit(tx: &mut Tx<Postgres>, _: ()) -> Result<u64, TxError> {
        tx.execute(query(CREDIT)).await
    }
    let cluster = Cluster::start();
    let db = TestStore::in_cluster(&cluster.url);
    db.sql("CREATE TABLE account AS SELECT 'a' AS id, 0 AS balance");
    let detour = seawall_testbed::Relay::to(db.server());
    let pool = PoolOptions::<Postgres>::new().connect(&db.url_through(detour.address)).await.unwrap();
    let work = UnitOfWork::new(pool).with_limits(patient());

    let (was_cut, _) = detour.set("COMMIT\0", Trap::CutAnswer);
    assert_eq!((work.run(&Context::default(), (), credit).await.unwrap(), was_cut.is_open()), (1, true));

    detour.set("COMMIT\0", Trap::HoldMessage).1.open();
    assert_eq!(code(work.run(&Context::default(), (), credit).await), Code::StoreUnavailable);
    assert_eq!(db.count("account WHERE balance = 1"), 1);

    // The commit does what a crash would do to the server's statistics, without the time that one takes.
    db.sql(&at_commit("PERFORM pg_stat_reset_shared('bgwriter')"));
    detour.set("COMMIT\0", Trap::CutAnswer);
    let in_doubt = code(work.run(&Context::default(), (), credit).await);
    assert_eq!(in_doubt, Code::UnknownExternalOutcome, "its id may be another transaction's by now");

    let (is_committing, release) = detour.set("COMMIT\0", Trap::HoldMessage);
    let running = tokio::spawn(async move { work.run(&Context::default(), (), credit).await });
    is_committing.wait();
    cluster.crash();
    release.open();
    assert_eq!(code(running.await.unwrap()), Code::UnknownExternalOutcome);
}

#[tokio::test(flavor = "multi_thread")]
async fn no_payload_is_in_the_text_of_a_statement() {
    async fn tell(tx: &mut Tx<Postgres>, _: ()) -> Result<String, TxError> {
        tx.publish(&Told("secret event"))?;
        tx.audit(&"order/o-1".parse()?, "TOLD", &"secret entry")?;
        tx.enqueue("tell", &"secret job", ms(0))?;
        Ok("secret response".into())
    }
    let shop = Shop::<Postgres>::new(Kind::Postgres).await;
    shop.db.sql("ALTER TABLE seawall_outbox ADD statement text DEFAULT current_query()");
    shop.work.command(&Context::default(), "tell", &seawall::write::Key::new("k").unwrap(), (), tell).await.unwrap();
    let statement = shop.db.sql("SELECT statement FROM seawall_outbox WHERE payload = '\"secret event\"'").concat();
    assert!(statement.contains("seawall_command") && !statement.contains("secret"), "{statement}");
}

#[tokio::test(flavor = "multi_thread")]
async fn a_commit_is_flushed_whatever_the_databases_default() {
    let db = TestStore::new(seawall_testbed::Kind::Postgres);
    db.sql("CREATE TABLE account AS SELECT 'a' AS id, 0 AS balance; CREATE TABLE seen (setting text)");
    db.sql(&at_commit("INSERT INTO seen VALUES (current_setting('synchronous_commit'))"));
    let pool =
        PoolOptions::<Postgres>::new().connect(&format!("{}?options[synchronous_commit]=off", db.url)).await.unwrap();
    async fn credit(tx: &mut Tx<Postgres>, _: ()) -> Result<u64, TxError> {
        tx.execute(query(CREDIT)).await
    }
    UnitOfWork::new(pool).with_limits(patient()).run(&Context::default(), (), credit).await.unwrap();
    assert_eq!(db.sql("SELECT setting FROM seen"), ["on"]);
}
