//! Writes a time range of an ETL as a new ETL that stands alone.
//!
//! Events in the range are copied. Of the others, the cut keeps each CPU's nearest switches, the system's description,
//! and the processes, threads and images that are alive in the range, as rundown events. A first pass over the
//! buffers finds those, and a second pass writes.
//!
//! The new file is the *cut*. Its *plan* stores what its events alone cannot give, and is written with the cut's stacks
//! and tracks in *blocks* of runlane's own. A *rundown* event lists something that already exists when tracing starts,
//! or still exists when it ends. A compact *batch* is one event that packs many context switches, each naming only the
//! thread that leaves the CPU. *Ticks* are times in the units of the trace's own clock. A *key* is a number that stands
//! for a stack or a file, and that another event defines. A *lasting* event (`may_last`) matters beyond its own time.
//! A *mark* is a user's comment on an instant or a range.

use std::collections::BTreeMap;
use std::io::{Seek, SeekFrom, Write};
use std::ops::RangeInclusive;

use rustc_hash::{FxHashMap, FxHashSet};

use super::buffer::Buffer;
use super::compact::{self, CompactEntry, TABLE_BYTES};
use super::file::Etl;
use super::header::{
    BUFFER_HEADER_BYTES, BUFFER_SIZE_OFFSET, BUFFERS_WRITTEN_OFFSET, END_TIME_OFFSET, MODE_OFFSET,
};
use super::lifetimes::{KernelObject, LifeStage, life_event};
use super::marks;
use super::masking::mask_event;
use super::packer::{BufferPacker, PendingEvents};
use super::payload::{STACK_PREFIX_BYTES, disk_file_key, hard_fault_file_key};
use super::record::{CUT_BLOCK, Class, EtlEvent, EventIter, UNDO_BLOCK, full_event, group, hook, image_id};
use super::skippable::{
    self, NearestSwitches, describes_the_system, is_image_identity, is_manifest, may_last,
};
use super::stamps::BufferStamper;
use crate::base::bytes::{patch, u32_at, u64_at};
use crate::base::error::{ErrorKind, Fallible};
use crate::event::Time;
use crate::format::reader::{Cut, Output, Scratch};

/// A buffer size that is common in real files and keeps a short cut small: each CPU needs a buffer, however
/// few events it has.
const SMALL_BUFFER_BYTES: usize = 64 << 10;

/// What the first pass learns, by which the second chooses the events to keep from outside the range.
#[derive(Default)]
struct Surroundings {
    /// By CPU.
    nearest_switches: FxHashMap<u32, NearestSwitches>,
    /// The ticks of each object's last end before the range. Ids are reused, so an object can end more than once.
    last_end_before: FxHashMap<KernelObject, u64>,
    /// The ticks of each object's first start after the range.
    first_start_after: FxHashMap<KernelObject, u64>,
    /// The stack keys that events in the range use.
    stack_keys: FxHashSet<u64>,
    /// The keys of the files that are read or written in the range.
    file_keys: FxHashSet<u64>,
}

/// Decides which events go into the cut, and in what form.
struct EtlCutter {
    /// The cut's range in ticks.
    range: RangeInclusive<u64>,
    surroundings: Surroundings,
    /// Scratch space for the entries of one batch.
    entries: Vec<CompactEntry>,
}

/// Visits every event in `buffers`. `stage` names the pass in the progress display.
fn for_each_event(
    etl: &Etl,
    buffers: &[&Buffer],
    cut: &Cut,
    stage: &'static str,
    mut visit: impl FnMut(&Buffer, &EtlEvent) -> Fallible<()>,
) -> Fallible<()> {
    let mut scratch = Scratch::default();
    cut.monitor.begin(stage, buffers.len() as u64);
    for (done, buffer) in (0..).zip(buffers) {
        cut.monitor.advance_to(done)?;
        let (events, _) = buffer.events(&etl.source, &mut scratch)?;
        for event in EventIter::new(events) {
            visit(buffer, &event)?;
        }
    }
    Ok(())
}

