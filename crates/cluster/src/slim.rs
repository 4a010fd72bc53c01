//! A Node without its bulk. Its images and managed fields are most of it, and are skipped unread.

use std::collections::BTreeMap;

use k8s_openapi::api::core::v1::{Node, NodeAddress, NodeCondition, NodeSpec, NodeStatus};
use k8s_openapi::{ClusterResourceScope, Metadata, Resource};
use kube::api::ObjectMeta;
use serde::Deserialize;

#[derive(Debug, Clone, Deserialize)]
#[serde(from = "Wanted")]
pub struct SlimNode(pub Node);

#[derive(Deserialize)]
struct Wanted {
    metadata: Meta,
    spec: Option<NodeSpec>,
    #[serde(default)]
    status: Status,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Meta {
    name: Option<String>,
    resource_version: Option<String>,
    labels: Option<BTreeMap<String, String>>,
    annotations: Option<BTreeMap<String, String>>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Status {
    conditions: Vec<Condition>,
    addresses: Option<Vec<NodeAddress>>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Condition {
    r#type: String,
    status: String,
}

impl From<Wanted> for SlimNode {
    fn from(Wanted { metadata, spec, status }: Wanted) -> Self {
        let Meta { name, resource_version, labels, annotations } = metadata;
        let condition = |it: Condition| NodeCondition { type_: it.r#type, status: it.status, ..Default::default() };
        let conditions = Some(status.conditions.into_iter().map(condition).collect());
        Self(Node {
            metadata: ObjectMeta { name, resource_version, labels, annotations, ..ObjectMeta::default() },
            spec,
            status: Some(NodeStatus { conditions, addresses: status.addresses, ..NodeStatus::default() }),
        })
    }
}

impl Resource for SlimNode {
    const API_VERSION: &str = Node::API_VERSION;
    const GROUP: &str = Node::GROUP;
    const KIND: &str = Node::KIND;
    const VERSION: &str = Node::VERSION;
    const URL_PATH_SEGMENT: &str = Node::URL_PATH_SEGMENT;
    type Scope = ClusterResourceScope;
}

impl Metadata for SlimNode {
    type Ty = ObjectMeta;

    fn metadata(&self) -> &ObjectMeta {
        &self.0.metadata
    }

    fn metadata_mut(&mut self) -> &mut ObjectMeta {
        &mut self.0.metadata
    }
}
