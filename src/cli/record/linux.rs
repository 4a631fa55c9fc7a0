//! `runlane record` on Linux. It records straight to a file, live with the viewer open, or as a flight recorder,
//! which keeps a *window* of recent events in memory and saves it on demand.
//!
//! The flight recorder's *judge* tests each window against the `--until` rules, and a *stall* is the interval or slice
//! that breaks one.

use std::fs::File;
use std::io::{self, Write};
use std::os::unix::fs::FileExt;
use std::path::Path;
use std::sync::{Arc, mpsc};
use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail};
use parking_lot::Mutex;
use runlane_analysis::filter::Filter;
use runlane_record::linux::{Ended, Flight, Outcome, Plan, Recording, Session, Target, processes_in_cgroup};
use runlane_symbols::Symbolizer;
use runlane_trace::base::error::ErrorKind;
use runlane_trace::base::monitor::Monitor;
use runlane_trace::marks::Change;
use runlane_trace::stream::Trace;

use super::flight::{self, Judgement};
use super::{announce_file, finish_with_status, opens_viewer, output_path, show_findings};
use crate::cli::args::{DisplayArgs, RecordArgs};
use crate::cli::progress::with_progress;
use crate::cli::session::{SilentExit, UsageError, print_message};
use crate::cli::{code, view};
use crate::export::store_names;
use crate::report::explain::listed;
use crate::report::text::{escaped, printable};
use crate::report::units;
use crate::ui::{App, LiveSource};

/// CPU samples per second. It is no round number, so that it does not fall into step with a timer.
const DEFAULT_FREQUENCY: u64 = 499;

/// The shortest window that `--until` gets without `--keep`.
const DEFAULT_WINDOW: Duration = Duration::from_secs(10);
/// A *survivor* is a recorded process that is still running when the recording ends.
const MAX_NAMED_SURVIVORS: usize = 4;
const COMMAND_GOES_ON: &str = "the recording has ended, and the command goes on";
/// How often to look whether a live recording has ended, or its command has printed more.
const LIVE_POLL: Duration = Duration::from_millis(100);

fn target(args: &RecordArgs) -> Result<Target> {
    let pids = args.pids();
    if !pids.is_empty() {
        Ok(Target::Processes(pids))
    } else if let Some(name) = &args.cgroup {
        Ok(Target::Processes(processes_in_cgroup(name)?))
    } else if args.all {
        Ok(Target::Machine)
    } else if !args.command().is_empty() {
        Ok(Target::Command)
    } else {
        let advice = "name what to record: a command, as in `runlane record -- make`, a process with -p PID, or the machine with -a";
        bail!(UsageError(advice.to_owned()))
    }
}

/// The length of the flight recorder's window, or `None` for a plain recording. The window must be longer than every
/// rule's limit, or a stall that breaks the rule would not fit in it.
fn window_length(args: &RecordArgs) -> Result<Option<Duration>> {
    let Some(longest) = args.until.iter().max_by_key(|rule| rule.limit) else { return Ok(args.keep) };
    let limit = Duration::from_nanos(longest.limit);
    match args.keep {
        None => Ok(Some(DEFAULT_WINDOW.max(limit * 2))),
        Some(keep) if keep > limit => Ok(Some(keep)),
        Some(keep) => bail!(UsageError(format!(
            "a window of {} cannot show '{}'; give a longer --keep, or leave it out",
            units::duration(keep.as_nanos() as u64),
            printable(&longest.text)
        ))),
    }
}

/// Names the recorded processes that were still running when the recording ended.
fn survivors_note(survivors: &[(u32, String)]) -> String {
    let names = survivors.iter().map(|(pid, name)| format!("{name} {pid}"));
    format!(
        "still running, and no longer recorded: {}; --wait-children records until the last has exited",
        listed(names, MAX_NAMED_SURVIVORS, ", ", " and ")
    )
}

/// Stores the symbols in the finished recording. Returns notes for the user on anything that went wrong.
fn finish_file(ended: &Ended, path: &Path, symbolizer: &Symbolizer, monitor: &Monitor) -> Vec<String> {
    let outcome = &ended.outcome;
    let mut notes = Vec::new();
    if outcome.lost > 0 {
        let lost = units::counted(outcome.lost, "event");
        notes.push(format!("{lost} came too fast and were lost, which the file shows; a higher `ulimit -l` gives larger buffers"));
    }
    let unrecorded_programs = ended.escaped();
    if !unrecorded_programs.is_empty() {
        notes.push(format!("the kernel stops recording a program that gains privileges or is unreadable, so there is nothing of {}; put sudo before runlane and not before the command, or add -a", unrecorded_programs.join(", ")));
    }
    if !ended.survivors.is_empty() {
        notes.push(survivors_note(&ended.survivors));
    }
    if outcome.ran_out_of_room {
        notes.push("the recording was cut short, since more would have filled the disk or passed `ulimit -f`; make room, or name another file with -o".to_owned());
    }
    let was_window_shortened = outcome.shortened_window_nanos.is_some();
    if was_window_shortened {
        notes.push("the window reached its limit on memory, so it may be shorter than --keep".to_owned());
    }
    if let Ok(true) = outcome.is_saved
        && let Err(error) = store_names(path, symbolizer, outcome.room_for_names, monitor)
    {
        notes.push(format!("symbols were not stored in the recording: {error}"));
    }
    symbolizer.release_files();
    let settings = ended.clean_up_after_runtimes();
    if !settings.is_empty() {
        notes.push(format!(
            "to name its functions, the command was given {}; --no-runtime-flags turns that off",
            settings.join(" and ")
        ));
    }
    notes
}

