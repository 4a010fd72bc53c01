//! The cluster spec.
//!
//! Each section describes its keys once, as a `Shape`, from which both the checks and the JSON
//! Schema follow. What passes becomes a tree of `Item`s, `defaults` is merged into each group,
//! and each section then reads its part and applies the rules that span several keys.

mod cloud;
mod end_of_life;
mod findings;
mod formats;
mod mask;
mod named_file;
mod placeholder;
mod recognise;
mod resolved;
mod sections;
mod shape;
mod ssh_address;
mod target;
mod tree;

use std::fs;
use std::io::{self, Read};
use std::path::Path;

use kubeplumb_syntax::{Diagnostic, Location, Severity, yaml};

pub use cloud::*;
pub use end_of_life::end_of_life_warning;
pub use named_file::read_named_file;
pub use placeholder::PLACEHOLDER;
pub use recognise::looks_like_spec;
pub use resolved::*;
pub use sections::control_plane::verify_kubelets;
pub use sections::hosts::is_node_name;
pub use sections::kubelet::allowed as own_kubelet_values;
pub use ssh_address::SshAddress;
pub use target::{OLDEST_MANAGED_MINOR, etcd_minor_for};

use crate::findings::Findings;
use crate::sections::cluster;
use crate::target::Target;

#[derive(Debug, Clone, PartialEq)]
pub struct Checked {
    /// `None` if any finding is an error.
    pub spec: Option<Spec>,
    /// In file order, with secrets masked.
    pub findings: Vec<Diagnostic>,
}

/// Fails only if the spec itself cannot be read.
pub fn load(path: &Path) -> io::Result<Checked> {
    let file = path.display().to_string();
    let bytes = read_up_to(path, yaml::MAX_BYTES)?;
    let absolute = std::path::absolute(path)?;
    let folder = absolute.parent().unwrap_or(&absolute);
    Ok(match str::from_utf8(&bytes) {
        Err(error) if bytes.len() <= yaml::MAX_BYTES => {
            let line = bytes[..error.valid_up_to()].split(|&byte| byte == b'\n').count();
            let at = Location::line(file, line);
            let error = Diagnostic::error("yaml-syntax", at, "the file is not UTF-8 text", "save it as UTF-8");
            Checked { spec: None, findings: vec![error] }
        }
        _ => parse(&file, &String::from_utf8_lossy(&bytes), folder),
    })
}

/// `file` is the name that findings give, and `folder` is where the spec's relative paths start.
pub fn parse(file: &str, text: &str, folder: &Path) -> Checked {
    let mut findings = Findings::default();
    let folder = std::path::absolute(folder).unwrap_or_else(|_| folder.to_owned());
    let spec = match yaml::parse(file, text) {
        Ok(documents) => only_document(file, documents, &mut findings)
            .filter(|document| !placeholder::report(document, "", &mut findings))
            .and_then(|document| cluster::read(&document, &folder, &mut findings)),
        Err(error) => {
            findings.push(*error);
            None
        }
    };
    let findings = findings.quoting(text);
    Checked { spec: spec.filter(|_| findings.iter().all(|finding| finding.severity != Severity::Error)), findings }
}

/// The JSON Schema of a spec, with the names of every Kubernetes version that has a catalog.
pub fn schema() -> serde_json::Value {
    shape::schema(&cluster::shape(Target::AnyKnown))
}

/// For each provider, the commented `cluster.yaml` that `init` writes.
pub const STARTERS: [(&str, &str); 5] = [
    ("local", include_str!("starters/local.yaml")),
    ("ssh", include_str!("starters/ssh.yaml")),
    ("openstack", include_str!("starters/openstack.yaml")),
    ("aws", include_str!("starters/aws.yaml")),
    ("gce", include_str!("starters/gce.yaml")),
];

fn only_document(file: &str, documents: Vec<yaml::Node>, findings: &mut Findings) -> Option<yaml::Node> {
    let mut documents = documents.into_iter().filter(|document| !document.is_null());
    let first = documents.next();
    if first.is_none() {
        findings.error("missing-key", &Location::line(file, 1), "the file is empty", "`kubeplumb init` writes a spec");
    }
    if let Some(second) = documents.next() {
        let help = "remove the `---` before this line, or give each cluster its own file";
        findings.error("several-documents", &second.at, "a spec is one YAML document, and this is a second", help);
    }
    first
}

/// Gives one byte more than `limit` for a file that is past it.
fn read_up_to(path: &Path, limit: usize) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    fs::File::open(path)?.take(limit as u64 + 1).read_to_end(&mut bytes)?;
    Ok(bytes)
}
