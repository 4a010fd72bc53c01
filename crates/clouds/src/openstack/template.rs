//! The stack's own template: network, firewall, the API's address, the control plane and a group for each pool.

use std::collections::BTreeMap;

use kubeplumb_spec::CONTROL_PLANE_GROUP;
use serde_json::{Value, json};

use super::change::Layout;
use super::record::{self, API_PORT, Network, Pool, Record};
use super::server::{self, SERVER_GROUP, Server, VERSION, resource};

const GROUP_PREFIX: &str = "group_";

pub fn count_parameter(group: &str) -> String {
    format!("{group}_count")
}

pub fn removal_parameter(group: &str) -> String {
    format!("{group}_removed")
}

pub fn group_of_resource(name: &str) -> Option<&str> {
    name.strip_prefix(GROUP_PREFIX)
}

/// What Heat takes to create or update the stack. Only the sizes that differ from `sizes_now` are in it.
pub fn request(layout: &Layout, sizes_now: &BTreeMap<String, u32>) -> Value {
    let record = &layout.record;
    let mut template = Template {
        record,
        body: json!({
            "heat_template_version": VERSION,
            "description": "A Kubernetes cluster that kubeplumb manages. Change only the parameters.",
            "parameters": {},
        }),
        network: Value::Null,
        subnet: Value::Null,
        routed_by: Vec::new(),
    };
    template.add_network();
    template.add_firewall();
    template.add_endpoint();
    template.add_control_plane();
    let mut files = json!({record::FILE: json!(record).to_string()});
    let mut parameters = json!({});
    for (group, pool) in &record.workers {
        let file = format!("workers-{group}.yaml");
        template.add_group(group, pool, &file);
        files[file] = format!("{:#}", server::worker(record, group, pool)).into();
        if sizes_now.get(group) != layout.sizes.get(group) {
            parameters[count_parameter(group)] = json!(layout.sizes.get(group));
        }
    }
    json!({"template": template.body, "files": files, "parameters": parameters})
}

struct Template<'a> {
    record: &'a Record,
    body: Value,
    network: Value,
    subnet: Value,
    /// What floating IPs and booting servers must wait for.
    routed_by: Vec<&'static str>,
}

