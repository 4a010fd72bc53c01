//! Gives a node new certificates from the cluster's own authorities.

use anyhow::Result;
use jiff::Timestamp;
use kubeplumb_protocol::{Bundle, Component, Reader};
use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;

use crate::certificates::{self, Expiry, KUBELET_CLIENT};
use crate::change::Plan;
use crate::disk::{Disk, Tree};
use crate::kubeadm::Kubeadm;
use crate::live::{Live, systemd};

pub fn renew_control_plane(bundle: &Bundle, live: &mut Live) -> Result<()> {
    let disk = Tree::node();
    if Expiry::of_control_plane(&disk).leaves.is_none_or(|expiry| expiry > Timestamp::now()) {
        let plan = Plan::renewal(bundle, &disk, &live.identity)?;
        live.carry_out(plan)?;
    } else {
        // Nothing can be proved until the other nodes are renewed too, and there is nothing to go back to.
        let plan = Plan::only_files(Kubeadm::new(&live.identity).renewed_certificates(bundle)?);
        live.carry_out(plan)?;
        for running in Component::CONTROL_PLANE.into_iter().flat_map(|pod| live.process(&Reader::StaticPod(pod))) {
            let _ = kill(Pid::from_raw(running.pid), Signal::SIGKILL);
        }
        restart_kubelet()?;
    }
    if kubelet_is_locked_out(&disk) {
        install_kubelet_client(&Kubeadm::new(&live.identity).kubelet_kubeconfig(bundle, &live.identity.name)?)?;
    }
    Ok(())
}

pub fn kubelet_is_locked_out(disk: &dyn Disk) -> bool {
    certificates::of_file(&disk.locate(KUBELET_CLIENT)).is_none_or(|expiry| expiry <= Timestamp::now())
}

pub fn install_kubelet_client(kubeconfig: &str) -> Result<()> {
    for (path, file) in certificates::kubelet_client_files(certificates::kubelet_client(kubeconfig)?) {
        Tree::node().replace(&path, &file)?;
    }
    restart_kubelet()
}

/// This also ends its back-off from pods that kept exiting.
fn restart_kubelet() -> Result<()> {
    systemd::systemctl(&["restart", "kubelet.service"]).map(drop)
}
