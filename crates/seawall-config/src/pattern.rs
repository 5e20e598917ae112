//! The path of a `match`.

use std::fmt;

use percent_encoding::percent_decode_str;

/// One part of a path, between two slashes.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Segment {
    /// Exactly this text, after percent-decoding.
    Literal(String),
    /// `{name}`, perhaps with text around it, as in `{id}:capture`.
    Parameter {
        /// What must stand before it.
        prefix: String,
        /// Its name.
        name: String,
        /// What must stand after it.
        suffix: String,
    },
    /// `{*name}` or `*`: all that is left, or nothing.
    Rest(String),
}

/// A path with parameters, such as `/customers/{id}/methods`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct PathPattern(pub Vec<Segment>);

fn decoded(text: &str) -> String {
    percent_decode_str(text).decode_utf8_lossy().into_owned()
}

impl Segment {
    fn parse(text: &str) -> Result<Self, &'static str> {
        if matches!(text, "*" | "**") {
            return Ok(Self::Rest(String::new()));
        }
        let Some((prefix, rest)) = text.split_once('{') else {
            return match text {
                "." | ".." => Err("a path here has no . or .."),
                _ if text.starts_with(':') => Err("a parameter is written {id}, not :id"),
                _ if text.contains(['}', '*']) => Err("a stray } or *"),
                _ => Ok(Self::Literal(decoded(text))),
            };
        };
        let (name, suffix) = rest.split_once('}').ok_or("a { is not closed")?;
        match name.strip_prefix('*') {
            _ if name.is_empty() || name.contains('{') || suffix.contains(['{', '}']) => {
                Err("each part of a path takes one named {parameter} at most")
            }
            Some(name) if prefix.is_empty() && suffix.is_empty() => Ok(Self::Rest(name.to_owned())),
            Some(_) => Err("{*rest} stands alone between its slashes"),
            None => Ok(Self::Parameter { prefix: decoded(prefix), name: name.to_owned(), suffix: decoded(suffix) }),
        }
    }

    /// The name of its parameter, if it has one.
    pub fn name(&self) -> Option<&str> {
        match self {
            Self::Literal(_) => None,
            Self::Parameter { name, .. } | Self::Rest(name) => Some(name),
        }
    }
}

impl fmt::Display for PathPattern {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.0.is_empty() {
            return f.write_str("/");
        }
        self.0.iter().try_for_each(|segment| match segment {
            Segment::Literal(text) => write!(f, "/{text}"),
            Segment::Parameter { prefix, name, suffix } => write!(f, "/{prefix}{{{name}}}{suffix}"),
            Segment::Rest(_) => f.write_str("/*"),
        })
    }
}

impl PathPattern {
    pub(crate) fn parse(path: &str) -> Result<Self, &'static str> {
        if path.contains(['?', '#']) {
            return Err("a query takes no part in matching");
        }
        let parts = path.strip_prefix('/').ok_or("the path must begin with a slash")?.split('/');
        let segments: Vec<_> = parts.filter(|part| !part.is_empty()).map(Segment::parse).collect::<Result<_, _>>()?;
        if segments.iter().rev().skip(1).any(|segment| matches!(segment, Segment::Rest(_))) {
            return Err("* can only stand at the end; use {name} for one part");
        }
        Ok(Self(segments))
    }

    /// The pattern without its parameters' names. Two of one shape match the same paths.
    pub(crate) fn shape(&self) -> Vec<String> {
        let shape = |segment: &Segment| match segment {
            Segment::Literal(text) => format!("={text}"),
            Segment::Parameter { prefix, suffix, .. } => format!("~{prefix}/{suffix}"),
            Segment::Rest(_) => "*".to_owned(),
        };
        self.0.iter().map(shape).collect()
    }
}
