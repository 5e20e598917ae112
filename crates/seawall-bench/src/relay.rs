//! `seawall relay` from PostgreSQL to Kafka, against a relay that goes row by row.

use std::time::{Duration, Instant};

use rdkafka::producer::{FutureProducer, FutureRecord};
use seawall_testbed::{Authority, Broker, Cluster, Gateway, Launch, PATIENCE, TestStore, Topic, sleep_ms};
use sqlx::{Connection, PgConnection, query, query_as, query_scalar};
use tokio::runtime::Runtime;

use crate::load::memory_mb;
use crate::{alternate, binary};

/// Takes the number of events, and of aggregates. A payload has about 200 bytes.
const FILL: &str = "INSERT INTO seawall_outbox (id, aggregatetype, aggregateid, type, payload) \
    SELECT gen_random_uuid(), 'order', 'ord_' || n % $2, 'Changed', jsonb_build_object('n', n, 'note', repeat(md5(n::text), 6)) \
    FROM generate_series(1, $1) AS n";

struct Rig {
    relay: Gateway,
    topic: Topic,
    connection: PgConnection,
}

impl Rig {
    async fn new(cluster: &Cluster, broker: &Broker) -> Self {
        let (store, topic) = (TestStore::in_cluster(&cluster.url), Topic::on(&broker.address, 6));
        let routes = format!("outbox: {{order: {{kafka: {}}}}}\n{}", topic.name, topic.kafka_section());
        let relay = Launch::on(binary(), &store, &routes).as_relay().start();
        let mut rig = Self { relay, topic, connection: PgConnection::connect(&store.url).await.unwrap() };
        rig.drain(100, 100).await;
        rig
    }

    async fn fill(&mut self, events: i32, aggregates: i32) -> Instant {
        query(FILL).bind(events).bind(aggregates).execute(&mut self.connection).await.unwrap();
        Instant::now()
    }

    /// Events per second, from their commit until the table is empty.
    async fn drain(&mut self, events: i32, aggregates: i32) -> f64 {
        let (began, last) = (self.fill(events, aggregates).await, "SELECT max(seq) FROM seawall_outbox");
        while query_scalar::<_, Option<i64>>(last)
            .persistent(false)
            .fetch_one(&mut self.connection)
            .await
            .unwrap()
            .is_some()
        {
            assert!(began.elapsed() < PATIENCE * 10, "the relay is stuck");
            sleep_ms(5);
        }
        f64::from(events) / began.elapsed().as_secs_f64()
    }

    /// The same producer settings and table; a hundred rows are selected, and then each is sent, awaited and updated.
    async fn drain_by_the_book(&mut self, events: i32, aggregates: i32) -> f64 {
        self.relay.kill();
        let producer: FutureProducer =
            self.topic.settings().set("enable.idempotence", "true").set("linger.ms", "0").create().unwrap();
        producer.send(FutureRecord::to(&self.topic.name).key("warm").payload("up"), PATIENCE).await.unwrap();
        let select = "SELECT seq, aggregateid, payload::text FROM seawall_outbox WHERE state = 'ready' AND aggregatetype = 'order' ORDER BY seq LIMIT 100";
        let began = self.fill(events, aggregates).await;
        for _ in 0..events / 100 {
            for (seq, key, payload) in
                query_as::<_, (i64, String, String)>(select).fetch_all(&mut self.connection).await.unwrap()
            {
                producer.send(FutureRecord::to(&self.topic.name).key(&key).payload(&payload), PATIENCE).await.unwrap();
                query("UPDATE seawall_outbox SET state = 'sent' WHERE seq = $1")
                    .bind(seq)
                    .execute(&mut self.connection)
                    .await
                    .unwrap();
            }
        }
        f64::from(events) / began.elapsed().as_secs_f64()
    }

    /// From the commit of one event at a time until a consumer has it.
    async fn delays(&mut self) -> Vec<Duration> {
        let (reader, mut delays) = (self.topic.reader(), Vec::new());
        (0..100).for_each(|_| drop(reader.poll(PATIENCE).unwrap().unwrap()));
        for _ in 0..500 {
            sleep_ms(fastrand::u64(5..35));
            let committed = self.fill(1, 1).await;
            reader.poll(PATIENCE).unwrap().unwrap();
            delays.push(committed.elapsed());
        }
        delays.sort();
        delays
    }
}

pub fn run() {
    let (runtime, cluster, broker) = (Runtime::new().unwrap(), Cluster::start(), Broker::start(&Authority::default()));
    let rig = || runtime.block_on(Rig::new(&cluster, &broker));
    // The broker's code is compiled as it runs.
    runtime.block_on(rig().drain_by_the_book(20_000, 1000));
    for aggregates in [10_000, 100, 1] {
        let rates = alternate(2, |contender| match contender {
            0 => [runtime.block_on(rig().drain(10_000, aggregates))],
            _ => [runtime.block_on(rig().drain_by_the_book(10_000, aggregates))],
        });
        let ([ours], [textbook]) = (rates[0], rates[1]);
        println!(
            "10,000 events of {aggregates:>5} aggregates: {ours:.0}/s, textbook {textbook:.0}/s, {:.1} times",
            ours / textbook
        );
    }
    let mut large = rig();
    let rate = runtime.block_on(large.drain(1_000_000, 1_000_000));
    println!(
        "1,000,000 events of as many aggregates: {rate:.0}/s, peak {:.0} MB",
        memory_mb(&large.relay.process, "VmHWM")
    );
    drop(large);
    let delays = runtime.block_on(rig().delays());
    println!(
        "idle, from commit to consumer: median {:.1?}, p99 {:.1?}",
        delays[delays.len() / 2],
        delays[delays.len() * 99 / 100]
    );
}
