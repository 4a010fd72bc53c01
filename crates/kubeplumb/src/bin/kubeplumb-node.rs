//! The linker leaves out all that these commands do not reach: the providers, the importers and the planner.

fn main() -> std::process::ExitCode {
    kubeplumb::node_main()
}
