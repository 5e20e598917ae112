//! Finds the most specific `match` for a request.
//!
//! From left to right, plain text beats a parameter with text around it, which beats a bare parameter, which beats a
//! wildcard. On one path, a named method beats `*`, and then more `when` conditions beat fewer.

use std::borrow::Cow;
use std::cell::Cell;
use std::cmp::Reverse;

use foldhash::HashMap;
use http::Method;
use seawall_config::{PathPattern, Route, Segment};

use crate::message::Message;
use crate::path;

pub(crate) struct Router<T> {
    literals: HashMap<String, Router<T>>,
    parameters: Vec<(String, String, Router<T>)>,
    /// Routes that end here.
    exact: Vec<(Route, T)>,
    /// Routes that take whatever follows.
    rest: Vec<(Route, T)>,
}

impl<T> Default for Router<T> {
    fn default() -> Self {
        Self { literals: HashMap::default(), parameters: Vec::new(), exact: Vec::new(), rest: Vec::new() }
    }
}

fn between<'a>(segment: &'a str, prefix: &str, suffix: &str) -> Option<&'a str> {
    segment.strip_prefix(prefix)?.strip_suffix(suffix).filter(|value| !value.is_empty())
}

impl<T> Router<T> {
    pub fn add(&mut self, route: &Route, value: T) {
        let node = route.path.0.iter().fold(self, Self::child);
        let routes =
            if matches!(route.path.0.last(), Some(Segment::Rest(_))) { &mut node.rest } else { &mut node.exact };
        routes.push((route.clone(), value));
        routes.sort_by_key(|(route, _)| {
            (route.method.is_none(), route.method != Some(Method::HEAD), Reverse(route.when.conditions()))
        });
    }

    fn child(&mut self, segment: &Segment) -> &mut Self {
        match segment {
            Segment::Literal(text) => self.literals.entry(text.clone()).or_default(),
            Segment::Rest(_) => self,
            Segment::Parameter { prefix, suffix, .. } => {
                let known = self.parameters.iter().position(|(before, after, _)| (before, after) == (prefix, suffix));
                let index = known.unwrap_or_else(|| {
                    let text_length = prefix.len() + suffix.len();
                    let index =
                        self.parameters.partition_point(|(before, after, _)| before.len() + after.len() >= text_length);
                    self.parameters.insert(index, (prefix.clone(), suffix.clone(), Self::default()));
                    index
                });
                &mut self.parameters[index].2
            }
        }
    }

    /// The best route that the request fits. It is an error if that depends on a body which cannot be read.
    pub fn find(&self, method: &Method, path: &str, request: &Message<'_>) -> Option<Result<&T, &T>> {
        if self.literals.is_empty() && self.parameters.is_empty() && self.exact.is_empty() && self.rest.is_empty() {
            return None;
        }
        let fits = Cell::new(None);
        let (_, found) = self.descend(path::segments(path), &|route| {
            // Servers answer HEAD with their handler for GET.
            let takes_method =
                route.method.as_ref().is_none_or(|own| own == method || own == Method::GET && method == Method::HEAD);
            fits.set(if takes_method { request.fits(&route.when) } else { Some(false) });
            fits.get() != Some(false)
        })?;
        Some(fits.get().map_or(Err(found), |_| Ok(found)))
    }

    /// The recursion is no deeper than the longest pattern, however long the path.
    fn descend<'a>(
        &self,
        mut segments: impl Iterator<Item = Cow<'a, str>> + Clone,
        takes: &impl Fn(&Route) -> bool,
    ) -> Option<&(Route, T)> {
        let closer = match segments.next() {
            None => first_taker(&self.exact, takes),
            Some(segment) => {
                let fitting =
                    self.parameters.iter().filter(|(prefix, suffix, _)| between(&segment, prefix, suffix).is_some());
                let mut children =
                    self.literals.get(segment.as_ref()).into_iter().chain(fitting.map(|(_, _, child)| child));
                children.find_map(|child| child.descend(segments.clone(), takes))
            }
        };
        closer.or_else(|| first_taker(&self.rest, takes))
    }
}

fn first_taker<'a, T>(routes: &'a [(Route, T)], takes: &impl Fn(&Route) -> bool) -> Option<&'a (Route, T)> {
    routes.iter().find(|(route, _)| takes(route))
}

/// The decoded value of one parameter in a path that `pattern` matches. `None` if the dependency may read another: one that has a
/// `;` in it, bytes that are not UTF-8, or two kinds of slash.
pub(crate) fn parameter(pattern: &PathPattern, name: &str, path: &str) -> Option<String> {
    let index = pattern.0.iter().position(|segment| segment.name() == Some(name))?;
    let mut segments = path::exact_segments(path).skip(index);
    match &pattern.0[index] {
        Segment::Parameter { prefix, suffix, .. } => between(&segments.next()??, prefix, suffix).map(str::to_owned),
        _ => Some(segments.map(|part| part.filter(|part| !part.contains('/'))).collect::<Option<Vec<_>>>()?.join("/")),
    }
}