pub fn write(etl: &Etl, cut: &Cut, out: &mut Output) -> Fallible<()> {
    let clock = &etl.header.clock;
    // A plan's `reach` is the range that the user asked for.
    let span = cut.plan.reach();
    // The first tick that is not before the span.
    let first_ticks =
        if span.from > Time::MIN { clock.ticks(span.from.shifted(-1)).wrapping_add(1) } else { 0 };
    let range = first_ticks..=clock.ticks(span.to).max(first_ticks);
    let mut cutter =
        EtlCutter { range: range.clone(), surroundings: Surroundings::default(), entries: Vec::new() };
    let buffers = skippable::needed_buffers(etl, &range);
    for_each_event(etl, &buffers, cut, "planning the cut", |buffer, event| {
        cutter.survey(buffer.cpu(), event);
        Ok(())
    })?;

    let buffer_size = buffer_size_for_cut(etl);
    out.write_all(&header_buffer(etl, buffer_size, span.to)?)?;

    let mut own_events = own_events(etl, cut, &range, buffer_size);
    let template = etl.buffers.iter().find(|buffer| buffer.is_ordinary()).unwrap_or(&etl.buffers[0]);
    let descriptions = etl.descriptions(cut.monitor)?;
    let new_packer = |cpu: u32| BufferPacker::for_cpu(template, cpu, buffer_size, &etl.header);
    // By CPU. CPU 0 always has a packer, since it takes runlane's own events.
    let mut packers = BTreeMap::from([(0, new_packer(0))]);
    let mut kept = Vec::new();
    let mut stamps = BufferStamper::from_start(etl);
    for_each_event(etl, &buffers, cut, "writing the cut", |buffer, event| {
        if is_part_of_header(buffer, event) {
            return Ok(());
        }
        let is_kept = cutter.adapt(buffer.cpu(), event, &mut kept) == Some(true);
        if !is_kept {
            return Ok(());
        }
        // Manifests and other lasting descriptions are copied unchanged. Process events hold command lines.
        if !may_last(event) || life_event(event).is_some() {
            mask_event(event, descriptions, &mut kept);
        }
        let packer = packers.entry(buffer.cpu()).or_insert_with(|| new_packer(buffer.cpu()));
        // runlane's own events go among those of CPU 0, in time order.
        if buffer.cpu() == 0 {
            let kept_ticks = event.ticks_offset.and_then(|offset| u64_at(&kept, offset)).unwrap_or(0);
            own_events.push_before(kept_ticks, packer)?;
        }
        packer.push(&kept)?;
        Ok(out.write_all(&packer.take(&mut stamps))?)
    })?;
    // The header buffer counts too.
    let mut buffers_written: u32 = 1;
    for packer in packers.values_mut() {
        own_events.push_before(u64::MAX, packer)?;
        packer.flush();
        out.write_all(&packer.take(&mut stamps))?;
        buffers_written += packer.buffer_count;
    }
    out.seek(SeekFrom::Start(BUFFERS_WRITTEN_OFFSET as u64))?;
    Ok(out.write_all(&buffers_written.to_le_bytes())?)
}

/// The source's buffer size, or a smaller one if every event fits and the buffers are not compressed anyway.
fn buffer_size_for_cut(etl: &Etl) -> usize {
    let source_size = etl.header.buffer_size as usize;
    // The 8 bytes allow for padding the event to a multiple of 8.
    let fits_small = etl.largest_event_bytes + 8 + BUFFER_HEADER_BYTES <= SMALL_BUFFER_BYTES;
    if fits_small && !etl.header.is_compressed() { source_size.min(SMALL_BUFFER_BYTES) } else { source_size }
}

/// The events that runlane adds: the cut's blocks, in fragments at the start of `range`, and the marks.
fn own_events(etl: &Etl, cut: &Cut, range: &RangeInclusive<u64>, buffer_size: usize) -> PendingEvents {
    let start = *range.start();
    let mut events = Vec::new();
    for fragment in [cut.large_blocks, cut.block].concat().chunks(BufferPacker::fragment_bytes(buffer_size)) {
        events.push((start, full_event(CUT_BLOCK, 0, start, fragment)));
    }
    for mark in cut.marks {
        let ticks = etl.header.clock.ticks(mark.time).clamp(start, *range.end());
        events.push((ticks, marks::event_for(mark, ticks)));
    }
    PendingEvents::new(events)
}

/// Whether `event` is in the first buffer, and is the logfile header or another event of group 0 (types below 0x100).
fn is_part_of_header(buffer: &Buffer, event: &EtlEvent) -> bool {
    buffer.bytes.start == 0 && matches!(event.class, Class::Kernel(..0x100))
}

