//! The headers that Seawall gives a meaning to, and those that it must not pass on or store.
#![allow(missing_docs)]

use http::header::{CONNECTION, COOKIE};
use http::{HeaderMap, HeaderName, HeaderValue};

pub const ACTOR: HeaderName = HeaderName::from_static("x-actor-id");
pub const ATTEMPT: HeaderName = HeaderName::from_static("seawall-attempt");
pub const CORRELATION: HeaderName = HeaderName::from_static("x-correlation-id");
pub const DEGRADED: HeaderName = HeaderName::from_static("seawall-degraded");
pub const ENTITY: HeaderName = HeaderName::from_static("seawall-entity");
pub const ERROR: HeaderName = HeaderName::from_static("seawall-error");
pub const IDEMPOTENCY_KEY: HeaderName = HeaderName::from_static("idempotency-key");
pub const OUTCOME: HeaderName = HeaderName::from_static("seawall-outcome");
pub const PREFER: HeaderName = HeaderName::from_static("prefer");
pub const PREFERENCE_APPLIED: HeaderName = HeaderName::from_static("preference-applied");
pub const REPLAYED: HeaderName = HeaderName::from_static("idempotent-replayed");
pub const RETRIED: HeaderName = HeaderName::from_static("seawall-retried");
pub const TENANT: HeaderName = HeaderName::from_static("x-tenant-id");
pub const TIMEOUT_MS: HeaderName = HeaderName::from_static("x-timeout-ms");
pub const TOKEN: HeaderName = HeaderName::from_static("seawall-token");

pub(crate) const TRUE: HeaderValue = HeaderValue::from_static("true");

fn is_hop_by_hop(name: &HeaderName) -> bool {
    let is_for_a_proxy = matches!(name.as_str(), "proxy-authenticate" | "proxy-authorization" | "proxy-connection");
    is_for_a_proxy || matches!(name.as_str(), "connection" | "keep-alive" | "te" | "transfer-encoding" | "upgrade")
}

/// The items of a header that is a list with commas.
pub(crate) fn list<'a>(headers: &'a HeaderMap, name: &HeaderName) -> impl Iterator<Item = &'a str> + use<'a> {
    let values = headers.get_all(name).into_iter().filter_map(|value| value.to_str().ok());
    values.flat_map(|value| value.split(',')).map(str::trim).filter(|item| !item.is_empty())
}

/// Removes the headers that concern one connection only (RFC 9110, section 7.6.1).
pub fn strip_hop_by_hop(headers: &mut HeaderMap) {
    while let Some(name) = headers.keys().find(|name| is_hop_by_hop(name)).cloned() {
        // Nearly every `Connection` says this, and names only a header that goes in any case.
        if name == CONNECTION && headers.get_all(&name).iter().any(|value| value != "keep-alive") {
            let named = list(headers, &CONNECTION).filter(|item| headers.contains_key(*item));
            for name in Vec::from_iter(named.map(str::to_owned)) {
                headers.remove(name);
            }
        }
        headers.remove(name);
    }
}

/// The name of the console's sign-in cookie, which a hyphen and its port may follow.
pub const CONSOLE_COOKIE: &str = "seawall";

/// Each `name=value` of a request.
pub fn cookies(headers: &HeaderMap) -> impl Iterator<Item = &[u8]> {
    headers.get_all(COOKIE).iter().flat_map(|line| line.as_bytes().split(|&byte| byte == b';')).map(<[u8]>::trim_ascii)
}

/// A browser sends a host's cookies to all its ports, so an operator's sign-in comes to the gateway's listener too.
pub(crate) fn strip_console_cookies(headers: &mut HeaderMap) {
    let is_ticket = |cookie: &[u8]| {
        let name = cookie.split(|&byte| byte == b'=').next().unwrap_or_default();
        match name.strip_prefix(CONSOLE_COOKIE.as_bytes()) {
            Some([b'-', port @ ..]) => port.iter().all(u8::is_ascii_digit),
            rest => rest.is_some_and(<[u8]>::is_empty),
        }
    };
    if cookies(headers).any(is_ticket) {
        let others = Vec::from_iter(cookies(headers).filter(|cookie| !is_ticket(cookie))).join(&b"; "[..]);
        headers.remove(COOKIE);
        headers.extend(
            HeaderValue::from_bytes(&others).ok().filter(|others| !others.is_empty()).map(|others| (COOKIE, others)),
        );
    }
}

/// Whether a header's name says that it holds a secret. Such a header is never stored.
pub(crate) fn is_credential(name: &HeaderName) -> bool {
    const WORDS: [&str; 6] = ["auth", "authentication", "jwt", "passwd", "pwd", "session"];
    /// These are often run together with another word, as in `X-AuthToken`.
    const ENDINGS: [&str; 12] = [
        "apikey",
        "authorization",
        "cookie",
        "credential",
        "credentials",
        "key",
        "passphrase",
        "password",
        "secret",
        "sessionid",
        "signature",
        "token",
    ];
    const PLAIN_KEYS: [&str; 7] = ["idempotency", "idempotent", "partition", "routing", "shard", "cache", "surrogate"];
    let parts = || name.as_str().split(['-', '_']);
    let is_plain_key = || parts().any(|part| PLAIN_KEYS.contains(&part.strip_suffix("key").unwrap_or(part)));
    let ends_like_one =
        |part: &str| ENDINGS.iter().any(|&ending| part.ends_with(ending) && !(ending == "key" && is_plain_key()));
    parts().any(|part| WORDS.contains(&part) || ends_like_one(part))
}

/// The media type, in lower case and without its parameters.
pub(crate) fn media_type(headers: &HeaderMap) -> String {
    let value = headers.get(http::header::CONTENT_TYPE).and_then(|value| value.to_str().ok()).unwrap_or_default();
    value.split(';').next().unwrap_or_default().trim().to_ascii_lowercase()
}

/// Sets a header, in UTF-8. Text with a control character is left out.
pub fn set_text(headers: &mut HeaderMap, name: HeaderName, text: &str) {
    if let Ok(value) = HeaderValue::from_bytes(text.as_bytes()) {
        headers.insert(name, value);
    }
}
