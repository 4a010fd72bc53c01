//! Lays a bundle's config.toml, which has version 2, over the one that a host already had.

mod imports;

use serde_json::{Value, json};

pub use self::imports::{Essential, Layers};
use crate::compare::is_zero;

pub const CRI: &str = "io.containerd.grpc.v1.cri";
const IMAGES: &str = "io.containerd.cri.v1.images";
const RUNTIME: &str = "io.containerd.cri.v1.runtime";
pub const REGISTRY_FOLDERS: [&str; 4] = ["plugins", CRI, "registry", "config_path"];
/// Version 2 has no place for this key. containerd 2 takes it from here in any file, and 1.x passes over the table.
const LOCAL_PULLS: [&str; 3] = ["plugins", IMAGES, "use_local_image_pull"];

#[derive(Debug, thiserror::Error)]
pub enum Conflict {
    #[error("it is not TOML: {}; correct it or move it away", .0.message())]
    Syntax(#[from] toml::de::Error),
    #[error("it names plugins as version 1 did; convert it to `version = 2` or move it away")]
    VersionOne,
    #[error(
        "its `registry.{0}` cannot be used together with /etc/containerd/certs.d; \
         remove it, and use the spec's `containerd.mirrors` and `files`"
    )]
    Registry(&'static str),
}

/// Where a key of version 2 is in a later version of the file.
pub fn moved(path: &[&str], version: u64) -> Vec<String> {
    let to = |plugin, rest: &[&str]| [&["plugins", plugin], rest].concat().into_iter().map(String::from).collect();
    match (version, path) {
        (3.., ["plugins", CRI, inner @ ..]) => match inner {
            ["sandbox_image"] => to(IMAGES, &["pinned_images", "sandbox"]),
            ["containerd", key @ ("snapshotter" | "disable_snapshot_annotations" | "discard_unpacked_layers")] => {
                to(IMAGES, &[key])
            }
            ["containerd", "runtimes", name, "sandbox_mode"] => {
                to(RUNTIME, &["containerd", "runtimes", name, "sandboxer"])
            }
            ["registry" | "max_concurrent_downloads" | "stats_collect_period", ..] => to(IMAGES, inner),
            ["image_decryption" | "image_pull_progress_timeout" | "image_pull_with_sync_fs", ..] => to(IMAGES, inner),
            [key, ..] if key.contains("stream") || *key == "disable_tcp_service" => to(CRI, inner),
            _ => to(RUNTIME, inner),
        },
        (4.., ["metrics", "grpc_histogram"]) => to("io.containerd.metrics.v1.grpc-prometheus", &path[1..]),
        (4.., ["grpc", key]) if key.starts_with("tcp_") => to("io.containerd.server.v1.grpc-tcp", &[&key[4..]]),
        (4.., ["debug", "address" | "uid" | "gid"] | ["grpc" | "ttrpc" | "metrics", _]) => {
            to(&format!("io.containerd.server.v1.{}", path[0]), &path[1..])
        }
        _ => path.iter().map(|&key| key.into()).collect(),
    }
}

/// The result keeps the host's version, and each of its settings that `ours` lacks.
pub fn lay_over(hosts: &str, ours: &str) -> Result<String, Conflict> {
    let (mut config, wanted): (Value, Value) = (toml::from_str(hosts)?, toml::from_str(ours)?);
    let version = config["version"].as_u64().unwrap_or_default().max(2);
    config["version"] = version.into();
    // Docker's package turns the CRI off.
    if let Some(Value::Array(disabled)) = config.get_mut("disabled_plugins") {
        disabled.retain(|name| name.as_str().is_none_or(|name| name.split('.').all(|part| part != "cri")));
    }
    let listed = config["disabled_plugins"].as_array().into_iter().flatten().filter_map(Value::as_str);
    if keys(&config["plugins"]).chain(listed).any(|name| !name.contains('.')) {
        return Err(Conflict::VersionOne);
    }
    let in_cri = |inner: &[&str]| moved(&[&["plugins", CRI], inner].concat(), version);
    let registry = get(&config, &in_cri(&["registry"]));
    if !is_zero(&registry["mirrors"]) {
        return Err(Conflict::Registry("mirrors"));
    }
    if keys(&registry["configs"]).any(|host| !registry["configs"][host]["tls"].is_null()) {
        return Err(Conflict::Registry("configs.*.tls"));
    }

    each_leaf(&wanted, &mut Vec::new(), &mut |path, value| {
        let there = moved(path, version);
        match (path, value.as_str()) {
            (["version"], _) => {}
            (["plugins", CRI, "registry", "config_path"], Some(first)) => {
                let others = get(&config, &there).as_str().unwrap_or_default().split(':');
                let others = others.filter(|other| !["", first].contains(other));
                *entry(&mut config, &there) = [first].into_iter().chain(others).collect::<Vec<_>>().join(":").into();
            }
            // containerd refuses a file that has both keys.
            (["plugins", CRI, "cni", "bin_dir"], _) if !is_zero(get(&config, &in_cri(&["cni", "bin_dirs"]))) => {
                if let Value::Array(folders) = entry(&mut config, &in_cri(&["cni", "bin_dirs"])) {
                    folders.retain(|folder| folder != value);
                    folders.insert(0, value.clone());
                }
            }
            _ => *entry(&mut config, &there) = value.clone(),
        }
    });
    match_cgroup_driver(entry(&mut config, &in_cri(&["containerd", "runtimes"])));
    if lacks_local_pulls(&config) {
        *entry(&mut config, &LOCAL_PULLS) = true.into();
    }
    if config == wanted {
        return Ok(ours.into());
    }
    let header = ours.lines().take_while(|line| line.starts_with('#')).map(|line| format!("{line}\n"));
    let body = toml::to_string(&config).expect("it was read from TOML");
    Ok(format!("{}# It keeps the other settings that this host had.\n{body}", header.collect::<String>()))
}

