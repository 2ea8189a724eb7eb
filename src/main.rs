//! The `copycheck` command.

fn main() -> std::process::ExitCode {
    copycheck::cli::main()
}
