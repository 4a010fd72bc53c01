//! The Lease that keeps two operators from changing a cluster at once.

use std::path::Path;
use std::time::Duration;

use anyhow::{Result, bail};
use jiff::Timestamp;
use k8s_openapi::api::coordination::v1::{Lease, LeaseSpec};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::MicroTime;
use kube::api::{DeleteParams, Patch, PatchParams, PostParams, Preconditions};
use kube::{Api, Client, ResourceExt};
use serde_json::json;
use tokio::time::{Instant, sleep, timeout};

use crate::store;

/// In `kube-system`, since kubeplumb's own namespace may be what is being repaired.
const NAME: &str = "kubeplumb-operator";
/// Tells the holder's process from any other, on any machine.
const PROCESS: &str = "kubeplumb.io/process";
const RENEWAL: Duration = Duration::from_secs(2);
/// It is measured by watching the Lease, so clocks need not agree.
const EXPIRY: Duration = Duration::from_secs(15);

#[derive(Debug, thiserror::Error)]
#[error("{0}, and is changing the cluster: try again when that has ended")]
pub struct Locked(pub String);

pub struct Lock {
    api: Api<Lease>,
    uid: Option<String>,
}

impl Lock {
    /// Fails with `Locked` as soon as the holder is seen to be alive.
    pub async fn take(client: &Client, holder: &str) -> Result<Self> {
        let (api, here) = (Api::<Lease>::namespaced(client.clone(), "kube-system"), this_machine()?);
        let mut first_seen: Option<(Option<String>, Instant)> = None;
        loop {
            let mut metadata = store::named(NAME);
            metadata.annotations = Some([(PROCESS.into(), format!("{here}{}", std::process::id()))].into());
            let spec = LeaseSpec {
                holder_identity: Some(holder.into()),
                acquire_time: Some(MicroTime(Timestamp::now())),
                lease_duration_seconds: Some(EXPIRY.as_secs().try_into()?),
                ..LeaseSpec::default()
            };
            match api.create(&PostParams::default(), &Lease { metadata, spec: Some(spec) }).await {
                Err(kube::Error::Api(status)) if status.is_already_exists() => {}
                made => return Ok(Self { uid: made?.uid(), api }),
            }
            let Some(held) = api.get_opt(NAME).await? else { continue };
            let (version, since) = first_seen.get_or_insert((held.resource_version(), Instant::now()));
            if *version != held.resource_version() {
                let LeaseSpec { holder_identity, acquire_time, .. } = held.spec.unwrap_or_default();
                let since = acquire_time.map(|time| time.0).unwrap_or_default();
                bail!(Locked(format!("{} has held the lock since {since:.0}", holder_identity.unwrap_or_default())));
            }
            let process = held.annotations().get(PROCESS).and_then(|process| process.strip_prefix(&here));
            let has_died = process.is_some_and(|id| !Path::new("/proc").join(id).exists());
            if has_died || since.elapsed() > EXPIRY {
                delete(&api, Preconditions { resource_version: held.resource_version(), uid: None }).await?;
                first_seen = None;
            } else {
                sleep(RENEWAL / 8).await;
            }
        }
    }

    /// Returns only if another operator has taken it over. The API may be away meanwhile.
    pub async fn keep(&self) {
        loop {
            sleep(RENEWAL).await;
            let renewal = Patch::Merge(
                json!({"metadata": {"uid": self.uid}, "spec": {"renewTime": MicroTime(Timestamp::now())}}),
            );
            if let Ok(Err(kube::Error::Api(status))) =
                timeout(RENEWAL * 2, self.api.patch(NAME, &PatchParams::default(), &renewal)).await
                && [404, 409, 422].contains(&status.code)
            {
                return;
            }
        }
    }

    /// One that stays expires.
    pub async fn release(&self) {
        let _ =
            timeout(RENEWAL, delete(&self.api, Preconditions { uid: self.uid.clone(), resource_version: None })).await;
    }
}

async fn delete(api: &Api<Lease>, only_if: Preconditions) -> Result<()> {
    match api.delete_opt(NAME, &DeleteParams::default().preconditions(only_if)).await {
        Err(kube::Error::Api(status)) if status.code == 409 => Ok(()),
        deleted => Ok(deleted.map(drop)?),
    }
}

/// Process IDs mean the same wherever this is the same.
fn this_machine() -> Result<String> {
    let boot = std::fs::read_to_string("/proc/sys/kernel/random/boot_id")?;
    Ok(format!("{} {} ", boot.trim(), std::fs::read_link("/proc/self/ns/pid")?.display()))
}
