//! Records in words for people.

use std::time::Duration;

use seawall::Certainty;
use seawall::write::{Category, Event};

/// In its one or two largest units.
pub(crate) fn span(duration: Duration) -> String {
    match duration.as_secs() {
        seconds @ 0..60 => format!("{seconds} s"),
        seconds @ 0..3600 => format!("{} min", seconds / 60),
        seconds @ 0..86_400 => format!("{} h {} min", seconds / 3600, seconds % 3600 / 60),
        seconds => format!("{} d {} h", seconds / 86_400, seconds % 86_400 / 3600),
    }
}

/// A count that stops at `most`.
pub(crate) fn count(count: i64, most: usize) -> String {
    if count >= most as i64 { format!("{most}+") } else { count.to_string() }
}

/// A category's title, and what an operator should do about it.
pub(crate) fn category(category: Category) -> (&'static str, &'static str) {
    match category {
        Category::Contradicted => (
            "May have been made twice",
            "Look for a duplicate at the dependency and undo it there. Then resolve the case as applied.",
        ),
        Category::UnknownOutcome => (
            "Unknown outcome",
            "Seawall cannot find out what happened. Look for the write at the dependency, by its key or its entity, and say what you find.",
        ),
        Category::ReconciliationExhausted => (
            "Reconciliation gave up",
            "If the dependency is back, look up again. Otherwise look for the write there yourself, and say what you find.",
        ),
        Category::LookupUnreliable => (
            "Lookup cannot be trusted",
            "The lookup does not find writes that succeeded. Mend `reconcile` in the policy, and then look up again.",
        ),
        Category::WorkPaused => {
            ("Work paused", "Seawall is still reconciling this write, and closes the case by itself if it can.")
        }
        Category::DeliveryRejected => (
            "Queued write rejected",
            "Its caller was told that it was accepted. Tell its owner, and resolve the case as not applied.",
        ),
        Category::DeliveryExpired => (
            "Queued write expired",
            "It was never applied. Have its caller make it again, and resolve the case as not applied.",
        ),
        Category::EventUndeliverable => (
            "Undeliverable event",
            "It holds back its aggregate's later events. Mend the route or the receiver, and then replay it.",
        ),
        Category::DeadLetter => {
            ("Dead letter", "Mend the consumer and replay it, or discard it if nothing should come of it.")
        }
        Category::JobDead => ("Dead job", "Its flow stands still. Mend the cause, and then replay it."),
        Category::WorkflowIncident => {
            ("Workflow incident", "Its instance stands still in Camunda. Mend the cause, and then replay it.")
        }
    }
}

pub(crate) fn certainty(certainty: Certainty) -> String {
    certainty.as_str().replace('-', " ")
}

pub(crate) fn step(event: &Event) -> String {
    match event {
        Event::Queued => "Queued for delivery".to_owned(),
        Event::Claimed => "Recorded, and about to be sent".to_owned(),
        Event::Tried { result, status, cause, took_ms } => {
            let answer = status.map(|status| format!("answered {status}"));
            let parts = Vec::from_iter(
                answer
                    .into_iter()
                    .chain(cause.as_ref().map(ToString::to_string))
                    .chain([format!("after {took_ms} ms")]),
            );
            format!("Tried, {}: {}", certainty(*result), parts.join(", "))
        }
        Event::Refused { code } => format!("Not sent: {code}"),
        Event::Restored => "The store was restored from a backup, since which it may have been delivered".to_owned(),
        Event::Expired => "Its node recorded no result in time, so it is unknown".to_owned(),
        Event::LookedUp { finding, status } => {
            format!("Looked up: {finding}{}", status.map(|status| format!(" (answered {status})")).unwrap_or_default())
        }
        Event::Reconciled { result } => format!("Reconciled as {}", certainty(*result)),
        Event::Contradicted { .. } => "It succeeded after it had been called not applied".to_owned(),
        Event::CaseOpened { summary, .. } => format!("Case opened: {summary}"),
        Event::LookupRequested { by, note } => format!("{by} asked for another lookup: {note}"),
        Event::CaseResolved { result, by, note, .. } => format!("Resolved as {} by {by}: {note}", certainty(*result)),
    }
}
