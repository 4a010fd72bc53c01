//! A YAML, JSON or TOML file, of which a program reads the first document.

use kubeplumb_syntax::yaml::{self, Node};
use kubeplumb_syntax::{Diagnostic, Location, toml};

use crate::Files;

#[derive(Debug, Clone)]
pub struct Document {
    pub path: String,
    /// `None` if the file is empty or invalid.
    pub root: Option<Node>,
    /// The documents after the first.
    pub later: Vec<Node>,
    pub error: Option<Box<Diagnostic>>,
}

impl Document {
    /// `None` if the file cannot be read.
    pub fn load(files: &dyn Files, path: &str) -> Option<Self> {
        Some(Self::new(path, yaml::parse(path, &files.read(path).ok()?)))
    }

    pub fn load_toml(files: &dyn Files, path: &str) -> Option<Self> {
        Some(Self::new(path, toml::parse(path, &files.read(path).ok()?).map(|root| vec![root])))
    }

    pub fn new(path: &str, parsed: Result<Vec<Node>, Box<Diagnostic>>) -> Self {
        let error = parsed.as_ref().err().cloned();
        let mut documents = parsed.into_iter().flatten().filter(|document| !document.is_null());
        Self { path: path.to_owned(), root: documents.next(), later: documents.collect(), error }
    }

    pub fn get(&self, path: &[&str]) -> Option<&Node> {
        descend(self.root.as_ref()?, path)
    }

    pub fn text(&self, path: &[&str]) -> Option<&str> {
        self.get(path)?.as_str()
    }

    pub fn entries(&self, path: &[&str]) -> &[yaml::Entry] {
        self.get(path).map(Node::entries).unwrap_or_default()
    }

    pub fn items(&self, path: &[&str]) -> &[Node] {
        self.get(path).map(Node::items).unwrap_or_default()
    }

    pub fn start(&self) -> Location {
        Location::line(&self.path, self.root.as_ref().map_or(1, |root| root.at.line))
    }
}

pub fn descend<'a>(node: &'a Node, path: &[&str]) -> Option<&'a Node> {
    path.iter().try_fold(node, |node, key| node.get(key))
}

/// The items of the list at a path; none if it is anything else.
pub fn items<'a>(node: &'a Node, path: &[&str]) -> &'a [Node] {
    descend(node, path).map(Node::items).unwrap_or_default()
}

/// A list's items, or any other value as a list of one.
pub fn one_or_many(node: &Node) -> &[Node] {
    match &node.value {
        yaml::Value::List(items) => items,
        _ if node.is_null() => &[],
        _ => std::slice::from_ref(node),
    }
}

/// Each value below a map that is not itself a map, with the keys that lead to it.
pub fn leaves(node: &Node) -> Vec<(Vec<&str>, &yaml::Entry)> {
    let mut found = Vec::new();
    for entry in node.entries() {
        match entry.value.value {
            yaml::Value::Map(_) => {
                let below = leaves(&entry.value).into_iter();
                found.extend(below.map(|(path, leaf)| ([&[&*entry.key], &path[..]].concat(), leaf)));
            }
            _ => found.push((vec![&*entry.key], entry)),
        }
    }
    found
}

/// Most of Go's decoders match keys in any case.
pub fn entry_in_any_case<'a>(table: &'a Node, path: &[&str]) -> Option<&'a yaml::Entry> {
    let (key, rest) = path.split_first()?;
    let entry = table.entries().iter().find(|entry| entry.key.eq_ignore_ascii_case(key))?;
    if rest.is_empty() { Some(entry) } else { entry_in_any_case(&entry.value, rest) }
}
