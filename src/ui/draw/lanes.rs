//! The lanes, with the selection, the cursor and wake-up links over them.

use ratatui::buffer::Buffer;
use ratatui::style::{Color, Modifier, Style};
use unicode_width::UnicodeWidthStr;

use super::canvas::Strip;
use super::layout::Layout;
use crate::analysis::chain::Woken;
use crate::event::ThreadIndex;
use crate::report::text::{printable, shortened};
use crate::report::{explain, units};
use crate::timeline::Timeline;
use crate::ui::cells::LaneCells;
use crate::ui::lanes::{BRIEF_THREADS, Fold, Lane};
use crate::ui::theme;
use crate::ui::viewer::Viewer;

pub fn draw(viewer: &Viewer, timeline: &Timeline, layout: &Layout, buffer: &mut Buffer) {
    let (lanes, view) = (&viewer.lanes, viewer.view);
    let selected = viewer
        .selected()
        .filter(|span| span.touches(view.span()))
        .map(|span| view.nearest_column(span.from)..=view.nearest_column(span.to));
    for (number, &lane) in lanes.visible().iter().enumerate() {
        let (mut row, is_current) =
            (Strip::of(layout.lanes, number, buffer), lanes.scroll + number == lanes.current);
        draw_name(viewer, timeline, lane, is_current, &mut row.names(layout));
        if let Some(cells) = viewer.cells.get(lane) {
            cells.usage.inspect(|&(part, whole)| row.figure(layout, &units::percent(part, whole)));
            draw_cells(cells, lanes.thread(), &mut row.plot(layout));
        }
        let mut plot = row.plot(layout);
        for column in selected.clone().into_iter().flatten() {
            // Under a label the background shows as the letters' colour.
            plot.cell(column)
                .filter(|cell| !cell.modifier.contains(Modifier::REVERSED))
                .map(|cell| cell.set_bg(theme::BAND));
        }
        if let Some(cell) = view.column_of(viewer.cursor).and_then(|column| plot.cell(column)) {
            match cell.symbol() {
                " " | "─" | "∙" if !cell.modifier.contains(Modifier::REVERSED) => {
                    cell.set_char(if is_current { '┃' } else { '│' }).set_fg(theme::ACCENT)
                }
                _ if is_current && cell.fg == theme::EXIT => cell.set_style(Modifier::REVERSED),
                _ if is_current => cell.set_fg(theme::ACCENT).set_style(Modifier::UNDERLINED),
                _ => cell,
            };
        }
    }
    viewer.links.iter().for_each(|link| draw_link(viewer, link, layout, buffer));

    let hidden_below = lanes.rows.len().saturating_sub(lanes.scroll + lanes.height);
    for (number, arrow, hidden) in
        [(0, '↑', lanes.scroll), (lanes.height.saturating_sub(1), '↓', hidden_below)]
    {
        let mut row = Strip::of(layout.lanes, number, buffer);
        if hidden > 0 && layout.plot.right() < layout.lanes.right() {
            row.put(row.width().saturating_sub(1), arrow, Style::new().fg(theme::ACCENT));
        }
    }
    if !lanes.filter_text.is_empty()
        && !viewer.is_loading()
        && !lanes.rows.iter().any(|lane| matches!(lane, Lane::Thread(_) | Lane::Group(_)))
    {
        Strip::of(layout.lanes, lanes.visible().len(), buffer).write(
            1,
            "No thread matches the filter. Esc clears it.",
            Style::new().fg(theme::READY),
        );
    }
}

