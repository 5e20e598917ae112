//! The write protocol, on a store that fails at each step in turn.

use std::sync::{Arc, Mutex};

use futures_util::FutureExt;
use seawall::write::*;
use seawall::*;
use tokio::time::sleep;
use uuid::Uuid;

use crate::provider::Provider;
use crate::script::*;
use crate::writes::{UNKNOWN, deduplicating, write};

/// What happens to one commit.
#[derive(Clone, Copy)]
pub enum Commit {
    Works,
    Fails,
    /// It is stored, but the acknowledgement is lost.
    Unacknowledged,
    /// It is stored, and acknowledged this much later.
    Late(u64),
    /// It reaches the store this much later.
    Stalls(u64),
}

/// Plays its commits in order, and then works.
struct Faulty {
    ledger: Arc<MemoryLedger>,
    commits: Mutex<std::vec::IntoIter<Commit>>,
    news: Arc<Mutex<Vec<Settled>>>,
    is_deaf_to_reads: bool,
}

impl Ledger for Faulty {
    fn now(&self) -> Timestamp {
        self.ledger.now()
    }

    fn is_watching(&self) -> bool {
        true
    }

    fn put(&self, attempt: Arc<Attempt>) -> LedgerFuture<'_, bool> {
        let commit = self.commits.lock().unwrap().next().unwrap_or(Commit::Works);
        Box::pin(async move {
            match commit {
                Commit::Fails => return Err(LedgerError::unchanged("down")),
                Commit::Stalls(delay) => sleep(ms(delay)).await,
                _ => {}
            }
            let stored = self.ledger.put(attempt.clone()).await;
            if attempt.news.is_settled && matches!(stored, Ok(true)) {
                self.news.lock().unwrap().push(Settled::from(&*attempt));
            }
            match commit {
                Commit::Unacknowledged => return Err(LedgerError { cause: "cut".into(), maybe_stored: true }),
                Commit::Late(delay) => sleep(ms(delay)).await,
                _ => {}
            }
            stored
        })
    }

    fn get(&self, id: Uuid) -> LedgerFuture<'_, Option<Attempt>> {
        if self.is_deaf_to_reads { Box::pin(std::future::pending()) } else { self.ledger.get(id) }
    }

    fn get_twin(&self, twin: Uuid) -> LedgerFuture<'_, Option<Attempt>> {
        if self.is_deaf_to_reads { Box::pin(std::future::pending()) } else { self.ledger.get_twin(twin) }
    }

    fn due_dependencies(&self) -> LedgerFuture<'_, Vec<Text>> {
        self.ledger.due_dependencies()
    }

    fn due<'a>(&'a self, dependency: &'a str, limit: usize) -> LedgerFuture<'a, Vec<Attempt>> {
        self.ledger.due(dependency, limit)
    }

    fn request(&self, id: Uuid) -> LedgerFuture<'_, Option<bytes::Bytes>> {
        self.ledger.request(id)
    }

    fn successes<'a>(&'a self, names: [&'a str; 2], before: Timestamp, limit: usize) -> LedgerFuture<'a, Vec<Attempt>> {
        self.ledger.successes(names, before, limit)
    }
}

/// A rig on a faulty store, and another node's healthy way into the same store.
pub fn faulty(commits: &[Commit], adjust: impl FnOnce(&mut OperationPolicy)) -> (Rig, Writes) {
    let ledger = Arc::new(MemoryLedger::default());
    let (rig, commits) = (write(adjust), Mutex::new(Vec::from(commits).into_iter()));
    let faulty = Faulty { ledger: ledger.clone(), commits, news: rig.news.clone(), is_deaf_to_reads: false };
    let other_node = Writes::new(rig.engine.clone(), ledger);
    (Rig { writes: Writes::new(rig.engine.clone(), Arc::new(faulty)), ..rig }, other_node)
}

pub fn outage_after_the_claim(failures: usize) -> Vec<Commit> {
    [vec![Commit::Works], vec![Commit::Fails; failures]].concat()
}

