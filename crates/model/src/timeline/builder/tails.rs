//! The last interval of each lane, which no event ends. It stands as far as the recording would have shown its end.

use runlane_trace::event::{Cause, Occupant, Span, State, ThreadIndex, Time};

use super::{Builder, Phase};
use crate::timeline::model::Timeline;

impl Builder<'_> {
    pub(super) fn end_last_cpu_slice(&mut self, timeline: &mut Timeline, number: usize) {
        let cpu = self.cpus[number];
        if self.watch_of(cpu.occupant).sees_leaving() && cpu.occupant != Occupant::Unnamed {
            let known_until = self.gaps_on(Some(number as u32)).known_until(Span::new(cpu.since, self.now));
            self.push_cpu_slice(timeline, number, cpu.occupant, known_until, false);
        }
        self.push_cpu_slice(timeline, number, Occupant::Unknown, self.now, false);
    }

    pub(super) fn end_lane(&mut self, timeline: &mut Timeline, thread: ThreadIndex) {
        let live = &self.live[thread.at()];
        let rest = Span::new(live.since, self.now);
        let is_in_doubt =
            live.phase == Phase::Unknown || self.gaps.hides(live.since) || !live.watch.sees_entering();
        let known_until = match (live.phase, timeline.thread(thread).exited) {
            (Phase::Dead, _) => return,
            (Phase::Running { cpu, priority }, _) => {
                let known_until = self.gaps_on(cpu).known_until(rest);
                let is_known = known_until > rest.from || !self.gaps_on(cpu).hides(rest.from);
                if is_known && live.watch.sees_leaving() {
                    let state = self.running_state(thread, cpu, priority);
                    self.push(timeline, thread, state, Span::new(rest.from, known_until));
                    known_until
                } else {
                    rest.from
                }
            }
            (_, Some(exit)) if is_in_doubt => return self.abandon(timeline, thread, exit),
            _ if !live.watch.sees_entering() => rest.from,
            _ => self.end_last_gap(timeline, thread),
        };
        self.push_unknown(timeline, thread, Span::new(known_until, self.now));
    }

    /// Writes what is known of a thread that is off the CPUs at the end, and returns where that stops.
    fn end_last_gap(&mut self, timeline: &mut Timeline, thread: ThreadIndex) -> Time {
        let live = &self.live[thread.at()];
        let since = live.since;
        let wake = live.wake;
        let woken = wake.map_or(self.now, |pending| pending.wake.time.max(since));
        let (state, until) = match (live.phase, wake) {
            (Phase::Waiting(reason), Some(pending)) if !pending.wait_is_hidden => {
                (State::Waiting(reason), woken)
            }
            (Phase::Waiting(reason), None) if self.is_bound_to_a_covered_cpu(timeline, thread) => {
                (State::Waiting(reason), self.gaps.before_open_gaps().min(woken).max(since))
            }
            (Phase::Waiting(_), None) if live.may_be_woken && timeline.has_wake_ups => {
                (State::Unknown, woken)
            }
            (Phase::Waiting(reason), _) => {
                (State::Waiting(reason), self.gaps.known_until(Span::new(since, woken)))
            }
            (Phase::Preempted { .. }, _) => {
                let state = State::Ready { cause: Cause::Preempted, settled: false };
                (state, self.gaps.known_until(Span::new(since, woken)))
            }
            _ => (State::Unknown, woken),
        };
        if until > since || !self.gaps.hides(since) {
            self.push(timeline, thread, state, Span::new(since, until));
        }
        let Some(pending) = wake else { return until };
        self.push_unknown(timeline, thread, Span::new(until, woken));
        let until = self.gaps.known_until(Span::new(woken, self.now));
        if until > woken || !self.gaps.hides(woken) {
            let state = State::Ready { cause: Cause::Woken(pending.wake), settled: false };
            self.push(timeline, thread, state, Span::new(woken, until));
        }
        until
    }

    /// Ends a lane whose last switch was never seen.
    pub(super) fn abandon(&mut self, timeline: &mut Timeline, thread: ThreadIndex, end: Time) {
        self.lose_track_of(thread);
        let live = &mut self.live[thread.at()];
        if std::mem::replace(&mut live.phase, Phase::Dead) != Phase::Dead {
            let span = Span::new(live.since, end);
            self.push_unknown(timeline, thread, span);
        }
    }
}
