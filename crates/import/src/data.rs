//! A value of the input, and where each part of it was written.

pub mod literal;

use std::fmt;
use std::sync::Arc;

use kubeplumb_syntax::Location;
use serde_json::Value;

/// Identifies one value of the input.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct Origin {
    pub file: Arc<str>,
    pub line: usize,
    /// Which of a list of Magnum's objects it is in. They may share a line and their names.
    pub object: usize,
    /// As in `openshift_node_groups[0].labels`.
    pub name: Arc<str>,
}

impl Origin {
    pub fn new(at: &Location, name: &str) -> Self {
        Self { file: at.file.as_str().into(), line: at.line, object: 0, name: name.into() }
    }

    /// For what the old tool did when nothing was set. It has no line.
    pub fn default_of(name: &str) -> Self {
        Self { file: "".into(), line: 0, object: 0, name: name.into() }
    }

    pub fn is_default(&self) -> bool {
        self.line == 0
    }

    pub fn at(&self) -> Location {
        Location::line(&*self.file, self.line)
    }

    pub fn key(&self, key: &str) -> Self {
        // A key is repeated in the name of everything under it.
        let key = &key[..key.floor_char_boundary(128)];
        let name = if self.name.is_empty() { key.into() } else { format!("{}.{key}", self.name).into() };
        Self { name, ..self.clone() }
    }

    pub fn item(&self, index: usize) -> Self {
        Self { name: format!("{}[{index}]", self.name).into(), ..self.clone() }
    }

    pub fn variable(&self) -> &str {
        self.name.split(['.', '[']).next().unwrap_or_default()
    }
}

impl fmt::Display for Origin {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "`{}`", self.name)
    }
}

#[derive(Debug, Clone, PartialEq)]
pub struct Data {
    pub kind: Kind,
    pub origin: Origin,
}

#[derive(Debug, Clone, PartialEq)]
pub enum Kind {
    Null,
    Bool(bool),
    Int(i64),
    Float(f64),
    Text(String),
    /// Text under `!unsafe`, which is no template.
    Verbatim(String),
    List(Vec<Data>),
    Map(Vec<(String, Data)>),
    Unknown(Unknown),
}

/// Why a value cannot be had.
#[derive(Debug, Clone, PartialEq)]
pub enum Unknown {
    Secret,
    Encrypted,
    Lookup,
    Fact(String),
    Undefined(String),
    /// As in `<REPLACE WITH YOUR DOMAIN>`.
    Unfilled,
    Unevaluable(String),
}

impl fmt::Display for Unknown {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Secret => f.write_str("holds a secret, which is never copied"),
            Self::Encrypted => f.write_str("is encrypted with ansible-vault"),
            Self::Lookup => f.write_str("comes from a lookup, which is never run"),
            Self::Fact(name) => write!(f, "is computed from the machine fact `{name}`"),
            Self::Undefined(name) => write!(f, "refers to `{name}`, which is not defined"),
            Self::Unfilled => f.write_str("is made of a sample's `<...>` or `${...}` text"),
            Self::Unevaluable(cause) => write!(f, "cannot be evaluated ({cause})"),
        }
    }
}

impl Kind {
    /// As in Python, a repeated key keeps its first place and its last value.
    pub fn map(entries: impl IntoIterator<Item = (String, Data)>) -> Self {
        let mut places = std::collections::HashMap::new();
        let mut unique: Vec<(String, Data)> = Vec::new();
        for (key, value) in entries {
            match *places.entry(key.clone()).or_insert(unique.len()) {
                place if place < unique.len() => unique[place].1 = value,
                _ => unique.push((key, value)),
            }
        }
        Self::Map(unique)
    }
}

impl Data {
    pub fn new(kind: Kind, origin: &Origin) -> Self {
        Self { kind, origin: origin.clone() }
    }

    pub fn of_text(text: impl Into<String>, origin: &Origin) -> Self {
        Self::new(Kind::Text(text.into()), origin)
    }

    pub fn entries(&self) -> &[(String, Data)] {
        if let Kind::Map(entries) = &self.kind { entries } else { &[] }
    }

