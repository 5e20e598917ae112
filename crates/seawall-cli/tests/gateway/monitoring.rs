//! The alerts and the dashboard, on a real Prometheus.

use std::collections::BTreeSet;
use std::process::Command;

use seawall_testbed::*;
use serde_json::Value;

use crate::*;

fn all<'a>(value: &'a Value, name: &str) -> Vec<&'a str> {
    match value {
        Value::Object(fields) => {
            fields.values().flat_map(|inner| all(inner, name)).chain(value[name].as_str()).collect()
        }
        Value::Array(items) => items.iter().flat_map(|inner| all(inner, name)).collect(),
        _ => Vec::new(),
    }
}

/// Each of Seawall's names has an underscore. Of the other words that have, a function is followed by a bracket.
fn metrics_in(expression: &str) -> Vec<String> {
    let unquoted = Vec::from_iter(expression.split('"').step_by(2)).join(" ").replace(" (", "(");
    let words = unquoted
        .split_inclusive(|letter: char| !letter.is_ascii_alphanumeric() && letter != '_')
        .filter(|word| !word.ends_with('('));
    let names = words.map(|word| word.trim_end_matches(|letter: char| !letter.is_ascii_alphanumeric()));
    names.filter(|name| name.contains('_') && !name.starts_with("group_")).map(String::from).collect()
}

#[test]
fn the_alerts_pass_their_own_tests() {
    let output =
        Command::new("promtool").args(["test", "rules"]).arg(project_file("deploy/alerts.test.yml")).output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&[output.stdout, output.stderr].concat()));
}

#[test]
fn prometheus_scrapes_a_gateway_and_has_every_metric_that_the_alerts_and_the_dashboard_use() {
    let pay = Mock::new(|seen| if seen.is_get() { reply(200) } else { Act::Drop });
    let gateway = serve(
        &pay,
        "operations: {read: {match: GET /x, fallback: {lastKnown: 1h}, rateLimits: [{limit: 1, per: 1h}]}}",
    );
    assert_eq!([(); 2].map(|()| gateway.get("/pay/x").send().status), [200, 429]);
    lose_write(&gateway, "acme", "k");
    let prometheus = Prometheus::scraping(gateway.admin_address, &project_file("deploy/alerts.yml"));
    until("the open case's alert is on its way", || {
        all(&prometheus.get("alerts"), "runbook_url").contains(&"docs/runbooks/unknown-outcome.md")
    });

    let (rules, dashboard) = (
        prometheus.get("rules"),
        std::fs::read_to_string(project_file("deploy/grafana.json")).unwrap().parse().unwrap(),
    );
    let mut used = BTreeSet::new();
    for expression in [all(&rules, "query"), all(&dashboard, "expr")].concat() {
        let expression =
            expression.replace("$job", ".*").replace("$dependency", ".*").replace("$__rate_interval", "1m");
        prometheus.query(&expression);
        used.extend(metrics_in(&expression));
    }
    assert!(used.len() > 20, "{used:?}");
    assert_eq!(Vec::from_iter(used.iter().filter(|name| prometheus.query(name).is_empty())), [""; 0]);
    let groups = rules["groups"].as_array().unwrap().iter();
    let each_rule = groups.flat_map(|group| group["rules"].as_array().unwrap());
    let runbooks = BTreeSet::from_iter(each_rule.map(|rule| rule["annotations"]["runbook_url"].as_str().unwrap()));
    assert!(runbooks.len() == 5 && runbooks.iter().all(|runbook| project_file(runbook).is_file()), "{runbooks:?}");
}
