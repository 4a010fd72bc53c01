//! Where the container runtime looks for the pod network, and what it finds.

use kubeplumb_syntax::yaml;

use crate::Node;
use crate::document::{Document, one_or_many};
use crate::node::Runtime;

pub struct Network {
    /// In the order in which the runtime sorts them. It uses the first.
    pub documents: Vec<Document>,
    pub plugin_folders: Vec<String>,
    pub runtime: Runtime,
}

const MAX_FILES: usize = 20;

impl Network {
    pub fn read(node: &Node) -> Option<Self> {
        let runtime = node.kubelets.iter().find_map(|kubelet| node.runtime(kubelet))?;
        let texts = |setting: Option<&yaml::Node>| -> Vec<String> {
            let texts = setting.into_iter().flat_map(one_or_many).filter_map(yaml::Node::as_str);
            texts.filter(|text| !text.is_empty()).map(String::from).collect()
        };
        let (folder, mut plugin_folders) = match runtime {
            Runtime::Containerd => {
                let cni = |key| texts(node.containerd.as_ref()?.cri(&["cni", key]).map(|entry| &entry.value)).into();
                let [folder, one, many] =
                    ["conf_dir", "bin_dir", "bin_dirs"].map(|key| Option::unwrap_or_default(cni(key)));
                (folder, [one, many].concat())
            }
            Runtime::CriO => {
                let of = |key| texts(node.crio(&["crio", "network", key]));
                (of("network_dir"), of("plugin_dirs"))
            }
            Runtime::Docker => return None,
        };
        if plugin_folders.is_empty() {
            // Distributions build the runtimes with folders of their own.
            plugin_folders = ["/opt/cni/bin", "/usr/lib/cni", "/usr/libexec/cni"].map(String::from).into();
        }
        let paths = node.files.list(folder.first().map_or("/etc/cni/net.d", String::as_str)).unwrap_or_default();
        let paths = paths.iter().filter(|path| [".conf", ".conflist", ".json"].iter().any(|end| path.ends_with(end)));
        let documents = paths.take(MAX_FILES).filter_map(|path| Document::load(node.files, path)).collect();
        Some(Self { documents, plugin_folders, runtime })
    }

    /// The plugins of the network in use. A `.conf` file is itself one plugin.
    pub fn plugins(&self) -> &[yaml::Node] {
        let root = self.documents.first().and_then(|document| document.root.as_ref());
        root.map(|root| root.get("plugins").map_or(std::slice::from_ref(root), yaml::Node::items)).unwrap_or_default()
    }
}
