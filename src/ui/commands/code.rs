//! Commands about code: the flame graph, stepping through a function's occurrences, source files, and symbols.
//!
//! *Code* here is the traced program's: its stacks and their function names. The *places* of a highlighted function are
//! the threads and times at which it occurs.

use std::path::{Path, PathBuf};

use runlane_analysis::code::Weighing;
use runlane_model::tracks::Owner;
use runlane_symbols::files;
use runlane_trace::event::ThreadIndex;
use runlane_trace::os::clock;
use runlane_trace::stacks::{FrameId, Symbol};

use super::CommandContext;
use crate::report::code::missing;
use crate::report::text::printable;
use crate::report::{explain, units};
use crate::ui::keys::Direction;
use crate::ui::panels;
use crate::ui::shell::{OverlayPage, SourceFile, TerminalRequest};

/// The source overlay has this many lines on each side of the one that it points at.
const LINES_AROUND: u32 = 200;
/// Longer lines of source are truncated.
const MAX_LINE_CHARS: usize = 500;

pub fn toggle_stacks(cx: &mut CommandContext) {
    if cx.dock.panel().title() == panels::STACKS {
        cx.dock.close();
    } else if cx.document.stacks.is_expected() {
        cx.dock.show(panels::STACKS);
    } else {
        let advice = without_stacks(cx);
        cx.shell.say(advice);
    }
}

/// The message that says why there are no stacks.
fn without_stacks(cx: &CommandContext) -> String {
    match (&cx.document.stacks.failure, &cx.document.trace) {
        (Some(failure), _) => format!("The stacks were not read: {failure}"),
        (_, Some(_)) if !cx.document.is_growing() => missing(Weighing::Cpu, cx.timeline.is_windows()),
        _ => "Stacks are read once the trace has loaded.".to_owned(),
    }
}

/// Highlights the code that the panel has chosen. If the user has asked for its next or previous occurrence, goes there
/// once the occurrences have been found.
pub fn follow_panel(cx: &mut CommandContext) {
    let highlighted = cx.dock.panel().highlighted_code(cx.pane_context());
    let highlight = &mut cx.pane.highlight;
    highlight.follow(highlighted, cx.document);
    if highlight.highlighted.is_none() && highlight.awaited.is_some() {
        highlight.awaited = None;
        cx.shell.say("Choose a function first.");
    }
    let highlight = &cx.pane.highlight;
    let (Some(direction), Some(places), Some(highlighted)) =
        (highlight.awaited, highlight.places(), &highlight.highlighted)
    else {
        return;
    };
    let here = (cx.pane.cursor, cx.pane.lanes.thread().unwrap_or(ThreadIndex(0)));
    let whole = cx.pane.view.whole;
    // The step wraps round at either end of the trace.
    let found = match direction {
        Direction::Next => {
            places.after(here).or_else(|| places.after((whole.from.shifted(-1), ThreadIndex(0))))
        }
        Direction::Previous => places.before(here).or_else(|| places.before((whole.to + 1, ThreadIndex(0)))),
    };
    let message = found.map(|(span, thread)| {
        let rank = places.rank((span.from, thread)) + 1;
        let count = units::count(places.count() as u64);
        let length =
            if span.nanos() > 0 { format!(" for {}", units::duration(span.nanos())) } else { String::new() };
        format!(
            "{rank} of {count}: {} in {}{length}.",
            highlighted.name,
            explain::thread(cx.timeline, thread)
        )
    });
    cx.pane.highlight.awaited = None;
    cx.shell.say(message.unwrap_or_else(|| "It is in no thread's lane.".to_owned()));
    if let Some((span, thread)) = found {
        cx.dock.fills_screen = false;
        cx.pane.remember_position();
        cx.pane.lanes.show(Owner::Thread(thread), cx.timeline);
        cx.pane.move_cursor(span.from);
    }
}

