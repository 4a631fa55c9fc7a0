//! A time slice of an ETL that stands alone.
//!
//! Events in the range are copied. Of the others it keeps each CPU's nearest switches, the system's
//! description, and the processes, threads and images that live into the range, as rundown events.

use std::collections::BTreeMap;
use std::io::{Seek, SeekFrom, Write};
use std::ops::RangeInclusive;

use rustc_hash::{FxHashMap, FxHashSet};

use super::Etl;
use super::buffer::{Buffer, Packer};
use super::compact::{self, Entry, TABLE_BYTES};
use super::header::{BUFFER_HEADER_BYTES, BUFFER_SIZE_AT, BUFFERS_WRITTEN_AT, END_TIME_AT, MODE_AT};
use super::marks::{self, Pending};
use super::masking::mask_event;
use super::providers::ProviderEvent;
use super::record::{CUT_BLOCK, Class, Events, Guid, RawEvent, UNDO_BLOCK, full_event, hook};
use super::skippable::{self, Neighbours};
use super::stamps::Stamps;
use crate::base::bytes::{Endian, patch, u32_at, u64_at};
use crate::base::error::{ErrorKind, Fallible};
use crate::event::Time;
use crate::format::reader::{Cut, Output, Scratch};

/// A common size, which keeps a short cut small: each CPU needs a buffer, however little it holds.
const SMALL_BUFFER: usize = 64 << 10;
/// The first four bytes of the GUIDs under which merging adds image identities and other metadata.
const IMAGE_IDENTITY: u32 = 0xB3E6_75D7;
const MERGE_METADATA: [u32; 3] = [0x9B79_EE91, 0xBBCC_F6C1, 0xED54_DFF8];

/// A process, thread or image: its event group, its pid, and its tid or base address.
type Subject = (u8, u32, u64);

#[derive(Clone, Copy, PartialEq, Eq)]
enum Life {
    Begins,
    Ends,
    Listed,
}

fn life_event(event: &RawEvent) -> Option<(Subject, Life)> {
    let Class::Kernel(hook) = event.class else { return None };
    let payload = event.payload;
    let pointer = event.pointer_size;
    let subject = match hook {
        hook::PROCESS_START..=hook::PROCESS_DC_END => (0x03, u32_at(payload, pointer)?, 0),
        hook::THREAD_START..=hook::THREAD_DC_END | hook::THREAD_SET_NAME => {
            (0x05, u32_at(payload, 0)?, u32_at(payload, 4)?.into())
        }
        hook::IMAGE_LOAD_AS_PROCESS | hook::IMAGE_LOAD | hook::IMAGE_UNLOAD..=hook::IMAGE_DC_END => {
            (0x14, u32_at(payload, 2 * pointer)?, Endian::Little.sized_at(payload, 0, pointer)?)
        }
        _ => return None,
    };
    let life = match hook as u8 {
        0x01 | 0x0A => Life::Begins,
        0x02 => Life::Ends,
        _ => Life::Listed,
    };
    Some((subject, life))
}

/// Whether a cut may keep it, or learn from it, though it lies outside the range. Switches and stacks have their own rules.
#[inline]
pub fn may_last(event: &RawEvent) -> bool {
    match event.class {
        Class::Kernel(hook::SAMPLE | hook::STACK_WALK | hook::SWITCH | hook::READY_THREAD) | Class::Other => {
            false
        }
        Class::Kernel(hook::STACK_KEY_DELETE | hook::STACK_KEY_RUNDOWN) => true,
        Class::Kernel(hook) => {
            names_a_file(hook) || describes_the_system(hook) || life_event(event).is_some()
        }
        Class::Provider(guid) => is_manifest(event) || is_from_merging(guid),
    }
}

fn names_a_file(hook: u16) -> bool {
    matches!(hook, hook::FILE_NAME | hook::FILE_CREATE | hook::FILE_DELETE | hook::FILE_RUNDOWN)
}

/// The trace's own header events, the system configuration, and the sampling rate.
fn describes_the_system(hook: u16) -> bool {
    matches!(hook, ..0x100 | 0x0B00..0x0C00 | hook::SAMPLE_INTERVAL)
}

fn is_manifest(event: &RawEvent) -> bool {
    ProviderEvent::of(event).is_some_and(|own| own.is_manifest())
}

