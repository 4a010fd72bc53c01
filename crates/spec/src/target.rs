//! Which Kubernetes version's names a spec is checked against.

use std::cmp::Ordering;
use std::collections::BTreeMap;

use kubeplumb_catalog::Catalog;

use crate::findings::Problem;
use crate::shape::{Record, Shape};

pub const OLDEST_MANAGED_MINOR: u32 = 33;

#[derive(Debug, Clone, Copy)]
pub enum Target {
    Minor(u32),
    /// For the schema, and for a spec whose version cannot be read.
    AnyKnown,
}

impl Target {
    /// The names that this version has, and for those of other versions, when they came or went.
    pub fn record<T: 'static>(
        self,
        noun: &str,
        table: impl Fn(&'static Catalog) -> &'static BTreeMap<String, T>,
        shape: impl Fn(&str, &T) -> Shape,
    ) -> Record {
        let catalogs = || Catalog::minors().filter_map(Catalog::for_minor);
        let mut record = Record::new(noun);
        let Self::Minor(minor) = self else {
            // Oldest first, since it has the fewest locked gates.
            for (name, entry) in catalogs().filter(|catalog| catalog.minor() >= OLDEST_MANAGED_MINOR).flat_map(&table) {
                record.key_if_new(name, || shape(name, entry));
            }
            return record;
        };
        let minor = minor.min(*Catalog::minors().end());
        let noun = format!("{noun} in Kubernetes 1.{minor}");
        record = Record::new(&noun);
        let lacking = |when: String, help: String| {
            Shape::Refused(Problem::new("not-in-version", format!("is not {noun}: it was {when}"), help))
        };
        let mut nearest_first: Vec<_> = catalogs().collect();
        nearest_first.sort_by_key(|catalog| catalog.minor().abs_diff(minor));
        for catalog in nearest_first {
            let other = catalog.minor();
            for (name, entry) in table(catalog) {
                record.key_if_new(name, || match other.cmp(&minor) {
                    Ordering::Equal => shape(name, entry),
                    Ordering::Less => lacking(format!("removed in 1.{}", other + 1), "remove it".into()),
                    Ordering::Greater => {
                        lacking(format!("added in 1.{other}"), format!("remove it, or set `kubernetes` to 1.{other}"))
                    }
                });
            }
        }
        record
    }

    pub fn is_past_catalogs(self) -> bool {
        matches!(self, Self::Minor(minor) if minor > *Catalog::minors().end())
    }
}
