//! A server in a template, and the template of one worker.

use serde_json::{Value, json};

use super::record::{Make, Pool, Record, number};
use crate::name_prefix;

pub const VERSION: &str = "2018-08-31";
const VERSION_THAT_OMITS: &str = "2021-04-16";

/// The resource that keeps the control plane's servers apart.
pub const SERVER_GROUP: &str = "apart";

/// Keys of a server's metadata. Its name in Nova is anyone's to change.
pub const OWNER_KEY: &str = "kubeplumb-owner";
pub const GROUP_KEY: &str = "kubeplumb-group";
pub const NAME_KEY: &str = "kubeplumb-node";

pub struct Server<'a> {
    pub record: &'a Record,
    pub group: &'a str,
    pub pool: &'a Pool,
    pub name: Value,
    pub port: Value,
    /// The name of its data volume's resource.
    pub volume: String,
}

impl Server<'_> {
    pub fn properties(&self, make: &Make) -> Value {
        let disk = |source: &str, from: Value, boot_index: i32| json!({source: from, "boot_index": boot_index, "delete_on_termination": true});
        let root = make.root_gib.map(|size| {
            let mut root = disk("image", json!(make.image.id), 0);
            root["volume_size"] = size.into();
            root
        });
        let data = make.data_gib.map(|_| disk("volume_id", json!({"get_resource": self.volume}), -1));
        json!({
            "name": self.name,
            "flavor": make.flavor.id,
            "image": root.is_none().then_some(&make.image.id),
            "block_device_mapping_v2": root.into_iter().chain(data).collect::<Vec<_>>(),
            "key_name": make.keypair,
            "availability_zone": zone(make),
            "scheduler_hints": make.is_spread.then(|| json!({"group": {"get_resource": SERVER_GROUP}})),
            "networks": [{"port": self.port}],
            "metadata": {OWNER_KEY: self.record.owner, GROUP_KEY: self.group, NAME_KEY: self.name},
            "user_data": self.pool.user_data,
            "user_data_format": "RAW",
            "user_data_update_policy": "IGNORE",
        })
    }

    pub fn volume_properties(&self, make: &Make) -> Value {
        let zone = make.has_volume_zones.then(|| zone(make));
        json!({"name": self.name, "size": make.data_gib, "availability_zone": zone})
    }
}

pub fn port(name: Value, network: &Value, subnet: &Value, security_groups: Value) -> Value {
    json!({"name": name, "network": network, "fixed_ips": [{"subnet": subnet}], "security_groups": security_groups})
}

pub fn resource(kind: &str, mut properties: Value) -> Value {
    properties.as_object_mut().into_iter().for_each(|it| it.retain(|_, value| !value.is_null()));
    json!({"type": kind, "properties": properties})
}

/// A ResourceGroup gives all its members one definition, so this one chooses by the member's number.
pub fn worker(record: &Record, group: &str, pool: &Pool) -> Value {
    let parameter = |name| json!({"get_param": name});
    let name = json!({"list_join": ["", [name_prefix(&record.cluster, group), parameter("index")]]});
    let port = port(name.clone(), &parameter("network"), &parameter("subnet"), json!([parameter("firewall")]));
    let server = Server { record, group, pool, name, port: json!({"get_resource": "port"}), volume: "data".into() };

    let is_among = |wanted: &dyn Fn(&Make) -> bool| {
        let numbers: Vec<_> = pool.kept.iter().filter(|(_, make)| wanted(make)).map(|(name, _)| number(name)).collect();
        json!({"contains": [parameter("index"), numbers]})
    };
    let mut conditions = json!({});
    let mut earlier: Vec<(String, &Make)> = Vec::new();
    for make in pool.kept.values() {
        if earlier.iter().all(|(_, known)| *known != make) {
            let condition = format!("earlier_{}", earlier.len());
            conditions[&condition] = is_among(&|it| it == make);
            earlier.push((condition, make));
        }
    }
    let mut omits = false;
    let mut choose = |properties_of: &dyn Fn(&Make) -> Value| {
        let current = properties_of(&pool.make);
        let mut chosen = current.clone();
        for (condition, make) in &earlier {
            for (key, value) in properties_of(make).as_object().into_iter().flatten() {
                if *value != current[key] {
                    omits |= value.is_null() || chosen[key].is_null();
                    chosen[key] = either(condition, value, &chosen[key]);
                }
            }
        }
        chosen
    };

    let mut resources = json!({
        "port": resource("OS::Neutron::Port", port),
        "server": resource("OS::Nova::Server", choose(&|make| server.properties(make))),
    });
    if pool.kept.values().chain([&pool.make]).any(|make| make.data_gib.is_some()) {
        conditions["has_data"] = match pool.make.data_gib {
            Some(_) => json!({"not": is_among(&|make| make.data_gib.is_none())}),
            None => is_among(&|make| make.data_gib.is_some()),
        };
        resources["data"] = resource("OS::Cinder::Volume", choose(&|make| server.volume_properties(make)));
        resources["data"]["condition"] = "has_data".into();
    }
    let text = json!({"type": "string"});
    json!({
        "heat_template_version": if omits { VERSION_THAT_OMITS } else { VERSION },
        "parameters": {"index": text, "network": text, "subnet": text, "firewall": text},
        "conditions": conditions,
        "resources": resources,
    })
}

/// Heat would turn a null into an empty string, which is another value than none.
fn either(condition: &str, then: &Value, otherwise: &Value) -> Value {
    match (then, otherwise) {
        (Value::Null, _) => json!({"if": [{"not": condition}, otherwise]}),
        (_, Value::Null) => json!({"if": [condition, then]}),
        _ => json!({"if": [condition, then, otherwise]}),
    }
}

fn zone(make: &Make) -> Value {
    match &make.zones[..] {
        [] => Value::Null,
        [only] => json!(only),
        zones => json!({"yaql": {
            "expression": "$.data.zones[int($.data.index) mod len($.data.zones)]",
            "data": {"zones": zones, "index": {"get_param": "index"}},
        }}),
    }
}
