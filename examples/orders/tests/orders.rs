//! The service from outside, and those drills whose verdicts do not depend on the machine's speed.
#![allow(clippy::unwrap_used)]

use std::io::{BufRead, BufReader};
use std::net::SocketAddr;
use std::process::{Child, Command, Stdio};

use seawall_testbed::{ADMIN_TOKEN, Answer, Call, Kind, RedisServer, TestStore, eventually, until};
use serde_json::{Value, json};

const BINARY: &str = env!("CARGO_BIN_EXE_orders");
const PARTNERS: [&str; 7] = ["crm", "inventory", "payment", "provisioning", "billing", "notification", "document"];

struct Process(Child, Vec<SocketAddr>);

impl Process {
    fn start(command: &mut Command) -> Self {
        let (mut child, mut line) =
            (command.stdout(Stdio::piped()).stderr(Stdio::null()).spawn().unwrap(), String::new());
        BufReader::new(child.stdout.as_mut().unwrap()).read_line(&mut line).unwrap();
        Self(child, line.split_whitespace().filter_map(|word| word.strip_prefix("http://")?.parse().ok()).collect())
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        let _ = (self.0.kill(), self.0.wait());
    }
}

struct Shop {
    service: Process,
    partners: Process,
    _database: TestStore,
}

impl Shop {
    fn start(kind: Kind, flags: &[&str]) -> Self {
        let (database, partners) =
            (TestStore::new(kind), Process::start(Command::new(BINARY).args(["partners", "--listen", "127.0.0.1:0"])));
        let mut command = Command::new(BINARY);
        command.args([
            "--listen=127.0.0.1:0",
            "--admin=127.0.0.1:0",
            "--database",
            &database.url,
            "--partners",
            &format!("http://{}", partners.1[0]),
        ]);
        Self {
            service: Process::start(command.args(flags).env("SEAWALL_ADMIN_TOKEN", ADMIN_TOKEN)),
            partners,
            _database: database,
        }
    }

    fn call(&self, user: &str, method: &str, path: &str) -> Call {
        Call::new(self.service.1[0], &format!("{method} /api/v1{path}"))
            .header("Authorization", format!("Bearer {user}"))
    }

    fn get(&self, path: &str) -> Value {
        patiently(&self.call("acme-sales", "GET", path)).json()
    }

    fn command(&self, user: &str, path: &str, body: Value) -> Call {
        self.call(user, "POST", path).header("Idempotency-Key", fastrand::u64(..).to_string()).json(body)
    }

    fn step(&self, user: &str, record: &Value, verb: &str) -> Call {
        let id = record["id"].as_str().unwrap();
        let kind = if id.starts_with("quo") { "quotes" } else { "orders" };
        self.command(user, &format!("/{kind}/{id}/{verb}"), json!({"expectedVersion": record["version"]}))
    }

    fn draft(&self, user: &str, customer: &str, discount: &str) -> Value {
        let lines = json!([{"sku": "fibre-500", "quantity": 1}, {"sku": "tv", "quantity": 3}]);
        patiently(&self.command(
            user,
            "/quotes",
            json!({"customer": customer, "lines": lines, "discountPercent": discount}),
        ))
        .json()
    }

    fn order(&self, quote: &Value) -> Call {
        self.command("acme-sales", "/orders", json!({"quote": quote["id"], "expectedVersion": quote["version"]}))
    }

    /// Returns the order's path.
    fn place(&self, customer: &str) -> String {
        let quote = patiently(&self.step("acme-sales", &self.draft("acme-sales", customer, "0"), "price")).json();
        let order = patiently(&self.step("acme-sales", &patiently(&self.order(&quote)).json(), "submit")).json();
        format!("/orders/{}", order["id"].as_str().unwrap())
    }

    fn await_state(&self, order: &str, state: &str) {
        until(state, || self.get(order)["state"] == state);
    }

    fn actions(&self, order: &str) -> Vec<String> {
        self.get(&format!("{order}/timeline"))
            .as_array()
            .unwrap()
            .iter()
            .map(|entry| entry["action"].as_str().unwrap().to_owned())
            .collect()
    }

    fn set_faults(&self, partner: &str, faults: Value) {
        assert_eq!(Call::new(self.partners.1[0], &format!("PUT /{partner}/faults")).json(faults).send().status, 200);
    }

    fn admin(&self, line: &str) -> Call {
        Call::new(self.service.1[1], line).header("Authorization", format!("Bearer {ADMIN_TOKEN}"))
    }
}

