//! Encodes a cut's plan as varints, compressed with zlib. docs/marks.md specifies the layout, under "Plan".
//!
//! A *cut* is a time range of a trace, exported as a trace of its own. Its *plan* stores what its events alone cannot
//! give.

use std::collections::{BTreeMap, BTreeSet};
use std::io::{Read, Write};

use flate2::Compression;

use super::plan_check;
use crate::base::bytes::{put_varint, take_varint, text};
use crate::base::limits;
use crate::event::{
    Clock, Contention, Coverage, CutPlan, Gap, GapCause, Interval, LaneEnds, Loss, Mark, Migration, Occupant,
    OperatingSystem, Origin, OutsideIntervals, Outsider, Pid, PlanSections, PlannedProcess, PlannedThread,
    ReadyCause, RecordedSwitches, Rival, Span, State, Surroundings, ThreadFilter, ThreadIndex, Tid, TidSwap,
    Time, WaitReason, Wake, Waker,
};

/// A value that can be appended to the stored bytes, and taken off their front again.
trait Codec: Sized {
    fn put(&self, out: &mut Vec<u8>);
    fn take(input: &mut &[u8]) -> Option<Self>;
}

/// Stores a type as another type, given the conversions both ways. The conversion back may fail.
macro_rules! stored_as {
    ($type:ty, $stored:ty, $to:expr, $from:expr) => {
        impl Codec for $type {
            fn put(&self, out: &mut Vec<u8>) {
                let convert: fn(&$type) -> $stored = $to;
                convert(self).put(out);
            }
            fn take(input: &mut &[u8]) -> Option<Self> {
                <$stored>::take(input).and_then($from)
            }
        }
    };
}

/// Stores one of a few values as its index in a list. The list may only grow at its end.
macro_rules! stored_as_index_in {
    ($type:ty, $list:expr) => {
        stored_as!(
            $type,
            u64,
            |value| $list.iter().position(|listed| listed == value).unwrap_or(0) as u64,
            |index| $list.get(index as usize).copied()
        );
    };
}

/// Stores a struct as its fields, in this order.
macro_rules! stored_fields {
    ($type:ident $(<$parameter:ident>)?: $($field:ident),*) => {
        impl$(<$parameter: Codec>)? Codec for $type$(<$parameter>)? {
            fn put(&self, out: &mut Vec<u8>) {
                $(self.$field.put(out);)*
            }
            fn take(input: &mut &[u8]) -> Option<Self> {
                Some($type { $($field: Codec::take(input)?),* })
            }
        }
    };
}

impl Codec for u64 {
    fn put(&self, out: &mut Vec<u8>) {
        put_varint(out, *self);
    }
    fn take(input: &mut &[u8]) -> Option<u64> {
        take_varint(input)
    }
}

impl<T: Codec> Codec for Option<T> {
    fn put(&self, out: &mut Vec<u8>) {
        self.is_some().put(out);
        if let Some(value) = self {
            value.put(out);
        }
    }
    fn take(input: &mut &[u8]) -> Option<Self> {
        Some(if bool::take(input)? { Some(T::take(input)?) } else { None })
    }
}

impl<T: Codec> Codec for Vec<T> {
    fn put(&self, out: &mut Vec<u8>) {
        (self.len() as u64).put(out);
        for value in self {
            value.put(out);
        }
    }
    fn take(input: &mut &[u8]) -> Option<Self> {
        (0..u64::take(input)?).map(|_| T::take(input)).collect()
    }
}

impl<A: Codec, B: Codec> Codec for (A, B) {
    fn put(&self, out: &mut Vec<u8>) {
        self.0.put(out);
        self.1.put(out);
    }
    fn take(input: &mut &[u8]) -> Option<Self> {
        Some((A::take(input)?, B::take(input)?))
    }
}

impl<K: Codec + Ord, V: Codec> Codec for BTreeMap<K, V> {
    fn put(&self, out: &mut Vec<u8>) {
        (self.len() as u64).put(out);
        for (key, value) in self {
            key.put(out);
            value.put(out);
        }
    }
    fn take(input: &mut &[u8]) -> Option<Self> {
        (0..u64::take(input)?).map(|_| Codec::take(input)).collect()
    }
}

impl Codec for String {
    fn put(&self, out: &mut Vec<u8>) {
        (self.len() as u64).put(out);
        out.extend(self.as_bytes());
    }
    fn take(input: &mut &[u8]) -> Option<String> {
        let length = usize::try_from(u64::take(input)?).ok()?;
        input.split_off(..length).map(text)
    }
}

impl Codec for Span {
    fn put(&self, out: &mut Vec<u8>) {
        self.from.put(out);
        self.nanos().put(out);
    }
    fn take(input: &mut &[u8]) -> Option<Span> {
        let from = Time::take(input)?;
        Some(Span::new(from, from + u64::take(input)?))
    }
}