#[tokio::test(start_paused = true)]
async fn nothing_is_sent_without_a_commit_but_replays_go_on() {
    let (rig, _) = faulty(&[Commit::Fails, Commit::Works, Commit::Works, Commit::Fails], |_| {});
    let script = Script::new(&[OK]);
    let told = [rig.write(&script).await, rig.write(&script).await, rig.write(&script).await];
    assert_eq!(told, ["STORE_UNAVAILABLE, not-applied", "answer 1, applied", "replay 1, applied"]);
}

#[tokio::test(start_paused = true)]
async fn a_claim_that_was_never_acknowledged_is_withdrawn() {
    let (rig, script) = (faulty(&[Commit::Unacknowledged], |_| {}).0, Script::new(&[OK]));
    assert_eq!(rig.write(&script).await, "STORE_UNAVAILABLE, unknown");
    sleep(ms(100)).await;
    assert_eq!(rig.write(&script).await, "answer 1, applied");
}

#[tokio::test(start_paused = true)]
async fn a_claim_that_is_acknowledged_too_late_is_not_sent() {
    let (rig, script) = (faulty(&[Commit::Late(3500)], |_| {}).0, Script::new(&[OK]));
    assert_eq!(rig.write(&script).await, "STORE_UNAVAILABLE, unknown");
    rig.writes.drain(ms(10_000)).await;
    assert_eq!((script.tries().len(), rig.status().await), (0, Some(Status::Failed)));
}

#[tokio::test(start_paused = true)]
async fn the_caller_gets_its_answer_while_recording_is_retried() {
    for commits in [outage_after_the_claim(3), vec![Commit::Works, Commit::Unacknowledged]] {
        let (rig, script) = (faulty(&commits, |_| {}).0, Script::new(&[OK]));
        assert_eq!(rig.write(&script).await, "answer 1, applied");
        rig.writes.drain(ms(10_000)).await;
        assert_eq!(rig.write(&script).await, "replay 1, applied");
        assert_eq!(rig.record().await.unwrap().detail.history.len(), 2, "one claim and one try");
    }
}

#[tokio::test(start_paused = true)]
async fn past_the_deadline_only_a_success_settles_the_record() {
    for (act, status) in [(OK, Status::Succeeded), (Act::Answer(Verdict::REJECTED), Status::Unknown)] {
        let (rig, other_node) = faulty(&outage_after_the_claim(20), |_| {});
        rig.write(&Script::new(&[act])).await;
        for (wait, status) in [(4400, Status::Pending), (100, Status::Unknown)] {
            sleep(ms(wait)).await;
            Provider::new(&rig, &[OK]).tend(&other_node).await;
            assert_eq!(rig.status().await, Some(status));
        }
        rig.writes.drain(ms(60_000)).await;
        assert_eq!(rig.status().await, Some(status));
    }
}

#[tokio::test(start_paused = true)]
async fn a_repeat_finds_a_lapsed_claim_unknown() {
    let (rig, other_node) = faulty(&outage_after_the_claim(20), |_| {});
    let script = Script::new(&[OK]);
    rig.write(&script).await;
    sleep(ms(4500)).await;
    let repeat = other_node.write(&rig.operation(), &Context::default(), &request(Some("k"), 1), script.clone()).await;
    assert_eq!((told(repeat).as_str(), rig.status().await), (UNKNOWN, Some(Status::Unknown)));
}

#[tokio::test(start_paused = true)]
async fn not_applied_is_not_claimed_while_the_record_could_still_be_resent() {
    let (rig, _) = faulty(&outage_after_the_claim(1), deduplicating);
    assert_eq!(rig.write(&Script::new(&[Act::Refuse])).await, "DEPENDENCY_UNAVAILABLE, unknown");
    assert_eq!(write(deduplicating).write(&Script::new(&[Act::Refuse])).await, "DEPENDENCY_UNAVAILABLE, not-applied");
}

