//! Writes a *cut*: a time range of a Perfetto trace, as a new one. It copies the packets in the range, trims bundles
//! to it, and keeps from outside it only what those need.
//!
//! A *bundle* is a packet with a batch of one CPU's kernel events, where switches and wake-ups can be *compact*: stored
//! as columns. A *sequence* is one writer's packets. It can *intern* a value: define it once, and then refer to it by
//! an id. Strings and tracks are *withheld* until an event in the range uses them. The range is the `reach` of the
//! cut's *plan*, which stores what its events alone cannot give. runlane's *blocks* are the data that it stores in a
//! trace file, such as the user's marks (comments on times).

use std::io::Write;

use rustc_hash::{FxHashMap, FxHashSet};

use super::clocks::Clocks;
use super::file::PerfettoFile;
use super::masking::{mask_annotations, mask_packet};
use super::packet_times::{PacketTimes, TimeEncoding};
use super::schema::{
    CLOCK_REALTIME, STATE_CLEARED, bundle, compact, event, generic, legacy, own, packet, tree,
};
use super::sequence::clears_state;
use super::values::running_sum;
use super::withheld::{WithheldStrings, WithheldTracks};
use super::{cut_context, ending, marks};
use crate::base::bytes::put_varint;
use crate::base::error::Fallible;
use crate::base::wire::{self, Field, Message, fields, packed};
use crate::event::{Pid, Span, Time};
use crate::format::reader::{Cut, Output};

pub fn write(perfetto: &PerfettoFile, cut: &Cut, out: &mut Output) -> Fallible<()> {
    let span = cut.plan.reach();
    let context = cut_context::read(perfetto, cut)?;
    let mut cutter = PacketCutter {
        span,
        clock_offset: perfetto.clock_offset,
        absent_processes: cut.absent_processes,
        times: PacketTimes::new(&perfetto.samples.shared_clocks),
        clocks: &perfetto.samples.shared_clocks,
        tracks: WithheldTracks::default(),
        skipped_deltas: FxHashMap::default(),
        withheld: FxHashMap::default(),
        last_switches: context.last_switches.clone(),
        open_markers: context.marker_events(span.from.shifted(perfetto.clock_offset.wrapping_neg()).nanos()),
    };
    let opening = context.opening_packets();
    cut_context::for_each_numbered_packet(perfetto, cut, "writing the cut", |number, body| {
        if let Some(kept) = cutter.adapt(body, opening.contains(&number)) {
            cutter.write(kept, out)?;
        }
        Ok(())
    })?;
    ending::write(cut, &context.described_processes, out)
}

/// The parts of a packet outside the range that other packets need, or `None` if there are none. Interned strings
/// that may turn out to be unused go into `withheld`.
fn descriptions(body: &[u8], withheld: &mut WithheldStrings) -> Option<Message> {
    let mut kept = Message::default();
    let mut is_needed = false;
    for field in fields(body) {
        // A *legend* is the part of a packet of readings that names them, such as the list of power rails.
        let legend = packet::LEGENDS.iter().find(|&&(outer, _)| outer == field.number);
        if let Some(&(_, inner)) = legend {
            let entries = fields(field.bytes).filter(|entry| entry.number == inner);
            let entries: Vec<u8> = entries.flat_map(|entry| entry.encoded).copied().collect();
            if !entries.is_empty() {
                kept.push(field.number, &entries);
                is_needed = true;
            }
        } else if matches!(field.number, packet::SEQUENCE_ID | packet::SEQUENCE_FLAGS) {
            kept.0.extend(field.encoded);
            is_needed |= field.number == packet::SEQUENCE_FLAGS && field.value & STATE_CLEARED != 0;
        } else if field.number == packet::INTERNED_DATA {
            let entries = withheld.take(field.bytes);
            if !entries.0.is_empty() {
                kept.push(field.number, &entries.0);
                is_needed = true;
            }
        } else if packet::DESCRIPTIONS.contains(&field.number) {
            kept.0.extend(field.encoded);
            is_needed = true;
        }
    }
    is_needed.then_some(kept)
}

