//! Reads the stacks in a trace.dat, and names their frames from the kernel symbols in the file.
//!
//! ftrace writes a stack as an event of its own, after the event that it belongs to.

use super::file::TraceDat;
use super::page::Missed;
use super::stack_layouts::StackLayout;

use crate::base::error::Fallible;
use crate::base::monitor::Monitor;
use crate::event::{Kinds, Problems, Tid, Time, WakeContext};
use crate::format::linux::{FTRACE_USER_FRAMES, StackOwners, wake_context};
use crate::format::merge::{self, Timed};
use crate::format::payloads::Payload;
use crate::format::reader::{Chunk, Decoded, Index, Scratch};
use crate::stacks::{Collector, Module, StackRole};

/// The offset of the field `common_flags`, which tells an interrupt from a thread, in every event.
const FLAGS_OFFSET: usize = 2;

/// What this pass merges.
struct DatStackRecord {
    time: Time,
    /// The CPU, with the ring buffer's index in the upper 16 bits.
    cpu: u32,
    context: WakeContext,
    event: DatStackEvent,
}

enum DatStackEvent {
    /// Any event but a stack. For a switch or a wake-up: what a stack that follows would say, and of which thread.
    Event(Option<(StackRole, Tid)>),
    /// The payload holds the addresses, as in the file.
    KernelStack(Payload),
    UserStack(Payload),
    /// Events are missing here, so the next stack may not belong to the event before it.
    Loss,
}

impl Timed for DatStackRecord {
    fn time(&self) -> Time {
        self.time
    }
}

pub fn read(trace: &TraceDat, index: &Index, out: &mut Collector, monitor: &Monitor) -> Fallible<()> {
    out.set_kernel(Module::linux_kernel());
    let mut owners = StackOwners::default();
    let has_waking = out.has_waking;
    let endian = trace.layout.endian;
    let word_bytes = trace.layout.word_bytes;
    let decode = |chunk: &Chunk, scratch: &mut Scratch, out: &mut Decoded<DatStackRecord>| {
        decode(trace, chunk, has_waking, scratch, out)
    };
    let extra_records = Vec::new();
    merge::merge_stacks(
        &index.chunks,
        &decode,
        extra_records,
        monitor,
        |merge::Visited { record, payloads, .. }| {
            // `pid` names the address space of the stack's addresses. `None` is the kernel's.
            let (pid, addresses) = match record.event {
                DatStackEvent::Event(role) => {
                    owners.event(record.cpu, record.context, record.time, role, out);
                    return out.flow();
                }
                DatStackEvent::Loss => {
                    owners.forget(record.cpu, out);
                    return out.flow();
                }
                DatStackEvent::KernelStack(addresses) => (None, addresses),
                // The file has no mappings of processes, so one empty address space serves for all.
                DatStackEvent::UserStack(addresses) => (Some(0), addresses),
            };
            let addresses = payloads
                .get(addresses)
                .chunks(word_bytes)
                .map_while(|address| endian.sized_at(address, 0, word_bytes));
            // A stack ends early at an address of all zeros or all ones.
            let end_marker = u64::MAX >> (64 - 8 * word_bytes);
            if let Some(frames) = owners.frames(record.cpu, record.context) {
                let earlier_frames = frames.len();
                let addresses = addresses.take_while(|&address| address != 0 && address != end_marker);
                let starts_with_return = true;
                out.locate_from(pid, starts_with_return, addresses, frames);
                let is_user_stack = pid.is_some();
                if is_user_stack && frames.len() - earlier_frames == FTRACE_USER_FRAMES {
                    out.truncate(frames);
                }
            }
            out.flow()
        },
    )?;
    owners.finish(out);
    out.stacks.table.name_frames(|module, frame| trace.load_legend().kallsyms.symbol_of(module, frame));
    Ok(())
}

/// `has_waking` says whether the trace has `sched_waking`, which decides which wake-up events own a waker's stack.
fn decode(
    trace: &TraceDat,
    chunk: &Chunk,
    has_waking: bool,
    scratch: &mut Scratch,
    out: &mut Decoded<DatStackRecord>,
) -> Fallible<()> {
    // The chunk is a run of one CPU's consecutive pages, and its `detail` is the run's index.
    let (_, run) = &trace.runs[chunk.detail as usize];
    let endian = trace.layout.endian;
    let layouts = &trace.stack_events;
    // Each ftrace instance has its own ring buffer for a CPU, and a stack follows its event in the same ring. So the
    // buffer's index is made part of the CPU's number.
    let cpu = run.cpu + ((run.buffer as u32) << 16);
    let loss =
        |time: Time| DatStackRecord { time, cpu, context: WakeContext::Thread, event: DatStackEvent::Loss };
    let mut last_time = chunk.start;
    trace.for_each_page(chunk, run.buffer, scratch, &mut Problems::default(), |page| {
        let is_after_loss = page.as_ref().is_none_or(|page| page.missed != Missed::None);
        if is_after_loss {
            out.records.push(loss(last_time));
        }
        for (ticks, payload) in page.into_iter().flatten() {
            let id = endian.u16_at(payload, 0);
            let mut addresses = |layout: StackLayout| {
                out.payloads.add(layout.addresses(payload, endian, trace.layout.word_bytes))
            };
            let event = match (layouts.kernel, layouts.user) {
                (Some(layout), _) if id == Some(layout.id) => DatStackEvent::KernelStack(addresses(layout)),
                (_, Some(layout)) if id == Some(layout.id) => DatStackEvent::UserStack(addresses(layout)),
                _ if id.is_some_and(|id| trace.duplicate_ids[run.buffer].contains(&id)) => {
                    DatStackEvent::Event(None)
                }
                _ => {
                    let mut role = None;
                    let wanted = Kinds::SWITCHES | Kinds::WAKE_UPS;
                    trace.tracepoints.decode(payload, wanted, &mut out.payloads, |_, event| {
                        role = event.stack_role(has_waking)
                    });
                    DatStackEvent::Event(role)
                }
            };
            last_time = trace.clock.time(ticks, run.cpu);
            let context = wake_context(payload.get(FLAGS_OFFSET).copied().unwrap_or(0).into());
            out.records.push(DatStackRecord { time: last_time, cpu, context, event });
        }
        Ok(())
    })?;
    if run.loss_after.is_some() {
        out.records.push(loss(last_time));
    }
    Ok(())
}
