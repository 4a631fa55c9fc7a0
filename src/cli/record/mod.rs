//! `runlane record`: chooses the recorder and the output file, and shows what was recorded.

#[cfg(target_os = "linux")]
mod flight;
#[cfg(target_os = "linux")]
mod linux;

use std::io::{self, IsTerminal, Write};
use std::path::{Path, PathBuf};

use anyhow::{Result, anyhow, bail};
use runlane_record::driven::{self, Android, Recorder, Wpr};

use super::args::{DisplayArgs, DocumentFormat, ExplainArgs, RecordArgs, ViewArgs};
use super::session::{SilentExit, UsageError, print_message};
use super::{explain, view};
use crate::report::text::{escaped, shell_path};
use crate::report::time_arg::RangeArg;

const NO_RECORDER: &str = "this system has no recorder that runlane can read. On macOS, use Instruments' System Trace, or record \
    in a Linux virtual machine, on another host or with --android, and open the file here";

/// Returns the `--output` path, or else the first free name of `runlane.EXT`, `runlane-2.EXT` and so on. Fails if
/// the file may not or cannot be written.
fn output_path(args: &RecordArgs, extension: &str) -> Result<PathBuf> {
    let numbered = |number: u32| match number {
        1 => PathBuf::from(format!("runlane.{extension}")),
        _ => PathBuf::from(format!("runlane-{number}.{extension}")),
    };
    let is_taken = |path: &PathBuf| path.symlink_metadata().is_ok();
    let path =
        args.output.clone().or_else(|| (1..).map(numbered).find(|path| !is_taken(path))).unwrap_or_default();
    let name = path.display();
    if path == Path::new("-") || (is_taken(&path) && !path.is_file()) {
        bail!(UsageError(format!("{name}: a recording needs a regular file")));
    } else if is_taken(&path) && !args.force {
        bail!("{name}: the file exists; choose another name, or record with --force");
    }
    // Test the folder now, since a flight recorder may not write to it for days.
    let folder = path.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new("."));
    tempfile::tempfile_in(folder).map_err(|error| {
        anyhow!("{name}: it cannot be written there ({}); name another with -o", error.kind())
    })?;
    Ok(path)
}

fn opens_viewer(args: &RecordArgs) -> bool {
    !args.no_view && io::stdout().is_terminal() && io::stdin().is_terminal()
}

fn announce_file(path: &Path) {
    let size = path.metadata().map_or(0, |metadata| metadata.len());
    let name = escaped(&path.to_string_lossy());
    let word = shell_path(path);
    print_message(&format!(
        "wrote {} to {name}; `runlane {word}` opens it",
        crate::report::units::bytes(size)
    ));
}

/// Opens the recording in the viewer, or prints its findings. With `mark`, only that mark's range is shown.
fn show_findings(args: &RecordArgs, path: &Path, mark: Option<u32>) -> Result<()> {
    let range = RangeArg { mark, ..RangeArg::default() };
    let filter = args.filter.clone();
    let symbols = args.symbols.clone();
    if opens_viewer(args) {
        return view::open(
            path,
            ViewArgs {
                read_only: false,
                display: DisplayArgs { filter, range, symbols, ..DisplayArgs::default() },
            },
        );
    }
    let format = DocumentFormat::Table;
    // Without a filter, `explain` asks about the mark's own thread.
    let filter = if mark.is_some() { None } else { filter };
    let explain_args = ExplainArgs {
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
    let input = super::session::InputTrace::open(path)?;
    explain::explain_loaded(&input, &input.load_all(&symbolizer)?, &explain_args, &mut findings)?;
    // Standard output belongs to the recorded command. If standard error is closed, the recording has still succeeded.
    let _ = io::stderr().write_all(&findings);
    Ok(())
}

/// Combines the recorded command's exit status with our own outcome. If the command failed, its exit code wins and
/// our error is only printed.
fn finish_with_status(status: Option<std::process::ExitStatus>, outcome: Result<()>) -> Result<()> {
    let code = status.map_or(0, runlane_record::exit_code);
    if code == 0 {
        return outcome;
    }
    if let Err(error) = outcome {
        print_message(&escaped(&error.to_string()));
    }
    Err(SilentExit(code).into())
}

/// Records the whole machine with `wpr`, or an Android device through `adb`.
fn record_with_external_tool(args: &RecordArgs) -> Result<()> {
    if args.live
        || !args.pids().is_empty()
        || args.cgroup.is_some()
        || !args.until.is_empty()
        || args.wait_children
    {
        bail!(UsageError(
            "--live, -p, --cgroup, --until and --wait-children work only when recording on Linux; here the whole machine is recorded".to_owned()
        ));
    }
    let path = output_path(args, if args.android { "pftrace" } else { "etl" })?;
    let is_interrupted = driven::catch_interruption()?;
    let options = driven::Options {
        is_flight_recorder: args.keep.is_some(),
        duration: args.duration,
        frequency: args.frequency,
        providers: args.provider.clone(),
    };
    let recorder: Box<dyn Recorder> =
        if args.android { Box::new(Android::start(&options)?) } else { Box::new(Wpr::start(&options)?) };
    for note in recorder.notes() {
        print_message(note);
    }
    if args.command().is_empty() && args.duration.is_none() {
        print_message("recording; Enter or Ctrl-C ends it");
    }
    let waited = driven::wait(runlane_record::command(args.command()), args.duration, &is_interrupted);
    if waited.is_ok() {
        print_message("saving the recording, which can take minutes; Ctrl-C does not stop that");
    }
    // If the command could not be run, the recording is discarded.
    let saved = recorder.stop(if waited.is_ok() { Some(path.as_path()) } else { None });
    if saved.is_ok() && waited.is_ok() {
        announce_file(&path);
    }
    let status = waited?.map(|mut child| child.wait()).transpose()?;
    if !opens_viewer(args) {
        runlane_trace::os::signals::restore_default_termination()?;
    }
    let stall_mark = None;
    finish_with_status(status, saved.and_then(|()| show_findings(args, &path, stall_mark)))
}

pub fn run(args: &RecordArgs) -> Result<()> {
    if args.android || args.wpr || cfg!(windows) {
        return record_with_external_tool(args);
    }
    #[cfg(target_os = "linux")]
    if cfg!(target_endian = "little") {
        return linux::run(args);
    }
    bail!(NO_RECORDER)
}
