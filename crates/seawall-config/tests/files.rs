//! Policy files, good and bad.
#![allow(clippy::unwrap_used)]

use std::path::Path;
use std::time::Duration;

use seawall::*;
use seawall_config::*;

fn parse(text: &str) -> Result<Config, ConfigError> {
    let variables = |name: &str| match name {
        "SECRET" => Some("hush ${NOT_AGAIN}".to_owned()),
        "SECONDS" => Some("7".to_owned()),
        "EMPTY" => Some(String::new()),
        _ => None,
    };
    Config::parse(text, Path::new("policy.yaml"), Purpose::General, &variables)
}

/// A file whose fourth line holds the settings of the dependency `pay`.
fn with(settings: &str) -> String {
    format!("resilience:\n  dependencies:\n    pay:\n      {settings}\n")
}

fn operation<'a>(config: &'a Config, name: &str) -> &'a OperationPolicy {
    &config.policy.dependencies["pay"].operations[name]
}

fn seconds(count: u64) -> Duration {
    Duration::from_secs(count)
}

const LAYERED: &str = r#"
gateway:
  listen: localhost:7400
  clients:
    checkout: {token: 007, tenants: [acme], role: app}
resilience:
  defaults:
    timeout: 4s
    retry: &patient {maxAttempts: 5, maxDelay: 9s}
    headers: {X-Version: 1.10, X-Gone: soon}
    rateLimits: [{limit: 1, per: 1s}]
  dependencies:
    pay:
      url: https://pay.example/v1
      headers: {Authorization: "Bearer ${SECRET}", X-Plain: "“Zoë” $${KEPT}", X-Gone: ~}
      retry: {initialDelay: PT0.2S, budget: {percent: 20%}}
      circuitBreaker: {failureRateThreshold: "30", window: 30s}
      bulkhead: {maxConcurrentCalls: 25, maxWaitDuration: 1s}
      rateLimits: [{limit: 600, per: 1m, by: [tenant, operation]}]
      reconcile: {applied: {status: 200}, lookup: "GET /any/{key}", giveUpAfter: 1h}
      operations:
        charge:
          match: POST /charges/{id}
          timeout: ${SECONDS}s
          retry: {<<: *patient, maxAttempts: 1}
          circuitBreaker: {minimumCalls: 5}
          bulkhead: orders
          reconcile:
            lookup: GET /charges/{id}
        methods:
          match: get /methods
          dedupeWindow: ${UNSET:-1d}
          fallback: {lastKnown: 10m}
  bulkheads:
    orders: {maxConcurrent: 30, queueSize: 10}
"#;

#[test]
fn a_dependency_with_nothing_but_a_url_has_the_safe_defaults() {
    let config = parse(&with("url: http://127.0.0.1")).unwrap();
    let (pay, write, endpoint) =
        (&config.policy.dependencies["pay"], operation(&config, OTHER_WRITES), &config.endpoints[0]);
    assert_eq!(
        [write.timeout, write.deadline(), write.slow_after(), endpoint.transport.connect_timeout],
        [10, 30, 8, 2].map(seconds)
    );
    let budget = Some(RetryBudgetPolicy { percent: 10.0, min_per_second: 5.0 });
    let initial_delay = Duration::from_millis(100);
    assert_eq!(
        write.retry,
        RetryPolicy { max_attempts: 3, initial_delay, max_delay: seconds(2), jitter: true, budget }
    );
    let breaker = BreakerPolicy {
        failure_rate: 50.0,
        slow_call_rate: 60.0,
        minimum_calls: 20,
        window: Window::Count(100),
        open_for: seconds(30),
        trial_calls: 3,
    };
    assert_eq!(pay.breaker, Some(breaker));
    assert_eq!(
        pay.bulkhead,
        BulkheadChoice::Own(BulkheadPolicy { max_concurrent: 100, queue_size: 0, max_wait: None, adaptive: false })
    );
    let write = write.write;
    assert_eq!((write.requires_key, write.requires_reconciliation, write.dedupe_window), (true, true, None));
    assert_eq!(
        [write.settle_time, write.retention, write.give_up_after, write.deliver_within],
        [30, 604_800, 900, 3600].map(seconds)
    );
    assert_eq!((endpoint.max_body_size, write.max_stored_response), (10 << 20, 1 << 20));
}

