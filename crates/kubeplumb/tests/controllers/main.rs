//! The one real program that builds as a Go dependency, on what kubeplumb makes for it. It needs root.

mod api;
mod aws;
mod pod;
#[allow(dead_code, reason = "only its server is used")]
#[path = "../scale/server.rs"]
mod server;
mod site;
#[path = "../../../clouds/tests/stand_ins/mod.rs"]
mod stand_ins;
#[path = "../support/mod.rs"]
mod support;

fn main() -> std::process::ExitCode {
    support::runner::run(|| (), |_| (), &[], named![aws::nodes_are_initialised_and_services_get_load_balancers])
}
