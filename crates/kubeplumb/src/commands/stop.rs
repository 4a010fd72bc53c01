use anyhow::{Result, ensure};
use kubeplumb_spec::Provider;

use super::{Consent, Exit};
use crate::context::Context;

pub fn run(consent: &Consent, context: &Context) -> Result<Exit> {
    let (spec, cluster) = context.spec_and_cluster()?;
    ensure!(matches!(spec.provider, Provider::Local { .. }), "only a `local` cluster can be stopped");
    cluster.must_be_here()?;
    consent.ask(&format!("Stop every machine of cluster `{}`?", spec.name))?;
    Ok(Exit::of(cluster.stop().and_then(|()| {
        context.print(&serde_json::json!({"stopped": spec.name}), |_| format!("Stopped cluster `{}`.\n", spec.name))
    })))
}
