//! How a lane of any track is identified.
//!
//! A *track* is a kind of data that is drawn along the time axis, such as slices. It has *instances*, such as one
//! thread's slices. Each row of an instance is a *lane*: one line on the screen.

use runlane_trace::event::ThreadIndex;

use super::{TRACKS, TrackClass, TrackKind};

/// A kind of track, as an index into [`TRACKS`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct TrackId(u8);

impl TrackId {
    const THREAD: TrackId = TrackId(0);
    const CPU: TrackId = TrackId(1);

    pub fn all() -> impl Iterator<Item = TrackId> {
        (0..TRACKS.len() as u8).map(TrackId)
    }

    pub(super) fn of(kind: &TrackKind) -> TrackId {
        TrackId::all().find(|id| std::ptr::eq(id.kind(), kind)).expect("every kind is in TRACKS")
    }

    pub fn index(self) -> usize {
        self.0.into()
    }

    pub fn kind(self) -> &'static TrackKind {
        TRACKS[self.index()]
    }
}

/// The CPU or the thread that a lane is listed under.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Owner {
    Cpu(u32),
    Thread(ThreadIndex),
}

impl Owner {
    pub fn thread(self) -> Option<ThreadIndex> {
        if let Owner::Thread(thread) = self { Some(thread) } else { None }
    }

    pub fn cpu(self) -> Option<u32> {
        if let Owner::Cpu(cpu) = self { Some(cpu) } else { None }
    }
}

/// One row of one instance of a track.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct LaneAddress {
    pub track: TrackId,
    /// A number from [`Track::instances`](super::Track::instances).
    pub instance: u32,
    pub row: u32,
    /// `None` for a lane that is listed under a process or at the top level.
    pub owner: Option<Owner>,
}

impl LaneAddress {
    /// The lane that bears the owner's name: a thread's states, or a CPU's occupants.
    pub fn main_lane_of(owner: Owner) -> LaneAddress {
        let track = match owner {
            Owner::Cpu(_) => TrackId::CPU,
            Owner::Thread(_) => TrackId::THREAD,
        };
        LaneAddress { track, instance: 0, row: 0, owner: Some(owner) }
    }

    pub fn kind(self) -> &'static TrackKind {
        self.track.kind()
    }

    /// Whether the lane's class is [`TrackClass::State`].
    pub fn is_state(self) -> bool {
        self.kind().class == TrackClass::State
    }

    pub fn with_row(self, row: u32) -> LaneAddress {
        LaneAddress { row, ..self }
    }

    pub fn first_row(self) -> LaneAddress {
        self.with_row(0)
    }

    pub fn thread(self) -> Option<ThreadIndex> {
        self.owner?.thread()
    }

    pub fn cpu(self) -> Option<u32> {
        self.owner?.cpu()
    }
}
