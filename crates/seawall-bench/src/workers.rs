//! The rates of a consumer, of jobs and of the cache, with handlers that do nothing.

use std::convert::Infallible;
use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, Instant};

use seawall::job::{Job, JobPolicy};
use seawall::write::Writes;
use seawall::{Context, Engine};
use seawall_config::{Config, Purpose};
use seawall_durable::{Inbox, Incoming, Jobs, Tx, TxError, UnitOfWork};
use seawall_kafka::Consumer;
use seawall_redis::{Cache, Redis};
use seawall_testbed::{Authority, Broker, Cluster, Record, RedisServer, TestStore, Topic, until};
use serde_json::Value;
use sqlx::{PgPool, Postgres};
use tokio::runtime::Runtime;

use crate::open;

const COUNT: u32 = 20_000;

async fn accept(_: &mut Tx<Postgres>, _: Incoming<Value>) -> Result<(), TxError> {
    Ok(())
}

async fn enqueue(tx: &mut Tx<Postgres>, count: u32) -> Result<(), TxError> {
    (0..count).try_for_each(|number| tx.enqueue("idle", &number, Duration::ZERO).map(drop))
}

fn rate(work: impl FnOnce()) -> f64 {
    let began = Instant::now();
    work();
    f64::from(COUNT) / began.elapsed().as_secs_f64()
}

pub fn run() {
    let (runtime, cluster, broker, redis) =
        (Runtime::new().unwrap(), Cluster::start(), Broker::start(&Authority::default()), RedisServer::start());
    let (database, topic, context, _inside) =
        (TestStore::in_cluster(&cluster.url), Topic::on(&broker.address, 6), Context::default(), runtime.enter());
    let policy = format!("{}redis: {{url: '{}'}}", topic.kafka_section(), redis.url);
    let config = Config::parse(&policy, Path::new("seawall.yaml"), Purpose::General, &|_| None).unwrap();
    let (store, work) =
        (open(&runtime, &database), UnitOfWork::new(runtime.block_on(PgPool::connect(&database.url)).unwrap()));
    let await_rows =
        |table, count| until("the work is done", || (seawall_testbed::sleep_ms(50), database.count(table)).1 == count);

    topic.produce((0..COUNT).map(|number| Record::event(&(number % 1000).to_string(), number)));
    let inbox = Inbox::new("bench", store.clone()).on(&work, "Changed", 1, accept);
    let consumer = Consumer::start(&config, &[&topic.name], inbox, Default::default()).unwrap();
    println!("a consumer: {:.0} messages/s", rate(|| await_rows("seawall_inbox", COUNT as usize)));
    runtime.block_on(consumer.stop());

    runtime.block_on(work.run(&context, COUNT, enqueue)).unwrap();
    let writes = Writes::new(Arc::new(Engine::new(&config.policy).unwrap()), store.clone());
    let _workers = Jobs::new(store, &writes).on("idle", JobPolicy::default(), |_: Job<u32>| async { Ok(()) }).start();
    println!("jobs: {:.0}/s", rate(|| await_rows("seawall_job", 0)));

    let cache = Cache::new(
        &Redis::from_config(&config, &Engine::new(&config.policy).unwrap()).unwrap(),
        "bench",
        Duration::from_secs(600),
    );
    for size in [100, 20_000] {
        let read = |_| {
            drop(
                runtime
                    .block_on(cache.get(&context, &size.to_string(), async { Ok::<_, Infallible>("x".repeat(size)) })),
            )
        };
        println!("a cache hit of {size} bytes: {:.0} µs", 1e6 / rate(|| (0..COUNT).for_each(read)));
    }
}
