//! Renews certificates over the machines' own channel, so it works when they have expired.

use anyhow::{Context, Result};
use kubeplumb_cluster::names::CONTROL_PLANE;
use kubeplumb_protocol::paths::ADMIN_KUBECONFIG;
use kubeplumb_protocol::request::{InstallKubeletClient, IsKubeletLockedOut, IssueKubeletClient, Renew};
use kubeplumb_spec::Spec;

use crate::home::ADMIN;
use crate::{ClusterHandle, Event, Progress, restart};

pub fn run(spec: &Spec, cluster: &ClusterHandle, progress: Progress) -> Result<()> {
    let machines = cluster.machines()?;
    let names = machines.iter().map(|machine| machine.name.clone()).collect();
    restart::start_machines(&names, spec, cluster, progress)?;
    let (control_plane, workers): (Vec<_>, Vec<_>) = machines.iter().partition(|it| it.group == CONTROL_PLANE);

    // One machine that is away must not keep the others locked out.
    let mut failures = Vec::new();
    let mut attempt = |name: &str, work: &dyn Fn() -> Result<&'static str>| {
        progress(Event::Node { name, doing: "renewing" });
        let outcome = work().map_err(|error| failures.push(format!("{error:#}")));
        progress(Event::NodeDone { name, outcome: outcome.unwrap_or("failed") });
        outcome.is_ok()
    };
    let renew = |name: &str| cluster.infra.connect(name)?.call(&Renew).map(|()| "renewed");
    let renewed: Vec<_> = control_plane.iter().filter(|it| attempt(&it.name, &|| renew(&it.name))).collect();
    if let Some(issuer) = renewed.first() {
        let issuer = cluster.infra.connect(&issuer.name)?;
        cluster.home.save(ADMIN, &issuer.read_file(ADMIN_KUBECONFIG)?)?;
        for name in workers.iter().map(|worker| &worker.name) {
            attempt(name, &|| {
                let host = cluster.infra.connect(name)?;
                if !host.call(&IsKubeletLockedOut)? {
                    return Ok("its kubelet renews by itself");
                }
                let kubeconfig = issuer.call(&IssueKubeletClient(name.clone()))?;
                host.call(&InstallKubeletClient { kubeconfig }).map(|()| "renewed")
            });
        }
    }
    anyhow::ensure!(failures.is_empty(), failures.join("\n"));
    restart::await_agents(&names, cluster, progress)
        .context("the certificates are renewed, but the cluster is not back")
}
