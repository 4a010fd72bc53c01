//! One file for each rule. Its cases are in `cases/`, and `cargo xtask rules` makes its page from both.

mod certificate;
mod certificate_use;
mod cgroup_driver;
mod cgroup_version;
mod checkpoint;
mod cloud_config_key;
mod cloud_config_quoting;
mod cloud_config_syntax;
mod cloud_config_value;
mod cloud_credentials;
mod cloud_flags;
mod command_discarded;
mod config_not_loaded;
mod config_overrides_flag;
mod constraint;
mod containerd_cri_disabled;
mod containerd_file_not_read;
mod containerd_table;
mod distribution;
mod encryption_off;
mod environment_file_missing;
mod environment_file_not_loaded;
mod environment_overridden;
mod environment_syntax;
mod etcd_client;
mod etcd_environment;
mod etcd_member;
mod eviction_defaults_lost;
mod feature_gate;
mod file_invalid;
mod flag_needs_another;
mod flag_overrides_config;
mod flag_repeated;
mod flag_unknown;
mod flag_value;
mod flags_in_one_argument;
mod kernel_setting;
mod key_file;
mod key_repeated;
mod key_unknown;
mod kubeconfig;
mod kubeconfig_server;
mod kubelet_drop_in;
mod kubelet_value;
mod manifest_duplicate;
mod manifest_not_loaded;
mod manifest_volume;
mod network_shadowed;
mod node_name;
mod noexec;
mod not_examined;
mod not_expanded;
mod openshift_not_installed;
mod path_missing;
mod path_not_mounted;
mod pod_range;
mod port_shared;
mod probe;
mod program_missing;
mod proxy;
mod rancher_file_not_read;
mod rancher_list_replaced;
mod rancher_octal_mode;
mod resolver;
mod runtime_setting;
mod service_range;
mod stale_process;
mod stray_argument;
mod swap;
mod sysctl_overwritten;
mod unit_continuation;
mod unit_drop_in_ignored;
mod unit_line_ignored;
mod unit_refused;
mod value_type;
mod variable_unset;
mod variable_unused;

use kubeplumb_model::files::file_name;
use kubeplumb_model::launch::Launch;
use kubeplumb_model::{Extent, Node};

use crate::Findings;

/// More than a kubelet has. Each costs a pass over all its flags and files.
const MAX_FIELDS: usize = 400;

pub struct Rule {
    pub name: &'static str,
    pub summary: &'static str,
    pub explanation: &'static str,
    pub needs: Needs,
    pub(crate) check: fn(&Node, &mut Findings),
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Needs {
    /// `check` runs it too.
    File,
    Node,
}

/// From systemd inwards. The last reports what the others could not read.
pub const ALL: &[&Rule] = &[
    &unit_line_ignored::RULE,
    &unit_continuation::RULE,
    &unit_refused::RULE,
    &unit_drop_in_ignored::RULE,
    &command_discarded::RULE,
    &environment_syntax::RULE,
    &environment_file_missing::RULE,
    &environment_file_not_loaded::RULE,
    &environment_overridden::RULE,
    &variable_unused::RULE,
    &variable_unset::RULE,
    &not_expanded::RULE,
    &flag_unknown::RULE,
    &flags_in_one_argument::RULE,
    &stray_argument::RULE,
    &flag_value::RULE,
    &flag_repeated::RULE,
    &flag_needs_another::RULE,
    &feature_gate::RULE,
    &config_overrides_flag::RULE,
    &etcd_environment::RULE,
    &flag_overrides_config::RULE,
    &file_invalid::RULE,
    &key_unknown::RULE,
    &key_repeated::RULE,
    &value_type::RULE,
    &kubelet_value::RULE,
    &constraint::RULE,
    &etcd_member::RULE,
    &etcd_client::RULE,
    &port_shared::RULE,
    &checkpoint::RULE,
    &eviction_defaults_lost::RULE,
    &config_not_loaded::RULE,
    &kubelet_drop_in::RULE,
    &manifest_duplicate::RULE,
    &manifest_not_loaded::RULE,
    &manifest_volume::RULE,
    &path_not_mounted::RULE,
    &path_missing::RULE,
    &program_missing::RULE,
    &noexec::RULE,
    &probe::RULE,
    &certificate::RULE,
    &certificate_use::RULE,
    &key_file::RULE,
    &kubeconfig::RULE,
    &kubeconfig_server::RULE,
    &node_name::RULE,
    &encryption_off::RULE,
    &proxy::RULE,
    &service_range::RULE,
    &pod_range::RULE,
    &network_shadowed::RULE,
    &resolver::RULE,
    &kernel_setting::RULE,
    &sysctl_overwritten::RULE,
    &swap::RULE,
    &cgroup_driver::RULE,
    &cgroup_version::RULE,
    &containerd_cri_disabled::RULE,
    &containerd_table::RULE,
    &containerd_file_not_read::RULE,
    &runtime_setting::RULE,
    &distribution::RULE,
    &rancher_list_replaced::RULE,
    &rancher_file_not_read::RULE,
    &rancher_octal_mode::RULE,
    &openshift_not_installed::RULE,
    &cloud_config_syntax::RULE,
    &cloud_config_quoting::RULE,
    &cloud_config_key::RULE,
    &cloud_config_value::RULE,
    &cloud_credentials::RULE,
    &cloud_flags::RULE,
    &stale_process::RULE,
    &not_examined::RULE,
];

/// By its name, a file that someone set aside.
fn is_backup(path: &str) -> bool {
    const MARKS: [&str; 13] =
        ["back", "bak", "bk", "copy", "disabled", "dpkg", "example", "off", "old", "orig", "rpm", "save", "swp"];
    let name = file_name(path).to_lowercase();
    let is_mark =
        |part: &str| MARKS.iter().any(|mark| part.starts_with(mark)) || part.starts_with(|c: char| c.is_ascii_digit());
    name.ends_with('~')
        || name.rsplit_once('.').is_some_and(|(_, end)| is_mark(end) || end.split(['-', '_']).any(is_mark))
}

/// Written by a package or by kubeadm, and not by the operator.
fn is_packaged(path: &str) -> bool {
    ["/usr/lib/", "/lib/"].iter().any(|folder| path.starts_with(folder))
        || matches!(file_name(path), "10-kubeadm.conf" | "kubeadm-flags.env")
}

/// A copy of a node often leaves out the folders that exist only while it runs.
fn is_known_missing(node: &Node, path: &str) -> bool {
    let volatile = ["/run", "/var/run", "/dev", "/proc", "/sys"]
        .into_iter()
        .find(|folder| path.starts_with(&format!("{folder}/")));
    let was_copied = volatile.is_none_or(|folder| node.extent == Extent::Live || node.files.exists(folder));
    node.extent != Extent::Partial && was_copied && node.files.is_missing(path)
}

/// Such a kubelet gets itself a new kubeconfig and client certificate.
fn can_bootstrap(node: &Node, launch: &Launch) -> bool {
    launch.line.given("bootstrap-kubeconfig").is_some_and(|flag| !is_known_missing(node, &flag.value))
}
