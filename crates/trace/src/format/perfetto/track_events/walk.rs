//! Walks a trace's packets in file order, keeping each sequence's state, and writes out every track event as a
//! resolved event.
//!
//! A *sequence* is one writer's packets. A *resolved* event has its time and names looked up, so that it can be read
//! without that state. Resolved events go into a temporary file, in batches called *chunks*.

use rustc_hash::FxHashMap;

use super::frames::{self, OpenFrames};
use super::resolved::{ResolvedEvent, ResolvedKind};
use super::store::TrackEvents;
use super::tracks::TrackTable;
use super::{annotations, flows};
use crate::base::error::{ErrorKind, Fallible};
use crate::base::limits;
use crate::base::monitor::Monitor;
use crate::base::wire::{self, Message, fields};
use crate::event::{Kinds, Level, ProblemKind, Problems, Span, Time};
use crate::format::listing::as_arguments;
use crate::format::perfetto::clocks::Clocks;
use crate::format::perfetto::packets::for_each_packet;
use crate::format::perfetto::schema::{NEEDS_STATE, generic, interned, legacy, packet, sample, track_event};
use crate::format::perfetto::sequence::{Sequence, clears_state};
use crate::format::perfetto::{chunk_detail, marks};
use crate::format::reader::Chunk;
use crate::format::step::key_of;
use crate::os::source::Source;
use crate::os::spool::Spool;

const CHUNK_EVENTS: u32 = 4096;
/// The field number of each resolved event in a chunk.
const EVENT_FIELD: u32 = 1;

impl TrackEvents {
    /// Resolves all track events in `source`. Sequences are interleaved, so a counter's descriptor or a clock's
    /// snapshot can come after the events that need it. If one does, the file is walked a second time.
    pub fn read(source: &Source, clocks: &Clocks, monitor: &Monitor) -> Fallible<TrackEvents> {
        let mut sequences = FxHashMap::default();
        let first = TrackEvents::walk(source, clocks, TrackTable::default(), &mut sequences, monitor)?;
        if !first.tracks.had_late_counter() && !sequences.values().any(Sequence::had_late_snapshot) {
            return Ok(first);
        }
        let mut rewound = sequences.into_iter().map(|(id, sequence)| (id, sequence.rewound())).collect();
        TrackEvents::walk(source, clocks, first.tracks, &mut rewound, monitor)
    }

    /// One walk over the file, starting from what `tracks` and `sequences` already know.
    fn walk(
        source: &Source,
        clocks: &Clocks,
        tracks: TrackTable,
        sequences: &mut FxHashMap<u64, Sequence>,
        monitor: &Monitor,
    ) -> Fallible<TrackEvents> {
        let mut spool = Spool::new(limits::unpacked_bytes(source.len()))?;
        let mut chunks: Vec<Chunk> = Vec::new();
        let mut resolver = Resolver {
            clocks,
            tracks,
            frames: OpenFrames::default(),
            buffer: EventBuffer::default(),
            problems: Problems::default(),
        };
        let mut set_aside = |buffer: &mut EventBuffer| {
            let bytes = std::mem::take(&mut buffer.bytes).0;
            let first = spool.len();
            let start = buffer.start.take().unwrap_or_default();
            let weight = std::mem::take(&mut buffer.count);
            chunks.push(Chunk {
                start,
                bytes: first..first + bytes.len() as u64,
                weight,
                kinds: Kinds::SLICES | Kinds::COUNTERS,
                detail: chunk_detail::TRACK_EVENTS,
            });
            spool.add(&bytes)
        };
        monitor.begin("reading track events", source.len());
        for_each_packet(source, monitor, &mut Problems::default(), |packet| {
            let id = wire::number(packet.body, packet::SEQUENCE_ID).unwrap_or(0);
            let is_from_host = || wire::number(packet.body, packet::MACHINE_ID).unwrap_or(0) == 0;
            if !marks::is_own_sequence(id) && is_from_host() {
                resolver.packet(packet.body, id, sequences.entry(id).or_default());
            }
            if resolver.tracks.len() > limits::TRACKS || resolver.buffer.spans.len() > limits::TRACKS {
                return Err(ErrorKind::Limit(format!("it has more than {} tracks", limits::TRACKS)));
            }
            if resolver.buffer.count >= CHUNK_EVENTS { set_aside(&mut resolver.buffer) } else { Ok(()) }
        })?;
        set_aside(&mut resolver.buffer)?;
        chunks.retain(|chunk| chunk.weight > 0);
        Ok(TrackEvents {
            source: spool.finish()?,
            chunks,
            tracks: resolver.tracks,
            spans: resolver.buffer.spans,
            problems: resolver.problems,
        })
    }
}

