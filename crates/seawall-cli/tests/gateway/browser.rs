//! The console in a real browser. With `SCREENSHOTS=FOLDER`, each page is also saved there.

use seawall_testbed::*;

use crate::console::HOSTILE;
use crate::*;

fn signed_in(gateway: &Gateway) -> Browser {
    let browser = Browser::start();
    browser.open(&format!("http://{}/", gateway.admin_address));
    look_at(&browser, "login");
    browser.evaluate("document.querySelector('[autofocus]').focus()");
    browser.press(&format!("{ADMIN_TOKEN}{}", Browser::ENTER));
    browser.await_text("Needs a person");
    browser
}

/// Light and wide, and dark at a phone's width.
fn look_at(browser: &Browser, name: &str) {
    let mut backgrounds = Vec::new();
    for (width, is_dark) in [(360, true), (1280, false)] {
        browser.set_screen(width, is_dark);
        if let Some(folder) = std::env::var_os("SCREENSHOTS") {
            browser.screenshot(&std::path::Path::new(&folder).join(format!("{name}-{width}.png")));
        }
        assert_eq!(
            browser.evaluate("document.documentElement.scrollWidth - document.documentElement.clientWidth"),
            0,
            "{name} is wider than {width}"
        );
        backgrounds.push(browser.evaluate("getComputedStyle(document.body).backgroundColor"));
    }
    let unnamed = "[...document.querySelectorAll('input:not([type=hidden]), select, textarea')].filter(field => !field.labels.length && !field.ariaLabel).length";
    assert!(
        backgrounds[0] != backgrounds[1]
            && browser.evaluate(unnamed) == 0
            && browser.evaluate("document.images.length") == 1,
        "{name}"
    );
    assert_eq!(browser.complaints(), [""; 0], "{name}");
}

#[test]
fn an_operator_finds_a_payment_by_its_order_resolves_it_and_sees_its_timeline_change() {
    let pay = Mock::new(|_| Act::Drop);
    let gateway = serve(&pay, "operations: {charge: {match: POST /charges}}");
    let (case, other) = (lose_write(&gateway, "acme", "ord_123"), lose_write(&gateway, "globex", "ord_456"));
    let browser = signed_in(&gateway);
    browser.press(&format!("/ord_123{}", Browser::ENTER));
    browser.await_text("Timelines");
    assert!(!browser.text().contains("ord_456"));
    browser.click("order/ord_123");
    browser.await_text("Tried, unknown");
    assert!(!browser.text().contains("Resolved"));

    browser.click("See the case");
    browser.await_text("may still be on its way");
    browser.click("Resolve as applied");
    browser.await_text("is never sent again");
    assert_eq!(gateway.items("/api/fallout?state=open").len(), 2, "nothing happens before it is confirmed");
    browser.evaluate("document.querySelector('[autofocus]').focus()");
    browser.press(&format!("on the statement{}night shift{}", Browser::TAB, Browser::ENTER));
    browser.await_text("night shift closed it as applied");
    browser.click("order/ord_123");
    browser.await_text("Resolved as applied by night shift: on the statement");
    assert_eq!(
        gateway.admin(&format!("GET /api/fallout/{}", id_of(&case))).send().json()["evidence"]["status"],
        "RECONCILED"
    );

    browser.click("Overview");
    browser.await_text("Unknown outcome: 1 open");
    gateway.resolve(&other, "applied");
    browser.await_text("Nothing needs you");
    drop(gateway);
    browser.await_text("Seawall cannot be reached");
}

#[test]
fn a_link_from_elsewhere_opens_a_page_but_a_form_from_elsewhere_does_nothing() {
    let pay = Mock::new(|_| reply(200));
    let gateway = serve(&pay, "");
    let console = format!("http://{}", gateway.admin_address);
    let page = format!(
        "<a href='{console}/circuits'>Look</a><form method=post action='{console}/circuits/pay'><input name=action value=open><input name=reason value=r><button>Send</button></form>"
    );
    let (elsewhere, browser) =
        (Mock::new(move |_| reply(200).header("Content-Type", "text/html").body(&page)), signed_in(&gateway));
    for origin in [elsewhere.url.clone(), elsewhere.url.replace("127.0.0.1", "localhost")] {
        for (control, answer) in [("Look", "Last order"), ("Send", "FORBIDDEN")] {
            browser.open(&origin);
            browser.click(control);
            browser.await_text(answer);
        }
    }
    assert_eq!(gateway.items("/api/circuits")[0]["forced"], false);
}