impl Template<'_> {
    fn add(&mut self, name: &str, kind: &str, properties: Value) -> Value {
        self.body["resources"][name] = resource(kind, properties);
        json!({"get_resource": name})
    }

    fn add_routed(&mut self, name: &str, kind: &str, properties: Value) -> Value {
        let reference = self.add(name, kind, properties);
        self.body["resources"][name]["depends_on"] = json!(self.routed_by);
        reference
    }

    fn add_network(&mut self) {
        let Record { cluster, site, dns_nameservers, .. } = self.record;
        let cidr = match &site.network {
            Network::Existing { network, subnet, .. } => {
                (self.network, self.subnet) = (json!(network), json!(subnet));
                return;
            }
            Network::Made { cidr } => cidr,
        };
        self.network = self.add("network", "OS::Neutron::Net", json!({"name": cluster}));
        let subnet =
            json!({"name": cluster, "network": self.network, "cidr": cidr, "dns_nameservers": dns_nameservers});
        self.subnet = self.add("subnet", "OS::Neutron::Subnet", subnet);
        let router = json!({"name": cluster, "external_gateway_info": {"network": site.external_network}});
        let router = self.add("router", "OS::Neutron::Router", router);
        self.add("route", "OS::Neutron::RouterInterface", json!({"router": router, "subnet": self.subnet}));
        self.routed_by.push("route");
        self.body["outputs"]["subnet"]["value"] = json!({"get_attr": ["subnet", "show", "id"]});
    }

    fn add_firewall(&mut self) {
        let Record { cluster, site, node_ports, .. } = self.record;
        let rule = |protocol, (min, max), from: &str| json!({"protocol": protocol, "port_range_min": min, "port_range_max": max, "remote_ip_prefix": from});
        // Octavia's load balancers connect from addresses of their own on the subnet.
        let subnet = site.network.cidr();
        let rules = [
            json!({"remote_mode": "remote_group_id"}),
            rule("tcp", *node_ports, subnet),
            rule("udp", *node_ports, subnet),
        ];
        self.add("nodes", "OS::Neutron::SecurityGroup", json!({"name": format!("{cluster}-nodes"), "rules": rules}));
        let rules = self.record.openings().into_iter().map(|(port, from)| rule("tcp", (port, port), from));
        let group = json!({"name": format!("{cluster}-control-plane"), "rules": Value::from_iter(rules)});
        self.add("control_plane", "OS::Neutron::SecurityGroup", group);
    }

    fn add_endpoint(&mut self) {
        let (port, inside) = if self.record.site.has_balancer {
            self.add_balancer();
            (json!({"get_attr": ["api", "vip_port_id"]}), json!({"get_attr": ["api", "vip_address"]}))
        } else {
            let port = self.add_port("api_port", &format!("{}-api", self.record.cluster));
            (port, json!({"get_attr": ["api_port", "fixed_ips", 0, "ip_address"]}))
        };
        self.body["outputs"]["inside"]["value"] = inside;
        if let Some(address) = self.add_floating_ip("api_address", &port) {
            self.body["outputs"]["outside"]["value"] = address;
        }
    }

    fn add_balancer(&mut self) {
        let Record { cluster, site, .. } = self.record;
        let name = format!("{cluster}-api");
        let balancer = json!({"name": name, "vip_subnet": self.subnet, "provider": site.balancer_provider});
        let balancer = self.add_routed("api", "OS::Octavia::LoadBalancer", balancer);
        let mut listener =
            json!({"name": name, "loadbalancer": balancer, "protocol": "TCP", "protocol_port": API_PORT});
        let is_ovn = site.has_ovn();
        if !is_ovn {
            listener["allowed_cidrs"] = json!(self.record.api_sources());
        }
        let listener = self.add("api_listener", "OS::Octavia::Listener", listener);
        let algorithm = if is_ovn { "SOURCE_IP_PORT" } else { "ROUND_ROBIN" };
        let pool = json!({"name": name, "listener": listener, "protocol": "TCP", "lb_algorithm": algorithm});
        let pool = self.add("api_pool", "OS::Octavia::Pool", pool);
        let mut monitor = json!({"pool": pool, "type": "TCP", "delay": 5, "timeout": 3, "max_retries": 2});
        if site.checks_readiness {
            (monitor["type"], monitor["url_path"]) = ("HTTPS".into(), "/readyz".into());
        }
        self.add("api_monitor", "OS::Octavia::HealthMonitor", monitor);
    }

    fn add_port(&mut self, resource: &str, name: &str) -> Value {
        let groups = json!([{"get_resource": "nodes"}, {"get_resource": "control_plane"}]);
        self.add_routed(resource, "OS::Neutron::Port", server::port(json!(name), &self.network, &self.subnet, groups))
    }

    /// Gives its address.
    fn add_floating_ip(&mut self, name: &str, port: &Value) -> Option<Value> {
        let network = self.record.site.external_network.as_ref()?;
        self.add_routed(name, "OS::Neutron::FloatingIP", json!({"floating_network": network, "port_id": port}));
        Some(json!({"get_attr": [name, "floating_ip_address"]}))
    }

    fn add_control_plane(&mut self) {
        let record = self.record;
        if record.control_plane.kept.values().any(|make| make.is_spread) {
            let group =
                json!({"name": format!("{}-control-plane", record.cluster), "policies": ["soft-anti-affinity"]});
            self.add(SERVER_GROUP, "OS::Nova::ServerGroup", group);
        }
        for (name, make) in &record.control_plane.kept {
            let part = |part: &str| format!("{name}_{part}");
            let (port, public) = if record.site.has_balancer {
                let port = self.add_port(&part("port"), name);
                let member = json!({
                    "pool": {"get_resource": "api_pool"},
                    "address": {"get_attr": [part("port"), "fixed_ips", 0, "ip_address"]},
                    "subnet": self.subnet,
                    "protocol_port": API_PORT,
                });
                self.add(&part("member"), "OS::Octavia::PoolMember", member);
                let public = self.add_floating_ip(&part("address"), &port);
                (port, public)
            } else {
                (json!({"get_resource": "api_port"}), self.body["outputs"]["outside"].get("value").cloned())
            };
            if let Some(address) = public {
                self.body["outputs"][name]["value"] = address;
            }
            let pool = &record.control_plane;
            let server =
                Server { record, group: CONTROL_PLANE_GROUP, pool, name: json!(name), port, volume: part("data") };
            if make.data_gib.is_some() {
                self.add(&server.volume, "OS::Cinder::Volume", server.volume_properties(make));
            }
            self.add(name, "OS::Nova::Server", server.properties(make));
        }
    }

    /// No text of the user's is here, where Heat would replace `%index%` in it.
    fn add_group(&mut self, group: &str, pool: &Pool, file: &str) {
        let (count, removed) = (count_parameter(group), removal_parameter(group));
        let range = pool.bounds.map_or(json!({"min": 0}), |(min, max)| json!({"min": min, "max": max}));
        self.body["parameters"][&count] = json!({"type": "number", "constraints": [{"range": range}]});
        self.body["parameters"][&removed] = json!({"type": "comma_delimited_list", "default": []});
        let member = json!({"index": "%index%", "network": self.network, "subnet": self.subnet, "firewall": {"get_resource": "nodes"}});
        let properties = json!({
            "count": {"get_param": count},
            "removal_policies": [{"resource_list": {"get_param": removed}}],
            "resource_def": resource(file, member),
        });
        self.add_routed(&format!("{GROUP_PREFIX}{group}"), "OS::Heat::ResourceGroup", properties);
    }
}