/// On a busy machine a call can miss its target, and is then repeated with its key.
fn patiently(call: &Call) -> Answer {
    eventually("an answer that stands", || {
        Some(call.send()).filter(|answer| answer.json()["retryable"] != true && answer.json()["outcome"] != "unknown")
    })
}

seawall_testbed::on_both_stores! {
    fn a_quote_is_priced_exactly_approved_by_another_and_fulfilled_once(kind: Kind) {
        let shop = Shop::start(kind, &[]);
        let draft = shop.draft("acme-sales", "c-1", "12.5");
        assert_eq!(patiently(&shop.step("globex-sales", &draft, "price")).told(), "404 NOT_FOUND");
        assert_eq!(shop.step("nobody", &draft, "price").told(), "401 UNAUTHORIZED");
        let quote = patiently(&shop.step("acme-sales", &draft, "price")).json();
        assert_eq!(["net", "tax", "total"].map(|part| quote["price"][part].as_str().unwrap()), ["82.98", "15.77", "98.75"]);
        assert_eq!(patiently(&shop.order(&quote)).told(), "409 CONFLICT");
        assert_eq!(patiently(&shop.step("acme-sales", &quote, "approve")).told(), "403 FORBIDDEN");
        assert_eq!(patiently(&shop.step("acme-manager", &draft, "approve")).told(), "409 CONCURRENT_MODIFICATION");
        let own = patiently(&shop.step("acme-manager", &shop.draft("acme-manager", "c-1", "50"), "price")).json();
        assert_eq!(patiently(&shop.step("acme-manager", &own, "approve")).told(), "403 FORBIDDEN");

        let order = patiently(&shop.order(&patiently(&shop.step("acme-manager", &quote, "approve")).json())).json();
        let (submit, path) = (shop.step("acme-sales", &order, "submit"), format!("/orders/{}", order["id"].as_str().unwrap()));
        assert_eq!(patiently(&submit).json()["state"], "SUBMITTED");
        shop.await_state(&path, "COMPLETED");
        assert_eq!(patiently(&submit).told(), "200 replayed");
        assert_eq!(shop.actions(&path), ["ORDER_CREATED", "ORDER_SUBMITTED", "FULFILLMENT_STARTED", "ORDER_COMPLETED"]);
        assert_eq!(shop.get("/customers/c-1/assets")[1], json!({"customer": "c-1", "sku": "tv", "quantity": 3, "version": 1}));
    }
}

#[test]
fn with_every_partner_down_only_pricing_fails_and_only_the_dashboard_degrades() {
    let shop = Shop::start(Kind::Sqlite, &[]);
    let (draft, price) = (
        shop.draft("acme-sales", "c-1", "0"),
        shop.step("acme-sales", &shop.draft("acme-sales", "c-1", "20"), "price"),
    );
    let priced = patiently(&price).json();
    PARTNERS.iter().for_each(|partner| shop.set_faults(partner, json!({"down": true})));
    let without_status = shop.get("/dashboard/fulfilment");
    assert_eq!(
        (&without_status["meta"]["degraded"], &without_status["data"]["provisioning"]),
        (&json!(true), &Value::Null)
    );

    assert_eq!(shop.step("acme-sales", &draft, "price").send().json()["retryable"], true);
    assert_eq!(shop.get(&format!("/quotes/{}", draft["id"].as_str().unwrap())), draft);
    assert_eq!(patiently(&price).told(), "200 replayed");
    let order = patiently(&shop.order(&patiently(&shop.step("acme-manager", &priced, "approve")).json())).json();
    let path =
        format!("/orders/{}", patiently(&shop.step("acme-sales", &order, "submit")).json()["id"].as_str().unwrap());
    shop.await_state(&path, "IN_PROGRESS");

    PARTNERS[..5].iter().for_each(|partner| shop.set_faults(partner, json!({})));
    shop.await_state(&path, "COMPLETED");
    until("the dashboard is fresh", || shop.get("/dashboard/fulfilment")["meta"] == json!({"degraded": false}));
    shop.set_faults("provisioning", json!({"down": true}));
    let last_known = shop.get("/dashboard/fulfilment");
    assert!(last_known["meta"]["degraded"] == true && last_known["data"]["provisioning"].is_object(), "{last_known}");
}

