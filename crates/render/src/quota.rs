//! The emptyDir quota, and the volume that can hold one.

use kubeplumb_protocol::paths::{PROGRAM, QUOTA_HOOKS};
use kubeplumb_protocol::{Content, File, Probe, Reader};
use kubeplumb_spec::Group;

use crate::draft::Draft;

const UNIT: &str = "/etc/systemd/system/containerd.service.d/21-kubeplumb-quota.conf";
pub const SYSTEMD_PATH: &str = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin";

pub fn render(draft: &mut Draft, group: &Group) {
    if let Some(device) = &group.data_volume {
        draft.declare("machine.dataVolume", device.as_str(), Probe::DataVolume);
    }
    let Some(quota) = &group.empty_dir_quota else { return };
    draft.declare("emptyDirQuota.perFSGroup", quota.written.as_str(), Probe::EmptyDirQuota { bytes: quota.bytes });

    // A shim looks its runtime up at each call, so running pods outlive the hook's removal.
    draft.generate(
        UNIT,
        &format!("[Service]\nEnvironment=PATH={QUOTA_HOOKS}:{SYSTEMD_PATH}\n"),
        Some(Reader::Containerd),
    );
    let hook = format!(
        r#"#!/bin/sh
# Written by kubeplumb. Puts a pod's emptyDirs under their quota before its container is made.
case " $* " in
  *" create "*) [ ! -x {PROGRAM} ] || {PROGRAM} node claim -- "$@" </dev/null || exit ;;
esac
PATH=${{PATH#*:}}
exec runc "$@"
"#
    );
    let file = File { content: Content::Text(hook), mode: 0o755, readers: [].into() };
    draft.bundle.files.insert(format!("{QUOTA_HOOKS}/runc"), file);
}
