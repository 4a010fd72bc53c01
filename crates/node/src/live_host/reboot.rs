//! A reboot as a change: it begins in one boot, and is proved in the next.

use anyhow::{Result, bail};
use kubeplumb_protocol::{Component, Reader};

use super::{LiveHost, time_limit};
use crate::change::Work;
use crate::disk::Tree;
use crate::live::{health, systemd};
use crate::state::{self, Applied};

impl LiveHost<'_> {
    /// Returns only if the machine stays up.
    pub(super) fn ask_for_reboot(&self, work: &Work) -> Result<()> {
        tracing::info!("rebooting");
        systemd::systemctl(&["reboot"])?;
        std::thread::sleep(time_limit(work) * 2);
        bail!("the machine did not shut down, and is still in boot {}", systemd::boot_id()?)
    }

    /// A static pod may exit a few times before etcd has found its peers, so only the units must stay the same.
    pub(super) fn await_all_readers(&mut self, work: &Work) -> Result<()> {
        for reader in [Reader::Containerd, Reader::Kubelet] {
            let running = self.wait(work, &format!("{reader} did not start after the reboot"), |host| {
                Ok(host.live.process(&reader).and_then(|running| {
                    match reader {
                        Reader::Kubelet => health::kubelet_started(running),
                        _ => health::containerd_started(host.live, work.before.had_network),
                    }
                    .map(|()| running)
                }))
            })?;
            self.restarted.insert(reader, running);
        }
        let is_control_plane = state::load::<Applied>(&Tree::node())?.bundle.is_control_plane();
        for pod in Component::CONTROL_PLANE.into_iter().filter(|_| is_control_plane) {
            let what = format!("{} did not become ready after the reboot", pod.program());
            self.wait(work, &what, |host| Ok(health::static_pod_ready(host.live, pod)))?;
        }
        Ok(())
    }
}