/// Looks up a key of version 2 in a file of any version.
pub fn setting<'a>(config: &'a Value, path: &[&str]) -> &'a Value {
    let at = |path| get(config, &moved(path, config["version"].as_u64().unwrap_or_default()));
    match (path, at(path)) {
        (["plugins", CRI, "cni", "bin_dir"], folder) if is_zero(folder) => &at(&["plugins", CRI, "cni", "bin_dirs"])[0],
        (_, value) => value,
    }
}

/// From containerd 2.1, only local pulls split a list of registry folders. Other pulls take it for one folder's name.
pub fn lacks_local_pulls(config: &Value) -> bool {
    setting(config, &REGISTRY_FOLDERS).as_str().is_some_and(|folders| folders.contains(':'))
        && *get(config, &LOCAL_PULLS) != true
}

/// Whether pulls find none of the registry folders, given the output of `containerd config dump`.
pub fn misreads_folders(dump: &Value) -> bool {
    let images = &dump["plugins"][IMAGES];
    // Each of these makes containerd turn to local pulls by itself.
    let falls_back = images["disable_snapshot_annotations"] == false
        || images["max_concurrent_downloads"].as_i64().is_some_and(|number| number != 3)
        || ["discard_unpacked_layers", "image_pull_with_sync_fs"].iter().any(|key| images[key] == true)
        || ["configs", "auths"].iter().any(|key| !is_zero(&images["registry"][key]));
    // A containerd before 2.1 does not know the key.
    !get(dump, &LOCAL_PULLS).is_null() && lacks_local_pulls(dump) && !falls_back
}

/// Each runtime has its own cgroup driver, and runc's default is not the kubelet's.
pub fn match_cgroup_driver(runtimes: &mut Value) {
    for runtime in runtimes.as_object_mut().into_iter().flat_map(|runtimes| runtimes.values_mut()) {
        if runtime["runtime_type"] == "io.containerd.runc.v2" {
            *entry(runtime, &["options", "SystemdCgroup"]) = true.into();
        }
    }
}

pub fn get<'a>(table: &'a Value, path: &[impl AsRef<str>]) -> &'a Value {
    path.iter().fold(table, |value, key| &value[key.as_ref()])
}

/// Makes what is missing as empty tables.
pub fn entry<'a>(table: &'a mut Value, path: &[impl AsRef<str>]) -> &'a mut Value {
    path.iter().fold(table, |table, key| {
        if !table.is_object() {
            *table = json!({});
        }
        table.as_object_mut().expect("it was just made one").entry(key.as_ref()).or_insert(json!({}))
    })
}

fn keys(table: &Value) -> impl Iterator<Item = &str> {
    table.as_object().into_iter().flat_map(|table| table.keys().map(String::as_str))
}

fn each_leaf<'a>(value: &'a Value, path: &mut Vec<&'a str>, visit: &mut impl FnMut(&[&str], &Value)) {
    let Value::Object(table) = value else { return visit(path, value) };
    for (key, inner) in table {
        path.push(key);
        each_leaf(inner, path, visit);
        path.pop();
    }
}
