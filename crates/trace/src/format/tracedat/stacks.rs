//! The stacks that follow events, and the kernel's symbols, which the file holds too.

use std::sync::atomic::AtomicBool;

use super::TraceDat;
use super::metadata::Metadata;
use super::page::Missed;
use crate::base::batch::Droppable;
use crate::base::bytes::{Cursor, text};
use crate::base::error::Fallible;
use crate::base::monitor::Monitor;
use crate::event::{Kinds, Problems, Tid, Time, WakeContext};
use crate::format::linux::FTRACE_USER_FRAMES;
use crate::format::linux::tracepoint::field;
use crate::format::linux::{StackOwners, wake_context};
use crate::format::merge::{self, Timed};
use crate::format::payloads::Payload;
use crate::format::reader::{Chunk, Decoded, Index, Reader, Scratch};
use crate::stacks::{Collector, Module, Role};

/// Where `common_flags` is in every event.
const FLAGS_AT: usize = 2;

#[derive(Clone, Copy)]
struct Layout {
    id: u16,
    count_at: Option<usize>,
    addresses_at: usize,
}

#[derive(Default)]
pub struct StackEvents {
    kernel: Option<Layout>,
    user: Option<Layout>,
    /// Nothing but decoding tells.
    pub are_present: AtomicBool,
}

impl StackEvents {
    pub fn new(metadata: &Metadata) -> StackEvents {
        let mut formats = Cursor::new(&metadata.descriptions[1], metadata.endian);
        let descriptions: Vec<String> =
            (0..formats.u32().unwrap_or(0)).map_while(|_| formats.sized64()).map(text).collect();
        let layout = |name: &str| {
            let description = descriptions
                .iter()
                .find(|description| description.starts_with(&format!("name: {name}\n")))?;
            Some(Layout {
                id: description.lines().find_map(|line| line.strip_prefix("ID:"))?.trim().parse().ok()?,
                count_at: field(description, "size").map(|count| count.offset),
                addresses_at: field(description, "caller")?.offset,
            })
        };
        StackEvents { kernel: layout("kernel_stack"), user: layout("user_stack"), ..StackEvents::default() }
    }

    /// The ids of the two events.
    pub fn ids(&self) -> [Option<u16>; 2] {
        [self.kernel, self.user].map(|layout| Some(layout?.id))
    }
}

struct Item {
    time: Time,
    cpu: u32,
    context: WakeContext,
    what: What,
}

enum What {
    Event(Option<(Role, Tid)>),
    KernelStack(Payload),
    UserStack(Payload),
    Loss,
}

impl Droppable for Item {}

impl Timed for Item {
    fn time(&self) -> Time {
        self.time
    }
}

pub fn read(trace: &TraceDat, index: &Index, out: &mut Collector, monitor: &Monitor) -> Fallible<()> {
    out.set_kernel(Module::linux_kernel());
    let mut owners = StackOwners::default();
    let has_waking = out.has_waking;
    let endian = trace.layout.endian;
    let word = trace.layout.word;
    let decode = |chunk: &Chunk, scratch: &mut Scratch, out: &mut Decoded<Item>| {
        decode(trace, chunk, has_waking, scratch, out)
    };
    merge::merge_stacks(&index.chunks, &decode, Vec::new(), monitor, |item, payloads| {
        let (pid, addresses) = match item.what {
            What::Event(role) => {
                owners.event(item.cpu, item.context, item.time, role, out);
                return out.flow();
            }
            What::Loss => {
                owners.forget(item.cpu, out);
                return out.flow();
            }
            What::KernelStack(addresses) => (None, addresses),
            // The file has no mappings, so every process's addresses stay bare.
            What::UserStack(addresses) => (Some(0), addresses),
        };
        let addresses =
            payloads.get(addresses).chunks(word).map_while(|address| endian.sized_at(address, 0, word));
        let end = u64::MAX >> (64 - 8 * word);
        if let Some(frames) = owners.frames(item.cpu, item.context) {
            let earlier = frames.len();
            out.locate_from(
                pid,
                true,
                addresses.take_while(|&address| address != 0 && address != end),
                frames,
            );
            if pid.is_some() && frames.len() - earlier == FTRACE_USER_FRAMES {
                out.truncate(frames);
            }
        }
        out.flow()
    })?;
    owners.finish(out);
    out.stacks.table.name_frames(|module, frame| trace.legend().kallsyms.symbol_of(module, frame));
    Ok(())
}

fn decode(
    trace: &TraceDat,
    chunk: &Chunk,
    has_waking: bool,
    scratch: &mut Scratch,
    out: &mut Decoded<Item>,
) -> Fallible<()> {
    let part = &trace.parts[chunk.detail as usize].1;
    let endian = trace.layout.endian;
    let events = &trace.stack_events;
    // Each instance has its own ring for a CPU.
    let cpu = part.cpu + ((part.buffer as u32) << 16);
    let loss = |time: Time| Item { time, cpu, context: WakeContext::Thread, what: What::Loss };
    let mut last = chunk.start;
    trace.for_each_page(chunk, part.buffer, scratch, &mut Problems::default(), |page| {
        let is_after_loss = page.as_ref().is_none_or(|page| page.missed != Missed::None);
        out.records.extend(is_after_loss.then(|| loss(last)));
        for (ticks, payload) in page.into_iter().flatten() {
            let id = endian.u16_at(payload, 0);
            let mut addresses = |layout: Layout| {
                let all = payload.get(layout.addresses_at..).unwrap_or_default();
                let count =
                    layout.count_at.and_then(|at| endian.u32_at(payload, at)).filter(|&count| count > 0);
                let length =
                    count.map_or(all.len(), |count| (count as usize).saturating_mul(trace.layout.word));
                out.payloads.add(&all[..length.min(all.len())])
            };
            let what = match (events.kernel, events.user) {
                (Some(layout), _) if id == Some(layout.id) => What::KernelStack(addresses(layout)),
                (_, Some(layout)) if id == Some(layout.id) => What::UserStack(addresses(layout)),
                _ if id.is_some_and(|id| trace.duplicates[part.buffer].contains(&id)) => What::Event(None),
                _ => {
                    let mut role = None;
                    let wanted = Kinds::SWITCHES | Kinds::WAKE_UPS;
                    trace.tracepoints.decode(payload, wanted, &mut out.payloads, |_, event| {
                        role = event.stack_role(has_waking)
                    });
                    What::Event(role)
                }
            };
            last = trace.clock.time(ticks, part.cpu);
            let context = wake_context(payload.get(FLAGS_AT).copied().unwrap_or(0).into());
            out.records.push(Item { time: last, cpu, context, what });
        }
        Ok(())
    })?;
    out.records.extend(part.loss_after.map(|_| loss(last)));
    Ok(())
}
