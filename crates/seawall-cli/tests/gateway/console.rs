//! The console's logins, roles and exports, and what its pages give away.

use seawall_testbed::*;
use serde_json::{Value, json};

use crate::*;

pub const HOSTILE: &str = "=1+1\"'><img src=x onerror=alert(1)>";
const OPERATORS: &str =
    "operators: {oncall: {token: the-token-of-oncall, role: acting}, support: {token: the-token-of-support}}";

struct Visitor<'a> {
    gateway: &'a Gateway,
    cookie: String,
}

fn form(call: Call, fields: &[(&str, &str)]) -> Call {
    call.header("content-type", "application/x-www-form-urlencoded")
        .body(form_urlencoded::Serializer::new(String::new()).extend_pairs(fields).finish())
}

fn sign_in(gateway: &Gateway, fields: &[(&str, &str)]) -> Answer {
    form(Call::new(gateway.admin_address, "POST /login"), fields).send()
}

impl<'a> Visitor<'a> {
    fn new(gateway: &'a Gateway, token: &str) -> Self {
        Self {
            gateway,
            cookie: sign_in(gateway, &[("token", token)])
                .header("set-cookie")
                .unwrap()
                .split(';')
                .next()
                .unwrap()
                .to_owned(),
        }
    }

    fn call(&self, line: &str) -> Call {
        Call::new(self.gateway.admin_address, line).header("Cookie", format!("other=é; {}", self.cookie))
    }

    fn csrf(&self) -> String {
        self.call("GET /cases")
            .send()
            .text()
            .split("name=\"csrf\" value=\"")
            .nth(1)
            .unwrap()
            .split('"')
            .next()
            .unwrap()
            .to_owned()
    }

    fn post(&self, path: &str, fields: &[(&str, &str)]) -> Answer {
        form(self.call(&format!("POST {path}")), &[fields, &[("csrf", &self.csrf())]].concat()).send()
    }
}

fn with_operators(pay: &Mock) -> Gateway {
    Launch::new(BINARY, Kind::Sqlite, &(pay_policy(pay, "settleTime: 1ms") + OPERATORS)).start()
}

#[test]
fn a_sign_in_needs_a_token_stays_on_the_site_and_ends_with_a_sign_out_or_the_token() {
    let pay = Mock::new(|_| reply(200));
    let gateway = with_operators(&pay);
    let outside = Call::new(gateway.admin_address, "GET /cases?tenant=a").send();
    assert!(outside.status == 401 && outside.text().contains("value=\"/cases?tenant=a\""));
    assert!(outside.header("content-security-policy").unwrap().starts_with("default-src 'none'; script-src 'self';"));
    assert_eq!(["", "wrong"].map(|token| sign_in(&gateway, &[("token", token)]).status), [401; 2]);
    for (next, led_to) in [
        ("/cases?tenant=a", "/cases?tenant=a"),
        ("//elsewhere", "/"),
        ("/\\elsewhere", "/"),
        ("/\t/elsewhere", "/"),
        ("https://elsewhere", "/"),
    ] {
        let answer = sign_in(&gateway, &[("token", ADMIN_TOKEN), ("next", next)]);
        assert!(
            answer.header("location") == Some(led_to)
                && answer.header("set-cookie").unwrap().ends_with("HttpOnly; SameSite=Lax"),
            "{next}"
        );
    }

    let [leaving, staying] = [(); 2].map(|()| Visitor::new(&gateway, "the-token-of-support"));
    let forged = Visitor { gateway: &gateway, cookie: staying.cookie.replace("737570706f7274", "6f6e63616c6c") };
    assert_eq!(leaving.post("/logout", &[]).status, 303);
    assert_eq!(
        [&leaving, &forged, &staying].map(|visitor| visitor.call("GET /api/fallout").send().status),
        [401, 401, 200]
    );
    gateway.reload(&(pay_policy(&pay, "") + &OPERATORS.replace("of-support", "that-is-new")));
    assert_eq!(staying.call("GET /").send().status, 401);
    assert!(!gateway.launch.log().contains("the-token"));
    until("a wrong token is logged", || gateway.launch.log().contains("no operator's was tried"));
}

