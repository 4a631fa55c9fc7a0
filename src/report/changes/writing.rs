//! A comparison as text, Markdown and JSON.

use std::io::{self, Write};

use runlane_analysis::compare::{AFTER, BEFORE, Direction};
use serde_json::{Value, json};

use super::{Changes, Told, direction_name};
use crate::report::findings::markdown::{prose, write_block};
use crate::report::rows::ChangeRow;
use crate::report::table::Table;
use crate::report::text::write_wrapped;

/// So many are told in full.
const MAX_LEADING: usize = 3;

impl Changes {
    /// What got worse, or failing that what else changed.
    fn leading(&self) -> impl Iterator<Item = &Told> {
        let all = if self.regressions().is_empty() { self.significant() } else { self.regressions() };
        all.iter().filter(|told| !told.change.is_consequence).take(MAX_LEADING)
    }

    /// Labels with their texts.
    fn advice(&self, told: &Told) -> Vec<(String, String)> {
        let cause = told.cause.filter(|_| told.change.direction == Direction::Worse);
        let remedy = cause.map(|cause| ("Try".to_owned(), cause.advice().remedy.to_owned()));
        let example = |side: usize| {
            Some((format!("In {}", self.names[side]), told.examples[side].as_ref()?.in_words.clone()))
        };
        remedy.into_iter().chain([BEFORE, AFTER].into_iter().filter_map(example)).collect()
    }

    pub fn remarks(&self) -> impl Iterator<Item = String> {
        let rare = self.all.iter().filter(|told| told.change.is_worth_a_word()).take(MAX_LEADING);
        rare.map(|told| format!("Too rare to judge: {}", told.summary())).chain(self.notes.iter().cloned())
    }

    fn table(&self) -> String {
        Table::of(self.significant().iter().map(ChangeRow)).to_text()
    }

    pub fn write_text(&self, out: &mut dyn Write) -> io::Result<()> {
        write_wrapped(&format!("{}. {}.", self.heading(), self.verdict()), "", out)?;
        for (number, told) in (1..).zip(self.leading()) {
            writeln!(out, "\n{number}. {}: {}", direction_name(told.change.direction), told.subject)?;
            write_wrapped(&told.account, "   ", out)?;
            self.advice(told)
                .iter()
                .try_for_each(|(label, text)| write_wrapped(&format!("{label}: {text}"), "   ", out))?;
        }
        if self.significant().len() > 1 {
            write!(out, "\n{}", self.table())?;
        }
        if self.remarks().next().is_some() {
            writeln!(out)?;
        }
        self.remarks().try_for_each(|remark| write_wrapped(&remark, "", out))
    }

    /// `command` opens both in the viewer.
    pub fn write_markdown(&self, command: &str, out: &mut dyn Write) -> io::Result<()> {
        writeln!(out, "# {}\n\n{}.\n", prose(&self.heading()), self.verdict())?;
        for (number, told) in (1..).zip(self.leading()) {
            let title = format!("{}: {}", direction_name(told.change.direction), told.subject);
            writeln!(out, "## {number}. {}\n\n{}\n", prose(&title), prose(&told.account))?;
            self.advice(told)
                .iter()
                .try_for_each(|(label, text)| writeln!(out, "- **{}:** {}", prose(label), prose(text)))?;
            writeln!(out)?;
        }
        if self.significant().len() > 1 {
            writeln!(out, "## All significant changes\n")?;
            write_block(&self.table(), out)?;
        }
        self.remarks().try_for_each(|remark| writeln!(out, "{}\n", prose(&remark)))?;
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
