//! Reads whose last good value may stand in, marked.

use std::hash::Hash;
use std::sync::Arc;

use quick_cache::sync::Cache;
use serde::Serialize;

use super::read::{CallError, Function, Reader, Trouble, value_of};
use crate::{Code, Context, Degraded, Failure, Fallback, Handle, LastKnown, Moment, PolicyError, Read, Text, Try};

const MOST_KEPT: usize = 10_000;

/// A read's value. It serializes as `{"data": ..., "meta": {"degraded": ...}}`, so its marker goes wherever it does.
#[derive(Debug)]
#[must_use]
pub enum Answer<T> {
    /// From the dependency, just now.
    Fresh(T),
    /// An earlier value, because the read failed.
    Degraded(Degraded<T>),
}

impl<T> Answer<T> {
    /// The value, for a decision that no old value may stand in for.
    pub fn fresh(self) -> Result<T, Failure> {
        match self {
            Self::Fresh(value) => Ok(value),
            Self::Degraded(old) => Err(Failure::new(old.reason(), "there is only an old answer, which will not do")),
        }
    }

    /// Whatever is made from a degraded value is degraded too.
    pub fn map<U>(self, convert: impl FnOnce(T) -> U) -> Answer<U> {
        match self {
            Self::Fresh(value) => Answer::Fresh(convert(value)),
            Self::Degraded(old) => {
                let (age, reason) = (old.age(), old.reason());
                Answer::Degraded(Degraded::new(convert(old.accept_stale()), age, reason))
            }
        }
    }
}

impl<T: Serialize> Serialize for Answer<T> {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        #[derive(Serialize)]
        struct Envelope<'a, T> {
            data: &'a T,
            meta: serde_json::Value,
        }
        let (data, meta) = match self {
            Self::Fresh(data) => (data, serde_json::json!({"degraded": false})),
            Self::Degraded(old) => (
                old.peek(),
                serde_json::json!({"degraded": true, "degradationReason": old.reason().as_str(), "ageSeconds": old.age().as_secs()}),
            ),
        };
        Envelope { data, meta }.serialize(serializer)
    }
}

/// A value is only ever given back to the tenant, client and actor that it was read for.
type Scoped<K> = ([Option<Text>; 3], K);

/// A read that keeps its last good value for up to 10,000 keys.
pub struct LastKnownReader<K, T> {
    handle: Handle,
    kept: Arc<Cache<Scoped<K>, (T, Moment)>>,
}

impl<K, T> Clone for LastKnownReader<K, T> {
    fn clone(&self) -> Self {
        Self { handle: self.handle.clone(), kept: self.kept.clone() }
    }
}

struct Place<'a, K, T>(&'a Cache<Scoped<K>, (T, Moment)>, Scoped<K>);

impl<K: Hash + Eq + Clone, T: Clone, E> LastKnown<Result<T, E>> for Place<'_, K, T> {
    fn remember(&self, answer: &Result<T, E>, now: Moment) {
        answer.iter().for_each(|value| self.0.insert(self.1.clone(), (value.clone(), now)));
    }

    fn forget(&self) {
        self.0.remove(&self.1);
    }

    fn recall(&self) -> Option<(Result<T, E>, Moment)> {
        self.0.get(&self.1).map(|(value, kept_at)| (Ok(value), kept_at))
    }
}

impl Reader {
    /// Gives the read its fallback, which the policy must declare as `lastKnown`.
    pub fn last_known<K: Hash + Eq, T: Clone>(self) -> Result<LastKnownReader<K, T>, PolicyError> {
        let (operation, handle) = (self.0.0.current(), self.0.0);
        match operation.policy.fallback {
            Some(Fallback::LastKnown(_)) => Ok(LastKnownReader { handle, kept: Arc::new(Cache::new(MOST_KEPT)) }),
            _ => Err(PolicyError::WrongUse(
                format!("{}.{}", operation.dependency, operation.name),
                "a read with a lastKnown fallback",
            )),
        }
    }
}

impl<K: Hash + Eq + Clone, T: Clone + Send> LastKnownReader<K, T> {
    /// Makes the read. `key` must hold everything that the value depends on, beyond the context's tenant, client and actor.
    pub async fn call<E: Send, Fut>(
        &self,
        context: &Context,
        key: K,
        attempt: impl Fn(Try) -> Fut + Sync,
    ) -> Result<Answer<T>, CallError<E>>
    where
        Fut: Future<Output = Result<T, Trouble<E>>> + Send,
    {
        let operation = self.handle.current();
        let place = Place(&self.kept, ([&context.tenant, &context.client, &context.actor].map(Clone::clone), key));
        let reason = match operation.read(context, &Function(attempt), &place).await {
            Read::Fresh(called) => return value_of(called, operation.dependency()).map(Answer::Fresh),
            Read::Degraded(old) => match old.filter_map(Result::ok) {
                Some(old) => return Ok(Answer::Degraded(old)),
                None => Code::DependencyUnavailable,
            },
            Read::Miss(reason) => reason,
        };
        Err(CallError::Seawall(Failure::new(reason, format!("{} failed", operation.dependency))))
    }
}
