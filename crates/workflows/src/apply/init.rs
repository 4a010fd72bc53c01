//! Makes the first control-plane node, and publishes the first release to it.

use std::sync::atomic::{AtomicBool, Ordering};
use std::thread::sleep;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use k8s_openapi::api::core::v1::Pod;
use kube::Client;
use kube::api::{DeleteParams, ListParams};
use kubeplumb_cluster::names::CONTROL_PLANE;
use kubeplumb_cluster::{ReleaseHistory, SigningKey, Trust, access, add_ons, registration, store};
use kubeplumb_infra::{Layout, Machine};
use kubeplumb_node::bootstrap::Role;
use kubeplumb_protocol::paths::ADMIN_KUBECONFIG;
use kubeplumb_spec::Spec;

use super::{in_parallel, join, stage};
use crate::api::{Snapshot, retry};
use crate::desired::ENDPOINT;
use crate::plan::{Basis, Plan};
use crate::site::{ADMIN, Record};
use crate::{Event, Progress, Site, cloud};

/// All wait for the first machine, so the others should not compete with its boot.
const HEAD_START: Duration = Duration::from_millis(1500);

pub fn run(plan: &Plan, spec: &Spec, site: &Site, key: Option<SigningKey>, progress: Progress) -> Result<SigningKey> {
    let Basis::New(record) = &plan.basis else { bail!("the cluster already exists") };
    let _lock = site.lock()?;
    ensure!(
        site.record()?.is_none_or(|saved| saved.id == record.id && !saved.initialized),
        kubeplumb_cluster::Overtaken
    );
    let key = site.key_or_new(key)?;
    site.save_record(record)?;

    let layout = Layout::of(spec, plan.desired.version());
    site.provider().prepare(spec, plan.desired.version(), &|step| progress(Event::Step(step)))?;
    let machines = join::create(plan.to_join(), site)?;
    let first_node = machines.iter().find(|machine| machine.group == CONTROL_PLANE).context("no control plane")?;
    let trust = Trust::initial(&record.id, plan.desired.signers.clone().unwrap_or_else(|| [key.signer()].into()));
    let terms = join::Terms { trust: &trust, strategy: plan.desired.strategy, layout: &layout };
    let (began, first_is_done) = (Instant::now(), AtomicBool::new(false));
    in_parallel(&machines, |machine| {
        if machine == first_node {
            let initialized = init(machine, plan, spec, site, &terms, progress);
            first_is_done.store(true, Ordering::Relaxed);
            return initialized;
        }
        sleep(HEAD_START.saturating_sub(began.elapsed()));
        join::start(machine, spec, site, progress)?;
        if machine.group != CONTROL_PLANE && !first_is_done.load(Ordering::Relaxed) {
            // A failure shows again at its join, once the cluster exists.
            let _ = join::write_ahead(machine, site, (1, &plan.desired.groups[&machine.group]), &terms, progress);
        }
        progress(Event::Node { name: &machine.name, doing: "waiting for the control plane" });
        Ok(())
    })?;

    site.save(ADMIN, &site.read_file(&first_node.name, ADMIN_KUBECONFIG)?)?;
    let api = site.connect()?;
    progress(Event::Step("publishing release 1"));
    api.retry(async |client| {
        if let Some(corefile) = &layout.corefile {
            replace_corefile(client, corefile).await?;
        }
        for object in &Layout::add_ons(spec, &plan.desired.fixed[ENDPOINT]) {
            add_ons::put(client, object).await?;
        }
        store::amend_kubelet_configuration(client, &Layout::kubelet_fields(spec)).await?;
        registration::place(client, &first_node.name, CONTROL_PLANE).await?;
        publish_first(client, plan, site, &trust, &key).await
    })?;
    retry(super::wait::STARTUP, || api.snapshot())?;
    site.save_record(&Record { initialized: true, ..record.clone() })?;
    site.share_state(Some(&api), Some(&trust.signers))?;
    cloud::build::forget_authority_key(site).map(|()| key)
}

fn init(
    machine: &Machine,
    plan: &Plan,
    spec: &Spec,
    site: &Site,
    terms: &join::Terms,
    progress: Progress,
) -> Result<()> {
    join::start(machine, spec, site, progress)?;
    if plan.works.is_some() {
        // No preflight has seen what its image comes with.
        stage::install_on_bare(site, &machine.name, spec, plan.desired.version(), progress)?;
    } else {
        // From here on, another operator can finish the creation.
        site.share_state(None, Some(&terms.trust.signers))?;
    }
    let files = cloud::build::authority_files(site)?;
    let role = Role::Init { documents: terms.layout.kubeadm_documents.clone(), files, restores: false };
    join::bootstrap(machine, site, (0, &plan.desired.groups[CONTROL_PLANE]), terms, role, progress)
}

pub async fn publish_first(client: &Client, plan: &Plan, site: &Site, trust: &Trust, key: &SigningKey) -> Result<()> {
    access::install(client).await?;
    store::put_salt(client, &site.record()?.context("the cluster's record is gone")?.salt).await?;
    cloud::share(client, site, plan).await?;
    let history = ReleaseHistory::read(client, trust).await?;
    if history.newest().is_none() {
        for rendered in plan.desired.groups.values() {
            history.put_bundle(client, &rendered.bundle, &rendered.secrets).await?;
        }
        let empty = Snapshot { members: Vec::new(), history };
        empty.history.publish(client, plan.spec_release(site.name(), &empty, key)?, key, &[]).await?;
    }
    Ok(())
}

async fn replace_corefile(client: &Client, corefile: &str) -> Result<()> {
    store::put_system_entry(client, "coredns", "Corefile", corefile).await?;
    // One that has already read kubeadm's Corefile would see the new one only after a minute.
    let pods = kube::Api::<Pod>::namespaced(client.clone(), "kube-system");
    let coredns = ListParams::default().labels("k8s-app=kube-dns");
    pods.delete_collection(&DeleteParams::default().grace_period(0), &coredns).await?;
    Ok(())
}
