//! The pass that reads samples and stacks. Workers pick out the events that matter, and one thread takes them in time
//! order, turns addresses into frames, and gives each stack to its event.
//!
//! Windows writes a stack as a kernel *half* and a user half, often in separate events, after the sample, switch or
//! wake-up that *owns* it. A half may be given as a *key*, a number that a later event defines. *Ticks* are times in
//! the units of the trace's own clock.

use super::definitions::StackDefinitions;
use super::halves::{HalfJoiner, StackHalf, StackOwner, thread_key};
use super::images::CodeChange;
use crate::base::bytes::{u32_at, u64_at};
use crate::base::error::Fallible;
use crate::base::monitor::Monitor;
use crate::event::Time;
use crate::format::etl::file::Etl;
use crate::format::etl::payload::{STACK_PREFIX_BYTES, is_kernel_address};
use crate::format::etl::record::{Class, EtlEvent, EventIter, hook};
use crate::format::merge::{self, Timed};
use crate::format::reader::{Chunk, Decoded, Scratch};
use crate::stacks::{Collector, FrameId, StackRole};

/// In place of a pid: the kernel's address space.
const KERNEL_SPACE: Option<u32> = None;

/// What this pass merges.
struct EtlStackRecord {
    time: Time,
    ticks: u64,
    cpu: u32,
    event: EtlStackEvent,
}

enum EtlStackEvent {
    Sample { tid: u32, address: u64, in_interrupt: bool, is_32_bit: bool },
    Switch { incoming: u32 },
    WakeUp { woken: u32, waker: Option<u32> },
    Half(Box<RawHalf>),
    CodeChange(Box<CodeChange>),
}

/// A stack event whose addresses have not been turned into frames yet.
struct RawHalf {
    /// The time of the event that the stack belongs to.
    owner_ticks: u64,
    pid: u32,
    tid: u32,
    /// The event has 32-bit pointers, so an address does not show by its top bit whether it is the kernel's.
    is_32_bit: bool,
    content: HalfContent,
}

enum HalfContent {
    /// Innermost first.
    Addresses(Vec<u64>),
    /// A key that stands for the addresses of a kernel half or a user half.
    Key { key: u64, is_kernel: bool },
}

impl Timed for EtlStackRecord {
    fn time(&self) -> Time {
        self.time
    }
}

pub fn read(etl: &Etl, out: &mut Collector, monitor: &Monitor) -> Fallible<()> {
    let mut definitions = StackDefinitions::read(etl, monitor)?;
    let change_record = |change: CodeChange| EtlStackRecord {
        time: change.time,
        ticks: 0,
        cpu: 0,
        event: EtlStackEvent::CodeChange(Box::new(change)),
    };
    let changes = definitions.images.take_changes().into_iter().map(change_record).collect();
    let chunks = etl.whole_buffer_chunks();
    let decode = |chunk: &Chunk, scratch: &mut Scratch, out: &mut Decoded<EtlStackRecord>| {
        let buffer = etl.buffer_of(chunk);
        let record = |raw: EtlEvent| {
            let event = parse_event(&raw)?;
            let ticks = raw.ticks()?;
            Some(EtlStackRecord { time: etl.header.clock.time(ticks), ticks, cpu: buffer.cpu(), event })
        };
        let (events, _) = buffer.events(&etl.source, scratch)?;
        out.records.extend(EventIter::new(events).filter_map(record));
        Ok(())
    };
    let mut builder = EtlStackBuilder {
        definitions: &definitions,
        keys_are_doubtful: definitions.keys.are_doubtful(),
        joiner: HalfJoiner::default(),
        frames: Vec::new(),
        dropped_halves: 0,
    };
    merge::merge_stacks(&chunks, &decode, changes, monitor, |merge::Visited { record, .. }| {
        builder.add_record(record, out);
        out.flow()
    })?;
    builder.joiner.finish(out);
    if builder.dropped_halves > 0 {
        out.note(format!(
            "{} halves of stacks were left out, as the definitions of their keys are missing or doubtful. Use the trace as it was before any filtering.",
            builder.dropped_halves
        ));
    }
    Ok(())
}

/// `None` for an event that is neither a stack nor can own one. `kernel_events.rs` has the layouts of the payloads.
fn parse_event(event: &EtlEvent) -> Option<EtlStackEvent> {
    let Class::Kernel(hook) = event.class else { return None };
    let pointer = event.pointer_size;
    let word = |offset: usize| u32_at(event.payload, offset);
    let is_32_bit = pointer == 4;
    let content = match hook {
        hook::SAMPLE => {
            const IN_DPC_OR_ISR: u8 = 3;
            let in_interrupt = event.payload.get(pointer + 6).is_some_and(|flags| flags & IN_DPC_OR_ISR != 0);
            return Some(EtlStackEvent::Sample {
                tid: word(pointer)?,
                address: event.pointer_at(0)?,
                in_interrupt,
                is_32_bit,
            });
        }
        hook::SWITCH => return Some(EtlStackEvent::Switch { incoming: word(0).filter(|&tid| tid != 0)? }),
        hook::READY_THREAD => {
            return Some(EtlStackEvent::WakeUp { woken: word(0)?, waker: event.running_tid() });
        }
        hook::STACK_WALK => HalfContent::Addresses(event.pointers_from(STACK_PREFIX_BYTES).collect()),
        hook::STACK_KEY_KERNEL | hook::STACK_KEY_USER => HalfContent::Key {
            key: event.pointer_at(STACK_PREFIX_BYTES)?,
            is_kernel: hook == hook::STACK_KEY_KERNEL,
        },
        _ => return None,
    };
    let half =
        RawHalf { owner_ticks: u64_at(event.payload, 0)?, pid: word(8)?, tid: word(12)?, is_32_bit, content };
    Some(EtlStackEvent::Half(Box::new(half)))
}

