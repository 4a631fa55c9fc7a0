//! Draws the lanes that stand for many others: all CPUs, a folded group, and the threads that a brief group leaves out.
//!
//! A *brief* group lists only its first few threads. `edges` are the times between columns. The *index* is a
//! `GroupIndex`, built in the background to sum large groups quickly.

use runlane_model::timeline::{GroupIndex, MAX_THREADS_SUMMED, ThreadLane};
use runlane_trace::base::capped::CappedSum;
use runlane_trace::base::parallel;
use runlane_trace::event::{Span, ThreadIndex, Time};
use rustc_hash::{FxHashMap, FxHashSet};

use super::overlap::Overlap;
use super::{BLANK, CellInputs, LaneCells, UNKNOWN, cell, samples, share_of};
use crate::ui::pane::groups::{Group, GroupKey};
use crate::ui::pane::lanes::Lane;
use crate::ui::pane::viewport::Viewport;
use crate::ui::theme::{self, bar};

/// Fewer groups than this are not worth a worker thread.
const GROUPS_PER_JOB: usize = 6;
/// While a trace loads, a group with more threads than this is not summed, because summing holds the timeline's lock
/// and keeps the loader waiting.
const MAX_THREADS_SUMMED_WHILE_LOADING: usize = 4;

/// What the sums depend on, apart from the view.
#[derive(PartialEq)]
struct SumsKey {
    groups: Vec<GroupKey>,
    all_cpus: bool,
    has_index: bool,
    /// The versions of the timeline and of the list of lanes.
    versions: (u64, u64),
}

/// The running time in each column of the folded lanes. They are summed together, since one walk of the CPUs serves all.
pub struct LaneSums {
    inputs_key: SumsKey,
    view: Viewport,
    running: FxHashMap<GroupKey, Vec<u64>>,
    /// Empty unless all CPUs are wanted.
    busy_and_unknown: Vec<[u64; 2]>,
}

impl LaneSums {
    /// Sums `lanes`. After a pan, the columns that `earlier` has are reused, since summing a column unpacks a part of
    /// every CPU's lane.
    pub fn of(
        lanes: &[Lane],
        index: Option<&GroupIndex>,
        earlier: Option<&LaneSums>,
        inputs: &CellInputs,
    ) -> LaneSums {
        let group = |lane: &Lane| if let Lane::Group(key) = *lane { Some(key) } else { None };
        let inputs_key = SumsKey {
            groups: lanes.iter().filter_map(group).collect(),
            all_cpus: lanes.contains(&Lane::Cpus),
            has_index: index.is_some(),
            versions: (inputs.document.reader.version, inputs.lanes.revision),
        };
        let edges = inputs.view.edges();
        let (earlier, overlap) = if let Some(earlier) = earlier
            && earlier.inputs_key == inputs_key
            && !inputs.document.is_growing()
            && let Some(overlap) = Overlap::of(earlier.view, inputs.view)
        {
            (earlier, overlap)
        } else {
            return LaneSums::between(&edges, inputs_key, index, inputs);
        };
        let mut sums =
            LaneSums::between(&edges[overlap.fresh.start..=overlap.fresh.end], inputs_key, index, inputs);
        for (key, running) in &mut sums.running {
            *running = overlap.join(&earlier.running[key], running);
        }
        if sums.inputs_key.all_cpus {
            sums.busy_and_unknown = overlap.join(&earlier.busy_and_unknown, &sums.busy_and_unknown);
        }
        sums
    }

    /// Sums the columns between `edges`: from the index for the groups that it covers, and otherwise thread by thread.
    fn between(
        edges: &[Time],
        inputs_key: SumsKey,
        index: Option<&GroupIndex>,
        inputs: &CellInputs,
    ) -> LaneSums {
        let number_of = |key: &GroupKey| inputs.lanes.group_index(*key);
        let (indexed, others): (Vec<GroupKey>, Vec<GroupKey>) =
            inputs_key.groups.iter().partition(|key| index.is_some_and(|index| index.covers(number_of(key))));
        let numbers: Vec<Option<u32>> = indexed.iter().map(number_of).collect();
        let found = index.map(|index| index.running(inputs.timeline, &numbers, edges)).unwrap_or_default();
        let busy_and_unknown = if inputs_key.all_cpus {
            found.busy_and_unknown.unwrap_or_else(|| inputs.timeline.busy_and_unknown(edges))
        } else {
            Vec::new()
        };
        let running =
            indexed.into_iter().zip(found.groups).chain(sum_by_thread(&others, edges, inputs)).collect();
        LaneSums { inputs_key, view: inputs.view, running, busy_and_unknown }
    }

    pub fn is_empty(&self) -> bool {
        self.inputs_key.groups.is_empty() && !self.inputs_key.all_cpus
    }

    pub fn all_cpus(&self, inputs: &CellInputs) -> LaneCells {
        let sums = &self.busy_and_unknown;
        let busy: Vec<u64> = sums.iter().map(|&[busy, _]| busy).collect();
        let count = u64::from(inputs.timeline.cpu_count());
        let mut lane = bars(&busy, count, inputs);
        for (cell, &[_, unknown]) in lane.cells.iter_mut().zip(sums) {
            if unknown > 0 && *cell == BLANK {
                *cell = UNKNOWN;
            }
        }
        LaneCells { figure: share_of(total(&busy), inputs.view.span().nanos().saturating_mul(count)), ..lane }
    }

