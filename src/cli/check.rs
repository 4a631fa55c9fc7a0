//! `runlane check`.

use std::io::{self, Write};

use super::code;
use super::session::Input;
use crate::report::findings;
use anyhow::{Result, bail};
use runlane_analysis::LoadedTrace;
use runlane_analysis::activity::Scope;
use runlane_analysis::blind_spots;
use runlane_analysis::compare::AFTER;
use runlane_analysis::diagnosis;
use runlane_analysis::filter::Filter;
use runlane_analysis::rules::Rule;
use runlane_symbols::Symbolizer;
use runlane_trace::base::monitor::Monitor;
use runlane_trace::event::{Mark, Span, Tid};
use serde_json::json;

use super::args::{CheckArgs, DocumentFormat};
use super::compare::{changes, viewing_command};
use super::progress::with_progress;
use super::session::{self, Usage, about, tell};
use crate::export::{CutSymbols, Export, ExportFormat, Target};
use crate::report::changes::{Changes, side_names};
use crate::report::findings::markdown;
use crate::report::rows::ChangeRow;
use crate::report::table::{ReportFormat, Table};
use crate::report::text::{escaped, json_text, shell_path};
use crate::report::verdicts::{self, Verdict};
use crate::report::{symbols, units};

/// A cut has this much on each side of its case, or half of the case's length,
const MIN_MARGIN_NANOS: u64 = 50_000_000;
/// and of a longer case only this much of its end, where a wait is resolved.
const LONGEST_CASE_NANOS: u64 = 5_000_000_000;

/// The trace did not pass.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct Broken(String);

/// The verdicts, and why each other rule has none.
fn judge<'a>(loaded: &'a LoadedTrace, rules: &'a [Rule], scope: &Scope) -> (Vec<Verdict<'a>>, Vec<String>) {
    let mut verdicts = Vec::new();
    let mut lacks = Vec::new();

    for rule in rules {
        match rule.measure(loaded, scope) {
            Ok(measured) => {
                let explain = || diagnosis::explain(loaded, &measured.worst.question());
                let explanation =
                    rule.is_broken_by(&measured).then(|| with_progress(&loaded.monitor, explain));
                verdicts.push(Verdict { loaded, rule, measured, explanation });
            }
            Err(lack) => lacks.push(verdicts::lack(rule, lack, loaded.timeline.is_windows())),
        }
    }
    (verdicts, lacks)
}

/// On the worst case of the rule that is furthest over its limit, or else on one of the worst regression.
fn worst_mark(
    input: &Input,
    loaded: &LoadedTrace,
    verdicts: &[Verdict],
    changes: Option<&Changes>,
) -> Option<Mark> {
    let excess = |verdict: &&Verdict| {
        u128::from(verdict.measured.figure) * 1000 / u128::from(verdict.rule.limit.max(1))
    };
    let broken =
        verdicts.iter().filter(|verdict| verdict.is_broken()).rev().max_by_key(excess).map(Verdict::mark);
    let mark = broken.or_else(|| {
        let told = changes?.regressions().first()?;
        let case = told.examples[AFTER].as_ref()?.case;
        Some(findings::mark_on(loaded, case.thread, case.span, &told.summary()))
    })?;
    Some(mark.with_id(Some(runlane_trace::marks::next_free_id(&input.trace.marks()))))
}

fn save_cut(input: &Input, symbolizer: &Symbolizer, mark: Mark, target: &Target) -> Result<()> {
    let case = mark.span();
    let monitor = Monitor::default();
    let kept = case.nanos().min(LONGEST_CASE_NANOS);
    let margin = (kept / 2).max(MIN_MARGIN_NANOS);
    let span = Span::new(case.to.shifted(-((kept + margin) as i64)), case.to + margin)
        .clipped_to(input.timeline.reach);
    let mut marks = input.trace.marks();
    marks.insert(marks.partition_point(|own| own.time <= mark.time), mark);
    session::put_off_signals(&monitor)?;
    let export = Export {
        trace: &input.trace,
        timeline: &input.timeline,
        marks: &marks,
        span,
        filter: &Filter::default(),
        symbols: CutSymbols { symbolizer, are_stored: true },
        monitor: &monitor,
    };
    with_progress(&monitor, || export.write(target))?;
    tell(&format!(
        "wrote the {} around the worst case to {}",
        units::duration(span.nanos()),
        escaped(&target.path.to_string_lossy())
    ));
    Ok(())
}

