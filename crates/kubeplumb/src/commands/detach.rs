use anyhow::Result;
use kubeplumb_workflows::adoption::detach;

use super::{Consent, Exit};
use crate::context::Context;
use crate::output::progress::Display;

pub fn run(consent: &Consent, context: &Context) -> Result<Exit> {
    let (spec, cluster) = context.spec_and_cluster()?;
    detach::check(&spec, &cluster)?;
    consent.ask(&format!("Remove kubeplumb and its history from cluster `{}`?", spec.name))?;
    let _guard = cluster.guard_machines()?;
    let display = Display::new();
    Ok(Exit::of(detach::run(&cluster, &|event| display.show(event)).and_then(|()| {
        context.print(&serde_json::json!({"detached": spec.name}), |_| {
            format!("`{}` is a plain kubeadm cluster now, with every setting kept.\n", spec.name)
        })
    })))
}
