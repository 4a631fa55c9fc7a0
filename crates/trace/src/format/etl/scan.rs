//! The one scan of a buffer when the file is opened, which learns all that the index needs.
//!
//! The scan divides the buffer's scheduler events into *runs*, each of which becomes a chunk of the index.
//!
//! A chunk is the unit of decoding, and a run's *weight* is its number of records. A *load* is the later pass that
//! builds the timeline. A compact *batch* is one event that packs many context switches, each naming only the thread
//! that leaves the CPU. A *hook* is the id of a kernel event's type. *Ticks* are times in the units of the trace's own
//! clock. A *cut* is a time range of a trace, exported as a trace of its own. An *image* is a loaded executable or
//! library. *Activity* is interrupts, disk requests and other work beside scheduling. A *lasting* event (`may_last`)
//! matters beyond its own time.

use std::ops::Range;

use serde::{Deserialize, Serialize};

use super::activity;
use super::buffer::Buffer;
use super::compact::{self, CompactEntry};
use super::contents::BufferContents;
use super::decode::kinds_of;
use super::header::EtlClock;
use super::marks::{self, OwnMark};
use super::payload::utf16_text;
use super::providers::ProviderEvent;
use super::record::{
    CUT_BLOCK, Class, DOTNET, DOTNET_RUNDOWN, EVENT_DESCRIPTIONS, EtlEvent, EventIter, Guid, IMAGE_ID,
    UNDO_BLOCK, hook,
};
use super::skippable::may_last;
use super::wait_reasons::{ExitEvidence, StateEntry};
use super::writers::WriterThreads;
use crate::base::bytes::{u32_at, u64_at};
use crate::event::{Kinds, Mark, ProblemKind, Problems, Tid, Time};

/// A run ends once it has this many records. A compressed buffer is never split, since each run would unpack all of it.
const MAX_RUN_WEIGHT: u32 = 4096;
/// This many bytes of other events, such as samples and their stacks, end a run, so that a load need not read them.
const MAX_GAP_BYTES: usize = 16 << 10;
/// In the configuration event for the CPUs, the computer's name follows five 32-bit numbers.
const COMPUTER_NAME_OFFSET: usize = 20;

/// What the scan found in one buffer. The fields that are not serialized are moved elsewhere before the index is saved.
#[derive(Default, Serialize, Deserialize)]
pub struct BufferScan {
    pub runs: Vec<ScannedRun>,
    /// The run from the first image event to the last. A load has no use for image events, so no other run
    /// yields them.
    pub image_run: Option<ScannedRun>,
    /// The time of the latest scheduler event.
    pub last_time: Time,
    pub largest_event_bytes: usize,
    /// A sum of the events' hashes, without runlane's marks. The file's total stays the same when events move between
    /// buffers, as they do when marks are saved.
    pub identity: u64,
    /// The marks that runlane saved.
    pub marks: Vec<Mark>,
    /// A later release of runlane saved a mark that this one cannot read.
    pub has_newer_marks: bool,
    /// The computer's name, if the buffer has the event that gives it.
    pub host: Option<String>,
    /// This buffer's share of the blocks that describe a cut.
    pub cut_block: Vec<u8>,
    #[serde(skip)]
    pub contents: BufferContents,
    /// The threads that wrote events other than the kernel's.
    #[serde(skip)]
    pub writers: WriterThreads,
    /// Thread exits and the switches around them, from which the kernel's number of wait reasons is worked out.
    #[serde(skip)]
    pub exit_evidence: ExitEvidence,
    #[serde(skip)]
    pub problems: Problems,
}

#[derive(Serialize, Deserialize)]
pub struct ScannedRun {
    /// The range within the buffer's decompressed events.
    pub events: Range<usize>,
    /// The time of the earliest record.
    pub start: Time,
    /// How many records the run yields.
    pub weight: u32,
    pub kinds: Kinds,
    /// The outgoing thread of the run's first compact switch. `None` if the run has no batch, and `Some(None)` if its
    /// first batch is damaged.
    pub first_outgoing: Option<Option<Tid>>,
    /// A copy of the run's scheduler events, without the other events between them. Empty for a run of images.
    #[serde(skip)]
    pub cached_events: Vec<u8>,
}

