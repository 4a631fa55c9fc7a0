//! What every Perfetto cut ends with: the names of its threads, our description of it, and its marks.

use std::collections::BTreeMap;
use std::io::{self, Write};

use rustc_hash::FxHashSet;

use super::marks;
use super::schema::packet;
use crate::base::error::Fallible;
use crate::base::wire::Message;
use crate::event::{CutPlan, Pid, PlannedThread, Time};
use crate::format::reader::{Cut, Output};

const PART_BYTES: usize = 1 << 20;
const EVENTS_SEQUENCE: u64 = marks::SEQUENCE + 1;

pub fn write_packet(out: &mut Output, field: u32, message: impl AsRef<[u8]>) -> io::Result<()> {
    write_packet_at(out, None, field, message)
}

fn write_packet_at(
    out: &mut Output,
    time: Option<Time>,
    field: u32,
    message: impl AsRef<[u8]>,
) -> io::Result<()> {
    let packet = Message::default().optional(packet::TIMESTAMP, time.map(Time::nanos)).bytes(field, message);
    out.write_all(&packet.number(packet::SEQUENCE_ID, EVENTS_SEQUENCE).into_packet())
}

/// A Windows thread rarely has a name, and its process's says more than none.
pub fn name_of<'a>(plan: &'a CutPlan, thread: &'a PlannedThread) -> &'a str {
    let process = || plan.processes[thread.process? as usize].name.as_deref();
    thread.name.as_deref().or_else(process).unwrap_or("")
}

/// `described`: the processes that the cut already gives with a parent. Perfetto would take a second entry, with
/// no parent, for a second process.
pub fn write(cut: &Cut, described: &FxHashSet<Pid>, out: &mut Output) -> Fallible<()> {
    let plan = cut.plan;
    let mut trees: BTreeMap<Time, Message> = BTreeMap::new();
    let mut listed: FxHashSet<u32> = FxHashSet::default();
    for thread in &plan.threads {
        // Listed before its start, it would be taken for an earlier thread with the same tid.
        let starts_here = thread.started.is_some_and(|start| start >= plan.span.from);
        let tree = trees.entry(thread.life.clamp(thread.life.from + u64::from(starts_here))).or_default();
        let process = thread.process.map(|number| (number, &plan.processes[number as usize]));
        if let Some((number, process)) = process
            && !described.contains(&process.pid)
            && listed.insert(number)
        {
            let entry = Message::default().number(1, process.pid.0.into());
            tree.push(1, &process.name.iter().fold(entry, |entry, name| entry.bytes(3, name)).0);
        }
        let entry = Message::default().number(1, thread.tid.0.into()).bytes(2, name_of(plan, thread));
        tree.push(2, &entry.optional(3, process.map(|(_, process)| process.pid.0.into())).0);
    }
    for (time, tree) in trees {
        write_packet_at(out, Some(time), packet::PROCESS_TREE, tree)?;
    }
    cut.large_blocks.chunks(PART_BYTES).try_for_each(|part| write_packet(out, packet::LARGE_BLOCKS, part))?;
    write_packet(out, packet::CUT_BLOCK, cut.block)?;
    Ok(out.write_all(&marks::encode(cut.marks))?)
}
