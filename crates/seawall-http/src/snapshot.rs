//! Requests and answers as the ledger stores them: a first line, header lines, an empty line and the body.

use bytes::Bytes;
use http::header::{CONTENT_ENCODING, CONTENT_LENGTH};
use http::{HeaderMap, HeaderName, HeaderValue};

use crate::headers::is_credential;
use crate::{Outbound, Response};

fn encode(first_line: &str, headers: &HeaderMap, keep: impl Fn(&HeaderName) -> bool, body: &[u8]) -> Bytes {
    let mut parts = vec![first_line.as_bytes()];
    for (name, value) in headers.iter().filter(|(name, _)| keep(name)) {
        parts.extend([b"\n", name.as_str().as_bytes(), b":", value.as_bytes()]);
    }
    parts.extend([b"\n\n", body]);
    parts.concat().into()
}

fn decode(stored: &Bytes) -> Option<(&str, HeaderMap, Bytes)> {
    let end = memchr::memmem::find(stored, b"\n\n")?;
    let mut lines = stored[..end].split(|&byte| byte == b'\n');
    let first_line = str::from_utf8(lines.next()?).ok()?;
    let header = |line: &[u8]| {
        let (name, value) = line.split_at(memchr::memchr(b':', line)?);
        Some((HeaderName::from_bytes(name).ok()?, HeaderValue::from_bytes(&value[1..]).ok()?))
    };
    Some((first_line, lines.map(header).collect::<Option<_>>()?, stored.slice(end + 2..)))
}

/// An answer without its cookies and other credentials. With no `body`, the headers that describe one go too.
pub(crate) fn encode_answer(answer: &Response, body: Option<&[u8]>) -> Bytes {
    let keep = |name: &HeaderName| {
        !is_credential(name) && (body.is_some() || ![CONTENT_LENGTH, CONTENT_ENCODING].contains(name))
    };
    encode(answer.status().as_str(), answer.headers(), keep, body.unwrap_or_default())
}

pub(crate) fn decode_answer(stored: &Bytes) -> Option<Response> {
    let (status, headers, body) = decode(stored)?;
    let mut answer = Response::new(body.into());
    (*answer.status_mut(), *answer.headers_mut()) = (status.parse().ok()?, headers);
    Some(answer)
}

pub(crate) fn encode_request(request: &Outbound, keep: impl Fn(&HeaderName) -> bool) -> Bytes {
    encode(&format!("{} {}", request.method, request.target), &request.headers, keep, &request.body)
}

pub(crate) fn decode_request(stored: &Bytes) -> Option<Outbound> {
    let (first_line, headers, body) = decode(stored)?;
    let (method, target) = first_line.split_once(' ')?;
    Some(Outbound { method: method.parse().ok()?, target: target.to_owned(), headers, body })
}
