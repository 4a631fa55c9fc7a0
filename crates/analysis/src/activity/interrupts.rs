//! Sums interrupts by CPU or by source, and the time that they stole from each thread.
//!
//! The *activity* is what a trace holds beside scheduling: slices, counters, interrupts and disk requests. A *scope* is
//! the time and the threads that a question is about.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use runlane_model::activity::{Activity, NameId};
use runlane_model::timeline::Timeline;
use runlane_trace::base::monitor::Monitor;
use runlane_trace::event::{InterruptKind, Span, ThreadIndex};

use super::Scope;

/// What a table of interrupts has a row for.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum By {
    #[default]
    Cpu,
    /// The device, vector or driver that raised the interrupt.
    Source,
    /// The running thread that the interrupt stole time from.
    Thread,
}

/// What an [`InterruptTally`] sums the interrupts of.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum InterruptGroup {
    Cpu(u32),
    Source(NameId),
}

/// The interrupts of one kind on one CPU, or from one source.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct InterruptTally {
    pub subject: InterruptGroup,
    pub kind: InterruptKind,
    pub count: u64,
    /// The interrupts' nanoseconds within the range, including the time of any interrupts nested in them.
    pub total: u64,
    /// The whole span and the CPU of the longest interrupt, or of the earliest of equally long ones.
    pub longest: (Span, u32),
}

impl InterruptTally {
    fn add(&mut self, other: &InterruptTally) {
        let rank = |(span, cpu): (Span, u32)| (span.nanos(), Reverse((span.from, cpu)));
        self.count += other.count;
        self.total = self.total.saturating_add(other.total);
        self.longest = std::cmp::max_by_key(self.longest, other.longest, |&longest| rank(longest));
    }
}

/// Sums the interrupts that touch `span`, by source or else by CPU. Sources have the greatest total first, and CPUs are
/// in order.
pub fn tallies(activity: &Activity, span: Span, by_source: bool, monitor: &Monitor) -> Vec<InterruptTally> {
    let sources = &activity.interrupts.sources;
    let mut tallies: BTreeMap<(InterruptGroup, InterruptKind), InterruptTally> = BTreeMap::new();
    for (cpu, interrupts) in (0..).zip(&activity.interrupts.cpus) {
        if interrupts.layers().all(|layer| layer.is_empty()) {
            continue;
        }
        if monitor.is_stopped() {
            break;
        }
        // Each CPU is summed in a vector first, which is quicker than the map.
        let mut by_source_index: Vec<Option<InterruptTally>> = vec![None; sources.len()];
        for (whole, source_index) in interrupts.all_in(span) {
            let source = sources[usize::from(source_index)];
            let subject =
                if by_source { InterruptGroup::Source(source.name) } else { InterruptGroup::Cpu(cpu) };
            let single = InterruptTally {
                subject,
                kind: source.kind,
                count: 1,
                total: whole.clipped_to(span).nanos(),
                longest: (whole, cpu),
            };
            match &mut by_source_index[usize::from(source_index)] {
                Some(tally) => tally.add(&single),
                empty_slot => *empty_slot = Some(single),
            }
        }
        for tally in by_source_index.into_iter().flatten() {
            tallies.entry((tally.subject, tally.kind)).and_modify(|sum| sum.add(&tally)).or_insert(tally);
        }
    }
    let mut tallies: Vec<InterruptTally> = tallies.into_values().collect();
    tallies.sort_by_key(|tally| match tally.subject {
        InterruptGroup::Source(name) => (Reverse(tally.total), activity.names.get(name)),
        // All CPUs get one key, so the stable sort leaves them in order.
        InterruptGroup::Cpu(_) => (Reverse(0), ""),
    });
    tallies
}

/// The time that interrupts stole from one thread, in nanoseconds.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct StolenTime {
    pub thread: ThreadIndex,
    /// The thread's running time, including the stolen time.
    pub running: u64,
    pub stolen: u64,
}

/// The threads that lost any time to interrupts, those that lost most first.
pub fn thefts(activity: &Activity, timeline: &Timeline, scope: &Scope) -> Vec<StolenTime> {
    let theft = |thread: ThreadIndex| {
        let stolen = activity.interrupts.stolen(timeline, thread, scope.span);
        if stolen == 0 {
            return None;
        }
        Some(StolenTime { thread, running: timeline.history(thread).totals(scope.span).running, stolen })
    };
    let mut thefts: Vec<StolenTime> = scope.filter.threads(timeline).filter_map(theft).collect();
    thefts.sort_by_key(|theft| (Reverse(theft.stolen), timeline.thread(theft.thread).tid));
    thefts
}
