//! The inbound layers, before a real axum server.

use std::net::SocketAddr;
use std::sync::Arc;

use axum::extract::State;
use axum::routing::{get, post};
use axum::{Json, Router};
use http::HeaderMap;
use seawall::typed::Trouble;
use seawall::{Code, Engine, Failure};
use seawall_axum::*;
use seawall_durable::{Tx, TxError, UnitOfWork};
use seawall_testbed::{Call, Gate, Kind};
use sqlx::Sqlite;

use tower::ServiceExt;

use crate::shop::*;

const POLICY: &str = "
resilience:
  dependencies:
    catalog: {retry: {maxAttempts: 1}, operations: {list: {effect: read, fallback: {lastKnown: 1h}}}}
  bulkheads:
    narrow: {maxConcurrent: 1}
  endpoints:
    plain: {target: 30s}
    limited: {rateLimits: [{limit: 2, per: 1h, by: [tenant]}]}
    narrow: {target: 60s, bulkhead: narrow}
";

async fn credit(tx: &mut Tx<Sqlite>, amount: i64) -> Result<i64, TxError> {
    tx.execute(sqlx::query("UPDATE account SET balance = balance + $1").bind(amount)).await.map(|_| amount)
}

async fn deposit(
    State(work): State<UnitOfWork<Sqlite>>,
    Cx(context): Cx,
    command: Command<i64>,
) -> Result<Replayable<Json<i64>>, Problem> {
    let executed = work.command(&context, "deposit", &command.key, command.input, credit).await?;
    Ok(Replayable(executed.is_replay, Json(executed.response)))
}

async fn crash() {
    panic!("the password is hunter2")
}

struct Service {
    address: SocketAddr,
    shop: Shop<Sqlite>,
    is_inside: Gate,
}

impl Service {
    async fn start() -> Self {
        let (shop, engine, is_inside) =
            (Shop::new(Kind::Sqlite).await, Arc::new(Engine::new(&config(POLICY).policy).unwrap()), Gate::default());
        let catalog = engine.read("catalog.list").unwrap().last_known().unwrap();
        let edge = Edge::new(engine, |headers: HeaderMap| async move {
            let tenant = headers
                .get("authorization")
                .and_then(|value| value.to_str().ok())
                .ok_or(Failure::new(Code::Unauthorized, "who is it?"))?;
            Ok(Identity { tenant: Some(tenant.into()), ..Default::default() })
        });
        let (layer, inside) = (|name| edge.endpoint(name).unwrap(), is_inside.clone());
        let stall = move || async move {
            inside.open();
            std::future::pending::<()>().await
        };
        let list = move |Cx(context): Cx, headers: HeaderMap| async move {
            let answer = catalog.call(&context, (), |_| async {
                if headers.contains_key("x-down") { Err(Trouble::transient(())) } else { Ok(7) }
            });
            Ok::<_, Problem>(Enveloped(answer.await?))
        };
        let routes = Router::new()
            .route(
                "/budget",
                get(|Cx(context): Cx| async move {
                    Json((context.budget.remaining().unwrap().as_millis(), context.tenant))
                }),
            )
            .route("/secret", get(|| async { Problem(Failure::new(Code::Internal, "the password is hunter2")) }))
            .route("/panic", get(crash))
            .route("/list", get(list))
            .layer(layer("plain"))
            .route("/limited", get(|| async {}).layer(layer("limited")))
            .route("/stall", get(stall.clone()).post(stall).layer(layer("narrow")))
            .route("/deposit", post(deposit).layer(edge.command("plain").unwrap()))
            .with_state(shop.work.clone());
        let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
        let address = listener.local_addr().unwrap();
        tokio::spawn(axum::serve(listener, routes).into_future());
        Self { address, shop, is_inside }
    }

