//! Makes the first control-plane node, and publishes the first release to it.

use anyhow::{Context, Result, bail, ensure};
use k8s_openapi::api::core::v1::Pod;
use kube::api::{DeleteParams, ListParams};
use kubeplumb_bundle::paths::ADMIN_KUBECONFIG;
use kubeplumb_cluster::names::CONTROL_PLANE;
use kubeplumb_cluster::{Ledger, SigningKey, Trust, access, enrol, store};
use kubeplumb_machines::local::layout;
use kubeplumb_node::bootstrap::Role;
use kubeplumb_spec::{Provider, Spec};

use super::{in_parallel, join};
use crate::plan::{Action, Basis, Plan};
use crate::site::{ADMIN, Record};
use crate::{Event, Progress, Site};

pub fn run(plan: &Plan, spec: &Spec, site: &Site, key: Option<SigningKey>, progress: Progress) -> Result<SigningKey> {
    let Basis::New(record) = &plan.basis else { bail!("the cluster already exists") };
    let _lock = site.lock()?;
    ensure!(site.record()?.is_none_or(|saved| saved.id == record.id && !saved.founded), kubeplumb_cluster::Overtaken);
    let key = match key {
        Some(key) => key,
        None => SigningKey::generate().and_then(|key| site.save_signing_key(&key).map(|()| key))?,
    };
    site.save_record(record)?;

    site.provider().prepare(spec, plan.desired.version(), &|step| progress(Event::Step(step)))?;
    let machines = join::create(plan.machines_to(Action::Create), site)?;
    let founder = machines.iter().find(|machine| machine.group == CONTROL_PLANE).context("no control plane")?;
    let trust = Trust::founding(&record.id, plan.desired.signers.clone().unwrap_or_else(|| [key.signer()].into()));
    in_parallel(&machines, |machine| {
        join::start(machine, spec, site, progress)?;
        if machine != founder {
            progress(Event::Node { name: &machine.name, doing: "waiting for the control plane" });
            return Ok(());
        }
        let role = Role::Found { documents: layout::kubeadm_documents() };
        let rendered = &plan.desired.groups[CONTROL_PLANE];
        join::bootstrap(machine, site, (0, rendered), &trust, plan.desired.pace, role, progress)
    })?;

    site.save(ADMIN, &join::read_file(site, &founder.name, ADMIN_KUBECONFIG)?)?;
    let api = site.connect()?;
    let Provider::Local { egress } = spec.provider;
    progress(Event::Step("publishing release 1"));
    api.persist(async |client| {
        store::put_system_entry(client, "coredns", "Corefile", &layout::corefile(egress)).await?;
        // One that has already read kubeadm's Corefile would see the new one only after a minute.
        let pods = kube::Api::<Pod>::namespaced(client.clone(), "kube-system");
        let coredns = ListParams::default().labels("k8s-app=kube-dns");
        pods.delete_collection(&DeleteParams::default().grace_period(0), &coredns).await?;

        access::install(client).await?;
        store::put_salt(client, &record.salt).await?;
        enrol::place(client, &founder.name, CONTROL_PLANE).await?;
        let ledger = Ledger::read(client, &trust).await?;
        if ledger.newest().is_none() {
            for rendered in plan.desired.groups.values() {
                ledger.put_bundle(client, &rendered.bundle, &rendered.secrets).await?;
            }
            ledger.publish(client, plan.next_release(site.name(), &ledger, &key)?, &key, &[]).await?;
        }
        anyhow::Ok(())
    })?;
    crate::api::retry(super::wait::STARTUP, || api.snapshot())?;
    site.save_record(&Record { founded: true, ..record.clone() })?;
    Ok(key)
}
