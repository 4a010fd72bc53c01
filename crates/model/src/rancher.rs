//! k3s and RKE2, which turn `config.yaml` and its fragments into their own flags, and some of those into others'.

use std::collections::BTreeMap;

use kubeplumb_catalog::Component;
use kubeplumb_syntax::pflag::{self, Argument, Arity, CommandLine, Dialect};
use kubeplumb_syntax::yaml::{self, Entry, Node};

use crate::config::{Config, Format};
use crate::document::{Document, one_or_many};
use crate::files::{Files, file_name};
use crate::launch::Launch;
use crate::shape::{Family, Shape};
use crate::systemd::Service;

pub const ROLES: [&str; 4] = ["k3s server", "k3s agent", "rke2 server", "rke2 agent"];
const PASSED_ON: [(&str, Component); 6] = [
    ("kubelet-arg", Component::Kubelet),
    ("kube-proxy-arg", Component::KubeProxy),
    ("kube-apiserver-arg", Component::ApiServer),
    ("kube-controller-manager-arg", Component::ControllerManager),
    ("kube-scheduler-arg", Component::Scheduler),
    ("etcd-arg", Component::Etcd),
];

#[derive(Debug, Clone)]
pub struct Rancher {
    /// One of [`ROLES`].
    pub role: &'static str,
    pub shape: Shape,
    /// Of the main file, which need not exist.
    pub path: String,
    /// The main file and then the fragments.
    pub documents: Vec<Document>,
    /// Files among the fragments that are not read.
    pub skipped: Vec<String>,
    /// The unit's own flags, which come after those from the files.
    pub line: CommandLine,
}

impl Rancher {
    pub fn of_service(files: &dyn Files, service: &Service) -> Option<Self> {
        let words = service.arguments();
        let role_at = |pair: &[Argument]| {
            ROLES.into_iter().find(|role| *role == format!("{} {}", file_name(&pair[0].text), pair[1].text))
        };
        let (index, role) = words.windows(2).enumerate().find_map(|(index, pair)| Some((index, role_at(pair)?)))?;
        let line = pflag::parse(&words[index + 2..], Dialect::Go, |_| Arity::Unknown);
        let variable = service.environment.get(&format!("{}_CONFIG_FILE", product(role).to_uppercase()));
        let flag = line.given("config").or(line.given("c")).map(|flag| flag.value.clone());
        let path = variable.map(|variable| variable.value.to_string()).or(flag);
        Some(Self { line, ..Self::load(files, role, path) })
    }

    pub fn load(files: &dyn Files, role: &'static str, path: Option<String>) -> Self {
        let path = path.unwrap_or_else(|| format!("/etc/rancher/{}/config.yaml", product(role)));
        let listed = files.list(&format!("{path}.d")).unwrap_or_default().into_iter();
        let is_yaml = |path: &String| [".yaml", ".yml"].iter().any(|end| path.to_lowercase().ends_with(end));
        let (fragments, skipped): (Vec<_>, _) = listed.filter(|path| !files.is_folder(path)).partition(is_yaml);
        let documents = [&path].into_iter().chain(&fragments).filter_map(|path| Document::load(files, path)).collect();
        Self {
            role,
            shape: Shape::named(Family::Rancher, role),
            path,
            documents,
            skipped,
            line: CommandLine::default(),
        }
    }

    pub fn product(&self) -> &'static str {
        product(self.role)
    }

    pub fn is_list(&self, key: &str) -> bool {
        self.shape.field(key, false) == Some(&Shape::Scalars)
    }

    /// The files' entries for each key, with or without `+`, in order.
    pub fn entries(&self) -> BTreeMap<&str, Vec<&Entry>> {
        let mut by_key: BTreeMap<_, Vec<_>> = BTreeMap::new();
        for entry in self.documents.iter().flat_map(|document| document.entries(&[])) {
            by_key.entry(entry.key.trim_end_matches('+')).or_default().push(entry);
        }
        by_key
    }

    /// What a key ends up as. Without `+`, an entry replaces all before it.
    pub fn values(&self, key: &str) -> Vec<Argument> {
        let entries = self.entries().remove(key).unwrap_or_default();
        let counted = &entries[entries.iter().rposition(|entry| !entry.key.ends_with('+')).unwrap_or(0)..];
        let items = counted.iter().flat_map(|entry| one_or_many(&entry.value));
        let of_files = items.filter_map(|item| Some(Argument::new(item.as_str()?, item.at.clone())));
        let of_unit = self.line.occurrences(key).map(|flag| Argument::new(&flag.value, flag.word.at.clone()));
        of_files.chain(of_unit).collect()
    }

    pub fn launches(&self, minor: Option<u32>) -> Vec<Launch> {
        let launch = |(key, component): (&str, Component)| {
            let mut arguments = self.values(key);
            for argument in &mut arguments {
                // `name+=value` and `name-=value` add to the value that k3s itself gives the flag.
                let (name, value) = argument.text.split_once('=').unwrap_or((&argument.text, "true"));
                argument.text = format!("--{}={value}", name.trim_matches(['-', '+']));
            }
            Some(Launch::embedded(component, arguments.first()?.at.clone(), arguments, minor))
        };
        PASSED_ON.into_iter().filter(|(key, _)| self.is_list(key)).filter_map(launch).collect()
    }

    pub fn configs(&self, files: &dyn Files) -> Vec<Config> {
        let config = |document: &Document| {
            let mut document = document.clone();
            if let Some(Node { value: yaml::Value::Map(entries), .. }) = &mut document.root {
                // What `+` adds is checked with the flags that it becomes.
                entries.retain(|entry| {
                    entry.key.strip_suffix('+').is_none_or(|key| self.shape.field(key, false).is_none())
                        || !is_flat(&entry.value)
                });
                entries.iter_mut().for_each(|entry| entry.key = entry.key.trim_end_matches('+').to_owned());
            }
            Config { format: Format::Rancher(self.role), document, shape: self.shape.clone() }
        };
        let registries = Document::load(files, &self.registries_path());
        let registries = registries.map(|file| Config::named(Format::Registries, file, Family::Rancher, "registries"));
        self.documents.iter().map(config).chain(registries).collect()
    }

    pub fn registries_path(&self) -> String {
        let named = self.values("private-registry").pop().map(|value| value.text);
        named.unwrap_or_else(|| format!("/etc/rancher/{}/registries.yaml", self.product()))
    }
}

fn product(role: &'static str) -> &'static str {
    role.split(' ').next().unwrap_or(role)
}

fn is_flat(node: &Node) -> bool {
    one_or_many(node).iter().all(|item| item.as_str().is_some())
}
