//! One process with a real engine and, on a disk, a real store, relay and job loop.

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use seawall::write::*;
use seawall::*;
use seawall_durable::{Relay, Store, simulation};
use tokio::time::{sleep, timeout};

use crate::history::Answer;
use crate::process::{FOR_EVER, Process};
use crate::store::{Connection, WORST_SKEW_MS};
use crate::world::{DEPENDENCY, KEYLESS_ORDERS, World};
use crate::{Without, events, jobs, ms, one_in};

const TARGET: &str = "the provider";

#[derive(Clone)]
pub struct Node {
    pub world: Arc<World>,
    pub process: Arc<Process>,
    pub writes: Writes,
    pub store: Option<Arc<Store>>,
}

/// A request that has its answer.
pub struct Asked {
    request: usize,
    amount: u8,
    asked_at: Duration,
    pub written: Written<()>,
}

impl Node {
    pub fn start(world: &Arc<World>) -> Self {
        let process = Arc::new(Process::start());
        let skew_ms = fastrand::i64(-WORST_SKEW_MS..=WORST_SKEW_MS);
        let connection = || Connection { world: world.clone(), process: process.clone(), skew_ms };
        let store = world.disk.as_ref().map(|disk| Arc::new(simulation::connect(disk, connection())));
        let ledger = store.clone().map(|store| store as Arc<dyn Ledger>).unwrap_or_else(|| Arc::new(connection()));
        let writes = Writes::new(Arc::new(Engine::new(&world.policy()).unwrap()), ledger);
        writes.add_routes(Arc::new(Background(world.clone(), process.clone(), writes.engine().clone())));
        let node = Self { world: world.clone(), process, writes: writes.clone(), store };
        let beside = (node.store.clone())
            .map(|store| (Relay::start(store.clone(), events::sinks(world, &node.process)), jobs::start(&node, store)));
        tokio::spawn(async move { (writes.settle_forever().await, beside) });
        node
    }

    pub async fn write(&self, order: usize, context: &Context, queue: bool) -> Asked {
        self.process.runs().await;
        let (world, asked_at) = (&self.world, self.world.now());
        let request = {
            let requests = &mut world.history.lock().requests;
            requests.push(order);
            requests.len() - 1
        };
        // Some callers use a key for two requests.
        let amount = u8::from(order < KEYLESS_ORDERS.start && order % 10 < 5 && one_in(3));
        let write = WriteRequest {
            key: Key::new(&order.to_string()).ok().filter(|_| !KEYLESS_ORDERS.contains(&order)),
            content: Digester::new(&order.to_string()).field([amount]).finish(),
            target: TARGET.into(),
            reference: [("order".into(), order.to_string().into())].into(),
            encoded: Some(format!("{order} {amount}").into()),
            queue,
            ..Default::default()
        };
        let operation = self.writes.engine().operation(DEPENDENCY, World::operation(order)).unwrap();
        let charge =
            Charge { world: world.clone(), process: self.process.clone(), order, amount, request: Some(request) };
        let written = self.writes.write(&operation, context, &write, charge).await;
        self.process.runs().await;
        Asked { request, amount, asked_at, written }
    }

    /// Notes that a caller has its answer.
    pub async fn note(&self, &Asked { request, amount, asked_at, ref written }: &Asked, order: usize) {
        let key = match (KEYLESS_ORDERS.contains(&order), written.attempt) {
            (false, _) => Some(order.to_string().into()),
            (true, Some(id)) => self.world.ledger.get(id).await.unwrap().map(|record| record.key),
            (true, None) => None,
        };
        let (told_at, outcome, is_queued) =
            (self.world.now(), written.outcome, matches!(written.result, WriteResult::Queued));
        let is_reused = matches!(&written.result, WriteResult::Failed(why) if why.code() == Code::IdempotencyKeyReused);
        let amount = (!is_reused).then_some(amount);
        self.world.history.lock().answers.push(Answer {
            order,
            amount,
            key,
            request,
            asked_at,
            told_at,
            outcome,
            is_queued,
        });
    }

