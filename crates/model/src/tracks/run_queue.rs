//! The track of how many threads are waiting for each CPU. It is derived from the threads' lanes.
//!
//! Few traces record a move from one queue to another, so a ready thread counts on the CPU that it next gets.

use runlane_trace::base::monitor::Monitor;
use runlane_trace::event::{Interval, Occupant, Span, State, ThreadIndex, Time};

use super::{Columns, Item, LaneAddress, Placement, Track, TrackClass, TrackContext, TrackKind};
use crate::store::arena::Arena;
use crate::store::curve::Curve;
use crate::timeline::{CpuShares, Timeline};

pub static KIND: TrackKind = TrackKind {
    name: "run queue",
    meaning: "The threads that the trace shows ready, and that next ran on this CPU.",
    class: TrackClass::State,
    is_optional: true,
    track: &RunQueueTrack { depths: None },
    derive: Some(derive),
};

/// The depths are derived one window of time after another, which bounds the memory. The timeline notes a *checkpoint*
/// time after every `CHECKPOINT_SWITCHES` switches, so a window has about a million switches.
const CHECKPOINTS_PER_WINDOW: usize = 1024;

struct RunQueueTrack {
    /// `None` in the track that stands in until the depths have been derived.
    depths: Option<QueueDepths>,
}

struct QueueDepths {
    /// Holds the curves' rows.
    arena: Arena,
    by_cpu: Vec<Curve>,
}

/// A time, and the change in a queue's depth then: `JOINS` or `LEAVES`.
type DepthChange = (Time, i8);
const JOINS: i8 = 1;
const LEAVES: i8 = -1;

fn derive(timeline: &Timeline, monitor: &Monitor) -> Box<dyn Track> {
    let mut arena = Arena::default();
    let mut by_cpu: Vec<Curve> = timeline.cpus().map(|_| Curve::new(timeline.span.from)).collect();
    let mut from = timeline.span.from;
    for &to in timeline.checkpoints.iter().step_by(CHECKPOINTS_PER_WINDOW).chain([&timeline.span.to]) {
        let window = Span::new(from, to);
        let mut changes = vec![Vec::new(); by_cpu.len()];
        for thread in timeline.thread_indices() {
            if monitor.is_stopped() {
                break;
            }
            add_changes(timeline, thread, window, &mut changes);
        }
        for (curve, mut changes) in by_cpu.iter_mut().zip(changes) {
            changes.sort_unstable();
            let mut depth = 0_u64;
            for (time, change) in changes {
                curve.push(&mut arena, depth, time);
                depth = depth.wrapping_add_signed(change.into());
            }
            curve.push(&mut arena, 0, window.to);
        }
        from = window.to;
    }
    Box::new(RunQueueTrack { depths: Some(QueueDepths { arena, by_cpu }) })
}

/// Adds both ends of each of the thread's ready intervals, clipped to `window`, to the CPU that the thread ran on next.
fn add_changes(timeline: &Timeline, thread: ThreadIndex, window: Span, by_cpu: &mut [Vec<DepthChange>]) {
    let mut ready: Option<Span> = None;
    for Interval { span, state } in timeline.history(thread).intervals_from(window.from) {
        if let (Some(ready), State::Running { cpu: Some(cpu), .. }) = (ready, state)
            && let Some(changes) = by_cpu.get_mut(cpu as usize)
        {
            changes.extend([(ready.from, JOINS), (ready.to, LEAVES)]);
        }
        if span.from >= window.to {
            return;
        }
        ready = if let State::Ready { .. } = state { Some(span.clipped_to(window)) } else { None };
    }
}

impl QueueDepths {
    /// The lane's CPU and its curve. `None` for a CPU that the timeline gained after the curves were derived.
    fn curve_of(&self, lane: LaneAddress) -> Option<(u32, &Curve)> {
        let cpu = lane.cpu()?;
        Some((cpu, self.by_cpu.get(cpu as usize)?))
    }
}

impl Track for RunQueueTrack {
    fn instances(&self, _: TrackContext) -> Vec<(u32, Placement)> {
        let only_instance = 0;
        vec![(only_instance, Placement::EveryCpu)]
    }

    fn extent(&self, context: TrackContext, _: LaneAddress) -> Option<Span> {
        let is_derived = self.depths.is_some();
        if is_derived { Some(context.timeline.span) } else { None }
    }

    fn item_at(&self, context: TrackContext, lane: LaneAddress, time: Time, _: Span) -> Option<Item> {
        let depths = self.depths.as_ref()?;
        let (cpu, curve) = depths.curve_of(lane)?;
        let (span, depth) = curve.step_at(&depths.arena, time)?;
        // Where the CPU's own state is unknown, a queue that seems empty may not be.
        let level = match context.timeline.cpu(cpu).cpu_slice_at(time) {
            Some(cpu_slice) if cpu_slice.state == Occupant::Unknown && depth == 0 => {
                Interval { span: span.clipped_to(cpu_slice.span), state: None }
            }
            _ => Interval { span, state: Some(depth) },
        };
        Some(Item::Level(level))
    }

    fn columns<'a>(&self, context: TrackContext<'a>, lane: LaneAddress, edges: &[Time]) -> Columns<'a> {
        let Some(depths) = &self.depths else { return Columns::Pending };
        let Some((cpu, curve)) = depths.curve_of(lane) else { return Columns::Levels(Vec::new()) };
        // An area is a depth times nanoseconds. A column with an area of 0 has no mean if the CPU's state is unknown in
        // any of it, since the queue may only seem empty.
        let mean = |(area, shares): (u64, CpuShares)| {
            let nanos = shares.busy + shares.idle + shares.unknown;
            (area > 0 || shares.unknown == 0).then(|| area as f64 / nanos.max(1) as f64)
        };
        let areas = curve.areas(&depths.arena, edges);
        Columns::Levels(areas.into_iter().zip(context.timeline.cpu(cpu).shares(edges)).map(mean).collect())
    }
}
