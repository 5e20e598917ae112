//! One request to a dependency, as a call that the engine can make.

use std::ops::Deref;

use bytes::Bytes;
use http::header::{AUTHORIZATION, CONTENT_LENGTH, TRANSFER_ENCODING};
use http::{HeaderMap, HeaderValue, Method, Request, StatusCode, Uri};
use http_body::Body as _;
use http_body_util::{BodyExt, Full};
use hyper::body::Incoming;
use seawall::{Call, Certainty, Fault, Reply, Try, Wire};
use seawall_config::{AnswerRule, KeyPlace};

use crate::body::Gathered;
use crate::classify::{classify, note_verdict};
use crate::client::{Armed, Connection, Freshness, MOST_CONNECTIONS_TRIED, SendError, causes};
use crate::message::LARGEST_EXAMINED_BODY;
use crate::{Body, Response, Target, headers};

/// An answer up to this size is read whole before the caller sees any of it, so that a break can still be retried.
const USUALLY_BUFFERED: usize = 1 << 20;

/// A request for a dependency.
#[derive(Clone, Debug)]
pub struct Outbound {
    /// The method.
    pub method: Method,
    /// The normalized path and the query, below the dependency's URL.
    pub target: String,
    /// The end-to-end headers.
    pub headers: HeaderMap,
    /// The body.
    pub body: Bytes,
}

impl Outbound {
    pub(crate) fn path(&self) -> &str {
        self.target.split('?').next().unwrap_or_default()
    }
}

/// What an exchange is for, which decides how its answer is read.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Errand {
    Repeatable,
    Write,
    Lookup,
}

/// `T` borrows the target for a read, and owns it for a write, which outlives its caller.
pub struct Exchange<T> {
    pub(crate) target: T,
    pub(crate) request: Outbound,
    pub(crate) errand: Errand,
}

impl<T: Deref<Target = Target> + Sync> Call for Exchange<T> {
    type Answer = Response;

    async fn send(&self, _: Try, wire: &Wire<'_>) -> Result<Reply<Response>, Fault> {
        let freshness = if self.errand == Errand::Write { Freshness::LastSecond } else { Freshness::Any };
        let (mut refused_token, mut connections_tried) = (None, 0);
        loop {
            wire.preparing();
            let bearer = match &self.target.tokens {
                Some(tokens) => Some(Box::pin(tokens.bearer(refused_token.as_ref())).await?),
                None => None,
            };
            let mut connection = self.target.origin.connection(freshness).await?;
            let request = self.build(wire, bearer.clone())?;
            let policy = self.target.operation.policy();
            let fuse =
                (self.errand == Errand::Write).then(|| connection.forbid_writing_after(wire.remaining(), policy));
            wire.sending()?;
            connections_tried += 1;
            let sent = connection.send(request).await;
            fuse.into_iter().for_each(Armed::disarm);
            let acceptance = connection.acceptance();
            let (mut answer, finished) = match sent {
                Ok(answer) => self.receive(answer, connection).await?,
                Err(SendError::Untouched(_)) if connections_tried < MOST_CONNECTIONS_TRIED => continue,
                Err(SendError::Untouched(cause)) => return Err(Fault::unsent(cause)),
                Err(SendError::Failed(fault)) => return Err(fault),
            };
            let verdict = classify(&answer, self.rules());
            if verdict.certainty == Certainty::Applied {
                acceptance.note();
            }
            if let Some(connection) = finished {
                connection.finish(|| wire.remaining().mul_f64(0.9)).await;
            }
            let is_unauthorized =
                answer.status() == StatusCode::UNAUTHORIZED && verdict.certainty == Certainty::NotApplied;
            if !is_unauthorized || bearer.is_none() || refused_token.is_some() {
                // An answer that may be retried would hold its place through the backoff.
                if !verdict.transient {
                    answer.body_mut().hold(|| wire.keep_permit());
                }
                note_verdict(&mut answer, verdict);
                return Ok(Reply::new(answer, verdict));
            }
            refused_token = bearer;
        }
    }
}

impl<T: Deref<Target = Target>> Exchange<T> {
    /// An operation's `answers` describe its own answers. A lookup has `applied` and `notApplied`.
    fn rules(&self) -> &[AnswerRule] {
        if self.errand == Errand::Lookup { &[] } else { &self.target.endpoint.answers }
    }