    /// One caller's request, which may be short of time or leave early.
    pub async fn call(self, order: usize) {
        let budget = if one_in(4) { TimeoutBudget::from_now(ms(fastrand::u64(..1500))) } else { Default::default() };
        let (context, queue) = (Context { budget, ..Default::default() }, order % 5 == 4 && !one_in(4));
        let patience = if one_in(6) { ms(fastrand::u64(..500)) } else { FOR_EVER };
        let Ok(asked) = timeout(patience, self.write(order, &context, queue)).await else { return };
        let has_left = one_in(10);
        if !has_left {
            self.note(&asked, order).await;
        }
        if !has_left || self.world.without == Without::Receipt {
            asked.written.receipt.into_iter().for_each(Receipt::sign);
        }
    }
}

#[derive(Clone)]
struct Charge {
    world: Arc<World>,
    process: Arc<Process>,
    order: usize,
    amount: u8,
    request: Option<usize>,
}

impl Charge {
    async fn send_now(self, key: Text) -> Result<Reply<()>, Fault> {
        let answer = self.world.send((self.order, self.amount), key, self.request).await;
        self.process.runs().await;
        answer
    }
}

impl Call for Charge {
    type Answer = ();

    async fn send(&self, _: Try, wire: &Wire<'_>) -> Result<Reply<()>, Fault> {
        let key = Text::from(wire.key().unwrap());
        // Between its claim and its send is the worst moment for a node to freeze.
        if self.world.has_faults() && one_in(30) {
            self.process.freeze(ms(fastrand::u64(..15_000)));
        }
        if self.world.without == Without::RowDeadline {
            let late = self.clone();
            return tokio::spawn(async move { (late.process.runs().await, late.send_now(key).await).1 }).await.unwrap();
        }
        wire.preparing();
        sleep(ms(fastrand::u64(..5))).await;
        self.process.runs().await;
        if self.world.is_stormy(self.order) && one_in(8) {
            return Err(Fault::unsent("the connection was refused"));
        }
        wire.sending()?;
        self.clone().send_now(key).await
    }
}

impl WriteCall for Charge {
    fn snapshot(&self, (): &(), _: Certainty) -> Option<Bytes> {
        Some("the answer".into())
    }
}

struct Lookup(Charge, Text);

impl Call for Lookup {
    type Answer = Finding;

    async fn send(&self, _: Try, _: &Wire<'_>) -> Result<Reply<Finding>, Fault> {
        self.0.process.runs().await;
        let finding = self.0.world.look_up(self.0.order, &self.1).await;
        self.0.process.runs().await;
        finding
    }
}

struct Background(Arc<World>, Arc<Process>, Arc<Engine>);

impl Routes for Background {
    fn route(&self, dependency: &str, operation: &str) -> Option<Box<dyn Tender>> {
        Some(Box::new(Recovery(self.0.clone(), self.1.clone(), self.2.operation(dependency, operation)?)))
    }
}

struct Recovery(Arc<World>, Arc<Process>, Arc<Operation>);

impl Recovery {
    fn charge(&self, order: &str, amount: u8) -> Charge {
        Charge { world: self.0.clone(), process: self.1.clone(), order: order.parse().unwrap(), amount, request: None }
    }
}

impl Recoverable for Recovery {
    type Request = Charge;
    type Lookup = Lookup;

    fn operation(&self) -> &Arc<Operation> {
        &self.2
    }

    fn target(&self) -> &str {
        TARGET
    }

    fn request(&self, encoded: &Bytes) -> Option<Charge> {
        let (order, amount) = str::from_utf8(encoded).ok()?.split_once(' ')?;
        Some(self.charge(order, amount.parse().ok()?))
    }

    fn lookup(&self, attempt: &Attempt) -> Result<Lookup, String> {
        Ok(Lookup(self.charge(&attempt.detail.reference["order"], 0), attempt.key.clone()))
    }
}
