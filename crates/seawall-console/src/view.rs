//! Records as the API gives them. None of these holds a request's or a response's body.

use std::collections::BTreeMap;

use seawall::Certainty;
use seawall::write::{self, Attempt, Event, Timestamp};
use seawall_durable::{AuditEntry, Subject};
use serde::{Serialize, Serializer};
use serde_json::{Value, json};
use utoipa::ToSchema;
use uuid::Uuid;

use crate::words;

/// A time on the store's clock, in RFC 3339.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, ToSchema)]
#[schema(value_type = String, format = DateTime)]
pub struct Time(pub(crate) Timestamp);

impl Serialize for Time {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        self.0.rfc3339().serialize(serializer)
    }
}

/// One thing that happened. Its other fields depend on its `event`.
#[derive(Clone, Serialize, ToSchema)]
pub struct Step {
    pub(crate) at: Time,
    /// Such as `tried`, `looked-up`, `case-opened` or `audited`.
    pub(crate) event: String,
    /// The same in words.
    pub(crate) description: String,
    #[serde(flatten)]
    pub(crate) more: BTreeMap<String, Value>,
}

impl Step {
    /// `fields` must have an `event`.
    pub(crate) fn new(at: Timestamp, description: String, fields: Value) -> Self {
        let mut step = Self { at: Time(at), event: String::new(), description, more: BTreeMap::new() }.with(fields);
        step.event = step.more.remove("event").as_ref().and_then(Value::as_str).unwrap_or_default().to_owned();
        step
    }

    pub(crate) fn with(mut self, fields: Value) -> Self {
        if let Value::Object(fields) = fields {
            self.more.extend(fields);
        }
        self
    }
}

impl From<&write::Step> for Step {
    fn from(step: &write::Step) -> Self {
        Self::new(step.at, words::step(&step.event), json!(step.event))
    }
}

impl From<&AuditEntry> for Step {
    fn from(AuditEntry { at, tenant, actor, correlation_id, action, detail }: &AuditEntry) -> Self {
        let fields = json!({"event": "audited", "tenant": tenant, "actor": actor, "correlationId": correlation_id, "action": action, "detail": detail});
        Self::new(*at, actor.as_ref().map_or(action.clone(), |actor| format!("{action} by {actor}")), fields)
    }
}

/// Whose it is, and what it concerns. A case about something parked has no dependency, operation or key.
#[derive(Clone, Default, Serialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct Identity {
    pub(crate) tenant: Option<String>,
    pub(crate) dependency: Option<String>,
    pub(crate) operation: Option<String>,
    /// The caller's idempotency key.
    pub(crate) key: Option<String>,
    /// As in `order/ord_123`.
    pub(crate) entity: Option<String>,
    pub(crate) correlation_id: Option<String>,
}

impl From<&Attempt> for Identity {
    fn from(attempt: &Attempt) -> Self {
        let [dependency, operation, key, correlation_id] =
            [&attempt.dependency, &attempt.operation, &attempt.key, &attempt.correlation_id]
                .map(|text| Some(text.to_string()));
        Self {
            tenant: attempt.tenant.as_deref().map(Into::into),
            dependency,
            operation,
            key,
            entity: attempt.entity.as_ref().map(ToString::to_string),
            correlation_id,
        }
    }
}

/// A write as its own tenant sees it.
#[derive(Serialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct Write {
    pub(crate) id: Uuid,
    /// `QUEUED`, `PENDING`, `SUCCEEDED`, `FAILED`, `UNKNOWN` or `RECONCILED`.
    pub(crate) status: &'static str,
    /// `applied`, `not-applied` or `unknown`.
    pub(crate) outcome: &'static str,
    /// The dependency considered it and said no.
    pub(crate) rejected: bool,
    pub(crate) created_at: Time,
    pub(crate) updated_at: Time,
    tries: Vec<Step>,
    #[serde(flatten)]
    pub(crate) identity: Identity,
}

impl From<&Attempt> for Write {
    fn from(attempt: &Attempt) -> Self {
        Self {
            id: attempt.id,
            status: attempt.status.as_str(),
            outcome: attempt.outcome().as_str(),
            rejected: attempt.certainty == Certainty::Rejected,
            created_at: Time(attempt.created_at),
            updated_at: Time(attempt.updated_at),
            tries: attempt
                .detail
                .history
                .iter()
                .filter(|step| matches!(step.event, Event::Tried { .. }))
                .map(Step::from)
                .collect(),
            identity: attempt.into(),
        }
    }
}

