//! Builds a cut's *plan*: the facts from the source's timeline that the cut's own events cannot give, such as names,
//! coverage, and the states at the edges of the range.
//!
//! A *cut* is a time range of a *source* trace, exported as a trace of its own. A *lane* is the intervals of one thread
//! or CPU, and its *head* and *tail* are the intervals at the start and the end of the range. The *surroundings* are
//! the intervals just outside the range. *Coverage* is which CPUs, threads and times were recorded. A thread is
//! *unwatched* if the recording has only some of its switches.

use runlane_analysis::blind_spots;
use runlane_model::timeline::{CpuLane, ThreadLane, Timeline};
use runlane_trace::base::error::Fallible;
use runlane_trace::event::{
    Coverage, CpuSlice, CutPlan, Interval, LaneEnds, Mark, Occupant, PlanSections, PlannedProcess,
    PlannedThread, ReadyCause, RecordedSwitches, Span, State, Surroundings, ThreadFilter, ThreadIndex, Tid,
    Time, Waker,
};
use rustc_hash::FxHashMap;

use super::Export;
use super::surroundings::{self, Renumbering};

/// Plans a cut of `reach`, the range that was asked for. `is_conversion` means that the cut's format differs from
/// the source's.
///
/// Also returns the off-CPU intervals outside the range that the plan includes, by the source's thread indices.
pub fn build(
    export: &Export,
    reach: Span,
    recorded_marks: Vec<Mark>,
    is_conversion: bool,
) -> Fallible<(CutPlan, Vec<(ThreadIndex, Span)>)> {
    let Export { trace, timeline, monitor, .. } = *export;
    // A range may hold only marks or other events, and lie wholly outside the scheduler's events.
    let span = if reach.touches(timeline.span) { reach.clipped_to(timeline.span) } else { reach };
    let included: Vec<ThreadIndex> =
        timeline.thread_indices().filter(|&thread| timeline.lives_in(thread, span)).collect();
    // Perfetto cannot hold a switch of which only one side was recorded. Then the plan stores every interval, not
    // only those at the edges, and so does any cut of such a cut.
    // Only a plan that stores every interval has a count of switches.
    let source_stores_all_intervals = trace.cut().is_some_and(|plan| plan.switches.is_some());
    let stores_all_intervals = (timeline.has_half_switches && is_conversion) || source_stores_all_intervals;
    let (surroundings, renumbered) = surroundings::gather(timeline, span, &included);
    let outside = off_cpu_spans(&surroundings, &renumbered);
    let clipper = EdgeClipper { span, stores_all_intervals, renumbered };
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
        let first_tid = match thread.former_tid {
            Some((former_tid, until)) if until >= span.from => former_tid,
            _ => thread.tid,
        };
        PlannedThread {
            tid: thread.tid,
            first_tid,
            name: thread.name.clone(),
            process,
            started: thread.started,
            exited: thread.exited.filter(|&exit| exit <= span.to),
            unwatched: thread.recorded_switches == RecordedSwitches::Neither,
            life: lane.life().clipped_to(span),
            ends: clipper.thread_ends(lane),
        }
    };
    let threads: Vec<PlannedThread> = included.iter().map(plan_thread).collect();
    let switch_times: Option<Vec<Vec<Time>>> = if stores_all_intervals && timeline.cpu_count() > 0 {
        Some(timeline.cpus().map(|lane| lane.switch_times(span)).collect())
    } else {
        None
    };
    let count_switches = || match &switch_times {
        Some(times) => times.iter().map(|times| times.len() as u64).sum(),
        None => included.iter().map(|&thread| timeline.lane(thread).totals(span).switches).sum(),
    };
    let losses = timeline.coverage.gaps.iter().filter_map(|gap| gap.as_loss());
    let plan = CutPlan {
        span,
        clock: timeline.clock,
        switches: if stores_all_intervals { Some(count_switches()) } else { None },
        has_wake_ups: timeline.has_wake_ups,
        is_filtered: timeline.coverage.filter.is_some(),
        has_waking: trace.has_waking(monitor)?,
        // Lost events whose time the file does not give.
        unplaced_loss: trace.cut().map_or(trace.metadata().unplaced_loss, |plan| plan.unplaced_loss),
        losses: losses.filter(|loss| loss.span.touches(span)).collect(),
        // The execs in which two threads exchanged tids.
        swaps: timeline.swaps.iter().filter(|swap| span.contains(swap.time)).copied().collect(),
        recorded_marks,
        sections: PlanSections {
            coverage: Some(coverage_within(timeline, span, &threads)),
            reach: if reach == span { None } else { Some(reach) },
            switch_times,
            surroundings: Some(surroundings),
            processes: Some(origins),
            os: Some(timeline.os),
            compact_wait_reasons: trace.opened(monitor)?.index.compact_wait_reasons,
            // The caller fills this in.
            top_frequency: None,
            has_unread_events: if blind_spots::has_unread_events(timeline, reach) {
                Some(true)
            } else {
                None
            },
            has_sampled_states: timeline.has_sampled_states.then_some(true),
            // If the source is itself a cut, keep the sections of its plan that this release does not know.
            later: trace.cut().map(|plan| plan.sections.later.clone()).unwrap_or_default(),
        },
        processes,
        threads,
        cpus: timeline.cpus().map(|lane| clipper.cpu_ends(lane)).collect(),
    };
    Ok((plan, outside))
}

