//! Renews certificates over the machines' own channel, so it works when they have expired.

use anyhow::{Context, Result};
use kubeplumb_cluster::names::CONTROL_PLANE;
use kubeplumb_protocol::paths::{ADMIN_KUBECONFIG, PROGRAM};
use kubeplumb_spec::Spec;

use crate::on_node::LOCKED_OUT;
use crate::site::ADMIN;
use crate::{Event, Progress, Site, apply};

pub fn run(spec: &Spec, site: &Site, progress: Progress) -> Result<()> {
    let machines = site.machines()?;
    let names = machines.iter().map(|machine| machine.name.clone()).collect();
    apply::start_machines(&names, spec, site, progress)?;
    let (control_plane, workers): (Vec<_>, Vec<_>) = machines.iter().partition(|it| it.group == CONTROL_PLANE);

    // One machine that is away must not keep the others locked out.
    let mut failures = Vec::new();
    let mut attempt = |name: &str, work: &dyn Fn() -> Result<&'static str>| {
        progress(Event::Node { name, doing: "renewing" });
        let outcome = work().map_err(|error| failures.push(format!("{error:#}")));
        progress(Event::NodeDone { name, outcome: outcome.unwrap_or("failed") });
        outcome.is_ok()
    };
    let renew = |name: &str| site.output(name, &[PROGRAM, "node", "renew"]).map(|_| "renewed");
    let renewed: Vec<_> = control_plane.iter().filter(|it| attempt(&it.name, &|| renew(&it.name))).collect();
    if let Some(issuer) = renewed.first() {
        site.save(ADMIN, &site.read_file(&issuer.name, ADMIN_KUBECONFIG)?)?;
        for name in workers.iter().map(|worker| &worker.name) {
            attempt(name, &|| {
                if site.output(name, &[PROGRAM, "node", "kubelet-standing"])?.trim_ascii() != LOCKED_OUT.as_bytes() {
                    return Ok("its kubelet renews by itself");
                }
                let kubeconfig = site.output(&issuer.name, &[PROGRAM, "node", "issue", name])?;
                site.feed(name, &[PROGRAM, "node", "install-client"], &kubeconfig[..]).map(|_| "renewed")
            });
        }
    }
    anyhow::ensure!(failures.is_empty(), failures.join("\n"));
    apply::await_agents(&names, site, progress).context("the certificates are renewed, but the cluster is not back")
}
