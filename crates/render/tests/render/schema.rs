//! Walks the JSON Schema: the parser takes all that it offers, and none of it is dropped.

use std::collections::BTreeMap;

use kubeplumb_catalog::Catalog;
use serde_json::{Value, json};

use crate::{check, spec, try_render};

const NOT_SETTINGS: [(&str, &str); 17] = [
    ("network.dns.replicas", "is read from the API"),
    ("network.dns.upstreams", "is read from the API"),
    ("network.dns.zones", "is read from the API"),
    ("addons", "each has a row of its own, from the API"),
    ("hardening", "stands for other keys' values"),
    ("apiVersion", "names the format"),
    ("kind", "names the format"),
    ("name", "names the cluster and its nodes"),
    ("count", "decides which machines exist"),
    ("hosts", "decides which machines exist"),
    ("provider", "decides how machines are made"),
    ("binaries", "decides how machines are made"),
    ("network.plugin", "decides how machines are made"),
    ("backups", "is part of the release, and the controllers report it"),
    ("maintenance", "is part of the release"),
    ("rollout", "is part of the release"),
    ("signers", "is part of the release"),
];
const DERIVED_FOR_A_CLOUD: [&str; 4] =
    ["cloudConfig", "provider.ssh.cloud.gce.podMetadata", "kubelet.providerID", "kubeletFlags.cloud-provider"];

/// `verify` reads these back from the cloud's API, or they say where the cluster is.
const OF_THE_CLOUD: [&str; 9] = [
    "autoscale",
    "zones",
    "machine.type",
    "machine.image",
    "machine.rootVolume",
    "provider.openstack",
    "provider.aws",
    "provider.gce",
    "provider.ssh.cloud",
];

/// The smallest document that sets one leaf of the schema.
struct Sample {
    path: Vec<String>,
    document: Value,
    /// Which alternative it took at each `anyOf`.
    choices: Vec<usize>,
}

fn samples(schema: &Value, root: &Value) -> Vec<Sample> {
    if let Some(reference) = schema["$ref"].as_str() {
        return samples(root.pointer(&reference[1..]).unwrap(), root);
    }
    if let Some(alternatives) = schema["anyOf"].as_array() {
        let each = |(index, alternative)| {
            samples(alternative, root).into_iter().map(move |mut sample: Sample| {
                sample.choices.push(index);
                sample
            })
        };
        return alternatives.iter().enumerate().flat_map(each).collect();
    }
    let document = match schema["type"].as_str().or(schema["type"][0].as_str()) {
        Some("object") => return object_samples(schema, root),
        Some("array") => {
            let wrap = |sample: Sample| Sample { path: Vec::new(), document: json!([sample.document]), ..sample };
            return samples(&schema["items"], root).into_iter().map(wrap).collect();
        }
        Some("null") => return Vec::new(),
        _ if schema.get("not").is_some() => return Vec::new(),
        Some("string") => schema["examples"][0].clone(),
        Some("boolean") => true.into(),
        _ if schema["minimum"].as_i64() > Some(1) => schema["minimum"].clone(),
        _ => schema["enum"].get(0).cloned().unwrap_or(1.into()),
    };
    vec![Sample { path: Vec::new(), document, choices: Vec::new() }]
}

fn object_samples(schema: &Value, root: &Value) -> Vec<Sample> {
    let named = schema["properties"].as_object().unwrap().iter().map(|(key, inner)| (key.as_str(), inner));
    let free = schema["propertyNames"]["examples"][0].as_str().map(|key| (key, &schema["additionalProperties"]));
    let required = schema["required"].as_array().into_iter().flatten().filter_map(Value::as_str);
    let base: Value = required.map(|key| (key, samples(&schema["properties"][key], root).remove(0).document)).collect();
    let mut all = Vec::new();
    for (key, inner) in named.chain(free) {
        for mut sample in samples(inner, root) {
            let mut document = base.clone();
            document[key] = sample.document;
            complete(key, &mut document);
            sample.path.insert(0, key.into());
            all.push(Sample { document, ..sample });
        }
    }
    all
}

/// Meets the rules that a schema cannot state.
fn complete(key: &str, map: &mut Value) {
    match key {
        "mode" if map[key] == "0644" => map["content"] = "text".into(),
        "restart" => map["content"] = "text".into(),
        "from" => map[key] = "Cargo.toml".into(),
        "username" => map["password"] = json!({"env": "PASSWORD"}),
        "password" => map["username"] = "puller".into(),
        "ca" => map[key] = "tests/render/ca.crt".into(),
        "version" if map[key] == "2.1.5" => {}
        "runcVersion" => map["version"] = "2.1.5".into(),
        "version" | "values" | "namespace" => map["chart"] = "chart".into(),
        "ipvs" | "nftables" => map["mode"] = key.into(),
        "noProxy" => map["http"] = "http://proxy".into(),
        "gvisor" => map[key]["runtime_type"] = "io.containerd.runsc.v1".into(),
        "authorization-mode" => map[key] = "Node,RBAC".into(),
        _ => {}
    }
}

fn overlay(onto: &mut Value, value: Value) {
    match value {
        Value::Object(entries) => entries.into_iter().for_each(|(key, value)| overlay(&mut onto[key], value)),
        _ => *onto = value,
    }
}

