//! Moves a consumer group back, so that it reads messages again.

use std::time::{Duration, SystemTime};

use rdkafka::consumer::{BaseConsumer, CommitMode, Consumer};
use rdkafka::error::KafkaError;
use rdkafka::{Offset, TopicPartitionList};
use seawall_config::Config;

use crate::{Error, client_config};

const PATIENCE: Duration = Duration::from_secs(10);

/// Where a group is to go on from.
#[derive(Clone, Copy, Debug)]
pub enum Position {
    /// From this offset of one partition.
    Offset {
        /// The partition.
        partition: i32,
        /// The first offset to read again.
        offset: i64,
    },
    /// In every partition, from the first message at or after this time.
    Time(SystemTime),
}

/// Sets the offsets of `group` in `topic`. Kafka refuses this while any of the group's consumers runs.
///
/// The inbox still knows the messages that it has handled, so only those that it has not are handled. To handle all of
/// them again, use an inbox with a new name.
pub async fn rewind(config: &Config, group: &str, topic: &str, to: Position) -> Result<(), Error> {
    let client: BaseConsumer =
        client_config(config, &[], &[("group.id", group), ("enable.auto.commit", "false")])?.create()?;
    let topic = topic.to_owned();
    let moved =
        tokio::task::spawn_blocking(move || client.commit(&offsets(&client, &topic, to)?, CommitMode::Sync)).await;
    Ok(moved.unwrap_or(Err(KafkaError::Canceled))?)
}

fn offsets(client: &BaseConsumer, topic: &str, to: Position) -> Result<TopicPartitionList, KafkaError> {
    let (mut wanted, mut found) = (TopicPartitionList::new(), TopicPartitionList::new());
    let time = match to {
        Position::Offset { partition, offset } => {
            return wanted.add_partition_offset(topic, partition, Offset::Offset(offset)).map(|()| wanted);
        }
        Position::Time(time) => time.duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default().as_millis() as i64,
    };
    for partition in client.fetch_metadata(Some(topic), PATIENCE)?.topics().iter().flat_map(|topic| topic.partitions())
    {
        wanted.add_partition_offset(topic, partition.id(), Offset::Offset(time))?;
    }
    for one in client.offsets_for_times(wanted, PATIENCE)?.elements() {
        one.error()?;
        // A partition with nothing so recent stays where it is: its end may lie beyond what the group has read.
        if let Offset::Offset(_) = one.offset() {
            found.add_partition_offset(topic, one.partition(), one.offset())?;
        }
    }
    Ok(found)
}
