//! Which containerd and etcd go with which Kubernetes, by their own tables of releases.

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Support {
    Tested,
    /// It may work. The text gives the cause and the fix, to follow a node's name.
    Untested(String),
    Refused(String),
}

/// The first Kubernetes whose kubelet is to refuse containerd 1.
const NEEDS_CONTAINERD_2: u32 = 38;

/// The minor version of etcd 3 that kubeadm installs.
pub fn kubeadms_etcd(kubernetes_minor: u32) -> u32 {
    match kubernetes_minor {
        ..=33 => 5,
        34..=36 => 6,
        _ => 7,
    }
}

/// The patch of etcd 3.`minor` that its makers ask for before an upgrade to the next minor.
pub fn last_etcd_patch(minor: u32) -> Option<u32> {
    [(5, 32), (6, 11)].into_iter().find_map(|(known, patch)| (known == minor).then_some(patch))
}

/// Takes the version as `containerd --version` or a Node gives it: `v2.1.9`, `containerd://1.6.20~ds1`.
pub fn containerd_support(kubernetes_minor: u32, containerd_version: &str) -> Support {
    let version = containerd_version.trim_start_matches("containerd://").trim_start_matches('v');
    let mut numbers = version.split(|it: char| !it.is_ascii_digit()).map(str::parse::<u32>);
    let tested = oldest_tested(kubernetes_minor);
    let choices: Vec<_> = tested.iter().map(|[major, minor, patch]| format!("{major}.{minor}.{patch}+")).collect();
    let fix = format!("upgrade it to {}", choices.join(" or "));
    let (Some(Ok(major)), Some(Ok(minor))) = (numbers.next(), numbers.next()) else {
        return Support::Untested(format!("its containerd gives `{version}` as its version: if it is old, {fix}"));
    };
    let found = [major, minor, numbers.next().and_then(Result::ok).unwrap_or(0)];
    let is_listed = tested.iter().any(|oldest| oldest[..2] == found[..2] && *oldest <= found);
    if found < [1, 6, 0] || major < 2 && kubernetes_minor >= NEEDS_CONTAINERD_2 {
        Support::Refused(format!("its containerd is {version}, too old for Kubernetes 1.{kubernetes_minor}: {fix}"))
    } else if is_listed || tested.iter().all(|oldest| *oldest <= found) {
        Support::Tested
    } else {
        Support::Untested(format!(
            "its containerd is {version}, which is not tested with Kubernetes 1.{kubernetes_minor}: {fix}"
        ))
    }
}

/// The first tested patch of each series. A Kubernetes outside the table takes the nearest row.
fn oldest_tested(kubernetes_minor: u32) -> &'static [[u32; 3]] {
    match kubernetes_minor {
        ..=32 => &[[1, 6, 36], [1, 7, 24], [2, 0, 1]],
        33 => &[[1, 6, 36], [1, 7, 24], [2, 0, 4]],
        34 => &[[1, 6, 39], [1, 7, 28], [2, 0, 6], [2, 1, 3]],
        35 => &[[1, 7, 28], [2, 1, 5]],
        _ => &[[2, 2, 0]],
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn containerd_is_judged_by_its_series_and_patch() {
        for (minor, version) in [(34, "1.6.39"), (35, "v1.7.28"), (35, "containerd://2.1.9"), (38, "2.3.0-rc.1")] {
            assert_eq!(containerd_support(minor, version), Support::Tested, "{version}");
        }
        for (minor, version) in [(34, "1.6.20~ds1"), (34, "2.1.2"), (35, "2.0.11"), (37, "1.7.30"), (35, "")] {
            assert!(matches!(containerd_support(minor, version), Support::Untested(_)), "{version}");
        }
        assert!(matches!(containerd_support(33, "v1.4.13~ds1"), Support::Refused(_)));
        let refusal = "its containerd is 1.7.30, too old for Kubernetes 1.38: upgrade it to 2.2.0+";
        assert_eq!(containerd_support(38, "containerd://1.7.30"), Support::Refused(refusal.into()));
    }
}
