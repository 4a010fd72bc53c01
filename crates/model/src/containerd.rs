//! containerd's configuration, whose table names depend on its `version`.

use kubeplumb_syntax::yaml::{Entry, Node};

use crate::config::{Config, Format};
use crate::document::{Document, entry_in_any_case};
use crate::files::{Files, glob, join, parent};
use crate::shape::Family;

pub const DEFAULT_PATH: &str = "/etc/containerd/config.toml";
pub const CRI: &str = "io.containerd.grpc.v1.cri";
const MAX_FILES: usize = 64;

#[derive(Debug, Clone)]
pub struct Containerd {
    pub path: String,
    /// The main file and then its imports, in the order in which they apply. None if there is no main file.
    pub documents: Vec<Document>,
    /// The first import past the limit on their number. Neither it nor any later one is read.
    pub cut_at: Option<String>,
    /// Of the format, not of the program.
    pub version: i64,
    /// Of the installed program, where it is known.
    pub release: Option<[u32; 3]>,
    /// Known to be containerd 2 or later.
    pub modern: bool,
}

impl Containerd {
    pub fn load(files: &dyn Files, path: &str, release: Option<[u32; 3]>) -> Self {
        let mut paths = vec![path.to_owned()];
        let mut documents: Vec<Document> = Vec::new();
        for index in 0..MAX_FILES {
            let Some(next) = paths.get(index).cloned() else { break };
            let Some(document) = Document::load_toml(files, &next) else { continue };
            for pattern in document.items(&["imports"]).iter().filter_map(Node::as_str).take(MAX_FILES) {
                let found = glob(files, &join(parent(&next), pattern)).into_iter().take(MAX_FILES);
                paths.extend(found.filter(|path| !paths.contains(path)).collect::<Vec<_>>());
            }
            documents.push(document);
        }
        let version = documents.iter().find_map(stated_version).unwrap_or(1);
        let cut_at = paths.get(MAX_FILES).cloned();
        Self {
            path: path.to_owned(),
            documents,
            cut_at,
            version,
            release,
            modern: version >= 3 || release >= Some([2, 0, 0]),
        }
    }

    /// containerd 2 converts each file from its own version. Earlier ones read them all as one.
    pub fn version_of(&self, document: &Document) -> i64 {
        stated_version(document).filter(|_| self.modern).unwrap_or(self.version)
    }

    pub fn configs(&self, files: &dyn Files) -> Vec<Config> {
        let config =
            |document: Document, name: &str| Config::named(Format::Containerd, document, Family::Containerd, name);
        let own =
            self.documents.iter().map(|file| config(file.clone(), &self.version_of(file).clamp(1, 3).to_string()));
        let folders = self.hosts_folders().into_iter().flat_map(|folder| files.list(folder).unwrap_or_default());
        let hosts = folders.filter_map(|folder| Document::load_toml(files, &join(&folder, "hosts.toml")));
        own.chain(hosts.map(|document| config(document, "hosts"))).collect()
    }

    /// Where it looks for each registry's `hosts.toml`.
    pub fn hosts_folders(&self) -> Vec<&str> {
        match self.cri(&["registry", "config_path"]).and_then(|entry| entry.value.as_str()) {
            Some("") | None if self.modern => vec!["/etc/containerd/certs.d"],
            folders => folders.into_iter().flat_map(|list| list.split(':')).filter(|path| !path.is_empty()).collect(),
        }
    }

    /// The table that holds a CRI setting, given the setting's first key.
    pub fn cri_table(version: i64, key: &str) -> &'static str {
        match (version, key) {
            (..=1, _) => "cri",
            (2, _) => CRI,
            (_, "registry" | "use_local_image_pull" | "image_pull_progress_timeout") => "io.containerd.cri.v1.images",
            _ => "io.containerd.cri.v1.runtime",
        }
    }

    /// A setting of the CRI plugin. Before containerd 2, an import replaces a plugin's whole table.
    pub fn cri(&self, path: &[&str]) -> Option<&Entry> {
        let tables = self
            .documents
            .iter()
            .rev()
            .filter_map(|document| document.get(&["plugins", Self::cri_table(self.version_of(document), path[0])]));
        tables.take(if self.modern { MAX_FILES } else { 1 }).find_map(|table| entry_in_any_case(table, path))
    }

    pub fn default_runtime(&self) -> &str {
        self.cri(&["containerd", "default_runtime_name"]).and_then(|entry| entry.value.as_str()).unwrap_or("runc")
    }

    pub fn runtime_type(&self, runtime: &str) -> Option<&str> {
        self.cri(&["containerd", "runtimes", runtime, "runtime_type"])?.value.as_str()
    }

    /// Whether the default runtime is the one that containerd 1.3 replaced, which has other keys.
    pub fn has_legacy_runtime(&self) -> bool {
        let legacy =
            self.cri(&["containerd", "default_runtime", "runtime_type"]).and_then(|entry| entry.value.as_str());
        let kind = legacy.filter(|kind| !kind.is_empty()).or(self.runtime_type(self.default_runtime()));
        kind == Some("io.containerd.runtime.v1.linux")
    }

    /// The key that chooses the default runtime's cgroup driver.
    pub fn systemd_cgroup(&self) -> Option<&Entry> {
        if self.has_legacy_runtime() {
            return self.cri(&["systemd_cgroup"]);
        }
        self.cri(&["containerd", "runtimes", self.default_runtime(), "options", "SystemdCgroup"])
    }

    pub fn is_valid(&self) -> bool {
        self.documents.iter().all(|document| document.error.is_none())
    }
}

fn stated_version(document: &Document) -> Option<i64> {
    document.get(&["version"])?.as_i64()
}
