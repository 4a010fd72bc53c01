use std::collections::{BTreeMap, BTreeSet};

use super::groups::Origins;
use super::owned_flags::LAYOUT;
use crate::findings::{Findings, Problem};
use crate::formats::{Format, NODE_PATH, TEXT, URL, WORD, is_dns_label, is_host_and_port};
use crate::shape::{Record, Shape};
use crate::tree::Item;
use crate::{Containerd, Origin};

const CRI: &str = "io.containerd.grpc.v1.cri";
const DEFAULT_RUNTIME: (&str, &str) = ("runc", "io.containerd.runc.v2");

const REGISTRY: Format = Format::new("a registry's host, with no scheme or path", "docker.io", |text| {
    text == "_default" || is_host_and_port(text)
});

const RUNTIME: Format = Format::new("a name of lower-case letters, digits and inner dashes", "gvisor", is_dns_label);
const VERSION: Format = Format::new("a version of three numbers", "2.1.5", is_version);
const RUNC_VERSION: Format = Format::new("a version of three numbers", "1.3.4", is_version);
const PLUGIN_ID: Format =
    Format::new("a plugin's full name", "io.containerd.gc.v1.scheduler", |id| id.split('.').count() >= 4);
const PLUGIN: Format = PLUGIN_ID.vetted(|id| {
    let problem =
        || Problem::invalid("is not read from a file of version 2, which kubeplumb writes", format!("use `{CRI}`"));
    (id == "cri" || id.starts_with("io.containerd.cri.v1.")).then(problem)
});
const DISABLED_PLUGIN: Format = PLUGIN_ID.vetted(|id| {
    let problem = || Problem::new("owned-setting", "turns off the CRI, which the kubelet needs", "remove it");
    id.split('.').any(|part| part == "cri").then(problem)
});

fn is_version(text: &str) -> bool {
    let is_number = |part: &str| part.parse::<u32>().is_ok_and(|number| number.to_string() == part);
    text.split('.').count() == 3 && text.split('.').all(is_number)
}

pub fn shape() -> Record {
    Record::new("a key of `containerd`")
        .described(
            "version",
            Shape::Text(&VERSION),
            "The containerd that kubeplumb brings, in place of the host's own.",
        )
        .described("runcVersion", Shape::Text(&RUNC_VERSION), "The runc that comes with it.")
        .described(
            "mirrors",
            Shape::map(&REGISTRY, Shape::one_or_list(Shape::Text(&URL))),
            "Each registry's mirrors, in order.",
        )
        .described("registries", super::registries::shape(), "The CA and the login of each private registry or mirror.")
        .described("runtimes", runtimes(), "Runtime handlers, each with its table of config.toml.")
        .described("config", config(), "Anything else in config.toml, version 2.")
}

/// A table in which kubeplumb checks only some keys. The live proof finds those that containerd ignores.
fn table() -> Record {
    Record::new("spelt as containerd spells it").others(&TEXT, Shape::Any)
}

fn runtimes() -> Shape {
    let cgroups = Problem::new("owned-setting", "must be true, to match the kubelet's cgroup driver", "remove it");
    let runtime = table()
        .described("runtime_type", Shape::Text(&WORD), "Its shim, such as io.containerd.runsc.v1.")
        .key("runtime_path", Shape::Text(&NODE_PATH))
        .key("pod_annotations", Shape::list(Shape::Text(&TEXT)))
        .key("container_annotations", Shape::list(Shape::Text(&TEXT)))
        .key("privileged_without_host_devices", Shape::Bool)
        .key("base_runtime_spec", Shape::Text(&NODE_PATH))
        .key("options", table().key("SystemdCgroup", Shape::Fixed(true, cgroups)));
    Shape::map(&RUNTIME, runtime.into())
}

