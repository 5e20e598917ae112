//! The text of a lookup, with places for facts about the write.

/// A fact about a write that a lookup may use.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Placeholder {
    /// `{key}`: the idempotency key that the dependency got.
    Key,
    /// `{id}`: a parameter of the operation's `match`.
    Parameter(String),
    /// `{/orderId}`: a JSON pointer into the write's body.
    Pointer(String),
}

impl Placeholder {
    /// What stands between the braces.
    pub fn name(&self) -> &str {
        match self {
            Self::Key => "key",
            Self::Parameter(name) | Self::Pointer(name) => name,
        }
    }
}

/// How a fact is made safe for the text around it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Escape {
    /// For a path, a query or a form.
    Url,
    /// For a JSON string.
    Json,
    /// For XML text or attributes.
    Xml,
}

/// Text with placeholders.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Template {
    /// Each placeholder, after the text that leads up to it.
    pub parts: Vec<(String, Placeholder)>,
    /// The text after the last one.
    pub tail: String,
    /// How facts are escaped.
    pub escape: Escape,
}

impl Template {
    /// Braces that hold no known name stay as they are, since JSON and GraphQL are full of them.
    pub(crate) fn parse(text: &str, parameters: &[&str], escape: Escape) -> Self {
        let mut pieces = text.split('{');
        let mut template = Self { parts: Vec::new(), tail: pieces.next().unwrap_or_default().to_owned(), escape };
        for piece in pieces {
            let found = piece.split_once('}').and_then(|(name, after)| match name {
                "key" => Some((Placeholder::Key, after)),
                _ if name.starts_with('/') => Some((Placeholder::Pointer(name.to_owned()), after)),
                _ => parameters.contains(&name).then(|| (Placeholder::Parameter(name.to_owned()), after)),
            });
            match found {
                Some((placeholder, after)) => {
                    template.parts.push((std::mem::replace(&mut template.tail, after.to_owned()), placeholder));
                }
                None => template.tail.extend(["{", piece]),
            }
        }
        template
    }

    /// The facts that it needs.
    pub fn placeholders(&self) -> impl Iterator<Item = &Placeholder> {
        self.parts.iter().map(|(_, placeholder)| placeholder)
    }

    /// Its own text, with `filler` for every fact.
    pub(crate) fn sample(&self, filler: &str) -> String {
        self.parts.iter().flat_map(|(text, _)| [text.as_str(), filler]).chain([self.tail.as_str()]).collect()
    }
}
