//! Backups, for the command line and for the control-plane nodes that take them on a schedule.

pub mod archive;
mod bucket;
mod series;

pub use bucket::Bucket;
pub use series::Series;
