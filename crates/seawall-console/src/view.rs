//! Records as JSON. None of these holds a request's or a response's body.

use seawall::Certainty;
use seawall::write::{Attempt, Case, Event, Step, Timestamp};
use seawall_durable::{AuditEntry, Subject};
use serde_json::{Value, json};

pub(crate) fn time(at: Timestamp) -> Value {
    at.rfc3339().into()
}

fn with(mut object: Value, more: Value) -> Value {
    if let (Value::Object(object), Value::Object(more)) = (&mut object, more) {
        object.extend(more);
    }
    object
}

fn step(step: &Step) -> Value {
    with(json!(step.event), json!({"at": time(step.at)}))
}

fn steps(attempt: &Attempt, is_wanted: impl Fn(&Event) -> bool) -> Value {
    attempt.detail.history.iter().filter(|step| is_wanted(&step.event)).map(step).collect()
}

fn identity(attempt: &Attempt) -> Value {
    json!({
        "tenant": attempt.tenant,
        "dependency": attempt.dependency,
        "operation": attempt.operation,
        "key": attempt.key,
        "entity": attempt.entity.as_ref().map(ToString::to_string),
        "correlationId": attempt.correlation_id,
    })
}

/// A write as its own tenant sees it.
pub fn for_caller(attempt: &Attempt) -> Value {
    let own = json!({
        "id": attempt.id,
        "status": attempt.status.as_str(),
        "outcome": attempt.outcome().as_str(),
        "rejected": attempt.certainty == Certainty::Rejected,
        "createdAt": time(attempt.created_at),
        "updatedAt": time(attempt.updated_at),
        "tries": steps(attempt, |event| matches!(event, Event::Tried { .. })),
    });
    with(own, identity(attempt))
}

pub(crate) fn for_operator(attempt: &Attempt) -> Value {
    let detail = &attempt.detail;
    let more = json!({
        "generation": attempt.generation,
        "client": detail.client,
        "actor": detail.actor,
        "request": detail.summary,
        "target": detail.terms.target,
        "externalKey": detail.external_key,
        "reference": detail.reference,
        "settlesAt": attempt.settles_at().map(time),
        "caseId": detail.case.as_ref().map(|case| case.id),
        "history": steps(attempt, |_| true),
    });
    with(for_caller(attempt), more)
}

pub(crate) fn case(case: &Case, subject: &Subject) -> Value {
    let resolution = case.resolution.as_ref().map(|resolution| {
        let outcome = match (subject, resolution.result) {
            (Subject::Write(_), result) => result.as_str(),
            (Subject::Parked(_), Certainty::NotApplied) => "replayed",
            (Subject::Parked(_), _) => "discarded",
        };
        json!({"outcome": outcome, "by": resolution.by, "note": resolution.note, "at": time(resolution.at)})
    });
    let own = json!({
        "id": case.id,
        "state": if case.resolution.is_some() { "resolved" } else { "open" },
        "category": case.category,
        "severity": case.category.severity(),
        "summary": case.summary,
        "openedAt": time(case.opened_at),
        "resolution": resolution,
    });
    let about = match subject {
        Subject::Write(attempt) => {
            with(identity(attempt), json!({"attemptId": attempt.id, "evidence": for_operator(attempt)}))
        }
        Subject::Parked(parked) => json!({
            "attemptId": null,
            "tenant": parked.tenant,
            "correlationId": parked.correlation_id,
            "entity": parked.entity.as_ref().map(|(kind, id)| format!("{kind}/{id}")),
            "evidence": {"kind": parked.kind, "id": parked.id, "name": parked.name},
        }),
    };
    with(own, about)
}

/// An entry of the audit trail.
pub fn audited(entry: &AuditEntry) -> Value {
    let AuditEntry { at, tenant, actor, correlation_id, action, detail } = entry;
    json!({"event": "audited", "at": time(*at), "tenant": tenant, "actor": actor, "correlationId": correlation_id, "action": action, "detail": detail})
}

/// The steps of several writes and the audit trail as one story, oldest first.
pub(crate) fn timeline(attempts: &[Attempt], trail: &[AuditEntry]) -> Vec<Value> {
    let mut entries = Vec::from_iter(trail.iter().map(|entry| (entry.at, audited(entry))));
    for attempt in attempts.iter().rev() {
        let write = with(identity(attempt), json!({"attemptId": attempt.id, "attemptStatus": attempt.status.as_str()}));
        entries.extend(attempt.detail.history.iter().map(|one| (one.at, with(step(one), write.clone()))));
    }
    entries.sort_by_key(|(at, _)| *at);
    entries.into_iter().map(|(_, entry)| entry).collect()
}
