use anyhow::Result;
use kubeplumb_workflows::adoption::detach;

use super::{Consent, Exit};
use crate::context::Context;
use crate::output::progress::Display;

pub fn run(consent: &Consent, context: &Context) -> Result<Exit> {
    let (spec, site) = context.spec_and_site()?;
    detach::check(&site)?;
    consent.ask(&format!("Remove kubeplumb and its history from cluster `{}`?", spec.name))?;
    let _guard = site.guard_machines()?;
    let display = Display::new();
    Ok(Exit::of(detach::run(&site, &|event| display.show(event)).and_then(|()| {
        context.print(&serde_json::json!({"detached": spec.name}), |_| {
            format!("`{}` is a plain kubeadm cluster now, with every setting kept.\n", spec.name)
        })
    })))
}
