//! Loading a cut. Its plan gives every thread and both ends of every lane; its events fill the middles.

use runlane_trace::base::secrets::Text;
use runlane_trace::event::{
    ContextSwitch, Coverage, CutPlan, Interval, Occupant, Outsider, Sides, Span, State, ThreadFilter,
    ThreadIndex, ThreadState, Time, Watch,
};

use super::writing::append;
use super::{Builder, Phase, Setup};
use crate::timeline::model::{Process, Thread, Timeline};

impl<'a> Setup<'a> {
    /// `stated` is what the cut's own format says of it. That serves for a plan from the first release.
    pub fn for_cut(plan: &'a CutPlan, stated: &Coverage) -> Setup<'a> {
        let is_recent = plan.sections.coverage.is_some();
        let coverage = plan.sections.coverage.clone().unwrap_or_else(|| {
            let watched =
                plan.threads.iter().filter(|thread| !thread.unwatched).map(|thread| thread.first_tid);
            Coverage {
                filter: plan
                    .is_filtered
                    .then(|| ThreadFilter { watch: Watch::Both, tids: watched.collect() }),
                lacks_wait_reasons: stated.lacks_wait_reasons,
                has_missing_switches: true,
                ..Coverage::default()
            }
        });
        Setup {
            cpus: plan.cpus.len() as u32,
            zero: None,
            wall_offset: None,
            coverage,
            has_wake_ups: plan.has_wake_ups,
            has_waking: plan.has_waking && is_recent,
            knows_queues: is_recent,
            cut: Some(plan),
        }
    }
}

impl Builder<'_> {
    /// The plan gives each CPU's occupant after the switches at the very start, so they are only counted.
    #[cold]
    pub(super) fn pass_over_at_cut_start(&mut self, timeline: &mut Timeline, switch: &ContextSwitch) -> bool {
        let Some(cpu) = switch.cpu.map(|cpu| cpu as usize).filter(|&cpu| cpu < self.cpus.len()) else {
            return false;
        };
        timeline.has_half_switches |= switch.sides == Sides::In;
        self.push_cpu_slice(timeline, cpu, Occupant::Unknown, self.now, switch.sides.is_counted());
        let dying = switch.outgoing.filter(|_| switch.outgoing_state == ThreadState::Dead);
        if let Some(thread) = dying.and_then(|tid| self.holder_of(tid)) {
            self.abandon(timeline, thread, self.now);
        }
        true
    }

