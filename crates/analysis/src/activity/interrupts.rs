//! Interrupts summed by CPU or by source, and the time that they took from each thread.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use runlane_model::activity::{Activity, NameId};
use runlane_model::timeline::Timeline;
use runlane_trace::base::monitor::Monitor;
use runlane_trace::event::{InterruptKind, Span, ThreadIndex};

use super::Scope;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum By {
    #[default]
    Cpu,
    /// The device, vector or driver
    Source,
    /// The time that they took from each running thread
    Thread,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Subject {
    Cpu(u32),
    Source(NameId),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct InterruptTally {
    pub subject: Subject,
    pub kind: InterruptKind,
    pub count: u64,
    /// Within the range, with the time of any that lie within them.
    pub total: u64,
    /// The first of the longest, whole, and its CPU.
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

/// Of those that touch `span`. CPUs are in order, and sources have the greatest total first.
pub fn tallies(activity: &Activity, span: Span, by_source: bool, monitor: &Monitor) -> Vec<InterruptTally> {
    let sources = &activity.interrupts.sources;
    let mut all: BTreeMap<(Subject, InterruptKind), InterruptTally> = BTreeMap::new();
    for (cpu, own) in (0..)
        .zip(&activity.interrupts.cpus)
        .filter(|(_, own)| own.layers().any(|layer| !layer.is_empty()))
        .take_while(|_| !monitor.is_stopped())
    {
        let mut of_sources: Vec<Option<InterruptTally>> = vec![None; sources.len()];
        for (whole, place) in own.all_in(span) {
            let source = sources[usize::from(place)];
            let subject = if by_source { Subject::Source(source.name) } else { Subject::Cpu(cpu) };
            let one = InterruptTally {
                subject,
                kind: source.kind,
                count: 1,
                total: whole.clipped_to(span).nanos(),
                longest: (whole, cpu),
            };
            match &mut of_sources[usize::from(place)] {
                Some(tally) => tally.add(&one),
                none => *none = Some(one),
            }
        }
        for tally in of_sources.into_iter().flatten() {
            all.entry((tally.subject, tally.kind)).and_modify(|sum| sum.add(&tally)).or_insert(tally);
        }
    }
    let mut all: Vec<InterruptTally> = all.into_values().collect();
    all.sort_by_key(|tally| match tally.subject {
        Subject::Source(name) => (Reverse(tally.total), activity.names.get(name)),
        Subject::Cpu(_) => (Reverse(0), ""),
    });
    all
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Theft {
    pub thread: ThreadIndex,
    /// With the stolen time.
    pub running: u64,
    pub stolen: u64,
}

/// The threads that lost any time, with the most first.
pub fn thefts(activity: &Activity, timeline: &Timeline, scope: &Scope) -> Vec<Theft> {
    let theft = |thread: ThreadIndex| {
        let stolen =
            Some(activity.interrupts.stolen(timeline, thread, scope.span)).filter(|&nanos| nanos > 0)?;
        Some(Theft { thread, running: timeline.history(thread).totals(scope.span).running, stolen })
    };
    let mut all: Vec<Theft> = scope.filter.threads(timeline).filter_map(theft).collect();
    all.sort_by_key(|theft| (Reverse(theft.stolen), timeline.thread(theft.thread).tid));
    all
}
