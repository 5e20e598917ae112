//! Makes one connection: DNS, TCP, a proxy's tunnel, TLS and the HTTP handshake. No request is sent here.

use std::error::Error;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use http::Request;
use http::header::{HOST, PROXY_AUTHORIZATION};
use http_body_util::Empty;
use hyper::client::conn::{http1, http2};
use hyper_util::rt::{TokioExecutor, TokioIo};
use rustls::ClientConfig;
use rustls::pki_types::ServerName;
use seawall::Fault;
use seawall_config::Proxy;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::{TcpStream, lookup_host};
use tokio::time::timeout;
use tokio_rustls::TlsConnector;
use tokio_util::task::AbortOnDropHandle;
use url::Url;

use super::fuse::{Fuse, Fused};
use super::{Link, Origin, Sender, causes};

type Failed = Box<dyn Error + Send + Sync>;

pub(super) async fn connect(origin: &Origin) -> Result<Link, Fault> {
    let (limit, fuse) = (origin.transport.connect_timeout, Arc::default());
    match timeout(limit, establish(origin, limit, Arc::clone(&fuse))).await {
        Ok(Ok(sender)) => Ok(Link { sender, fuse }),
        Ok(Err(error)) => Err(Fault::unsent(format!("no connection: {}", super::tls::explain(causes(error.as_ref()))))),
        Err(_) => Err(Fault::unsent("no connection within connectTimeout")),
    }
}

async fn establish(origin: &Origin, limit: Duration, fuse: Arc<Fuse>) -> Result<Sender, Failed> {
    let proxy = origin.transport.proxy.as_ref();
    let stream = Fused::new(dial(proxy.map_or(&origin.url, |proxy| &proxy.url), limit).await?, fuse)?;
    match (&origin.tls, proxy) {
        (None, _) => start_http1(stream).await,
        (Some(tls), None) => start_tls(stream, tls, &origin.url).await,
        (Some(tls), Some(proxy)) => start_tls(tunnel(stream, proxy, &origin.url).await?, tls, &origin.url).await,
    }
}

/// The host as DNS and TLS want it, which for IPv6 is without its brackets.
fn bare_host(url: &Url) -> &str {
    url.host_str().unwrap_or_default().trim_matches(['[', ']'])
}

fn port(url: &Url) -> u16 {
    url.port_or_known_default().unwrap_or(80)
}

async fn dial(url: &Url, limit: Duration) -> Result<TcpStream, Failed> {
    let addresses: Vec<SocketAddr> = lookup_host((bare_host(url), port(url))).await?.collect();
    // One dead address must not use up the time of those after it.
    let share = limit / addresses.len().clamp(1, 3) as u32;
    let mut failure: Failed = "the name has no address".into();
    for address in addresses {
        match timeout(share, TcpStream::connect(address)).await {
            Ok(Ok(stream)) => return Ok(stream),
            Ok(Err(error)) => failure = error.into(),
            Err(_) => failure = "no answer within connectTimeout".into(),
        }
    }
    Err(failure)
}

async fn tunnel(stream: Fused, proxy: &Proxy, url: &Url) -> Result<TokioIo<hyper::upgrade::Upgraded>, Failed> {
    let (mut sender, connection) = http1::handshake(TokioIo::new(stream)).await?;
    tokio::spawn(connection.with_upgrades());
    let authority = format!("{}:{}", url.host_str().unwrap_or_default(), port(url));
    let mut request = Request::connect(&authority).header(HOST, &authority).body(Empty::<Bytes>::new())?;
    request.headers_mut().extend(proxy.authorization.clone().map(|value| (PROXY_AUTHORIZATION, value)));
    let answer = sender.send_request(request).await?;
    if !answer.status().is_success() {
        return Err(format!("the proxy answered {}", answer.status()).into());
    }
    Ok(TokioIo::new(hyper::upgrade::on(answer).await?))
}

async fn start_tls<S>(stream: S, tls: &Arc<ClientConfig>, url: &Url) -> Result<Sender, Failed>
where
    S: AsyncRead + AsyncWrite + Unpin + Send + 'static,
{
    let name = ServerName::try_from(bare_host(url).to_owned())?;
    let stream = TlsConnector::from(tls.clone()).connect(name, stream).await?;
    if stream.get_ref().1.alpn_protocol() != Some(b"h2") {
        return start_http1(stream).await;
    }
    let (sender, connection) = http2::Builder::new(TokioExecutor::new()).handshake(TokioIo::new(stream)).await?;
    tokio::spawn(connection);
    Ok(Sender::Http2(sender))
}

async fn start_http1(stream: impl AsyncRead + AsyncWrite + Unpin + Send + 'static) -> Result<Sender, Failed> {
    let (mut sender, connection) = http1::handshake(TokioIo::new(stream)).await?;
    let task = AbortOnDropHandle::new(tokio::spawn(connection));
    sender.ready().await?;
    Ok(Sender::Http1 { sender, task })
}
