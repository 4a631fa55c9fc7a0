//! Loads a *cut*: a range of a trace that was saved as a file of its own.
//!
//! The states at a cut's edges depend on events outside it, so the cut stores a *plan*. The plan lists every thread,
//! and gives the first intervals (the *head*) and the last (the *tail*) of every lane. The events fill in the middles.
//! A *lane* is the intervals of one thread or CPU. An *unwatched* thread is one that the recorder's filter left out.

use runlane_trace::base::secrets::TextKind;
use runlane_trace::event::{
    ContextSwitch, Coverage, CutPlan, Interval, Occupant, Outsider, RecordedSwitches, Sides, Span, State,
    ThreadFilter, ThreadIndex, ThreadState, Time,
};

use super::writing::append;
use super::{Builder, Setup, ThreadPhase};
use crate::timeline::model::{Process, Thread, Timeline};

impl<'a> Setup<'a> {
    /// The setup for a cut. `stated` is the coverage that the cut's file format gives. It is needed only for a plan in
    /// stored format version 1, which has no coverage.
    pub fn for_cut(plan: &'a CutPlan, stated: &Coverage) -> Setup<'a> {
        let is_after_version_1 = plan.sections.coverage.is_some();
        let coverage = plan.sections.coverage.clone().unwrap_or_else(|| {
            let watched =
                plan.threads.iter().filter(|thread| !thread.unwatched).map(|thread| thread.first_tid);
            Coverage {
                filter: plan.is_filtered.then(|| ThreadFilter {
                    recorded_switches: RecordedSwitches::Both,
                    tids: watched.collect(),
                }),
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
            has_waking: plan.has_waking && is_after_version_1,
            trusts_target_cpus: is_after_version_1,
            cut: Some(plan),
        }
    }
}

impl Builder<'_> {
    /// Counts a switch at the very start of a cut without applying it, since the plan gives each CPU's occupant after
    /// such switches. Returns false if the switch is on no known CPU, and so must be applied as usual.
    #[cold]
    pub(super) fn skip_at_cut_start(&mut self, timeline: &mut Timeline, switch: &ContextSwitch) -> bool {
        let Some(cpu) = switch.cpu.map(|cpu| cpu as usize).filter(|&cpu| cpu < self.cpus.len()) else {
            return false;
        };
        timeline.has_half_switches |= switch.sides == Sides::In;
        self.push_cpu_slice(timeline, cpu, Occupant::Unknown, self.now, switch.sides.is_counted());
        if switch.outgoing_state == ThreadState::Dead
            && let Some(thread) = switch.outgoing.and_then(|tid| self.thread_with_tid(tid))
        {
            self.end_lane_as_unknown(timeline, thread, self.now);
        }
        true
    }

    /// Fills the timeline with the plan's processes and threads, and the head of every lane.
    pub(super) fn begin_cut(&mut self, timeline: &mut Timeline, plan: &CutPlan) {
        self.begin(timeline, plan.span.from);
        timeline.span = plan.span;
        timeline.clock = plan.clock;
        timeline.is_cut = true;
        timeline.surroundings = plan.sections.surroundings.clone();
        timeline.outsiders = timeline
            .surroundings
            .iter()
            .flat_map(|surroundings| &surroundings.outsiders)
            .map(outsider)
            .collect();
        timeline.processes =
            plan.processes.iter().map(|process| Process::new(process.pid, process.name.clone())).collect();
        for (process, origin) in timeline.processes.iter_mut().zip(plan.sections.processes.iter().flatten()) {
            process.origin = origin.clone();
            if let Some(line) = &mut process.origin.command_line {
                TextKind::CommandLine.mask(line);
            }
        }
        self.add_planned_threads(timeline, plan);
        self.add_cpu_heads(timeline, plan);
    }

    fn add_planned_threads(&mut self, timeline: &mut Timeline, plan: &CutPlan) {
        let recorded_switches = self
            .setup
            .coverage
            .filter
            .as_ref()
            .map_or(RecordedSwitches::Both, |filter| filter.recorded_switches);
        for planned in &plan.threads {
            let details = Thread {
                tid: planned.tid,
                // An exec changed the thread's tid. `Time::MAX` stands in for the time of the exec, and is replaced
                // if the cut has the exec's event.
                former_tid: (planned.first_tid != planned.tid).then_some((planned.first_tid, Time::MAX)),
                name: planned.name.clone(),
                process: planned.process,
                started: planned.started,
                exited: planned.exited,
                recorded_switches: if planned.unwatched {
                    RecordedSwitches::Neither
                } else {
                    recorded_switches
                },
            };
            let thread = self.add_thread(timeline, details, planned.life.from);
            self.live[thread.at()].tid = planned.first_tid;
            if planned.life.from == plan.span.from && self.thread_with_tid(planned.first_tid).is_none() {
                self.by_tid.insert(planned.first_tid.0, thread.0);
            } else {
                self.planned.entry(planned.first_tid).or_default().push_back(thread);
            }
            if let Some(exit) = planned.exited
                && plan.span.contains(exit)
            {
                timeline.exits.push((exit, thread));
            }
        }
        timeline.exits.sort();
        for (thread, planned) in timeline.thread_indices().zip(&plan.threads) {
            append_planned(timeline, thread, &planned.ends.head);
        }
    }

    /// Writes the head of each CPU's lane and any switch times that the plan has, and notes who runs at the start.
    fn add_cpu_heads(&mut self, timeline: &mut Timeline, plan: &CutPlan) {
        for (cpu, ends) in plan.cpus.iter().enumerate() {
            let times = plan.sections.switch_times.as_ref().and_then(|times| times.get(cpu));
            let mut times = times.into_iter().flatten().copied().peekable();
            let ends_with_switch = false;
            for cpu_slice in &ends.head {
                // Switches and CPU slices are added in time order, which keeps `add_switch` cheap.
                while let Some(time) = times.next_if(|&time| time < cpu_slice.span.to) {
                    timeline.cpus[cpu].add_switch(time);
                }
                let until = cpu_slice.span.to;
                timeline.cpus[cpu].push(&mut timeline.arena, cpu_slice.state, until, ends_with_switch);
            }
            for time in times {
                timeline.cpus[cpu].add_switch(time);
            }
            self.cpus[cpu].occupant =
                ends.head.first().map_or(Occupant::Unknown, |cpu_slice| cpu_slice.state);
            if let Occupant::Thread(thread) = self.cpus[cpu].occupant {
                self.lose_track_of(thread);
                self.live[thread.at()].phase = ThreadPhase::Running { cpu: Some(cpu as u32), priority: None };
            }
        }
    }
}

/// The thread and the process for a thread that the cut names, but that does not live in its range.
fn outsider(Outsider { tid, name, pid, process_name }: &Outsider) -> (Thread, Option<Process>) {
    let thread = Thread {
        tid: *tid,
        former_tid: None,
        name: name.clone(),
        process: None,
        started: None,
        exited: None,
        recorded_switches: RecordedSwitches::Both,
    };
    (thread, pid.map(|pid| Process::new(pid, process_name.clone())))
}

/// Appends a head or a tail to a thread's lane. Any time before or between its intervals is unknown.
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
        append(timeline, thread, state, span.to);
        return;
    };
    let (Some(head), Some(tail)) = (ends.head.last(), ends.tail.first()) else { return };
    let middle = Span::new(head.span.to, tail.span.from);
    let part = span.clipped_to(middle);
    if part.nanos() > 0 || part == span {
        append(timeline, thread, State::Unknown, part.from);
        append(timeline, thread, state, part.to);
    }
}

/// Ends every lane with its planned tail, and takes the plan's word on the switch count and on wake-ups.
pub(super) fn append_tails(timeline: &mut Timeline, plan: &CutPlan) {
    for (thread, planned) in timeline.thread_indices().zip(&plan.threads) {
        append_planned(timeline, thread, &planned.ends.tail);
    }
    let ends_with_switch = false;
    for (cpu, ends) in timeline.cpus.iter_mut().zip(&plan.cpus) {
        for cpu_slice in &ends.tail {
            cpu.push(&mut timeline.arena, cpu_slice.state, cpu_slice.span.to, ends_with_switch);
        }
    }
    timeline.switches = plan.switches.unwrap_or(timeline.switches);
    timeline.has_wake_ups = plan.has_wake_ups;
}
