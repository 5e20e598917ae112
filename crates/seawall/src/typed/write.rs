//! Writes.

use std::fmt::Display;
use std::sync::Arc;

use uuid::Uuid;

use super::sending::{Delivery, Found, Functions, LookupFn, Registered, SendFn, Sending, Sent, Storable};
use crate::write::{Key, WriteRequest, WriteResult, Writes, Written};
use crate::{Code, Context, Effect, Failure, Handle, PolicyError, Reconcile, Text, digest_of};

/// What became of a write. An `Err` beside this from [`Writer::call`] means that this request has not been applied.
/// With [`Code::IdempotencyKeyReused`], the key's first request may have been.
#[derive(Debug, PartialEq, Eq)]
#[must_use]
pub enum Outcome<T, E> {
    /// The dependency did it, now or for an earlier call with this key.
    Applied(T),
    /// It was done for an earlier call with this key, whose answer is not to be had.
    AppliedEarlier,
    /// The dependency said no. Another try needs a new key.
    Rejected(E),
    /// It may have been done. Call again with the same key, later, and never with a new one.
    Unknown(Unsettled),
}

/// A write whose outcome is not known yet.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Unsettled {
    /// Its record, unless the store could not be reached.
    pub attempt: Option<Uuid>,
    /// Why it is not known, in words.
    pub reason: String,
}

/// A write that has yet to be told how it is sent.
pub struct WriteOperation {
    writes: Writes,
    handle: Handle,
}

/// A write that has yet to be told how its unknown outcomes are settled.
#[must_use]
pub struct WriterWithoutRecovery<R, T, E> {
    operation: WriteOperation,
    send: Box<SendFn<R, T, E>>,
}

/// A write that is ready to be called.
pub struct Writer<R, T, E> {
    writes: Writes,
    functions: Arc<Functions<R, T, E>>,
}

impl<R, T, E> Clone for Writer<R, T, E> {
    fn clone(&self) -> Self {
        Self { writes: self.writes.clone(), functions: self.functions.clone() }
    }
}

impl Writes {
    /// The write `dependency.operation`. Set it up once, at start-up: that is also how the background finds its
    /// functions again after a crash.
    pub fn operation(&self, name: &str) -> Result<WriteOperation, PolicyError> {
        Ok(WriteOperation { writes: self.clone(), handle: self.engine().handle_with(name, Effect::Write, "a write")? })
    }
}

impl WriteOperation {
    /// Says how it is sent. Turn off the SDK's own retries, which Seawall could not see.
    pub fn send<R, T, E, Fut>(
        self,
        send: impl Fn(R, Delivery) -> Fut + Send + Sync + 'static,
    ) -> WriterWithoutRecovery<R, T, E>
    where
        Fut: Future<Output = Sent<T, E>> + Send + 'static,
    {
        WriterWithoutRecovery {
            operation: self,
            send: Box::new(move |request, delivery| Box::pin(send(request, delivery))),
        }
    }
}

impl<R: Storable + Clone, T: Storable, E: Storable> WriterWithoutRecovery<R, T, E> {
    /// Unknown outcomes are settled by asking the dependency for [`Delivery::key`].
    pub fn reconcile<Fut, X: Display>(self, lookup: impl Fn(Text) -> Fut + Send + Sync + 'static) -> Writer<R, T, E>
    where
        Fut: Future<Output = Result<Found<T>, X>> + Send + 'static,
    {
        let lookup: Box<LookupFn<T>> = Box::new(move |key| {
            let asking = lookup(key);
            Box::pin(async { asking.await.map_err(|error| error.to_string()) })
        });
        self.finish(Reconcile::Lookup, Some(lookup))
    }

    /// They are settled by sending the request again, which the policy must allow with a `dedupeWindow`.
    pub fn resend(self) -> Result<Writer<R, T, E>, PolicyError> {
        let operation = self.operation.handle.current();
        match operation.policy.write.dedupe_window {
            Some(_) => Ok(self.finish(Reconcile::Resend, None)),
            None => Err(PolicyError::WrongUse(
                format!("{}.{}", operation.dependency, operation.name),
                "a write with a dedupeWindow",
            )),
        }
    }

    /// Each goes to an operator.
    pub fn manual_review(self) -> Writer<R, T, E> {
        self.finish(Reconcile::Manual, None)
    }

    fn finish(self, reconcile: Reconcile, lookup: Option<Box<LookupFn<T>>>) -> Writer<R, T, E> {
        let WriteOperation { writes, handle } = self.operation;
        let functions = Arc::new(Functions { handle, send: self.send, lookup, reconcile });
        writes.add_routes(Arc::new(Registered(functions.clone())));
        Writer { writes, functions }
    }
}

impl<R: Storable + Clone, T: Storable, E: Storable> Writer<R, T, E> {
    /// Makes the write, or answers it from the ledger. A repeat must serialize as the first request did, but for the order of a
    /// map's keys, so a request should hold no `HashSet`.
    pub async fn call(&self, context: &Context, key: &str, request: R) -> Result<Outcome<T, E>, Failure> {
        outcome_of(self.write(context, key, request, false).await?)
    }

