use kubeplumb_model::config::{Config, Format};
use kubeplumb_model::containerd::Containerd;
use kubeplumb_model::document::one_or_many;
use kubeplumb_model::files::{join, parent};
use kubeplumb_model::node::Runtime;
use kubeplumb_model::{Extent, Node};
use kubeplumb_syntax::{go, yaml};

use super::{Needs, Rule, is_known_missing};
use crate::Findings;
use crate::wording::short;

pub const RULE: Rule = Rule {
    name: "runtime-setting",
    summary: "The container runtime cannot use a registry or runtime setting",
    explanation: "CRI-O exits when its default runtime has no table. containerd 2.1 and 2.2 read a `config_path` with \
        a colon as one folder, and 2.2 refuses inline mirrors even beside an empty one. containerd's version \
        comes from Debian's package. The files that it is told of must exist, and its socket must be the \
        kubelet's.",
    needs: Needs::File,
    check,
};

const FAILS: &str = "so containerd's CRI plugin fails to load";

fn check(node: &Node, found: &mut Findings) {
    if let Some(default) = node.crio(&["crio", "runtime", "default_runtime"]).filter(|_| node.extent != Extent::Partial)
        && let Some(name) = default.as_str().filter(|name| !matches!(*name, "" | "runc" | "crun"))
        && node.crio(&["crio", "runtime", "runtimes", name]).is_none()
    {
        let (message, name) =
            (format!("default_runtime is `{}`, which has no table, so CRI-O exits", short(name)), short(name));
        found.error(&default.at, message, format!("define it in [crio.runtime.runtimes.{name}]"));
    }
    if let Some(containerd) = &node.containerd {
        check_registries(containerd, found);
        check_files(node, containerd, found);
        check_socket(node, containerd, found);
        for key in ["image_pull_progress_timeout", "stream_idle_timeout", "drain_exec_sync_io_timeout"] {
            if let Some(entry) = containerd.cri(&[key])
                && let Some(text) = entry.value.as_str().filter(|text| !text.is_empty() && go::duration(text).is_none())
            {
                found.error(
                    &entry.key_at,
                    format!("{key} is `{}`, {FAILS}", short(text)),
                    "write a duration with a unit, such as 5m",
                );
            }
        }
        let default = containerd.default_runtime();
        if let Some(entry) = containerd.cri(&["containerd", "runtimes", default, "runtime_type"])
            && let Some(gone @ ("io.containerd.runc.v1" | "io.containerd.runtime.v1.linux")) = entry.value.as_str()
            && containerd.modern
        {
            let message = format!("containerd 2 has no runtime_type `{gone}`, so no pod starts");
            found.warning(&entry.key_at, message, "write io.containerd.runc.v2");
        }
        if let Some(table) = containerd.cri(&["containerd", "runtimes", default]).filter(|_| default != "runc")
            && containerd.runtime_type(default).is_none_or(str::is_empty)
        {
            let message = format!("the default runtime `{}` has no runtime_type, so no pod starts", short(default));
            found.warning(&table.key_at, message, "set it, usually to io.containerd.runc.v2");
        }
    }
}

fn check_registries(containerd: &Containerd, found: &mut Findings) {
    let folders = containerd.cri(&["registry", "config_path"]);
    let text = folders.and_then(|entry| entry.value.as_str()).unwrap_or_default();
    match (containerd.release, folders, containerd.cri(&["registry", "mirrors"])) {
        (Some([2, 2, ..=1]), _, Some(mirrors)) if text.is_empty() && !mirrors.value.entries().is_empty() => {
            let message =
                format!("containerd 2.2 fills in an empty config_path and refuses mirrors beside it, {FAILS}");
            found.error(&mirrors.key_at, message, "move the mirrors to hosts.toml files below config_path");
        }
        (Some([2, 1 | 2, _]), Some(entry), _) if text.contains(':') => {
            let is_local = containerd.cri(&["use_local_image_pull"]).and_then(|it| it.value.as_bool()) == Some(true);
            if !is_local {
                let message =
                    "this containerd takes all of config_path for one folder when it pulls, so it finds no hosts.toml";
                found.warning(&entry.key_at, message, "name one folder");
            }
        }
        _ => {}
    }
}

fn check_files(node: &Node, containerd: &Containerd, found: &mut Findings) {
    let mut require = |value: &yaml::Node, folder: &str, key: &str, outcome: &str| {
        let path = value.as_str().filter(|path| !path.is_empty()).map(|path| join(folder, path));
        if let Some(path) = path.filter(|path| is_known_missing(node, path)) {
            let message = format!("{}, which `{key}` names, does not exist, {outcome}", short(&path));
            found.warning(&value.at, message, "create it, or fix the path");
        }
    };
    let runtimes = containerd.cri(&["containerd", "runtimes"]).map(|it| it.value.entries()).unwrap_or_default();
    for spec in runtimes.iter().filter_map(|runtime| runtime.value.get("base_runtime_spec")) {
        require(spec, "/", "base_runtime_spec", FAILS);
    }
    let is_hosts = |it: &&Config| it.format == Format::Containerd && it.document.path.ends_with("/hosts.toml");
    for file in node.configs.iter().filter(is_hosts).map(|config| &config.document) {
        for host in file.entries(&["host"]).iter().map(|entry| &entry.value).chain(&file.root) {
            for key in ["ca", "client"] {
                let paths = host.get(key).into_iter().flat_map(one_or_many).flat_map(one_or_many);
                paths.for_each(|path| require(path, parent(&file.path), key, "so pulls from this registry fail"));
            }
        }
    }
}

fn check_socket(node: &Node, containerd: &Containerd, found: &mut Findings) -> Option<()> {
    node.kubelets.iter().find(|kubelet| node.runtime(kubelet) == Some(Runtime::Containerd))?;
    let address = containerd.documents.iter().rev().find_map(|file| file.get(&["grpc", "address"]))?;
    let socket = address.as_str().filter(|it| !it.is_empty() && !it.ends_with("run/containerd/containerd.sock"))?;
    let has_flags = node.service("containerd.service").is_some_and(|unit| unit.arguments().len() > 1);
    if !has_flags && node.extent != Extent::Partial && !node.files.exists("/run/containerd/containerd.sock") {
        let message = format!("containerd's address is {}, and the kubelet dials its usual socket", short(socket));
        found.warning(&address.at, message, "give the kubelet that socket as its containerRuntimeEndpoint");
    }
    Some(())
}
