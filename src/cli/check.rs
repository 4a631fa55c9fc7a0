//! `runlane check`: tests a trace against rules and against a baseline trace, for use in CI.
//!
//! A *case* is one interval or slice that a rule measures. A *cut* is a time range exported as a trace of its own;
//! `--save-cut` writes one around the worst case.
//!
//! A *blind spot* is a part of the trace where a broken rule could have gone unseen; it leaves a rule in *doubt*. A
//! timeline's `reach` is the span of its scheduler events, widened to take in marks and other events.

use std::io::{self, Write};
use std::path::Path;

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
use super::code;
use super::compare::{find_changes, viewing_command};
use super::progress::with_progress;
use super::session::{self, InputTrace, UsageError, print_message, trace_error};
use crate::export::{CutSymbols, Export, ExportFormat, ExportTarget};
use crate::report::changes::{Changes, side_names};
use crate::report::findings;
use crate::report::findings::markdown::{self, ViewerCommand};
use crate::report::rows::ChangeRow;
use crate::report::table::{ReportFormat, Table};
use crate::report::text::{escaped, json_text};
use crate::report::units;
use crate::report::verdicts::{self, RuleVerdict};

/// A saved cut has a margin on each side of the worst case: half of the case's length, but at least this.
const MIN_MARGIN_NANOS: u64 = 50_000_000;
/// If the worst case is longer than this, a saved cut keeps only this much of its end, which shows what ended a wait.
const MAX_CASE_NANOS: u64 = 5_000_000_000;

/// The trace broke a rule or regressed. The exit code is 3.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct CheckFailed(String);

/// Returns a verdict for each rule that could be measured, and a message for each rule that could not.
fn evaluate_rules<'a>(
    loaded: &'a LoadedTrace,
    rules: &'a [Rule],
    scope: &Scope,
) -> (Vec<RuleVerdict<'a>>, Vec<String>) {
    let mut verdicts = Vec::new();
    let mut unmeasurable = Vec::new();
    for rule in rules {
        match rule.measure(loaded, scope) {
            Ok(measured) => {
                let explain = || diagnosis::explain(loaded, &measured.worst.question());
                let explanation = if rule.is_broken_by(&measured) {
                    Some(with_progress(&loaded.monitor, explain))
                } else {
                    None
                };
                verdicts.push(RuleVerdict { loaded, rule, measured, explanation });
            }
            Err(missing) => {
                unmeasurable.push(verdicts::why_unmeasurable(rule, missing, loaded.timeline.is_windows()))
            }
        }
    }
    (verdicts, unmeasurable)
}

/// Loads the trace at `baseline_path` and compares the checked trace with it.
fn compare_with_baseline(
    args: &CheckArgs,
    baseline_path: &Path,
    input: &InputTrace,
    loaded: &LoadedTrace,
) -> Result<Changes> {
    let symbolizer = code::symbolizer(&args.symbols.sources(), baseline_path)?;
    let baseline = InputTrace::open(baseline_path)?;
    let loaded_baseline = baseline.load_all(&symbolizer)?;
    baseline.print_coverage_warnings();

    let spans = [baseline.scheduler_range(&args.range)?, input.scheduler_range(&args.range)?];
    let compared_marks = None;
    let names = side_names([baseline_path, &args.trace], compared_marks);
    find_changes([&baseline, input], [&loaded_baseline, loaded], spans, &names, &args.threads, AFTER)
}

/// A mark on the worst case of the rule that is furthest over its limit. If no rule is broken, the mark is on a
/// typical case of the worst regression.
fn worst_mark(
    input: &InputTrace,
    loaded: &LoadedTrace,
    verdicts: &[RuleVerdict],
    changes: Option<&Changes>,
) -> Option<Mark> {
    let permille_of_limit = |verdict: &&RuleVerdict| {
        u128::from(verdict.measured.figure) * 1000 / u128::from(verdict.rule.limit.max(1))
    };
    // `max_by_key` takes the last of equals, so reversing lets the earliest rule win a tie.
    let most_broken =
        verdicts.iter().filter(|verdict| verdict.is_broken()).rev().max_by_key(permille_of_limit);
    let mark = match most_broken {
        Some(verdict) => verdict.worst_case_mark(),
        None => {
            let regression = changes?.regressions().first()?;
            let case = regression.examples[AFTER].as_ref()?.case;
            findings::mark_on(loaded, case.thread, case.span, &regression.summary())
        }
    };
    Some(mark.with_id(Some(runlane_trace::marks::next_free_id(&input.trace.marks()))))
}

/// Exports the time around `mark`, with that mark and with symbols.
fn save_cut(input: &InputTrace, symbolizer: &Symbolizer, mark: Mark, target: &ExportTarget) -> Result<()> {
    let case = mark.span();
    let monitor = Monitor::default();
    let kept_nanos = case.nanos().min(MAX_CASE_NANOS);
    let margin = (kept_nanos / 2).max(MIN_MARGIN_NANOS);
    let start = case.to.shifted(-((kept_nanos + margin) as i64));
    let span = Span::new(start, case.to + margin).clipped_to(input.timeline.reach);
    let mut marks = input.trace.marks();
    marks.insert(marks.partition_point(|other| other.time <= mark.time), mark);
    session::defer_signals(&monitor)?;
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
    print_message(&format!(
        "wrote the {} around the worst case to {}",
        units::duration(span.nanos()),
        escaped(&target.path.to_string_lossy())
    ));
    Ok(())
}

