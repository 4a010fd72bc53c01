//! Taking over a cluster that kubeadm made, and letting go of one.

mod adopt;
pub mod detach;
mod found;
pub mod import;

pub use adopt::{Adoption, Refused};
