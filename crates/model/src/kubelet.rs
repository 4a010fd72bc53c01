//! What the kubelet would start with: flags beat drop-ins, and drop-ins beat the config file.

mod fields;

use kubeplumb_catalog::Component;

use crate::document::Document;
use crate::files::{Files, join};
use crate::launch::Launch;
use crate::sources::{self, Discarded, Source};
use crate::systemd::Service;

#[derive(Debug, Clone)]
pub struct Kubelet {
    pub launch: Launch,
    pub discarded: Vec<Discarded>,
    /// `--config`, if it can be read.
    pub config: Option<Document>,
    /// The `.conf` files below `--config-dir`, in the order in which they apply.
    pub drop_ins: Vec<Document>,
    /// The other files there.
    pub skipped: Vec<String>,
}

const MAX_DEPTH: usize = 8;

impl Kubelet {
    /// `None` if there is no `kubelet.service`, or it is masked.
    pub fn on_disk(files: &dyn Files) -> Option<Self> {
        Some(Self::of_service(files, &Service::load(files, "kubelet.service")?, None))
    }

    /// Takes the unit to run the kubelet, even through a program that it does not know.
    pub fn of_service(files: &dyn Files, service: &Service, minor: Option<u32>) -> Self {
        let launch = service.launch_as(Component::Kubelet, minor);
        Self { discarded: sources::discarded_flags(service, &launch), ..Self::of_launch(files, launch) }
    }

    pub fn of_launch(files: &dyn Files, launch: Launch) -> Self {
        let path = |flag| launch.line.given(flag).map(|flag| join("/", &flag.value));
        let config = path("config").and_then(|path| Document::load(files, &path));
        let mut found = Vec::new();
        if let Some(folder) = path("config-dir") {
            walk(files, &folder, MAX_DEPTH, &mut found);
        }
        let (drop_ins, skipped): (Vec<_>, _) = found.into_iter().partition(|path| path.ends_with(".conf"));
        let drop_ins = drop_ins.iter().filter_map(|path| Document::load(files, path)).collect();
        Self { launch, discarded: Vec::new(), config, drop_ins, skipped }
    }

    /// `name` has no dashes in front.
    pub fn flag_sources(&self, name: &str) -> Vec<Source> {
        sources::flag_sources(&self.launch, &self.discarded, name)
    }

    /// The config file and the drop-ins, weakest first.
    pub fn documents(&self) -> impl DoubleEndedIterator<Item = &Document> {
        self.config.iter().chain(&self.drop_ins)
    }

    /// A configuration file by itself is judged as if there were no flags.
    pub fn has_known_defaults(&self) -> bool {
        self.is_fully_known() || self.config.is_some() && self.launch.line.flags.is_empty()
    }

    /// Whether every flag and file that it reads is known, so that a field which none sets has its default.
    pub fn is_fully_known(&self) -> bool {
        let has_config = self.launch.line.given("config").is_none() || self.config.is_some();
        self.launch.complete && has_config && self.documents().all(|document| document.error.is_none())
    }
}

/// As Go's `WalkDir` does: by name, into subfolders but not through links to them.
fn walk(files: &dyn Files, folder: &str, depth: usize, found: &mut Vec<String>) {
    for path in files.list(folder).unwrap_or_default() {
        if !files.is_folder(&path) {
            found.push(path);
        } else if depth > 0 && files.link_target(&path).is_none() {
            walk(files, &path, depth - 1, found);
        }
    }
}
