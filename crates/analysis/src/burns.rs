//! Sustained running: the part of a thread's life in which it was on a CPU more than off.

use runlane_model::timeline::Timeline;
use runlane_trace::event::{Interval, Span, ThreadIndex, Time};

/// A life is looked at in pieces of this length, or in this many if it is longer.
const PIECE_NANOS: u64 = 20_000_000;
const MAX_PIECES: u64 = 16 << 10;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Burn {
    pub thread: ThreadIndex,
    /// From the start of a run to the end of one.
    pub span: Span,
    pub running: u64,
}

/// The one in which its running exceeds the rest of its time by most.
pub fn greatest_burn(timeline: &Timeline, thread: ThreadIndex, within: Span) -> Option<Burn> {
    let history = timeline.history(thread);
    let life = history.life().clipped_to(within);
    let piece = PIECE_NANOS.max(life.nanos() / MAX_PIECES);
    let edges: Vec<Time> =
        (0..=life.nanos().div_ceil(piece)).map(|number| life.clamp(life.from + number * piece)).collect();
    // A recording of some threads cannot say who ran instead, so on a busy machine their running is all there is to find.
    let excuses_ready = timeline.coverage.filter.is_some();
    let mut best = None;
    let mut best_excess = 0;
    let mut from = life.from;
    let mut excess = 0_u64;
    for (shares, pair) in history.shares(&edges).iter().zip(edges.windows(2)) {
        if excess == 0 {
            from = pair[0];
        }
        let excused = if excuses_ready { shares.ready } else { 0 };
        excess = (excess + 2 * shares.running + excused).saturating_sub(pair[1] - pair[0]);
        if excess > best_excess {
            best = Some(Span::new(from, pair[1]));
            best_excess = excess;
        }
    }
    let best = best?;
    let is_run = |interval: &Interval| interval.state.is_running();
    let first = history.intervals_from(best.from).find(is_run)?;
    let last = history.intervals_back_from(best.to.shifted(-1)).find(is_run)?;
    let span = Span::new(first.span.from, last.span.to);
    Some(Burn { thread, span, running: history.totals(span).running })
}
