//! Makes the first control-plane node, and publishes the first release to it.

use std::sync::atomic::{AtomicBool, Ordering};
use std::thread::sleep;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use k8s_openapi::api::core::v1::Pod;
use kube::Client;
use kube::api::{DeleteParams, ListParams};
use kubeplumb_bundle::paths::ADMIN_KUBECONFIG;
use kubeplumb_cluster::names::CONTROL_PLANE;
use kubeplumb_cluster::{Ledger, SigningKey, Trust, access, add_ons, enrol, store};
use kubeplumb_machines::{Layout, Machine};
use kubeplumb_node::bootstrap::Role;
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
    ensure!(site.record()?.is_none_or(|saved| saved.id == record.id && !saved.founded), kubeplumb_cluster::Overtaken);
    let key = site.key_or_new(key)?;
    site.save_record(record)?;

    let layout = Layout::of(spec, plan.desired.version());
    site.provider().prepare(spec, plan.desired.version(), &|step| progress(Event::Step(step)))?;
    let machines = join::create(plan.to_join(), site)?;
    let founder = machines.iter().find(|machine| machine.group == CONTROL_PLANE).context("no control plane")?;
    let trust = Trust::founding(&record.id, plan.desired.signers.clone().unwrap_or_else(|| [key.signer()].into()));
    let terms = join::Terms { trust: &trust, pace: plan.desired.pace, layout: &layout };
    let (began, founder_is_done) = (Instant::now(), AtomicBool::new(false));
    in_parallel(&machines, |machine| {
        if machine == founder {
            let founded = init(machine, plan, spec, site, &terms, progress);
            founder_is_done.store(true, Ordering::Relaxed);
            return founded;
        }
        sleep(HEAD_START.saturating_sub(began.elapsed()));
        join::start(machine, spec, site, progress)?;
        if machine.group != CONTROL_PLANE && !founder_is_done.load(Ordering::Relaxed) {
            // A failure shows again at its join, once the cluster exists.
            let _ = join::write_ahead(machine, site, (1, &plan.desired.groups[&machine.group]), &terms, progress);
        }
        progress(Event::Node { name: &machine.name, doing: "waiting for the control plane" });
        Ok(())
    })?;

    site.save(ADMIN, &site.read_file(&founder.name, ADMIN_KUBECONFIG)?)?;
    let api = site.connect()?;
    progress(Event::Step("publishing release 1"));
    api.persist(async |client| {
        if let Some(corefile) = &layout.corefile {
            replace_corefile(client, corefile).await?;
        }
        for object in &Layout::add_ons(spec, &plan.desired.fixed[ENDPOINT]) {
            add_ons::put(client, object).await?;
        }
        store::amend_kubelet_configuration(client, &Layout::kubelet_fields(spec)).await?;
        enrol::place(client, &founder.name, CONTROL_PLANE).await?;
        publish_first(client, plan, site, &trust, &key).await
    })?;
    retry(super::wait::STARTUP, || api.snapshot())?;
    site.save_record(&Record { founded: true, ..record.clone() })?;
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
    let role = Role::Found { documents: terms.layout.kubeadm_documents.clone(), files, restores: false };
    join::bootstrap(machine, site, (0, &plan.desired.groups[CONTROL_PLANE]), terms, role, progress)
}

pub async fn publish_first(client: &Client, plan: &Plan, site: &Site, trust: &Trust, key: &SigningKey) -> Result<()> {
    access::install(client).await?;
    store::put_salt(client, &site.record()?.context("the cluster's record is gone")?.salt).await?;
    cloud::share(client, site, plan).await?;
    let ledger = Ledger::read(client, trust).await?;
    if ledger.newest().is_none() {
        for rendered in plan.desired.groups.values() {
            ledger.put_bundle(client, &rendered.bundle, &rendered.secrets).await?;
        }
        let empty = Snapshot { members: Vec::new(), ledger };
        empty.ledger.publish(client, plan.spec_release(site.name(), &empty, key)?, key, &[]).await?;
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
