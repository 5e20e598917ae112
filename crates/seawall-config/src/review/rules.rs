//! The mistakes that one file can show.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use seawall::{BreakerChoice, Effect, Hedge, Reconcile, Window};

use super::{FOR_WRITES, Subject, Warning};
use crate::{Config, Route, is_declared, show_duration as show};

pub(super) fn of_operation(subject: &Subject<'_>) -> Vec<Warning> {
    let rules = [times, no_jitter, no_budget, late_hedge, slow_threshold, breaker, queue_before_write, reconciliation];
    rules.into_iter().filter_map(|rule| rule(subject)).collect()
}

fn times(subject: &Subject<'_>) -> Option<Warning> {
    let own = subject.own;
    let (timeout, deadline, attempts) = (show(own.timeout), show(own.deadline()), own.retry.max_attempts);
    // A write that has been sent gets its whole timeout, so there a longer one saves unknown outcomes.
    if own.timeout > own.deadline() && own.effect != Effect::Write {
        let message = format!("the deadline of {deadline} ends a try before its timeout of {timeout} can");
        return Some(subject.warn(
            "timeout-beyond-deadline",
            &["deadline", "timeout"],
            message,
            "lower `timeout`, or raise `deadline`",
        ));
    }
    let retries_timeouts = own.effect != Effect::Write || own.write.dedupe_window.is_some();
    let fitting = subject.tries_that_fit(if retries_timeouts { own.timeout } else { Duration::ZERO });
    (fitting < attempts).then(|| {
        let each = if retries_timeouts {
            format!("tries that time out after {timeout}")
        } else {
            "the waits between tries".to_owned()
        };
        subject.warn(
            "retries-beyond-deadline",
            &["retry.maxAttempts", "deadline", "retry.initialDelay", "timeout"],
            format!("with {each}, only {fitting} of {attempts} can begin within the deadline of {deadline}"),
            format!("set `retry: {{maxAttempts: {fitting}}}`, shorten the tries or their waits, or raise `deadline`"),
        )
    })
}

fn no_jitter(subject: &Subject<'_>) -> Option<Warning> {
    let retry = Some(subject.own.retry).filter(|retry| retry.max_attempts > 1)?;
    if retry.initial_delay.min(retry.max_delay).is_zero() {
        let key = if retry.initial_delay.is_zero() { "retry.initialDelay" } else { "retry.maxDelay" };
        let message = "retries follow at once, and meet the same trouble".to_owned();
        return Some(subject.warn("no-backoff", &[key], message, format!("remove `{key}`, or make it 50ms or more")));
    }
    let message = "without jitter, callers that failed together retry together".to_owned();
    (!retry.jitter).then(|| subject.warn("no-jitter", &["retry.jitter"], message, "remove `jitter: false`"))
}

fn no_budget(subject: &Subject<'_>) -> Option<Warning> {
    let tries = subject.most_tries();
    (subject.own.retry.budget.is_none() && tries > 1).then(|| {
        let message = format!("without a retry budget, a failing dependency gets {tries} times its usual load");
        subject.warn("no-retry-budget", &["retry.budget"], message, "remove `budget: false`")
    })
}

fn late_hedge(subject: &Subject<'_>) -> Option<Warning> {
    let (Some(Hedge::After(wait)), ends) = (subject.own.hedge, subject.own.timeout.min(subject.own.deadline())) else {
        return None;
    };
    (wait >= ends).then(|| {
        let message =
            format!("a hedge after {} never starts, since the first try ends after {}", show(wait), show(ends));
        subject.warn("hedge-never-starts", &["hedge"], message, "use `hedge: {after: p95}`")
    })
}

fn slow_threshold(subject: &Subject<'_>) -> Option<Warning> {
    let own = subject.own;
    (subject.breaker().is_some() && own.slow_after() >= own.timeout).then(|| {
        subject.warn(
            "slow-beyond-timeout",
            &["circuitBreaker.slowCallDurationThreshold"],
            format!(
                "a try is slow after {} but times out after {}, so slow answers never count",
                show(own.slow_after()),
                show(own.timeout)
            ),
            format!("make `slowCallDurationThreshold` lower, such as {}", show(own.timeout / 2)),
        )
    })
}

