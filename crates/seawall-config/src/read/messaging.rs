//! Reads `outbox`, `kafka` and `redis`, and gives Kafka and Redis a policy if the file has none for them.

use std::time::Duration;

use http::uri::PathAndQuery;
use seawall::event::WEBHOOK;
use seawall::*;
use secrecy::SecretString;

use super::rules::method_and_path;
use crate::field::{Field, Table, suggest};
use crate::{CAMUNDA, Config, Destination, KAFKA, OTHER_READS, REDIS, REDIS_OPERATION};

pub(super) struct Sections<'a> {
    outbox: Option<Field<'a>>,
    kafka: Option<Field<'a>>,
    redis: Option<Field<'a>>,
    camunda: Option<Field<'a>>,
    webhook: Option<Field<'a>>,
}

impl<'a> Sections<'a> {
    pub fn of(file: &mut Table<'a>) -> Self {
        Self {
            outbox: file.get("outbox"),
            kafka: file.get(KAFKA),
            redis: file.get(REDIS),
            camunda: file.get(CAMUNDA),
            webhook: file.get("webhook"),
        }
    }

    pub fn is_empty(&self) -> bool {
        self.outbox.or(self.kafka).or(self.redis).or(self.camunda).is_none()
    }

    pub fn dependencies_without_url(&self) -> Vec<&'static str> {
        [self.kafka.map(|_| KAFKA), self.redis.map(|_| REDIS)].into_iter().flatten().collect()
    }

    pub fn read(self, config: &mut Config) {
        self.camunda.inspect(|&section| super::camunda::section(section, config));
        config.kafka = self.kafka.map(|field| field.table(super::kafka::section));
        config.redis = self.redis.and_then(|field| field.table(redis_url));
        if config.redis.is_some() {
            config.policy.dependencies.entry(REDIS.to_owned()).or_insert_with(redis_policy);
        }
        let webhook = self.webhook.and_then(|field| http_destination(field, config));
        config.outbox.extend(webhook.map(|destination| (WEBHOOK.to_owned(), destination)));
        for entry in self.outbox.map(Field::entries).unwrap_or_default() {
            if entry.key == WEBHOOK {
                entry.complain_of_key(
                    format!("`{WEBHOOK}` is the kind of Seawall's own events"),
                    "route them with `webhook: POST /DEPENDENCY/PATH`",
                );
            }
            let Some(destination) = destination(entry, config) else { continue };
            if matches!(destination, Destination::Kafka(_)) {
                add_kafka_operation(entry.key, &mut config.policy);
            }
            config.outbox.insert(entry.key.to_owned(), destination);
        }
    }
}

fn quick_to_recover() -> BreakerPolicy {
    BreakerPolicy { open_for: Duration::from_secs(2), ..Default::default() }
}

fn roomy() -> BulkheadChoice {
    BulkheadChoice::Own(BulkheadPolicy { max_concurrent: 2000, ..Default::default() })
}

fn redis_policy() -> DependencyPolicy {
    let mut call = OperationPolicy { timeout: Duration::from_millis(100), ..OperationPolicy::new(Effect::Read) };
    call.retry.max_attempts = 1;
    let operations = [(REDIS_OPERATION.to_owned(), call)].into();
    DependencyPolicy { breaker: Some(quick_to_recover()), bulkhead: roomy(), operations, ..Default::default() }
}

/// Each kind has its own circuit and bulkhead, so that one missing topic stops no other. The relay does the retrying.
fn add_kafka_operation(kind: &str, policy: &mut Policy) {
    let usual = || DependencyPolicy { breaker: Some(quick_to_recover()), bulkhead: roomy(), ..Default::default() };
    let kafka = policy.dependencies.entry(KAFKA.to_owned()).or_insert_with(usual);
    let mut publish = OperationPolicy::new(Effect::Idempotent);
    publish.timeout = kafka.operations.get(OTHER_READS).map_or(publish.timeout, |declared| declared.timeout);
    publish.retry.max_attempts = 1;
    (publish.breaker, publish.bulkhead) =
        (kafka.breaker.map_or(BreakerChoice::Off, BreakerChoice::Own), Some(kafka.bulkhead.clone()));
    kafka.operations.entry(kind.to_owned()).or_insert(publish);
}

fn destination(entry: Field<'_>, config: &Config) -> Option<Destination> {
    let wanted = "{kafka: TOPIC} or {http: POST /DEPENDENCY/PATH}";
    if entry.is_scalar() {
        return entry.refuse("a mapping is expected", wanted);
    }
    entry.table(|table| match (table.get("kafka"), table.get("http")) {
        (Some(topic), None) if config.kafka.is_none() => {
            topic.complain("there is no `kafka` section", "add `kafka: {brokers: \"HOST:9092\"}`")
        }
        (Some(topic), None) => topic.parsed("up to 249 letters, digits, dots, - and _", |name| {
            let is_legal = (1..=249).contains(&name.len())
                && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"._-".contains(&byte));
            is_legal.then(|| Destination::Kafka(name.to_owned())).ok_or("not a topic's name")
        }),
        (None, Some(route)) => http_destination(route, config),
        _ => entry.refuse("it must name exactly one destination", wanted),
    })
}

fn http_destination(field: Field<'_>, config: &Config) -> Option<Destination> {
    let (method, dependency, target) =
        field.parsed("a method, a dependency and a path, such as POST /billing/events", |text| {
            let (method, path) = method_and_path(text)?;
            let path = path
                .strip_prefix('/')
                .filter(|_| path.parse::<PathAndQuery>().is_ok() && !path.contains("/.."))
                .ok_or("not a path")?;
            let (dependency, target) = path.split_at(path.find(['/', '?']).unwrap_or(path.len()));
            Ok((method.ok_or("it needs one method")?, dependency.to_owned(), target.to_owned()))
        })?;
    let reachable = config.endpoints.iter().filter(|endpoint| endpoint.operation == OTHER_READS);
    let reachable = Vec::from_iter(reachable.map(|endpoint| endpoint.dependency.as_str()));
    if !reachable.contains(&dependency.as_str()) {
        return field
            .complain(format!("there is no dependency `{dependency}` with a `url`"), suggest(&dependency, &reachable));
    }
    Some(Destination::Http { method, dependency, target })
}

fn redis_url(table: &mut Table<'_>) -> Option<SecretString> {
    let field = table.require("url", "redis://127.0.0.1:6379")?;
    let is_whole =
        |url: url::Url| url.has_host() && url.path().trim_matches('/').bytes().all(|byte| byte.is_ascii_digit());
    match field.text("a URL")? {
        url if !url.starts_with("redis://") && !url.starts_with("rediss://") => {
            field.complain("`url` must begin with redis:// or rediss://", "write it like redis://127.0.0.1:6379")
        }
        url if url::Url::parse(&url).is_ok_and(is_whole) => Some(url.into()),
        _ => field.complain(
            "`url` cannot be read",
            "write it like redis://:PASSWORD@127.0.0.1:6379/0, with any / # or ? in the password percent-encoded",
        ),
    }
}