/// The hundreds of flags, fields and gates share documents with their siblings, to keep this quick.
fn batches() -> Vec<(Vec<String>, Value)> {
    let schema = kubeplumb_spec::schema();
    let mut batches = BTreeMap::<_, (Vec<String>, Value)>::new();
    for Sample { path, document, choices } in samples(&schema, &schema) {
        let many = ["kubelet", "kubeletFlags", "flags", "featureGates"];
        let shared = path.iter().position(|key| many.contains(&key.as_str())).map_or(path.len(), |index| index + 1);
        let in_group = match path[0].as_str() {
            "nodeGroups" => 2,
            "controlPlane" => 1,
            _ => 0,
        };
        let is_map = path.len() > shared + 1;
        let (names, batch) = batches.entry((path[..shared].to_vec(), choices, is_map)).or_default();
        names.push(path[in_group..].join("."));
        overlay(batch, document);
    }
    batches.into_values().collect()
}

fn is_within(name: &str, outer: &str) -> bool {
    name.strip_prefix(outer).is_some_and(|rest| rest.is_empty() || rest.starts_with('.'))
}

#[test]
fn every_leaf_yields_a_setting_and_every_origin_has_one() {
    let mut walked = 0;
    for (leaves, mut document) in batches() {
        // It has the schema of a group, which is walked under `nodeGroups`.
        // What only the cloud holds has rules across keys, and its own tests.
        let is_the_clouds = |leaf: &String| OF_THE_CLOUD.iter().any(|key| is_within(leaf, key));
        let is_etcd_on_workers = document.get("nodeGroups").is_some() && leaves == ["machine.dataFolders.etcd"];
        if document.get("defaults").is_some() || is_etcd_on_workers || leaves.iter().any(is_the_clouds) {
            continue;
        }
        give_a_provider(&mut document, &leaves);
        if let Some(backups) = document.get_mut("backups").and_then(Value::as_object_mut) {
            let bucket =
                [("to", json!("s3://vault")), ("accessKeyID", json!("A")), ("secretAccessKey", json!({"env": "KEY"}))];
            bucket.into_iter().for_each(|(key, value)| _ = backups.entry(key).or_insert(value));
        }
        // The schema has the names of every managed version.
        let mut dropped = leaves.clone();
        for minor in 33..=*Catalog::minors().end() {
            document["kubernetes"] = format!("1.{minor}").into();
            let spec = spec(without_other_versions(document.clone()));
            let group = spec.groups.last().unwrap();
            let settings = try_render(&spec).unwrap().remove(&group.name).unwrap().bundle.settings;
            assert_eq!(group.origins.keys().find(|name| !settings.contains_key(*name)), None);
            let has_origin = |name: &&String| {
                group.origins.contains_key(*name)
                    || spec.declared.keys().any(|key| is_within(name, key))
                    || spec.provider.cloud().is_some() && DERIVED_FOR_A_CLOUD.contains(&name.as_str())
            };
            assert_eq!(settings.keys().find(|name| !has_origin(name)), None);
            dropped.retain(|leaf| !settings.keys().any(|name| is_within(leaf, name) || is_within(name, leaf)));
            dropped.retain(|leaf| NOT_SETTINGS.iter().all(|(key, _)| !is_within(leaf, key)));
            if dropped.is_empty() {
                break;
            }
        }
        walked += leaves.len();
        assert!(dropped.is_empty(), "no setting for {dropped:?}");
    }
    assert!(walked > 1000, "the walk reached only {walked} leaves");
}

/// Some keys are only for `ssh`, which also needs a host.
fn give_a_provider(document: &mut Value, leaves: &[String]) {
    let keys = [
        "hosts",
        "machine",
        "emptyDirQuota",
        "endpoint",
        "virtualIP",
        "images.repository",
        "images.etcdTag",
        "network.nodeMask",
        "provider.ssh",
    ];
    let needs_a_cloud = leaves.iter().any(|leaf| is_within(leaf, "cloudConfig") || leaf == "images.cloudController");
    if needs_a_cloud {
        overlay(document, json!({"provider": {"ssh": {"cloud": {"gce": {"project": "p"}}}}}));
    }
    if needs_a_cloud || leaves.iter().any(|leaf| keys.iter().any(|key| is_within(leaf, key))) {
        overlay(document, json!({"provider": {"ssh": {"user": "admin"}}}));
        if document["controlPlane"]["hosts"].is_null() {
            document["controlPlane"]["hosts"] = json!(["cp"]);
        }
    }
}

fn without_other_versions(document: Value) -> Value {
    let findings = check(document.clone()).findings;
    let versioned = findings.iter().filter(|finding| ["not-in-version", "locked-gate"].contains(&finding.rule));
    let names: Vec<&str> =
        versioned.filter_map(|finding| finding.message.split('`').nth(1)?.rsplit('.').next()).collect();
    without(document, &names)
}

fn without(value: Value, names: &[&str]) -> Value {
    let Value::Object(entries) = value else { return value };
    let kept = entries.into_iter().filter(|(key, _)| !names.contains(&key.as_str()));
    kept.map(|(key, value)| (key, without(value, names))).collect()
}

#[test]
fn the_schema_leaves_out_what_the_parser_refuses() {
    let schema = kubeplumb_spec::schema();
    assert_eq!(
        schema["properties"]["defaults"]["anyOf"],
        schema["properties"]["nodeGroups"]["additionalProperties"]["anyOf"]
    );
    let kubelet = &schema["$defs"]["kubelet"];
    assert_eq!(kubelet["properties"]["maxPods"]["type"], json!(["integer", "null"]));
    assert_eq!(kubelet["additionalProperties"], false);
    for refused in ["clusterDomain", "staticPodURLHeader", "MaxPods"] {
        assert_eq!(kubelet["properties"].get(refused), None);
        assert!(check(json!({"defaults": {"kubelet": {refused: 1}}})).spec.is_none());
    }
}
