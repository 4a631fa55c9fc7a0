//! Why a ready thread had no CPU, going by what the CPUs did meanwhile. A *rival* is a thread that ran instead.

use std::cmp::Reverse;

use runlane_model::timeline::Timeline;
use runlane_trace::base::capped::CappedSum;
use runlane_trace::event::{Interval, OperatingSystem, ReadyCause, Rival, Span, State, ThreadIndex, Time};

use super::{Cause, Label, Object, ObjectKind};
use crate::LoadedTrace;
use crate::contention::{migration, rivals};
use crate::delays::Delay;
use crate::graph::Wait;

/// A move to another CPU also leaves the first idle, as a quota does, but is over sooner than this.
const MIN_THROTTLED_NANOS: u64 = 2_000_000;
/// If a CPU has more slices than this during a delay, its rivals are estimated from this many instants. Otherwise a
/// crowd of ready threads would cost the square of its size.
const MAX_CPU_SLICES: usize = 32;

/// Part of a ready interval, and what the CPU that the thread then got did in that part.
pub struct Queueing {
    span: Span,
    whole: Span,
    priority: Option<i16>,
    preempted_on: Option<u32>,
    is_migration: bool,
    idle: u64,
    /// Longest first.
    rivals: Vec<Rival>,
}

impl Queueing {
    /// `None` if the trace does not show which CPU the thread was ready for.
    pub fn of(timeline: &Timeline, thread: ThreadIndex, interval: Interval, part: Span) -> Option<Queueing> {
        let delay = Delay { thread, interval };
        let is_known = |&cpu: &u32| cpu < timeline.cpu_count();
        let preempted_on = match interval.state {
            State::Ready { cause: ReadyCause::Preempted, .. } => timeline
                .history(thread)
                .interval_at(interval.span.from.shifted(-1))
                .and_then(cpu_of)
                .filter(is_known),
            _ => None,
        };
        let cpu = delay
            .cpu(timeline)
            .filter(is_known)
            .or(preempted_on)
            .or_else(|| busy_last_cpu(timeline, &delay))?;
        let mut rivals = estimated_rivals(timeline, cpu, part);
        rivals.sort_by_key(|rival| (Reverse(rival.nanos), timeline.thread(rival.thread).tid));
        Some(Queueing {
            span: part,
            whole: interval.span,
            priority: delay.priority(timeline),
            preempted_on,
            is_migration: migration(timeline, &delay, cpu).is_some(),
            idle: timeline.cpu(cpu).totals(part).idle,
            rivals,
        })
    }

    fn is_on_idle_cpu(&self) -> bool {
        self.idle > self.span.nanos() / 2
    }

    /// If the rivals that count had the CPU for most of the time: the CPU, held by the one that had it longest.
    fn cpu_held_by(&self, counts: impl Fn(&&Rival) -> bool) -> Option<Object> {
        let counted = || self.rivals.iter().filter(&counts);
        let chief = counted().next()?;
        let nanos: u64 = counted().map(|rival| rival.nanos).sum();
        (nanos > self.span.nanos() / 2).then_some(Object::held_by(ObjectKind::Cpu, Some(chief.thread)))
    }

    /// For a lock's holder: whether it was kept from its CPU by threads that the lock's waiter outranks. `lock` is the
    /// label of that waiter's wait.
    pub fn inversion(&self, timeline: &Timeline, lock: Label, waiter_priority: Option<i16>) -> Option<Label> {
        let cpu = self.cpu_held_by(|rival| outranks(timeline.os, waiter_priority, rival.priority))?;
        Some(Label { cause: Cause::PriorityInversion, object: Some(cpu), ..lock })
    }
}

fn cpu_of(interval: Interval) -> Option<u32> {
    if let State::Running { cpu, .. } = interval.state { cpu } else { None }
}

/// A thread that was woken and never ran is taken to wait where it last ran, if that CPU was never free.
fn busy_last_cpu(timeline: &Timeline, delay: &Delay) -> Option<u32> {
    let span = delay.interval.span;
    let cpu = timeline.history(delay.thread).intervals_back_from(span.from).find_map(cpu_of)?;
    (cpu < timeline.cpu_count() && timeline.cpu(cpu).totals(span).idle == 0).then_some(cpu)
}

