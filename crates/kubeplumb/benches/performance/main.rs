//! Measures kubeplumb beside its baselines, and prints the tables of docs/performance.md. scripts/bench runs it.

mod backup;
mod baseline;
mod changes;
mod doctor;
#[path = "../../tests/scale/fleet.rs"]
mod fleet;
#[path = "../../tests/scale/host.rs"]
mod host;
mod measure;
mod on_nodes;
mod plain_hosts;
mod scale;
#[path = "../../tests/scale/server.rs"]
mod server;
#[path = "../../tests/support/mod.rs"]
mod support;

use std::process::ExitCode;

use clap::{Parser, ValueEnum};

use baseline::Baseline;
use support::{Cluster, example, hosts};

#[derive(Parser)]
#[command(bin_name = "scripts/bench")]
struct Options {
    /// [default: all]
    rows: Vec<Row>,
    /// How often each side is timed
    #[arg(long, default_value_t = 3, value_parser = clap::value_parser!(u32).range(1..))]
    rounds: u32,
    /// The sizes for `scale`
    #[arg(long, value_delimiter = ',', default_value = "50,500,5000", value_parser = clap::value_parser!(u16).range(2..))]
    nodes: Vec<u16>,
    /// Cargo passes it.
    #[arg(long, hide = true)]
    bench: bool,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Row {
    Create,
    CreateOverSsh,
    Upgrade,
    KubeletOnTen,
    Kubelet,
    NoOp,
    ApiFlag,
    BadFlag,
    Idle,
    Backup,
    Doctor,
    DoctorCluster,
    Groups,
    Scale,
}

fn main() -> ExitCode {
    if let Some(status) = hosts::serve_as_helper() {
        return status;
    }
    let Options { rows, rounds, nodes, .. } = Options::parse();
    let wants = |row| rows.is_empty() || rows.contains(&row);
    println!("{}", measure::hardware());
    Cluster::new(example()).run(&["fetch"]).exits(0);

    let compares = [Row::Kubelet, Row::NoOp, Row::ApiFlag, Row::BadFlag].into_iter().any(wants);
    if compares || [Row::Create, Row::CreateOverSsh, Row::Upgrade, Row::KubeletOnTen].into_iter().any(wants) {
        measure::header(&["work", "kubeplumb", "baseline", "its time", "ratio", "target"]);
    }
    if wants(Row::Create) {
        changes::create(rounds);
    }
    if wants(Row::CreateOverSsh) {
        changes::create_over_ssh(rounds);
    }
    if wants(Row::Upgrade) {
        changes::upgrade();
    }
    if wants(Row::KubeletOnTen) {
        changes::kubelet_on_ten(rounds);
    }
    if compares || wants(Row::Idle) || wants(Row::Doctor) || wants(Row::DoctorCluster) {
        let baseline = compares.then(|| Baseline::new(changes::VERSION, 3).0.with_python());
        let mut cluster = Cluster::running(example());
        let comparisons: [(_, fn(_, &mut _, &_)); _] = [
            (Row::Kubelet, changes::kubelet),
            (Row::NoOp, changes::no_op),
            (Row::ApiFlag, changes::api_flag),
            (Row::BadFlag, changes::bad_flag),
        ];
        for (_, compare) in comparisons.into_iter().filter(|(row, _)| wants(*row)) {
            compare(rounds, &mut cluster, baseline.as_ref().unwrap());
        }
        if wants(Row::Idle) {
            on_nodes::idle(&cluster);
        }
        if wants(Row::Doctor) {
            on_nodes::doctor(&cluster);
        }
        if wants(Row::DoctorCluster) {
            doctor::cluster(&cluster, rounds);
        }
    }
    if wants(Row::Backup) {
        backup::of_a_gibibyte();
    }
    if wants(Row::Groups) {
        scale::groups(rounds);
    }
    if wants(Row::Scale) {
        scale::nodes(&nodes, rounds);
    }
    ExitCode::SUCCESS
}
