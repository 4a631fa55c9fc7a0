//! Draws the last two lines of the screen: a message or a prompt, then the legend and the key hints.
//!
//! A *finding* is a cause of slowness, with its victim, its culprit and its cost. A *hit* is a match of the text search.

use ratatui::buffer::Buffer;
use ratatui::layout::{Margin, Position, Rect};
use ratatui::style::{Style, Stylize};
use ratatui::text::Line;
use ratatui::widgets::{Clear, Paragraph, Widget, Wrap};
use runlane_trace::event::MAX_MARK_CHARS;
use unicode_width::UnicodeWidthChar;

use super::canvas::ScreenRow;
use crate::report::rows::HitRow;
use crate::report::text::{printable, shortened};
use crate::report::{explain, findings, units};
use crate::ui::layout::ScreenLayout;
use crate::ui::pane::{PaneContext, Selection};
use crate::ui::panels::Dock;
use crate::ui::shell::{Modal, Prompt, PromptPurpose, Shell, Status};
use crate::ui::theme;

/// A narrower screen has only the key hints on its last line.
const MIN_WIDTH_FOR_LEGEND: usize = 70;

/// A line of keys, each followed by what it does.
pub fn hints(keys: &[(&str, &str)]) -> Line<'static> {
    let spans = keys.iter().flat_map(|(key, action)| {
        ["  ".into(), (*key).to_owned().fg(theme::ACCENT).bold(), format!(" {action}").fg(theme::DIM)]
    });
    spans.skip(1).collect()
}

/// The hints among `keys` that work now: those whose keys the panel does not take for something else.
fn working<'a>(keys: &[(&'a str, &'a str)], dock: &Dock) -> Vec<(&'a str, &'a str)> {
    let taken = dock.panel().keys();
    let is_taken = |key: &str| taken.iter().any(|binding| binding.keys.split(' ').any(|own| own == key));
    keys.iter().copied().filter(|(hinted, _)| !hinted.split(' ').any(is_taken)).collect()
}

fn legend(has_sampled_states: bool) -> Line<'static> {
    let entries = [
        ('█', theme::RUNNING, "running"),
        ('▒', theme::READY, "ready"),
        (if has_sampled_states { theme::SAMPLED_WAIT } else { '─' }, theme::WAITING, "waiting"),
        (theme::UNKNOWN, theme::WAITING, "unknown"),
        ('×', theme::EXIT, "exit"),
    ];
    entries
        .into_iter()
        .flat_map(|(glyph, colour, name)| [glyph.to_string().fg(colour), format!(" {name}  ").fg(theme::DIM)])
        .collect()
}

/// The title of the finding with this rank, among those of the whole filter.
fn finding_title(PaneContext { timeline, pane, .. }: PaneContext, rank: usize) -> Option<String> {
    let answer = pane.findings.overall_answer()?;
    Some(findings::text::title(&answer.loaded(timeline), answer.explanation.findings.get(rank)?))
}

/// The first finding, and the key that goes there.
fn headline(context: PaneContext) -> Option<Line<'static>> {
    let so_far = if context.document.is_growing() { "So far, " } else { "" };
    let text = format!("{so_far}{}.  ", finding_title(context, 0)?).fg(theme::READY);
    Some([text].into_iter().chain(hints(&[("!", "shows it")])).collect())
}

/// The rank and the title of the finding that the cursor is at.
fn finding_at_cursor(context: PaneContext) -> Option<Line<'static>> {
    let (rank, _) = context.pane.tour.visited.filter(|&(_, cursor)| cursor == context.pane.cursor)?;
    let count = context.pane.findings.overall_answer()?.explanation.findings.len();
    let position = format!("{} of {count}  ", rank + 1).fg(theme::READY);
    Some(Line::from_iter([position, format!("{}  ", finding_title(context, rank)?).into()]))
}

