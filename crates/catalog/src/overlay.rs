//! What the programs do not say of themselves, written by hand. It spans all versions.

mod choices;
mod flag_fields;
mod paths;
#[cfg(test)]
mod tests;

pub use choices::{EVICTION_SIGNALS, kubelet_field_choices};
pub use flag_fields::{kube_proxy_field_for_flag, kubelet_field_for_flag, kubelet_flag_for_field};
pub use paths::path_use;

fn find<T: Copy>(pairs: &[(&str, T)], name: &str) -> Option<T> {
    pairs.iter().find(|(known, _)| *known == name).map(|(_, value)| *value)
}
