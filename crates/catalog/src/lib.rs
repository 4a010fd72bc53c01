//! The flags, fields and feature gates of each Kubernetes version.

mod component;
mod entries;

pub use component::Component;
pub use entries::{Field, FieldType, Flag, FlagType, Gate, PathUse};
