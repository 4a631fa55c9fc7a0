//! Lists slices in time order, summarises their lengths by name, and tells what a slice's time went to.
//!
//! The *activity* is what a trace holds beside scheduling: slices, counters, interrupts and disk requests. A *scope* is
//! the time and the threads that a question is about.

use std::cmp::Reverse;
use std::ops::Range;

use runlane_model::activity::{Activity, NameId, SliceId, SliceRow, StoredSlice};
use runlane_model::timeline::{Timeline, Totals};
use runlane_trace::base::monitor::Monitor;
use runlane_trace::base::parallel;
use runlane_trace::event::{Span, Time};

use super::Scope;

pub const HISTOGRAM_BINS: usize = 12;
/// The unit of work: few enough slices to share it evenly among workers, and to stop soon when asked.
const SLICES_PER_CHUNK: usize = 1 << 17;
/// The names are shared among at most this many parallel jobs when their figures are merged.
const MAX_MERGE_JOBS: usize = 64;

/// The figures of the slices with one name, in nanoseconds. Slices that were left open are counted only in `left_open`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct NameTally {
    pub name: NameId,
    pub count: u64,
    pub left_open: u64,
    pub total: u64,
    /// Self time: `total`, less the time of the slices directly within these.
    pub own: u64,
    pub shortest: u64,
    pub median: u64,
    pub p99: u64,
    pub longest: u64,
    /// The longest slice, or the earliest of equally long ones. If all were left open, one of those.
    pub slowest: SliceId,
    /// Counts of lengths from `shortest` to `longest`, in bins of equal width on a logarithmic scale.
    pub histogram: [u64; HISTOGRAM_BINS],
}

/// Consecutive slices of one row.
struct RowChunk<'a> {
    track: u32,
    row_number: u32,
    row: &'a SliceRow,
    indices: Range<usize>,
}

impl RowChunk<'_> {
    #[inline]
    fn slice_id(&self, index: usize) -> SliceId {
        SliceId { track: self.track, row: self.row_number, at: index as u32 }
    }
}

/// Divides the scope's slices that touch its span into chunks.
fn chunks<'a>(activity: &'a Activity, timeline: &Timeline, scope: &Scope) -> Vec<RowChunk<'a>> {
    let in_scope = scope.audience(timeline);
    let mut chunks = Vec::new();
    for (track, slice_track) in (0..).zip(&activity.tracks).filter(|(_, track)| in_scope.has(track.holder)) {
        for (row_number, row) in (0..).zip(&slice_track.rows) {
            let touching = row.spans.touching(scope.span);
            let chunk = |first: usize| RowChunk {
                track,
                row_number,
                row,
                indices: first..touching.end.min(first + SLICES_PER_CHUNK),
            };
            chunks.extend(touching.clone().step_by(SLICES_PER_CHUNK).map(chunk));
        }
    }
    chunks
}

/// The scope's slices that touch its span, sorted by start and then outermost first. `wanted` says, by name id, which
/// names to include.
pub fn by_time(
    activity: &Activity,
    timeline: &Timeline,
    scope: &Scope,
    wanted: &[bool],
    monitor: &Monitor,
) -> Vec<SliceId> {
    let mut found: Vec<(Time, u16, SliceId)> = Vec::new();
    for chunk in chunks(activity, timeline, scope).into_iter().take_while(|_| !monitor.is_stopped()) {
        for (index, (span, label)) in chunk.indices.clone().zip(chunk.row.spans.iter(chunk.indices.clone())) {
            if wanted[label.name.at()] {
                found.push((span.from, label.depth, chunk.slice_id(index)));
            }
        }
    }
    found.sort_unstable();
    found.into_iter().map(|(.., id)| id).collect()
}

/// What one worker has gathered of the slices with one name.
struct NameLengths {
    /// Its count, percentiles and histogram are not filled in yet.
    tally: NameTally,
    /// When `tally.slowest` starts, which breaks ties.
    slowest_start: Time,
    /// The lengths that fit in 32 bits. Nearly all do, which halves the memory that is written.
    short: Vec<u32>,
    long: Vec<u64>,
}

/// What one worker has gathered of all names.
struct LengthsByName {
    /// By name id, the name's index in `list` plus 1, or 0 if it has none yet.
    positions: Vec<u32>,
    list: Vec<NameLengths>,
}

