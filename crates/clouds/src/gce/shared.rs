//! What all machines share: network, firewall and the API's load balancers.

use std::collections::BTreeSet;

use anyhow::Result;
use serde_json::{Value, json};

use super::Google;
use super::holdings::{BACKENDS, Held, Holdings, Mark};
use super::resolve::{FOR_PROXIES, Site};
use crate::groups::digest;

const HEALTH_CHECKERS: [&str; 4] = ["130.211.0.0/22", "209.85.152.0/22", "209.85.204.0/22", "35.191.0.0/16"];
/// Ahead of the rules that a network has by default, of which one opens ssh to all.
const PRIORITY: u32 = 900;
/// A network has one such subnetwork in a region, so it belongs to no one cluster.
pub const SHARED_PROXIES: &str = "Made by kubeplumb for its clusters' load balancers. The last of them deletes it.";

pub struct Resource {
    pub collection: String,
    pub body: Value,
}

impl Resource {
    pub fn new(collection: String, name: &str, mark: &Mark, mut body: Value) -> Self {
        body["name"] = name.into();
        body["description"] = json!(mark).to_string().into();
        Self { collection, body }
    }

    pub fn path(&self) -> String {
        format!("{}/{}", self.collection, self.body["name"].as_str().unwrap_or_default())
    }
}

impl Google {
    /// In steps, each of which needs only the earlier ones. Every zone that the control plane has had keeps a backend.
    pub(super) fn shared(&self, site: &Site, holdings: &Holdings) -> Result<Vec<Vec<Resource>>> {
        let zones = self.spec.groups[0].order.zones.iter().map(String::as_str);
        let zones: BTreeSet<&str> = zones.chain(holdings.all(BACKENDS).map(Held::zone)).collect();
        let mut steps = self.network(site)?;
        let backend = |zone: &&str| {
            let body = json!({"network": site.network, "namedPorts": [{"name": "api", "port": 6443}]});
            Resource::new(self.in_zone(zone, BACKENDS), &self.name("api"), &self.mark(""), body)
        };
        let backends: Vec<_> = zones.iter().map(backend).collect();
        let groups: Vec<_> =
            backends.iter().map(|it| format!("https://www.googleapis.com/compute/v1/{}", it.path())).collect();
        steps.push(self.firewalls(site).into_iter().chain(backends).collect());
        steps.extend(self.balancers(site, &groups));
        Ok(steps)
    }

    fn resource(&self, kind: &str, part: &str, body: Value) -> Resource {
        Resource::new(self.collection(kind), &self.name(part), &self.mark(""), body)
    }

    fn network(&self, site: &Site) -> Result<Vec<Vec<Resource>>> {
        let proxies =
            json!({"network": site.network, "ipCidrRange": site.proxy_range, "purpose": FOR_PROXIES, "role": "ACTIVE"});
        let mut proxies = self.resource("subnetworks", "proxies", proxies);
        if self.section.network.is_some() {
            proxies.body["name"] = format!("kubeplumb-proxies-{}", digest(&site.network)).into();
            proxies.body["description"] = SHARED_PROXIES.into();
            return Ok(vec![Vec::from_iter(site.lacks_proxies.then_some(proxies))]);
        }
        let nodes =
            json!({"network": site.network, "ipCidrRange": self.own_ranges()?.0, "privateIpGoogleAccess": true});
        let nat = json!({
            "name": "way-out",
            "natIpAllocateOption": "AUTO_ONLY",
            "sourceSubnetworkIpRangesToNat": "ALL_SUBNETWORKS_ALL_IP_RANGES",
            // The default is 64 connections from a node to one destination.
            "enableDynamicPortAllocation": true,
            "enableEndpointIndependentMapping": false,
        });
        Ok(vec![
            vec![self.resource("networks", "network", json!({"autoCreateSubnetworks": false}))],
            vec![self.resource("subnetworks", "network", nodes), proxies],
            vec![self.resource("routers", "way-out", json!({"network": site.network, "nats": [nat]}))],
        ])
    }

