//! One controller works at a time. Safety does not rest on this: the rollout is written by compare-and-swap.

use std::convert::Infallible;
use std::time::Duration;

use anyhow::{Result, ensure};
use jiff::Timestamp;
use k8s_openapi::api::coordination::v1::{self, LeaseSpec};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::MicroTime;
use kube::api::PostParams;
use kube::{Api, Client};
use tokio::time::{Instant, sleep, timeout};

use crate::names::{CONTROLLER_LEASE, NAMESPACE};
use crate::store;

const LASTS: Duration = Duration::from_secs(12);
const RENEW: Duration = Duration::from_secs(3);

pub struct Lease {
    api: Api<v1::Lease>,
    holder: String,
    /// The last version seen, and since when. Only this machine's clock is used.
    unchanged: (Option<String>, Instant),
}

impl Lease {
    pub fn new(client: &Client, holder: &str) -> Self {
        Self {
            api: Api::namespaced(client.clone(), NAMESPACE),
            holder: holder.into(),
            unchanged: (None, Instant::now()),
        }
    }

    pub async fn acquire(&mut self) -> Result<()> {
        while !timeout(LASTS, self.claim()).await?? {
            sleep(RENEW).await;
        }
        Ok(())
    }

    pub async fn keep(&mut self) -> Result<Infallible> {
        loop {
            sleep(RENEW).await;
            ensure!(timeout(LASTS - RENEW, self.claim()).await??, "another controller leads now");
        }
    }

    async fn claim(&mut self) -> Result<bool> {
        let spec = Some(LeaseSpec {
            holder_identity: Some(self.holder.clone()),
            lease_duration_seconds: LASTS.as_secs().try_into().ok(),
            renew_time: Some(MicroTime(Timestamp::now())),
            ..LeaseSpec::default()
        });
        let Some(v1::Lease { metadata, spec: held }) = self.api.get_opt(CONTROLLER_LEASE).await? else {
            self.api
                .create(&PostParams::default(), &v1::Lease { metadata: store::named(CONTROLLER_LEASE), spec })
                .await?;
            return Ok(true);
        };
        if self.unchanged.0 != metadata.resource_version {
            self.unchanged = (metadata.resource_version.clone(), Instant::now());
        }
        let is_ours = held.and_then(|held| held.holder_identity).is_none_or(|holder| holder == self.holder);
        if !is_ours && self.unchanged.1.elapsed() < LASTS {
            return Ok(false);
        }
        self.api.replace(CONTROLLER_LEASE, &PostParams::default(), &v1::Lease { metadata, spec }).await?;
        Ok(true)
    }
}