/// On 32-bit Windows an address counts as the kernel's if a driver is mapped there.
fn is_in_kernel(address: u64, is_32_bit: bool, out: &mut Collector) -> bool {
    if is_32_bit { out.space(KERNEL_SPACE).mapping_at(address).is_some() } else { is_kernel_address(address) }
}

/// The address space to look `address` up in: that of process `pid`, or `None` for the kernel's.
fn space_of(address: u64, pid: u32, is_32_bit: bool, out: &mut Collector) -> Option<u32> {
    if is_in_kernel(address, is_32_bit, out) { KERNEL_SPACE } else { Some(pid) }
}

/// Takes the merged records, and turns their addresses into frames.
struct EtlStackBuilder<'a> {
    definitions: &'a StackDefinitions,
    /// Some definitions of keys are missing, so a key is used only where a sample's address confirms it.
    keys_are_doubtful: bool,
    joiner: HalfJoiner,
    /// Scratch space for the frames of one half.
    frames: Vec<FrameId>,
    /// How many halves were left out because their keys could not be resolved.
    dropped_halves: u64,
}

impl<'a> EtlStackBuilder<'a> {
    fn add_record(&mut self, record: &EtlStackRecord, out: &mut Collector) {
        let EtlStackRecord { time, ticks, cpu, .. } = *record;
        let (running_tid, owner) = match record.event {
            EtlStackEvent::CodeChange(ref change) => {
                change.apply(out);
                return;
            }
            EtlStackEvent::Half(ref half) => {
                self.add_half(record, half, out);
                return;
            }
            // A switch's stack is that of the incoming thread, and shows where that thread had stopped.
            EtlStackEvent::Switch { incoming } => {
                (Some(incoming), StackOwner::new(ticks, time, StackRole::Stopped, incoming))
            }
            EtlStackEvent::WakeUp { woken, waker } => {
                (waker, StackOwner::new(ticks, time, StackRole::Wake, woken))
            }
            EtlStackEvent::Sample { tid, address, in_interrupt, is_32_bit } => {
                // `u32::MAX` stands for an unknown process.
                let pid = self.definitions.process_of(tid, time).unwrap_or(u32::MAX);
                let space = space_of(address, pid, is_32_bit, out);
                self.frames.clear();
                out.locate(space, [address].into_iter(), &mut self.frames);
                let mut owner = StackOwner::new(ticks, time, StackRole::Sample, tid);
                owner.leaf = Some((address, self.frames[0]));
                owner.occurrence.weight = self.definitions.interval_at(time);
                owner.occurrence.in_interrupt = in_interrupt;
                (Some(tid), owner)
            }
        };
        self.joiner.add_owner(running_tid.map(|tid| thread_key(tid, cpu)), cpu, owner, out);
    }

    fn add_half(&mut self, record: &EtlStackRecord, half: &RawHalf, out: &mut Collector) {
        let thread_key = thread_key(half.tid, record.cpu);
        let leaf = self.joiner.awaited_leaf(thread_key, half.owner_ticks);
        let addresses = match half.content {
            HalfContent::Addresses(ref addresses) => addresses,
            HalfContent::Key { key, is_kernel } => {
                let Some(addresses) = self.resolve_key(key, is_kernel, half.is_32_bit, leaf, record.time)
                else {
                    self.dropped_halves += 1;
                    return;
                };
                addresses
            }
        };
        let kernel_frames =
            addresses.iter().take_while(|&&address| is_in_kernel(address, half.is_32_bit, out)).count();
        self.frames.clear();
        // Only a sample's own address (`leaf`) is not a return address.
        let starts_with_return = addresses.first() != leaf.as_ref();
        out.locate_from(
            KERNEL_SPACE,
            starts_with_return,
            addresses[..kernel_frames].iter().copied(),
            &mut self.frames,
        );
        // Where the kernel called back into the program, kernel frames come again among the user frames.
        for (index, &address) in addresses[kernel_frames..].iter().enumerate() {
            let space = space_of(address, half.pid, half.is_32_bit, out);
            let is_return_address = index > 0;
            out.locate_from(space, is_return_address, [address].into_iter(), &mut self.frames);
        }
        let half = StackHalf {
            thread_key,
            cpu: record.cpu,
            owner_ticks: half.owner_ticks,
            frames: &self.frames,
            kernel_frames,
        };
        self.joiner.add_half(half, out);
    }

    /// The addresses that `key` stood for at `time`, unless its definition is missing or does not fit this use.
    /// `is_kernel` says which half the key is of, and `leaf` is the address of the sample that owns the stack, if any.
    fn resolve_key(
        &self,
        key: u64,
        is_kernel: bool,
        is_32_bit: bool,
        leaf: Option<u64>,
        time: Time,
    ) -> Option<&'a [u64]> {
        let addresses = self.definitions.keys.stack(key, time)?;
        let may_be_in_this_half = |address: u64| is_32_bit || is_kernel_address(address) == is_kernel;
        if !may_be_in_this_half(*addresses.last()?) {
            return None;
        }
        // If the sample's address lies in this half, the stack must start with it. Otherwise nothing can confirm the
        // key, and it is trusted unless the trace's keys are doubtful.
        let is_trusted = match leaf {
            Some(leaf) if may_be_in_this_half(leaf) => addresses[0] == leaf,
            _ => !self.keys_are_doubtful,
        };
        is_trusted.then_some(addresses)
    }
}
