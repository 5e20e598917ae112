//! Which headers of a request say who makes it, and what it asks for.

use std::sync::Arc;

use http::HeaderName;
use http::header::{AUTHORIZATION, CONTENT_TYPE};
use seawall_config::{Endpoint, KeyPlace};

use crate::{Outbound, Target, headers};

/// These name the operation at many dependencies, whether or not the policy tests them.
const SELECTORS: [&str; 3] = ["soapaction", "x-amz-target", "x-http-method-override"];

/// Whether a credential may differ between the tries of one request, as a signature and its timestamp do.
fn is_for_one_try(credential: &HeaderName) -> bool {
    const SIGNS: [&str; 8] = ["signature", "nonce", "csrf", "xsrf", "timestamp", "expir", "requestid", "requesttoken"];
    const WORDS: [&str; 7] = ["date", "digest", "hash", "hmac", "sig", "time", "ts"];
    let (name, mut parts) = (credential.as_str().replace(['-', '_'], ""), credential.as_str().split(['-', '_']));
    SIGNS.iter().any(|sign| name.contains(sign)) || parts.any(|part| WORDS.contains(&part))
}

/// The headers that tell one dependency's operations apart.
pub(crate) fn selectors<'a>(endpoints: impl Iterator<Item = &'a Endpoint>) -> Arc<[HeaderName]> {
    let tested = endpoints.flat_map(|endpoint| &endpoint.route).flat_map(|route| &route.when.headers);
    // A multipart body's type differs with each try.
    let tested = tested.map(|(name, _)| name.clone()).filter(|name| name != CONTENT_TYPE);
    foldhash::HashSet::from_iter(tested.chain(SELECTORS.map(HeaderName::from_static))).into_iter().collect()
}

impl Target {
    pub(crate) fn is_set_by_policy(&self, name: &HeaderName) -> bool {
        self.endpoint.headers.contains_key(name) || name == AUTHORIZATION && self.tokens.is_some()
    }

    pub(crate) fn is_credential(&self, name: &HeaderName) -> bool {
        let is_key = matches!(&self.endpoint.key, KeyPlace::Header(key) if key == name);
        let is_context = [headers::TENANT, headers::ACTOR].contains(name);
        let is_listed = self.endpoint.scope_headers.as_ref().is_some_and(|listed| listed.contains(name));
        !is_key && !is_context && (is_listed || headers::is_credential(name))
    }

    /// Whether the dependency would know the caller by something that the background could not supply.
    pub(crate) fn has_own_credentials(&self, request: &Outbound) -> bool {
        let is_in_another_encoding =
            |name| request.headers.get(name).is_some_and(|id| str::from_utf8(id.as_bytes()).is_err());
        request.headers.keys().any(|name| self.is_credential(name) && !self.is_set_by_policy(name))
            || [headers::TENANT, headers::ACTOR].iter().any(is_in_another_encoding)
    }

    /// A stand-in can only be missed for a header too many, so for it a signature counts too.
    pub(crate) fn tells_answers_apart(&self, name: &HeaderName) -> bool {
        self.tells_apart(name) || self.endpoint.scope_headers.is_none() && self.is_credential(name)
    }

    /// Whether two requests that differ in this header are two requests.
    pub(crate) fn tells_apart(&self, name: &HeaderName) -> bool {
        self.selectors.contains(name)
            || match &self.endpoint.scope_headers {
                Some(listed) => listed.contains(name),
                None => self.is_credential(name) && !is_for_one_try(name),
            }
    }
}
