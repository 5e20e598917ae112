//! A cache in front of a source of truth.
//!
//! A miss leaves a claim in the key. Others wait for the claim's holder, which keeps a stampede to one load on all
//! nodes. The holder stores its value only if its claim still stands, so a load that an invalidation overtook is dropped.

use std::collections::HashMap;
use std::marker::PhantomData;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, LazyLock, Weak};
use std::time::Duration;

use parking_lot::Mutex;
use redis::Script;
use seawall::{Context, Digester, Failure};
use serde::Serialize;
use serde::de::DeserializeOwned;
use tokio::sync::OnceCell;
use tokio::time::{Instant, sleep, timeout};

use crate::Redis;

/// How long a dead node's claim stands. A living one renews its claim three times in this.
const CLAIM_TIME: Duration = Duration::from_secs(3);
/// The longest wait for another's load. A caller with a budget keeps half of that for a load of its own.
const LONGEST_WAIT: Duration = Duration::from_secs(30);
const CLAIM_POLL: Duration = Duration::from_millis(10);

/// Takes a version, a claim, its lifetime, and a value that could not be read. Gives `hit` with the value and its age,
/// `claimed`, or `wait`.
static READ: LazyLock<Script> = LazyLock::new(|| {
    Script::new(
        "local entry = redis.pcall('HMGET', KEYS[1], 'version', 'value', 'at', 'claim')
         if entry[1] == ARGV[1] and not entry[2] then return {entry[4] == ARGV[2] and 'claimed' or 'wait', '', 0} end
         if entry[1] == ARGV[1] and entry[2] ~= ARGV[4] then
           local time = redis.call('TIME')
           return {'hit', entry[2], math.max(0, time[1] * 1000 + time[2] / 1000 - entry[3])}
         end
         redis.call('DEL', KEYS[1])
         redis.call('HSET', KEYS[1], 'version', ARGV[1], 'claim', ARGV[2])
         redis.call('PEXPIRE', KEYS[1], ARGV[3])
         return {'claimed', '', 0}",
    )
});

/// Takes a claim, a value and its lifetime. With no value, or no room for it, it only gives up the claim.
static WRITE: LazyLock<Script> = LazyLock::new(|| {
    Script::new(
        "if redis.pcall('HGET', KEYS[1], 'claim') ~= ARGV[1] then return 0 end
         if ARGV[2] == '' then return redis.call('DEL', KEYS[1]) end
         local time = redis.call('TIME')
         local at = string.format('%d', time[1] * 1000 + time[2] / 1000)
         if type(redis.pcall('HSET', KEYS[1], 'value', ARGV[2], 'at', at)) ~= 'number' then return redis.call('DEL', KEYS[1]) end
         return redis.call('PEXPIRE', KEYS[1], ARGV[3])",
    )
});

static RENEW: LazyLock<Script> = LazyLock::new(|| {
    Script::new(
        "if redis.pcall('HGET', KEYS[1], 'claim') ~= ARGV[1] then return 0 end return redis.call('PEXPIRE', KEYS[1], ARGV[2])",
    )
});

static REMOVE: LazyLock<Script> = LazyLock::new(|| Script::new("return redis.call('DEL', KEYS[1])"));

/// A value, and whether it may be out of date.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Cached<T> {
    /// The value.
    pub value: T,
    /// How long ago it was stored, or another caller began to load it. `None` only if this call loaded it itself.
    pub age: Option<Duration>,
}

/// The JSON of a value that one caller has fetched for all who asked at the same time.
type Flight = OnceCell<Cached<String>>;
/// By key, and then by version.
type Flights = Mutex<HashMap<String, (String, Weak<Flight>)>>;

/// Values of one type, by tenant and key. Clones share their loads.
pub struct Cache<T> {
    redis: Redis,
    name: Arc<str>,
    ttl: Duration,
    flights: Arc<Flights>,
    values: PhantomData<fn() -> T>,
}

impl<T> Clone for Cache<T> {
    fn clone(&self) -> Self {
        Self { redis: self.redis.clone(), name: self.name.clone(), flights: self.flights.clone(), ..*self }
    }
}

/// A place in a flight. The last to leave removes it.
struct Seat<'a> {
    flights: &'a Flights,
    key: &'a str,
    flight: Option<Arc<Flight>>,
}

impl Drop for Seat<'_> {
    fn drop(&mut self) {
        let mut flights = self.flights.lock();
        self.flight = None;
        if flights.get(self.key).is_some_and(|(_, flight)| flight.strong_count() == 0) {
            flights.remove(self.key);
        }
    }
}

impl<T: Serialize + DeserializeOwned> Cache<T> {
    /// Each value is kept for between 80% and all of `ttl`, so that values loaded together do not expire together.
    pub fn new(redis: &Redis, name: &str, ttl: Duration) -> Self {
        Self { redis: redis.clone(), name: name.into(), ttl, flights: Arc::default(), values: PhantomData }
    }

    fn key(&self, context: &Context, key: &str) -> String {
        let mut digest = Digester::new("seawall cache");
        format!(
            "seawall:cache:{}:{}",
            self.name,
            digest.field(context.tenant.as_deref().unwrap_or_default()).field(key).uuid()
        )
    }

