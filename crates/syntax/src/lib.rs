//! Parsers that keep source positions, and diagnostics.

pub mod diagnostic;
pub mod source;
pub mod suggest;
pub mod yaml;

pub use diagnostic::{Diagnostic, Severity};
pub use source::{Location, Sourced};
