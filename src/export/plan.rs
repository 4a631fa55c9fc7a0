//! Reads from a timeline what a cut's own events will not be able to say.

use runlane_analysis::blind_spots;
use runlane_model::timeline::{CpuLane, ThreadLane, Timeline};
use runlane_trace::base::error::Fallible;
use runlane_trace::event::{
    Cause, Coverage, CpuSlice, CutPlan, Ends, Interval, Mark, Occupant, PlannedProcess, PlannedThread,
    Sections, Span, State, Surroundings, ThreadFilter, ThreadIndex, Tid, Time, Waker, Watch,
};
use rustc_hash::FxHashMap;

use super::Export;
use super::surroundings::{self, Renumbering};

/// `reach` is the range that was asked for. `converts`: the cut is in another format than the source.
///
/// Also returns the intervals beyond the range that it carries, with the source's threads.
pub fn plan(
    export: &Export,
    reach: Span,
    recorded_marks: Vec<Mark>,
    converts: bool,
) -> Fallible<(CutPlan, Vec<(ThreadIndex, Span)>)> {
    let Export { trace, timeline, monitor, .. } = *export;
    // A range can hold marks and other events, and none of the scheduler's.
    let span = if reach.touches(timeline.span) { reach.clipped_to(timeline.span) } else { reach };
    let included: Vec<ThreadIndex> =
        timeline.thread_indices().filter(|&thread| timeline.lives_in(thread, span)).collect();
    // Perfetto cannot hold switches that are seen from one side, so then the plan holds all.
    let keeps_all =
        timeline.has_half_switches && converts || trace.cut().is_some_and(|plan| plan.switches.is_some());
    let (surroundings, renumbered) = surroundings::gather(timeline, span, &included);
    let outside = carried(&surroundings, &renumbered);
    let planner = Planner { span, keeps_all, renumbered };
    let mut processes = Vec::new();
    let mut origins = Vec::new();
    let mut process_numbers = FxHashMap::default();
    let plan_thread = |&index: &ThreadIndex| {
        let thread = timeline.thread(index);
        let lane = timeline.lane(index);
        let process = thread.process.map(|process| {
            *process_numbers.entry(process).or_insert_with(|| {
                let process = &timeline.processes[process as usize];
                processes.push(PlannedProcess { pid: process.pid, name: process.name.clone() });
                origins.push(process.origin.clone());
                processes.len() as u32 - 1
            })
        });
        PlannedThread {
            tid: thread.tid,
            first_tid: thread
                .former_tid
                .filter(|&(_, until)| until >= span.from)
                .map_or(thread.tid, |(tid, _)| tid),
            name: thread.name.clone(),
            process,
            started: thread.started,
            exited: thread.exited.filter(|&exit| exit <= span.to),
            unwatched: thread.watch == Watch::Neither,
            life: lane.life().clipped_to(span),
            ends: planner.thread_ends(lane),
        }
    };
    let threads: Vec<PlannedThread> = included.iter().map(plan_thread).collect();
    let switch_times: Option<Vec<Vec<Time>>> = (keeps_all && timeline.cpu_count() > 0)
        .then(|| timeline.cpus().map(|lane| lane.switch_times(span)).collect());
    let count_switches = || match &switch_times {
        Some(times) => times.iter().map(|times| times.len() as u64).sum(),
        None => included.iter().map(|&thread| timeline.lane(thread).totals(span).switches).sum(),
    };
    let losses = timeline.coverage.gaps.iter().filter_map(|gap| gap.as_loss());
    let plan = CutPlan {
        span,
        clock: timeline.clock,
        switches: keeps_all.then(count_switches),
        has_wake_ups: timeline.has_wake_ups,
        is_filtered: timeline.coverage.filter.is_some(),
        has_waking: trace.has_waking(monitor)?,
        unplaced_loss: trace.cut().map_or(trace.metadata().unplaced_loss, |plan| plan.unplaced_loss),
        losses: losses.filter(|loss| loss.span.touches(span)).collect(),
        swaps: timeline.swaps.iter().filter(|swap| span.contains(swap.time)).copied().collect(),
        recorded_marks,
        sections: Sections {
            coverage: Some(coverage_within(timeline, span, &threads)),
            reach: Some(reach).filter(|&reach| reach != span),
            switch_times,
            surroundings: Some(surroundings),
            processes: Some(origins),
            os: Some(timeline.os),
            compact_wait_reasons: trace.opened(monitor)?.index.compact_wait_reasons,
            top_frequency: None,
            has_unread_events: blind_spots::has_unread_events(timeline, reach).then_some(true),
            later: trace.cut().map(|plan| plan.sections.later.clone()).unwrap_or_default(),
        },
        processes,
        threads,
        cpus: timeline.cpus().map(|lane| planner.cpu_ends(lane)).collect(),
    };
    Ok((plan, outside))
}

