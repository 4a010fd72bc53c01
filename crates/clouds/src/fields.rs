//! Reading a cloud's answers, in which whatever is empty may be left out.

use serde_json::Value;

pub trait Fields {
    fn text(&self, key: &str) -> &str;
    fn list(&self, key: &str) -> &[Value];

    /// XML has only text, and Google writes 64-bit numbers as text.
    fn number<T: std::str::FromStr>(&self, key: &str) -> Option<T>;

    fn texts(&self, key: &str) -> impl Iterator<Item = &str> {
        self.list(key).iter().filter_map(Value::as_str)
    }
}

impl Fields for Value {
    fn text(&self, key: &str) -> &str {
        self[key].as_str().unwrap_or_default()
    }

    fn list(&self, key: &str) -> &[Value] {
        self[key].as_array().map_or(&[], Vec::as_slice)
    }

    fn number<T: std::str::FromStr>(&self, key: &str) -> Option<T> {
        match &self[key] {
            Value::String(text) => text.parse().ok(),
            other => other.to_string().parse().ok(),
        }
    }
}