    pub fn group(&self, key: GroupKey, edges: &[Time], inputs: &CellInputs) -> LaneCells {
        let timeline = inputs.timeline;
        let groups = inputs.lanes.groups_in(key);
        let threads = groups.iter().map(|group| group.threads.len() as u64).sum::<u64>();
        let capacity =
            if timeline.cpu_count() > 0 { threads.min(timeline.cpu_count().into()) } else { threads };
        let mut lane = match self.running.get(&key) {
            _ if !timeline.shows_scheduling() => {
                let threads: Vec<ThreadIndex> =
                    groups.iter().flat_map(|group| &group.threads).copied().collect();
                samples::cells(&threads, edges, inputs).unwrap_or_default()
            }
            Some(running) => bars(running, capacity, inputs),
            None if inputs.document.is_growing() => LaneCells::of_words("summed once loaded"),
            None if self.inputs_key.has_index => {
                LaneCells::of_words("too many threads to sum; Space unfolds them")
            }
            None => LaneCells::of_words("summing…").provisional(),
        };
        add_exits(&mut lane, groups, inputs, |_| true);
        lane
    }
}

/// The lane of the threads that a brief group leaves out, which shows only their exits.
pub fn hidden_exits(key: GroupKey, inputs: &CellInputs) -> LaneCells {
    let listed: FxHashSet<ThreadIndex> =
        inputs.lanes.entries.iter().filter_map(|entry| entry.lane.owner()?.thread()).collect();
    let mut lane = LaneCells::default();
    add_exits(&mut lane, inputs.lanes.groups_in(key), inputs, |thread| !listed.contains(&thread));
    lane
}

fn total(nanos: &[u64]) -> u64 {
    nanos.iter().copied().capped_sum()
}

/// `capacity` is how many CPUs' worth of running fills a cell.
fn bars(running: &[u64], capacity: u64, inputs: &CellInputs) -> LaneCells {
    let full = inputs.view.scale.saturating_mul(capacity);
    let to_cell = |&nanos: &u64| if nanos == 0 { BLANK } else { cell(bar(nanos, full), theme::RUNNING) };
    LaneCells {
        cells: running.iter().map(to_cell).collect(),
        figure: share_of(total(running), inputs.view.span().nanos()),
        ..LaneCells::default()
    }
}

/// The running time in each column of each group, leaving out the groups with too many threads.
fn sum_by_thread(keys: &[GroupKey], edges: &[Time], inputs: &CellInputs) -> Vec<(GroupKey, Vec<u64>)> {
    let timeline = inputs.timeline;
    let span = Span::new(edges[0], edges[edges.len() - 1]);
    let limit = if timeline.is_complete { MAX_THREADS_SUMMED } else { MAX_THREADS_SUMMED_WHILE_LOADING };
    let with_lanes = |&key: &GroupKey| {
        let threads = inputs.lanes.groups_in(key).iter().flat_map(|group| &group.threads);
        let lanes: Vec<ThreadLane> = threads.take(limit + 1).map(|&thread| timeline.lane(thread)).collect();
        (lanes.len() <= limit).then_some((key, lanes))
    };
    let groups: Vec<(GroupKey, Vec<ThreadLane>)> = keys.iter().filter_map(with_lanes).collect();
    let sum = |(key, lanes): &(GroupKey, Vec<ThreadLane>)| {
        let mut sums = vec![0; edges.len() - 1];
        for lane in ThreadLane::prefetched(lanes, span).filter(|lane| lane.life().touches(span)) {
            lane.add_running(edges, &mut sums);
        }
        (*key, sums)
    };
    parallel::in_order(
        &groups.chunks(GROUPS_PER_JOB).collect::<Vec<_>>(),
        |groups, (): &mut ()| groups.iter().map(sum).collect::<Vec<_>>(),
        |sums| sums.flatten().collect(),
    )
}

/// Draws the exits of the groups' threads over `lane`. Several in one cell show as a digit, or as `+` from ten on.
fn add_exits(
    lane: &mut LaneCells,
    groups: &[Group],
    inputs: &CellInputs,
    is_counted: impl Fn(ThreadIndex) -> bool,
) {
    const MANY: usize = 10;
    let view = inputs.view;
    let mut counts = vec![0; inputs.view.columns];
    for group in groups {
        let mut exits = &group.exits[group.exits.partition_point(|&(time, _)| time < view.start)..];
        while let Some(column) = exits.first().and_then(|&(time, _)| view.column_of(time)) {
            let (within, later) =
                exits.split_at(exits.partition_point(|&(time, _)| time < view.time_at(column + 1)).max(1));
            counts[column] += within.iter().filter(|&&(_, thread)| is_counted(thread)).take(MANY).count();
            exits = later;
        }
    }
    lane.cells.resize(view.columns, BLANK);
    for (target, count) in lane.cells.iter_mut().zip(counts) {
        match count {
            0 => {}
            1 => *target = cell('×', theme::EXIT),
            _ => *target = cell(char::from_digit(count as u32, 10).unwrap_or('+'), theme::EXIT),
        }
    }
}
