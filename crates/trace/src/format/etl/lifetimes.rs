//! The kernel events that mark the lifetime of a process, a thread or an image. A cut needs them from outside
//! its range.
//!
//! An *image* is a loaded executable or library. A *cut* is a time range of a trace, exported as a trace of its own. A
//! *rundown* event lists something that already exists when tracing starts, or still exists when it ends.

use super::record::{Class, EtlEvent, group, hook};
use crate::base::bytes::u32_at;

/// A process, a thread or an image.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct KernelObject {
    /// The [`group`] of the object's events.
    pub group: u8,
    pub pid: u32,
    /// A thread's tid or an image's base address. 0 for a process.
    pub id: u64,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum LifeStage {
    Begins,
    /// The process or thread exits, or the image is unloaded.
    Ends,
    /// The event only shows that the object exists, as a rundown or a thread's new name does.
    Exists,
}

/// The object that `event` is about and what happens to it, if it is an event of an object's lifetime.
pub fn life_event(event: &EtlEvent) -> Option<(KernelObject, LifeStage)> {
    let Class::Kernel(hook) = event.class else { return None };
    let payload = event.payload;
    let pointer = event.pointer_size;
    let object = match hook {
        hook::PROCESS_START..=hook::PROCESS_DC_END => {
            KernelObject { group: group::PROCESS, pid: u32_at(payload, pointer)?, id: 0 }
        }
        hook::THREAD_START..=hook::THREAD_DC_END | hook::THREAD_SET_NAME => {
            KernelObject { group: group::THREAD, pid: u32_at(payload, 0)?, id: u32_at(payload, 4)?.into() }
        }
        hook::IMAGE_LOAD_AS_PROCESS | hook::IMAGE_LOAD | hook::IMAGE_UNLOAD..=hook::IMAGE_DC_END => {
            KernelObject { group: group::IMAGE, pid: u32_at(payload, 2 * pointer)?, id: event.pointer_at(0)? }
        }
        _ => return None,
    };
    let stage = match hook {
        hook::PROCESS_START | hook::THREAD_START | hook::IMAGE_LOAD_AS_PROCESS | hook::IMAGE_LOAD => {
            LifeStage::Begins
        }
        hook::PROCESS_END | hook::THREAD_END | hook::IMAGE_UNLOAD => LifeStage::Ends,
        _ => LifeStage::Exists,
    };
    Some((object, stage))
}