#[test]
fn only_an_acting_operator_acts_with_their_own_form_and_under_their_own_name() {
    let pay = Mock::new(|_| Act::Drop);
    let gateway = with_operators(&pay);
    let case = lose_write(&gateway, "acme", "k");
    let [oncall, support] = ["the-token-of-oncall", "the-token-of-support"].map(|token| Visitor::new(&gateway, token));
    let (resolve, force) =
        ([("act", "applied"), ("case", id_of(&case)), ("note", "seen")], [("action", "open"), ("reason", "r")]);
    let by_api =
        |call: Call, by: Option<&str>| call.json(json!({"outcome": "applied", "note": "n", "by": by})).send().status;
    let line = format!("POST /api/fallout/{}/resolve", id_of(&case));
    let with_token =
        |token: &str| Call::new(gateway.admin_address, &line).header("Authorization", format!("Bearer {token}"));
    let refused = [
        support.post("/cases/confirm", &resolve).status,
        support.post("/circuits/pay", &force).status,
        by_api(with_token("the-token-of-support"), None),
        form(oncall.call("POST /cases/confirm"), &resolve).send().status,
        form(oncall.call("POST /cases/confirm"), &[&resolve[..], &[("csrf", &support.csrf())]].concat()).send().status,
        by_api(oncall.call(&line), None),
        by_api(with_token("the-token-of-oncall"), Some("somebody else")),
        by_api(with_token(ADMIN_TOKEN), Some("OnCall")),
    ];
    assert_eq!(refused, [403; 8]);
    assert!(!support.call(&format!("GET /cases/{}", id_of(&case))).send().text().contains("name=\"act\""));

    let current = format!("value=\"{}:{}\"", id_of(&case), case["evidence"]["generation"]);
    for page in ["/cases".to_owned(), format!("/cases/{}", id_of(&case))] {
        assert!(oncall.call(&format!("GET {page}")).send().text().contains(&current), "{page}");
    }
    let asked = oncall.call(&format!("GET /cases/confirm?act=applied&case={}:1", id_of(&case))).send().text();
    assert!(asked.contains("has changed since you read it") && !asked.contains("name=\"note\""));
    let seen_earlier = format!("{}:1", id_of(&case));
    assert!(
        oncall
            .post("/cases/confirm", &[resolve[0], ("case", &seen_earlier), resolve[2]])
            .text()
            .contains("has changed since you read it")
    );
    assert_eq!(
        [
            oncall.post("/cases/confirm", &resolve).status,
            oncall.post("/circuits/pay", &[force[0], force[1], ("for", "1h")]).status
        ],
        [303; 2]
    );
    let order = gateway.items("/api/circuits")[0]["lastOrder"].clone();
    assert!(order["by"] == "oncall" && order["until"].is_string(), "{order}");
    assert_eq!(gateway.items("/api/fallout")[0]["resolution"]["by"], "oncall");
}

#[test]
fn callers_text_stays_text_in_every_page_and_export() {
    let pay = Mock::new(|_| Act::Drop);
    let gateway = serve(&pay, "");
    let case = lose_write(&gateway, HOSTILE, HOSTILE);
    let encoded = String::from_iter(form_urlencoded::byte_serialize(HOSTILE.as_bytes()));
    let (id, write) = (id_of(&case), id_of(&case["evidence"]));
    let places = [
        String::new(),
        format!("cases?tenant={encoded}"),
        format!("cases/{id}"),
        format!("cases/confirm?act=applied&case={id}"),
        format!("writes?key={encoded}"),
        format!("writes/{write}"),
        format!("search?q={encoded}"),
        format!("timeline?entity=order/{encoded}"),
        format!("cases?{encoded}=1"),
    ];
    for place in places {
        let page = gateway.admin(&format!("GET /{place}")).send().text();
        assert!(
            page.contains("onerror=alert(1)") && !page.contains("<img src=x") && !page.contains("1+1\""),
            "{place}"
        );
    }
    for (list, columns) in [("cases", 15), ("writes", 11)] {
        let file = gateway.admin(&format!("GET /{list}.csv")).send().body;
        let rows = Vec::from_iter(csv::Reader::from_reader(&file[..]).into_records().map(Result::unwrap));
        assert_eq!(
            (rows.len(), rows[0].len(), &rows[0][columns - 6], &rows[0][columns - 2]),
            (1, columns, &*format!("'{HOSTILE}"), &*format!("'{HOSTILE}"))
        );
    }
}

#[test]
fn the_policy_page_says_where_each_value_is_from_and_has_no_secret() {
    let text = "resilience:
  defaults: {timeout: 4s}
  bulkheads: {shared: {maxConcurrent: 7}}
  dependencies:
    pay:
      url: http://127.0.0.1:1/hush
      proxy: http://user:hush@127.0.0.1:2
      headers: {X-Key: hush}
      auth: {oauth2: {tokenUrl: 'http://127.0.0.1:1/hush', clientId: hush, clientSecret: '${SECRET:-hush}'}}
      retry: {maxAttempts: '${TRIES}'}
      operations:
        charge: {match: 'POST /charges/{id}', deadline: 9s, bulkhead: shared, when: {json: {/kind: hush}},
          reconcile: {lookup: 'GET /hush/{key}', applied: {status: 200, contains: hush}}}
camunda: {url: 'http://127.0.0.1:1', auth: {basic: {username: u, password: hush}}}";
    let gateway = Launch::new(BINARY, Kind::Sqlite, text).variable("TRIES", "2").start();
    let setting = |operation: &str, key: &str| {
        let found = gateway
            .items("/api/policy")
            .into_iter()
            .find(|setting| setting["operation"] == operation && setting["key"] == key)
            .unwrap();
        format!("{}: {}", found["value"].as_str().unwrap(), found["origin"].as_str().unwrap())
    };
    assert_eq!(
        ["when", "reconcile.applied"].map(|key| setting("charge", key)),
        ["json /kind: operation, line 12", "status 200, a text in the body: operation, line 13"]
    );
    assert_eq!(
        ["match", "timeout", "deadline", "retry.maxAttempts", "retry.maxDelay", "bulkhead.maxConcurrentCalls"]
            .map(|key| setting("charge", key)),
        [
            "POST /charges/{id}: operation, line 12",
            "4s: defaults, line 2",
            "9s: operation, line 12",
            "2: dependency, line 10, from ${TRIES}",
            "2s: built in",
            "7: bulkheads, line 3"
        ]
    );
    assert_eq!(setting("publish", "dedupeWindow"), "1h: built in");
    for place in ["api/policy", "policy?dependency=pay", "policy?dependency=camunda"] {
        let shown = gateway.admin(&format!("GET /{place}")).send().text();
        assert!(shown.contains("(hidden)") && !shown.contains("hush") && !shown.contains("dTpodXNo"), "{place}");
    }
    gateway.reload(&text.replace("4s", "5s"));
    assert_eq!(setting("charge", "timeout"), "5s: defaults, line 2");
}