#[test]
fn each_layer_overrides_the_one_above_it_key_by_key() {
    let config = parse(LAYERED).unwrap();
    let (pay, charge, methods) =
        (&config.policy.dependencies["pay"], operation(&config, "charge"), operation(&config, "methods"));
    assert_eq!([methods.timeout, charge.timeout, charge.deadline()], [4, 7, 21].map(seconds));
    assert_eq!((methods.effect, charge.effect, methods.retry.max_attempts), (Effect::Read, Effect::Write, 5));
    let budget = Some(RetryBudgetPolicy { percent: 20.0, min_per_second: 5.0 });
    let initial_delay = Duration::from_millis(200);
    assert_eq!(
        charge.retry,
        RetryPolicy { max_attempts: 1, initial_delay, max_delay: seconds(9), jitter: true, budget }
    );
    let shared = BreakerPolicy { failure_rate: 30.0, window: Window::Time(seconds(30)), ..Default::default() };
    assert_eq!((pay.breaker, methods.breaker), (Some(shared), BreakerChoice::Shared));
    assert_eq!(charge.breaker, BreakerChoice::Own(BreakerPolicy { minimum_calls: 5, ..shared }));
    assert_eq!(
        pay.bulkhead,
        BulkheadChoice::Own(BulkheadPolicy {
            max_concurrent: 25,
            queue_size: 25,
            max_wait: Some(seconds(1)),
            adaptive: false
        })
    );
    assert_eq!((&charge.bulkhead, &methods.bulkhead), (&Some(BulkheadChoice::Named("orders".into())), &None));
    assert_eq!((pay.rate_limits.len(), pay.rate_limits[0].limit, charge.rate_limits.len()), (1, 600, 0));
    assert_eq!((charge.write.give_up_after, methods.write.dedupe_window), (seconds(3600), Some(seconds(86_400))));
    let endpoint = &config.endpoints[0];
    assert_eq!(Vec::from_iter(endpoint.lookup.as_ref().unwrap().placeholders().map(Placeholder::name)), ["id"]);
    let header = |name| endpoint.headers.get(name).map(|value| str::from_utf8(value.as_bytes()).unwrap());
    let expected = [Some("Bearer hush ${NOT_AGAIN}"), Some("1.10"), Some("“Zoë” ${KEPT}"), None];
    assert_eq!(["authorization", "x-version", "x-plain", "x-gone"].map(header), expected);
    assert_eq!(secrecy::ExposeSecret::expose_secret(&config.gateway.clients[0].token), "007");
    assert!(!format!("{config:?}").contains("hush"));
}

#[test]
fn durations_are_iso_8601_or_short() {
    let spellings = [
        ("PT0.05S", 50),
        ("250ms", 250),
        ("1.5s", 1500),
        ("2m", 120_000),
        ("1m30s", 90_000),
        ("24h", 86_400_000),
        ("P1D", 86_400_000),
        ("7d", 604_800_000),
    ];
    for (text, millis) in spellings {
        assert_eq!(parse_duration(text), Ok(Duration::from_millis(millis)), "{text}");
    }
}

