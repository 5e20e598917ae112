//! One kind of call, with its policy resolved to the state that it shares with others.

use std::sync::Arc;
use std::time::Duration;

use crate::breaker::CircuitState;
use crate::bulkhead::{Bulkhead, OwnedPermit};
use crate::circuit::Circuit;
use crate::clock::Clock;
use crate::hedge::Latencies;
use crate::limiter::{self, Limiter, Subject};
use crate::report::Ending;
use crate::retry_budget::RetryBudget;
use crate::stats::{Count, RateLimitRefusals, Stats};
use crate::{Call, Called, Code, Context, Effect, Failure, Moment, OperationPolicy, SharedLimiter, Text};

/// What a caller is told to wait when a bulkhead is full.
const BULKHEAD_WAIT: Duration = Duration::from_secs(1);

/// An operation under one version of the policy. Breaker, bulkhead, limits and figures outlive it across reloads.
#[derive(Debug)]
pub struct Operation {
    pub(crate) dependency: Text,
    pub(crate) name: Text,
    pub(crate) policy: OperationPolicy,
    pub(crate) clock: Clock,
    pub(crate) circuit: Circuit,
    pub(crate) bulkhead: Arc<Bulkhead>,
    pub(crate) limiters: Vec<Arc<Limiter>>,
    pub(crate) shared_limiter: Option<Arc<dyn SharedLimiter>>,
    /// For a write: the read that its lookups count as.
    pub(crate) lookups: Option<Arc<Operation>>,
    pub(crate) latencies: Latencies,
    pub(crate) retry_budget: Arc<RetryBudget>,
    pub(crate) stats: Arc<Stats>,
    pub(crate) rate_limit_refusals: Arc<RateLimitRefusals>,
}

/// When a call began and when it must end.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Span {
    pub start: Moment,
    pub end: Moment,
    /// The end is the caller's, which came before the policy's.
    pub set_by_caller: bool,
    /// It is a later try of a call that the rate limits have counted already.
    pub is_counted: bool,
}

impl Operation {
    /// The dependency's name.
    pub fn dependency(&self) -> &str {
        &self.dependency
    }

    /// The operation's name.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// Its settings.
    pub fn policy(&self) -> &OperationPolicy {
        &self.policy
    }

    /// The bulkhead that limits it.
    pub fn bulkhead(&self) -> &Bulkhead {
        &self.bulkhead
    }

    /// The state of its circuit.
    pub fn circuit_state(&self) -> CircuitState {
        self.circuit.state(self.clock.now())
    }

    /// How many more calls its circuit and its bulkhead would let in now. A circuit on trial takes them one by one.
    pub fn room(&self) -> usize {
        match (self.circuit.peek(self.clock.now()), self.circuit_state()) {
            (Err(_), _) => 0,
            (_, CircuitState::Closed) => self.bulkhead.size().saturating_sub(self.bulkhead.in_use()) as usize,
            _ => 1,
        }
    }

    /// Its figures.
    pub fn stats(&self) -> &Stats {
        &self.stats
    }

    /// Makes a read or an idempotent call. A write is refused here: it goes through [`crate::write::Writes`].
    #[inline]
    pub async fn call<C: Call>(&self, context: &Context, call: &C) -> Called<C::Answer> {
        if self.policy.effect == Effect::Write {
            return Called::refused(Failure::new(Code::Internal, "a write must go through the ledger"));
        }
        self.call_deduplicated(context, call).await
    }

    /// Makes a call as an idempotent one whatever the operation's effect, for a receiver that is known to deduplicate.
    #[inline]
    pub async fn call_deduplicated<C: Call>(&self, context: &Context, call: &C) -> Called<C::Answer> {
        let span = self.begin(context);
        let (called, now) = self.run(context, span, None, call).await;
        self.report(context, span, now, &Ending::of(&called));
        called
    }

    /// Lets in work that is the service's own: past the rate limits and into the bulkhead, with no retry and no timeout.
    pub async fn enter(&self, context: &Context) -> Result<OwnedPermit, Failure> {
        let span = self.begin(context);
        let mut now = span.start;
        let entered = self.let_in(context, span, &mut now).await.map(|admission| admission.permit.into_owned());
        entered.inspect_err(|refusal| self.report(context, span, now, &Ending::failed(refusal, 0)))
    }

    #[inline]
    pub(crate) fn begin(&self, context: &Context) -> Span {
        let start = self.clock.now();
        let policy_end = start + self.policy.deadline();
        let caller_end = context.budget.deadline.map_or(Moment::NEVER, |deadline| self.clock.moment(deadline));
        Span { start, end: policy_end.min(caller_end), set_by_caller: caller_end < policy_end, is_counted: false }
    }

    #[inline]
    pub(crate) async fn take_rate_tokens(
        &self,
        context: &Context,
        span: Span,
        now: &mut Moment,
    ) -> Result<(), Failure> {
        let subject = Subject { context, operation: &self.name };
        limiter::take_all(&self.limiters, subject, *now).map_err(|wait| self.rate_limited(wait))?;
        match &self.shared_limiter {
            Some(shared) => Box::pin(self.take_shared_tokens(shared.as_ref(), subject, span, now)).await,
            None => Ok(()),
        }
    }

    pub(crate) fn foresee_rate_limit(&self, context: &Context, now: Moment) -> Result<(), Failure> {
        limiter::peek_all(&self.limiters, Subject { context, operation: &self.name }, now)
            .map_err(|wait| self.rate_limited(wait))
    }

    /// The refusal that a call would meet now, if any. It takes nothing.
    pub(crate) fn foresee_refusal(&self, context: &Context, span: Span, now: Moment) -> Result<(), Failure> {
        if now >= span.end {
            return Err(self.out_of_time());
        }
        if !span.is_counted {
            self.foresee_rate_limit(context, now)?;
        }
        self.circuit.peek(now)?;
        if self.bulkhead.peek(context.tenant.as_deref(), now) { Ok(()) } else { Err(self.bulkhead_full()) }
    }

    /// Counts a refusal that is the end of a call.
    pub(crate) fn count_refusal(&self, context: &Context, code: Code) {
        match code {
            Code::RateLimited => self.rate_limit_refusals.count(context, &self.dependency, &self.name),
            Code::BulkheadFull => self.stats.count(Count::BulkheadRejected),
            _ => {}
        }
    }

    #[cold]
    pub(crate) fn rate_limited(&self, wait: Duration) -> Failure {
        Failure::new(Code::RateLimited, format!("over a rate limit for {}", self.dependency)).with_retry_after(wait)
    }

    #[cold]
    pub(crate) fn bulkhead_full(&self) -> Failure {
        let message = format!("the bulkhead {} has no room for this call", self.bulkhead.name());
        Failure::new(Code::BulkheadFull, message).with_retry_after(BULKHEAD_WAIT)
    }

    #[cold]
    pub(crate) fn out_of_time(&self) -> Failure {
        Failure::new(Code::Timeout, format!("time ran out before the call to {} was sent", self.dependency))
    }
}