impl LengthsByName {
    /// The entry for `name`, which is added if the slice `first` is the first with that name.
    #[inline]
    fn of(&mut self, name: NameId, first: SliceId) -> &mut NameLengths {
        if self.positions[name.at()] == 0 {
            let tally = NameTally {
                name,
                count: 0,
                left_open: 0,
                total: 0,
                own: 0,
                shortest: u64::MAX,
                median: 0,
                p99: 0,
                longest: 0,
                slowest: first,
                histogram: [0; HISTOGRAM_BINS],
            };
            self.list.push(NameLengths {
                tally,
                slowest_start: Time::MAX,
                short: Vec::new(),
                long: Vec::new(),
            });
            self.positions[name.at()] = self.list.len() as u32;
        }
        &mut self.list[self.positions[name.at()] as usize - 1]
    }

    fn add(&mut self, chunk: &RowChunk) {
        for (index, (span, label)) in chunk.indices.clone().zip(chunk.row.spans.iter(chunk.indices.clone())) {
            let id = chunk.slice_id(index);
            let lengths = self.of(label.name, id);
            let nanos = span.nanos();
            if !label.is_ended {
                lengths.tally.left_open += 1;
                continue;
            }
            lengths.offer_slowest(nanos, span.from, id);
            lengths.tally.shortest = lengths.tally.shortest.min(nanos);
            lengths.tally.total = lengths.tally.total.saturating_add(nanos);
            lengths.tally.own = lengths.tally.own.saturating_add(chunk.row.self_nanos(index, span, label));
            match u32::try_from(nanos) {
                Ok(short) => lengths.short.push(short),
                Err(_) => lengths.long.push(nanos),
            }
        }
    }
}

impl NameLengths {
    /// Makes this slice the slowest if it is longer than the slowest so far, or as long and earlier.
    #[inline]
    fn offer_slowest(&mut self, nanos: u64, start: Time, id: SliceId) {
        if nanos >= self.tally.longest
            && (nanos, Reverse((start, id)))
                > (self.tally.longest, Reverse((self.slowest_start, self.tally.slowest)))
        {
            self.tally.longest = nanos;
            self.slowest_start = start;
            self.tally.slowest = id;
        }
    }
}

/// Merges what each worker gathered of one name into its finished tally.
fn merge_workers(parts: &[&NameLengths]) -> NameTally {
    let mut merged = NameLengths {
        tally: parts[0].tally.clone(),
        slowest_start: parts[0].slowest_start,
        short: Vec::new(),
        long: Vec::new(),
    };
    for NameLengths { tally, slowest_start, .. } in &parts[1..] {
        merged.offer_slowest(tally.longest, *slowest_start, tally.slowest);
        merged.tally.left_open += tally.left_open;
        merged.tally.shortest = merged.tally.shortest.min(tally.shortest);
        merged.tally.total = merged.tally.total.saturating_add(tally.total);
        merged.tally.own = merged.tally.own.saturating_add(tally.own);
    }
    let mut tally = merged.tally;
    tally.count = parts.iter().map(|part| (part.short.len() + part.long.len()) as u64).sum();
    if tally.count == 0 {
        return NameTally { shortest: 0, ..tally };
    }
    add_distribution(&mut tally, parts);
    tally
}

/// Fills in a tally's histogram and percentiles from the lengths in `parts`, of which there must be at least one.
fn add_distribution(tally: &mut NameTally, parts: &[&NameLengths]) {
    let lengths = || {
        parts.iter().flat_map(|part| {
            part.short.iter().map(|&short| u64::from(short)).chain(part.long.iter().copied())
        })
    };
    // Counting in fine bins finds the few lengths among which each percentile lies, so only those are searched.
    // Each bin of the histogram is split into one fine bin for every 16 lengths, but at most 256.
    let fine_bins = HISTOGRAM_BINS * (tally.count as usize / 16).clamp(1, 256);
    // A float's bits, read as an integer, rise about evenly with its logarithm.
    let logarithm = |nanos: u64| u64::from((nanos.max(1) as i64 as f32).to_bits());
    let low = logarithm(tally.shortest);
    let range = logarithm(tally.longest) - logarithm(tally.shortest) + 1;
    // `scale` is fine bins per unit of logarithm, with 32 bits of fraction.
    let scale = ((fine_bins as u64) << 32) / range;
    let bin = |nanos: u64| (((logarithm(nanos) - low) * scale) >> 32) as usize;
    let mut counts = vec![0_u64; fine_bins];
    lengths().for_each(|nanos| counts[bin(nanos)] += 1);
    for (coarse, fine) in tally.histogram.iter_mut().zip(counts.chunks(fine_bins / HISTOGRAM_BINS)) {
        *coarse = fine.iter().sum();
    }
    // The fine bin that holds a percentile, and the percentile's rank within that bin.
    let locate = |percent: u64| {
        let mut rank = (tally.count * percent).div_ceil(100) - 1;
        let mut fine_bin = 0;
        while rank >= counts[fine_bin] {
            rank -= counts[fine_bin];
            fine_bin += 1;
        }
        (fine_bin, rank as usize)
    };
    let (median_bin, median_rank) = locate(50);
    let (p99_bin, p99_rank) = locate(99);
    let mut near_median = Vec::new();
    let mut near_p99 = Vec::new();
    lengths().for_each(|nanos| {
        let fine_bin = bin(nanos);
        if fine_bin == median_bin {
            near_median.push(nanos);
        }
        if fine_bin == p99_bin {
            near_p99.push(nanos);
        }
    });
    let (_, &mut median, _) = near_median.select_nth_unstable(median_rank);
    let (_, &mut p99, _) = near_p99.select_nth_unstable(p99_rank);
    tally.median = median;
    tally.p99 = p99;
}

