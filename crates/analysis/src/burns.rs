//! Finds *burns*, or sustained running: the part of a thread's life in which it was on a CPU more than off.

use runlane_model::timeline::Timeline;
use runlane_trace::event::{Interval, Span, ThreadIndex, Time};

/// A life is examined in steps of this length, or in [`MAX_STEPS`] steps if that makes them longer.
const MIN_STEP_NANOS: u64 = 20_000_000;
const MAX_STEPS: u64 = 16 << 10;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Burn {
    pub thread: ThreadIndex,
    /// From the start of the burn's first run to the end of its last.
    pub span: Span,
    /// The nanoseconds of `span` spent running.
    pub running: u64,
}

/// The span, within `within`, in which the thread's running exceeds the rest of its time by the most. It is widened or
/// narrowed to whole runs.
pub fn greatest_burn(timeline: &Timeline, thread: ThreadIndex, within: Span) -> Option<Burn> {
    let history = timeline.history(thread);
    let life = history.life().clipped_to(within);
    let step = MIN_STEP_NANOS.max(life.nanos() / MAX_STEPS);
    let edges: Vec<Time> =
        (0..=life.nanos().div_ceil(step)).map(|number| life.clamp(life.from + number * step)).collect();
    // If only some threads were recorded, ready time counts neither for a burn nor against it. Such a recording cannot
    // say who ran instead, so on a busy machine the threads' own running is all that it can point out.
    let excuses_ready = timeline.coverage.filter.is_some();
    // Kadane's search for the maximum subarray, in which each step scores its running less the rest of its time.
    let mut best = None;
    let mut best_excess = 0;
    let mut from = life.from;
    let mut excess = 0_u64;
    for (shares, pair) in history.shares(&edges).iter().zip(edges.windows(2)) {
        let (step_start, step_end) = (pair[0], pair[1]);
        if excess == 0 {
            from = step_start;
        }
        let excused = if excuses_ready { shares.ready } else { 0 };
        // Running less the rest is twice the running less the step's length. The sum stops at 0, where a new span
        // starts.
        excess = (excess + 2 * shares.running + excused).saturating_sub(step_end - step_start);
        if excess > best_excess {
            best = Some(Span::new(from, step_end));
            best_excess = excess;
        }
    }
    let best = best?;
    let is_run = |interval: &Interval| interval.state.is_running();
    let first = history.intervals_from(best.from).find(is_run)?;
    let just_before_end = best.to.shifted(-1);
    let last = history.intervals_back_from(just_before_end).find(is_run)?;
    let span = Span::new(first.span.from, last.span.to);
    Some(Burn { thread, span, running: history.totals(span).running })
}
