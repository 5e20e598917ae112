//! Rate limits that gateways share through Redis.

use seawall_testbed::*;

use crate::BINARY;

#[test]
fn nodes_share_a_limit_and_each_keeps_its_own_without_redis() {
    let (mut redis, pay) = (RedisServer::start(), Mock::new(|_| reply(200)));
    // With the usual 100 ms, a busy machine would pass for a hung Redis.
    let dependencies = format!(
        "pay: {{url: '{}', rateLimits: [{{limit: 6, per: 1h, by: [tenant]}}]}}\nredis: {{timeout: 1s, retry: {{maxAttempts: 1}}}}",
        pay.url
    );
    let file = policy(&dependencies) + &format!("redis: {{url: '{}'}}\n", redis.url);
    let nodes = [(); 2].map(|()| Launch::new(BINARY, Kind::Sqlite, &file).start());
    let admitted = |tenant: &str| {
        let statuses =
            together(16, |number| nodes[number % 2].get("/pay/x").header("X-Tenant-Id", tenant).send().status);
        assert!(statuses.iter().all(|status| [200, 429].contains(status)), "{statuses:?}");
        statuses.iter().filter(|status| **status == 200).count()
    };
    assert_eq!([admitted("a"), admitted("b"), admitted("a")], [6, 6, 0]);
    redis.signal("STOP");
    assert_eq!(admitted("hung"), 12);
    redis.kill();
    assert_eq!(admitted("dead"), 12);
}

#[test]
fn the_log_says_why_redis_cannot_be_used_and_not_its_password() {
    let (redis, pay) = (RedisServer::start(), Mock::new(|_| reply(200)));
    redis.command("CONFIG SET requirepass right");
    let file =
        policy(&format!("pay: {{url: '{}', rateLimits: [{{limit: 6, per: 1h}}]}}\nredis: {{timeout: 9s}}", pay.url));
    let url = redis.url.replace("://", "://:hush@");
    let gateway = Launch::new(BINARY, Kind::Sqlite, &format!("{file}redis: {{url: '{url}'}}\n")).start();
    assert_eq!([(); 3].map(|()| gateway.get("/pay/x").told()), ["200"; 3]);
    let lines =
        eventually("it is logged", || Some(gateway.logged("a call to Redis failed")).filter(|lines| !lines.is_empty()));
    assert_eq!(
        (lines[0]["cause"].as_str(), gateway.launch.log().contains("hush")),
        (Some("it answered WRONGPASS"), false)
    );
}
