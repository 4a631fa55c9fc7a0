//! Encodes the slices, counters, interrupts, disk requests and calls of a cut as a protobuf, compressed with zstd.
//! docs/marks.md specifies the fields, under "Tracks".
//!
//! A *cut* is a time range of a trace, exported as a trace of its own. These items are its *activity*, which it stores
//! in one *block*: a checksummed run of comment lines in the file.

use std::io;

use super::attachment::{self, Attachment};
use crate::base::bytes::text;
use crate::base::limits;
use crate::base::wire::{self, Field, Message, fields};
use crate::event::{
    ActivityEvent, BlockingCall, CallNumbers, CounterValue, DiskName, DiskOperation, DiskRequest, Flow,
    Interrupt, InterruptKind, Level, Membership, Pid, Slice, SliceKind, Span, ThreadUsage, Tid, Time,
    UsageCounts,
};

// The field numbers of the kinds of item.
const SLICE: u32 = 1;
const COUNTER: u32 = 2;
const INTERRUPT: u32 = 3;
const DISK: u32 = 4;
const CALL: u32 = 5;
const USAGE: u32 = 6;
const FLOW: u32 = 7;
const MEMBERSHIP: u32 = 8;
const DISK_NAME: u32 = 9;

// The field numbers within an item. Those from 7 on mean something else in each kind.
const END_DELTA: u32 = 1;
const LENGTH: u32 = 2;
/// An interrupt's source, a disk request's device and a membership's cgroup count as their names.
const NAME: u32 = 3;
/// A disk request's operation and a call's target count as their kinds.
const KIND: u32 = 4;
const TID: u32 = 5;
const PID: u32 = 6;
/// In a counter, an interrupt and a disk request.
const CPU: u32 = 7;

const SLICE_TRACK: u32 = 7;
const SLICE_DEPTH: u32 = 8;
const SLICE_ROW: u32 = 9;
/// Absent if the slice has no end.
const SLICE_CHILDREN_NANOS: u32 = 10;
const SLICE_ARGUMENTS: u32 = 11;
const SLICE_PEER_TID: u32 = 12;
const SLICE_PEER_TIME: u32 = 13;
const SLICE_ENDED_BY: u32 = 14;

const COUNTER_WHOLE: u32 = 8;
const COUNTER_REAL: u32 = 9;

const INTERRUPT_IS_THREADED: u32 = 8;

const DISK_BYTES: u32 = 8;
const DISK_OFFSET: u32 = 9;
const DISK_HAS_ENDED: u32 = 10;
const DISK_FILE: u32 = 11;

const CALL_OBJECT: u32 = 7;
const CALL_FLAGS: u32 = 8;
const CALL_TIMEOUT: u32 = 9;
const CALL_HOLDER_PID: u32 = 10;
const CALL_HOLDER_TID: u32 = 11;
const CALL_HOLDER_NAME: u32 = 12;

/// The counts follow each other from this field on.
const USAGE_FIRST_COUNT: u32 = 7;

const FLOW_FROM_TID: u32 = 7;
const FLOW_IS_TO_NEXT_SLICE: u32 = 8;

const DISK_NAME_DEVICE: u32 = 7;
const DISK_NAME_MOUNT_POINT: u32 = 8;

/// One more than the highest field number of any item.
const FIELD_SLOTS: usize = SLICE_ENDED_BY as usize + 1;

pub const TRACKS: Attachment<StoredActivity> =
    Attachment { kind: "tracks", version: 1, decode: StoredActivity::unpack };

/// The block that stores `events`, which must be in the order of their ends.
pub fn encode_block(events: &[ActivityEvent]) -> io::Result<Vec<u8>> {
    Ok(TRACKS.block(&encode(events)?))
}

