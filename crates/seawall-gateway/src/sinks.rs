//! The relay's way to Kafka, in a build that has one.

use seawall::Engine;
use seawall::event::Sinks;
use seawall_config::{Config, Destination};

use crate::Error;

/// The producer, if the outbox has a route that needs one.
pub(crate) struct Kafka(#[cfg(feature = "kafka")] Option<seawall_kafka::Publisher>);

fn is_needed(config: &Config) -> bool {
    config.outbox.values().any(|destination| matches!(destination, Destination::Kafka(_)))
}

#[cfg(feature = "kafka")]
impl Kafka {
    pub fn connect(config: &Config) -> Result<Self, Error> {
        let publisher = is_needed(config).then(|| seawall_kafka::Publisher::new(config)).transpose();
        publisher.map(Self).map_err(|error| Error::Messaging(error.to_string()))
    }

    pub fn sinks(self, config: &Config, engine: &Engine) -> Sinks {
        self.0.map(|publisher| publisher.sinks(config, engine)).unwrap_or_default()
    }
}

#[cfg(not(feature = "kafka"))]
impl Kafka {
    pub fn connect(config: &Config) -> Result<Self, Error> {
        let how = "`outbox` has a Kafka route, and this build has no Kafka; build it with \
            `cargo install --locked --path crates/seawall-cli --features kafka`, which needs make, pkg-config, a C++ compiler and the \
            headers of OpenSSL, zlib and curl";
        if is_needed(config) { Err(Error::Messaging(how.to_owned())) } else { Ok(Self()) }
    }

    pub fn sinks(self, _: &Config, _: &Engine) -> Sinks {
        Sinks::new()
    }
}