/// The local path, the line and the function of the frame that the panel has chosen.
fn locate(cx: &CommandContext) -> Result<(PathBuf, u32, String), String> {
    if !cx.document.stacks.is_expected() {
        return Err(without_stacks(cx));
    }
    let Symbol { function, file, line } =
        cx.dock.panel().symbol(cx.pane_context()).ok_or("There is no named function here.")?;
    let function = printable(&function);
    let (Some(file), Some(line)) = (file, line) else {
        return Err(format!("No source line is known for {function}; that takes its debug information."));
    };
    // A class knows only its package and its file's name, which Maven and Gradle keep in these folders.
    let own_folders = [".", "src/main/java", "src/test/java", "src/main/kotlin", "src"].map(Path::new);
    let folders = cx.document.options.symbols.folders.iter().map(PathBuf::as_path).chain(own_folders);
    let mut candidates = files::as_local(&file)
        .into_iter()
        .chain(folders.flat_map(|folder| files::copies_under(folder, &file)));
    // The path is made absolute, since an editor would take a name that starts with a dash or a plus for an option.
    let found = candidates
        .find(|candidate| files::open(candidate, u64::MAX).is_ok())
        .and_then(|candidate| std::path::absolute(candidate).ok());
    let path = found.ok_or(format!(
        "{function} is at {file}:{line}, which is not here. Start in its folder, or name that with --symbols."
    ))?;
    Ok((path, line, function))
}

pub fn fetch_symbols(cx: &mut CommandContext) {
    let sources = &mut cx.document.options.symbols;
    sources.enable_remote();
    if !sources.has_servers() {
        cx.shell.say(
            "No symbol server is set. Set DEBUGINFOD_URLS or _NT_SYMBOL_PATH, and open the trace again.",
        );
        return;
    }
    if let Err(reason) = sources.check() {
        cx.shell.say(reason);
        return;
    }
    cx.document.read_stacks_again();
}

/// Whether a source file was written after the build, or after the recording.
fn is_newer_than_the_code(cx: &CommandContext, source: &Path) -> bool {
    let stacks = &cx.document.stacks;
    let build_time = || {
        let code = &stacks.loaded.as_ref()?.code;
        let symbol = cx.dock.panel().symbol(cx.pane_context())?;
        let table = &code.stacks.table;
        let mut frames = (0..table.frames().len() as u32).map(FrameId);
        let frame =
            frames.find(|&frame| code.names.of(frame).is_some_and(|symbols| symbols.contains(&symbol)))?;
        stacks.symbolizer.build_time(table.module_of(frame)?)
    };
    let recorded =
        cx.timeline.clock.wall_offset.map(|offset| cx.timeline.span.to.nanos().wrapping_add_signed(offset));
    let written = source.metadata().ok().and_then(|about| clock::nanos_of(about.modified()));
    [build_time(), recorded].into_iter().flatten().any(|time| written > Some(time))
}

pub fn show_source(cx: &mut CommandContext) -> Result<(), String> {
    let (path, line, function) = locate(cx)?;
    let text = files::read_text(&path).map_err(|_| format!("{} cannot be read.", path.display()))?;
    let near = (1..)
        .zip(text.lines())
        .skip(line.saturating_sub(LINES_AROUND) as usize)
        .take(2 * LINES_AROUND as usize);
    let lines: Vec<(u32, String)> =
        near.map(|(number, text)| (number, text.chars().take(MAX_LINE_CHARS).collect())).collect();
    let index = lines.iter().position(|&(number, _)| number == line);
    let index =
        index.ok_or(format!("{} has no line {line}, so it has changed since the build.", path.display()))?;
    let first_shown = index.saturating_sub(cx.pane.lanes.screen_height / 3);
    let may_have_changed = is_newer_than_the_code(cx, &path);
    cx.shell.show_from(
        OverlayPage::Source(SourceFile { path, function, line, lines, may_have_changed }),
        first_shown,
    );
    Ok(())
}

pub fn edit(cx: &mut CommandContext) -> Result<(), String> {
    let (path, line, _) = locate(cx)?;
    cx.shell.requests.push(TerminalRequest::Edit(path, line));
    Ok(())
}
