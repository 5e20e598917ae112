//! Finds a request's idempotency key.

use http::{HeaderMap, HeaderName};
use seawall::Failure;
use seawall::write::Key;
use seawall_config::KeyPlace;

use crate::headers::IDEMPOTENCY_KEY;
use crate::message::Message;
use crate::{Outbound, json};

/// The key in the header `name`, which may be bare or a quoted string.
pub fn key_in_header(headers: &HeaderMap, name: &HeaderName) -> Result<Option<Key>, Failure> {
    let refuse = |why: &str| Failure::invalid(format!("the {name} header is wrong: {why}"));
    let mut values = headers.get_all(name).into_iter();
    let Some(value) = values.next() else { return Ok(None) };
    if values.any(|other| other != value) {
        return Err(refuse("it is given more than once, with different values"));
    }
    let text = str::from_utf8(value.as_bytes()).map_err(|_| refuse("it is not UTF-8"))?;
    let key = match text.strip_prefix('"') {
        Some(quoted) => {
            Key::new(&unquote(quoted).ok_or_else(|| refuse("its quotes or escapes are broken"))?).map(Key::quoted)
        }
        None => Key::new(text),
    };
    key.map(Some).map_err(|failure| refuse(failure.message()))
}

/// Reads what follows the opening quote of a structured string (RFC 9651, section 3.3.3).
fn unquote(quoted: &str) -> Option<String> {
    let (mut letters, mut text) = (quoted.chars(), String::new());
    loop {
        match letters.next()? {
            '"' => return letters.next().is_none().then_some(text),
            '\\' => text.push(letters.next().filter(|escaped| matches!(escaped, '"' | '\\'))?),
            letter => text.push(letter),
        }
    }
}

pub(crate) fn key_of(request: &Outbound, place: &KeyPlace) -> Result<Option<Key>, Failure> {
    let message = Message::request(&request.headers, &request.body);
    let (name, text) = match place {
        KeyPlace::Header(name) if request.headers.contains_key(name) => return key_in_header(&request.headers, name),
        KeyPlace::Header(_) => return key_in_header(&request.headers, &IDEMPOTENCY_KEY),
        KeyPlace::Json(pointer) => (pointer, message.json_at(pointer).and_then(json::scalar_text)),
        KeyPlace::Form(field) => {
            let mut values =
                form_urlencoded::parse(message.body().unwrap_or_default()).filter(|(name, _)| name == field);
            let first = values.next().map(|(_, value)| value);
            if values.any(|(_, other)| Some(other) != first) {
                return Err(Failure::invalid(format!("the form gives {field} more than once, with different values")));
            }
            (field, first)
        }
    };
    let key = text.map(|text| Key::new(&text).map(Key::fixed)).transpose();
    key.map_err(|failure| Failure::invalid(format!("{name} in the body is wrong: {}", failure.message())))
}

/// Where a caller is to put the key, in words.
pub(crate) fn describe(place: &KeyPlace) -> String {
    match place {
        KeyPlace::Header(name) if name == IDEMPOTENCY_KEY => "an Idempotency-Key header".to_owned(),
        KeyPlace::Header(name) => format!("a {name} header"),
        KeyPlace::Json(pointer) => format!("a key at {pointer} in its JSON body"),
        KeyPlace::Form(field) => format!("a key in the form field {field}"),
    }
}
