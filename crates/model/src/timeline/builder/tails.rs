//! Writes the last interval of each thread's and CPU's lane, which no event ends. The last known state is kept for as
//! long as the recording would have shown a change, and any time after that is unknown.
//!
//! A *gap* is a span in which a CPU's events were not recorded. A ready interval is *settled* if the run that ends it
//! was seen.

use runlane_trace::event::{Occupant, ReadyCause, Span, State, ThreadIndex, Time};

use super::{Builder, ThreadPhase};
use crate::timeline::model::Timeline;

impl Builder<'_> {
    /// Extends a CPU's lane to the end of the trace.
    pub(super) fn end_last_cpu_slice(&mut self, timeline: &mut Timeline, cpu_number: usize) {
        let cpu = self.cpus[cpu_number];
        let ends_with_switch = false;
        if self.watch_of(cpu.occupant).sees_leaving() && cpu.occupant != Occupant::Unnamed {
            let known_until =
                self.gaps_on(Some(cpu_number as u32)).known_until(Span::new(cpu.since, self.now));
            self.push_cpu_slice(timeline, cpu_number, cpu.occupant, known_until, ends_with_switch);
        }
        self.push_cpu_slice(timeline, cpu_number, Occupant::Unknown, self.now, ends_with_switch);
    }

    /// Extends a thread's lane to the end of the trace, or to the thread's exit.
    pub(super) fn end_lane(&mut self, timeline: &mut Timeline, thread: ThreadIndex) {
        let live = &self.live[thread.at()];
        let rest = Span::new(live.since, self.now);
        let is_in_doubt = live.phase == ThreadPhase::Unknown
            || self.gaps.hides(live.since)
            || !live.recorded_switches.sees_entering();
        let known_until = match (live.phase, timeline.thread(thread).exited) {
            (ThreadPhase::Dead, _) => return,
            (ThreadPhase::Running { cpu, priority }, _) => {
                let known_until = self.gaps_on(cpu).known_until(rest);
                let is_known = known_until > rest.from || !self.gaps_on(cpu).hides(rest.from);
                if is_known && live.recorded_switches.sees_leaving() {
                    let state = self.running_state(thread, cpu, priority);
                    self.push(timeline, thread, state, Span::new(rest.from, known_until));
                    known_until
                } else {
                    rest.from
                }
            }
            (_, Some(exit)) if is_in_doubt => {
                self.end_lane_as_unknown(timeline, thread, exit);
                return;
            }
            _ if !live.recorded_switches.sees_entering() => rest.from,
            _ => self.end_last_time_off(timeline, thread),
        };
        self.push_unknown(timeline, thread, Span::new(known_until, self.now));
    }

    /// Writes what is known of a thread that is off the CPUs when the trace ends. Returns the time up to which it
    /// wrote.
    fn end_last_time_off(&mut self, timeline: &mut Timeline, thread: ThreadIndex) -> Time {
        let live = &self.live[thread.at()];
        let since = live.since;
        let wake = live.wake;
        let woken = wake.map_or(self.now, |pending| pending.wake.time.max(since));
        // First the wait or the preemption, up to the pending wake-up if there is one.
        let (state, until) = match (live.phase, wake) {
            (ThreadPhase::Waiting(reason), Some(pending)) if !pending.wait_is_hidden => {
                (State::Waiting(reason), woken)
            }
            (ThreadPhase::Waiting(reason), None) if self.is_bound_to_a_covered_cpu(timeline, thread) => {
                let known_until = self.gaps.before_endless_gaps().min(woken);
                (State::Waiting(reason), known_until.max(since))
            }
            (ThreadPhase::Waiting(_), None) if live.may_have_hidden_wake && timeline.has_wake_ups => {
                (State::Unknown, woken)
            }
            (ThreadPhase::Waiting(reason), _) => {
                (State::Waiting(reason), self.gaps.known_until(Span::new(since, woken)))
            }
            (ThreadPhase::Preempted { .. }, _) => {
                let state = State::Ready { cause: ReadyCause::Preempted, settled: false };
                (state, self.gaps.known_until(Span::new(since, woken)))
            }
            _ => (State::Unknown, woken),
        };
        if until > since || !self.gaps.hides(since) {
            self.push(timeline, thread, state, Span::new(since, until));
        }
        // Then the ready interval after the wake-up, which no run has settled.
        let Some(pending) = wake else { return until };
        self.push_unknown(timeline, thread, Span::new(until, woken));
        let until = self.gaps.known_until(Span::new(woken, self.now));
        if until > woken || !self.gaps.hides(woken) {
            let state = State::Ready { cause: ReadyCause::Woken(pending.wake), settled: false };
            self.push(timeline, thread, state, Span::new(woken, until));
        }
        until
    }

    /// Ends the lane of a thread whose last switch was never seen, with unknown time up to `end`.
    pub(super) fn end_lane_as_unknown(&mut self, timeline: &mut Timeline, thread: ThreadIndex, end: Time) {
        self.lose_track_of(thread);
        let live = &mut self.live[thread.at()];
        if live.phase != ThreadPhase::Dead {
            live.phase = ThreadPhase::Dead;
            let span = Span::new(live.since, end);
            self.push_unknown(timeline, thread, span);
        }
    }
}
