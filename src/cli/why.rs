//! `runlane why`: follows one of a thread's waits back through the chain of threads that woke each other.
//!
//! Tids are reused, so each thread that has had a tid is one of its *lifetimes*. A `Code` is a trace's stacks with the
//! function names found for them.

use std::io::Write;

use anyhow::Result;
use runlane_analysis::chain::{self, Chain};
use runlane_analysis::code::Code;
use runlane_symbols::Symbolizer;
use runlane_trace::event::{ThreadIndex, Tid};
use serde_json::json;

use super::args::WhyArgs;
use super::code;
use super::session::{self, InputTrace, print_note, trace_error};
use crate::report::code::WaitStacks;
use crate::report::profile::text::write_wait_stacks;
use crate::report::rows::{ChainRow, FUNCTION_COLUMN};
use crate::report::table::{ReportFormat, Table};
use crate::report::text::json_text;
use crate::report::{explain, info};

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
    let woken = match at {
        Some(at) => chain::latest_wake(timeline, thread_asked, at),
        None => {
            let living = lifetimes.iter().filter(|&&thread| timeline.lives_in(thread, span));
            let candidates = living.filter_map(|&thread| chain::after_longest_wait(timeline, thread, span));
            candidates.max_by_key(|woken| woken.wait.map(|wait| wait.span.nanos()))
        }
    };
    let still_waiting = at.and_then(|at| explain::still_waiting(timeline, thread_asked, at));
    // The text report of a chain includes this note. Otherwise it goes to standard error.
    if let Some(note) = &still_waiting
        && (woken.is_none() || args.report.format != ReportFormat::Table)
    {
        print_note(note);
    }
    let Some(woken) = woken else {
        return write_without_wake_up(args, &input, thread_asked, out);
    };
    let chain = chain::follow(timeline, woken);
    // In an exported range of a trace, the chain may end early for lack of events from outside that range.
    if chain.may_be_cut_short(timeline) && args.report.format != ReportFormat::Table {
        print_note(explain::CUT_SHORT);
    }
    let code = chain_stacks(&input, &symbolizer, &chain)?;
    let has_stacks = code.is_some();
    let table =
        Table::of(ChainRow::all(timeline, code.as_ref(), &chain)).showing(FUNCTION_COLUMN, has_stacks);
    match args.report.format {
        ReportFormat::Table => {
            writeln!(out, "{}\n", explain::chain_heading(timeline, &chain))?;
            writeln!(out, "{}", table.to_text())?;
            writeln!(out, "{}", explain::chain_ending(timeline, &chain))?;
            if let Some(note) = still_waiting {
                writeln!(out, "{note}")?;
            }
            if let Some(code) = &code {
                let stacks = WaitStacks::of_wake_up(code, timeline, &woken);
                if let Some(sentence) = stacks.sentence(code, timeline, woken.thread) {
                    writeln!(out, "\n{sentence}")?;
                }
                write_wait_stacks(code, &stacks, stacks.headings(code, timeline, woken.thread), out)?;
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

/// Says why the trace shows no wake-up of `thread`, and writes a chain of only that thread.
fn write_without_wake_up(
    args: &WhyArgs,
    input: &InputTrace,
    thread: ThreadIndex,
    out: &mut dyn Write,
) -> Result<()> {
    let InputTrace { trace, timeline, .. } = input;
    let reason = info::missing_switches_or_wake_ups(trace, timeline).unwrap_or_else(|| {
        let by_then = if args.at.is_some() { " by then" } else { "" };
        format!("The trace shows no wake-up of {}{by_then}.", explain::thread(timeline, thread))
    });
    print_note(&reason);
    let has_stacks = false;
    let table = Table::of([ChainRow::unwoken(timeline, thread)]).showing(FUNCTION_COLUMN, has_stacks);
    if args.report.format == ReportFormat::Json {
        let answer =
            json!({"chain": table.to_json(), "ends_at": "unknown", "wait_ns": null, "unexplained_ns": null});
        let is_pretty = true;
        writeln!(out, "{}", json_text(&answer, is_pretty))?;
    } else {
        table.write(args.report.format, out)?;
    }
    Ok(())
}

/// Reads the stacks of waits, if the trace has any, and symbolizes those along the chain.
fn chain_stacks(input: &InputTrace, symbolizer: &Symbolizer, chain: &Chain) -> Result<Option<Code>> {
    let Some(unnamed) = code::read_wait_stacks(input, symbolizer)? else { return Ok(None) };
    // Each hop is one waker, and `got` is the wake-up that it had last received.
    let wake_ups = [chain.first].into_iter().chain(chain.hops.iter().filter_map(|hop| hop.got));
    let stacks: Vec<_> = wake_ups
        .flat_map(|woken| WaitStacks::of_wake_up(&unnamed, &input.timeline, &woken).stacks())
        .collect();
    let code = code::symbolize(&unnamed, symbolizer, stacks.iter().copied());
    let weight = 1;
    code::note_missing_symbols(&code, stacks.into_iter().map(|stack| (stack, weight)));
    Ok(Some(code))
}
