//! Values that must come from a fixed list.

use super::find;

/// The keys of `evictionHard`, `evictionSoft`, `evictionSoftGracePeriod` and `evictionMinimumReclaim`.
pub const EVICTION_SIGNALS: &[&str] = &[
    "allocatableMemory.available",
    "containerfs.available",
    "containerfs.inodesFree",
    "imagefs.available",
    "imagefs.inodesFree",
    "memory.available",
    "nodefs.available",
    "nodefs.inodesFree",
    "pid.available",
];

/// `field` is a dotted path. For a list, these are the choices for each item.
/// They hold from 1.30 on: before that, `memorySwap.swapBehavior` also took `UnlimitedSwap`.
pub fn kubelet_field_choices(field: &str) -> Option<&'static [&'static str]> {
    find(KUBELET_FIELDS, field)
}

pub(super) const KUBELET_FIELDS: &[(&str, &[&str])] = &[
    ("authorization.mode", &["AlwaysAllow", "Webhook"]),
    ("cgroupDriver", &["cgroupfs", "systemd"]),
    ("configMapAndSecretChangeDetectionStrategy", &["Get", "Cache", "Watch"]),
    ("cpuManagerPolicy", &["none", "static"]),
    (
        "enforceNodeAllocatable",
        &[
            "none",
            "pods",
            "system-reserved",
            "kube-reserved",
            "system-reserved-compressible",
            "kube-reserved-compressible",
        ],
    ),
    ("hairpinMode", &["promiscuous-bridge", "hairpin-veth", "none"]),
    (
        "imagePullCredentialsVerificationPolicy",
        &["NeverVerify", "NeverVerifyPreloadedImages", "NeverVerifyAllowlistedImages", "AlwaysVerify"],
    ),
    ("logging.format", &["text", "json"]),
    ("memoryManagerPolicy", &["None", "Static"]),
    ("memoryReservationPolicy", &["None", "TieredReservation"]),
    ("memorySwap.swapBehavior", &["NoSwap", "LimitedSwap"]),
    ("tlsMinVersion", &["VersionTLS10", "VersionTLS11", "VersionTLS12", "VersionTLS13"]),
    ("topologyManagerPolicy", &["none", "best-effort", "restricted", "single-numa-node"]),
    ("topologyManagerScope", &["container", "pod"]),
];
