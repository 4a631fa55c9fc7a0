//! An explanation as plain text.

use std::io::{self, Write};

use super::build_summary;
use super::cause_label;
use super::sentences::summary;
use super::thread_name;
use super::to_be_sure;
use super::why_no_findings;
use runlane_analysis::LoadedTrace;
use runlane_analysis::diagnosis::{Build, Explanation, Finding, Route};

use super::{PARTIAL, breakdown};
use crate::report::explain;
use crate::report::rows::{CommandRow, LegRow};
use crate::report::table::Table;
use crate::report::text::write_wrapped;
use crate::report::units::duration;

const MAX_LEGS: usize = 10;
const MAX_COMMANDS: usize = 20;

/// `likely lock: 354 ms of server 163`
pub fn title(loaded: &LoadedTrace, finding: &Finding) -> String {
    format!("{}: {} of {}", cause_label(finding), duration(finding.cost), thread_name(loaded, finding.thread))
}

/// Labels with their texts.
pub fn advice(loaded: &LoadedTrace, finding: &Finding) -> Vec<(&'static str, String)> {
    let sure = to_be_sure(finding).map(|text| ("To be sure", text.to_owned()));
    let worst = ("Worst", explain::span(loaded.timeline, finding.worst.span));
    [("Try", finding.cause.advice().remedy.to_owned())].into_iter().chain(sure).chain([worst]).collect()
}

pub(super) fn legs_table(loaded: &LoadedTrace, route: &Route) -> String {
    Table::of(route.legs().iter().take(MAX_LEGS).map(|leg| LegRow::new(loaded.timeline, route, leg)))
        .to_text()
}

/// The longest, in their order.
pub fn commands_table(loaded: &LoadedTrace, build: &Build) -> String {
    let mut lengths: Vec<u64> = build.commands.iter().map(|command| command.nanos).collect();
    lengths.sort_unstable_by_key(|&nanos| std::cmp::Reverse(nanos));
    let least = lengths.get(MAX_COMMANDS).map_or(0, |&next| next + 1).max(build.span.nanos() / 200);
    let shown = build.commands.iter().filter(|command| command.nanos >= least);
    let table = Table::of(shown.clone().map(|command| CommandRow::new(loaded.timeline, command))).to_text();
    let rest = lengths.len() - shown.count();
    if rest == 0 { table } else { format!("{table}and {rest} shorter\n") }
}

pub fn write_text(loaded: &LoadedTrace, explanation: &Explanation, out: &mut dyn Write) -> io::Result<()> {
    if explanation.findings.is_empty() {
        write_wrapped(why_no_findings(loaded), "", out)?;
    }
    for (number, finding) in (1..).zip(&explanation.findings) {
        writeln!(out, "{}{number}. {}", if number > 1 { "\n" } else { "" }, title(loaded, finding))?;
        write_wrapped(&summary(loaded, finding), "   ", out)?;
        advice(loaded, finding)
            .iter()
            .try_for_each(|(label, text)| write_wrapped(&format!("{label}: {text}"), "   ", out))?;
    }
    if let Some(route) = &explanation.route {
        writeln!(out)?;
        write_wrapped(&breakdown(&route.breakdown), "", out)?;
        if !route.steps.is_empty() {
            write!(out, "\nIts critical path, largest parts first:\n{}", legs_table(loaded, route))?;
        }
    }
    if let Some(build) = &explanation.build {
        let [heading, parallelism] = build_summary(loaded, build);
        writeln!(out, "\n{heading}\n{}{parallelism}", commands_table(loaded, build))?;
    }
    if explanation.is_partial {
        writeln!(out)?;
        write_wrapped(PARTIAL, "", out)?;
    }
    Ok(())
}
