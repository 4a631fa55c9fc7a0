//! The walk that makes the notes.

use rustc_hash::FxHashMap;

use super::super::clocks::Clocks;
use super::super::packet_times::clears_state;
use super::super::packets::for_each_packet;
use super::super::schema::{NEEDS_STATE, interned, legacy, packet, sample, track_event};
use super::super::{NOTES, Perfetto, marks};
use super::frames::Frames;
use super::note::{Note, What};
use super::sequence::Sequence;
use super::tracks::Tracks;
use super::{TrackEvents, annotations};
use crate::base::error::{ErrorKind, Fallible};
use crate::base::limits;
use crate::base::monitor::Monitor;
use crate::base::wire::{self, Message, fields};
use crate::event::{Kinds, Level, ProblemKind, Problems, Span, Time};
use crate::format::listing::as_arguments;
use crate::format::reader::Chunk;
use crate::format::step::key_of;
use crate::os::spool::Spool;

const CHUNK_NOTES: u32 = 4096;

impl TrackEvents {
    /// Sequences are written side by side, so a descriptor or a snapshot can follow the events that need it.
    /// The file is then walked again.
    pub fn read(trace: &Perfetto, monitor: &Monitor) -> Fallible<TrackEvents> {
        let mut sequences = FxHashMap::default();
        let first = TrackEvents::walk(trace, Tracks::default(), &mut sequences, monitor)?;
        if !first.tracks.had_late_counter() && !sequences.values().any(Sequence::had_late_snapshot) {
            return Ok(first);
        }
        let mut rewound = sequences.into_iter().map(|(id, sequence)| (id, sequence.rewound())).collect();
        TrackEvents::walk(trace, first.tracks, &mut rewound, monitor)
    }

    fn walk(
        trace: &Perfetto,
        tracks: Tracks,
        sequences: &mut FxHashMap<u64, Sequence>,
        monitor: &Monitor,
    ) -> Fallible<TrackEvents> {
        let mut spool = Spool::new(limits::unpacked_bytes(trace.source.len()))?;
        let mut chunks: Vec<Chunk> = Vec::new();
        let mut walk = Walk {
            clocks: &trace.samples.shared_clocks,
            tracks,
            frames: Frames::default(),
            notes: Notes::default(),
            problems: Problems::default(),
        };
        let mut set_aside = |notes: &mut Notes| {
            let bytes = std::mem::take(&mut notes.bytes).0;
            let first = spool.len();
            let start = notes.start.take().unwrap_or_default();
            let weight = std::mem::take(&mut notes.count);
            chunks.push(Chunk {
                start,
                bytes: first..first + bytes.len() as u64,
                weight,
                kinds: Kinds::SLICES | Kinds::COUNTERS,
                detail: NOTES,
            });
            spool.add(&bytes)
        };
        monitor.begin("reading track events", trace.source.len());
        for_each_packet(&trace.source, monitor, &mut Problems::default(), |packet| {
            let id = wire::number(packet.body, packet::SEQUENCE_ID).unwrap_or(0);
            if !marks::is_own_sequence(id) && wire::number(packet.body, packet::MACHINE_ID).unwrap_or(0) == 0
            {
                walk.packet(packet.body, id, sequences.entry(id).or_default());
            }
            if walk.tracks.len().max(walk.notes.spans.len()) > limits::TRACKS {
                return Err(ErrorKind::Limit(format!("it has more than {} tracks", limits::TRACKS)));
            }
            if walk.notes.count >= CHUNK_NOTES { set_aside(&mut walk.notes) } else { Ok(()) }
        })?;
        set_aside(&mut walk.notes)?;
        chunks.retain(|chunk| chunk.weight > 0);
        Ok(TrackEvents {
            notes: spool.finish()?,
            chunks,
            tracks: walk.tracks,
            spans: walk.notes.spans,
            problems: walk.problems,
        })
    }
}

/// The chunk that is being filled.
#[derive(Default)]
struct Notes {
    bytes: Message,
    count: u32,
    start: Option<Time>,
    spans: FxHashMap<u64, Span>,
}

