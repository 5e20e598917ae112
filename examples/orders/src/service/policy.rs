//! The policy file, with the sections that the flags add to it.

use std::collections::BTreeSet;
use std::path::Path;

use seawall_config::{Config, Purpose, Tenants};

use crate::{Error, STAND_IN, Settings};

const BUILT_IN: &str = include_str!("../../policy.yaml");

/// A start that the search does not show is sent again. That is safe here: a second instance would meet the first one's keys.
const CAMUNDA: &str = "camunda:
  url: ${CAMUNDA}
  settleTime: ${SETTLE_TIME:-30s}
  operations: {start: {reconcile: {notApplied: {json: {/items: []}}}}}";

pub fn load(settings: &Settings, partners: &str) -> Result<Config, Error> {
    let servers = &settings.servers;
    let camunda = servers.camunda.as_deref().map(|url| if url == STAND_IN { partners } else { url });
    // A dead node's partitions move on after 6 s, and not after the usual 45.
    let kafka = "kafka: {brokers: '${KAFKA}', properties: {session.timeout.ms: 6000, heartbeat.interval.ms: 1000}}";
    let flags = [
        ("KAFKA", servers.kafka.as_deref(), kafka),
        ("TOPIC", servers.kafka.as_ref().map(|_| settings.topic.as_str()), "outbox: {order: {kafka: '${TOPIC}'}}"),
        ("REDIS", servers.redis.as_deref(), "redis: {url: '${REDIS}'}"),
        ("CAMUNDA", camunda, CAMUNDA),
        ("PARTNERS_URL", Some(partners.trim_end_matches('/')), ""),
    ];
    let variable = |name: &str| match flags.iter().find(|(flag, ..)| *flag == name) {
        Some((_, Some(value), _)) => Some(value.to_string()),
        _ => std::env::var(name).ok(),
    };
    let sections = Vec::from_iter(flags.iter().filter_map(|(_, value, section)| value.and(Some(*section))));
    let text = settings.policy.as_deref().map(seawall_config::read_policy).transpose()?.unwrap_or(BUILT_IN.to_owned());
    let path = settings.policy.as_deref().unwrap_or(Path::new("policy.yaml"));
    let config = Config::parse(&format!("{text}\n{}\n", sections.join("\n")), path, Purpose::General, &variable)?;
    let has_known_token =
        |client: &seawall_config::Client| secrecy::ExposeSecret::expose_secret(&client.token) == client.name;
    match config.gateway.clients.iter().find(|client| has_known_token(client)) {
        Some(client) if !settings.listen.ip().is_loopback() => Err(format!(
            "{} can be reached from other machines, and the token of {} is its name; set another",
            settings.listen, client.name
        )
        .into()),
        _ => Ok(config),
    }
}

/// The one tenant that a user works for.
pub fn tenant_of(client: &seawall_config::Client) -> Option<&str> {
    match &client.tenants {
        Tenants::Only(tenants) if tenants.len() == 1 => tenants.first().map(String::as_str),
        _ => None,
    }
}

pub fn tenants(config: &Config) -> BTreeSet<&str> {
    config.gateway.clients.iter().filter_map(tenant_of).collect()
}
