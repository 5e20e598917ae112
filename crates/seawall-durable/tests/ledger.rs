//! One suite for every ledger: SQLite, PostgreSQL, and the two in memory that the simulation runs on.
#![allow(clippy::unwrap_used)]

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use seawall::write::*;
use seawall::*;
use seawall_durable::simulation::{self, Disk, Row, Transaction, Way};
use seawall_durable::{AttemptFilter, Location, PageRequest, Store};
use seawall_testbed::{Kind, TestStore};
use tokio::task::JoinSet;
use uuid::Uuid;

async fn open(store: &TestStore) -> Arc<dyn Ledger> {
    Arc::new(Store::open(&Location::parse(&store.url, Path::new("")).unwrap()).await.unwrap())
}

struct Faultless;

impl Way for Faultless {
    fn now(&self) -> Timestamp {
        Timestamp(0)
    }

    fn carry(&self, transaction: Transaction) -> LedgerFuture<'_, Vec<Row>> {
        Box::pin(async { transaction.run() })
    }
}

macro_rules! on_every_ledger {
    ($($name:ident),*) => {$(
        mod $name {
            use super::*;

            #[tokio::test]
            async fn memory() {
                let ledger = Arc::new(MemoryLedger::default());
                $name(ledger.clone(), ledger).await;
            }

            #[tokio::test]
            async fn simulated() {
                let disk = Disk::new().unwrap();
                let [one, other] = [(); 2].map(|()| Arc::new(simulation::connect(&disk, Faultless)));
                simulation::migrate(&one).await.unwrap();
                $name(one, other).await;
            }

            #[tokio::test]
            async fn sqlite() {
                let store = TestStore::new(Kind::Sqlite);
                $name(open(&store).await, open(&store).await).await;
            }

            #[tokio::test]
            async fn postgres() {
                let store = TestStore::new(Kind::Postgres);
                $name(open(&store).await, open(&store).await).await;
            }
        }
    )*};
}

on_every_ledger!(
    a_record_comes_back_whole,
    texts_that_look_like_sql_or_arrays_stay_texts,
    only_the_next_generation_is_stored,
    of_racing_changes_one_wins,
    a_stale_change_does_not_void_a_good_one_beside_it,
    a_twin_is_unique,
    a_request_is_kept_apart_until_its_write_is_settled,
    due_work_is_found_by_dependency,
    successes_are_found_latest_first
);

/// Two nodes' ways into one ledger.
type Node = Arc<dyn Ledger>;

fn record(number: u128) -> Attempt {
    Attempt {
        id: Uuid::from_u128(number),
        generation: 1,
        tenant: None,
        dependency: "pay".into(),
        operation: "charge".into(),
        key: "k".into(),
        entity: None,
        correlation_id: "".into(),
        status: Status::Pending,
        certainty: Certainty::Unknown,
        fingerprint: [7; 32],
        twin: None,
        request: None,
        response: None,
        news: Default::default(),
        created_at: Timestamp(1),
        updated_at: Timestamp(2),
        timeout_at: Timestamp(3),
        due_at: None,
        expires_at: None,
        detail: Detail::default(),
    }
}

async fn put(node: &Node, attempt: &Attempt) -> bool {
    node.put(Arc::new(attempt.clone())).await.unwrap()
}

fn numbers(attempts: Vec<Attempt>) -> Vec<u128> {
    attempts.iter().map(|attempt| attempt.id.as_u128()).collect()
}

async fn a_record_comes_back_whole(one: Node, other: Node) {
    let (bare, odd) = (record(1), "'\\\" ? $1 -- é 😀");
    let mut full = Attempt {
        generation: 2,
        operation: odd.into(),
        entity: Some(Entity { kind: odd.into(), id: "123".into() }),
        correlation_id: odd.into(),
        status: Status::Reconciled,
        certainty: Certainty::Rejected,
        twin: Some(Uuid::max()),
        response: Some(Vec::from_iter((0..=255).cycle().take(1 << 20)).into()),
        due_at: Some(Timestamp(i64::MAX)),
        expires_at: Some(Timestamp(-1)),
        ..bare.clone()
    };
    let resolution =
        Some(Resolution { result: Certainty::Applied, by: odd.into(), note: "a\0b".into(), at: Timestamp(5) });
    full.detail.case = Some(Case {
        id: Uuid::max(),
        category: Category::Contradicted,
        summary: odd.into(),
        opened_at: Timestamp(4),
        resolution,
    });
    full.detail.history.push(Step {
        at: Timestamp(6),
        event: Event::Tried { result: Certainty::Unknown, status: Some(500), cause: None, took_ms: 8 },
    });
    for attempt in [bare, full] {
        assert!(put(&one, &attempt).await);
        assert!(other.get(attempt.id).await.unwrap() == Some(attempt));
    }
    assert_eq!(other.get(Uuid::from_u128(2)).await.unwrap(), None);
}

