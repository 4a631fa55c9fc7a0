//! Collects *sightings*: the times of each task's first and last CPU sample. A trace without switches gets its threads
//! and its length from them.

use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};

use super::{Comm, KernelEvent, NO_CPU, Task};
use crate::base::limits;
use crate::event::{Span, Time};
use crate::format::reader::Record;

/// By tid: the task, and the span from its first sample to its last.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Sightings(FxHashMap<i32, (Task, Span)>);

impl Sightings {
    #[inline]
    pub fn add(&mut self, task: Task, when: Span) {
        // The map stops growing just past the limit on threads. That is enough for the trace to be refused later, when
        // its timeline is built.
        if self.0.len() <= limits::THREADS + 1 {
            let (_, seen) = self.0.entry(task.tid).or_insert((task, when));
            *seen = seen.joined(when);
        }
    }

    pub fn append(&mut self, others: Sightings) {
        for (task, seen) in others.0.into_values() {
            self.add(task, seen);
        }
    }

    /// A record for each task's first and last sample. `on_trace_clock` converts a time given to `add` to the trace's
    /// clock.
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