    fn build(&self, wire: &Wire<'_>, bearer: Option<HeaderValue>) -> Result<Request<Full<Bytes>>, Fault> {
        let Outbound { method, target, headers: own_headers, body } = &self.request;
        let endpoint = &self.target.endpoint;
        let mut request = Request::new(Full::new(body.clone()));
        *request.method_mut() = method.clone();
        *request.uri_mut() =
            self.target.uri(target).map_err(|error| Fault::unsent(format!("the URL cannot be built: {error}")))?;
        let headers = request.headers_mut();
        // With room for what is added below and on the connection, so that the map never grows.
        headers
            .try_reserve(own_headers.len() + endpoint.headers.len() + 5)
            .map_err(|_| Fault::unsent("it has too many headers"))?;
        own_headers.iter().for_each(|(name, value)| _ = headers.append(name, value.clone()));
        // A lookup's own headers may be all that tells it from its write.
        let lookup = endpoint.lookup.as_ref().filter(|_| self.errand == Errand::Lookup);
        let policy_headers = endpoint.headers.iter().chain(bearer.iter().map(|bearer| (&AUTHORIZATION, bearer)));
        for (name, value) in
            policy_headers.filter(|(name, _)| lookup.is_none_or(|own| !own.headers.contains_key(*name)))
        {
            headers.insert(name, value.clone());
        }
        if let (Some(key), KeyPlace::Header(name)) = (wire.key(), &endpoint.key) {
            headers::set_text(headers, name.clone(), key);
        }
        // Some servers refuse a POST that does not say that it is empty.
        if !body.is_empty() || matches!(*method, Method::POST | Method::PUT | Method::PATCH) {
            headers.insert(CONTENT_LENGTH, body.len().into());
        }
        crate::trace::inject(headers);
        headers.insert(headers::TIMEOUT_MS, (wire.remaining().as_millis().max(1) as u64).into());
        Ok(request)
    }

    /// How much of an answer is read before it is judged.
    fn buffer_limit(&self, head: &http::response::Parts, incoming: &Incoming) -> usize {
        let is_examined = self.errand == Errand::Lookup || self.rules().iter().any(|rule| rule.matcher.reads_body());
        let usual = if is_examined { LARGEST_EXAMINED_BODY } else { USUALLY_BUFFERED };
        let is_long = match incoming.size_hint().exact() {
            Some(length) => length > usual as u64,
            None => matches!(headers::media_type(&head.headers).as_str(), "text/event-stream" | "application/x-ndjson"),
        };
        match self.errand {
            Errand::Write => usual.max(self.target.operation.policy().write.max_stored_response),
            _ if is_long => 0,
            _ => usual,
        }
    }

    /// Gives the connection back, unless the answer streams from it.
    async fn receive(
        &self,
        answer: http::Response<Incoming>,
        connection: Connection,
    ) -> Result<(Response, Option<Connection>), Fault> {
        let (mut head, mut incoming) = answer.into_parts();
        if head.headers.contains_key(TRANSFER_ENCODING) {
            head.headers.remove(CONTENT_LENGTH);
        }
        headers::strip_hop_by_hop(&mut head.headers);
        head.version = http::Version::HTTP_11;
        let (limit, mut gathered) = (self.buffer_limit(&head, &incoming), Gathered::default());
        while !incoming.is_end_stream() {
            if limit == 0 || gathered.len() > limit {
                let idle_timeout = self.target.endpoint.idle_timeout.unwrap_or(self.target.operation.policy().timeout);
                let body = Body::streaming(gathered.finish(), incoming, idle_timeout, connection);
                return Ok((Response::from_parts(head, body), None));
            }
            match incoming.frame().await {
                Some(Ok(frame)) => gathered.add(frame),
                Some(Err(error)) => {
                    return Err(Fault::broken(format!("the answer was cut short: {}", causes(&error)))
                        .with_status(head.status.as_u16()));
                }
                None => break,
            }
        }
        Ok((Response::from_parts(head, gathered.finish().into()), Some(connection)))
    }
}

impl Target {
    /// The path and query to ask the dependency for.
    pub(crate) fn uri(&self, target: &str) -> Result<Uri, http::uri::InvalidUri> {
        let base = self.endpoint.url.path();
        Uri::try_from([if target.starts_with('/') { base.trim_end_matches('/') } else { base }, target].concat())
    }
}
