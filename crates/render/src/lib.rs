//! Turns a spec into one bundle for each group. Does no I/O.
//!
//! Whatever writes a value into a file also declares, in the same place, who reads it and where
//! to read it back.

mod cloud;
mod cluster_wide;
mod containerd;
mod control_plane;
mod data_folders;
mod draft;
mod escape;
mod files;
mod kernel_modules;
mod kubelet;
mod mounts;
mod named_files;
mod node_object;
mod quota;
mod registries;
mod runtime;
mod sysctls;
mod version;
mod virtual_ip;

use std::collections::{BTreeMap, BTreeSet};

use kubeplumb_protocol::format::Document;
use kubeplumb_protocol::{Bundle, Content, File, Secrets, Setting};
use kubeplumb_spec::{CONTROL_PLANE_GROUP, FileSource, Group, Spec};
use kubeplumb_syntax::{Diagnostic, Location};
use serde_json::Value;

pub use cloud::{CloudFacts, platform};
pub use control_plane::{DefaultFlags, default_flags};
pub use draft::leaves;
pub use escape::yaml;
pub use runtime::RUNTIME_UNIT;
pub use version::at_version_of;

use crate::draft::Draft;

/// What rendering needs that the spec does not say.
pub struct Facts<'a> {
    /// In full, such as `1.34.3`.
    pub version: String,
    /// `host:port`.
    pub endpoint: String,
    pub node_network: Option<String>,
    pub image_repository: String,
    pub etcd_tag: Option<String>,
    pub containerd_base: Value,
    /// The provider's defaults, which the spec may override.
    pub controller_manager_flags: DefaultFlags,
    /// The images in the spec's archives, each with its archive's digest.
    pub images: BTreeMap<String, String>,
    pub cloud: Option<CloudFacts<'a>>,
    pub salt: &'a str,
    pub read_secret: &'a dyn Fn(&FileSource) -> Result<Vec<u8>, String>,
}

#[derive(Debug, Clone, PartialEq)]
pub struct Rendered {
    pub bundle: Bundle,
    pub secrets: Secrets,
}

impl Rendered {
    /// With `other`'s copy of the files that `is_chosen` picks in either, and of the settings that are in them.
    pub fn with_files_of(mut self, other: &Self, is_chosen: impl Fn(&str, &File) -> bool) -> Self {
        let files = self.bundle.files.iter().chain(&other.bundle.files);
        let paths =
            BTreeSet::from_iter(files.filter(|(path, file)| is_chosen(path, file)).map(|(path, _)| path.clone()));
        let is_in_them = |setting: &Setting| setting.file.as_ref().is_some_and(|path| paths.contains(path));
        self.bundle.files.retain(|path, _| !paths.contains(path));
        self.bundle.files.extend(other.bundle.files.clone().into_iter().filter(|(path, _)| paths.contains(path)));
        self.bundle.settings.retain(|_, setting| !is_in_them(setting));
        self.bundle.settings.extend(other.bundle.settings.clone().into_iter().filter(|(_, it)| is_in_them(it)));
        self.secrets.0.extend(other.secrets.0.clone());
        let is_used =
            |digest: &String| self.bundle.files.values().any(|it| it.content == Content::Secret(digest.clone()));
        self.secrets.0.retain(|digest, _| is_used(digest));
        self
    }
}

pub fn render(spec: &Spec, facts: &Facts) -> Result<BTreeMap<String, Rendered>, Vec<Diagnostic>> {
    let mut groups = BTreeMap::new();
    let mut errors: Vec<Diagnostic> = Vec::new();
    for group in &spec.groups {
        let mut draft = Draft::new(&group.name);
        // Files come first: the settings that name one add themselves to its readers.
        let mut found = files::render(&mut draft, group, facts);
        kubelet::render(&mut draft, group, spec);
        cloud::render(&mut draft, spec, facts);
        containerd::render(&mut draft, group, facts);
        found.extend(registries::render(&mut draft, group, facts));
        kernel_modules::render(&mut draft, group);
        sysctls::render(&mut draft, group, spec);
        data_folders::render(&mut draft, group);
        quota::render(&mut draft, group);
        runtime::render(&mut draft, group);
        node_object::render(&mut draft, group);
        cluster_wide::render(&mut draft, spec, facts);
        if group.name == CONTROL_PLANE_GROUP {
            control_plane::render(&mut draft, spec, facts);
            virtual_ip::render(&mut draft, spec);
        }
        named_files::follow_for_units(&mut draft);
        let rendered = draft.finish();
        found.extend(check_size(&rendered, group, spec).or_else(|| check_proof_size(&rendered.bundle, group, spec)));
        // An error under `defaults` turns up in every group.
        found.retain(|error| errors.iter().all(|seen| seen.at != error.at));
        errors.extend(found);
        groups.insert(group.name.clone(), rendered);
    }
    if errors.is_empty() { Ok(groups) } else { Err(errors) }
}

/// A node's proof lists every setting in one annotation, and Kubernetes allows an object 256 KiB of those.
fn check_proof_size(bundle: &Bundle, group: &Group, spec: &Spec) -> Option<Diagnostic> {
    const MAX_BYTES: usize = 200 << 10;
    const EVIDENCE_BYTES: usize = 160;
    let size = |name: &str| name.len() + 2 * bundle.settings[name].declared.to_string().len() + EVIDENCE_BYTES;
    if bundle.settings.keys().map(|name| size(name)).sum::<usize>() <= MAX_BYTES {
        return None;
    }
    let place = |name: &String| group.origins.get(name).map(|origin| &origin.at).or(spec.declared.get(name));
    let largest = bundle.settings.keys().filter(|name| place(name).is_some()).max_by_key(|name| size(name));
    Some(Diagnostic::error(
        "bundle-too-large",
        largest.and_then(place).map_or_else(|| Location::line("", 1), Clone::clone),
        format!("the settings of group `{}` are past the size limit of a node's proof (200 KiB)", group.name),
        "use fewer settings, and put long values in `files`",
    ))
}

fn check_size(Rendered { bundle, secrets }: &Rendered, group: &Group, spec: &Spec) -> Option<Diagnostic> {
    let secret_bytes: usize = secrets.0.values().map(|value| value.0.len()).sum();
    let bundle_bytes = bundle.encode().len();
    let (bytes, what, object) = if secret_bytes > bundle_bytes {
        (secret_bytes, "secret files", "Secret")
    } else {
        (bundle_bytes, "bundle", "ConfigMap")
    };
    if bytes <= Bundle::MAX_BYTES {
        return None;
    }
    let largest = bundle
        .files
        .iter()
        .filter(|(path, _)| group.files.contains_key(*path))
        .max_by_key(|(_, file)| secrets.bytes(&file.content).map(<[u8]>::len))
        .and_then(|(path, _)| group.origins.get(&format!("files.{path}")));
    let at = largest
        .or(group.origins.values().next())
        .map(|origin| &origin.at)
        .or(spec.declared.values().next())
        .map_or_else(|| Location::line("", 1), Clone::clone);
    Some(Diagnostic::error(
        "bundle-too-large",
        at,
        format!(
            "the {what} of group `{}` would take {bytes} bytes, past the size limit of a {object} (1 MiB)",
            group.name
        ),
        "shrink or remove the group's largest files; ship programs and data in an image",
    ))
}
