//! Reads parts of a JSON text without building it, so that no number loses a digit.

use std::borrow::Cow;
use std::fmt;
use std::iter::repeat_n;

use compact_str::ToCompactString;
use seawall::Text;
use serde::de::{MapAccess, SeqAccess, Visitor};
use serde::{Deserialize, Deserializer};
use serde_json::value::RawValue;

pub(crate) fn parse(bytes: &[u8]) -> Option<&RawValue> {
    serde_json::from_slice(bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(bytes)).ok()
}

struct Children<F>(F);

/// Borrowed, unless it has an escape.
#[derive(Deserialize)]
struct Name<'a>(#[serde(borrow)] Cow<'a, str>);

impl<'a, F: FnMut(Option<Cow<'a, str>>, &'a RawValue)> Visitor<'a> for Children<F> {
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
        while let Some((Name(name), value)) = members.next_entry()? {
            self.0(Some(name), value);
        }
        Ok(())
    }
}

/// Visits an object's members or an array's items in order. `None` for any other value.
pub(crate) fn for_each_child<'a>(
    value: &'a RawValue,
    visit: impl FnMut(Option<Cow<'a, str>>, &'a RawValue),
) -> Option<()> {
    serde_json::Deserializer::from_str(value.get()).deserialize_any(Children(visit)).ok()
}

/// Visits the children that one token of a pointer names. There are several if an object has a name twice.
fn for_each_named<'a>(parent: &'a RawValue, token: &str, mut visit: impl FnMut(&'a RawValue)) -> Option<()> {
    let (wanted_name, wanted_index) = (token.replace("~1", "/").replace("~0", "~"), token.parse().ok());
    let mut index = 0_usize;
    for_each_child(parent, |name, child| {
        if name.map_or(wanted_index == Some(index), |name| name == wanted_name) {
            visit(child);
        }
        index += 1;
    })
}

/// Follows a JSON pointer (RFC 6901). Of members with one name, the last counts.
pub(crate) fn at<'a>(root: &'a RawValue, pointer: &str) -> Option<&'a RawValue> {
    pointer.split('/').skip(1).try_fold(root, |parent, token| {
        let mut found = None;
        for_each_named(parent, token, |child| found = Some(child))?;
        found
    })
}

/// Every value that some reader could take the pointer to mean.
pub(crate) fn all_at<'a>(root: &'a RawValue, pointer: &str) -> Vec<&'a RawValue> {
    pointer.split('/').skip(1).fold(vec![root], |parents, token| {
        let mut found = Vec::new();
        for parent in parents {
            for_each_named(parent, token, |child| found.push(child));
        }
        found
    })
}

/// A string's content, or a number or boolean as it is written. `None` for anything else.
pub(crate) fn scalar_text(value: &RawValue) -> Option<Cow<'_, str>> {
    match value.get().as_bytes().first()? {
        b'"' => serde_json::from_str(value.get()).ok().map(|Name(text)| text),
        b'{' | b'[' | b'n' => None,
        _ => Some(value.get().into()),
    }
}

/// One spelling for each number, exactly: `1.50`, `15e-1` and `0.15E1` all give `15e-1`.
pub(crate) fn canonical_number(text: &str) -> Option<Text> {
    let (sign, unsigned) = text.strip_prefix('-').map_or(("", text), |digits| ("-", digits));
    let (mut canonical, mut exponent) = (Text::from(sign), 0);
    let (mut has_digit, mut is_fraction, mut zeros) = (false, false, 0);
    for (place, byte) in unsigned.bytes().enumerate() {
        match byte {
            b'.' if !is_fraction => is_fraction = true,
            b'e' | b'E' => {
                exponent += i64::from(unsigned[place + 1..].parse::<i32>().ok()?);
                break;
            }
            // Zeros are written only once a later digit shows that they neither lead nor trail.
            b'0' => zeros += usize::from(canonical.len() > sign.len()),
            b'1'..=b'9' => canonical.extend(repeat_n('0', std::mem::take(&mut zeros)).chain([char::from(byte)])),
            _ => return None,
        }
        has_digit |= byte != b'.';
        exponent -= i64::from(is_fraction && byte != b'.');
    }
    if canonical.len() == sign.len() {
        return has_digit.then(|| "0".into());
    }
    canonical.push('e');
    canonical.push_str(&(exponent + zeros as i64).to_compact_string());
    Some(canonical)
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_number_has_one_spelling() {
        for (spellings, canonical) in [
            (&["1.50", "15e-1", "0.15E1", "0.0015e+3"][..], Some("15e-1")),
            (&["-100200", "-1002.00e2"], Some("-1002e2")),
            (&["0", "-0.00", "0e9"], Some("0")),
            (&["", "-", ".", "1.2.3", "1e", "1x", "e5", "1e99999999999"], None),
        ] {
            spellings.iter().for_each(|text| assert_eq!(super::canonical_number(text).as_deref(), canonical, "{text}"));
        }
    }
}
