//! Where each part of the screen goes. On a small screen the lanes keep their room longest.
//!
//! `if_at_least(height, lines)` gives a part that many lines if the screen or pane is at least that high, and none
//! otherwise. A pane's *dock* holds its panels, of which one is shown below the lanes.

use std::ops::Range;

use ratatui::layout::{Rect, Size};

use super::pane::PaneContext;
use super::pane::groups::ThreadGrouping;
use super::panels::Dock;

#[derive(Clone, Default)]
pub struct ScreenLayout {
    pub panes: Vec<PaneLayout>,
    /// The line of the panels' tabs.
    pub tabs: Rect,
    pub panel: Rect,
    /// The line for a message or a prompt.
    pub status: Rect,
    pub footer: Rect,
    /// The lines below a pane's title that the panel takes, if it is shown there.
    pub inset: u16,
}

#[derive(Clone, Copy, Default)]
pub struct PaneLayout {
    pub area: Rect,
    pub title: Rect,
    pub overview: Rect,
    pub axis: Rect,
    /// The row of the user's marks.
    pub marks: Rect,
    /// The row of the recording's own marks.
    pub recorded: Rect,
    pub lanes: Rect,
    /// The columns that show time, down the whole pane. Names are to their left, and figures to their right.
    pub plot: Rect,
}

/// Hands out the lines of an area, from the top.
struct LineAllocator(Rect);

impl LineAllocator {
    fn take(&mut self, lines: u16) -> Rect {
        let taken = Rect { height: lines.min(self.0.height), ..self.0 };
        self.0 = Rect { y: taken.bottom(), height: self.0.height - taken.height, ..self.0 };
        taken
    }
}

impl ScreenLayout {
    /// Divides the screen, given the focused pane's `dock`. Also returns an area for each pane, from which the caller
    /// fills in `panes`.
    pub fn new(screen: Size, dock: &Dock, context: PaneContext, panes: usize) -> (ScreenLayout, Vec<Rect>) {
        let if_at_least = |min_height: u16, lines: u16| if screen.height >= min_height { lines } else { 0 };
        let tabs = if_at_least(12, 1);
        let status = if_at_least(2, 1);
        let footer = if_at_least(8, 1);
        let room = screen.height - tabs - status - footer;
        let panel =
            if dock.fills_screen { room } else { if_at_least(12, dock.panel().height(screen, context)) };
        let mut allocator = LineAllocator(Rect::new(0, 0, screen.width, screen.height));
        let above = room.saturating_sub(panel);
        let edge = |pane: usize| (usize::from(above) * pane).div_ceil(panes) as u16;
        let areas = (0..panes).map(|pane| allocator.take(edge(pane + 1) - edge(pane))).collect();
        let [tabs, panel, status, footer] = [tabs, panel, status, footer].map(|lines| allocator.take(lines));
        if dock.panel().is_above_lanes() && !dock.fills_screen && panes == 1 && panel.height > 0 {
            // The pane then reaches down to the status line, with the panel and its tabs set in below its title.
            let panel = Rect { y: 1, ..panel };
            let tabs = Rect { y: panel.bottom(), ..tabs };
            let inset = panel.height + tabs.height;
            let area = Rect::new(0, 0, screen.width, status.y);
            return (ScreenLayout { panes: Vec::new(), tabs, panel, status, footer, inset }, vec![area]);
        }
        (ScreenLayout { panes: Vec::new(), tabs, panel, status, footer, inset: 0 }, areas)
    }
}

impl PaneLayout {
    pub fn new(area: Rect, inset: u16, PaneContext { document, timeline, pane }: PaneContext) -> PaneLayout {
        let if_at_least =
            |min_height: u16, lines: u16| if area.height - inset >= min_height { lines } else { 0 };
        // The heights of the title, the inset, the overview, the axis, the user's marks, the recorded marks and the lanes, which
        // take the rest.
        let lines = [
            if_at_least(4, 1),
            inset,
            if_at_least(12, 2),
            if_at_least(3, 1),
            if_at_least(6, if document.book.marks.is_empty() { 0 } else { 1 }),
            if_at_least(10, if timeline.recorded_marks.is_empty() { 0 } else { 1 }),
            area.height,
        ];
        let mut allocator = LineAllocator(area);
        let [title, _, overview, axis, marks, recorded, lanes] = lines.map(|lines| allocator.take(lines));
        let indentation =
            if pane.lanes.arrangement.grouping == ThreadGrouping::Tree { area.width / 12 } else { 0 };
        // Names get 19 to 32 columns, more on a wider screen, plus room to indent a tree. They never get more than a
        // third of the width.
        let names_width = ((area.width / 16 + 19).min(32) + indentation).min(area.width / 3);
        let figures_width = if area.width >= 60 { 8 } else { 0 };
        let plot = Rect { x: names_width, width: area.width - names_width - figures_width, ..area };
        PaneLayout { area, title, overview, axis, marks, recorded, lanes, plot }
    }
}

/// The columns of each tab. If they do not all fit beside one key hint, tabs are dropped from the end as far as the
/// one that is `shown`, and then from the start.
pub fn tab_columns(
    mut titles: Vec<&'static str>,
    shown: &str,
    width: u16,
) -> Vec<(&'static str, Range<u16>)> {
    const ROOM_FOR_A_KEY: usize = 12;
    // A tab is its title with a space on each side, and one column of gap.
    let overflows = |titles: &[&str]| {
        titles.iter().map(|title| title.len() + 3).sum::<usize>() + ROOM_FOR_A_KEY > width.into()
    };
    while overflows(&titles) && titles.len() > 1 {
        titles.remove(if titles.last() == Some(&shown) { 0 } else { titles.len() - 1 });
    }
    let mut end = 0;
    let with_columns = |title: &'static str| {
        let start = end + 1;
        end = start + title.len() as u16 + 2;
        (title, start..end)
    };
    titles.into_iter().map(with_columns).collect()
}