#[tokio::test(start_paused = true)]
async fn nor_is_it_claimed_of_a_rejection_until_that_is_recorded() {
    let rejection = || Script::new(&[Act::Answer(Verdict::REJECTED)]);
    assert_eq!(faulty(&outage_after_the_claim(1), deduplicating).0.write(&rejection()).await, "answer 1, unknown");
    assert_eq!(faulty(&outage_after_the_claim(1), |_| {}).0.write(&rejection()).await, "answer 1, not-applied");
    assert_eq!(write(deduplicating).write(&rejection()).await, "answer 1, not-applied");
}

fn deaf_to_reads(rig: Rig) -> Rig {
    let (commits, news) = Default::default();
    let ledger = Arc::new(Faulty { ledger: Arc::default(), commits, news, is_deaf_to_reads: true });
    Rig { writes: Writes::new(rig.engine.clone(), ledger), ..rig }
}

#[tokio::test(start_paused = true)]
async fn a_new_key_needs_no_read() {
    let rig = deaf_to_reads(write(|_| {}));
    assert_eq!(
        (rig.write(&Script::new(&[OK])).await.as_str(), rig.writes.ledger().keeps_real_time()),
        ("answer 1, applied", true)
    );
}

#[tokio::test(start_paused = true)]
async fn of_the_calls_that_are_no_writes_only_an_idempotent_one_with_a_key_must_hear_from_the_ledger() {
    for (effect, key, answer, took) in [
        (Effect::Idempotent, Some("k"), Some("STORE_UNAVAILABLE, unknown"), 1000),
        (Effect::Idempotent, None, None, 200),
        (Effect::Read, Some("k"), None, 200),
    ] {
        let (rig, clock) = (deaf_to_reads(Rig::new(effect, |_| {})), Script::new(&[]));
        let recalled = rig.writes.recall(&rig.operation(), &within(400), &request(key, 1)).await.map(told);
        assert_eq!((recalled.as_deref(), clock.elapsed()), (answer, took));
    }
}

#[tokio::test(start_paused = true)]
async fn a_shutdown_waits_only_so_long_for_a_store_that_is_down() {
    let (rig, script) = (faulty(&outage_after_the_claim(100), |_| {}).0, Script::new(&[OK]));
    rig.write(&script).await;
    rig.writes.drain(ms(5000)).await;
    assert!((5000..=6000).contains(&script.elapsed()));
}

#[tokio::test(start_paused = true)]
async fn a_stalled_node_tells_its_caller_what_others_have_made_of_the_key() {
    let rejected = Act::Answer(Verdict::REJECTED);
    for (own, others, answer, status, steps) in [
        (Act::Refuse, OK, "replay 1, applied", Status::Succeeded, 4),
        (Act::Refuse, Act::Break, UNKNOWN, Status::Unknown, 4),
        (OK, Act::Break, "answer 1, applied", Status::Succeeded, 5),
        (rejected, OK, "replay 1, applied", Status::Succeeded, 4),
    ] {
        let settings =
            |p: &mut OperationPolicy| (deduplicating(p), p.retry.max_attempts = 1, p.write.requires_key = false).0;
        let (rig, other_node) = faulty(&[Commit::Works, Commit::Stalls(10_000)], settings);
        let (operation, context, keyless) = (rig.operation(), Context::default(), request(None, 1));
        let mut stalled = std::pin::pin!(rig.writes.write(&operation, &context, &keyless, Script::new(&[own])));
        assert!(stalled.as_mut().now_or_never().is_none());
        sleep(ms(5000)).await;
        let id = other_node.write(&operation, &context, &keyless, Script::new(&[others])).await.attempt.unwrap();
        sleep(ms(6000)).await;
        let (written, record) = (stalled.await, other_node.attempt(None, id).await.unwrap().unwrap());
        assert_eq!(written.receipt.is_some(), answer == "answer 1, applied");
        assert_eq!((told(written).as_str(), record.status, record.detail.history.len()), (answer, status, steps));
    }
}