/// The waits and ready intervals in `surroundings`, by the source's thread indices. The cut needs their stacks.
fn off_cpu_spans(surroundings: &Surroundings, renumbered: &Renumbering) -> Vec<(ThreadIndex, Span)> {
    let mut spans = Vec::new();
    for (&thread, index_in_cut) in renumbered {
        let Some(outside) = surroundings.lanes.get(index_in_cut) else { continue };
        for interval in outside.before.iter().chain(&outside.after) {
            if matches!(interval.state, State::Waiting(_) | State::Ready { .. }) {
                spans.push((thread, interval.span));
            }
        }
    }
    spans
}

/// The source's coverage, narrowed to `span` and `threads`. Lost events are left out, since the plan lists those
/// separately.
fn coverage_within(timeline: &Timeline, span: Span, threads: &[PlannedThread]) -> Coverage {
    let source = &timeline.coverage;
    let watched = threads.iter().filter(|thread| !thread.unwatched).map(|thread| thread.first_tid);
    let is_idle_watched = source.recorded_switches(Tid::IDLE) != RecordedSwitches::Neither;
    let idle = if is_idle_watched { Some(Tid::IDLE) } else { None };
    let tids = threads.iter().map(|thread| thread.tid);
    Coverage {
        gaps: source
            .gaps
            .iter()
            .filter(|gap| gap.as_loss().is_none() && gap.span.touches(span))
            .copied()
            .collect(),
        filter: source.filter.as_ref().map(|filter| ThreadFilter {
            recorded_switches: filter.recorded_switches,
            tids: watched.chain(idle).collect(),
        }),
        lacking_wake_ups: tids.filter(|tid| source.lacking_wake_ups.contains(tid)).collect(),
        // A suspension outside the span can still lie within a delay that reaches into the span.
        suspensions: source.suspensions.clone(),
        ..*source
    }
}

/// Extracts the intervals at the two ends of a lane, whose states depend on events outside the cut.
struct EdgeClipper {
    span: Span,
    /// Put each whole lane into `LaneEnds::head`, not only its ends.
    stores_all_intervals: bool,
    renumbered: Renumbering,
}

impl EdgeClipper {
    /// Clips an interval to the span, drops what is known only from outside the span, and renumbers the waker.
    fn clip(&self, Interval { span, mut state }: Interval) -> Interval {
        match &mut state {
            State::Running { migrated, .. } => *migrated &= span.from >= self.span.from,
            State::Ready { cause, settled } => {
                // `settled` means that the thread was seen to run afterwards, which must happen within the span.
                *settled &= span.to <= self.span.to;
                if let ReadyCause::Woken(wake) = cause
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

    /// The head ends with the first run that starts inside the span, since later states do not depend on earlier
    /// events. The tail starts at the last run but one, since the last run may end, or be disproved, after the span. If
    /// the two would meet, the head holds every interval.
    fn thread_ends(&self, lane: ThreadLane) -> LaneEnds<State> {
        let is_inner_run = |interval: &Interval| {
            interval.state.is_running() && interval.span.from > self.span.from && interval.span.nanos() > 0
        };
        let head_end = lane.intervals_in(self.span).find(is_inner_run).map(|run| run.span.to);
        let backwards =
            lane.intervals_back_from(self.span.to).take_while(|interval| interval.span.from > self.span.from);
        let tail_start = backwards.filter(is_inner_run).nth(1).map(|run| run.span.from);
        let clipped = lane.intervals_in(self.span).map(|interval| self.clip(interval));
        match (head_end, tail_start) {
            (Some(head_end), Some(tail_start)) if head_end < tail_start && !self.stores_all_intervals => {
                let tail = lane
                    .intervals_in(Span::new(tail_start, self.span.to))
                    .skip_while(|interval| interval.span.nanos() == 0);
                LaneEnds {
                    head: clipped.take_while(|interval| interval.span.from < head_end).collect(),
                    tail: tail.map(|interval| self.clip(interval)).collect(),
                }
            }
            _ => LaneEnds { head: clipped.collect(), tail: Vec::new() },
        }
    }

    /// The head is the CPU's first two slices in the span, and the tail is its last one.
    fn cpu_ends(&self, lane: CpuLane) -> LaneEnds<Occupant> {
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
        let head: Vec<CpuSlice> = if self.stores_all_intervals {
            within.map(clip).collect()
        } else {
            within.take(2).map(clip).collect()
        };
        let head_end = head.last().map_or(self.span.to, |cpu_slice| cpu_slice.span.to);
        let is_after_head = |cpu_slice: &CpuSlice| cpu_slice.span.from >= head_end && head_end < self.span.to;
        let last = lane.cpu_slices_before(self.span.to).next().filter(is_after_head);
        LaneEnds { head, tail: last.map(clip).into_iter().collect() }
    }
}
