//! What a cut of a Perfetto trace takes from outside its range, found in a pass of its own.

use rustc_hash::{FxHashMap, FxHashSet};

use super::Perfetto;
use super::decode::running_sum;
use super::packet_times::PacketTimes;
use super::packets::for_each_packet_but;
use super::schema::{bundle, compact, event, legacy, packet, track_event};
use crate::base::bytes::text;
use crate::base::error::Fallible;
use crate::base::wire::{self, Message, fields};
use crate::event::{Pid, Problems, Span, Time};
use crate::format::linux::OpenSlices;
use crate::format::reader::Cut;

pub enum Beginning {
    /// An atrace line or a CPU's frequency: the thread that wrote it, and the event's payload with its tag.
    Marker(u64, Vec<u8>),
    /// A track event, by the number of its packet.
    Packet(u64),
}

pub struct Past {
    /// Of the slices that are open when the range starts.
    pub beginnings: Vec<Beginning>,
    /// The processes whose parents the cut will give.
    pub described: FxHashSet<Pid>,
    /// For each CPU, the stamp of its last compact switch before the range. Perfetto passes over a CPU's first.
    pub last_switches: FxHashMap<u64, u64>,
}

struct Reader {
    span: Span,
    clock_offset: i64,
    slices: OpenSlices<Beginning>,
    /// Old traces' slices that state their length, and reach into the range.
    whole_slices: Vec<Beginning>,
    described: FxHashSet<Pid>,
    last_switches: FxHashMap<u64, u64>,
    /// Each sequence's, for track events that name none.
    default_tracks: FxHashMap<u64, u64>,
}

pub fn read(perfetto: &Perfetto, cut: &Cut) -> Fallible<Past> {
    let mut reader = Reader {
        span: cut.plan.reach(),
        clock_offset: perfetto.clock_offset,
        slices: OpenSlices::default(),
        whole_slices: Vec::new(),
        described: FxHashSet::default(),
        last_switches: FxHashMap::default(),
        default_tracks: FxHashMap::default(),
    };
    let mut times = PacketTimes::new(&perfetto.samples.shared_clocks);
    let mut number = 0;
    cut.monitor.begin("planning the cut", perfetto.source.len());
    for_each_packet_but(&perfetto.source, cut.unneeded, cut.monitor, &mut Problems::default(), |packet| {
        number += 1;
        reader.packet(number, times.next(packet.body).map(|(time, _)| time), packet.body);
        Ok(())
    })?;
    Ok(Past {
        beginnings: reader.slices.finish().into_iter().chain(reader.whole_slices).collect(),
        described: reader.described,
        last_switches: reader.last_switches,
    })
}

impl Reader {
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
                    let processes = fields(field.bytes).filter(|entry| entry.number == 1);
                    let pids = processes.filter_map(|entry| wire::number(entry.bytes, 1));
                    self.described.extend(pids.map(|pid| Pid(pid as u32)));
                }
                packet::DEFAULTS => {
                    let defaults = wire::find(field.bytes, packet::TRACK_EVENT);
                    let track =
                        defaults.and_then(|defaults| wire::number(defaults.bytes, track_event::TRACK_UUID));
                    self.default_tracks.extend(track.map(|track| (sequence(), track)));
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

    fn ftrace_event(&mut self, bytes: &[u8]) -> Option<()> {
        let time = Time::from_nanos(wire::number(bytes, event::TIMESTAMP)?).shifted(self.clock_offset);
        if time < self.span.from {
            let thread = wire::number(bytes, event::PID)?;
            if let Some(frequency) = wire::find(bytes, event::FREQUENCY) {
                let cpu = wire::number(frequency.bytes, 2).unwrap_or(0).to_string();
                self.slices.counter(time, &cpu, Beginning::Marker(thread, frequency.encoded.to_vec()));
            }
            let print = wire::find(bytes, event::PRINT)?;
            let line = text(wire::find(print.bytes, 2)?.bytes);
            self.slices
                .marker(time, thread as i32, &line, || Beginning::Marker(thread, print.encoded.to_vec()));
        } else if time <= self.span.to {
            self.described.insert(Pid(wire::number(wire::find(bytes, event::NEW_TASK)?.bytes, 1)? as u32));
        }
        Some(())
    }

    fn compact_switches(&mut self, bundle: &[u8]) -> Option<()> {
        let stamps = wire::find(wire::find(bundle, bundle::COMPACT_SCHED)?.bytes, compact::SWITCH_TIMESTAMP)?;
        let is_earlier = |&stamp: &u64| Time::from_nanos(stamp).shifted(self.clock_offset) < self.span.from;
        let stamp = running_sum(stamps.bytes).filter(is_earlier).max()?;
        let last = self.last_switches.entry(wire::number(bundle, bundle::CPU).unwrap_or(0)).or_default();
        *last = stamp.max(*last);
        Some(())
    }

    fn track_event(&mut self, number: u64, time: Time, sequence: u64, bytes: &[u8]) {
        let default = || self.default_tracks.get(&sequence).copied().unwrap_or(sequence);
        let track = wire::number(bytes, track_event::TRACK_UUID).unwrap_or_else(default);
        let old = wire::find(bytes, track_event::LEGACY).map_or(&[][..], |old| old.bytes);
        let nanos = wire::number(old, legacy::DURATION_MICROS).unwrap_or(0).saturating_mul(1000);
        let kind = match wire::number(old, legacy::PHASE).map(|phase| phase as u8) {
            Some(b'B') => Some(track_event::BEGIN),
            Some(b'E') => Some(track_event::END),
            Some(b'X') if time + nanos >= self.span.from => {
                return self.whole_slices.push(Beginning::Packet(number));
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

impl Past {
    /// The open atrace slices, begun again at `ftrace_nanos`.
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

    pub fn opening_packets(&self) -> FxHashSet<u64> {
        let number = |beginning: &Beginning| match *beginning {
            Beginning::Packet(number) => Some(number),
            Beginning::Marker(..) => None,
        };
        self.beginnings.iter().filter_map(number).collect()
    }
}
