//! The command line: runs the chosen subcommand, and turns errors into exit codes.

mod activity;
mod args;
mod check;
mod code;
mod compare;
mod explain;
mod export;
mod import;
mod mark;
mod progress;
mod record;
mod reports;

mod session;
mod stacks;
mod view;
mod why;

use std::io::{self, BufWriter, Write};
use std::process::ExitCode;

use anyhow::Result;
use clap::CommandFactory;

use crate::report::text::escaped;
use args::{Cli, Command};

const EXIT_FAILURE: u8 = 1;
const EXIT_USAGE: u8 = 2;
const EXIT_CHECK_FAILED: u8 = 3;

pub fn main() -> ExitCode {
    // The Linux recorder starts this program again as its helper process, the keeper.
    #[cfg(target_os = "linux")]
    if runlane_record::linux::keeper::is_this_process() {
        return runlane_record::linux::keeper::serve().map_or(ExitCode::FAILURE, |()| ExitCode::SUCCESS);
    }
    let cli = args::parse();
    let mut out = BufWriter::new(io::stdout());
    match run(cli, &mut out).and_then(|()| Ok(out.flush()?)) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => report_error(&error),
    }
}

/// Prints `error` if it needs printing, and returns its exit code.
fn report_error(error: &anyhow::Error) -> ExitCode {
    if let Some(&session::SilentExit(code)) = error.downcast_ref() {
        return ExitCode::from(code);
    }
    // A reader such as `head` may close the pipe early.
    if error.downcast_ref::<io::Error>().is_some_and(|error| error.kind() == io::ErrorKind::BrokenPipe) {
        return ExitCode::SUCCESS;
    }
    let lines: Vec<String> = error.to_string().lines().map(escaped).collect();
    session::print_message(&lines.join("\n"));
    let code = if error.is::<session::UsageError>() {
        EXIT_USAGE
    } else if error.is::<check::CheckFailed>() {
        EXIT_CHECK_FAILED
    } else {
        error.downcast_ref().map_or(EXIT_FAILURE, runlane_record::NotStarted::exit_code)
    };
    ExitCode::from(code)
}

fn run(cli: Cli, out: &mut dyn Write) -> Result<()> {
    if cli.keep_secrets {
        runlane_trace::base::secrets::keep();
    }
    cli.resources.apply();
    match cli.command {
        None => view::open(&cli.trace.unwrap_or_default(), cli.view),
        Some(Command::Demo(args)) => view::demo(args),
        Some(Command::Record(args)) => record::run(&args),
        Some(Command::Explain(args)) => explain::run(&args, out),
        Some(Command::Path(args)) => explain::path(&args, out),
        Some(Command::Compare(args)) => compare::run(args, out),
        Some(Command::Check(args)) => check::run(&args, out),
        Some(Command::Info(args)) => reports::info(&args, out),
        Some(Command::Threads(args)) => reports::threads(&args, out),
        Some(Command::Exits(args)) => reports::exits(&args, out),
        Some(Command::Delays(args)) => reports::delays(&args, out),
        Some(Command::Why(args)) => why::run(&args, out),
        Some(Command::Stacks(args)) => stacks::run(&args, out),
        Some(Command::Slices(args)) => activity::slices(&args, out),
        Some(Command::Counters(args)) => activity::counters(&args, out),
        Some(Command::Interrupts(args)) => activity::interrupts(&args, out),
        Some(Command::Disk(args)) => activity::disk(&args, out),
        Some(Command::Events(args)) => activity::events(&args, out),
        Some(Command::Mark(command)) => mark::run(command, out),
        Some(Command::Export(args)) => export::run(&args),
        Some(Command::Snapshot(args)) => view::snapshot(args, out),
        Some(Command::Completions { shell }) => {
            // The generator panics on a closed pipe, so it writes to memory.
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Cli::command(), "runlane", &mut script);
            Ok(out.write_all(&script)?)
        }
        Some(Command::Man { dir: Some(dir) }) => std::fs::create_dir_all(&dir)
            .and_then(|()| clap_mangen::generate_to(Cli::command(), &dir))
            .map_err(|error| anyhow::anyhow!("{}: {error}", dir.display())),
        Some(Command::Man { dir: None }) => Ok(clap_mangen::Man::new(Cli::command()).render(out)?),
    }
}
