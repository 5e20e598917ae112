//! What every request passes: where it comes from, whose it is, and the headers that its answer gets.

use axum::body::Body;
use axum::extract::{OriginalUri, Request, State};
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};
use http::header::*;
use http::{HeaderMap, HeaderValue, Method};
use seawall::write::Ledger;
use seawall::{Code, Failure};
use seawall_http::headers::{CONSOLE_COOKIE, cookies};
use seawall_http::{Problem, correlation_id, refuse_web_pages};

use crate::access::{Operator, Purpose};
use crate::input::{Form, read_body};
use crate::{Console, Refusal, Shared, pages};

const FOR_MONITORS: [&str; 3] = ["/healthz", "/readyz", "/metrics"];
const BEFORE_SIGNING_IN: [&str; 4] = ["/login", "/console.css", "/console.js", "/icon.svg"];
const ALWAYS: [(HeaderName, &str); 4] = [
    (CACHE_CONTROL, "no-store"),
    (X_CONTENT_TYPE_OPTIONS, "nosniff"),
    // With `no-referrer`, a browser would send our own forms without their origin.
    (REFERRER_POLICY, "same-origin"),
    (
        CONTENT_SECURITY_POLICY,
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; form-action 'self'; \
         frame-ancestors 'none'; base-uri 'none'",
    ),
];

/// One request, as its handler and its page need it.
#[derive(Clone, Default)]
pub(crate) struct Visit {
    /// The path that the console is mounted under.
    pub base: String,
    /// The path and query below that.
    pub place: String,
    pub operator: Option<Operator>,
    /// A browser sends a cookie to every port of a host, so two consoles there need two names.
    pub cookie_name: String,
    pub ticket: Option<String>,
    /// What its forms must send back. A page from elsewhere cannot know it.
    pub csrf: String,
    /// The fields of a page's form, or of its query.
    pub form: Form,
}

impl Visit {
    pub fn operator(&self) -> Result<&Operator, Failure> {
        self.operator
            .as_ref()
            .ok_or(Failure::new(Code::Unauthorized, "this needs an operator's token, as `Authorization: Bearer TOKEN`"))
    }

    pub fn may_act(&self) -> bool {
        self.operator.as_ref().is_some_and(|operator| operator.may_act)
    }
}

fn text<'a>(headers: &'a HeaderMap, name: &str) -> &'a str {
    headers.get(name).and_then(|value| value.to_str().ok()).unwrap_or_default()
}

impl Console {
    fn identify(&self, request: &Request) -> Visit {
        let (headers, path) = (request.headers(), request.uri().path());
        let whole = request.extensions().get::<OriginalUri>().map_or(path, |original| original.path());
        let port = text(headers, "host").rsplit_once(':').and_then(|(_, port)| port.parse::<u16>().ok());
        let cookie_name = port.map_or(CONSOLE_COOKIE.to_owned(), |port| format!("{CONSOLE_COOKIE}-{port}"));
        let mut tickets = cookies(headers)
            .filter_map(|pair| str::from_utf8(pair).ok()?.strip_prefix(&cookie_name)?.strip_prefix('='));
        let (operator, ticket) = match text(headers, "authorization")
            .split_once(' ')
            .filter(|(scheme, _)| scheme.eq_ignore_ascii_case("bearer"))
        {
            Some((_, token)) => (self.access.by_token(token), None),
            None => tickets
                .find_map(|ticket| {
                    Some((self.access.by_ticket(Purpose::Cookie, ticket, self.store.now())?, ticket.to_owned()))
                })
                .unzip(),
        };
        Visit {
            base: whole.strip_suffix(path).unwrap_or(whole).to_owned(),
            place: request.uri().path_and_query().map_or(path, |place| place.as_str()).to_owned(),
            csrf: operator
                .as_ref()
                .zip(ticket.as_ref())
                .map(|(operator, ticket)| operator.sign(Purpose::Form, ticket))
                .unwrap_or_default(),
            form: Form::parse(request.uri().query().unwrap_or_default().as_bytes()),
            operator,
            cookie_name,
            ticket,
        }
    }

    async fn admit(&self, mut request: Request, visit: &mut Visit, is_page: bool) -> Result<Request, Failure> {
        let (only_looks, path) =
            (matches!(*request.method(), Method::GET | Method::HEAD), request.uri().path().to_owned());
        // A link in an alert or a chat may open a page. The page that has the link sees nothing of it.
        if is_page
            && only_looks
            && (text(request.headers(), "sec-fetch-mode"), text(request.headers(), "sec-fetch-dest"))
                == ("navigate", "document")
        {
            request.headers_mut().remove("sec-fetch-site");
        }
        refuse_web_pages(request.headers(), self.is_loopback)?;
        let is_open = FOR_MONITORS.contains(&path.as_str()) || BEFORE_SIGNING_IN.contains(&path.as_str());
        if !is_open {
            visit.operator()?;
        }
        if is_page && !only_looks {
            visit.form = Form::parse(&read_body(std::mem::replace(request.body_mut(), Body::empty())).await?);
        }
        if let Some(ticket) = visit.ticket.as_ref().filter(|_| !only_looks && !is_open)
            && !(is_page
                && visit.operator()?.has_signed(Purpose::Form, ticket, visit.form.get("csrf").unwrap_or_default()))
        {
            return Err(Failure::new(
                Code::Forbidden,
                "this form is not from this sign-in; go back, load the page again and repeat it",
            ));
        }
        request.extensions_mut().insert(visit.clone());
        Ok(request)
    }
}

pub(crate) async fn guard(State(console): Shared, request: Request, next: Next) -> Response {
    let (correlation, mut visit, path) =
        (correlation_id(request.headers()), console.identify(&request), request.uri().path());
    let (is_page, only_looks) =
        (!path.starts_with("/api/") && !FOR_MONITORS.contains(&path), request.method() == Method::GET);
    let mut response = match console.admit(request, &mut visit, is_page).await {
        Ok(request) => next.run(request).await,
        Err(failure) => Refusal(failure).into_response(),
    };
    if let Some(Refusal(failure)) = response.extensions_mut().remove() {
        response = Problem::new(&failure, &String::from_utf8_lossy(correlation.as_bytes())).response().into_response();
        if failure.code() == Code::Unauthorized {
            response.headers_mut().insert(WWW_AUTHENTICATE, HeaderValue::from_static("Bearer"));
        }
        if is_page {
            response = (response.into_parts().0, pages::refusal(&visit, &failure, only_looks)).into_response();
            response.headers_mut().insert(CONTENT_TYPE, HeaderValue::from_static("text/html; charset=utf-8"));
            response.headers_mut().remove(CONTENT_LENGTH);
        }
    }
    response.headers_mut().extend(ALWAYS.map(|(name, value)| (name, HeaderValue::from_static(value))));
    response
}
