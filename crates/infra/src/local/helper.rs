//! The roles in which kubeplumb runs itself. Each starts in its cluster's state folder.

use std::ffi::OsString;
use std::process::ExitCode;

use anyhow::{Result, bail};

use super::machine::Container;
use super::state::State;
use super::{boot, daemon, enter, gateway, network};

/// `arguments` are those after `local-helper`. Call it before any thread starts.
pub fn helper_main(arguments: Vec<OsString>) -> ExitCode {
    dispatch(&arguments).unwrap_or_else(|error| {
        eprintln!("error: {error:#}");
        ExitCode::FAILURE
    })
}

fn dispatch(arguments: &[OsString]) -> Result<ExitCode> {
    let state = State::at(std::env::current_dir()?);
    if let [role, name, program, arguments @ ..] = arguments
        && role == "enter"
    {
        return enter::enter(&state, &name.to_string_lossy(), program, arguments);
    }
    let arguments: Vec<&str> = arguments.iter().filter_map(|argument| argument.to_str()).collect();
    match arguments[..] {
        ["gateway"] => daemon::detach().and_then(|()| gateway::serve(&state)),
        ["egress", holder] => {
            daemon::detach().and_then(|()| daemon::attend(&state, &mut network::slirp(holder)).map(drop))
        }
        ["machine", name] => daemon::detach().and_then(|()| Container::new(&state, name).supervise()),
        ["boot", name] => boot::boot(&state, name),
        _ => bail!("`local-helper` is for kubeplumb's own use"),
    }?;
    Ok(ExitCode::SUCCESS)
}
