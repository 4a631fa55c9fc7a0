//! `runlane why`: follows one of a thread's waits back through the chain of threads that woke each other.
//!
//! Tids are reused, so each thread that has had a tid is one of its *lifetimes*.

use std::io::Write;

use anyhow::Result;
use runlane_analysis::LoadedTrace;
use runlane_analysis::code::Weighing;
use runlane_analysis::graph::ThreadWait;
use runlane_analysis::graph::Wait;
use runlane_analysis::graph::chain::{self, Chain};
use runlane_trace::event::{Span, State, ThreadIndex, Tid};
use serde_json::json;

use super::args::WhyArgs;
use super::code;
use super::session::{self, InputTrace, print_note, trace_error};
use crate::report::code::WaitStacks;
use crate::report::profile::text::write_wait_stacks;
use crate::report::rows::{ChainRow, FUNCTION_COLUMN};
use crate::report::table::{ReportFormat, Table};
use crate::report::text::json_text;
use crate::report::{calls, explain, info};

pub fn run(args: &WhyArgs, out: &mut dyn Write) -> Result<()> {
    session::check_range_order(args.range.from, args.range.to)?;
    let symbolizer = code::symbolizer(&args.symbols.sources(), &args.report.trace)?;
    let input = InputTrace::open(&args.report.trace)?;
    let span = input.scheduler_range(&args.range)?;
    let InputTrace { trace, timeline, .. } = &input;
    let at = args
        .at
        .map(|at| at.resolve(timeline.clock))
        .transpose()
        .map_err(|reason| trace_error(trace, reason))?;
    let at = at.map(|at| at.min(span.to));
    let lifetimes: Vec<_> = timeline.lifetimes(Tid(args.tid)).collect();
    let Some(&first) = lifetimes.first() else {
        return Err(session::no_such_thread(trace, Tid(args.tid)));
    };
    let thread_asked = timeline.lifetime_at(Tid(args.tid), at.unwrap_or(span.to)).unwrap_or(first);
    let loaded = input.load_all(&symbolizer)?;
    let loaded = loaded.near(at.map_or(span, |at| Span::new(at, at)));
    let woken = match at {
        Some(at) => chain::wake_around(timeline, thread_asked, at),
        None => {
            let living = lifetimes.iter().filter(|&&thread| timeline.lives_in(thread, span));
            let candidates = living.filter_map(|&thread| chain::after_longest_wait(timeline, thread, span));
            candidates.max_by_key(|woken| woken.wait.map(|wait| wait.span.nanos()))
        }
    };
    match woken {
        Some(woken) => write_chain(args, &loaded, &chain::follow(&loaded, woken), out),
        None => {
            let at = at.or_else(|| longest_wait(&loaded, thread_asked, span).map(Span::middle));
            let wait = at.and_then(|at| loaded.wait_at(thread_asked, at));
            write_without_wake_up(args, &input, &loaded, thread_asked, wait, out)
        }
    }
}

fn longest_wait(loaded: &LoadedTrace, thread: ThreadIndex, span: Span) -> Option<Span> {
    let intervals = loaded.timeline.history(thread).intervals_in(span);
    let waits = intervals.filter(|interval| matches!(interval.state, State::Waiting(_)));
    waits.map(|wait| wait.span).max_by_key(|wait| wait.nanos())
}

fn has_wait_stacks(loaded: &LoadedTrace) -> bool {
    loaded.code.is_some_and(|code| code.has(Weighing::OffCpu) || code.has(Weighing::Wakers))
}

fn write_call(loaded: &LoadedTrace, wait: &Wait, out: &mut dyn Write) -> Result<()> {
    let Wait { thread, span, stack, call, .. } = *wait;
    if let Some(sentence) =
        calls::sentence_of_wait(loaded, &ThreadWait { thread, span, stack, call }, wait.span.middle())
    {
        writeln!(out, "{sentence}")?;
    }
    Ok(())
}