/// The cut's first buffer: the source's header events, with the cut's buffer size, end time and mode.
fn header_buffer(etl: &Etl, buffer_size: usize, end: Time) -> Fallible<Vec<u8>> {
    let first = &etl.buffers[0];
    let mut scratch = Scratch::default();
    // In a compressed file the first buffer is shorter than the stated buffer size, and keeps its length.
    let first_buffer_size = if etl.header.is_compressed() { first.bytes.end as usize } else { buffer_size };
    let mut packer = BufferPacker::like(first, first_buffer_size);
    let (data, _) = first.events(&etl.source, &mut scratch)?;
    for event in EventIter::new(data).filter(|event| is_part_of_header(first, event)) {
        packer.push(event.bytes)?;
    }
    packer.flush();
    let mut header = packer.take_as_replacement(&mut BufferStamper::from_start(etl));
    if packer.buffer_count != 1 || header.len() < BUFFERS_WRITTEN_OFFSET + 4 {
        return Err(ErrorKind::damaged("its first buffer"));
    }
    patch(&mut header, BUFFER_SIZE_OFFSET, &(buffer_size as u32).to_le_bytes());
    patch(&mut header, END_TIME_OFFSET, &etl.header.filetime(end).to_le_bytes());
    patch(&mut header, MODE_OFFSET, &etl.header.sequential_mode().to_le_bytes());
    Ok(header)
}

impl EtlCutter {
    /// The first pass: notes in `self.surroundings` what `event` shows.
    fn survey(&mut self, cpu: u32, event: &EtlEvent) {
        let Some(ticks) = event.ticks() else { return };
        let from = *self.range.start();
        let to = *self.range.end();
        let owner_is_in_range = self.owner_is_in_range(event);
        let surroundings = &mut self.surroundings;
        let mut note_switch =
            |ticks: u64| surroundings.nearest_switches.entry(cpu).or_default().note(ticks, &self.range);
        match (event.class, life_event(event)) {
            (Class::Kernel(hook::SWITCH), _) => note_switch(ticks),
            (Class::Kernel(hook::COMPACT_BATCH), _) => {
                // A damaged batch leaves no entries.
                let _ = compact::read(event, &mut self.entries);
                for entry in &self.entries {
                    note_switch(entry.ticks);
                }
            }
            (Class::Kernel(hook::STACK_KEY_KERNEL | hook::STACK_KEY_USER), _) if owner_is_in_range => {
                surroundings.stack_keys.extend(event.pointer_at(STACK_PREFIX_BYTES));
            }
            (Class::Kernel(hook::DISK_READ | hook::DISK_WRITE), _) if self.range.contains(&ticks) => {
                surroundings.file_keys.extend(disk_file_key(event))
            }
            (Class::Kernel(hook::HARD_FAULT), _) if self.range.contains(&ticks) => {
                surroundings.file_keys.extend(hard_fault_file_key(event))
            }
            (_, Some((object, LifeStage::Ends))) if ticks < from => {
                let last = surroundings.last_end_before.entry(object).or_default();
                *last = ticks.max(*last);
            }
            (_, Some((object, LifeStage::Begins))) if ticks > to => {
                let first = surroundings.first_start_after.entry(object).or_insert(ticks);
                *first = ticks.min(*first);
            }
            _ => {}
        }
    }

    /// Whether the event that `stack` belongs to is in the range. A stack is written later, and starts with
    /// that event's time.
    fn owner_is_in_range(&self, stack: &EtlEvent) -> bool {
        u64_at(stack.payload, 0).is_some_and(|owner_ticks| self.range.contains(&owner_ticks))
    }

    /// Whether the `object` that an event at `ticks` is about is alive at some time in the range.
    fn lives_into_range(&self, object: KernelObject, ticks: u64) -> bool {
        let ends_before = ticks < *self.range.start()
            && self.surroundings.last_end_before.get(&object).is_some_and(|&end| ticks <= end);
        let starts_after =
            self.surroundings.first_start_after.get(&object).is_some_and(|&start| ticks >= start);
        !ends_before && !starts_after
    }

