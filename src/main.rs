fn main() -> std::process::ExitCode {
    runetap::cli::main()
}