fn write_chain(args: &WhyArgs, loaded: &LoadedTrace, chain: &Chain, out: &mut dyn Write) -> Result<()> {
    let timeline = loaded.timeline;
    // In an exported range of a trace, the chain may end early for lack of events from outside that range.
    if chain.may_be_cut_short(timeline) && args.report.format != ReportFormat::Table {
        print_note(explain::CUT_SHORT);
    }
    let code = if has_wait_stacks(loaded) { loaded.code } else { None };
    if let Some(code) = code {
        let wake_ups = [chain.first].into_iter().chain(chain.hops.iter().filter_map(|hop| hop.got));
        let stacks = wake_ups.flat_map(|woken| WaitStacks::of_wake_up(code, timeline, &woken).stacks());
        let weight = 1;
        code::note_missing_symbols(code, stacks.map(|stack| (stack, weight)));
    }
    let table =
        Table::of(ChainRow::with_objects(loaded, chain)).showing(FUNCTION_COLUMN, has_wait_stacks(loaded));
    match args.report.format {
        ReportFormat::Table => {
            writeln!(out, "{}", explain::chain_heading(timeline, chain))?;
            let waited = chain.first.wait.and_then(|wait| loaded.wait_at(chain.first.thread, wait.span.from));
            waited.iter().try_for_each(|wait| write_call(loaded, wait, out))?;
            writeln!(out, "\n{}", table.to_text())?;
            writeln!(out, "{}", explain::chain_ending(timeline, chain))?;
            if let Some(code) = code {
                let thread = chain.first.thread;
                let stacks = WaitStacks::of_wake_up(code, timeline, &chain.first);
                if let Some(sentence) = stacks.sentence(code, timeline, thread) {
                    writeln!(out, "\n{sentence}")?;
                }
                write_wait_stacks(code, &stacks, stacks.headings(code, timeline, thread), out)?;
            }
        }
        ReportFormat::Csv => table.write(ReportFormat::Csv, out)?,
        ReportFormat::Json => {
            let answer = json!({
                "chain": table.to_json(),
                "ends_at": chain.end.name(),
                "wait_ns": chain.wait().nanos(),
                "unexplained_ns": chain.unexplained(),
            });
            let is_pretty = true;
            writeln!(out, "{}", json_text(&answer, is_pretty))?;
        }
    }
    Ok(())
}

/// Says why the trace shows no wake-up of `thread`, and writes a chain of only that thread. `wait` is the wait that
/// was asked about.
fn write_without_wake_up(
    args: &WhyArgs,
    InputTrace { trace, timeline, .. }: &InputTrace,
    loaded: &LoadedTrace,
    thread: ThreadIndex,
    wait: Option<Wait>,
    out: &mut dyn Write,
) -> Result<()> {
    match info::missing_switches_or_wake_ups(trace, timeline) {
        Some(reason) => print_note(&reason),
        None if wait.is_none() => {
            let by_then = if args.at.is_some() { " by then" } else { "" };
            print_note(&format!(
                "The trace shows no wake-up of {}{by_then}.",
                explain::thread(timeline, thread)
            ));
        }
        None => {}
    }
    let row = ChainRow::unwoken(loaded, thread, wait.map(|wait| wait.span));
    let table = Table::of([row]).showing(FUNCTION_COLUMN, has_wait_stacks(loaded));
    match (args.report.format, wait) {
        (ReportFormat::Json, _) => {
            let nanos = wait.map(|wait| wait.span.nanos());
            let answer = json!({"chain": table.to_json(), "ends_at": "unknown", "wait_ns": nanos, "unexplained_ns": nanos});
            let is_pretty = true;
            writeln!(out, "{}", json_text(&answer, is_pretty))?;
        }
        (ReportFormat::Table, Some(wait)) => {
            writeln!(out, "{}", explain::wait_without_waker(timeline, &wait))?;
            write_call(loaded, &wait, out)?;
            if let Some(code) = loaded.code {
                let stacks = WaitStacks::of(code, timeline, thread, wait.span);
                write_wait_stacks(code, &stacks, stacks.headings(code, timeline, thread), out)?;
            }
        }
        (format, _) => table.write(format, out)?,
    }
    Ok(())
}
