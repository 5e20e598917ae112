//! The background's way to a dependency: stored requests, and the lookups that ask what became of a write.

use std::sync::Arc;

use http::header::CONTENT_TYPE;
use http::{HeaderValue, StatusCode};
use seawall::write::{Attempt, Finding, Recoverable};
use seawall::{Call, Fault, Operation, Reply, Try, Verdict, Wire};
use seawall_config::Lookup;

use crate::exchange::{Errand, Exchange};
use crate::headers::{self, ACTOR, CORRELATION, DEGRADED, ERROR, TENANT};
use crate::message::Message;
use crate::{Outbound, Response, Route, Target, path, snapshot};

impl Recoverable for Route {
    type Request = Exchange<Arc<Target>>;
    type Lookup = Question;

    fn operation(&self) -> &Arc<Operation> {
        &self.0.operation
    }

    fn target(&self) -> &str {
        &self.0.destination
    }

    fn predecessor(&self) -> Option<&str> {
        Some(seawall_config::OTHER_WRITES)
    }

    fn request(&self, encoded: &bytes::Bytes) -> Option<Self::Request> {
        let request = snapshot::decode_request(encoded)?;
        Some(Exchange { target: self.0.clone(), request, errand: Errand::Write })
    }

    fn lookup(&self, attempt: &Attempt) -> Result<Question, String> {
        let lookup = self.0.endpoint.lookup.as_ref().ok_or("its operation has no lookup")?;
        let mut request = Outbound {
            method: lookup.method.clone(),
            target: self.0.fill(&lookup.target, attempt)?,
            headers: lookup.headers.clone(),
            body: lookup.body.as_ref().map_or(Ok(String::new()), |body| self.0.fill(body, attempt))?.into(),
        };
        // A fact such as ".." would lead the question to another resource, whose answer would be believed.
        if path::normalize(request.path()).is_err() || request.path().split('/').any(|part| matches!(part, "." | ".."))
        {
            return Err("a value of this write cannot stand in the lookup's path".to_owned());
        }
        for (name, value) in [
            (CORRELATION, Some(&attempt.correlation_id)),
            (TENANT, attempt.tenant.as_ref()),
            (ACTOR, attempt.detail.actor.as_ref()),
        ] {
            value.inspect(|value| headers::set_text(&mut request.headers, name, value));
        }
        Ok(Question(Exchange { target: self.0.clone(), request, errand: Errand::Lookup }))
    }
}

/// One lookup.
pub struct Question(Exchange<Arc<Target>>);

impl Call for Question {
    type Answer = Finding;

    async fn send(&self, this_try: Try, wire: &Wire<'_>) -> Result<Reply<Finding>, Fault> {
        let Reply { answer, mut verdict } = self.0.send(this_try, wire).await?;
        let target = &self.0.target;
        let finding =
            target.endpoint.lookup.as_ref().map_or(Finding::Undecided, |lookup| interpret(target, lookup, &answer));
        if finding != Finding::Undecided {
            // SOAP says "no such order" with a 500, from a service in good health.
            verdict = Verdict { status: verdict.status, ..Verdict::APPLIED };
        }
        Ok(Reply::new(finding, verdict))
    }
}

fn interpret(target: &Target, lookup: &Lookup, answer: &Response) -> Finding {
    // Another Seawall's stand-in or refusal is not the dependency's word.
    if answer.headers().contains_key(DEGRADED) || answer.headers().contains_key(ERROR) {
        return Finding::Undecided;
    }
    let (message, status) = (Message::answer(answer), answer.status());
    // A rule that names no status is not about error pages, however their bodies look.
    let is_about_the_write = status.is_success() || matches!(status.as_u16(), 400 | 404 | 410 | 422);
    let applied = Some(&lookup.applied).filter(|rule| status.is_success() || !rule.status.is_empty());
    let not_applied = lookup.not_applied.as_ref().filter(|rule| is_about_the_write || !rule.status.is_empty());
    let [Some(is_applied), Some(is_not_applied)] =
        [applied, not_applied].map(|rule| rule.map_or(Some(false), |rule| message.fits(rule)))
    else {
        return Finding::Undecided;
    };
    // If both fit, as `status: 200` and an empty list do, the one that looked into the body knows better.
    // So a status alone decides nothing if the other rule could not look, as into a maintenance page.
    let is_blind = [applied, not_applied].into_iter().flatten().any(|rule| message.lacks_json_for(rule));
    let depth = |fits: bool, reads_body: bool| u8::from(fits) * if reads_body { 2 } else { u8::from(!is_blind) };
    match depth(is_applied, lookup.applied.reads_body())
        .cmp(&depth(is_not_applied, not_applied.is_some_and(|rule| rule.reads_body())))
    {
        std::cmp::Ordering::Greater => {
            Finding::Applied(lookup.replay.as_ref().and_then(|pointer| replay(target, pointer, answer, &message)))
        }
        std::cmp::Ordering::Less => Finding::NotApplied,
        std::cmp::Ordering::Equal => Finding::Undecided,
    }
}

fn replay(target: &Target, pointer: &str, answer: &Response, message: &Message<'_>) -> Option<bytes::Bytes> {
    let (body, content_type) = match pointer {
        "" => (message.body()?, answer.headers().get(CONTENT_TYPE).cloned()),
        _ => (message.json_at(pointer)?.get().as_bytes(), Some(HeaderValue::from_static("application/json"))),
    };
    let mut head = Response::default();
    *head.status_mut() = StatusCode::OK;
    head.headers_mut().extend(content_type.map(|value| (CONTENT_TYPE, value)));
    target.operation.policy().write.may_store(body).then(|| snapshot::encode_answer(&head, Some(body)))
}
