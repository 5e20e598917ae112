//! Moves a consumer group back, so that it reads messages again.

use std::time::{Duration, SystemTime};

use rdkafka::consumer::{BaseConsumer, CommitMode, Consumer};
use rdkafka::error::{KafkaError, RDKafkaErrorCode};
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

/// Moves `group` back in `topic`, and never forward. Kafka refuses this while any of the group's consumers runs.
///
/// The inbox still knows the messages that it has handled, so only those that it has not are handled. To handle all of
/// them again, use an inbox with a new name.
pub async fn rewind(config: &Config, group: &str, topic: &str, to: Position) -> Result<(), Error> {
    let client: BaseConsumer =
        client_config(config, &[], &[("group.id", group), ("enable.auto.commit", "false")])?.create()?;
    let topic = topic.to_owned();
    let moved = tokio::task::spawn_blocking(move || move_back(&client, &offsets(&client, &topic, to)?)).await;
    Ok(moved.unwrap_or(Err(KafkaError::Canceled))?)
}

/// A partition that has not got so far stays where it is, or what lies between would be skipped.
fn move_back(client: &BaseConsumer, wanted: &TopicPartitionList) -> Result<(), KafkaError> {
    let (committed, mut moves) = (client.committed_offsets(wanted.clone(), PATIENCE)?, TopicPartitionList::new());
    for one in wanted.elements() {
        one.error()?;
        let reached = committed.find_partition(one.topic(), one.partition()).map(|reached| reached.offset());
        if matches!((one.offset(), reached), (Offset::Offset(to), Some(Offset::Offset(from))) if to < from) {
            moves.add_partition_offset(one.topic(), one.partition(), one.offset())?;
        }
    }
    if moves.count() == 0 { Ok(()) } else { client.commit(&moves, CommitMode::Sync) }
}

fn offsets(client: &BaseConsumer, topic: &str, to: Position) -> Result<TopicPartitionList, KafkaError> {
    let mut wanted = TopicPartitionList::new();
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
    if wanted.count() == 0 {
        return Err(KafkaError::MetadataFetch(RDKafkaErrorCode::UnknownTopicOrPartition));
    }
    client.offsets_for_times(wanted, PATIENCE)
}
