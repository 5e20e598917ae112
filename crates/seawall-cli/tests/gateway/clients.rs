//! Who may call, and for whom.

use seawall_testbed::*;

use crate::*;

const CLIENTS: &str = "gateway:
  clients:
    sole: {token: '${SOLE_TOKEN}', tenants: [acme]}
    many: {token: token-of-many, tenants: [acme, globex]}
    none: {token: token-of-none}
";

fn with_clients(pay: &Mock) -> Launch {
    Launch::new(BINARY, Kind::Sqlite, &(CLIENTS.to_owned() + &pay_policy(pay, "")))
        .variable("SOLE_TOKEN", "token-of-sole")
}

#[test]
fn a_client_needs_its_token_and_one_of_its_own_tenants() {
    let pay = Mock::new(|seen| reply(200).body(seen.header("x-tenant-id").unwrap_or("nobody")));
    let gateway = with_clients(&pay).start();
    for (client, tenant, expected) in [
        ("stranger", "acme", "401 UNAUTHORIZED"),
        ("sole", "", "acme"),
        ("sole", "globex", "403 FORBIDDEN"),
        ("many", "globex", "globex"),
        ("many", "", "403 FORBIDDEN"),
        ("none", "acme", "403 FORBIDDEN"),
    ] {
        let call = gateway.get("/pay/x").header("Seawall-Token", format!("token-of-{client}"));
        let answer = if tenant.is_empty() { call } else { call.header("X-Tenant-Id", tenant) }.send();
        assert_eq!(if answer.status == 200 { answer.text() } else { answer.told() }, expected, "{client} for {tenant}");
    }
    assert_eq!(gateway.get("/pay/x").header("Seawall-Token", "token-of-none").send().text(), "nobody");
    assert_eq!(gateway.post("/nobody/x", "k").told(), "401 UNAUTHORIZED unknown");
    assert_eq!(pay.count(|seen| seen.header("seawall-token").is_some()), 0);
}

#[test]
fn a_key_and_its_record_belong_to_one_tenant_and_one_client() {
    let pay = Mock::new(|_| reply(201));
    let gateway = with_clients(&pay).start();
    let by = |call: Call, client: &str, tenant: &str| {
        call.header("Seawall-Token", format!("token-of-{client}")).header("X-Tenant-Id", tenant).send()
    };
    let id = by(gateway.post("/pay/x", "k"), "sole", "acme").header("seawall-attempt").unwrap().to_owned();
    assert_eq!(by(gateway.post("/pay/x", "k"), "many", "acme").told(), "422 IDEMPOTENCY_KEY_REUSED applied");
    for target in [format!("/_seawall/attempts/{id}"), "/_seawall/attempts?dependency=pay&key=k".into()] {
        assert_eq!(by(gateway.get(&target), "sole", "acme").json()["id"], id);
        assert_eq!(by(gateway.get(&target), "many", "globex").told(), "404 NOT_FOUND");
        assert_eq!(gateway.get(&target).told(), "401 UNAUTHORIZED");
    }
}

#[test]
fn listening_beyond_loopback_needs_clients() {
    let mut launch = launch(Kind::Sqlite, &Mock::dead(|_| Act::Drop), "");
    launch.flags[2] = "0.0.0.0:0".into();
    assert!(launch.refusal().contains("gateway.clients"));
}

#[test]
fn a_web_page_from_elsewhere_can_use_neither_listener() {
    let pay = Mock::new(|_| reply(200));
    let gateway = serve(&pay, "");
    for call in [gateway.get("/pay/x"), gateway.admin("GET /api/circuits"), gateway.admin("GET /metrics")] {
        for (name, value) in [
            ("Origin", "https://elsewhere.example"),
            ("Origin", "null"),
            ("Sec-Fetch-Site", "cross-site"),
            ("Host", "rebound.example:7400"),
        ] {
            assert_eq!(call.clone().header(name, value).told(), "403 FORBIDDEN", "{name}");
        }
        // Node's fetch sends the first, and a browser's address bar the second.
        for (name, value) in
            [("Sec-Fetch-Mode", "cors"), ("Sec-Fetch-Site", "none"), ("Host", "localhost:7400"), ("Host", "[::1]:7400")]
        {
            assert_eq!(call.clone().header(name, value).told(), "200", "{name}");
        }
    }
}
