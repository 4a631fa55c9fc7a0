//! What events refer to: the paths of files, the names of drivers, and the layouts of providers' events.
//!
//! Much of this is written only at the end of a trace, so it is read in a pass of its own before it is needed.
//!
//! A *provider* is a source of Windows events, identified by a GUID.

use std::collections::BTreeMap;

use rustc_hash::FxHashMap;

use super::buffer::{self, Buffer};
use super::header::EtlClock;
use super::payload::{ImageEvent, is_kernel_address, utf16_text};
use super::providers::Providers;
use super::record::{Class, EtlEvent, EventIter, hook};
use crate::base::error::Fallible;
use crate::base::monitor::Monitor;
use crate::event::Time;
use crate::os::source::Source;
use crate::stacks::base_name;

#[derive(Default)]
pub struct Descriptions {
    pub providers: Providers,
    /// For each file key, the events that name it, in time order. A key is the address of a kernel object.
    files: FxHashMap<u64, Vec<FileNaming>>,
    /// For each driver's first address, its end address and its name. `None` where different drivers have lain there.
    drivers: BTreeMap<u64, Option<(u64, String)>>,
}

/// An event that ties a file key to a path.
struct FileNaming {
    time: Time,
    /// True if the key stands for the path from `time` on, and false if it did so until `time`.
    is_beginning: bool,
    path: String,
}

impl Descriptions {
    pub fn read(
        source: &Source,
        buffers: &[Buffer],
        clock: &EtlClock,
        monitor: &Monitor,
    ) -> Fallible<Descriptions> {
        let buffers: Vec<&Buffer> =
            buffers.iter().filter(|buffer| buffer.contents.has_descriptions).collect();
        let mut descriptions = Descriptions::default();
        buffer::visit_in_order(source, &buffers, "reading descriptions", monitor, |events| {
            for event in EventIter::new(events) {
                if let Some(ticks) = event.ticks() {
                    descriptions.add(&event, clock.time(ticks));
                }
            }
            Ok(())
        })?;
        for namings in descriptions.files.values_mut() {
            namings.sort_by_key(|naming| naming.time);
        }
        Ok(descriptions)
    }

    /// Takes what `event` describes, if anything. The result serves only to stop at a malformed payload.
    fn add(&mut self, event: &EtlEvent, time: Time) -> Option<()> {
        match event.class {
            Class::Kernel(hook) if hook::names_a_file(hook) => {
                let path = utf16_text(event.payload.get(event.pointer_size..)?)?;
                let is_beginning = matches!(hook, hook::FILE_NAME | hook::FILE_CREATE);
                self.files.entry(event.pointer_at(0)?).or_default().push(FileNaming {
                    time,
                    is_beginning,
                    path,
                });
            }
            Class::Kernel(
                hook::IMAGE_LOAD_AS_PROCESS | hook::IMAGE_LOAD | hook::IMAGE_UNLOAD..=hook::IMAGE_DC_END,
            ) => {
                let image = ImageEvent::parse(event)?;
                if image.pid == 0 || is_kernel_address(image.base) {
                    let driver = Some((image.addresses().end, base_name(&image.path).to_owned()));
                    let known = self.drivers.entry(image.base).or_insert(driver.clone());
                    if *known != driver {
                        *known = None;
                    }
                }
            }
            Class::Provider(_) => self.providers.learn(event)?,
            Class::Kernel(_) | Class::Other => {}
        }
        Some(())
    }

    /// The path that `key` stood for at `time`. Keys are reused. If the key's latest naming up to `time` is a
    /// beginning, that gives the path. Otherwise the next naming gives it, if that is an end.
    pub fn file(&self, key: u64, time: Time) -> Option<&str> {
        let namings = self.files.get(&key)?;
        let (before, after) = namings.split_at(namings.partition_point(|naming| naming.time <= time));
        let naming = match (before.last(), after.first()) {
            (Some(latest), _) if latest.is_beginning => latest,
            (_, Some(next)) if !next.is_beginning => next,
            _ => return None,
        };
        Some(&naming.path)
    }

    /// The file name of the driver that `address` lies in.
    pub fn driver(&self, address: u64) -> Option<&str> {
        let (_, driver) = self.drivers.range(..=address).next_back()?;
        let (end, name) = driver.as_ref()?;
        (address < *end).then_some(name)
    }
}
