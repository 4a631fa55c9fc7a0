//! `runlane compare`.

use std::io::Write;
use std::path::Path;

use super::code;
use super::session::Input;
use anyhow::{Result, bail};
use runlane_analysis::LoadedTrace;
use runlane_analysis::compare::{self, AFTER, BEFORE, Side};
use runlane_analysis::filter::Filter;
use runlane_trace::base::monitor::Monitor;
use runlane_trace::event::{Span, ThreadIndex, Tid};

use super::args::{CompareArgs, DocumentFormat, WhoArgs};
use super::progress::with_progress;
use super::session::{self, Usage, about};
use super::view;
use crate::report::changes::{Changes, Telling, side_names};
use crate::report::rows::ChangeRow;
use crate::report::symbols;
use crate::report::table::{ReportFormat, Table};
use crate::report::text::{json_text, printable, shell_path, shell_word};
use crate::report::time_arg::RangeArg;

/// A tid names a thread of the `named` side. In another trace, it stands for the threads of that one's name.
fn chosen_threads(inputs: [&Input; 2], who: &WhoArgs, named: usize) -> Result<[Vec<ThreadIndex>; 2]> {
    let timelines = inputs.map(|input| &input.timeline);
    let found: [Vec<ThreadIndex>; 2] = match who.tid.map(Tid) {
        None => {
            let filter = Filter::new(who.filter.as_deref().unwrap_or_default());
            timelines.map(|timeline| filter.threads(timeline).collect())
        }
        Some(tid) => {
            let in_side = |side: usize| Some((side, timelines[side].lifetimes(tid).last()?));
            let (home, thread) = in_side(named)
                .or(in_side(1 - named))
                .ok_or_else(|| session::no_such_thread(&inputs[named].trace, tid))?;
            let name = &timelines[home].thread(thread).name;
            timelines.map(|timeline| {
                let is_it = |&other: &ThreadIndex| match timeline.thread(other) {
                    other if std::ptr::eq(timeline, timelines[home]) || name.is_none() => other.tid == tid,
                    other => other.name == *name,
                };
                timeline.thread_indices().filter(is_it).collect()
            })
        }
    };
    match found.iter().position(Vec::is_empty).filter(|_| who.tid.is_some() || who.filter.is_some()) {
        Some(side) => Err(about(&inputs[side].trace)(
            "no thread matches, so there is nothing to compare; ids change between runs, so choose by name with --filter".to_owned(),
        )),
        None => Ok(found),
    }
}

pub fn changes(
    inputs: [&Input; 2],
    loaded: [&LoadedTrace; 2],
    spans: [Span; 2],
    names: &[String; 2],
    who: &WhoArgs,
    named: usize,
) -> Result<Changes> {
    let mut threads = chosen_threads(inputs, who, named)?;
    let monitor = Monitor::default();
    let sides = [BEFORE, AFTER].map(|side| Side {
        loaded: loaded[side].clone().with_monitor(&monitor),
        span: spans[side],
        threads: std::mem::take(&mut threads[side]),
    });
    monitor.begin("comparing", 0);
    let comparison = with_progress(&monitor, || compare::compare(&sides));
    let telling = |side: usize| Telling { loaded: loaded[side], name: &names[side], span: spans[side] };
    Ok(Changes::new([BEFORE, AFTER].map(telling), comparison))
}

/// The command that opens both in the viewer.
pub fn viewing_command(
    paths: &[&Path],
    marks: Option<[u32; 2]>,
    who: &WhoArgs,
    sources: &runlane_symbols::Sources,
) -> String {
    let mut words: Vec<String> = paths.iter().map(|path| shell_path(path)).collect();
    words.extend(marks.map(|[first, second]| format!("--marks={first},{second}")));
    words.extend(who.filter.as_ref().map(|filter| format!("--filter={}", shell_word(filter))));
    printable(&format!("runlane compare {} --view{}", words.join(" "), symbols::flags(sources)))
}

pub fn run(args: CompareArgs, out: &mut dyn Write) -> Result<()> {
    let paths = [args.before.as_path(), args.after.as_deref().unwrap_or(&args.before)];
    if args.after.is_none() && args.marks.is_none() {
        bail!(Usage("name a second trace, or two marked ranges of this one with --marks ID,ID".to_owned()));
    }
    if args.after.is_some() && paths == [Path::new("-"); 2] {
        bail!(Usage("only one of the two can be read from standard input".to_owned()));
    }
    if args.view {
        return view::compare(args);
    }
    let symbolizer = code::symbolizer(&args.symbols.sources(), &args.before)?;
    let first = Input::with_warnings(&args.before)?;
    let loaded_first = first.load_all(&symbolizer)?;
    first.note_limits();
    let second;
    let (second, loaded_second) = match &args.after {
        Some(path) => {
            let symbolizer = code::symbolizer(&args.symbols.sources(), path)?;
            second = Input::with_warnings(path)?;
            let loaded = second.load_all(&symbolizer)?;
            second.note_limits();
            (&second, loaded)
        }
        None => (&first, loaded_first.clone()),
    };
    let inputs = [&first, second];
    let span = |side: usize| {
        inputs[side].span(&RangeArg { mark: args.marks.map(|ids| ids[side]), ..RangeArg::default() })
    };
    let spans = [span(BEFORE)?, span(AFTER)?];
    let mut changes = changes(
        inputs,
        [&loaded_first, &loaded_second],
        spans,
        &side_names(paths, args.marks),
        &args.who,
        BEFORE,
    )?;
    changes.all.truncate(args.top.unwrap_or(usize::MAX));
    match args.format {
        DocumentFormat::Table => changes.write_text(out)?,
        DocumentFormat::Json => writeln!(out, "{}", json_text(&changes.json(), true))?,
        DocumentFormat::Csv => Table::of(changes.all.iter().map(ChangeRow)).write(ReportFormat::Csv, out)?,
        DocumentFormat::Markdown => {
            let named = &paths[..1 + usize::from(args.after.is_some())];
            changes.write_markdown(
                &viewing_command(named, args.marks, &args.who, &args.symbols.sources()),
                out,
            )?
        }
    }
    Ok(())
}