impl Notes {
    fn add(&mut self, note: &Note) {
        self.bytes.push(1, &note.encode().0);
        self.count += 1;
        self.start = Some(self.start.map_or(note.time, |start| start.min(note.time)));
        if !matches!(note.what, What::Sample | What::Loss) {
            let now = Span::new(note.time, note.time);
            let span =
                self.spans.entry(if note.frame_track.is_some() { 0 } else { note.track }).or_insert(now);
            *span = span.joined(now);
        }
    }
}

struct Walk<'a> {
    clocks: &'a Clocks,
    tracks: Tracks,
    frames: Frames,
    notes: Notes,
    problems: Problems,
}

impl Walk<'_> {
    fn packet(&mut self, body: &[u8], id: u64, sequence: &mut Sequence) {
        let number = |field: u32| wire::number(body, field).unwrap_or(0);
        // The flag is also set on a sequence's first packet.
        if number(packet::FOLLOWS_DROP) != 0 && sequence.latest.is_some() {
            sequence.is_broken = true;
            let time = sequence.latest.unwrap_or_default();
            sequence
                .tracks
                .drain()
                .for_each(|track| self.notes.add(&Note { time, what: What::Loss, track, ..Note::default() }));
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
            let own = |number: u32| wire::number(field.bytes, number);
            match (field.number, time) {
                (packet::TRACK_DESCRIPTOR, _) => self.tracks.learn(field.bytes),
                (packet::THREAD_DESCRIPTOR, _) => {
                    sequence.micros = own(legacy::REFERENCE_MICROS).unwrap_or(0);
                    self.tracks.learn_thread(*sequence.thread_track.insert(key_of(id)), field.bytes);
                }
                (packet::TRACK_EVENT, _) => {
                    let is_placed = self.event(field.bytes, time, sequence).is_some();
                    self.note_clock_trouble(is_placed, sequence);
                }
                (packet::FRAME_TIMELINE, Some(time)) => {
                    _ = self.frames.event(field.bytes, time, |note| self.notes.add(note))
                }
                (packet::CPU_FREQUENCY, Some(time)) => {
                    let what = What::Frequency {
                        cpu: own(1).unwrap_or(0) as u32,
                        kilohertz: own(2).unwrap_or(0) / 1000,
                    };
                    self.notes.add(&Note { time, what, ..Note::default() });
                }
                (packet::PERF_SAMPLE, Some(time)) if let Some(tid) = own(sample::TID) => {
                    self.notes.add(&Note {
                        time,
                        what: What::Sample,
                        tid: Some(tid as i32),
                        ..Note::default()
                    });
                }
                _ => {}
            }
        }
    }

    fn note_clock_trouble(&mut self, is_placed: bool, sequence: &Sequence) {
        if !is_placed {
            self.problems.add(ProblemKind::Clock, 1, || {
                "track events whose times cannot be worked out were left out".to_owned()
            });
        } else if sequence.is_untied {
            self.problems.add(ProblemKind::Clock, 1, || {
"some track events are on a clock that no snapshot ties to the others, so they may not line up with the rest".to_owned()
});
        }
    }

    /// `None` if it has no time.
    fn event(&mut self, event: &[u8], time: Option<Time>, sequence: &mut Sequence) -> Option<()> {
        let number = |field: u32| wire::number(event, field);
        let time = sequence.legacy_time(event).or(time)?;
        sequence.latest = Some(time);
        let track = number(track_event::TRACK_UUID)
            .or(wire::number(&sequence.defaults, track_event::TRACK_UUID))
            .or(sequence.thread_track)
            .unwrap_or(0);
        self.counters(event, Note { time, track, ..Note::default() }, sequence);
        if number(track_event::TYPE) == Some(track_event::COUNTER) {
            return Some(());
        }
        let given = wire::find(event, track_event::NAME).map(|name| String::from_utf8_lossy(name.bytes));
        let name = given
            .or_else(|| Some(sequence.name(interned::EVENT_NAMES, number(track_event::NAME_ID)?)?.into()))
            .unwrap_or_default();
        let arguments = as_arguments(annotations::all_in(event, track_event::ANNOTATION, sequence, 0));
        let categories = categories(event, sequence);
        let mut note = Note {
            time,
            track,
            name: &name,
            categories: &categories,
            arguments: &arguments,
            ..Note::default()
        };
        note.what = match number(track_event::TYPE) {
            Some(track_event::BEGIN) => What::Begin,
            Some(track_event::END) => What::End,
            Some(track_event::INSTANT) => What::Instant,
            _ => What::Other,
        };
        let length = wire::find(event, track_event::LEGACY)
            .filter(|_| matches!(note.what, What::Other))
            .and_then(|old| self.old_phase(old.bytes, &mut note));
        self.notes.add(&note);
        if let Some(nanos) = length {
            self.notes.add(&Note {
                time: time + nanos,
                what: What::End,
                track: note.track,
                is_implied: true,
                ..Note::default()
            });
        }
        let begun = matches!(note.what, What::Begin).then_some(note.track);
        sequence.tracks.extend(begun);
        Some(())
    }

    /// Old traces of Chrome have a letter in place of a type. Returns the length of a slice that states one.
    fn old_phase(&mut self, old: &[u8], note: &mut Note) -> Option<u64> {
        let phase = wire::number(old, legacy::PHASE)? as u8;
        note.what = match phase {
            b'B' | b'X' | b'b' | b'S' => What::Begin,
            b'E' | b'e' | b'F' => What::End,
            // The steps of an asynchronous slice are instants within it, as in Perfetto.
            b'I' | b'i' | b'R' | b'n' | b'T' | b'p' => What::Instant,
            _ => What::Other,
        };
        if b"bSeFnTp".contains(&phase) {
            let id = legacy::IDS.into_iter().find_map(|field| wire::number(old, field));
            let of_thread = note.track;
            note.track = key_of((self.tracks.home_of(of_thread).pid, note.categories, id));
            self.tracks.learn_child_of_process(note.track, of_thread);
        }
        Some(wire::number(old, legacy::DURATION_MICROS).filter(|_| phase == b'X')?.saturating_mul(1000))
    }

    /// Its own value, and any that ride on it.
    fn counters(&mut self, event: &[u8], note: Note, sequence: &mut Sequence) {
        let tracks = |field: u32| -> Vec<u64> {
            let own: Vec<u64> = wire::repeated(event, field).collect();
            if own.is_empty() { wire::repeated(&sequence.defaults, field).collect() } else { own }
        };
        let real = |bits: u64| Level::of_real(f64::from_bits(bits));
        let mut values: Vec<(u64, Option<Level>)> = Vec::new();
        for field in fields(event) {
            match field.number {
                track_event::VALUE => values.push((note.track, Some(Level::Whole(field.value as i64)))),
                track_event::REAL_VALUE => values.push((note.track, field.fixed().and_then(real))),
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
                field.bytes.as_chunks().0.iter().map(|&bytes| u64::from_le_bytes(bytes)).chain(field.fixed())
            });
            values.extend(tracks(track_event::EXTRA_REAL_TRACKS).into_iter().zip(bits.map(real)));
        }
        for (at, (track, value)) in values.into_iter().enumerate() {
            let (multiplier, is_incremental) = self.tracks.counting(track);
            let value = match value {
                Some(Level::Whole(step)) if is_incremental => {
                    let sum = sequence.sums.entry(track).or_default();
                    *sum = sum.saturating_add(step.saturating_mul(multiplier));
                    Some(Level::Whole(*sum))
                }
                Some(Level::Whole(whole)) => Some(Level::Whole(whole.saturating_mul(multiplier))),
                other => other.and_then(|real| Level::of_real(real.as_f64() * multiplier as f64)),
            };
            value.inspect(|&value| {
                self.notes.add(&Note {
                    what: What::Counter(value),
                    track,
                    is_implied: at >= own_count,
                    ..note
                })
            });
        }
    }
}

fn categories(event: &[u8], sequence: &Sequence) -> String {
    let interned = wire::repeated(event, track_event::CATEGORY_IDS)
        .filter_map(|id| sequence.name(interned::CATEGORIES, id).map(Into::into));
    let given = fields(event)
        .filter(|field| field.number == track_event::CATEGORIES)
        .map(|field| String::from_utf8_lossy(field.bytes));
    interned.chain(given).take(limits::FIELDS).collect::<Vec<_>>().join(",")
}
