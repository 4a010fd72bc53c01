//! Which Kubernetes version's names a spec is checked against.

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
        let tables: Vec<_> = Catalog::minors().filter_map(|minor| Some((minor, table(Catalog::for_minor(minor)?)))).collect();
        let Self::Minor(minor) = self else {
            // Oldest first: it has the fewest locked gates.
            let managed = tables.iter().rev().filter(|(minor, _)| *minor >= OLDEST_MANAGED_MINOR);
            let entries = managed.flat_map(|(_, table)| table.iter());
            return entries.fold(Record::new(noun), |record, (name, entry)| record.key(name, shape(name, entry)));
        };
        let nearest = minor.min(*Catalog::minors().end());
        let noun = format!("{noun} in Kubernetes 1.{nearest}");
        let mut record = Record::new(&noun);
        let (older, newer): (Vec<_>, Vec<_>) = tables.iter().partition(|(other, _)| *other <= nearest);
        // Later turns overwrite earlier ones, so the version nearest to the target has the last word.
        for &(other, table) in newer.into_iter().rev().chain(older) {
            for (name, entry) in table {
                let lacking = |when: String, help: String| {
                    Shape::Refused(Problem::new("not-in-version", format!("is not {noun}: it was {when}"), help))
                };
                let shape = match other.cmp(&nearest) {
                    std::cmp::Ordering::Equal => shape(name, entry),
                    std::cmp::Ordering::Less => lacking(format!("removed in 1.{}", other + 1), "remove it".into()),
                    std::cmp::Ordering::Greater => {
                        lacking(format!("added in 1.{other}"), format!("remove it, or set `kubernetes` to 1.{other}"))
                    }
                };
                record = record.key(name, shape);
            }
        }
        record
    }

    pub fn is_past_catalogs(self) -> bool {
        matches!(self, Self::Minor(minor) if minor > *Catalog::minors().end())
    }
}
