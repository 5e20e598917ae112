//! Events on their way out of an outbox, and the places that they can go.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;

use crate::write::Timestamp;
use crate::{BoxFuture, Called, Certainty, Code, Context, Entity, Text};

/// The kind of aggregate of the events in which Seawall tells of cases and of settled writes.
pub const WEBHOOK: &str = "seawall";

/// One event.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Event {
    /// By this a receiver knows a repeat.
    pub id: Text,
    /// What it happened to. The kind picks the sink, and one aggregate's events keep their order.
    pub aggregate: Entity,
    /// Its type, such as `OrderSubmitted`.
    pub kind: Text,
    /// The version of its payload's schema.
    pub version: i64,
    /// JSON.
    pub payload: Option<Bytes>,
    /// Whose it is.
    pub tenant: Option<Text>,
    /// The request that caused it.
    pub correlation_id: Option<Text>,
    /// When it was written.
    pub created_at: Timestamp,
    /// An earlier delivery of it has failed.
    pub has_failed: bool,
}

impl Event {
    /// Its CloudEvents attributes, by their names without a binding's prefix.
    pub fn attributes(&self) -> impl Iterator<Item = (&'static str, String)> {
        let own = [
            ("specversion", Some("1.0".to_owned())),
            ("id", Some(self.id.to_string())),
            (
                "source",
                Some(format!("/{}", percent_encoding::utf8_percent_encode(&self.aggregate.kind, NOT_IN_A_PATH))),
            ),
            ("type", Some(self.kind.to_string())),
            ("subject", Some(self.aggregate.id.to_string())),
            ("time", self.created_at.rfc3339()),
            ("dataversion", Some(self.version.to_string())),
            ("tenantid", self.tenant.as_ref().map(Text::to_string)),
            ("correlationid", self.correlation_id.as_ref().map(Text::to_string)),
        ];
        own.into_iter().filter_map(|(name, value)| Some((name, value.filter(|value| !value.is_empty())?)))
    }

    /// The context of the calls that deliver it.
    pub fn context(&self) -> Context {
        Context {
            correlation_id: self.correlation_id.clone().unwrap_or_else(|| self.id.clone()),
            tenant: self.tenant.clone(),
            entity: Some(self.aggregate.clone()),
            ..Default::default()
        }
    }
}

const NOT_IN_A_PATH: &percent_encoding::AsciiSet =
    &percent_encoding::NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.');

/// What came of trying to deliver an event.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Delivery {
    /// The receiver has it.
    Delivered,
    /// The engine refused the call, so nothing was tried.
    NotTried,
    /// It failed for now, for this reason. It may have arrived all the same.
    Failed {
        /// Why.
        cause: String,
        /// How long the receiver or a rate limit asks it to wait.
        retry_after: Option<Duration>,
    },
    /// It can never be delivered as it is, for this reason.
    Undeliverable(String),
}

impl Delivery {
    /// What a call's end means for its event. `describe` puts an answer into words.
    pub fn of<T>(called: Called<T>, describe: impl FnOnce(T) -> String) -> Self {
        match called.result {
            Ok(reply) if reply.verdict.certainty == Certainty::Applied => Self::Delivered,
            Ok(reply) if reply.verdict.certainty == Certainty::Rejected => Self::Undeliverable(describe(reply.answer)),
            Ok(reply) => Self::Failed { retry_after: reply.verdict.retry_after, cause: describe(reply.answer) },
            // A rate limit may be one tenant's, whose events must then step aside for the others'.
            Err(failure) if called.tries == 0 && failure.code() != Code::RateLimited => Self::NotTried,
            Err(failure) => Self::Failed { retry_after: failure.retry_after(), cause: failure.to_string() },
        }
    }
}

/// A place that events go to.
pub trait Sink: Send + Sync + 'static {
    /// How many events it takes at once, each of another aggregate.
    fn width(&self) -> usize;

    /// Delivers one event, within a bounded time.
    fn deliver<'a>(&'a self, event: &'a Event) -> BoxFuture<'a, Delivery>;
}

/// Sinks, by the kind of aggregate whose events they take.
pub type Sinks = HashMap<String, Arc<dyn Sink>>;
