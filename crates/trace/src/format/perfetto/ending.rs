//! Writes what every Perfetto cut ends with: process trees that name its threads, runlane's blocks that describe it,
//! and its marks.
//!
//! A *cut* is a time range of a trace, exported as a trace of its own. Its *plan* stores what its events alone cannot
//! give, such as the threads and their states at its start. *Blocks* are runlane's own data in the file, and *marks*
//! are the user's comments on times.

use std::collections::BTreeMap;
use std::io::{self, Write};

use rustc_hash::FxHashSet;

use super::marks;
use super::schema::{packet, tree};
use crate::base::error::Fallible;
use crate::base::wire::Message;
use crate::event::{CutPlan, Pid, PlannedThread, Time};
use crate::format::reader::{Cut, Output};

/// The most bytes of the large blocks that go in one packet.
const PART_BYTES: usize = 1 << 20;
const EVENTS_SEQUENCE: u64 = marks::SEQUENCE + 1;

/// Writes a packet with no time, whose field `field` holds `message`.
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

/// A thread's name, or else its process's, since a Windows thread rarely has one.
pub fn name_of<'a>(plan: &'a CutPlan, thread: &'a PlannedThread) -> &'a str {
    let process = || plan.processes[thread.process? as usize].name.as_deref();
    thread.name.as_deref().or_else(process).unwrap_or("")
}

/// `described` are the processes that the cut already gives with a parent. They are not listed again, since Perfetto
/// would take a second entry with no parent for a second process.
pub fn write(cut: &Cut, described: &FxHashSet<Pid>, out: &mut Output) -> Fallible<()> {
    let plan = cut.plan;
    let mut trees: BTreeMap<Time, Message> = BTreeMap::new();
    let mut listed: FxHashSet<u32> = FxHashSet::default();
    for thread in &plan.threads {
        // A thread that starts in the range is listed a nanosecond after its start. Listed before that, it would be
        // taken for an earlier thread with the same tid.
        let starts_here = thread.started.is_some_and(|start| start >= plan.span.from);
        let delay_nanos: u64 = if starts_here { 1 } else { 0 };
        let listed_at = thread.life.clamp(thread.life.from + delay_nanos);
        let entries = trees.entry(listed_at).or_default();
        let process = thread.process.map(|number| (number, &plan.processes[number as usize]));
        if let Some((number, process)) = process
            && !described.contains(&process.pid)
            && !listed.contains(&number)
        {
            listed.insert(number);
            let entry = Message::default()
                .number(tree::PID, process.pid.0.into())
                .optional_bytes(tree::COMMAND_WORD, process.name.as_ref());
            entries.push(tree::PROCESS, &entry.0);
        }
        let entry = Message::default()
            .number(tree::TID, thread.tid.0.into())
            .bytes(tree::THREAD_NAME, name_of(plan, thread))
            .optional(tree::TGID, process.map(|(_, process)| process.pid.0.into()));
        entries.push(tree::THREAD, &entry.0);
    }
    for (time, entries) in trees {
        write_packet_at(out, Some(time), packet::PROCESS_TREE, entries)?;
    }
    for part in cut.large_blocks.chunks(PART_BYTES) {
        write_packet(out, packet::LARGE_BLOCKS, part)?;
    }
    write_packet(out, packet::CUT_BLOCK, cut.block)?;
    Ok(out.write_all(&marks::encode(cut.marks))?)
}
