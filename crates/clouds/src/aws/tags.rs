//! The marks on what kubeplumb makes, and those that the controller and cluster-autoscaler look for.

use std::collections::BTreeMap;

use kubeplumb_spec::Group;
use serde_json::{Value, json};

use crate::fields::Fields;
use crate::groups::node_labels;

pub const CLUSTER: &str = "kubeplumb.io/cluster";
pub const OWNER: &str = "kubeplumb.io/owner";
pub const GROUP: &str = "kubeplumb.io/group";
/// On the stack of one control-plane machine.
pub const MACHINE: &str = "kubeplumb.io/machine";
/// On a scaling group that has been given its first size.
pub const STARTED: &str = "kubeplumb.io/started";
pub const AUTOSCALED: &str = "k8s.io/cluster-autoscaler/enabled";
pub const NODE_TEMPLATE: &str = "k8s.io/cluster-autoscaler/node-template/";

pub type Tags = BTreeMap<String, String>;

pub fn controllers(cluster: &str) -> String {
    format!("kubernetes.io/cluster/{cluster}")
}

/// Empty for a group that is not autoscaled.
pub fn autoscalers(cluster: &str, group: &Group) -> Tags {
    if group.order.autoscale.is_none() {
        return Tags::new();
    }
    let labels = node_labels(group).into_iter().map(|(key, value)| (format!("label/{key}"), value.into()));
    let taints = (group.taints.iter())
        .map(|it| (format!("taint/{}", it.key), format!("{}:{}", it.value.as_deref().unwrap_or_default(), it.effect)));
    let disk = group.order.data_gib.unwrap_or(crate::groups::root_gib(group));
    let node = labels.chain(taints).chain([("resources/ephemeral-storage".into(), format!("{disk}G"))]);
    node.map(|(key, value)| (format!("{NODE_TEMPLATE}{key}"), value))
        .chain([(AUTOSCALED.into(), "true".into()), (format!("k8s.io/cluster-autoscaler/{cluster}"), "owned".into())])
        .collect()
}

pub fn read(resource: &Value) -> Tags {
    let of_ec2 = resource.list("tagSet").iter().map(|tag| (tag.text("key"), tag.text("value")));
    let of_others = resource.list("Tags").iter().map(|tag| (tag.text("Key"), tag.text("Value")));
    of_ec2.chain(of_others).map(|(key, value)| (key.into(), value.into())).collect()
}

pub fn write(tags: &Tags) -> Value {
    tags.iter().map(|(key, value)| json!({"Key": key, "Value": value})).collect()
}

pub fn filter(name: &str, value: &str) -> Value {
    json!({"Name": name, "Value": [value]})
}
