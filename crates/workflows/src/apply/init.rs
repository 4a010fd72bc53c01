//! Makes the first control-plane node, and publishes the first release to it.

use std::sync::atomic::{AtomicBool, Ordering};
use std::thread::sleep;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use jiff::Timestamp;
use k8s_openapi::api::core::v1::Pod;
use kube::Client;
use kube::api::{DeleteParams, ListParams};
use kubeplumb_cluster::backoff::retry;
use kubeplumb_cluster::names::CONTROL_PLANE;
use kubeplumb_cluster::{ReleaseHistory, access, objects, registration, store};
use kubeplumb_infra::{Layout, each_in_parallel};
use kubeplumb_plan::{ENDPOINT, Plan, Snapshot};
use kubeplumb_protocol::paths::ADMIN_KUBECONFIG;
use kubeplumb_protocol::request::Role;
use kubeplumb_protocol::{SigningKey, Trust};
use kubeplumb_render::Rendered;
use kubeplumb_spec::Spec;

use crate::api::STARTUP;
use crate::bootstrap::{self, Bootstrap};
use crate::home::{ADMIN, Record, first_trust};
use crate::operator::author;
use crate::{ClusterHandle, Event, Progress, cloud};

/// All wait for the first machine, so the others should not compete with its boot.
const HEAD_START: Duration = Duration::from_millis(1500);

pub fn run(plan: &Plan, record: &Record, spec: &Spec, cluster: &ClusterHandle, progress: Progress) -> Result<()> {
    let (_lock, version) = (cluster.home.lock()?, plan.desired.version());
    cluster.home.ensure_unused(record)?;
    let key = cluster.home.key_or_new()?;
    cluster.home.save_record(record)?;

    cluster.prepare(spec, version, progress)?;
    let machines = bootstrap::create(plan.to_join(), cluster)?;
    let first_node = machines.iter().find(|machine| machine.group == CONTROL_PLANE).context("no control plane")?;
    let (trust, layout) = (first_trust(plan, record, &key), Layout::of(spec, version));
    let bootstrap = Bootstrap { cluster, spec, trust: &trust, progress };
    let init = || {
        let host = bootstrap::start(&first_node.name, spec, &*cluster.infra, progress)?;
        if plan.observed.cloud.is_none() {
            // From here on, another operator can finish the creation.
            cluster.share_state(None, Some(&trust.signers))?;
        }
        let files = cloud::build::authority_files(&cluster.home)?;
        let role = Role::Init { documents: layout.kubeadm_documents.clone(), files, restores: false };
        let (_, programs) = bootstrap.stage(&host, version, false)?;
        bootstrap.run(first_node, (0, &plan.desired.groups[CONTROL_PLANE]), programs, Some(role))?;
        cluster.home.save(ADMIN, &host.read_file(ADMIN_KUBECONFIG)?)
    };
    let (began, first_is_done) = (Instant::now(), AtomicBool::new(false));
    each_in_parallel(&machines, |machine| {
        if machine == first_node {
            let outcome = init();
            first_is_done.store(true, Ordering::Relaxed);
            return outcome;
        }
        sleep(HEAD_START.saturating_sub(began.elapsed()));
        let host = bootstrap::start(&machine.name, spec, &*cluster.infra, progress)?;
        let (_, programs) = bootstrap.stage(&host, version, false)?;
        if machine.group != CONTROL_PLANE && !first_is_done.load(Ordering::Relaxed) {
            // A failure shows again at its join, once the cluster exists.
            let _ = bootstrap.run(machine, (1, &plan.desired.groups[&machine.group]), programs, None);
        }
        progress(Event::Node { name: &machine.name, doing: "waiting for the control plane" });
        Ok(())
    })?;

    let api = cluster.connect()?;
    progress(Event::Step("publishing release 1"));
    api.retry(async |client| {
        if let Some(corefile) = &layout.corefile {
            replace_corefile(client, corefile).await?;
        }
        for object in &Layout::add_ons(spec, &plan.desired.fixed[ENDPOINT]) {
            objects::put(client, object).await?;
        }
        store::amend_kubelet_configuration(client, &Layout::kubelet_fields(spec)).await?;
        registration::place(client, &first_node.name, CONTROL_PLANE).await?;
        publish_first(client, plan, cluster, &trust, &key).await
    })?;
    retry(STARTUP, || api.snapshot())?;
    cluster.home.update_record(|record| record.initialized = true)?;
    cluster.share_state(Some(&api), Some(&trust.signers))?;
    cloud::build::forget_authority_key(&cluster.home)
}

pub async fn publish_first(
    client: &Client,
    plan: &Plan,
    cluster: &ClusterHandle,
    trust: &Trust,
    key: &SigningKey,
) -> Result<()> {
    access::install(client).await?;
    store::put_salt(client, &cluster.home.existing_record()?.salt).await?;
    cloud::share(client, cluster, plan).await?;
    let now = Snapshot { nodes: Vec::new(), history: ReleaseHistory::read(client, trust).await? };
    if now.history.newest().is_none() { publish(client, plan, cluster.name(), &now, key).await } else { Ok(()) }
}

/// The bundles go first, so that no node finds a release without them.
pub async fn publish(client: &Client, plan: &Plan, name: &str, now: &Snapshot, key: &SigningKey) -> Result<()> {
    for Rendered { bundle, secrets } in plan.desired.groups.values().chain(plan.desired.add_ons.values()) {
        now.history.put_bundle(client, bundle, secrets).await?;
    }
    let release = plan.spec_release(name, now, (author()?, Timestamp::now()), key)?;
    now.history.publish(client, release, key, &now.nodes).await.map(drop)
}

async fn replace_corefile(client: &Client, corefile: &str) -> Result<()> {
    store::put_system_entry(client, "coredns", "Corefile", corefile).await?;
    // One that has already read kubeadm's Corefile would see the new one only after a minute.
    let pods = kube::Api::<Pod>::namespaced(client.clone(), "kube-system");
    let coredns = ListParams::default().labels("k8s-app=kube-dns");
    pods.delete_collection(&DeleteParams::default().grace_period(0), &coredns).await?;
    Ok(())
}
