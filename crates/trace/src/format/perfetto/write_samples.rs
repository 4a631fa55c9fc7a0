//! Writes a converted trace's stacks as the sample packets from which the Perfetto UI draws flame graphs.
//!
//! A *converted* trace is a time range of a trace in another format, written as a Perfetto trace. That range is a
//! *cut*, whose *plan* lists its threads and processes. The plan's `reach` is the range that was asked for.

use std::io::Write;

use rustc_hash::FxHashMap;

use super::marks;
use super::schema::{NEEDS_STATE, STATE_CLEARED, interned, packet, sample};
use crate::base::error::Fallible;
use crate::base::wire::Message;
use crate::event::{CutPlan, Tid, Time};
use crate::format::reader::Output;
use crate::stacks::{FrameId, Occurrence, StackId, StackRole, Stacks, Symbol};

const SEQUENCE: u64 = marks::SEQUENCE + 4;

/// Gives an interned id to each stack, frame, mapping and string, and defines each only once.
struct Interner<'a> {
    stacks: &'a Stacks,
    /// The ids given so far, by table and encoded content.
    ids: FxHashMap<(u32, Vec<u8>), u64>,
    callstacks: FxHashMap<StackId, u64>,
    /// The entries that the next packet must carry.
    pending: Message,
}

/// Writes the CPU samples in the cut's range. A trace with none gives the stacks of its switches instead, as
/// Perfetto's own recorder can.
pub fn write(stacks: &Stacks, plan: &CutPlan, out: &mut Output) -> Fallible<()> {
    let is_sampled = stacks.has(StackRole::Sample);
    let roles: &[StackRole] =
        if is_sampled { &[StackRole::Sample] } else { &[StackRole::Stop, StackRole::Stopped] };
    let mut samples: Vec<(Occurrence, Tid)> = Vec::new();
    for (tid, series) in roles.iter().flat_map(|&role| stacks.all(role)).filter(|&(tid, _)| tid != Tid::IDLE)
    {
        samples.extend(
            series
                .within(plan.reach())
                .filter(|sample| sample.stack != StackId::EMPTY)
                .map(|sample| (sample, tid)),
        );
    }
    samples.sort_by_key(|&(sample, tid)| (sample.time, tid));
    let Some((first, _)) = samples.first() else { return Ok(()) };
    let timebase = if is_sampled {
        Message::default().number(sample::PERIOD, first.weight).number(sample::COUNTER, sample::CPU_CLOCK)
    } else {
        let tracepoint = Message::default().bytes(sample::TRACEPOINT_NAME, "sched_switch");
        Message::default().number(sample::PERIOD, 1).bytes(sample::TRACEPOINT, tracepoint)
    };
    let defaults =
        Message::default().bytes(sample::DEFAULTS, Message::default().bytes(sample::TIMEBASE, timebase));
    let head = |time: Time, flags: u64| {
        Message::default()
            .number(packet::TIMESTAMP, time.nanos())
            .number(packet::SEQUENCE_ID, SEQUENCE)
            .number(packet::SEQUENCE_FLAGS, flags)
    };
    out.write_all(&head(first.time, STATE_CLEARED).bytes(packet::DEFAULTS, defaults).into_packet())?;
    // By tid: the start and the pid of each thread that has had it.
    let mut processes: FxHashMap<Tid, Vec<(Time, u32)>> = FxHashMap::default();
    for thread in &plan.threads {
        if let Some(process) = thread.process {
            let pid = plan.processes[process as usize].pid;
            processes.entry(thread.tid).or_default().push((thread.life.from, pid.0));
        }
    }
    let mut interner = Interner {
        stacks,
        ids: FxHashMap::default(),
        callstacks: FxHashMap::default(),
        pending: Message::default(),
    };
    let mut running_count = 0_u64;
    for (Occurrence { time, stack, weight, .. }, tid) in samples {
        let lifetime = processes
            .get(&tid)
            .and_then(|lifetimes| lifetimes.iter().rfind(|&&(start, _)| start <= time).or(lifetimes.first()));
        running_count = running_count.wrapping_add(weight.max(1));
        let body = Message::default()
            .number(sample::PID, lifetime.map_or(tid.0, |&(_, pid)| pid).into())
            .number(sample::TID, tid.0.into());
        let body = body
            .number(sample::STACK, interner.callstack(stack))
            .number(sample::RUNNING_COUNT, running_count);
        let mut packet = head(time, NEEDS_STATE).bytes(packet::PERF_SAMPLE, body);
        if !interner.pending.0.is_empty() {
            packet.push(packet::INTERNED_DATA, &std::mem::take(&mut interner.pending).0);
        }
        out.write_all(&packet.into_packet())?;
    }
    Ok(())
}

impl Interner<'_> {
    /// The id of an entry in a table. A new entry is added to `pending`.
    fn intern(&mut self, table: u32, entry: Message) -> u64 {
        let next = self.ids.len() as u64 + 1;
        *self.ids.entry((table, entry.0)).or_insert_with_key(|(_, entry)| {
            self.pending.push(table, &Message(entry.clone()).number(interned::ID, next).0);
            next
        })
    }

    fn string(&mut self, table: u32, bytes: impl AsRef<[u8]>) -> u64 {
        self.intern(table, Message::default().bytes(interned::CONTENT, bytes))
    }

    fn callstack(&mut self, stack: StackId) -> u64 {
        if let Some(&id) = self.callstacks.get(&stack) {
            return id;
        }
        let frames: Vec<u64> =
            self.stacks.table.frames_of(stack).flat_map(|frame| self.frames(frame)).collect();
        // Perfetto lists the outermost frame first.
        let mut entry = Message::default();
        for frame in frames.into_iter().rev() {
            entry = entry.number(interned::CONTENT, frame);
        }
        let id = self.intern(interned::STACKS, entry);
        self.callstacks.insert(stack, id);
        id
    }

    /// The interned frames for one of runlane's, innermost first: one for each function inlined there. A frame with
    /// no name is given its module and offset, since Perfetto would call every such frame `unknown`.
    fn frames(&mut self, id: FrameId) -> Vec<u64> {
        let frame = self.stacks.table.frame(id);
        let module = self.stacks.table.module_of(id);
        let mut mapping = Message::default().number(
            interned::MAPPING_BUILD_ID,
            self.string(interned::BUILD_IDS, module.map_or(&[][..], |module| &module.build_id)),
        );
        let path = module.map_or("[unknown]", |module| &module.path);
        for part in path.split(['/', '\\']).filter(|part| !part.is_empty()) {
            mapping = mapping.number(interned::MAPPING_PATH, self.string(interned::PATHS, part));
        }
        let mapping = self.intern(interned::MAPPINGS, mapping);
        let offset = frame.offset.unwrap_or(0);
        let unnamed = || {
            Symbol::alone(
                &module.map_or(format!("{offset:#x}"), |module| format!("{}+{offset:#x}", module.name())),
            )
        };
        let entry = |symbol: &Symbol| {
            let entry = Message::default()
                .number(interned::FRAME_FUNCTION, self.string(interned::FUNCTIONS, &*symbol.function));
            self.intern(
                interned::FRAMES,
                entry.number(interned::FRAME_MAPPING, mapping).number(interned::FRAME_ADDRESS, offset),
            )
        };
        frame.given.clone().unwrap_or_else(unnamed).iter().map(entry).collect()
    }
}
