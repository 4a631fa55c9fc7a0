//! A *sketch* of the index, with which a load reads most of a perf.data only once.
//!
//! perf writes in *rounds*. In each it empties one CPU's buffer after another, so the file is made of *runs*, each of one
//! CPU and in time order. The sketch divides the file into *pieces*, and *probes* the first record of each. A piece that
//! the probes show to lie within a run needs no scan to be merged in order, so it is indexed as it is decoded. The others
//! are scanned at once. If a piece then holds what the sketch did not foresee, such as a loss, decoding fails.

use std::ops::Range;
use std::sync::OnceLock;

use super::attr::Attr;
use super::decode::{self, FIRST_UNSCANNED};
use super::file::{PerfFile, SwitchSource};
use super::header::{self, feature};
use super::index::{self, RECORDS_SCAN};
use super::pieces::{Piece, Sketch};
use super::record::{self, RawRecord};
use super::scan::{self, RecordScan};
use crate::base::error::{ErrorKind, Fallible};
use crate::base::monitor::Monitor;
use crate::base::parallel;
use crate::event::{Kinds, Span, Time};
use crate::format::linux::NO_CPU;
use crate::format::reader::{Chunk, Decoded, Opened};
use crate::format::saved_index::{SavedIndex, SavedScans};
use crate::os::source::{Source, Window};

/// A probe reads this much, which is enough for the chain of records that shows where one starts.
const PROBE_BYTES: u64 = 8 << 10;
/// Where probes fail, neighbouring pieces join. Decoding holds a whole piece in memory, so one that is longer than this
/// many is scanned instead.
const MAX_PIECES_JOINED: u64 = 4;
/// How many pieces a worker thread probes at a time. One probe is too little work to hand to a thread.
const PROBES_PER_JOB: usize = 256;
/// An interrupt can write a record between another's time stamp and its writing, so a run is not quite in order.
const DISORDER_NANOS: i64 = 1_000_000;

/// The first record of a piece.
#[derive(Clone, Copy)]
struct Probe {
    offset: u64,
    cpu: u32,
    time: Time,
    record_bytes: u64,
}

fn unforeseen() -> ErrorKind {
    ErrorKind::Unreadable("it must be indexed whole before it is read".to_owned())
}

/// Opens a file with a sketch for its index. Fails if that would save little, or is unlikely to hold.
pub fn open(file: &Source, piece_bytes: u64, monitor: &Monitor) -> Fallible<Opened> {
    if header::is_pipe(&file.bytes(0, header::PIPE_HEADER_BYTES)?) {
        return Err(unforeseen());
    }
    let mut sketch = None;
    let no_parts = &[];
    let (index, mut perf) = index::open_with(file, no_parts, &mut SavedIndex::Off, monitor, |perf| {
        let (made, scanned) = Sketch::new(perf, piece_bytes, monitor)?;
        sketch = Some(made);
        Ok((scanned, perf.record_bytes.end))
    })?;
    if !matches!(perf.switches, SwitchSource::Tracepoint | SwitchSource::CpuWide) {
        return Err(unforeseen());
    }
    perf.sketch = sketch;
    Ok(Opened { index, reader: Box::new(perf) })
}

impl Sketch {
    /// Probes the file, and scans the pieces that may not lie within one run. Also returns a stand-in for the scan of all
    /// records, in which each other piece is one guessed chunk.
    fn new(perf: &PerfFile, piece_bytes: u64, monitor: &Monitor) -> Fallible<(Sketch, RecordScan)> {
        if !is_plain(perf) {
            return Err(unforeseen());
        }
        let probes = probes(perf, piece_bytes);
        let is_within_run = within_runs(&probes, piece_bytes);
        if 2 * is_within_run.iter().filter(|&&is_within| is_within).count() <= probes.len() {
            return Err(unforeseen());
        }
        let bytes_of = |piece: usize| {
            probes[piece].offset..probes.get(piece + 1).map_or(perf.record_bytes.end, |next| next.offset)
        };
        let sketch = Sketch(probes.iter().map(|_| OnceLock::new()).collect());
        let due_now: Vec<usize> = (0..probes.len()).filter(|&piece| !is_within_run[piece]).collect();
        let scan_now = |&piece: &usize, window: &mut Window| {
            monitor.advance_to(0)?;
            let scanned = scan_piece(perf, bytes_of(piece), window)?;
            sketch.0[piece].get_or_init(|| Piece::Scanned(Box::new(scanned)));
            Ok(())
        };
        parallel::in_order(&due_now, scan_now, |results| results.collect::<Fallible<()>>())?;

        let mut stand_in = RecordScan::default();
        for (piece, probe) in probes.iter().enumerate() {
            match sketch.0[piece].get() {
                Some(scanned) => stand_in.append(scanned.to_scan()),
                None => stand_in.chunks.push(Chunk {
                    start: probe.time.shifted(-DISORDER_NANOS),
                    bytes: bytes_of(piece),
                    weight: (piece_bytes / probe.record_bytes) as u32,
                    kinds: Kinds::ALL,
                    detail: FIRST_UNSCANNED + piece as u32,
                }),
            }
        }
        Ok((sketch, stand_in))
    }

