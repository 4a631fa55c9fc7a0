//! Lists the *entries* that a profile sums: a thread's samples, and its times off the CPU with their stacks.
//!
//! A `Code` is a trace's stacks, with the function names that have been found for them. A *stop* is a thread's time
//! from a switch out to the next switch in.

use runlane_model::timeline::Timeline;
use runlane_trace::base::monitor::Monitor;
use runlane_trace::event::{Span, ThreadIndex, Time};
use runlane_trace::stacks::{Occurrence, StackId, StackRole};

use super::{Code, ProfileQuery, Weighing, Weight};

/// How many entries are visited between checks for cancellation, which cost too much to make for each.
const ENTRIES_BETWEEN_CHECKS: usize = 1 << 16;

/// What a profile sums: one sample, or one time off the CPU. A wall profile without samples has an entry for each run.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ProfileEntry {
    /// `None` for a sample of a tid that has no lane.
    pub thread: Option<ThreadIndex>,
    /// The entry's span, clipped to the range that was asked for. A sample's has no length.
    pub span: Span,
    pub stack: StackId,
    pub weight: u64,
    pub is_off_cpu: bool,
}

impl ProfileEntry {
    pub(super) fn of_sample(thread: Option<ThreadIndex>, sample: Occurrence) -> ProfileEntry {
        ProfileEntry {
            thread,
            span: Span::new(sample.time, sample.time),
            stack: sample.stack,
            weight: sample.weight,
            is_off_cpu: false,
        }
    }

    #[inline]
    pub(super) fn to_weight(self) -> Weight {
        let off_cpu = if self.is_off_cpu { self.weight } else { 0 };
        Weight { count: 1, total: self.weight, max: self.weight, off_cpu }
    }
}

impl Code {
    /// Whether a weighing includes samples. A wall profile does only if there are some, and they weigh time.
    pub(super) fn counts_samples(&self, of: Weighing) -> bool {
        of == Weighing::Cpu
            || of == Weighing::Wall && self.weighs_time(Weighing::Cpu) && self.has(Weighing::Cpu)
    }

    /// Visits the entries that `query` weighs of one thread: first its running, then its time off the CPU, each in time
    /// order.
    pub fn visit_entries(
        &self,
        timeline: &Timeline,
        query: &ProfileQuery,
        thread: ThreadIndex,
        monitor: &Monitor,
        visit: impl FnMut(ProfileEntry),
    ) {
        self.visit_entries_near(timeline, query, thread, query.span, monitor, visit);
    }

    /// Whether a weighing's time off the CPU comes from `Waited` stacks, which have the lengths of their waits, because
    /// there are no `Stop` stacks from switches out.
    fn uses_off_cpu_totals(&self, of: Weighing) -> bool {
        matches!(of, Weighing::OffCpu | Weighing::Wall)
            && !self.stacks.has(StackRole::Stop)
            && self.stacks.has(StackRole::Waited)
    }

    /// Whether each entry of a weighing is a sample, or else weighs as much as its span is long.
    pub(super) fn has_timed_entries(&self, of: Weighing) -> bool {
        of != Weighing::Goroutines && !self.uses_off_cpu_totals(of)
    }

    /// Like [`Self::visit_entries`], but may leave out the entries that do not touch `window`, a part of the query's span.
    pub(super) fn visit_entries_near(
        &self,
        timeline: &Timeline,
        query: &ProfileQuery,
        thread: ThreadIndex,
        window: Span,
        monitor: &Monitor,
        mut visit: impl FnMut(ProfileEntry),
    ) {
        let should_continue =
            |count: usize| !count.is_multiple_of(ENTRIES_BETWEEN_CHECKS) || !monitor.is_stopped();
        let of = query.of;
        let span = query.span.clipped_to(timeline.span);
        let entry_for_span = |span: Span, stack: StackId, is_off_cpu: bool| ProfileEntry {
            thread: Some(thread),
            span,
            stack,
            weight: span.nanos(),
            is_off_cpu,
        };
        if of == Weighing::Goroutines {
            for parked in self.occurrences(timeline, StackRole::Parked, thread, query.span) {
                visit(ProfileEntry { is_off_cpu: true, ..ProfileEntry::of_sample(Some(thread), parked) });
            }
            return;
        }
        if self.counts_samples(of) {
            let samples = self
                .occurrences(timeline, StackRole::Sample, thread, window)
                .enumerate()
                .take_while(|&(count, _)| should_continue(count));
            samples.for_each(|(_, sample)| visit(ProfileEntry::of_sample(Some(thread), sample)));
        } else if of == Weighing::Wall {
            let runs = timeline
                .history(thread)
                .clipped_intervals_in(window.clipped_to(span))
                .filter(|interval| interval.state.is_running() && interval.span.overlaps(span));
            let is_off_cpu = false;
            runs.for_each(|run| visit(entry_for_span(run.span.clipped_to(span), StackId::EMPTY, is_off_cpu)));
        }
        if of == Weighing::Cpu {
            return;
        }
        if self.uses_off_cpu_totals(of) {
            self.visit_off_cpu_totals(timeline, query, thread, visit);
            return;
        }
        let is_off_cpu = true;
        let mut wakes = self.occurrences(timeline, StackRole::Wake, thread, Span::ALL).peekable();
        for (_, stop) in self
            .stops(timeline, thread, window.clipped_to(span))
            .enumerate()
            .take_while(|&(count, _)| should_continue(count))
        {
            let part = stop.span.clipped_to(span);
            if part.nanos() == 0 && stop.span.nanos() > 0 {
                continue;
            }
            if of != Weighing::Wakers {
                // Leave out a new thread's first wait for a CPU, which follows no switch out.
                if stop.follows_a_run || stop.stack != StackId::EMPTY || stop.span.from < timeline.span.from {
                    visit(entry_for_span(part, stop.stack, is_off_cpu));
                }
            } else if let Some(wake) = stop.wake {
                // If wake-ups were skipped, seek to this one instead of stepping through them.
                if wakes.peek().is_some_and(|next| next.time < wake.time) {
                    wakes = self
                        .occurrences(timeline, StackRole::Wake, thread, Span::new(wake.time, Time::MAX))
                        .peekable();
                }
                let waker = wakes.next_if(|next| next.time == wake.time);
                let stack = waker.map_or(StackId::EMPTY, |occurrence| occurrence.stack);
                visit(entry_for_span(part, stack, is_off_cpu));
            }
        }
    }

    /// Visits the off-CPU time of `perf record --off-cpu`. That gives each long wait with its length, and for all
    /// shorter ones only a total with no time. Such a total counts only if the query is about the whole trace.
    fn visit_off_cpu_totals(
        &self,
        timeline: &Timeline,
        query: &ProfileQuery,
        thread: ThreadIndex,
        mut visit: impl FnMut(ProfileEntry),
    ) {
        for waited in
            self.occurrences(timeline, StackRole::Waited, thread, Span::new(query.span.from, Time::MAX))
        {
            // `Time::MAX` marks a total. Any other time is the end of one wait, whose length is the weight.
            let (span, weight) = match waited.time {
                Time::MAX if query.span.holds(timeline.span) => {
                    (timeline.history(thread).life(), waited.weight)
                }
                Time::MAX => continue,
                end => {
                    let start = Time::from_nanos(end.nanos().saturating_sub(waited.weight));
                    let part = Span::new(start, end).clipped_to(query.span);
                    (part, part.nanos())
                }
            };
            if weight > 0 {
                visit(ProfileEntry {
                    thread: Some(thread),
                    span,
                    stack: waited.stack,
                    weight,
                    is_off_cpu: true,
                });
            }
        }
    }
}
