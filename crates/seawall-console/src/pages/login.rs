//! Signing in and out.

use askama::Template;
use axum::Extension;
use axum::extract::State;
use axum::response::IntoResponse;
use http::header::{ORIGIN, SET_COOKIE};
use http::uri::PathAndQuery;
use http::{HeaderMap, StatusCode};
use seawall::write::Ledger;

use super::{Frame, Shown, Visitor, go_to, show};
use crate::access::{Operator, Purpose, SIGNED_IN_FOR};
use crate::guard::Visit;
use crate::{Console, Shared};

#[derive(Template)]
#[template(path = "login.html")]
pub(super) struct LoginPage {
    page: Frame,
    next: String,
    trouble: Option<&'static str>,
}

impl LoginPage {
    /// In place of a page that needs an operator.
    pub fn instead(page: Frame, may_return: bool) -> Self {
        let trouble = (!may_return).then_some("Your sign-in has ended, and nothing was done. Sign in and do it again.");
        Self { next: if may_return { page.visit.place.clone() } else { "/".to_owned() }, page, trouble }
    }
}

/// A browser takes `//host` and `/\host` for other sites.
fn next_of(visit: &Visit) -> &str {
    let is_own = |next: &&str| {
        next.starts_with('/')
            && !next[1..].starts_with(['/', '\\'])
            && next.is_ascii()
            && next.parse::<PathAndQuery>().is_ok_and(|parsed| parsed.as_str() == *next)
    };
    visit.form.get("next").filter(is_own).unwrap_or("/")
}

fn with_cookie(visit: &Visit, headers: &HeaderMap, ticket: &str, seconds: u64) -> Shown {
    // The listener has no TLS of its own, so this is how it learns of a proxy that has.
    let is_secure = headers.get(ORIGIN).is_some_and(|origin| origin.as_bytes().starts_with(b"https:"));
    let (path, secure) =
        (if visit.base.is_empty() { "/" } else { &visit.base }, if is_secure { "; Secure" } else { "" });
    let cookie =
        format!("{}={ticket}; Path={path}; Max-Age={seconds}; HttpOnly; SameSite=Lax{secure}", visit.cookie_name);
    let next = Some(next_of(visit)).filter(|next| *next != "/" || visit.base.is_empty()).unwrap_or_default();
    Ok(([(SET_COOKIE, cookie)], go_to(visit, next)?).into_response())
}

fn admit(
    console: &Console,
    visit: Visit,
    headers: &HeaderMap,
    operator: Option<Operator>,
    trouble: &'static str,
) -> Shown {
    let Some(operator) = operator else {
        let next = next_of(&visit).to_owned();
        let page = Frame::new(console, Visit { operator: None, ..visit });
        return Ok((StatusCode::UNAUTHORIZED, show(&LoginPage { page, next, trouble: Some(trouble) })?).into_response());
    };
    tracing::info!(by = operator.name.as_str(), "an operator signed in");
    with_cookie(
        &visit,
        headers,
        &operator.ticket(Purpose::Cookie, console.store.now() + SIGNED_IN_FOR),
        SIGNED_IN_FOR.as_secs(),
    )
}

pub(super) async fn page(State(console): Shared, Extension(visit): Visitor, headers: HeaderMap) -> Shown {
    match visit.form.get("ticket").map(|ticket| console.access.by_ticket(Purpose::Link, ticket, console.store.now())) {
        Some(operator) => admit(&console, visit, &headers, operator, "This link has run out."),
        None => show(&LoginPage { next: next_of(&visit).to_owned(), page: Frame::new(&console, visit), trouble: None }),
    }
}

pub(super) async fn sign_in(State(console): Shared, Extension(visit): Visitor, headers: HeaderMap) -> Shown {
    let operator = visit.form.get("token").and_then(|token| console.access.by_token(token));
    admit(&console, visit, &headers, operator, "That is no operator's token.")
}

pub(super) async fn sign_out(State(console): Shared, Extension(visit): Visitor, headers: HeaderMap) -> Shown {
    visit.ticket.as_ref().inspect(|ticket| console.access.sign_out(ticket));
    with_cookie(&visit, &headers, "", 0)
}