    /// The value for `key`, from Redis or else from `load`. Only `load` can make it fail.
    pub async fn get<E>(
        &self,
        context: &Context,
        key: &str,
        load: impl Future<Output = Result<T, E>>,
    ) -> Result<Cached<T>, E> {
        self.get_version(context, key, "", load).await
    }

    /// The same, but an entry counts only if it was stored for this `version`. With a version that comes from the source
    /// of truth, no value is ever stale, whatever invalidations were lost.
    pub async fn get_version<E>(
        &self,
        context: &Context,
        key: &str,
        version: &str,
        load: impl Future<Output = Result<T, E>>,
    ) -> Result<Cached<T>, E> {
        let (key, mut load, mut own) = (self.key(context, key), std::pin::pin!(load), None);
        let patience = context.budget.remaining().map_or(LONGEST_WAIT, |remaining| LONGEST_WAIT.min(remaining / 2));
        let (flight, give_up) = (self.join(&key, version), Instant::now() + patience);
        let _seat = Seat { flights: &self.flights, key: &key, flight: Some(flight.clone()) };
        let is_leading = AtomicBool::new(false);
        let shared = {
            // Moved in, so that the seat holds the last of this caller's references.
            let flight = flight;
            let mut fetching = std::pin::pin!(flight.get_or_try_init(|| async {
                is_leading.store(true, Relaxed);
                let began = Instant::now();
                let (fetched, json) = self.fetch(context, &key, version, give_up, load.as_mut()).await?;
                // The source may have changed between the start of this load and another caller's joining it.
                Ok(Cached { value: json, age: own.insert(fetched).age.or(Some(began.elapsed())) })
            }));
            match timeout(patience, fetching.as_mut()).await {
                Ok(shared) => Some(shared?.clone()),
                // Only the wait for someone else's load is limited here.
                Err(_) if is_leading.load(Relaxed) => Some(fetching.await?.clone()),
                Err(_) => None,
            }
        };
        let copy =
            || shared.and_then(|Cached { value, age }| Some(Cached { value: serde_json::from_str(&value).ok()?, age }));
        match own.or_else(copy) {
            Some(cached) => Ok(cached),
            None => Ok(Cached { value: load.await?, age: None }),
        }
    }

    fn join(&self, key: &str, version: &str) -> Arc<Flight> {
        let mut flights = self.flights.lock();
        let running = flights.get(key).filter(|(of, _)| of == version).and_then(|(_, flight)| flight.upgrade());
        running.filter(|flight| !flight.initialized()).unwrap_or_else(|| {
            let flight = Arc::default();
            flights.insert(key.to_owned(), (version.to_owned(), Arc::downgrade(&flight)));
            flight
        })
    }

    /// Also gives the value's JSON.
    async fn fetch<E>(
        &self,
        context: &Context,
        key: &str,
        version: &str,
        give_up: Instant,
        load: impl Future<Output = Result<T, E>>,
    ) -> Result<(Cached<T>, String), E> {
        let (claim, mut unreadable) = (fastrand::u64(..), String::new());
        let is_claimed = loop {
            let mut read = READ.key(key);
            read.arg(version).arg(claim).arg(CLAIM_TIME.as_millis() as u64).arg(&unreadable);
            // The source of truth must be left some of the caller's time.
            let asking = Context {
                budget: context.budget.at_most(CLAIM_TIME.min(give_up.saturating_duration_since(Instant::now()))),
                ..context.clone()
            };
            let Ok((state, json, age)) = self.redis.run::<(String, String, u64)>(&asking, &read).await else {
                break false;
            };
            match (state.as_str(), serde_json::from_str(&json)) {
                ("hit", Ok(value)) => return Ok((Cached { value, age: Some(Duration::from_millis(age)) }, json)),
                // It was stored when the type was another.
                ("hit", Err(_)) => unreadable = json,
                ("wait", _) => sleep(CLAIM_POLL).await,
                _ => break true,
            }
        };
        let renew_forever = async {
            let mut renew = RENEW.key(key);
            renew.arg(claim).arg(CLAIM_TIME.as_millis() as u64);
            loop {
                sleep(CLAIM_TIME / 3).await;
                // If this fails, another node may load it too.
                let _ = self.redis.run::<i64>(context, &renew).await;
            }
        };
        let loaded = tokio::select! {
            loaded = load => loaded,
            never = renew_forever, if is_claimed => never,
        };
        let json = loaded.as_ref().ok().and_then(|value| serde_json::to_string(value).ok()).unwrap_or_default();
        if is_claimed {
            let mut write = WRITE.key(key);
            write.arg(claim).arg(&json).arg(self.ttl.mul_f64(1.0 - fastrand::f64() / 5.0).as_millis().max(1) as u64);
            // If this fails, the next caller loads it again.
            let _ = self.redis.run::<i64>(context, &write).await;
        }
        Ok((Cached { value: loaded?, age: None }, json))
    }

    /// Drops the entry for `key`, and any load of it that is under way. Call it after the change has committed. On an
    /// error the old value may be served until it expires.
    pub async fn invalidate(&self, context: &Context, key: &str) -> Result<(), Failure> {
        let key = self.key(context, key);
        let removed = self.redis.run::<i64>(context, &REMOVE.key(&key)).await;
        self.flights.lock().remove(&key);
        removed.map(drop)
    }
}