// The tags of a stored `State`.
const UNKNOWN: u64 = 0;
const WAITING: u64 = 1;
const READY: u64 = 2;
const RUNNING: u64 = 3;

impl Codec for State {
    fn put(&self, out: &mut Vec<u8>) {
        match *self {
            State::Unknown => UNKNOWN.put(out),
            State::Waiting(reason) => {
                WAITING.put(out);
                reason.code().put(out);
            }
            State::Ready { cause, settled } => {
                READY.put(out);
                settled.put(out);
                matches!(cause, ReadyCause::Woken(_)).put(out);
                if let ReadyCause::Woken(Wake { time, waker }) = cause {
                    let (tag, number) = waker.to_parts();
                    time.put(out);
                    out.push(tag);
                    number.put(out);
                }
            }
            State::Running { cpu, priority, migrated } => {
                RUNNING.put(out);
                cpu.put(out);
                priority.put(out);
                migrated.put(out);
            }
        }
    }

    fn take(input: &mut &[u8]) -> Option<State> {
        Some(match u64::take(input)? {
            UNKNOWN => State::Unknown,
            WAITING => State::Waiting(WaitReason::from_code(u32::take(input)?)?),
            READY => {
                let settled = bool::take(input)?;
                let was_woken = bool::take(input)?;
                let cause = if was_woken {
                    let time = Time::take(input)?;
                    let tag = u64::take(input)?;
                    ReadyCause::Woken(Wake { time, waker: Waker::from_parts(tag as u8, u32::take(input)?) })
                } else {
                    ReadyCause::Preempted
                };
                State::Ready { cause, settled }
            }
            RUNNING => State::Running {
                cpu: Codec::take(input)?,
                priority: Codec::take(input)?,
                migrated: Codec::take(input)?,
            },
            _ => return None,
        })
    }
}

stored_as!(u8, u64, |&value| value.into(), |value| value.try_into().ok());
stored_as!(u32, u64, |&value| value.into(), |value| value.try_into().ok());
stored_as!(i64, u64, |&value| value as u64, |value| Some(value as i64));
stored_as!(i16, i64, |&value| value.into(), |value| value.try_into().ok());
stored_as!(bool, u64, |&value| value.into(), |value| Some(value != 0));
stored_as!(Time, u64, |time| time.nanos(), |value| Some(Time::from_nanos(value)));
stored_as!(Tid, u32, |tid| tid.0, |value| Some(Tid(value)));
stored_as!(Pid, u32, |pid| pid.0, |value| Some(Pid(value)));
stored_as!(Occupant, u64, |occupant| occupant.code(), |code| Some(Occupant::from_code(code)));
stored_fields!(Clock: zero, wall_offset);
stored_fields!(Loss: span, cpu, count);
stored_fields!(TidSwap: time, leader, caller);
stored_fields!(Mark: time, id, end, text, thread);
stored_fields!(Interval<S>: span, state);
stored_fields!(LaneEnds<S>: head, tail);
stored_fields!(PlannedProcess: pid, name);
stored_fields!(PlannedThread: tid, first_tid, name, process, started, exited, unwatched, life, ends);
stored_fields!(CutPlan: span, clock, switches, has_wake_ups, is_filtered, has_waking, unplaced_loss, losses, swaps, recorded_marks, processes, threads, cpus, sections);
stored_as!(ThreadIndex, u32, |thread| thread.0, |value| Some(ThreadIndex(value)));
stored_fields!(Surroundings: outsiders, lanes, contentions, is_partial);
stored_fields!(Outsider: tid, name, pid, process_name);
stored_fields!(OutsideIntervals: before, after);
stored_fields!(Contention: cpu, nanos, busy, idle, ran_instead, idle_cpus, migration);
stored_fields!(Rival: thread, nanos, priority);
stored_fields!(Migration: from_cpu, by);
stored_fields!(Origin: parent, command_line);
stored_as_index_in!(
    OperatingSystem,
    [OperatingSystem::Other, OperatingSystem::Linux, OperatingSystem::Windows]
);
stored_fields!(Gap: span, cpu, cause);
stored_fields!(ThreadFilter: recorded_switches, tids);
stored_fields!(Coverage: gaps, filter, lacking_wake_ups, suspensions, idle_is_ambiguous, lacks_wait_reasons, lacks_switches, has_missing_switches);
stored_as_index_in!(
    RecordedSwitches,
    [
        RecordedSwitches::Both,
        RecordedSwitches::Leaving,
        RecordedSwitches::Entering,
        RecordedSwitches::Neither
    ]
);
stored_as_index_in!(
    GapCause,
    [
        GapCause::Lost(None),
        GapCause::Omitted,
        GapCause::LateStart,
        GapCause::EarlyEnd,
        GapCause::MissingSwitches
    ]
);
stored_as!(BTreeSet<Tid>, Vec<Tid>, |tids| tids.iter().copied().collect(), |tids| Some(
    tids.into_iter().collect()
));

