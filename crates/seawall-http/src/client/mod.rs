//! The outbound client. It follows no redirect, retries nothing that may have arrived, and knows for each failure
//! whether a byte of the request had left.

mod connect;
mod finish;
mod fuse;
mod oauth;
mod pool;
mod tls;

use std::error::Error;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use http::header::{HOST, PROXY_AUTHORIZATION};
use http::{HeaderValue, Request, Response, Uri};
use http_body::Body as _;
use http_body_util::Full;
use hyper::body::Incoming;
use hyper::client::conn::{http1, http2};
use seawall::{Fault, OperationPolicy};
use tokio_util::task::AbortOnDropHandle;

pub(crate) use self::fuse::Armed;
use self::fuse::Fuse;
pub(crate) use self::oauth::Tokens;
pub(crate) use self::pool::{Connection, Freshness, Origin};
pub(crate) use self::tls::TlsConfigs;

/// Connections that are tried for one request, when each turns out closed before anything is written to it.
pub(crate) const MOST_CONNECTIONS_TRIED: usize = 4;

enum Sender {
    /// Left to itself, its task would finish sending a request that has been given up.
    Http1 {
        sender: http1::SendRequest<Full<Bytes>>,
        task: AbortOnDropHandle<hyper::Result<()>>,
    },
    Http2(http2::SendRequest<Full<Bytes>>),
}

/// An open connection.
struct Link {
    sender: Sender,
    fuse: Arc<Fuse>,
}

impl Link {
    /// Another handle, if calls can share the connection.
    fn share(&self) -> Option<Self> {
        match &self.sender {
            Sender::Http1 { .. } => None,
            Sender::Http2(sender) => Some(Self { sender: Sender::Http2(sender.clone()), fuse: self.fuse.clone() }),
        }
    }

    fn is_shared(&self) -> bool {
        matches!(self.sender, Sender::Http2(_))
    }
}

/// Why a request got no answer.
pub(crate) enum SendError {
    /// The dependency certainly did not take it up. Another connection may well work.
    Untouched(String),
    Failed(Fault),
}

/// An error and what lies behind it, in one line.
pub(crate) fn causes(error: &(dyn Error + 'static)) -> String {
    let chain = std::iter::successors(Some(error), |&error| error.source());
    Vec::from_iter(chain.map(ToString::to_string)).join(": ")
}

/// An HTTP/2 server says that it has not processed a stream by refusing it, or by going away before its number
/// (RFC 9113, section 8.7). hyper can also report a GOAWAY just after it has handed over a request's head, so that proves
/// nothing for a request that `is_whole_at_once`.
fn was_refused(error: &hyper::Error, is_whole_at_once: bool) -> bool {
    let h2_error = error.source().and_then(|source| source.downcast_ref::<h2::Error>());
    h2_error.is_some_and(|error| {
        error.is_remote()
            && (error.is_go_away() && !is_whole_at_once || error.reason() == Some(h2::Reason::REFUSED_STREAM))
    })
}

/// Retires a shared connection that brought not a byte in all of a try, since it may be dead without our knowing.
struct Silence<'a>(&'a Fuse, u64);

impl Drop for Silence<'_> {
    fn drop(&mut self) {
        if self.0.reads() == self.1 {
            self.0.retire();
        }
    }
}

impl Connection {
    /// Until the result is disarmed, no byte leaves once `remaining` is well over.
    pub fn forbid_writing_after(&self, remaining: Duration, policy: &OperationPolicy) -> Armed {
        self.link.fuse.arm(remaining, policy.timeout, policy.write.settle_time)
    }

    /// Sends a request whose URI is a path and a query, and waits for the head of its answer.
    pub async fn send(&mut self, mut request: Request<Full<Bytes>>) -> Result<Response<Incoming>, SendError> {
        let (origin, is_whole_at_once) = (&self.origin, !request.method().is_safe() && request.body().is_end_stream());
        let sent = match &mut self.link.sender {
            Sender::Http1 { sender, .. } => {
                request.headers_mut().entry(HOST).or_insert_with(|| origin.host.clone());
                if let Some(proxy) = origin.forwarding_proxy() {
                    *request.uri_mut() = absolute(origin, &origin.host, request.uri())?;
                    request.headers_mut().extend(proxy.authorization.clone().map(|value| (PROXY_AUTHORIZATION, value)));
                }
                self.link.fuse.begin_request(!request.body().is_end_stream());
                sender.try_send_request(request).await
            }
            Sender::Http2(sender) => {
                let host = request.headers_mut().remove(HOST);
                *request.uri_mut() = absolute(origin, host.as_ref().unwrap_or(&origin.host), request.uri())?;
                let _watch = Silence(&self.link.fuse, self.link.fuse.reads());
                // Its future is large, and would make every HTTP/1 call's future as large.
                Box::pin(sender.try_send_request(request)).await
            }
        };
        sent.map_err(|mut failed| {
            let is_unwritten = failed.take_message().is_some();
            let error = failed.into_error();
            self.link.fuse.retire();
            match causes(&error) {
                cause if tls::refuses_our_certificate(&cause) => SendError::Failed(Fault::unsent(cause)),
                cause if is_unwritten || was_refused(&error, is_whole_at_once) => SendError::Untouched(cause),
                cause => SendError::Failed(Fault::broken(cause)),
            }
        })
    }
}

fn absolute(origin: &Origin, host: &HeaderValue, target: &Uri) -> Result<Uri, SendError> {
    let target = target.path_and_query().map_or("/", |target| target.as_str());
    let uri = Uri::builder().scheme(origin.url.scheme()).authority(host.as_bytes()).path_and_query(target).build();
    uri.map_err(|error| SendError::Failed(Fault::unsent(format!("the request's URL cannot be built: {error}"))))
}
