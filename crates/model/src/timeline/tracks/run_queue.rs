//! How many threads are waiting for each CPU.
//!
//! Few traces record a move from one queue to another, so a ready thread counts on the CPU that it next gets.

use runlane_trace::base::monitor::Monitor;
use runlane_trace::event::{Interval, Occupant, Span, State, ThreadIndex, Time};

use super::{Columns, Item, Owner, Track, TrackKind, TrackSource};
use crate::store::arena::Arena;
use crate::store::curve::Curve;
use crate::timeline::{CpuShares, Timeline};

pub static KIND: TrackKind = TrackKind {
    name: "run queue",
    meaning: "The threads that the trace shows ready, and that next ran on this CPU.",
    is_of: |owner| owner.cpu().is_some(),
    source: TrackSource::Derived(build),
};

/// The changes of about a million switches are sorted at a time, which bounds the memory.
const CHECKPOINTS_PER_WINDOW: usize = 1024;

struct RunQueues {
    arena: Arena,
    by_cpu: Vec<Curve>,
}

/// A time, and 1 for a thread that joins a queue or -1 for one that leaves it.
type Change = (Time, i8);

fn build(timeline: &Timeline, monitor: &Monitor) -> Box<dyn Track> {
    let by_cpu = timeline.cpus().map(|_| Curve::new(timeline.span.from)).collect();
    let mut queues = RunQueues { arena: Arena::default(), by_cpu };
    let mut from = timeline.span.from;
    for &to in timeline.checkpoints.iter().step_by(CHECKPOINTS_PER_WINDOW).chain([&timeline.span.to]) {
        let window = Span::new(from, to);
        let mut changes = vec![Vec::new(); queues.by_cpu.len()];
        for thread in timeline.thread_indices().take_while(|_| !monitor.is_stopped()) {
            add_changes(timeline, thread, window, &mut changes);
        }
        for (curve, mut changes) in queues.by_cpu.iter_mut().zip(changes) {
            changes.sort_unstable();
            let mut depth = 0_u64;
            for (time, change) in changes {
                curve.push(&mut queues.arena, depth, time);
                depth = depth.wrapping_add_signed(change.into());
            }
            curve.push(&mut queues.arena, 0, window.to);
        }
        from = window.to;
    }
    Box::new(queues)
}

fn add_changes(timeline: &Timeline, thread: ThreadIndex, window: Span, by_cpu: &mut [Vec<Change>]) {
    let mut ready: Option<Span> = None;
    for Interval { span, state } in timeline.history(thread).intervals_from(window.from) {
        if let (Some(ready), State::Running { cpu: Some(cpu), .. }) = (ready, state)
            && let Some(changes) = by_cpu.get_mut(cpu as usize)
        {
            changes.extend([(ready.from, 1), (ready.to, -1)]);
        }
        if span.from >= window.to {
            return;
        }
        ready = matches!(state, State::Ready { .. }).then(|| span.clipped_to(window));
    }
}

impl RunQueues {
    /// The timeline may have gained CPUs since.
    fn of(&self, owner: Owner) -> Option<(u32, &Curve)> {
        owner.cpu().and_then(|cpu| Some((cpu, self.by_cpu.get(cpu as usize)?)))
    }
}

impl Track for RunQueues {
    fn columns(&self, timeline: &Timeline, owner: Owner, edges: &[Time]) -> Columns {
        let Some((cpu, curve)) = self.of(owner) else { return Columns::Levels(Vec::new()) };
        let mean = |(area, shares): (u64, CpuShares)| {
            let nanos = shares.busy + shares.idle + shares.unknown;
            (area > 0 || shares.unknown == 0).then(|| area as f64 / nanos.max(1) as f64)
        };
        let areas = curve.areas(&self.arena, edges);
        Columns::Levels(areas.into_iter().zip(timeline.cpu(cpu).shares(edges)).map(mean).collect())
    }

    fn item_at(&self, timeline: &Timeline, owner: Owner, time: Time) -> Option<Item> {
        let (cpu, curve) = self.of(owner)?;
        let (span, depth) = curve.step_at(&self.arena, time)?;
        let unknown =
            timeline.cpu(cpu).cpu_slice_at(time).filter(|cpu_slice| cpu_slice.state == Occupant::Unknown);
        Some(Item::Level(match unknown {
            Some(unknown) if depth == 0 => Interval { span: span.clipped_to(unknown.span), state: None },
            _ => Interval { span, state: Some(depth) },
        }))
    }
}
