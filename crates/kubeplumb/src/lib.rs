//! The arguments and the output of both programs.

mod cli;
mod commands;
mod context;
mod help;
mod node_cli;
mod output;

use std::process::ExitCode;

use clap::{CommandFactory, FromArgMatches};

pub fn main() -> ExitCode {
    // It enters namespaces, which a process can do only before it has threads.
    if std::env::args_os().nth(1).is_some_and(|first| first == "local-helper") {
        return kubeplumb_infra::local::helper_main(std::env::args_os().skip(2).collect());
    }
    run(help::grouped(cli::Cli::command()), |cli::Cli { command, context }| command.run(&context))
}

pub fn node_main() -> ExitCode {
    run(node_cli::Cli::command(), node_cli::Cli::run)
}

fn run<Cli: FromArgMatches>(
    program: clap::Command,
    command: impl FnOnce(Cli) -> anyhow::Result<commands::Exit>,
) -> ExitCode {
    #[cfg(target_env = "gnu")]
    use_built_in_name_services();

    let arguments = program.get_matches();
    output::set_verbose(arguments.get_flag("verbose"));
    match command(Cli::from_arg_matches(&arguments).unwrap_or_else(|error| error.exit())) {
        Ok(commands::Exit::Well) => ExitCode::SUCCESS,
        Ok(commands::Exit::Wrong) => ExitCode::from(1),
        Err(error) => {
            output::error(&error);
            ExitCode::from(2)
        }
    }
}

/// A static glibc can crash when it loads the name service modules of another version.
#[cfg(target_env = "gnu")]
fn use_built_in_name_services() {
    use std::ffi::{c_char, c_int};

    unsafe extern "C" {
        fn __nss_configure_lookup(database: *const c_char, services: *const c_char) -> c_int;
    }
    for (database, services) in [(c"hosts", c"files dns"), (c"passwd", c"files"), (c"group", c"files")] {
        // SAFETY: both strings are static and end in NUL, and no other thread runs yet.
        unsafe { __nss_configure_lookup(database.as_ptr(), services.as_ptr()) };
    }
}
