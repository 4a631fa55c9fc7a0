//! What most deserves a look: delays and sustained running, on one scale. docs/keys.md gives it.

use std::cmp::Reverse;

use runlane_model::timeline::{IntervalKind, Timeline};
use runlane_trace::base::monitor::Monitor;
use runlane_trace::event::{Contention, OperatingSystem, Span, ThreadIndex};

use super::burns::{Burn, greatest_burn};
use super::contention::{contention, is_on_idle_cpu};
use super::delays::{self, Delay, Search};
use super::filter::Filter;

const MAX_TROUBLES: usize = 20;
/// Waking an idle CPU is slow on some machines, and no thread is to blame for it.
const IDLE_CPU_DIVISOR: u64 = 10;
/// Such a thread has asked to go last.
const BACKGROUND_DIVISOR: u64 = 100;
/// Running is mostly what a program is for. A second of it ranks with a delay of 10 ms.
const BURN_DIVISOR: u64 = 100;
/// Less than this is the ordinary jitter of any machine.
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

/// Of the threads that match, the worst first.
pub fn troubles(timeline: &Timeline, filter: &Filter, monitor: &Monitor) -> Vec<Trouble> {
    let search = Search { kind: IntervalKind::Ready, span: Span::ALL, filter, count: MAX_TROUBLES };
    let delays = delays::heaviest(timeline, &search, monitor, |delay| weigh(timeline, delay));
    let of_delay = |delay: Delay| Trouble {
        weight: weigh(timeline, &delay),
        kind: TroubleKind::Delay(delay, contention(timeline, &delay)),
    };
    let delays = delays
        .into_iter()
        .chain(unended(timeline, filter))
        .take_while(|_| !monitor.is_stopped())
        .map(of_delay);
    let mut troubles: Vec<Trouble> = delays.chain(burns(timeline, filter)).collect();
    troubles.sort_by_key(|trouble| Reverse(trouble.weight));
    troubles.truncate(MAX_TROUBLES);
    troubles
}

/// The heaviest delays of threads that never got a CPU again.
fn unended(timeline: &Timeline, filter: &Filter) -> Vec<Delay> {
    let mut delays: Vec<Delay> =
        filter.threads(timeline).filter_map(|thread| delays::unfinished(timeline, thread)).collect();
    delays.sort_by_cached_key(|delay| Reverse(weigh(timeline, delay)));
    delays.truncate(MAX_TROUBLES);
    delays
}

fn weigh(timeline: &Timeline, delay: &Delay) -> u64 {
    let nanos = delay.nanos(timeline);
    if delay.priority(timeline).is_some_and(|priority| is_background(timeline.os, priority)) {
        nanos / BACKGROUND_DIVISOR
    } else if delay.interval.state.wake().is_some() && is_on_idle_cpu(timeline, delay) {
        nanos / IDLE_CPU_DIVISOR
    } else {
        nanos
    }
}

pub fn is_background(os: OperatingSystem, priority: i16) -> bool {
    const NICE_15: i16 = 135;
    const WINDOWS_IDLE_CLASS: i16 = 4;
    match os {
        OperatingSystem::Linux => priority >= NICE_15,
        OperatingSystem::Windows => priority <= WINDOWS_IDLE_CLASS,
        OperatingSystem::Other => false,
    }
}

fn burns(timeline: &Timeline, filter: &Filter) -> impl Iterator<Item = Trouble> {
    let running = |thread: ThreadIndex| timeline.history(thread).lifetime_shares().running;
    let mut busiest: Vec<ThreadIndex> =
        filter.threads(timeline).filter(|&thread| running(thread) / BURN_DIVISOR >= NOTABLE_WEIGHT).collect();
    busiest.sort_by_key(|&thread| Reverse(running(thread)));
    let burns = busiest
        .into_iter()
        .take(2 * MAX_TROUBLES)
        .filter_map(|thread| greatest_burn(timeline, thread, Span::ALL));
    burns
        .map(|burn| Trouble { weight: burn.running / BURN_DIVISOR, kind: TroubleKind::Burn(burn) })
        .filter(Trouble::is_notable)
}
