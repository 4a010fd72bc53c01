//! A generated table: one JSON line for each run of versions in which an entry stayed the same.

use std::collections::BTreeMap;
use std::ops::RangeInclusive;
use std::sync::OnceLock;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

/// A name, the first and last minor version that this row covers, and the entry.
#[derive(Debug, Serialize, Deserialize)]
pub struct Row<T>(pub String, pub u32, pub u32, pub T);

pub struct Table<T> {
    text: &'static str,
    rows: OnceLock<Vec<Row<T>>>,
}

impl<T: DeserializeOwned + Clone> Table<T> {
    pub const fn new(text: &'static str) -> Self {
        Self { text, rows: OnceLock::new() }
    }

    fn rows(&self) -> &[Row<T>] {
        let parse = |line| serde_json::from_str(line).expect("generated rows are valid");
        self.rows.get_or_init(|| self.text.lines().map(parse).collect())
    }

    pub fn at(&self, minor: u32) -> BTreeMap<String, T> {
        let covering = self.rows().iter().filter(|Row(_, first, last, _)| (*first..=*last).contains(&minor));
        covering.map(|Row(name, _, _, entry)| (name.clone(), entry.clone())).collect()
    }

    /// The runs of versions that have `name`, oldest first.
    pub fn runs(&self, name: &str) -> Vec<RangeInclusive<u32>> {
        self.rows().iter().filter(|row| row.0 == name).map(|&Row(_, first, last, _)| first..=last).collect()
    }
}
