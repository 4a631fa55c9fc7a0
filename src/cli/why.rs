//! `runlane why`.

use std::io::Write;

use anyhow::Result;
use runlane_analysis::chain::{self, Chain};
use runlane_analysis::code::Code;
use runlane_symbols::Symbolizer;
use runlane_trace::event::Tid;
use serde_json::json;

use super::args::WhyArgs;
use super::code;
use super::session::{self, Input, about, tell};
use crate::report::code::Whereabouts;
use crate::report::profile::text::write_whereabouts;
use crate::report::rows::{ChainRow, IN_CODE};
use crate::report::table::{ReportFormat, Table};
use crate::report::text::json_text;
use crate::report::{explain, info};

pub fn run(args: &WhyArgs, out: &mut dyn Write) -> Result<()> {
    session::check_order(args.range.from, args.range.to)?;
    let symbolizer = code::symbolizer(&args.symbols.sources(), &args.report.trace)?;
    let input = Input::with_warnings(&args.report.trace)?;
    let span = input.span(&args.range)?;
    let Input { trace, timeline, .. } = &input;
    let at = args.at.map(|at| at.resolve(timeline.clock)).transpose().map_err(about(trace))?;
    let at = at.map(|at| at.min(span.to));
    let lifetimes: Vec<_> = timeline.lifetimes(Tid(args.tid)).collect();
    let Some(&first) = lifetimes.first() else {
        return Err(session::no_such_thread(trace, Tid(args.tid)));
    };
    let asked = timeline.lifetime_at(Tid(args.tid), at.unwrap_or(span.to)).unwrap_or(first);
    let woken = match at {
        Some(at) => chain::latest_wake(timeline, asked, at),
        None => {
            let living = lifetimes.iter().filter(|&&thread| timeline.lives_in(thread, span));
            let candidates = living.filter_map(|&thread| chain::after_longest_wait(timeline, thread, span));
            candidates.max_by_key(|woken| woken.wait.map(|wait| wait.span.nanos()))
        }
    };
    let still_waiting = at.and_then(|at| explain::still_waiting(timeline, asked, at));
    if let Some(note) =
        still_waiting.as_ref().filter(|_| woken.is_none() || args.report.format != ReportFormat::Table)
    {
        tell(&format!("note: {note}"));
    }
    let Some(woken) = woken else {
        let none = format!(
            "The trace shows no wake-up of {}{}.",
            explain::thread(timeline, asked),
            if at.is_some() { " by then" } else { "" }
        );
        let reason = info::missing_switches_or_wake_ups(trace, timeline).unwrap_or(none);
        tell(&format!("note: {reason}"));
        let unexplained = Table::of([ChainRow::unwoken(timeline, asked)]).showing(IN_CODE, false);
        return match args.report.format {
            ReportFormat::Json => Ok(writeln!(
                out,
                "{}",
                json_text(
                    &json!({"chain": unexplained.to_json(), "ends_at": "unknown", "wait_ns": null, "unexplained_ns": null}),
                    true
                )
            )?),
            format => Ok(unexplained.write(format, out)?),
        };
    };
    let chain = chain::follow(timeline, woken);
    if chain.may_be_cut_short(timeline) && args.report.format != ReportFormat::Table {
        tell(&format!("note: {}", explain::CUT_SHORT));
    }
    let code = code_of(&input, &symbolizer, &chain)?;
    let table = Table::of(ChainRow::all(timeline, code.as_ref(), &chain)).showing(IN_CODE, code.is_some());
    match args.report.format {
        ReportFormat::Table => {
            writeln!(
                out,
                "{}\n\n{}\n{}{}",
                explain::chain_heading(timeline, &chain),
                table.to_text(),
                explain::chain_ending(timeline, &chain),
                still_waiting.map(|note| format!("\n{note}")).unwrap_or_default()
            )?;
            if let Some(code) = &code {
                let place = Whereabouts::of_wake_up(code, timeline, &woken);
                place
                    .sentence(code, timeline, woken.thread)
                    .map(|sentence| writeln!(out, "\n{sentence}"))
                    .transpose()?;
                write_whereabouts(code, &place, place.headings(code, timeline, woken.thread), out)?;
            }
        }
        ReportFormat::Csv => table.write(ReportFormat::Csv, out)?,
        ReportFormat::Json => {
            let answer = json!({"chain": table.to_json(), "ends_at": chain.end.name(), "wait_ns": chain.wait().nanos(), "unexplained_ns": chain.unexplained()});
            writeln!(out, "{}", json_text(&answer, true))?;
        }
    }
    Ok(())
}

/// With names for the stacks along the chain.
fn code_of(input: &Input, symbolizer: &Symbolizer, chain: &Chain) -> Result<Option<Code>> {
    let Some(unnamed) = code::read_for_waits(input, symbolizer)? else { return Ok(None) };
    let wake_ups = [chain.first].into_iter().chain(chain.hops.iter().filter_map(|hop| hop.got));
    let stacks: Vec<_> = wake_ups
        .flat_map(|woken| Whereabouts::of_wake_up(&unnamed, &input.timeline, &woken).stacks())
        .collect();
    let code = code::named(&unnamed, symbolizer, stacks.iter().copied());
    code::note_lacks(&code, stacks.into_iter().map(|stack| (stack, 1)));
    Ok(Some(code))
}
