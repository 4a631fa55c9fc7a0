//! Recording on Linux: plainly, in flight, or live in the viewer.

use std::fs::File;
use std::io::{self, Write};
use std::os::unix::fs::FileExt;
use std::path::Path;
use std::sync::{Arc, mpsc};
use std::time::{Duration, Instant};

use anyhow::{Result, anyhow, bail};
use parking_lot::Mutex;
use runlane_analysis::filter::Filter;
use runlane_record::linux::{Ended, Flight, Outcome, Plan, Recording, Session, Target};
use runlane_symbols::Symbolizer;
use runlane_trace::base::monitor::Monitor;
use runlane_trace::marks::Change;
use runlane_trace::stream::Trace;

use super::flight::{self, Judgement};
use super::{conclude, has_viewer, output_path, show, tell_of_file};
use crate::cli::args::{LookArgs, RecordArgs};
use crate::cli::progress::with_progress;
use crate::cli::session::{Passed, Usage, tell};
use crate::cli::{code, view};
use crate::export::store_names;
use crate::report::explain::listed;
use crate::report::text::{escaped, printable};
use crate::report::units;
use crate::ui::{self, App, Options};

const USUAL_WINDOW: Duration = Duration::from_secs(10);
const NAMED_SURVIVORS: usize = 4;
const COMMAND_GOES_ON: &str = "the recording has ended, and the command goes on";
/// The live view loads the file again this often, or rests so many times as long as that took.
const LIVE_REFRESH: Duration = Duration::from_millis(150);
const LIVE_REST_FACTOR: u32 = 5;

fn target(args: &RecordArgs) -> Result<Target> {
    match args.pids() {
        pids if !pids.is_empty() => Ok(Target::Processes(pids)),
        _ if args.all => Ok(Target::Machine),
        _ if args.command().is_empty() => {
            bail!(Usage("name what to record: a command, as in `runlane record -- make`, a process with -p PID, or the machine with -a".to_owned()))
        }
        _ => Ok(Target::Command),
    }
}

/// How much a flight recorder keeps. A rule that is broken only by more than that could never be seen to be.
fn window(args: &RecordArgs) -> Result<Option<Duration>> {
    let Some(longest) = args.until.iter().max_by_key(|rule| rule.limit) else { return Ok(args.keep) };
    let limit = Duration::from_nanos(longest.limit);
    match args.keep {
        None => Ok(Some(USUAL_WINDOW.max(limit * 2))),
        Some(keep) if keep > limit => Ok(Some(keep)),
        Some(keep) => bail!(Usage(format!(
            "a window of {} cannot show '{}'; give a longer --keep, or leave it out",
            units::duration(keep.as_nanos() as u64),
            printable(&longest.text)
        ))),
    }
}

fn survivors_note(survivors: &[(u32, String)]) -> String {
    let names = survivors.iter().map(|(pid, name)| format!("{name} {pid}"));
    format!(
        "still running, and no longer recorded: {}; --wait-children records until the last has exited",
        listed(names, NAMED_SURVIVORS, ", ", " and ")
    )
}

/// Stores the symbols. Returns notes for the user.
fn complete(ended: &Ended, path: &Path, symbolizer: &Symbolizer, monitor: &Monitor) -> Vec<String> {
    let outcome = &ended.outcome;
    let mut notes = Vec::new();
    if outcome.lost > 0 {
        let lost = units::counted(outcome.lost, "event");
        notes.push(format!("{lost} came too fast and were lost, which the file shows; a higher `ulimit -l` gives larger buffers"));
    }
    if let programs @ [_, ..] = &ended.escaped()[..] {
        notes.push(format!("the kernel lets nobody follow a program that gains privileges or cannot be read, so there is nothing of {}; put sudo before runlane and not before the command, or add -a", programs.join(", ")));
    }
    if !ended.survivors.is_empty() {
        notes.push(survivors_note(&ended.survivors));
    }
    if outcome.ran_out_of_room {
        notes.push("the recording was cut short, since more would have filled the disk or passed `ulimit -f`; make room, or name another file with -o".to_owned());
    }
    if outcome.shortened_window_nanos.is_some() {
        notes.push("the window reached its limit on memory, so it may be shorter than --keep".to_owned());
    }
    if let Ok(true) = outcome.is_saved
        && let Err(error) = store_names(path, symbolizer, outcome.room_for_names, monitor)
    {
        notes.push(format!("its symbols were not stored: {error}"));
    }
    symbolizer.release_files();
    notes
}