    pub(super) fn begin_cut(&mut self, timeline: &mut Timeline, plan: &CutPlan) {
        self.begin(timeline, plan.span.from);
        timeline.span = plan.span;
        timeline.clock = plan.clock;
        let watch = self.setup.coverage.filter.as_ref().map_or(Watch::Both, |filter| filter.watch);
        timeline.is_cut = true;
        timeline.surroundings = plan.sections.surroundings.clone();
        timeline.outsiders =
            timeline.surroundings.iter().flat_map(|own| &own.outsiders).map(outsider).collect();
        timeline.processes =
            plan.processes.iter().map(|process| Process::new(process.pid, process.name.clone())).collect();
        for (process, origin) in timeline.processes.iter_mut().zip(plan.sections.processes.iter().flatten()) {
            process.origin = origin.clone();
            process.origin.command_line.iter_mut().for_each(|line| Text::CommandLine.mask(line));
        }
        for planned in &plan.threads {
            let known = Thread {
                tid: planned.tid,
                // If the exec is within the cut, its event gives the time.
                former_tid: (planned.first_tid != planned.tid).then_some((planned.first_tid, Time::MAX)),
                name: planned.name.clone(),
                process: planned.process,
                started: planned.started,
                exited: planned.exited,
                watch: if planned.unwatched { Watch::Neither } else { watch },
            };
            let thread = self.add_thread(timeline, known, planned.life.from);
            self.live[thread.at()].tid = planned.first_tid;
            if planned.life.from == plan.span.from && self.holder_of(planned.first_tid).is_none() {
                self.by_tid.insert(planned.first_tid.0, thread.0);
            } else {
                self.planned.entry(planned.first_tid).or_default().push_back(thread);
            }
            timeline
                .exits
                .extend(planned.exited.filter(|&exit| plan.span.contains(exit)).map(|exit| (exit, thread)));
        }
        timeline.exits.sort();
        for (thread, planned) in timeline.thread_indices().zip(&plan.threads) {
            append_planned(timeline, thread, &planned.ends.head);
        }
        for (cpu, ends) in plan.cpus.iter().enumerate() {
            let times = plan.sections.switch_times.as_ref().and_then(|times| times.get(cpu));
            let mut times = times.into_iter().flatten().copied().peekable();
            for cpu_slice in &ends.head {
                // In order of time, so that neither has to make room among the other.
                while let Some(time) = times.next_if(|&time| time < cpu_slice.span.to) {
                    timeline.cpus[cpu].add_switch(time);
                }
                timeline.cpus[cpu].push(&mut timeline.arena, cpu_slice.state, cpu_slice.span.to, false);
            }
            times.for_each(|time| timeline.cpus[cpu].add_switch(time));
            self.cpus[cpu].occupant =
                ends.head.first().map_or(Occupant::Unknown, |cpu_slice| cpu_slice.state);
            if let Occupant::Thread(thread) = self.cpus[cpu].occupant {
                self.lose_track_of(thread);
                self.live[thread.at()].phase = Phase::Running { cpu: Some(cpu as u32), priority: None };
            }
        }
    }
}

fn outsider(Outsider { tid, name, pid, process_name }: &Outsider) -> (Thread, Option<Process>) {
    let thread = Thread {
        tid: *tid,
        former_tid: None,
        name: name.clone(),
        process: None,
        started: None,
        exited: None,
        watch: Watch::Both,
    };
    (thread, pid.map(|pid| Process::new(pid, process_name.clone())))
}

fn append_planned(timeline: &mut Timeline, thread: ThreadIndex, intervals: &[Interval]) {
    for interval in intervals {
        append(timeline, thread, State::Unknown, interval.span.from);
        append(timeline, thread, interval.state, interval.span.to);
        if let Some(wake) = interval.state.wake()
            && let Some(last_woke) =
                wake.waker.thread().and_then(|waker| timeline.last_woke.get_mut(waker.at()))
        {
            *last_woke = wake.time.max(*last_woke);
        }
    }
}

/// Writes an interval that the events gave, as far as it lies between the planned ends of its lane.
pub(super) fn push_between_ends(
    timeline: &mut Timeline,
    plan: &CutPlan,
    thread: ThreadIndex,
    state: State,
    span: Span,
) {
    let Some(ends) = plan.threads.get(thread.at()).map(|planned| &planned.ends) else {
        return append(timeline, thread, state, span.to);
    };
    let (Some(head), Some(tail)) = (ends.head.last(), ends.tail.first()) else { return };
    let middle = Span::new(head.span.to, tail.span.from);
    let part = span.clipped_to(middle);
    if part.nanos() > 0 || part == span {
        append(timeline, thread, State::Unknown, part.from);
        append(timeline, thread, state, part.to);
    }
}

pub(super) fn append_tails(timeline: &mut Timeline, plan: &CutPlan) {
    for (thread, planned) in timeline.thread_indices().zip(&plan.threads) {
        append_planned(timeline, thread, &planned.ends.tail);
    }
    for (cpu, ends) in timeline.cpus.iter_mut().zip(&plan.cpus) {
        ends.tail
            .iter()
            .for_each(|cpu_slice| cpu.push(&mut timeline.arena, cpu_slice.state, cpu_slice.span.to, false));
    }
    timeline.switches = plan.switches.unwrap_or(timeline.switches);
    timeline.has_wake_ups = plan.has_wake_ups;
}