/// Each event's end is stored as the time since the previous event's end.
fn encode(events: &[ActivityEvent]) -> io::Result<Vec<u8>> {
    let mut out = Message::default();
    let mut last_end = Time::MIN;
    let tid = |tid: Option<Tid>| tid.map(|tid| u64::from(tid.0));
    let pid = |pid: Option<Pid>| pid.map(|pid| u64::from(pid.0));
    for event in events {
        let span = event.span();
        let head = Message::default().number(END_DELTA, span.to - last_end).number(LENGTH, span.nanos());
        let (item_kind, message) = match event {
            ActivityEvent::Slice(slice) => {
                let has_ended = slice.end.is_some();
                let children_nanos = has_ended.then(|| span.nanos().saturating_sub(slice.self_nanos));
                let message = head
                    .bytes(NAME, &slice.name)
                    .number(KIND, slice.kind as u64)
                    .optional(TID, tid(slice.tid))
                    .optional(PID, pid(slice.pid))
                    .optional_bytes(SLICE_TRACK, slice.track.as_ref())
                    .number(SLICE_DEPTH, slice.depth.into())
                    .number(SLICE_ROW, slice.row.into())
                    .optional(SLICE_CHILDREN_NANOS, children_nanos)
                    .optional_bytes(SLICE_ARGUMENTS, slice.arguments.as_ref())
                    .optional(SLICE_PEER_TID, tid(slice.peer.map(|(tid, _)| tid)))
                    .optional(SLICE_PEER_TIME, slice.peer.map(|(_, time)| time.nanos()))
                    .optional(SLICE_ENDED_BY, tid(slice.ended_by));
                (SLICE, message)
            }
            ActivityEvent::Counter(counter) => {
                let message = head
                    .bytes(NAME, &counter.name)
                    .optional(TID, tid(counter.tid))
                    .optional(PID, pid(counter.pid))
                    .optional(CPU, counter.cpu.map(u64::from));
                let message = match counter.value {
                    Level::Whole(whole) => message.number(COUNTER_WHOLE, whole as u64),
                    Level::Real(real) => message.fixed(COUNTER_REAL, real.to_bits()),
                };
                (COUNTER, message)
            }
            ActivityEvent::Interrupt(interrupt) => {
                let message = head
                    .bytes(NAME, &interrupt.source)
                    .number(KIND, interrupt.kind as u64)
                    .optional(TID, tid(interrupt.running))
                    .number(CPU, interrupt.cpu.into())
                    .number(INTERRUPT_IS_THREADED, interrupt.is_threaded.into());
                (INTERRUPT, message)
            }
            ActivityEvent::Disk(request) => {
                let message = head
                    .bytes(NAME, &request.device)
                    .number(KIND, request.operation as u64)
                    .optional(TID, tid(request.tid))
                    .optional(CPU, request.cpu.map(u64::from))
                    .number(DISK_BYTES, request.bytes)
                    .number(DISK_OFFSET, request.offset)
                    .number(DISK_HAS_ENDED, request.end.is_some().into())
                    .optional_bytes(DISK_FILE, request.file.as_ref());
                (DISK, message)
            }
            ActivityEvent::Call(call) => {
                let numbers = CallNumbers::from(call.facts);
                let message = head
                    .bytes(NAME, &call.name)
                    .number(KIND, numbers.target)
                    .number(TID, call.tid.0.into())
                    .bytes(CALL_OBJECT, &call.object)
                    .number(CALL_FLAGS, numbers.flags)
                    .number(CALL_TIMEOUT, numbers.timeout)
                    .number(CALL_HOLDER_PID, numbers.holder_pid.into())
                    .number(CALL_HOLDER_TID, numbers.holder_tid.into())
                    .bytes(CALL_HOLDER_NAME, &call.holder_name);
                (CALL, message)
            }
            ActivityEvent::Usage(usage) => {
                let mut message = head.number(TID, usage.tid.0.into());
                for (field_number, count) in (USAGE_FIRST_COUNT..).zip(usage.counts.to_array()) {
                    message = message.number(field_number, count);
                }
                (USAGE, message)
            }
            ActivityEvent::Flow(flow) => {
                let message = head
                    .number(TID, flow.to.0.into())
                    .number(FLOW_FROM_TID, flow.from.0.into())
                    .number(FLOW_IS_TO_NEXT_SLICE, flow.is_to_next_slice.into());
                (FLOW, message)
            }
            ActivityEvent::Membership(member) => {
                (MEMBERSHIP, head.bytes(NAME, &member.cgroup).number(TID, member.tid.0.into()))
            }
            ActivityEvent::DiskName(disk) => {
                let message = head
                    .bytes(NAME, &disk.name)
                    .bytes(DISK_NAME_DEVICE, &disk.device)
                    .bytes(DISK_NAME_MOUNT_POINT, &disk.mount_point);
                (DISK_NAME, message)
            }
            ActivityEvent::Leftover(..) => continue,
        };
        out.push(item_kind, &message.0);
        last_end = span.to.max(last_end);
    }
    attachment::compress(&out.0)
}

/// An iterator that decodes the stored items, in the order of their ends.
pub struct StoredActivity {
    bytes: Vec<u8>,
    offset: usize,
    last_end: Time,
}

impl StoredActivity {
    /// Decompresses a block's payload. Returns `None` if the payload is damaged, or past a limit.
    pub fn unpack(packed: &[u8]) -> Option<StoredActivity> {
        Some(StoredActivity { bytes: attachment::decompress(packed)?, offset: 0, last_end: Time::MIN })
    }
}

impl Iterator for StoredActivity {
    type Item = ActivityEvent;

    /// Skips any item that this release cannot decode, such as one of a kind that a later release added.
    fn next(&mut self) -> Option<ActivityEvent> {
        fields(&self.bytes[self.offset..]).find_map(|field| {
            self.offset += field.encoded.len();
            self.last_end = self.last_end + wire::number(field.bytes, END_DELTA)?;
            decode(field, self.last_end)
        })
    }
}

