//! Which versions a cluster runs, and which it may move to.

use kubeplumb_cluster::NodeInfo;
use kubeplumb_protocol::Bundle;
use kubeplumb_protocol::version::{is_newer, minor};
use kubeplumb_spec::{Spec, etcd_minor_for};
use semver::Version;

/// Of etcd 3, in a control plane's bundle.
pub fn etcd_minor(bundle: &Bundle) -> u32 {
    etcd_minor_for(minor(bundle.version().unwrap_or_default()).try_into().unwrap_or_default(), bundle.etcd_tag(), true)
}

/// The newest Kubernetes that any node runs.
pub fn newest_running(nodes: &[NodeInfo]) -> Option<&str> {
    let versions = nodes.iter().flat_map(|node| &node.report).map(|report| report.kubernetes.as_str());
    versions.max_by_key(|version| Version::parse(version).ok())
}

/// The newest of these that is of the spec's minor version, since a bare minor keeps the patch that the cluster runs.
pub fn of_spec<'a>(spec: &Spec, known: impl IntoIterator<Item = &'a str>) -> Option<String> {
    let asked = spec.kubernetes.to_string();
    let of_minor = known.into_iter().filter(|version| version.starts_with(&format!("{asked}.")));
    let newest = of_minor.max_by_key(|version| Version::parse(version).ok());
    newest.map(String::from).or(spec.kubernetes.patch.map(|_| asked))
}

/// Why the nodes cannot move to that version, and what to do instead.
pub fn refusal(wanted: &str, nodes: &[NodeInfo]) -> Option<(String, String)> {
    nodes.iter().find_map(|NodeInfo { name, report, .. }| {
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
