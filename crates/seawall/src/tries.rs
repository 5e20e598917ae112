//! The retry loop, and one try under its timeout. Reads and writes share them.
//!
//! Nested futures would spend most of a healthy call's time on moving values. So what is rare is boxed, and what does not wait
//! is no future.

use std::future::poll_fn;
use std::pin::pin;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::task::{Poll, ready};

use crate::admission::Admission;
use crate::breaker::Ticket;
use crate::bulkhead::Sample;
use crate::gate::{Gate, TryNote};
use crate::operation::Span;
use crate::report::Ending;
use crate::spans::end_try;
use crate::stats::Count;
use crate::timer::Timer;
use crate::{
    Call, Called, Certainty, Code, Context, Effect, Failure, Fault, Health, Moment, Operation, Outcome, Reply, Try,
    Verdict, Wire,
};

/// What entitles a call to its tries.
#[derive(Clone, Copy)]
pub(crate) enum Errand<'a> {
    /// The policy says that it is safe to repeat.
    Repeatable,
    /// Its caller does.
    Deduplicated,
    /// It has been to the ledger since it began, and its own caller reports how it ends.
    Write(&'a Span, &'a Gate),
}

/// A try's result is written where it is needed, and is `None` until then.
pub(crate) type Tried<T> = Option<Result<Reply<T>, Fault>>;

#[inline(always)]
pub(crate) fn verdict_of<T>(tried: &Tried<T>) -> &Verdict {
    match tried {
        Some(Ok(reply)) => &reply.verdict,
        _ => fault_of(tried).map_or(&Verdict::UNKNOWN, Fault::verdict),
    }
}

fn fault_of<T>(tried: &Tried<T>) -> Option<&Fault> {
    tried.as_ref()?.as_ref().err()
}

/// A try that has been let in and has not ended.
pub(crate) struct Trial<'a> {
    operation: &'a Operation,
    wire: Wire<'a>,
    ticket: Option<Ticket<'a>>,
    number: u32,
    started: Moment,
    call_ends: Moment,
    /// Time that the caller withheld, or that our own queue used up, says nothing of the dependency.
    is_short_of_time: bool,
    traced: Option<Box<tracing::Span>>,
}

