//! The mapping between the screen's columns and time, with zooming and panning.

use runlane_trace::event::{Span, Time};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Viewport {
    pub start: Time,
    /// Nanoseconds in a column.
    pub scale: u64,
    pub columns: usize,
    /// The whole trace, beyond which the view does not go.
    pub whole: Span,
}

/// The round scales: 1, 2, 5, 10, 20 and so on.
pub fn round_steps() -> impl DoubleEndedIterator<Item = u64> {
    // 5 times 10 to the 18th is the last of them that fits in an `i64`.
    (0..19).flat_map(|power| [1, 2, 5].map(|digit| digit * 10_u64.pow(power)))
}

impl Viewport {
    pub fn new(whole: Span, columns: usize) -> Viewport {
        let mut view = Viewport { start: whole.from, scale: 1, columns: columns.max(1), whole };
        view.show(whole);
        view
    }

    /// The smallest scale at which `span` fits.
    fn scale_for(&self, span: Span) -> u64 {
        (span.nanos() + 1).div_ceil(self.columns as u64)
    }

    pub fn is_whole(&self) -> bool {
        self.scale >= self.scale_for(self.whole)
    }

    /// The nanoseconds that all the columns cover.
    pub fn width(&self) -> u64 {
        self.scale * self.columns as u64
    }

    /// The part of the trace that is on screen.
    pub fn span(&self) -> Span {
        Span::new(self.start, self.start + (self.width() - 1)).clipped_to(self.whole)
    }

    pub fn time_at(&self, column: usize) -> Time {
        self.start + self.scale * column as u64
    }

    /// The start of each column, and the end of the last.
    pub fn edges(&self) -> Vec<Time> {
        (0..=self.columns).map(|column| self.time_at(column)).collect()
    }

    pub fn cell(&self, column: usize) -> Span {
        Span::new(self.time_at(column), self.time_at(column + 1))
    }

    /// `None` if `time` is off screen.
    pub fn column_of(&self, time: Time) -> Option<usize> {
        (time >= self.start && time - self.start < self.width()).then(|| self.nearest_column(time))
    }

    pub fn nearest_column(&self, time: Time) -> usize {
        ((time - self.start) / self.scale).min(self.columns as u64 - 1) as usize
    }

    /// Sets the scale, and puts `anchor` in `column`, as far as that keeps the view within the trace.
    fn place(&mut self, scale: u64, anchor: Time, column: usize) {
        self.scale = scale.clamp(1, self.scale_for(self.whole));
        // The latest start at which the view still ends within the trace.
        let latest = (self.whole.to + 1).shifted(-(self.width() as i64)).max(self.whole.from);
        self.start = anchor.shifted(-((self.scale * column as u64) as i64)).clamp(self.whole.from, latest);
    }

    /// Fills the view with `span`, as exactly as whole nanoseconds allow.
    pub fn show(&mut self, span: Span) {
        self.place(self.scale_for(span), span.from, 0);
    }

    /// Centres `span` at a round scale, at which it takes up to `percent` of the width.
    pub fn frame(&mut self, span: Span, percent: u64) {
        let needed = self.scale_for(span).saturating_mul(100) / percent;
        self.place(
            round_steps().find(|&step| step >= needed).unwrap_or(needed),
            span.middle(),
            self.columns / 2,
        );
    }

    /// Frames a range that the user has selected or jumped to, with a small margin.
    pub fn frame_selection(&mut self, span: Span) {
        let percent_of_width = 80;
        self.frame(span, percent_of_width);
    }

    /// Frames an interval with enough around it to see what came before and after.
    pub fn frame_with_surroundings(&mut self, span: Span) {
        let percent_of_width = 50;
        self.frame(span, percent_of_width);
    }

    /// Shows at least the last `nanos`. It moves by whole cells of a round scale, so that drawn cells keep their look.
    pub fn show_latest(&mut self, nanos: u64) {
        self.scale = round_steps().find(|&step| step * self.columns as u64 >= nanos).unwrap_or(1);
        let cells = (self.whole.nanos() + 1).div_ceil(self.scale);
        self.start = self.whole.from + cells.saturating_sub(self.columns as u64) * self.scale;
    }

    /// Zooms to the next round scale. `anchor` keeps its column.
    pub fn zoom(&mut self, inwards: bool, anchor: Time) {
        let next = if inwards {
            // A round scale that is barely finer than this one would hardly look like a zoom.
            round_steps().rfind(|&step| step + step / 2 < self.scale)
        } else {
            round_steps().find(|&step| step > self.scale)
        };
        let column = self.nearest_column(anchor);
        self.place(next.unwrap_or(self.scale), anchor, column);
    }

    /// Returns how far the view moved, in nanoseconds.
    pub fn pan(&mut self, columns: i64) -> i64 {
        let before = self.start;
        self.place(self.scale, before.shifted(columns.saturating_mul(self.scale as i64)), 0);
        self.start.nanos() as i64 - before.nanos() as i64
    }

    /// Scrolls if `time` is off screen: just enough if it is near, and to the middle if not.
    pub fn reveal(&mut self, time: Time) {
        const NEAR_COLUMNS: u64 = 10;
        let near = self.scale.saturating_mul(NEAR_COLUMNS);
        if self.column_of(time).is_some() {
            return;
        }
        let column = if time < self.start && self.start - time <= near {
            0
        } else if time > self.start && time - self.start < self.width().saturating_add(near) {
            self.columns - 1
        } else {
            self.columns / 2
        };
        self.place(self.scale, time, column);
    }

    /// Follows a resize or a trace that has grown. A view of the whole trace goes on showing all of it.
    pub fn adapt(&mut self, whole: Span, columns: usize) {
        if (whole, columns.max(1)) != (self.whole, self.columns) {
            let was_whole = self.is_whole();
            let shown = self.span();
            let scale = self.scale;
            let is_resized = columns.max(1) != self.columns;
            *self = Viewport::new(whole, columns);
            match (was_whole, is_resized) {
                (true, _) => {}
                (false, true) => self.show(shown),
                (false, false) => self.place(scale, shown.from, 0),
            }
        }
    }
}
