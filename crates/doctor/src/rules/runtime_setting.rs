use kubeplumb_model::containerd::Containerd;
use kubeplumb_model::{Extent, Node};
use kubeplumb_syntax::go;

use super::{Needs, Rule};
use crate::Findings;
use crate::wording::short;

pub const RULE: Rule = Rule {
    name: "runtime-setting",
    summary: "The container runtime cannot use a registry or runtime setting",
    explanation: "CRI-O exits when its default runtime has no table. containerd 2.1 and 2.2 read a `config_path` with \
        a colon as one folder, and 2.2 refuses inline mirrors even beside an empty one. containerd's version \
        comes from Debian's package.",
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