/// The hit that the cursor is at: its rank, as in `3 of 21`, and its description within `width`.
fn hit_at_cursor(context: PaneContext, width: usize) -> Option<(String, String)> {
    let finder = &context.pane.finder;
    let activity = context.document.activity()?;
    let index = finder.visited?;
    if finder.visited_cursor != Some(context.pane.cursor) {
        return None;
    }
    let row = HitRow { activity, timeline: context.timeline, hit: finder.hits.get(index)? };
    let what = [row.hit.kind().to_owned(), printable(&row.what()), row.whose()]
        .into_iter()
        .filter(|part| !part.is_empty())
        .collect::<Vec<_>>()
        .join(" · ");
    Some((
        format!("{} of {}", units::count(index as u64 + 1), units::count(finder.hits.len() as u64)),
        shortened(&what, width),
    ))
}

/// How far a search has come, and which of its hits the cursor is at.
fn search_line(context: PaneContext, width: usize) -> Option<Line<'static>> {
    let finder = &context.pane.finder;
    let progress =
        finder.monitor().map(|monitor| format!("Searching events, {:.0}%.  ", monitor.fraction() * 100.0));
    let keys = match progress {
        Some(_) if finder.hits.is_empty() => hints(&[("Esc", "stop")]),
        Some(_) => hints(&[("n", "next"), ("Esc", "stop")]),
        None => hints(&[("n", "next"), ("N", "previous"), ("Esc", "end")]),
    };
    // 24 columns are kept for the hit's rank and the gaps.
    let position = hit_at_cursor(
        context,
        width.saturating_sub(keys.width() + progress.as_ref().map_or(0, String::len) + 24),
    );
    if position.is_none() && progress.is_none() {
        let is_waiting = finder.is_working() && finder.awaited.is_some();
        return is_waiting.then(|| "The search starts once the trace has loaded. Esc cancels it.".into());
    }
    let mut line = Line::default();
    if let Some((rank, what)) = position {
        line.push_span(format!("{rank}  ").fg(theme::LIT));
        line.push_span(format!("{what}  "));
    }
    if let Some(progress) = progress {
        line.push_span(progress.fg(theme::DIM));
    }
    line.extend(keys);
    Some(line)
}

/// What the status line shows when it has no message: work under way, or the keys that the user may want next.
fn advice(context: PaneContext, dock: &Dock, width: usize) -> Option<Line<'static>> {
    let pane = context.pane;
    let hints = |keys: &[(&str, &str)]| hints(&working(keys, dock));
    if pane.trail.search.is_some() || pane.tour.awaited.is_some() {
        return Some("Searching… Esc cancels.".into());
    }
    if let Some(line) = search_line(context, width) {
        return Some(line);
    }
    if context.document.stacks.is_fetching() {
        return Some("Fetching symbols… Esc stops.".into());
    }
    match pane.selection {
        Selection::None | Selection::Fixed(_) if let Some(paired) = &pane.paired => Some(hints(&[
            ("B", "changes"),
            ("\\", "other side"),
            ("A", "line up here"),
            ("U", if paired.is_tied { "untie" } else { "tie" }),
            ("r", "explain"),
        ])),
        Selection::None if context.document.options.is_live => {
            let keys = [
                ("End", "follow the recording"),
                ("m", "mark"),
                ("Q", "end it and explain"),
                ("!", "worst so far"),
            ];
            // A pane that follows the recording already needs no hint for End.
            Some(hints(if pane.is_following() { &keys[1..] } else { &keys[..] }))
        }
        Selection::Growing(_) => Some(hints(&[
            ("← →", "extend the selection"),
            ("v", "end it"),
            ("m", "mark it"),
            ("e", "export it"),
        ])),
        Selection::Fixed(_) => Some(hints(&[
            ("r", "explain the selection"),
            ("m", "mark it"),
            ("e", "export it"),
            ("f", "fit it"),
            ("Esc", "clear it"),
        ])),
        Selection::None if pane.shows_headline => headline(context),
        Selection::None => {
            let position = finding_at_cursor(context);
            let mut keys = Vec::new();
            if !pane.finder.text.is_empty() {
                keys.push(("n", "next match"));
            } else if finding_title(context, 0).is_some() {
                keys.push(("n", if position.is_some() { "next" } else { "next finding" }));
            }
            if context.timeline.has_wake_ups {
                keys.extend([("[", "waker"), ("]", "woken"), ("W", "chain")]);
            }
            keys.extend([("Backspace", "back"), ("0", "whole trace")]);
            let position = position.unwrap_or_default();
            while !keys.is_empty() && position.width() + hints(&keys).width() + 2 > width {
                keys.pop();
            }
            Some(position.into_iter().chain(hints(&keys)).collect())
        }
    }
}