impl ScannedRun {
    /// An empty run that starts at `event`.
    fn starting_at(event: &EtlEvent, start: Time) -> ScannedRun {
        let events = event.offset..event.offset;
        ScannedRun {
            events,
            start,
            weight: 0,
            kinds: Kinds::NONE,
            first_outgoing: None,
            cached_events: Vec::new(),
        }
    }
}

/// Scans the events in `data`. `is_whole` says whether `data` is all that `buffer` should hold.
pub fn scan(buffer: &Buffer, data: &[u8], is_whole: bool, clock: &EtlClock) -> BufferScan {
    let mut scanner = BufferScanner {
        scan: BufferScan::default(),
        buffer,
        clock,
        entries: Vec::new(),
        last_switch_ticks: u64::MAX,
        last_wake_up_ticks: u64::MAX,
    };
    let mut events = EventIter::new(data);
    events.visit_all(
        #[inline(always)]
        |event| scanner.event(event),
    );
    scanner.scan.contents.is_intact = is_whole && events.damaged_rest().is_none();
    scanner.scan
}

struct BufferScanner<'a> {
    scan: BufferScan,
    buffer: &'a Buffer,
    clock: &'a EtlClock,
    /// Scratch space for the entries of one batch.
    entries: Vec<CompactEntry>,
    /// The times of the latest switch and wake-up, by which their stacks are recognised. `u64::MAX` before the first.
    last_switch_ticks: u64,
    last_wake_up_ticks: u64,
}