fn is_from_merging(guid: Guid) -> bool {
    u32_at(&guid, 0).is_some_and(|start| start == IMAGE_IDENTITY || MERGE_METADATA.contains(&start))
}

fn stack_key(event: &RawEvent, at: usize) -> Option<u64> {
    Endian::Little.sized_at(event.payload, at, event.pointer_size)
}

/// What a first pass learns about the events outside the range.
#[derive(Default)]
struct Context {
    /// By CPU.
    nearest_switches: FxHashMap<u32, Neighbours>,
    last_end_before: FxHashMap<Subject, u64>,
    first_start_after: FxHashMap<Subject, u64>,
    stack_keys: FxHashSet<u64>,
    file_keys: FxHashSet<u64>,
}

struct Cutter {
    range: RangeInclusive<u64>,
    context: Context,
    entries: Vec<Entry>,
}

fn for_each_event(
    etl: &Etl,
    buffers: &[&Buffer],
    cut: &Cut,
    stage: &'static str,
    mut visit: impl FnMut(&Buffer, &RawEvent) -> Fallible<()>,
) -> Fallible<()> {
    let mut scratch = Scratch::default();
    cut.monitor.begin(stage, buffers.len() as u64);
    for (done, buffer) in (0..).zip(buffers) {
        cut.monitor.reach(done)?;
        Events::new(buffer.events(&etl.source, &mut scratch)?.0)
            .try_for_each(|event| visit(buffer, &event))?;
    }
    Ok(())
}

pub fn write(etl: &Etl, cut: &Cut, out: &mut Output) -> Fallible<()> {
    let clock = &etl.header.clock;
    let span = cut.plan.reach();
    let first = if span.from > Time::MIN { clock.ticks(span.from.shifted(-1)).wrapping_add(1) } else { 0 };
    let range = first..=clock.ticks(span.to).max(first);
    let mut cutter = Cutter { range: range.clone(), context: Context::default(), entries: Vec::new() };
    let buffers = skippable::needed_buffers(etl, &range);
    for_each_event(etl, &buffers, cut, "planning the cut", |buffer, event| {
        cutter.survey(buffer.cpu(), event);
        Ok(())
    })?;

    let fits_small =
        etl.largest_event + 8 + BUFFER_HEADER_BYTES <= SMALL_BUFFER && !etl.header.is_compressed();
    let size = (etl.header.buffer_size as usize).min(if fits_small { SMALL_BUFFER } else { usize::MAX });
    let header = header_buffer(etl, size, span.to)?;
    out.write_all(&header)?;

    let blocks = [cut.large_blocks, cut.block].concat();
    let fragments = blocks.chunks(Packer::fragment_bytes(size));
    let block = fragments.map(|fragment| (first, full_event(CUT_BLOCK, 0, first, fragment)));
    let marks = cut.marks.iter().map(|mark| {
        let ticks = clock.ticks(mark.time).clamp(*range.start(), *range.end());
        (ticks, marks::event_for(mark, ticks))
    });
    let mut ours = Pending::new(block.chain(marks).collect());
    let template = etl.buffers.iter().find(|buffer| buffer.is_ordinary()).unwrap_or(&etl.buffers[0]);
    let descriptions = etl.descriptions(cut.monitor)?;
    let new_packer = |cpu: u32| Packer::for_cpu(template, cpu, size, &etl.header);
    let mut packers = BTreeMap::from([(0, new_packer(0))]);
    let mut kept = Vec::new();
    let mut stamps = Stamps::from_start(etl);
    for_each_event(etl, &buffers, cut, "writing the cut", |buffer, event| {
        if is_part_of_header(buffer, event) || cutter.adapt(buffer.cpu(), event, &mut kept).is_none() {
            return Ok(());
        }
        if !may_last(event) || life_event(event).is_some() {
            mask_event(event, descriptions, &mut kept);
        }
        let packer = packers.entry(buffer.cpu()).or_insert_with(|| new_packer(buffer.cpu()));
        if buffer.cpu() == 0 {
            ours.push_before(event.ticks_at.and_then(|at| u64_at(&kept, at)).unwrap_or(0), packer)?;
        }
        packer.push(&kept)?;
        Ok(out.write_all(&packer.take(&mut stamps))?)
    })?;
    let mut written: u32 = 1;
    for packer in packers.values_mut() {
        ours.push_before(u64::MAX, packer)?;
        packer.flush();
        out.write_all(&packer.take(&mut stamps))?;
        written += packer.count;
    }
    out.seek(SeekFrom::Start(BUFFERS_WRITTEN_AT as u64))?;
    Ok(out.write_all(&written.to_le_bytes())?)
}