impl Trial<'_> {
    /// Puts its result in `finished`, which stays empty if its time runs out.
    #[inline(always)]
    pub async fn make<C: Call>(&self, call: &C, finished: &mut Tried<C::Answer>) {
        if let Err(withheld) = self.wire.sending() {
            *finished = Some(Err(withheld));
            return;
        }
        let (this_try, wire) = (Try { number: self.number, timeout: self.wire.ends - self.started }, &self.wire);
        let mut work = pin!(self.in_span(|| call.send(this_try, wire)));
        let mut timer = Timer::default();
        poll_fn(|task| match self.in_span(|| work.as_mut().poll(task)) {
            Poll::Ready(tried) => {
                *finished = Some(tried);
                Poll::Ready(())
            }
            Poll::Pending => self.poll_time(&mut timer, task),
        })
        .await;
    }

    fn poll_time(&self, timer: &mut Timer, task: &mut std::task::Context<'_>) -> Poll<()> {
        let Wire { clock, ends, sent, .. } = &self.wire;
        ready!(timer.poll(task, || clock.instant(self.call_ends.min(*ends))));
        // Cutting a sent write short would only make its outcome unknown, so it gets its full time.
        if *ends > self.call_ends && sent.load(Relaxed) {
            timer.poll_later(task, clock.instant(*ends))
        } else {
            Poll::Ready(())
        }
    }

    #[inline(always)]
    fn in_span<T>(&self, work: impl FnOnce() -> T) -> T {
        let _entered = self.traced.as_deref().map(tracing::Span::enter);
        work()
    }

    #[cold]
    fn timed_out(&self, now: Moment) -> Fault {
        let Operation { limits, stats, .. } = self.operation;
        let is_early = now.nanos_since(self.started) <= limits.slow_after.min(limits.timeout.saturating_sub(1));
        stats.count(Count::Timeout);
        Fault::timeout(
            self.wire.sent.load(Relaxed),
            if self.is_short_of_time && is_early { Health::Ignored } else { Health::Failure },
        )
    }

    /// Tells the breaker, the bulkhead, the figures and a write's gate, and gives the time.
    #[inline(always)]
    pub fn end<T>(&mut self, tried: &mut Tried<T>) -> Moment {
        let now = self.wire.clock.now();
        tried.get_or_insert_with(|| Err(self.timed_out(now)));
        let (operation, took) = (self.operation, now.nanos_since(self.started));
        let slow = took > operation.limits.slow_after;
        if let Some(ticket) = self.ticket.take() {
            ticket.record(verdict_of(tried).health, slow, now);
        }
        operation.stats.record_try(self.number, took, self.call_ends.nanos_since(self.started), slow);
        if operation.bulkhead.is_adaptive() || self.traced.is_some() || self.wire.gate.is_some() {
            self.tell_others(*verdict_of(tried), fault_of(tried), now);
        }
        now
    }

    #[inline(never)]
    fn tell_others(&self, verdict: Verdict, fault: Option<&Fault>, now: Moment) {
        let (bulkhead, started, timed_out) =
            (&self.operation.bulkhead, self.started, fault.is_some_and(Fault::is_timeout));
        // A quick failure, such as a refused connection, would pass for the latency without a queue.
        if bulkhead.is_adaptive() && (timed_out || verdict.health == Health::Success) {
            bulkhead.note_try(Sample { started, ended: now, timed_out });
        }
        self.traced.as_deref().inspect(|span| end_try(span, verdict, fault));
        if let Some(gate) = self.wire.gate {
            let cause = fault.map(|fault| fault.cause().into());
            gate.note(TryNote {
                started,
                took: now - started,
                certainty: verdict.certainty,
                status: verdict.status,
                cause,
            });
        }
    }
}

