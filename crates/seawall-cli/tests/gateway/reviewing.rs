//! `seawall check` as a reviewer.

use seawall_testbed::*;
use serde_json::{Value, json};

use crate::BINARY;

/// Checks files that are `a.yaml`, `b.yaml` and so on.
fn check(flags: &[&str], files: &[&str]) -> Ran {
    let (place, names) = (Workplace::new(BINARY, ""), ["a.yaml", "b.yaml", "c.yaml"]);
    for (name, text) in names.iter().zip(files) {
        place.write(name, text);
    }
    place.run(&[&["check"], flags, &names[..files.len()]].concat().join(" "))
}

fn files(texts: &[&str]) -> Value {
    check(&["--json"], texts).printed.parse::<Value>().unwrap()["files"].take()
}

fn warned(file: &Value) -> String {
    let each = file["warnings"].as_array().unwrap().iter();
    Vec::from_iter(each.map(|warning| format!("{} {}", warning["line"], warning["code"].as_str().unwrap()))).join(", ")
}

/// The settings begin on line 4, one to a line.
fn pay(settings: &str) -> String {
    format!("resilience:\n  dependencies:\n    pay:\n      {}\n", settings.replace("; ", "\n      "))
}

#[test]
fn each_mistake_is_named_at_its_line_and_its_near_miss_is_not() {
    let write = |settings: &str| format!("operations:;   charge: {{match: POST /c, {settings}}}");
    let one_endpoint = |charge: &str, read: &str| {
        format!(
            "url: http://127.0.0.1:1; {};   read: {{match: POST /c, effect: read, {read}}}",
            write(&format!("reconcile: manual, {charge}"))
        )
    };
    for (settings, expected) in [
        ("timeout: 3s".to_owned(), ""),
        ("timeout: 3s; deadline: 6200ms".into(), ""),
        ("timeout: 3s; deadline: 6s".into(), "5 retries-beyond-deadline"),
        ("timeout: 1s; retry: {maxAttempts: 5}".into(), "5 retries-beyond-deadline"),
        ("timeout: 3s; deadline: 2s".into(), "5 timeout-beyond-deadline"),
        (write("timeout: 3s, deadline: 2s, reconcile: manual"), ""),
        ("timeout: 1s; circuitBreaker: {slowCallDurationThreshold: 2s}".into(), "5 slow-beyond-timeout"),
        ("timeout: 1s; circuitBreaker: {slowCallDurationThreshold: 999ms}".into(), ""),
        ("circuitBreaker: false".into(), "4 no-breaker"),
        ("circuitBreaker: {window: 10s, minimumCalls: 101}".into(), "4 breaker-cannot-trip"),
        ("circuitBreaker: {window: 10s, minimumCalls: 100}".into(), ""),
        ("rateLimits: [{limit: 2, per: 1m}]; circuitBreaker: {window: 1m}".into(), "5 breaker-cannot-trip"),
        ("rateLimits: [{limit: 2, per: 1m, by: [tenant]}]; circuitBreaker: {window: 1m}".into(), ""),
        ("retry:;   jitter: false".into(), "5 no-jitter"),
        ("retry: {jitter: false, budget: false, maxAttempts: 1}".into(), ""),
        ("retry:;   initialDelay: 0s;   budget: false".into(), "5 no-backoff, 6 no-retry-budget"),
        ("timeout: 1s; hedge: {after: 1s}".into(), "5 hedge-never-starts"),
        (format!("bulkhead: {{queueSize: 5}}; {}", write("reconcile: manual")), "4 queue-before-write"),
        ("bulkhead: {queueSize: 5}; operations: {read: {match: GET /x}}".into(), ""),
        (write(""), "5 unreconciled-write"),
        (write("reconcile: resend"), "5 unreconciled-write"),
        (write("reconcile: resend, dedupeWindow: 1h"), ""),
        (write("requiresReconciliationOnTimeout: false"), ""),
        (one_endpoint("when: {json: {/name: Pay}}", ""), "7 write-may-be-repeated"),
        (one_endpoint("", "when: {json: {/name: Orders}}"), ""),
    ] {
        let file = &files(&[&pay(&settings)])[0];
        assert_eq!((warned(file).as_str(), &file["errors"]), (expected, &json!([])), "{settings}");
    }
    let two = "resilience:\n  bulkheads:\n    b: {queueSize: 1}\n  defaults: {timeout: 2s, retry: {jitter: false}}\n  dependencies: {crm: {}, pay: {bulkhead: b}}";
    let file = &files(&[two])[0];
    assert_eq!(warned(file), "3 queue-before-write, 4 one-timeout, 4 no-jitter");
    assert_eq!(file["warnings"][2]["operations"], json!(["crm._read", "crm._write", "pay._read", "pay._write"]));
}

#[test]
fn a_chain_shows_multiplied_retries_and_calls_that_outlast_their_caller() {
    let chain = files(&[&pay("timeout: 8s"), &pay("timeout: 2s"), &pay("timeout: 1s; retry: {maxAttempts: 2}")]);
    assert_eq!(
        [0, 1, 2].map(|file| warned(&chain[file])),
        ["", "3 multiplied-retries", "4 outlasts-caller, 5 multiplied-retries"]
    );
    assert!(chain[2]["warnings"][1]["message"].as_str().unwrap().contains("up to 18"));
    let outer = policy("b: {timeout: 4s, retry: {maxAttempts: 1}}\nother: {timeout: 1s}");
    assert_eq!(warned(&files(&[&outer, &pay("timeout: 1s")])[1]), "");
}

#[test]
fn warnings_fail_only_a_strict_check_and_errors_fail_any() {
    let [clean, warned, bad] = ["timeout: 1s", "circuitBreaker: false", "timeout: 1"].map(pay);
    let statuses = |flags| [&clean, &warned, &bad].map(|file| check(flags, &[file]).status);
    assert_eq!([statuses(&[]), statuses(&["--strict"]), statuses(&["--json"])], [[0, 0, 1], [0, 1, 1], [0, 0, 1]]);
    assert!(check(&[], &[&warned]).printed.contains("a.yaml:4: warning: without a breaker"));
    assert_eq!(files(&[&bad, &clean])[0]["errors"][0]["line"], 4);
}

#[test]
fn the_worst_case_is_what_a_gateway_does() {
    let down = Mock::new(|_| reply(503));
    let settings = "timeout: 1s, deadline: 2900ms, retry: {maxAttempts: 9, initialDelay: 300ms, jitter: false}";
    let cost = &files(&[&pay(&format!("{{{settings}}}"))])[0]["operations"][0];
    assert_eq!(
        [&cost["longestWaitMs"], &cost["mostTries"], &cost["amplification"]],
        [&json!(2900), &json!(4), &json!(1.1)]
    );
    crate::serve(&down, settings).get("/pay/x").send();
    assert_eq!(down.seen().len(), 4);
    let single = &files(&[&pay("timeout: 1s; retry: {maxAttempts: 1}; bulkhead: {maxWaitDuration: 500ms}")])[0];
    assert_eq!(single["operations"][0]["longestWaitMs"], 1500);
}
