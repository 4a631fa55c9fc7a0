//! The kinds of lane. Each answers the same questions, so the viewer can show one that it has never heard of.

mod cpu;
mod run_queue;
mod thread;

use runlane_trace::base::monitor::Monitor;
use runlane_trace::event::{CpuSlice, Interval, Span, ThreadIndex, Time};

use super::{CpuShares, Shares, Timeline};

/// An owner's lanes come in this order. Its first is always shown, and the others on request.
pub static TRACKS: [&TrackKind; 3] = [&thread::KIND, &cpu::KIND, &run_queue::KIND];

/// A place in [`TRACKS`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct TrackId(pub usize);

impl TrackId {
    pub const THREAD: TrackId = TrackId(0);
    pub const CPU: TrackId = TrackId(1);

    pub fn kind(self) -> &'static TrackKind {
        TRACKS[self.0]
    }

    pub fn all_of(owner: Owner) -> impl Iterator<Item = TrackId> {
        (0..TRACKS.len()).map(TrackId).filter(move |track| (track.kind().is_of)(owner))
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Owner {
    Cpu(u32),
    Thread(ThreadIndex),
}

pub struct TrackKind {
    pub name: &'static str,
    /// A sentence on what it shows.
    pub meaning: &'static str,
    pub is_of: fn(Owner) -> bool,
    pub source: TrackSource,
}

pub enum TrackSource {
    /// It reads the timeline as that stands.
    Direct(&'static dyn Track),
    /// It is worked out in the background when it is first shown, and again when the timeline has grown.
    Derived(fn(&Timeline, &Monitor) -> Box<dyn Track>),
}

/// It is asked only about owners that its kind is of.
pub trait Track: Send + Sync {
    /// Between each two of the ascending `edges`. The cost must follow their number, and not the trace's size.
    fn columns(&self, timeline: &Timeline, owner: Owner, edges: &[Time]) -> Columns;

    fn item_at(&self, timeline: &Timeline, owner: Owner, time: Time) -> Option<Item>;

    /// Its items lie within this.
    fn extent(&self, timeline: &Timeline, _: Owner) -> Span {
        timeline.span
    }
}

/// The viewer has a look for each of these.
pub enum Columns {
    States(ThreadIndex, Vec<Shares>),
    Occupants(Vec<CpuShares>),
    /// The mean in each column, or `None` where the trace cannot tell.
    Levels(Vec<Option<f64>>),
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Item {
    Interval(Interval),
    CpuSlice(CpuSlice),
    Level(Interval<Option<u64>>),
}

impl Item {
    pub fn span(self) -> Span {
        match self {
            Item::Interval(interval) => interval.span,
            Item::CpuSlice(cpu_slice) => cpu_slice.span,
            Item::Level(level) => level.span,
        }
    }
}

impl Owner {
    pub fn thread(self) -> Option<ThreadIndex> {
        if let Owner::Thread(thread) = self { Some(thread) } else { None }
    }

    pub fn cpu(self) -> Option<u32> {
        if let Owner::Cpu(cpu) = self { Some(cpu) } else { None }
    }
}
