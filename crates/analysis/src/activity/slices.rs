//! Slices in time order, ranked by name, and what their threads did in them.

use std::cmp::Reverse;
use std::ops::Range;

use runlane_model::activity::{Activity, NameId, SliceId, SliceRow, StoredSlice};
use runlane_model::timeline::{Timeline, Totals};
use runlane_trace::base::monitor::Monitor;
use runlane_trace::base::parallel;
use runlane_trace::event::{Span, Time};

use super::Scope;

pub const HISTOGRAM_BINS: usize = 12;
/// Few enough to share the work evenly, and to stop soon.
const SLICES_PER_PIECE: usize = 1 << 17;

/// The slices of one name. Those that were left open are in no figure but their own count.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct NameTally {
    pub name: NameId,
    pub count: u64,
    pub left_open: u64,
    pub total: u64,
    pub own: u64,
    pub shortest: u64,
    pub median: u64,
    pub p99: u64,
    pub longest: u64,
    /// The first of the longest, or else one that was left open.
    pub slowest: SliceId,
    /// From the shortest to the longest, each bin wider than the last by the same factor.
    pub histogram: [u64; HISTOGRAM_BINS],
}

/// Part of a row.
struct Piece<'a> {
    track: u32,
    row_number: u32,
    row: &'a SliceRow,
    places: Range<usize>,
}

fn pieces<'a>(activity: &'a Activity, timeline: &Timeline, scope: &Scope) -> Vec<Piece<'a>> {
    let audience = scope.audience(timeline);
    let mut pieces = Vec::new();
    for (track, own) in (0..).zip(&activity.tracks).filter(|(_, track)| audience.has(track.holder)) {
        for (row_number, row) in (0..).zip(&own.rows) {
            let all = row.spans.touching(scope.span);
            let piece = |first: usize| Piece {
                track,
                row_number,
                row,
                places: first..all.end.min(first + SLICES_PER_PIECE),
            };
            pieces.extend(all.clone().step_by(SLICES_PER_PIECE).map(piece));
        }
    }
    pieces
}

/// Those that touch the scope's span and whose names are `wanted`, by their starts and the outer first.
pub fn by_time(
    activity: &Activity,
    timeline: &Timeline,
    scope: &Scope,
    wanted: &[bool],
    monitor: &Monitor,
) -> Vec<SliceId> {
    let mut found: Vec<(Time, u16, SliceId)> = Vec::new();
    for piece in pieces(activity, timeline, scope).into_iter().take_while(|_| !monitor.is_stopped()) {
        let slices = piece
            .places
            .clone()
            .zip(piece.row.spans.iter(piece.places))
            .filter(|(_, (_, label))| wanted[label.name.at()]);
        found.extend(slices.map(|(at, (span, label))| {
            (span.from, label.depth, SliceId { track: piece.track, row: piece.row_number, at: at as u32 })
        }));
    }
    found.sort_unstable();
    found.into_iter().map(|(.., id)| id).collect()
}

struct Lengths {
    tally: NameTally,
    slowest_start: Time,
    /// Nearly all fit in 32 bits, which halves the memory that is written.
    short: Vec<u32>,
    long: Vec<u64>,
}

/// By name, those that one worker has seen.
struct Gathered {
    /// For each name, one more than its place in the list.
    places: Vec<u32>,
    list: Vec<Lengths>,
}

impl Gathered {
    #[inline]
    fn of(&mut self, name: NameId, first: SliceId) -> &mut Lengths {
        if self.places[name.at()] == 0 {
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
            self.list.push(Lengths { tally, slowest_start: Time::MAX, short: Vec::new(), long: Vec::new() });
            self.places[name.at()] = self.list.len() as u32;
        }
        &mut self.list[self.places[name.at()] as usize - 1]
    }

    fn add(&mut self, piece: &Piece) {
        for (at, (span, label)) in piece.places.clone().zip(piece.row.spans.iter(piece.places.clone())) {
            let id = SliceId { track: piece.track, row: piece.row_number, at: at as u32 };
            let lengths = self.of(label.name, id);
            let nanos = span.nanos();
            if !label.is_ended {
                lengths.tally.left_open += 1;
                continue;
            }
            lengths.offer_slowest(nanos, span.from, id);
            lengths.tally.shortest = lengths.tally.shortest.min(nanos);
            lengths.tally.total = lengths.tally.total.saturating_add(nanos);
            lengths.tally.own = lengths.tally.own.saturating_add(piece.row.self_nanos(at, span, label));
            match u32::try_from(nanos) {
                Ok(short) => lengths.short.push(short),
                Err(_) => lengths.long.push(nanos),
            }
        }
    }
}