    /// Decodes a chunk that is an unscanned piece, and keeps what the index needs of it.
    pub fn decode(
        &self,
        perf: &PerfFile,
        chunk: &Chunk,
        wanted: Kinds,
        window: &mut Window,
        out: &mut Decoded,
    ) -> Fallible<()> {
        let length = (chunk.bytes.end - chunk.bytes.start) as usize;
        let bytes = window.at(&perf.records.up_to(chunk.bytes.end), chunk.bytes.start, length)?;
        let bytes = bytes.get(..length).ok_or_else(unforeseen)?;
        let piece = match decode_samples(perf, chunk, bytes, wanted, out) {
            Ok(samples) => samples,
            Err(decoded_bytes) => {
                let start = chunk.bytes.start + decoded_bytes as u64;
                decode::decode(perf, &bytes[decoded_bytes..], start, wanted, out);
                Piece::Scanned(Box::new(scan_piece(perf, chunk.bytes.clone(), window)?))
            }
        };
        let is_in_time = match &piece {
            Piece::Scanned(scanned) => scanned.chunks.iter().all(|found| found.start >= chunk.start),
            Piece::Samples { span, .. } => span.from >= chunk.start,
        };
        if !is_in_time || !out.problems.list().is_empty() {
            return Err(unforeseen());
        }
        self.0[(chunk.detail - FIRST_UNSCANNED) as usize].get_or_init(|| piece);
        Ok(())
    }

    /// The saved index of the whole file. `None` until every piece has been decoded.
    pub fn completed(&self, perf: &PerfFile) -> Option<SavedScans> {
        let mut whole = RecordScan::default();
        for piece in &self.0 {
            whole.append(piece.get()?.to_scan());
        }
        let mut saved = SavedIndex::Saving(SavedScans::new());
        saved.get_or_scan(RECORDS_SCAN, || Ok((whole, perf.record_bytes.end))).ok()?;
        Some(saved.into_new_scans())
    }
}

/// Decodes the `bytes` of a piece for as long as it is one of plain samples. If it proves not to be, the error is the
/// number of bytes that were decoded.
fn decode_samples(
    perf: &PerfFile,
    piece: &Chunk,
    bytes: &[u8],
    wanted: Kinds,
    out: &mut Decoded,
) -> Result<Piece, usize> {
    let attrs = &perf.header.attrs;
    let first = RawRecord::parse(bytes).and_then(|raw| attrs.sample_stamp(&raw));
    let Some(first) = first.filter(|_| !scan::has_stacks(attrs)) else { return Err(0) };
    let cpu = first.cpu();
    let mut last = first.time();
    let mut span = Span::new(last, last);
    let mut kinds = Kinds::NONE;
    let mut weight = 0;
    let mut rest = bytes;
    while let Some(raw) = RawRecord::parse(rest)
        && raw.kind == record::SAMPLE
        && let Some(stamp) = attrs.stamp(&raw)
        && let Some(id) = stamp.attr.tracepoint
        && stamp.cpu() == cpu
        && decode::sample(perf, &raw, stamp, wanted, out).is_some()
    {
        last = stamp.time();
        span = span.joined(Span::new(last, last));
        let own_kinds = perf.tracepoints.kinds(id);
        kinds |= own_kinds;
        weight += u32::from(own_kinds != Kinds::NONE);
        rest = &rest[raw.bytes.len()..];
    }
    if !rest.is_empty() {
        return Err(bytes.len() - rest.len());
    }
    let chunk = Chunk { start: span.from, bytes: piece.bytes.clone(), weight, kinds, detail: 0 };
    Ok(Piece::Samples { chunk, span, cpu, last })
}