/// A tally for each name among the scope's slices, with the greatest total first. A slice that touches the scope's span
/// counts whole. The answer is partial if `monitor` is stopped.
pub fn by_name(activity: &Activity, timeline: &Timeline, scope: &Scope, monitor: &Monitor) -> Vec<NameTally> {
    let chunks = chunks(activity, timeline, scope);
    let workers: Vec<usize> = (0..parallel::width().min(chunks.len())).collect();
    let gather = |&worker: &usize, (): &mut ()| {
        let mut gathered = LengthsByName { positions: vec![0; activity.names.count()], list: Vec::new() };
        for chunk in chunks[worker..].iter().step_by(workers.len()) {
            if monitor.is_stopped() {
                break;
            }
            gathered.add(chunk);
        }
        gathered.list
    };
    let gathered: Vec<NameLengths> = parallel::in_order(&workers, gather, |lists| lists.flatten().collect());
    let mut parts: Vec<&NameLengths> = gathered.iter().collect();
    parts.sort_by_key(|part| part.tally.name);
    let names: Vec<&[&NameLengths]> = parts.chunk_by(|a, b| a.tally.name == b.tally.name).collect();
    let jobs: Vec<&[&[&NameLengths]]> = names.chunks(names.len().div_ceil(MAX_MERGE_JOBS).max(1)).collect();
    let merge_job = |names: &&[&[&NameLengths]], (): &mut ()| {
        names.iter().map(|parts| merge_workers(parts)).collect::<Vec<_>>()
    };
    let mut tallies: Vec<NameTally> =
        parallel::in_order(&jobs, merge_job, |tallies| tallies.flatten().collect());
    tallies.sort_by_key(|tally| (Reverse(tally.total), activity.names.get(tally.name)));
    tallies
}

/// How a slice's thread spent the slice, with any time outside the thread's life as unknown. Returns `None` if the
/// slice has no thread or no end, or the trace has no switches.
pub fn states_in(timeline: &Timeline, slice: &StoredSlice) -> Option<Totals> {
    if !slice.label.is_ended || timeline.coverage.lacks_switches {
        return None;
    }
    let thread = slice.track.holder.thread?;
    let mut totals = timeline.history(thread).totals(slice.span);
    totals.unknown += slice.span.nanos() - totals.life();
    Some(totals)
}

/// The deepest slice within `slice` that takes more than half of its time.
pub fn bulk<'a>(activity: &'a Activity, slice: &StoredSlice) -> Option<StoredSlice<'a>> {
    // A track's later rows hold nested slices only if the track is a thread's.
    if slice.track.holder.tid.is_none() || !slice.label.is_ended {
        return None;
    }
    let SliceId { track, row, .. } = slice.id;
    // A nested slice that takes more than half of `slice` must contain the midpoint of `slice`.
    let middle = slice.span.middle();
    let deeper_rows = row + 1..slice.track.rows.len() as u32;
    let at_middle = deeper_rows.flat_map(|row| activity.slices_in(track, row, Span::new(middle, middle)));
    let over_half = at_middle.filter(|(_, span, label)| {
        label.is_ended && slice.span.holds(*span) && span.nanos() > slice.span.nanos() / 2
    });
    over_half.last().map(|(id, ..)| activity.slice(id))
}
