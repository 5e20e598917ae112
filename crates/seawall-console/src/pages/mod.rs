//! The console. Pages are rendered here and work without script; the one script only refreshes them.

mod backlog;
mod cases;
mod charts;
mod circuits;
mod confirm;
mod export;
mod login;
mod overview;
mod policy;
mod writes;

use std::sync::Arc;

use askama::Template;
use axum::Router;
use axum::response::{Html, IntoResponse, Redirect, Response};
use axum::routing::{get, post};
use http::header::CONTENT_TYPE;
use seawall::write::{Ledger, Timestamp};
use seawall::{Code, Failure};
use seawall_durable::Cursor;

use crate::guard::Visit;
use crate::view::Time;
use crate::{Console, Refusal, words};

/// Counts on a page stop here, so that it can be refreshed often.
pub(crate) const MOST_COUNTED: usize = 10_000;
const ASSETS: [(&str, &str, &str); 3] = [
    ("/console.css", "text/css; charset=utf-8", include_str!("../../assets/console.css")),
    ("/console.js", "text/javascript; charset=utf-8", include_str!("../../assets/console.js")),
    ("/icon.svg", "image/svg+xml", include_str!("../../assets/icon.svg")),
];

type Shown = Result<Response, Refusal>;
type Visitor = axum::Extension<Visit>;

/// What every template has, as `page`.
struct Frame {
    visit: Visit,
    now: Timestamp,
}

impl Frame {
    fn new(console: &Console, visit: Visit) -> Self {
        Self { visit, now: console.store.now() }
    }

    fn ago(&self, time: &Time) -> String {
        words::span(self.now - time.0)
    }

    /// A field of the query, to fill a form with.
    fn given(&self, name: &'static str) -> &str {
        self.visit.form.get(name).unwrap_or_default()
    }

    fn is_at(&self, section: &str) -> bool {
        self.visit.place.trim_start_matches('/').split(['/', '?']).next() == Some(section)
    }

    /// This page's query, without its place in the list.
    fn filters(&self) -> String {
        let query = self.visit.place.split_once('?').unwrap_or_default().1;
        let pairs =
            form_urlencoded::parse(query.as_bytes()).filter(|(name, value)| name != "cursor" && !value.is_empty());
        form_urlencoded::Serializer::new(String::new()).extend_pairs(pairs).finish()
    }

    fn next_page(&self, cursor: &Cursor) -> String {
        format!("?{}&cursor={cursor}", self.filters())
    }
}

impl Time {
    fn exact(&self) -> String {
        self.0.rfc3339().unwrap_or_default()
    }

    /// As in `2027-01-02 09:30:00`, in UTC.
    fn plain(&self) -> String {
        format!("{:.19}", self.exact().replace('T', " "))
    }
}

fn show(page: &impl Template) -> Shown {
    Ok(Html(page.render().map_err(|error| Failure::new(Code::Internal, error.to_string()))?).into_response())
}

fn go_to(visit: &Visit, place: &str) -> Shown {
    Ok(Redirect::to(&format!("{}{place}", visit.base)).into_response())
}

pub(crate) fn routes() -> Router<Arc<Console>> {
    let with_asset = |routes: Router<_>, (path, kind, text): (_, &'static str, &'static str)| {
        routes.route(path, get(async move || ([(CONTENT_TYPE, kind)], text)))
    };
    ASSETS
        .into_iter()
        .fold(Router::new(), with_asset)
        .route("/", get(overview::page))
        .route("/login", get(login::page).post(login::sign_in))
        .route("/logout", post(login::sign_out))
        .route("/cases", get(cases::queue))
        .route("/cases.csv", get(export::cases))
        .route("/cases/confirm", get(confirm::ask).post(confirm::act))
        .route("/cases/{id}", get(cases::one))
        .route("/writes", get(writes::list))
        .route("/writes.csv", get(export::writes))
        .route("/writes/{id}", get(writes::one))
        .route("/search", get(writes::search))
        .route("/timeline", get(writes::timeline))
        .route("/backlog", get(backlog::page))
        .route("/circuits", get(circuits::list))
        .route("/circuits/{name}", get(circuits::one).post(circuits::order))
        .route("/policy", get(policy::page))
}

#[derive(Template)]
#[template(path = "refusal.html")]
struct RefusalPage<'a> {
    page: Frame,
    failure: &'a Failure,
}

/// `may_return` if the request can simply be made again after signing in.
pub(crate) fn refusal(visit: &Visit, failure: &Failure, may_return: bool) -> String {
    let page = Frame { visit: visit.clone(), now: Timestamp::default() };
    let html = match failure.code() {
        Code::Unauthorized => login::LoginPage::instead(page, may_return).render(),
        _ => RefusalPage { page, failure }.render(),
    };
    html.unwrap_or_default()
}
