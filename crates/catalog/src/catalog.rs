//! One version's view of the tables. Nothing is parsed until it is asked for.

use std::collections::BTreeMap;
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
static KUBELET_FIELDS: Table<Field> = table!("KubeletConfiguration");
static KUBE_PROXY_FIELDS: Table<Field> = table!("KubeProxyConfiguration");

#[derive(Debug, Default)]
pub struct Catalog {
    minor: u32,
    flags: [OnceLock<BTreeMap<String, Flag>>; 6],
    gates: OnceLock<BTreeMap<String, Gate>>,
    kubelet_fields: OnceLock<BTreeMap<String, Field>>,
    kube_proxy_fields: OnceLock<BTreeMap<String, Field>>,
}

impl Catalog {
    pub fn minors() -> RangeInclusive<u32> {
        33..=34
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

    pub fn kubelet_fields(&self) -> &BTreeMap<String, Field> {
        self.kubelet_fields.get_or_init(|| KUBELET_FIELDS.at(self.minor))
    }

    pub fn kube_proxy_fields(&self) -> &BTreeMap<String, Field> {
        self.kube_proxy_fields.get_or_init(|| KUBE_PROXY_FIELDS.at(self.minor))
    }
}

pub fn etcd_minors() -> RangeInclusive<u32> {
    4..=6
}

/// The flags of etcd 3.`minor`.
pub fn etcd_flags(minor: u32) -> Option<&'static BTreeMap<String, Flag>> {
    static ALL: LazyLock<BTreeMap<u32, OnceLock<BTreeMap<String, Flag>>>> =
        LazyLock::new(|| etcd_minors().map(|minor| (minor, OnceLock::new())).collect());
    Some(ALL.get(&minor)?.get_or_init(|| FLAGS[Component::Etcd as usize].at(minor)))
}
