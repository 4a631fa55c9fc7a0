//! Finds what a cut needs to know before it copies packets, in a walk of its own: above all, which slices are open
//! when its range starts.
//!
//! A *cut* is a time range of a trace, exported as a trace of its own. A *slice* is a named piece of a program's work.
//! A *sequence* is one writer's packets. A *bundle* is a packet with a batch of one CPU's kernel events, where switches
//! and wake-ups can be *compact*: stored as columns. The `reach` of the cut's plan is the cut's range.

use rustc_hash::{FxHashMap, FxHashSet};

use super::file::PerfettoFile;
use super::packet_times::PacketTimes;
use super::packets::for_each_packet_except;
use super::schema::{bundle, compact, event, legacy, new_task, packet, power, print, track_event, tree};
use super::values::running_sum;
use crate::base::bytes::text;
use crate::base::error::Fallible;
use crate::base::wire::{self, Message, fields};
use crate::event::{Pid, Problems, Span, Time};
use crate::format::linux::OpenSlices;
use crate::format::reader::Cut;

/// An event before the range that begins a slice or gives a counter's value.
pub enum Beginning {
    /// An atrace line or a CPU's frequency: the thread that wrote it, and the event's payload with its tag.
    Marker(u64, Vec<u8>),
    /// A track event, by its packet's position among those that the walk visits, from 1.
    Packet(u64),
}

pub struct CutContext {
    /// The beginnings of the slices that are open when the range starts, and each counter's last value before it.
    pub beginnings: Vec<Beginning>,
    /// The pids that the cut's own packets will give with a parent.
    pub described_processes: FxHashSet<Pid>,
    /// By CPU: the ftrace time of its last compact switch before the range. The cut keeps that switch, because
    /// Perfetto ignores each CPU's first.
    pub last_switches: FxHashMap<u64, u64>,
}

struct ContextFinder {
    span: Span,
    clock_offset: i64,
    slices: OpenSlices<Beginning>,
    /// The slices of old Chrome traces that state their length, and reach into the range.
    whole_slices: Vec<Beginning>,
    described_processes: FxHashSet<Pid>,
    last_switches: FxHashMap<u64, u64>,
    /// By sequence: the track of the events that name none.
    default_tracks: FxHashMap<u64, u64>,
}

pub fn read(perfetto: &PerfettoFile, cut: &Cut) -> Fallible<CutContext> {
    let mut finder = ContextFinder {
        span: cut.plan.reach(),
        clock_offset: perfetto.clock_offset,
        slices: OpenSlices::default(),
        whole_slices: Vec::new(),
        described_processes: FxHashSet::default(),
        last_switches: FxHashMap::default(),
        default_tracks: FxHashMap::default(),
    };
    let mut times = PacketTimes::new(&perfetto.samples.shared_clocks);
    for_each_numbered_packet(perfetto, cut, "planning the cut", |number, body| {
        finder.packet(number, times.next(body).map(|(time, _)| time), body);
        Ok(())
    })?;
    Ok(CutContext {
        beginnings: finder.slices.finish().into_iter().chain(finder.whole_slices).collect(),
        described_processes: finder.described_processes,
        last_switches: finder.last_switches,
    })
}

/// Visits the body of each packet that `cut` must read, with its number, counted from 1. The pass that plans a cut
/// names packets by these numbers, so the pass that writes it must count the same way. `stage` labels the progress.
pub fn for_each_numbered_packet(
    perfetto: &PerfettoFile,
    cut: &Cut,
    stage: &'static str,
    mut visit: impl FnMut(u64, &[u8]) -> Fallible<()>,
) -> Fallible<()> {
    let mut number = 0;
    cut.monitor.begin(stage, perfetto.source.len());
    for_each_packet_except(
        &perfetto.source,
        cut.unneeded,
        cut.monitor,
        &mut Problems::default(),
        |packet| {
            number += 1;
            visit(number, packet.body)
        },
    )?;
    Ok(())
}

impl ContextFinder {
    fn packet(&mut self, number: u64, time: Option<Time>, body: &[u8]) {
        let sequence = || wire::number(body, packet::SEQUENCE_ID).unwrap_or(0);
        for field in fields(body) {
            match field.number {
                packet::FTRACE_EVENTS => {
                    for event in fields(field.bytes).filter(|field| field.number == bundle::EVENT) {
                        self.ftrace_event(event.bytes);
                    }
                    self.compact_switches(field.bytes);
                }
                packet::PROCESS_TREE | packet::GENERIC_PROCESS_TREE => {
                    let processes = fields(field.bytes).filter(|entry| entry.number == tree::PROCESS);
                    let pids = processes.filter_map(|entry| wire::number(entry.bytes, tree::PID));
                    self.described_processes.extend(pids.map(|pid| Pid(pid as u32)));
                }
                packet::DEFAULTS => {
                    let defaults = wire::find(field.bytes, packet::TRACK_EVENT);
                    let track =
                        defaults.and_then(|defaults| wire::number(defaults.bytes, track_event::TRACK_UUID));
                    if let Some(track) = track {
                        self.default_tracks.insert(sequence(), track);
                    }
                }
                packet::TRACK_EVENT => {
                    if let Some(time) = time.filter(|&time| time < self.span.from) {
                        self.track_event(number, time, sequence(), field.bytes);
                    }
                }
                _ => {}
            }
        }
    }

