//! The operators' API.

use seawall_testbed::*;
use serde_json::{Value, json};

use crate::*;

fn field(items: &[Value], name: &str) -> Vec<String> {
    items.iter().map(|item| item[name].as_str().unwrap().to_owned()).collect()
}

on_both_stores! {
    fn a_case_is_resolved_once_and_lands_on_the_timeline(kind: Kind) {
        let pay = Mock::new(|_| Act::Drop);
        let first = serve_on(kind, &pay, "settleTime: 0s");
        let nodes = [&first, &Launch::on(BINARY, &first.launch.store, &pay_policy(&pay, "")).start()];
        let attempt = first.post("/pay/x", "k").header("Seawall-Entity", "order/2027/Zoë 1").send();
        let case = first.await_case();
        let facts = json!([case["attemptId"], case["category"], case["severity"], case["evidence"]["tries"][0]["result"]]);
        assert_eq!(facts, json!([attempt.header("seawall-attempt"), "UNKNOWN_OUTCOME", "high", "unknown"]));

        let outcomes = ["applied", "not-applied"];
        let statuses = together(8, |operator| nodes[operator % 2].resolve(&case, outcomes[operator % 2]).status);
        assert_eq!(statuses.iter().filter(|&&status| status == 409).count(), 7, "{statuses:?}");
        let outcome = outcomes[statuses.iter().position(|&status| status == 200).unwrap() % 2];
        assert_eq!(json!([first.record("k")["status"], first.record("k")["outcome"]]), json!(["RECONCILED", outcome]));
        let resolution = &first.items("/api/fallout?state=resolved")[0]["resolution"];
        assert_eq!(json!([resolution["outcome"], resolution["by"], resolution["note"]]), json!([outcome, "night shift", "seen on the statement"]));
        let timeline = first.items("/api/timeline/order/2027/Zo%C3%AB%201");
        assert_eq!(field(&timeline, "event"), ["claimed", "tried", "case-opened", "case-resolved"]);
        assert_eq!((&timeline[3]["at"], &timeline[3]["note"]), (&resolution["at"], &resolution["note"]));
    }

    fn lists_are_filtered_and_paged_newest_first(kind: Kind) {
        let pay = Mock::new(|seen| if seen.target == "/lost" { Act::Drop } else { reply(201) });
        let gateway = serve_on(kind, &pay, "circuitBreaker: false, operations: {named: {match: POST /lost}}");
        for number in 0..12 {
            let write = gateway.post(if number % 3 == 0 { "/pay/lost" } else { "/pay/x" }, &format!("k{number}"));
            write.header("X-Tenant-Id", format!("t{}", number % 2)).header("Seawall-Entity", format!("order/{}", number / 2)).send();
            sleep_ms(2);
        }
        let walk = |list: &str| {
            let (mut keys, mut cursor) = (Vec::new(), Some(String::new()));
            while let Some(after) = cursor {
                let page = gateway.admin(&format!("GET /api/{list}&limit=3&cursor={after}")).send().json();
                keys.extend(field(page["items"].as_array().unwrap(), "key"));
                cursor = page["next"].as_str().map(str::to_owned);
            }
            keys
        };
        assert_eq!(walk("attempts?dependency=pay"), Vec::from_iter((0..12).rev().map(|number| format!("k{number}"))));
        assert_eq!(walk("attempts?status=UNKNOWN"), ["k9", "k6", "k3", "k0"]);
        assert_eq!(walk("attempts?operation=named&tenant=t1"), ["k9", "k3"]);
        assert_eq!(walk("attempts?entity=order/1&status=succeeded"), ["k2"]);
        assert_eq!(walk("attempts?key=k7"), ["k7"]);
        assert!(walk("attempts?dependency=other").is_empty());
        until("every case is open", || walk("fallout?state=open").len() == 4);
        assert_eq!((walk("fallout?tenant=t0&severity=high").len(), walk("fallout?state=resolved").len()), (2, 0));
    }

    fn a_forced_circuit_holds_on_every_node_and_across_restarts(kind: Kind) {
        let pay = Mock::new(|_| reply(500));
        let settings = "circuitBreaker: false, operations: {own: {match: GET /own, circuitBreaker: {minimumCalls: 1, openStateDuration: 1h}}}";
        let first = serve_on(kind, &pay, settings);
        let mut second = Launch::on(BINARY, &first.launch.store, &pay_policy(&pay, settings)).start();
        let order = |action: &str, body: Value| assert_eq!(first.admin(&format!("POST /api/circuits/{action}")).json(body).send().status, 200);
        order("pay/open", json!({"reason": "maintenance", "by": "night shift"}));
        assert_eq!(first.get("/pay/own").told(), "503 CIRCUIT_OPEN");
        until("the other node follows", || second.get("/pay/x").told() == "503 CIRCUIT_OPEN");
        second.restart();
        assert_eq!(second.get("/pay/x").told(), "503 CIRCUIT_OPEN");
        let circuit = &second.items("/api/circuits")[0];
        assert_eq!(json!([circuit["state"], circuit["forced"], circuit["lastOrder"]["by"], circuit["lastOrder"]["reason"]]), json!(["open", true, "night shift", "maintenance"]));

        order("pay/close", json!({}));
        assert_eq!([first.get("/pay/own").told(), first.get("/pay/own").told()], ["500"; 2]);
        order("pay/open", json!({"for": "300ms"}));
        until("the order ends by itself", || first.get("/pay/own").told() == "500");
        assert_eq!(first.get("/pay/own").told(), "503 CIRCUIT_OPEN");
        order("pay.own/reset", json!({}));
        assert_eq!(first.get("/pay/own").told(), "500");
        assert_eq!(field(first.admin("GET /api/circuits/pay").send().json()["orders"].as_array().unwrap(), "action"), ["open", "close", "open"]);
    }
}

