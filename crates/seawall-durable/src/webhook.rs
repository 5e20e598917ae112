//! Events that tell an application of a case or a settled write. Each commits with what it tells of.

use seawall::Digester;
use seawall::event::WEBHOOK;
use seawall::write::{Attempt, Case, Ledger};
use serde_json::{Value as Json, json};

use crate::database::{Statement, Value};
use crate::row::if_stored;
use crate::{Parked, ParkedKind, Store};

const CASE_OPENED: &str = "seawall.case.opened";
const WRITE_SETTLED: &str = "seawall.write.settled";
const START: &str = "INSERT INTO seawall_outbox (id, aggregatetype, aggregateid, type, payload, tenant_id, correlation_id) \
    SELECT ?, ?, ?, ?, ?, ?, ? FROM ";

/// PostgreSQL's text and JSON have no NUL, and one would fail the commit that this shares.
fn without_nul(value: &mut Json) {
    match value {
        Json::String(text) => *text = text.replace('\0', " "),
        Json::Object(fields) => fields.values_mut().for_each(without_nul),
        _ => {}
    }
}

fn event(kind: &str, subject: &str, occasion: i64, mut payload: Json) -> Statement {
    without_nul(&mut payload);
    let id = Digester::new("seawall webhook")
        .field(kind)
        .field(subject)
        .field(occasion.to_be_bytes())
        .field(payload.to_string())
        .uuid();
    let text = |name: &str| Value::from(payload[name].as_str());
    Statement::new(
        START,
        [
            id.into(),
            WEBHOOK.into(),
            subject.into(),
            kind.into(),
            payload.to_string().into(),
            text("tenant"),
            text("correlationId"),
        ],
    )
}

fn with_case(mut payload: Json, case: &Case) -> Json {
    payload["case"] = json!({"id": case.id, "category": case.category, "severity": case.category.severity(), "summary": case.summary});
    payload
}

impl Store {
    pub(crate) fn write_webhooks(&self, attempt: &Attempt) -> Vec<Statement> {
        if attempt.news == Default::default() || !attempt.detail.is_watched {
            return Vec::new();
        }
        let write = json!({
            "attemptId": attempt.id,
            "tenant": attempt.tenant,
            "dependency": attempt.dependency,
            "operation": attempt.operation,
            "key": attempt.key,
            "entity": attempt.entity.as_ref().map(ToString::to_string),
            "correlationId": attempt.correlation_id,
            "status": attempt.status.as_str(),
            "outcome": attempt.outcome().as_str(),
        });
        let case = attempt
            .open_case()
            .filter(|_| attempt.news.has_new_case)
            .map(|case| (CASE_OPENED, with_case(write.clone(), case)));
        let guarded = |(kind, payload)| {
            let mut statement =
                event(kind, &attempt.id.to_string(), attempt.updated_at.0 + attempt.generation, payload);
            statement.push(concat!(if_stored!(), " ON CONFLICT DO NOTHING"), []);
            statement
        };
        attempt.news.is_settled.then_some((WRITE_SETTLED, write)).into_iter().chain(case).map(guarded).collect()
    }

    /// A case about a webhook sends none, or one that cannot be delivered would breed for ever.
    pub(crate) fn parked_webhook(&self, parked: &Parked, case: &Case) -> Option<Statement> {
        let is_about_one = matches!(parked.kind, ParkedKind::Event | ParkedKind::Message)
            && parked.entity.as_ref().is_some_and(|(kind, _)| kind == WEBHOOK);
        (self.is_watching() && !is_about_one).then(|| {
            let entity = parked.entity.as_ref().map(|(kind, id)| format!("{kind}/{id}"));
            let about = json!({"attemptId": null, "tenant": parked.tenant, "entity": entity, "correlationId": parked.correlation_id});
            let mut statement = event(CASE_OPENED, &case.id.to_string(), 0, with_case(about, case));
            statement.push("seawall_fallout WHERE case_id = ?", [case.id.into()]);
            statement
        })
    }
}
