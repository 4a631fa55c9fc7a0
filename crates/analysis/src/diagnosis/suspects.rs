//! What is worth explaining: slices and turns that are slow for their kind, delays, and long stalls.

use std::sync::Arc;

use runlane_model::activity::{NameId, SliceId};
use runlane_model::timeline::{IntervalKind, Timeline};
use runlane_trace::event::{RECORDER_THREAD, Span, ThreadIndex};
use rustc_hash::FxHashMap;

use super::turns::Turn;
use super::{Breakdown, LoadedTrace};
use crate::activity::{Scope, slices};
use crate::delays::{self, Delay};
use crate::troubles::is_background;

/// A stall must be longer than a frame and the jitter of a shared machine, or nobody would notice it.
pub const MIN_STALL_NANOS: u64 = 25_000_000;
/// So many times the median is slow. Ordinary work varies by less.
const SLOW_FACTOR: u64 = 3;
/// With fewer, there is no telling what is usual.
pub const MIN_COMPARED: usize = 5;
/// Short stalls count once they add up to this, and to a third of their turn.
const MIN_ADDED_NANOS: u64 = 100_000_000;
/// Delays that are each too short, and spread over many turns, count once they add up to this and to a third of a life.
const MIN_SCATTERED_NANOS: u64 = 1_000_000_000;
/// Of those nearest the median, so many give the usual breakdown.
const TYPICAL_ONES: usize = 5;

/// How many of a kind there are, and what is usual for them.
#[derive(Debug, PartialEq, Eq)]
pub struct Comparison {
    /// `None` for a thread's turns.
    pub name: Option<NameId>,
    pub count: usize,
    pub median: u64,
    /// Four in five are near the median, so they are one sort of work.
    pub is_steady: bool,
    typical: Vec<(ThreadIndex, Span)>,
}

#[derive(Clone, Debug)]
pub struct Suspect {
    pub thread: ThreadIndex,
    pub span: Span,
    pub comparison: Option<Arc<Comparison>>,
}

pub const RANKS: usize = 3;

impl Suspect {
    /// Slices come first, then turns, then stalls that have nothing to be set against.
    pub fn rank(&self) -> usize {
        match self.comparison.as_deref() {
            Some(Comparison { name: Some(_), .. }) => 0,
            Some(Comparison { name: None, .. }) => 1,
            None => 2,
        }
    }
}

impl Comparison {
    pub(super) fn usual_breakdown(&self, loaded: &LoadedTrace) -> Breakdown {
        let mut sum = Breakdown::default();
        self.typical.iter().for_each(|&(thread, span)| {
            loaded.walk(thread, span, &mut |step| sum.add(step.verdict.cause, step.span.nanos()))
        });
        sum.0.values_mut().for_each(|nanos| *nanos /= self.typical.len() as u64);
        sum
    }
}

/// Those among `all` that are slow.
pub fn slow_ones(name: Option<NameId>, mut all: Vec<(ThreadIndex, Span)>) -> Vec<Suspect> {
    if all.len() < MIN_COMPARED || all.iter().all(|(_, span)| span.nanos() < MIN_STALL_NANOS) {
        return Vec::new();
    }
    let count = all.len();
    let middle = (all.len() - 1) / 2;
    let by_length = |&(_, span): &(ThreadIndex, Span)| (span.nanos(), span.from);
    let median = all.select_nth_unstable_by_key(middle, by_length).1.1.nanos();
    let first_typical = (middle + 1).saturating_sub(TYPICAL_ONES);
    all[..=middle].select_nth_unstable_by_key(first_typical, by_length);
    let is_near = |(_, span): &&(ThreadIndex, Span)| {
        (median / SLOW_FACTOR..=median.saturating_mul(SLOW_FACTOR)).contains(&span.nanos())
    };
    let is_steady = all.iter().filter(is_near).count() >= count - count / 5;
    let comparison = Arc::new(Comparison {
        name,
        count,
        median,
        is_steady,
        typical: all[first_typical..=middle].to_vec(),
    });
    let least = median.saturating_mul(SLOW_FACTOR).max(median.saturating_add(MIN_STALL_NANOS));
    let slow = all.into_iter().filter(|(_, span)| span.nanos() >= least);
    slow.map(|(thread, span)| Suspect { thread, span, comparison: Some(Arc::clone(&comparison)) }).collect()
}

