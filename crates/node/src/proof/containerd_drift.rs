//! Ways in which containerd can go against a config.toml that is just as kubeplumb wrote it.

use anyhow::Result;
use kubeplumb_model::containerd::Containerd;
use kubeplumb_model::{Files, Tree};
use kubeplumb_protocol::containerd::{
    Essential, Layers, REGISTRY_FOLDERS, lacks_local_pulls, misreads_folders, setting,
};
use kubeplumb_protocol::paths::CONTAINERD_CONFIG;
use kubeplumb_protocol::{Drift, DriftKind, Probe, Reader, plain};
use serde_json::Value;

use super::containerd::running;
use crate::live::Live;

pub fn find(live: &mut Live) -> Result<Vec<Drift>> {
    let (node, process) = (Tree::new("/"), live.process(&Reader::Containerd)?);
    let layers = layers(live)?;
    let mut drift = Vec::new();
    for essential in layers.essentials() {
        let is_loaded = essential.import.map(|import| process.started_after_change_to(import)).transpose()?;
        drift.extend(judge(&essential, &running(live, &essential.path)?, is_loaded == Some(true)));
    }
    if let Some(unread) = unread_folders(&layers.main, &node)
        && misreads_folders(live.containerd_config()?)
    {
        drift.push(unread);
    }
    Ok(drift)
}

/// The import that is why a declared setting does not hold.
pub fn shadow(live: &mut Live, name: &str, probe: &Probe) -> Option<Drift> {
    let path = match probe {
        Probe::Containerd { path } => path.iter().map(String::as_str).collect(),
        Probe::Mirror { .. } => REGISTRY_FOLDERS.to_vec(),
        _ => return None,
    };
    Some(shadowed(name.into(), layers(live).ok()?.overriding(&path)?))
}

fn layers(live: &mut Live) -> Result<Layers> {
    let node = Tree::new("/");
    let imports = imports(&node);
    let merges = !imports.is_empty() && live.containerd_config()?["version"].as_u64() > Some(2);
    Ok(Layers::new(&node.read(CONTAINERD_CONFIG)?, imports.into_iter(), merges)?)
}

fn imports(node: &dyn Files) -> Vec<(String, String)> {
    let paths = Containerd::load(node, CONTAINERD_CONFIG, None).documents.into_iter().skip(1).map(|file| file.path);
    paths.filter_map(|path| Some((path.clone(), node.read(&path).ok()?))).collect()
}

/// An import does no harm if containerd has loaded it and has the right value all the same, as its default.
fn judge(essential: &Essential, running: &Value, import_is_loaded: bool) -> Option<Drift> {
    let (subject, holds) = (format!("containerd's {}", essential.name), running == essential.wanted);
    match essential.import {
        Some(import) if !holds || !import_is_loaded => Some(shadowed(subject, import)),
        None if !holds => {
            let key = essential.path.last()?;
            let message = format!("containerd runs with {key} as {}, not {}", plain(running), plain(essential.wanted));
            Some(of_containerd(DriftKind::Stale, subject, message))
        }
        _ => None,
    }
}

fn shadowed(subject: String, import: &str) -> Drift {
    let message = format!(
        "{subject} is shadowed by {import}, which containerd imports: give it the value of {CONTAINERD_CONFIG} there, \
         or move that file's settings to the spec's `containerd` and remove it"
    );
    of_containerd(DriftKind::Shadowed, subject, message)
}

/// An older kubeplumb wrote lists of registry folders without local pulls. It matters once a folder holds something.
/// It counts as an edit, because only that kind's repair writes the file anew.
fn unread_folders(config: &Value, node: &dyn Files) -> Option<Drift> {
    let folders = setting(config, &REGISTRY_FOLDERS).as_str().filter(|_| lacks_local_pulls(config))?;
    let used = folders.split(':').find(|folder| node.list(folder).is_ok_and(|entries| !entries.is_empty()))?;
    let message = format!("{CONTAINERD_CONFIG} lacks `use_local_image_pull`, so containerd ignores {used}");
    Some(of_containerd(DriftKind::Edited, CONTAINERD_CONFIG.into(), message))
}

fn of_containerd(kind: DriftKind, subject: String, message: String) -> Drift {
    Drift { kind, subject, message, readers: [Reader::Containerd].into() }
}

#[cfg(test)]
mod tests {
    use kubeplumb_model::Overlay;
    use kubeplumb_protocol::Repair;
    use kubeplumb_protocol::containerd::lay_over;

    use super::*;

    const CRI: &str = "[plugins.'io.containerd.grpc.v1.cri']";

    #[test]
    fn an_import_is_named_unless_containerd_runs_right_with_it() {
        let main = format!("version = 2\nimports = ['conf.d/*.toml']\n{CRI}\ncni.bin_dir = '/opt/cni/bin'");
        let found = |import: &str, running: &str, is_loaded| {
            let mut node = Overlay::default();
            node.write(CONTAINERD_CONFIG, main.as_str());
            node.write("/etc/containerd/conf.d/gpu.toml", import);
            let layers = Layers::new(&main, imports(&node).into_iter(), false).unwrap();
            judge(layers.essentials().last().unwrap(), &running.into(), is_loaded)
        };
        for (running, is_loaded) in [("/usr/lib/cni", true), ("/opt/cni/bin", false)] {
            let drift = found(CRI, running, is_loaded).unwrap();
            assert!(drift.message.contains("CNI folder is shadowed by /etc/containerd/conf.d/gpu.toml"));
            assert_eq!(Repair::of(&[drift]), None);
        }
        assert_eq!(found(CRI, "/opt/cni/bin", true), None);
        assert_eq!(found("", "/opt/cni/bin", false), None);
        assert_eq!(found("", "/usr/lib/cni", false).unwrap().kind, DriftKind::Stale);
    }

    #[test]
    fn a_list_of_folders_is_written_anew_once_one_is_used() {
        let old = format!("version = 2\n{CRI}\nregistry.config_path = '/etc/containerd/certs.d:/etc/docker/certs.d'");
        let found = |text: &str, node: &Overlay| unread_folders(&toml::from_str(text).unwrap(), node);
        let mut node = Overlay::default();
        assert_eq!(found(&old, &node), None);
        node.write("/etc/containerd/certs.d/docker.io/hosts.toml", "");
        let repair = Repair::of(&[found(&old, &node).unwrap()]).unwrap();
        assert!(repair.overwrite.contains(CONTAINERD_CONFIG) && repair.restart.contains(&Reader::Containerd));
        assert_eq!(found(&lay_over(&old, "").unwrap(), &node), None);
    }
}
