use anyhow::Result;
use serde_json::json;

use super::{Consent, Finding};
use crate::context::Context;

pub fn run(consent: &Consent, context: &Context) -> Result<Finding> {
    let (spec, site) = context.spec_and_site()?;
    if site.is_remote()? {
        site.must_be_here()?;
    }
    site.must_be_own()?;
    if !site.exists() {
        context.print(&json!({"machines": []}), |_| format!("There is no cluster `{}` to destroy.\n", spec.name))?;
        return Ok(Finding::Well);
    }
    let names: Vec<String> = site.machines()?.into_iter().map(|machine| machine.name).collect();
    anstream::eprintln!(
        "Cluster `{}` will be removed with its data, keys and machines: {}",
        spec.name,
        names.join(", ")
    );
    consent.ask("Go ahead?")?;
    Ok(Finding::of(site.destroy().and_then(|()| {
        context.print(&json!({"machines": names}), |_| format!("Destroyed cluster `{}`.\n", spec.name))
    })))
}
