//! A machine is `CLUSTER-GROUP-SUFFIX`, with no dash in the suffix. It is also its Node's name.

use kubeplumb_spec::CONTROL_PLANE_GROUP;

pub fn name_prefix(cluster: &str, group: &str) -> String {
    format!("{cluster}-{group}-")
}

pub fn control_plane_name(cluster: &str, number: u32) -> String {
    format!("{}{number}", name_prefix(cluster, CONTROL_PLANE_GROUP))
}