/// A write as an operator sees it.
#[derive(Serialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub(crate) struct WriteInFull {
    #[serde(flatten)]
    pub write: Write,
    /// Rises with each change.
    pub generation: i64,
    pub client: Option<String>,
    pub actor: Option<String>,
    /// Its method and path.
    pub request: String,
    /// Where it went.
    pub target: String,
    /// The key that the dependency got.
    pub external_key: String,
    /// The values that its lookup needs.
    pub reference: BTreeMap<String, String>,
    /// From when it can be called not applied.
    pub settles_at: Option<Time>,
    pub case_id: Option<Uuid>,
    pub history: Vec<Step>,
}

impl From<&Attempt> for WriteInFull {
    fn from(attempt: &Attempt) -> Self {
        let detail = &attempt.detail;
        Self {
            write: attempt.into(),
            generation: attempt.generation,
            client: detail.client.as_deref().map(Into::into),
            actor: detail.actor.as_deref().map(Into::into),
            request: detail.summary.to_string(),
            target: detail.terms.target.to_string(),
            external_key: detail.external_key.to_string(),
            reference: detail.reference.iter().map(|(name, value)| (name.to_string(), value.to_string())).collect(),
            settles_at: attempt.settles_at().map(Time),
            case_id: detail.case.as_ref().map(|case| case.id),
            history: detail.history.iter().map(Step::from).collect(),
        }
    }
}

#[derive(Serialize, ToSchema)]
pub(crate) struct Resolution {
    /// `applied`, `not-applied` or `rejected` for a write, else `replayed` or `discarded`.
    pub outcome: &'static str,
    /// An operator, or `seawall`.
    pub by: String,
    pub note: String,
    pub at: Time,
}

/// What a case is about.
#[derive(Serialize, ToSchema)]
#[serde(untagged)]
pub(crate) enum Evidence {
    Write(Box<WriteInFull>),
    Parked {
        /// `event`, `message`, `job` or `incident`.
        kind: String,
        /// Its row's.
        id: String,
        name: String,
    },
}

/// Something that needs a person, or did.
#[derive(Serialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Case {
    pub id: Uuid,
    /// `open` or `resolved`.
    pub state: &'static str,
    #[schema(value_type = String)]
    pub category: write::Category,
    /// `critical`, `high` or `medium`.
    pub severity: &'static str,
    pub summary: String,
    pub opened_at: Time,
    pub resolution: Option<Resolution>,
    pub attempt_id: Option<Uuid>,
    #[serde(flatten)]
    pub identity: Identity,
    pub evidence: Evidence,
}

impl From<&(write::Case, Subject)> for Case {
    fn from((case, subject): &(write::Case, Subject)) -> Self {
        let resolution = case.resolution.as_ref().map(|resolution| {
            let outcome = match (subject, resolution.result) {
                (Subject::Write(_), result) => result.as_str(),
                (Subject::Parked(_), Certainty::NotApplied) => "replayed",
                (Subject::Parked(_), _) => "discarded",
            };
            Resolution {
                outcome,
                by: resolution.by.to_string(),
                note: resolution.note.to_string(),
                at: Time(resolution.at),
            }
        });
        let (attempt_id, identity, evidence) = match subject {
            Subject::Write(attempt) => {
                (Some(attempt.id), Identity::from(&**attempt), Evidence::Write(Box::new((&**attempt).into())))
            }
            Subject::Parked(parked) => {
                let entity = parked.entity.as_ref().map(|(kind, id)| format!("{kind}/{id}"));
                let identity = Identity {
                    tenant: parked.tenant.clone(),
                    entity,
                    correlation_id: parked.correlation_id.clone(),
                    ..Default::default()
                };
                let kind = json!(parked.kind).as_str().unwrap_or_default().to_owned();
                (None, identity, Evidence::Parked { kind, id: parked.id.clone(), name: parked.name.clone() })
            }
        };
        Self {
            id: case.id,
            state: if resolution.is_some() { "resolved" } else { "open" },
            category: case.category,
            severity: case.category.severity(),
            summary: case.summary.to_string(),
            opened_at: Time(case.opened_at),
            resolution,
            attempt_id,
            identity,
            evidence,
        }
    }
}
