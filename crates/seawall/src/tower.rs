//! Protection for a tower service whose calls are safe to repeat.

use std::future::poll_fn;
use std::sync::Arc;
use std::task::{self, Poll};

use tower_layer::Layer;
use tower_service::Service;

use crate::typed::{CallError, Caller, Trouble};
use crate::{BoxFuture, Context};

/// Takes each request of the service below through one operation. A request comes with its context, as a pair.
pub struct ProtectLayer<F> {
    caller: Caller,
    classify: Arc<F>,
}

impl<F> ProtectLayer<F> {
    /// `classify` says what each result of the service means. It may turn a response into trouble, as for a 503.
    pub fn new(caller: impl Into<Caller>, classify: F) -> Self {
        Self { caller: caller.into(), classify: Arc::new(classify) }
    }
}

impl<F> Clone for ProtectLayer<F> {
    fn clone(&self) -> Self {
        Self { caller: self.caller.clone(), classify: self.classify.clone() }
    }
}

impl<S, F> Layer<S> for ProtectLayer<F> {
    type Service = Protect<S, F>;

    fn layer(&self, inner: S) -> Protect<S, F> {
        Protect { inner, layer: self.clone() }
    }
}

/// The service that [`ProtectLayer`] makes. It is always ready: each try waits for the service below within its timeout.
pub struct Protect<S, F> {
    inner: S,
    layer: ProtectLayer<F>,
}

impl<S: Clone, F> Clone for Protect<S, F> {
    fn clone(&self) -> Self {
        self.layer.layer(self.inner.clone())
    }
}

impl<S, F, R, T, E> Service<(Context, R)> for Protect<S, F>
where
    S: Service<R, Future: Send, Response: Send, Error: Send> + Clone + Send + Sync + 'static,
    F: Fn(Result<S::Response, S::Error>) -> Result<T, Trouble<E>> + Send + Sync + 'static,
    R: Clone + Send + Sync + 'static,
    T: Send,
    E: Send,
{
    type Response = T;
    type Error = CallError<E>;
    type Future = BoxFuture<'static, Result<T, CallError<E>>>;

    fn poll_ready(&mut self, _: &mut task::Context<'_>) -> Poll<Result<(), Self::Error>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, (context, request): (Context, R)) -> Self::Future {
        let Self { inner, layer } = self.clone();
        Box::pin(async move {
            let attempt = |_| async {
                let mut service = inner.clone();
                let result = match poll_fn(|task| service.poll_ready(task)).await {
                    Ok(()) => service.call(request.clone()).await,
                    Err(error) => Err(error),
                };
                (layer.classify)(result)
            };
            layer.caller.call(&context, attempt).await
        })
    }
}
