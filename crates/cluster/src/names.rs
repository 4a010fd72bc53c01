//! The names of kubeplumb's objects, labels and taints.

pub use kubeplumb_protocol::GROUP_LABEL;

pub const NAMESPACE: &str = "kubeplumb";
pub const CONTROL_PLANE: &str = "control-plane";

/// The ConfigMap of the newest release.
pub const HEAD: &str = "release";
pub const ROLLOUT: &str = "rollout";
pub const STATE: &str = "state";
pub const SALT: &str = "salt";
pub const CLOUD: &str = "cloud";

/// Names the bundle whose labels and taints the Node carries.
pub const BUNDLE_LABEL: &str = "node-restriction.kubernetes.io/kubeplumb-marks";
/// A digest of the internal addresses in a node's first serving certificate. Its kubelet cannot change such a label.
pub const ADDRESSES_LABEL: &str = "node-restriction.kubernetes.io/kubeplumb-addresses";
pub const UNPROVED_TAINT: &str = "kubeplumb.io/unproved";
/// The cloud's controller takes it off.
pub const UNINITIALIZED_TAINT: &str = "node.cloudprovider.kubernetes.io/uninitialized";
/// On the Node of a machine that joins by itself: the digest of the key that asked for it.
pub const CLAIMANT: &str = "kubeplumb.io/claimant";
/// On an outdated machine's Node: the size of its group with its successor.
pub const SUCCEEDED_AT: &str = "kubeplumb.io/succeeded-at-size";
/// Tells the controller's cordon from an operator's.
pub const CORDONED: &str = "kubeplumb.io/cordoned";
/// Marks the cordon of a node that is being removed.
pub const LEAVING: &str = "kubeplumb.io/leaving";
pub const DRIFT_CONDITION: &str = "KubeplumbDrift";
/// Every such token's bearer is in this group, and in the same with `:GROUP` added.
pub const BEARERS: &str = "system:bootstrappers:kubeplumb";
pub const CONTROLLER_LEASE: &str = "kubeplumb-controller";
