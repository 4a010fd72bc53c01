//! Parsers that keep source positions, and diagnostics.

pub mod diagnostic;
pub mod env_file;
pub mod gcfg;
pub mod go;
pub mod pflag;
pub mod source;
pub mod suggest;
pub mod toml;
pub mod traced;
pub mod unit;
pub mod words;
pub mod yaml;

pub use diagnostic::{Diagnostic, Severity};
pub use source::{Location, Sourced};
