//! Kafka: a sink for the outbox's relay, and a consumer that feeds an inbox. Events are CloudEvents in binary mode.

mod consumer;
mod progress;
mod publisher;
mod rewind;

use rdkafka::ClientConfig;
use rdkafka::error::KafkaError;
use seawall_config::Config;
use secrecy::ExposeSecret;

pub use consumer::{Consumer, ConsumerLimits};
pub use publisher::Publisher;
pub use rewind::{Position, rewind};

/// Why Kafka cannot be used.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// The policy does not say where it is.
    #[error("the policy has no `kafka` section")]
    NotConfigured,
    /// A setting is refused. Its value is left out, since it may be a secret.
    #[error("Kafka's setting `{0}` cannot be used")]
    Setting(String),
    /// The client or a broker refuses.
    #[error("Kafka: {0}")]
    Kafka(KafkaError),
}

impl From<KafkaError> for Error {
    fn from(error: KafkaError) -> Self {
        match error {
            KafkaError::ClientConfig(_, _, name, _) => Self::Setting(name),
            other => Self::Kafka(other),
        }
    }
}

/// `defaults`, then the policy's settings, then what Seawall's promises rest on.
fn client_config(config: &Config, defaults: &[(&str, &str)], fixed: &[(&str, &str)]) -> Result<ClientConfig, Error> {
    let own = config.kafka.as_ref().ok_or(Error::NotConfigured)?.properties.iter();
    let own = own.map(|(name, value)| (name.as_str(), value.expose_secret()));
    let usual = [("client.id", "seawall"), ("reconnect.backoff.max.ms", "1000"), ("socket.nagle.disable", "true")];
    let all = usual.into_iter().chain(defaults.iter().copied()).chain(own).chain(fixed.iter().copied());
    Ok(all.map(|(name, value)| (name.to_owned(), value.to_owned())).collect())
}
