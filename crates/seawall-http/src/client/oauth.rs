//! Bearer tokens by OAuth 2's client credentials grant (RFC 6749, section 4.4).

use std::sync::Arc;
use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine};
use bytes::Bytes;
use http::header::{ACCEPT, AUTHORIZATION, CONTENT_TYPE};
use http::{HeaderValue, Request};
use http_body_util::{BodyExt, Full, Limited};
use seawall::Fault;
use seawall_config::OAuth2;
use secrecy::ExposeSecret;
use tokio::sync::Mutex;
use tokio::time::Instant;
use url::Position;

use super::{Freshness, Origin, SendError};
use crate::json;

const LARGEST_ANSWER: usize = 256 << 10;
/// For a server that does not say. A 401 replaces the token sooner.
const USUAL_LIFE: Duration = Duration::from_secs(3600);
const RENEWAL_MARGIN: Duration = Duration::from_secs(60);

pub(crate) struct Tokens {
    settings: Arc<OAuth2>,
    origin: Arc<Origin>,
    /// Held while a token is fetched, so that many calls cause one fetch. Each waits no longer than its own timeout.
    current: Mutex<Option<(HeaderValue, Instant)>>,
}

fn no_token(why: impl std::fmt::Display) -> Fault {
    Fault::unsent(format!("no OAuth token: {why}"))
}

impl Tokens {
    pub fn new(settings: Arc<OAuth2>, origin: Arc<Origin>) -> Self {
        Self { settings, origin, current: Mutex::default() }
    }

    /// The value for `Authorization`. `refused` is one that the dependency has just answered with a 401.
    pub async fn bearer(&self, refused: Option<&HeaderValue>) -> Result<HeaderValue, Fault> {
        let mut current = self.current.lock().await;
        current.take_if(|(bearer, renew_at)| Some(&*bearer) == refused || Instant::now() >= *renew_at);
        match &*current {
            Some((bearer, _)) => Ok(bearer.clone()),
            None => Ok(current.insert(self.fetch().await?).0.clone()),
        }
    }

    fn request(&self) -> Result<Request<Full<Bytes>>, http::Error> {
        let OAuth2 { token_url, client_id, client_secret, scope, audience, credentials_in_body } = &*self.settings;
        let mut form = form_urlencoded::Serializer::new(String::new());
        form.append_pair("grant_type", "client_credentials");
        form.extend_pairs(
            [("scope", scope), ("audience", audience)]
                .into_iter()
                .filter_map(|(name, value)| Some((name, value.as_ref()?))),
        );
        let mut request = Request::post(&token_url[Position::BeforePath..Position::AfterQuery])
            .header(CONTENT_TYPE, "application/x-www-form-urlencoded")
            .header(ACCEPT, "application/json");
        if *credentials_in_body {
            form.append_pair("client_id", client_id).append_pair("client_secret", client_secret.expose_secret());
        } else {
            // Section 2.3.1 has both form-encoded before they are joined.
            let [id, secret] = [client_id, client_secret.expose_secret()]
                .map(|text| String::from_iter(form_urlencoded::byte_serialize(text.as_bytes())));
            request =
                request.header(AUTHORIZATION, format!("Basic {}", BASE64_STANDARD.encode(format!("{id}:{secret}"))));
        }
        request.body(form.finish().into())
    }

    async fn fetch(&self) -> Result<(HeaderValue, Instant), Fault> {
        let asked_at = Instant::now();
        let mut connection =
            self.origin.connection(Freshness::LastSecond).await.map_err(|fault| no_token(fault.cause()))?;
        let answer = connection.send(self.request().map_err(no_token)?).await.map_err(|error| match error {
            SendError::Untouched(cause) => no_token(cause),
            SendError::Failed(fault) => no_token(fault.cause()),
        })?;
        if !answer.status().is_success() {
            return Err(no_token(format_args!("the token endpoint answered {}", answer.status())));
        }
        let body = Limited::new(answer.into_body(), LARGEST_ANSWER).collect().await.map_err(no_token)?.to_bytes();
        let field = |pointer| json::scalar_text(json::at(json::parse(&body)?, pointer)?);
        let bearer = field("/access_token").and_then(|token| HeaderValue::try_from(format!("Bearer {token}")).ok());
        let mut bearer = bearer.ok_or_else(|| no_token("the token endpoint's answer has no usable access_token"))?;
        bearer.set_sensitive(true);
        let life = field("/expires_in").and_then(|seconds| seconds.parse::<u32>().ok());
        let life = life.map_or(USUAL_LIFE, |seconds| Duration::from_secs(seconds.into()));
        Ok((bearer, asked_at + life - RENEWAL_MARGIN.min(life / 4)))
    }
}
