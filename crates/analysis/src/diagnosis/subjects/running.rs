//! Pools that ran for long, going by their switches or, in a trace without those, by their samples.

use std::collections::BTreeMap;

use runlane_trace::base::capped::CappedSum;
use runlane_trace::event::{Span, ThreadIndex};
use runlane_trace::stacks::{StackRole, Unit};

use super::{Baseline, Member, Members, Subject, SubjectKind};
use crate::LoadedTrace;
use crate::burns::greatest_burn;
use crate::policy::POLICY;
use crate::pools::PoolId;

pub fn subjects(loaded: &LoadedTrace, threads: &[ThreadIndex], span: Span) -> Vec<Subject> {
    // In a short range, running for half of it is news too.
    let min_nanos = (span.nanos() / 2).clamp(2 * POLICY.min_cost, POLICY.long_running);
    let has_switches = loaded.timeline.shows_scheduling();
    let mut pools: BTreeMap<Option<PoolId>, (Vec<Member>, u64)> = BTreeMap::new();
    for &thread in threads.iter().take_while(|_| !loaded.monitor.is_stopped()) {
        let found =
            if has_switches { by_switches(loaded, thread, span) } else { by_samples(loaded, thread, span) };
        if let Some((busy, running)) = found {
            let (members, sum) = pools.entry(loaded.pool(thread)).or_default();
            members.push(Member::new(thread, busy));
            *sum = sum.saturating_add(running);
        }
    }
    // Samples are all that such a trace has to say, so its busiest pool is a subject however little it ran.
    let busiest = pools.values().map(|&(_, running)| running).max().unwrap_or(0);
    let min_nanos = if has_switches { min_nanos } else { min_nanos.min(busiest) };
    let long = pools.into_values().filter(|&(_, running)| running >= min_nanos);
    long.map(|(members, _)| Subject::new(SubjectKind::Running, Members::of(members), Baseline::Zero))
        .collect()
}

/// The span in which the thread mostly ran, and its running in that span.
fn by_switches(loaded: &LoadedTrace, thread: ThreadIndex, span: Span) -> Option<(Span, u64)> {
    let history = loaded.timeline.history(thread);
    if history.totals(span).running < 2 * POLICY.min_cost {
        return None;
    }
    let busy = greatest_burn(loaded.timeline, thread, span)?.span.clipped_to(span);
    let running = history.totals(busy).running;
    (running >= 2 * POLICY.min_cost).then_some((busy, running))
}

/// The span of the thread's samples, and their weight.
fn by_samples(loaded: &LoadedTrace, thread: ThreadIndex, span: Span) -> Option<(Span, u64)> {
    let code = loaded.code.filter(|code| code.stacks.sampling.unit != Unit::Events)?;
    let samples = || code.occurrences(loaded.timeline, StackRole::Sample, thread, span);
    let first = samples().next()?;
    let last = samples().last()?;
    let busy = Span::new(first.time.shifted(-(first.weight.min(i64::MAX as u64) as i64)), last.time + 1);
    Some((busy.clipped_to(span), samples().map(|sample| sample.weight).capped_sum()))
}
