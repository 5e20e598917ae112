//! Each operation's settings as they are in force, and where each came from. Values are taken from the typed settings, one
//! by one, so that nothing is shown which is not named here. No secret is.

use std::collections::HashMap;
use std::time::Duration;

use seawall::*;

use crate::{Config, Endpoint, KeyPlace, Matcher, show_duration};

/// One operation's settings.
#[derive(Clone, Debug)]
pub struct Explained {
    /// Its dependency's name.
    pub dependency: String,
    /// Its own.
    pub operation: String,
    /// Its settings, in the order of the manual.
    pub settings: Vec<Setting>,
}

/// One key.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Setting {
    /// As in `retry.maxAttempts`.
    pub key: &'static str,
    /// Its value, or for a secret only that there is one.
    pub value: String,
    /// As in `defaults, line 4, from ${TRIES}`, or `built in`.
    pub origin: String,
}

type Values = Vec<(&'static str, String)>;

fn or_none(duration: Option<Duration>) -> String {
    duration.map_or("none".to_owned(), show_duration)
}

/// The origin of a key that the file does not have.
fn unwritten(key: &str) -> &'static str {
    if key == "deadline" || key.ends_with("slowCallDurationThreshold") { "follows the timeout" } else { "built in" }
}

/// What it looks at. The values that it expects could be secrets.
fn tested(matcher: &Matcher) -> String {
    let statuses = matcher.status.iter().map(|range| match range.start() == range.end() {
        true => format!("status {}", range.start()),
        false => format!("status {} to {}", range.start(), range.end()),
    });
    let headers = matcher.headers.iter().map(|(name, _)| format!("header {name}"));
    let fields = matcher.json.iter().map(|(pointer, _)| format!("json {pointer}"));
    let text = matcher.contains.iter().map(|_| "a text in the body".to_owned());
    Vec::from_iter(statuses.chain(headers).chain(fields).chain(text)).join(", ")
}

fn connection(endpoint: &Endpoint) -> Values {
    // A path can hold a token.
    let url = format!(
        "{}{}",
        endpoint.url.origin().ascii_serialization(),
        if endpoint.url.path() == "/" { "" } else { "/…" }
    );
    let headers = Vec::from_iter(endpoint.headers.keys().map(|name| format!("{name}: (hidden)"))).join(", ");
    let key = match &endpoint.key {
        KeyPlace::Header(name) => format!("header {name}"),
        KeyPlace::Json(pointer) => format!("json {pointer}"),
        KeyPlace::Form(field) => format!("form {field}"),
    };
    let (transport, set) = (&endpoint.transport, |is_set: bool| is_set.then(|| "set (hidden)".to_owned()));
    let values = [
        ("url", Some(url)),
        (
            "match",
            endpoint
                .route
                .as_ref()
                .map(|route| format!("{} {}", route.method.as_ref().map_or("*", |method| method.as_str()), route.path)),
        ),
        ("when", endpoint.route.as_ref().filter(|route| route.when.conditions() > 0).map(|route| tested(&route.when))),
        ("headers", Some(headers).filter(|headers| !headers.is_empty())),
        ("auth", set(endpoint.oauth2.is_some())),
        ("tls", set(transport.roots.is_some() || transport.identity.is_some())),
        ("proxy", transport.proxy.as_ref().map(|proxy| proxy.url.origin().ascii_serialization())),
        ("key", Some(key)),
        ("answers", (!endpoint.answers.is_empty()).then(|| format!("{} rules", endpoint.answers.len()))),
        ("maxBodySize", Some(format!("{} bytes", endpoint.max_body_size))),
        ("connectTimeout", Some(show_duration(transport.connect_timeout))),
        ("idleTimeout", endpoint.idle_timeout.map(show_duration)),
    ];
    values.into_iter().filter_map(|(key, value)| Some((key, value?))).collect()
}

fn calls(policy: &OperationPolicy) -> Values {
    let retry = policy.retry;
    let fallback = match policy.fallback {
        Some(Fallback::LastKnown(age)) => format!("lastKnown {}", show_duration(age)),
        Some(Fallback::SourceOfTruth) => "source-of-truth".to_owned(),
        None => "none".to_owned(),
    };
    let mut values = vec![
        ("effect", policy.effect.as_str().to_owned()),
        ("timeout", show_duration(policy.timeout)),
        ("deadline", show_duration(policy.deadline())),
        ("retry.maxAttempts", retry.max_attempts.to_string()),
        ("retry.initialDelay", show_duration(retry.initial_delay)),
        ("retry.maxDelay", show_duration(retry.max_delay)),
        ("retry.jitter", retry.jitter.to_string()),
        (
            "retry.budget",
            retry.budget.map_or("false".to_owned(), |budget| {
                format!("{}%, at least {} a second", budget.percent, budget.min_per_second)
            }),
        ),
    ];
    if policy.effect == Effect::Read {
        let hedge = policy.hedge.map_or("none".to_owned(), |hedge| match hedge {
            Hedge::After(wait) => format!("after {}", show_duration(wait)),
            Hedge::Percentile(percent) => format!("after p{percent}"),
        });
        values.extend([("hedge", hedge), ("critical", policy.critical.to_string()), ("fallback", fallback)]);
    }
    values
}

