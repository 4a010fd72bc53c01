use std::path::{Path, PathBuf};

use anyhow::{Result, bail, ensure};
use kubeplumb_import::{Given, Refusal, magnum, openshift};
use kubeplumb_syntax::{Diagnostic, Severity};
use kubeplumb_workflows::adoption::import::{self, Imported};
use kubeplumb_workflows::desired::render_offline;
use serde_json::json;

use super::Exit;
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
    /// From an inventory of openshift-ansible 3
    OpenshiftAnsible {
        /// An INI or YAML file, or a folder of them
        inventory: PathBuf,
        /// @FILE, key=value or JSON, as ansible-playbook takes them
        #[arg(short, long, value_name = "VARS")]
        extra_vars: Vec<String>,
        /// Becomes provider.ssh.configFile
        #[arg(long, value_name = "FILE")]
        ssh_config: Option<PathBuf>,
        #[command(flatten)]
        identity: Identity,
    },
    /// From what `openstack coe ... show -f json` prints
    Magnum {
        /// A file with the cluster template
        template: PathBuf,
        /// A file with the cluster
        cluster: Option<PathBuf>,
        /// Files with its node groups
        #[arg(value_name = "NODEGROUP")]
        node_groups: Vec<PathBuf>,
        #[command(flatten)]
        identity: Identity,
    },
}

#[derive(clap::Args)]
pub struct Identity {
    /// Becomes the spec's name
    #[arg(long)]
    name: Option<String>,
    /// The Kubernetes version of the new cluster
    #[arg(long, value_name = "1.N")]
    kubernetes: Option<String>,
}

pub fn run(source: &Source, context: &Context) -> Result<Exit> {
    let imported = match source {
        Source::Kubeadm { ssh_user, ssh_config } => {
            let ssh = [("user", json!(ssh_user)), ("configFile", json!(absolute(ssh_config.as_deref())?))];
            let ssh = ssh.into_iter().filter(|(_, it)| !it.is_null()).collect();
            let Imported { spec, findings } = import::run(&context.foreign_cluster()?, ssh)?;
            return print(context, &spec, &findings);
        }
        Source::OpenshiftAnsible { inventory, extra_vars, ssh_config, identity } => {
            let given = Given { ssh_config: absolute(ssh_config.as_deref())?, ..identity.given()? };
            openshift::import(inventory, extra_vars, &given)
        }
        Source::Magnum { template, cluster, node_groups, identity } => {
            magnum::import(template, cluster.as_deref(), node_groups, &identity.given()?)
        }
    };
    match imported {
        Ok(imported) => print(context, &imported.spec, &imported.findings),
        Err(Refusal(findings)) => {
            output::findings_to_stderr(&findings);
            context.print(&json!({"spec": null, "findings": findings}), |_| String::new())?;
            bail!("nothing was imported")
        }
    }
}

impl Identity {
    fn given(&self) -> Result<Given> {
        let Self { name, kubernetes } = self;
        let probe = json!({
            "apiVersion": "kubeplumb/v1",
            "kind": "Cluster",
            "name": name.as_deref().unwrap_or("probe"),
            "kubernetes": kubernetes.as_deref().unwrap_or("1.34"),
        });
        let checked = kubeplumb_spec::parse("", &probe.to_string(), Path::new("/"));
        let faults: Vec<_> = checked.findings.iter().map(|it| format!("{}: {}", it.message, it.help)).collect();
        ensure!(checked.spec.is_some(), "{}", faults.join("; "));
        Ok(Given {
            name: name.clone(),
            kubernetes: kubernetes.clone(),
            ssh_config: None,
            render: Some(|spec| render_offline(spec, None).err().map_or(Vec::new(), |invalid| invalid.0)),
        })
    }
}

fn absolute(path: Option<&Path>) -> Result<Option<String>> {
    Ok(path.map(std::path::absolute).transpose()?.map(|path| path.display().to_string()))
}

fn print(context: &Context, spec: &str, findings: &[Diagnostic]) -> Result<Exit> {
    output::findings_to_stderr(findings);
    context.print_whole(&json!({"spec": spec, "findings": findings}), |_| spec.to_owned())?;
    Ok(Exit::well_if(findings.iter().all(|finding| finding.severity == Severity::Note)))
}
