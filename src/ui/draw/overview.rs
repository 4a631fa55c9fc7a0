//! Load over the whole trace: threads running above threads ready, both against the number of CPUs.

use ratatui::buffer::Buffer;
use ratatui::style::{Color, Style};

use super::canvas::Strip;
use super::layout::Layout;
use crate::timeline::{Load, Timeline};
use crate::ui::theme;
use crate::ui::viewer::Viewer;
use crate::ui::viewport::Viewport;

/// Every wake-up leaves a thread ready for some microseconds. A mean below this is not work that waits.
const NOTABLE_READY: f64 = 0.02;

pub fn draw(viewer: &Viewer, timeline: &Timeline, layout: &Layout, buffer: &mut Buffer) {
    let (loads, view) = (&viewer.overview.1, viewer.view);
    let busiest = loads.iter().map(|load| load.running).fold(1.0, f64::max);
    let capacity = if timeline.cpu_count() > 0 && timeline.coverage.filter.is_none() {
        f64::from(timeline.cpu_count())
    } else {
        busiest
    };
    let whole = Viewport::new(view.whole, view.columns);
    let (first, last) = (whole.nearest_column(view.span().from), whole.nearest_column(view.span().to));
    type Measure = fn(&Load) -> f64;
    let rows: [(&str, Measure, f64, Color); 2] = [
        ("overview   running", |load| load.running, 0.0, theme::RUNNING),
        ("ready", |load| load.ready, NOTABLE_READY, theme::READY),
    ];
    for (number, (label, measure, least, colour)) in rows.into_iter().enumerate() {
        let mut row = Strip::of(layout.overview, number, buffer);
        let mut names = row.names(layout);
        let (title, label) = label.rsplit_once(' ').unwrap_or(("", label));
        if names.width() > title.len() + label.len() {
            names.write(1, title, Style::new().fg(theme::DIM));
        }
        names.write(names.width().saturating_sub(label.len()), label, Style::new().fg(colour));
        if timeline.switches > 0 {
            row.figure(
                layout,
                &format!("{:.2}", loads.iter().map(measure).sum::<f64>() / loads.len().max(1) as f64),
            );
        }
        let mut plot = row.plot(layout);
        for (column, threads) in loads.iter().map(measure).enumerate().filter(|&(_, threads)| threads > least)
        {
            plot.put(
                column,
                theme::bar((threads * 1e6).ceil() as u64, (capacity * 1e6) as u64),
                Style::new().fg(colour),
            );
        }
        if !view.is_whole() {
            plot.style(first..=last, Style::new().bg(theme::BAND));
            let (left, right) = (first.saturating_sub(1), (last + 1).min(view.columns - 1));
            plot.put(left, '[', Style::new().fg(theme::ACCENT).bold());
            plot.put(right, ']', Style::new().fg(theme::ACCENT).bold());
        }
    }
}
