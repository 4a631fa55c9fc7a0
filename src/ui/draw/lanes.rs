//! Draws the lanes from their cached cells, and over them any highlight, the selection, the cursor and wake-up links.
//!
//! The *plot* is the part of a row that shows time. A *link* is a line from a waker's lane to the woken thread's. The
//! *highlighted code* is the function, module or stack that a panel has chosen.

use ratatui::buffer::Buffer;
use ratatui::style::{Color, Modifier, Style};
use runlane_analysis::code::Places;
use runlane_analysis::graph::chain::Woken;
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
        let mut screen_row = ScreenRow::of(layout.lanes, number, buffer);
        let index = lanes.scroll + number;
        let is_current = index == lanes.current;
        lane_names::draw(context, index, is_current && has_focus, &mut screen_row.names(layout));
        match pane.cells.get(entry.lane) {
            Some(cells) => {
                if let Some((figure, colour)) = &cells.figure {
                    screen_row.figure(layout, figure, *colour);
                }
                draw_cells(cells, lanes.thread(), &mut screen_row.plot(layout));
                if let Some(places) = pane.highlight.places() {
                    draw_highlight(pane, places, entry.lane, &mut screen_row.plot(layout));
                } else if let Some(path) = &pane.findings.critical_path {
                    draw_path(pane, path, entry.lane, &mut screen_row.plot(layout));
                }
            }
            None => {
                let remark = lane_names::remark(context, entry.lane);
                screen_row.plot(layout).write(0, &remark, Style::new().fg(theme::DIM));
            }
        }
        draw_selection_and_cursor(pane, is_current, &mut screen_row.plot(layout));
    }
    for link in &pane.trail.links {
        draw_link(pane, link, layout, buffer);
    }

    let hidden_below = lanes.entries.len().saturating_sub(lanes.scroll + lanes.height);
    for (number, arrow, hidden) in
        [(0, '↑', lanes.scroll), (lanes.height.saturating_sub(1), '↓', hidden_below)]
    {
        let mut screen_row = ScreenRow::of(layout.lanes, number, buffer);
        if hidden > 0 && layout.plot.right() < layout.lanes.right() {
            screen_row.put(screen_row.width().saturating_sub(1), arrow, Style::new().fg(theme::ACCENT));
        }
    }
    if !lanes.arrangement.filter_text.is_empty() && !context.document.is_growing() && !lanes.has_matches() {
        let mut screen_row = ScreenRow::of(layout.lanes, lanes.visible().len(), buffer);
        screen_row.write(1, "No thread matches the filter. Esc clears it.", Style::new().fg(theme::READY));
    }
}

/// Lights up the cells in which the highlighted code occurs, and fades all others.
fn draw_highlight(pane: &Pane, places: &Places, lane: Lane, plot: &mut ScreenRow) {
    /// Of a folded group, only this many threads are looked at.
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
        let Some(cell) = plot.cell(column) else { continue };
        if !is_lit {
            cell.set_fg(theme::WAITING);
            continue;
        }
        if matches!(cell.symbol(), "─" | "∙") {
            cell.set_char('━');
        }
        cell.set_style(Style::new().fg(theme::LIT).bold());
    }
}

/// Draws a critical path over a thread's lane. Running and waiting on the path are lit, and other states underlined.
fn draw_path(pane: &Pane, path: &CriticalPath, lane: Lane, plot: &mut ScreenRow) {
    let Some(thread) = lane.state_owner().and_then(Owner::thread) else { return };
    for column in (0..pane.view.columns).filter(|&column| path.passes(thread, pane.view.cell(column))) {
        let Some(cell) = plot.cell(column) else { continue };
        match cell.symbol() {
            "─" | "═" => cell.set_char('━').set_style(Style::new().fg(theme::LIT).bold()),
            _ if cell.fg == theme::RUNNING => cell.set_style(Style::new().fg(theme::LIT).underlined()),
            _ => cell.set_style(Modifier::UNDERLINED),
        };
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
    let is_empty = matches!(cell.symbol(), " " | "─" | "∙") && !cell.modifier.contains(Modifier::REVERSED);
    if is_empty {
        cell.set_char(if is_current { '┃' } else { '│' }).set_fg(theme::ACCENT);
    } else if is_current {
        // The cursor must not paint over the very thing that it points at.
        match cell.fg {
            theme::EXIT => cell.set_style(Modifier::REVERSED),
            theme::READY => cell.set_style(Modifier::UNDERLINED),
            _ => cell.set_fg(theme::ACCENT).set_style(Modifier::UNDERLINED),
        };
    }
}

/// Draws a lane's cells and labels. On a CPU's lane, the time of the `current` thread stands out.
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

/// Draws a line from the waker's lane to the woken thread's, as far as they are on screen.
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