/// Whether a file was saved, which a flight recorder may not have done. Fails if writing the file failed.
fn is_saved(ended: &Ended, path: &Path) -> Result<bool> {
    ended.outcome.is_saved.as_ref().copied().map_err(|error| {
        let kept =
            if path.exists() { "What was written until then still opens" } else { "Nothing was saved" };
        anyhow!("{}: {error}. {kept}; make room, or name another file with -o", path.display())
    })
}

/// Saves a mark on the stall that the judge caught, if any. Returns the mark's id.
fn mark_stall(judgement: &Judgement, path: &Path) -> Result<Option<u32>> {
    let Some(mark) = judgement.mark.clone() else { return Ok(None) };
    let trace = Trace::open(path)?;
    trace.save_marks(&mut [Change::Add(mark)])?;
    Ok(trace.marks().first().and_then(|mark| mark.id))
}

/// Says why a flight recorder saved nothing. Fails if a broken rule could have gone unseen.
fn report_nothing_saved(args: &RecordArgs, judgement: &Judgement, outcome: &Outcome) -> Result<()> {
    if let Some(index) = judgement.were_measured.iter().position(|&was_measured| !was_measured) {
        let rule = &args.until[index];
        bail!(
            "'{}' never had anything to measure, so nothing was saved; check its name and --filter",
            printable(&rule.text)
        );
    }
    if let Some(doubt) = &judgement.doubt {
        bail!("nothing was saved, but a rule may have been broken: {}", printable(doubt));
    }
    if outcome.lost > 0 {
        bail!("nothing was saved, but the lost events may have hidden a broken rule");
    }
    if let Some(window) = outcome.shortened_window_nanos
        && let Some(rule) = args.until.iter().find(|rule| rule.limit >= window)
    {
        bail!(
            "nothing was saved, but at times the window was too short to show '{}'; record fewer processes, or lower --frequency",
            printable(&rule.text)
        );
    }
    print_message("no rule was broken, so nothing was saved");
    Ok(())
}

pub fn run(args: &RecordArgs) -> Result<()> {
    if args.live && !opens_viewer(args) {
        bail!(UsageError("--live needs a terminal".to_owned()));
    }
    if !args.provider.is_empty() {
        bail!(UsageError("--provider works only on Windows".to_owned()));
    }
    let target = target(args)?;
    let keep = window_length(args)?;
    let path = output_path(args, "data")?;
    let symbolizer = Arc::new(Symbolizer::for_recorder(code::symbol_sources(&args.symbols.sources())?));
    let (judge, judgement) = flight::judge(
        &args.until,
        Filter::new(args.filter.as_deref().unwrap_or_default()),
        Arc::clone(&symbolizer),
    );
    // The live viewer has the terminal, so the command's output goes to a temporary file.
    let capture = if args.live { Some(tempfile::tempfile()?) } else { None };
    let session = Session::open(Plan {
        target,
        command: runlane_record::command(args.command()),
        waits_for_children: args.wait_children,
        duration: args.duration,
        gives_runtime_flags: !args.no_runtime_flags,
        frequency: args.frequency.unwrap_or(DEFAULT_FREQUENCY),
        path: path.clone(),
        may_replace: args.force,
        flight: keep.map(|keep| Flight { keep, judge }),
        capture: capture.as_ref().map(File::try_clone).transpose()?,
    })?;
    for line in session.left_out() {
        print_message(&line);
    }
    let keys = if session.takes_enter() { "Enter or Ctrl-C" } else { "Ctrl-C" };
    let recording = session.start(Arc::clone(&symbolizer))?;
    match (capture, keep) {
        (Some(capture), _) => return run_live(args, recording, &path, symbolizer, capture),
        (None, Some(keep)) => {
            let length = units::duration(keep.as_nanos() as u64);
            let pid = std::process::id();
            print_message(&format!("keeping the last {length}; {keys} or `kill -USR1 {pid}` saves them"))
        }
        (None, None) if args.command().is_empty() && args.duration.is_none() => {
            print_message(&format!("recording; {keys} ends it"))
        }
        (None, None) => {}
    }
    let ended = recording.wait();
    let monitor = Monitor::default();
    for note in with_progress(&monitor, || finish_file(&ended, &path, &symbolizer, &monitor)) {
        print_message(&escaped(&note));
    }
    let judgement = judgement.lock();
    if let Some(mark) = &judgement.mark {
        print_message(&format!("caught {}", mark.text));
    }
    let result = report_result(args, &ended, &judgement, &path);
    show_and_wait_for_command(args, ended, &path, result)
}