impl Lengths {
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

/// Of one name, as each worker saw it.
fn conclude(parts: &[&Lengths]) -> NameTally {
    let mut all = Lengths {
        tally: parts[0].tally.clone(),
        slowest_start: parts[0].slowest_start,
        short: Vec::new(),
        long: Vec::new(),
    };
    for Lengths { tally, slowest_start, .. } in &parts[1..] {
        all.offer_slowest(tally.longest, *slowest_start, tally.slowest);
        all.tally.left_open += tally.left_open;
        all.tally.shortest = all.tally.shortest.min(tally.shortest);
        all.tally.total = all.tally.total.saturating_add(tally.total);
        all.tally.own = all.tally.own.saturating_add(tally.own);
    }
    let lengths = || {
        parts.iter().flat_map(|part| {
            part.short.iter().map(|&short| u64::from(short)).chain(part.long.iter().copied())
        })
    };
    let mut tally = all.tally;
    tally.count = parts.iter().map(|part| (part.short.len() + part.long.len()) as u64).sum();
    if tally.count == 0 {
        return NameTally { shortest: 0, ..tally };
    }
    // Counting in fine bins finds the few among which each percentile lies, so that only those are sorted.
    let fine_bins = HISTOGRAM_BINS * (tally.count as usize / 16).clamp(1, 256);
    // A float's bits rise with its logarithm.
    let logarithm = |nanos: u64| u64::from((nanos.max(1) as i64 as f32).to_bits());
    let low = logarithm(tally.shortest);
    let range = logarithm(tally.longest) - logarithm(tally.shortest) + 1;
    let scale = ((fine_bins as u64) << 32) / range;
    let bin = |nanos: u64| (((logarithm(nanos) - low) * scale) >> 32) as usize;
    let mut counts = vec![0_u64; fine_bins];
    lengths().for_each(|nanos| counts[bin(nanos)] += 1);
    for (coarse, fine) in tally.histogram.iter_mut().zip(counts.chunks(fine_bins / HISTOGRAM_BINS)) {
        *coarse = fine.iter().sum();
    }
    let locate = |percent: u64| {
        let mut rank = (tally.count * percent).div_ceil(100) - 1;
        let mut at = 0;
        while rank >= counts[at] {
            rank -= counts[at];
            at += 1;
        }
        (at, rank as usize)
    };
    let sought = [locate(50), locate(99)];
    let mut members = [Vec::new(), Vec::new()];
    lengths().for_each(|nanos| {
        let own = bin(nanos);
        for ((wanted, _), members) in sought.iter().zip(&mut members) {
            if own == *wanted {
                members.push(nanos);
            }
        }
    });
    [tally.median, tally.p99] = [0, 1].map(|which| *members[which].select_nth_unstable(sought[which].1).1);
    tally
}

/// Those that touch the scope's span, whole, with the greatest total first. Partial if `monitor` is stopped.
pub fn by_name(activity: &Activity, timeline: &Timeline, scope: &Scope, monitor: &Monitor) -> Vec<NameTally> {
    let pieces = pieces(activity, timeline, scope);
    let workers: Vec<usize> = (0..parallel::width().min(pieces.len())).collect();
    let gather = |&worker: &usize, (): &mut ()| {
        let mut gathered = Gathered { places: vec![0; activity.names.count()], list: Vec::new() };
        pieces[worker..]
            .iter()
            .step_by(workers.len())
            .take_while(|_| !monitor.is_stopped())
            .for_each(|piece| gathered.add(piece));
        gathered.list
    };
    let gathered: Vec<Lengths> = parallel::in_order(&workers, gather, |lists| lists.flatten().collect());
    let mut parts: Vec<&Lengths> = gathered.iter().collect();
    parts.sort_by_key(|part| part.tally.name);
    let names: Vec<&[&Lengths]> = parts.chunk_by(|a, b| a.tally.name == b.tally.name).collect();
    let jobs: Vec<&[&[&Lengths]]> = names.chunks(names.len().div_ceil(64).max(1)).collect();
    let conclude_all =
        |names: &&[&[&Lengths]], (): &mut ()| names.iter().map(|parts| conclude(parts)).collect::<Vec<_>>();
    let mut tallies: Vec<NameTally> =
        parallel::in_order(&jobs, conclude_all, |tallies| tallies.flatten().collect());
    tallies.sort_by_key(|tally| (Reverse(tally.total), activity.names.get(tally.name)));
    tallies
}

/// How its thread spent it. `None` if it has no thread or no end.
pub fn states_in(timeline: &Timeline, slice: &StoredSlice) -> Option<Totals> {
    let thread =
        slice.track.holder.thread.filter(|_| slice.label.is_ended && !timeline.coverage.lacks_switches)?;
    let mut totals = timeline.history(thread).totals(slice.span);
    totals.unknown += slice.span.nanos() - totals.life();
    Some(totals)
}

/// The deepest slice within it that takes more than half of its time.
pub fn bulk<'a>(activity: &'a Activity, slice: &StoredSlice) -> Option<StoredSlice<'a>> {
    let SliceId { track, row, .. } = slice.id;
    let middle = slice.span.middle();
    // Whatever takes more than half of it holds its middle. On other tracks, rows need not nest.
    let rows = (row + 1..slice.track.rows.len() as u32)
        .filter(|_| slice.track.holder.tid.is_some() && slice.label.is_ended);
    let within = rows.flat_map(|row| activity.slices_in(track, row, Span::new(middle, middle)));
    let most = within.filter(|(_, span, label)| {
        label.is_ended && slice.span.holds(*span) && span.nanos() > slice.span.nanos() / 2
    });
    most.last().map(|(id, ..)| activity.slice(id))
}