#[test]
fn each_mistake_gets_its_line_and_its_mend() {
    for (settings, words) in [
        ("timeot: 2s", "did you mean `timeout`?"),
        ("circuit_breaker: false", "did you mean `circuitBreaker`?"),
        ("maxAttempts: 2", "under `retry`"),
        ("circuitBreaker: {slidingWindowSize: 10}", "`window: 100`"),
        ("retry: {jitter: true, jitter: false}", "duplicate key `jitter`"),
        ("headers: {X-A: 1, x-a: 2}", "duplicate key"),
        ("bulkhead: {maxConcurrent: 1, maxConcurrentCalls: 1}", "duplicate"),
        ("retry: {max_attempts: 2}", "did you mean `maxAttempts`?"),
        ("x-retry: {}", "unknown key"),
        ("headers: {Authorization: “Bearer hush”}", "curly quotes"),
        ("operations: {cre\u{301}er: {}}", "accented letters again"),
        ("timeout: 30", "a bare number"),
        ("timeout: '0'", "a bare number"),
        ("timeout: 0s", "from 1ms to 1d"),
        ("timeout: -1s", "negative"),
        ("timeout: false", "not a duration"),
        ("timeout:", "has no value"),
        ("retention: P1M", "months or years"),
        ("retry: {maxAttempts: 0}", "from 1 to 100"),
        ("retry: {maxAttempts: 99999999999999999999999}", "from 1 to 100"),
        ("retry: false", "{maxAttempts: 1}"),
        ("circuitBreaker: {failureRateThreshold: 0.5}", "a percentage from 1 to 100"),
        ("circuitBreaker: {failureRateThreshold: .nan}", "a percentage from 1 to 100"),
        ("circuitBreaker: {window: 0}", "out of range"),
        ("bulkhead: orders", "resilience.bulkheads"),
        ("rateLimits: [{limit: 5}]", "needs `per`"),
        ("rateLimits: [{limit: 5, per: 1s, by: [user]}]", "one of tenant, operation"),
        ("maxBodySize: big", "10MiB"),
        ("url: pay.example", "https://pay.example/v1"),
        ("url: 'https://shop:${SECRET}@pay.example'", "`headers`"),
        ("url: https://pay.example/?a=1", "query"),
        ("url: ${UNSET}", "set UNSET"),
        ("url: ${EMPTY}", "set EMPTY"),
        ("url: ${UNSET", "not closed"),
        ("url: ${file:missing}", "missing cannot be read"),
        ("timeout: ${SECRET}", "`${SECRET}`: not a duration"),
        ("headers: {A: ${SECRET}}", "put quotes around"),
        ("headers: {A: \"hush\\n1\"}", "line break"),
        ("headers: Authorization:hush", "`key: value` pairs"),
        ("tls: {cert: '-----BEGIN X'}", "needs `key`"),
        ("key: {json: key}", "/key"),
        ("auth: {basic: {username: 'a:b', password: hush}}", "colon"),
        ("{auth: {basic: {username: a, password: hush}}, headers: {authorization: hush}}", "sets this header too"),
        ("auth: {username: a}", "exactly one way"),
        ("answers: [{is: applied}]", "tests nothing"),
        ("answers: [{status: 700, is: applied}]", "not a status"),
        ("operations: {'a.b': {}}", "cannot be a name"),
        ("operations: {a: {match: /x}}", "a method and a path"),
        ("operations: {a: {match: 'GET /x/:id'}}", "{id}, not :id"),
        ("operations: {a: {match: 'GET /x?y=1'}}", "query"),
        ("operations: {a: {match: '* /x'}}", "needs `effect`"),
        ("operations: {a: {match: 'GET /{x}'}, b: {match: 'GET /{y}/'}}", "the same requests as `a`"),
        ("operations: {a: {match: POST /x, fallback: {lastKnown: 1m}}}", "is a write"),
        ("operations: {a: {effect: idempotent, fallback: source-of-truth}}", "is idempotent"),
        ("operations: {a: {effect: read, critical: true, fallback: {lastKnown: 1m}}}", "is critical"),
        ("reconcile: {lookup: 'GET /{key}'}", "needs `applied`"),
        ("reconcile: {lookup: 'GET /{id}', applied: {status: 200}}", "cannot fill"),
        ("reconcile: {lookup: 'GET /all', applied: {status: 200}}", "the same question"),
        ("reconcile: {lookup: 'GET /../{key}', applied: {status: 200}}", "below the dependency's url"),
        ("reconcile: {lookup: 'POST /q', body: {k: {key}}, applied: {status: 200}}", "put it in quotes"),
        ("reconcile: {lookup: 'GET /{key}', applied: {status: 200}, notApplied: {status: 200}}", "the same test"),
    ] {
        let error = parse(&with(settings)).err().unwrap_or_else(|| unreachable!("{settings} was taken"));
        let said = error.to_string();
        assert!(said.contains(words) && said.contains("mend: ") && !said.contains("hush"), "{settings}\n{said}");
        assert!(error.problems().iter().all(|problem| problem.line() == 4), "{settings}\n{said}");
    }
}

