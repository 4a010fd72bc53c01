//! The settings that a restored control plane starts with. `apply` then brings it to the spec's.

use anyhow::{Result, ensure};
use kubeplumb_protocol::Bundle;
use kubeplumb_protocol::Setting;
use kubeplumb_protocol::paths::{CONTAINERD_HOSTS, KUBELET_CREDENTIALS};
use kubeplumb_protocol::version::minor;
use kubeplumb_render::Rendered;

use crate::version::etcd_minor;

/// The backup's are known to suit its data. Only the spec's have been checked against a later minor version, so
/// that gets those, with the backup's encryption keys.
pub fn first_settings(backup: Rendered, spec: &Rendered) -> Result<Rendered> {
    let (then, now) = (backup.bundle.version().unwrap_or_default(), spec.bundle.version().unwrap_or_default());
    ensure!(
        (0..=1).contains(&minor(now).wrapping_sub(minor(then))),
        "the backup is of Kubernetes {then}, which the spec's {now} cannot take up"
    );
    let (stored, given) = (etcd_minor(&backup.bundle), etcd_minor(&spec.bundle));
    ensure!(
        (stored..=stored + 1).contains(&given),
        "the backup is of etcd 3.{stored}, which the spec's 3.{given} cannot take up: change `images.etcdTag`"
    );
    if (minor(then), stored) == (minor(now), given) {
        let bundle = kubeplumb_render::at_version_of(&spec.bundle, backup.bundle);
        return Ok(with_registries_of(spec, Rendered { bundle, ..backup }));
    }

    let path = encryption_file(&backup.bundle);
    ensure!(
        path == encryption_file(&spec.bundle),
        "the backup has {} as its `encryption-provider-config`: restore it with that, and change it afterwards",
        path.unwrap_or("nothing")
    );
    let mut first = spec.clone();
    if let Some(path) = path {
        let setting = format!("files.{path}");
        first.bundle.files.remove(path);
        first.bundle.files.extend(backup.bundle.files.get(path).map(|file| (path.into(), file.clone())));
        first.bundle.settings.remove(&setting);
        first.bundle.settings.extend(backup.bundle.settings.get(&setting).map(|it| (setting, it.clone())));
        first.secrets.0.extend(backup.secrets.0);
    }
    Ok(first)
}

/// A registry's password or CA may have changed since the backup.
fn with_registries_of(spec: &Rendered, mut first: Rendered) -> Rendered {
    let of_registry = |name: &String| name.starts_with("containerd.registries.");
    if first.bundle.settings.keys().chain(spec.bundle.settings.keys()).any(of_registry) {
        let is_its_file = |path: &str| path.starts_with(CONTAINERD_HOSTS) || path == KUBELET_CREDENTIALS;
        let is_its = |setting: &Setting| setting.file.as_deref().is_some_and(is_its_file);
        first.bundle.files.retain(|path, _| !is_its_file(path));
        first.bundle.files.extend(spec.bundle.files.clone().into_iter().filter(|(path, _)| is_its_file(path)));
        first.bundle.settings.retain(|_, setting| !is_its(setting));
        first.bundle.settings.extend(spec.bundle.settings.clone().into_iter().filter(|(_, setting)| is_its(setting)));
        first.secrets.0.extend(spec.secrets.0.clone());
    }
    first
}

fn encryption_file(bundle: &Bundle) -> Option<&str> {
    bundle.settings.get(Bundle::ENCRYPTION)?.declared.as_str()
}

#[test]
fn a_later_minor_gets_the_specs_flags_and_the_backups_keys() {
    use kubeplumb_protocol::{Disruption, File, Probe};

    let rendered = |version: &str, flag: &str, path: &str, keys: &str| {
        let setting = |(name, declared): (&str, &str)| {
            let (probe, disruption) = (Probe::Version, Disruption::None);
            (name.to_owned(), Setting { declared: declared.into(), probe, file: None, readers: [].into(), disruption })
        };
        let settings = [(Bundle::VERSION, version), ("flag", flag), (Bundle::ENCRYPTION, path)].map(setting).into();
        let mut secrets = kubeplumb_protocol::Secrets::default();
        let file = File { content: secrets.add("salt", "group", path, keys.as_bytes()), mode: 0, readers: [].into() };
        Rendered { bundle: Bundle { settings, files: [(path.into(), file)].into(), ..Bundle::default() }, secrets }
    };
    let first =
        |version, path| first_settings(rendered("1.34.3", "old", "/k", "a"), &rendered(version, "new", path, "b"));
    for (version, flag) in [("1.34.9", "old"), ("1.35.0", "new")] {
        let Rendered { bundle, secrets } = first(version, "/k").unwrap();
        assert_eq!(bundle, rendered(version, flag, "/k", "a").bundle);
        assert_eq!(secrets.bytes(&bundle.files["/k"].content).unwrap(), b"a");
    }
    assert!(first("1.35.0", "/other").err().unwrap().to_string().contains("has /k as its"));
    assert!(first("1.36.0", "/k").err().unwrap().to_string().contains("cannot take up"));
}
