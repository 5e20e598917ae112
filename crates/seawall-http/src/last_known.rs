//! The answers that a `lastKnown` fallback draws on, in bounded memory.

use std::sync::Arc;

use bytes::Bytes;
use http::header::{ACCEPT_ENCODING, CONTENT_ENCODING, VARY};
use http::{HeaderName, StatusCode};
use quick_cache::sync::{Cache, DefaultLifecycle};
use quick_cache::{OptionsBuilder, Weighter};
use seawall::{Context, Digest, Digester, LastKnown, Moment};

use crate::fingerprint::{add_headers, fingerprint};
use crate::{Outbound, Response, Target, headers, snapshot};

const MOST_BYTES: u64 = 64 << 20;
/// What an entry costs beyond its answer.
const ENTRY_BYTES: u64 = 256;

#[derive(Clone)]
enum Entry {
    Answer(Bytes, Moment),
    /// The answer depends on these request headers, and is kept under a key that includes them. So is the number,
    /// which voids every variant at once when this entry goes.
    Varies(Arc<[HeaderName]>, u64),
}

#[derive(Clone)]
struct BySize;

impl Weighter<Digest, Entry> for BySize {
    fn weight(&self, _: &Digest, entry: &Entry) -> u64 {
        match entry {
            Entry::Answer(answer, _) => ENTRY_BYTES + answer.len() as u64,
            Entry::Varies(names, _) => {
                ENTRY_BYTES + names.iter().map(|name| 32 + name.as_str().len() as u64).sum::<u64>()
            }
        }
    }
}

/// One for all operations.
pub(crate) struct Memory(Cache<Digest, Entry, BySize, foldhash::fast::RandomState>);

impl Memory {
    pub fn new() -> Result<Self, String> {
        // Few shards, since an answer must fit into one.
        let options =
            OptionsBuilder::new().shards(8).estimated_items_capacity(32_768).weight_capacity(MOST_BYTES).build();
        Ok(Self(Cache::with_options(
            options.map_err(|error| error.to_string())?,
            BySize,
            Default::default(),
            DefaultLifecycle::default(),
        )))
    }
}

/// One read's place in the memory.
pub(crate) struct Recollection<'a> {
    pub target: &'a Target,
    pub context: &'a Context,
    pub request: &'a Outbound,
}

impl Recollection<'_> {
    fn key(&self) -> Digest {
        let Self { target, context, request } = self;
        let mut digester = Digester::new("seawall last known");
        digester.field(&target.endpoint.dependency).field(target.endpoint.url.as_str());
        for party in [&context.tenant, &context.client, &context.actor] {
            digester.field(party.as_deref().unwrap_or_default());
        }
        // Other credentials in the policy may mean another account.
        add_headers(&mut digester, &target.endpoint.headers, target.endpoint.headers.keys());
        digester.field(fingerprint(request, |name| target.tells_answers_apart(name))).finish()
    }

    fn variant_key(&self, names: &[HeaderName], number: u64) -> Digest {
        let mut digester = Digester::new("seawall variant");
        add_headers(digester.field(number.to_be_bytes()), &self.request.headers, names);
        digester.field(self.key()).finish()
    }
}

/// The request headers that an answer depends on, or `None` if it can never stand in for another.
fn varies_by(answer: &Response) -> Option<Vec<HeaderName>> {
    let listed = headers::list(answer.headers(), &VARY).map(|name| name.parse().ok().filter(|_| name != "*"));
    let encoded = answer.headers().contains_key(CONTENT_ENCODING).then_some(Some(ACCEPT_ENCODING));
    listed.chain(encoded).collect()
}

impl LastKnown<Response> for Recollection<'_> {
    fn remember(&self, answer: &Response, now: Moment) {
        let is_full_answer = answer.status().is_success() && answer.status() != StatusCode::PARTIAL_CONTENT;
        if !is_full_answer || answer.headers().contains_key(headers::DEGRADED) {
            return;
        }
        let (Some(body), Some(names)) = (answer.body().whole(), varies_by(answer)) else { return self.forget() };
        let (cache, mut key) = (&self.target.memory.0, self.key());
        if !names.is_empty() {
            let number = match cache.get(&key) {
                Some(Entry::Varies(known, number)) if *known == names => number,
                _ => fastrand::u64(..),
            };
            cache.insert(key, Entry::Varies(names.as_slice().into(), number));
            key = self.variant_key(&names, number);
        }
        cache.insert(key, Entry::Answer(snapshot::encode_answer(answer, Some(body)), now));
    }

    fn forget(&self) {
        self.target.memory.0.remove(&self.key());
    }

    fn recall(&self) -> Option<(Response, Moment)> {
        let cache = &self.target.memory.0;
        let entry = match cache.get(&self.key())? {
            Entry::Varies(names, number) => cache.get(&self.variant_key(&names, number))?,
            answer => answer,
        };
        let Entry::Answer(stored, kept_at) = entry else { return None };
        Some((snapshot::decode_answer(&stored)?, kept_at))
    }
}
