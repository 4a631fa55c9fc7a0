//! The tabs, and the panel under them.

use ratatui::buffer::Buffer;
use ratatui::layout::{Margin, Rect};
use ratatui::style::{Style, Stylize};
use ratatui::text::Line;
use ratatui::widgets::{Paragraph, Widget, Wrap};

use super::canvas::Strip;
use super::footer::hints;
use super::layout::Layout;
use crate::report::table::{Heading, Kind};
use crate::report::text::padded;
use crate::timeline::Timeline;
use crate::ui::panels::List;
use crate::ui::theme;
use crate::ui::viewer::{Panel, Viewer};

const GAP: usize = 2;

pub fn draw(viewer: &Viewer, timeline: &Timeline, layout: &Layout, buffer: &mut Buffer) {
    let mut tabs = Strip::of(layout.tabs, 0, buffer);
    (0..tabs.width()).for_each(|column| tabs.put(column, '─', Style::new().fg(theme::WAITING)));
    let mut end = 0;
    for (panel, columns) in viewer.tab_places() {
        let style = if panel == viewer.panel.shown {
            Style::new().fg(theme::ACCENT).reversed().bold()
        } else {
            Style::new().fg(theme::DIM)
        };
        end = tabs.write(columns.start.into(), &format!(" {panel:?} "), style);
    }
    let keys: &[(&str, &str)] = match viewer.panel.shown {
        Panel::Details => &[("Tab", "next")],
        Panel::Threads => &[("Enter", "go"), ("o", "sort"), ("Space", "group")],
        Panel::Delays if viewer.panel.lists_waits => &[("Enter", "go"), ("o", "ready stretches")],
        Panel::Delays => &[("Enter", "go"), ("o", "waits")],
        Panel::Chain => &[("Enter", "go"), ("P", "pin"), ("M", "mark"), ("y", "copy")],
        Panel::Exits => &[("Enter", "go")],
        Panel::Marks => &[("Enter", "go"), ("c", "change"), ("Delete", "remove")],
    };
    let spaced =
        |line: Line<'static>| Line::from_iter([" ".into()].into_iter().chain(line).chain([" ".into()]));
    (1..=keys.len()).rev().any(|count| tabs.line_at_right(end, &spaced(hints(&keys[..count]))));

    let area = layout.panel.inner(Margin::new(1, 0));
    match viewer.list(timeline) {
        Some(list) => draw_list(viewer, &list, viewer.list_height(timeline), area, buffer),
        None => Paragraph::new(viewer.details(timeline)).wrap(Wrap { trim: false }).render(area, buffer),
    }
}

/// The columns that fit, each with its place in a row and its width. The sorted one always does.
fn fitted(list: &List, rows: &[Vec<String>], room: usize) -> Vec<(usize, Heading, usize)> {
    let measure = |(at, column): (usize, Heading)| {
        let widest = rows.iter().map(|row| Line::from(row[at].as_str()).width()).max().unwrap_or(0);
        let width = match column.kind {
            Kind::Text(most) => widest.min(most),
            Kind::Duration => widest.max(7),
            _ => widest,
        };
        (at, column, width.max(column.title.len() + usize::from(column.title == list.sorted_by)))
    };
    let mut columns: Vec<_> = list.columns.iter().copied().enumerate().map(measure).collect();
    let used =
        |columns: &[(usize, Heading, usize)]| columns.iter().map(|&(.., width)| width + GAP).sum::<usize>();
    while used(&columns) > room + GAP {
        let is_spare =
            |&(_, column, _): &(usize, Heading, usize)| column.title != list.sorted_by && column.is_numeric();
        let Some(spare) = columns.iter().rposition(is_spare) else { break };
        columns.remove(spare);
    }
    let spare_room = (room + GAP).saturating_sub(used(&columns));
    if let Some((.., width)) = columns.last_mut().filter(|(_, column, _)| !column.is_numeric()) {
        *width += spare_room;
    }
    columns
}

fn draw_list(viewer: &Viewer, list: &List, height: usize, area: Rect, buffer: &mut Buffer) {
    let (first, dim) = (viewer.panel.scroll, Style::new().fg(theme::DIM));
    let rows: Vec<_> = (first..list.len().min(first + height)).map(|row| list.row(row)).collect();
    let mut heading = Strip::of(area, 0, buffer);
    let end = heading.write(0, &list.heading, Style::new().bold());
    if list.len() > height {
        heading
            .line_at_right(end, &format!("{} of {}", viewer.panel.row + 1, list.len()).fg(theme::DIM).into());
    }
    let mut x = 1;
    for (at, column, width) in fitted(list, &rows, usize::from(area.width).saturating_sub(1))
        .into_iter()
        .filter(|_| !rows.is_empty())
    {
        let is_sorted = column.title == list.sorted_by;
        let title = format!("{}{}", if is_sorted { "▾" } else { "" }, column.title);
        Strip::of(area, 1, buffer).write(
            x,
            &padded(&title, width, column.is_numeric()),
            if is_sorted { dim.bold() } else { dim },
        );
        for (number, row) in rows.iter().enumerate() {
            let text = row[at].as_str();
            let style = match () {
                () if first + number == viewer.panel.row => Style::new().fg(theme::ACCENT).bold(),
                () if text == "0" || text == "-" => dim,
                () => Style::new(),
            };
            Strip::of(area, 2 + number, buffer).write(x, &padded(text, width, column.is_numeric()), style);
        }
        x += width + GAP;
    }
    if !rows.is_empty() {
        Strip::of(area, 2 + viewer.panel.row - first, buffer).put(0, '▌', Style::new().fg(theme::ACCENT));
    }
    if let Some(footing) = &list.footing {
        let used = (rows.len() + 1 + usize::from(!rows.is_empty())).min(area.height.into()) as u16;
        Paragraph::new(footing.as_str())
            .wrap(Wrap { trim: false })
            .render(Rect { y: area.y + used, height: area.height - used, ..area }, buffer);
    }
}
