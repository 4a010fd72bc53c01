//! The cluster spec.

mod resolved;

pub use resolved::*;
