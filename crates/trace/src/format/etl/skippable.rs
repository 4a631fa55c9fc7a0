//! Which buffers a cut can skip.
//!
//! Most events are *momentary*: they matter only at their own time. Others are *lasting*, such as a thread's start or
//! a file's name. A buffer with only momentary events is *skippable*: a cut of another time need not read it.
//!
//! A *cut* is a time range of a trace, exported as a trace of its own. A *hook* is the id of a kernel event's type.
//! *Ticks* are times in the units of the trace's own clock. Windows' *merge step* (`xperf -merge`) post-processes a
//! recording and adds metadata to it.

use std::ops::RangeInclusive;

use rustc_hash::FxHashMap;

use super::buffer::Buffer;
use super::file::Etl;
use super::lifetimes::life_event;
use super::providers::ProviderEvent;
use super::record::{Class, EtlEvent, Guid, hook};
use crate::base::bytes::u32_at;

/// The first four bytes of the GUID under which Windows' merge step adds the identities of images.
const IMAGE_IDENTITY_PREFIX: u32 = 0xB3E6_75D7;
/// The first four bytes of the GUIDs under which Windows' merge step adds other metadata.
const MERGE_METADATA_PREFIXES: [u32; 3] = [0x9B79_EE91, 0xBBCC_F6C1, 0xED54_DFF8];

/// Whether a cut may keep `event`, or learn from it, though it lies outside the range. The switches next to the range
/// and the stacks of events within it do not count here, since a cut finds those by their times.
#[inline]
pub fn may_last(event: &EtlEvent) -> bool {
    match event.class {
        // The commonest events come first, for speed.
        Class::Kernel(hook::SAMPLE | hook::STACK_WALK | hook::SWITCH | hook::READY_THREAD) | Class::Other => {
            false
        }
        Class::Kernel(hook::STACK_KEY_DELETE | hook::STACK_KEY_RUNDOWN) => true,
        Class::Kernel(hook) => {
            hook::names_a_file(hook) || describes_the_system(hook) || life_event(event).is_some()
        }
        Class::Provider(guid) => is_manifest(event) || is_added_by_merging(guid),
    }
}

/// Whether the hook is of the trace's own header events (group 0), the system's configuration (group 0x0B), or the
/// sampling rate.
pub fn describes_the_system(hook: u16) -> bool {
    matches!(hook, ..0x100 | 0x0B00..0x0C00 | hook::SAMPLE_INTERVAL)
}

/// Whether `event` is a fragment of a provider's manifest.
pub fn is_manifest(event: &EtlEvent) -> bool {
    ProviderEvent::of(event).is_some_and(|event| event.is_manifest())
}

pub fn is_image_identity(provider: Guid) -> bool {
    u32_at(&provider, 0) == Some(IMAGE_IDENTITY_PREFIX)
}

fn is_added_by_merging(provider: Guid) -> bool {
    is_image_identity(provider)
        || u32_at(&provider, 0).is_some_and(|prefix| MERGE_METADATA_PREFIXES.contains(&prefix))
}

/// The buffers that a cut of the ticks in `range` must read, each CPU's in time order. The cut also holds each CPU's
/// nearest switch on either side of the range.
pub fn needed_buffers<'a>(etl: &'a Etl, range: &RangeInclusive<u64>) -> Vec<&'a Buffer> {
    let mut nearest_by_cpu: FxHashMap<u32, NearestSwitches> = FxHashMap::default();
    for buffer in &etl.buffers {
        let nearest = nearest_by_cpu.entry(buffer.cpu()).or_default();
        let switches = buffer.contents.switch_ticks;
        // The buffer's other switches are further from the range, unless the buffer overlaps it and is read anyway.
        if !switches.is_empty() {
            nearest.note(switches.earliest, range);
            nearest.note(switches.latest, range);
        }
    }
    let is_needed = |buffer: &&Buffer| {
        let ticks = buffer.contents.all_ticks;
        let widened = nearest_by_cpu[&buffer.cpu()].widen(range);
        let overlaps = ticks.latest >= *widened.start() && ticks.earliest <= *widened.end();
        buffer.contents.has_lasting_events || overlaps
    };
    etl.time_order().into_iter().map(|index| &etl.buffers[index]).filter(is_needed).collect()
}

/// The ticks of a CPU's last switch before a range, and of its first after it.
#[derive(Clone, Copy, Default)]
pub struct NearestSwitches {
    before: Option<u64>,
    after: Option<u64>,
}

impl NearestSwitches {
    /// Takes one of the CPU's switches into account.
    pub fn note(&mut self, switch_ticks: u64, range: &RangeInclusive<u64>) {
        if switch_ticks < *range.start() {
            self.before = Some(self.before.map_or(switch_ticks, |before| before.max(switch_ticks)));
        } else if switch_ticks > *range.end() {
            self.after = Some(self.after.map_or(switch_ticks, |after| after.min(switch_ticks)));
        }
    }

    /// `range`, extended to the nearest switch on each side that has one.
    pub fn widen(self, range: &RangeInclusive<u64>) -> RangeInclusive<u64> {
        self.before.unwrap_or(*range.start())..=self.after.unwrap_or(*range.end())
    }
}
