//! One look through a buffer, to learn what the index needs.

use std::ops::Range;

use serde::{Deserialize, Serialize};

use super::buffer::Buffer;
use super::compact::{self, Entry};
use super::header::EtlClock;
use super::marks::{self, OwnMark};
use super::providers::{ProviderEvent, START, STOP};
use super::record::{
    CUT_BLOCK, Class, DOTNET, DOTNET_RUNDOWN, EVENT_DESCRIPTIONS, Events, Guid, IMAGE_ID, RawEvent,
    UNDO_BLOCK, hook,
};
use super::skippable::Times;
use super::wait_reasons::LastEntry;
use super::writers::Writers;
use super::{activity, cut};
use crate::base::bytes::{u32_at, u64_at};
use crate::event::{Kinds, Mark, ProblemKind, Problems, Tid, Time};

/// Records in one chunk. A compressed buffer is never split, since each part would unpack all of it.
const PART_WEIGHT: u32 = 4096;
/// This much of other events, such as samples and their stacks, ends a chunk, so that it is not read again.
const GAP_BYTES: usize = 16 << 10;

#[derive(Default, Serialize, Deserialize)]
pub struct Scan {
    pub parts: Vec<ScannedPart>,
    /// From its first module to its last. A load has no use for them, so they are in no other part.
    pub modules: Option<ScannedPart>,
    pub first_ticks: Option<u64>,
    pub last: Time,
    pub code: CodeEvents,
    pub holds: Holds,
    pub times: Times,
    pub is_sound: bool,
    pub largest_event: usize,
    /// A sum over its events but our marks, which does not change when they move between buffers.
    pub identity: u64,
    pub marks: Vec<Mark>,
    pub has_newer_marks: bool,
    pub has_undo_block: bool,
    #[serde(skip)]
    pub writers: Writers,
    pub cut_block: Vec<u8>,
    /// Tids with their ticks.
    pub starts: Vec<(Tid, u64)>,
    pub exits: Vec<(Tid, u64)>,
    /// The entries of its batches that may be an exited thread's last.
    pub last_entries: Vec<LastEntry>,
    pub problems: Problems,
}

/// What a buffer holds for the pass that reads stacks.
#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub struct CodeEvents {
    /// Or samples.
    pub has_stacks: bool,
    /// One follows a switch or a wake-up with its time.
    pub has_switch_stacks: bool,
    /// What must be known before any stack is read: images, methods, threads, keys and sampling rates.
    pub has_definitions: bool,
}

/// The same for the passes that read activity and list events.
#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub struct Holds {
    pub activity: bool,
    /// Of files, drivers or providers' events.
    pub descriptions: bool,
}

#[derive(Serialize, Deserialize)]
pub struct ScannedPart {
    pub events: Range<usize>,
    pub start: Time,
    pub weight: u32,
    pub kinds: Kinds,
    /// If it has a batch: the first outgoing thread, unless that batch is unreadable.
    pub first_outgoing: Option<Option<Tid>>,
    /// Its own events, without those between them. Empty for modules.
    #[serde(skip)]
    pub sifted: Vec<u8>,
}

impl ScannedPart {
    /// An empty one, at that event.
    fn at(event: &RawEvent, start: Time) -> ScannedPart {
        let events = event.offset..event.offset;
        ScannedPart { events, start, weight: 0, kinds: Kinds::NONE, first_outgoing: None, sifted: Vec::new() }
    }
}

#[inline]
pub fn kinds_of(hook: u16) -> Kinds {
    match hook {
        hook::SWITCH => Kinds::SWITCHES,
        hook::COMPACT_BATCH => Kinds::SWITCHES | Kinds::COMPACT_SWITCHES,
        hook::READY_THREAD => Kinds::WAKE_UPS,
        hook::THREAD_START => Kinds::STARTS | Kinds::THREAD_INFO | Kinds::START_ADDRESSES,
        hook::THREAD_END => Kinds::EXITS | Kinds::THREAD_INFO | Kinds::START_ADDRESSES,
        hook::THREAD_DC_START | hook::THREAD_DC_END => Kinds::THREAD_INFO | Kinds::START_ADDRESSES,
        hook::THREAD_SET_NAME => Kinds::THREAD_INFO,
        hook::IMAGE_LOAD_AS_PROCESS | hook::IMAGE_LOAD | hook::IMAGE_UNLOAD..=hook::IMAGE_DC_END => {
            Kinds::MODULES
        }
        hook::PROCESS_START..=hook::PROCESS_DC_END => Kinds::PROCESSES,
        hook::MARK => Kinds::MARKS,
        _ => Kinds::NONE,
    }
}

/// `is_whole`: `data` is all that the buffer says it has.
pub fn scan(buffer: &Buffer, data: &[u8], is_whole: bool, clock: &EtlClock) -> Scan {
    let mut scanner =
        Scanner { scan: Scan::default(), buffer, clock, entries: Vec::new(), last_scheduled: [u64::MAX; 2] };
    let mut events = Events::new(data);
    events.visit_all(
        #[inline(always)]
        |event| scanner.event(event),
    );
    scanner.scan.is_sound = is_whole && events.damaged_rest().is_none();
    scanner.scan
}

struct Scanner<'a> {
    scan: Scan,
    buffer: &'a Buffer,
    clock: &'a EtlClock,
    entries: Vec<Entry>,
    /// The ticks of the last switch, and of the last wake-up.
    last_scheduled: [u64; 2],
}

