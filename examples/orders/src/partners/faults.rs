//! What can be wrong with a partner.

use std::sync::Arc;
use std::time::Duration;

use axum::body::{Body, Bytes, to_bytes};
use axum::extract::{Request, State};
use axum::http::StatusCode;
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};
use serde::{Deserialize, Serialize};

use super::{Own, Partner};

const LARGEST_REQUEST: usize = 4 << 20;

#[derive(Clone, Copy, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default, deny_unknown_fields)]
pub struct Faults {
    /// It answers 503, and says that it has done nothing.
    pub down: bool,
    /// It answers 422 to everything.
    pub refuses: bool,
    /// It does its work only after this long, even if the caller has left by then.
    pub delay_ms: u32,
    /// The share of calls whose connection breaks before the work.
    pub lose_requests: f64,
    /// The share of calls whose connection breaks after it.
    pub lose_answers: f64,
}

/// Since it was last asked for.
#[derive(Clone, Copy, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Load {
    pub calls: u32,
    pub lost: u32,
    /// Calls whose callers are still waiting.
    pub in_flight: u32,
    pub most_in_flight: u32,
}

impl Load {
    pub fn take(&mut self) -> Self {
        std::mem::replace(self, Self { in_flight: self.in_flight, most_in_flight: self.in_flight, ..Self::default() })
    }
}

struct InFlight(Arc<Partner>);

impl Drop for InFlight {
    fn drop(&mut self) {
        self.0.load.lock().in_flight -= 1;
    }
}

impl InFlight {
    fn begin(partner: Arc<Partner>) -> Self {
        let mut load = partner.load.lock();
        (load.calls, load.in_flight) = (load.calls + 1, load.in_flight + 1);
        load.most_in_flight = load.most_in_flight.max(load.in_flight);
        drop(load);
        Self(partner)
    }

    fn break_connection(&self) -> Response {
        self.0.load.lock().lost += 1;
        Body::from_stream(futures_util::stream::iter([Err::<Bytes, _>("the connection broke")])).into_response()
    }
}

pub async fn inflict(State(partner): Own, request: Request, next: Next) -> Response {
    let faults = *partner.faults.lock();
    let call = InFlight::begin(partner);
    if faults.down {
        return (StatusCode::SERVICE_UNAVAILABLE, [("Closed-For-Maintenance", "true")]).into_response();
    }
    if faults.refuses {
        return StatusCode::UNPROCESSABLE_ENTITY.into_response();
    }
    if fastrand::f64() < faults.lose_requests {
        return call.break_connection();
    }
    let response = match faults.delay_ms {
        0 => next.run(request).await,
        delay => {
            let (head, body) = request.into_parts();
            let request = Request::from_parts(head, to_bytes(body, LARGEST_REQUEST).await.unwrap_or_default().into());
            let work = tokio::spawn(async move {
                tokio::time::sleep(Duration::from_millis(delay.into())).await;
                next.run(request).await
            });
            work.await.unwrap_or_else(|_| StatusCode::INTERNAL_SERVER_ERROR.into_response())
        }
    };
    if fastrand::f64() < faults.lose_answers { call.break_connection() } else { response }
}