/// Decodes one item, which ends at `until`.
fn decode(item: Field, until: Time) -> Option<ActivityEvent> {
    let slots: [Option<Field>; FIELD_SLOTS] = wire::by_number(item.bytes)?;
    let field = |field_number: u32| slots[field_number as usize];
    let number = |field_number: u32| Some(field(field_number)?.value);
    let number32 = |field_number: u32| Some(field(field_number)?.value as u32);
    let string = |field_number: u32| Some(text(field(field_number)?.bytes));
    let time = Time::from_nanos(until.nanos().checked_sub(number(LENGTH)?)?);
    let kind = number(KIND).unwrap_or(0) as usize;
    let tid = number32(TID).map(Tid);
    let pid = number32(PID).map(Pid);
    Some(match item.number {
        SLICE => {
            let children_nanos = number(SLICE_CHILDREN_NANOS);
            let has_ended = children_nanos.is_some();
            let peer = match (number32(SLICE_PEER_TID), number(SLICE_PEER_TIME)) {
                (Some(peer_tid), Some(nanos)) => Some((Tid(peer_tid), Time::from_nanos(nanos))),
                _ => None,
            };
            ActivityEvent::Slice(Slice {
                time,
                end: has_ended.then_some(until),
                name: string(NAME)?,
                kind: *SliceKind::ALL.get(kind)?,
                tid,
                pid,
                track: string(SLICE_TRACK),
                depth: number32(SLICE_DEPTH)?,
                self_nanos: children_nanos.map_or(0, |children| (until - time).saturating_sub(children)),
                arguments: string(SLICE_ARGUMENTS),
                peer,
                ended_by: number32(SLICE_ENDED_BY).map(Tid),
                row: number32(SLICE_ROW)?,
                until,
            })
        }
        COUNTER => {
            let value = match number(COUNTER_WHOLE) {
                Some(whole) => Level::Whole(whole as i64),
                None => Level::of_real(f64::from_bits(field(COUNTER_REAL)?.fixed()?))?,
            };
            ActivityEvent::Counter(CounterValue {
                time: until,
                name: string(NAME)?,
                pid,
                tid,
                cpu: number32(CPU),
                value,
            })
        }
        INTERRUPT => ActivityEvent::Interrupt(Interrupt {
            time,
            end: until,
            cpu: number32(CPU).filter(|&cpu| (cpu as usize) < limits::CPUS)?,
            kind: *InterruptKind::ALL.get(kind)?,
            source: string(NAME)?,
            running: tid,
            is_threaded: number(INTERRUPT_IS_THREADED)? != 0,
        }),
        DISK => ActivityEvent::Disk(DiskRequest {
            time,
            end: (number(DISK_HAS_ENDED)? != 0).then_some(until),
            operation: *DiskOperation::ALL.get(kind)?,
            bytes: number(DISK_BYTES)?,
            offset: number(DISK_OFFSET)?,
            device: string(NAME)?,
            file: string(DISK_FILE),
            tid,
            cpu: number32(CPU),
            until,
        }),
        CALL => {
            let numbers = CallNumbers {
                target: number(KIND)?,
                flags: number(CALL_FLAGS)?,
                timeout: number(CALL_TIMEOUT)?,
                holder_pid: number32(CALL_HOLDER_PID)?,
                holder_tid: number32(CALL_HOLDER_TID)?,
            };
            ActivityEvent::Call(BlockingCall {
                span: Span::new(time, until),
                tid: tid?,
                name: string(NAME)?,
                object: string(CALL_OBJECT)?,
                holder_name: string(CALL_HOLDER_NAME)?,
                facts: numbers.into(),
            })
        }
        USAGE => {
            let counts = std::array::from_fn(|index| number(USAGE_FIRST_COUNT + index as u32).unwrap_or(0));
            ActivityEvent::Usage(ThreadUsage {
                span: Span::new(time, until),
                tid: tid?,
                counts: UsageCounts::from_array(counts),
            })
        }
        FLOW => ActivityEvent::Flow(Flow {
            span: Span::new(time, until),
            from: Tid(number32(FLOW_FROM_TID)?),
            to: tid?,
            is_to_next_slice: number(FLOW_IS_TO_NEXT_SLICE)? != 0,
        }),
        MEMBERSHIP => ActivityEvent::Membership(Membership { time, tid: tid?, cgroup: string(NAME)? }),
        DISK_NAME => ActivityEvent::DiskName(DiskName {
            time,
            device: string(DISK_NAME_DEVICE)?,
            name: string(NAME)?,
            mount_point: string(DISK_NAME_MOUNT_POINT)?,
        }),
        _ => return None,
    })
}
