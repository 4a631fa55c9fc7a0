//! Draws the two rows that show the load over the whole trace: how many threads are running, and how many are ready.

use ratatui::buffer::Buffer;
use ratatui::style::{Color, Style};
use runlane_analysis::code::Weighing;
use runlane_trace::event::Span;

use super::canvas::ScreenRow;
use crate::report::units;
use crate::ui::layout::PaneLayout;
use crate::ui::pane::PaneContext;
use crate::ui::pane::viewport::Viewport;
use crate::ui::theme;

/// The ready row's full bar stands for at least this many threads, or for as many as the running row's if that is
/// fewer. Otherwise one ready thread beside many running ones would fill the bar.
const MIN_READY_SCALE: f64 = 4.0;

struct LoadSeries {
    name: &'static str,
    colour: Color,
    /// The mean number of threads in each column.
    means: Vec<f64>,
    /// A mean must exceed this to get a bar.
    threshold: f64,
    /// The mean at which a bar is full.
    top: f64,
}

/// The whole number that the highest mean rounds up to, or at least `min_top`.
fn top_of(means: &[f64], min_top: f64) -> f64 {
    // The small subtraction keeps a floating-point error, as in 4.0000001, from rounding 4 up to 5.
    (means.iter().copied().fold(min_top, f64::max) - 1e-6).ceil()
}

/// The mean number of running threads in each column of `whole`, from the samples' weights in equal `parts` of `span`.
fn sampled_load(parts: &[u64], span: Span, whole: Viewport) -> Vec<f64> {
    let mut means = vec![0.0; whole.columns];
    for (part, &weight) in parts.iter().enumerate() {
        let time = span.from + (u128::from(span.nanos()) * part as u128 / parts.len() as u128) as u64;
        means[whole.nearest_column(time)] += weight as f64 / whole.scale as f64;
    }
    means
}

pub fn draw(PaneContext { document, timeline, pane }: PaneContext, layout: &PaneLayout, buffer: &mut Buffer) {
    let (running, ready): (Vec<f64>, Vec<f64>) =
        pane.cells.overview.iter().map(|load| (load.running, load.ready)).unzip();
    let sampled = document
        .stacks
        .loaded
        .as_ref()
        .filter(|stacks| !stacks.sampled_over_time.is_empty() && stacks.code.weighs_time(Weighing::Cpu));
    let running = sampled.map_or(running, |stacks| {
        sampled_load(
            &stacks.sampled_over_time,
            timeline.span,
            Viewport::new(pane.view.whole, pane.view.columns),
        )
    });
    let running_top = top_of(&running, 1.0);
    let ready_top = top_of(&ready, running_top.min(MIN_READY_SCALE));
    let rows = [
        LoadSeries {
            name: "running",
            colour: theme::RUNNING,
            means: running,
            threshold: 0.0,
            top: running_top,
        },
        LoadSeries {
            name: "ready",
            colour: theme::READY,
            means: ready,
            threshold: theme::NOTABLE_MEAN,
            top: ready_top,
        },
    ];
    for (number, series) in rows.iter().enumerate() {
        let mut row = ScreenRow::of(layout.overview, number, buffer);
        let style = Style::new().fg(series.colour);
        let mut names = row.names(layout);
        names.write(1, series.name, style);
        // Without scheduling, samples can still give the first row, that of running threads.
        let is_from_samples = sampled.is_some() && number == 0;
        if timeline.shows_scheduling() || is_from_samples {
            names.write(9, &format!("0-{}", units::count(series.top as u64)), Style::new().fg(theme::DIM));
            let mean = series.means.iter().sum::<f64>() / series.means.len().max(1) as f64;
            row.figure(layout, &format!("{mean:.2}"), theme::DIM);
        }
        let mut plot = row.plot(layout);
        for (column, &mean) in series.means.iter().enumerate().filter(|&(_, &mean)| mean > series.threshold) {
            plot.put(column, theme::bar_of(mean, series.top), style);
        }
        if !pane.view.is_whole() {
            bracket_view(&mut plot, pane.view);
        }
    }
}

/// Brackets the part of the trace that the lanes show.
fn bracket_view(plot: &mut ScreenRow, view: Viewport) {
    let whole = Viewport::new(view.whole, view.columns);
    let style = Style::new().fg(theme::ACCENT).bold();
    let first = whole.nearest_column(view.span().from);
    let last = whole.nearest_column(view.span().to);
    plot.style(first..=last, Style::new().bg(theme::BAND));
    plot.put(first.saturating_sub(1), '[', style);
    plot.put((last + 1).min(view.columns - 1), ']', style);
}
