//! Answers' bodies: whole in memory when small, and streamed when not.

use std::pin::Pin;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use bytes::{Bytes, BytesMut};
use http_body::{Body as _, Frame, SizeHint};
use http_body_util::BodyExt;
use hyper::body::Incoming;
use seawall::bulkhead::OwnedPermit;
use seawall::write::Receipt;
use tokio::time::{Instant, Sleep, sleep};

use crate::client::Connection;

/// The body of an answer.
#[derive(Default)]
pub struct Body {
    start: Bytes,
    rest: Option<Box<Stream>>,
}

/// What is still to come from the dependency.
pub(crate) struct Stream {
    incoming: Incoming,
    idle_timeout: Duration,
    /// Runs only while the dependency keeps us waiting, and not while the caller does.
    silence: Pin<Box<Sleep>>,
    is_waiting: bool,
    connection: Option<Connection>,
    permit: Option<OwnedPermit>,
    receipt: Option<Receipt>,
}

/// Why a streaming answer broke off.
#[derive(Debug, thiserror::Error)]
pub enum BodyError {
    /// The dependency's connection failed.
    #[error("the dependency's answer broke off: {0}")]
    Broken(#[from] hyper::Error),
    /// The dependency was silent for its `idleTimeout`.
    #[error("the dependency's answer stalled")]
    Stalled,
}

impl<T: Into<Bytes>> From<T> for Body {
    fn from(bytes: T) -> Self {
        Self { start: bytes.into(), rest: None }
    }
}

impl Body {
    pub(crate) fn streaming(start: Bytes, incoming: Incoming, idle_timeout: Duration, connection: Connection) -> Self {
        let silence = Box::pin(sleep(idle_timeout));
        let rest = Stream {
            incoming,
            idle_timeout,
            silence,
            is_waiting: false,
            connection: Some(connection),
            permit: None,
            receipt: None,
        };
        Self { start, rest: Some(Box::new(rest)) }
    }

    /// Keeps a place in the bulkhead for as long as it streams.
    pub(crate) fn hold(&mut self, permit: impl FnOnce() -> OwnedPermit) {
        if let Some(rest) = &mut self.rest {
            rest.permit = Some(permit());
        }
    }

    /// Signs `receipt` when its last byte is on its way to the caller, and never if it breaks off.
    pub(crate) fn sign_at_end(&mut self, receipt: Receipt) {
        match &mut self.rest {
            Some(rest) => rest.receipt = Some(receipt),
            None => receipt.sign(),
        }
    }

    /// Reads it to its end. A streaming body may be of any size, so this stops with an error past `limit` bytes.
    pub async fn bytes(self, limit: usize) -> Result<Bytes, Box<dyn std::error::Error + Send + Sync>> {
        Ok(http_body_util::Limited::new(self, limit).collect().await?.to_bytes())
    }

    /// All of it, unless it is streaming.
    pub fn whole(&self) -> Option<&Bytes> {
        self.rest.is_none().then_some(&self.start)
    }
}

impl Stream {
    fn poll(&mut self, task: &mut Context<'_>) -> Poll<Option<Result<Frame<Bytes>, BodyError>>> {
        if let Poll::Ready(frame) = Pin::new(&mut self.incoming).poll_frame(task) {
            self.is_waiting = false;
            if frame.is_none() || self.incoming.is_end_stream() && !matches!(frame, Some(Err(_))) {
                self.connection.take().into_iter().for_each(|connection| connection.finish_later(self.idle_timeout));
                self.receipt.take().into_iter().for_each(Receipt::sign);
            }
            return Poll::Ready(frame.map(|frame| frame.map_err(BodyError::from)));
        }
        if !std::mem::replace(&mut self.is_waiting, true) {
            self.silence.as_mut().reset(Instant::now() + self.idle_timeout);
        }
        ready!(self.silence.as_mut().poll(task));
        Poll::Ready(Some(Err(BodyError::Stalled)))
    }
}

impl http_body::Body for Body {
    type Data = Bytes;
    type Error = BodyError;

    fn poll_frame(mut self: Pin<&mut Self>, task: &mut Context<'_>) -> Poll<Option<Result<Frame<Bytes>, BodyError>>> {
        if !self.start.is_empty() {
            return Poll::Ready(Some(Ok(Frame::data(std::mem::take(&mut self.start)))));
        }
        self.rest.as_mut().map_or(Poll::Ready(None), |rest| rest.poll(task))
    }

    fn is_end_stream(&self) -> bool {
        self.start.is_empty() && self.rest.is_none()
    }

    fn size_hint(&self) -> SizeHint {
        self.whole().map_or_else(SizeHint::new, |bytes| SizeHint::with_exact(bytes.len() as u64))
    }
}

/// Joins chunks, without a copy if there is only one.
#[derive(Default)]
pub(crate) struct Gathered {
    first: Bytes,
    all: BytesMut,
}

impl Gathered {
    pub fn add(&mut self, frame: Frame<Bytes>) {
        let Ok(chunk) = frame.into_data() else { return };
        if self.len() == 0 {
            self.first = chunk;
        } else {
            self.all.extend_from_slice(&std::mem::take(&mut self.first));
            self.all.extend_from_slice(&chunk);
        }
    }

    pub fn len(&self) -> usize {
        self.first.len() + self.all.len()
    }

    pub fn finish(self) -> Bytes {
        if self.all.is_empty() { self.first } else { self.all.freeze() }
    }
}