#[test]
fn an_operator_who_is_early_or_out_of_date_changes_nothing() {
    let pay = Mock::new(|_| Act::Drop);
    let gateway = serve(&pay, "settleTime: 1h");
    gateway.post("/pay/x", "k").send();
    let case = gateway.await_case();
    assert_eq!(gateway.resolve(&case, "not-applied").told(), "409 CONFLICT");
    let resolve = gateway.admin(&format!("POST /api/fallout/{}/resolve", case["id"].as_str().unwrap()));
    assert_eq!(
        resolve.clone().json(json!({"outcome": "applied", "note": "n", "generation": 1})).told(),
        "409 CONFLICT"
    );
    for body in [
        r#"{"outcome": "applied"}"#,
        r#"{"outcome": "applied", "note": " "}"#,
        r#"{"outcome": "maybe", "note": "n"}"#,
        "{",
    ] {
        assert_eq!(resolve.clone().json(body).told(), "400 VALIDATION_FAILED", "{body}");
    }
    assert_eq!(gateway.post("/pay/x", "k").told(), UNKNOWN);
}

#[test]
fn the_api_needs_its_token_and_names_what_is_wrong() {
    let gateway = serve(&Mock::dead(|_| Act::Drop), "");
    for line in ["GET /", "GET /api/attempts", "POST /api/circuits/pay/open"] {
        for token in ["", "Bearer ", "Bearer wrong"] {
            assert_eq!(gateway.admin(line).header("Authorization", token).told(), "401 UNAUTHORIZED");
        }
    }
    for target in [
        "attempts?status=LOST",
        "attempts?stauts=UNKNOWN",
        "attempts?limit=0",
        "attempts?cursor=x",
        "attempts?key=%00",
        "timeline/order",
    ] {
        assert_eq!(gateway.admin(&format!("GET /api/{target}")).told(), "400 VALIDATION_FAILED", "{target}");
    }
    for line in [
        "GET /api/attempts/x",
        "POST /api/fallout/x/resolve",
        "POST /api/circuits/nobody/open",
        "POST /api/circuits/pay/melt",
    ] {
        assert_eq!(gateway.admin(line).told(), "404 NOT_FOUND", "{line}");
    }
}

#[test]
fn without_a_given_token_one_is_made_once_and_kept_private() {
    use std::os::unix::fs::PermissionsExt;
    let mut gateway = launch(Kind::Sqlite, &Mock::dead(|_| Act::Drop), "").variable("SEAWALL_ADMIN_TOKEN", "").start();
    let folder = gateway.launch.store.folder.path().to_owned();
    let token = std::fs::read_to_string(folder.join("seawall.admin-token")).unwrap();
    gateway.restart();
    assert_eq!(
        gateway.admin("GET /api/circuits").header("Authorization", format!("Bearer {}", token.trim())).told(),
        "200"
    );
    assert!(!gateway.launch.log().contains(token.trim()));
    for file in ["seawall.admin-token", "seawall.db", "seawall.db-wal"] {
        assert_eq!(folder.join(file).metadata().unwrap().permissions().mode() & 0o077, 0, "{file}");
    }
}