fn circuit(breaker: Option<BreakerPolicy>) -> Values {
    let Some(breaker) = breaker else { return vec![("circuitBreaker", "false".to_owned())] };
    let window = match breaker.window {
        Window::Count(tries) => tries.to_string(),
        Window::Time(time) => show_duration(time),
    };
    vec![
        ("circuitBreaker.failureRateThreshold", breaker.failure_rate.to_string()),
        ("circuitBreaker.slowCallRateThreshold", breaker.slow_call_rate.to_string()),
        ("circuitBreaker.minimumCalls", breaker.minimum_calls.to_string()),
        ("circuitBreaker.window", window),
        ("circuitBreaker.openStateDuration", show_duration(breaker.open_for)),
        ("circuitBreaker.permittedHalfOpenCalls", breaker.trial_calls.to_string()),
    ]
}

fn bulkhead(policy: BulkheadPolicy) -> Values {
    vec![
        ("bulkhead.maxConcurrentCalls", policy.max_concurrent.to_string()),
        ("bulkhead.adaptive", policy.adaptive.to_string()),
        ("bulkhead.queueSize", policy.queue_size.to_string()),
        ("bulkhead.maxWaitDuration", policy.max_wait.map_or("the deadline".to_owned(), show_duration)),
    ]
}

fn rate_limits(limits: &[RateLimit]) -> Values {
    let by = |limit: &RateLimit| {
        String::from_iter(limit.by.iter().map(|dimension| format!(" by {dimension:?}").to_lowercase()))
    };
    limits
        .iter()
        .map(|limit| ("rateLimits", format!("{} per {}{}", limit.limit, show_duration(limit.per), by(limit))))
        .collect()
}

fn writes(write: &WritePolicy, endpoint: Option<&Endpoint>) -> Values {
    let mut values = vec![
        ("requiresExternalIdempotency", write.requires_key.to_string()),
        ("requiresReconciliationOnTimeout", write.requires_reconciliation.to_string()),
        ("dedupeWindow", or_none(write.dedupe_window)),
        ("settleTime", show_duration(write.settle_time)),
        ("reconcile", format!("{:?}", write.reconcile).to_lowercase()),
    ];
    if let Some(lookup) = endpoint.and_then(|endpoint| endpoint.lookup.as_ref()) {
        values.extend([
            ("reconcile.lookup", format!("{} /…", lookup.method)),
            ("reconcile.applied", tested(&lookup.applied)),
        ]);
        values.push(("reconcile.notApplied", lookup.not_applied.as_ref().map_or("none".to_owned(), tested)));
    }
    values.extend([
        ("reconcile.giveUpAfter", show_duration(write.give_up_after)),
        ("async", write.may_queue.to_string()),
        ("deliverWithin", show_duration(write.deliver_within)),
        ("retention", show_duration(write.retention)),
        ("storeResponse", write.store_response.to_string()),
        ("maxStoredResponse", format!("{} bytes", write.max_stored_response)),
    ]);
    values.extend(endpoint.map(|endpoint| {
        let listed = endpoint
            .scope_headers
            .as_ref()
            .map(|names| Vec::from_iter(names.iter().map(|name| name.as_str())).join(", "));
        ("scopeHeaders", listed.unwrap_or("authorization, cookie and others named like a secret".to_owned()))
    }));
    values
}

impl Config {
    /// Every operation of every dependency, and the service's own endpoints.
    pub fn explain(&self) -> Vec<Explained> {
        let endpoints: HashMap<_, _> =
            self.endpoints.iter().map(|endpoint| ((&endpoint.dependency, &endpoint.operation), endpoint)).collect();
        let operations = self
            .policy
            .dependencies
            .iter()
            .flat_map(|(dependency, policy)| policy.operations.keys().map(move |name| (dependency, name)));
        let explained = |(dependency, name): (&String, &String)| {
            let settings = self.settings(dependency, name, endpoints.get(&(dependency, name)).copied());
            Explained { dependency: dependency.clone(), operation: name.clone(), settings }
        };
        operations.map(explained).collect()
    }

    fn settings(&self, dependency: &str, name: &str, endpoint: Option<&Endpoint>) -> Vec<Setting> {
        let Some((shared, own)) =
            self.policy.dependencies.get(dependency).and_then(|shared| Some((shared, shared.operations.get(name)?)))
        else {
            return Vec::new();
        };
        let (layers, mut settings) = (self.layers(dependency, name), Vec::new());
        let mut add = |layers: &[(&str, String)], values: Values| {
            settings.extend(values.into_iter().map(|(key, value)| Setting {
                key,
                origin: self.written.origin(layers, key).unwrap_or_else(|| unwritten(key).to_owned()),
                value,
            }));
        };
        if dependency == ENDPOINTS {
            add(&layers, vec![("target", show_duration(own.timeout))]);
        } else {
            add(&layers, endpoint.map(connection).unwrap_or_default());
            add(&layers, calls(own));
            let breaker = shared.breaker_of(own);
            add(&layers, circuit(breaker));
            add(
                &layers,
                breaker
                    .map(|_| ("circuitBreaker.slowCallDurationThreshold", show_duration(own.slow_after())))
                    .into_iter()
                    .collect(),
            );
        }
        match own.bulkhead.as_ref().unwrap_or(&shared.bulkhead) {
            BulkheadChoice::Own(policy) => add(&layers, bulkhead(*policy)),
            BulkheadChoice::Named(named) => {
                add(&layers, vec![("bulkhead", named.clone())]);
                let values = self.policy.bulkheads.get(named).copied().map(bulkhead).unwrap_or_default();
                add(&[("bulkheads", format!(".resilience.bulkheads.{named}"))], values);
            }
        }
        add(&layers[1..], rate_limits(&shared.rate_limits));
        add(&layers, rate_limits(&own.rate_limits));
        if own.effect == Effect::Write {
            add(&layers, writes(&own.write, endpoint));
        }
        settings
    }
}
