//! The retry loop, and the way of one try through breaker, bulkhead and timeout. Reads and writes share it.

use std::future::poll_fn;
use std::pin::pin;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use crate::breaker::Ticket;
use crate::bulkhead::{Entry, Permit, Sample, Waiter};
use crate::gate::{Gate, TryNote};
use crate::operation::Span;
use crate::spans::end_try;
use crate::stats::Count;
use crate::{
    Call, Called, Code, Context, Failure, Fault, Health, Moment, Operation, Outcome, Reply, Try, Verdict, Wire,
};

/// Leave from the breaker and the bulkhead to make one try.
pub(crate) struct Admission<'a> {
    pub ticket: Option<Ticket<'a>>,
    pub permit: Permit<'a>,
    pub queued: bool,
}

pub(crate) type Tried<T> = Result<Reply<T>, Fault>;

pub(crate) fn verdict_of<T>(tried: &Tried<T>) -> Verdict {
    tried.as_ref().map_or_else(|fault| fault.verdict, |reply| reply.verdict)
}

impl Operation {
    /// Takes a call through the rate limits and its tries. A write brings a `gate`. Also returns when it ended.
    #[inline]
    pub(crate) async fn run<C: Call>(
        &self,
        context: &Context,
        span: Span,
        gate: Option<&Gate>,
        call: &C,
    ) -> (Called<C::Answer>, Moment) {
        // A write has been to the ledger since it began.
        let mut now = if gate.is_some() { self.clock.now() } else { span.start };
        let mut admission = match self.let_in(context, span, &mut now).await {
            Ok(admission) => admission,
            Err(refusal) => return (Called::refused(refusal), now),
        };
        self.retry_budget.note_call(now);
        let (mut tries, mut in_doubt, mut is_retry) = (0, false, false);
        loop {
            tries += 1;
            let tried;
            match self.policy.hedge.filter(|_| !is_retry) {
                // Boxed, so that a call without a hedge does not carry room for two tries.
                Some(hedge) => {
                    (tried, tries) = Box::pin(self.try_hedged(hedge, context, admission, span, call, &mut now)).await
                }
                None => tried = self.try_once(context, admission, tries, span, gate, call, &mut now).await,
            }
            let verdict = verdict_of(&tried);
            let outcome = verdict.certainty.outcome();
            in_doubt |= outcome == Outcome::Unknown;
            if verdict.transient
                && let Some(next) = self.await_retry(context, span, gate, tries, verdict, &mut now).await
            {
                (admission, is_retry) = (next, true);
                continue;
            }
            if is_retry && !verdict.is_failure() {
                self.stats.count(Count::RetrySucceeded);
            }
            let outcome = if in_doubt && outcome != Outcome::Applied { Outcome::Unknown } else { outcome };
            return (Called { result: tried.map_err(|fault| self.unanswered(fault)), outcome, tries }, now);
        }
    }

