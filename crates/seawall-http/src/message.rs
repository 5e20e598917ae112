//! A request or an answer under test by the policy's rules.

use std::borrow::Cow;
use std::cell::OnceCell;
use std::io::Read;

use http::HeaderMap;
use http::header::CONTENT_ENCODING;
use seawall_config::{Expected, Matcher};
use serde_json::value::RawValue;

use crate::{headers, json};

/// Rules see no more of a body than this, before or after decompression.
pub(crate) const LARGEST_EXAMINED_BODY: usize = 16 << 20;
/// Each may take as long as a whole body.
const MOST_ENCODINGS: usize = 3;

pub(crate) struct Message<'a> {
    status: Option<u16>,
    headers: &'a HeaderMap,
    /// `None` if only a part of it is at hand.
    raw_body: Option<&'a [u8]>,
    body: OnceCell<Option<Cow<'a, [u8]>>>,
}

impl<'a> Message<'a> {
    pub fn request(headers: &'a HeaderMap, body: &'a [u8]) -> Self {
        Self { status: None, headers, raw_body: Some(body), body: OnceCell::new() }
    }

    /// A request whose body has not been read.
    pub fn head(headers: &'a HeaderMap) -> Self {
        Self { raw_body: None, ..Self::request(headers, &[]) }
    }

    pub fn answer(answer: &'a crate::Response) -> Self {
        let raw_body = answer.body().whole().map(AsRef::as_ref);
        Self { status: Some(answer.status().as_u16()), headers: answer.headers(), raw_body, body: OnceCell::new() }
    }

    /// The body after decompression, if it can be had whole.
    pub fn body(&self) -> Option<&[u8]> {
        let decode = || {
            let encodings = Vec::from_iter(headers::list(self.headers, &CONTENT_ENCODING));
            let encodings = Some(encodings).filter(|encodings| encodings.len() <= MOST_ENCODINGS)?;
            encodings.iter().rev().try_fold(Cow::from(self.raw_body?), |body, encoding| decompress(encoding, body))
        };
        self.body.get_or_init(decode).as_deref()
    }

    pub fn json_at(&self, pointer: &str) -> Option<&RawValue> {
        json::at(json::parse(self.body()?)?, pointer)
    }

    fn head_fits(&self, matcher: &Matcher) -> bool {
        let status_fits = matcher.status.iter().any(|range| self.status.is_some_and(|status| range.contains(&status)));
        let headers_fit = matcher.headers.iter().all(|(name, expected)| {
            let value = self.headers.get(name).map(|value| String::from_utf8_lossy(value.as_bytes()));
            expected.iter().any(|expected| header_is(value.as_deref(), expected))
        });
        (matcher.status.is_empty() || status_fits) && headers_fit
    }

    /// Whether the matcher expects JSON of a message like this one, which has none.
    pub fn lacks_json_for(&self, matcher: &Matcher) -> bool {
        let is_json = |body| json::parse(String::from_utf8_lossy(body).as_bytes()).is_some();
        !matcher.json.is_empty() && self.head_fits(matcher) && !self.body().is_some_and(is_json)
    }

    /// `None` if that depends on a body that cannot be read.
    pub fn fits(&self, matcher: &Matcher) -> Option<bool> {
        let head_fits = self.head_fits(matcher);
        if !head_fits || !matcher.reads_body() {
            return Some(head_fits);
        }
        let body = self.body()?;
        let holds_text =
            matcher.contains.as_ref().is_none_or(|text| memchr::memmem::find(body, text.as_bytes()).is_some());
        if !holds_text || matcher.json.is_empty() {
            return Some(holds_text);
        }
        let text = String::from_utf8_lossy(body);
        let Some(root) = json::parse(text.as_bytes()) else {
            // A page that is not JSON fits no test of JSON, not even the test that something is absent. A damaged object may.
            let is_object = body.iter().find(|&&byte| byte.is_ascii_graphic() && byte != b'[') == Some(&b'{');
            return (!is_object).then_some(false);
        };
        Some(matcher.json.iter().all(|(pointer, expected)| {
            let value = json::at(root, pointer);
            expected.iter().any(|expected| json_is(value, expected))
        }))
    }
}

fn header_is(value: Option<&str>, expected: &Expected) -> bool {
    match expected {
        // SOAPAction comes with quotes or without, as the client pleases.
        Expected::Text(text) => value.is_some_and(|value| value.trim_matches('"') == text.trim_matches('"')),
        Expected::Exists(wanted) => value.is_some() == *wanted,
        Expected::Null | Expected::EmptyList => value.is_none(),
    }
}

fn json_is(value: Option<&RawValue>, expected: &Expected) -> bool {
    let written = value.map(RawValue::get);
    match expected {
        Expected::Text(text) => {
            let is_same_number = written
                .and_then(json::canonical_number)
                .is_some_and(|number| json::canonical_number(text) == Some(number));
            is_same_number || value.and_then(json::scalar_text).is_some_and(|found| found == *text)
        }
        Expected::Null => written == Some("null"),
        Expected::EmptyList => {
            written.and_then(|list| list.strip_prefix('[')).is_some_and(|rest| rest.trim_start() == "]")
        }
        Expected::Exists(wanted) => written.is_some_and(|written| written != "null") == *wanted,
    }
}

fn decompress<'a>(encoding: &str, body: Cow<'a, [u8]>) -> Option<Cow<'a, [u8]>> {
    let decoder: Box<dyn Read + '_> = match encoding.to_ascii_lowercase().as_str() {
        _ if body.is_empty() => return Some(body),
        "identity" => return Some(body),
        "gzip" | "x-gzip" => Box::new(flate2::read::MultiGzDecoder::new(&*body)),
        "deflate" => Box::new(flate2::read::ZlibDecoder::new(&*body)),
        "br" => Box::new(brotli_decompressor::Decompressor::new(&*body, 8192)),
        "zstd" => Box::new(ruzstd::decoding::StreamingDecoder::new(&*body).ok()?),
        _ => return None,
    };
    let mut plain = Vec::new();
    decoder.take(LARGEST_EXAMINED_BODY as u64 + 1).read_to_end(&mut plain).ok()?;
    (plain.len() <= LARGEST_EXAMINED_BODY).then_some(plain.into())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_body_in_more_than_three_encodings_is_not_examined() {
        let is_examined = |count| {
            let headers = HeaderMap::from_iter([(CONTENT_ENCODING, "identity,".repeat(count).parse().unwrap())]);
            Message::request(&headers, b"x").body().is_some()
        };
        assert_eq!([is_examined(3), is_examined(4)], [true, false]);
    }
}
