//! Makes the paths that a static pod is told of visible inside it.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use kubeplumb_catalog::{PathUse, overlay};
use kubeplumb_protocol::{Bundle, Component, Probe, Reader, paths, sha256};
use kubeplumb_spec::{ComponentSettings, Volume};
use serde_json::{Value, json};

use crate::draft::Draft;
use crate::named_files::named_in;

pub const SYSTEM_CERTIFICATES: &str = "/etc/ssl/certs";

/// Returns the volumes that the pod needs besides kubeadm's.
pub fn render(draft: &mut Draft, component: Component, settings: &ComponentSettings) -> Vec<Volume> {
    let reader = Reader::StaticPod(component);
    let mut volumes = settings.volumes.clone();
    for volume in &volumes {
        declare(draft, component, volume);
    }

    // kubeadm mounts the folder that this flag names.
    let flags = settings.flags.iter().filter(|(flag, _)| *flag != "flex-volume-plugin-dir");
    let of_flags = flags.filter_map(|(flag, values)| Some((overlay::path_use(component, flag)?, values)));
    let mut named: Vec<_> =
        of_flags.flat_map(|(usage, values)| values.iter().map(move |it| (it.clone(), usage))).collect();
    let (mut needed, mut followed) = (BTreeMap::new(), BTreeSet::new());
    while let Some((path, usage)) = named.pop() {
        // /dev/stdout is the container's own.
        if !path.starts_with('/') || path.starts_with("/dev/") || !followed.insert(path.clone()) {
            continue;
        }
        let mounted_from = host_path(&settings.volumes, &path);
        if matches!(usage, PathUse::ReadsFile | PathUse::ReadsFolder) {
            let on_node = mounted_from.as_deref().unwrap_or(&path);
            note_reader(draft, on_node, &reader);
            let content = draft.bundle.files.get(on_node).and_then(|file| draft.secrets.bytes(&file.content));
            let is_declared = |inside: &str| {
                draft.bundle.files.contains_key(host_path(&settings.volumes, inside).as_deref().unwrap_or(inside))
            };
            named.extend(content.into_iter().flat_map(|content| named_in(&path, content, is_declared)));
        }
        if mounted_from.is_none() {
            let folder = Path::new(&path).parent().and_then(Path::to_str).unwrap_or(&path);
            needed.insert(if usage == PathUse::WritesFile { folder } else { &path }.to_owned(), usage);
        }
    }
    // Go reads the system's certificates once.
    if kubeadm_mounts(component, SYSTEM_CERTIFICATES) {
        note_reader(draft, SYSTEM_CERTIFICATES, &reader);
    }
    for (path, file) in &draft.bundle.files {
        let mut sources = volumes.iter().map(|volume| &volume.host_path).chain(needed.keys());
        if file.readers.contains(&reader) && !sources.any(|source| Path::new(path).starts_with(source)) {
            needed.insert(path.clone(), PathUse::ReadsFile);
        }
    }

    let needed = needed.into_iter().filter(|(path, _)| !kubeadm_mounts(component, path));
    volumes.extend(needed.map(|(path, usage)| Volume {
        name: format!("kubeplumb-{:.10}", sha256(&path)),
        read_only: matches!(usage, PathUse::ReadsFile | PathUse::ReadsFolder),
        path_type: Some(if usage == PathUse::ReadsFile { "File" } else { "DirectoryOrCreate" }.into()),
        mount_path: path.clone(),
        host_path: path,
    }));
    volumes
}

fn declare(draft: &mut Draft, component: Component, volume: &Volume) {
    let Volume { name, host_path, mount_path, read_only, .. } = volume.clone();
    let reader = Reader::StaticPod(component);
    // Whatever the pod can see, it may have read.
    note_reader(draft, &host_path, &reader);
    let access = if read_only { "read-only" } else { "writable" };
    let declared = format!("{host_path} at {mount_path}, {access}").into();
    let probe = Probe::Mount { component, host_path, mount_path, read_only };
    draft.declare_in(
        (&paths::manifest(component), &reader),
        format!("{}.volumes.{name}", component.key()),
        declared,
        probe,
    );
}

/// Only for the spec's own files: a volume may hold those that kubeplumb generates for other readers.
fn note_reader(draft: &mut Draft, file_or_folder: &str, reader: &Reader) {
    let Bundle { files, settings, .. } = &mut draft.bundle;
    let is_declared = |path: &str| path == file_or_folder || settings.contains_key(&format!("files.{path}"));
    for (_, file) in
        files.iter_mut().filter(|(path, _)| Path::new(path).starts_with(file_or_folder) && is_declared(path))
    {
        file.readers.insert(reader.clone());
    }
}

/// Where a path in the container is on the node, if one of `volumes` holds it.
fn host_path(volumes: &[Volume], inside: &str) -> Option<String> {
    let holders = volumes.iter().filter(|volume| Path::new(inside).starts_with(&volume.mount_path));
    let innermost = holders.max_by_key(|volume| volume.mount_path.len())?;
    Some(inside.replacen(innermost.mount_path.trim_end_matches('/'), innermost.host_path.trim_end_matches('/'), 1))
}

fn kubeadm_mounts(component: Component, path: &str) -> bool {
    let folders: &[&str] = match component {
        Component::Scheduler => &[],
        Component::Etcd => &["/etc/kubernetes/pki/etcd", "/var/lib/etcd"],
        _ => &[paths::PKI, SYSTEM_CERTIFICATES],
    };
    let kubeconfig = format!("/etc/kubernetes/{}.conf", component.program().trim_start_matches("kube-"));
    path == kubeconfig || folders.iter().any(|folder| Path::new(path).starts_with(folder))
}

/// A strategic merge patch.
pub fn pod_patch(component: Component, volumes: &[Volume]) -> Value {
    let source = |it: &Volume| json!({"name": it.name, "hostPath": {"path": it.host_path, "type": it.path_type.as_deref().unwrap_or_default()}});
    let mount = |it: &Volume| json!({"name": it.name, "mountPath": it.mount_path, "readOnly": it.read_only});
    json!({"spec": {
        "volumes": volumes.iter().map(source).collect::<Value>(),
        "containers": [{"name": component.program(), "volumeMounts": volumes.iter().map(mount).collect::<Value>()}],
    }})
}

pub fn kubeadm_volume(volume: &Volume) -> Value {
    json!({
        "name": volume.name,
        "hostPath": volume.host_path,
        "mountPath": volume.mount_path,
        "readOnly": volume.read_only,
        "pathType": volume.path_type.as_deref().unwrap_or_default(),
    })
}
