//! The `runlane` command.

fn main() -> std::process::ExitCode {
    runlane::cli::main()
}