/// `caveats` say what could not be measured or is missing from the recording. The table and CSV leave them to
/// standard error.
fn write_report(
    args: &CheckArgs,
    verdicts: &[RuleVerdict],
    changes: Option<&Changes>,
    is_passed: bool,
    caveats: &[String],
    out: &mut dyn Write,
) -> io::Result<()> {
    match args.format {
        DocumentFormat::Table => {
            for verdict in verdicts {
                verdict.write_text(out)?;
            }
            if let Some(changes) = changes {
                if !verdicts.is_empty() {
                    writeln!(out)?;
                }
                changes.write_text(out)?;
            }
        }
        DocumentFormat::Json => {
            let report = json!({
                "is_passed": is_passed,
                "rules": Table::of(verdicts).to_json(),
                "baseline": changes.map(Changes::json),
                "limits": caveats,
            });
            let is_pretty = true;
            writeln!(out, "{}", json_text(&report, is_pretty))?
        }
        DocumentFormat::Csv => match changes {
            Some(changes) if verdicts.is_empty() => {
                Table::of(changes.all.iter().map(ChangeRow)).write(ReportFormat::Csv, out)?
            }
            _ => Table::of(verdicts).write(ReportFormat::Csv, out)?,
        },
        DocumentFormat::Markdown => {
            let sources = args.symbols.sources();
            let viewer = ViewerCommand::new(&args.trace, &sources);
            for verdict in verdicts {
                verdict.write_markdown(&viewer, out)?;
            }
            if let (Some(changes), Some(baseline)) = (changes, args.baseline.as_deref()) {
                let compared_marks = None;
                let command =
                    viewing_command(&[baseline, &args.trace], compared_marks, &args.threads, &sources);
                changes.write_markdown(&command, out)?;
            }
            markdown::write_caveats(caveats, out)?;
        }
    }
    out.flush()
}

/// Where `--save-cut` writes, if it was given.
fn cut_target(args: &CheckArgs) -> Result<Option<ExportTarget>> {
    let Some(path) = &args.save_cut else { return Ok(None) };
    let explicit_format = None;
    let target = ExportTarget::new(path, explicit_format, args.force)?;
    if !target.is_file() || matches!(target.format(), ExportFormat::Csv | ExportFormat::Json) {
        bail!(UsageError(
            "--save-cut needs the name of a trace file, in the trace's own format or .pftrace".to_owned()
        ));
    }
    Ok(Some(target))
}

pub fn run(args: &CheckArgs, out: &mut dyn Write) -> Result<()> {
    session::check_range_order(args.range.from, args.range.to)?;
    let rules = [&args.fail_if[..], &args.more_rules[..]].concat();
    let target = cut_target(args)?;
    let symbolizer = code::symbolizer(&args.symbols.sources(), &args.trace)?;
    let input = InputTrace::open(&args.trace)?;
    let loaded = input.load_all(&symbolizer)?;
    input.print_coverage_warnings();

    if let Some(target) = &target {
        target.check(&input.trace, args.baseline.as_deref())?;
    }
    let span = if args.range.is_given() { input.event_range(&args.range)? } else { Span::ALL };
    let scope = Scope {
        span,
        filter: Filter::new(args.threads.filter.as_deref().unwrap_or_default()),
        tid: args.threads.tid.map(Tid),
    };
    let (mut verdicts, mut unmeasurable) = evaluate_rules(&loaded, &rules, &scope);
    let mut changes = match &args.baseline {
        Some(path) => Some(compare_with_baseline(args, path, &input, &loaded)?),
        None => None,
    };
    let has_no_metric_in_both = changes.as_ref().is_some_and(|changes| changes.shared == 0);
    if has_no_metric_in_both {
        let reason = "--baseline has nothing to measure: nothing occurs often enough in both traces";
        unmeasurable.push(reason.to_owned());
    }
    // A check passes only if the trace could have shown a failure.
    let mut doubts: Vec<String> = verdicts.iter().filter_map(RuleVerdict::doubt).collect();
    let has_baseline = changes.is_some();
    if has_baseline && blind_spots::has_lost_much(&input.timeline, span) {
        let doubt = "--baseline may miss a regression, since much of this trace is missing; record it again";
        doubts.push(doubt.to_owned());
    }
    let caveats = [&unmeasurable[..], &doubts, &input.coverage_warnings()].concat();

    let broken_rules = verdicts.iter().filter(|verdict| verdict.is_broken()).count();
    let regressions = changes.as_ref().map_or(0, |changes| changes.regressions().len());
    let mut failures = Vec::new();
    if broken_rules > 0 {
        failures.push(units::counted(broken_rules as u64, "broken rule"));
    }
    if regressions > 0 {
        failures.push(units::counted(regressions as u64, "significant regression"));
    }
    let is_passed = failures.is_empty() && unmeasurable.is_empty() && doubts.is_empty();
    let mark = worst_mark(&input, &loaded, &verdicts, changes.as_ref());

    if let Some(top) = args.top {
        // Broken rules come first, then doubtful ones.
        verdicts.sort_by_key(|verdict| (!verdict.is_broken(), verdict.measured.blind_spot.is_none()));
        verdicts.truncate(top);
        if let Some(changes) = &mut changes {
            changes.all.truncate(top);
        }
    }
    // A write error is returned last, so that a closed pipe cannot turn a failure into a pass.
    let written = write_report(args, &verdicts, changes.as_ref(), is_passed, &caveats, out);
    if let (Some(target), Some(mark)) = (target, mark) {
        save_cut(&input, &symbolizer, mark, &target)?;
    }
    if !unmeasurable.is_empty() {
        Err(trace_error(&input.trace, unmeasurable.join("\n")))
    } else if !failures.is_empty() {
        bail!(CheckFailed(format!("{}: {}", args.trace.display(), failures.join(" and "))))
    } else if !doubts.is_empty() {
        Err(trace_error(&input.trace, doubts.join("\n")))
    } else {
        Ok(written?)
    }
}
