//! The engine's settings. Every default is safe.

use std::collections::BTreeMap;
use std::time::Duration;

/// The settings for all dependencies.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Policy {
    /// The dependencies, by name.
    pub dependencies: BTreeMap<String, DependencyPolicy>,
    /// Bulkheads that dependencies and operations share by name.
    pub bulkheads: BTreeMap<String, BulkheadPolicy>,
}

impl Policy {
    /// One dependency, on its defaults, with one operation.
    pub fn single(dependency: &str, name: &str, operation: OperationPolicy) -> Self {
        let settings = DependencyPolicy { operations: [(name.to_owned(), operation)].into(), ..Default::default() };
        Self { dependencies: [(dependency.to_owned(), settings)].into(), ..Default::default() }
    }

    /// The settings of the bulkhead that limits one of a dependency's operations. `None` if its name is not declared.
    pub fn bulkhead_of(&self, dependency: &DependencyPolicy, operation: &OperationPolicy) -> Option<BulkheadPolicy> {
        match operation.bulkhead.as_ref().unwrap_or(&dependency.bulkhead) {
            BulkheadChoice::Own(policy) => Some(*policy),
            BulkheadChoice::Named(name) => self.bulkheads.get(name).copied(),
        }
    }
}

/// The dependency whose operations stand for a service's own endpoints.
pub const ENDPOINTS: &str = "_endpoint";

/// What a dependency's operations share.
#[derive(Clone, Debug, PartialEq)]
pub struct DependencyPolicy {
    /// `None` turns the breaker off.
    pub breaker: Option<BreakerPolicy>,
    /// The limit on calls in flight.
    pub bulkhead: BulkheadChoice,
    /// Limits on the calls of all operations together.
    pub rate_limits: Vec<RateLimit>,
    /// The operations, by name.
    pub operations: BTreeMap<String, OperationPolicy>,
}

impl DependencyPolicy {
    /// The settings of the breaker that guards one of its operations, if any does.
    pub fn breaker_of(&self, operation: &OperationPolicy) -> Option<BreakerPolicy> {
        match operation.breaker {
            BreakerChoice::Shared => self.breaker,
            BreakerChoice::Own(breaker) => Some(breaker),
            BreakerChoice::Off => None,
        }
    }
}

impl Default for DependencyPolicy {
    fn default() -> Self {
        Self {
            breaker: Some(BreakerPolicy::default()),
            bulkhead: BulkheadChoice::Own(BulkheadPolicy::default()),
            rate_limits: Vec::new(),
            operations: BTreeMap::new(),
        }
    }
}

/// What repeating a call would do.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Effect {
    /// Nothing: it changes no state.
    Read,
    /// Nothing more than the first time, as with an upsert or a delete.
    Idempotent,
    /// It would happen twice, so it goes through the ledger.
    Write,
}

impl Effect {
    /// The name used in policy files.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Read => "read",
            Self::Idempotent => "idempotent",
            Self::Write => "write",
        }
    }
}

/// The settings for one kind of call.
#[derive(Clone, Debug, PartialEq)]
pub struct OperationPolicy {
    /// What repeating the call would do.
    pub effect: Effect,
    /// A commitment, such as a price: no fallback may stand in for it.
    pub critical: bool,
    /// The limit for one try.
    pub timeout: Duration,
    /// The limit for the whole call. `None` is three times `timeout`.
    pub deadline: Option<Duration>,
    /// A try that takes longer is slow. `None` is 80% of `timeout`.
    pub slow_after: Option<Duration>,
    /// When and how often to try again.
    pub retry: RetryPolicy,
    /// When a slow read gets a second try beside its first.
    pub hedge: Option<Hedge>,
    /// What stands in for a read that failed.
    pub fallback: Option<Fallback>,
    /// Settings that only writes use.
    pub write: WritePolicy,
    /// Which breaker guards the operation.
    pub breaker: BreakerChoice,
    /// `None` shares the dependency's bulkhead.
    pub bulkhead: Option<BulkheadChoice>,
    /// Limits on top of the dependency's.
    pub rate_limits: Vec<RateLimit>,
}

impl OperationPolicy {
    /// The defaults for an operation with this effect.
    pub fn new(effect: Effect) -> Self {
        Self {
            effect,
            critical: false,
            timeout: Duration::from_secs(10),
            deadline: None,
            slow_after: None,
            retry: RetryPolicy::default(),
            hedge: None,
            fallback: None,
            write: WritePolicy::default(),
            breaker: BreakerChoice::Shared,
            bulkhead: None,
            rate_limits: Vec::new(),
        }
    }

    /// The limit for the whole call: waits, tries and backoff.
    pub fn deadline(&self) -> Duration {
        self.deadline.unwrap_or(self.timeout.saturating_mul(3))
    }

    /// How long a try may take before the breaker counts it as slow.
    pub fn slow_after(&self) -> Duration {
        self.slow_after.unwrap_or(self.timeout / 5 * 4)
    }

    /// Whether a fallback may stand in for this operation.
    pub fn allows_fallback(&self) -> bool {
        self.effect == Effect::Read && !self.critical
    }
}

/// Exponential backoff between a bounded number of tries.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct RetryPolicy {
    /// Tries in all, counting the first.
    pub max_attempts: u32,
    /// The wait before the second try. It doubles with each further one.
    pub initial_delay: Duration,
    /// The longest backoff.
    pub max_delay: Duration,
    /// Spreads each wait over its upper half, so that callers do not retry in step.
    pub jitter: bool,
    /// `None` lets every call retry.
    pub budget: Option<RetryBudgetPolicy>,
}