/// Returns where the text cursor is, if a prompt is open.
pub fn draw(
    context: PaneContext,
    shell: &Shell,
    dock: &Dock,
    layout: &ScreenLayout,
    buffer: &mut Buffer,
) -> Option<Position> {
    if let Some(Modal::Prompt(prompt)) = &shell.modal {
        return draw_prompt(context, shell, prompt, layout, buffer);
    }
    let message = match &shell.status {
        Some(Status { text, is_error: true }) => printable(text).fg(theme::EXIT).bold().into(),
        Some(Status { text, is_error: false }) => printable(text).into(),
        None => advice(context, dock, layout.status.width.into()).unwrap_or_default(),
    };
    draw_message(message, layout.status, buffer);
    let keys = [
        ("←→", "scrub"),
        ("v", "select"),
        ("e", "export"),
        ("m", "mark"),
        ("/", "filter"),
        ("w s", "zoom"),
        ("?", "help"),
        ("q", "quit"),
    ];
    // Further hints go before the last two, help and quit.
    let mut keys = keys.to_vec();
    if context.document.stacks.is_expected() {
        keys.insert(keys.len() - 2, ("F", "flames"));
    }
    if context.pane.findings.answer().is_some_and(|answer| !answer.explanation.findings.is_empty()) {
        keys.insert(keys.len() - 2, ("D", "findings"));
    }
    if context.document.has_slices() {
        keys.insert(keys.len() - 2, ("T", "slices"));
    }
    if context.document.activity().is_some_and(|activity| !activity.is_empty()) {
        keys.insert(keys.len() - 2, ("*", "search"));
    }
    let keys = working(&keys, dock);
    let mut row = ScreenRow::of(layout.footer, 0, buffer);
    let end = if row.width() >= MIN_WIDTH_FOR_LEGEND {
        row.line(1, &legend(context.timeline.has_sampled_states))
    } else {
        0
    };
    // Hints are dropped from the left until the rest fit.
    for skipped in 0..keys.len() {
        if row.line_at_right(end, &hints(&keys[skipped..])) {
            break;
        }
    }
    None
}

/// Draws a message on `line`. A long one grows upwards, over the panel.
fn draw_message(message: Line, line: Rect, buffer: &mut Buffer) {
    const MAX_LINES: usize = 4;
    let needed = message.width();
    let room = usize::from(line.width.saturating_sub(2)).max(1);
    // Breaking between words leaves part of each line empty, so a fifth is added to the width needed.
    let lines = if needed <= room { 1 } else { (needed * 6 / 5).div_ceil(room).min(MAX_LINES) as u16 };
    let area = Rect { y: line.bottom().saturating_sub(lines), height: lines * line.height, ..line }
        .intersection(buffer.area);
    Clear.render(area, buffer);
    Paragraph::new(message).wrap(Wrap { trim: true }).render(area.inner(Margin::new(1, 0)), buffer);
}

