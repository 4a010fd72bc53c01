//! Where the etcd of local nodes comes from.

use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Result, ensure};
use kubeplumb_protocol::bare_version;
use kubeplumb_spec::{Binaries, Spec};

use super::{Cache, debian, release};
use crate::local::layout::{ETCD_TAG, etcd_tag};
use crate::{Progress, run};

/// A folder that holds etcd, etcdctl and etcdutl. `system` is Debian's entry in the cache.
pub fn programs(cache: &Cache, spec: &Spec, kubernetes: &str, system: &Path, progress: Progress) -> Result<PathBuf> {
    let (tag, version) = (etcd_tag(kubernetes), bare_version(etcd_tag(kubernetes)));
    match &spec.binaries {
        _ if tag == ETCD_TAG => debian::etcd(cache, system, progress),
        Binaries::Folder(folder) if folder.join("etcd").is_file() => {
            let printed = run::output(Command::new(folder.join("etcd")).arg("--version"))?;
            ensure!(
                printed.lines().next().is_some_and(|line| line.ends_with(&format!(" {version}"))),
                "the etcd in {} is not version {version}: replace it, or remove it to have that one downloaded",
                folder.display()
            );
            Ok(folder.clone())
        }
        _ => cache.entry(&format!("etcd-programs-{tag}"), |folder| {
            progress(&format!("fetching etcd {version}"));
            release::etcd(release::ETCD, version, folder)
        }),
    }
}