fn estimated_rivals(timeline: &Timeline, cpu: u32, span: Span) -> Vec<Rival> {
    let beyond_limit = timeline.cpu(cpu).cpu_slices_from(span.from).nth(MAX_CPU_SLICES);
    if beyond_limit.is_none_or(|cpu_slice| cpu_slice.span.from >= span.to) {
        return rivals(timeline, cpu, span);
    }
    let step = span.nanos() / MAX_CPU_SLICES as u64;
    let mut estimated: Vec<Rival> = Vec::new();
    for number in 0..MAX_CPU_SLICES as u64 {
        let instant = span.from + (number * step + step / 2);
        for found in rivals(timeline, cpu, Span::new(instant, instant + 1)) {
            match estimated.iter_mut().find(|rival| rival.thread == found.thread) {
                Some(rival) => rival.nanos += step,
                None => estimated.push(Rival { nanos: step, ..found }),
            }
        }
    }
    estimated
}

/// The priority of the thread's last run before `time`.
pub fn priority_before(timeline: &Timeline, thread: ThreadIndex, time: Time) -> Option<i16> {
    // A wait, a ready interval and an unknown one can lie between the run and `time`.
    let mut earlier = timeline.history(thread).intervals_back_from(time).take(4);
    earlier.find_map(
        |interval| if let State::Running { priority, .. } = interval.state { priority } else { None },
    )
}

/// Whether the scheduler would clearly prefer the priority `one` to `other`.
fn outranks(os: OperatingSystem, one: Option<i16>, other: Option<i16>) -> bool {
    /// Linux's priorities below this are real-time ones, and a lower number is more urgent.
    const FIRST_ORDINARY: i16 = 100;
    /// Five steps of nice are three times the share of a CPU.
    const NICE_STEPS: i16 = 5;
    let (Some(one), Some(other)) = (one, other) else { return false };
    match os {
        OperatingSystem::Linux if one < FIRST_ORDINARY => one < other,
        OperatingSystem::Linux => other.saturating_sub(one) >= NICE_STEPS,
        OperatingSystem::Windows => one > other,
        OperatingSystem::Other => false,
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

/// The thread was preempted, and the CPU that it had went idle. That is how a CPU quota shows on Linux.
pub fn throttled(loaded: &LoadedTrace, queueing: &Queueing) -> Option<Label> {
    let left = queueing.preempted_on?;
    // Had the thread been moved to a busy CPU, it would be waiting its turn there.
    let is_throttled = queueing.whole.nanos() >= MIN_THROTTLED_NANOS
        && queueing.is_on_idle_cpu()
        && !queueing.is_migration
        && loaded.timeline.cpu(left).totals(queueing.span).idle > queueing.span.nanos() / 2;
    is_throttled.then_some(Label::likely(Cause::Throttled, Object::of(ObjectKind::Cpu)))
}

/// Windows stops a throttled thread with a wait reason of its own.
pub fn rate_controlled(_: &LoadedTrace, wait: &Wait) -> Option<Label> {
    wait.reason
        .is_any_of(&["WrCpuRateControl"])
        .then_some(Label::shown(Cause::Throttled, Object::of(ObjectKind::Cpu)))
}

pub fn wake_latency(_: &LoadedTrace, queueing: &Queueing) -> Option<Label> {
    queueing.is_on_idle_cpu().then_some(Label::shown(Cause::WakeLatency, Object::of(ObjectKind::Cpu)))
}

pub fn starved(loaded: &LoadedTrace, queueing: &Queueing) -> Option<Label> {
    let cpu =
        queueing.cpu_held_by(|rival| outranks(loaded.timeline.os, rival.priority, queueing.priority))?;
    Some(Label::shown(Cause::Starved, cpu))
}

/// Together, the other CPUs idled for more than half of the time. A scheduler that was free to move the thread would
/// have done so.
pub fn affinity(loaded: &LoadedTrace, queueing: &Queueing) -> Option<Label> {
    let cpu = queueing.cpu_held_by(|_| true)?;
    let mut idle = 0;
    for lane in loaded.timeline.cpus() {
        idle += lane.totals(queueing.span).idle;
        if idle > queueing.idle + queueing.span.nanos() / 2 {
            return Some(Label::likely(Cause::Affinity, cpu));
        }
    }
    None
}

/// This is asked after `affinity`, so no other CPU is known to have had room.
pub fn overload(loaded: &LoadedTrace, queueing: &Queueing) -> Option<Label> {
    let cpu = queueing.cpu_held_by(|_| true)?;
    let unknown: u64 = loaded.timeline.cpus().map(|lane| lane.totals(queueing.span).unknown).capped_sum();
    let is_shown = unknown <= queueing.span.nanos() / 2 && !loaded.timeline.coverage.omits_cpus();
    Some(Label { cause: Cause::Overload, object: Some(cpu), is_shown })
}
