//! Whose call it is, and how long they will wait.

use std::fmt;
use std::str::FromStr;
use std::time::Duration;

use tokio::time::Instant;

use crate::{Code, Failure};

/// A string that needs no allocation while it is short.
pub type Text = compact_str::CompactString;

/// What travels with a request from the edge to each dependency.
#[derive(Clone, Debug, Default)]
pub struct Context {
    /// Ties together the logs of one request across services.
    pub correlation_id: Text,
    /// Scopes idempotency keys, fallbacks and the bulkhead's fairness.
    pub tenant: Option<Text>,
    /// The calling application.
    pub client: Option<Text>,
    /// The caller's role.
    pub role: Option<Text>,
    /// The person or process on whose behalf the call is made.
    pub actor: Option<Text>,
    /// The business entity that the call concerns.
    pub entity: Option<Entity>,
    /// The method and URI of the request that is being served. A command's key is bound to it.
    pub target: Option<Text>,
    /// What is left of the caller's patience.
    pub budget: TimeoutBudget,
}

/// A deadline that starts at the edge and is spent by everything downstream. The default has no end, which leaves the
/// policy's own deadline in charge.
#[derive(Clone, Copy, Debug, Default)]
pub struct TimeoutBudget {
    pub(crate) deadline: Option<Instant>,
}

impl TimeoutBudget {
    /// A budget that ends `duration` from now.
    pub fn from_now(duration: Duration) -> Self {
        Self { deadline: Instant::now().checked_add(duration) }
    }

    /// The time left, or `None` if the budget has no end.
    pub fn remaining(self) -> Option<Duration> {
        self.deadline.map(|deadline| deadline.saturating_duration_since(Instant::now()))
    }

    /// This budget, or `limit` from now if that ends first.
    pub fn at_most(self, limit: Duration) -> Self {
        Self { deadline: self.deadline.into_iter().chain(Self::from_now(limit).deadline).min() }
    }

    /// Fails with [`Code::Timeout`] once the budget is spent. `step` names the work that was about to start.
    pub fn check(self, step: &str) -> Result<(), Failure> {
        match self.remaining() {
            Some(Duration::ZERO) => Err(Failure::new(Code::Timeout, format!("time ran out before {step}"))),
            _ => Ok(()),
        }
    }
}

/// A business entity, written `order/ord_123`.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Entity {
    /// What stands before the first slash.
    pub kind: Text,
    /// What stands after it.
    pub id: Text,
}

impl FromStr for Entity {
    type Err = Failure;

    fn from_str(text: &str) -> Result<Self, Failure> {
        match text.split_once('/') {
            Some((kind, id)) if !kind.is_empty() && !id.is_empty() && !text.contains(char::is_control) => {
                Ok(Self { kind: kind.into(), id: id.into() })
            }
            _ => Err(Failure::invalid("an entity is a type, a slash and a printable id, as in order/ord_123")),
        }
    }
}

impl fmt::Display for Entity {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.kind, self.id)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test(start_paused = true)]
    async fn a_budget_runs_down_to_zero() {
        let budget = TimeoutBudget::from_now(Duration::from_secs(2));
        tokio::time::advance(Duration::from_millis(1500)).await;
        assert_eq!(budget.remaining(), Some(Duration::from_millis(500)));
        assert!(budget.check("pricing").is_ok());
        tokio::time::advance(Duration::from_secs(1)).await;
        assert_eq!(budget.remaining(), Some(Duration::ZERO));
        assert_eq!(budget.check("pricing").unwrap_err().code(), Code::Timeout);
    }

    #[test]
    fn an_entity_id_is_everything_after_the_first_slash() {
        let entity: Entity = "order/2027/01 <Zoë>".parse().unwrap();
        assert_eq!((entity.kind.as_str(), entity.id.as_str()), ("order", "2027/01 <Zoë>"));
        for bad in ["order", "/1", "order/", "order/a\tb"] {
            assert!(bad.parse::<Entity>().is_err(), "{bad}");
        }
    }
}