impl Default for RetryPolicy {
    fn default() -> Self {
        Self {
            max_attempts: 3,
            initial_delay: Duration::from_millis(100),
            max_delay: Duration::from_secs(2),
            jitter: true,
            budget: Some(RetryBudgetPolicy::default()),
        }
    }
}

/// Caps a dependency's retries over the last ten seconds, so that an outage is not amplified.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct RetryBudgetPolicy {
    /// Retries as a share of calls.
    pub percent: f64,
    /// A floor, so that a quiet service can still retry.
    pub min_per_second: f64,
}

impl Default for RetryBudgetPolicy {
    fn default() -> Self {
        Self { percent: 10.0, min_per_second: 5.0 }
    }
}

/// How long a read's first try may take before a second is made beside it.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Hedge {
    /// This long.
    After(Duration),
    /// As long as this percentage of its latest good reads took.
    Percentile(f64),
}

/// Which breaker guards an operation.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum BreakerChoice {
    /// The dependency's.
    Shared,
    /// Its own, named `dependency.operation`.
    Own(BreakerPolicy),
    /// None.
    Off,
}

/// When a circuit opens, and how it closes again.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct BreakerPolicy {
    /// The percentage of failed tries that opens the circuit.
    pub failure_rate: f64,
    /// The percentage of slow tries that opens it.
    pub slow_call_rate: f64,
    /// Fewer tries than this are not judged. A smaller count window lowers it.
    pub minimum_calls: u32,
    /// The tries that are judged.
    pub window: Window,
    /// How long the circuit stays open.
    pub open_for: Duration,
    /// How many trial calls a half-open circuit lets through.
    pub trial_calls: u32,
}

impl Default for BreakerPolicy {
    fn default() -> Self {
        Self {
            failure_rate: 50.0,
            slow_call_rate: 60.0,
            minimum_calls: 20,
            window: Window::Count(100),
            open_for: Duration::from_secs(30),
            trial_calls: 3,
        }
    }
}

/// The tries that a breaker judges.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Window {
    /// The last so many.
    Count(u32),
    /// Those that ended in the last so long.
    Time(Duration),
}

/// Which bulkhead limits a dependency or an operation.
#[derive(Clone, Debug, PartialEq)]
pub enum BulkheadChoice {
    /// One of its own.
    Own(BulkheadPolicy),
    /// One of [`Policy::bulkheads`].
    Named(String),
}

/// A limit on calls in flight.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct BulkheadPolicy {
    /// Tries in flight at once.
    pub max_concurrent: u32,
    /// Calls that may wait for a permit.
    pub queue_size: u32,
    /// How long they may wait. `None` leaves it to the call's deadline.
    pub max_wait: Option<Duration>,
    /// The limit follows the dependency's capacity, up to `max_concurrent`.
    pub adaptive: bool,
}

impl Default for BulkheadPolicy {
    fn default() -> Self {
        Self { max_concurrent: 100, queue_size: 0, max_wait: None, adaptive: false }
    }
}

/// A token bucket that holds `limit` calls and refills in `per`.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct RateLimit {
    /// Calls allowed.
    pub limit: u32,
    /// The period.
    pub per: Duration,
    /// Each combination of these has its own bucket. With none there is one bucket.
    pub by: Vec<Dimension>,
}

/// Something that calls are counted by. Calls that lack it share one bucket.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Dimension {
    /// The context's tenant.
    Tenant,
    /// The operation's name.
    Operation,
    /// The context's client.
    Client,
    /// The context's role.
    Role,
    /// The context's actor.
    Actor,
    /// The context's entity.
    Entity,
}

/// What stands in for a read that failed for technical reasons.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fallback {
    /// The last good answer, if it is no older than this.
    LastKnown(Duration),
    /// The dependency is a cache: its failure counts as a miss.
    SourceOfTruth,
}

/// The settings that only writes use.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct WritePolicy {
    /// Refuse a write that has no key. Otherwise the engine makes one.
    pub requires_key: bool,
    /// If false, an unknown outcome is only recorded.
    pub requires_reconciliation: bool,
    /// How long the dependency ignores a repeated key, counted from the first send.
    pub dedupe_window: Option<Duration>,
    /// How long a request that was given up on may still be on its way.
    pub settle_time: Duration,
    /// How long a settled record is kept.
    pub retention: Duration,
    /// How an unknown outcome is settled.
    pub reconcile: Reconcile,
    /// How long that is tried before a fallout case opens.
    pub give_up_after: Duration,
    /// Callers may ask for the write to be queued.
    pub may_queue: bool,
    /// How long a queued write is tried.
    pub deliver_within: Duration,
    /// Whether an answer is stored for replay.
    pub store_response: bool,
    /// The largest that is, in bytes.
    pub max_stored_response: usize,
}

impl WritePolicy {
    /// Whether the ledger may keep this answer.
    pub fn may_store(&self, answer: &[u8]) -> bool {
        self.store_response && answer.len() <= self.max_stored_response
    }
}

/// How an unknown outcome is settled.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Reconcile {
    /// By an operator.
    Manual,
    /// By asking the dependency.
    Lookup,
    /// By sending the write again with its key, within the dedupe window.
    Resend,
}

impl Default for WritePolicy {
    fn default() -> Self {
        Self {
            requires_key: true,
            requires_reconciliation: true,
            dedupe_window: None,
            settle_time: Duration::from_secs(30),
            retention: Duration::from_secs(7 * 24 * 3600),
            reconcile: Reconcile::Manual,
            give_up_after: Duration::from_secs(15 * 60),
            may_queue: false,
            deliver_within: Duration::from_secs(3600),
            store_response: true,
            max_stored_response: 1 << 20,
        }
    }
}
