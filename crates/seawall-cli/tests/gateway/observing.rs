//! Metrics and logs.

use seawall_testbed::*;
use serde_json::json;

use crate::*;

#[test]
fn every_decision_shows_in_the_metrics() {
    let pay = Mock::new(|seen| match (&*seen.target, seen.number) {
        ("/flaky", 1) | ("/stale", 4..) => reply(503),
        ("/hang", _) => Act::Hang,
        ("/lost", _) => Act::Drop,
        _ => reply(200),
    });
    let gateway = serve(
        &pay,
        "retry: {initialDelay: 1ms}, operations: {read: {match: GET /flaky}, charge: {match: POST /lost},
         stale: {match: GET /stale, fallback: {lastKnown: 1h}, rateLimits: [{limit: 2, per: 1h, by: [tenant]}]},
         hang: {match: GET /hang, timeout: 100ms, circuitBreaker: {minimumCalls: 1, openStateDuration: 1h}}}",
    );
    for path in ["flaky", "stale", "stale", "stale", "hang", "hang"] {
        gateway.get(&format!("/pay/{path}")).header("X-Tenant-Id", "a\"b").send();
    }
    (0..2).for_each(|_| drop(gateway.post("/pay/lost", "k").send()));
    gateway.await_case();
    for (series, value) in [
        (r#"external_call_total{dependency="pay",operation="read",outcome="success"}"#, 1),
        (r#"external_call_total{dependency="pay",operation="hang",outcome="circuit_open"}"#, 1),
        (r#"external_call_total{dependency="pay",operation="charge",outcome="unknown"}"#, 2),
        (r#"external_call_duration_seconds_count{dependency="pay",operation="read"}"#, 1),
        (r#"external_try_duration_seconds_count{dependency="pay",operation="read"}"#, 2),
        (r#"external_try_budget_remaining_seconds_count{dependency="pay",operation="read"}"#, 2),
        (r#"external_call_timeout_total{dependency="pay",operation="hang"}"#, 1),
        (r#"external_call_slow_total{dependency="pay",operation="hang"}"#, 1),
        (r#"retry_attempt_total{dependency="pay",operation="read",attempt="2"}"#, 1),
        (r#"retry_success_total{dependency="pay",operation="read"}"#, 1),
        (r#"retry_denied_total{dependency="pay",operation="charge",reason="unsafe"}"#, 1),
        (r#"circuit_breaker_state{dependency="pay"}"#, 0),
        (r#"circuit_breaker_transition_total{dependency="pay.hang",state="open"}"#, 1),
        (r#"circuit_breaker_trial_total{dependency="pay.hang",outcome="success"}"#, 0),
        (r#"bulkhead_rejected_total{dependency="pay"}"#, 0),
        (r#"rate_limit_rejected_total{tenant="a\"b",client="",command="pay.stale"}"#, 1),
        (r#"fallback_total{dependency="pay",operation="stale",outcome="used"}"#, 1),
        (r#"idempotency_total{dependency="pay",operation="charge",outcome="unknown"}"#, 1),
        (r#"unknown_external_outcome_total{dependency="pay",operation="charge"}"#, 1),
        (r#"fallout_created_total{category="UNKNOWN_OUTCOME",severity="high"}"#, 1),
        (r#"store_open_cases{category="UNKNOWN_OUTCOME",severity="high"}"#, 1),
    ] {
        until(series, || gateway.metric(series) == Some(value.into()));
    }
    assert!(gateway.metric(r#"circuit_breaker_open_seconds_total{dependency="pay.hang"}"#).unwrap() > 0.0);
}

#[test]
fn callers_cannot_grow_the_metrics_without_bound() {
    let gateway = serve(&Mock::new(|_| reply(200)), "rateLimits: [{limit: 1, per: 1h}]");
    let series_after = |numbers: std::ops::Range<u32>| {
        for number in numbers {
            gateway.get(&format!("/pay/{number}")).header("X-Tenant-Id", number.to_string()).send();
            gateway.get(&format!("/nobody{number}")).send();
        }
        gateway.metrics().lines().count()
    };
    assert_eq!(series_after(0..150), series_after(150..300));
}

#[test]
fn a_log_line_has_the_whole_context_and_stays_one_line_of_json() {
    let pay = Mock::new(|_| reply(500));
    let gateway = serve(&pay, "");
    let write = gateway.post("/pay/x", "k").header("X-Correlation-Id", "c\"}{").header("X-Tenant-Id", "acme");
    let answer = write.header("Seawall-Entity", b"order/Zo\xeb").send();
    let line = eventually("the call is logged", || gateway.logged("call ended").pop());
    let expected = json!({
        "level": "WARN",
        "correlation_id": "c\"}{",
        "tenant_id": "acme",
        "command_id": answer.header("seawall-attempt"),
        "business_entity_id": "order/Zoë",
        "dependency_id": "pay",
        "operation": "_write",
        "idempotency_key": "k",
        "retry_attempt": 1,
        "circuit_state": "closed",
        "failure_category": "unknown_external_outcome",
        "outcome": "unknown",
    });
    expected.as_object().unwrap().iter().for_each(|(name, value)| assert_eq!(&line[name], value, "{name}"));
    assert!(line["timeout_budget_remaining"].as_u64() > Some(0) && line["elapsed_ms"].is_u64());
}