/// Returns where the text cursor is, if it is on screen.
fn draw_prompt(
    PaneContext { document, timeline, pane }: PaneContext,
    shell: &Shell,
    prompt: &Prompt,
    layout: &ScreenLayout,
    buffer: &mut Buffer,
) -> Option<Position> {
    let typed = prompt.input.value();
    let count = format!("{} of {MAX_MARK_CHARS} characters", typed.chars().count());
    let (label, advice) = match &prompt.purpose {
        PromptPurpose::NewMark(new) => {
            let length = new.end.map(|end| format!(" {}", units::duration(end - new.time)));
            (format!("Mark{}{}", length.unwrap_or_default(), explain::mark_owner(timeline, new)), count)
        }
        PromptPurpose::ChangeMark { new, .. } => {
            (format!("Change mark {}{}", new.id.unwrap_or(0), explain::mark_owner(timeline, new)), count)
        }
        PromptPurpose::Filter(_) => {
            ("Filter".to_owned(), "a name, tid or pid; commas for several; !name excludes".to_owned())
        }
        PromptPurpose::Find(_, advice) => ("Find".to_owned(), (*advice).to_owned()),
        PromptPurpose::Search => {
            ("Search".to_owned(), "threads, slices, marks, counters, functions and events".to_owned())
        }
        PromptPurpose::Compare => {
            ("Compare marks".to_owned(), "the ids of two ranges, the earlier first".to_owned())
        }
        PromptPurpose::GoTo => ("Go to".to_owned(), "1.5s, 250ms, @8745.81 or an RFC 3339 time".to_owned()),
        PromptPurpose::Export(span) | PromptPurpose::Replace(span, _) => (
            format!(
                "Export {}{} to",
                units::duration(span.nanos()),
                if shell.exports_symbols { " with symbols" } else { "" }
            ),
            ".pftrace, .csv or .json converts it".to_owned(),
        ),
        PromptPurpose::SaveCopy => {
            ("Save a marked copy as".to_owned(), "later marks go there too".to_owned())
        }
    };
    let mut below = ScreenRow::of(layout.footer, 0, buffer);
    let end = match &shell.status {
        Some(status) => below.write(1, &printable(&status.text), Style::new().fg(theme::EXIT).bold()),
        None => below.write(1, &advice, Style::new().fg(theme::DIM)),
    };
    let tab_key = match &prompt.purpose {
        PromptPurpose::NewMark(new) | PromptPurpose::ChangeMark { new, .. } if new.thread.is_some() => {
            Some(("Tab", "no thread"))
        }
        PromptPurpose::NewMark(_) | PromptPurpose::ChangeMark { .. } => {
            pane.lanes.thread().map(|_| ("Tab", "this thread"))
        }
        PromptPurpose::Export(_) | PromptPurpose::Replace(..) => document
            .code()
            .map(|_| ("Tab", if shell.exports_symbols { "no symbols" } else { "with symbols" })),
        _ => None,
    };
    let keys: Vec<(&str, &str)> = tab_key.into_iter().chain([("Enter", "done"), ("Esc", "cancel")]).collect();
    below.line_at_right(end, &hints(&keys));

    let mut row = ScreenRow::of(layout.status, 0, buffer);
    let start = row.write(0, &format!(" {label} "), Style::new().fg(theme::ACCENT).reversed().bold()) + 1;
    let split = typed.char_indices().nth(prompt.input.cursor()).map_or(typed.len(), |(offset, _)| offset);
    // Shows as much of the text before the cursor as leaves the cursor on screen.
    let mut room = row.width().saturating_sub(start + 2);
    let before = printable(&typed[..split]);
    let mut shown_from = before.len();
    for (offset, c) in before.char_indices().rev() {
        let Some(remaining) = room.checked_sub(c.width().unwrap_or(0)) else { break };
        room = remaining;
        shown_from = offset;
    }
    let cursor = row.write(start, &before[shown_from..], Style::new());
    row.write(cursor, &printable(&typed[split..]), Style::new());
    (cursor < row.width()).then(|| Position::new(cursor as u16, layout.status.y))
}
