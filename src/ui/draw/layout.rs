//! Where each part of the screen goes. On a small screen the lanes keep their room longest.

use std::ops::Range;

use ratatui::layout::Rect;

use crate::timeline::Timeline;
use crate::ui::viewer::{Panel, Viewer};

pub struct Layout {
    pub title: Rect,
    pub overview: Rect,
    pub axis: Rect,
    pub marks: Rect,
    pub recorded: Rect,
    pub lanes: Rect,
    pub tabs: Rect,
    pub panel: Rect,
    pub status: Rect,
    pub footer: Rect,
    /// The columns that show time, down the whole screen. Names are to their left, and figures to their right.
    pub plot: Rect,
}

impl Viewer {
    pub(in crate::ui) fn layout(&self, timeline: &Timeline) -> Layout {
        let (width, height) = self.size;
        let from = |least: u16, rows: u16| if height >= least { rows } else { 0 };
        let panel = match self.panel.shown {
            Panel::Details => (height / 5).min(5) + u16::from(height >= 22 && width < 130),
            _ => (height / 3).clamp(3, 16),
        };
        let has_recorded = !timeline.recorded_marks.is_empty();
        let above = [from(6, 1), from(18, 2), from(4, 1), from(10, 1), from(16, has_recorded.into())];
        let below = [from(12, 1), from(12, panel), from(2, 1), from(8, 1)];
        let mut y = 0;
        let mut next = |rows: u16| {
            y += rows;
            Rect::new(0, y - rows, width, rows)
        };
        let [title, overview, axis, marks, recorded] = above.map(&mut next);
        let lanes = next(height - above.iter().chain(&below).sum::<u16>());
        let [tabs, panel, status, footer] = below.map(&mut next);
        let (names, figures) = ((width / 6 + 6).min(30).min(width / 3), if width >= 60 { 8 } else { 0 });
        Layout {
            title,
            overview,
            axis,
            marks,
            recorded,
            lanes,
            tabs,
            panel,
            status,
            footer,
            plot: Rect::new(names, 0, width - names - figures, height),
        }
    }

    /// The rows of a list that fit below its heading and titles, and above any footing.
    pub(in crate::ui) fn list_height(&self, timeline: &Timeline) -> usize {
        let has_footing = self.list(timeline).is_some_and(|list| list.footing.is_some());
        usize::from(self.layout(timeline).panel.height).saturating_sub(2 + usize::from(has_footing))
    }

    /// Keeps the view, the lanes and the panel's row within the screen.
    pub(in crate::ui) fn fit_to_screen(&mut self, timeline: &Timeline) {
        let layout = self.layout(timeline);
        self.view.adapt(self.view.whole, layout.plot.width.into());
        // Opening a list must not fold the CPUs, so that choice goes by the whole screen.
        if (self.lanes.height, self.lanes.screen_height) != (layout.lanes.height.into(), self.size.1.into()) {
            (self.lanes.height, self.lanes.screen_height) = (layout.lanes.height.into(), self.size.1.into());
            self.lanes.lay_out();
        }
        let (rows, height) =
            (self.list(timeline).map_or(0, |list| list.len()), self.list_height(timeline).max(1));
        self.panel.row = self.panel.row.min(rows.saturating_sub(1));
        self.panel.scroll =
            self.panel.scroll.clamp((self.panel.row + 1).saturating_sub(height), self.panel.row);
    }

    /// Each tab's columns.
    pub(in crate::ui) fn tab_places(&self) -> Vec<(Panel, Range<u16>)> {
        let mut end = 0;
        let place = |panel: Panel| {
            let start = end + 1;
            end = start + format!(" {panel:?} ").len() as u16;
            (panel, start..end)
        };
        self.panels().into_iter().map(place).collect()
    }
}
