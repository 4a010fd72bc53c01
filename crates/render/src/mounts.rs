//! Makes the paths that a static pod is told of visible inside it.

use std::collections::BTreeMap;
use std::path::Path;

use kubeplumb_bundle::{Component, Probe, Reader, paths, sha256};
use kubeplumb_catalog::{PathUse, overlay};
use kubeplumb_spec::{ComponentSettings, Volume};
use serde_json::{Value, json};

use crate::draft::Draft;

/// Returns the volumes that the pod needs besides kubeadm's.
pub fn render(draft: &mut Draft, component: Component, settings: &ComponentSettings) -> Vec<Volume> {
    let reader = Reader::StaticPod(component);
    let mut volumes = settings.volumes.clone();
    for volume in &volumes {
        declare(draft, component, volume);
    }

    let mut needed = BTreeMap::new();
    for (flag, value) in settings.flags.iter().flat_map(|(flag, values)| values.iter().map(move |value| (flag, value)))
    {
        let Some(usage) = overlay::path_use(component, flag).filter(|_| value.starts_with('/')) else { continue };
        let mounted_from = host_path(&settings.volumes, value);
        if matches!(usage, PathUse::ReadsFile | PathUse::ReadsFolder) {
            note_reader(draft, mounted_from.as_deref().unwrap_or(value), &reader);
        }
        // kubeadm mounts the folder that this flag names, and /dev/stdout is the container's own.
        if mounted_from.is_none() && flag != "flex-volume-plugin-dir" && !value.starts_with("/dev/") {
            let folder = Path::new(value).parent().and_then(Path::to_str).unwrap_or(value);
            needed.insert(if usage == PathUse::WritesFile { folder } else { value }.to_owned(), usage);
        }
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
    // A pod keeps the old file of a single-file mount until it restarts.
    if draft.bundle.files.contains_key(&host_path) {
        note_reader(draft, &host_path, &reader);
    }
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

fn note_reader(draft: &mut Draft, file_or_folder: &str, reader: &Reader) {
    for (_, file) in draft.bundle.files.iter_mut().filter(|(path, _)| Path::new(path).starts_with(file_or_folder)) {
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
        _ => &[paths::PKI, "/etc/ssl/certs"],
    };
    folders.iter().any(|folder| Path::new(path).starts_with(folder))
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
