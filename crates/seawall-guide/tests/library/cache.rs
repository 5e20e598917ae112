//! The cache, on a real Redis.

use std::convert::Infallible;
use std::sync::atomic::{AtomicU32, Ordering::SeqCst};

use seawall::{Context, Engine};
use seawall_redis::{Cache, Redis};
use seawall_testbed::{Kind, PATIENCE, RedisServer, Relay, Trap, policy};
use tokio::sync::Notify;

use crate::shop::*;

/// One node's cache. With the usual 100 ms, a busy machine would pass for a hung Redis.
fn node<T: serde::Serialize + serde::de::DeserializeOwned>(server: &RedisServer) -> Cache<T> {
    node_at(&server.url)
}

fn node_at<T: serde::Serialize + serde::de::DeserializeOwned>(url: &str) -> Cache<T> {
    let calls = policy("redis: {timeout: 1s, retry: {maxAttempts: 1}, circuitBreaker: {openStateDuration: 100ms}}");
    let config = config(&format!("{calls}redis: {{url: '{url}'}}"));
    Cache::new(&Redis::from_config(&config, &Engine::new(&config.policy).unwrap()).unwrap(), "catalog", ms(1_000_000))
}

async fn ready<T>(value: T) -> Result<T, Infallible> {
    Ok(value)
}

#[tokio::test(flavor = "multi_thread")]
async fn with_redis_flushed_hung_or_dead_the_database_answers() {
    let (mut server, shop, context) =
        (RedisServer::start(), Shop::<sqlx::Postgres>::new(Kind::Postgres).await, of("acme"));
    let cache = node::<i64>(&server);
    let read = || async {
        let load = sqlx::query_scalar("SELECT balance FROM account WHERE id = 'a'").fetch_one(&shop.pool);
        let cached = cache.get(&context, "a", load).await.unwrap();
        (cached.value, cached.age.is_some())
    };
    let change = || shop.db.sql("UPDATE account SET balance = balance + 1");
    assert_eq!([read().await, read().await], [(0, false), (0, true)]);
    change();
    assert_eq!(["FLUSHALL", "SCRIPT FLUSH"].map(|line| server.command(line)), ["+OK"; 2]);
    assert_eq!([read().await, read().await], [(1, false), (1, true)]);
    change();
    server.signal("STOP");
    assert_eq!(read().await, (2, false));
    server.kill();
    assert_eq!((read().await, cache.invalidate(&context, "a").await.is_err()), ((2, false), true));
    server.restart();
    let recovery = async {
        while read().await != (2, true) {
            tokio::time::sleep(ms(20)).await;
        }
    };
    tokio::time::timeout(PATIENCE, recovery).await.unwrap();
}

#[tokio::test(flavor = "multi_thread")]
async fn a_stampede_loads_once_on_all_nodes_and_once_on_each_without_redis() {
    let (mut server, context) = (RedisServer::start(), Context::default());
    let nodes = [node::<u32>(&server), node(&server), node(&server)];
    // The first load outlasts a claim.
    for (most, time) in [(1, 4000), (3, 100)] {
        let loads = AtomicU32::new(0);
        let load = || async {
            loads.fetch_add(1, SeqCst);
            tokio::time::sleep(ms(time)).await;
            ready(7).await
        };
        let values =
            futures_util::future::try_join_all((0..300).map(|number| nodes[number % 3].get(&context, "k", load())))
                .await
                .unwrap();
        assert_eq!((values.iter().all(|cached| cached.value == 7), loads.load(SeqCst)), (true, most));
        assert_eq!(values.iter().filter(|cached| cached.age.is_none()).count(), most as usize);
        server.kill();
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn no_entry_is_served_to_another_tenant_version_or_type() {
    let server = RedisServer::start();
    let (numbers, words) = (node::<u32>(&server), node::<String>(&server));
    for (tenant, version, loaded, served) in
        [("a", "1", 1, 1), ("b", "1", 2, 2), ("a", "1", 3, 1), ("a", "2", 4, 4), ("a", "2", 5, 4)]
    {
        assert_eq!(numbers.get_version(&of(tenant), "k", version, ready(loaded)).await.unwrap().value, served);
    }
    assert_eq!(words.get_version(&of("a"), "k", "2", ready("new".to_owned())).await.unwrap().value, "new");
}

#[tokio::test(flavor = "multi_thread")]
async fn a_load_that_failed_or_was_overtaken_by_an_invalidation_is_not_kept() {
    let (server, context, is_loading, is_changed) =
        (RedisServer::start(), Context::default(), Notify::new(), Notify::new());
    let (reader, writer) = (node::<u32>(&server), node::<u32>(&server));
    assert_eq!(reader.get(&context, "k", async { Err("down") }).await, Err("down"));
    let slow_load = async {
        is_loading.notify_one();
        is_changed.notified().await;
        ready(1).await
    };
    let change = async {
        is_loading.notified().await;
        writer.invalidate(&context, "k").await.unwrap();
        is_changed.notify_one();
    };
    tokio::join!(reader.get(&context, "k", slow_load), change).0.unwrap();
    assert_eq!(reader.get(&context, "k", ready(2)).await.unwrap().value, 2);
}

#[tokio::test(flavor = "multi_thread")]
async fn lifetimes_are_spread_below_the_ttl() {
    let server = RedisServer::start();
    let cache = node::<u32>(&server);
    for key in 0..100 {
        cache.get(&Context::default(), &key.to_string(), ready(key)).await.unwrap();
    }
    let count_between = |least: u32, most: u32| {
        let script = format!(
            "local n = 0 for _, key in ipairs(redis.call('KEYS', '*')) do local ttl = redis.call('TTL', key) if ttl > {least} and ttl <= {most} then n = n + 1 end end return n"
        );
        server.command(&format!("EVAL \"{script}\" 0"))[1..].parse::<u32>().unwrap()
    };
    assert_eq!((count_between(700, 1000), (10..90).contains(&count_between(900, 1000))), (100, true));
}

#[tokio::test(flavor = "multi_thread")]
async fn a_connection_that_took_longer_than_its_first_call_is_kept() {
    let server = RedisServer::start();
    let relay = Relay::to(server.url.trim_start_matches("redis://").parse().unwrap());
    let (cache, (_, release)) =
        (node_at::<u32>(&format!("redis://{}", relay.address)), relay.set("SETINFO", Trap::HoldAnswer));
    assert!(cache.invalidate(&within(50), "k").await.is_err());
    release.open();
    // Longer than a connection may be silent.
    tokio::time::sleep(ms(2100)).await;
    relay.set("SETINFO", Trap::HoldMessage);
    cache.invalidate(&Context::default(), "k").await.unwrap();
}

#[tokio::test(flavor = "multi_thread")]
async fn an_invalidation_survives_the_closing_of_an_idle_connection() {
    let (server, context) = (RedisServer::start(), Context::default());
    let cache = node::<u32>(&server);
    cache.get(&context, "k", ready(1)).await.unwrap();
    assert_eq!(server.command("CLIENT KILL TYPE normal"), ":1");
    tokio::time::sleep(ms(200)).await;
    cache.invalidate(&context, "k").await.unwrap();
    assert_eq!(cache.get(&context, "k", ready(2)).await.unwrap().value, 2);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_full_redis_keeps_no_claim_for_others_to_wait_on() {
    let server = RedisServer::start();
    assert_eq!(server.command("CONFIG SET maxmemory 1"), "+OK");
    assert_eq!(node::<u32>(&server).get(&Context::default(), "k", ready(1)).await.unwrap().value, 1);
    assert_eq!(server.command("DBSIZE"), ":0");
}
