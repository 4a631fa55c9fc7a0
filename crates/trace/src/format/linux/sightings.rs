//! Each task's first and last sample. In a trace without switches they give it threads and a length.

use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};

use super::{Comm, KernelEvent, NO_CPU, Task};
use crate::base::limits;
use crate::event::{Span, Time};
use crate::format::reader::Record;

#[derive(Default, Serialize, Deserialize)]
pub struct Sightings(FxHashMap<i32, (Task, Span)>);

impl Sightings {
    #[inline]
    pub fn add(&mut self, task: Task, when: Span) {
        // One more than the limit is enough for the load to refuse.
        if self.0.len() <= limits::THREADS + 1 {
            let (_, seen) = self.0.entry(task.tid).or_insert((task, when));
            *seen = seen.joined(when);
        }
    }

    pub fn append(&mut self, others: Sightings) {
        others.0.into_values().for_each(|(task, seen)| self.add(task, seen));
    }

    /// `on_trace_clock` converts the times that were added.
    pub fn records(&self, on_trace_clock: impl Fn(Time) -> Time) -> Vec<Record> {
        let mut sightings: Vec<(Task, Span)> = self.0.values().copied().collect();
        sightings.sort_by_key(|(task, _)| task.tid);
        let mut records = Vec::new();
        for (task, seen) in sightings {
            for time in [seen.from, seen.to] {
                Record::push_linux(
                    &mut records,
                    on_trace_clock(time),
                    NO_CPU,
                    task,
                    KernelEvent::Sampled(Comm::default()),
                );
            }
        }
        records
    }
}
