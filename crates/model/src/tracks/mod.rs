//! Tracks: the kinds of data that the viewer draws along the time axis, behind one trait.
//!
//! A kind of track, such as slices, has *instances*, such as one thread's slices. An instance has one or more *rows*,
//! and each row is a *lane*: one line on the screen. A lane holds *items*, such as one slice.
//!
//! To add a track, write one file with a [`TrackKind`] and its [`Track`], and add a line to [`TRACKS`]. Copy
//! `counters.rs` for recorded events, or `run_queue.rs` for a state that is derived from the timeline. The viewer then
//! lists the track, draws it, steps through it and describes it in the Details panel. The viewer needs new code only
//! for a new variant of [`Columns`] (in `ui/pane/cells`) or of [`Item`] (in `ui/panels/item_at_cursor.rs`).

mod address;
mod columns;
pub mod counters;
mod cpu;
pub mod disk;
mod index;
pub mod interrupts;
mod item;
mod run_queue;
mod seek;
pub mod slices;
mod span_row;
mod thread;

use std::borrow::Cow;

use runlane_trace::base::monitor::Monitor;
use runlane_trace::event::{Span, Time};

pub use address::{LaneAddress, Owner, TrackId};
pub use columns::{BoxLabel, Columns, SpanColumn, ValueUnit};
pub use index::{Placement, TrackIndex, cpu_lane_count};
pub use item::Item;
pub use seek::Seek;

use crate::activity::{Activity, Holder};
use crate::timeline::Timeline;

/// Every kind of track. Lanes that are listed in the same place come in this order.
pub static TRACKS: &[&TrackKind] = &[
    &thread::KIND,
    &cpu::KIND,
    &run_queue::KIND,
    &interrupts::KIND,
    &slices::KIND,
    &counters::KIND,
    &disk::KIND,
];

/// The fixed facts about one kind of track.
pub struct TrackKind {
    pub name: &'static str,
    /// A sentence on what the track shows.
    pub meaning: &'static str,
    pub class: TrackClass,
    /// Under a thread or a CPU, the track is listed only once the user asks for all tracks.
    pub is_optional: bool,
    /// The implementation. For a derived track, it lists the lanes, and stands in until `derive` has finished.
    pub track: &'static dyn Track,
    /// Builds a track whose data takes a pass over the timeline. The viewer calls it in the background when the track
    /// is first shown, and again when the timeline has grown.
    pub derive: Option<DeriveTrack>,
}

pub type DeriveTrack = fn(&Timeline, &Monitor) -> Box<dyn Track>;

/// How a track's lanes relate to their owner, which decides how they are listed and what keys do on them.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum TrackClass {
    /// The state of a thread or a CPU at every instant. The lane is always listed, and stands for its owner: it folds
    /// with the owner's group, and Details gives the owner's totals.
    State,
    /// Items that were recorded now and then. A row is listed only while it has an item in view.
    Events {
        /// What one item is called.
        item_name: &'static str,
        /// Whether an instance can have several rows, which fold into its first.
        has_rows: bool,
    },
}

/// The data that a track reads.
#[derive(Clone, Copy)]
pub struct TrackContext<'a> {
    pub timeline: &'a Timeline,
    /// `None` until the slices, counters, interrupts and disk requests have been read.
    pub activity: Option<&'a Activity>,
}

/// What an instance of a track is called. The name is raw text from the trace, not yet safe to print.
pub struct TrackLabel<'a> {
    pub name: Cow<'a, str>,
    /// The thread, process or CPU to name too, where the lane is not listed under it.
    pub holder: Holder,
}

/// All that the viewer asks of a lane. Each `lane` is a row of one of the track's own instances.
pub trait Track: Send + Sync {
    /// The number of each instance, and where it is listed. The track chooses what the numbers mean.
    fn instances(&self, context: TrackContext) -> Vec<(u32, Placement)>;

    /// How many rows the instance of `lane` has.
    fn row_count(&self, _context: TrackContext, _lane: LaneAddress) -> u32 {
        1
    }

    /// `None` if the kind's name is all that there is to say.
    fn label<'a>(&self, _context: TrackContext<'a>, _lane: LaneAddress) -> Option<TrackLabel<'a>> {
        None
    }

    /// The range that holds all the lane's items, or `None` if it has none yet.
    fn extent(&self, context: TrackContext, lane: LaneAddress) -> Option<Span>;

    /// The item at `time`. A lane with a gap there gives the first item that touches `near` instead.
    fn item_at(&self, context: TrackContext, lane: LaneAddress, time: Time, near: Span) -> Option<Item>;

    /// Where a step to the next or the previous item leads.
    ///
    /// The default suits a lane with no gaps: it goes to the nearest edge of an item that is wide enough to see.
    fn neighbour(&self, context: TrackContext, lane: LaneAddress, seek: Seek) -> Option<Time> {
        let span_at = |time: Time| self.item_at(context, lane, time, Span::new(time, time))?.span();
        seek.visible_edge(self.extent(context, lane)?, span_at)
    }

    /// What the lane holds between each two of the ascending `edges`.
    ///
    /// This runs for every frame, so its cost must follow the number of edges, and not the trace's size.
    fn columns<'a>(&self, context: TrackContext<'a>, lane: LaneAddress, edges: &[Time]) -> Columns<'a>;
}
