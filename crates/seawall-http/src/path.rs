//! Normalizes paths, so that what is matched is what is sent, and nothing reaches outside a dependency's URL.

use std::borrow::Cow;

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_decode, percent_decode_str, utf8_percent_encode};
use seawall::Failure;

/// Layers of percent-encoding that are looked through, since some servers decode more than once.
const DECODINGS: usize = 3;
pub(crate) const RESERVED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_').remove(b'~');

/// A path in which each of these stays one segment.
pub fn of_segments(segments: &[&str]) -> Result<String, Failure> {
    if segments.iter().any(|&segment| matches!(segment, "" | "." | "..")) {
        return Err(Failure::invalid("a name or an id is empty, or is nothing but dots"));
    }
    Ok(segments.iter().flat_map(|segment| ["/"].into_iter().chain(utf8_percent_encode(segment, RESERVED))).collect())
}

fn is_unreserved(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || matches!(byte, b'-' | b'.' | b'_' | b'~')
}

/// Decodes the escapes that stand for ordinary characters, as RFC 3986 says makes no difference.
fn decode_unreserved(segment: &str) -> String {
    let mut pieces = segment.split('%');
    let mut decoded = pieces.next().unwrap_or_default().to_owned();
    for piece in pieces {
        let digits = piece.get(..2).filter(|digits| digits.bytes().all(|byte| byte.is_ascii_hexdigit()));
        match digits.and_then(|digits| u8::from_str_radix(digits, 16).ok()).filter(|&byte| is_unreserved(byte)) {
            Some(byte) => {
                decoded.push(byte.into());
                decoded.push_str(&piece[2..]);
            }
            None => decoded.extend(["%", piece]),
        }
    }
    decoded
}

/// Whether some server could take this one segment for a step upwards: `..%2f`, `..\`, or Tomcat's `..;`.
fn hides_a_step_up(segment: &str) -> bool {
    let decoded = (0..DECODINGS).fold(segment.as_bytes().to_vec(), |bytes, _| percent_decode(&bytes).collect());
    let mut parts = decoded.split(|byte| matches!(byte, b'/' | b'\\'));
    parts.any(|part| part.split(|byte| matches!(byte, b';' | 0)).next().is_some_and(|name| name.trim_ascii() == b".."))
}

/// Resolves `.` and `..`, merges slashes and decodes needless escapes. `path` is empty or begins with a slash.
pub fn normalize(path: &str) -> Result<Cow<'_, str>, Failure> {
    let is_plain = !path.contains(['%', '\\']) && !path.contains("//") && !path.contains("/.");
    if is_plain {
        return Ok(path.into());
    }
    let outside = || Failure::invalid("the path leads outside the dependency's url");
    let (mut kept, mut ends_in_slash) = (Vec::new(), false);
    for segment in path.split('/').skip(1).map(decode_unreserved) {
        ends_in_slash = matches!(segment.as_str(), "" | "." | "..");
        match segment.as_str() {
            "" | "." => {}
            ".." => drop(kept.pop().ok_or_else(outside)?),
            _ if hides_a_step_up(&segment) => return Err(outside()),
            _ => kept.push(segment),
        }
    }
    let tail = if ends_in_slash { "/" } else { "" };
    Ok(kept.iter().flat_map(|segment| ["/", segment]).chain([tail]).collect::<String>().into())
}

/// Splits `/DEPENDENCY/PATH` into the dependency's name and the rest.
pub fn split_dependency(path: &str) -> (Cow<'_, str>, &str) {
    let whole = path.trim_start_matches('/');
    let (name, rest) = whole.split_at(whole.find('/').unwrap_or(whole.len()));
    (percent_decode_str(name).decode_utf8_lossy(), rest)
}

/// The parts of a normalized path as a `match` sees them: decoded, and without `;parameters`.
pub(crate) fn segments(path: &str) -> impl Iterator<Item = Cow<'_, str>> + Clone {
    let names = path.split('/').filter_map(|segment| segment.split(';').next()).filter(|name| !name.is_empty());
    names.map(|name| percent_decode_str(name).decode_utf8_lossy())
}

/// The same parts, with `None` for each of which [`segments`] loses something.
pub(crate) fn exact_segments(path: &str) -> impl Iterator<Item = Option<Cow<'_, str>>> {
    let parts = path.split('/').filter(|part| !part.is_empty() && !part.starts_with(';'));
    parts.map(|part| percent_decode_str(part).decode_utf8().ok().filter(|_| !part.contains(';')))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn equal_paths_become_one() {
        for (given, normal) in [
            ("", ""),
            ("/a/b/", "/a/b/"),
            ("//a/./b//", "/a/b/"),
            ("/a/x/../b", "/a/b"),
            ("/a/x/%2e%2E/%62", "/a/b"),
            ("/a/..", "/"),
            ("/a%2Fb/caf%C3%A9/100%/%+1", "/a%2Fb/caf%C3%A9/100%/%+1"),
            ("/.well-known/a..b/...", "/.well-known/a..b/..."),
        ] {
            assert_eq!(normalize(given).unwrap(), normal, "{given}");
        }
    }

    #[test]
    fn no_spelling_of_a_step_up_gets_out() {
        for path in [
            "/..",
            "/a/../../b",
            "/%2e%2e/b",
            "/..%2fb",
            "/a%2F..%2F..",
            "/..%5cb",
            "/..\\b",
            "/..;/b",
            "/%252e%252e/b",
            "/%%32e%%32e/b",
        ] {
            assert!(normalize(path).is_err(), "{path}");
        }
    }
}
