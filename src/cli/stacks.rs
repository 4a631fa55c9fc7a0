//! `runlane stacks`.

use std::io::{self, IsTerminal, Write};

use anyhow::{Result, bail};
use runlane_analysis::code::{
    Code, Depth, Flame, Query, Weighed, Weighing, Who, by_function, by_module, by_path,
};
use runlane_trace::base::monitor::Monitor;
use runlane_trace::event::{Span, Tid};
use runlane_trace::stacks::Stacks;

use super::args::{StackGrouping, StacksArgs, StacksFormat};
use super::session::{self, Input, Usage, tell};
use super::{code, reports};
use crate::report::code::missing;
use crate::report::profile::{pprof, svg, text};
use crate::report::rows::{Scale, StackRow, TallyRow};
use crate::report::table::{ReportFormat, Table};
use crate::report::{coverage, explain, symbols};

pub fn run(args: &StacksArgs, out: &mut dyn Write) -> Result<()> {
    session::check_order(args.range.from, args.range.to)?;
    if table_format(args.format).is_none() && args.by != StackGrouping::Stack {
        bail!(Usage("folded, svg and pprof hold whole stacks, so they take no --by".to_owned()));
    }
    if args.format == StacksFormat::Pprof && io::stdout().is_terminal() {
        bail!(Usage("pprof is binary; add `> profile.pb.gz`".to_owned()));
    }
    let symbolizer = code::symbolizer(&args.symbols.sources(), &args.trace)?;
    let input = Input::with_warnings(&args.trace)?;
    let who = who(args, &input)?;
    let span = if args.range.is_given() { input.reach(&args.range)? } else { Span::ALL };
    let unnamed =
        code::read(&input, &symbolizer)?.unwrap_or_else(|| Code::new(&input.timeline, Stacks::default()));
    // A program can fold the scheduler's frames away itself.
    let is_raw =
        args.by == StackGrouping::Stack && matches!(args.format, StacksFormat::Json | StacksFormat::Csv);
    let query = Query {
        of: args.of.map_or(unnamed.usual_weighing(), Into::into),
        who,
        span,
        depth: if is_raw { Depth::Whole } else { Depth::Folded },
    };
    let sums = if unnamed.has(query.of) {
        unnamed.sum(&input.timeline, &query, &Monitor::default())
    } else {
        Vec::new()
    };
    let code = code::named(&unnamed, &symbolizer, sums.iter().map(|weighed| weighed.stack));
    let profile = code.ranked(sums, query.depth);
    note_limits(&input, &code, &query, &profile);
    write(args, &input, &code, &query, &profile, out)
}

fn table_format(format: StacksFormat) -> Option<ReportFormat> {
    match format {
        StacksFormat::Table => Some(ReportFormat::Table),
        StacksFormat::Json => Some(ReportFormat::Json),
        StacksFormat::Csv => Some(ReportFormat::Csv),
        StacksFormat::Folded | StacksFormat::Svg | StacksFormat::Pprof => None,
    }
}

fn who(args: &StacksArgs, input: &Input) -> Result<Who> {
    match args.tid.map(Tid) {
        None => Ok(Who::Matching(reports::filter(args.filter.as_deref(), input))),
        Some(Tid::IDLE) => Ok(Who::Idle),
        Some(tid) if input.timeline.lifetimes(tid).next().is_none() => {
            Err(session::no_such_thread(&input.trace, tid))
        }
        Some(tid) => Ok(Who::Threads(input.timeline.lifetimes(tid).collect())),
    }
}

fn note_limits(Input { trace: _, timeline, .. }: &Input, code: &Code, query: &Query, profile: &[Weighed]) {
    if !code.has(query.of) {
        tell(&format!("note: {}", missing(query.of, timeline.is_windows())));
    } else if profile.is_empty() {
        tell("note: these threads have no such stacks in this range");
    } else if query.of != Weighing::Cpu {
        coverage::warnings(timeline).iter().for_each(|note| tell(&format!("note: {note}")));
    }
    symbols::notes(code, query.of).iter().for_each(|note| tell(&format!("note: {note}")));
    code::note_lacks(code, profile.iter().map(|weighed| (weighed.stack, weighed.weight.total)));
}

fn write(
    args: &StacksArgs,
    input: &Input,
    code: &Code,
    query: &Query,
    profile: &[Weighed],
    out: &mut dyn Write,
) -> Result<()> {
    let scale = Scale::new(code, profile, code.weighs_time(query.of));
    let top = args.top.unwrap_or(usize::MAX);
    let first = |profile: &[Weighed]| profile[..top.min(profile.len())].to_vec();
    let format = table_format(args.format).unwrap_or_default();
    let span = query.span.clipped_to(input.timeline.reach);
    match (args.by, args.format) {
        (StackGrouping::Function, _) => {
            Table::of(by_function(code, profile).iter().take(top).map(|&tally| TallyRow { scale, tally }))
                .write(format, out)?
        }
        (StackGrouping::Module, _) => {
            Table::of(by_module(code, profile).iter().take(top).map(|&tally| TallyRow { scale, tally }))
                .write(format, out)?
        }
        (_, StacksFormat::Json | StacksFormat::Csv) => {
            let is_wait = |weighed: &Weighed| weighed.weight.off_cpu > 0 && query.of != Weighing::Wakers;
            Table::of(profile.iter().take(top).map(|weighed| StackRow {
                scale,
                weighed,
                is_wait: is_wait(weighed),
            }))
            .write(format, out)?
        }
        (_, StacksFormat::Table) => {
            text::write_blocks(scale, query.of, &first(&by_path(code, profile)), out)?
        }
        (_, StacksFormat::Folded) => text::write_folded(code, &first(&by_path(code, profile)), out)?,
        (_, StacksFormat::Svg) => {
            let shown = first(&by_path(code, profile));
            let name = input.trace.path().file_name().unwrap_or_default();
            let whose = args
                .tid
                .map(|tid| format!(" of thread {tid}"))
                .or(args.filter.as_ref().map(|filter| format!(" of {filter}")));
            let of = query.of.name();
            let when = explain::span(&input.timeline, span);
            let title = format!("{}: {of} stacks{}, {when}", name.display(), whose.unwrap_or_default());
            svg::write(
                Scale::new(code, &shown, scale.is_time),
                &Flame::new(code, &shown, false),
                &title,
                out,
            )?
        }
        (_, StacksFormat::Pprof) => {
            let kind = query.of.name().to_lowercase().replace('-', "_");
            let meaning =
                if scale.is_time { [&kind, "nanoseconds"] } else { [&code.stacks.sampling.event, "count"] };
            pprof::write(code, &first(profile), meaning, span.nanos(), out)?
        }
    }
    Ok(())
}
