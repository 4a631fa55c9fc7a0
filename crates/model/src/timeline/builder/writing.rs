//! Appends confirmed intervals to lanes. On the way, the intervals of threads that were not recorded become unknown,
//! suspensions are taken out, and what a cut's plan already gives is dropped.
//!
//! A *suspension* is a span in which the machine slept. A *cut* is a range of a trace that was saved as a file of its
//! own. Its *plan* stores what its events alone cannot give, including the first intervals (the *head*) and the last
//! (the *tail*) of every lane.

use runlane_trace::event::{Occupant, RecordedSwitches, Span, State, ThreadIndex, Time};

use super::{Builder, cut};
use crate::timeline::model::Timeline;

impl Builder<'_> {
    /// Extends a thread's lane with the interval that follows it.
    #[inline(always)]
    pub(super) fn push(&mut self, timeline: &mut Timeline, thread: ThreadIndex, state: State, span: Span) {
        if self.live[thread.at()].recorded_switches == RecordedSwitches::Neither {
            self.push_unknown(timeline, thread, span);
        } else if span.from < self.fast_path_from {
            self.push_around_suspensions(timeline, thread, state, span);
        } else {
            append(timeline, thread, state, span.to);
        }
    }

    #[cold]
    #[inline(never)]
    pub(super) fn push_unknown(&self, timeline: &mut Timeline, thread: ThreadIndex, span: Span) {
        self.push_part(timeline, thread, State::Unknown, span);
    }

    /// Writes an interval with unknown time in place of each suspension. A wait is not split: it goes on while the
    /// machine sleeps, but nothing runs then or is kept from running.
    #[inline(never)]
    fn push_around_suspensions(
        &self,
        timeline: &mut Timeline,
        thread: ThreadIndex,
        mut state: State,
        span: Span,
    ) {
        let suspensions: Vec<Span> = match state {
            State::Waiting(_) | State::Unknown => Vec::new(),
            State::Running { .. } | State::Ready { .. } => timeline.coverage.suspensions_in(span).collect(),
        };
        let mut from = span.from;
        for suspension in suspensions {
            self.push_part(timeline, thread, state, Span::new(from, suspension.from));
            self.push_part(timeline, thread, State::Unknown, suspension);
            from = suspension.to;
            if let State::Running { migrated, .. } = &mut state {
                *migrated = false;
            }
        }
        self.push_part(timeline, thread, state, Span::new(from, span.to));
    }

    /// Appends an interval, or in a cut the part of it between the lane's planned head and tail.
    fn push_part(&self, timeline: &mut Timeline, thread: ThreadIndex, state: State, span: Span) {
        match self.setup.cut {
            Some(plan) => cut::push_between_ends(timeline, plan, thread, state, span),
            None => append(timeline, thread, state, span.to),
        }
    }

    /// Whether the recording has every switch in which `occupant` enters a CPU, leaves one, both or neither.
    #[inline]
    pub(super) fn watch_of(&self, occupant: Occupant) -> RecordedSwitches {
        match occupant {
            Occupant::Thread(thread) => self.live[thread.at()].recorded_switches,
            Occupant::Idle | Occupant::Unnamed | Occupant::Unknown => self.idle_recorded_switches,
        }
    }

    /// Extends a CPU's lane to `until`. `is_switch` says that the lane is to count a switch at `until`.
    #[inline(always)]
    pub(super) fn push_cpu_slice(
        &self,
        timeline: &mut Timeline,
        cpu: usize,
        occupant: Occupant,
        until: Time,
        is_switch: bool,
    ) {
        let occupant =
            if self.watch_of(occupant) == RecordedSwitches::Neither { Occupant::Unknown } else { occupant };
        if timeline.cpus[cpu].end < self.fast_path_from {
            self.push_cpu_slice_in_parts(timeline, cpu, occupant, until, is_switch);
        } else {
            timeline.cpus[cpu].push(&mut timeline.arena, occupant, until, is_switch);
        }
    }

    /// The slow path of [`Self::push_cpu_slice`]. It splits the slice around suspensions, and stops at a cut's planned
    /// tail.
    #[inline(never)]
    fn push_cpu_slice_in_parts(
        &self,
        timeline: &mut Timeline,
        cpu: usize,
        occupant: Occupant,
        until: Time,
        is_switch: bool,
    ) {
        let Timeline { cpus, arena, coverage, .. } = timeline;
        let tail = self.setup.cut.and_then(|plan| plan.cpus.get(cpu)?.tail.first());
        let end = tail.map_or(until, |tail| until.min(tail.span.from));
        // If the plan lists the switch times, they were counted when the cut began.
        let is_switch = is_switch && self.setup.cut.is_none_or(|plan| plan.sections.switch_times.is_none());
        let store = &mut cpus[cpu];
        let is_switch_at_suspension = false;
        for suspension in coverage.suspensions_in(Span::new(store.end, end)) {
            store.push(arena, occupant, suspension.from, is_switch_at_suspension);
            store.push(arena, Occupant::Unknown, suspension.to, is_switch_at_suspension);
        }
        store.push(arena, occupant, end, is_switch && end == until);
        if is_switch && end != until {
            store.add_switch(until);
        }
    }
}

/// Extends a thread's lane to `until`, and adds running and ready time to the load curve.
#[inline(always)]
pub(super) fn append(timeline: &mut Timeline, thread: ThreadIndex, state: State, until: Time) {
    let lane = &mut timeline.lanes[thread.at()];
    let span = lane.push(&mut timeline.arena, state, until);
    if let State::Running { .. } | State::Ready { .. } = state {
        let is_ready = !state.is_running();
        timeline.load.add(span, is_ready);
    }
}
