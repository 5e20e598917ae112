//! Reviews a usable policy: what it costs at worst, and what in it is probably a mistake.

mod chain;
mod cost;
mod rules;

use seawall::{BreakerPolicy, BulkheadChoice, BulkheadPolicy, DependencyPolicy, ENDPOINTS, Effect, OperationPolicy};

pub use cost::Cost;

use crate::{Config, OTHER_WRITES, is_declared};

/// Keys that only writes use. A dependency that sets one expects writes.
const FOR_WRITES: [&str; 5] =
    ["requiresExternalIdempotency", "requiresReconciliationOnTimeout", "dedupeWindow", "reconcile", "async"];

/// Something that is allowed, and probably a mistake.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Warning {
    /// The line to change, from 1.
    pub line: usize,
    /// Its kind, as in `no-jitter`.
    pub code: &'static str,
    /// What is wrong.
    pub message: String,
    /// How to mend it.
    pub mend: String,
    /// What it touches, each as `dependency.operation`.
    pub operations: Vec<String>,
}

/// One operation of a dependency that the file declares.
struct Subject<'a> {
    config: &'a Config,
    dependency: &'a str,
    name: &'a str,
    shared: &'a DependencyPolicy,
    own: &'a OperationPolicy,
}

impl Subject<'_> {
    fn breaker(&self) -> Option<BreakerPolicy> {
        self.shared.breaker_of(self.own)
    }

    fn bulkhead(&self) -> BulkheadPolicy {
        self.config.policy.bulkhead_of(self.shared, self.own).unwrap_or_default()
    }

    /// Every dependency has an operation for undeclared writes, also one that never gets any.
    fn is_expected(&self) -> bool {
        is_declared(self.name)
            || self.own.effect == Effect::Read
            || self.config.has_keys_for_writes(self.dependency)
            || !self.shared.operations.keys().any(|name| is_declared(name))
    }

    /// Points at the first of `keys` in the innermost layer that has one, or else at the operation.
    fn warn(&self, code: &'static str, keys: &[&str], message: String, mend: impl Into<String>) -> Warning {
        let (written, layers) = (&self.config.written, self.config.layers(self.dependency, self.name));
        let named = match self.own.bulkhead.as_ref().unwrap_or(&self.shared.bulkhead) {
            BulkheadChoice::Named(name) => {
                written.line(&[("bulkheads", format!(".resilience.bulkheads.{name}"))], keys)
            }
            BulkheadChoice::Own(_) => None,
        };
        let line = named.or(written.line(&layers, keys)).or(written.line(&layers, &[""])).unwrap_or(1);
        Warning {
            line,
            code,
            message,
            mend: mend.into(),
            operations: vec![format!("{}.{}", self.dependency, self.name)],
        }
    }
}

/// In the order of the file, and once for all the operations that inherit the same mistake.
fn merged(warnings: impl IntoIterator<Item = Warning>) -> Vec<Warning> {
    let mut warnings = Vec::from_iter(warnings);
    warnings.sort_by(|one, other| (one.line, &one.message).cmp(&(other.line, &other.message)));
    warnings.dedup_by(|next, kept| {
        let is_same = (next.line, &next.message) == (kept.line, &kept.message);
        if is_same {
            kept.operations.append(&mut next.operations);
        }
        is_same
    });
    warnings
}

impl Config {
    fn subjects(&self) -> impl Iterator<Item = Subject<'_>> {
        let declared = self.policy.dependencies.iter().filter(|(name, _)| {
            *name != ENDPOINTS
                && self.written.line(&[("", format!(".resilience.dependencies.{name}"))], &[""]).is_some()
        });
        declared.flat_map(move |(dependency, shared)| {
            shared.operations.iter().map(move |(name, own)| Subject { config: self, dependency, name, shared, own })
        })
    }

    /// Whether a dependency's own keys show that it gets writes.
    pub fn has_keys_for_writes(&self, dependency: &str) -> bool {
        let layers = self.layers(dependency, OTHER_WRITES);
        self.written.line(layers.get(1..2).unwrap_or_default(), &FOR_WRITES).is_some()
    }

    /// What is probably a mistake in this file.
    pub fn review(&self) -> Vec<Warning> {
        let each = self.subjects().filter(Subject::is_expected).flat_map(|subject| rules::of_operation(&subject));
        merged(each.chain(rules::unlisted_writes(self)).chain(rules::one_timeout(self)))
    }
}
