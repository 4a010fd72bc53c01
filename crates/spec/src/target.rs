//! Which Kubernetes version's names a spec is checked against.

use std::collections::BTreeMap;

use kubeplumb_catalog::{Catalog, Component, Entry, etcd_minors};

use crate::findings::Problem;
use crate::shape::{Record, Shape};

pub const OLDEST_MANAGED_MINOR: u32 = 33;
/// From here on kubeadm gives etcd `--feature-gates`, which came with 3.6.
pub const FIRST_TO_NEED_ETCD_3_6: u32 = 36;

/// The etcd 3.x that a cluster runs. Local nodes keep Debian's 3.5 for as long as they can.
pub fn etcd_minor_for(kubernetes: u32, tag: Option<&str>, has_real_machines: bool) -> u32 {
    let tagged = tag.and_then(|tag| tag.split(['.', '-']).nth(1)?.parse().ok());
    match has_real_machines {
        true => tagged.unwrap_or(kubeplumb_catalog::support::kubeadms_etcd(kubernetes)),
        false => 5 + u32::from(kubernetes >= FIRST_TO_NEED_ETCD_3_6),
    }
}

#[derive(Debug, Clone, Copy)]
pub enum Target {
    Minor {
        minor: u32,
        etcd: u32,
    },
    /// Every managed version: for the schema, and for a spec whose version cannot be read.
    AnyKnown,
}

impl Target {
    /// Newest first. A version past the catalogs is checked against the last.
    pub fn catalogs(self) -> impl Iterator<Item = &'static Catalog> {
        let newest = *Catalog::minors().end();
        let minors = match self {
            Self::Minor { minor, .. } => minor.min(newest)..=minor.min(newest),
            Self::AnyKnown => OLDEST_MANAGED_MINOR..=newest,
        };
        minors.rev().filter_map(Catalog::for_minor)
    }

    pub fn etcd_minor(self) -> u32 {
        match self {
            Self::Minor { etcd, .. } => etcd.clamp(*etcd_minors().start(), *etcd_minors().end()),
            Self::AnyKnown => etcd_minor_for(OLDEST_MANAGED_MINOR, None, true),
        }
    }

    pub fn is_past_catalogs(self) -> bool {
        matches!(self, Self::Minor { minor, .. } if minor > *Catalog::minors().end())
    }

    /// The names that this version has. Of another version's, it can tell when they came or went.
    pub fn record<T: 'static>(
        self,
        noun: &str,
        table: impl Fn(&'static Catalog) -> &'static BTreeMap<String, T>,
        entry: impl Fn(&str) -> Entry<'_> + 'static,
        shape: impl Fn(&str, &T) -> Shape,
    ) -> Record {
        // The oldest has the last word, since it has the fewest locked gates.
        let names: BTreeMap<_, _> = self.catalogs().flat_map(table).collect();
        let with_names =
            |record| names.iter().fold(record, |record: Record, (name, known)| record.key(name, shape(name, known)));
        let (product, major, minor) = match (entry(""), self) {
            (Entry::Flag(Component::Etcd, _), _) => ("version", 3, self.etcd_minor()),
            (_, Self::Minor { minor, .. }) => ("Kubernetes", 1, minor.min(*Catalog::minors().end())),
            (_, Self::AnyKnown) => return with_names(Record::new(noun)),
        };
        let noun = format!("{noun} in {product} {major}.{minor}");
        with_names(Record::new(&noun)).explaining_absence(move |name| {
            let removed = entry(name).removed_in(minor).map(|minor| format!("removed in {major}.{minor}"));
            let when = removed.or_else(|| Some(format!("added in {major}.{}", entry(name).added_in(minor)?)))?;
            Some(Problem::new("not-in-version", format!("is not {noun}: it was {when}"), "remove it"))
        })
    }
}
