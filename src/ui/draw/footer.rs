//! The last two lines: a message or a prompt, then the legend and key hints.

use ratatui::buffer::Buffer;
use ratatui::layout::{Position, Rect};
use ratatui::style::{Style, Stylize};
use ratatui::text::Line;
use ratatui::widgets::{Clear, Paragraph, Widget, Wrap};
use unicode_width::{UnicodeWidthChar, UnicodeWidthStr};

use super::canvas::Strip;
use super::layout::Layout;
use crate::event::MAX_MARK_CHARS;
use crate::report::text::printable;
use crate::report::{explain, units};
use crate::timeline::Timeline;
use crate::ui::theme;
use crate::ui::viewer::{Prompt, Purpose, Selection, Status, Viewer};

pub fn hints(keys: &[(&str, &str)]) -> Line<'static> {
    let spans = keys.iter().flat_map(|(key, action)| {
        ["  ".into(), (*key).to_owned().fg(theme::ACCENT).bold(), format!(" {action}").fg(theme::DIM)]
    });
    spans.skip(1).collect()
}

fn legend() -> Line<'static> {
    let entries = [
        ('█', theme::RUNNING, "running"),
        ('▒', theme::READY, "ready"),
        ('─', theme::WAITING, "waiting"),
        (theme::UNKNOWN, theme::WAITING, "unknown"),
        ('×', theme::EXIT, "exit"),
    ];
    entries
        .into_iter()
        .flat_map(|(glyph, colour, name)| [glyph.to_string().fg(colour), format!(" {name}  ").fg(theme::DIM)])
        .collect()
}

/// The longest delay on a busy CPU, and the key that goes there.
fn headline(viewer: &Viewer, timeline: &Timeline, width: usize) -> Option<Line<'static>> {
    let (delay, contention) = viewer.answers.worst.answer()?.as_ref()?;
    let (thread, length) = (explain::thread(timeline, delay.thread), units::duration(delay.nanos(timeline)));
    let rival = contention
        .ran_instead
        .first()
        .map_or("another thread".to_owned(), |rival| explain::thread(timeline, rival.thread));
    let long = format!(
        "Longest delay on a busy CPU: {thread} was ready for {length} while {rival} had CPU {}.",
        contention.cpu
    );
    let short = format!("{thread} was ready for {length} while {rival} had CPU {}.", contention.cpu);
    let key = hints(&[("Press !", "to see it.")]);
    let text = if long.width() + key.width() + 3 <= width { long } else { short };
    Some(Line::from_iter(
        [
            crate::report::text::shortened(&text, width.saturating_sub(key.width() + 3)).fg(theme::READY),
            " ".into(),
        ]
        .into_iter()
        .chain(key),
    ))
}

pub fn draw(viewer: &Viewer, timeline: &Timeline, layout: &Layout, buffer: &mut Buffer) -> Option<Position> {
    if let Some(prompt) = &viewer.prompt {
        return draw_prompt(viewer, timeline, prompt, layout, buffer);
    }
    let mut row = Strip::of(layout.status, 0, buffer);
    let advice = match viewer.selection {
        _ if viewer.errand.is_some() => Some("Searching… Esc cancels.".into()),
        Selection::Growing(_) => Some(hints(&[
            ("← →", "extend the selection"),
            ("v", "end it"),
            ("m", "mark it"),
            ("e", "export it"),
        ])),
        Selection::Fixed(_) => Some(hints(&[
            ("m", "mark the selection"),
            ("e", "export it"),
            ("f", "fit it"),
            ("Esc", "clear it"),
        ])),
        Selection::None if viewer.history.is_empty() => headline(viewer, timeline, row.width()),
        Selection::None => Some(hints(&[
            ("[", "waker"),
            ("]", "woken"),
            ("W", "whole chain"),
            ("Backspace", "back"),
            ("0", "whole trace"),
        ])),
    };
    row.line(1, &advice.unwrap_or_default());
    if let Some(status) = &viewer.status {
        draw_status(status, layout.status, buffer);
    }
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
    let mut row = Strip::of(layout.footer, 0, buffer);
    let end = if row.width() >= 70 { row.line(1, &legend()) } else { 0 };
    (0..keys.len()).any(|skipped| row.line_at_right(end, &hints(&keys[skipped..])));
    None
}