fn carried(surroundings: &Surroundings, renumbered: &Renumbering) -> Vec<(ThreadIndex, Span)> {
    let mut all = Vec::new();
    for (&thread, number) in renumbered {
        let intervals = surroundings
            .lanes
            .get(number)
            .into_iter()
            .flat_map(|beyond| beyond.before.iter().chain(&beyond.after));
        let off_cpu =
            intervals.filter(|interval| matches!(interval.state, State::Waiting(_) | State::Ready { .. }));
        all.extend(off_cpu.map(|interval| (thread, interval.span)));
    }
    all
}

fn coverage_within(timeline: &Timeline, span: Span, threads: &[PlannedThread]) -> Coverage {
    let whole = &timeline.coverage;
    let watched = threads.iter().filter(|thread| !thread.unwatched).map(|thread| thread.first_tid);
    let idle = (whole.watch(Tid::IDLE) != Watch::Neither).then_some(Tid::IDLE);
    let tids = threads.iter().map(|thread| thread.tid);
    Coverage {
        gaps: whole
            .gaps
            .iter()
            .filter(|gap| gap.as_loss().is_none() && gap.span.touches(span))
            .copied()
            .collect(),
        filter: whole
            .filter
            .as_ref()
            .map(|filter| ThreadFilter { watch: filter.watch, tids: watched.chain(idle).collect() }),
        lacking_wake_ups: tids.filter(|tid| whole.lacking_wake_ups.contains(tid)).collect(),
        // One outside the span can still lie in a delay that reaches into it.
        suspensions: whole.suspensions.clone(),
        ..*whole
    }
}

struct Planner {
    span: Span,
    keeps_all: bool,
    renumbered: Renumbering,
}

impl Planner {
    fn clip(&self, Interval { span, mut state }: Interval) -> Interval {
        match &mut state {
            State::Running { migrated, .. } => *migrated &= span.from >= self.span.from,
            State::Ready { cause, settled } => {
                *settled &= span.to <= self.span.to;
                if let Cause::Woken(wake) = cause
                    && let Some(waker) = wake.waker.thread()
                {
                    wake.waker = self
                        .renumbered
                        .get(&waker)
                        .map_or(Waker::Unknown, |&number| wake.waker.with_thread(|_| number));
                }
            }
            State::Waiting(_) | State::Unknown => {}
        }
        Interval { span: span.clipped_to(self.span), state }
    }

    /// A run that starts inside the span frees what follows from the past. The last run may end, or be
    /// disproved, after the span, so the tail starts at the one before.
    fn thread_ends(&self, lane: ThreadLane) -> Ends<State> {
        let is_anchor = |interval: &Interval| {
            interval.state.is_running() && interval.span.from > self.span.from && interval.span.nanos() > 0
        };
        let head_end = lane.intervals_in(self.span).find(is_anchor).map(|run| run.span.to);
        let backwards =
            lane.intervals_back_from(self.span.to).take_while(|interval| interval.span.from > self.span.from);
        let tail_start = backwards.filter(is_anchor).nth(1).map(|run| run.span.from);
        let all = || lane.intervals_in(self.span).map(|interval| self.clip(interval));
        match head_end
            .zip(tail_start)
            .filter(|(head_end, tail_start)| head_end < tail_start && !self.keeps_all)
        {
            None => Ends { head: all().collect(), tail: Vec::new() },
            Some((head_end, tail_start)) => {
                let tail = lane
                    .intervals_in(Span::new(tail_start, self.span.to))
                    .skip_while(|interval| interval.span.nanos() == 0);
                Ends {
                    head: all().take_while(|interval| interval.span.from < head_end).collect(),
                    tail: tail.map(|interval| self.clip(interval)).collect(),
                }
            }
        }
    }

    fn cpu_ends(&self, lane: CpuLane) -> Ends<Occupant> {
        let clip = |cpu_slice: CpuSlice| {
            let state = match cpu_slice.state {
                Occupant::Thread(thread) => {
                    self.renumbered.get(&thread).map_or(Occupant::Unknown, |&thread| Occupant::Thread(thread))
                }
                other => other,
            };
            CpuSlice { span: cpu_slice.span.clipped_to(self.span), state }
        };
        let within =
            lane.cpu_slices_from(self.span.from).take_while(|cpu_slice| cpu_slice.span.from < self.span.to);
        let head: Vec<CpuSlice> =
            within.take(if self.keeps_all { usize::MAX } else { 2 }).map(clip).collect();
        let head_end = head.last().map_or(self.span.to, |cpu_slice| cpu_slice.span.to);
        let last = lane
            .cpu_slices_before(self.span.to)
            .next()
            .filter(|cpu_slice| cpu_slice.span.from >= head_end && head_end < self.span.to);
        Ends { head, tail: last.map(clip).into_iter().collect() }
    }
}
