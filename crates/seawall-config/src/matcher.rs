//! A test of a request or an answer, as `when`, `answers`, `applied` and `notApplied` write it.

use std::ops::RangeInclusive;

use http::HeaderName;

/// All of its parts must hold. An empty part holds always.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Matcher {
    /// The status is in one of these.
    pub status: Vec<RangeInclusive<u16>>,
    /// Each header is one of its expected values.
    pub headers: Vec<(HeaderName, Vec<Expected>)>,
    /// What each JSON pointer leads to is one of its expected values.
    pub json: Vec<(String, Vec<Expected>)>,
    /// The body holds this text.
    pub contains: Option<String>,
}

/// What a header or a JSON value must be.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Expected {
    /// A string, number or boolean that is written like this.
    Text(String),
    /// JSON's `null`.
    Null,
    /// `[]`: a list with nothing in it.
    EmptyList,
    /// `{exists: true}`: anything but absent or `null`. Or, with `false`, just those.
    Exists(bool),
}

impl Matcher {
    /// Whether it needs the body.
    pub fn reads_body(&self) -> bool {
        !self.json.is_empty() || self.contains.is_some()
    }

    /// How many things it tests.
    pub fn conditions(&self) -> usize {
        usize::from(!self.status.is_empty())
            + self.headers.len()
            + self.json.len()
            + usize::from(self.contains.is_some())
    }
}
