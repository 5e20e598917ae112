//! Every change in a write's life, as plain functions of the stored record and the time.
//!
//! Each returns the record's next generation, which the ledger stores only if nothing else has changed it meanwhile.

use std::time::Duration;

use bytes::Bytes;

use super::{Attempt, Event, Status, Step, Timestamp};
use crate::Certainty;

/// How long a node may take to note that a keyless write's caller has its answer.
const DELIVERY_NOTE_TIME: Duration = Duration::from_millis(500);

/// What a request is to get, given that a record holds its key.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Repeat {
    /// The key is free: claim it and send.
    Free,
    /// The outcome is unknown, but the dependency deduplicates: send again.
    Resend,
    /// The key is settled.
    Replay,
    /// Its first request is still running.
    InProgress,
    /// The outcome is unknown, and sending again could apply it twice.
    Unknown,
    /// The key belongs to another request.
    Reused,
    /// A keyless twin was settled only just now, and its caller may well have the answer. Look again shortly.
    Undecided,
    /// A keyless twin from too long ago: this is a new write.
    Unrelated,
}

/// Which claim a result belongs to.
#[derive(Clone, Copy, Debug)]
pub(super) struct Claim {
    pub mark: u32,
    pub round: u32,
}

/// What the owner of a claim found out.
#[derive(Debug)]
pub(super) struct Report {
    pub claim: Claim,
    pub certainty: Certainty,
    pub response: Option<Bytes>,
    pub steps: Vec<Step>,
}

impl Attempt {
    /// Until when a send of unknown outcome may be repeated, by this record's terms and by today's alike.
    pub(super) fn resend_until(&self, wanted: &Self) -> Option<Timestamp> {
        let (then, today) = (&self.detail.terms, &wanted.detail.terms);
        let window = then.resend_within_ms?.min(today.resend_within_ms?);
        (then.target == today.target).then_some(self.detail.first_sent_at + Duration::from_millis(window))
    }

    pub(super) fn on_repeat(&self, wanted: &Self, now: Timestamp) -> Repeat {
        let settled_for = now - self.updated_at;
        match self.certainty {
            _ if self.tenant != wanted.tenant => Repeat::Reused,
            Certainty::NotApplied => Repeat::Free,
            _ if self.fingerprint != wanted.fingerprint => Repeat::Reused,
            Certainty::Unknown if self.status == Status::Pending && now < self.timeout_at => Repeat::InProgress,
            Certainty::Unknown if self.resend_until(wanted).is_some_and(|end| now < end) => Repeat::Resend,
            Certainty::Unknown => Repeat::Unknown,
            _ if wanted.twin.is_none() => Repeat::Replay,
            _ if settled_for >= self.settle_time() => Repeat::Unrelated,
            _ if settled_for < DELIVERY_NOTE_TIME.min(self.settle_time() / 2) => Repeat::Undecided,
            _ => Repeat::Replay,
        }
    }

    fn settle_time(&self) -> Duration {
        Duration::from_millis(self.detail.terms.settle_time_ms)
    }

    fn next(&self, now: Timestamp) -> Self {
        Self { generation: self.generation + 1, updated_at: now, ..self.clone() }
    }

    /// New or free → PENDING, for the request `wanted`. Unknown → PENDING, for the same request again.
    pub(super) fn claimed(&self, wanted: &Self, mark: u32, lease: Duration, now: Timestamp) -> Self {
        let mut next = self.next(now);
        if self.generation == 0 {
            next.created_at = now;
        }
        if self.certainty == Certainty::NotApplied {
            next.operation.clone_from(&wanted.operation);
            next.entity.clone_from(&wanted.entity);
            next.correlation_id.clone_from(&wanted.correlation_id);
            next.fingerprint = wanted.fingerprint;
            next.detail.client.clone_from(&wanted.detail.client);
            next.detail.actor.clone_from(&wanted.detail.actor);
            next.detail.terms.clone_from(&wanted.detail.terms);
            next.detail.round += 1;
            next.detail.first_sent_at = now;
            next.detail.given_up_at = None;
        }
        (next.status, next.certainty) = (Status::Pending, Certainty::Unknown);
        next.detail.claim = Some(mark);
        next.timeout_at = now + lease;
        (next.due_at, next.expires_at) = (Some(next.timeout_at), None);
        next.add_step(now, Event::Claimed);
        next
    }

    /// Whether a send of this round has had an unknown outcome, after which only a success proves anything.
    pub(super) fn is_in_doubt(&self) -> bool {
        self.detail.given_up_at.is_some()
    }

    /// PENDING → SUCCEEDED, FAILED or UNKNOWN. A report that comes after its claim has ended settles nothing unless it
    /// is a success. `None` if there is nothing to store.
    pub(super) fn reported(&self, report: &Report, now: Timestamp) -> Option<Self> {
        let is_awaited = self.detail.claim == Some(report.claim.mark);
        let is_news = match report.certainty {
            Certainty::Applied => self.certainty != Certainty::Applied && self.detail.round == report.claim.round,
            _ => false,
        };
        if !is_awaited && !is_news {
            return None;
        }
        let mut next = self.next(now);
        next.detail.claim = None;
        for step in &report.steps {
            next.add_step(step.at, step.event.clone());
        }
        let is_on_time = is_awaited && self.status == Status::Pending;
        match report.certainty {
            Certainty::Applied => next.settle(Status::Succeeded, Certainty::Applied, report.response.clone()),
            Certainty::Unknown if self.certainty == Certainty::Unknown => next.give_up(now),
            certainty if is_on_time => next.settle(Status::Failed, certainty, report.response.clone()),
            _ => {}
        }
        Some(next)
    }

    /// PENDING → UNKNOWN, if the deadline has passed.
    pub(super) fn expired(&self, now: Timestamp) -> Option<Self> {
        (self.status == Status::Pending && now >= self.timeout_at).then(|| {
            let mut next = self.next(now);
            next.add_step(now, Event::Expired);
            next.give_up(self.timeout_at);
            next
        })
    }

    /// A settled keyless write stops standing for identical requests.
    pub(super) fn parted_from_twin(&self) -> Self {
        Self { twin: None, ..self.next(self.updated_at) }
    }

    fn settle(&mut self, status: Status, certainty: Certainty, response: Option<Bytes>) {
        (self.status, self.certainty, self.response) = (status, certainty, response);
        let retention = Duration::from_millis(self.detail.terms.retention_ms);
        let kept_for = if self.twin.is_some() { retention.max(self.settle_time()) } else { retention };
        (self.due_at, self.expires_at) = (None, Some(self.updated_at + kept_for));
    }

    fn give_up(&mut self, at: Timestamp) {
        self.status = Status::Unknown;
        self.detail.given_up_at = self.detail.given_up_at.max(Some(at));
        self.due_at = None;
    }
}
