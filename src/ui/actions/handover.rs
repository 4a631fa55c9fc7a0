//! Handing findings on: an export of a range, or the panel as text.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use crate::analysis::filter::Filter;
use crate::base::error::{Error, ErrorKind};
use crate::event::{Span, Time};
use crate::export::{Export, Target};
use crate::report::rows::MarkRow;
use crate::report::table::{Table, aligned};
use crate::report::text::{json_text, printable, shell_word};
use crate::report::units;
use crate::timeline::Timeline;
use crate::ui::jobs::Job;
use crate::ui::viewer::{Errand, Purpose, Request, Viewer};

/// Terminals limit what they put on the clipboard.
const MAX_COPIED_ROWS: usize = 100;

impl Viewer {
    /// A name in the current folder that no file has. A copy keeps its archive's extension.
    pub(super) fn suggested_name(&self, suffix: &str, is_copy: bool) -> String {
        let Some(trace) = &self.trace else { return String::new() };
        let name = trace
            .path()
            .file_name()
            .filter(|_| trace.file.is_some())
            .map_or("trace".into(), |name| name.to_string_lossy());
        let (stem, extensions) =
            name.split_once('.').filter(|(stem, _)| !stem.is_empty()).unwrap_or((&name, ""));
        let extension =
            if is_copy && !extensions.is_empty() { extensions } else { trace.content.format.extension };
        let candidate = |number: u32| {
            format!(
                "{stem}-{suffix}{}.{extension}",
                if number > 1 { number.to_string() } else { String::new() }
            )
        };
        (1..1000).map(candidate).find(|name| !Path::new(name).exists()).unwrap_or_default()
    }

    pub(super) fn start_export(&mut self) {
        match () {
            () if self.is_loading() => self.say("An export waits until the trace has loaded."),
            () if self.export.is_some() => self.say("An export is under way. Esc cancels it."),
            () => {
                let span = self.selected().filter(|span| span.nanos() > 0).unwrap_or(self.view.span());
                self.ask(Purpose::Export(span), &self.suggested_name("cut", false));
            }
        }
    }

    pub(super) fn export(&mut self, span: Span, path: PathBuf, may_replace: bool) -> Result<(), String> {
        let Some(trace) = self.trace.clone() else { return Ok(()) };
        let target = Target::new(&path, None, may_replace).map_err(|error| error.kind.to_string())?;
        if !target.is_file() {
            return Err("the viewer exports only to a file; type its name".to_owned());
        }
        let marked = self.book.file.as_ref().map(|file| file.path.as_path());
        target.check(&trace, marked).map_err(|error| error.kind.to_string())?;
        let (timeline, marks) = (Arc::clone(&self.timeline), self.book.marks.clone());
        self.export = Some(Job::spawn(&self.wake, move |monitor| {
            let (timeline, filter) = (&timeline.read(), &Filter::default());
            let export = Export { trace: &trace, timeline, marks: &marks, span, filter, monitor };
            Errand::Exported(export.write(&target).map(|()| path))
        }));
        Ok(())
    }

    pub(super) fn finish_export(&mut self, result: Result<PathBuf, Error>) {
        match result {
            Ok(path) => self.say(format!("Exported to {}.", path.display())),
            Err(Error { kind: ErrorKind::Stopped, .. }) => self.say("The export was cancelled."),
            Err(error) => self.complain(error.to_string()),
        }
    }

    fn reopening_command(&self, timeline: &Timeline) -> String {
        let time = |time: Time| format!("{}s", units::seconds(timeline.clock.since_zero(time), 1));
        let path = self.book.file.as_ref().map_or(&self.options.path, |file| &file.path);
        let path = if self.trace.as_ref().is_some_and(|trace| trace.file.is_none() && path == trace.path()) {
            &self.options.path
        } else {
            path
        };
        let mut command = format!(
            "runlane {}",
            if self.options.is_demo { "demo".to_owned() } else { shell_word(&path.to_string_lossy()) }
        );
        if !self.view.is_whole() {
            command += &format!(" --from={} --to={}", time(self.view.span().from), time(self.view.span().to));
        }
        command += &format!(" --at={}", time(self.cursor));
        command.extend(self.lanes.thread().map(|thread| format!(" --tid={}", timeline.thread(thread).tid)));
        command.extend(
            (!self.lanes.filter_text.is_empty())
                .then(|| format!(" --filter={}", shell_word(&self.lanes.filter_text))),
        );
        command
    }

    pub(super) fn copy(&mut self, timeline: &Timeline) {
        let text = match self.list(timeline) {
            Some(list) => {
                let rows = (0..list.len().min(MAX_COPIED_ROWS)).map(|row| list.row(row));
                let table: String =
                    aligned(list.columns.clone(), || rows.clone()).map(|line| line + "\n").collect();
                format!(
                    "{}\n{}{}",
                    list.heading,
                    table,
                    list.footing.map(|footing| footing + "\n").unwrap_or_default()
                )
            }
            None => self.details(timeline).iter().map(|line| format!("{line}\n")).collect(),
        };
        self.requests.push(Request::Copy(format!("{text}\n{}\n", self.reopening_command(timeline))));
        self.say("Copied, with the command that reopens this view. The terminal must allow OSC 52.");
    }

    /// What the user is told on leaving, about changes that the file did not take.
    pub fn parting_words(&self) -> Vec<String> {
        let clock = self.timeline.read().clock;
        let mut words = Vec::new();
        for mark in self.book.unsaved_removals() {
            let (id, at) = (mark.id.unwrap_or(0), units::instant(clock.since_zero(mark.time)));
            let text = printable(&mark.text);
            words
                .push(format!("mark {id} is still in the file, which could not be changed; at {at}: {text}"));
        }
        let rows: Vec<_> = self.book.unsaved_marks().map(|mark| MarkRow::new(clock, mark)).collect();
        if !rows.is_empty() {
            let marks = json_text(&Table::of(rows).to_json(), false);
            words.push(format!(
                "these marks were not saved; `runlane mark import` adds them to a copy of the trace:\n{marks}"
            ));
        }
        words
    }
}
