//! `machine.dataFolders`: where a machine keeps the data of the kubelet, containerd and etcd.

use std::collections::BTreeMap;
use std::path::Path;

use super::groups::{Origins, texts};
use crate::CONTROL_PLANE_GROUP;
use crate::findings::{Findings, Problem};
use crate::formats::{Format, made_of, node_path};
use crate::shape::{Record, Shape};
use crate::tree::Item;

const KEY: &str = "machine.dataFolders";
const USUAL: [&str; 4] = ["/var/lib/containerd", "/var/lib/etcd", "/var/lib/kubelet", "/var/lib/kubeplumb"];
const OF_THE_SYSTEM: [&str; 9] = ["/bin", "/boot", "/dev", "/etc", "/proc", "/run", "/sys", "/tmp", "/usr"];

const FOLDER: Format = Format::new("an absolute path of letters, digits, `.`, `_` and `-`", "/data/folder", |text| {
    node_path(text).is_none() && made_of(text, "/._-")
})
.vetted(|text| {
    let other = USUAL.iter().chain(&OF_THE_SYSTEM).find(|other| nest(text, other))?;
    Some(Problem::new("invalid-path", format!("overlaps {other}"), "name a folder of its own, such as /data/etcd"))
});

pub fn shape() -> Record {
    Record::new("a key of `machine.dataFolders`")
        .described("kubelet", Shape::Text(&FOLDER), "It is mounted at /var/lib/kubelet.")
        .described("containerd", Shape::Text(&FOLDER), "It is mounted at /var/lib/containerd.")
        .described("etcd", Shape::Text(&FOLDER), "It is mounted at /var/lib/etcd.")
}

pub fn read(name: &str, group: &Item, origins: &mut Origins, findings: &mut Findings) -> BTreeMap<String, String> {
    let written = group.find(&["machine", "dataFolders"]);
    let folders = texts(written, KEY, origins);
    let has_quotas = group.find(&["machine", "dataVolume"]).or(group.get("emptyDirQuota")).is_some();
    for (program, folder) in &folders {
        let earlier = folders.iter().find(|(other, path)| *other < program && nest(folder, path));
        let (cause, help) = match (&**program, earlier) {
            (_, Some((other, _))) => (format!("overlaps the folder of {other}"), "give each a folder of its own"),
            ("etcd", _) if name != CONTROL_PLANE_GROUP => {
                ("is only for the control plane".into(), "move it under `controlPlane`")
            }
            ("kubelet", _) if has_quotas => {
                ("cannot go with `machine.dataVolume` or `emptyDirQuota`".into(), "keep only `machine.dataVolume`")
            }
            _ => continue,
        };
        let setting = format!("{KEY}.{program}");
        findings.refuse(&setting, &origins[&setting].at, Problem::new("conflict", cause, help));
    }
    folders
}

fn nest(a: &str, b: &str) -> bool {
    Path::new(a).starts_with(b) || Path::new(b).starts_with(a)
}
