//! Keeps the controller running, its metrics and artifacts served, and backups taken.

use std::convert::Infallible;
use std::io::ErrorKind;
use std::net::{IpAddr, Ipv4Addr, SocketAddr};
use std::time::Duration;

use anyhow::{Context, Result};
use kubeplumb_cluster::controller::{self, Home, Metrics};
use kubeplumb_node::disk::Tree;
use kubeplumb_node::live::api_config;
use kubeplumb_node::{artifact_server, etcd, kubeadm, state};
use kubeplumb_protocol::paths::ADMIN_KUBECONFIG;
use kubeplumb_protocol::{EtcdHealth, Identity};
use tokio::time::sleep;

use crate::runtime::{log_once, runtime};

/// No release can restart the controller, so it looks at this file again and again.
const METRICS_ADDRESS: &str = "/etc/kubeplumb/metrics-address";
const METRICS_PORT: u16 = 10290;

pub fn run() -> Result<Infallible> {
    let identity: Identity = state::load(&Tree::node())?;
    let home = Home {
        trust: || state::load(&Tree::node()),
        is_on_a_cloud: identity.provider_id.is_some(),
        ask_the_cloud: crate::membership::ask_the_cloud,
        upgrade_add_ons: kubeadm::upgrade_cluster_objects,
    };
    if home.is_on_a_cloud {
        serve_artifacts(identity.address)?;
    }
    let metrics = Metrics::default();
    let runtime = runtime()?;
    runtime.spawn(serve(metrics.clone()));
    let (node, handle, seen) = (identity.clone(), runtime.handle().clone(), metrics.clone());
    std::thread::spawn(move || crate::backups::run(node, handle, seen));
    runtime.block_on(async {
        let mut last_error = String::new();
        loop {
            let attempt =
                async { controller::run(api_config(ADMIN_KUBECONFIG).await?, &identity.name, home, &metrics).await };
            let Err(error) = attempt.await;
            log_once(&mut last_error, &error);
            sleep(Duration::from_millis(250)).await;
        }
    })
}

/// On a thread of its own, so that downloads cannot hold up a rollout.
fn serve_artifacts(address: IpAddr) -> Result<()> {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    std::thread::spawn(move || {
        loop {
            let Err(error) = runtime.block_on(artifact_server::serve(address));
            tracing::warn!("new workers cannot fetch their programs here: {error:#}");
            std::thread::sleep(Duration::from_secs(5));
        }
    });
    Ok(())
}

async fn serve(metrics: Metrics) {
    const LOOK_EVERY: Duration = Duration::from_secs(2);
    let mut last_error = String::new();
    loop {
        let serve_until_moved = async {
            let address = metrics_address()?;
            let moved = async {
                while metrics_address().is_ok_and(|wanted| wanted == address) {
                    sleep(LOOK_EVERY).await;
                }
            };
            tokio::select! {
                Err(error) = metrics.serve(address, etcd_health) => Err(error.context(format!("cannot serve metrics on {address}"))),
                () = moved => Ok(()),
            }
        };
        if let Err(error) = serve_until_moved.await {
            log_once(&mut last_error, &error);
            sleep(LOOK_EVERY).await;
        }
    }
}

async fn etcd_health() -> Option<EtcdHealth> {
    Some(etcd::examine().await.ok()?.health)
}

fn metrics_address() -> Result<SocketAddr> {
    let text = match fs_err::read_to_string(METRICS_ADDRESS) {
        Err(error) if error.kind() == ErrorKind::NotFound => return Ok((Ipv4Addr::LOCALHOST, METRICS_PORT).into()),
        other => other?,
    };
    let address = text.trim_start_matches('\u{feff}').trim().parse();
    address.with_context(|| {
        format!("{METRICS_ADDRESS} must hold only an IP address and a port, as in 0.0.0.0:{METRICS_PORT}")
    })
}
