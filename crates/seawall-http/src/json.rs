//! Reads parts of a JSON text without building it, so that no number loses a digit.

use std::borrow::Cow;
use std::fmt;

use serde::Deserializer;
use serde::de::{MapAccess, SeqAccess, Visitor};
use serde_json::value::RawValue;

pub(crate) fn parse(bytes: &[u8]) -> Option<&RawValue> {
    serde_json::from_slice(bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(bytes)).ok()
}

struct Children<F>(F);

impl<'a, F: FnMut(Option<String>, &'a RawValue)> Visitor<'a> for Children<F> {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("an object or an array")
    }

    fn visit_seq<A: SeqAccess<'a>>(mut self, mut items: A) -> Result<(), A::Error> {
        while let Some(item) = items.next_element()? {
            self.0(None, item);
        }
        Ok(())
    }

    fn visit_map<A: MapAccess<'a>>(mut self, mut members: A) -> Result<(), A::Error> {
        while let Some((name, value)) = members.next_entry()? {
            self.0(Some(name), value);
        }
        Ok(())
    }
}

/// Visits an object's members or an array's items in order. `None` for any other value.
pub(crate) fn for_each_child<'a>(value: &'a RawValue, visit: impl FnMut(Option<String>, &'a RawValue)) -> Option<()> {
    serde_json::Deserializer::from_str(value.get()).deserialize_any(Children(visit)).ok()
}

/// Follows a JSON pointer (RFC 6901).
pub(crate) fn at<'a>(root: &'a RawValue, pointer: &str) -> Option<&'a RawValue> {
    pointer.split('/').skip(1).try_fold(root, |value, token| {
        let (wanted_name, wanted_index) = (token.replace("~1", "/").replace("~0", "~"), token.parse().ok());
        let (mut found, mut index) = (None, 0_usize);
        for_each_child(value, |name, child| {
            if name.map_or(wanted_index == Some(index), |name| name == wanted_name) {
                found = Some(child);
            }
            index += 1;
        })?;
        found
    })
}

/// A string's content, or a number or boolean as it is written. `None` for anything else.
pub(crate) fn scalar_text(value: &RawValue) -> Option<Cow<'_, str>> {
    match value.get().as_bytes().first()? {
        b'"' => serde_json::from_str::<String>(value.get()).ok().map(Cow::Owned),
        b'{' | b'[' | b'n' => None,
        _ => Some(value.get().into()),
    }
}

/// One spelling for each number, exactly: `1.50`, `15e-1` and `0.15E1` all give `15e-1`.
pub(crate) fn canonical_number(text: &str) -> Option<String> {
    let (mantissa, exponent) = text.split_once(['e', 'E']).unwrap_or((text, "0"));
    let (sign, mantissa) = mantissa.strip_prefix('-').map_or(("", mantissa), |digits| ("-", digits));
    let (whole, fraction) = mantissa.split_once('.').unwrap_or((mantissa, ""));
    let digits = [whole, fraction].concat();
    if digits.is_empty() || !digits.bytes().all(|byte| byte.is_ascii_digit()) {
        return None;
    }
    let trimmed = digits.trim_end_matches('0');
    let exponent =
        i64::from(exponent.parse::<i32>().ok()?) + (digits.len() - trimmed.len()) as i64 - fraction.len() as i64;
    Some(match trimmed.trim_start_matches('0') {
        "" => "0".to_owned(),
        significant => format!("{sign}{significant}e{exponent}"),
    })
}
