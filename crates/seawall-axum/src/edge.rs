//! The layer.

use std::convert::Infallible;
use std::panic::AssertUnwindSafe;
use std::pin::pin;
use std::sync::Arc;
use std::task::{self, Poll};
use std::time::Duration;

use axum::Extension;
use axum::extract::{OriginalUri, Request};
use axum::response::{IntoResponse, Response};
use futures_util::FutureExt;
use http::HeaderMap;
use seawall::{BoxFuture, Code, Context, ENDPOINTS, Engine, Failure, Handle, PolicyError, Text, TimeoutBudget};
use seawall_http::headers::CORRELATION;
use seawall_http::{correlation_id, read_context, trace};
use tokio::time::timeout;
use tower_layer::Layer;
use tower_service::Service;

use crate::Problem;
use crate::extract::required_key;
use crate::respond::{MayHaveChanged, finish};

/// Kept from a handler's budget for clean-up and the response, and never more than a fifth of it.
const RESERVE: Duration = Duration::from_millis(100);

/// Who is calling, as the service's own authentication has found.
#[derive(Clone, Debug, Default)]
pub struct Identity {
    /// The tenant.
    pub tenant: Option<Text>,
    /// The calling application.
    pub client: Option<Text>,
    /// The caller's role.
    pub role: Option<Text>,
    /// The person or process.
    pub actor: Option<Text>,
}

type Authenticate = dyn Fn(HeaderMap) -> BoxFuture<'static, Result<Identity, Failure>> + Send + Sync;

/// Makes the layers for a service's routes.
#[derive(Clone)]
pub struct Edge {
    engine: Arc<Engine>,
    authenticate: Arc<Authenticate>,
}

impl Edge {
    /// `authenticate` runs before the body is read and before any limit is spent. Its failure is the answer.
    pub fn new<Fut>(engine: Arc<Engine>, authenticate: impl Fn(HeaderMap) -> Fut + Send + Sync + 'static) -> Self
    where
        Fut: Future<Output = Result<Identity, Failure>> + Send + 'static,
    {
        Self { engine, authenticate: Arc::new(move |headers| Box::pin(authenticate(headers))) }
    }

    /// The layer for a route that is `name` in the policy's `endpoints`.
    pub fn endpoint(&self, name: &str) -> Result<EndpointLayer, PolicyError> {
        Ok(EndpointLayer {
            edge: self.clone(),
            handle: self.engine.handle(&format!("{ENDPOINTS}.{name}"))?,
            needs_key: false,
        })
    }

    /// The same for a command, which is refused at once unless it has an `Idempotency-Key`.
    pub fn command(&self, name: &str) -> Result<EndpointLayer, PolicyError> {
        Ok(EndpointLayer { needs_key: true, ..self.endpoint(name)? })
    }
}

/// The layer for one route.
#[derive(Clone)]
pub struct EndpointLayer {
    edge: Edge,
    handle: Handle,
    needs_key: bool,
}

impl<S> Layer<S> for EndpointLayer {
    type Service = Endpoint<S>;

    fn layer(&self, inner: S) -> Endpoint<S> {
        Endpoint { layer: Arc::new(self.clone()), inner }
    }
}

/// The service that [`EndpointLayer`] makes.
#[derive(Clone)]
pub struct Endpoint<S> {
    layer: Arc<EndpointLayer>,
    inner: S,
}

impl<S> Service<Request> for Endpoint<S>
where
    S: Service<Request, Response = Response, Error = Infallible, Future: Send> + Clone + Send + 'static,
{
    type Response = Response;
    type Error = Infallible;
    type Future = BoxFuture<'static, Result<Response, Infallible>>;

    fn poll_ready(&mut self, task: &mut task::Context<'_>) -> Poll<Result<(), Infallible>> {
        self.inner.poll_ready(task)
    }

    fn call(&mut self, request: Request) -> Self::Future {
        // The one that was made ready is the one to call. Its clone stays behind.
        let Self { layer, mut inner } = std::mem::replace(self, self.clone());
        Box::pin(async move {
            let correlation = correlation_id(request.headers());
            let mut context =
                Context { correlation_id: Text::from_utf8_lossy(correlation.as_bytes()), ..Default::default() };
            let span =
                trace::RequestSpan::new(layer.handle.current().name(), request.headers(), &context.correlation_id);
            let served =
                span.around(pin!(layer.serve(request, &mut context, move |request| inner.call(request)))).await;
            let mut response =
                finish(served.unwrap_or_else(|failure| Problem(failure).into_response()), &context).await;
            span.note_answer(&response);
            response.headers_mut().insert(CORRELATION, correlation);
            Ok(response)
        })
    }
}

impl EndpointLayer {
    async fn serve<Fut>(
        &self,
        mut request: Request,
        context: &mut Context,
        handler: impl FnOnce(Request) -> Fut,
    ) -> Result<Response, Failure>
    where
        Fut: Future<Output = Result<Response, Infallible>>,
    {
        let (endpoint, is_safe) = (self.handle.current(), request.method().is_safe());
        let well_formed = read_context(request.headers(), context);
        let whole = context.budget.at_most(endpoint.policy().deadline());
        let left = || whole.remaining().unwrap_or_default();
        context.budget = TimeoutBudget::from_now(left() - RESERVE.min(left() / 5));
        let identity = timeout(left(), (self.edge.authenticate)(request.headers().clone()))
            .await
            .map_err(|_| Failure::new(Code::Timeout, "time ran out"))??;
        Identity { tenant: context.tenant, client: context.client, role: context.role, actor: context.actor } =
            identity;
        well_formed?;
        // A nested router has cut its own part off the request's URI.
        let uri = request.extensions().get::<OriginalUri>().map_or(request.uri(), |original| &original.0);
        context.target =
            Some(format!("{} {}", request.method(), uri.path_and_query().map_or("", |target| target.as_str())).into());
        if self.needs_key {
            required_key(request.headers())?;
        }
        let _permit = endpoint.enter(context).await?;
        request.extensions_mut().insert(context.clone());
        // A handler that is cut off may have done its work, or some of it.
        let cut_off = |code, why: &str| {
            Failure::new(
                if is_safe { code } else { Code::UnknownExternalOutcome },
                format!("{} {why}", endpoint.name()),
            )
        };
        match timeout(left(), AssertUnwindSafe(async { handler(request).await }).catch_unwind()).await {
            Ok(Ok(Ok(response))) if is_safe || self.needs_key => Ok(response),
            Ok(Ok(Ok(response))) => Ok((Extension(MayHaveChanged), response).into_response()),
            Ok(Err(_)) => Err(cut_off(Code::Internal, "panicked")),
            Err(_) => Err(cut_off(Code::Timeout, "did not finish in time")),
        }
    }
}
