//! The pass that reads samples and stacks.

mod definitions;
mod halves;
mod images;
mod keys;

use super::Etl;
use super::record::{Class, Events, RawEvent, hook};
use crate::base::batch::Droppable;
use crate::base::bytes::{u32_at, u64_at};
use crate::base::error::Fallible;
use crate::base::monitor::Monitor;
use crate::event::Time;
use crate::format::merge::{self, Timed};
use crate::format::reader::{Chunk, Decoded, Scratch};
use crate::stacks::{Collector, FrameId, Role};
use definitions::Definitions;
use halves::{Half, Halves, Owner, runner};

struct Item {
    time: Time,
    ticks: u64,
    cpu: u32,
    what: What,
}

enum What {
    Sample { tid: u32, address: u64, in_interrupt: bool, is_narrow: bool },
    Switch { incoming: u32 },
    WakeUp { woken: u32, waker: Option<u32> },
    Half(Box<RawHalf>),
    Change(Box<images::Change>),
}

struct RawHalf {
    owner_ticks: u64,
    pid: u32,
    tid: u32,
    /// Of a 32-bit kernel.
    is_narrow: bool,
    content: Content,
}

enum Content {
    Addresses(Vec<u64>),
    Key { key: u64, is_kernel: bool },
}

impl Droppable for Item {}

impl Timed for Item {
    fn time(&self) -> Time {
        self.time
    }
}

pub fn read(etl: &Etl, out: &mut Collector, monitor: &Monitor) -> Fallible<()> {
    let mut definitions = Definitions::read(etl, monitor)?;
    let change = |change: images::Change| Item {
        time: change.time,
        ticks: 0,
        cpu: 0,
        what: What::Change(Box::new(change)),
    };
    let changes = definitions.images.take_changes().into_iter().map(change).collect();
    let chunks = etl.whole_buffers();
    let decode = |chunk: &Chunk, scratch: &mut Scratch, out: &mut Decoded<Item>| {
        let buffer = etl.buffer_of(chunk);
        let item = |event: RawEvent| {
            let what = what_it_is(&event)?;
            let ticks = event.ticks()?;
            Some(Item { time: etl.header.clock.time(ticks), ticks, cpu: buffer.cpu(), what })
        };
        out.records.extend(Events::new(buffer.events(&etl.source, scratch)?.0).filter_map(item));
        Ok(())
    };
    let doubts_keys = definitions.keys.are_doubtful();
    let mut joiner = Joiner {
        definitions: &definitions,
        doubts_keys,
        halves: Halves::default(),
        frames: Vec::new(),
        unusable_keys: 0,
    };
    merge::merge_stacks(&chunks, &decode, changes, monitor, |item, _| {
        joiner.item(item, out);
        out.flow()
    })?;
    joiner.halves.finish(out);
    if joiner.unusable_keys > 0 {
        out.note(format!(
            "{} halves of stacks were left out, as the definitions of their keys are missing or doubtful. Use the trace as it was before any filtering.",
            joiner.unusable_keys
        ));
    }
    Ok(())
}

fn what_it_is(event: &RawEvent) -> Option<What> {
    let (Class::Kernel(hook), pointer) = (event.class, event.pointer_size) else { return None };
    let word = |at: usize| u32_at(event.payload, at);
    let is_narrow = pointer == 4;
    let content = match hook {
        hook::SAMPLE => {
            const IN_DPC_OR_ISR: u8 = 3;
            let in_interrupt = event.payload.get(pointer + 6).is_some_and(|flags| flags & IN_DPC_OR_ISR != 0);
            return Some(What::Sample {
                tid: word(pointer)?,
                address: event.pointer_at(0)?,
                in_interrupt,
                is_narrow,
            });
        }
        hook::SWITCH => return Some(What::Switch { incoming: word(0).filter(|&tid| tid != 0)? }),
        hook::READY_THREAD => return Some(What::WakeUp { woken: word(0)?, waker: event.running() }),
        hook::STACK_WALK => Content::Addresses(event.pointers_from(16).collect()),
        hook::STACK_KEY_KERNEL | hook::STACK_KEY_USER => {
            Content::Key { key: event.pointer_at(16)?, is_kernel: hook == hook::STACK_KEY_KERNEL }
        }
        _ => return None,
    };
    Some(What::Half(Box::new(RawHalf {
        owner_ticks: u64_at(event.payload, 0)?,
        pid: word(8)?,
        tid: word(12)?,
        is_narrow,
        content,
    })))
}

