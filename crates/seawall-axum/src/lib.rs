//! Seawall at a service's own door. One layer for each route gives it, in this order: a correlation id, authentication,
//! the idempotency key that a command needs, rate limits, a bulkhead and a time budget. Every failure leaves as problem
//! details, with its cause only if that is fit for a customer.

mod edge;
mod extract;
mod respond;

pub use edge::{Edge, Endpoint, EndpointLayer, Identity};
pub use extract::{Command, Cx};
pub use respond::{Enveloped, Problem, Replayable};
