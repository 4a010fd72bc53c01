//! The settings that a restored control plane starts with. `apply` then brings it to the spec's.

use anyhow::{Result, ensure};
use kubeplumb_protocol::paths::{CONTAINERD_HOSTS, KUBELET_CREDENTIALS};
use kubeplumb_protocol::rotation::Rotation;
use kubeplumb_protocol::version::minor;
use kubeplumb_protocol::{Bundle, Reader, virtual_ip};
use kubeplumb_render::{RUNTIME_UNIT, Rendered};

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
        return Ok(for_todays_hosts(spec, Rendered { bundle, ..backup }));
    }

    ensure!(
        Rotation::of(&backup.bundle).is_none(),
        "the backup was taken during a rotation: restore it with Kubernetes {then} and etcd 3.{stored}"
    );
    let path = encryption_file(&backup.bundle);
    ensure!(
        path == encryption_file(&spec.bundle),
        "the backup has {} as its `encryption-provider-config`: restore it with that, and change it afterwards",
        path.unwrap_or("nothing")
    );
    Ok(spec.clone().with_files_of(&backup, |file, _| Some(file) == path))
}

/// The hosts' containerd, their network's virtual address and a registry's password may have changed since the backup.
fn for_todays_hosts(spec: &Rendered, first: Rendered) -> Rendered {
    let of_registry = |name: &String| name.starts_with("containerd.registries.");
    let has_registries = first.bundle.settings.keys().chain(spec.bundle.settings.keys()).any(of_registry);
    first.with_files_of(spec, |path, file| {
        has_registries && (path.starts_with(CONTAINERD_HOSTS) || path == KUBELET_CREDENTIALS)
            || path == RUNTIME_UNIT
            || file.readers.contains(&Reader::Unit(virtual_ip::UNIT.into()))
    })
}

fn encryption_file(bundle: &Bundle) -> Option<&str> {
    bundle.settings.get(Bundle::ENCRYPTION)?.declared.as_str()
}

#[test]
fn a_later_minor_gets_the_specs_flags_and_the_backups_keys() {
    use kubeplumb_protocol::{Disruption, File, Probe, Setting};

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