fn breaker(subject: &Subject<'_>) -> Option<Warning> {
    let Some(breaker) = subject.breaker() else {
        let message = "without a breaker, every call waits for a dependency that is down".to_owned();
        return Some(subject.warn("no-breaker", &["circuitBreaker"], message, "remove `circuitBreaker: false`"));
    };
    let Window::Time(window) = breaker.window else { return None };
    // A breaker that is shared also hears of the other operations' tries.
    let is_alone = matches!(subject.own.breaker, BreakerChoice::Own(_));
    let limits = subject.shared.rate_limits.iter().chain(subject.own.rate_limits.iter().filter(|_| is_alone));
    let by_rate = limits.filter(|limit| limit.by.is_empty()).map(|limit| {
        let calls = f64::from(limit.limit) * (1.0 + window.div_duration_f64(limit.per));
        (calls.floor() * f64::from(subject.most_tries()), "its rate limit lets through")
    });
    let hung = f64::from(subject.bulkhead().max_concurrent) * window.div_duration_f64(subject.own.timeout).ceil();
    let by_bulkhead = (is_alone || subject.own.bulkhead.is_none())
        .then_some((hung, "when the dependency hangs, its bulkhead lets through"));
    let (most, cause) = by_rate.chain(by_bulkhead).find(|&(most, _)| most < breaker.minimum_calls.into())?;
    Some(subject.warn(
        "breaker-cannot-trip",
        &["circuitBreaker.minimumCalls", "circuitBreaker.window"],
        format!(
            "the breaker judges only {} tries or more in {}, and {cause} {most} at most",
            breaker.minimum_calls,
            show(window)
        ),
        "lower `minimumCalls`, or make `window` a count of tries",
    ))
}

fn queue_before_write(subject: &Subject<'_>) -> Option<Warning> {
    let bulkhead = subject.bulkhead();
    (subject.own.effect == Effect::Write && bulkhead.queue_size > 0 && bulkhead.max_wait != Some(Duration::ZERO)).then(
        || {
            subject.warn(
                "queue-before-write",
                &["bulkhead.queueSize", "bulkhead.maxWaitDuration"],
                format!(
                    "up to {} writes wait in memory, where a crash leaves each of them unknown",
                    bulkhead.queue_size
                ),
                "give writes a bulkhead with `queueSize: 0`, and use `async: true` for a queue on disk",
            )
        },
    )
}

fn reconciliation(subject: &Subject<'_>) -> Option<Warning> {
    let write =
        Some(subject.own.write).filter(|write| subject.own.effect == Effect::Write && write.requires_reconciliation)?;
    let layers = subject.config.layers(subject.dependency, subject.name);
    let is_stated = |keys| subject.config.written.line(&layers, keys).is_some();
    let (message, mend) = match write.reconcile {
        Reconcile::Manual if is_stated(&["reconcile"]) || !(is_declared(subject.name) || is_stated(&FOR_WRITES)) => {
            return None;
        }
        Reconcile::Manual => (
            "nothing can find out what became of a write whose answer is lost, so each needs an operator",
            "add a `reconcile` with a lookup, or `reconcile: resend` with a `dedupeWindow`; or say `reconcile: manual`",
        ),
        Reconcile::Resend if write.dedupe_window.is_none() => (
            "`resend` is safe only within a `dedupeWindow`, and there is none, so each lost answer needs an operator",
            "add the time for which the dependency remembers a key, as in `dedupeWindow: 24h`",
        ),
        _ => return None,
    };
    Some(subject.warn("unreconciled-write", &["reconcile"], message.to_owned(), mend))
}

/// Where one path serves reads and writes, it is the reads that must be listed.
pub(super) fn unlisted_writes(config: &Config) -> Vec<Warning> {
    let routes: BTreeMap<_, _> = config
        .endpoints
        .iter()
        .filter_map(|one| Some(((&*one.dependency, &*one.operation), one.route.as_ref()?)))
        .collect();
    let routed =
        || config.subjects().filter_map(|subject| Some((*routes.get(&(subject.dependency, subject.name))?, subject)));
    let listed =
        Vec::from_iter(routed().filter(|(route, one)| one.own.effect == Effect::Write && route.when.conditions() > 0));
    let others = routed().filter(|(route, one)| one.own.effect != Effect::Write && route.when.conditions() == 0);
    let warn = |(own, subject): (&Route, Subject<'_>)| {
        let (_, write) = listed.iter().find(|(route, write)| {
            write.dependency == subject.dependency
                && route.path == own.path
                && (own.method.is_none() || route.method == own.method)
        })?;
        let message = format!(
            "a write that the `when` of `{}` misses is taken for this operation, and may be sent twice",
            write.name
        );
        Some(subject.warn(
            "write-may-be-repeated",
            &["match"],
            message,
            "give this operation the `when`, and let a write take the rest",
        ))
    };
    others.filter_map(warn).collect()
}

pub(super) fn one_timeout(config: &Config) -> Option<Warning> {
    let (dependencies, timeouts): (BTreeSet<_>, BTreeSet<_>) =
        config.subjects().map(|subject| (subject.dependency, subject.own.timeout)).unzip();
    let first = config.subjects().next().filter(|_| dependencies.len() > 1 && timeouts.len() == 1)?;
    let message =
        format!("all {} dependencies have the one timeout of {}", dependencies.len(), show(first.own.timeout));
    let mend = "give each a `timeout` a little above its own slowest healthy answers";
    Some(Warning { operations: Vec::new(), ..first.warn("one-timeout", &["timeout"], message, mend) })
}