async fn texts_that_look_like_sql_or_arrays_stay_texts(one: Node, other: Node) {
    let texts = ["NULL", "", " {a,b} ", "\"", "\\", "\\\"x\\", "'); --", "?", "é\n", "$", "$$", "$do$"];
    let attempt = |number: usize| Attempt {
        key: texts[number].into(),
        tenant: Some(texts[number].into()),
        response: Some(texts[number].into()),
        ..record(number as u128)
    };
    // Those without a dollar share a commit, since one dollar changes how a whole batch is quoted.
    for numbers in [0..9, 9..12] {
        let stored = JoinSet::from_iter(numbers.clone().map(|number| {
            let (one, attempt) = (one.clone(), attempt(number));
            async move { put(&one, &attempt).await }
        }));
        assert!(stored.join_all().await.iter().all(|is_stored| *is_stored));
        for wanted in numbers.map(attempt) {
            assert_eq!(other.get(wanted.id).await.unwrap(), Some(wanted));
        }
    }
}

async fn only_the_next_generation_is_stored(one: Node, _: Node) {
    let mut stored = Vec::new();
    for generation in [2, 1, 1, 3, 2, 2, 3] {
        stored.push(put(&one, &Attempt { generation, ..record(1) }).await);
    }
    assert_eq!(stored, [false, true, false, false, true, false, true]);
    assert!(
        !put(&one, &Attempt { generation: 4, created_at: Timestamp(0), ..record(1) }).await,
        "an earlier record with this id"
    );
}

async fn of_racing_changes_one_wins(one: Node, other: Node) {
    for generation in 1..=3 {
        let mut racers = JoinSet::new();
        for racer in 0..1200 {
            let (node, number) = (if racer % 2 == 0 { one.clone() } else { other.clone() }, fastrand::u128(0..100));
            let change = Attempt {
                generation,
                updated_at: Timestamp(racer),
                ..record(if racer < 100 { racer as u128 } else { number })
            };
            racers.spawn(async move { put(&node, &change).await.then_some(change) });
        }
        let winners = Vec::from_iter(racers.join_all().await.into_iter().flatten());
        assert_eq!(winners.len(), 100);
        for winner in winners {
            assert_eq!(one.get(winner.id).await.unwrap(), Some(winner));
        }
    }
}

async fn a_request_is_kept_apart_until_its_write_is_settled(one: Node, other: Node) {
    let with = |generation, request: Option<&'static str>, certainty| {
        let detail = Detail { has_request: true, summary: request.unwrap_or_default().into(), ..Default::default() };
        Attempt { generation, request: request.map(Into::into), certainty, detail, ..record(1) }
    };
    let (unknown, applied) = (Certainty::Unknown, Certainty::Applied);
    for (change, kept) in [
        (with(1, Some("first"), unknown), Some("first")),
        (with(1, Some("a rival's"), unknown), Some("first")),
        (
            Attempt { fingerprint: [9; 32], request: Some("its twin's".into()), ..with(1, Some("first"), unknown) },
            Some("first"),
        ),
        (with(1, None, applied), Some("first")),
        (with(2, None, unknown), Some("first")),
        (with(3, None, applied), None),
    ] {
        put(&one, &change).await;
        assert_eq!(other.request(change.id).await.unwrap(), kept.map(Into::into));
        assert_eq!(other.get(change.id).await.unwrap().unwrap().request, None);
    }
}

/// As when a caller's repeat, which begins with an insert, meets a lookup's result.
async fn a_stale_change_does_not_void_a_good_one_beside_it(one: Node, _: Node) {
    let [first, second, third] = [1, 2, 3].map(|generation| Attempt { generation, ..record(1) });
    assert!(put(&one, &first).await);
    assert_eq!(tokio::join!(biased; put(&one, &first), put(&one, &second)), (false, true));
    assert_eq!(tokio::join!(biased; put(&one, &second), put(&one, &third), put(&one, &first)), (false, true, false));
    assert!(one.get(first.id).await.unwrap() == Some(third));
}

