//! One run: callers repeat their orders on any node and services commit events and jobs, while nodes crash, freeze and
//! reload, and operators decide cases.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use seawall::write::Decision;
use seawall_durable::ParkedKind;
use tokio::time::sleep;

use crate::history::{History, Left};
use crate::node::Node;
use crate::provider::LONGEST_WAY;
use crate::world::{CALLERS_ORDERS, World};
use crate::{Scope, Without, events, jobs, ms, one_in};

const NODES: usize = 3;
/// Time for every deadline, freeze, lease and `giveUpAfter` to run out.
const CALM_LASTS: Duration = Duration::from_secs(100);

fn decision(case: uuid::Uuid, seen_generation: Option<i64>) -> Decision {
    Decision { case, seen_generation, by: "an operator".into(), note: "seen".into() }
}

/// An operator who reads the books when a request can no longer be on its way, and then takes a while to act.
async fn decide_write(world: Arc<World>, node: Node, order: usize) {
    let Some(key) = fastrand::choice(world.history.lock().keys_of(order)) else { return };
    let Some(seen) = world.record(&key).await else { return };
    let Some(case) = seen.open_case().map(|case| case.id) else { return };
    sleep(LONGEST_WAY + ms(10)).await;
    let is_applied = world.is_applied(&key);
    sleep(ms(fastrand::u64(..3000))).await;
    let decision = decision(case, Some(seen.generation));
    // Either may well be refused.
    let _ = match one_in(3) {
        true => node.writes.reconcile_again(seen.id, &decision).await,
        false => node.writes.resolve(seen.id, &decision, is_applied).await,
    };
}

/// An operator who replays or discards one event or job, and may race with another.
async fn release_parked(world: Arc<World>, node: Node) {
    let kind = if one_in(2) { ParkedKind::Event } else { ParkedKind::Job };
    let category = if kind == ParkedKind::Event { "EVENT_UNDELIVERABLE" } else { "JOB_DEAD" };
    let oldest =
        "SELECT case_id FROM seawall_fallout WHERE state = 'open' AND category = ? ORDER BY opened_at, case_id";
    let Some((case, store)) = world.sql(oldest, [category]).zip(node.store) else { return };
    sleep(ms(fastrand::u64(..3000))).await;
    let _ = store.release(&decision(case.parse().unwrap(), None), !one_in(3)).await;
}

/// What is left of the event or job with this id, if its row is as `row` says.
fn left_of(world: &World, id: &str, row: Option<Left>) -> Left {
    let has_case = |test: &str| {
        world.sql(&format!("SELECT '' FROM seawall_fallout WHERE parked_id = ? AND {test}"), [id]).is_some()
    };
    match row {
        Some(_) if has_case("state = 'open'") => Left::InCase,
        None if has_case("detail ->> '$.resolution.result' = 'rejected'") => Left::Discarded,
        row => row.unwrap_or(Left::Gone),
    }
}

async fn take_stock(world: &World) -> History {
    let mut history = std::mem::take(&mut *world.history.lock());
    for order in BTreeSet::from_iter(history.requests.clone()) {
        for key in history.keys_of(order) {
            history.records.extend(world.record(&key).await.map(|record| (key, record)));
        }
    }
    for (number, event) in history.events.iter_mut().enumerate() {
        let id = number.to_string();
        event.left =
            left_of(world, &id, world.sql("SELECT '' FROM seawall_outbox WHERE id = ?", [&id]).map(|_| Left::Waiting));
    }
    for job in &mut history.jobs {
        let id = jobs::id_of(job.order);
        let waits_for = world.sql("SELECT coalesce(waits_for, '') FROM seawall_job WHERE id = ?", [&id]);
        job.left =
            left_of(world, &id, waits_for.map(|write| if write.is_empty() { Left::Stuck } else { Left::Waiting }));
    }
    history
}

pub async fn tell(scope: Scope, without: Without) -> History {
    let world = World::new(scope, without).await;
    let mut nodes = Vec::from_iter((0..NODES).map(|_| Node::start(&world)));
    let mut order = 0;
    while world.has_faults() {
        // Often the same order again at once, so that repeats race.
        if !one_in(3) {
            sleep(ms(fastrand::u64(..800))).await;
            order = fastrand::usize(..CALLERS_ORDERS);
        }
        let node = &mut nodes[fastrand::usize(..NODES)];
        match fastrand::u32(..if scope == Scope::Writes { 40 } else { 64 }) {
            0 => {
                node.process.crash();
                *node = Node::start(&world);
            }
            1 => node.process.freeze(ms(fastrand::u64(..15_000))),
            2 => node.writes.engine().reload(&world.policy()).unwrap(),
            3..12 => drop(tokio::spawn(decide_write(world.clone(), node.clone(), order))),
            12..16 => drop([(); 3].map(|()| tokio::spawn(node.clone().call(order)))),
            16..40 => drop(tokio::spawn(node.clone().call(order))),
            40..44 => jobs::enqueue(&world),
            44..48 => drop(tokio::spawn(decide_write(world.clone(), node.clone(), CALLERS_ORDERS + order % 12))),
            48..52 => drop(tokio::spawn(release_parked(world.clone(), node.clone()))),
            _ => events::publish(&world),
        }
    }
    sleep(CALM_LASTS).await;
    take_stock(&world).await
}
