//! The first page: what needs a person, and then each dependency.

use std::collections::BTreeMap;
use std::time::Duration;

use askama::Template;
use axum::Extension;
use axum::extract::State;
use seawall::Failure;
use seawall::write::{Category, Timestamp};
use seawall_durable::{Backlog, CaseFilter, PageRequest, Pile, Piles};
use tokio::time::timeout;

use super::charts::Charts;
use super::{Frame, MOST_COUNTED, Shown, Visitor, show};
use crate::api::Circuit;
use crate::history::dependency_of;
use crate::view::{Case, Time};
use crate::{Console, Shared, words};

/// A store that is down must not hide this node's own figures.
const STORE_TIME: Duration = Duration::from_millis(1500);
const LONG_WAIT: Duration = Duration::from_secs(60);
const MOST_CASES: usize = 5;
const MOST_TENANTS: usize = 12;
/// The share of failed and refused calls from which a dependency is named at the top.
const TROUBLED: f64 = 0.25;

struct Alarm {
    level: &'static str,
    title: String,
    detail: String,
    place: String,
}

struct Dependency {
    name: String,
    circuits: Vec<Circuit>,
    last_change: Option<(Time, String)>,
    charts: Charts,
}

impl Dependency {
    fn is_cut_off(&self) -> bool {
        self.circuits.iter().any(|circuit| circuit.state != "closed")
    }
}

struct InStore {
    backlog: Backlog,
    urgent: Vec<Case>,
    /// Tenants with their numbers of open cases, most first.
    tenants: Vec<(String, i64)>,
}

#[derive(Template)]
#[template(path = "overview.html")]
struct Overview {
    page: Frame,
    alarms: Vec<Alarm>,
    store: Option<InStore>,
    dependencies: Vec<Dependency>,
}

fn counted(count: &i64) -> String {
    words::count(*count, MOST_COUNTED)
}

async fn read_store(console: &Console) -> Result<InStore, Failure> {
    let (open, first) = (
        CaseFilter { is_open: Some(true), by_urgency: true, ..Default::default() },
        PageRequest { after: None, limit: MOST_CASES },
    );
    let (backlog, urgent, piles) = tokio::try_join!(
        console.store.backlog(MOST_COUNTED),
        console.store.cases(&open, first),
        console.store.piles(Piles::Cases, MOST_COUNTED)
    )?;
    let mut by_tenant = BTreeMap::<_, i64>::new();
    piles
        .into_iter()
        .filter(|pile| !pile.name.is_empty())
        .for_each(|Pile { name, count, .. }| *by_tenant.entry(name).or_default() += count);
    let mut tenants = Vec::from_iter(by_tenant);
    tenants.sort_by_key(|(_, count)| -count);
    Ok(InStore { backlog, urgent: urgent.items.iter().map(Case::from).collect(), tenants })
}

fn store_alarms(backlog: &Backlog, now: Timestamp) -> Vec<Alarm> {
    let open = Category::ALL
        .into_iter()
        .zip(backlog.open_cases)
        .filter(|&(category, count)| count > 0 && category != Category::WorkPaused);
    let of_cases = open.map(|(category, count)| Alarm {
        level: category.severity(),
        title: format!("{}: {} open", words::category(category).0, counted(&count)),
        detail: words::category(category).1.to_owned(),
        place: format!("/cases?category={}", category.as_str()),
    });
    let waits = [
        ("An event has been in the outbox", backlog.oldest_event),
        ("A job has been due", backlog.overdue_job),
        ("A write has been queued", backlog.oldest_queued),
    ];
    let of_waits = waits.into_iter().filter_map(|(what, since)| {
        let waited = since.map(|since| now - since).filter(|&waited| waited >= LONG_WAIT)?;
        let detail = "Its receiver may be down, or nothing may be running to take it.".to_owned();
        Some(Alarm {
            level: "medium",
            title: format!("{what} for {}", words::span(waited)),
            detail,
            place: "/backlog".to_owned(),
        })
    });
    of_cases.chain(of_waits).collect()
}