fn write(
    args: &CheckArgs,
    verdicts: &[Verdict],
    changes: Option<&Changes>,
    is_passed: bool,
    limits: &[String],
    out: &mut dyn Write,
) -> io::Result<()> {
    match (args.format, changes) {
        (DocumentFormat::Table, _) => {
            verdicts.iter().try_for_each(|verdict| verdict.write_text(out))?;
            if let Some(changes) = changes {
                write!(out, "{}", if verdicts.is_empty() { "" } else { "\n" })?;
                changes.write_text(out)?;
            }
        }
        (DocumentFormat::Json, _) => {
            let answer = json!({"is_passed": is_passed, "rules": Table::of(verdicts).to_json(), "baseline": changes.map(Changes::json), "limits": limits});
            writeln!(out, "{}", json_text(&answer, true))?
        }
        (DocumentFormat::Csv, Some(changes)) if verdicts.is_empty() => {
            Table::of(changes.all.iter().map(ChangeRow)).write(ReportFormat::Csv, out)?
        }
        (DocumentFormat::Csv, _) => Table::of(verdicts).write(ReportFormat::Csv, out)?,
        (DocumentFormat::Markdown, _) => {
            let opening =
                [format!("runlane {}", shell_path(&args.trace)), symbols::flags(&args.symbols.sources())];
            verdicts
                .iter()
                .try_for_each(|verdict| verdict.write_markdown([&opening[0], &opening[1]], out))?;
            if let Some((changes, baseline)) = changes.zip(args.baseline.as_deref()) {
                changes.write_markdown(
                    &viewing_command(&[baseline, &args.trace], None, &args.who, &args.symbols.sources()),
                    out,
                )?;
            }
            markdown::write_limits(limits, out)?;
        }
    }
    out.flush()
}

fn cut_target(args: &CheckArgs) -> Result<Option<Target>> {
    let Some(path) = &args.save_cut else { return Ok(None) };
    let target = Target::new(path, None, args.force)?;
    if !target.is_file() || matches!(target.format(), ExportFormat::Csv | ExportFormat::Json) {
        bail!(Usage(
            "--save-cut takes a file for a trace, in the trace's own format or as .pftrace".to_owned()
        ));
    }
    Ok(Some(target))
}

pub fn run(args: &CheckArgs, out: &mut dyn Write) -> Result<()> {
    session::check_order(args.range.from, args.range.to)?;
    let rules = [&args.fail_if[..], &args.more_rules[..]].concat();
    let target = cut_target(args)?;
    let symbolizer = code::symbolizer(&args.symbols.sources(), &args.trace)?;
    let input = Input::with_warnings(&args.trace)?;
    let loaded = input.load_all(&symbolizer)?;
    input.note_limits();

    target.iter().try_for_each(|target| target.check(&input.trace, args.baseline.as_deref()))?;
    let span = if args.range.is_given() { input.reach(&args.range)? } else { Span::ALL };
    let scope = Scope {
        span,
        filter: Filter::new(args.who.filter.as_deref().unwrap_or_default()),
        tid: args.who.tid.map(Tid),
    };
    let (mut verdicts, mut lacks) = judge(&loaded, &rules, &scope);
    let against = |path: &std::path::PathBuf| {
        let symbolizer = code::symbolizer(&args.symbols.sources(), path)?;
        let baseline = Input::with_warnings(path)?;
        let loaded_baseline = baseline.load_all(&symbolizer)?;
        baseline.note_limits();

        let spans = [baseline.span(&args.range)?, input.span(&args.range)?];
        changes(
            [&baseline, &input],
            [&loaded_baseline, &loaded],
            spans,
            &side_names([path, &args.trace], None),
            &args.who,
            AFTER,
        )
    };
    let mut changes = args.baseline.as_ref().map(against).transpose()?;
    if changes.as_ref().is_some_and(|changes| changes.shared == 0) {
        lacks
            .push("--baseline has nothing to measure: nothing occurs often enough in both traces".to_owned());
    }
    let mut doubts: Vec<String> = verdicts.iter().filter_map(Verdict::doubt).collect();
    if changes.is_some() && blind_spots::has_lost_much(&input.timeline, span) {
        doubts.push(
            "--baseline may miss a regression, since much of this trace is missing; record it again"
                .to_owned(),
        );
    }
    let limits = [&lacks[..], &doubts, &input.limits()].concat();
    let broken = verdicts.iter().filter(|verdict| verdict.is_broken()).count();
    let worse = changes.as_ref().map_or(0, |changes| changes.regressions().len());
    let mark = worst_mark(&input, &loaded, &verdicts, changes.as_ref());
    if let Some(top) = args.top {
        verdicts.sort_by_key(|verdict| (!verdict.is_broken(), verdict.measured.blind_spot.is_none()));
        verdicts.truncate(top);
        changes.iter_mut().for_each(|changes| changes.all.truncate(top));
    }
    // A closed pipe must not turn a failure into a pass.
    let written = write(
        args,
        &verdicts,
        changes.as_ref(),
        broken + worse + lacks.len() + doubts.len() == 0,
        &limits,
        out,
    );
    if let Some((target, mark)) = target.zip(mark) {
        save_cut(&input, &symbolizer, mark, &target)?;
    }
    let faults = [(broken, "broken rule"), (worse, "significant regression")]
        .into_iter()
        .filter(|&(count, _)| count > 0);
    let faults: Vec<String> = faults.map(|(count, noun)| units::counted(count as u64, noun)).collect();
    if !lacks.is_empty() {
        Err(about(&input.trace)(lacks.join("\n")))
    } else if !faults.is_empty() {
        bail!(Broken(format!("{}: {}", args.trace.display(), faults.join(" and "))))
    } else if !doubts.is_empty() {
        Err(about(&input.trace)(doubts.join("\n")))
    } else {
        Ok(written?)
    }
}
