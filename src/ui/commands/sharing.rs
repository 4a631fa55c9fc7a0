//! Commands that get results out of the viewer: exporting a range, and copying the panel as text.
//!
//! An export writes a *cut*: a time range as a trace of its own. The document's `book` holds the user's marks, which
//! are comments on an instant or a range.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use runlane_analysis::filter::Filter;
use runlane_trace::base::error::{Error, ErrorKind};
use runlane_trace::event::{Span, Time};

use super::CommandContext;
use crate::export::{CutSymbols, Export, ExportTarget};
use crate::report::rows::MarkRow;
use crate::report::table::Table;
use crate::report::text::{json_text, printable, shell_path, shell_word};
use crate::report::units;
use crate::ui::document::Document;
use crate::ui::jobs::Job;
use crate::ui::shell::{PromptPurpose, TerminalRequest};

/// A name such as `trace-cut.pftrace` that no file in the current folder has. A copy keeps its archive's extension.
pub fn suggested_name(document: &Document, suffix: &str, is_copy: bool) -> String {
    let Some(trace) = &document.trace else { return String::new() };
    let name = match trace.path().file_name() {
        Some(name) if trace.file.is_some() => name.to_string_lossy(),
        _ => "trace".into(),
    };
    let (stem, extensions) = name.split_once('.').filter(|(stem, _)| !stem.is_empty()).unwrap_or((&name, ""));
    let native = if trace.metadata().is_html { "html" } else { trace.content.format.extension };
    let extension = if is_copy && !extensions.is_empty() { extensions } else { native };
    let candidate = |number: u32| {
        format!("{stem}-{suffix}{}.{extension}", if number > 1 { number.to_string() } else { String::new() })
    };
    (1..1000).map(candidate).find(|name| !Path::new(name).exists()).unwrap_or_default()
}

pub fn start_export(cx: &mut CommandContext) {
    if cx.document.options.is_live {
        cx.shell.say("An export waits until the recording has ended. Q ends it.");
    } else if cx.document.is_growing() {
        cx.shell.say("An export waits until the trace has loaded.");
    } else if cx.document.export.is_some() {
        cx.shell.say("An export is under way. Esc cancels it.");
    } else {
        let span = cx.pane.selected_range().unwrap_or(cx.pane.view.span());
        let is_copy = false;
        cx.shell.open_prompt(PromptPurpose::Export(span), &suggested_name(cx.document, "cut", is_copy));
    }
}

/// Starts to write `span` to `path` in the background. An error is a message for the prompt.
pub fn export(cx: &mut CommandContext, span: Span, path: PathBuf, may_replace: bool) -> Result<(), String> {
    let Some(trace) = cx.document.trace.clone() else { return Ok(()) };
    let target = ExportTarget::new(&path, None, may_replace).map_err(|error| error.kind.to_string())?;
    if !target.is_file() {
        return Err("the viewer exports only to a file; type its name".to_owned());
    }
    let with_symbols = cx.shell.exports_symbols;
    let marked = cx.document.book.file.as_ref().map(|file| file.path.as_path());
    target.check(&trace, marked).map_err(|error| error.kind.to_string())?;
    let marks = cx.document.book.marks.clone();
    let symbolizer = Arc::clone(&cx.document.stacks.symbolizer);
    cx.document.export = Some(cx.document.reader.spawn(move |timeline, monitor| {
        let symbols = CutSymbols { symbolizer: &symbolizer, are_stored: with_symbols };
        let export = Export {
            trace: &trace,
            timeline,
            marks: &marks,
            span,
            filter: &Filter::default(),
            symbols,
            monitor,
        };
        export.write(&target).map(|notes| (path, notes))
    }));
    Ok(())
}

/// Reports an export that has ended.
pub fn collect_export(cx: &mut CommandContext) {
    let Some(result) = Job::finish(&mut cx.document.export, Duration::ZERO) else { return };
    match result {
        Ok((path, notes)) => cx.shell.say(
            format!("Exported to {}. {}", path.display(), notes.first().map_or("", String::as_str))
                .trim_end(),
        ),
        Err(Error { kind: ErrorKind::Stopped, .. }) => cx.shell.say("The export was cancelled."),
        Err(error) => cx.shell.say_error(error.to_string()),
    }
}

/// The command line that opens the trace again at this view.
fn reopening_command(cx: &CommandContext) -> String {
    let resolution_nanos = 1;
    let time =
        |time: Time| format!("{}s", units::seconds(cx.timeline.clock.since_zero(time), resolution_nanos));
    let Document { options, book, trace, .. } = &*cx.document;
    let mut path = book.file.as_ref().map_or(&options.path, |file| &file.path);
    // A trace that came through a pipe can be opened again only by the name that the user gave.
    if trace.as_ref().is_some_and(|trace| trace.file.is_none() && path == trace.path()) {
        path = &options.path;
    }
    let mut command =
        format!("runlane {}", if options.is_demo { "demo".to_owned() } else { shell_path(path) });
    if !cx.pane.view.is_whole() {
        command +=
            &format!(" --from={} --to={}", time(cx.pane.view.span().from), time(cx.pane.view.span().to));
    }
    command += &format!(" --at={}", time(cx.pane.cursor));
    if let Some(thread) = cx.pane.lanes.thread() {
        command += &format!(" --tid={}", cx.timeline.thread(thread).tid);
    }
    let filter = &cx.pane.lanes.arrangement.filter_text;
    if !filter.is_empty() {
        command += &format!(" --filter={}", shell_word(filter));
    }
    command + &crate::report::symbols::flags(&options.symbols)
}

pub fn copy(cx: &mut CommandContext) {
    let text = cx.dock.panel().text(cx.pane_context());
    cx.shell.requests.push(TerminalRequest::Copy(format!("{text}\n{}\n", reopening_command(cx))));
    cx.shell.say("Copied, with the command that reopens this view. The terminal must allow OSC 52.");
}

/// What the user is told on leaving, about changes of marks that were not saved.
pub fn unsaved_mark_warnings(document: &Document) -> Vec<String> {
    let clock = document.reader.timeline.read().clock;
    let mut warnings = Vec::new();
    for mark in document.book.unsaved_removals() {
        let id = mark.id.unwrap_or(0);
        let at = units::instant(clock.since_zero(mark.time));
        let text = printable(&mark.text);
        warnings.push(format!("mark {id} is still in the file, which could not be changed; at {at}: {text}"));
    }
    let rows: Vec<_> = document.book.unsaved_marks().map(|mark| MarkRow::new(clock, mark)).collect();
    if !rows.is_empty() {
        let is_pretty = false;
        let marks = json_text(&Table::of(rows).to_json(), is_pretty);
        warnings.push(format!(
            "these marks were not saved; `runlane mark import` adds them to a copy of the trace:\n{marks}"
        ));
    }
    warnings
}