fn is_in_kernel(address: u64, is_narrow: bool, out: &mut Collector) -> bool {
    if is_narrow { out.space(None).mapping_at(address).is_some() } else { address >> 63 == 1 }
}

struct Joiner<'a> {
    definitions: &'a Definitions,
    doubts_keys: bool,
    halves: Halves,
    frames: Vec<FrameId>,
    unusable_keys: u64,
}

impl Joiner<'_> {
    fn item(&mut self, item: &Item, out: &mut Collector) {
        let Item { time, ticks, cpu, .. } = *item;
        let (running, owner) = match item.what {
            What::Change(ref change) => return change.apply(out),
            What::Half(ref half) => return self.half(item, half, out),
            What::Switch { incoming } => (Some(incoming), Owner::new(ticks, time, Role::Stopped, incoming)),
            What::WakeUp { woken, waker } => (waker, Owner::new(ticks, time, Role::Wake, woken)),
            What::Sample { tid, address, in_interrupt, is_narrow } => {
                let pid = self.definitions.process_of(tid, time).unwrap_or(u32::MAX);
                let space = Some(pid).filter(|_| !is_in_kernel(address, is_narrow, out));
                self.frames.clear();
                out.locate(space, [address].into_iter(), &mut self.frames);
                let mut owner = Owner {
                    leaf: Some((address, self.frames[0])),
                    ..Owner::new(ticks, time, Role::Sample, tid)
                };
                owner.occurrence.weight = self.definitions.interval_at(time);
                owner.occurrence.in_interrupt = in_interrupt;
                (Some(tid), owner)
            }
        };
        self.halves.owner(running.map(|tid| runner(tid, cpu)), cpu, owner, out);
    }

    fn half(&mut self, item: &Item, half: &RawHalf, out: &mut Collector) {
        let runner = runner(half.tid, item.cpu);
        let leaf = self.halves.awaited_leaf(runner, half.owner_ticks);
        let addresses = match half.content {
            Content::Addresses(ref addresses) => addresses,
            Content::Key { key, is_kernel } => {
                let is_sound = |addresses: &&[u64]| {
                    let is_right_half = addresses
                        .last()
                        .is_some_and(|&root| half.is_narrow || (root >> 63 == 1) == is_kernel);
                    let own_leaf = leaf.filter(|&leaf| (leaf >> 63 == 1) == is_kernel || half.is_narrow);
                    is_right_half && own_leaf.map_or(!self.doubts_keys, |leaf| addresses[0] == leaf)
                };
                let Some(addresses) = self.definitions.keys.stack(key, item.time).filter(is_sound) else {
                    self.unusable_keys += 1;
                    return;
                };
                addresses
            }
        };
        let in_kernel =
            addresses.iter().take_while(|&&address| is_in_kernel(address, half.is_narrow, out)).count();
        self.frames.clear();
        out.locate_from(
            None,
            addresses.first() != leaf.as_ref(),
            addresses[..in_kernel].iter().copied(),
            &mut self.frames,
        );
        // Where the kernel called back into the program, its frames come again further down.
        for (at, &address) in addresses[in_kernel..].iter().enumerate() {
            let space = Some(half.pid).filter(|_| !is_in_kernel(address, half.is_narrow, out));
            out.locate_from(space, at > 0, [address].into_iter(), &mut self.frames);
        }
        self.halves.half(
            Half { runner, cpu: item.cpu, owner_ticks: half.owner_ticks, frames: &self.frames, in_kernel },
            out,
        );
    }
}
