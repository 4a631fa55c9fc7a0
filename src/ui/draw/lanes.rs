//! The lanes, with the selection, the cursor and wake-up links over them.

use ratatui::buffer::Buffer;
use ratatui::style::{Color, Modifier, Style};
use runlane_analysis::chain::Woken;
use runlane_analysis::code::Places;
use runlane_model::tracks::Owner;
use runlane_trace::event::ThreadIndex;
use unicode_width::UnicodeWidthStr;

use super::canvas::ScreenRow;
use super::lane_names;
use crate::ui::layout::PaneLayout;
use crate::ui::pane::cells::LaneCells;
use crate::ui::pane::findings::CriticalPath;
use crate::ui::pane::lanes::Lane;
use crate::ui::pane::{Pane, PaneContext};
use crate::ui::theme;

pub fn draw(context: PaneContext, has_focus: bool, layout: &PaneLayout, buffer: &mut Buffer) {
    let pane = context.pane;
    let lanes = &context.pane.lanes;
    for (number, entry) in lanes.visible().iter().enumerate() {
        let mut strip = ScreenRow::of(layout.lanes, number, buffer);
        let at = lanes.scroll + number;
        let is_current = at == lanes.current;
        lane_names::draw(context, at, is_current && has_focus, &mut strip.names(layout));
        match pane.cells.get(entry.lane) {
            Some(cells) => {
                if let Some((figure, colour)) = &cells.figure {
                    strip.figure(layout, figure, *colour);
                }
                draw_cells(cells, lanes.thread(), &mut strip.plot(layout));
                if let Some(places) = pane.highlight.places() {
                    draw_highlight(pane, places, entry.lane, &mut strip.plot(layout));
                } else if let Some(path) = &pane.findings.critical_path {
                    draw_path(pane, path, entry.lane, &mut strip.plot(layout));
                }
            }
            None => {
                _ = strip.plot(layout).write(
                    0,
                    &lane_names::remark(context, entry.lane),
                    Style::new().fg(theme::DIM),
                )
            }
        }
        draw_selection_and_cursor(pane, is_current, &mut strip.plot(layout));
    }
    pane.trail.links.iter().for_each(|link| draw_link(pane, link, layout, buffer));

    let hidden_below = lanes.entries.len().saturating_sub(lanes.scroll + lanes.height);
    for (number, arrow, hidden) in
        [(0, '↑', lanes.scroll), (lanes.height.saturating_sub(1), '↓', hidden_below)]
    {
        let mut strip = ScreenRow::of(layout.lanes, number, buffer);
        if hidden > 0 && layout.plot.right() < layout.lanes.right() {
            strip.put(strip.width().saturating_sub(1), arrow, Style::new().fg(theme::ACCENT));
        }
    }
    if !lanes.arrangement.filter_text.is_empty() && !context.document.is_growing() && !lanes.has_matches() {
        let mut strip = ScreenRow::of(layout.lanes, lanes.visible().len(), buffer);
        strip.write(1, "No thread matches the filter. Esc clears it.", Style::new().fg(theme::READY));
    }
}

/// What the panel has chosen stands out, and all else fades.
fn draw_highlight(pane: &Pane, places: &Places, lane: Lane, plot: &mut ScreenRow) {
    const MAX_SEARCHED: usize = 64;
    let threads: Vec<ThreadIndex> = match lane {
        Lane::Group(key) => pane
            .lanes
            .groups_in(key)
            .iter()
            .flat_map(|group| &group.threads)
            .copied()
            .take(MAX_SEARCHED)
            .collect(),
        _ => lane.state_owner().and_then(Owner::thread).into_iter().collect(),
    };
    for column in 0..pane.view.columns {
        let is_lit = threads.iter().any(|&thread| places.touch(thread, pane.view.cell(column)));
        match plot.cell(column) {
            Some(cell) if is_lit && matches!(cell.symbol(), "─" | "∙") => {
                _ = cell.set_char('━').set_style(Style::new().fg(theme::LIT).bold())
            }
            Some(cell) if is_lit => _ = cell.set_style(Style::new().fg(theme::LIT).bold()),
            Some(cell) => _ = cell.set_fg(theme::WAITING),
            None => {}
        }
    }
}

/// Its running and waiting are lit, and a line runs under the rest.
fn draw_path(pane: &Pane, path: &CriticalPath, lane: Lane, plot: &mut ScreenRow) {
    let Some(thread) = lane.state_owner().and_then(Owner::thread) else { return };
    for column in (0..pane.view.columns).filter(|&column| path.passes(thread, pane.view.cell(column))) {
        let Some(cell) = plot.cell(column) else { continue };
        match cell.symbol() {
            "─" | "═" => _ = cell.set_char('━').set_style(Style::new().fg(theme::LIT).bold()),
            _ if cell.fg == theme::RUNNING => _ = cell.set_style(Style::new().fg(theme::LIT).underlined()),
            _ => _ = cell.set_style(Modifier::UNDERLINED),
        }
    }
}

fn draw_selection_and_cursor(pane: &Pane, is_current: bool, plot: &mut ScreenRow) {
    let view = pane.view;
    if let Some(span) = pane.selected().filter(|span| span.touches(view.span())) {
        for column in view.nearest_column(span.from)..=view.nearest_column(span.to) {
            // Under a label the background shows as the letters' colour.
            if let Some(cell) = plot.cell(column).filter(|cell| !cell.modifier.contains(Modifier::REVERSED)) {
                cell.set_bg(theme::BAND);
            }
        }
    }
    let Some(cell) = view.column_of(pane.cursor).and_then(|column| plot.cell(column)) else { return };
    match cell.symbol() {
        " " | "─" | "∙" if !cell.modifier.contains(Modifier::REVERSED) => {
            cell.set_char(if is_current { '┃' } else { '│' }).set_fg(theme::ACCENT);
        }
        _ if !is_current => {}
        // The cursor must not paint over the very thing that it points at.
        _ if cell.fg == theme::EXIT => _ = cell.set_style(Modifier::REVERSED),
        _ if cell.fg == theme::READY => _ = cell.set_style(Modifier::UNDERLINED),
        _ => _ = cell.set_fg(theme::ACCENT).set_style(Modifier::UNDERLINED),
    }
}

/// On a CPU, the CPU slices of the `current` thread stand out.
fn draw_cells(cells: &LaneCells, current: Option<ThreadIndex>, plot: &mut ScreenRow) {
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
fn draw_link(pane: &Pane, link: &Woken, layout: &PaneLayout, buffer: &mut Buffer) {
    let lanes = &pane.lanes;
    let row_of = |thread: ThreadIndex| lanes.position(Lane::of(Owner::Thread(thread)));
    let (Some(column), Some(woken)) = (pane.view.column_of(link.wake.time), row_of(link.thread)) else {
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
        ScreenRow::of(layout.lanes, row - lanes.scroll, buffer).plot(layout).put(column, glyph, style);
    }
}