    fn call(&self, line: &str) -> Call {
        Call::new(self.address, line).header("Authorization", "acme")
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_handler_gets_the_smaller_budget_less_the_reserve_and_the_authenticated_tenant() {
    let service = Service::start().await;
    for (asked, most) in [("20000", 19_900), ("90000", 29_900)] {
        let answer = service
            .call("GET /budget")
            .header("X-Timeout-Ms", asked)
            .header("X-Tenant-Id", "globex")
            .header("X-Correlation-Id", "c-1")
            .send();
        assert!((most - 9000..=most).contains(&answer.json()[0].as_u64().unwrap()), "{}", answer.text());
        assert_eq!((answer.json()[1].as_str(), answer.header("x-correlation-id")), (Some("acme"), Some("c-1")));
    }
    assert_eq!(service.call("GET /budget").header("X-Timeout-Ms", "soon").told(), "400 VALIDATION_FAILED");
}

#[tokio::test(flavor = "multi_thread")]
async fn a_stranger_spends_no_limit_and_tenants_have_their_own() {
    let service = Service::start().await;
    (0..3).for_each(|_| assert_eq!(Call::new(service.address, "GET /limited").told(), "401 UNAUTHORIZED"));
    let statuses =
        ["a", "a", "a", "b"].map(|tenant| service.call("GET /limited").header("Authorization", tenant).send().status);
    assert_eq!(statuses, [200, 200, 429, 200]);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_stalled_route_is_cut_off_honestly_and_fills_only_its_own_bulkhead() {
    let service = Service::start().await;
    let _stalled = service.call("GET /stall").begin().unwrap();
    service.is_inside.wait();
    assert_eq!(
        (service.call("GET /stall").told().as_str(), service.call("GET /budget").send().status),
        ("503 BULKHEAD_FULL", 200)
    );
    let service = Service::start().await;
    let told = ["GET /stall", "POST /stall"].map(|line| service.call(line).header("X-Timeout-Ms", "500").told());
    assert_eq!(told, ["504 TIMEOUT", "502 UNKNOWN_EXTERNAL_OUTCOME unknown"]);
}

#[tokio::test(flavor = "multi_thread")]
async fn failures_leave_as_problem_details_without_internals() {
    let service = Service::start().await;
    for path in ["GET /secret", "GET /panic"] {
        let answer = service.call(path).header("X-Correlation-Id", "c-2").send();
        assert_eq!((answer.status, answer.header("content-type")), (500, Some("application/problem+json")));
        assert!(answer.json()["correlationId"] == "c-2" && !answer.text().contains("hunter2"), "{}", answer.text());
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_command_needs_a_key_and_is_replayed() {
    let service = Service::start().await;
    let keyed = |body| service.call("POST /deposit").header("Idempotency-Key", "k").json(body).send();
    assert_eq!(
        [service.call("POST /deposit").json(5).told(), keyed("{").told()],
        ["400 IDEMPOTENCY_KEY_REQUIRED", "400 VALIDATION_FAILED"]
    );
    let answers =
        [keyed("5"), keyed(" 5 ")].map(|answer| (answer.text(), answer.header("idempotent-replayed").is_some()));
    assert_eq!(answers, [("5".to_owned(), false), ("5".to_owned(), true)]);
    assert_eq!(
        service.call("POST /deposit?account=b").header("Idempotency-Key", "k").json(5).told(),
        "422 IDEMPOTENCY_KEY_REUSED"
    );
    assert_eq!((keyed("6").told().as_str(), service.shop.balances()[0].as_str()), ("422 IDEMPOTENCY_KEY_REUSED", "5"));
}

#[tokio::test(flavor = "multi_thread")]
async fn a_degraded_answer_says_so() {
    let service = Service::start().await;
    assert_eq!(service.call("GET /list").send().json(), serde_json::json!({"data": 7, "meta": {"degraded": false}}));
    let old = service.call("GET /list").header("X-Down", "yes").send();
    assert!(
        old.json()["data"] == 7 && old.json()["meta"]["degraded"] == true && old.header("seawall-degraded").is_some()
    );
}

#[tokio::test(flavor = "multi_thread")]
async fn a_service_can_mount_the_console_under_a_path_of_its_own() {
    let (shop, config) = (Shop::<sqlx::Sqlite>::new(seawall_testbed::Kind::Sqlite).await, Default::default());
    let start = |ip: [u8; 4]| {
        seawall_console::Console::start(
            &shop.writes(&config),
            shop.store.clone(),
            &config,
            (ip, 0).into(),
            Some("token"),
        )
    };
    assert!(start([0; 4]).err().unwrap().to_string().contains("16 characters"));
    let console = start([127, 0, 0, 1]).unwrap();
    let (link, routes) = (console.sign_in_link().unwrap(), Router::new().nest("/ops", console.router()));
    let get = async |path: &str, cookie: &str| {
        routes
            .clone()
            .oneshot(http::Request::get(path).header("cookie", cookie).body(String::new()).unwrap())
            .await
            .unwrap()
    };
    let signed_in = get(&format!("/ops{link}"), "").await;
    let cookie = signed_in.headers()["set-cookie"].to_str().unwrap();
    assert!(signed_in.headers()["location"] == "/ops" && cookie.contains("Path=/ops;"));
    let page = axum::body::to_bytes(get("/ops", cookie).await.into_body(), 1 << 20).await.unwrap();
    let links = Vec::from_iter(
        str::from_utf8(&page)
            .unwrap()
            .split(" href=\"/")
            .skip(1)
            .map(|rest| format!("/{}", rest.split('"').next().unwrap())),
    );
    assert!(links.len() > 10);
    for link in links {
        assert_eq!(get(&link, cookie).await.status(), 200, "{link}");
    }
    assert_eq!(get("/ops/api/fallout", "").await.status(), 401);
}

#[tokio::test]
async fn a_handler_that_may_have_made_a_change_never_invites_a_repeat_as_if_it_had_not() {
    let edge = Edge::new(Arc::new(Engine::new(&config(POLICY).policy).unwrap()), async |_| Ok(Identity::default()));
    for (method, layer, code, outcome) in [
        ("POST", edge.endpoint("plain"), Code::RateLimited, Some("unknown")),
        ("POST", edge.endpoint("plain"), Code::ValidationFailed, None),
        ("POST", edge.command("plain"), Code::Contention, None),
        ("GET", edge.endpoint("plain"), Code::RateLimited, None),
    ] {
        let route = axum::routing::any(async move || Problem(Failure::new(code, ""))).layer(layer.unwrap());
        let request =
            http::Request::builder().method(method).header("Idempotency-Key", "k").body(String::new()).unwrap();
        let answer = Router::new().route("/", route).oneshot(request).await.unwrap();
        assert_eq!(answer.headers().get("seawall-outcome").map(|value| value.to_str().unwrap()), outcome, "{code:?}");
    }
}