impl Operation {
    /// Takes a call through the rate limits and its tries.
    #[inline(always)]
    pub(crate) async fn run<C: Call>(&self, context: &Context, errand: Errand<'_>, call: &C) -> Called<C::Answer> {
        let (span, gate) = match errand {
            Errand::Repeatable if self.policy.effect == Effect::Write => {
                return Called::refused(Failure::new(Code::Internal, "a write must go through the ledger"));
            }
            Errand::Repeatable | Errand::Deduplicated => (self.begin(context), None),
            Errand::Write(span, gate) => (*span, Some(gate)),
        };
        let mut now = if gate.is_some() { self.clock.now() } else { span.start };
        let report = |now, ending: Ending<'_>| {
            if gate.is_none() {
                self.report(context, span, now, &ending);
            }
        };
        let mut admission = match self.knock(context, span, now) {
            Ok(admission) => admission,
            Err(delay) => {
                let admitted;
                (admitted, now) = Box::pin(self.await_admission(Err(delay), context, span, now)).await;
                match admitted.inspect_err(|refusal| report(now, Ending::failed(refusal, 0))) {
                    Ok(admission) => admission,
                    Err(refusal) => return Called::refused(refusal),
                }
            }
        };
        self.retry_budget.note_call(now);
        let (mut tries, mut in_doubt, mut is_retry) = (0, false, false);
        loop {
            tries += 1;
            let mut tried = None;
            // A reload can give a queued write the policy of a read.
            if let Some(hedge) = self.policy.hedge.filter(|_| !is_retry && gate.is_none()) {
                let (better, made) = Box::pin(self.try_hedged(hedge, context, admission, span, call, now)).await;
                (tried, tries, now) = (better, made, self.clock.now());
            } else {
                let mut trial = self.trial(context, admission, tries, span, gate, now);
                trial.make(call, &mut tried).await;
                now = trial.end(&mut tried);
            }
            let verdict = verdict_of(&tried);
            in_doubt |= verdict.certainty == Certainty::Unknown;
            if verdict.transient {
                let next;
                (next, now) = Box::pin(self.await_retry(context, span, gate, tries, *verdict, now)).await;
                if let Some(next) = next {
                    (admission, is_retry) = (next, true);
                    continue;
                }
            }
            if is_retry && !verdict.is_failure() {
                self.stats.count(Count::RetrySucceeded);
            }
            let is_unknown = in_doubt && verdict.certainty != Certainty::Applied;
            let outcome = if is_unknown { Outcome::Unknown } else { verdict.certainty.outcome() };
            if let Some(Ok(reply)) = tried {
                report(now, Ending::answered(&reply.verdict, tries));
                return Called { result: Ok(reply), outcome, tries };
            }
            let failure = self.unanswered(fault_of(&tried));
            report(now, Ending::failed(&failure, tries));
            return Called { result: Err(failure), outcome, tries };
        }
    }

    #[inline(always)]
    pub(crate) fn trial<'a>(
        &'a self,
        context: &Context,
        Admission { ticket, permit, queued_at }: Admission<'a>,
        number: u32,
        span: Span,
        gate: Option<&'a Gate>,
        started: Moment,
    ) -> Trial<'a> {
        let full_time = started.plus_nanos(self.limits.timeout);
        let ends = if gate.is_some() { full_time } else { full_time.min(span.end) };
        Trial {
            operation: self,
            wire: Wire { clock: &self.clock, ends, sent: AtomicBool::new(false), gate, permit },
            ticket,
            number,
            started,
            call_ends: span.end,
            is_short_of_time: span.set_by_caller || queued_at != Moment::NEVER,
            traced: self.try_span(context, number, span.end.nanos_since(started)),
        }
    }

    /// Waits out the backoff and gains admission for another try, unless there is to be none. Also gives the time.
    async fn await_retry(
        &self,
        context: &Context,
        span: Span,
        gate: Option<&Gate>,
        tries: u32,
        verdict: Verdict,
        mut now: Moment,
    ) -> (Option<Admission<'_>>, Moment) {
        let retry = &self.policy.retry;
        if tries >= retry.max_attempts {
            return (None, now);
        }
        let wake = now + retry.backoff(tries, fastrand::f64()).max(verdict.retry_after.unwrap_or_default());
        let denial = if verdict.already_retried {
            Count::RetryDeniedAlreadyRetried
        } else if wake >= span.end {
            Count::RetryDeniedDeadline
        } else if gate.is_some_and(|gate| !gate.would_pass(wake)) {
            Count::RetryDeniedUnsafe
        } else if self.circuit.peek(now).is_err() {
            Count::RetryDeniedRefused
        } else if retry.budget.is_some_and(|budget| !self.retry_budget.try_spend(&budget, now)) {
            Count::RetryDeniedBudget
        } else {
            self.report_retry(context, span, now, tries, verdict);
            self.clock.sleep_until(wake).await;
            now = self.clock.now();
            if now >= span.end || gate.is_some_and(|gate| !gate.would_pass(now)) {
                Count::RetryDeniedDeadline
            } else {
                let knocked = self.knock(context, Span { is_counted: true, ..span }, now);
                let admitted;
                (admitted, now) = self.await_admission(knocked, context, span, now).await;
                if admitted.is_ok() {
                    return (admitted.ok(), now);
                }
                Count::RetryDeniedRefused
            }
        };
        self.stats.count(denial);
        (None, now)
    }

    #[cold]
    fn unanswered(&self, fault: Option<&Fault>) -> Failure {
        let Some(fault) = fault else { return self.out_of_time() };
        let code = if fault.is_timeout() { Code::Timeout } else { Code::DependencyUnavailable };
        Failure::new(code, format!("{}: {}", self.dependency, fault.cause()))
            .with_dependency_status(fault.verdict().status)
    }
}