fn node_alarms(console: &Console, dependencies: &[Dependency]) -> Vec<Alarm> {
    let mut alarms = Vec::new();
    for dependency in dependencies {
        for circuit in dependency.circuits.iter().filter(|circuit| circuit.state != "closed" || circuit.forced) {
            let (title, detail) = match circuit.last_order.as_ref().filter(|_| circuit.forced) {
                Some(order) => (
                    format!("{} is forced {}", circuit.name, circuit.state),
                    format!("By {}: {}", order.by, order.reason),
                ),
                None => (
                    format!("The circuit {} is {}", circuit.name, circuit.state),
                    "This node refuses its calls until trial calls succeed.".to_owned(),
                ),
            };
            alarms.push(Alarm {
                level: if circuit.state == "closed" { "medium" } else { "high" },
                title,
                detail,
                place: format!("/circuits/{}", circuit.name),
            });
        }
        if dependency.charts.trouble >= TROUBLED && !dependency.is_cut_off() {
            let title = format!(
                "{:.0}% of calls to {} fail or are refused",
                100.0 * dependency.charts.trouble,
                dependency.name
            );
            alarms.push(Alarm {
                level: "high",
                title,
                detail: "On this node, in the last ten seconds.".to_owned(),
                place: format!("/circuits/{}", dependency.name),
            });
        }
    }
    for (consumer, lags) in console.store.lags() {
        let behind = lags.iter().map(|lag| lag.age).max().filter(|&age| age >= LONG_WAIT);
        let title = behind.map(|age| format!("The consumer {consumer} is {} behind", words::span(age)));
        alarms.extend(title.map(|title| Alarm {
            level: "medium",
            title,
            detail: "On this node.".to_owned(),
            place: "/backlog".to_owned(),
        }));
    }
    alarms
}

fn dependencies(console: &Console) -> Vec<Dependency> {
    let mut circuits = BTreeMap::<_, Vec<_>>::new();
    for report in console.writes.engine().circuits() {
        circuits.entry(dependency_of(&report.name).to_owned()).or_default().push(console.circuit(report));
    }
    let history = &mut *console.history.lock();
    let mut dependencies = Vec::from_iter(history.samples.iter_mut().map(|(name, samples)| {
        let circuits = circuits.remove(name).unwrap_or_default();
        let changes = circuits.iter().filter_map(|circuit| {
            history.changes.get(&circuit.name)?.front().map(|(at, change)| (Time(*at), change.clone()))
        });
        Dependency {
            name: name.clone(),
            last_change: changes.max(),
            circuits,
            charts: Charts::of(samples.make_contiguous()),
        }
    }));
    dependencies.sort_by_key(|dependency| {
        (!dependency.is_cut_off(), dependency.charts.trouble < TROUBLED, !dependency.charts.has_calls)
    });
    dependencies
}

pub(super) async fn page(State(console): Shared, Extension(visit): Visitor) -> Shown {
    let store =
        timeout(STORE_TIME, read_store(&console)).await.map_or(Err("It did not answer in time".to_owned()), |read| {
            read.map_err(|failure| failure.message().to_owned())
        });
    let (page, dependencies) = (Frame::new(&console, visit), dependencies(&console));
    let mut alarms = match &store {
        Ok(store) => store_alarms(&store.backlog, page.now),
        Err(cause) => vec![Alarm {
            level: "critical",
            title: "The store cannot be read".to_owned(),
            detail: format!("{cause}. There may be cases that are not shown."),
            place: "/backlog".to_owned(),
        }],
    };
    alarms.extend(node_alarms(&console, &dependencies));
    alarms.sort_by_key(|alarm| alarm.level);
    show(&Overview { page, alarms, store: store.ok(), dependencies })
}