impl BufferScanner<'_> {
    #[inline(always)]
    fn event(&mut self, event: EtlEvent) {
        let scan = &mut self.scan;
        scan.largest_event_bytes = scan.largest_event_bytes.max(event.bytes.len());
        match marks::parse_own(&event) {
            Some(OwnMark::Readable(mark)) => {
                scan.marks.push(mark);
                scan.contents.has_own_marks = true;
                return;
            }
            Some(OwnMark::Newer) => scan.has_newer_marks = true,
            None => {}
        }
        if event.class == Class::Provider(UNDO_BLOCK) {
            scan.contents.has_undo_block = true;
            return;
        }
        let Some(ticks) = event.ticks() else { return };
        // A multiplicative hash of the event's time and length. The constant is 2^64 divided by the golden ratio.
        let hash = (ticks ^ event.bytes.len() as u64).wrapping_mul(0x9E37_79B9_7F4A_7C15) >> 3;
        scan.identity = scan.identity.wrapping_add(hash);
        scan.contents.first_ticks.get_or_insert(ticks);
        scan.contents.all_ticks.add(ticks);
        scan.contents.has_lasting_events = scan.contents.has_lasting_events || may_last(&event);
        // `&{ event }` borrows a copy, which lets `event` itself stay in registers.
        match event.class {
            Class::Kernel(hook) if kinds_of(hook) == Kinds::MODULES => self.image_event(&{ event }, ticks),
            Class::Kernel(hook) if kinds_of(hook) != Kinds::NONE => {
                self.scheduler_event(&{ event }, hook, ticks)
            }
            Class::Kernel(hook::SAMPLE) => scan.contents.has_stacks = true,
            Class::Kernel(hook @ hook::STACK_WALK..=hook::STACK_KEY_USER) => {
                scan.contents.has_stacks = true;
                scan.contents.has_stack_definitions |= hook != hook::STACK_WALK;
                // A stack starts with the time of the event that it belongs to. A key's definition has the
                // key there instead.
                let is_definition = matches!(hook, hook::STACK_KEY_DELETE | hook::STACK_KEY_RUNDOWN);
                if !is_definition && let Some(owner_ticks) = u64_at(event.payload, 0) {
                    scan.contents.has_switch_stacks |=
                        owner_ticks == self.last_switch_ticks || owner_ticks == self.last_wake_up_ticks;
                    scan.contents.all_ticks.add(owner_ticks);
                }
            }
            Class::Kernel(hook::SAMPLE_INTERVAL_CHANGE..=hook::SAMPLING_END) => {
                scan.contents.has_stack_definitions = true
            }
            Class::Kernel(hook::CONFIG_CPU) => {
                scan.host = event.payload.get(COMPUTER_NAME_OFFSET..).and_then(utf16_text)
            }
            Class::Kernel(hook) if hook::names_a_file(hook) => scan.contents.has_descriptions = true,
            Class::Kernel(hook) => scan.contents.has_activity |= activity::is_activity(hook),
            Class::Provider(provider) => self.provider_event(&{ event }, provider),
            Class::Other => {}
        }
    }

    #[inline(never)]
    fn provider_event(&mut self, event: &EtlEvent, provider: Guid) {
        const MANIFEST_OPCODE: u8 = 254;
        let scan = &mut self.scan;
        let opcode = ProviderEvent::opcode_of(event);
        scan.contents.has_stack_definitions |= matches!(provider, IMAGE_ID | DOTNET | DOTNET_RUNDOWN);
        scan.contents.has_descriptions |= provider == EVENT_DESCRIPTIONS || opcode == Some(MANIFEST_OPCODE);
        scan.contents.has_activity |= provider == activity::PROCESSOR_POWER
            || opcode.is_some_and(|opcode| super::provider_slices::may_make_slice(provider, opcode));
        if provider == CUT_BLOCK {
            scan.cut_block.extend(event.payload);
        } else if !may_last(event) {
            scan.writers.add(event);
        }
    }

    #[inline(never)]
    fn image_event(&mut self, event: &EtlEvent, ticks: u64) {
        self.scan.contents.has_stack_definitions = true;
        self.scan.contents.has_descriptions = true;
        let start = self.clock.time(ticks);
        let run = self.scan.image_run.get_or_insert_with(|| ScannedRun::starting_at(event, start));
        run.kinds = Kinds::MODULES;
        run.events.end = event.end();
        run.start = run.start.min(start);
    }

    /// Adds an event to the current run, or starts a new run with it.
    #[inline(never)]
    fn scheduler_event(&mut self, event: &EtlEvent, hook: u16, mut ticks: u64) {
        let scan = &mut self.scan;
        scan.last_time = scan.last_time.max(self.clock.time(ticks));
        scan.contents.has_stack_definitions |= (hook::THREAD_START..=hook::THREAD_DC_END).contains(&hook);
        let mut weight = 1;
        let mut first_outgoing = None;
        // A thread event has its tid at offset 4.
        match (hook, u32_at(event.payload, 4)) {
            (hook::SWITCH, _) => {
                self.last_switch_ticks = ticks;
                scan.contents.switch_ticks.add(ticks);
            }
            (hook::READY_THREAD, _) => self.last_wake_up_ticks = ticks,
            (hook::THREAD_START, Some(tid)) => scan.exit_evidence.starts.push((Tid(tid), ticks)),
            (hook::THREAD_END, Some(tid)) => scan.exit_evidence.exits.push((Tid(tid), ticks)),
            (hook::COMPACT_BATCH, _) => {
                if let Err(fault) = compact::read(event, &mut self.entries) {
                    first_outgoing = Some(None);
                    scan.problems.add(ProblemKind::CompactMismatch, 1, || {
                        let offset = self.buffer.bytes.start;
                        format!("a compact switch batch in the buffer at byte {offset} {fault}, and was left out; record with classic context switches")
                    });
                } else if let (Some(first), Some(last)) = (self.entries.first(), self.entries.last()) {
                    // A batch is written long after its switches, so its run starts with the first of them.
                    ticks = first.ticks;
                    scan.contents.all_ticks.add(first.ticks);
                    scan.contents.switch_ticks.add(first.ticks);
                    scan.contents.switch_ticks.add(last.ticks);
                    weight = self.entries.len() as u32;
                    first_outgoing = Some(Some(first.tid));
                    scan.exit_evidence.state_entries.extend(self.entries.iter().filter_map(StateEntry::of));
                }
            }
            _ => {}
        }
        let start = self.clock.time(ticks);
        let has_room =
            |run: &ScannedRun| run.weight < MAX_RUN_WEIGHT && event.offset < run.events.end + MAX_GAP_BYTES;
        let run = match scan.runs.last_mut() {
            Some(run) if has_room(run) || self.buffer.is_compressed() => run,
            _ => scan.runs.push_mut(ScannedRun::starting_at(event, start)),
        };
        run.events.end = event.end();
        run.start = run.start.min(start);
        run.weight += weight;
        run.kinds |= kinds_of(hook);
        run.first_outgoing = run.first_outgoing.or(first_outgoing);
        run.cached_events.extend_from_slice(event.bytes);
        run.cached_events.resize(run.cached_events.len().next_multiple_of(8), 0);
    }
}