async fn a_twin_is_unique(one: Node, other: Node) {
    let twin = |number| Attempt { twin: Some(Uuid::max()), ..record(number) };
    assert_eq!([put(&one, &twin(1)).await, put(&other, &twin(2)).await], [true, false]);
    assert_eq!(other.get_twin(Uuid::max()).await.unwrap(), Some(twin(1)));
    assert!(put(&one, &Attempt { generation: 2, ..record(1) }).await);
    assert_eq!(other.get_twin(Uuid::max()).await.unwrap(), None);
    assert!(put(&other, &twin(2)).await);
}

async fn due_work_is_found_by_dependency(one: Node, other: Node) {
    let later = one.now() + Duration::from_secs(3600);
    let dues = [
        ("b", Some(-1)),
        ("b", Some(-3)),
        ("b", Some(-2)),
        ("b", Some(later.0)),
        ("a", Some(later.0)),
        ("c", None),
        ("d", Some(-1)),
    ];
    for (number, (dependency, due_at)) in (0..).zip(dues) {
        assert!(
            put(&one, &Attempt { dependency: dependency.into(), due_at: due_at.map(Timestamp), ..record(number) })
                .await
        );
    }
    assert_eq!(other.due_dependencies().await.unwrap(), ["b", "d"]);
    assert_eq!(
        [numbers(other.due("b", 2).await.unwrap()), numbers(other.due("b", 9).await.unwrap())],
        [vec![1, 2], vec![1, 2, 0]]
    );
}

async fn successes_are_found_latest_first(one: Node, other: Node) {
    let success =
        |number| Attempt { status: Status::Succeeded, updated_at: Timestamp(number as i64), ..record(number) };
    for attempt in [
        success(1),
        success(2),
        success(3),
        Attempt { operation: "refund".into(), ..success(4) },
        record(5),
        success(9),
    ] {
        assert!(put(&one, &attempt).await);
    }
    assert_eq!(numbers(other.successes(["pay", "charge"], Timestamp(8), 2).await.unwrap()), [3, 2]);
}

#[tokio::test]
async fn an_id_that_no_index_can_hold_fails_no_other_write_of_its_commit() {
    let store = TestStore::new(Kind::Postgres);
    let (node, noise) = (open(&store).await, String::from_iter((0..200).map(|_| Uuid::new_v4().to_string())));
    let long = Attempt { entity: format!("order/{noise}").parse().ok(), ..record(1) };
    let (long, beside) = tokio::join!(node.put(Arc::new(long)), node.put(Arc::new(record(2))));
    assert!(long.unwrap_err().cause.contains("longer than") && beside.unwrap());
}

#[tokio::test]
async fn a_rare_tenants_writes_are_all_found_by_pages_of_bounded_work() {
    for kind in [Kind::Sqlite, Kind::Postgres] {
        let test_store = TestStore::new(kind);
        let store = Arc::new(Store::open(&Location::parse(&test_store.url, Path::new("")).unwrap()).await.unwrap());
        let rare = [11_999, 7000, 6999, 6998, 6997, 0];
        let puts = JoinSet::from_iter((0..12_000).map(|number| {
            let tenant = rare.contains(&number).then_some("rare".into());
            let (store, attempt) =
                (store.clone(), Attempt { tenant, created_at: Timestamp(number as i64 / 3), ..record(number) });
            // A test on a busy machine may meet the store's limit on waiting.
            async move { while store.put(Arc::new(attempt.clone())).await.is_err() {} }
        }));
        tokio::time::timeout(seawall_testbed::PATIENCE, puts.join_all()).await.unwrap();
        let (filter, mut pages, mut after) =
            (AttemptFilter { tenant: Some("rare"), ..Default::default() }, Vec::new(), None);
        while pages.is_empty() || after.is_some() {
            let page = store.attempts(&filter, PageRequest { after, limit: 100 }).await.unwrap();
            pages.push(numbers(page.items));
            after = page.next;
        }
        assert_eq!(pages, [&rare[..3], &rare[3..5], &rare[5..]]);
    }
}
