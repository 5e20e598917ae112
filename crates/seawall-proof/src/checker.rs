//! The three promises, as tests of a history. It knows nothing of how they are kept.

use std::collections::BTreeSet;
use std::fmt;
use std::time::Duration;

use seawall::write::Status;
use seawall::{Certainty, Outcome};

use self::Promise::*;
use crate::history::{Answer, Event, History, Job, Left, Send, Subject};
use crate::provider::LONGEST_WAY;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(clippy::enum_variant_names)]
pub enum Promise {
    NeverTwice,
    NeverUntrue,
    NeverLost,
    /// One aggregate's events first arrive in the order of their commits.
    InOrder,
}

#[derive(Debug)]
pub struct Breach {
    pub promise: Promise,
    pub subject: Subject,
    what: &'static str,
}

impl fmt::Display for Breach {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:?} is broken for {:?}: {}", self.promise, self.subject, self.what)
    }
}

fn first_broken<const N: usize>(subject: Subject, tests: [(Promise, &'static str, bool); N]) -> Result<(), Breach> {
    tests
        .into_iter()
        .find(|(.., is_broken)| *is_broken)
        .map_or(Ok(()), |(promise, what, _)| Err(Breach { promise, subject, what }))
}

pub fn check(history: &History) -> Result<(), Breach> {
    for &order in BTreeSet::from_iter(&history.requests) {
        history.keys_of(order).iter().try_for_each(|key| check_key(history, order, key))?;
        check_order(history, order)?;
    }
    history.jobs.iter().try_for_each(|job| check_job(history, job))?;
    history.events.iter().enumerate().try_for_each(|(number, event)| check_event(event, &history.events[..number]))
}

fn applied_by(sends: &[&Send], time: Duration) -> bool {
    sends.iter().any(|send| send.applied_at.is_some_and(|applied_at| applied_at <= time))
}

fn check_key(history: &History, order: usize, key: &str) -> Result<(), Breach> {
    let sends = Vec::from_iter(history.sends.iter().filter(|send| send.key == key));
    let applied = Vec::from_iter(sends.iter().filter(|send| send.applied_at.is_some()));
    let told = |outcome| {
        history.answers.iter().filter(move |answer| answer.outcome == outcome && answer.key.as_deref() == Some(key))
    };
    // A send that another request began meanwhile is that request's to answer for.
    let is_covered = |answer: &Answer, send: &Send| send.left_at < answer.asked_at;
    let record = history.records.get(key);
    let (outcome, has_case) = (record.map(|it| it.outcome()), record.is_some_and(|it| it.detail.case.is_some()));
    let news = || history.news.iter().flatten().filter(|news| news.key == key);
    let is_news_owed = history.news.is_some() && record.is_some_and(|record| record.status == Status::Reconciled);
    first_broken(
        Subject::Order(order),
        [
            (NeverLost, "it was sent before it was on record", sends.iter().any(|send| !send.was_on_record)),
            (NeverTwice, "it was applied twice", applied.len() > 1),
            (
                NeverUntrue,
                "a caller was told that it was applied",
                told(Outcome::Applied).any(|answer| !applied_by(&sends, answer.told_at)),
            ),
            (
                NeverUntrue,
                "a caller was told that it was not applied",
                applied.iter().any(|send| told(Outcome::NotApplied).any(|answer| is_covered(answer, send))),
            ),
            (
                NeverUntrue,
                "a caller was told that it was applied, and another request was",
                told(Outcome::Applied)
                    .filter_map(|answer| answer.amount)
                    .any(|amount| applied.iter().any(|send| send.amount != amount)),
            ),
            (
                NeverUntrue,
                "a sender was told that it was not applied, and it was sent again without being freed",
                !applied.is_empty()
                    && record.is_some_and(|record| record.detail.round == 1)
                    && told(Outcome::NotApplied)
                        .any(|answer| sends.iter().any(|send| send.request == Some(answer.request))),
            ),
            (NeverUntrue, "its record says applied", outcome == Some(Outcome::Applied) && applied.is_empty()),
            (NeverUntrue, "its record says not applied", outcome == Some(Outcome::NotApplied) && !applied.is_empty()),
            (
                NeverUntrue,
                "the hook was told that it was applied",
                news().any(|news| news.result == Certainty::Applied && !applied_by(&sends, news.told_at)),
            ),
            (
                NeverLost,
                "it is unknown, and has no open case",
                record.is_some_and(|record| record.outcome() == Outcome::Unknown && record.open_case().is_none()),
            ),
            (
                NeverLost,
                "it was accepted, and was neither applied nor given a case",
                told(Outcome::Unknown)
                    .any(|answer| answer.is_queued && !applied.iter().any(|send| Some(send.amount) == answer.amount))
                    && !has_case,
            ),
            (
                NeverLost,
                "it was reconciled, and the hook was not told",
                is_news_owed && !news().any(|news| Some(news.result.outcome()) == outcome),
            ),
        ],
    )
}

/// What holds across an order's requests and, if it is keyless, across the keys that were made for it.
fn check_order(history: &History, order: usize) -> Result<(), Breach> {
    let sends = || history.sends.iter().filter(|send| send.order == order);
    let applied = || sends().filter_map(|send| Some((send, send.applied_at?)));
    let told =
        |outcome| history.answers.iter().filter(move |answer| answer.order == order && answer.outcome == outcome);
    let all_were_refused =
        told(Outcome::NotApplied).count() == history.requests.iter().filter(|&&of| of == order).count();
    // The same request is a new write once a caller has had the first one's answer, or the settle time is over.
    let is_too_soon = |first: &Send, applied_at: Duration, second: &Send| {
        // A repeat that is sent again under the same key gets the real answer too.
        let was_sent =
            |answer: &Answer| sends().any(|send| send.key == first.key && send.request == Some(answer.request));
        let has_answer = told(Outcome::Applied).any(|answer| was_sent(answer) && answer.told_at <= second.left_at);
        first.key != second.key && (first.left_at..applied_at + LONGEST_WAY).contains(&second.left_at) && !has_answer
    };
    first_broken(
        Subject::Order(order),
        [
            (NeverTwice, "it was sent under a new key while unsettled", sends().any(|send| send.had_unsettled_twin)),
            (
                NeverTwice,
                "it was sent under a new key, and no caller knew that it was applied",
                applied().any(|(first, applied_at)| sends().any(|second| is_too_soon(first, applied_at, second))),
            ),
            (
                NeverUntrue,
                "a caller was told that its own send was not applied",
                applied().any(|(send, _)| told(Outcome::NotApplied).any(|answer| send.request == Some(answer.request))),
            ),
            (NeverUntrue, "every caller was told that it was not applied", all_were_refused && applied().count() > 0),
        ],
    )
}

fn check_job(history: &History, job: &Job) -> Result<(), Breach> {
    let sends = Vec::from_iter(history.sends.iter().filter(|send| send.order == job.order));
    let has_ended = job.shipped_at.is_some() || job.has_apologized;
    let is_in_doubt = history.records.get(job.order.to_string().as_str()).is_some_and(|it| it.open_case().is_some());
    first_broken(
        Subject::Order(job.order),
        [
            (NeverUntrue, "it was shipped unpaid", job.shipped_at.is_some_and(|at| !applied_by(&sends, at))),
            (NeverUntrue, "it was paid, and called declined", job.has_apologized && applied_by(&sends, Duration::MAX)),
            (NeverLost, "its job is gone, and has not ended", job.left == Left::Gone && !has_ended),
            (NeverLost, "its job waits, and no person is asked", job.left == Left::Waiting && !is_in_doubt),
            (NeverLost, "its job is stuck", job.left == Left::Stuck),
        ],
    )
}

fn check_event(event: &Event, earlier: &[Event]) -> Result<(), Breach> {
    let earlier = || earlier.iter().filter(|other| other.aggregate == event.aggregate && other.left != Left::Discarded);
    let has_overtaken = |other: &Event| other.arrived.is_none() || other.arrived > event.arrived;
    first_broken(
        Subject::Aggregate(event.aggregate),
        [
            (NeverLost, "an event is gone, and never arrived", event.left == Left::Gone && event.arrived.is_none()),
            (
                NeverLost,
                "an event waits, and none before it has a case",
                event.left == Left::Waiting && !earlier().any(|other| other.left == Left::InCase),
            ),
            (
                InOrder,
                "an event arrived before an earlier one",
                event.arrived.is_some() && earlier().any(has_overtaken),
            ),
        ],
    )
}