fn is_part_of_header(buffer: &Buffer, event: &RawEvent) -> bool {
    buffer.bytes.start == 0 && matches!(event.class, Class::Kernel(..0x100))
}

fn header_buffer(etl: &Etl, size: usize, end: Time) -> Fallible<Vec<u8>> {
    let first = &etl.buffers[0];
    let mut scratch = Scratch::default();
    let mut packer =
        Packer::like(first, if etl.header.is_compressed() { first.bytes.end as usize } else { size });
    let (data, _) = first.events(&etl.source, &mut scratch)?;
    Events::new(data)
        .filter(|event| is_part_of_header(first, event))
        .try_for_each(|event| packer.push(event.bytes))?;
    packer.flush();
    let mut header = packer.take_in_its_place(&mut Stamps::from_start(etl));
    if packer.count != 1 || header.len() < BUFFERS_WRITTEN_AT + 4 {
        return Err(ErrorKind::damaged("its first buffer"));
    }
    patch(&mut header, BUFFER_SIZE_AT, &(size as u32).to_le_bytes());
    patch(&mut header, END_TIME_AT, &etl.header.filetime(end).to_le_bytes());
    patch(&mut header, MODE_AT, &etl.header.sequential_mode().to_le_bytes());
    Ok(header)
}

impl Cutter {
    fn survey(&mut self, cpu: u32, event: &RawEvent) {
        let Some(ticks) = event.ticks() else { return };
        let from = *self.range.start();
        let to = *self.range.end();
        let owner_is_in_range = self.owner_is_in_range(event);
        let context = &mut self.context;
        let mut note_switch =
            |ticks: u64| context.nearest_switches.entry(cpu).or_default().note(ticks, &self.range);
        match (event.class, life_event(event)) {
            (Class::Kernel(hook::SWITCH), _) => note_switch(ticks),
            (Class::Kernel(hook::COMPACT_BATCH), _) if compact::read(event, &mut self.entries).is_ok() => {
                self.entries.iter().for_each(|entry| note_switch(entry.ticks));
            }
            (Class::Kernel(hook::STACK_KEY_KERNEL | hook::STACK_KEY_USER), _) if owner_is_in_range => {
                context.stack_keys.extend(stack_key(event, 16));
            }
            (Class::Kernel(hook::DISK_READ | hook::DISK_WRITE), _) if self.range.contains(&ticks) => {
                context.file_keys.extend(event.pointer_at(24))
            }
            (Class::Kernel(hook::HARD_FAULT), _) if self.range.contains(&ticks) => {
                context.file_keys.extend(event.pointer_at(16 + event.pointer_size))
            }
            (_, Some((subject, Life::Ends))) if ticks < from => {
                let last = context.last_end_before.entry(subject).or_default();
                *last = ticks.max(*last);
            }
            (_, Some((subject, Life::Begins))) if ticks > to => {
                let first = context.first_start_after.entry(subject).or_insert(ticks);
                *first = ticks.min(*first);
            }
            _ => {}
        }
    }

    /// A stack is written after the event that it belongs to, and starts with that event's time.
    fn owner_is_in_range(&self, stack: &RawEvent) -> bool {
        u64_at(stack.payload, 0).is_some_and(|owner| self.range.contains(&owner))
    }

    fn lives_into_range(&self, subject: Subject, ticks: u64) -> bool {
        let ended = ticks < *self.range.start()
            && self.context.last_end_before.get(&subject).is_some_and(|&end| ticks <= end);
        !ended && self.context.first_start_after.get(&subject).is_none_or(|&start| ticks < start)
    }

