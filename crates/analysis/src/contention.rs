//! What the CPUs did while a thread was ready: who ran instead, and which CPUs sat idle.
//!
//! A *delay* is such a ready interval, and a *rival* is a thread that ran instead. A *cut* is a range of a trace that
//! was saved as a file of its own.

use std::cmp::Reverse;
use std::ops::Range;

use runlane_model::timeline::Timeline;
use runlane_trace::event::{
    Contention, Migration, Occupant, ReadyCause, Rival, Span, State, ThreadIndex, Time,
};
use rustc_hash::FxHashMap;

use super::delays::Delay;

/// A cut knows who had each CPU only within its range. So for a delay that crosses an edge of that range, it stores
/// the answer that the original trace gave.
fn stored_in_cut<'a>(timeline: &'a Timeline, delay: &Delay) -> Option<&'a Contention> {
    timeline.history(delay.thread).stored_contention(delay.interval.span.from)
}

/// Whether the CPU that the thread finally got was idle for more than half of the delay.
pub fn is_on_idle_cpu(timeline: &Timeline, delay: &Delay) -> bool {
    let idle = if timeline.span.holds(delay.interval.span) {
        delay.cpu(timeline).map(|cpu| timeline.cpu(cpu).totals(delay.interval.span).idle)
    } else {
        stored_in_cut(timeline, delay).map(|contention| contention.idle)
    };
    idle.is_some_and(|idle| idle.saturating_mul(2) > delay.nanos(timeline))
}

/// What kept a thread from running during a delay, or `None` if the trace does not show which CPU it got.
pub fn contention(timeline: &Timeline, delay: &Delay) -> Option<Contention> {
    let span = delay.interval.span;
    let nanos = delay.nanos(timeline);
    if !timeline.span.holds(span) {
        return stored_in_cut(timeline, delay).cloned();
    }
    let cpu = delay.cpu(timeline)?;
    let totals = timeline.cpu(cpu).totals(span);
    let migration = migration(timeline, delay, cpu);
    let mut ran_instead = rivals(timeline, cpu, span);
    if let Some(Migration { from_cpu, by }) = migration {
        ran_instead.extend(rivals(timeline, from_cpu, span).into_iter().find(|rival| rival.thread == by));
    }
    ran_instead.sort_by_key(|rival| (Reverse(rival.nanos), rival.thread));
    // Another CPU counts as idle if it was so for nine tenths of the delay.
    let min_idle_nanos = (nanos - nanos / 10).max(1);
    let sat_idle = |&other: &u32| other != cpu && timeline.cpu(other).totals(span).idle >= min_idle_nanos;
    let idle_cpus = (0..timeline.cpu_count()).filter(sat_idle).collect();
    Some(Contention { cpu, nanos, busy: totals.busy, idle: totals.idle, ran_instead, idle_cpus, migration })
}

/// The threads that ran on `cpu` within `span`, in no order. Each has the priority of its first run there.
pub fn rivals(timeline: &Timeline, cpu: u32, span: Span) -> Vec<Rival> {
    // For each thread, its nanoseconds on the CPU and when it was first there.
    let mut held: FxHashMap<ThreadIndex, (u64, Time)> = FxHashMap::default();
    timeline.cpu(cpu).for_each_within(&[span], |_, occupant, Range { start, end }| {
        if let Occupant::Thread(thread) = Occupant::from_code(occupant) {
            let (nanos, _) = held.entry(thread).or_insert((0, Time::from_nanos(start)));
            *nanos += end - start;
        }
    });
    let rival = |(thread, (nanos, first)): (ThreadIndex, (u64, Time))| {
        let priority = match timeline.history(thread).interval_at(first).map(|interval| interval.state) {
            Some(State::Running { priority, .. }) => priority,
            _ => None,
        };
        Rival { thread, nanos, priority }
    };
    held.into_iter().map(rival).collect()
}

/// The migration that caused a delay, if one did. Linux moves a running thread by letting that CPU's `migration/N`
/// thread preempt it. `next_cpu` is where the thread ran after the delay.
pub fn migration(timeline: &Timeline, delay: &Delay, next_cpu: u32) -> Option<Migration> {
    let State::Ready { cause: ReadyCause::Preempted, .. } = delay.interval.state else { return None };
    let start = delay.interval.span.from;
    let just_before = start.shifted(-1);
    let State::Running { cpu, .. } = timeline.history(delay.thread).interval_at(just_before)?.state else {
        return None;
    };
    let from_cpu = cpu.filter(|&cpu| cpu != next_cpu)?;
    let Occupant::Thread(by) = timeline.cpu(from_cpu).cpu_slice_at(start)?.state else { return None };
    let is_migration_thread = timeline.thread(by).name.as_ref()? == &format!("migration/{from_cpu}");
    if is_migration_thread { Some(Migration { from_cpu, by }) } else { None }
}
