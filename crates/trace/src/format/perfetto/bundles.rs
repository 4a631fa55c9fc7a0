//! Writes a converted trace's kernel events. They arrive in time order, and are gathered into a bundle for each CPU.
//!
//! A *converted* trace is a time range of a trace in another format, written as a Perfetto trace. A *bundle* is a
//! packet with a batch of one CPU's kernel events, where switches and wake-ups can be *compact*: stored as columns.

use std::collections::BTreeMap;
use std::io;

use rustc_hash::FxHashMap;

use super::ending::write_packet;
use super::schema::{bundle, compact, event, own, packet};
use crate::base::bytes::put_varint;
use crate::base::wire::Message;
use crate::event::{Tid, Time};
use crate::format::reader::Output;

const MAX_BUNDLE_EVENTS: usize = 500;
/// Stands for a missing value, since a column needs one in every row. As a 32-bit signed number it is -1.
const UNKNOWN: u64 = u32::MAX as u64;
const WAKING_COLUMNS: [u32; 7] = [
    compact::WAKING_TIMESTAMP,
    compact::WAKING_PID,
    compact::WAKING_TARGET,
    compact::WAKING_PRIO,
    compact::WAKING_COMM,
    compact::WAKING_FLAGS,
    own::WAKER,
];

/// A wake-up by whichever thread the CPU last switched to.
pub struct CompactWaking<'a> {
    pub tid: Tid,
    pub name: &'a str,
    pub target: Option<u16>,
    pub flags: u64,
    /// Set if the source trace named the waker.
    pub waker: Option<Tid>,
}

/// One CPU's events that are not written yet.
#[derive(Default)]
struct Bundle<'a> {
    count: usize,
    /// The bundle's encoded fields, other than its CPU and its compact wake-ups.
    fields: Message,
    /// The packed values of each of [`WAKING_COLUMNS`].
    wakings: [Vec<u8>; WAKING_COLUMNS.len()],
    last_waking: Time,
    /// Each name's index in `name_table`.
    names: FxHashMap<&'a str, u64>,
    name_table: Message,
}

pub struct Bundles<'a> {
    out: &'a mut Output,
    /// By CPU.
    open: BTreeMap<u32, Bundle<'a>>,
    /// The last event's time, its CPU, and whether it was compact.
    previous: (Time, u32, bool),
    /// The first error in writing. Nothing is written after it, and [`Self::finish`] returns it.
    failure: io::Result<()>,
}

impl<'a> Bundles<'a> {
    pub fn new(out: &'a mut Output) -> Bundles<'a> {
        Bundles { out, open: BTreeMap::new(), previous: (Time::MIN, 0, false), failure: Ok(()) }
    }

    /// Adds an event that is not compact. `kind` is its field number in `FtraceEvent`.
    pub fn event(&mut self, time: Time, cpu: u32, running: Option<Tid>, kind: u32, payload: Message) {
        let running = running.map_or(UNKNOWN, |tid| tid.0.into());
        let head = Message::default().number(event::TIMESTAMP, time.nanos()).number(event::PID, running);
        let is_compact = false;
        self.bundle_for(time, cpu, is_compact).fields.push(bundle::EVENT, &head.bytes(kind, payload).0);
    }

    /// Writes an event that is out of time order, in a bundle of its own.
    pub fn lone_event(&mut self, time: Time, cpu: u32, kind: u32, payload: Message) {
        self.flush(cpu);
        self.event(time, cpu, Some(Tid::IDLE), kind, payload);
        self.flush(cpu);
    }

    pub fn compact_waking(&mut self, time: Time, cpu: u32, waking: CompactWaking<'a>) {
        let is_compact = true;
        let bundle = self.bundle_for(time, cpu, is_compact);
        let next_name = bundle.names.len() as u64;
        let name = *bundle.names.entry(waking.name).or_insert_with(|| {
            bundle.name_table.push(compact::INTERN_TABLE, waking.name.as_bytes());
            next_name
        });
        let delta = time - bundle.last_waking;
        bundle.last_waking = time;
        let priority = UNKNOWN;
        // In the order of `WAKING_COLUMNS`.
        let row = [
            delta,
            waking.tid.0.into(),
            waking.target.map_or(UNKNOWN, u64::from),
            priority,
            name,
            waking.flags,
            waking.waker.map_or(UNKNOWN, |tid| tid.0.into()),
        ];
        for (column, value) in bundle.wakings.iter_mut().zip(row) {
            put_varint(column, value);
        }
    }

    /// Records that events were lost before the CPU's next one.
    pub fn loss(&mut self, cpu: u32) {
        self.flush(cpu);
        self.open.entry(cpu).or_default().fields = Message::default().number(bundle::LOST_EVENTS, 1);
    }

    /// The bundle that the next event goes in, with that event counted.
    fn bundle_for(&mut self, time: Time, cpu: u32, is_compact: bool) -> &mut Bundle<'a> {
        // Events with the same time are read back in the order of their bundles. So the previous event's bundle is
        // written first, unless this event directly follows it there.
        let previous = std::mem::replace(&mut self.previous, (time, cpu, is_compact));
        let (previous_time, previous_cpu, previous_is_compact) = previous;
        let follows_directly = previous_cpu == cpu && previous_is_compact == is_compact;
        if previous_time == time && !follows_directly {
            self.flush(previous_cpu);
        }
        if self.open.get(&cpu).is_some_and(|bundle| bundle.count == MAX_BUNDLE_EVENTS) {
            self.flush(cpu);
        }
        let bundle = self.open.entry(cpu).or_default();
        bundle.count += 1;
        bundle
    }

    fn flush(&mut self, cpu: u32) {
        let Some(Bundle { mut fields, wakings, mut name_table, .. }) = self.open.remove(&cpu) else { return };
        if self.failure.is_err() {
            return;
        }
        let has_wakings = !wakings[0].is_empty();
        if has_wakings {
            for (field, column) in WAKING_COLUMNS.into_iter().zip(&wakings) {
                name_table.push(field, column);
            }
            fields.push(bundle::COMPACT_SCHED, &name_table.0);
        }
        self.failure = write_packet(self.out, packet::FTRACE_EVENTS, fields.number(bundle::CPU, cpu.into()));
    }

    /// Writes all open bundles, after which events may start again from an earlier time.
    pub fn flush_all(&mut self) {
        while let Some(&cpu) = self.open.keys().next() {
            self.flush(cpu);
        }
    }

    pub fn finish(mut self) -> io::Result<&'a mut Output> {
        self.flush_all();
        self.failure.map(|()| self.out)
    }
}