fn draw_name(viewer: &Viewer, timeline: &Timeline, lane: Lane, is_current: bool, row: &mut Strip) {
    let (lanes, dim) = (&viewer.lanes, Style::new().fg(theme::DIM));
    let arrow = |is_folded: bool| if is_folded { "▸ " } else { "▾ " };
    let (lead, name, id, style) = match lane {
        Lane::Cpus => (
            arrow(lanes.cpus_are_folded()),
            units::counted(timeline.cpu_count().into(), "CPU"),
            String::new(),
            Style::new().bold(),
        ),
        Lane::Cpu(cpu) => ("  ", format!("CPU {cpu}"), String::new(), Style::new()),
        Lane::Pins => ("• ", "pinned".to_owned(), String::new(), Style::new().bold()),
        Lane::Group(key) => {
            let process = key.map(|process| &timeline.processes[process as usize]);
            let name = process.map_or("process unknown".to_owned(), |process| {
                printable(process.name.as_deref().unwrap_or("process"))
            });
            (
                arrow(lanes.fold_of(key) == Fold::Folded),
                name,
                process.map(|process| process.pid.to_string()).unwrap_or_default(),
                Style::new().bold(),
            )
        }
        Lane::More(key) => {
            let hidden = lanes.group(key).map_or(0, |group| group.threads.len() - BRIEF_THREADS);
            ("  ", format!("… {} more", units::count(hidden as u64)), String::new(), dim)
        }
        Lane::Thread(index) => {
            let thread = timeline.thread(index);
            let is_under_process = lanes.has_heading(thread.process) && !lanes.pins.contains(&index);
            let name = if is_under_process && thread.name.is_none() {
                "thread".to_owned()
            } else {
                explain::short_name(timeline, index)
            };
            (
                if is_under_process || lanes.pins.contains(&index) { "  " } else { "" },
                name,
                thread.tid.to_string(),
                Style::new(),
            )
        }
    };
    let style = if is_current { style.fg(theme::ACCENT).bold() } else { style };
    if is_current {
        row.put(0, '▌', style);
    }
    let start = row.write(1, lead, dim);
    let room = row.width().saturating_sub(start + if id.is_empty() { 0 } else { id.len() + 1 });
    row.write(start, &shortened(&name, room), style);
    row.write(row.width().saturating_sub(id.len()).max(start), &id, if is_current { style } else { dim });
}

/// On a CPU, the tenures of the `current` thread stand out.
fn draw_cells(cells: &LaneCells, current: Option<ThreadIndex>, plot: &mut Strip) {
    let colour_at = |column: usize| match cells.cells.get(column) {
        Some(cell) if cell.thread.is_some() && cell.thread == current => theme::ACCENT,
        Some(cell) if cell.colour != Color::Reset => cell.colour,
        _ => theme::DIM,
    };
    for (column, cell) in cells.cells.iter().enumerate().filter(|(_, cell)| cell.glyph != ' ') {
        let style = Style::new().fg(colour_at(column));
        plot.put(column, cell.glyph, if cell.colour == theme::EXIT { style.bold() } else { style });
    }
    for label in cells.labels.iter().filter(|label| label.text.width() > 0) {
        let style = Style::new().fg(colour_at(label.column));
        plot.write(label.column, &label.text, if label.is_filled { style.reversed() } else { style });
    }
}

/// A line from the waker's lane to the woken one's, as far as they are on screen.
fn draw_link(viewer: &Viewer, link: &Woken, layout: &Layout, buffer: &mut Buffer) {
    let lanes = &viewer.lanes;
    let row_of = |thread: ThreadIndex| lanes.rows.iter().position(|&lane| lane == Lane::Thread(thread));
    let (Some(column), Some(woken)) = (viewer.view.column_of(link.wake.time), row_of(link.thread)) else {
        return;
    };
    let waker = link.wake.waker.thread().and_then(row_of).unwrap_or(woken);
    for row in waker.min(woken).max(lanes.scroll)..=waker.max(woken).min(lanes.scroll + lanes.height) {
        let glyph = match row {
            _ if row == woken && waker == woken => '◆',
            _ if row == woken && waker < woken => '▼',
            _ if row == woken => '▲',
            _ if row == waker => '●',
            _ => '│',
        };
        let style =
            Style::new().fg(theme::MARK).bold().remove_modifier(Modifier::REVERSED | Modifier::UNDERLINED);
        Strip::of(layout.lanes, row - lanes.scroll, buffer).plot(layout).put(column, glyph, style);
    }
}
