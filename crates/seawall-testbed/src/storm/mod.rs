//! A storm: many writes through two nodes on one store, while processes, connections and the database fail. In the end
//! the provider's own books are held against what callers were told and what the ledger says.

mod provider;

use std::collections::{BTreeMap, HashMap, VecDeque};
use std::net::SocketAddr;
use std::path::Path;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use serde_json::json;

use self::provider::Books;
use crate::{
    ADMIN_TOKEN, Call, Cluster, Gate, Gateway, Kind, Launch, Relay, TestStore, Trap, policy, sleep_ms, together,
};

const CALLERS: usize = 24;
/// Past a row's deadline and its settle time, so that the other node has ruled on the frozen one's writes.
const FREEZE_MS: u64 = 4500;
const MOST_REPEATS: u32 = 6;

pub struct Storm<'a> {
    pub binary: &'a Path,
    pub kind: Kind,
    pub writes: usize,
    /// How often each kind of fault strikes.
    pub rounds: usize,
    pub seed: u64,
}

#[derive(Debug, Default)]
pub struct Findings {
    pub applied_twice: Vec<String>,
    pub misreported: Vec<String>,
    pub unsettled: Vec<String>,
    /// How often each thing happened, which shows that the storm was one.
    pub counts: BTreeMap<String, usize>,
}

#[derive(Clone, Copy, Debug)]
enum Fault {
    Kill,
    Freeze,
    MistypeLookup,
    CutCommit,
    RestartDatabase,
}

fn policy_for(provider: &str, lookup: &str) -> String {
    policy(&format!(
        "pay:
          url: {provider}
          timeout: 400ms
          deadline: 600ms
          settleTime: 2500ms
          circuitBreaker: {{openStateDuration: 300ms}}
          operations:
            charge:
              match: POST /charges
              async: true
              reconcile:
                lookup: GET /{lookup}/{{key}}
                applied: {{status: 200, json: {{/state: captured}}}}
                notApplied: {{status: 404}}
                giveUpAfter: 8s"
    ))
}

struct Weather {
    books: Books,
    /// Each node's addresses for callers and for operators.
    nodes: Mutex<[(SocketAddr, SocketAddr); 2]>,
    /// Orders to be sent: their number, how often they have been, and not before when.
    orders: Mutex<VecDeque<(usize, u32, Instant)>>,
    /// The last thing that each order's caller heard.
    told: Mutex<HashMap<String, String>>,
    findings: Mutex<Findings>,
    all_placed: Gate,
    ended: Gate,
}

impl Weather {
    fn count(&self, what: &str) {
        *self.findings.lock().counts.entry(what.to_owned()).or_default() += 1;
    }

    /// Places orders, and repeats most of those that are not settled, with the same key on either node.
    fn call(&self, mut random: fastrand::Rng) {
        loop {
            let (is_last, next) = (self.all_placed.is_open(), self.orders.lock().pop_front());
            let Some((number, repeats, not_before)) = next else {
                if is_last {
                    return;
                }
                sleep_ms(5);
                continue;
            };
            if Instant::now() < not_before {
                self.orders.lock().push_back((number, repeats, not_before));
                sleep_ms(2);
                continue;
            }
            let (key, node) = (format!("order-{number}"), self.nodes.lock()[random.usize(0..2)].0);
            let call =
                Call::new(node, "POST /pay/charges").header("Idempotency-Key", &key).json(json!({"order": number}));
            let call = if number % 5 == 0 { call.header("Prefer", "respond-async") } else { call };
            let answer = call.begin().and_then(|stream| {
                stream.set_read_timeout(Some(Duration::from_secs(1))).and_then(|()| call.finish(stream))
            });
            let told = answer.map_or("no answer".to_owned(), |answer| answer.told());
            self.count(&told);
            self.check(&key, &told);
            let is_final = told.contains(" applied") || told.starts_with("402") || told.starts_with("202");
            self.told.lock().insert(key, told);
            if !is_final && repeats < MOST_REPEATS && random.u32(0..10) > 0 {
                self.orders.lock().push_back((
                    number,
                    repeats + 1,
                    Instant::now() + Duration::from_millis(random.u64(0..2000)),
                ));
            }
        }
    }

    fn check(&self, key: &str, told: &str) {
        let charges = self.books.charges(key);
        if told.contains(" applied") && charges == 0 || told.contains("not-applied") && charges > 0 {
            self.findings.lock().misreported.push(format!("{key}: {told}, with {charges} charges"));
        }
    }

    /// Resolves every case by the provider's books. Two of these race each other, one on each node.
    fn operate(&self, node: usize) {
        let admin = |line: &str| {
            Call::new(self.nodes.lock()[node].1, line).header("Authorization", format!("Bearer {ADMIN_TOKEN}"))
        };
        while !self.ended.is_open() {
            sleep_ms(300);
            let Ok(list) = admin("GET /api/fallout?state=open").try_send() else { continue };
            for case in list.json()["items"].as_array().into_iter().flatten() {
                let key = case["key"].as_str().unwrap();
                let outcome = if self.books.charges(key) > 0 { "applied" } else { "not-applied" };
                let decision =
                    json!({"outcome": outcome, "note": "by the books", "generation": case["evidence"]["generation"]});
                let line = format!("POST /api/fallout/{}/resolve", case["id"].as_str().unwrap());
                if let Ok(answer) = admin(&line).json(decision).try_send() {
                    self.count(&format!("operator on {}: {}", case["category"].as_str().unwrap(), answer.status));
                }
            }
        }
    }
}

