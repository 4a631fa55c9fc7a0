//! Labelled spans that follow each other without overlapping, and the time that they cover in any range.
//!
//! As none overlap, both the starts and the ends are sorted, and a range query is a binary search.

use std::ops::Range;

use runlane_trace::event::{Span, Time};
use serde::{Deserialize, Serialize};

use super::column::{Column, Fixed};
use super::instants::Instants;

/// A running total of covered time is kept before each group of this many spans.
const SUMMED_EVERY: usize = 16;

#[derive(Serialize, Deserialize)]
#[serde(bound = "")]
pub struct Spans<Label> {
    starts: Instants,
    ends: Instants,
    labels: Column<Label>,
    /// The time covered before each group of [`SUMMED_EVERY`] spans. Empty until [`Self::seal`].
    sums: Vec<u64>,
}

impl<Label> Default for Spans<Label> {
    fn default() -> Self {
        Spans {
            starts: Instants::default(),
            ends: Instants::default(),
            labels: Column::default(),
            sums: Vec::new(),
        }
    }
}

impl<Label: Fixed> Spans<Label> {
    pub fn len(&self) -> usize {
        self.labels.len()
    }

    pub fn is_empty(&self) -> bool {
        self.labels.is_empty()
    }

    /// Whether a span that starts at `time` can be pushed without overlapping the last.
    pub fn has_room_from(&self, time: Time) -> bool {
        self.ends.last().is_none_or(|end| end <= time)
    }

    /// Appends a span, for whose start [`Self::has_room_from`] must hold.
    pub fn push(&mut self, span: Span, label: Label) {
        self.starts.push(span.from);
        self.ends.push(span.to);
        self.labels.push(label);
    }

    /// Removes and returns the last span, if it starts no earlier than `time`.
    pub fn pop_from(&mut self, time: Time) -> Option<(Span, Label)> {
        if self.starts.last()? < time {
            return None;
        }
        Some((Span::new(self.starts.pop()?, self.ends.pop()?), self.labels.pop()?))
    }

    /// Computes the sums that [`Self::covered`] needs. Nothing may be pushed afterwards.
    pub fn seal(&mut self) {
        let mut sums = Vec::with_capacity(self.len().div_ceil(SUMMED_EVERY));
        let mut covered = 0;
        for (index, (span, _)) in self.iter(0..self.len()).enumerate() {
            if index.is_multiple_of(SUMMED_EVERY) {
                sums.push(covered);
            }
            covered += span.nanos();
        }
        self.sums = sums;
        self.starts.shrink();
        self.ends.shrink();
        self.labels.shrink();
    }

    #[inline]
    pub fn get(&self, index: usize) -> (Span, Label) {
        (Span { from: self.starts.get(index), to: self.ends.get(index) }, self.label(index))
    }

    #[inline]
    pub fn label(&self, index: usize) -> Label {
        self.labels.get(index)
    }

    pub fn labels(&self) -> impl Iterator<Item = Label> {
        self.labels.iter_from(0)
    }

    #[inline]
    pub fn iter(&self, indices: Range<usize>) -> impl Iterator<Item = (Span, Label)> {
        let spans = self.starts.iter_from(indices.start).zip(self.ends.iter_from(indices.start));
        let labels = self.labels.iter_from(indices.start).take(indices.len());
        labels.zip(spans).map(|(label, (from, to))| (Span { from, to }, label))
    }

    /// How many spans start before `time`.
    #[inline]
    pub fn starting_before(&self, time: Time) -> usize {
        self.starts.count_before(time)
    }

    /// The indices of the spans that overlap `span` or share an edge with it.
    pub fn touching(&self, span: Span) -> Range<usize> {
        let end = if span.to == Time::MAX { self.len() } else { self.starts.count_before(span.to + 1) };
        self.ends.count_before(span.from).min(end)..end
    }

    /// The span from the first start to the last end.
    pub fn extent(&self) -> Option<Span> {
        self.ends.last().map(|end| Span::new(self.starts.get(0), end))
    }

    /// The nanoseconds that the spans cover before `time`. `started` is [`Self::starting_before`] for that time.
    #[inline]
    pub fn covered_until(&self, time: Time, started: usize) -> u64 {
        let group = started.saturating_sub(1) / SUMMED_EVERY;
        let before = self.sums.get(group).copied().unwrap_or(0);
        self.iter(group * SUMMED_EVERY..started)
            .fold(before, |sum, (span, _)| sum + (span.to.min(time) - span.from))
    }

    /// The nanoseconds of `span` that the spans cover.
    pub fn covered(&self, span: Span) -> u64 {
        let until = |time: Time| self.covered_until(time, self.starting_before(time));
        until(span.to) - until(span.from)
    }

    pub fn heap_bytes(&self) -> usize {
        self.starts.heap_bytes()
            + self.ends.heap_bytes()
            + self.labels.heap_bytes()
            + size_of_val(&self.sums[..])
    }
}