#[test]
fn the_overview_says_that_the_store_is_down_and_still_shows_this_node() {
    let cluster = Cluster::start();
    let gateway =
        Launch::on(BINARY, &TestStore::in_cluster(&cluster.url), &pay_policy(&Mock::new(|_| reply(200)), "")).start();
    cluster.crash();
    let page = gateway.admin("GET /").send();
    assert!(
        page.status == 200
            && page.text().contains("The store cannot be read")
            && page.text().contains("/circuits/pay")
            && !page.text().contains("Nothing needs you")
    );
}

/// A schema's fields, and whether each is required.
fn fields<'a>(api: &'a Value, schema: &'a Value) -> Vec<(&'a str, bool)> {
    if let Some(place) = schema["$ref"].as_str() {
        return fields(api, api.pointer(&place[1..]).unwrap());
    }
    let is_required =
        |name: &str| schema["required"].as_array().is_some_and(|required| required.contains(&name.into()));
    let own =
        schema["properties"].as_object().into_iter().flatten().map(|(name, _)| (name.as_str(), is_required(name)));
    own.chain(schema["allOf"].as_array().into_iter().flatten().flat_map(|part| fields(api, part))).collect()
}

#[test]
fn the_openapi_description_fits_the_answers() {
    let pay = Mock::new(|_| Act::Drop);
    let gateway = serve(&pay, "");
    let (case, api) = (lose_write(&gateway, "acme", "k"), gateway.admin("GET /api/openapi.json").send().json());
    assert!(api["openapi"].as_str().unwrap().starts_with("3.1") && api["paths"].as_object().unwrap().len() == 14);
    for place in api.to_string().split("\"$ref\":\"#").skip(1) {
        assert!(api.pointer(place.split('"').next().unwrap()).is_some(), "{place:.50}");
    }
    for (path, item) in api["paths"].as_object().unwrap().iter().filter(|(_, item)| item["get"].is_object()) {
        let id = if path.contains("fallout") { id_of(&case) } else { id_of(&case["evidence"]) };
        let in_query =
            item["get"]["parameters"].as_array().into_iter().flatten().filter(|parameter| parameter["in"] == "query");
        let query = String::from_iter(in_query.map(|parameter| format!("{}=&", parameter["name"].as_str().unwrap())));
        let answer = gateway
            .admin(&format!(
                "GET {}?{query}",
                path.replace("{id}", id).replace("{name}", "pay").replace("{entity}", "order%2Fk")
            ))
            .send()
            .json();
        let (described, given) = (
            fields(&api, &item["get"]["responses"]["200"]["content"]["application/json"]["schema"]),
            answer.as_object().unwrap(),
        );
        assert!(given.keys().all(|name| described.iter().any(|(other, _)| other == name)), "{path}: {answer}");
        assert!(
            described.iter().all(|(name, is_required)| !is_required || given.contains_key(*name)),
            "{path}: {answer}"
        );
    }
}

on_both_stores! {
    fn the_queue_goes_by_severity_and_age_across_pages(kind: Kind) {
        let pay = Mock::new(|seen| if seen.target == "/later" { reply(422) } else { Act::Drop });
        let gateway = serve_on(kind, &pay, "async: true");
        for key in ["1", "2"] {
            gateway.post("/pay/later", &format!("medium-{key}")).header("Prefer", "respond-async").send();
            until("it is rejected", || gateway.items("/api/fallout?severity=medium").len().to_string() == key);
            lose_write(&gateway, "acme", &format!("high-{key}"));
        }
        let (mut keys, mut cursor) = (Vec::new(), Some(String::new()));
        while let Some(after) = cursor {
            let page = gateway.admin(&format!("GET /api/fallout?order=urgency&limit=1&cursor={after}")).send().json();
            keys.push(page["items"][0]["key"].clone());
            cursor = page["next"].as_str().map(String::from);
        }
        assert_eq!(keys, ["high-1", "high-2", "medium-1", "medium-2"]);
        for (place, said) in [("", "Queued write rejected: 2 open"), ("", "acme <b>2</b>"), ("backlog", "Nothing is parked"), ("search?q=medium-2", "Queued write rejected")] {
            assert!(gateway.admin(&format!("GET /{place}")).send().text().contains(said), "{said}");
        }
    }
}
