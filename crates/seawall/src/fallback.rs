//! Fallbacks for reads. What stands in for an answer is always marked as such.

use std::time::Duration;

use crate::stats::Count;
use crate::{Call, Called, Certainty, Code, Context, FailureKind, Fallback, Health, Moment, Operation};

/// The place where one particular read's last good answer is kept. The protocol decides what "the same read" means.
pub trait LastKnown<T> {
    /// Keeps a good answer.
    fn remember(&self, answer: &T, now: Moment);

    /// Drops what was kept: the dependency has refused this read, so its old answer no longer stands.
    fn forget(&self);

    /// The answer that was kept, and when.
    fn recall(&self) -> Option<(T, Moment)>;
}

/// How a read with a fallback ended.
#[derive(Debug)]
#[must_use]
pub enum Read<T> {
    /// No fallback was used: this is the dependency's own answer, or the failure.
    Fresh(Called<T>),
    /// The read failed, and an old answer stands in.
    Degraded(Degraded<T>),
    /// The dependency is a cache and it failed, for this reason. Ask the source of truth.
    Miss(Code),
}

/// An old answer. It cannot be read without [`Degraded::accept_stale`], so it is never mistaken for a fresh one.
#[derive(Debug)]
pub struct Degraded<T> {
    answer: T,
    age: Duration,
    reason: Code,
}

impl<T> Degraded<T> {
    /// Marks a stand-in, such as an answer with a part missing.
    pub fn new(answer: T, age: Duration, reason: Code) -> Self {
        Self { answer, age, reason }
    }

    /// How long ago the dependency gave this answer.
    pub fn age(&self) -> Duration {
        self.age
    }

    /// Why there is no fresh one.
    pub fn reason(&self) -> Code {
        self.reason
    }

    pub(crate) fn filter_map<U>(self, convert: impl FnOnce(T) -> Option<U>) -> Option<Degraded<U>> {
        Some(Degraded { answer: convert(self.answer)?, age: self.age, reason: self.reason })
    }

    pub(crate) fn peek(&self) -> &T {
        &self.answer
    }

    /// The old answer.
    pub fn accept_stale(self) -> T {
        self.answer
    }
}

/// The failure that a fallback may stand in for, if that is how the call ended. Refusals and limits are not such.
fn technical_failure<T>(called: &Called<T>) -> Option<Code> {
    match &called.result {
        Ok(reply) => (reply.verdict.health == Health::Failure && !reply.verdict.blames_request)
            .then_some(Code::DependencyUnavailable),
        Err(failure) => {
            let code = failure.code();
            matches!(code.kind(), FailureKind::TransientDependency | FailureKind::Timeout).then_some(code)
        }
    }
}

impl Operation {
    /// Makes a read, and applies the policy's fallback if it fails for technical reasons.
    pub async fn read<C: Call>(
        &self,
        context: &Context,
        call: &C,
        last_known: &impl LastKnown<C::Answer>,
    ) -> Read<C::Answer> {
        let called = self.call(context, call).await;
        let Some(fallback) = self.policy.fallback else { return Read::Fresh(called) };
        let now = self.clock.now();
        let stand_in = match (fallback, technical_failure(&called)) {
            (Fallback::SourceOfTruth, None) => return Read::Fresh(called),
            (Fallback::SourceOfTruth, Some(reason)) => Some(Read::Miss(reason)),
            (Fallback::LastKnown(_), None) => {
                match &called.result {
                    Ok(reply) if reply.verdict.certainty == Certainty::Applied => {
                        last_known.remember(&reply.answer, now)
                    }
                    Ok(reply) if reply.verdict.blames_request && !reply.verdict.transient => last_known.forget(),
                    _ => {}
                }
                return Read::Fresh(called);
            }
            (Fallback::LastKnown(max_age), Some(reason)) => last_known
                .recall()
                .map(|(answer, kept_at)| Degraded { answer, age: now - kept_at, reason })
                .filter(|old| old.age <= max_age)
                .map(Read::Degraded),
        };
        self.stats.count(if stand_in.is_some() { Count::FallbackUsed } else { Count::FallbackEmpty });
        stand_in.unwrap_or(Read::Fresh(called))
    }
}