/// Fails if the piece holds anything that changes how other pieces are read. A per-task switch does, since the load must
/// know ahead which tasks were followed.
fn scan_piece(perf: &PerfFile, bytes: Range<u64>, window: &mut Window) -> Fallible<RecordScan> {
    // Reading stops at the piece's end. If the next probe wrongly put that end within a record, the scan reports the
    // record as truncated, and the sketch is given up.
    let records = perf.records.up_to(bytes.end);
    let (scanned, _) = scan::scan(&records, bytes, &perf.header.attrs, &perf.tracepoints, window)?;
    let is_ordinary = scanned.problems.list().is_empty()
        && scanned.losses.is_empty()
        // Newer perfs end the file with a count of the losses, so a lossy file is refused before any decoding.
        && scanned.lost_samples == 0
        && scanned.first_task_switch.is_none()
        && !scanned.has_foreign_ids
        && !scanned.has_compressed;
    if is_ordinary { Ok(scanned) } else { Err(unforeseen()) }
}

/// Whether the header shows that the records can be read where they lie, and probed.
fn is_plain(perf: &PerfFile) -> bool {
    let has_feature = |bit: u64| perf.header.features.contains_key(&bit);
    let attrs = &perf.header.attrs.list;
    let is_described =
        has_feature(feature::TRACING_DATA) || attrs.iter().all(|attr| attr.tracepoint.is_none());
    // Overwritten buffers are written out backwards, and a copy of a stack is longer than a probe.
    let is_awkward = |attr: &Attr| attr.overwrites() || attr.copies_stacks();
    let may_have_switches = perf.tracepoints.has_switch() || attrs.iter().any(Attr::has_switch_records);
    is_described
        && may_have_switches
        && !has_feature(feature::COMPRESSED)
        && !has_feature(feature::FOLDER)
        && !attrs.iter().any(is_awkward)
}

/// The file's first record, and the first after each further `piece_bytes`. Where that cannot be found or has no time,
/// the piece before goes on.
fn probes(perf: &PerfFile, piece_bytes: u64) -> Vec<Probe> {
    let probe_at = |from: u64, window: &mut Window| {
        let near = perf.records.up_to(from + PROBE_BYTES);
        let offset =
            record::next_plausible(&near, window, from..near.len().min(from + piece_bytes)).ok()??;
        let raw = RawRecord::parse(window.at(&near, offset, 0).ok()?)?;
        let stamp = perf.header.attrs.stamp(&raw).filter(|stamp| stamp.time() > Time::MIN)?;
        Some(Probe { offset, cpu: stamp.cpu(), time: stamp.time(), record_bytes: raw.extent() })
    };
    let starts: Vec<u64> = perf.record_bytes.clone().step_by(piece_bytes as usize).skip(1).collect();
    let jobs: Vec<&[u64]> = starts.chunks(PROBES_PER_JOB).collect();
    let probe_all = |starts: &&[u64], window: &mut Window| -> Vec<Probe> {
        starts.iter().filter_map(|&from| probe_at(from, window)).collect()
    };
    let first = Probe { offset: perf.record_bytes.start, cpu: NO_CPU, time: Time::MIN, record_bytes: 1 };
    parallel::in_order(&jobs, probe_all, |results| std::iter::once(first).chain(results.flatten()).collect())
}

/// For each piece, whether it lies within one run.
///
/// A piece's own probe and the next piece's must be of one CPU. That is not enough, since a round could end between the
/// two. But perf would then have emptied every other CPU's buffer in between. So no round ended there if a later probe
/// in the file is older than the first of the two, or an earlier probe is newer than the second.
fn within_runs(probes: &[Probe], piece_bytes: u64) -> Vec<bool> {
    let mut oldest_later = vec![Time::MAX; probes.len() + 1];
    for (piece, probe) in probes.iter().enumerate().rev() {
        oldest_later[piece] = probe.time.min(oldest_later[piece + 1]);
    }
    let mut newest_earlier = Time::MIN;
    let mut is_within_run = vec![false; probes.len()];
    for (piece, [first, second]) in probes.array_windows().enumerate() {
        let is_one_round = oldest_later[piece + 2] < first.time || newest_earlier > second.time;
        let is_one_cpu = first.cpu == second.cpu && first.cpu != NO_CPU;
        let is_short = second.offset - first.offset <= MAX_PIECES_JOINED * piece_bytes;
        is_within_run[piece] = is_short && is_one_round && is_one_cpu && first.time <= second.time;
        newest_earlier = newest_earlier.max(first.time);
    }
    is_within_run
}