/// The message without the fields that have these numbers.
fn without(message: &[u8], numbers: &[u32]) -> Message {
    let others = fields(message).filter(|field| !numbers.contains(&field.number));
    Message(others.flat_map(|field| field.encoded).copied().collect())
}

/// The packet with its field `number` replaced by what `edit` makes of that field's content.
fn with_field(body: &[u8], number: u32, edit: impl FnOnce(&[u8]) -> Message) -> Message {
    let content = wire::find(body, number).map_or(&[][..], |field| field.bytes);
    without(body, &[number]).bytes(number, edit(content))
}

/// Decides, packet by packet in file order, what goes into the cut.
struct PacketCutter<'a> {
    span: Span,
    /// Nanoseconds to add to an ftrace time to get the boot clock's.
    clock_offset: i64,
    absent_processes: &'a FxHashSet<Pid>,
    clocks: &'a Clocks,
    times: PacketTimes<'a>,
    tracks: WithheldTracks,
    /// By sequence and incremental clock: the summed deltas of the packets left out since the last one that was kept.
    skipped_deltas: FxHashMap<u64, FxHashMap<u64, u64>>,
    /// By sequence.
    withheld: FxHashMap<u64, WithheldStrings>,
    /// The events that reopen atrace slices and restate counters at the range's start. They go into the first ftrace
    /// bundle.
    open_markers: Message,
    /// By CPU: the ftrace time of its last compact switch before the range, which is kept too.
    last_switches: FxHashMap<u64, u64>,
}

