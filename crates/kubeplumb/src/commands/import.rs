use std::path::PathBuf;

use anyhow::Result;
use kubeplumb_syntax::Severity;
use kubeplumb_workflows::adoption::import::{self, Imported};
use serde_json::json;

use super::Finding;
use crate::context::Context;
use crate::output;

#[derive(clap::Subcommand)]
pub enum Source {
    /// From the running kubeadm cluster behind --kubeconfig
    Kubeadm {
        /// Becomes provider.ssh.user
        #[arg(long, value_name = "USER")]
        ssh_user: Option<String>,
        /// Becomes provider.ssh.configFile
        #[arg(long, value_name = "FILE")]
        ssh_config: Option<PathBuf>,
    },
}

pub fn run(Source::Kubeadm { ssh_user, ssh_config }: &Source, context: &Context) -> Result<Finding> {
    let config_file = ssh_config.as_deref().map(std::path::absolute).transpose()?;
    let ssh =
        [("user", json!(ssh_user)), ("configFile", json!(config_file))].into_iter().filter(|(_, it)| !it.is_null());
    let Imported { spec, findings } = import::run(&context.foreign_site()?, ssh.collect())?;
    output::findings_to_stderr(&findings);
    context.print(&json!({"spec": spec, "findings": findings}), |_| spec.clone())?;
    Ok(Finding::well_if(findings.iter().all(|finding| finding.severity == Severity::Note)))
}
