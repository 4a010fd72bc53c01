//! One version's view of the tables. Nothing is parsed until it is asked for.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::RangeInclusive;
use std::sync::{LazyLock, OnceLock};

use crate::table::Table;
use crate::{Component, Field, Flag, Gate};

macro_rules! table {
    ($name:literal) => {
        Table::new(include_str!(concat!("../data/", $name, ".jsonl")))
    };
}

/// In the order of `Component`.
static FLAGS: [Table<Flag>; 6] = [
    table!("etcd"),
    table!("kube-apiserver"),
    table!("kube-controller-manager"),
    table!("kube-scheduler"),
    table!("kubelet"),
    table!("kube-proxy"),
];
static GATES: Table<Gate> = table!("feature-gates");
static ADMISSION_PLUGINS: Table<()> = table!("admission-plugins");
static KUBELET_FIELDS: Table<Field> = table!("KubeletConfiguration");
static KUBE_PROXY_FIELDS: Table<Field> = table!("KubeProxyConfiguration");

/// Something that one version may have and another lack.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Entry<'a> {
    Flag(Component, &'a str),
    Gate(&'a str),
    AdmissionPlugin(&'a str),
    /// A top-level field.
    KubeletField(&'a str),
    /// A top-level field.
    KubeProxyField(&'a str),
}

impl Entry<'_> {
    /// The minor that dropped it, if `minor` lacks it and an older one had it. etcd's flags go by etcd's minors.
    pub fn removed_in(self, minor: u32) -> Option<u32> {
        self.runs_without(minor)?.iter().map(|run| run.end() + 1).rfind(|&dropped| dropped <= minor)
    }

    /// The minor that brings it, if `minor` lacks it and a newer one has it. etcd's flags go by etcd's minors.
    pub fn added_in(self, minor: u32) -> Option<u32> {
        self.runs_without(minor)?.iter().map(|run| *run.start()).find(|&added| added > minor)
    }

    fn runs_without(self, minor: u32) -> Option<Vec<RangeInclusive<u32>>> {
        let (runs, known) = match self {
            Self::Flag(Component::Etcd, name) => (FLAGS[Component::Etcd as usize].runs(name), etcd_minors()),
            Self::Flag(component, name) => (FLAGS[component as usize].runs(name), Catalog::minors()),
            Self::Gate(name) => (GATES.runs(name), Catalog::minors()),
            Self::AdmissionPlugin(name) => (ADMISSION_PLUGINS.runs(name), Catalog::minors()),
            Self::KubeletField(name) => (KUBELET_FIELDS.runs(name), Catalog::minors()),
            Self::KubeProxyField(name) => (KUBE_PROXY_FIELDS.runs(name), Catalog::minors()),
        };
        // The catalogs' own first and last versions are no additions or removals.
        let nearest = minor.clamp(*known.start(), *known.end());
        (!runs.iter().any(|run| run.contains(&nearest))).then_some(runs)
    }
}

#[derive(Debug, Default)]
pub struct Catalog {
    minor: u32,
    flags: [OnceLock<BTreeMap<String, Flag>>; 6],
    gates: OnceLock<BTreeMap<String, Gate>>,
    admission_plugins: OnceLock<BTreeSet<String>>,
    kubelet_fields: OnceLock<BTreeMap<String, Field>>,
    kube_proxy_fields: OnceLock<BTreeMap<String, Field>>,
}

impl Catalog {
    pub fn minors() -> RangeInclusive<u32> {
        17..=36
    }

    pub fn for_minor(minor: u32) -> Option<&'static Self> {
        static ALL: LazyLock<Vec<Catalog>> =
            LazyLock::new(|| Catalog::minors().map(|minor| Catalog { minor, ..Catalog::default() }).collect());
        ALL.iter().find(|catalog| catalog.minor == minor)
    }

    pub fn minor(&self) -> u32 {
        self.minor
    }

    /// Names have no dashes in front. etcd has versions of its own: this gives 3.5's, and [`etcd_flags`] any other's.
    pub fn flags(&self, component: Component) -> &BTreeMap<String, Flag> {
        let minor = if component == Component::Etcd { 5 } else { self.minor };
        self.flags[component as usize].get_or_init(|| FLAGS[component as usize].at(minor))
    }

    pub fn gates(&self) -> &BTreeMap<String, Gate> {
        self.gates.get_or_init(|| GATES.at(self.minor))
    }

    pub fn admission_plugins(&self) -> &BTreeSet<String> {
        self.admission_plugins.get_or_init(|| ADMISSION_PLUGINS.at(self.minor).into_keys().collect())
    }

    /// `KubeletConfiguration`, without `apiVersion` and `kind`.
    pub fn kubelet_fields(&self) -> &BTreeMap<String, Field> {
        self.kubelet_fields.get_or_init(|| KUBELET_FIELDS.at(self.minor))
    }

    /// `KubeProxyConfiguration`, without `apiVersion` and `kind`.
    pub fn kube_proxy_fields(&self) -> &BTreeMap<String, Field> {
        self.kube_proxy_fields.get_or_init(|| KUBE_PROXY_FIELDS.at(self.minor))
    }
}

pub fn etcd_minors() -> RangeInclusive<u32> {
    4..=7
}

/// The flags of etcd 3.`minor`.
pub fn etcd_flags(minor: u32) -> Option<&'static BTreeMap<String, Flag>> {
    static ALL: LazyLock<BTreeMap<u32, OnceLock<BTreeMap<String, Flag>>>> =
        LazyLock::new(|| etcd_minors().map(|minor| (minor, OnceLock::new())).collect());
    Some(ALL.get(&minor)?.get_or_init(|| FLAGS[Component::Etcd as usize].at(minor)))
}
