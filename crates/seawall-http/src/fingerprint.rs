//! What makes two requests the same request. These digests are stored, so their derivation must never change.

use http::header::CONTENT_TYPE;
use http::{HeaderMap, HeaderName};
use seawall::{Digest, Digester};
use serde_json::value::RawValue;

use crate::{Outbound, headers, json};

/// JSON that is nested deeper is compared as text from there on. Each level reads its content once more, so this
/// bounds the work.
const DEEPEST_BY_VALUE: usize = 16;
const CHUNK: usize = 64 << 10;

/// Method, path, query, the headers that count, and body.
pub(crate) fn fingerprint(request: &Outbound, counts: impl Fn(&HeaderName) -> bool) -> Digest {
    let mut digester = Digester::new("seawall http request");
    digester.field(request.method.as_str()).field(&request.target);
    let mut names: Vec<_> = request.headers.keys().filter(|name| counts(name)).collect();
    names.sort_by_key(|name| name.as_str());
    add_headers(&mut digester, &request.headers, names);
    add_body(&mut digester, &request.headers, &request.body);
    digester.finish()
}

pub(crate) fn add_headers<'a>(
    digester: &mut Digester,
    headers: &HeaderMap,
    names: impl IntoIterator<Item = &'a HeaderName>,
) {
    for name in names {
        for value in headers.get_all(name) {
            digester.field(name).field(value);
        }
    }
    digester.field("");
}

fn add_body(digester: &mut Digester, headers: &HeaderMap, body: &[u8]) {
    let media_type = if body.is_empty() { String::new() } else { headers::media_type(headers) };
    let is_json = media_type.ends_with("/json") || media_type.ends_with("+json");
    if let Some(value) = is_json.then(|| json::parse(body)).flatten() {
        let mut canonical =
            Canonical { digester: digester.field("json"), bytes: Vec::with_capacity(body.len().min(CHUNK)) };
        canonical.add(value, DEEPEST_BY_VALUE);
        canonical.flush();
    } else if let Some(boundary) = media_type.starts_with("multipart/").then(|| boundary(headers)).flatten() {
        // A client draws a new boundary for each try.
        let (delimiter, mut from) = (format!("--{boundary}"), 0);
        digester.field("multipart");
        for at in memchr::memmem::find_iter(body, &delimiter) {
            digester.field(&body[from..at]);
            from = at + delimiter.len();
        }
        digester.field(&body[from..]);
    } else {
        digester.field("bytes").field(body);
    }
}

fn boundary(headers: &HeaderMap) -> Option<&str> {
    let mut parameters =
        headers.get(CONTENT_TYPE)?.to_str().ok()?.split(';').filter_map(|part| part.trim().split_once('='));
    parameters.find(|(name, _)| name.eq_ignore_ascii_case("boundary")).map(|(_, value)| value.trim_matches('"'))
}

/// JSON in one spelling. It is digested in chunks, since a digest costs most for each piece that it is given.
struct Canonical<'a> {
    digester: &'a mut Digester,
    bytes: Vec<u8>,
}

impl Canonical<'_> {
    /// No UTF-8 text holds the byte that ends a token.
    fn token(&mut self, kind: u8, text: &str) {
        self.bytes.push(kind);
        self.bytes.extend_from_slice(text.as_bytes());
        self.bytes.push(0xff);
        if self.bytes.len() >= CHUNK {
            self.flush();
        }
    }

    fn flush(&mut self) {
        self.digester.field(&self.bytes);
        self.bytes.clear();
    }

    fn add(&mut self, value: &RawValue, depth: usize) {
        let text = value.get();
        let by_value = match text.as_bytes().first() {
            Some(b'[') if depth > 0 => {
                self.token(b'[', "");
                json::for_each_child(value, |_, item| self.add(item, depth - 1)).map(|()| self.token(b']', ""))
            }
            Some(b'{') if depth > 0 => {
                let mut members = Vec::new();
                json::for_each_child(value, |name, member| members.push((name.unwrap_or_default(), member))).map(|()| {
                    // The sort is stable, so the order of a repeated name still counts.
                    members.sort_by(|a, b| a.0.cmp(&b.0));
                    self.token(b'{', "");
                    for (name, member) in members {
                        self.token(b':', &name);
                        self.add(member, depth - 1);
                    }
                    self.token(b'}', "");
                })
            }
            Some(b'"') => json::scalar_text(value).map(|string| self.token(b'"', &string)),
            Some(b'-' | b'0'..=b'9') => json::canonical_number(text).map(|number| self.token(b'#', &number)),
            _ => None,
        };
        if by_value.is_none() {
            self.token(b'=', text);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn digest(content_type: &str, body: &str) -> Digest {
        let headers = HeaderMap::from_iter([(CONTENT_TYPE, content_type.parse().unwrap())]);
        fingerprint(
            &Outbound { method: http::Method::POST, target: "/a".into(), headers, body: body.to_owned().into() },
            |_| false,
        )
    }

    #[test]
    fn json_is_compared_by_value_and_exactly() {
        for (one, other, is_same) in [
            (r#"{"a":1,"b":[true,null]}"#, " {\n\"b\": [ true, null ], \"a\": 1 } ", true),
            (r#"{"\u00e9":"\u00e9\/"}"#, r#"{"é":"é/"}"#, true),
            ("[100, 1.50, -0.0]", "[1e2, 15E-1, 0]", true),
            ("[1,2]", "[2,1]", false),
            ("[[1],2]", "[[1,2]]", false),
            ("[1]", r#"["1"]"#, false),
            ("[9007199254740993]", "[9007199254740992]", false),
            ("[0.10000000000000000001]", "[0.1]", false),
            ("[1e99999999999]", "[1e99999999998]", false),
            (r#"{"a":1,"a":2}"#, r#"{"a":2,"a":1}"#, false),
            (r#"["\ud800"]"#, r#"["\ud801"]"#, false),
            ("{broken", "{ broken", false),
        ] {
            assert_eq!(
                digest("application/json", one) == digest("application/problem+json; v=1", other),
                is_same,
                "{one}"
            );
        }
        assert_ne!(digest("text/plain", "[1]"), digest("text/plain", "[ 1]"));
    }

    #[test]
    fn deep_json_neither_overflows_nor_merges() {
        let nested = |core| format!("{}{core}{}", "[".repeat(100_000), "]".repeat(100_000));
        assert_ne!(digest("application/json", &nested(1)), digest("application/json", &nested(2)));
    }

    #[test]
    fn a_multipart_body_is_compared_without_its_boundary() {
        let form = |boundary: &str, value: &str| {
            let body =
                format!("--{boundary}\r\nContent-Disposition: form-data; name=a\r\n\r\n{value}\r\n--{boundary}--\r\n");
            digest(&format!("multipart/form-data; Boundary=\"{boundary}\""), &body)
        };
        assert_eq!(form("one", "1"), form("another", "1"));
        assert_ne!(form("one", "1"), form("one", "2"));
    }
}
