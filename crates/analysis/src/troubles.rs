//! Ranks what most deserves a look: delays and sustained running, weighed on one scale.
//!
//! A delay weighs its length in nanoseconds, and the divisors below discount what is usually harmless. docs/keys.md has
//! the same scale for users.
//!
//! A *trouble* is a *delay* (a thread was ready, but had no CPU) or a *burn* (a long span in which a thread mostly
//! ran).

use std::cmp::Reverse;

use runlane_model::timeline::{IntervalKind, Timeline};
use runlane_trace::base::monitor::Monitor;
use runlane_trace::event::{Contention, OperatingSystem, Span, ThreadIndex};

use super::burns::{Burn, greatest_burn};
use super::contention::{contention, is_on_idle_cpu};
use super::delays::{self, Delay, DelaySearch};
use super::filter::Filter;

const MAX_TROUBLES: usize = 20;
/// Discounts a wake-up to an idle CPU. That is slow on some machines, and no thread is to blame for it.
const IDLE_CPU_DIVISOR: u64 = 10;
/// Discounts the delay of a thread with a background priority, which has asked to go last.
const BACKGROUND_DIVISOR: u64 = 100;
/// Discounts running, which is mostly what a program is for. A second of it ranks with a delay of 10 ms.
const BURN_DIVISOR: u64 = 100;
/// The least weight that is worth pointing out: that of a delay of 1 ms. Less is the ordinary jitter of any machine.
const NOTABLE_WEIGHT: u64 = 1_000_000;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Trouble {
    pub kind: TroubleKind,
    weight: u64,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum TroubleKind {
    Delay(Delay, Option<Contention>),
    Burn(Burn),
}

impl Trouble {
    pub fn is_notable(&self) -> bool {
        self.weight >= NOTABLE_WEIGHT
    }

    pub fn thread(&self) -> ThreadIndex {
        match &self.kind {
            TroubleKind::Delay(delay, _) => delay.thread,
            TroubleKind::Burn(burn) => burn.thread,
        }
    }

    pub fn span(&self) -> Span {
        match &self.kind {
            TroubleKind::Delay(delay, _) => delay.interval.span,
            TroubleKind::Burn(burn) => burn.span,
        }
    }
}

/// The troubles of the threads that match `filter`, the worst first.
pub fn troubles(timeline: &Timeline, filter: &Filter, monitor: &Monitor) -> Vec<Trouble> {
    let search = DelaySearch { kind: IntervalKind::Ready, span: Span::ALL, filter, count: MAX_TROUBLES };
    let delays = delays::heaviest(timeline, &search, monitor, |delay| weigh(timeline, delay));
    let delay_trouble = |delay: Delay| Trouble {
        weight: weigh(timeline, &delay),
        kind: TroubleKind::Delay(delay, contention(timeline, &delay)),
    };
    let delays = delays
        .into_iter()
        .chain(heaviest_unfinished(timeline, filter))
        .take_while(|_| !monitor.is_stopped())
        .map(delay_trouble);
    let mut troubles: Vec<Trouble> = delays.chain(burns(timeline, filter)).collect();
    troubles.sort_by_key(|trouble| Reverse(trouble.weight));
    troubles.truncate(MAX_TROUBLES);
    troubles
}

/// The heaviest delays of threads that never got a CPU again.
fn heaviest_unfinished(timeline: &Timeline, filter: &Filter) -> Vec<Delay> {
    let mut delays: Vec<Delay> =
        filter.threads(timeline).filter_map(|thread| delays::unfinished(timeline, thread)).collect();
    delays.sort_by_cached_key(|delay| Reverse(weigh(timeline, delay)));
    delays.truncate(MAX_TROUBLES);
    delays
}

fn weigh(timeline: &Timeline, delay: &Delay) -> u64 {
    let nanos = delay.nanos(timeline);
    let follows_a_wake_up = delay.interval.state.wake().is_some();
    if delay.priority(timeline).is_some_and(|priority| is_background(timeline.os, priority)) {
        nanos / BACKGROUND_DIVISOR
    } else if follows_a_wake_up && is_on_idle_cpu(timeline, delay) {
        nanos / IDLE_CPU_DIVISOR
    } else {
        nanos
    }
}

/// Whether a priority, on the scale of `os`, is one that asks to run only when nothing else wants to.
pub fn is_background(os: OperatingSystem, priority: i16) -> bool {
    const NICE_15: i16 = 135;
    const WINDOWS_IDLE_CLASS: i16 = 4;
    match os {
        OperatingSystem::Linux => priority >= NICE_15,
        OperatingSystem::Windows => priority <= WINDOWS_IDLE_CLASS,
        OperatingSystem::Other => false,
    }
}

/// The greatest burn of each of the busiest threads, if it is notable.
fn burns(timeline: &Timeline, filter: &Filter) -> impl Iterator<Item = Trouble> {
    let running = |thread: ThreadIndex| timeline.history(thread).lifetime_shares().running;
    let mut busiest: Vec<ThreadIndex> =
        filter.threads(timeline).filter(|&thread| running(thread) / BURN_DIVISOR >= NOTABLE_WEIGHT).collect();
    busiest.sort_by_key(|&thread| Reverse(running(thread)));
    let burns = busiest
        .into_iter()
        // This bounds the work. It takes more threads than are listed, since a busy thread may have no long burn.
        .take(2 * MAX_TROUBLES)
        .filter_map(|thread| greatest_burn(timeline, thread, Span::ALL));
    burns
        .map(|burn| Trouble { weight: burn.running / BURN_DIVISOR, kind: TroubleKind::Burn(burn) })
        .filter(Trouble::is_notable)
}
