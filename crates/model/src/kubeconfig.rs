//! A kubeconfig, of which client-go uses what the current context names.

use kubeplumb_syntax::yaml::Node;

use crate::document::Document;

pub struct Kubeconfig(pub Document);

impl Kubeconfig {
    /// Empty where it is not set, which matches a context without a name.
    pub fn current(&self) -> &str {
        self.0.text(&["current-context"]).unwrap_or_default()
    }

    /// The name that the current context gives for `cluster` or `user`.
    pub fn chosen(&self, part: &str) -> Option<&str> {
        Some(self.named("context", self.current())?.get(part).and_then(Node::as_str).unwrap_or_default())
    }

    /// The settings of the current `cluster` or `user`.
    pub fn in_use(&self, part: &str) -> Option<&Node> {
        self.named(part, self.chosen(part)?)
    }

    /// Each `cluster`, `user` or `context`, with its name.
    pub fn all(&self, part: &str) -> Vec<(&str, &Node)> {
        let items = self.0.items(&[&format!("{part}s")]).iter();
        items
            .map(|it| (it.get("name").and_then(Node::as_str).unwrap_or_default(), it.get(part).unwrap_or(it)))
            .collect()
    }

    fn named(&self, part: &str, name: &str) -> Option<&Node> {
        self.all(part).into_iter().find(|(known, _)| *known == name).map(|(_, settings)| settings)
    }
}

/// PEM, or PEM in base64, where a path belongs.
pub fn is_embedded(path: &str) -> bool {
    path.starts_with("-----BEGIN") || path.starts_with("LS0tLS1")
}