impl PacketCutter<'_> {
    /// Writes a packet with its credentials masked, after the descriptors that it needs.
    fn write(&mut self, mut kept: Message, out: &mut Output) -> std::io::Result<()> {
        let is_descriptor_withheld = match wire::find(&kept.0, packet::TRACK_DESCRIPTOR) {
            Some(descriptor) => self.tracks.take(descriptor.bytes),
            None => false,
        };
        if is_descriptor_withheld {
            kept = without(&kept.0, &[packet::TRACK_DESCRIPTOR]);
        }
        let sequence = wire::number(&kept.0, packet::SEQUENCE_ID);
        for descriptor in self.tracks.release_for(&kept.0) {
            let mut descriptor_packet = Message::default()
                .optional(packet::SEQUENCE_ID, sequence)
                .bytes(packet::TRACK_DESCRIPTOR, descriptor);
            mask_packet(&mut descriptor_packet.0);
            out.write_all(&descriptor_packet.into_packet())?;
        }
        if wire::find(&kept.0, packet::ANDROID_LOG).is_some() {
            kept = with_field(&kept.0, packet::ANDROID_LOG, |log| self.log_within_range(log));
        }
        mask_annotations(&mut kept.0, &|id| self.times.annotation_name(sequence.unwrap_or(0), id));
        mask_packet(&mut kept.0);
        out.write_all(&kept.into_packet())
    }

    /// Trims a packet of Android's log to the range. Its entries can be from any time before the packet's own.
    fn log_within_range(&self, log: &[u8]) -> Message {
        const ENTRY: u32 = 1;
        const WALL_NANOS: u32 = 5;
        let is_kept = |field: &Field| {
            let nanos = wire::number(field.bytes, WALL_NANOS).unwrap_or(0);
            field.number != ENTRY || self.span.contains(self.clocks.boot_time(CLOCK_REALTIME, nanos))
        };
        Message(fields(log).filter(is_kept).flat_map(|field| field.encoded).copied().collect())
    }

    /// What the cut keeps of a packet, if anything. `opens_a_slice` says that it begins a slice that is still open
    /// when the range starts, or has a counter's last value before then.
    fn adapt(&mut self, body: &[u8], opens_a_slice: bool) -> Option<Message> {
        let has = |number: u32| wire::find(body, number).is_some();
        let sequence = wire::number(body, packet::SEQUENCE_ID);
        // runlane's old marks and blocks are dropped, since the cut ends with new ones.
        if sequence == Some(marks::SEQUENCE) || has(packet::CUT_BLOCK) || has(packet::LARGE_BLOCKS) {
            return None;
        }
        if let Some(bundle) = wire::find(body, packet::FTRACE_EVENTS).or(wire::find(body, packet::ETW_EVENTS))
        {
            let is_ftrace = bundle.number == packet::FTRACE_EVENTS;
            let leading_events =
                if is_ftrace { std::mem::take(&mut self.open_markers) } else { Message::default() };
            let trimmed = self.bundle(leading_events, bundle.bytes);
            let rest = without(body, &[bundle.number]);
            return match trimmed {
                Some(trimmed) => Some(rest.bytes(bundle.number, trimmed)),
                None => has(packet::INTERNED_DATA).then_some(rest),
            };
        }
        let sequence = sequence.unwrap_or(0);
        if clears_state(body) {
            self.withheld.remove(&sequence);
        }
        if has(packet::CLOCK_SNAPSHOT) {
            self.skipped_deltas.remove(&sequence);
        }
        let kept = match self.times.next(body) {
            None => Message(body.to_vec()),
            Some((time, encoding)) if self.span.contains(time) || opens_a_slice => {
                self.kept_whole(body, sequence, time, encoding)
            }
            Some((time, encoding)) => self.outside_the_range(body, sequence, time, encoding)?,
        };
        Some(self.without_absent_processes(kept))
    }

    /// Adapts a packet that is kept with all its fields. One from before the range is moved to the range's start if
    /// it is on the boot clock, so that viewers open on the range.
    fn kept_whole(&mut self, body: &[u8], sequence: u64, time: Time, encoding: TimeEncoding) -> Message {
        let restamped = |ticks: u64| without(body, &[packet::TIMESTAMP]).number(packet::TIMESTAMP, ticks);
        let kept = match encoding {
            TimeEncoding::BootClock if !self.span.contains(time) => restamped(self.span.clamp(time).nanos()),
            TimeEncoding::BootClock | TimeEncoding::OtherClock => Message(body.to_vec()),
            TimeEncoding::Delta { clock } => {
                let skipped = self.skipped_deltas.entry(sequence).or_default().remove(&clock).unwrap_or(0);
                restamped(skipped.wrapping_add(wire::number(body, packet::TIMESTAMP).unwrap_or(0)))
            }
            TimeEncoding::Legacy => with_field(body, packet::TRACK_EVENT, |event| {
                without(event, &[legacy::DELTA_MICROS, legacy::ABSOLUTE_MICROS])
                    .number(legacy::ABSOLUTE_MICROS, time.nanos() / 1000)
            }),
        };
        let Some(event) = wire::find(body, packet::TRACK_EVENT) else { return kept };
        let released = self.withheld.entry(sequence).or_default().release_for(event.bytes);
        if released.0.is_empty() {
            return kept;
        }
        // The packet's own definitions are the later ones, so they come last.
        with_field(&kept.0, packet::INTERNED_DATA, |definitions| Message([&released.0, definitions].concat()))
    }

    /// Reduces a packet outside the range to the parts that other packets need. If its time is a delta, the delta is
    /// carried over to the next kept packet.
    fn outside_the_range(
        &mut self,
        body: &[u8],
        sequence: u64,
        time: Time,
        encoding: TimeEncoding,
    ) -> Option<Message> {
        if let TimeEncoding::Delta { clock } = encoding {
            let skipped = self.skipped_deltas.entry(sequence).or_default().entry(clock).or_default();
            *skipped = skipped.wrapping_add(wire::number(body, packet::TIMESTAMP).unwrap_or(0));
        }
        let kept = descriptions(body, self.withheld.entry(sequence).or_default())?;
        Some(match encoding {
            TimeEncoding::BootClock => kept
                .number(packet::TIMESTAMP, self.span.clamp(time).nanos())
                .optional(packet::TIMESTAMP_CLOCK_ID, wire::number(body, packet::TIMESTAMP_CLOCK_ID)),
            TimeEncoding::OtherClock | TimeEncoding::Delta { .. } | TimeEncoding::Legacy => kept,
        })
    }

    /// Removes the processes that do not live in the range from a process tree. Other packets are unchanged.
    fn without_absent_processes(&self, kept: Message) -> Message {
        let trees = [packet::PROCESS_TREE, packet::GENERIC_PROCESS_TREE];
        let Some(number) = trees.into_iter().find(|&number| wire::find(&kept.0, number).is_some()) else {
            return kept;
        };
        let is_absent = |entry: &Field| {
            let pid = match entry.number {
                tree::PROCESS => wire::number(entry.bytes, tree::PID),
                tree::THREAD if number == packet::PROCESS_TREE => wire::number(entry.bytes, tree::TGID),
                generic::THREAD => wire::number(entry.bytes, generic::THREAD_PID),
                _ => None,
            };
            pid.is_some_and(|pid| self.absent_processes.contains(&Pid(pid as u32)))
        };
        with_field(&kept.0, number, |entries| {
            Message(
                fields(entries)
                    .filter(|entry| !is_absent(entry))
                    .flat_map(|entry| entry.encoded)
                    .copied()
                    .collect(),
            )
        })
    }

    fn is_inside(&self, ftrace_nanos: u64) -> bool {
        self.span.contains(Time::from_nanos(ftrace_nanos).shifted(self.clock_offset))
    }

    /// Appends the bundle's events in the range, and its other fields, to `kept`. `None` if no events result.
    fn bundle(&self, mut kept: Message, bytes: &[u8]) -> Option<Message> {
        let mut has_events = !kept.0.is_empty();
        for field in fields(bytes) {
            match field.number {
                bundle::EVENT
                    if !wire::number(field.bytes, event::TIMESTAMP)
                        .is_some_and(|time| self.is_inside(time)) => {}
                bundle::COMPACT_SCHED => {
                    if let Some(trimmed) =
                        self.compact(field.bytes, wire::number(bytes, bundle::CPU).unwrap_or(0))
                    {
                        kept.push(bundle::COMPACT_SCHED, &trimmed.0);
                        has_events = true;
                    }
                }
                // A `PREVIOUS_END` outside the range is left out, because Perfetto drops, as possibly incomplete, all
                // events before the latest `PREVIOUS_END` of any CPU.
                bundle::PREVIOUS_END if !self.is_inside(field.value) => {}
                number => {
                    kept.0.extend(field.encoded);
                    has_events |= matches!(number, bundle::EVENT | bundle::EVENT_DESCRIPTIONS);
                }
            }
        }
        has_events.then_some(kept)
    }

    /// Trims each column of a bundle's compact events to the range. `None` if no row is left.
    fn compact(&self, bytes: &[u8], cpu: u64) -> Option<Message> {
        let times = |number: u32| -> Vec<u64> {
            wire::find(bytes, number).map(|field| running_sum(field.bytes).collect()).unwrap_or_default()
        };
        let switches = times(compact::SWITCH_TIMESTAMP);
        let wakings = times(compact::WAKING_TIMESTAMP);
        let is_kept = |time: u64| self.is_inside(time) || self.last_switches.get(&cpu) == Some(&time);
        let mut kept = Message::default();
        for field in fields(bytes) {
            let times = match field.number {
                own::WAKER => &wakings,
                compact::INTERN_TABLE | compact::COLUMN_LIMIT.. => {
                    kept.0.extend(field.encoded);
                    continue;
                }
                ..compact::WAKING_TIMESTAMP => &switches,
                _ => &wakings,
            };
            let is_time = matches!(field.number, compact::SWITCH_TIMESTAMP | compact::WAKING_TIMESTAMP);
            let mut column = Vec::new();
            let mut previous = 0;
            for (value, &time) in packed(field.bytes).zip(times).filter(|&(_, &time)| is_kept(time)) {
                put_varint(&mut column, if is_time { time.wrapping_sub(previous) } else { value });
                previous = time;
            }
            if !column.is_empty() {
                kept.push(field.number, &column);
            }
        }
        switches.iter().chain(&wakings).any(|&time| is_kept(time)).then_some(kept)
    }
}
