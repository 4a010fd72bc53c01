//! Generators for the files that are checked in. Each subcommand has a file of its own.

mod catalogs;
mod generated;
mod rules;

use clap::Parser;

/// Regenerates the files that are checked in.
#[derive(Parser)]
#[command(bin_name = "cargo xtask")]
enum Task {
    /// The flags, fields and feature gates of each Kubernetes version
    Catalogs(catalogs::Args),
    /// The pages of `doctor`'s rules
    Rules(generated::Output),
}

fn main() -> anyhow::Result<()> {
    match Task::parse() {
        Task::Catalogs(args) => catalogs::run(&args),
        Task::Rules(output) => rules::run(&output),
    }
}
