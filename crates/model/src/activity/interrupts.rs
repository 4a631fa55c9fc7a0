//! Each CPU's interrupts, at about eleven bytes each, and the time that they took from each thread.

use runlane_trace::event::{InterruptKind, Level, Occupant, Span, State, ThreadIndex, Time};
use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};

use super::NameId;
use crate::store::levels::Levels;
use crate::store::spans::Spans;
use crate::timeline::Timeline;

/// Interrupts that overlap deeper than this are left out.
const MAX_LAYERS: usize = 16;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Source {
    pub kind: InterruptKind,
    pub name: NameId,
}

/// Each label is a place among the sources.
#[derive(Default, Serialize, Deserialize)]
pub struct CpuInterrupts {
    /// Those within no other. Together they are the time that was taken from the CPU's threads.
    pub outer: Spans<u16>,
    /// Those within another, and those that ran on a thread of their own.
    others: Vec<Spans<u16>>,
    /// The same, until it is sealed.
    unsorted: Vec<(Span, u16)>,
}

#[derive(Default, Serialize, Deserialize)]
pub struct Interrupts {
    pub sources: Vec<Source>,
    pub cpus: Vec<CpuInterrupts>,
    /// For each thread, the sum up to the end of each run in which it lost any time.
    stolen: FxHashMap<ThreadIndex, Levels>,
}

impl CpuInterrupts {
    /// They come in the order of their ends, so one within another comes first.
    pub(super) fn add(&mut self, span: Span, source: u16, is_threaded: bool) {
        while !is_threaded && let Some(inner) = self.outer.pop_from(span.from) {
            self.unsorted.push(inner);
        }
        if !is_threaded && self.outer.has_room_from(span.from) {
            self.outer.push(span, source)
        } else {
            self.unsorted.push((span, source))
        }
    }

    /// Returns how many were left out.
    fn seal(&mut self) -> u64 {
        let mut unsorted = std::mem::take(&mut self.unsorted);
        let mut left_out = 0;
        unsorted.sort_by_key(|(span, _)| span.from);
        for (span, source) in unsorted {
            if self.others.len() < MAX_LAYERS
                && !self.others.iter().any(|layer| layer.has_room_from(span.from))
            {
                self.others.push(Spans::default());
            }
            match self.others.iter_mut().find(|layer| layer.has_room_from(span.from)) {
                Some(layer) => layer.push(span, source),
                None => left_out += 1,
            }
        }
        self.others.iter_mut().chain([&mut self.outer]).for_each(Spans::seal);
        left_out
    }

    /// The outer one first.
    pub fn layers(&self) -> impl Iterator<Item = &Spans<u16>> {
        [&self.outer].into_iter().chain(&self.others)
    }

    /// Those that touch `span`, layer by layer.
    pub fn all_in(&self, span: Span) -> impl Iterator<Item = (Span, u16)> {
        self.layers().flat_map(move |layer| layer.iter(layer.touching(span)))
    }
}

impl Interrupts {
    /// Returns how many were left out.
    pub(super) fn seal(&mut self, timeline: &Timeline) -> u64 {
        let left_out = self.cpus.iter_mut().map(CpuInterrupts::seal).sum();
        let mut losses: FxHashMap<ThreadIndex, Vec<(Time, u64)>> = FxHashMap::default();
        for (own, lane) in self.cpus.iter().zip(timeline.cpus()) {
            let Some(extent) = own.outer.extent() else { continue };
            let mut interrupts = own.outer.iter(0..own.outer.len()).map(|(span, _)| span).peekable();
            for cpu_slice in
                lane.cpu_slices_from(extent.from).take_while(|cpu_slice| cpu_slice.span.from < extent.to)
            {
                let mut nanos = 0;
                while let Some(ended) = interrupts.next_if(|next| next.to <= cpu_slice.span.to) {
                    nanos += ended.clipped_to(cpu_slice.span).nanos();
                }
                nanos += interrupts.peek().map_or(0, |next| next.clipped_to(cpu_slice.span).nanos());
                if let (Occupant::Thread(thread), 1..) = (cpu_slice.state, nanos) {
                    losses.entry(thread).or_default().push((cpu_slice.span.to, nanos));
                }
            }
        }
        for (thread, mut runs) in losses {
            runs.sort_unstable();
            let sums = self.stolen.entry(thread).or_default();
            let mut sum = 0;
            for (end, nanos) in runs {
                sum += nanos;
                sums.push(end, Level::Whole(sum as i64));
            }
            sums.seal();
        }
        left_out
    }

    pub fn count(&self) -> usize {
        self.cpus.iter().flat_map(CpuInterrupts::layers).map(Spans::len).sum()
    }

    pub fn is_empty(&self) -> bool {
        self.sources.is_empty()
    }

    pub fn has_struck(&self, thread: ThreadIndex) -> bool {
        self.stolen.contains_key(&thread)
    }

    /// How much of a thread's running before `time` went to interrupts.
    pub fn stolen_until(&self, timeline: &Timeline, thread: ThreadIndex, time: Time) -> u64 {
        let Some(sums) = self.stolen.get(&thread) else { return 0 };
        let of_ended_runs = match sums.step_at(time) {
            Some((_, Level::Whole(sum))) => sum as u64,
            _ => 0,
        };
        let of_this_run = timeline.lane(thread).interval_at(time).and_then(|interval| {
            let State::Running { cpu: Some(cpu), .. } = interval.state else { return None };
            Some(self.cpus.get(cpu as usize)?.outer.covered(Span::new(interval.span.from, time)))
        });
        of_ended_runs + of_this_run.unwrap_or(0)
    }

    pub fn stolen(&self, timeline: &Timeline, thread: ThreadIndex, span: Span) -> u64 {
        self.stolen_until(timeline, thread, span.to)
            .saturating_sub(self.stolen_until(timeline, thread, span.from))
    }

    pub fn heap_bytes(&self) -> usize {
        self.cpus
            .iter()
            .flat_map(CpuInterrupts::layers)
            .map(Spans::heap_bytes)
            .chain(self.stolen.values().map(Levels::heap_bytes))
            .sum()
    }
}
