//! A user's functions for sending and for looking up, as the write protocol needs them.

use std::fmt::Display;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::guard::guarded;
use crate::write::{Attempt, Finding, Recoverable, Routes, Tender, WriteCall};
use crate::{BoxFuture, Call, Certainty, Fault, Handle, Operation, Reconcile, Reply, Text, Try, Verdict, Wire};

/// What came of one send. A timeout or a panic is unknown.
#[derive(Clone, Debug)]
pub enum Sent<T, E> {
    /// The dependency did it. The value is stored and replayed.
    Applied(T),
    /// The dependency considered it and said no. That is stored and replayed too.
    Rejected(E),
    /// There was no answer; see [`Sent::not_applied`] and [`Sent::unknown`].
    Failed(Fault),
}

impl<T, E> Sent<T, E> {
    /// It certainly had no effect, as when no connection could be made, so it may be tried again. The cause is stored
    /// and logged.
    pub fn not_applied(cause: impl Display) -> Self {
        Self::Failed(Fault::unsent(cause.to_string()))
    }

    /// It may have had an effect. When in doubt, this is the one. The cause is stored and logged.
    pub fn unknown(cause: impl Display) -> Self {
        Self::Failed(Fault::broken(cause.to_string()))
    }
}

/// What a lookup found.
#[derive(Clone, Debug)]
pub enum Found<T> {
    /// The write was applied, and this stands for its lost answer.
    Applied(T),
    /// The dependency does not have it.
    NotApplied,
    /// The dependency's answer does not say.
    Undecided,
}

/// One send of a write.
#[derive(Clone, Debug)]
pub struct Delivery {
    /// The idempotency key that the dependency must get. A lookup is later asked for the same.
    pub key: Text,
    /// How long the send may take.
    pub timeout: Duration,
}

pub(super) type SendFn<R, T, E> = dyn Fn(R, Delivery) -> BoxFuture<'static, Sent<T, E>> + Send + Sync;
pub(super) type LookupFn<T> = dyn Fn(Text) -> BoxFuture<'static, Result<Found<T>, String>> + Send + Sync;

/// What a write's request, answer and refusal must be, since the ledger keeps them as JSON.
pub trait Storable: Serialize + DeserializeOwned + Send + Sync + 'static {}

impl<T: Serialize + DeserializeOwned + Send + Sync + 'static> Storable for T {}

/// A write's functions, registered under its operation's name.
pub(super) struct Functions<R, T, E> {
    pub handle: Handle,
    pub send: Box<SendFn<R, T, E>>,
    pub lookup: Option<Box<LookupFn<T>>>,
    pub reconcile: Reconcile,
}

pub(crate) struct Sending<R, T, E> {
    pub(super) functions: Arc<Functions<R, T, E>>,
    pub(super) request: R,
}

impl<R: Storable + Clone, T: Storable, E: Storable> Call for Sending<R, T, E> {
    type Answer = Result<T, E>;

    async fn send(&self, this_try: Try, wire: &Wire<'_>) -> Result<Reply<Self::Answer>, Fault> {
        let delivery = Delivery { key: wire.key().unwrap_or_default().into(), timeout: this_try.timeout };
        match guarded(|| (self.functions.send)(self.request.clone(), delivery)).await {
            Some(Sent::Applied(value)) => Ok(Reply::new(Ok(value), Verdict::APPLIED)),
            Some(Sent::Rejected(why)) => Ok(Reply::new(Err(why), Verdict::REJECTED)),
            Some(Sent::Failed(fault)) => Err(fault),
            None => Err(Fault::broken("the function that sends it panicked")),
        }
    }
}

impl<R, T: Storable, E: Storable> Functions<R, T, E> {
    fn snapshot(&self, answer: &Result<T, E>) -> Option<Bytes> {
        serde_json::to_vec(answer).ok().filter(|json| self.handle.peek().policy.write.may_store(json)).map(Into::into)
    }
}

impl<R: Storable + Clone, T: Storable, E: Storable> WriteCall for Sending<R, T, E> {
    fn snapshot(&self, answer: &Result<T, E>, _: Certainty) -> Option<Bytes> {
        self.functions.snapshot(answer)
    }
}

pub(crate) struct Asking<R, T, E>(Arc<Functions<R, T, E>>, Text);

impl<R: Storable, T: Storable, E: Storable> Call for Asking<R, T, E> {
    type Answer = Finding;

    async fn send(&self, _: Try, _: &Wire<'_>) -> Result<Reply<Finding>, Fault> {
        let lookup = self.0.lookup.as_ref().ok_or(Fault::unsent("there is no lookup"))?;
        let found = guarded(|| lookup(self.1.clone())).await.unwrap_or(Err("the lookup panicked".to_owned()));
        let finding = match found.map_err(Fault::broken)? {
            Found::Applied(value) => Finding::Applied(self.0.snapshot(&Ok(value))),
            Found::NotApplied => Finding::NotApplied,
            Found::Undecided => Finding::Undecided,
        };
        Ok(Reply::new(finding, Verdict::APPLIED))
    }
}

pub(crate) struct Route<R, T, E>(Arc<Functions<R, T, E>>, Arc<Operation>);

/// A type for the route that a record does not have.
pub(crate) type Unrouted = Route<(), (), ()>;

impl<R: Storable + Clone, T: Storable, E: Storable> Recoverable for Route<R, T, E> {
    type Request = Sending<R, T, E>;
    type Lookup = Asking<R, T, E>;

    fn operation(&self) -> &Arc<Operation> {
        &self.1
    }

    fn target(&self) -> &str {
        self.1.dependency()
    }

    fn request(&self, encoded: &Bytes) -> Option<Self::Request> {
        Some(Sending { functions: self.0.clone(), request: serde_json::from_slice(encoded).ok()? })
    }

    fn lookup(&self, attempt: &Attempt) -> Result<Self::Lookup, String> {
        Ok(Asking(self.0.clone(), attempt.detail.external_key.clone()))
    }

    fn reconcile(&self) -> Reconcile {
        self.0.reconcile
    }
}

pub(super) struct Registered<R, T, E>(pub Arc<Functions<R, T, E>>);

impl<R: Storable + Clone, T: Storable, E: Storable> Routes for Registered<R, T, E> {
    fn route(&self, dependency: &str, name: &str) -> Option<Box<dyn Tender>> {
        let operation = self.0.handle.peek();
        let is_mine = (operation.dependency(), operation.name()) == (dependency, name);
        is_mine.then(|| Box::new(Route(self.0.clone(), operation.clone())) as Box<dyn Tender>)
    }
}