#[test]
fn a_file_that_is_no_policy_is_refused_with_its_cause() {
    for (text, words) in [
        ("", "needs `resilience`"),
        ("# only a comment", "needs `resilience`"),
        ("- a list", "`key: value` pairs"),
        ("dependencies: {}", "under a top-level `resilience`"),
        ("resilience: {}\n---\nresilience: {}", "3:1: a second document"),
        ("gateway: {clients: {a: {token: t}, b: {token: t}}}\nresilience: {}", "another client's token"),
    ] {
        let said = parse(text).unwrap_err().to_string();
        assert!(said.contains(words), "{said}");
    }
}

#[test]
fn one_run_shows_every_mistake_once() {
    let text = "resilience:\n  defaults: {timeout: 1}\n  dependencies:\n    a: {urk: x}\n    b: {deadline: x}\n";
    assert_eq!(Vec::from_iter(parse(text).unwrap_err().problems().iter().map(Problem::line)), [2, 4, 5]);
}

#[test]
fn messaging_and_endpoints_are_read_and_their_mistakes_are_named() {
    let kafka = "kafka: {brokers: [a:1, b:2], tls: true, sasl: {mechanism: PLAIN, username: u, password: '${SECRET}'}}";
    let config =
        parse(&format!("{kafka}\noutbox: {{order: {{kafka: orders}}}}\nredis: {{url: 'redis://:${{SECRET}}@r'}}"))
            .unwrap();
    assert!(matches!(&config.outbox["order"], Destination::Kafka(topic) if topic == "orders"));
    let property = |name: &str| secrecy::ExposeSecret::expose_secret(&config.kafka.as_ref().unwrap().properties[name]);
    assert_eq!(["bootstrap.servers", "security.protocol"].map(property), ["a:1,b:2", "sasl_ssl"]);
    assert!(!format!("{config:?}").contains("hush"));
    for (text, words) in [
        ("outbox: {order: {kafka: orders}}", "no `kafka` section"),
        ("outbox: {order: orders}", "{kafka: TOPIC}"),
        ("outbox: {order: {http: POST /billing/events}}", "no dependency `billing`"),
        ("kafka: {brokers: a}\noutbox: {order: {kafka: 'my topic'}}", "not a topic's name"),
        ("kafka: {brokers: a, properties: {acks: '1'}}", "Seawall's to set"),
        (&kafka.replace("tls: true,", ""), "`tls`"),
        ("redis: {url: '${SECRET}'}", "must begin with redis://"),
        ("redis: {url: 'redis://:a/${SECRET}@r'}", "percent-encoded"),
        ("redis: {url: 'redis://:a#${SECRET}@r'}", "percent-encoded"),
        ("redis: {url: 'redis://r/orders'}", "cannot be read"),
        ("camunda: {timeout: 2s}", "has no `url`"),
        ("camunda: 'http://c'", "`key: value` pairs"),
        ("camunda: {url: 'http://c'}\nresilience: {dependencies: {camunda: {}}}", "also under `dependencies`"),
        ("resilience: {endpoints: {submit: {target: 3}}}", "`target`"),
        ("resilience: {endpoints: {submit: {bulkhead: missing}}}", "missing"),
    ] {
        let said = parse(text).err().unwrap_or_else(|| unreachable!("{text} was taken")).to_string();
        assert!(said.contains(words) && said.contains("mend: ") && !said.contains("hush"), "{text}\n{said}");
    }
}

