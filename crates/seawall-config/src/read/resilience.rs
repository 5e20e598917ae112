//! Reads the keys that the engine acts on. Each layer of the file overrides the one above it, key by key.

use std::time::Duration;

use seawall::*;

use super::{DAY, MILLISECOND};
use crate::field::{Field, TEN_YEARS, Table, suggest};

const MILLION: u32 = 1_000_000;

/// The engine's settings as they stand after some layers.
#[derive(Clone)]
pub(super) struct Resilience {
    pub operation: OperationPolicy,
    breaker: BreakerPolicy,
    breaker_is_on: bool,
    bulkhead: BulkheadDraft,
    named_bulkhead: Option<String>,
    pub rate_limits: Vec<RateLimit>,
}

impl Default for Resilience {
    fn default() -> Self {
        Self {
            operation: OperationPolicy::new(Effect::Write),
            breaker: BreakerPolicy::default(),
            breaker_is_on: true,
            bulkhead: BulkheadDraft::default(),
            named_bulkhead: None,
            rate_limits: Vec::new(),
        }
    }
}

impl Resilience {
    pub fn breaker(&self) -> Option<BreakerPolicy> {
        self.breaker_is_on.then_some(self.breaker)
    }

    pub fn bulkhead(&self) -> BulkheadChoice {
        self.named_bulkhead.clone().map_or(BulkheadChoice::Own(self.bulkhead.policy()), BulkheadChoice::Named)
    }

    pub fn apply(&mut self, table: &mut Table<'_>, named_bulkheads: &[&str]) {
        let OperationPolicy { timeout, deadline, critical, fallback, retry, hedge, write, .. } = &mut self.operation;
        table.set("timeout", timeout, |field| field.duration(MILLISECOND..=DAY));
        table.set("deadline", deadline, |field| field.duration(MILLISECOND..=DAY * 3));
        table.set("critical", critical, Field::boolean);
        table.set("fallback", fallback, read_fallback);
        table.get("retry").inspect(|&field| apply_retry(field, retry));
        table.set("hedge", hedge, read_hedge);
        apply_write(table, write);
        table.get("circuitBreaker").inspect(|&field| self.apply_breaker(field));
        self.apply_limits(table, named_bulkheads);
    }

    pub fn apply_limits(&mut self, table: &mut Table<'_>, named_bulkheads: &[&str]) {
        table.get("bulkhead").inspect(|&field| self.apply_bulkhead(field, named_bulkheads));
        table.set("rateLimits", &mut self.rate_limits, |field| {
            Some(Vec::from_iter(field.items().into_iter().filter_map(rate_limit)))
        });
    }

    fn apply_breaker(&mut self, field: Field<'_>) {
        self.breaker_is_on = !field.is_scalar() || field.boolean().unwrap_or(true);
        if field.is_scalar() {
            return;
        }
        let breaker = &mut self.breaker;
        field.table(|table| {
            table.set("failureRateThreshold", &mut breaker.failure_rate, |field| field.percentage(1.0..=100.0));
            table.set("slowCallRateThreshold", &mut breaker.slow_call_rate, |field| field.percentage(1.0..=100.0));
            table.set("slowCallDurationThreshold", &mut self.operation.slow_after, |field| {
                field.duration(MILLISECOND..=DAY)
            });
            table.set("minimumCalls", &mut breaker.minimum_calls, |field| field.integer(1..=MILLION));
            table.set("window", &mut breaker.window, |field| {
                match field.text("a count or a duration")?.trim().parse::<f64>() {
                    Ok(_) => field.integer(1..=MILLION).map(Window::Count),
                    Err(_) => field.duration(MILLISECOND * 100..=DAY).map(Window::Time),
                }
            });
            table.set("openStateDuration", &mut breaker.open_for, |field| field.duration(MILLISECOND..=DAY));
            table.set("permittedHalfOpenCalls", &mut breaker.trial_calls, |field| field.integer(1..=MILLION));
        });
    }

    fn apply_bulkhead(&mut self, field: Field<'_>, named: &[&str]) {
        if !field.is_scalar() {
            self.named_bulkhead = None;
            return self.bulkhead.apply(field);
        }
        self.named_bulkhead = field.text("a name").and_then(|name| match named.contains(&name.as_str()) {
            true => Some(name),
            false if named.is_empty() || name == "false" => {
                field.refuse("not a named bulkhead", "{maxConcurrentCalls: 25}, or a name from `resilience.bulkheads`")
            }
            false => field.complain(format!("there is no bulkhead named `{name}`"), suggest(&name, named)),
        });
    }
}

#[derive(Clone, Copy, Default)]
pub(super) struct BulkheadDraft {
    max_concurrent: Option<u32>,
    queue_size: Option<u32>,
    max_wait: Option<Duration>,
    adaptive: bool,
}

impl BulkheadDraft {
    pub fn apply(&mut self, field: Field<'_>) {
        field.table(|table| {
            if let (Some(_), Some(second)) = (table.get("maxConcurrentCalls"), table.get("maxConcurrent")) {
                second.complain_of_key("`maxConcurrent` is a duplicate of `maxConcurrentCalls`", "keep one of the two");
            }
            for key in ["maxConcurrentCalls", "maxConcurrent"] {
                table.set(key, &mut self.max_concurrent, |field| field.integer(1..=MILLION));
            }
            table.set("queueSize", &mut self.queue_size, |field| field.integer(0..=MILLION));
            table.set("maxWaitDuration", &mut self.max_wait, |field| field.duration(Duration::ZERO..=DAY));
            table.set("adaptive", &mut self.adaptive, Field::boolean);
        });
    }