    /// Stores the write for delivery in the background, which the policy must allow with `async`. Until it is delivered
    /// its outcome is [`Outcome::Unknown`]. After an `Err` no delivery is promised, and the key may still be stored or sent: call
    /// again with the same one.
    pub async fn enqueue(&self, context: &Context, key: &str, request: R) -> Result<Outcome<T, E>, Failure> {
        if !self.functions.handle.peek().policy.write.may_queue {
            return Err(Failure::new(Code::Internal, "this write is not `async` in the policy"));
        }
        let written = self.write(context, key, request, true).await?;
        // A caller that is told "unknown" here would trust in a delivery that may never have been stored.
        match written.result {
            WriteResult::Failed(failure) if written.outcome == crate::Outcome::Unknown => Err(failure),
            _ => outcome_of(written),
        }
    }

    async fn write(
        &self,
        context: &Context,
        key: &str,
        request: R,
        queue: bool,
    ) -> Result<Written<Result<T, E>>, Failure> {
        let (operation, reconcile) = (self.functions.handle.current(), self.functions.reconcile);
        let is_stored = queue || reconcile == Reconcile::Resend;
        let encoded = is_stored.then(|| serde_json::to_vec(&request)).transpose();
        let write = WriteRequest {
            key: Some(Key::new(key)?),
            content: digest_of(operation.name(), &request)?,
            target: operation.dependency.clone(),
            summary: operation.name.clone(),
            encoded: encoded.map_err(|error| Failure::new(Code::Internal, error.to_string()))?.map(Into::into),
            reconcile: Some(reconcile),
            queue,
            ..Default::default()
        };
        Ok(self.writes.write(&operation, context, &write, Sending { functions: self.functions.clone(), request }).await)
    }
}

fn outcome_of<T: Storable, E: Storable>(written: Written<Result<T, E>>) -> Result<Outcome<T, E>, Failure> {
    let is_retried = written.is_retried_failure();
    let unknown = |reason: &str| Outcome::Unknown(Unsettled { attempt: written.attempt, reason: reason.to_owned() });
    let settled = |answer: Result<T, E>| answer.map_or_else(Outcome::Rejected, Outcome::Applied);
    match (written.result, written.outcome) {
        (WriteResult::Answered(_), crate::Outcome::Unknown) => {
            Ok(unknown("its rejection is not recorded, so it may be sent again"))
        }
        (WriteResult::Answered(reply), _) => Ok(settled(reply.answer)),
        (WriteResult::Queued, _) => Ok(unknown("it is queued")),
        // The types may have changed since it was stored.
        (WriteResult::Replayed(stored), outcome) => match (serde_json::from_slice(&stored), outcome) {
            (Ok(answer), _) => Ok(settled(answer)),
            (Err(_), crate::Outcome::Applied) => Ok(Outcome::AppliedEarlier),
            (Err(_), _) => Err(Failure::new(
                Code::DependencyRejected,
                "this write was rejected, and the stored reason cannot be read",
            )),
        },
        (WriteResult::Failed(failure), _) if failure.code() == Code::IdempotencyKeyReused => Err(failure),
        (WriteResult::Failed(failure), crate::Outcome::NotApplied) => Err(failure.with_retried(is_retried)),
        (WriteResult::Failed(_), crate::Outcome::Applied) => Ok(Outcome::AppliedEarlier),
        (WriteResult::Failed(failure), crate::Outcome::Unknown) => Ok(unknown(failure.message())),
    }
}