    /// The second pass: puts `event` in `kept` as the cut should hold it, and returns whether the cut keeps it. `None`
    /// for an event that is too short to judge, which is left out too.
    fn adapt(&mut self, cpu: u32, event: &EtlEvent, kept: &mut Vec<u8>) -> Option<bool> {
        let ticks = event.ticks()?;
        let ticks_offset = event.ticks_offset?;
        let widened =
            self.surroundings.nearest_switches.get(&cpu).copied().unwrap_or_default().widen(&self.range);
        let is_in_range = self.range.contains(&ticks);
        kept.clear();
        kept.extend(event.bytes);
        let is_kept = match (event.class, life_event(event)) {
            (Class::Provider(CUT_BLOCK | UNDO_BLOCK), _) => false,
            (Class::Kernel(hook::MARK), _) => is_in_range && marks::parse_own(event).is_none(),
            (Class::Kernel(hook::SWITCH), _) => widened.contains(&ticks),
            (Class::Kernel(hook::COMPACT_BATCH), _) => self.trim_batch(event, &widened, kept),
            (Class::Kernel(hook::STACK_WALK | hook::STACK_KEY_KERNEL | hook::STACK_KEY_USER), _) => {
                self.owner_is_in_range(event)
            }
            _ if is_in_range => true,
            _ if !may_last(event) => false,
            // A key's stack is written only after its uses.
            (Class::Kernel(hook::STACK_KEY_DELETE | hook::STACK_KEY_RUNDOWN), _) => {
                ticks > *self.range.end() && self.surroundings.stack_keys.contains(&event.pointer_at(0)?)
            }
            (_, Some((object, stage))) => {
                make_rundown(event, object, stage, kept);
                self.lives_into_range(object, ticks)
            }
            // Other tools need the names of the files that are read and written.
            (Class::Kernel(hook), _) if hook::names_a_file(hook) => {
                self.surroundings.file_keys.contains(&event.pointer_at(0)?)
            }
            (Class::Kernel(hook), _) => describes_the_system(hook),
            (Class::Provider(guid), _) if is_image_identity(guid) && !is_manifest(event) => {
                self.describes_live_image(event, ticks)
            }
            _ => true,
        };
        // Events from outside the range move to its edges. That keeps each CPU's order, and spares other viewers a long
        // empty trace.
        patch(kept, ticks_offset, &ticks.clamp(*widened.start(), *widened.end()).to_le_bytes());
        Some(is_kept)
    }

    /// Whether an image identity event is of an image that is alive in the range. Only two kinds of these events say
    /// which image they are of, by its base address and process. The others count as alive.
    fn describes_live_image(&self, event: &EtlEvent, ticks: u64) -> bool {
        let pid_offset = match event.classic_opcode() {
            image_id::STAMP => 2 * event.pointer_size,
            image_id::PDB => event.pointer_size,
            _ => return true,
        };
        let (Some(pid), Some(base)) = (u32_at(event.payload, pid_offset), event.pointer_at(0)) else {
            return true;
        };
        self.lives_into_range(KernelObject { group: group::IMAGE, pid, id: base }, ticks)
    }

    /// Trims the copy of `batch` in `kept` to its switches in `range`. Returns false if there are none, or the batch
    /// is damaged.
    fn trim_batch(&mut self, batch: &EtlEvent, range: &RangeInclusive<u64>, kept: &mut Vec<u8>) -> bool {
        if compact::read(batch, &mut self.entries).is_err() {
            return false;
        }
        let is_in_range = |entry: &CompactEntry| range.contains(&entry.ticks);
        let Some(first) = self.entries.iter().position(is_in_range) else { return false };
        let Some(last) = self.entries.iter().rfind(|entry| is_in_range(entry)) else { return false };
        let payload_offset = batch.bytes.len() - batch.payload.len();
        kept.truncate(payload_offset + TABLE_BYTES);
        kept.extend(&batch.payload[self.entries[first].bytes.start..last.bytes.end]);
        // An entry's time counts from the previous entry's, and the first entry's from the time in the table.
        if let Some(dropped) = self.entries[..first].last() {
            patch(kept, payload_offset, &dropped.ticks.to_le_bytes());
        }
        // The event's 16-bit size is at byte 0 of a full header, and at byte 4 of the kernel's own headers.
        let size_offset = if batch.has_full_header() { 0 } else { 4 };
        let size = kept.len() as u16;
        patch(kept, size_offset, &size.to_le_bytes());
        true
    }
}

/// Turns the copy of `event` in `kept` into a rundown event: a start before the range becomes a DCStart, and an end
/// after the range a DCEnd.
fn make_rundown(event: &EtlEvent, object: KernelObject, stage: LifeStage, kept: &mut [u8]) {
    const DC_START: u8 = 3;
    const DC_END: u8 = 4;
    let opcode = match stage {
        LifeStage::Begins => DC_START,
        LifeStage::Ends => DC_END,
        LifeStage::Exists => return,
    };
    // A full header has the opcode in byte 4, and the kernel's own headers have the hook in bytes 6 and 7.
    if event.has_full_header() {
        kept[4] = opcode;
    } else {
        patch(kept, 6, &[opcode, object.group]);
    }
}
