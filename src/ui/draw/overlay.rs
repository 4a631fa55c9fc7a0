//! The help and the facts about the trace, in a box over the lanes.

use ratatui::buffer::Buffer;
use ratatui::layout::Rect;
use ratatui::style::{Style, Styled, Stylize};
use ratatui::text::Line;
use ratatui::widgets::{Block, BorderType, Clear, Padding, Paragraph, Widget};
use unicode_width::UnicodeWidthStr;

use crate::report::info;
use crate::report::text::padded;
use crate::timeline::Timeline;
use crate::ui::keys::KEY_MAP;
use crate::ui::theme::{self, Theme};
use crate::ui::viewer::{Overlay, Viewer};

const KEYS_WIDTH: usize = 20;
const COLUMN_WIDTH: usize = 52;

fn entry(keys: ratatui::text::Span<'static>, meaning: &str) -> Line<'static> {
    let keys = padded(&keys.content, KEYS_WIDTH, false).set_style(keys.style);
    Line::from(vec![keys, padded(meaning, COLUMN_WIDTH - KEYS_WIDTH, false).into()])
}

fn help(theme: Theme, width: usize) -> Vec<Line<'static>> {
    let heading = |title: &str| Line::from(padded(title, COLUMN_WIDTH, false).bold());
    let blank = || heading("");
    let keys = |(title, bindings): &(&str, &[crate::ui::keys::Binding])| {
        let entries = bindings
            .iter()
            .map(|binding| entry(binding.names().collect::<Vec<_>>().join(" ").fg(theme::ACCENT), binding.1));
        [heading(title)].into_iter().chain(entries).chain([blank()]).collect::<Vec<Line>>()
    };
    let stalled: String = "▁▃▅".chars().map(|bar| theme.stalled_bar(bar)).collect();
    let reading = [
        heading("Read a lane"),
        entry("▁▃▅█".fg(theme::RUNNING), "share of the cell spent running"),
        entry(stalled.fg(theme::READY), "the same, with a long delay too"),
        entry("▒▒ ░".fg(theme::READY), "ready: waiting for a CPU"),
        entry("──".fg(theme::WAITING), "waiting to be woken"),
        entry("══".fg(theme::BLOCKED), "uninterruptible, often on I/O"),
        entry("∙∙".fg(theme::WAITING), "unknown: the trace cannot tell"),
        entry("× 3".fg(theme::EXIT), "an exit; three in one cell"),
        entry("click, drag, wheel".fg(theme::ACCENT), "cursor, select, zoom"),
    ];
    let mut left: Vec<Line> = KEY_MAP[..2].iter().flat_map(keys).chain(reading).collect();
    let right: Vec<Line> = KEY_MAP[2..].iter().flat_map(keys).collect();
    if width < 2 * COLUMN_WIDTH {
        return left.into_iter().chain([blank()]).chain(right).collect();
    }
    left.iter_mut().zip(right).for_each(|(left, right)| left.extend(right));
    left
}

fn facts(viewer: &Viewer, timeline: &Timeline, width: usize) -> Vec<Line<'static>> {
    const LABEL_WIDTH: usize = 11;
    let Some(trace) = viewer.trace.as_ref().filter(|_| !viewer.is_loading()) else {
        return vec!["The trace is still loading.".into()];
    };
    let mut lines = Vec::new();
    for (label, value) in info::facts(trace, timeline, viewer.book.marks.len()) {
        let mut line = Line::from(padded(label, LABEL_WIDTH, false).fg(if label == "problem" {
            theme::READY
        } else {
            theme::DIM
        }));
        for word in value.split(' ') {
            if line.width() + word.width() >= width.min(100) && line.width() > LABEL_WIDTH {
                lines.push(std::mem::replace(&mut line, " ".repeat(LABEL_WIDTH).into()));
            }
            line.push_span(format!("{word} "));
        }
        lines.push(line);
    }
    lines
}

/// Returns `scroll`, limited to what there is to scroll.
pub fn draw(viewer: &Viewer, timeline: &Timeline, kind: Overlay, scroll: u16, buffer: &mut Buffer) -> u16 {
    let (screen, room) = (buffer.area, usize::from(buffer.area.width).saturating_sub(4));
    let (title, lines) = match kind {
        Overlay::Help => (" Keys ", help(viewer.options.theme, room)),
        Overlay::Info => (" About this trace ", facts(viewer, timeline, room)),
    };
    let width = (lines.iter().map(Line::width).max().unwrap_or(0) as u16 + 4).min(screen.width);
    let height = (lines.len() as u16 + 2).min(screen.height);
    let area = Rect::new((screen.width - width) / 2, (screen.height - height) / 2, width, height);
    let hidden = (lines.len() as u16 + 2) - height;
    let hint = if hidden > 0 { " ↑ ↓ scroll, any other key closes " } else { " any key closes " };
    let frame =
        Block::bordered().border_type(BorderType::Rounded).border_style(Style::new().fg(theme::ACCENT));
    Clear.render(area, buffer);
    let block = frame
        .title(title.bold())
        .title_bottom(Line::from(hint).right_aligned())
        .padding(Padding::horizontal(1));
    Paragraph::new(lines).block(block).scroll((scroll.min(hidden), 0)).render(area, buffer);
    scroll.min(hidden)
}
