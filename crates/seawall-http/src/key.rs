//! Finds a request's idempotency key.

use std::borrow::Cow;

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
    let (name, values) = match place {
        KeyPlace::Header(name) if request.headers.contains_key(name) => return key_in_header(&request.headers, name),
        KeyPlace::Header(_) => return key_in_header(&request.headers, &IDEMPOTENCY_KEY),
        KeyPlace::Json(pointer) => (pointer, in_json(&message, pointer)),
        KeyPlace::Form(field) => (field, in_form(&message, field)),
    };
    let refuse = |why: &str| Failure::invalid(format!("{name} in the body is wrong: {why}"));
    match &values.map_err(refuse)?[..] {
        [] => Ok(None),
        [key, others @ ..] if others.iter().all(|other| other == key) => {
            Key::new(key).map(|key| Some(key.fixed())).map_err(|failure| refuse(failure.message()))
        }
        _ => Err(refuse("it is given more than once, with different values")),
    }
}

type Values<'a> = Result<Vec<Cow<'a, str>>, &'static str>;

fn in_json<'a>(message: &'a Message<'_>, pointer: &str) -> Values<'a> {
    let values = message.body().and_then(json::parse).map(|root| json::all_at(root, pointer)).unwrap_or_default();
    // 100.0 and 1e2 may be one key to the dependency, and would be two here.
    let is_inexact =
        |text: &str| !text.starts_with('"') && json::canonical_number(text).is_some() && text.contains(['.', 'e', 'E']);
    match values.iter().any(|value| is_inexact(value.get())) {
        true => Err("a number must be whole, with no point or exponent"),
        false => Ok(values.into_iter().filter_map(json::scalar_text).collect()),
    }
}

fn in_form<'a>(message: &'a Message<'_>, field: &str) -> Values<'a> {
    let pairs = form_urlencoded::parse(message.body().unwrap_or_default()).filter(|(name, _)| name == field);
    pairs
        .map(|(_, value)| if value.contains(char::REPLACEMENT_CHARACTER) { Err("it is not UTF-8") } else { Ok(value) })
        .collect()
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