#[test]
fn camunda_has_its_own_operations_and_nothing_from_defaults() {
    for url in ["http://c/id", "http://c/id/", "http://c/id/v2/"] {
        let text = format!(
            "resilience: {{defaults: {{headers: {{X-Key: k}}}}}}\ncamunda: {{url: '{url}', dedupeWindow: 1d, operations: {{start: {{timeout: 7s}}}}}}"
        );
        let config = parse(&text).unwrap();
        assert!(
            config
                .endpoints
                .iter()
                .all(|endpoint| endpoint.url.as_str() == "http://c/id/v2" && endpoint.headers.is_empty())
        );
        let start = &config.policy.dependencies[CAMUNDA].operations["start"];
        assert_eq!(
            (start.timeout, start.write.reconcile, start.write.dedupe_window),
            (seconds(7), Reconcile::Lookup, None)
        );
    }
}

#[test]
fn the_nearest_layer_gives_the_credential_however_it_is_written() {
    let (basic, header) = ("auth: {basic: {username: a, password: b}}", "headers: {Authorization: own}");
    let oauth2 = "auth: {oauth2: {tokenUrl: 'https://id.example', clientId: a, clientSecret: b}}";
    for (inherited, own, sent) in [
        (basic, header, Some("own")),
        (oauth2, header, Some("own")),
        (oauth2, "headers: {authorization: ~}", None),
        (header, basic, Some("Basic YTpi")),
    ] {
        let text = format!(
            "resilience: {{defaults: {{{inherited}}}, dependencies: {{pay: {{url: 'https://pay.example', {own}}}}}}}"
        );
        let endpoint = &parse(&text).unwrap().endpoints[0];
        let header = endpoint.headers.get("authorization").map(|value| value.to_str().unwrap());
        assert_eq!((header, endpoint.oauth2.is_some()), (sent, false), "{text}");
    }
}

#[test]
fn a_hedge_takes_a_percentile_or_a_duration_in_either_form() {
    let after = Hedge::After(Duration::from_millis(50));
    for (text, hedge) in [("PT0.05S", after), ("50ms", after), ("P99", Hedge::Percentile(99.0))] {
        let config = parse(&with(&format!("hedge: {{after: {text}}}"))).unwrap();
        assert_eq!(operation(&config, OTHER_READS).hedge, Some(hedge));
    }
}

#[test]
fn a_whole_lookup_takes_nothing_of_another_but_its_patience() {
    for (own, has_not_applied) in [
        ("lookup: 'GET /b/{key}'", true),
        ("lookup: 'GET /b/{key}', notApplied: none", false),
        ("lookup: 'GET /b/{key}', applied: {status: 200}", false),
    ] {
        let shared = "lookup: 'GET /a/{key}', applied: {status: 200}, notApplied: {status: 404}, giveUpAfter: 1s";
        let config = parse(&format!(
            "resilience: {{dependencies: {{pay: {{url: 'http://127.0.0.1', reconcile: {{{shared}}}, operations: {{b: {{match: POST /b, reconcile: {{{own}}}}}}}}}}}}}"
        ))
        .unwrap();
        let lookup =
            config.endpoints.iter().find(|endpoint| endpoint.operation == "b").unwrap().lookup.as_ref().unwrap();
        let patience = config.policy.dependencies["pay"].operations["b"].write.give_up_after;
        assert_eq!((lookup.not_applied.is_some(), patience.as_secs()), (has_not_applied, 1), "{own}");
    }
}
