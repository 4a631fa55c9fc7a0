//! What events refer to: files, drivers and providers' layouts. Much of it is written only at the end of a trace.

use std::collections::BTreeMap;
use std::io;

use rustc_hash::FxHashMap;

use super::Etl;
use super::buffer::Buffer;
use super::decode::{image_parts, utf16_name};
use super::providers::Providers;
use super::record::{Class, Events, RawEvent, hook};
use crate::base::error::Fallible;
use crate::base::monitor::Monitor;
use crate::base::parallel;
use crate::event::Time;
use crate::format::reader::Scratch;
use crate::stacks::base_name;

#[derive(Default)]
pub struct Descriptions {
    pub providers: Providers,
    /// By key, in time order.
    files: FxHashMap<u64, Vec<Naming>>,
    /// By first address: its end and its name. `None` where several have lain there.
    drivers: BTreeMap<u64, Option<(u64, String)>>,
}

struct Naming {
    time: Time,
    /// The key stands for it from here on. Otherwise it did until here.
    is_beginning: bool,
    path: String,
}

impl Descriptions {
    pub fn read(etl: &Etl, monitor: &Monitor) -> Fallible<Descriptions> {
        let buffers: Vec<&Buffer> = etl.buffers.iter().filter(|buffer| buffer.holds.descriptions).collect();
        let unpack = |buffer: &&Buffer, scratch: &mut Scratch| -> io::Result<Vec<u8>> {
            Ok(buffer.events(&etl.source, scratch)?.0.to_vec())
        };
        let mut all = Descriptions::default();
        monitor.begin("reading descriptions", buffers.len() as u64);
        parallel::in_order(&buffers, unpack, |results| -> Fallible<()> {
            for (done, events) in (0..).zip(results) {
                monitor.reach(done)?;
                for event in Events::new(&events?) {
                    event.ticks().and_then(|ticks| all.add(&event, etl.header.clock.time(ticks)));
                }
            }
            Ok(())
        })?;
        all.files.values_mut().for_each(|namings| namings.sort_by_key(|naming| naming.time));
        Ok(all)
    }

    fn add(&mut self, event: &RawEvent, time: Time) -> Option<()> {
        match event.class {
            Class::Kernel(
                hook @ (hook::FILE_NAME | hook::FILE_CREATE | hook::FILE_DELETE | hook::FILE_RUNDOWN),
            ) => {
                let path = utf16_name(event.payload.get(event.pointer_size..)?)?;
                let is_beginning = matches!(hook, hook::FILE_NAME | hook::FILE_CREATE);
                self.files.entry(event.pointer_at(0)?).or_default().push(Naming { time, is_beginning, path });
            }
            Class::Kernel(
                hook::IMAGE_LOAD_AS_PROCESS | hook::IMAGE_LOAD | hook::IMAGE_UNLOAD..=hook::IMAGE_DC_END,
            ) => {
                let (addresses, _, path) = image_parts(event)
                    .filter(|(addresses, pid, _)| pid.0 == 0 || addresses.start >> 63 == 1)?;
                let driver = Some((addresses.end, base_name(&path).to_owned()));
                let known = self.drivers.entry(addresses.start).or_insert(driver.clone());
                known.take_if(|known| Some(&*known) != driver.as_ref());
            }
            Class::Provider(_) => self.providers.learn(event)?,
            Class::Kernel(_) | Class::Other => {}
        }
        Some(())
    }

    /// Keys are reused, so it is the last file to get this one, unless that was deleted, or else the next to give it up.
    pub fn file(&self, key: u64, time: Time) -> Option<&str> {
        let namings = self.files.get(&key)?;
        let (before, after) = namings.split_at(namings.partition_point(|naming| naming.time <= time));
        let naming = before
            .last()
            .filter(|last| last.is_beginning)
            .or(after.first().filter(|next| !next.is_beginning))?;
        Some(&naming.path)
    }

    pub fn driver(&self, address: u64) -> Option<&str> {
        let (end, name) = self.drivers.range(..=address).next_back()?.1.as_ref()?;
        (address < *end).then_some(name)
    }
}
