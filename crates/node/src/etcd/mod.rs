mod members;
mod snapshot;

pub use members::remove_member;
pub use snapshot::{DATA, restore, snapshot};
