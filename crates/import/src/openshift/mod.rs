//! From an inventory of openshift-ansible 3.

mod cloud;
mod control_plane;
mod edits;
mod hosts;
mod leftovers;
mod network;
mod node_groups;
mod placement;
mod scale_groups;

use std::path::Path;

use crate::ansible::{Inventory, Resolver, Scope};
use crate::data::Data;
use crate::draft::Draft;
use crate::input::start_of;
use crate::{Given, Imported, Refusal, Result};

/// The template engine recurses along a chain of operators, which only the limit on a template's size bounds.
const STACK_BYTES: usize = 256 << 20;

/// `extra` holds what follows each `-e`.
pub fn import(path: &Path, extra: &[String], given: &Given) -> Result<Imported> {
    std::thread::scope(|scope| {
        let thread = std::thread::Builder::new().stack_size(STACK_BYTES);
        let thread = thread.spawn_scoped(scope, || translate(path, extra, given)).expect("a thread can be started");
        thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
    })
}

fn translate(path: &Path, extra: &[String], given: &Given) -> Result<Imported> {
    let resolver = Resolver::new(Inventory::load(path, extra)?.into());
    let inventory = &resolver.inventory;
    if !["OSEv3", "masters", "nodes"].iter().any(|group| inventory.groups.contains_key(*group)) {
        let help = "name the file or folder that you gave to `ansible-playbook -i`";
        return Err(Refusal::malformed(&start_of(path), "there is no group `OSEv3`, `masters` or `nodes`", help));
    }
    let mut draft = Draft::new("openshift-ansible", start_of(path));
    draft.adopt_findings(&inventory.findings);
    // The installer reads what concerns the whole cluster from the first master.
    let cluster = match inventory.hosts_of("masters").first() {
        Some(master) => resolver.host(master),
        None => resolver.stand_in(&["OSEv3", "nodes", "masters"]),
    };

    draft.identify(given, cluster.first(&["openshift_clusterid", "openshift_aws_clusterid"]).as_ref(), None);
    version(&mut draft, &cluster);
    network::translate(&mut draft, &cluster);
    control_plane::translate(&mut draft, &cluster);
    let definitions = node_groups::read(&mut draft, &cluster)?;
    let nodes = hosts::nodes(&resolver);
    if nodes.is_empty() && scale_groups::are_used(inventory, &cluster) {
        scale_groups::translate(&mut draft, &cluster, &definitions);
    } else {
        hosts::provider(&mut draft, given, &cluster, &nodes);
        cloud::translate(&mut draft, &cluster);
        control_plane::endpoint(&mut draft, &cluster, &nodes);
        placement::translate(&mut draft, &resolver, &cluster, &definitions, &nodes);
    }
    hosts::report_others(&mut draft, inventory, &nodes);

    let outcome = resolver.outcome()?;
    Ok(draft.finish(given, &outcome.inputs, |data| leftovers::fate(data, &outcome)))
}

fn version(draft: &mut Draft, cluster: &Scope) {
    for name in ["openshift_release", "openshift_version", "openshift_image_tag", "openshift_pkg_version"] {
        if let Some(Data { origin, .. }) = cluster.get(name) {
            let message = format!(
                "{origin} is a version of OpenShift 3, whose Kubernetes (1.11 at most) kubeplumb cannot manage"
            );
            draft.warn(
                "unsupported-version",
                &origin,
                message,
                "the spec is for a new cluster: move the workloads to it",
            );
        }
    }
}