#[test]
fn every_page_fits_a_phone_has_a_dark_side_and_breaks_no_rule_whether_empty_or_full() {
    let pay = Mock::new(|seen| match &*seen.target {
        "/charges" => Act::Drop,
        "/events" => reply(422),
        "/people" if seen.number % 7 == 0 => reply(503),
        _ => reply(200),
    });
    let dependencies = format!(
        "pay: {{url: '{0}', settleTime: 1ms, headers: {{Authorization: secret}}, operations: {{charge: {{match: POST /charges, timeout: 3s}}}}}}\ncrm: {{url: '{0}'}}\nbilling: {{url: '{0}'}}",
        pay.url
    );
    let text = policy(&dependencies) + "outbox: {invoice: {http: POST /billing/events}}";
    let gateway = Launch::new(BINARY, Kind::Sqlite, &text).start();
    let browser = signed_in(&gateway);
    let visit = |name: &str, place: &str| {
        browser.open(&format!("http://{}/{place}", gateway.admin_address));
        look_at(&browser, name);
    };
    let lists = [
        ("overview", ""),
        ("cases", "cases"),
        ("writes", "writes"),
        ("backlog", "backlog"),
        ("circuits", "circuits"),
        ("circuit", "circuits/billing"),
    ];
    for (name, place) in lists.into_iter().chain([
        ("search", "search?q=ord_1"),
        ("timeline", "timeline?entity=order/ord_1"),
        ("refusal", "cases/none"),
    ]) {
        visit(&format!("empty-{name}"), place);
    }

    let _relay = Launch::on(BINARY, &gateway.launch.store, &text).as_relay().start();
    gateway.launch.store.sql(&TestStore::events("invoice", "inv_7", 0..3));
    gateway.post("/pay/holds", "hold-1").header("X-Tenant-Id", "acme").header("Seawall-Entity", "order/ord_1").send();
    let cases = [
        ("acme", "ord_1"),
        ("acme", "ord_2"),
        ("globex", "ord_3"),
        (HOSTILE, &format!("{HOSTILE}{}", "w".repeat(120))),
    ]
    .map(|(tenant, key)| lose_write(&gateway, tenant, key));
    let parked = eventually("an event is parked", || gateway.items("/api/fallout?about=parked").pop());
    gateway
        .admin("POST /api/circuits/billing/open")
        .json(r#"{"reason": "Their release went wrong", "by": "night shift", "for": "1h"}"#)
        .send();
    until("there is a chart", || {
        (gateway.get("/crm/people").send(), gateway.admin("GET /").send().text().matches("h-1V100z").count() > 30).1
    });
    let single = [
        ("search", "search?q=ord_1".to_owned()),
        ("timeline", "timeline?entity=order/ord_1".to_owned()),
        ("case", format!("cases/{}", id_of(&cases[0]))),
        ("hostile-case", format!("cases/{}", id_of(&cases[3]))),
        ("parked-case", format!("cases/{}", id_of(&parked))),
        ("write", format!("writes/{}", id_of(&cases[0]["evidence"]))),
        ("policy", "policy?dependency=pay".to_owned()),
    ];
    for (name, place) in single.iter().map(|(name, place)| (*name, place.as_str())).chain(lists) {
        visit(name, place);
    }
    browser.click("Cases");
    browser.await_text("The gravest first");
    browser.evaluate("document.querySelector('[data-tick-all]').focus()");
    browser.press(" ");
    browser.click("Resolve as not applied");
    browser.await_text("Resolve as not applied: 4 cases");
    look_at(&browser, "confirm");
    browser.evaluate("document.querySelector('[autofocus]').focus()");
    browser.press(&format!("none is there{}{}", Browser::TAB, Browser::ENTER));
    browser.await_text("what was done");
    look_at(&browser, "done");
    assert_eq!(gateway.items("/api/fallout?state=open"), [parked]);
}
