//! Writes a comparison as text, Markdown or JSON.
//!
//! Two traces, or two ranges of one, are being compared; each is a *side*.

use std::io::{self, Write};

use runlane_analysis::compare::{AFTER, BEFORE, Direction};
use serde_json::{Value, json};

use super::{Changes, DescribedChange, direction_name};
use crate::report::findings::markdown::{prose, write_block};
use crate::report::rows::ChangeRow;
use crate::report::table::Table;
use crate::report::text::write_wrapped;

/// Limit on the changes that are described in full, and on those that are mentioned as too rare to judge.
const MAX_DESCRIBED: usize = 3;

impl Changes {
    /// The changes to describe in full: the regressions, or else the other significant changes. A change that only
    /// follows from an earlier one is skipped.
    fn main_changes(&self) -> impl Iterator<Item = &DescribedChange> {
        let candidates = if self.regressions().is_empty() { self.significant() } else { self.regressions() };
        candidates.iter().filter(|described| !described.change.is_consequence).take(MAX_DESCRIBED)
    }

    /// The labelled lines under a change: what to try for a regression, and an example on each side.
    fn details(&self, described: &DescribedChange) -> Vec<(String, String)> {
        let mut lines = Vec::new();
        if described.change.direction == Direction::Worse
            && let Some(remedy) = described.remedy
        {
            lines.push(("Try".to_owned(), remedy.to_owned()));
        }
        for (name, example) in self.names.iter().zip(&described.examples) {
            if let Some(example) = example {
                lines.push((format!("In {name}"), example.in_words.clone()));
            }
        }
        lines
    }

    /// The closing sentences: large changes that are too rare to test, then the notes.
    pub fn remarks(&self) -> impl Iterator<Item = String> {
        let rare = self
            .all
            .iter()
            .filter(|described| described.change.is_large_but_untestable())
            .take(MAX_DESCRIBED);
        rare.map(|described| format!("Too rare to judge: {}", described.summary()))
            .chain(self.notes.iter().cloned())
    }

    fn table(&self) -> String {
        Table::of(self.significant().iter().map(ChangeRow)).to_text()
    }

    pub fn write_text(&self, out: &mut dyn Write) -> io::Result<()> {
        write_wrapped(&format!("{}. {}.", self.heading(), self.verdict()), "", out)?;
        for (number, described) in (1..).zip(self.main_changes()) {
            writeln!(
                out,
                "\n{number}. {}: {}",
                direction_name(described.change.direction),
                described.subject
            )?;
            write_wrapped(&described.description, "   ", out)?;
            for (label, text) in self.details(described) {
                write_wrapped(&format!("{label}: {text}"), "   ", out)?;
            }
        }
        if self.significant().len() > 1 {
            write!(out, "\n{}", self.table())?;
        }
        if self.remarks().next().is_some() {
            writeln!(out)?;
        }
        self.remarks().try_for_each(|remark| write_wrapped(&remark, "", out))
    }

    /// `command` is the shell command that opens both sides in the viewer.
    pub fn write_markdown(&self, command: &str, out: &mut dyn Write) -> io::Result<()> {
        writeln!(out, "# {}\n\n{}.\n", prose(&self.heading()), self.verdict())?;
        for (number, described) in (1..).zip(self.main_changes()) {
            let title = format!("{}: {}", direction_name(described.change.direction), described.subject);
            writeln!(out, "## {number}. {}\n\n{}\n", prose(&title), prose(&described.description))?;
            for (label, text) in self.details(described) {
                writeln!(out, "- **{}:** {}", prose(&label), prose(&text))?;
            }
            writeln!(out)?;
        }
        if self.significant().len() > 1 {
            writeln!(out, "## All significant changes\n")?;
            write_block(&self.table(), out)?;
        }
        for remark in self.remarks() {
            writeln!(out, "{}\n", prose(&remark))?;
        }
        writeln!(out, "To see both:\n")?;
        write_block(command, out)
    }

    pub fn json(&self) -> Value {
        json!({
            "changes": Table::of(self.all.iter().map(ChangeRow)).to_json(),
            "compared": self.compared,
            "before_ns": self.nanos[BEFORE],
            "after_ns": self.nanos[AFTER],
            "notes": self.notes,
        })
    }
}
