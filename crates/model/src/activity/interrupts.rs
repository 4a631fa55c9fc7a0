//! Each CPU's interrupts, at about eleven bytes each, and the time that they stole from the threads they interrupted.
//!
//! Interrupts nest, so a CPU's are kept in *layers*, within each of which none overlap.
//!
//! To *seal* them is to finish them for queries, once all have been added.

use runlane_trace::event::{InterruptKind, Level, Occupant, Span, State, ThreadIndex, Time};
use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};

use super::NameId;
use crate::store::levels::Levels;
use crate::store::spans::Spans;
use crate::timeline::Timeline;

/// The most inner layers that a CPU has. An interrupt that fits in none of them is left out.
const MAX_LAYERS: usize = 16;

/// What raised an interrupt: a device, a vector or a driver.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Source {
    pub kind: InterruptKind,
    pub name: NameId,
}

/// One CPU's interrupts. Each label is an index into [`Interrupts::sources`].
#[derive(Default, Serialize, Deserialize)]
pub struct CpuInterrupts {
    /// The interrupts that lie within no other. Together they are the time that was stolen from the CPU's threads.
    pub outer: Spans<u16>,
    /// The interrupts that lie within another, and those that ran on a thread of their own.
    inner_layers: Vec<Spans<u16>>,
    /// Interrupts that [`Self::seal`] will sort into `inner_layers`.
    unsorted: Vec<(Span, u16)>,
}

#[derive(Default, Serialize, Deserialize)]
pub struct Interrupts {
    pub sources: Vec<Source>,
    pub cpus: Vec<CpuInterrupts>,
    /// For each thread, its total stolen nanoseconds at the end of each run in which it lost any.
    stolen: FxHashMap<ThreadIndex, Levels>,
}

impl CpuInterrupts {
    /// Interrupts must arrive in the order of their ends. A nested one thus comes before the one around it, and stays
    /// in the outer layer until that arrives.
    pub(super) fn add(&mut self, span: Span, source: u16, is_threaded: bool) {
        if is_threaded {
            self.unsorted.push((span, source));
            return;
        }
        while let Some(inner) = self.outer.pop_from(span.from) {
            self.unsorted.push(inner);
        }
        if self.outer.has_room_from(span.from) {
            self.outer.push(span, source);
        } else {
            self.unsorted.push((span, source));
        }
    }

    /// Puts each unsorted interrupt in the first inner layer that has room. Returns how many fitted in none.
    fn seal(&mut self) -> u64 {
        let mut unsorted = std::mem::take(&mut self.unsorted);
        let mut left_out = 0;
        unsorted.sort_by_key(|(span, _)| span.from);
        for (span, source) in unsorted {
            if self.inner_layers.len() < MAX_LAYERS
                && !self.inner_layers.iter().any(|layer| layer.has_room_from(span.from))
            {
                self.inner_layers.push(Spans::default());
            }
            match self.inner_layers.iter_mut().find(|layer| layer.has_room_from(span.from)) {
                Some(layer) => layer.push(span, source),
                None => left_out += 1,
            }
        }
        self.inner_layers.iter_mut().chain([&mut self.outer]).for_each(Spans::seal);
        left_out
    }

    /// All the layers, the outer one first.
    pub fn layers(&self) -> impl Iterator<Item = &Spans<u16>> {
        [&self.outer].into_iter().chain(&self.inner_layers)
    }

    /// The interrupts that touch `span`, layer by layer, each with the index of its source.
    pub fn all_in(&self, span: Span) -> impl Iterator<Item = (Span, u16)> {
        self.layers().flat_map(move |layer| layer.iter(layer.touching(span)))
    }
}

impl Interrupts {
    /// Seals each CPU's layers, and sums the time stolen from each thread. Returns how many interrupts were left out.
    pub(super) fn seal(&mut self, timeline: &Timeline) -> u64 {
        let left_out = self.cpus.iter_mut().map(CpuInterrupts::seal).sum();
        for (thread, mut runs) in self.stolen_in_each_run(timeline) {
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

    /// For each thread, the end of each run in which it lost time, and the nanoseconds lost in that run.
    fn stolen_in_each_run(&self, timeline: &Timeline) -> FxHashMap<ThreadIndex, Vec<(Time, u64)>> {
        let mut runs: FxHashMap<ThreadIndex, Vec<(Time, u64)>> = FxHashMap::default();
        for (cpu, lane) in self.cpus.iter().zip(timeline.cpus()) {
            let Some(extent) = cpu.outer.extent() else { continue };
            let mut interrupts = cpu.outer.iter(0..cpu.outer.len()).map(|(span, _)| span).peekable();
            for cpu_slice in
                lane.cpu_slices_from(extent.from).take_while(|cpu_slice| cpu_slice.span.from < extent.to)
            {
                let mut nanos = 0;
                while let Some(ended) = interrupts.next_if(|next| next.to <= cpu_slice.span.to) {
                    nanos += ended.clipped_to(cpu_slice.span).nanos();
                }
                // The next interrupt may begin in this CPU slice and end in a later one.
                nanos += interrupts.peek().map_or(0, |next| next.clipped_to(cpu_slice.span).nanos());
                if let Occupant::Thread(thread) = cpu_slice.state
                    && nanos > 0
                {
                    runs.entry(thread).or_default().push((cpu_slice.span.to, nanos));
                }
            }
        }
        runs
    }

    pub fn count(&self) -> usize {
        self.cpus.iter().flat_map(CpuInterrupts::layers).map(Spans::len).sum()
    }

    pub fn is_empty(&self) -> bool {
        self.sources.is_empty()
    }

    /// Whether interrupts stole any time from `thread`.
    pub fn stole_from(&self, thread: ThreadIndex) -> bool {
        self.stolen.contains_key(&thread)
    }

    /// The nanoseconds of a thread's running before `time` that went to interrupts.
    pub fn stolen_until(&self, timeline: &Timeline, thread: ThreadIndex, time: Time) -> u64 {
        let Some(sums) = self.stolen.get(&thread) else { return 0 };
        let in_ended_runs = match sums.step_at(time) {
            Some((_, Level::Whole(sum))) => sum as u64,
            _ => 0,
        };
        let in_current_run = timeline.lane(thread).interval_at(time).and_then(|interval| {
            let State::Running { cpu: Some(cpu), .. } = interval.state else { return None };
            Some(self.cpus.get(cpu as usize)?.outer.covered(Span::new(interval.span.from, time)))
        });
        in_ended_runs + in_current_run.unwrap_or(0)
    }

    /// The nanoseconds of a thread's running within `span` that went to interrupts.
    pub fn stolen(&self, timeline: &Timeline, thread: ThreadIndex, span: Span) -> u64 {
        self.stolen_until(timeline, thread, span.to)
            .saturating_sub(self.stolen_until(timeline, thread, span.from))
    }

    pub fn heap_bytes(&self) -> usize {
        let in_layers: usize = self.cpus.iter().flat_map(CpuInterrupts::layers).map(Spans::heap_bytes).sum();
        let in_sums: usize = self.stolen.values().map(Levels::heap_bytes).sum();
        in_layers + in_sums
    }
}
