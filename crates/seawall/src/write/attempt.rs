//! A write's record in the ledger.

use std::collections::BTreeMap;
use std::ops::{Add, Sub};
use std::time::Duration;

use bytes::Bytes;
use serde::{Deserialize, Serialize};
use uuid::Uuid;

use super::{Case, Category};
use crate::{Certainty, Digest, Entity, Outcome, Text};

/// A long history keeps this many of its first steps, and its latest up to [`MOST_STEPS`] in all.
const FIRST_STEPS_KEPT: usize = 20;
const MOST_STEPS: usize = 120;

/// A time on the store's clock, in milliseconds since 1970.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Timestamp(pub i64);

impl Timestamp {
    /// As text, to the millisecond.
    pub fn rfc3339(self) -> Option<String> {
        jiff::Timestamp::from_millisecond(self.0).ok().map(|time| format!("{time:.3}"))
    }
}

impl Add<Duration> for Timestamp {
    type Output = Self;

    fn add(self, duration: Duration) -> Self {
        Self(self.0.saturating_add(duration.as_millis().try_into().unwrap_or(i64::MAX)))
    }
}

impl Sub for Timestamp {
    type Output = Duration;

    /// Zero if `earlier` is in fact later.
    fn sub(self, earlier: Self) -> Duration {
        Duration::from_millis(self.0.saturating_sub(earlier.0).try_into().unwrap_or(0))
    }
}

/// Where a write is in its life.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Status {
    /// Accepted, and waiting to be sent.
    Queued,
    /// Claimed by a node that may be sending it.
    Pending,
    /// The dependency confirmed it.
    Succeeded,
    /// It was rejected, or certainly not applied.
    Failed,
    /// It may have been applied.
    Unknown,
    /// It was unknown, and a lookup or an operator has settled it.
    Reconciled,
}

impl Status {
    /// Every status.
    pub const ALL: [Self; 6] =
        [Self::Queued, Self::Pending, Self::Succeeded, Self::Failed, Self::Unknown, Self::Reconciled];

    /// The name that the ledger stores and callers see.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Queued => "QUEUED",
            Self::Pending => "PENDING",
            Self::Succeeded => "SUCCEEDED",
            Self::Failed => "FAILED",
            Self::Unknown => "UNKNOWN",
            Self::Reconciled => "RECONCILED",
        }
    }
}

/// One write: a row of `external_call_attempt`.
#[derive(Clone, Debug, PartialEq)]
pub struct Attempt {
    /// Derived from the dependency and the key that it gets, so one key can only ever have one record.
    pub id: Uuid,
    /// 1 when first stored, and one more with each change. It fences out changes that were decided on stale data.
    pub generation: i64,
    /// Whose write it is.
    pub tenant: Option<Text>,
    /// The dependency's name.
    pub dependency: Text,
    /// The operation's name.
    pub operation: Text,
    /// The caller's key, or the one that was made for it.
    pub key: Text,
    /// The business entity that it concerns.
    pub entity: Option<Entity>,
    /// The correlation id of the request that claimed the key.
    pub correlation_id: Text,
    /// Where it is in its life.
    pub status: Status,
    /// What is known of its effect.
    pub certainty: Certainty,
    /// Identifies the request, so that a repeat can be told from a reused key.
    pub fingerprint: Digest,
    /// For a write that came without a key: what an identical request finds it by, while that counts as a repeat.
    pub twin: Option<Uuid>,
    /// The request in the protocol's own encoding, in the generation that stores it. A ledger keeps it apart until
    /// the write is settled, and gives it back only through [`super::Ledger::request`], since it may be large.
    pub request: Option<Bytes>,
    /// The answer to replay, in the protocol's own encoding.
    pub response: Option<Bytes>,
    /// What this generation changes that others want to know. A ledger tells them in the same commit, and does not keep it.
    pub news: News,
    /// When the key was first stored.
    pub created_at: Timestamp,
    /// When the record last changed.
    pub updated_at: Timestamp,
    /// The deadline of the latest claim. Its owner sends nothing after it.
    pub timeout_at: Timestamp,
    /// When the record next needs attention from the background.
    pub due_at: Option<Timestamp>,
    /// When a settled record may be removed.
    pub expires_at: Option<Timestamp>,
    /// The rest, which no query needs.
    pub detail: Detail,
}

/// What is new in one generation of an [`Attempt`].
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct News {
    /// It has an outcome that its caller was not told.
    pub is_settled: bool,
    /// Its case has opened, or has changed its severity.
    pub has_new_case: bool,
}

