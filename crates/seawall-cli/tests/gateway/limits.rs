//! Breakers, bulkheads and rate limits, as callers meet them.

use std::net::TcpStream;

use seawall_testbed::*;

use crate::*;

/// Starts calls that stay in flight at `pay`.
fn hold(pay: &Mock, call: &Call, count: usize) -> Vec<TcpStream> {
    let before = pay.seen().len();
    let streams = Vec::from_iter((0..count).map(|_| call.begin().unwrap()));
    pay.await_requests(before + count);
    streams
}

fn holding(gate: &Gate) -> Mock {
    let gate = gate.clone();
    Mock::new(move |seen| if seen.target.ends_with("hold") { reply(200).after(&gate) } else { reply(200) })
}

#[test]
fn a_circuit_opens_lets_its_trials_through_and_closes() {
    let (pay, gate) = (Mock::new(|_| reply(500)), Gate::default());
    let gateway =
        serve(&pay, "circuitBreaker: {window: 30s, minimumCalls: 2, openStateDuration: 2s, permittedHalfOpenCalls: 2}");
    let call = gateway.get("/pay/x");
    assert_eq!([call.told(), call.told(), call.told()], ["500", "500", "503 CIRCUIT_OPEN"]);
    let state = || gateway.metric(r#"circuit_breaker_state{dependency="pay"}"#).unwrap();
    until("it is half-open", || state() == 2.0);
    let held = gate.clone();
    pay.play(move |_| reply(200).after(&held));
    let trials = hold(&pay, &call, 2);
    assert_eq!(call.told(), "503 CIRCUIT_OPEN");
    gate.open();
    trials.into_iter().for_each(|trial| assert_eq!(call.finish(trial).unwrap().status, 200));
    assert_eq!(state(), 0.0);
}

#[test]
fn an_operation_shares_its_dependencys_breaker_unless_it_has_its_own() {
    let pay = Mock::new(|_| reply(500));
    let gateway = serve(
        &pay,
        "circuitBreaker: {minimumCalls: 1}, operations: {shared: {match: GET /shared},
         own: {match: GET /own, circuitBreaker: {minimumCalls: 2}}, off: {match: GET /off, circuitBreaker: false}}",
    );
    let told = ["other", "shared", "own", "own", "own", "off", "off"]
        .map(|path| gateway.get(&format!("/pay/{path}")).send().status);
    assert_eq!(told, [500, 503, 500, 500, 503, 500, 500]);
    assert_eq!(gateway.metric(r#"circuit_breaker_state{dependency="pay.own"}"#), Some(1.0));
}

#[test]
fn callers_that_leave_or_run_out_of_time_do_not_open_the_circuit_or_keep_their_permits() {
    let pay = holding(&Gate::default());
    let gateway = serve(&pay, "timeout: 60s, circuitBreaker: {minimumCalls: 1}, bulkhead: {maxConcurrentCalls: 1}");
    assert_eq!(gateway.get("/pay/hold").header("X-Timeout-Ms", "100").told(), "504 TIMEOUT");
    drop(hold(&pay, &gateway.get("/pay/hold"), 1));
    until("the permit is back", || gateway.get("/pay/x").told() == "200");
}

#[test]
fn a_bulkhead_is_one_limit_across_workers_operations_and_the_dependencies_that_name_it() {
    let gate = Gate::default();
    let pay = holding(&gate);
    let url = &pay.url;
    let dependencies =
        format!("a: {{url: '{url}', bulkhead: orders}}\nb: {{url: '{url}', bulkhead: orders}}\nc: {{url: '{url}'}}");
    let file = policy(&dependencies) + "  bulkheads: {orders: {maxConcurrent: 3, queueSize: 1}}";
    let gateway = Launch::new(BINARY, Kind::Sqlite, &file).variable("SEAWALL_WORKERS", "3").start();
    let (_held, waiting) = (hold(&pay, &gateway.get("/a/hold"), 3), gateway.get("/b/x").begin().unwrap());
    until("one call waits", || gateway.metric(r#"bulkhead_waiting{bulkhead="orders"}"#) == Some(1.0));
    let told = [gateway.get("/a/x").told(), gateway.post("/b/x", "k").told(), gateway.get("/c/x").told()];
    assert_eq!(told, ["503 BULKHEAD_FULL", "503 BULKHEAD_FULL not-applied", "200"]);
    gate.open();
    assert_eq!(gateway.get("/b/x").finish(waiting).unwrap().status, 200);
}

#[test]
fn a_tenant_alone_fills_a_bulkhead_but_leaves_room_once_another_calls() {
    let pay = holding(&Gate::default());
    let gateway = serve(&pay, "timeout: 60s, bulkhead: {maxConcurrentCalls: 4}");
    let by = |tenant: &str, path: &str| gateway.get(path).header("X-Tenant-Id", tenant);
    let mut flood = hold(&pay, &by("greedy", "/pay/hold"), 4);
    assert_eq!(by("modest", "/pay/x").told(), "503 BULKHEAD_FULL");
    flood.pop();
    until("the other tenant gets the freed place", || by("modest", "/pay/x").told() == "200");
    assert_eq!([by("greedy", "/pay/x").told(), by("modest", "/pay/x").told()], ["503 BULKHEAD_FULL", "200"]);
}

#[test]
fn rate_limits_count_by_each_dimension() {
    let pay = Mock::new(|_| reply(200));
    let dimensions = ["tenant", "operation", "client", "role", "actor", "entity"];
    let dependency = |by| {
        format!(
            "{by}: {{url: '{}', rateLimits: [{{limit: 1, per: 1h, by: [{by}]}}], operations: {{o: {{match: GET /2}}}}}}\n",
            pay.url
        )
    };
    let clients = "gateway: {clients: {c1: {token: t1, tenants: '*', role: r1}, c2: {token: t2, tenants: '*', role: r1}, \
                   c3: {token: t3, tenants: '*', role: r2}}}\n";
    let gateway =
        Launch::new(BINARY, Kind::Sqlite, &(clients.to_owned() + &policy(&dimensions.map(dependency).concat())))
            .start();
    for by in dimensions {
        let usual = |path: &str| gateway.get(&format!("/{by}/{path}")).header("Seawall-Token", "t1");
        let other = match by {
            "tenant" => usual("1").header("X-Tenant-Id", "other"),
            "operation" => usual("2"),
            "client" => usual("1").header("Seawall-Token", "t2"),
            "role" => usual("1").header("Seawall-Token", "t3"),
            "actor" => usual("1").header("X-Actor-Id", "other"),
            _ => usual("1").header("Seawall-Entity", "order/other"),
        };
        assert_eq!([usual("1").told(), usual("1").told(), other.told()], ["200", "429 RATE_LIMITED", "200"], "{by}");
    }
    assert_eq!(gateway.get("/role/1").header("Seawall-Token", "t2").told(), "429 RATE_LIMITED");
}

#[test]
fn an_operations_limit_applies_on_top_of_its_dependencys() {
    let pay = Mock::new(|_| reply(200));
    let gateway = serve(
        &pay,
        "rateLimits: [{limit: 3, per: 1h}], operations: {o: {match: GET /o, rateLimits: [{limit: 2, per: 1h}]}}",
    );
    assert_eq!(
        ["o", "o", "o", "x", "x"].map(|path| gateway.get(&format!("/pay/{path}")).send().status),
        [200, 200, 429, 200, 429]
    );
    assert_eq!(gateway.get("/pay/x").send().header("retry-after").unwrap().parse::<u32>().unwrap().div_ceil(100), 12);
}

#[test]
fn a_stalled_read_is_hedged_and_a_write_never_is() {
    let gate = Gate::default();
    let stall = gate.clone();
    let pay =
        Mock::new(move |seen| if seen.number == 2 { reply(200).body("second") } else { reply(200).after(&stall) });
    let gateway = serve(&pay, "hedge: {after: 20ms}, bulkhead: {adaptive: true}");
    assert_eq!(gateway.get("/pay/x").send().text(), "second");
    assert_eq!(gateway.metric(r#"hedge_total{dependency="pay",operation="_read",outcome="won"}"#), Some(1.0));
    assert_eq!(gateway.metric(r#"bulkhead_size{bulkhead="pay"}"#), Some(20.0));
    assert_eq!(
        gateway.post("/pay/x", "k").header("X-Timeout-Ms", "500").told(),
        "502 UNKNOWN_EXTERNAL_OUTCOME unknown"
    );
    gate.open();
    assert_eq!(pay.writes(), 1);
    for (settings, words) in [
        ("operations: {w: {match: POST /x, hedge: {after: p95}}}", "twice at once"),
        ("operations: {w: {match: PUT /x, effect: idempotent, hedge: {after: 1s}}}", "twice at once"),
        ("hedge: {after: p100}", "p99.9"),
        ("hedge: {after: 50}", "50ms"),
    ] {
        assert!(launch(Kind::Sqlite, &pay, settings).refusal().contains(words), "{settings}");
    }
}
