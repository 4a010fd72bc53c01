//! Makes the machines that become nodes.

mod archive;
pub mod local;
mod provider;

pub use archive::archive_images;
pub use provider::{Machine, Progress, Provider};
