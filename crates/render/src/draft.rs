//! A bundle while it is being rendered.

use std::collections::BTreeSet;

use kubeplumb_protocol::{Bundle, Content, Disruption, File, Probe, Reader, Secrets, Setting, sha256};
use serde_json::{Map, Value};

use crate::Rendered;

pub const HEADER: &str = "# Written by kubeplumb from the cluster's spec. An edit here is reported as drift.\n";

pub struct Draft {
    pub bundle: Bundle,
    pub secrets: Secrets,
}

impl Draft {
    pub fn new(group: &str) -> Self {
        Self { bundle: Bundle { group: group.to_owned(), ..Bundle::default() }, secrets: Secrets::default() }
    }

    pub fn generate(&mut self, path: &str, text: &str, reader: Option<Reader>) {
        let content = Content::Text(format!("{HEADER}{text}"));
        self.bundle.files.insert(path.to_owned(), File { content, mode: 0o644, readers: reader.into_iter().collect() });
    }

    pub fn declare(&mut self, name: impl Into<String>, declared: impl Into<Value>, probe: Probe) -> &mut Setting {
        let setting = Setting {
            declared: declared.into(),
            probe,
            file: None,
            readers: BTreeSet::new(),
            disruption: Disruption::None,
        };
        self.bundle.settings.entry(name.into()).insert_entry(setting).into_mut()
    }

    /// Declares a setting that `reader` takes from `file` when it starts.
    pub fn declare_in(
        &mut self,
        (file, reader): (&str, &Reader),
        name: String,
        declared: Value,
        probe: Probe,
    ) -> &mut Setting {
        self.note_files_named_by(&declared, reader);
        let setting = self.declare(name, declared, probe);
        setting.file = Some(file.to_owned());
        setting.readers.insert(reader.clone());
        setting
    }

    /// A program that is given a file's path reads that file.
    fn note_files_named_by(&mut self, value: &Value, reader: &Reader) {
        match value {
            Value::String(path) => {
                if let Some(file) = self.bundle.files.get_mut(path) {
                    file.readers.insert(reader.clone());
                }
            }
            Value::Array(items) => items.iter().for_each(|item| self.note_files_named_by(item, reader)),
            _ => {}
        }
    }

    pub fn finish(mut self) -> Rendered {
        for setting in self.bundle.settings.values_mut() {
            if let Probe::File { path } = &setting.probe {
                setting.readers.clone_from(&self.bundle.files[path].readers);
            }
        }
        Rendered { bundle: self.bundle, secrets: self.secrets }
    }
}

/// Every value that is not a map, with the keys that lead to it.
pub fn leaves(map: &Map<String, Value>) -> Vec<(Vec<String>, &Value)> {
    let mut found = Vec::new();
    for (key, value) in map {
        match value {
            Value::Object(inner) => found.extend(leaves(inner).into_iter().map(|(mut path, leaf)| {
                path.insert(0, key.clone());
                (path, leaf)
            })),
            _ => found.push((vec![key.clone()], value)),
        }
    }
    found
}

/// Changes when the secret does, and tells nothing of it.
pub fn secret_version(content: &Content) -> String {
    format!("{:.8}", sha256(serde_json::to_string(content).expect("a digest is a string")))
}

/// One occurrence of a flag is its value; several are a list.
pub fn flag_value(occurrences: &[String]) -> Value {
    match occurrences {
        [only] => only.as_str().into(),
        several => several.into(),
    }
}