fn saved(ended: &Ended, path: &Path) -> Result<bool> {
    ended.outcome.is_saved.as_ref().copied().map_err(|error| {
        let kept =
            if path.exists() { "What was written until then still opens" } else { "Nothing was saved" };
        anyhow!("{}: {error}. {kept}; make room, or name another file with -o", path.display())
    })
}

/// Returns its id.
fn mark_stall(judgement: &Judgement, path: &Path) -> Result<Option<u32>> {
    let Some(mark) = judgement.mark.clone() else { return Ok(None) };
    let trace = Trace::open(path)?;
    trace.save_marks(&mut [Change::Add(mark)])?;
    Ok(trace.marks().first().and_then(|mark| mark.id))
}

fn unbroken(args: &RecordArgs, judgement: &Judgement, outcome: &Outcome) -> Result<()> {
    if let Some((rule, _)) =
        args.until.iter().zip(&judgement.were_measured).find(|&(_, &was_measured)| !was_measured)
    {
        bail!(
            "'{}' never had anything to measure, so nothing was saved; check its name and --filter",
            printable(&rule.text)
        );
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
    tell("no rule was broken, so nothing was saved");
    Ok(())
}

pub fn run(args: &RecordArgs) -> Result<()> {
    if args.live && !has_viewer(args) {
        bail!(Usage("--live needs a terminal".to_owned()));
    }
    let target = target(args)?;
    let keep = window(args)?;
    let path = output_path(args, "data")?;
    let symbolizer = Arc::new(Symbolizer::for_recorder(code::sources(&args.symbols.sources())?));
    let (judge, judgement) =
        flight::judge(&args.until, Filter::new(args.filter.as_deref().unwrap_or_default()));
    let capture = args.live.then(tempfile::tempfile).transpose()?;
    let session = Session::open(Plan {
        target,
        command: runlane_record::command(args.command()),
        waits_for_children: args.wait_children,
        duration: args.duration,
        frequency: args.frequency,
        path: path.clone(),
        may_replace: args.force,
        flight: keep.map(|keep| Flight { keep, judge }),
        capture: capture.as_ref().map(File::try_clone).transpose()?,
    })?;
    session.left_out().iter().for_each(|line| tell(line));
    let keys = if session.takes_enter() { "Enter or Ctrl-C" } else { "Ctrl-C" };
    let recording = session.start(Arc::clone(&symbolizer))?;
    match (capture, keep) {
        (Some(capture), _) => return watch(args, recording, &path, symbolizer, capture),
        (None, Some(keep)) => {
            let length = units::duration(keep.as_nanos() as u64);
            let pid = std::process::id();
            tell(&format!("keeping the last {length}; {keys} or `kill -USR1 {pid}` saves them"))
        }
        (None, None) if args.command().is_empty() && args.duration.is_none() => {
            tell(&format!("recording; {keys} ends it"))
        }
        (None, None) => {}
    }
    let ended = recording.wait();
    let monitor = Monitor::default();
    with_progress(&monitor, || complete(&ended, &path, &symbolizer, &monitor))
        .iter()
        .for_each(|note| tell(&escaped(note)));
    let judgement = judgement.lock();
    judgement.mark.as_ref().inspect(|mark| tell(&format!("caught {}", mark.text)));
    let marked = saved(&ended, &path).and_then(|is_saved| {
        if is_saved {
            mark_stall(&judgement, &path).map(Some).inspect(|_| tell_of_file(&path))
        } else {
            unbroken(args, &judgement, &ended.outcome).map(|()| None)
        }
    });
    let show_findings =
        |marked: Result<Option<Option<u32>>>| marked?.map_or(Ok(()), |mark| show(args, &path, mark));
    if !ended.is_command_running() {
        let status = ended.wait_for_command()?;
        if !has_viewer(args) {
            runlane_trace::os::signals::end_at_once_again()?;
        }
        return conclude(status, show_findings(marked));
    }
    // The viewer must wait, since the command has the terminal.
    if has_viewer(args) && marked.is_ok() {
        tell(COMMAND_GOES_ON);
        let status = ended.wait_for_command()?;
        return conclude(status, show_findings(marked));
    }
    let shown = show_findings(marked);
    if let Err(error) = &shown {
        tell(&escaped(&error.to_string()));
    }
    tell(COMMAND_GOES_ON);
    conclude(ended.wait_for_command()?, Ok(()))?;
    shown.map_err(|_| Passed(1).into())
}

/// Prints what the command has written to `capture`, and what it adds until it exits.
fn print_output(capture: &File, ended: &Ended) -> io::Result<()> {
    let mut buffer = vec![0; 64 << 10];
    let mut offset = 0;
    loop {
        let is_running = ended.is_command_running();
        // The command shares the file's position, so reading must not move that.
        let count = capture.read_at(&mut buffer, offset)?;
        io::stdout().write_all(&buffer[..count])?;
        io::stdout().flush()?;
        offset += count as u64;
        match (count, is_running) {
            (0, false) => return Ok(()),
            (0, true) => std::thread::sleep(LIVE_REFRESH),
            _ => {}
        }
    }
}

/// The viewer only reads the file, so the recorder never waits for it.
fn watch(
    args: &RecordArgs,
    recording: Recording,
    path: &Path,
    symbolizer: Arc<Symbolizer>,
    capture: File,
) -> Result<()> {
    let (ending, ended) = mpsc::channel();
    let own_path = path.to_owned();
    // It is shared, so that the recording is ended and the command waited for even if the viewer fails to start.
    let recording = Arc::new(Mutex::new(Some(recording)));
    let unfinished = Arc::clone(&recording);
    let feed: ui::Feed = Box::new(move |_, timeline, monitor| {
        let Some(recording) = recording.lock().take() else { return Ok(()) };
        let mut next = Instant::now();
        while !recording.has_ended() {
            if monitor.is_stopped() {
                recording.stop();
            } else if Instant::now() >= next {
                let started = Instant::now();
                // A look that fails is made up for by the next.
                let _ = Trace::open(&own_path)
                    .and_then(|trace| runlane_model::load::load_again(&trace, timeline, monitor));
                next = Instant::now() + started.elapsed() * LIVE_REST_FACTOR;
            }
            std::thread::sleep(LIVE_REFRESH);
        }
        let done = recording.wait();
        let notes = complete(&done, &own_path, &symbolizer, &Monitor::default());
        let _ = ending.send((done, notes));
        Ok(())
    });
    let look = LookArgs { filter: args.filter.clone(), symbols: args.symbols.clone(), ..LookArgs::default() };
    let viewed = view::options(path, look)
        .and_then(|options| view::run(|size| App::fed_by(feed, Options { is_live: true, ..options }, size)));
    let never_viewed = unfinished.lock().take();
    let (ended, notes) = match never_viewed {
        Some(recording) => {
            recording.stop();
            (recording.wait(), Vec::new())
        }
        None => ended.recv()?,
    };
    notes.iter().for_each(|note| tell(&escaped(note)));
    let saved = saved(&ended, path).map(|_| tell_of_file(path));
    if ended.is_command_running() {
        tell(&format!("{COMMAND_GOES_ON}; Ctrl-C interrupts it"));
    }
    let printed = print_output(&capture, &ended);
    conclude(ended.wait_for_command()?, saved.and(viewed).and(printed.map_err(Into::into)))
}
