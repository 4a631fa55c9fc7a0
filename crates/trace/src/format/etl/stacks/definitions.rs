//! What stacks refer to: images, methods, stack keys, threads' processes and the sampling rate.
//!
//! Much of this is written only at the end of a trace, so it is read in a pass of its own before any stack.
//!
//! An *image* is a loaded executable or library, and a *method* is compiled .NET code. A *stack key* is a number that
//! an event gives in place of a stack, and that a later event defines.

use rustc_hash::FxHashMap;

use super::images::CodeHistory;
use super::keys::StackKeys;
use crate::base::bytes::u32_at;
use crate::base::error::Fallible;
use crate::base::monitor::Monitor;

use crate::event::Time;
use crate::format::etl::buffer::{self, Buffer};
use crate::format::etl::file::Etl;
use crate::format::etl::payload::STACK_PREFIX_BYTES;
use crate::format::etl::record::{Class, DOTNET, DOTNET_RUNDOWN, EtlEvent, EventIter, IMAGE_ID, hook};

/// Windows' default time between samples, which a trace need not state.
const DEFAULT_INTERVAL_NANOS: u64 = 1_000_000;

#[derive(Default)]
pub struct StackDefinitions {
    pub images: CodeHistory,
    pub keys: StackKeys,
    /// For each tid, the pids that it has belonged to, each with the time from which that holds. In time order.
    processes: FxHashMap<u32, Vec<(Time, u32)>>,
    /// Each time at which the sampling rate was set, with the nanoseconds between samples. In time order.
    intervals: Vec<(Time, u64)>,
}

/// The value of the last change at or before `time`, or else of the first change.
fn value_at<Value: Copy>(changes: &[(Time, Value)], time: Time) -> Option<Value> {
    let past_changes = changes.partition_point(|&(from, _)| from <= time);
    changes.get(past_changes.saturating_sub(1)).map(|&(_, value)| value)
}

impl StackDefinitions {
    pub fn read(etl: &Etl, monitor: &Monitor) -> Fallible<StackDefinitions> {
        let buffers: Vec<&Buffer> =
            etl.buffers.iter().filter(|buffer| buffer.contents.has_stack_definitions).collect();
        let mut definitions = StackDefinitions::default();
        buffer::visit_in_order(&etl.source, &buffers, "reading modules", monitor, |events| {
            for event in EventIter::new(events) {
                if let Some(ticks) = event.ticks() {
                    definitions.add(&event, etl.header.clock.time(ticks));
                }
            }
            definitions.keys.check_limit()
        })?;
        definitions.keys.sort();
        definitions.intervals.sort();
        for processes in definitions.processes.values_mut() {
            processes.sort();
        }
        Ok(definitions)
    }

    /// Takes what `event` defines, if anything. The result serves only to stop at a malformed payload.
    fn add(&mut self, event: &EtlEvent, time: Time) -> Option<()> {
        let word = |offset: usize| u32_at(event.payload, offset);
        match event.class {
            Class::Kernel(
                hook @ (hook::IMAGE_LOAD_AS_PROCESS
                | hook::IMAGE_LOAD
                | hook::IMAGE_UNLOAD..=hook::IMAGE_DC_END),
            ) => self.images.add_image(event, hook, time)?,
            Class::Provider(IMAGE_ID) => self.images.add_identity(event, time)?,
            Class::Provider(provider @ (DOTNET | DOTNET_RUNDOWN)) => {
                self.images.add_method(event, provider == DOTNET_RUNDOWN, time)?
            }
            Class::Kernel(hook::STACK_KEY_DELETE | hook::STACK_KEY_RUNDOWN) => {
                self.keys.define(event, time)?
            }
            Class::Kernel(hook::STACK_KEY_KERNEL | hook::STACK_KEY_USER) => {
                self.keys.note_use(event.pointer_at(STACK_PREFIX_BYTES)?, time)
            }
            Class::Kernel(hook::THREAD_START..=hook::THREAD_DC_END) => {
                let pid = word(0)?;
                let tid = word(4)?;
                self.processes.entry(tid).or_default().push((time, pid));
            }
            Class::Kernel(hook::SAMPLE_INTERVAL_CHANGE..=hook::SAMPLING_END) => {
                const TIMER_SOURCE: u32 = 0;
                let source = word(0)?;
                // The event counts in units of 100 ns.
                let interval_nanos = 100 * u64::from(word(4)?);
                if source == TIMER_SOURCE && interval_nanos > 0 {
                    self.intervals.push((time, interval_nanos));
                }
            }
            _ => {}
        }
        Some(())
    }

    pub fn process_of(&self, tid: u32, time: Time) -> Option<u32> {
        value_at(self.processes.get(&tid)?, time)
    }

    /// The nanoseconds between samples at `time`.
    pub fn interval_at(&self, time: Time) -> u64 {
        value_at(&self.intervals, time).unwrap_or(DEFAULT_INTERVAL_NANOS)
    }
}
