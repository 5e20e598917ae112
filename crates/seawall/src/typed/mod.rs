//! Typed calls around any async function or SDK. Names are checked once, at start-up, and wrong use does not compile.
//!
//! A write has no fallback:
//!
//! ```compile_fail,E0599
//! # fn wrong(writes: seawall::write::Writes) -> Result<(), seawall::PolicyError> {
//! let charge = writes.operation("payment.charge")?.last_known();
//! # Ok(()) }
//! ```
//!
//! A write cannot be called until it is settled how its unknown outcomes will be:
//!
//! ```compile_fail,E0599
//! # use seawall::typed::*;
//! # async fn wrong(writes: seawall::write::Writes, context: seawall::Context) -> Result<(), seawall::PolicyError> {
//! let charge = writes.operation("payment.charge")?.send(|cents: u32, _| async move { Sent::<u32, ()>::Applied(cents) });
//! charge.call(&context, "key", 1999).await;
//! # Ok(()) }
//! ```
//!
//! A degraded value cannot be read as a fresh one:
//!
//! ```compile_fail,E0308
//! # use seawall::typed::Answer;
//! fn price(answer: Answer<u32>) -> u32 {
//!     match answer {
//!         Answer::Fresh(price) => price,
//!         Answer::Degraded(price) => price,
//!     }
//! }
//! ```
//!
//! An unknown outcome is no error, so `?` cannot hand it to a loop that retries errors:
//!
//! ```compile_fail,E0277
//! # use seawall::typed::Outcome;
//! fn wrong(outcome: Outcome<u32, ()>) -> Result<u32, Box<dyn std::error::Error>> {
//!     Ok(outcome?)
//! }
//! ```
//!
//! Nor can it be passed over:
//!
//! ```compile_fail,E0004
//! # use seawall::typed::Outcome;
//! fn is_paid(outcome: Outcome<u32, ()>) -> bool {
//!     match outcome {
//!         Outcome::Applied(_) | Outcome::AppliedEarlier => true,
//!         Outcome::Rejected(_) => false,
//!     }
//! }
//! ```

mod last_known;
mod read;
mod sending;
mod write;

pub use self::last_known::{Answer, LastKnownReader};
pub use self::read::{CallError, Caller, Reader, Trouble};
pub(crate) use self::sending::Unrouted;
pub use self::sending::{Delivery, Found, Sent, Storable};
pub use self::write::{Outcome, Unsettled, WriteOperation, Writer, WriterWithoutRecovery};
