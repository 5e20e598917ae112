//! What each answer means.

use std::time::{Duration, SystemTime};

use http::HeaderMap;
use http::header::RETRY_AFTER;
use seawall::Certainty::{Applied, NotApplied, Rejected, Unknown};
use seawall::Health::{Failure, Ignored, Success};
use seawall::{Code, Verdict};
use seawall_config::{AnswerRule, Meaning};

use crate::Response;
use crate::headers::{ERROR, OUTCOME, RETRIED};
use crate::message::Message;

pub(crate) fn by_status(status: u16) -> Verdict {
    match status {
        200..=299 | 303 => Verdict::new(Applied, Success, false),
        408 => Verdict::new(NotApplied, Failure, true),
        429 => Verdict::new(NotApplied, Ignored, true),
        // 407 comes from a proxy on the way, which has passed nothing on.
        307 | 308 | 401 | 403 | 407 | 425 => Verdict::new(NotApplied, Success, false),
        300..=399 => Verdict::new(Unknown, Success, false),
        400..=499 => Verdict::new(Rejected, Success, false),
        502..=504 => Verdict::new(Unknown, Failure, true),
        _ => Verdict::new(Unknown, Failure, false),
    }
}

fn by_rule(meaning: Meaning, usual: Verdict) -> Verdict {
    match meaning {
        Meaning::Applied => Verdict::APPLIED,
        Meaning::Rejected => Verdict::REJECTED,
        Meaning::Throttled => Verdict::THROTTLED,
        Meaning::Unknown => Verdict { certainty: Unknown, ..usual },
        // It is tried again, unless its status says that the request itself is at fault.
        Meaning::NotApplied => {
            let transient = usual.transient || usual.health == Failure || usual.certainty == Applied;
            Verdict { certainty: NotApplied, transient, ..usual }
        }
    }
}

/// Another Seawall has 409s that are no rejections.
fn by_seawall_code(headers: &HeaderMap) -> Option<Verdict> {
    let code = headers.get(ERROR)?;
    let meanings = [
        (Code::AlreadyApplied, Verdict::APPLIED),
        (Code::Contention, Verdict::THROTTLED),
        (Code::RequestInProgress, Verdict::new(Unknown, Success, false)),
    ];
    meanings.into_iter().find(|(known, _)| code == known.as_str()).map(|(_, verdict)| verdict)
}

/// What an answer means, by an operation's `answers` and then by its status.
pub fn classify(answer: &Response, rules: &[AnswerRule]) -> Verdict {
    let (status, headers) = (answer.status().as_u16(), answer.headers());
    let usual = by_status(status);
    let message = Message::answer(answer);
    let ruled = rules.iter().find_map(|rule| match message.fits(&rule.matcher) {
        Some(true) => Some(by_rule(rule.meaning, usual)),
        Some(false) => None,
        // The status alone is not to be trusted here, or there would be no rule.
        None => Some(by_rule(Meaning::Unknown, usual)),
    });
    let mut verdict = ruled.or_else(|| by_seawall_code(headers)).unwrap_or(usual);
    if headers.get(OUTCOME).is_some_and(|outcome| outcome != verdict.certainty.outcome().as_str()) {
        verdict.certainty = Unknown;
    }
    verdict.status = Some(status);
    verdict.blames_request |= answer.status().is_client_error();
    if verdict.is_failure() {
        verdict.retry_after = retry_after(headers, SystemTime::now());
        verdict.already_retried = headers.get(RETRIED).is_some_and(|value| value == "true");
    }
    verdict
}

/// Keeps with an answer what it came to, for the typed client. Most mean what their status says, and are spared the allocation.
pub(crate) fn note_verdict(answer: &mut Response, verdict: Verdict) {
    let usual = by_status(answer.status().as_u16());
    if (verdict.certainty, verdict.transient) != (usual.certainty, usual.transient) {
        answer.extensions_mut().insert(verdict);
    }
}

pub(crate) fn verdict_of(answer: &Response) -> Verdict {
    answer.extensions().get().copied().unwrap_or_else(|| by_status(answer.status().as_u16()))
}

pub(crate) fn retry_after(headers: &HeaderMap, now: SystemTime) -> Option<Duration> {
    let text = headers.get(RETRY_AFTER)?.to_str().ok()?.trim();
    if !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_digit()) {
        return Some(text.parse().map_or(Duration::MAX, Duration::from_secs));
    }
    httpdate::parse_http_date(text).ok()?.duration_since(now).ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn retry_after_is_seconds_or_a_date_in_any_of_its_three_forms() {
        let now = httpdate::parse_http_date("Sun, 06 Nov 1994 08:49:30 GMT").unwrap();
        for (text, seconds) in [
            ("7", Some(7)),
            ("Sun, 06 Nov 1994 08:49:37 GMT", Some(7)),
            ("Sunday, 06-Nov-94 08:49:37 GMT", Some(7)),
            ("Sun Nov  6 08:49:37 1994", Some(7)),
            ("99999999999999999999999", Some(u64::MAX)),
            ("Sun, 06 Nov 1994 08:49:00 GMT", None),
            ("-7", None),
            ("soon", None),
        ] {
            let headers = HeaderMap::from_iter([(RETRY_AFTER, text.parse().unwrap())]);
            assert_eq!(retry_after(&headers, now).map(|wait| wait.as_secs()), seconds, "{text}");
        }
    }
}
