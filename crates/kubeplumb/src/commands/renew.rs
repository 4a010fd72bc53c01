use anyhow::Result;
use kubeplumb_workflows::renew;

use super::{Consent, Exit, status};
use crate::context::Context;
use crate::output::progress::Display;

pub fn run(consent: &Consent, context: &Context) -> Result<Exit> {
    let (spec, cluster) = context.spec_and_cluster()?;
    cluster.must_be_here()?;
    cluster.follow_machines()?;
    consent.ask("Renew the certificates, and restart each node's control plane in turn?")?;
    let _guard = cluster.guard_machines()?;
    let display = Display::new();
    let renewed = renew::run(&spec, &cluster, &|event| display.show(event));
    drop(display);
    Ok(Exit::of(renewed.and_then(|()| status::run(context).map(drop))))
}