#[test]
fn an_unknown_outcome_pauses_the_order_until_an_operator_decides_on_either_runner() {
    for flags in [&[][..], &["--camunda", "stand-in"]] {
        let shop = Shop::start(Kind::Sqlite, flags);
        shop.set_faults("provisioning", json!({"loseAnswers": 1}));
        let order = shop.place("no-account-1");
        shop.await_state(&order, "PAUSED");
        shop.set_faults("provisioning", json!({}));
        let case = shop.admin("GET /api/fallout?state=open").send().json()["items"][0].clone();
        assert_eq!((&case["attemptId"], &case["severity"]), (&shop.get(&order)["waitsFor"], &json!("high")));

        let resolve = shop.admin(&format!("POST /api/fallout/{}/resolve", case["id"].as_str().unwrap()));
        assert_eq!(resolve.json(json!({"outcome": "applied", "note": "seen there"})).send().status, 200);
        shop.await_state(&order, "COMPENSATED");
        assert_eq!(shop.actions(&order)[3], "FULFILLMENT_TASK_UNKNOWN_OUTCOME");
        assert_eq!(
            (shop.get(&order)["refusal"].as_str(), shop.get("/customers/no-account-1/assets")),
            (Some("BILLING_REFUSED"), json!([]))
        );
        let story = shop.admin(&format!("GET /api/timeline/{}", case["entity"].as_str().unwrap())).send().text();
        assert!(
            story.contains("ORDER_SUBMITTED") && story.contains("case-resolved") && story.contains("refund"),
            "{story}"
        );
    }
}

#[test]
fn a_refused_refund_goes_to_an_operator_whose_replay_sends_it_again_on_either_runner() {
    for flags in [&[][..], &["--camunda", "stand-in"]] {
        let shop = Shop::start(Kind::Sqlite, flags);
        let open_case = || {
            eventually("a case", || shop.admin("GET /api/fallout?state=open").send().json()["items"].get(0).cloned())
        };
        let act = |case: Value, verb: &str| {
            let call = shop.admin(&format!("POST /api/fallout/{}/{verb}", case["id"].as_str().unwrap()));
            assert_eq!(call.json(json!({"outcome": "applied", "note": "mended"})).send().status, 200);
        };
        // The pause holds the order between its charge and its refund.
        shop.set_faults("provisioning", json!({"loseAnswers": 1}));
        let order = shop.place("no-account-1");
        shop.await_state(&order, "PAUSED");
        shop.set_faults("provisioning", json!({}));
        shop.set_faults("payment", json!({"refuses": true}));
        act(open_case(), "resolve");
        let case = open_case();
        assert!(case["summary"].as_str().unwrap().contains("payment answered 422"), "{case}");
        shop.set_faults("payment", json!({}));
        act(case, "replay");
        shop.await_state(&order, "COMPENSATED");
    }
}

#[test]
fn redis_serves_the_catalog_but_never_a_price_and_its_loss_changes_nothing() {
    let mut redis = RedisServer::start();
    let shop = Shop::start(Kind::Sqlite, &["--redis", &redis.url]);
    until("it is cached", || {
        shop.get("/products/tv")["price"] == "14.95" && redis.command("KEYS seawall:cache:*") == "*1"
    });
    redis.kill();
    let list = |price: Value| {
        shop.call("acme-manager", "PUT", "/products/tv")
            .header("Idempotency-Key", "k")
            .json(json!({"name": "TV", "price": price}))
    };
    assert_eq!([json!(0.1), json!("0.105")].map(|price| list(price).told()), ["400 VALIDATION_FAILED"; 2]);
    assert_eq!(patiently(&list(json!("0.10"))).status, 200);
    assert_eq!(shop.get("/products/tv")["price"], "0.10");
    assert_eq!(shop.get(&shop.place("c-1"))["price"]["net"], "50.29");
}

fn drill(arguments: &[&str]) {
    let output = Command::new(BINARY).arg("drill").args(arguments).output().unwrap();
    let said = String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned();
    assert!(output.status.success() && said.starts_with("pass"), "{said}");
}

#[test]
fn the_drills_pass_on_the_embedded_default() {
    drill(&["slow-backend", "crashes"]);
}

#[cfg(feature = "kafka")]
#[test]
fn the_drills_pass_on_postgres_kafka_redis_and_the_stand_in() {
    let (database, kafka, redis) =
        (TestStore::new(Kind::Postgres), std::env::var("SEAWALL_TEST_KAFKA").unwrap(), RedisServer::start());
    drill(&[
        "slow-backend",
        "crashes",
        "--database",
        &database.url,
        "--kafka",
        &kafka,
        "--redis",
        &redis.url,
        "--camunda",
        "stand-in",
    ]);
}
