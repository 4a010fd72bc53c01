//! Which versions a cluster runs, and which it may move to.

use anyhow::{Result, bail};
use kubeplumb_catalog::support::{Support, containerd_support};
use kubeplumb_cluster::NodeInfo;
use kubeplumb_protocol::Bundle;
use kubeplumb_spec::{Provider, Spec, etcd_minor_for};
use semver::Version;

use crate::Site;
use crate::api::Snapshot;

/// This program's. It is kept behind a label, so that it can be found in a binary that cannot be run.
pub fn own() -> &'static str {
    const LABEL: &str = "kubeplumb-version=";
    &std::hint::black_box(concat!("kubeplumb-version=", env!("CARGO_PKG_VERSION")))[LABEL.len()..]
}

pub fn is_newer(version: &str, than: &str) -> bool {
    matches!((Version::parse(version), Version::parse(than)), (Ok(version), Ok(than)) if version > than)
}

pub fn minor(version: &str) -> u64 {
    Version::parse(version).map_or(0, |version| version.minor)
}

/// Of etcd 3, in a control plane's bundle.
pub(crate) fn etcd_minor(bundle: &Bundle) -> u32 {
    etcd_minor_for(minor(bundle.version().unwrap_or_default()).try_into().unwrap_or_default(), bundle.etcd_tag(), true)
}

/// The newest Kubernetes that any node runs.
pub(crate) fn newest_running(members: &[NodeInfo]) -> Option<&str> {
    let versions = members.iter().flat_map(|member| &member.report).map(|report| report.kubernetes.as_str());
    versions.max_by_key(|version| Version::parse(version).ok())
}

/// A bare minor keeps the patch that the cluster runs, or was on its way to.
pub(crate) fn chosen(spec: &Spec, site: &Site, snapshot: &Snapshot) -> Result<String> {
    let published = snapshot.history.newest().map(|release| release.kubernetes());
    of_spec(spec, site, newest_running(&snapshot.members).into_iter().chain(published))
}

pub(crate) fn of_spec<'a>(spec: &Spec, site: &Site, known: impl IntoIterator<Item = &'a str>) -> Result<String> {
    let asked = spec.kubernetes.to_string();
    let of_minor = known.into_iter().filter(|version| version.starts_with(&format!("{asked}.")));
    match of_minor.max_by_key(|version| Version::parse(version).ok()) {
        Some(version) => Ok(version.into()),
        None if spec.kubernetes.patch.is_some() => Ok(asked),
        None => site.provider().resolve_version(spec),
    }
}

/// Fails for a node whose containerd cannot run the spec's version at all.
pub(crate) fn containerd_warning(spec: &Spec, site: &Site, node: &str) -> Result<Option<String>> {
    let printed = String::from_utf8(site.output(node, &["containerd", "--version"])?)?;
    match containerd_support(spec.kubernetes.minor, printed.split_whitespace().nth(2).unwrap_or_default()) {
        Support::Refused(cause) => bail!("{node}: {cause}"),
        // A local node's is not the operator's to change.
        Support::Untested(cause) if !matches!(spec.provider, Provider::Local { .. }) => {
            Ok(Some(format!("{node}: {cause}")))
        }
        _ => Ok(None),
    }
}

/// Why the nodes cannot move to that version, and what to do instead.
pub(crate) fn refusal(wanted: &str, members: &[NodeInfo]) -> Option<(String, String)> {
    members.iter().find_map(|NodeInfo { name, report, .. }| {
        let runs = &report.as_ref()?.kubernetes;
        if is_newer(runs, wanted) {
            let message = format!("{name} runs Kubernetes {runs}, and a downgrade to {wanted} is not possible");
            return Some((message, format!("set `kubernetes` to {runs} or newer")));
        }
        let next = minor(runs) + 1;
        (is_newer(wanted, runs) && minor(wanted) > next).then(|| {
            let message =
                format!("{name} runs Kubernetes {runs}, and an upgrade to {wanted} would skip a minor version");
            (message, format!("upgrade to 1.{next} first"))
        })
    })
}

#[cfg(test)]
mod tests {
    use kubeplumb_cluster::Report;

    use super::*;

    #[test]
    fn only_a_patch_or_the_next_minor_is_allowed() {
        let running = |version: &str| NodeInfo {
            report: Some(Report { kubernetes: version.into(), ..Report::default() }),
            ..NodeInfo::default()
        };
        let cause = |wanted, runs: &[&str]| {
            refusal(wanted, &runs.iter().map(|it| running(it)).collect::<Vec<_>>()).map(|it| it.0)
        };
        for allowed in ["1.33.9", "1.33.10", "1.34.0"] {
            assert_eq!(cause(allowed, &["1.33.9"]), None);
        }
        assert!(cause("1.33.9", &["1.33.10"]).unwrap().contains("downgrade"));
        assert!(cause("1.33.9", &["1.33.9", "1.34.1"]).unwrap().contains("downgrade"));
        assert!(cause("1.35.0", &["1.34.1", "1.33.9"]).unwrap().contains("skip"));
    }
}
