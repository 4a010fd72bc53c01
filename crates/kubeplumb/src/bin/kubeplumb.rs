fn main() -> std::process::ExitCode {
    kubeplumb::main()
}
