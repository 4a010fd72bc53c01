//! What a spec changes in the kube-proxy and the CoreDNS that kubeadm installs and upgrades.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Amendments {
    /// KubeProxyConfiguration fields.
    pub kube_proxy: Map<String, Value>,
    pub dns_replicas: Option<u32>,
    pub dns_upstreams: Vec<String>,
    /// Each with its servers.
    pub dns_zones: BTreeMap<String, Vec<String>>,
}

impl Amendments {
    pub fn is_empty(&self) -> bool {
        *self == Self::default()
    }

    /// By setting name. kube-proxy's are among each group's.
    pub fn dns_settings(&self) -> BTreeMap<String, Value> {
        let zones = self.dns_zones.iter().map(|(zone, servers)| (format!("zones.{zone}"), servers.clone().into()));
        let replicas = self.dns_replicas.map(|count| ("replicas".into(), count.into()));
        let upstreams =
            (!self.dns_upstreams.is_empty()).then(|| ("upstreams".into(), self.dns_upstreams.clone().into()));
        zones.chain(replicas).chain(upstreams).map(|(key, value)| (format!("network.dns.{key}"), value)).collect()
    }
}