impl Storm<'_> {
    pub fn run(&self) -> Findings {
        let books = Books::default();
        let provider = provider::start(books.clone(), self.seed);
        let cluster = (self.kind == Kind::Postgres).then(Cluster::start);
        let store = cluster
            .as_ref()
            .map_or_else(|| TestStore::new(Kind::Sqlite), |cluster| TestStore::in_cluster(&cluster.url));
        let relay = cluster.as_ref().map(|_| Relay::to(store.server()));
        let launch = || Launch::on(self.binary, &store, &policy_for(&provider.url, "by-key"));
        // On SQLite the machine's clock is the store's.
        let second = relay
            .as_ref()
            .map_or_else(launch, |relay| launch().through(&store.url_through(relay.address)).clock_off_by("+7m"));
        let mut nodes = [launch().start(), second.start()];
        let addresses = |nodes: &[Gateway; 2]| nodes.each_ref().map(|node| (node.address, node.admin_address));
        let weather = Weather {
            books,
            nodes: Mutex::new(addresses(&nodes)),
            orders: Mutex::default(),
            told: Mutex::default(),
            findings: Mutex::default(),
            all_placed: Gate::default(),
            ended: Gate::default(),
        };
        let mut random = fastrand::Rng::with_seed(self.seed);
        let kinds =
            [Fault::Kill, Fault::Kill, Fault::Freeze, Fault::MistypeLookup, Fault::CutCommit, Fault::RestartDatabase];
        let mut faults = kinds[..if cluster.is_some() { 6 } else { 4 }].repeat(self.rounds);
        random.shuffle(&mut faults);

        std::thread::scope(|threads| {
            // However this ends, the other threads must.
            let _end = EndOnDrop(&weather);
            threads.spawn(|| together(2, |node| weather.operate(node)));
            let callers = threads.spawn(|| {
                together(CALLERS, |caller| weather.call(fastrand::Rng::with_seed(self.seed + caller as u64)))
            });
            for (index, &fault) in faults.iter().enumerate() {
                // Each fault has its own share of the orders, and strikes while they are in full flow.
                let share = index * self.writes / faults.len()..(index + 1) * self.writes / faults.len();
                weather.orders.lock().extend(share.clone().map(|number| (number, 0, Instant::now())));
                let is_new = |order: &(usize, u32, Instant)| order.1 == 0;
                crate::until("the orders flow", || {
                    weather.orders.lock().iter().filter(|order| is_new(order)).count() < share.len() * 2 / 3
                });
                let node = &mut nodes[random.usize(0..2)];
                match fault {
                    Fault::Kill => node.restart(),
                    Fault::Freeze => (node.signal("STOP"), sleep_ms(FREEZE_MS), node.signal("CONT")).2,
                    Fault::MistypeLookup => {
                        node.reload(&policy_for(&provider.url, "by-kye"));
                        sleep_ms(3000);
                        node.reload(&policy_for(&provider.url, "by-key"));
                    }
                    Fault::CutCommit => {
                        for statement in ["INSERT INTO external_call_attempt", "UPDATE external_call_attempt"].repeat(3)
                        {
                            let (sprung, _) = relay.as_ref().unwrap().set(statement, Trap::CutAnswer);
                            sleep_ms(50);
                            weather.count(if sprung.is_open() { "commit cut" } else { "commit not cut" });
                        }
                    }
                    Fault::RestartDatabase => {
                        cluster.iter().for_each(|cluster| (cluster.crash(), drop(cluster.resume())).1)
                    }
                }
                weather.count(&format!("{fault:?}"));
                *weather.nodes.lock() = addresses(&nodes);
                crate::until("the share is placed", || !weather.orders.lock().iter().any(is_new));
            }
            weather.all_placed.open();
            callers.join().unwrap();
            let unsettled =
                "external_call_attempt WHERE status IN ('QUEUED', 'PENDING', 'UNKNOWN') OR expires_at IS NULL";
            let started = Instant::now();
            while store.count(unsettled) > 0 && started.elapsed() < crate::PATIENCE {
                sleep_ms(250);
            }
        });
        self.audit(&weather, &store)
    }

    fn audit(&self, weather: &Weather, store: &TestStore) -> Findings {
        let rows = store.sql("SELECT idempotency_key || ' ' || status || ' ' || outcome FROM external_call_attempt");
        let ledger: HashMap<_, _> = rows.iter().map(|row| row.split_once(' ').unwrap()).collect();
        for key in (0..self.writes).map(|number| format!("order-{number}")) {
            let (told, recorded) = (
                weather.told.lock()[&key].clone(),
                ledger.get(key.as_str()).copied().unwrap_or("no record, not-applied"),
            );
            weather.count(&format!("ledger: {recorded}"));
            weather.check(&key, &told);
            weather.check(&key, &recorded.replace("rejected", "not-applied"));
            let mut findings = weather.findings.lock();
            if weather.books.charges(&key) > 1 {
                findings.applied_twice.push(key.clone());
            }
            let is_accepted_and_dropped = told.starts_with("202") && recorded.ends_with("not-applied");
            if recorded.ends_with("unknown") || is_accepted_and_dropped {
                findings.unsettled.push(format!("{key}: told {told}, recorded {recorded}"));
            }
        }
        std::mem::take(&mut weather.findings.lock())
    }
}

struct EndOnDrop<'a>(&'a Weather);

impl Drop for EndOnDrop<'_> {
    fn drop(&mut self) {
        self.0.all_placed.open();
        self.0.ended.open();
    }
}