/// What a recording left behind.
enum RecordingResult {
    /// A flight recorder that was never triggered saves no file.
    NothingSaved,
    Saved {
        /// The id of the mark on the stall that triggered a flight recorder.
        stall_mark: Option<u32>,
    },
}

/// Marks the stall, if one was caught, and tells the user what was saved.
fn report_result(
    args: &RecordArgs,
    ended: &Ended,
    judgement: &Judgement,
    path: &Path,
) -> Result<RecordingResult> {
    if !is_saved(ended, path)? {
        report_nothing_saved(args, judgement, &ended.outcome)?;
        return Ok(RecordingResult::NothingSaved);
    }
    let stall_mark = mark_stall(judgement, path)?;
    announce_file(path);
    Ok(RecordingResult::Saved { stall_mark })
}

/// Shows the findings and waits for the recorded command, which can outlive the recording.
fn show_and_wait_for_command(
    args: &RecordArgs,
    ended: Ended,
    path: &Path,
    result: Result<RecordingResult>,
) -> Result<()> {
    let present = |result: Result<RecordingResult>| match result? {
        RecordingResult::NothingSaved => Ok(()),
        RecordingResult::Saved { stall_mark } => show_findings(args, path, stall_mark),
    };
    if !ended.is_command_running() {
        let status = ended.wait_for_command()?;
        if !opens_viewer(args) {
            runlane_trace::os::signals::restore_default_termination()?;
        }
        return finish_with_status(status, present(result));
    }
    // The viewer must wait, since the command has the terminal.
    if opens_viewer(args) && result.is_ok() {
        print_message(COMMAND_GOES_ON);
        let status = ended.wait_for_command()?;
        return finish_with_status(status, present(result));
    }
    let shown = present(result);
    if let Err(error) = &shown {
        print_message(&escaped(&error.to_string()));
    }
    print_message(COMMAND_GOES_ON);
    finish_with_status(ended.wait_for_command()?, Ok(()))?;
    // Any error has been printed above.
    let exit_failure = 1;
    shown.map_err(|_| SilentExit(exit_failure).into())
}

/// Prints what the command has written to `capture`, and what it adds until it exits.
fn print_output(capture: &File, ended: &Ended) -> io::Result<()> {
    let mut buffer = vec![0; 64 << 10];
    let mut offset = 0;
    loop {
        let is_running = ended.is_command_running();
        // The command shares the file's position, so reading must not move it.
        let count = capture.read_at(&mut buffer, offset)?;
        io::stdout().write_all(&buffer[..count])?;
        io::stdout().flush()?;
        offset += count as u64;
        if count == 0 {
            if !is_running {
                return Ok(());
            }
            std::thread::sleep(LIVE_POLL);
        }
    }
}

/// Shows the recording in the viewer, then prints the command's output from `capture`. The viewer reads only copies, so
/// the recorder never waits for it.
fn run_live(
    args: &RecordArgs,
    recording: Recording,
    path: &Path,
    symbolizer: Arc<Symbolizer>,
    capture: File,
) -> Result<()> {
    let (sender, receiver) = mpsc::channel();
    let recent = recording.recent.clone().context("the recording has no live view")?;
    let [recent_path, file_path] = [path.to_owned(), path.to_owned()];
    // Whoever takes the recording ends it: the viewer, or this function if the viewer fails to start.
    let recording = Arc::new(Mutex::new(Some(recording)));
    let unfinished = Arc::clone(&recording);
    let source = LiveSource {
        open_recent: Arc::new(move || {
            let copy = recent.copy().map_err(|error| ErrorKind::from(error).at(&recent_path))?;
            Trace::open(copy.path())
        }),
        record: Box::new(move |monitor| {
            let Some(recording) = recording.lock().take() else { return };
            while !recording.has_ended() {
                if monitor.is_stopped() {
                    recording.stop();
                }
                std::thread::sleep(LIVE_POLL);
            }
            let ended = recording.wait();
            let notes = finish_file(&ended, &file_path, &symbolizer, &Monitor::default());
            let _ = sender.send((ended, notes));
        }),
    };
    let display =
        DisplayArgs { filter: args.filter.clone(), symbols: args.symbols.clone(), ..DisplayArgs::default() };
    let viewed = view::options(path, display)
        .and_then(|options| view::run(|size| App::following(source, options, size)));
    let never_viewed = unfinished.lock().take();
    let (ended, notes) = match never_viewed {
        Some(recording) => {
            recording.stop();
            (recording.wait(), Vec::new())
        }
        None => receiver.recv()?,
    };
    for note in &notes {
        print_message(&escaped(note));
    }
    let saved = is_saved(&ended, path);
    if saved.is_ok() {
        announce_file(path);
    }
    if ended.is_command_running() {
        print_message(&format!("{COMMAND_GOES_ON}; Ctrl-C interrupts it"));
    }
    let printed = print_output(&capture, &ended);
    finish_with_status(ended.wait_for_command()?, saved.and(viewed).and(printed.map_err(Into::into)))
}