    fn firewalls(&self, site: &Site) -> Vec<Resource> {
        let (nodes, control_plane) = (self.name("node"), self.name("control-plane"));
        let rule = |part, target: &str, (verdict, traffic): (&str, &Value), (source, sources): (&str, Value)| {
            let priority = PRIORITY + u32::from(verdict == "denied");
            let body = json!({
                "network": site.network, "priority": priority, "targetTags": [target],
                verdict: [traffic], source: sources,
            });
            self.resource("firewalls", part, body)
        };
        let api = json!({"IPProtocol": "tcp", "ports": ["6443"]});
        let with_ssh = json!({"IPProtocol": "tcp", "ports": ["22", "6443"]});
        let balancers = HEALTH_CHECKERS.map(String::from).into_iter().chain([site.proxy_range.to_string()]);
        let operators = json!(BTreeSet::from_iter(&self.cloud.allow_from));
        vec![
            rule("between-nodes", &nodes, ("allowed", &json!({"IPProtocol": "all"})), ("sourceTags", json!([nodes]))),
            rule("balancers", &control_plane, ("allowed", &api), ("sourceRanges", balancers.collect())),
            rule("allow-from", &control_plane, ("allowed", &with_ssh), ("sourceRanges", operators)),
            rule("deny-others", &control_plane, ("denied", &with_ssh), ("sourceRanges", json!(["0.0.0.0/0"]))),
        ]
    }

    /// The inside one is a proxy, because a passthrough one sends a backend to itself even before it serves.
    /// The outside one is passthrough, so that the firewall sees who calls.
    fn balancers(&self, site: &Site, groups: &[String]) -> Vec<Vec<Resource>> {
        let check = json!({
            "type": "HTTPS", "httpsHealthCheck": {"port": 6443, "requestPath": "/readyz"},
            "checkIntervalSec": 5, "timeoutSec": 5, "healthyThreshold": 1, "unhealthyThreshold": 2,
        });
        let check = self.resource("healthChecks", "api", check);
        let inside =
            self.resource("addresses", "inside", json!({"addressType": "INTERNAL", "subnetwork": site.subnetwork}));
        let outside = self.resource("addresses", "outside", json!({"addressType": "EXTERNAL"}));
        let service = |scheme: &str| {
            let backends = groups.iter().map(|group| json!({"group": group, "balancingMode": "CONNECTION"}));
            json!({
                "loadBalancingScheme": scheme, "protocol": "TCP",
                "healthChecks": [check.path()], "backends": Value::from_iter(backends),
            })
        };
        let passed = self.resource("backendServices", "outside", service("EXTERNAL"));
        let mut proxied = self.resource("backendServices", "inside", service("INTERNAL_MANAGED"));
        proxied.body["portName"] = "api".into();
        // A watch may be silent for this long.
        proxied.body["timeoutSec"] = 3600.into();
        for backend in proxied.body["backends"].as_array_mut().into_iter().flatten() {
            backend["maxConnectionsPerInstance"] = 100_000.into();
            backend["capacityScaler"] = 1.into();
        }
        let proxy = self.resource("targetTcpProxies", "inside", json!({"service": proxied.path()}));
        let inner = json!({
            "loadBalancingScheme": "INTERNAL_MANAGED", "IPAddress": inside.path(), "IPProtocol": "TCP",
            "portRange": "6443", "target": proxy.path(), "network": site.network, "subnetwork": site.subnetwork,
        });
        let outer = json!({
            "loadBalancingScheme": "EXTERNAL", "IPAddress": outside.path(), "IPProtocol": "TCP", "ports": ["6443"],
            "backendService": passed.path(),
        });
        let rules =
            vec![self.resource("forwardingRules", "inside", inner), self.resource("forwardingRules", "outside", outer)];
        vec![vec![check, inside, outside], vec![proxied, passed], vec![proxy], rules]
    }
}
