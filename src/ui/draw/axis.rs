//! Draws the time axis, with the cursor's time and the selection.

use ratatui::buffer::Buffer;
use ratatui::style::Style;
use unicode_width::UnicodeWidthStr;

use super::canvas::ScreenRow;
use crate::report::units;
use crate::ui::layout::PaneLayout;
use crate::ui::pane::PaneContext;
use crate::ui::pane::viewport::round_steps;
use crate::ui::theme;

pub fn draw(PaneContext { timeline, pane, .. }: PaneContext, layout: &PaneLayout, buffer: &mut Buffer) {
    let view = pane.view;
    let clock = timeline.clock;
    let accent = Style::new().fg(theme::ACCENT).bold();
    let mut row = ScreenRow::of(layout.axis, 0, buffer);
    row.figure(layout, "on CPU", theme::DIM);
    let selected = pane.selected();
    if let Some(span) = selected {
        row.names(layout).write(1, &format!("{} selected", units::duration(span.nanos())), accent);
    }
    let mut plot = row.plot(layout);
    // The columns of the selection, if it is in view.
    let band = selected
        .filter(|span| span.touches(view.span()))
        .map(|span| view.nearest_column(span.from)..=view.nearest_column(span.to));
    if let Some(band) = &band {
        for column in band.clone() {
            plot.put(column, '━', Style::new().fg(theme::ACCENT));
        }
    }

    let time = format!("{} s", units::seconds(clock.since_zero(pane.cursor), view.scale));
    let cursor = view.nearest_column(pane.cursor);
    // The cursor's time goes to the right of its arrow, or to the left if it does not fit there.
    let (start, text) = if cursor + time.width() < view.columns {
        (cursor, format!("▼{time}"))
    } else {
        (cursor.saturating_sub(time.width()), format!("{time}▼"))
    };
    // Ticks are a round number of nanoseconds apart, with room for a label and a gap.
    let spacing = view.scale.saturating_mul(time.width() as u64 + 6);
    let step = round_steps().find(|&step| step >= spacing).unwrap_or(spacing).min(i64::MAX as u64) as i64;
    let first = clock.since_zero(view.start).div_euclid(step);
    for nanos in (first..=first + view.columns as i64).map_while(|tick| tick.checked_mul(step)) {
        let Some(column) = view.column_of(clock.zero.shifted(nanos)) else { continue };
        let label = format!("╷{} s", units::seconds(nanos, step as u64));
        // A tick is left out where it would touch the cursor's time or the selection.
        let is_clear = column + label.width() < start || column > start + text.width();
        let is_selected = band
            .as_ref()
            .is_some_and(|band| column <= *band.end() && column + label.width() >= *band.start());
        if is_clear && !is_selected && column + label.width() <= view.columns {
            plot.write(column, &label, Style::new().fg(theme::DIM));
        }
    }
    plot.write(start, &text, accent);
}
