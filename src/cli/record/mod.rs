//! `runlane record`: choosing the recorder and the file, and showing what was recorded.

#[cfg(target_os = "linux")]
mod flight;
#[cfg(target_os = "linux")]
mod linux;

use std::io::{self, IsTerminal, Write};
use std::path::{Path, PathBuf};

use anyhow::{Result, anyhow, bail};
use runlane_record::driven::{self, Driven};

use super::args::{DocumentFormat, ExplainArgs, LookArgs, RecordArgs, ViewArgs};
use super::session::{Passed, Usage, tell};
use super::{explain, view};
use crate::report::text::{escaped, shell_path};
use crate::report::time_arg::RangeArg;

const ON_MACOS: &str = "this system has no recorder that runlane can read. On macOS, use Instruments' System Trace, or record \
    in a Linux virtual machine, on another host or with --android, and open the file here";

/// The one that was named, or else the first name in this folder that no file has.
fn output_path(args: &RecordArgs, extension: &str) -> Result<PathBuf> {
    let numbered = |number: u32| {
        PathBuf::from(format!(
            "runlane{}.{extension}",
            if number > 1 { format!("-{number}") } else { String::new() }
        ))
    };
    let is_taken = |path: &PathBuf| path.symlink_metadata().is_ok();
    let path =
        args.output.clone().or_else(|| (1..).map(numbered).find(|path| !is_taken(path))).unwrap_or_default();
    let name = path.display();
    if path == Path::new("-") || is_taken(&path) && !path.is_file() {
        bail!(Usage(format!("{name}: a recording needs a regular file")));
    } else if is_taken(&path) && !args.force {
        bail!("{name}: the file exists; choose another name, or record with --force");
    }
    // A flight recorder may not find out for days.
    let folder = path.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new("."));
    tempfile::tempfile_in(folder).map_err(|error| {
        anyhow!("{name}: it cannot be written there ({}); name another with -o", error.kind())
    })?;
    Ok(path)
}

fn has_viewer(args: &RecordArgs) -> bool {
    !args.no_view && io::stdout().is_terminal() && io::stdin().is_terminal()
}

fn tell_of_file(path: &Path) {
    let size = path.metadata().map_or(0, |about| about.len());
    let name = escaped(&path.to_string_lossy());
    let word = shell_path(path);
    tell(&format!("wrote {} to {name}; `runlane {word}` opens it", crate::report::units::bytes(size)));
}

/// Its findings, or those of the mark on a stall.
fn show(args: &RecordArgs, path: &Path, mark: Option<u32>) -> Result<()> {
    let range = RangeArg { mark, ..RangeArg::default() };
    let filter = args.filter.clone();
    let symbols = args.symbols.clone();
    if has_viewer(args) {
        return view::open(
            path,
            ViewArgs { read_only: false, look: LookArgs { filter, range, symbols, ..LookArgs::default() } },
        );
    }
    let format = DocumentFormat::Table;
    let filter = filter.filter(|_| mark.is_none());
    let question = ExplainArgs {
        trace: path.to_owned(),
        filter,
        tid: None,
        slice: None,
        at: None,
        save_marks: false,
        format,
        top: None,
        range,
        symbols,
    };
    let mut findings = Vec::new();
    let symbolizer = super::code::symbolizer(&args.symbols.sources(), path)?;
    let input = super::session::Input::with_warnings(path)?;
    explain::answer(&input, &input.load_all(&symbolizer)?, &question, &mut findings)?;
    // Standard output is the command's. If standard error is gone, the recording has still succeeded.
    let _ = io::stderr().write_all(&findings);
    Ok(())
}

/// The command's failure comes before any of ours.
fn conclude(status: Option<std::process::ExitStatus>, outcome: Result<()>) -> Result<()> {
    match (status.map_or(0, runlane_record::exit_code), outcome) {
        (0, outcome) => outcome,
        (code, outcome) => {
            outcome.err().inspect(|error| tell(&escaped(&error.to_string())));
            Err(Passed(code).into())
        }
    }
}

fn drive(args: &RecordArgs) -> Result<()> {
    if args.live || !args.pids().is_empty() || !args.until.is_empty() || args.wait_children {
        bail!(Usage(
            "--live, -p, --until and --wait-children need Linux's own events; here the whole machine is recorded".to_owned()
        ));
    }
    let path = output_path(args, if args.android { "pftrace" } else { "etl" })?;
    let is_interrupted = driven::catch_interruption()?;
    let recorder =
        if args.android { Driven::start_android()? } else { Driven::start_wpr(args.keep.is_some())? };
    if args.command().is_empty() && args.duration.is_none() {
        tell("recording; Enter or Ctrl-C ends it");
    }
    let waited = driven::wait(runlane_record::command(args.command()), args.duration, &is_interrupted);
    let saved = recorder
        .stop(waited.is_ok().then_some(&path))
        .inspect(|()| _ = waited.as_ref().map(|_| tell_of_file(&path)));
    let status = waited?.map(|mut child| child.wait()).transpose()?;
    if !has_viewer(args) {
        runlane_trace::os::signals::end_at_once_again()?;
    }
    conclude(status, saved.and_then(|()| show(args, &path, None)))
}

pub fn run(args: &RecordArgs) -> Result<()> {
    if args.android || args.wpr || cfg!(windows) {
        return drive(args);
    }
    #[cfg(target_os = "linux")]
    if cfg!(target_endian = "little") {
        return linux::run(args);
    }
    bail!(ON_MACOS)
}
