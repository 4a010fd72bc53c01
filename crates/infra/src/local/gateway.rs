//! Passes connections, from the host's loopback and from the nodes, to an API server that is ready.

use std::io;
use std::net::TcpListener;
use std::os::fd::AsFd;
use std::thread;
use std::time::Duration;

use anyhow::Result;
use kubeplumb_protocol::endpoint::API_PORT;
use kubeplumb_spec::CONTROL_PLANE_GROUP;
use nix::sys::resource::{Resource, getrlimit, setrlimit};

use super::layout::ENDPOINT;
use super::state::State;

/// Runs in the hub until the cluster's record is gone. The host's listener is standard output.
pub fn serve(state: &State) -> Result<()> {
    let (_, most) = getrlimit(Resource::RLIMIT_NOFILE)?;
    setrlimit(Resource::RLIMIT_NOFILE, most, most)?;
    for listener in [io::stdout().as_fd().try_clone_to_owned()?.into(), TcpListener::bind(ENDPOINT)?] {
        let state = state.clone();
        let servers = move || {
            let members = state.load().into_iter().flatten().flat_map(|cluster| cluster.members);
            members.filter(|it| it.group == CONTROL_PLANE_GROUP).map(|it| (it.address(), API_PORT).into()).collect()
        };
        thread::spawn(move || kubeplumb_balancer::serve(&listener, None, servers));
    }
    while state.load()?.is_some() {
        thread::sleep(Duration::from_millis(250));
    }
    Ok(())
}
