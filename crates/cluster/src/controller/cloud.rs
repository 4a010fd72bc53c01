//! The leader's duties on a cloud: the join tokens, and the machines that ask to join.

use std::convert::Infallible;
use std::time::Duration;

use anyhow::Result;
use futures::{FutureExt, StreamExt, TryStreamExt, stream};
use k8s_openapi::api::certificates::v1::CertificateSigningRequest;
use kube::runtime::WatchStreamExt;
use kube::runtime::watcher::{Config, watcher};
use kube::{Api, Client};
use tokio::time::{sleep, timeout};

use super::Home;
use crate::names::ROLLOUT;
use crate::{admission, join_token, store};

/// Its failures do not stop rollouts.
pub async fn serve(client: &Client, home: Home) -> Result<Infallible> {
    let requests =
        watcher(Api::<CertificateSigningRequest>::all(client.clone()), Config::default().labels(admission::LABEL));
    let tokens = watcher(store::secret_objects(client), Config::default().labels(join_token::LABEL));
    let rollout = watcher(store::config_maps(client), Config::default().fields(&format!("metadata.name={ROLLOUT}")));
    let mut updates = stream::select_all([
        requests.default_backoff().map_ok(drop).boxed(),
        tokens.default_backoff().map_ok(drop).boxed(),
        rollout.default_backoff().map_ok(drop).boxed(),
    ]);
    loop {
        let passed = timeout(Duration::from_secs(120), pass(client, home)).await?;
        let time_limit = passed.inspect_err(|error| tracing::warn!("{error:#}")).map_or(5, |()| 300);
        let _ = timeout(Duration::from_secs(time_limit), updates.next()).await;
        sleep(Duration::from_millis(200)).await;
        while updates.next().now_or_never().flatten().is_some() {}
    }
}

async fn pass(client: &Client, home: Home) -> Result<()> {
    let kept = join_token::keep_alive(client).await;
    let Some((release, _)) = crate::last_good(client, &(home.trust)()?).await? else { return kept };
    admission::answer_all(client, &release, home.ask_the_cloud).await.and(kept)
}