fn config() -> Record {
    let layout = Problem::owned(LAYOUT);
    let secret = Problem::secret("use `containerd.registries` instead");
    let certificates = "use `containerd.registries` instead";
    let host = table().refused(&["auth"], &secret).refused(&["tls"], &Problem::owned(certificates));
    let registry = table()
        .refused(&["config_path", "mirrors"], &Problem::owned("use `containerd.mirrors` instead"))
        .refused(&["auths"], &secret)
        .key("configs", Shape::map(&TEXT, host.into()))
        .key("headers", table().refused(&["Authorization", "Proxy-Authorization", "Cookie"], &secret));
    let cri = table()
        .refused(&["sandbox_image"], &layout)
        .key("registry", registry)
        .key("containerd", table().key("runtimes", runtimes()));
    let sections = ["ttrpc", "debug", "metrics", "cgroup", "timeouts", "proxy_plugins", "stream_processors"];
    (sections
        .into_iter()
        .fold(Record::new("a top-level key of containerd's config.toml"), |top, key| top.key(key, table())))
    .refused(&["version", "state"], &layout)
    .refused(&["root"], &Problem::owned("set `machine.dataFolders.containerd` instead"))
    .refused(&["imports"], &Problem::owned("write the settings here: an import replaces a plugin's table whole"))
    .key("grpc", table().refused(&["address"], &layout))
    .key("plugins", table().others(&PLUGIN, table().into()).key(CRI, cri))
    .key("disabled_plugins", Shape::list(Shape::Text(&DISABLED_PLUGIN)))
    .key("required_plugins", Shape::list(Shape::Text(&PLUGIN_ID)))
    .key("oom_score", Shape::Integer { min: -1000, max: 1000 })
    .key("plugin_dir", Shape::Text(&NODE_PATH))
    .key("temp", Shape::Text(&NODE_PATH))
}

pub fn read(group: &Item, origins: &mut Origins, findings: &mut Findings) -> Containerd {
    let Some(containerd) = group.get("containerd") else { return Containerd::default() };
    let mut mirrors = BTreeMap::new();
    for (registry, urls) in containerd.entries_of("mirrors") {
        let name = format!("containerd.mirrors.{registry}");
        let list: Vec<String> = urls.texts().map(str::to_owned).collect();
        if urls.items().is_empty() || urls.is_map() {
            findings.refuse(
                &name,
                &urls.at,
                Problem::invalid("lists no mirror", "add a URL; `null` removes inherited ones"),
            );
        } else if list.iter().collect::<BTreeSet<_>>().len() < list.len() {
            findings.refuse(&name, &urls.at, Problem::new("duplicate-key", "lists a mirror twice", "keep one"));
        }
        origins.insert(name, urls.origin());
        mirrors.insert(registry.to_owned(), list);
    }

    let mut runtimes = BTreeMap::new();
    for (runtime, item) in containerd.entries_of("runtimes").filter(|(_, item)| item.is_map()) {
        let name = format!("containerd.runtimes.{runtime}");
        let mut table = item.to_object();
        origins.extend(item.leaves(&name).into_iter().map(|(name, leaf)| (name, leaf.origin())));
        if let Some(twin) = containerd.find(&["config", "plugins", CRI, "containerd", "runtimes", runtime]) {
            let cause = format!("is also set under `containerd.config`, on line {}", twin.at.line);
            findings.refuse(&name, &item.at, Problem::new("conflict", cause, "keep all its keys under `runtimes`"));
        }
        if !table.contains_key("runtime_type") {
            if runtime != DEFAULT_RUNTIME.0 {
                let help = format!("name its shim, as in `runtime_type: {}`", DEFAULT_RUNTIME.1);
                findings.refuse(&name, &item.at, Problem::new("missing-key", "has no `runtime_type`", help));
            }
            table.insert("runtime_type".into(), DEFAULT_RUNTIME.1.into());
            origins.insert(format!("{name}.runtime_type"), Origin { at: item.at.clone(), overrode: None });
        }
        runtimes.insert(runtime.to_owned(), table);
    }

    let config = containerd.get("config");
    let leaves = config.into_iter().flat_map(|config| config.leaves("containerd.config"));
    origins.extend(leaves.map(|(name, leaf)| (name, leaf.origin())));
    let mut read_version = |key: &str| {
        let item = containerd.get(key)?;
        origins.insert(format!("containerd.{key}"), item.origin());
        item.text().map(str::to_owned)
    };
    let (version, runc_version) = (read_version("version"), read_version("runcVersion"));
    if let Some(runc) = containerd.get("runcVersion").filter(|_| version.is_none()) {
        let problem = Problem::new("missing-key", "comes only with a containerd", "set `containerd.version` too");
        findings.refuse("containerd.runcVersion", &runc.at, problem);
    }
    Containerd {
        version,
        runc_version,
        mirrors,
        runtimes,
        registries: BTreeMap::new(),
        config: config.map(Item::to_object).unwrap_or_default(),
    }
}
