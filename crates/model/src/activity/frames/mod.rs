//! Finds the frames that programs drew, and which of them missed their deadlines. Each source of frames is a file, and a
//! line of [`SOURCES`].
//!
//! A frame's deadline comes from the trace if that gives one, else from the display's period, and else from the usual
//! period of the program's frames.

mod android;
mod chrome;
mod presents;

use runlane_trace::event::{Pid, Span, ThreadIndex, Time};
use serde::{Deserialize, Serialize};

use super::{Activity, SliceId, StoredSlice};
use crate::timeline::Timeline;

const SOURCES: [fn(&Timeline, &Activity) -> Vec<Frame>; 3] =
    [android::frames, chrome::frames, presents::frames];

/// The period of most displays, which is assumed where a trace shows none.
const SIXTY_HERTZ_NANOS: u64 = 16_666_667;
/// No display is slower than this, so a longer gap between frames says nothing of the period.
const MAX_PERIOD_NANOS: u64 = 50_000_000;
/// Nor is any faster than this.
const MIN_PERIOD_NANOS: u64 = 2_000_000;
const MIN_GAPS_FOR_A_PERIOD: usize = 4;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Frame {
    pub span: Span,
    /// The time that the frame was allowed.
    pub deadline_nanos: u64,
    pub is_missed: bool,
    pub pid: Option<Pid>,
    /// The UI thread, if the trace has it.
    pub thread: Option<ThreadIndex>,
    /// The render thread, and the span from when it had the frame to itself until it had finished.
    pub rendering: Option<(ThreadIndex, Span)>,
    /// For one of Chrome's missed frames: the slices of its stages, in order.
    pub stages: Vec<SliceId>,
    /// The slices that stand for the frame, the chief first. There is at least one.
    pub slices: Vec<SliceId>,
}

#[derive(Default, Serialize, Deserialize)]
pub struct Frames {
    /// In the order of their starts.
    pub list: Vec<Frame>,
    /// The sorted slices of the missed frames, each with its frame's index.
    missed_slices: Vec<(SliceId, u32)>,
}

impl Frames {
    pub(super) fn find(timeline: &Timeline, activity: &Activity) -> Frames {
        let mut list: Vec<Frame> = SOURCES.iter().flat_map(|source| source(timeline, activity)).collect();
        list.sort_by_key(|frame| (frame.span.from, frame.slices[0]));
        let missed = (0..).zip(&list).filter(|(_, frame)| frame.is_missed);
        let mut missed_slices: Vec<(SliceId, u32)> =
            missed.flat_map(|(index, frame)| frame.slices.iter().map(move |&slice| (slice, index))).collect();
        missed_slices.sort_unstable();
        Frames { list, missed_slices }
    }

    pub fn missed(&self) -> impl DoubleEndedIterator<Item = &Frame> {
        self.list.iter().filter(|frame| frame.is_missed)
    }

    /// The missed frame that a slice stands for, if any.
    pub fn missed_by(&self, slice: SliceId) -> Option<&Frame> {
        let position = self.missed_slices.binary_search_by_key(&slice, |&(own, _)| own).ok()?;
        Some(&self.list[self.missed_slices[position].1 as usize])
    }

    /// The indices in one row of a track of the slices that stand for missed frames, ascending.
    pub fn missed_in(&self, track: u32, row: u32, from_index: u32) -> impl Iterator<Item = u32> {
        let first =
            self.missed_slices.partition_point(|&(own, _)| own < SliceId { track, row, at: from_index });
        let in_row = self.missed_slices[first..]
            .iter()
            .take_while(move |(own, _)| (own.track, own.row) == (track, row));
        in_row.map(|(own, _)| own.at)
    }
}

/// The ended slices whose names `is_wanted` accepts, in the order of their starts.
fn slices_named(activity: &Activity, is_wanted: impl Fn(&str) -> bool) -> Vec<StoredSlice<'_>> {
    let mut slices = activity.slices_named(is_wanted);
    slices.retain(|slice| slice.label.is_ended);
    slices
}

/// The median gap between ascending times that follow a display's refreshes, if there are enough to tell.
fn period_of(times: &[Time]) -> Option<u64> {
    let gaps = times.windows(2).map(|pair| pair[1] - pair[0]);
    let mut gaps: Vec<u64> = gaps.filter(|gap| (MIN_PERIOD_NANOS..=MAX_PERIOD_NANOS).contains(gap)).collect();
    gaps.sort_unstable();
    (gaps.len() >= MIN_GAPS_FOR_A_PERIOD).then(|| gaps[gaps.len() / 2])
}