impl Scanner<'_> {
    #[inline(always)]
    fn event(&mut self, event: RawEvent) {
        let scan = &mut self.scan;
        scan.largest_event = scan.largest_event.max(event.bytes.len());
        match marks::parse_own(&event) {
            Some(OwnMark::Readable(mark)) => return scan.marks.push(mark),
            Some(OwnMark::Newer) => scan.has_newer_marks = true,
            None => {}
        }
        if event.class == Class::Provider(UNDO_BLOCK) {
            scan.has_undo_block = true;
            return;
        }
        let Some(ticks) = event.ticks() else { return };
        scan.identity = scan
            .identity
            .wrapping_add((ticks ^ event.bytes.len() as u64).wrapping_mul(0x9E37_79B9_7F4A_7C15) >> 3);
        scan.first_ticks.get_or_insert(ticks);
        scan.times.all.add(ticks);
        scan.times.has_lasting = scan.times.has_lasting || cut::may_last(&event);
        match event.class {
            Class::Kernel(hook) if kinds_of(hook) == Kinds::MODULES => self.module(&{ event }, ticks),
            Class::Kernel(hook) if kinds_of(hook) != Kinds::NONE => {
                self.scheduler_event(&{ event }, hook, ticks)
            }
            Class::Kernel(hook::SAMPLE) => scan.code.has_stacks = true,
            Class::Kernel(hook @ hook::STACK_WALK..=hook::STACK_KEY_USER) => {
                scan.code.has_stacks = true;
                scan.code.has_definitions |= hook != hook::STACK_WALK;
                if let Some(owner) = u64_at(event.payload, 0) {
                    scan.code.has_switch_stacks |= self.last_scheduled.contains(&owner);
                    scan.times.all.add(owner);
                }
            }
            Class::Kernel(hook::SAMPLE_INTERVAL_CHANGE..=hook::SAMPLING_END) => {
                scan.code.has_definitions = true
            }
            Class::Kernel(hook::FILE_NAME | hook::FILE_CREATE | hook::FILE_DELETE | hook::FILE_RUNDOWN) => {
                scan.holds.descriptions = true
            }
            Class::Kernel(hook) => scan.holds.activity |= activity::is_a_step(hook),
            Class::Provider(provider) => self.provider_event(&{ event }, provider),
            Class::Other => {}
        }
    }

    #[inline(never)]
    fn provider_event(&mut self, event: &RawEvent, provider: Guid) {
        const MANIFEST: u8 = 254;
        let scan = &mut self.scan;
        let opcode = ProviderEvent::opcode_of(event);
        scan.code.has_definitions |= matches!(provider, IMAGE_ID | DOTNET | DOTNET_RUNDOWN);
        scan.holds.descriptions |= provider == EVENT_DESCRIPTIONS || opcode == Some(MANIFEST);
        scan.holds.activity |= provider == activity::PROCESSOR_POWER || matches!(opcode, Some(START | STOP));
        if provider == CUT_BLOCK {
            scan.cut_block.extend(event.payload);
        } else if !cut::may_last(event) {
            scan.writers.add(event);
        }
    }

    #[inline(never)]
    fn module(&mut self, event: &RawEvent, ticks: u64) {
        self.scan.code.has_definitions = true;
        self.scan.holds.descriptions = true;
        let start = self.clock.time(ticks);
        let part = self.scan.modules.get_or_insert_with(|| ScannedPart::at(event, start));
        part.kinds = Kinds::MODULES;
        part.events.end = event.end();
        part.start = part.start.min(start);
    }

    #[inline(never)]
    fn scheduler_event(&mut self, event: &RawEvent, hook: u16, mut ticks: u64) {
        let scan = &mut self.scan;
        scan.last = scan.last.max(self.clock.time(ticks));
        scan.code.has_definitions |= (hook::THREAD_START..=hook::THREAD_DC_END).contains(&hook);
        let mut weight = 1;
        let mut first_outgoing = None;
        match (hook, u32_at(event.payload, 4)) {
            (hook::SWITCH, _) => {
                self.last_scheduled[0] = ticks;
                scan.times.switches.add(ticks);
            }
            (hook::READY_THREAD, _) => self.last_scheduled[1] = ticks,
            (hook::THREAD_START, Some(tid)) => scan.starts.push((Tid(tid), ticks)),
            (hook::THREAD_END, Some(tid)) => scan.exits.push((Tid(tid), ticks)),
            (hook::COMPACT_BATCH, _) => {
                if let Err(fault) = compact::read(event, &mut self.entries) {
                    first_outgoing = Some(None);
                    scan.problems.add(ProblemKind::CompactMismatch, 1, || {
                        let at = self.buffer.bytes.start;
                        format!("a compact switch batch in the buffer at byte {at} {fault}, and was left out; record with classic context switches")
                    });
                } else if let Some((first, last)) = self.entries.first().zip(self.entries.last()) {
                    ticks = first.ticks;
                    scan.times.all.add(first.ticks);
                    scan.times.switches.add(first.ticks);
                    scan.times.switches.add(last.ticks);
                    weight = self.entries.len() as u32;
                    first_outgoing = Some(Some(first.tid));
                    scan.last_entries.extend(self.entries.iter().filter_map(LastEntry::of));
                }
            }
            _ => {}
        }
        let start = self.clock.time(ticks);
        let has_room =
            |part: &ScannedPart| part.weight < PART_WEIGHT && event.offset < part.events.end + GAP_BYTES;
        let part = match scan.parts.last_mut() {
            Some(part) if has_room(part) || self.buffer.is_compressed() => part,
            _ => scan.parts.push_mut(ScannedPart::at(event, start)),
        };
        part.events.end = event.end();
        part.start = part.start.min(start);
        part.weight += weight;
        part.kinds |= kinds_of(hook);
        part.first_outgoing = part.first_outgoing.or(first_outgoing);
        part.sifted.extend_from_slice(event.bytes);
        part.sifted.resize(part.sifted.len().next_multiple_of(8), 0);
    }
}