// The kinds of section.
const COVERAGE: u64 = 1;
/// The time range that was asked for when the cut was exported.
const REACH: u64 = 2;
const SWITCH_TIMES: u64 = 3;
/// The intervals just outside the cut's range.
const SURROUNDINGS: u64 = 4;
const PROCESSES: u64 = 5;
const OPERATING_SYSTEM: u64 = 6;
const COMPACT_WAIT_REASONS: u64 = 7;
const TOP_FREQUENCY: u64 = 8;
const UNREAD_EVENTS: u64 = 9;
const SAMPLED_STATES: u64 = 10;

/// Each section has a kind and a length, and sections run to the end of the plan. A plan of version 1 may have none.
impl Codec for PlanSections {
    fn put(&self, out: &mut Vec<u8>) {
        put_section(out, COVERAGE, &self.coverage);
        put_section(out, REACH, &self.reach);
        put_section(out, SWITCH_TIMES, &self.switch_times);
        put_section(out, SURROUNDINGS, &self.surroundings);
        put_section(out, PROCESSES, &self.processes);
        put_section(out, OPERATING_SYSTEM, &self.os);
        put_section(out, COMPACT_WAIT_REASONS, &self.compact_wait_reasons);
        put_section(out, TOP_FREQUENCY, &self.top_frequency);
        put_section(out, UNREAD_EVENTS, &self.has_unread_events);
        put_section(out, SAMPLED_STATES, &self.has_sampled_states);
        for (kind, content) in &self.later {
            put_bytes(out, *kind, content);
        }
    }

    fn take(input: &mut &[u8]) -> Option<PlanSections> {
        let mut sections = PlanSections::default();
        while !input.is_empty() {
            let kind = u64::take(input)?;
            let length = u64::take(input)?;
            let content = &mut input.split_off(..usize::try_from(length).ok()?)?;
            match kind {
                COVERAGE => sections.coverage = Some(Codec::take(content)?),
                REACH => sections.reach = Some(Codec::take(content)?),
                SWITCH_TIMES => sections.switch_times = Some(Codec::take(content)?),
                SURROUNDINGS => sections.surroundings = Some(Codec::take(content)?),
                PROCESSES => sections.processes = Some(Codec::take(content)?),
                OPERATING_SYSTEM => sections.os = Some(Codec::take(content)?),
                COMPACT_WAIT_REASONS => sections.compact_wait_reasons = Some(Codec::take(content)?),
                TOP_FREQUENCY => sections.top_frequency = Some(Codec::take(content)?),
                UNREAD_EVENTS => sections.has_unread_events = Some(Codec::take(content)?),
                SAMPLED_STATES => sections.has_sampled_states = Some(Codec::take(content)?),
                _ => sections.later.push((kind, content.to_vec())),
            }
        }
        Some(sections)
    }
}

fn put_section(out: &mut Vec<u8>, kind: u64, value: &Option<impl Codec>) {
    let Some(value) = value else { return };
    let mut content = Vec::new();
    value.put(&mut content);
    put_bytes(out, kind, &content);
}

fn put_bytes(out: &mut Vec<u8>, kind: u64, content: &[u8]) {
    kind.put(out);
    (content.len() as u64).put(out);
    out.extend(content);
}

pub fn encode(plan: &CutPlan) -> Vec<u8> {
    let mut plain = Vec::new();
    plan.put(&mut plain);
    let mut encoder = flate2::write::ZlibEncoder::new(Vec::new(), Compression::default());
    encoder.write_all(&plain).and_then(|()| encoder.finish()).expect("writing to memory cannot fail")
}

/// Returns `None` if the bytes are damaged, or the plan is inconsistent.
pub fn decode(bytes: &[u8]) -> Option<CutPlan> {
    let mut plain = Vec::new();
    // The unpacked size is limited to this many times the packed size. A real plan is mostly distinct times, which
    // compress by far less.
    const MAX_RATIO: u64 = 100;
    const ALWAYS_ALLOWED_BYTES: u64 = 1 << 20;
    let allowed_by_ratio = (bytes.len() as u64 * MAX_RATIO).max(ALWAYS_ALLOWED_BYTES);
    let limit = allowed_by_ratio.min(limits::BLOCK_BYTES);
    flate2::read::ZlibDecoder::new(bytes).take(limit).read_to_end(&mut plain).ok()?;
    decode_plain(&plain)
}

/// Like [`decode`], for bytes that are already decompressed.
pub fn decode_plain(mut plain: &[u8]) -> Option<CutPlan> {
    CutPlan::take(&mut plain).filter(plan_check::is_consistent)
}