    /// A key that has a value.
    pub fn get(&self, key: &str) -> Option<&Data> {
        self.entries().iter().find(|(name, value)| name == key && !value.is_empty()).map(|(_, value)| value)
    }

    /// A list's items, or a lone value as a list of one.
    pub fn items(&self) -> &[Data] {
        match &self.kind {
            Kind::List(items) => items,
            Kind::Null => &[],
            _ => std::slice::from_ref(self),
        }
    }

    pub fn children(&self) -> impl Iterator<Item = &Data> {
        let items = if let Kind::List(items) = &self.kind { &items[..] } else { &[] };
        items.iter().chain(self.entries().iter().map(|(_, value)| value))
    }

    pub fn is_map(&self) -> bool {
        matches!(self.kind, Kind::Map(_))
    }

    pub fn is_empty(&self) -> bool {
        match &self.kind {
            Kind::Null => true,
            Kind::Text(text) => text.is_empty(),
            Kind::List(_) | Kind::Map(_) => self.children().next().is_none(),
            _ => false,
        }
    }

    /// Any scalar.
    pub fn text(&self) -> Option<String> {
        match &self.kind {
            Kind::Text(text) | Kind::Verbatim(text) => Some(text.clone()),
            Kind::Bool(_) | Kind::Int(_) | Kind::Float(_) => Some(self.to_json().to_string()),
            _ => None,
        }
    }

    pub fn is_on(&self) -> Option<bool> {
        match &*self.text()?.to_lowercase() {
            "true" | "yes" | "on" | "1" => Some(true),
            "false" | "no" | "off" | "0" => Some(false),
            _ => None,
        }
    }

    pub fn count(&self) -> Option<u32> {
        self.text()?.trim().trim_end_matches(".0").parse().ok()
    }

    /// Text that spells a list or a map, in Python or JSON, as that list or map.
    pub fn structured(self) -> Self {
        let Kind::Text(text) = &self.kind else { return self };
        let spelt = text.trim_start().starts_with(['[', '{']).then(|| literal::python_or_json(text, &self.origin));
        spelt.flatten().unwrap_or(self)
    }

    /// Names it and its parts from `origin`. Each keeps its line.
    pub fn renamed(self, origin: Origin) -> Self {
        let kind = match self.kind {
            Kind::List(items) => {
                Kind::List(items.into_iter().zip(0..).map(|(it, index)| it.renamed(origin.item(index))).collect())
            }
            Kind::Map(entries) => {
                Kind::Map(entries.into_iter().map(|(key, it)| (key.clone(), it.renamed(origin.key(&key)))).collect())
            }
            scalar => scalar,
        };
        Self { kind, origin: Origin { name: origin.name, object: origin.object, ..self.origin } }
    }

    /// Roughly how many bytes a copy takes.
    pub fn weight(&self) -> usize {
        let own = if let Kind::Text(text) | Kind::Verbatim(text) = &self.kind { text.len() } else { 0 };
        let keys: usize = self.entries().iter().map(|(key, _)| key.len()).sum();
        size_of::<Self>() + own + keys + self.children().map(Self::weight).sum::<usize>()
    }

    /// What is unknown is null.
    pub fn to_json(&self) -> Value {
        match &self.kind {
            Kind::Null | Kind::Unknown(_) => Value::Null,
            Kind::Bool(on) => (*on).into(),
            Kind::Int(number) => (*number).into(),
            Kind::Float(number) => (*number).into(),
            Kind::Text(text) | Kind::Verbatim(text) => text.as_str().into(),
            Kind::List(items) => items.iter().map(Self::to_json).collect(),
            Kind::Map(entries) => entries.iter().map(|(key, value)| (key.clone(), value.to_json())).collect(),
        }
    }
}

/// A value, or what the old tool took in its absence.
pub fn or_default(found: Option<Data>, name: &str, default: &str) -> Data {
    found.unwrap_or_else(|| Data::of_text(default, &Origin::default_of(name)).structured())
}
