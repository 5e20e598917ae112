//! Seawall's engine: it decides whether and when a call is made. It knows nothing of HTTP, SQL or files.
//!
//! Every call takes the same way, in a fixed order:
//!
//! ```text
//! context ► [ledger: claim or replay] ► rate limit ► retry loop ► [ledger: record] ► fallback ► answer
//!                                                       └► breaker ► bulkhead ► timeout ► send ► classify
//! ```
//!
//! ```
//! use seawall::{Context, Effect, Engine, OperationPolicy, Policy, Reply, Try, Verdict};
//!
//! # #[tokio::main(flavor = "current_thread")]
//! # async fn main() -> Result<(), Box<dyn std::error::Error>> {
//! let engine = Engine::new(&Policy::single("crm", "person", OperationPolicy::new(Effect::Read)))?;
//! let person = engine.operation("crm", "person").ok_or("no such operation")?;
//!
//! let fetch = |_: Try| async { Ok(Reply::new("Zoë", Verdict::APPLIED)) };
//! assert_eq!(person.call(&Context::default(), &fetch).await.result?.answer, "Zoë");
//! # Ok(())
//! # }
//! ```

pub mod breaker;
pub mod bulkhead;
pub mod stats;
pub mod write;

mod backoff;
mod call;
mod circuit;
mod clock;
mod context;
mod counter;
mod digest;
mod engine;
mod failure;
mod fallback;
mod gate;
mod limiter;
mod operation;
mod policy;
mod report;
mod retry_budget;
mod slots;
mod tries;
mod verdict;

pub use call::{Call, Called, Fault, Reply, Try, Wire};
pub use circuit::{CircuitReport, Forced};
pub use clock::Moment;
pub use context::{Context, Entity, Text, TimeoutBudget};
pub use digest::{Digest, Digester};
pub use engine::{Engine, PolicyError};
pub use failure::{Code, Failure, FailureKind};
pub use fallback::{Answer, Degraded, LastKnown};
pub use operation::Operation;
pub use policy::*;
pub use verdict::{Certainty, Health, Outcome, Verdict};
