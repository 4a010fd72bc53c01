//! The pods that the kubelet loads from a folder.

use kubeplumb_catalog::Component;
use kubeplumb_syntax::pflag::Argument;
use kubeplumb_syntax::yaml::Node;
use kubeplumb_syntax::{Location, Sourced};

use crate::document::{Document, descend, items};
use crate::files::{Files, file_name, join};
use crate::invocation::{Invocation, component_named};
use crate::launch::{Launch, Mount, View};
use crate::systemd::{Environment, UNKNOWN};
use crate::version;

#[derive(Debug, Clone)]
pub struct Manifest {
    pub file: String,
    pub document: Document,
    /// `None` if the file does not hold a pod with a name.
    pub pod: Option<Pod>,
}

#[derive(Debug, Clone)]
pub struct Pod {
    pub name: String,
    pub namespace: String,
    pub at: Location,
    pub containers: Vec<Container>,
}

#[derive(Debug, Clone)]
pub struct Container {
    pub image: Option<Sourced<String>>,
    /// `command` and then `args`, with `$(NAME)` expanded.
    pub command: Vec<Argument>,
    /// The same words before that.
    pub written: Vec<String>,
    /// A value that comes from elsewhere is [`UNKNOWN`].
    pub env: Vec<(String, Sourced<String>)>,
    pub view: View,
    /// If it runs a Kubernetes component or etcd.
    pub launch: Option<Launch>,
}

/// Every file whose name does not start with a dot, whatever it ends in, in byte order. `folder` may be one file.
pub fn load(files: &dyn Files, folder: &str) -> Vec<Manifest> {
    load_for(files, folder, None)
}

/// With `minor`, the components are taken to be of that Kubernetes version whatever their images say.
pub fn load_for(files: &dyn Files, folder: &str, minor: Option<u32>) -> Vec<Manifest> {
    let paths = files.list(folder).unwrap_or_else(|_| vec![folder.to_owned()]);
    let loaded = paths.iter().filter(|path| !file_name(path).starts_with('.') && !files.is_folder(path));
    let manifest = |document: Document| {
        let pod = document.root.as_ref().and_then(|root| Pod::read(root, minor));
        Manifest { file: document.path.clone(), document, pod }
    };
    loaded.filter_map(|path| Document::load(files, path)).map(manifest).collect()
}

impl Pod {
    fn read(root: &Node, minor: Option<u32>) -> Option<Self> {
        let name = descend(root, &["metadata", "name"]).filter(|_| text(root, "kind") == Some("Pod"))?;
        let namespace = descend(root, &["metadata", "namespace"]).and_then(Node::as_str).unwrap_or("default");
        let volumes = items(root, &["spec", "volumes"]);
        let containers = items(root, &["spec", "containers"]).iter().map(|node| Container::read(node, volumes, minor));
        Some(Self {
            name: name.as_str()?.to_owned(),
            namespace: namespace.to_owned(),
            at: name.at.clone(),
            containers: containers.collect(),
        })
    }

    pub fn launches(&self) -> impl Iterator<Item = &Launch> {
        self.containers.iter().filter_map(|container| container.launch.as_ref())
    }
}

impl Container {
    fn read(node: &Node, volumes: &[Node], minor: Option<u32>) -> Self {
        let sourced = |node: &Node| Some(Sourced { value: node.as_str()?.to_owned(), at: node.at.clone() });
        let image = node.get("image").and_then(sourced);
        let mut env = Vec::new();
        for variable in items(node, &["env"]) {
            let value = match text(variable, "value") {
                None if variable.get("valueFrom").is_some() => UNKNOWN.into(),
                value => expand(value.unwrap_or_default(), &env),
            };
            let name = text(variable, "name").unwrap_or_default().to_owned();
            env.push((name, Sourced { value, at: variable.at.clone() }));
        }
        let words = items(node, &["command"]).iter().chain(items(node, &["args"]));
        let written = words.clone().filter_map(sourced).map(|word| word.value).collect();
        let command: Vec<_> =
            words.filter_map(sourced).map(|word| Argument::new(expand(&word.value, &env), word.at)).collect();
        let view = View::Pod(items(node, &["volumeMounts"]).iter().filter_map(|node| mount(node, volumes)).collect());

        let by_image = || {
            let image = image.as_ref().filter(|_| command.first().is_some_and(|word| word.text.starts_with('-')))?;
            let component = component_named(file_name(&image.value).split([':', '@']).next()?, false)?;
            Some(Invocation { component, at: image.at.clone(), arguments: command.clone(), in_container: true })
        };
        let launch = Invocation::find(&command, &Environment::default()).or_else(by_image).map(|invocation| {
            let of_image = |major| image.as_ref().and_then(|image| version::of_image(&image.value, major));
            let minor = if invocation.component == Component::Etcd { of_image(3) } else { minor.or(of_image(1)) };
            Launch { view: view.clone(), ..Launch::new(&invocation, minor) }
        });
        Self { image, command, written, env, view, launch }
    }
}

fn text<'a>(node: &'a Node, key: &str) -> Option<&'a str> {
    node.get(key)?.as_str()
}

fn mount(node: &Node, volumes: &[Node]) -> Option<Mount> {
    let volume = volumes.iter().find(|volume| text(volume, "name") == text(node, "name"));
    let source = volume.and_then(|volume| descend(volume, &["hostPath", "path"])?.as_str());
    Some(Mount {
        path: text(node, "mountPath")?.to_owned(),
        host_path: source.map(|source| text(node, "subPath").map_or(source.into(), |part| join(source, part))),
        read_only: node.get("readOnly").and_then(Node::as_bool) == Some(true),
        at: node.at.clone(),
    })
}

/// Replaces `$(NAME)` and `$$`. A name that is not defined stays as it is.
fn expand(text: &str, env: &[(String, Sourced<String>)]) -> String {
    /// Linux refuses a longer argument.
    const MAX_BYTES: usize = 128 << 10;
    let (mut expanded, mut rest) = (String::new(), text);
    while let Some((before, after)) = rest.split_once('$').filter(|_| expanded.len() < MAX_BYTES) {
        let reference = after.strip_prefix('(').and_then(|inner| inner.split_once(')'));
        let defined = reference.and_then(|(name, rest)| Some((env.iter().rfind(|(known, _)| known == name)?, rest)));
        let (value, remaining) = match defined {
            Some(((_, value), rest)) => (value.value.as_str(), rest),
            None => ("$", after.strip_prefix('$').unwrap_or(after)),
        };
        expanded.extend([before, value]);
        rest = remaining;
    }
    expanded + rest
}
