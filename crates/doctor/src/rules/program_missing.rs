use kubeplumb_model::Node;
use kubeplumb_model::document::descend;
use kubeplumb_model::files::join;
use kubeplumb_model::node::Runtime;
use kubeplumb_syntax::yaml;

use super::{Needs, Rule, is_known_missing};
use crate::Findings;
use crate::wording::{list, short};

pub const RULE: Rule = Rule {
    name: "program-missing",
    summary: "A plugin or a runtime is named, and is not installed",
    explanation: "A network plugin that is missing fails every new pod, and so does the default runtime's program. The \
        kubelet exits when a credential provider is missing.",
    needs: Needs::Node,
    check,
};

fn check(node: &Node, found: &mut Findings) {
    let lacks = |folder: &str, name: &str| is_known_missing(node, &join(folder, name));
    if let Some(network) = &node.network {
        let named =
            network.plugins().iter().flat_map(|plugin| [plugin.get("type"), descend(plugin, &["ipam", "type"])]);
        // A copy of a node often leaves the programs out.
        let folders: Vec<_> = network.plugin_folders.iter().filter(|it| node.files.is_folder(it)).collect();
        for (name, at) in named.flatten().filter_map(|it| Some((it.as_str()?, &it.at))).filter(|_| !folders.is_empty())
        {
            // Azure's plugin has this one built in.
            if name != "azure-cns" && folders.iter().all(|folder| lacks(folder, name)) {
                let message = format!(
                    "the network plugin `{}` is not in {}, so no pod gets this network",
                    short(name),
                    short(&list(&folders))
                );
                found.error(at, message, "install it there, or give the runtime the folder that has it");
            }
        }
        let program = match network.runtime {
            Runtime::CriO => node
                .crio(&["crio", "runtime", "default_runtime"])
                .and_then(|name| node.crio(&["crio", "runtime", "runtimes", name.as_str()?, "runtime_path"])),
            _ => node.containerd.as_ref().and_then(|it| {
                Some(&it.cri(&["containerd", "runtimes", it.default_runtime(), "options", "BinaryName"])?.value)
            }),
        };
        if let Some((path, at)) =
            program.and_then(|it| Some((it.as_str().filter(|path| path.starts_with('/'))?, &it.at)))
            && node.files.is_folder(kubeplumb_model::files::parent(path))
            && lacks("/", path)
        {
            found.warning(
                at,
                format!("the default runtime's program, {}, does not exist, so no pod starts", short(path)),
                "install it, or fix the path",
            );
        }
    }
    let folder =
        node.kubelets.iter().find_map(|kubelet| kubelet.launch.line.given("image-credential-provider-bin-dir"));
    let Some(folder) = folder.map(|flag| &flag.value).filter(|folder| node.files.is_folder(folder)) else { return };
    let configs = node.configs.iter().filter(|it| it.format.is("CredentialProviderConfig"));
    for name in configs.flat_map(|config| config.document.items(&["providers"])).filter_map(|it| it.get("name")) {
        if let Some(program) = yaml::Node::as_str(name).filter(|program| lacks(folder, program)) {
            let message = format!(
                "the credential provider `{}` is not in {}, so the kubelet exits",
                short(program),
                short(folder)
            );
            found.error(&name.at, message, "give the provider its program's name");
        }
    }
}