/// The parts of an [`Attempt`] that a store keeps as one document.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Detail {
    /// The key that the dependency gets.
    pub external_key: Text,
    /// It is sent in quotes. Every send spells it as the first did, or the dependency might take it for another key.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub key_is_quoted: bool,
    /// Its request was stored for the background.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub has_request: bool,
    /// A process that [watches](super::Ledger::is_watching) has stored it, so every process tells its news.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_watched: bool,
    /// Work has [paused](super::Writes::pause_on) on it, and will make its earlier writes again when it goes on.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub has_paused_work: bool,
    /// What was asked, in a few words for operators.
    pub summary: Text,
    /// The facts about the request that a lookup needs, by name.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub reference: BTreeMap<Text, Text>,
    /// The calling application.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub client: Option<Text>,
    /// On whose behalf it was made.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub actor: Option<Text>,
    /// The settings that it was sent under.
    pub terms: Terms,
    /// Rises each time the key is claimed while free. All sends of one round stand or fall together.
    pub round: u32,
    /// The mark of the claim whose result is still to be recorded.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub claim: Option<u32>,
    /// When this round was claimed, which is no later than its first send.
    pub first_sent_at: Timestamp,
    /// When a send of this round with an unknown outcome was last given up on.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub given_up_at: Option<Timestamp>,
    /// When this round's outcome first became unknown.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub unknown_since: Option<Timestamp>,
    /// For a write that was accepted for later delivery: when that was, and until when it is tried.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub accepted: Option<(Timestamp, Timestamp)>,
    /// Its latest fallout case.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub case: Option<Case>,
    /// What has happened, oldest first.
    pub history: Vec<Step>,
}

/// The settings that a write was sent under. A reload does not change them.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Terms {
    /// Where it went, such as the dependency's base URL.
    pub target: Text,
    /// The part of the dependency's dedupe window in which a repeated send may start.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub resend_within_ms: Option<u64>,
    /// How long a send that was given up on may still be on its way.
    pub settle_time_ms: u64,
    /// How long the record is kept once settled.
    pub retention_ms: u64,
    /// If false, an unknown outcome is only recorded.
    pub requires_reconciliation: bool,
    /// How long an unknown outcome is worked on before a case opens. `None` if nothing but an operator could settle it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub give_up_after_ms: Option<u64>,
    /// It was sent with the caller's own credentials, which the background does not have.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub own_credentials: bool,
    /// The kind of job that announces its settling.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub hook: Option<Text>,
}

/// One thing that happened to a write.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Step {
    /// When.
    pub at: Timestamp,
    /// What.
    #[serde(flatten)]
    pub event: Event,
}

/// What can happen to a write.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "event", rename_all = "kebab-case", rename_all_fields = "camelCase")]
pub enum Event {
    /// It was accepted for later delivery, or went back to wait for it.
    Queued,
    /// A node took it on for sending.
    Claimed,
    /// One try was made.
    Tried {
        /// What the try proves.
        result: Certainty,
        /// The dependency's status code.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        status: Option<u16>,
        /// Why there was no answer.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        cause: Option<Text>,
        /// How long it took.
        took_ms: u64,
    },
    /// Seawall refused it after the claim, and made no try.
    Refused {
        /// The failure's code.
        code: Text,
    },
    /// Its owner recorded nothing by the deadline.
    Expired,
    /// It was queued in a store that was restored from a backup, and may have been delivered since.
    Restored,
    /// The dependency was asked what became of it.
    LookedUp {
        /// What the answer was taken to mean, in words.
        finding: Text,
        /// The dependency's status code.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        status: Option<u16>,
    },
    /// A lookup settled it.
    Reconciled {
        /// As what.
        result: Certainty,
    },
    /// A send that had been called not applied turned out a success.
    Contradicted {
        /// The mark of that send's claim.
        claim: u32,
    },
    /// It was put in front of an operator.
    CaseOpened {
        /// The case.
        case: Uuid,
        /// Its kind.
        category: Category,
        /// Why.
        summary: Text,
    },
    /// An operator asked for another lookup.
    LookupRequested {
        /// Who.
        by: Text,
        /// Why.
        note: Text,
    },
    /// Its case was closed.
    CaseResolved {
        /// The case.
        case: Uuid,
        /// As what.
        result: Certainty,
        /// The operator, or `seawall`.
        by: Text,
        /// Why.
        note: Text,
    },
}

impl Attempt {
    /// The answer to "did it go through?".
    pub fn outcome(&self) -> Outcome {
        self.certainty.outcome()
    }

    /// Whether a ledger is to drop the stored request with this generation.
    pub fn is_done_with_request(&self) -> bool {
        self.detail.has_request && self.certainty != Certainty::Unknown
    }

    /// The case that waits for an operator, if there is one.
    pub fn open_case(&self) -> Option<&Case> {
        self.detail.case.as_ref().filter(|case| case.resolution.is_none())
    }

    /// From when "not applied" can be believed, since a send that was given up on may be on its way until then.
    pub fn settles_at(&self) -> Option<Timestamp> {
        self.detail.given_up_at.map(|given_up| given_up + self.settle_time())
    }

    pub(super) fn settle_time(&self) -> Duration {
        Duration::from_millis(self.detail.terms.settle_time_ms)
    }

    /// A copy to make the next generation from.
    pub(super) fn next(&self, now: Timestamp) -> Self {
        Self { generation: self.generation + 1, updated_at: now, request: None, news: News::default(), ..self.clone() }
    }

    pub(super) fn add_step(&mut self, at: Timestamp, event: Event) {
        let history = &mut self.detail.history;
        if history.len() >= MOST_STEPS {
            history.remove(FIRST_STEPS_KEPT);
        }
        history.push(Step { at, event });
    }
}
