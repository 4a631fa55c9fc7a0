//! Writes an explanation as plain text. The Markdown report reuses its titles and tables.
//!
//! An *explanation* is the diagnosis's answer: its *findings* (causes of slowness), and perhaps a critical path
//! (`Route`) or a *build*, a process that ran other commands.

use std::io::{self, Write};

use runlane_analysis::LoadedTrace;
use runlane_analysis::diagnosis::{Build, Explanation, Finding, Route};

use super::{
    build_summary, cause_label, gain, how_to_confirm, remedy, standstill, subjects, summary, thread_name,
};
use crate::report::rows::{CommandRow, LegRow};
use crate::report::table::Table;
use crate::report::text::{printable, shortened, write_wrapped};
use crate::report::units::duration;
use crate::report::{activity, explain};

const BAR_WIDTH: usize = 60;
const MAX_LEGS: usize = 10;
const MAX_COMMANDS: usize = 20;
/// A command is listed only if it takes at least the build's length divided by this.
const MIN_COMMAND_DIVISOR: u64 = 50;

/// A finding's heading: `likely lock: 354 ms of server 163`.
pub fn title(loaded: &LoadedTrace, finding: &Finding) -> String {
    format!("{}: {} of {}", cause_label(finding), duration(finding.cost), thread_name(loaded, finding.thread))
}

/// The labelled lines under a finding's summary: what to try, what that would gain, and how to confirm it.
pub fn advice(loaded: &LoadedTrace, finding: &Finding) -> Vec<(&'static str, String)> {
    let mut lines = vec![("Try", remedy(loaded, finding).to_owned())];
    if let Some(text) = gain(finding) {
        lines.push(("Gain", text));
    }
    if let Some(text) = how_to_confirm(loaded, finding) {
        lines.push(("To be sure", text.to_owned()));
    }
    lines
}

/// The [`advice`], and when the finding was worst, for a reader who cannot go there with a key.
pub fn advice_and_time(loaded: &LoadedTrace, finding: &Finding) -> Vec<(&'static str, String)> {
    let mut lines = advice(loaded, finding);
    let time = explain::span(loaded.timeline, finding.worst);
    lines.push(match arguments_of_worst(loaded, finding) {
        Some(arguments) => ("Worst", format!("{time}, with {arguments}")),
        None => ("Worst", time),
    });
    lines
}

/// If the worst occurrence is a slice: its arguments, which tell it from the others of its name.
fn arguments_of_worst(loaded: &LoadedTrace, finding: &Finding) -> Option<String> {
    const MAX_WIDTH: usize = 160;
    let around = loaded.activity.stack_at(finding.thread, finding.worst.middle());
    let slice = around.iter().find(|slice| slice.span == finding.worst)?;
    let fields = activity::arguments(slice).filter(|fields| !fields.is_empty())?;
    Some(shortened(&printable(&activity::fields_text(&fields)), MAX_WIDTH))
}

/// The largest *legs* of a critical path. A leg is all of the path's time on one thread for one cause.
pub(super) fn legs_table(loaded: &LoadedTrace, route: &Route) -> String {
    Table::of(route.legs().iter().take(MAX_LEGS).map(|leg| LegRow::new(loaded.timeline, route, leg)))
        .to_text()
}

/// The longest commands on a build's critical path, in the order in which the path reaches them.
pub fn commands_table(loaded: &LoadedTrace, build: &Build) -> String {
    let mut lengths: Vec<u64> = build.commands.iter().map(|command| command.nanos).collect();
    lengths.sort_unstable_by_key(|&nanos| std::cmp::Reverse(nanos));
    // The least length that lets at most `MAX_COMMANDS` through: just above that of the first one left out.
    let min_to_fit = lengths.get(MAX_COMMANDS).map_or(0, |&first_omitted| first_omitted + 1);
    let min_nanos = min_to_fit.max(build.span.nanos() / MIN_COMMAND_DIVISOR);
    let shown = build.commands.iter().filter(|command| command.nanos >= min_nanos);
    let table = Table::of(shown.clone().map(|command| CommandRow::new(loaded.timeline, command))).to_text();
    let omitted = lengths.len() - shown.count();
    if omitted == 0 { table } else { format!("{table}and {omitted} shorter\n") }
}

pub fn write_text(loaded: &LoadedTrace, explanation: &Explanation, out: &mut dyn Write) -> io::Result<()> {
    if let Some(chief) = explanation.subjects.first() {
        let [bar, legend] = subjects::bar_lines(loaded, chief, BAR_WIDTH);
        writeln!(out, "{}\n{bar}\n{legend}\n", subjects::headline(loaded, chief))?;
    }
    if explanation.findings.is_empty() {
        write_wrapped(&subjects::why_no_findings(loaded, explanation), "", out)?;
    }
    for (number, finding) in (1..).zip(&explanation.findings) {
        if number > 1 {
            writeln!(out)?;
        }
        writeln!(out, "{number}. {}", title(loaded, finding))?;
        write_wrapped(&summary(loaded, finding), "   ", out)?;
        for (label, text) in advice_and_time(loaded, finding) {
            write_wrapped(&format!("{label}: {text}"), "   ", out)?;
        }
    }
    let by_slice =
        explanation.subjects.first().map(|chief| subjects::slice_lines(loaded, chief)).unwrap_or_default();
    if !by_slice.is_empty() {
        writeln!(out, "\nBy innermost slice, largest parts first:\n{}", by_slice.join("\n"))?;
    }
    if let Some(stuck) = &explanation.standstill {
        writeln!(out, "\n{}:", standstill::heading(loaded, stuck))?;
        for group in standstill::groups(loaded, stuck) {
            write_wrapped(&group.heading, "", out)?;
            group.frames.iter().try_for_each(|frame| writeln!(out, "{frame}"))?;
        }
    }
    if let Some(route) = explanation.route.as_ref().filter(|route| !route.steps.is_empty()) {
        write!(out, "\nIts critical path, largest parts first:\n{}", legs_table(loaded, route))?;
    }
    if let Some(build) = &explanation.build {
        let [heading, cpus_busy] = build_summary(loaded, build);
        writeln!(out, "\n{heading}\n{}{cpus_busy}", commands_table(loaded, build))?;
    }
    for limit in subjects::limits(loaded, explanation) {
        writeln!(out)?;
        write_wrapped(&limit, "", out)?;
    }
    Ok(())
}
