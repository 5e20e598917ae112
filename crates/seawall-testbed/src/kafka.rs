//! A Kafka broker, and topics that are written and read without Seawall.

use std::collections::BTreeMap;
use std::path::Path;
use std::process::Command;
use std::time::{Duration, Instant};

use rdkafka::admin::{AdminClient, AdminOptions, NewTopic, TopicReplication};
use rdkafka::consumer::{BaseConsumer, Consumer};
use rdkafka::message::{Header, Headers, OwnedHeaders};
use rdkafka::producer::{BaseProducer, BaseRecord, Producer};
use rdkafka::{ClientConfig, Message, Offset, TopicPartitionList};
use tempfile::TempDir;

use crate::{Authority, PATIENCE, eventually, script};

/// For tests that stop the broker or need TLS. The others share one.
pub struct Broker {
    pub address: String,
    /// Takes TLS with SASL PLAIN, for `orders` with `orders-password`.
    pub secure_address: String,
    folder: TempDir,
}

impl Broker {
    pub fn start(authority: &Authority) -> Self {
        let (folder, (certificate, key)) =
            (TempDir::with_prefix("seawall-kafka-").unwrap(), authority.issue("127.0.0.1"));
        std::fs::write(folder.path().join("server.pem"), key + &certificate).unwrap();
        let address = script("kafka", "start", folder.path()).expect("Kafka starts");
        let port = address.rsplit_once(':').unwrap().1.parse::<u16>().unwrap();
        Self { address, secure_address: format!("127.0.0.1:{}", port + 2), folder }
    }

    pub fn crash(&self) {
        script("kafka", "crash", self.folder.path()).unwrap();
    }

    pub fn resume(&self) {
        script("kafka", "start", self.folder.path()).expect("Kafka starts again");
    }
}

impl Drop for Broker {
    fn drop(&mut self) {
        let _ = script("kafka", "crash", self.folder.path());
    }
}

#[derive(Clone, Debug, Default)]
pub struct Record {
    pub partition: i32,
    pub key: String,
    pub headers: BTreeMap<String, String>,
    pub body: Option<Vec<u8>>,
}

impl Record {
    /// The CloudEvent `Changed` with the payload `{"n": number}`.
    pub fn event(key: &str, number: u32) -> Self {
        let id = format!("{key}-{number}");
        let headers = [
            ("ce_specversion", "1.0"),
            ("ce_source", "/order"),
            ("ce_type", "Changed"),
            ("ce_id", &id),
            ("ce_subject", key),
        ];
        let headers = headers.map(|(name, value)| (name.to_owned(), value.to_owned())).into();
        Self { partition: 0, key: key.to_owned(), headers, body: Some(format!("{{\"n\": {number}}}").into()) }
    }

    pub fn header(mut self, name: &str, value: &str) -> Self {
        self.headers.insert(name.to_owned(), value.to_owned());
        self
    }

    /// The `n` of its payload.
    pub fn number(&self) -> u64 {
        serde_json::from_slice::<serde_json::Value>(self.body.as_ref().unwrap()).unwrap()["n"].as_u64().unwrap()
    }
}

pub struct Topic {
    pub brokers: String,
    pub name: String,
    partitions: i32,
}

impl Topic {
    /// A new topic on the shared broker.
    pub fn new(partitions: i32) -> Self {
        Self::on(
            &std::env::var("SEAWALL_TEST_KAFKA").expect("these tests need Kafka; run them with scripts/test"),
            partitions,
        )
    }

    pub fn on(brokers: &str, partitions: i32) -> Self {
        let topic = Self { brokers: brokers.to_owned(), name: format!("topic-{:x}", fastrand::u64(..)), partitions };
        let create = || {
            let admin: AdminClient<_> = topic.settings().create().unwrap();
            let wanted = NewTopic::new(&topic.name, partitions, TopicReplication::Fixed(1));
            let runtime = tokio::runtime::Builder::new_current_thread().build().unwrap();
            runtime.block_on(admin.create_topics([&wanted], &AdminOptions::new())).unwrap().remove(0).unwrap();
        };
        std::thread::scope(|threads| threads.spawn(create).join().unwrap());
        topic.ends(&topic.settings().create().unwrap());
        topic
    }

    pub fn settings(&self) -> ClientConfig {
        ClientConfig::new().set("bootstrap.servers", &self.brokers).set("socket.nagle.disable", "true").clone()
    }

    /// The policy's section for its broker. A consumer that dies is noticed within seconds.
    pub fn kafka_section(&self) -> String {
        let properties = "session.timeout.ms: '4000', heartbeat.interval.ms: '300', max.poll.interval.ms: '4000'";
        format!("kafka: {{brokers: '{}', properties: {{{properties}}}}}\n", self.brokers)
    }

    pub fn produce(&self, records: impl IntoIterator<Item = Record>) {
        let producer: BaseProducer = self.settings().set("enable.idempotence", "true").create().unwrap();
        for record in records {
            let headers = record
                .headers
                .iter()
                .fold(OwnedHeaders::new(), |headers, (key, value)| headers.insert(Header { key, value: Some(value) }));
            let mut sent = BaseRecord::<str, [u8]>::to(&self.name).key(&record.key).headers(headers);
            sent.payload = record.body.as_deref();
            producer.send(sent).unwrap();
        }
        producer.flush(PATIENCE).unwrap();
    }

    /// Has Kafka's own Java producer send a record for each key, with the body `java`.
    pub fn produce_from_java(&self, keys: &[String]) {
        let folder = TempDir::new().unwrap();
        std::fs::write(folder.path().join("Produce.java"), include_str!("Produce.java")).unwrap();
        std::fs::write(folder.path().join("keys"), keys.join("\n")).unwrap();
        let classpath = script("kafka", "classpath", Path::new("")).unwrap();
        let mut java = Command::new("java");
        let output = java
            .current_dir(&folder)
            .args(["-cp", &classpath, "Produce.java", &self.brokers, &self.name])
            .output()
            .unwrap();
        assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    }

    fn ends(&self, consumer: &BaseConsumer) -> i64 {
        let end = |partition| {
            eventually("a leader", || consumer.fetch_watermarks(&self.name, partition, Duration::from_secs(2)).ok()).1
        };
        (0..self.partitions).map(end).sum()
    }

    /// A reader of every partition from its start.
    pub fn reader(&self) -> BaseConsumer {
        let consumer: BaseConsumer =
            self.settings().set("group.id", "unused").set("enable.auto.commit", "false").create().unwrap();
        let mut all = TopicPartitionList::new();
        (0..self.partitions)
            .for_each(|partition| all.add_partition_offset(&self.name, partition, Offset::Beginning).unwrap());
        consumer.assign(&all).unwrap();
        consumer
    }

    /// All that it holds, in order within each partition.
    pub fn records(&self) -> Vec<Record> {
        let (consumer, began, text) = (self.reader(), Instant::now(), |bytes: Option<&[u8]>| {
            String::from_utf8_lossy(bytes.unwrap_or_default()).into_owned()
        });
        let next = |_| loop {
            assert!(began.elapsed() < PATIENCE, "the topic cannot be read");
            if let Some(Ok(message)) = consumer.poll(Duration::from_secs(1)) {
                let headers = message
                    .headers()
                    .into_iter()
                    .flat_map(Headers::iter)
                    .map(|header| (header.key.to_owned(), text(header.value)));
                let body = message.payload().map(Into::into);
                break Record {
                    partition: message.partition(),
                    key: text(message.key()),
                    headers: headers.collect(),
                    body,
                };
            }
        };
        (0..self.ends(&consumer)).map(next).collect()
    }
}
