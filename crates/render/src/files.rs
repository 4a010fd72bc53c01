use kubeplumb_protocol::{Content, File, Probe, Reader, sha256};
use kubeplumb_spec::{FileSource, Group, Restart};
use kubeplumb_syntax::Diagnostic;

use crate::Facts;
use crate::draft::{Draft, secret_version};
use crate::mounts::SYSTEM_CERTIFICATES;

pub fn render(draft: &mut Draft, group: &Group, facts: &Facts) -> Vec<Diagnostic> {
    let mut errors = Vec::new();
    for (path, file) in &group.files {
        let name = format!("files.{path}");
        let (content, summary) = match &file.source {
            FileSource::Bytes(bytes) => {
                (Content::from(bytes.clone()), format!("{} bytes, sha256 {:.12}", bytes.len(), sha256(bytes)))
            }
            secret => match (facts.read_secret)(secret) {
                Ok(bytes) => {
                    let content = draft.secrets.add(facts.salt, &group.name, path, &bytes);
                    let version = secret_version(&content);
                    (content, format!("secret, version {version}"))
                }
                Err(cause) => {
                    errors.push(Diagnostic::error(
                        "secret-unreadable",
                        group.origins[&name].at.clone(),
                        format!("the secret for {path} cannot be read: {cause}"),
                        "make it available to this command, or correct `secretFrom`",
                    ));
                    continue;
                }
            },
        };
        let readers = file.restart.iter().map(|restart| match restart {
            Restart::Component(component) => Reader::of_component(*component),
            Restart::Unit(unit) => Reader::of_unit(unit),
        });
        let readers = readers.chain(evident_reader(path));
        draft.bundle.files.insert(path.clone(), File { content, mode: file.mode, readers: readers.collect() });
        let declared = format!("{summary}, mode {:04o}", file.mode);
        draft.declare(name, declared, Probe::File { path: path.clone() }).file = Some(path.clone());
    }
    errors
}

/// A file that the kubelet or containerd starts from is proved by their restart, whether or not the spec says so.
fn evident_reader(path: &str) -> Option<Reader> {
    let folder = path.rsplit_once('/')?.0;
    match (path, folder.rsplit_once("/systemd/system/").map(|(_, drop_ins)| drop_ins)) {
        ("/etc/default/kubelet" | "/etc/sysconfig/kubelet", _) | (_, Some("kubelet.service.d")) => {
            Some(Reader::Kubelet)
        }
        (_, Some("containerd.service.d")) => Some(Reader::Containerd),
        _ if [SYSTEM_CERTIFICATES, "/etc/containerd/conf.d"].contains(&folder) => Some(Reader::Containerd),
        _ => None,
    }
}
