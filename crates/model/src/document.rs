//! A YAML or JSON file, of which a program reads the first document.

use kubeplumb_syntax::yaml::{self, Node};
use kubeplumb_syntax::{Diagnostic, Location};

use crate::Files;

#[derive(Debug, Clone)]
pub struct Document {
    pub path: String,
    /// `None` if the file is empty or invalid.
    pub root: Option<Node>,
    /// Where a second document starts.
    pub second: Option<Location>,
    pub error: Option<Box<Diagnostic>>,
}

impl Document {
    /// `None` if the file cannot be read.
    pub fn load(files: &dyn Files, path: &str) -> Option<Self> {
        let (documents, error) = match yaml::parse(path, &files.read(path).ok()?) {
            Ok(documents) => (documents, None),
            Err(error) => (Vec::new(), Some(error)),
        };
        let mut documents = documents.into_iter().filter(|document| !document.is_null());
        Some(Self {
            path: path.to_owned(),
            root: documents.next(),
            second: documents.next().map(|node| node.at),
            error,
        })
    }

    pub fn get(&self, path: &[&str]) -> Option<&Node> {
        descend(self.root.as_ref()?, path)
    }

    pub fn text(&self, path: &[&str]) -> Option<&str> {
        self.get(path)?.as_str()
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
