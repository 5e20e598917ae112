//! The webhook.

use seawall_testbed::*;
use serde_json::json;

use crate::*;

fn with_webhook(pay: &Mock, app: &Mock) -> String {
    policy(&format!("pay: {{url: '{}'}}\napp: {{url: '{}', circuitBreaker: false}}", pay.url, app.url))
        + "webhook: POST /app/seawall\n"
}

on_both_stores! {
    fn an_application_is_told_of_a_case_and_of_its_outcome_even_after_a_crash(kind: Kind) {
        let (pay, app) = (Mock::new(|_| Act::Drop), Mock::dead(|_| reply(204)));
        let mut gateway = Launch::new(BINARY, kind, &with_webhook(&pay, &app)).start();
        let relay_without_it = Launch::on(BINARY, &gateway.launch.store, "outbox: {}").as_relay().start();
        let case = lose_write(&gateway, "acme", "k");
        assert_eq!(relay_without_it.resolve(&case, "applied").status, 200);
        gateway.launch.store.sql("DELETE FROM seawall_lease");
        gateway.restart();
        app.listen(None);
        events::await_left(&gateway.launch.store, 0);
        let told = Vec::from_iter(app.seen().iter().map(|seen| {
            let body = seen.json();
            json!([seen.header("ce-type"), seen.header("x-tenant-id"), body["entity"], body["key"], body["outcome"], body["case"]["id"]])
        }));
        let of = |kind, outcome, case| json!([kind, "acme", "order/k", "k", outcome, case]);
        assert_eq!(told, [of("seawall.case.opened", "unknown", Some(id_of(&case))), of("seawall.write.settled", "applied", None)]);
    }

    fn a_parked_event_is_told_of_and_a_parked_webhook_is_not(kind: Kind) {
        let (pay, app) = (Mock::new(|_| reply(200)), Mock::new(|_| reply(404)));
        let gateway = Launch::new(BINARY, kind, &with_webhook(&pay, &app)).start();
        let store = &gateway.launch.store;
        store.sql(&TestStore::events("unrouted", "1", [1]));
        gateway.post("/pay/charges", "healthy").send();
        sleep_ms(500);
        assert_eq!((store.count("seawall_outbox WHERE state = 'ready'"), app.seen().len()), (1, 0), "a gateway delivers nothing else");
        let _relay = Launch::on(BINARY, store, &with_webhook(&pay, &app)).as_relay().start();
        until("both are parked", || gateway.items("/api/fallout?about=parked").len() == 2);
        assert_eq!((store.count("seawall_outbox"), app.seen().len(), app.seen()[0].json()["entity"].as_str()), (2, 1, Some("unrouted/1")));
        assert_eq!(gateway.items("/api/timeline/unrouted/1")[0]["event"], "case-opened");
    }
}