    /// Puts the event in `kept` as the cut should hold it, or returns `None` to leave it out.
    fn adapt(&mut self, cpu: u32, event: &RawEvent, kept: &mut Vec<u8>) -> Option<()> {
        let ticks = event.ticks()?;
        let ticks_at = event.ticks_at?;
        let widened = self.context.nearest_switches.get(&cpu).copied().unwrap_or_default().widen(&self.range);
        let inside = self.range.contains(&ticks);
        kept.clear();
        kept.extend(event.bytes);
        let is_kept = match (event.class, life_event(event)) {
            (Class::Provider(CUT_BLOCK | UNDO_BLOCK), _) => false,
            (Class::Kernel(hook::MARK), _) => inside && marks::parse_own(event).is_none(),
            (Class::Kernel(hook::SWITCH), _) => widened.contains(&ticks),
            (Class::Kernel(hook::COMPACT_BATCH), _) => self.trim_batch(event, &widened, kept).is_some(),
            (Class::Kernel(hook::STACK_WALK | hook::STACK_KEY_KERNEL | hook::STACK_KEY_USER), _) => {
                self.owner_is_in_range(event)
            }
            _ if inside => true,
            _ if !may_last(event) => false,
            (Class::Kernel(hook::STACK_KEY_DELETE | hook::STACK_KEY_RUNDOWN), _) => {
                ticks > *self.range.end() && self.context.stack_keys.contains(&stack_key(event, 0)?)
            }
            (_, Some((subject, life))) => {
                make_rundown(event, subject, life, kept);
                self.lives_into_range(subject, ticks)
            }
            // Other tools need the names of the files that are read and written.
            (Class::Kernel(hook), _) if names_a_file(hook) => {
                self.context.file_keys.contains(&stack_key(event, 0)?)
            }
            (Class::Kernel(hook), _) => describes_the_system(hook),
            (Class::Provider(guid), _) if u32_at(&guid, 0)? == IMAGE_IDENTITY && !is_manifest(event) => {
                self.describes_live_image(event, ticks)
            }
            _ => true,
        };
        // Clamping keeps each CPU's order, and spares other viewers a long empty trace.
        patch(kept, ticks_at, &ticks.clamp(*widened.start(), *widened.end()).to_le_bytes());
        is_kept.then_some(())
    }

    /// Two of the identity records start with the image's base address, and give its process.
    fn describes_live_image(&self, event: &RawEvent, ticks: u64) -> bool {
        const IMAGE_ID: u8 = 0;
        const DEBUG_ID: u8 = 36;
        let pid_at = match event.bytes[4] {
            IMAGE_ID => 2 * event.pointer_size,
            DEBUG_ID => event.pointer_size,
            _ => return true,
        };
        let subject = u32_at(event.payload, pid_at).zip(stack_key(event, 0));
        subject.is_none_or(|(pid, base)| self.lives_into_range((0x14, pid, base), ticks))
    }

    fn trim_batch(
        &mut self,
        batch: &RawEvent,
        range: &RangeInclusive<u64>,
        kept: &mut Vec<u8>,
    ) -> Option<()> {
        compact::read(batch, &mut self.entries).ok()?;
        let first = self.entries.iter().position(|entry| range.contains(&entry.ticks))?;
        let last = self.entries.iter().rfind(|entry| range.contains(&entry.ticks))?;
        let payload_at = batch.bytes.len() - batch.payload.len();
        kept.truncate(payload_at + TABLE_BYTES);
        kept.extend(&batch.payload[self.entries[first].bytes.start..last.bytes.end]);
        if let Some(dropped) = self.entries[..first].last() {
            patch(kept, payload_at, &dropped.ticks.to_le_bytes());
        }
        let size = (kept.len() as u16).to_le_bytes();
        patch(kept, if has_full_header(batch) { 0 } else { 4 }, &size);
        Some(())
    }
}

fn has_full_header(event: &RawEvent) -> bool {
    matches!(event.bytes[2], 0x0A | 0x14)
}

/// A start before the range becomes DCStart, and an end after it DCEnd.
fn make_rundown(event: &RawEvent, (group, ..): Subject, life: Life, kept: &mut [u8]) {
    let opcode = match life {
        Life::Begins => 3,
        Life::Ends => 4,
        Life::Listed => return,
    };
    if has_full_header(event) { kept[4] = opcode } else { patch(kept, 6, &[opcode, group]) }
}
