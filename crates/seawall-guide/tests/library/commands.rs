//! Idempotent commands, and their events through a relay in the same process.

use std::sync::Arc;

use seawall::write::{Key, Writes};
use seawall::{Code, Context, Engine, Failure};
use seawall_durable::*;
use seawall_testbed::{Mock, policy, reply};
use sqlx::query;

use crate::shop::*;

#[derive(serde::Serialize)]
struct Deposited {
    amount: i64,
}

impl NewEvent for Deposited {
    const AGGREGATE: &str = "account";
    const TYPE: &str = "Deposited";
    const VERSION: u32 = 2;

    fn aggregate_id(&self) -> String {
        "a".into()
    }
}

on_both_databases! {
    async fn deposit(tx: &mut Tx<DB>, amount: i64) -> Result<i64, TxError> {
        let rows: Vec<(i64,)> = tx.fetch(query("UPDATE account SET balance = balance + $1 WHERE id = 'a' RETURNING balance").bind(amount)).await?;
        tx.audit(&"account/a".parse().unwrap(), "deposit", &amount)?;
        tx.publish(&Deposited { amount })?;
        if amount < 0 { Err(Failure::invalid("it is negative").into()) } else { Ok(rows[0].0) }
    }

    async fn send(work: &UnitOfWork<DB>, context: &Context, amount: i64) -> Result<(i64, bool), Code> {
        let executed = work.command(context, "deposit", &Key::new("k").unwrap(), amount, deposit).await;
        executed.map(|executed| (executed.response, executed.is_replay)).map_err(|failure| failure.code())
    }

    fn counts(shop: &Shop<DB>) -> [usize; 3] {
        ["seawall_audit", "seawall_outbox", "seawall_command"].map(|table| shop.db.count(table))
    }

    #[tokio::test(flavor = "multi_thread")]
    async fn everything_commits_together_once_for_each_tenants_key() {
        let (shop, acme) = (shop().await, of("acme"));
        assert_eq!((send(&shop.work, &acme, -1).await, counts(&shop)), (Err(Code::ValidationFailed), [0; 3]));
        assert_eq!(send(&shop.work, &acme, 5).await, Ok((5, false)));
        assert_eq!(send(&shop.work, &of("globex"), 5).await, Ok((10, false)));
        assert_eq!(send(&shop.work, &acme, 5).await, Ok((5, true)));
        assert_eq!(send(&shop.work, &acme, 6).await, Err(Code::IdempotencyKeyReused));
        assert_eq!(send(&shop.work, &Context { actor: Some("another".into()), ..acme }, 5).await, Err(Code::IdempotencyKeyReused));
        assert_eq!((shop.balances()[0].as_str(), counts(&shop)), ("10", [2; 3]));
    }

    #[tokio::test(flavor = "multi_thread")]
    async fn concurrent_repeats_wait_and_are_replayed() {
        let shop = shop().await;
        for serializable in [false, true] {
            let (work, context) = (shop.work.clone().with_limits(Limits { serializable, ..patient() }), of(&serializable.to_string()));
            let mut results = futures_util::future::try_join_all((0..8).map(|_| send(&work, &context, 1))).await.unwrap();
            results.sort();
            let balance = 1 + i64::from(serializable);
            assert_eq!(results, Vec::from_iter((0..8).map(|place| (balance, place > 0))));
        }
        assert_eq!(counts(&shop), [2; 3]);
    }

    #[tokio::test(flavor = "multi_thread")]
    async fn its_event_is_relayed_with_its_context() {
        let (shop, books) = (shop().await, Mock::new(|_| reply(200)));
        let config = config(&(policy(&format!("books: {{url: '{}'}}", books.url)) + "outbox: {account: {http: POST /books/events}}"));
        let writes = Writes::new(Arc::new(Engine::new(&config.policy).unwrap()), shop.store.clone());
        let relay = Relay::start(shop.store.clone(), seawall_http::Client::new(&config, &writes).unwrap().sinks(&config));
        send(&shop.work, &of("acme"), 5).await.unwrap();
        shop.await_rows("seawall_outbox", 0);
        relay.stop().await;
        let seen = books.seen().remove(0);
        assert_eq!(["ce-type", "ce-dataversion", "ce-tenantid", "ce-correlationid"].map(|name| seen.header(name).unwrap()), ["Deposited", "2", "acme", "for-acme"]);
        assert_eq!(seen.json(), serde_json::json!({"amount": 5}));
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_repeat_that_cannot_wait_for_the_first_is_told_so() {
    async fn touch(tx: &mut Tx<sqlx::Postgres>, _: ()) -> Result<u64, TxError> {
        tx.execute(query("UPDATE account SET balance = balance + 1")).await
    }
    let shop = Shop::<sqlx::Postgres>::new(seawall_testbed::Kind::Postgres).await;
    let send = |work: UnitOfWork<_>| {
        tokio::spawn(
            async move { work.command(&Context::default(), "touch", &Key::new("k").unwrap(), (), touch).await },
        )
    };
    let (release, first) = (shop.db.hold("BEGIN; LOCK account"), send(shop.work.clone()));
    shop.await_rows("pg_stat_activity WHERE datname = current_database() AND wait_event_type = 'Lock'", 1);
    let repeat = send(shop.work.clone().with_limits(Limits { lock_wait: ms(50), ..patient() })).await.unwrap();
    release.open();
    assert_eq!((repeat.unwrap_err().code(), first.await.unwrap().unwrap().response), (Code::RequestInProgress, 2));
}

#[tokio::test(flavor = "multi_thread")]
async fn a_serializable_repeat_that_meets_its_twins_row_is_replayed() {
    async fn create(tx: &mut Tx<sqlx::Postgres>, _: ()) -> Result<u64, TxError> {
        tx.execute(query("INSERT INTO account SELECT 'c', 0, 1 FROM pg_sleep(0.2)")).await
    }
    let (shop, context, key) = (
        Shop::<sqlx::Postgres>::new(seawall_testbed::Kind::Postgres).await,
        Context::default(),
        Key::new("k").unwrap(),
    );
    let work = shop.work.with_limits(Limits { serializable: true, ..patient() });
    let all = futures_util::future::try_join_all((0..4).map(|_| work.command(&context, "create", &key, (), create)))
        .await
        .unwrap();
    assert_eq!(all.iter().filter(|executed| executed.is_replay).count(), 3);
}
