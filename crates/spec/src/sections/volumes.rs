//! A static pod's extra mounts.

use super::groups::Origins;
use crate::Volume;
use crate::findings::{Findings, Problem};
use crate::formats::{Format, NODE_PATH, is_dns_label};
use crate::shape::{Record, Shape};
use crate::tree::Item;

/// Each name with its mount path.
const KUBEADM_VOLUMES: [(&str, &str); 12] = [
    ("ca-certs", "/etc/ssl/certs"),
    ("etc-ca-certificates", "/etc/ca-certificates"),
    ("etc-pki-ca-trust", "/etc/pki/ca-trust"),
    ("etc-pki-tls-certs", "/etc/pki/tls/certs"),
    ("etcd-certs", "/etc/kubernetes/pki/etcd"),
    ("etcd-data", "/var/lib/etcd"),
    ("flexvolume-dir", "/usr/libexec/kubernetes/kubelet-plugins/volume/exec"),
    ("k8s-certs", "/etc/kubernetes/pki"),
    ("kubeconfig", "/etc/kubernetes/controller-manager.conf"),
    ("kubeconfig", "/etc/kubernetes/scheduler.conf"),
    ("usr-local-share-ca-certificates", "/usr/local/share/ca-certificates"),
    ("usr-share-ca-certificates", "/usr/share/ca-certificates"),
];
const PATH_TYPES: [&str; 7] =
    ["DirectoryOrCreate", "Directory", "FileOrCreate", "File", "Socket", "CharDevice", "BlockDevice"];

const VOLUME_NAME: Format = Format::new("a name of lower-case letters, digits and inner dashes", "data", is_dns_label)
    .vetted(|name| {
        let taken = name.starts_with("kubeplumb-") || KUBEADM_VOLUMES.iter().any(|(taken, _)| *taken == name);
        taken.then(|| Problem::new("owned-setting", "is a name that kubeadm or kubeplumb owns", "choose another name"))
    });

pub fn shape() -> Shape {
    let volume = Record::new("a key of a volume")
        .required("name", Shape::Text(&VOLUME_NAME), "The volume's name.")
        .required("hostPath", Shape::Text(&NODE_PATH), "The path on the node.")
        .described("mountPath", Shape::Text(&NODE_PATH), "The path in the pod. The same by default.")
        .described("readOnly", Shape::Bool, "Off by default.")
        .described("pathType", Shape::Choice(&PATH_TYPES), "What must be at hostPath.");
    Shape::list(volume.into())
}

pub fn read(list: Option<&Item>, prefix: &str, origins: &mut Origins, findings: &mut Findings) -> Vec<Volume> {
    let mut volumes: Vec<Volume> = Vec::new();
    for item in list.into_iter().flat_map(Item::items) {
        let Some(volume) = volume(item) else { continue };
        let name = format!("{prefix}.{}", volume.name);
        let mut mounted =
            volumes.iter().map(|other| other.mount_path.as_str()).chain(KUBEADM_VOLUMES.iter().map(|(_, path)| *path));
        if origins.insert(name.clone(), item.origin()).is_some() {
            findings.refuse(&name, &item.at, Problem::new("duplicate-key", "is listed twice", "rename one"));
        } else if mounted.any(|path| path == volume.mount_path) {
            let cause = format!("mounts at {}, as an earlier volume or one of kubeadm's does", volume.mount_path);
            findings.refuse(&name, &item.at, Problem::new("conflict", cause, "choose another `mountPath`"));
        }
        volumes.push(volume);
    }
    volumes
}

fn volume(item: &Item) -> Option<Volume> {
    let path = |key| item.text_of(key).map(|path| format!("/{}", path.trim_matches('/')));
    Some(Volume {
        name: item.text_of("name")?.to_owned(),
        host_path: path("hostPath")?,
        mount_path: path("mountPath").or_else(|| path("hostPath"))?,
        read_only: item.bool_of("readOnly").unwrap_or(false),
        path_type: item.text_of("pathType").map(str::to_owned),
    })
}