    /// A call's way to its first try.
    #[inline]
    pub(crate) async fn let_in(
        &self,
        context: &Context,
        span: Span,
        now: &mut Moment,
    ) -> Result<Admission<'_>, Failure> {
        if *now >= span.end {
            return Err(self.out_of_time());
        }
        if !span.is_counted {
            self.take_rate_tokens(context, span, now).await?;
        }
        self.admit(context, span, now).await
    }

    #[inline]
    async fn admit(&self, context: &Context, span: Span, now: &mut Moment) -> Result<Admission<'_>, Failure> {
        let ticket = self.circuit.admit(*now)?;
        match self.bulkhead.enter(context.tenant.as_deref(), *now) {
            Entry::Admitted(permit) => Ok(Admission { ticket, permit, queued: false }),
            Entry::Full => Err(self.bulkhead_full()),
            Entry::Queued(waiter) => {
                // The circuit may open during the wait, so it is asked again afterwards.
                drop(ticket);
                let permit = self.queue(waiter, span, now).await?;
                Ok(Admission { ticket: self.circuit.admit(*now)?, permit, queued: true })
            }
        }
    }

    async fn queue<'a>(&self, waiter: Waiter<'a>, span: Span, now: &mut Moment) -> Result<Permit<'a>, Failure> {
        let patience = waiter.max_wait.map_or(Moment::NEVER, |wait| *now + wait);
        let permit = self.clock.within(patience.min(span.end), pin!(waiter.permit())).await;
        *now = self.clock.now();
        match permit {
            Some(permit) if *now < span.end => Ok(permit),
            None if patience < span.end => Err(self.bulkhead_full()),
            _ => Err(self.out_of_time()),
        }
    }

    #[inline]
    #[allow(clippy::too_many_arguments)]
    pub(crate) async fn try_once<C: Call>(
        &self,
        context: &Context,
        Admission { ticket, permit, queued }: Admission<'_>,
        number: u32,
        span: Span,
        gate: Option<&Gate>,
        call: &C,
        now: &mut Moment,
    ) -> Tried<C::Answer> {
        let started = *now;
        let full_time = started + self.policy.timeout;
        let call_time = full_time.min(span.end);
        // Cutting a sent write short would only make its outcome unknown, so it gets its full time.
        let ends = if gate.is_some() { full_time } else { call_time };
        let wire = Wire { clock: self.clock, ends, sent: AtomicBool::new(false), gate, permit };
        let traced = self.try_span(context, number, span.end - started);
        let finished = match wire.sending() {
            Err(withheld) => Some(Err(withheld)),
            Ok(()) => {
                let mut work = pin!(traced.in_scope(|| call.send(Try { number, timeout: ends - started }, &wire)));
                let mut sending = poll_fn(|task| traced.in_scope(|| work.as_mut().poll(task)));
                match self.clock.within(call_time, &mut sending).await {
                    None if ends > call_time && wire.sent.load(Relaxed) => self.clock.within(ends, sending).await,
                    finished => finished,
                }
            }
        };
        *now = self.clock.now();
        let took = *now - started;
        let slow = took > self.policy.slow_after();
        let tried = finished.unwrap_or_else(|| {
            // Time that the caller withheld, or that our own queue used up, says nothing of the dependency.
            let blameless = !slow && (span.set_by_caller || queued);
            let health = if blameless && *now < full_time { Health::Ignored } else { Health::Failure };
            self.stats.count(Count::Timeout);
            Err(Fault::timeout(wire.sent.load(Relaxed), health))
        });
        let verdict = verdict_of(&tried);
        if let Some(ticket) = ticket {
            ticket.record(verdict.health, slow, *now);
        }
        if self.bulkhead.is_adaptive() {
            // A quick failure, such as a refused connection, would pass for the latency without a queue.
            let timed_out = tried.as_ref().is_err_and(|fault| fault.timed_out);
            if timed_out || verdict.health == Health::Success {
                self.bulkhead.note_try(Sample { started, ended: *now, timed_out });
            }
        }
        if !traced.is_disabled() {
            end_try(&traced, verdict, tried.as_ref().err());
        }
        self.stats.record_try(number, took, span.end - started, slow);
        if let Some(gate) = gate {
            let cause = tried.as_ref().err().map(|fault| fault.cause.as_ref().into());
            gate.note(TryNote { started, took, certainty: verdict.certainty, status: verdict.status, cause });
        }
        tried
    }

    /// Waits out the backoff and gains admission for another try, or gives `None` if there is to be none.
    async fn await_retry(
        &self,
        context: &Context,
        span: Span,
        gate: Option<&Gate>,
        tries: u32,
        verdict: Verdict,
        now: &mut Moment,
    ) -> Option<Admission<'_>> {
        let retry = &self.policy.retry;
        if tries >= retry.max_attempts {
            return None;
        }
        let wait = retry.backoff(tries, fastrand::f64()).max(verdict.retry_after.unwrap_or_default());
        let wake = *now + wait;
        let denial = if verdict.already_retried {
            Count::RetryDeniedAlreadyRetried
        } else if wake >= span.end {
            Count::RetryDeniedDeadline
        } else if gate.is_some_and(|gate| !gate.would_pass(wake)) {
            Count::RetryDeniedUnsafe
        } else if self.circuit.peek(*now).is_err() {
            Count::RetryDeniedRefused
        } else if retry.budget.is_some_and(|budget| !self.retry_budget.try_spend(&budget, *now)) {
            Count::RetryDeniedBudget
        } else {
            self.report_retry(context, span, *now, tries, verdict);
            self.clock.sleep_until(wake).await;
            *now = self.clock.now();
            if *now >= span.end || gate.is_some_and(|gate| !gate.would_pass(*now)) {
                Count::RetryDeniedDeadline
            } else if let Ok(admission) = self.admit(context, span, now).await {
                return Some(admission);
            } else {
                Count::RetryDeniedRefused
            }
        };
        self.stats.count(denial);
        None
    }

    #[cold]
    fn unanswered(&self, fault: Fault) -> Failure {
        let code = if fault.timed_out { Code::Timeout } else { Code::DependencyUnavailable };
        Failure::new(code, format!("{}: {}", self.dependency, fault.cause)).with_dependency_status(fault.verdict.status)
    }
}