/// A long message grows upwards, over the panel.
fn draw_status(status: &Status, line: Rect, buffer: &mut Buffer) {
    let (text, width) = (printable(&status.text), usize::from(line.width.saturating_sub(2)).max(1));
    let lines = if text.width() <= width { 1 } else { (text.width() * 6 / 5).div_ceil(width).min(4) as u16 };
    let area = Rect { y: line.bottom().saturating_sub(lines), height: lines * line.height, ..line }
        .intersection(buffer.area);
    Clear.render(area, buffer);
    let style = if status.is_error { Style::new().fg(theme::EXIT).bold() } else { Style::new() };
    Paragraph::new(text)
        .style(style)
        .wrap(Wrap { trim: false })
        .render(area.inner(ratatui::layout::Margin::new(1, 0)), buffer);
}

fn draw_prompt(
    viewer: &Viewer,
    timeline: &Timeline,
    prompt: &Prompt,
    layout: &Layout,
    buffer: &mut Buffer,
) -> Option<Position> {
    let typed = prompt.input.value();
    let count = format!("{} of {MAX_MARK_CHARS} characters", typed.chars().count());
    let (label, advice) = match &prompt.purpose {
        Purpose::NewMark(new) => {
            let length = new.end.map(|end| format!(" {}", units::duration(end - new.time)));
            (format!("Mark{}{}", length.unwrap_or_default(), explain::mark_owner(timeline, new)), count)
        }
        Purpose::ChangeMark { new, .. } => {
            (format!("Change mark {}{}", new.id.unwrap_or(0), explain::mark_owner(timeline, new)), count)
        }
        Purpose::Filter(_) => ("Filter".to_owned(), "a name, tid or pid; commas for several".to_owned()),
        Purpose::GoTo => ("Go to".to_owned(), "1.5s, 250ms, @8745.81 or an RFC 3339 time".to_owned()),
        Purpose::Export(span) | Purpose::Replace(span, _) => (
            format!("Export {} to", units::duration(span.nanos())),
            ".pftrace, .csv or .json converts it".to_owned(),
        ),
        Purpose::SaveCopy => ("Save a marked copy as".to_owned(), "later marks go there too".to_owned()),
    };
    let mut below = Strip::of(layout.footer, 0, buffer);
    let end = match &viewer.status {
        Some(status) => below.write(1, &printable(&status.text), Style::new().fg(theme::EXIT).bold()),
        None => below.write(1, &advice, Style::new().fg(theme::DIM)),
    };
    let thread_key = match &prompt.purpose {
        Purpose::NewMark(new) | Purpose::ChangeMark { new, .. } if new.thread.is_some() => {
            Some(("Tab", "no thread"))
        }
        Purpose::NewMark(_) | Purpose::ChangeMark { .. } => {
            viewer.lanes.thread().map(|_| ("Tab", "this thread"))
        }
        _ => None,
    };
    let keys: Vec<(&str, &str)> =
        thread_key.into_iter().chain([("Enter", "done"), ("Esc", "cancel")]).collect();
    below.line_at_right(end, &hints(&keys));

    let mut row = Strip::of(layout.status, 0, buffer);
    let start = row.write(0, &format!(" {label} "), Style::new().fg(theme::ACCENT).reversed().bold()) + 1;
    let split = typed.char_indices().nth(prompt.input.cursor()).map_or(typed.len(), |(at, _)| at);
    // As much of what precedes the text cursor as leaves it on screen.
    let mut room = row.width().saturating_sub(start + 2);
    let before = printable(&typed[..split]);
    let fits =
        |(_, c): &(usize, char)| room.checked_sub(c.width().unwrap_or(0)).map(|left| room = left).is_some();
    let shown_from = before.char_indices().rev().take_while(fits).last().map_or(before.len(), |(at, _)| at);
    let cursor = row.write(start, &before[shown_from..], Style::new());
    row.write(cursor, &printable(&typed[split..]), Style::new());
    (cursor < row.width()).then(|| Position::new(cursor as u16, layout.status.y))
}
