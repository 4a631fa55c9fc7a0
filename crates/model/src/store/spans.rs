//! Spans that follow each other without overlapping, each with a label, and the time that they cover in any range.

use std::ops::Range;

use runlane_trace::event::{Span, Time};
use serde::{Deserialize, Serialize};

use super::column::{Column, Fixed};
use super::instants::Instants;

/// The time that they cover is noted after this many.
const SUMMED_EVERY: usize = 16;

#[derive(Serialize, Deserialize)]
#[serde(bound = "")]
pub struct Spans<Label> {
    starts: Instants,
    ends: Instants,
    labels: Column<Label>,
    /// Empty until it is sealed.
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

    pub fn has_room_from(&self, time: Time) -> bool {
        self.ends.last().is_none_or(|end| end <= time)
    }

    /// There must be room for it.
    pub fn push(&mut self, span: Span, label: Label) {
        self.starts.push(span.from);
        self.ends.push(span.to);
        self.labels.push(label);
    }

    /// Takes back the last, if it starts no earlier than `time`.
    pub fn pop_from(&mut self, time: Time) -> Option<(Span, Label)> {
        self.starts.last().filter(|&start| start >= time)?;
        Some((Span::new(self.starts.pop()?, self.ends.pop()?), self.labels.pop()?))
    }

    /// Nothing may be added afterwards.
    pub fn seal(&mut self) {
        let covered = self
            .iter(0..self.len())
            .scan(0, |sum, (span, _)| Some(std::mem::replace(sum, *sum + span.nanos())));
        self.sums = covered.step_by(SUMMED_EVERY).collect();
        self.starts.shrink();
        self.ends.shrink();
        self.labels.shrink();
    }

    #[inline]
    pub fn get(&self, at: usize) -> (Span, Label) {
        (Span { from: self.starts.get(at), to: self.ends.get(at) }, self.label(at))
    }

    #[inline]
    pub fn label(&self, at: usize) -> Label {
        self.labels.get(at)
    }

    pub fn labels(&self) -> impl Iterator<Item = Label> {
        self.labels.iter_from(0)
    }

    #[inline]
    pub fn iter(&self, places: Range<usize>) -> impl Iterator<Item = (Span, Label)> {
        let spans = self.starts.iter_from(places.start).zip(self.ends.iter_from(places.start));
        let labels = self.labels.iter_from(places.start).take(places.len());
        labels.zip(spans).map(|(label, (from, to))| (Span { from, to }, label))
    }

    #[inline]
    pub fn starting_before(&self, time: Time) -> usize {
        self.starts.count_before(time)
    }

    /// The places of those that touch `span`.
    pub fn touching(&self, span: Span) -> Range<usize> {
        let end = if span.to == Time::MAX { self.len() } else { self.starts.count_before(span.to + 1) };
        self.ends.count_before(span.from).min(end)..end
    }

    /// From the first start to the last end.
    pub fn extent(&self) -> Option<Span> {
        self.ends.last().map(|end| Span::new(self.starts.get(0), end))
    }

    /// How much they cover before `time`. `started` of them start before it.
    #[inline]
    pub fn covered_until(&self, time: Time, started: usize) -> u64 {
        let block = started.saturating_sub(1) / SUMMED_EVERY;
        let before = self.sums.get(block).copied().unwrap_or(0);
        self.iter(block * SUMMED_EVERY..started)
            .fold(before, |sum, (span, _)| sum + (span.to.min(time) - span.from))
    }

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