    /// Notes markers and frequencies before the range, and new tasks within it. `None` means only that the event was
    /// of no use.
    fn ftrace_event(&mut self, bytes: &[u8]) -> Option<()> {
        let time = Time::from_nanos(wire::number(bytes, event::TIMESTAMP)?).shifted(self.clock_offset);
        if time < self.span.from {
            let thread = wire::number(bytes, event::PID)?;
            if let Some(frequency) = wire::find(bytes, event::FREQUENCY) {
                let cpu = wire::number(frequency.bytes, power::CPU).unwrap_or(0).to_string();
                self.slices.counter(time, &cpu, Beginning::Marker(thread, frequency.encoded.to_vec()));
            }
            let print = wire::find(bytes, event::PRINT)?;
            let line = text(wire::find(print.bytes, print::LINE)?.bytes);
            self.slices
                .marker(time, thread as i32, &line, || Beginning::Marker(thread, print.encoded.to_vec()));
        } else if time <= self.span.to {
            let task = wire::find(bytes, event::NEW_TASK)?;
            self.described_processes.insert(Pid(wire::number(task.bytes, new_task::PID)? as u32));
        }
        Some(())
    }

    /// Updates `last_switches` from one bundle.
    fn compact_switches(&mut self, bundle: &[u8]) -> Option<()> {
        let stamps = wire::find(wire::find(bundle, bundle::COMPACT_SCHED)?.bytes, compact::SWITCH_TIMESTAMP)?;
        let is_earlier = |&stamp: &u64| Time::from_nanos(stamp).shifted(self.clock_offset) < self.span.from;
        let stamp = running_sum(stamps.bytes).filter(is_earlier).max()?;
        let last = self.last_switches.entry(wire::number(bundle, bundle::CPU).unwrap_or(0)).or_default();
        *last = stamp.max(*last);
        Some(())
    }

    /// Notes a track event from before the range.
    fn track_event(&mut self, number: u64, time: Time, sequence: u64, bytes: &[u8]) {
        let default = || self.default_tracks.get(&sequence).copied().unwrap_or(sequence);
        let track = wire::number(bytes, track_event::TRACK_UUID).unwrap_or_else(default);
        let legacy_event =
            wire::find(bytes, track_event::LEGACY).map_or(&[][..], |legacy_event| legacy_event.bytes);
        let nanos = wire::number(legacy_event, legacy::DURATION_MICROS).unwrap_or(0).saturating_mul(1000);
        // Old Chrome traces have a phase letter: `B` begins a slice, `E` ends one, and `X` is a whole one with a
        // length.
        let kind = match wire::number(legacy_event, legacy::PHASE).map(|phase| phase as u8) {
            Some(b'B') => Some(track_event::BEGIN),
            Some(b'E') => Some(track_event::END),
            Some(b'X') if time + nanos >= self.span.from => {
                self.whole_slices.push(Beginning::Packet(number));
                return;
            }
            _ => wire::number(bytes, track_event::TYPE),
        };
        match kind {
            Some(track_event::BEGIN) => self.slices.track_event(time, track, Some(Beginning::Packet(number))),
            Some(track_event::END) => self.slices.track_event(time, track, None),
            Some(track_event::COUNTER) => {
                self.slices.counter(time, &format!("track {track}"), Beginning::Packet(number))
            }
            _ => {}
        }
    }
}

impl CutContext {
    /// The ftrace events among the beginnings, as fields of a bundle, all moved to the time `ftrace_nanos`.
    pub fn marker_events(&self, ftrace_nanos: u64) -> Message {
        let mut events = Message::default();
        for beginning in &self.beginnings {
            if let Beginning::Marker(thread, payload) = beginning {
                let head =
                    Message::default().number(event::TIMESTAMP, ftrace_nanos).number(event::PID, *thread);
                events.push(bundle::EVENT, &[&head.0[..], payload].concat());
            }
        }
        events
    }

    /// The positions of the packets among the beginnings.
    pub fn opening_packets(&self) -> FxHashSet<u64> {
        let number = |beginning: &Beginning| match *beginning {
            Beginning::Packet(number) => Some(number),
            Beginning::Marker(..) => None,
        };
        self.beginnings.iter().filter_map(number).collect()
    }
}
