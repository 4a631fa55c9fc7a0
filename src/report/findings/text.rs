//! An explanation as plain text.

use std::io::{self, Write};

use runlane_analysis::diagnosis::{Build, Explanation, Finding, Route};

use super::{PARTIAL, Teller, breakdown};
use crate::report::explain;
use crate::report::rows::{CommandRow, LegRow};
use crate::report::table::Table;
use crate::report::text::write_wrapped;
use crate::report::units::duration;

const MAX_LEGS: usize = 10;
const MAX_COMMANDS: usize = 20;

impl Teller<'_> {
    /// `likely lock: 354 ms of server 163`
    pub fn title(self, finding: &Finding) -> String {
        format!("{}: {} of {}", self.cause(finding), duration(finding.cost), self.thread(finding.thread))
    }

    /// Labels with their texts.
    pub fn advice(self, finding: &Finding) -> Vec<(&'static str, String)> {
        let sure = self.to_be_sure(finding).map(|text| ("To be sure", text.to_owned()));
        let worst = ("Worst", explain::span(self.timeline, finding.worst.span));
        [("Try", finding.cause.advice().remedy.to_owned())].into_iter().chain(sure).chain([worst]).collect()
    }

    pub(super) fn legs_table(self, route: &Route) -> String {
        Table::of(route.legs().iter().take(MAX_LEGS).map(|leg| LegRow::new(self.timeline, route, leg)))
            .to_text()
    }

    /// The longest, in their order.
    pub fn commands_table(self, build: &Build) -> String {
        let mut lengths: Vec<u64> = build.commands.iter().map(|command| command.nanos).collect();
        lengths.sort_unstable_by_key(|&nanos| std::cmp::Reverse(nanos));
        let least = lengths.get(MAX_COMMANDS).map_or(0, |&next| next + 1).max(build.span.nanos() / 200);
        let shown = build.commands.iter().filter(|command| command.nanos >= least);
        let table = Table::of(shown.clone().map(|command| CommandRow::new(self.timeline, command))).to_text();
        let rest = lengths.len() - shown.count();
        if rest == 0 { table } else { format!("{table}and {rest} shorter\n") }
    }

    pub fn write_text(self, explanation: &Explanation, out: &mut dyn Write) -> io::Result<()> {
        if explanation.findings.is_empty() {
            write_wrapped(self.nothing(), "", out)?;
        }
        for (number, finding) in (1..).zip(&explanation.findings) {
            writeln!(out, "{}{number}. {}", if number > 1 { "\n" } else { "" }, self.title(finding))?;
            write_wrapped(&self.summary(finding), "   ", out)?;
            self.advice(finding)
                .iter()
                .try_for_each(|(label, text)| write_wrapped(&format!("{label}: {text}"), "   ", out))?;
        }
        if let Some(route) = &explanation.route {
            writeln!(out)?;
            write_wrapped(&breakdown(&route.breakdown), "", out)?;
            if !route.steps.is_empty() {
                write!(out, "\nIts critical path, largest parts first:\n{}", self.legs_table(route))?;
            }
        }
        if let Some(build) = &explanation.build {
            let [heading, parallelism] = self.build(build);
            writeln!(out, "\n{heading}\n{}{parallelism}", self.commands_table(build))?;
        }
        if explanation.is_partial {
            writeln!(out)?;
            write_wrapped(PARTIAL, "", out)?;
        }
        Ok(())
    }
}