/// The slices with that very name, or else with that in their names. One within another of them is left out.
pub fn slices_named(loaded: &LoadedTrace, scope: &Scope, text: &str) -> Vec<SliceId> {
    let LoadedTrace { activity, timeline, ref monitor, .. } = *loaded;
    let mut found = slices::by_time(activity, timeline, scope, &activity.names.having(text), monitor);
    if found.iter().any(|&id| activity.slice(id).name == text) {
        found.retain(|&id| activity.slice(id).name == text);
    }
    let mut last: FxHashMap<u32, (Span, u16)> = FxHashMap::default();
    found.retain(|&id| {
        let slice = activity.slice(id);
        let nests = slice.track.holder.thread.is_some() || slice.label.depth > 0;
        let is_within = nests
            && last
                .get(&id.track)
                .is_some_and(|&(outer, depth)| outer.holds(slice.span) && slice.label.depth > depth);
        if !is_within {
            last.insert(id.track, (slice.span, slice.label.depth));
        }
        !is_within
    });
    found
}

impl LoadedTrace<'_> {
    /// Each is set against those of its name in its process.
    pub(super) fn slow_slices(&self, threads: &[ThreadIndex], span: Span) -> Vec<Suspect> {
        let activity = self.activity;
        let all = || {
            let tracks = threads
                .iter()
                .flat_map(|&thread| activity.tracks_of(thread).map(move |track| (thread, track)));
            let rows = tracks.flat_map(|(thread, track)| {
                activity.tracks[track as usize].rows.iter().map(move |row| (thread, &row.spans))
            });
            let slices = rows
                .take_while(|_| !self.monitor.is_stopped())
                .flat_map(|(thread, spans)| spans.iter(spans.touching(span)).map(move |own| (thread, own)));
            slices.filter(|(_, (own, label))| {
                label.is_ended && span.holds(*own) && label.kind.is_named_by_program()
            })
        };
        let kind = |thread: ThreadIndex, name: NameId| (name, self.timeline.thread(thread).process);
        let long = all().filter(|(_, (own, _))| own.nanos() >= MIN_STALL_NANOS);
        let mut kinds: FxHashMap<_, Vec<(ThreadIndex, Span)>> =
            long.map(|(thread, (_, label))| (kind(thread, label.name), Vec::new())).collect();
        for (thread, (own, label)) in all().take(if kinds.is_empty() { 0 } else { usize::MAX }) {
            kinds.get_mut(&kind(thread, label.name)).into_iter().for_each(|all| all.push((thread, own)));
        }
        kinds.into_iter().flat_map(|((name, _), all)| slow_ones(Some(name), all)).collect()
    }

    /// Slow turns, then turns that are stalled for long, then single delays. With none of those, a life of short delays.
    pub(super) fn suspects_of(&self, thread: ThreadIndex, span: Span) -> Vec<Suspect> {
        let timeline = self.timeline;
        let life = timeline.history(thread).life().clipped_to(span);
        let priority = self.priority_before(thread, life.to);
        if life.nanos() < MIN_STALL_NANOS || priority.is_some_and(|own| is_background(timeline.os, own)) {
            return Vec::new();
        }
        let turns = self.turns(thread, span);
        let alone = |span: Span| Suspect { thread, span, comparison: None };
        let mut suspects = slow_ones(
            None,
            turns.iter().filter(|turn| turn.is_whole).map(|turn| (thread, turn.span)).collect(),
        );
        let is_stalled =
            |turn: &&Turn| turn.stalled >= MIN_ADDED_NANOS.max(turn.span.nanos() / 3) && turn.intervals > 1;
        suspects.extend(turns.iter().filter(is_stalled).map(|turn| alone(turn.span)));
        delays::for_each_long(
            timeline,
            thread,
            IntervalKind::Ready,
            span,
            MIN_STALL_NANOS,
            |Delay { interval, .. }| {
                suspects.push(alone(interval.span.clipped_to(span)));
                Some(MIN_STALL_NANOS)
            },
        );
        let unfinished =
            delays::unfinished(timeline, thread).map(|delay| delay.interval.span.clipped_to(span));
        suspects.extend(unfinished.filter(|span| span.nanos() >= MIN_STALL_NANOS).map(alone));
        if suspects.is_empty()
            && timeline.history(thread).totals(life).ready() >= MIN_SCATTERED_NANOS.max(life.nanos() / 3)
        {
            suspects.push(alone(life));
        }
        suspects
    }
}

/// Its work is the price of the recording. Where it holds up another thread, that is found.
pub fn is_our_recorder(timeline: &Timeline, thread: ThreadIndex) -> bool {
    timeline.thread(thread).name.as_deref() == Some(RECORDER_THREAD)
}

/// Linux's housekeeping threads. Their delays matter only where they hold up a program's, and then that is found.
pub fn is_housekeeper(timeline: &Timeline, thread: ThreadIndex) -> bool {
    const NAMES: [&str; 5] = ["kworker/", "ksoftirqd/", "rcu_", "kcompactd", "khugepaged"];
    timeline
        .thread(thread)
        .name
        .as_deref()
        .is_some_and(|name| NAMES.iter().any(|start| name.starts_with(start)))
}
