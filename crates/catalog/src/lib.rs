//! The flags, fields and feature gates of each Kubernetes version.
//!
//! `cargo xtask catalogs` generates the tables in `data/`; only [`overlay`] is written by hand.

mod catalog;
mod component;
mod entries;
pub mod overlay;
pub mod support;
mod table;

pub use catalog::{Catalog, Entry, etcd_flags, etcd_minors};
pub use component::Component;
pub use entries::{Field, FieldType, Flag, FlagType, Gate, PathUse};
pub use table::Row;
