use anyhow::Result;
use kubeplumb_workflows::renew;

use super::{Consent, Exit, status};
use crate::context::Context;
use crate::output::progress::Display;

pub fn run(consent: &Consent, context: &Context) -> Result<Exit> {
    let (spec, site) = context.spec_and_site()?;
    site.must_be_here()?;
    site.follow_machines()?;
    consent.ask("Renew the certificates, and restart each node's control plane in turn?")?;
    let _guard = site.guard_machines()?;
    let display = Display::new();
    let renewed = renew::run(&spec, &site, &|event| display.show(event));
    drop(display);
    Ok(Exit::of(renewed.and_then(|()| status::run(context).map(drop))))
}
