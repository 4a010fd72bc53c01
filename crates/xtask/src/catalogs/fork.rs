//! What OpenShift's fork of Kubernetes changes in the programs, as of 1.35 and 1.36.

use super::version::Version;

const ADDED_FLAGS: [&str; 4] = [
    "max-housekeeping-interval",
    "openshift-config",
    "send-retry-after-while-not-ready-once",
    "unsupported-kube-api-over-localhost",
];
const ADDED_GATES: [&str; 4] =
    ["MinimumKubeletVersion", "RouteExternalCertificate", "SELinuxMountGAReadiness", "StoragePerformantSecurityPolicy"];
/// Upstream leaves this gate off until it locks it.
const ENABLED_EARLY: &str = "NodeLogQuery";

pub fn without_changes(mut version: Version) -> Version {
    for flags in version.flags.values_mut() {
        flags.retain(|name, _| !ADDED_FLAGS.contains(&name.as_str()));
    }
    version.gates.retain(|name, _| !ADDED_GATES.contains(&name.as_str()));
    if let Some(gate) = version.gates.get_mut(ENABLED_EARLY) {
        gate.default = gate.locked;
    }
    version
}
