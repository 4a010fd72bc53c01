//! One file for each command. An `Err` means that it could not run, and changed nothing.

pub mod apply;
pub mod backup;
pub mod check;
pub mod completions;
pub mod defragment;
pub mod destroy;
pub mod detach;
pub mod doctor;
pub mod exec;
pub mod explain;
pub mod explain_here;
pub mod fetch;
pub mod history;
pub mod hold;
pub mod import;
pub mod init;
pub mod kubeconfig;
pub mod manual;
pub mod node;
pub mod pause;
pub mod plan;
pub mod reboot;
pub mod render;
pub mod renew;
pub mod restore;
pub mod rollback;
pub mod rotate;
pub mod schema;
pub mod status;
pub mod stop;
pub mod trust;
pub mod verify;

use std::io::{IsTerminal, stdin};

use anyhow::{Result, ensure};

/// How a command that could run has ended: status 0, or 1.
pub enum Exit {
    Well,
    Wrong,
}

impl Exit {
    pub fn well_if(is_well: bool) -> Self {
        if is_well { Self::Well } else { Self::Wrong }
    }

    /// For work that may have changed something before it failed.
    fn of(work: Result<()>) -> Self {
        Self::well_if(work.inspect_err(crate::output::error).is_ok())
    }
}

#[derive(clap::Args)]
pub struct Consent {
    /// Go ahead without asking
    #[arg(short, long)]
    yes: bool,
}

impl Consent {
    fn ask(&self, question: &str) -> Result<()> {
        if self.yes {
            return Ok(());
        }
        ensure!(stdin().is_terminal(), "there is no terminal to ask at: pass --yes to go ahead");
        anstream::eprint!("{question} [y/N] ");
        let mut answer = String::new();
        stdin().read_line(&mut answer)?;
        ensure!(matches!(&*answer.trim().to_lowercase(), "y" | "yes"), "cancelled; nothing was changed");
        Ok(())
    }
}
