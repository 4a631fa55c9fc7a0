//! Gathers events, which come in time order, into a bundle for each CPU.

use std::collections::BTreeMap;
use std::io;

use rustc_hash::FxHashMap;

use super::ending::write_packet;
use super::schema::{bundle, compact, event, own, packet};
use crate::base::bytes::put_varint;
use crate::base::wire::Message;
use crate::event::{Tid, Time};
use crate::format::reader::Output;

const BUNDLE_EVENTS: usize = 500;
/// A column needs a value in every row. As a signed number this is -1.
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
    /// Set if the source named it.
    pub waker: Option<Tid>,
}

#[derive(Default)]
struct Bundle<'a> {
    count: usize,
    fields: Message,
    wakings: [Vec<u8>; WAKING_COLUMNS.len()],
    last_waking: Time,
    names: FxHashMap<&'a str, u64>,
    name_table: Message,
}

pub struct Bundles<'a> {
    out: &'a mut Output,
    open: BTreeMap<u32, Bundle<'a>>,
    /// The last event's time, its CPU, and whether it was compact.
    previous: (Time, u32, bool),
    failure: io::Result<()>,
}

impl<'a> Bundles<'a> {
    pub fn new(out: &'a mut Output) -> Bundles<'a> {
        Bundles { out, open: BTreeMap::new(), previous: (Time::MIN, 0, false), failure: Ok(()) }
    }

    pub fn event(&mut self, time: Time, cpu: u32, running: Option<Tid>, kind: u32, payload: Message) {
        let running = running.map_or(UNKNOWN, |tid| tid.0.into());
        let head = Message::default().number(event::TIMESTAMP, time.nanos()).number(event::PID, running);
        self.room_for(time, cpu, false).fields.push(bundle::EVENT, &head.bytes(kind, payload).0);
    }

    /// An event that is out of time order, in a bundle of its own.
    pub fn lone_event(&mut self, time: Time, cpu: u32, kind: u32, payload: Message) {
        self.flush(cpu);
        self.event(time, cpu, Some(Tid::IDLE), kind, payload);
        self.flush(cpu);
    }

    pub fn compact_waking(&mut self, time: Time, cpu: u32, waking: CompactWaking<'a>) {
        let bundle = self.room_for(time, cpu, true);
        let next_name = bundle.names.len() as u64;
        let name = *bundle.names.entry(waking.name).or_insert_with(|| {
            bundle.name_table.push(compact::INTERN_TABLE, waking.name.as_bytes());
            next_name
        });
        let delta = time - std::mem::replace(&mut bundle.last_waking, time);
        let row = [
            delta,
            waking.tid.0.into(),
            waking.target.map_or(UNKNOWN, u64::from),
            UNKNOWN,
            name,
            waking.flags,
            waking.waker.map_or(UNKNOWN, |tid| tid.0.into()),
        ];
        bundle.wakings.iter_mut().zip(row).for_each(|(column, value)| put_varint(column, value));
    }

    /// Events were lost before the CPU's next.
    pub fn loss(&mut self, cpu: u32) {
        self.flush(cpu);
        self.open.entry(cpu).or_default().fields = Message::default().number(bundle::LOST_EVENTS, 1);
    }

    fn room_for(&mut self, time: Time, cpu: u32, is_compact: bool) -> &mut Bundle<'a> {
        // Events with one time stamp are read back in the order of their bundles.
        let previous = std::mem::replace(&mut self.previous, (time, cpu, is_compact));
        if previous.0 == time && previous != self.previous {
            self.flush(previous.1);
        }
        if self.open.get(&cpu).is_some_and(|bundle| bundle.count == BUNDLE_EVENTS) {
            self.flush(cpu);
        }
        let bundle = self.open.entry(cpu).or_default();
        bundle.count += 1;
        bundle
    }

    fn flush(&mut self, cpu: u32) {
        let (Some(Bundle { mut fields, wakings, mut name_table, .. }), Ok(())) =
            (self.open.remove(&cpu), &self.failure)
        else {
            return;
        };
        if !wakings[0].is_empty() {
            WAKING_COLUMNS
                .into_iter()
                .zip(&wakings)
                .for_each(|(field, column)| name_table.push(field, column));
            fields.push(bundle::COMPACT_SCHED, &name_table.0);
        }
        self.failure = write_packet(self.out, packet::FTRACE_EVENTS, fields.number(bundle::CPU, cpu.into()));
    }

    /// The next events may be earlier than the last.
    pub fn start_over(&mut self) {
        while let Some(&cpu) = self.open.keys().next() {
            self.flush(cpu);
        }
    }

    pub fn finish(mut self) -> io::Result<&'a mut Output> {
        self.start_over();
        self.failure.map(|()| self.out)
    }
}
