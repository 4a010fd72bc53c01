//! Makes the machines that become nodes.

mod provider;

pub use provider::{Machine, Progress, Provider};
