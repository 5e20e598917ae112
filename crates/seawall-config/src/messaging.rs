//! The `outbox`, `kafka` and `redis` sections.

use std::collections::BTreeMap;

use http::Method;
use secrecy::SecretString;

/// The dependency that events are published to Kafka through. Its operations are named after the kinds of aggregate.
pub const KAFKA: &str = "kafka";
/// The dependency that Camunda is called through, and the kind of aggregate whose events are orders to it.
pub const CAMUNDA: &str = "camunda";
/// The dependency that Redis is called through.
pub const REDIS: &str = "redis";
/// The operation of every call to Redis.
pub const REDIS_OPERATION: &str = crate::OTHER_READS;

/// Where one kind of aggregate's events go.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Destination {
    /// To this topic.
    Kafka(String),
    /// To a dependency.
    Http {
        /// The method.
        method: Method,
        /// The dependency's name.
        dependency: String,
        /// The path and query, below its `url`.
        target: String,
    },
}

/// How Kafka is reached.
#[derive(Clone, Debug, Default)]
pub struct KafkaSettings {
    /// librdkafka's properties, into which the section has been translated. Some are secrets.
    pub properties: BTreeMap<String, SecretString>,
}
