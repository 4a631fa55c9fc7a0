//! What stacks refer to. Much of it is written only at the end of a trace, so it takes a pass of its own.

use std::io;

use rustc_hash::FxHashMap;

use super::images::Images;
use super::keys::Keys;
use crate::base::bytes::u32_at;
use crate::base::error::Fallible;
use crate::base::monitor::Monitor;
use crate::base::parallel;
use crate::event::Time;
use crate::format::etl::Etl;
use crate::format::etl::buffer::Buffer;
use crate::format::etl::record::{Class, DOTNET, DOTNET_RUNDOWN, Events, IMAGE_ID, RawEvent, hook};
use crate::format::reader::Scratch;

/// Windows' own, which a trace need not state.
const USUAL_INTERVAL: u64 = 1_000_000;

#[derive(Default)]
pub struct Definitions {
    pub images: Images,
    pub keys: Keys,
    /// Each tid's processes, and from when. In time order.
    processes: FxHashMap<u32, Vec<(Time, u32)>>,
    /// The nanoseconds between samples, and from when. In time order.
    intervals: Vec<(Time, u64)>,
}

/// The last that had begun by `time`, or else the first.
fn in_force<Value: Copy>(changes: &[(Time, Value)], time: Time) -> Option<Value> {
    changes.get(changes.partition_point(|&(from, _)| from <= time).saturating_sub(1)).map(|&(_, value)| value)
}

impl Definitions {
    pub fn read(etl: &Etl, monitor: &Monitor) -> Fallible<Definitions> {
        let buffers: Vec<&Buffer> = etl.buffers.iter().filter(|buffer| buffer.code.has_definitions).collect();
        let unpack = |buffer: &&Buffer, scratch: &mut Scratch| -> io::Result<Vec<u8>> {
            Ok(buffer.events(&etl.source, scratch)?.0.to_vec())
        };
        let mut definitions = Definitions::default();
        monitor.begin("reading modules", buffers.len() as u64);
        parallel::in_order(&buffers, unpack, |results| -> Fallible<()> {
            for (done, events) in (0..).zip(results) {
                monitor.reach(done)?;
                for event in Events::new(&events?) {
                    event.ticks().and_then(|ticks| definitions.add(&event, etl.header.clock.time(ticks)));
                }
                definitions.keys.check_limit()?;
            }
            Ok(())
        })?;
        definitions.keys.sort();
        definitions.intervals.sort();
        definitions.processes.values_mut().for_each(|processes| processes.sort());
        Ok(definitions)
    }

    fn add(&mut self, event: &RawEvent, time: Time) -> Option<()> {
        let word = |at: usize| u32_at(event.payload, at);
        match event.class {
            Class::Kernel(
                hook @ (hook::IMAGE_LOAD_AS_PROCESS
                | hook::IMAGE_LOAD
                | hook::IMAGE_UNLOAD..=hook::IMAGE_DC_END),
            ) => self.images.image(event, hook, time)?,
            Class::Provider(IMAGE_ID) => self.images.identity(event, time)?,
            Class::Provider(provider @ (DOTNET | DOTNET_RUNDOWN)) => {
                self.images.method(event, provider == DOTNET_RUNDOWN, time)?
            }
            Class::Kernel(hook::STACK_KEY_DELETE | hook::STACK_KEY_RUNDOWN) => {
                self.keys.define(event, time)?
            }
            Class::Kernel(hook::STACK_KEY_KERNEL | hook::STACK_KEY_USER) => {
                self.keys.note_use(event.pointer_at(16)?, time)
            }
            Class::Kernel(hook::THREAD_START..=hook::THREAD_DC_END) => {
                self.processes.entry(word(4)?).or_default().push((time, word(0)?))
            }
            // Source 0 is the timer.
            Class::Kernel(hook::SAMPLE_INTERVAL_CHANGE..=hook::SAMPLING_END)
                if word(0)? == 0 && word(4)? > 0 =>
            {
                self.intervals.push((time, 100 * u64::from(word(4)?)))
            }
            _ => {}
        }
        Some(())
    }

    pub fn process_of(&self, tid: u32, time: Time) -> Option<u32> {
        in_force(self.processes.get(&tid)?, time)
    }

    pub fn interval_at(&self, time: Time) -> u64 {
        in_force(&self.intervals, time).unwrap_or(USUAL_INTERVAL)
    }
}
