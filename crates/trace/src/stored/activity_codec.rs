//! The slices, counters, interrupts and disk requests of a cut, as a packed protobuf. docs/marks.md specifies it.

use std::io::{self, Read};

use super::attachment::Attachment;
use crate::base::bytes::text;
use crate::base::limits;
use crate::base::wire::{self, Field, Message, fields};
use crate::event::{
    ActivityEvent, CounterValue, DiskOperation, DiskRequest, Interrupt, InterruptKind, Level, Pid, Slice,
    SliceKind, Tid, Time,
};

const SLICE: u32 = 1;
const COUNTER: u32 = 2;
const INTERRUPT: u32 = 3;
const DISK: u32 = 4;

pub const TRACKS: Attachment<StoredActivity> =
    Attachment { kind: "tracks", version: 1, decode: StoredActivity::unpack };

pub fn encode_block(events: &[ActivityEvent]) -> io::Result<Vec<u8>> {
    Ok(TRACKS.block(&encode(events)?))
}

/// `events` are in the order of their ends, each of which is stored as a step from the last.
fn encode(events: &[ActivityEvent]) -> io::Result<Vec<u8>> {
    let mut out = Message::default();
    let mut last = Time::MIN;
    let tid = |tid: Option<Tid>| tid.map(|tid| u64::from(tid.0));
    let pid = |pid: Option<Pid>| pid.map(|pid| u64::from(pid.0));
    for event in events {
        let span = event.span();
        let head = Message::default().number(1, span.to - last).number(2, span.nanos());
        let (kind, message) = match event {
            ActivityEvent::Slice(slice) => {
                let own = head
                    .bytes(3, &slice.name)
                    .number(4, slice.kind as u64)
                    .optional(5, tid(slice.tid))
                    .optional(6, pid(slice.pid));
                let own = own
                    .optional_bytes(7, slice.track.as_ref())
                    .number(8, slice.depth.into())
                    .number(9, slice.row.into());
                let own = own
                    .optional(10, slice.end.map(|_| span.nanos().saturating_sub(slice.self_nanos)))
                    .optional_bytes(11, slice.arguments.as_ref());
                (
                    SLICE,
                    own.optional(12, tid(slice.peer.map(|(tid, _)| tid)))
                        .optional(13, slice.peer.map(|(_, time)| time.nanos()))
                        .optional(14, tid(slice.ended_by)),
                )
            }
            ActivityEvent::Counter(one) => {
                let own = head
                    .bytes(3, &one.name)
                    .optional(5, tid(one.tid))
                    .optional(6, pid(one.pid))
                    .optional(7, one.cpu.map(u64::from));
                (
                    COUNTER,
                    match one.value {
                        Level::Whole(whole) => own.number(8, whole as u64),
                        Level::Real(real) => own.fixed(9, real.to_bits()),
                    },
                )
            }
            ActivityEvent::Interrupt(one) => {
                let own = head.bytes(3, &one.source).number(4, one.kind as u64).optional(5, tid(one.running));
                (INTERRUPT, own.number(7, one.cpu.into()).number(8, one.is_threaded.into()))
            }
            ActivityEvent::Disk(one) => {
                let own = head
                    .bytes(3, &one.device)
                    .number(4, one.operation as u64)
                    .optional(5, tid(one.tid))
                    .optional(7, one.cpu.map(u64::from));
                (
                    DISK,
                    own.number(8, one.bytes)
                        .number(9, one.offset)
                        .number(10, one.end.is_some().into())
                        .optional_bytes(11, one.file.as_ref()),
                )
            }
            ActivityEvent::Leftover(..) => continue,
        };
        out.push(kind, &message.0);
        last = span.to.max(last);
    }
    zstd::encode_all(&out.0[..], 0)
}

/// Gives them back one by one.
pub struct StoredActivity {
    bytes: Vec<u8>,
    offset: usize,
    last: Time,
}

impl StoredActivity {
    /// `None` if it is damaged, or past a limit.
    pub fn unpack(packed: &[u8]) -> Option<StoredActivity> {
        let mut bytes = Vec::new();
        let limit = limits::unpacked_bytes(packed.len() as u64);
        zstd::Decoder::with_buffer(packed)
            .ok()?
            .take(limit)
            .read_to_end(&mut bytes)
            .ok()
            .filter(|&read| (read as u64) < limit)?;
        Some(StoredActivity { bytes, offset: 0, last: Time::MIN })
    }
}

impl Iterator for StoredActivity {
    type Item = ActivityEvent;

    /// What a later release added is passed over.
    fn next(&mut self) -> Option<ActivityEvent> {
        fields(&self.bytes[self.offset..]).find_map(|field| {
            self.offset += field.encoded.len();
            self.last = self.last + wire::number(field.bytes, 1)?;
            decode(field, self.last)
        })
    }
}

fn decode(field: Field, until: Time) -> Option<ActivityEvent> {
    let all: [Option<Field>; 15] = wire::small(field.bytes)?;
    let number = |at: usize| Some(all[at]?.value);
    let string = |at: usize| Some(text(all[at]?.bytes));
    let small = |at: usize| number(at).map(|number| number as u32);
    let time = Time::from_nanos(until.nanos().checked_sub(number(2)?)?);
    let kind = number(4).unwrap_or(0) as usize;
    let tid = small(5).map(Tid);
    let pid = small(6).map(Pid);
    Some(match field.number {
        SLICE => ActivityEvent::Slice(Slice {
            time,
            end: number(10).map(|_| until),
            name: string(3)?,
            kind: *SliceKind::ALL.get(kind)?,
            tid,
            pid,
            track: string(7),
            depth: small(8)?,
            self_nanos: number(10).map_or(0, |children| (until - time).saturating_sub(children)),
            arguments: string(11),
            peer: small(12).map(Tid).zip(number(13).map(Time::from_nanos)),
            ended_by: small(14).map(Tid),
            row: small(9)?,
            until,
        }),
        COUNTER => {
            let value = number(8)
                .map(|whole| Level::Whole(whole as i64))
                .or_else(|| Level::of_real(f64::from_bits(all[9]?.fixed()?)))?;
            ActivityEvent::Counter(CounterValue {
                time: until,
                name: string(3)?,
                pid,
                tid,
                cpu: small(7),
                value,
            })
        }
        INTERRUPT => ActivityEvent::Interrupt(Interrupt {
            time,
            end: until,
            cpu: small(7).filter(|&cpu| (cpu as usize) < limits::CPUS)?,
            kind: *InterruptKind::ALL.get(kind)?,
            source: string(3)?,
            running: tid,
            is_threaded: number(8)? != 0,
        }),
        DISK => ActivityEvent::Disk(DiskRequest {
            time,
            end: (number(10)? != 0).then_some(until),
            operation: *DiskOperation::ALL.get(kind)?,
            bytes: number(8)?,
            offset: number(9)?,
            device: string(3)?,
            file: string(11),
            tid,
            cpu: small(7),
            until,
        }),
        _ => return None,
    })
}
