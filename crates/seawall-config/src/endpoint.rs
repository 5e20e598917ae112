//! How an operation is reached over HTTP.

use std::sync::Arc;
use std::time::Duration;

use http::{HeaderMap, HeaderName, HeaderValue, Method};
use rustls_pki_types::{CertificateDer, PrivateKeyDer};
use secrecy::SecretString;
use url::Url;

use crate::{Matcher, PathPattern, Placeholder, Template};

/// One operation's HTTP settings, after inheritance.
#[derive(Clone, Debug)]
pub struct Endpoint {
    /// The dependency's name.
    pub dependency: String,
    /// The operation's name.
    pub operation: String,
    /// The requests that it takes. The operations for unmatched requests have none.
    pub route: Option<Route>,
    /// Where requests go.
    pub url: Url,
    /// Headers that win over the caller's.
    pub headers: HeaderMap,
    /// How connections are made.
    pub transport: Transport,
    /// `auth.basic`, until it joins the headers.
    pub(crate) basic: Option<HeaderValue>,
    /// Where bearer tokens come from.
    pub oauth2: Option<Arc<OAuth2>>,
    /// How long a streaming answer may be silent. `None` is the operation's timeout.
    pub idle_timeout: Option<Duration>,
    /// The largest request body.
    pub max_body_size: usize,
    /// Request headers that say on whose behalf a call is made. `None` is those that are named like a secret.
    pub scope_headers: Option<Vec<HeaderName>>,
    /// Where a write's key is.
    pub key: KeyPlace,
    /// Rules that go before the standard meaning of each status.
    pub answers: Vec<AnswerRule>,
    /// Headers for Seawall's own failures.
    pub error_headers: HeaderMap,
    /// How to ask what became of a write.
    pub lookup: Option<Lookup>,
}

impl Endpoint {
    /// The defaults, for an operation at `url`.
    pub fn new(url: Url) -> Self {
        Self {
            dependency: String::new(),
            operation: String::new(),
            route: None,
            url,
            headers: HeaderMap::new(),
            transport: Transport { connect_timeout: Duration::from_secs(2), roots: None, identity: None, proxy: None },
            basic: None,
            oauth2: None,
            idle_timeout: None,
            max_body_size: 10 << 20,
            scope_headers: None,
            key: KeyPlace::Header(HeaderName::from_static("idempotency-key")),
            answers: Vec::new(),
            error_headers: HeaderMap::new(),
            lookup: None,
        }
    }
}

/// The requests that an operation takes.
#[derive(Clone, Debug)]
pub struct Route {
    /// `None` is any method.
    pub method: Option<Method>,
    /// The path, below the dependency's name.
    pub path: PathPattern,
    /// What else must hold of the request.
    pub when: Matcher,
}

/// How connections are made.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Transport {
    /// The limit for DNS, TCP, a proxy's tunnel and TLS together.
    pub connect_timeout: Duration,
    /// The authorities to trust. `None` is the system's.
    pub roots: Option<Arc<[CertificateDer<'static>]>>,
    /// The client's certificate, for mutual TLS.
    pub identity: Option<Arc<Identity>>,
    /// An egress proxy.
    pub proxy: Option<Proxy>,
}

/// A certificate and its key.
#[derive(Debug, PartialEq, Eq)]
pub struct Identity {
    /// The certificate first, then its issuers.
    pub chain: Vec<CertificateDer<'static>>,
    /// The private key.
    pub key: PrivateKeyDer<'static>,
}

/// An HTTP proxy.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Proxy {
    /// Its address, without credentials.
    pub url: Url,
    /// The value of `Proxy-Authorization`.
    pub authorization: Option<HeaderValue>,
}

/// OAuth 2's client credentials.
#[derive(Debug)]
pub struct OAuth2 {
    /// Where tokens are issued.
    pub token_url: Url,
    /// The client's name.
    pub client_id: String,
    /// The client's secret.
    pub client_secret: SecretString,
    /// The scopes to ask for, with spaces between.
    pub scope: Option<String>,
    /// The audience to ask for.
    pub audience: Option<String>,
    /// Send name and secret in the form, for servers that do not take Basic authentication.
    pub credentials_in_body: bool,
}

/// Where a write's idempotency key is, for caller and dependency alike.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum KeyPlace {
    /// In this header.
    Header(HeaderName),
    /// At this pointer in a JSON body.
    Json(String),
    /// In this field of a form.
    Form(String),
}

/// What an answer means, whatever its status would say.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct AnswerRule {
    /// The answers that it is about.
    pub matcher: Matcher,
    /// What they mean.
    pub meaning: Meaning,
}

/// The `is` of an [`AnswerRule`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Meaning {
    /// It took effect.
    Applied,
    /// It was refused for good.
    Rejected,
    /// It had no effect, and may be sent again.
    NotApplied,
    /// It may have taken effect.
    Unknown,
    /// It had no effect, and the dependency asks for patience.
    Throttled,
}

/// A read that finds out what became of a write.
#[derive(Clone, Debug)]
pub struct Lookup {
    /// The method.
    pub method: Method,
    /// The path and query, below the dependency's `url`.
    pub target: Template,
    /// Its own headers.
    pub headers: HeaderMap,
    /// Its body.
    pub body: Option<Template>,
    /// The answers that prove the write applied.
    pub applied: Matcher,
    /// The answers that prove it not applied.
    pub not_applied: Option<Matcher>,
    /// A JSON pointer to what, in the answer, stands for the write's lost response.
    pub replay: Option<String>,
}

impl Lookup {
    /// The facts about a write that it needs.
    pub fn placeholders(&self) -> impl Iterator<Item = &Placeholder> {
        self.target.placeholders().chain(self.body.iter().flat_map(Template::placeholders))
    }
}