/// Collects resolved events. `bytes`, `count` and `start` are those of the chunk that is being filled.
#[derive(Default)]
struct EventBuffer {
    bytes: Message,
    count: u32,
    start: Option<Time>,
    /// By track, over the whole walk: the span from its first event to its last. All frames count as track 0.
    spans: FxHashMap<u64, Span>,
}

impl EventBuffer {
    fn add(&mut self, resolved: &ResolvedEvent) {
        self.bytes.push(EVENT_FIELD, &resolved.encode().0);
        self.count += 1;
        self.start = Some(self.start.map_or(resolved.time, |start| start.min(resolved.time)));
        if !matches!(resolved.kind, ResolvedKind::Sample | ResolvedKind::Loss) {
            let now = Span::new(resolved.time, resolved.time);
            let track = if resolved.frame_track.is_some() { 0 } else { resolved.track };
            let span = self.spans.entry(track).or_insert(now);
            *span = span.joined(now);
        }
    }
}

struct Resolver<'a> {
    clocks: &'a Clocks,
    tracks: TrackTable,
    frames: OpenFrames,
    buffer: EventBuffer,
    problems: Problems,
}

impl Resolver<'_> {
    /// Takes one packet of the sequence with this `id`.
    fn packet(&mut self, body: &[u8], id: u64, sequence: &mut Sequence) {
        let number = |field: u32| wire::number(body, field).unwrap_or(0);
        // The drop flag is also set on a sequence's first packet, so it counts only after a track event.
        if number(packet::FOLLOWS_DROP) != 0
            && let Some(time) = sequence.latest
        {
            sequence.is_broken = true;
            for track in sequence.tracks.drain() {
                self.buffer.add(&ResolvedEvent {
                    time,
                    kind: ResolvedKind::Loss,
                    track,
                    ..ResolvedEvent::default()
                });
            }
        }
        if clears_state(body) {
            sequence.clear();
        }
        if sequence.is_broken && number(packet::SEQUENCE_FLAGS) & NEEDS_STATE != 0 {
            return;
        }
        sequence.learn(body, self.clocks);
        let time = sequence.time(body, self.clocks);
        for field in fields(body) {
            let inner_number = |number: u32| wire::number(field.bytes, number);
            match (field.number, time) {
                (packet::TRACK_DESCRIPTOR, _) => self.tracks.learn(field.bytes),
                (packet::THREAD_DESCRIPTOR, _) => {
                    sequence.micros = inner_number(legacy::REFERENCE_MICROS).unwrap_or(0);
                    let track = key_of(id);
                    sequence.thread_track = Some(track);
                    self.tracks.learn_thread(track, field.bytes);
                }
                (packet::TRACK_EVENT, _) => {
                    let has_time = self.event(field.bytes, time, sequence).is_some();
                    self.report_clock_problems(has_time, sequence);
                }
                (packet::FRAME_TIMELINE, Some(time)) => {
                    _ = self.frames.event(field.bytes, time, |resolved| self.buffer.add(resolved))
                }
                (packet::CPU_FREQUENCY, Some(time)) => {
                    let kind = ResolvedKind::Frequency {
                        cpu: inner_number(generic::FREQUENCY_CPU).unwrap_or(0) as u32,
                        kilohertz: inner_number(generic::FREQUENCY_HERTZ).unwrap_or(0) / 1000,
                    };
                    self.buffer.add(&ResolvedEvent { time, kind, ..ResolvedEvent::default() });
                }
                (packet::PERF_SAMPLE, Some(time)) if let Some(tid) = inner_number(sample::TID) => {
                    self.buffer.add(&ResolvedEvent {
                        time,
                        kind: ResolvedKind::Sample,
                        tid: Some(tid as i32),
                        ..ResolvedEvent::default()
                    });
                }
                _ => {}
            }
        }
    }

    fn report_clock_problems(&mut self, has_time: bool, sequence: &Sequence) {
        if !has_time {
            self.problems.add(ProblemKind::Clock, 1, || {
                "track events whose times cannot be worked out were left out".to_owned()
            });
        } else if sequence.is_untied {
            let text = "some track events are on a clock that no snapshot ties to the others, so they may not line up with the rest";
            self.problems.add(ProblemKind::Clock, 1, || text.to_owned());
        }
    }

    /// Resolves one `TrackEvent`. `time` is its packet's. `None` if neither has a time.
    fn event(&mut self, event: &[u8], time: Option<Time>, sequence: &mut Sequence) -> Option<()> {
        let number = |field: u32| wire::number(event, field);
        let time = sequence.legacy_time(event).or(time)?;
        sequence.latest = Some(time);
        let track = number(track_event::TRACK_UUID)
            .or(wire::number(&sequence.defaults, track_event::TRACK_UUID))
            .or(sequence.thread_track)
            .unwrap_or(0);
        self.counters(event, ResolvedEvent { time, track, ..ResolvedEvent::default() }, sequence);
        if number(track_event::TYPE) == Some(track_event::COUNTER) {
            return Some(());
        }
        let given = wire::find(event, track_event::NAME).map(|name| String::from_utf8_lossy(name.bytes));
        let name = given
            .or_else(|| Some(sequence.name(interned::EVENT_NAMES, number(track_event::NAME_ID)?)?.into()))
            .unwrap_or_default();
        let depth = 0;
        let mut arguments = annotations::all_in(event, track_event::ANNOTATION, sequence, depth);
        arguments.extend(frames::of_chrome(event));
        let arguments = as_arguments(arguments);
        let categories = categories(event, sequence);
        let mut resolved = ResolvedEvent {
            time,
            track,
            name: &name,
            categories: &categories,
            arguments: &arguments,
            ..ResolvedEvent::default()
        };
        resolved.kind = match number(track_event::TYPE) {
            Some(track_event::BEGIN) => ResolvedKind::Begin,
            Some(track_event::END) => ResolvedKind::End,
            Some(track_event::INSTANT) => ResolvedKind::Instant,
            _ => ResolvedKind::Other,
        };
        let length = match (resolved.kind, wire::find(event, track_event::LEGACY)) {
            (ResolvedKind::Other, Some(legacy_event)) => {
                self.apply_legacy_phase(legacy_event.bytes, &mut resolved)
            }
            _ => None,
        };
        self.buffer.add(&resolved);
        for (id, phase) in flows::points_in(event, &name) {
            let kind = ResolvedKind::Flow(id, phase);
            self.buffer.add(&ResolvedEvent {
                time,
                kind,
                track,
                is_implied: true,
                ..ResolvedEvent::default()
            });
        }
        if let Some(nanos) = length {
            self.buffer.add(&ResolvedEvent {
                time: time + nanos,
                kind: ResolvedKind::End,
                track: resolved.track,
                is_implied: true,
                ..ResolvedEvent::default()
            });
        }
        if matches!(resolved.kind, ResolvedKind::Begin) {
            sequence.tracks.insert(resolved.track);
        }
        Some(())
    }

    /// Sets the event's kind from the phase letter that old Chrome traces have in place of a type. Returns the length
    /// in nanoseconds of a slice that states one.
    fn apply_legacy_phase(&mut self, legacy_event: &[u8], resolved: &mut ResolvedEvent) -> Option<u64> {
        let phase = wire::number(legacy_event, legacy::PHASE)? as u8;
        // The letters are those of Chrome's JSON trace format. `X` is a whole slice with a length.
        resolved.kind = match phase {
            b'B' | b'X' | b'b' | b'S' => ResolvedKind::Begin,
            b'E' | b'e' | b'F' => ResolvedKind::End,
            // The steps of an asynchronous slice are instants within it, as in Perfetto.
            b'I' | b'i' | b'R' | b'n' | b'T' | b'p' => ResolvedKind::Instant,
            _ => ResolvedKind::Other,
        };
        // An asynchronous slice gets a track of its own, by its process, categories and id.
        let is_asynchronous = b"bSeFnTp".contains(&phase);
        if is_asynchronous {
            let id = legacy::IDS.into_iter().find_map(|field| wire::number(legacy_event, field));
            let thread_track = resolved.track;
            resolved.track = key_of((self.tracks.info_of(thread_track).pid, resolved.categories, id));
            self.tracks.learn_child_of_process(resolved.track, thread_track);
        }
        if phase != b'X' {
            return None;
        }
        Some(wire::number(legacy_event, legacy::DURATION_MICROS)?.saturating_mul(1000))
    }

    /// Adds an event's counter values: its own, and any extra ones that it carries for other tracks. `event_base` has
    /// its time and track.
    fn counters(&mut self, event: &[u8], event_base: ResolvedEvent, sequence: &mut Sequence) {
        let tracks = |field: u32| -> Vec<u64> {
            let given_tracks: Vec<u64> = wire::repeated(event, field).collect();
            if given_tracks.is_empty() {
                wire::repeated(&sequence.defaults, field).collect()
            } else {
                given_tracks
            }
        };
        let real = |bits: u64| Level::of_real(f64::from_bits(bits));
        let mut values: Vec<(u64, Option<Level>)> = Vec::new();
        for field in fields(event) {
            match field.number {
                track_event::VALUE => values.push((event_base.track, Some(Level::Whole(field.value as i64)))),
                track_event::REAL_VALUE => values.push((event_base.track, field.fixed().and_then(real))),
                _ => {}
            }
        }
        let own_count = values.len();
        if wire::find(event, track_event::EXTRA_VALUES).is_some() {
            let wholes = wire::repeated(event, track_event::EXTRA_VALUES)
                .map(|whole| Some(Level::Whole(whole as i64)));
            values.extend(tracks(track_event::EXTRA_TRACKS).into_iter().zip(wholes));
        }
        if wire::find(event, track_event::EXTRA_REAL_VALUES).is_some() {
            let given = fields(event).filter(|field| field.number == track_event::EXTRA_REAL_VALUES);
            let bits = given.flat_map(|field| {
                // The field is either a packed list of doubles or a single double.
                field.bytes.as_chunks().0.iter().map(|&bytes| u64::from_le_bytes(bytes)).chain(field.fixed())
            });
            values.extend(tracks(track_event::EXTRA_REAL_TRACKS).into_iter().zip(bits.map(real)));
        }
        for (index, (track, value)) in values.into_iter().enumerate() {
            let (multiplier, is_incremental) = self.tracks.counting(track);
            let value = match value {
                Some(Level::Whole(delta)) if is_incremental => {
                    let sum = sequence.sums.entry(track).or_default();
                    *sum = sum.saturating_add(delta.saturating_mul(multiplier));
                    Some(Level::Whole(*sum))
                }
                Some(Level::Whole(whole)) => Some(Level::Whole(whole.saturating_mul(multiplier))),
                other => other.and_then(|real| Level::of_real(real.as_f64() * multiplier as f64)),
            };
            if let Some(value) = value {
                let is_implied = index >= own_count;
                self.buffer.add(&ResolvedEvent {
                    kind: ResolvedKind::Counter(value),
                    track,
                    is_implied,
                    ..event_base
                });
            }
        }
    }
}

/// An event's categories, interned or not, between commas.
fn categories(event: &[u8], sequence: &Sequence) -> String {
    let interned = wire::repeated(event, track_event::CATEGORY_IDS)
        .filter_map(|id| sequence.name(interned::CATEGORIES, id).map(Into::into));
    let given = fields(event)
        .filter(|field| field.number == track_event::CATEGORIES)
        .map(|field| String::from_utf8_lossy(field.bytes));
    interned.chain(given).take(limits::FIELDS).collect::<Vec<_>>().join(",")
}
