//! Which containerd and runc a node runs.

use kubeplumb_protocol::paths::QUOTA_HOOKS;
use kubeplumb_protocol::runtime::{CONTAINERD, RUNC, Runtime};
use kubeplumb_protocol::{Disruption, Probe, Reader};
use kubeplumb_spec::Group;

use crate::draft::Draft;
use crate::quota::SYSTEMD_PATH;

/// It comes after the quota's, whose PATH it therefore repeats.
pub const RUNTIME_UNIT: &str = "/etc/systemd/system/containerd.service.d/22-kubeplumb-version.conf";

pub fn render(draft: &mut Draft, group: &Group) {
    let Some(containerd) = group.containerd.version.as_deref() else { return };
    let runtime = Runtime { containerd, runc: group.containerd.runc_version.as_deref() };
    let hooks = group.empty_dir_quota.as_ref().map(|_| format!("{QUOTA_HOOKS}:")).unwrap_or_default();
    let folder = runtime.folder();
    let unit = format!(
        "[Service]\nExecStart=\nExecStart={folder}/containerd\nEnvironment=PATH={hooks}{folder}:{SYSTEMD_PATH}\n"
    );
    draft.generate(RUNTIME_UNIT, &unit, Some(Reader::Containerd));
    let place = (RUNTIME_UNIT, &Reader::Containerd);
    draft.declare_in(place, CONTAINERD.into(), containerd.into(), Probe::ContainerdVersion).disruption =
        Disruption::Drain { state_files: Vec::new() };
    if let Some(runc) = runtime.runc {
        draft.declare_in(place, RUNC.into(), runc.into(), Probe::RuncVersion);
    }
}