    pub fn policy(self) -> BulkheadPolicy {
        let max_concurrent = self.max_concurrent.unwrap_or(BulkheadPolicy::default().max_concurrent);
        // A wait with no queue would mean nothing, and a queue must have a bound.
        let implied_queue = if self.max_wait.is_some_and(|wait| !wait.is_zero()) { max_concurrent } else { 0 };
        BulkheadPolicy {
            max_concurrent,
            queue_size: self.queue_size.unwrap_or(implied_queue),
            max_wait: self.max_wait,
            adaptive: self.adaptive,
        }
    }
}

fn apply_retry(field: Field<'_>, retry: &mut RetryPolicy) {
    if field.is_scalar() {
        field.refuse::<()>("a mapping is expected", "{maxAttempts: 3}, or {maxAttempts: 1} for no retries");
        return;
    }
    field.table(|table| {
        table.set("maxAttempts", &mut retry.max_attempts, |field| field.integer(1..=100));
        table.set("initialDelay", &mut retry.initial_delay, |field| field.duration(Duration::ZERO..=DAY));
        table.set("maxDelay", &mut retry.max_delay, |field| field.duration(Duration::ZERO..=DAY));
        table.set("jitter", &mut retry.jitter, Field::boolean);
        let mut budget = retry.budget.unwrap_or_default();
        table.set("budget", &mut retry.budget, |field| {
            if field.is_scalar() {
                return field.boolean().map(|is_on| is_on.then_some(budget));
            }
            field.table(|table| {
                table.set("percent", &mut budget.percent, |field| field.percentage(0.0..=100.0));
                table.set("minPerSecond", &mut budget.min_per_second, |field| field.number(0.0..=MILLION.into()));
            });
            Some(Some(budget))
        });
    });
}

fn apply_write(table: &mut Table<'_>, write: &mut WritePolicy) {
    table.set("requiresExternalIdempotency", &mut write.requires_key, Field::boolean);
    table.set("requiresReconciliationOnTimeout", &mut write.requires_reconciliation, Field::boolean);
    table.set("dedupeWindow", &mut write.dedupe_window, |field| {
        unless_off(field, |field| field.duration(MILLISECOND..=TEN_YEARS))
    });
    table.set("settleTime", &mut write.settle_time, |field| field.duration(Duration::ZERO..=DAY * 30));
    table.set("retention", &mut write.retention, |field| field.duration(MILLISECOND..=TEN_YEARS));
    table.set("storeResponse", &mut write.store_response, Field::boolean);
    table.set("maxStoredResponse", &mut write.max_stored_response, Field::size);
    table.set("async", &mut write.may_queue, Field::boolean);
    table.set("deliverWithin", &mut write.deliver_within, |field| field.duration(MILLISECOND..=DAY * 365));
}

/// Lets a layer take back what it inherits, with `none` or `false`.
pub(super) fn unless_off<'a, T>(field: Field<'a>, read: impl FnOnce(Field<'a>) -> Option<T>) -> Option<Option<T>> {
    if field.is_scalar() && matches!(field.text("a value")?.to_ascii_lowercase().as_str(), "none" | "false") {
        return Some(None);
    }
    read(field).map(Some)
}

pub(super) fn read_fallback(field: Field<'_>) -> Option<Option<Fallback>> {
    unless_off(field, |field| {
        if field.is_scalar() {
            let cache = |text: &str| (text == "source-of-truth").then_some(Fallback::SourceOfTruth);
            return field
                .parsed("{lastKnown: 10m}, source-of-truth or none", |text| cache(text).ok_or("not a fallback"));
        }
        field
            .table(|table| table.require("lastKnown", "10m")?.duration(MILLISECOND..=DAY * 365))
            .map(Fallback::LastKnown)
    })
}

pub(super) fn read_hedge(field: Field<'_>) -> Option<Option<Hedge>> {
    unless_off(field, |field| {
        if field.is_scalar() {
            return field.refuse("a mapping is expected", "{after: 50ms}, {after: p95} or none");
        }
        field.table(|table| {
            let after = table.require("after", "50ms")?;
            // An ISO 8601 duration begins with a P too.
            let text = after.text("a duration or a percentile")?;
            match text.trim().strip_prefix(['p', 'P']).and_then(|percent| percent.parse().ok()) {
                None => after.duration(MILLISECOND..=DAY).map(Hedge::After),
                Some(percent) if (50.0..=99.9).contains(&percent) => Some(Hedge::Percentile(percent)),
                Some(_) => after.refuse("not a usable percentile", "p95, or another from p50 to p99.9"),
            }
        })
    })
}

fn rate_limit(field: Field<'_>) -> Option<RateLimit> {
    const DIMENSIONS: [(&str, Dimension); 6] = [
        ("tenant", Dimension::Tenant),
        ("operation", Dimension::Operation),
        ("client", Dimension::Client),
        ("role", Dimension::Role),
        ("actor", Dimension::Actor),
        ("entity", Dimension::Entity),
    ];
    field.table(|table| {
        let limit = table.require("limit", "600").and_then(|field| field.integer(1..=1000 * MILLION));
        let per = table.require("per", "1m").and_then(|field| field.duration(MILLISECOND..=DAY * 366));
        let by = table.get("by").map(Field::items).unwrap_or_default();
        let by = by.into_iter().filter_map(|item| item.one_of(&DIMENSIONS)).collect();
        Some(RateLimit { limit: limit?, per: per?, by })
    })
}
