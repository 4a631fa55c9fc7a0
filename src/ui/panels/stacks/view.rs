//! Draws the Stacks panel, with its heading and its flame graph or table, and gives it as text.
//!
//! The *profile* is the stacks, summed by a metric such as CPU time. Its *scale* holds their total, and formats amounts
//! and shares of it.

use ratatui::buffer::Buffer;
use ratatui::layout::Rect;
use ratatui::style::{Style, Stylize};
use ratatui::text::Line;
use runlane_analysis::code::Weighing;
use runlane_trace::event::Span;

use super::profile::Profile;
use super::{StacksPanel, paint};
use crate::report::table::aligned;
use crate::report::text::printable;
use crate::report::units;
use crate::ui::draw::canvas::ScreenRow;
use crate::ui::draw::table::{self, TableView};
use crate::ui::pane::PaneContext;
use crate::ui::panels::list::{MAX_COPIED_ROWS, scope_in_words};
use crate::ui::theme;

fn heading(panel: &StacksPanel, profile: &Profile, context: PaneContext) -> String {
    let scale = profile.scale();
    let what = match profile.query.of {
        Weighing::Cpu if !scale.is_time => &printable(&profile.code().stacks.sampling.event),
        Weighing::Cpu => "CPU time",
        Weighing::OffCpu => "Time off the CPU",
        Weighing::Wall => "Wall time",
        Weighing::Goroutines => "Parked goroutines, by their time together",
        Weighing::Wakers => "Wakers, by the waits that they ended",
    };
    let scope = match (&panel.only_threads, profile.query.span) {
        (Some((_, name)), Span::ALL) => name.clone(),
        (Some((_, name)), span) => format!("{name}, in the selected {}", units::duration(span.nanos())),
        (None, _) => scope_in_words(context.pane),
    };
    let inverted = if panel.is_inverted && profile.flame().is_some() { ", callers below" } else { "" };
    format!("{what}: {} in {scope}{inverted}", scale.amount(scale.whole))
}

/// The note at the right of the heading: progress, the search's result, or missing symbols.
fn remark(panel: &StacksPanel, profile: &Profile, context: PaneContext) -> Line<'static> {
    let text = printable(&panel.search);
    match (panel.matches(), &profile.unnamed) {
        _ if panel.profiles.is_working() => "working…".fg(theme::DIM).into(),
        (Some(matches), _) if matches.rows.is_empty() => {
            format!("nothing matches '{text}'").fg(theme::READY).into()
        }
        (Some(matches), _) => {
            format!("{} matches '{text}'", profile.scale().share(matches.weight)).fg(theme::READY).into()
        }
        (None, Some(unnamed)) if context.document.stacks.monitor().is_none() => {
            format!("{unnamed} (i)").fg(theme::BLOCKED).into()
        }
        _ => Line::default(),
    }
}

pub fn draw(panel: &StacksPanel, context: PaneContext, area: Rect, buffer: &mut Buffer) {
    let Some(profile) = &panel.profile else {
        let is_coming = context.document.stacks.is_expected();
        ScreenRow::of(area, 0, buffer).write(
            0,
            if is_coming { "Reading the stacks…" } else { "The trace has no stacks." },
            Style::new(),
        );
        return;
    };
    let heading = heading(panel, profile, context);
    let graph = &panel.graph;
    if profile.scale().whole == 0 {
        ScreenRow::of(area, 1, buffer).write(
            0,
            "These threads have no stacks of this kind here. Press o for another metric.",
            Style::new(),
        );
    } else if let Some(flame) = profile.flame() {
        let rows = Rect { y: area.y + 1, height: graph.rows as u16, ..area }.intersection(area);
        paint::boxes(profile, flame, graph, panel.matches(), rows, buffer);
        let mut last = ScreenRow::of(area, usize::from(area.height).saturating_sub(1).max(1), buffer);
        let end = last.line(0, &paint::about_chosen(profile, flame, graph));
        last.line_at_right(end, &paint::hints(flame, graph));
    } else {
        let indices: Vec<usize> = (panel.scroll..panel.scroll + graph.rows as usize)
            .map_while(|row| panel.index_of_row(row))
            .collect();
        let (headings, rows) = profile.cells(&indices);
        let chosen = panel.row.saturating_sub(panel.scroll);
        table::draw(
            &TableView {
                heading: "",
                position: None,
                headings: &headings,
                sorted_by: "self",
                rows,
                chosen,
                footer: None,
            },
            area,
            buffer,
        );
    }
    let mut top = ScreenRow::of(area, 0, buffer);
    let end = top.write(0, &heading, Style::new().bold());
    top.line_at_right(end, &remark(panel, profile, context));
}

pub fn text(panel: &StacksPanel, context: PaneContext) -> String {
    let Some(profile) = &panel.profile else { return String::new() };
    let lines = match profile.flame() {
        Some(flame) => paint::text(profile, flame, &panel.graph),
        None => {
            let indices: Vec<usize> = (0..MAX_COPIED_ROWS).map_while(|row| panel.index_of_row(row)).collect();
            let (headings, rows) = profile.cells(&indices);
            aligned(headings, || rows.iter().cloned()).collect()
        }
    };
    [heading(panel, profile, context)].into_iter().chain(lines).map(|line| line + "\n").collect()
}
