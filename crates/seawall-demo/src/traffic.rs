//! What goes on while the demo stays, so that its console has something to show.

use std::net::SocketAddr;
use std::time::Duration;

use http::Request;
use serde_json::json;
use tokio::time::interval;

use crate::shop::exchange;

const TENANTS: [&str; 3] = ["acme", "globex", "initech"];
const TICK: Duration = Duration::from_millis(50);
/// An hour, so that a demo that is forgotten does not fill a disk.
const TICKS: u64 = 72_000;

fn write(path: &str, number: u64, key: &str) -> (http::request::Builder, String) {
    let request = Request::post(path)
        .header("content-type", "application/json")
        .header("x-tenant-id", TENANTS[number as usize % TENANTS.len()])
        .header("idempotency-key", format!("{key}-{number}"))
        .header("seawall-entity", format!("order/order-{number}"));
    (request, json!({"order": format!("{key}-{number}")}).to_string())
}

/// Pays three orders and their payouts, whose answers are lost.
pub async fn lose_payouts(gateway: SocketAddr) {
    for number in 1001..1004 {
        let ((charge, order), (payout, body)) =
            (write("/payment/charges", number, "charge"), write("/payout/payouts", number, "payout"));
        let _ = (
            exchange(gateway, charge, order).await,
            exchange(gateway, payout.header("demo-fault", "lose-answer"), body).await,
        );
    }
}

/// Orders and reads, in waves.
pub async fn flow(gateway: SocketAddr) {
    let mut pace = interval(TICK);
    pace.set_missed_tick_behavior(tokio::time::MissedTickBehavior::Skip);
    for tick in 0..TICKS {
        pace.tick().await;
        let busy = 0.6 + 0.3 * (tick as f64 / 150.0).sin();
        let (order, body) = write("/payment/charges", 2000 + tick, "order");
        let read = Request::get(format!("/statements/books/order-{}", tick % 20));
        let read = if fastrand::u8(..40) == 0 { read.header("demo-fault", "flaky") } else { read };
        for (request, body, share) in [(order, body, busy / 2.0), (read, String::new(), busy)] {
            if fastrand::f64() < share {
                tokio::spawn(exchange(gateway, request, body));
            }
        }
    }
}
