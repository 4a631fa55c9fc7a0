//! Works out each visible lane's cells: a glyph and a colour for each column, with labels over them.
//!
//! Lanes are queried here, apart from painting. The cells are kept until the view moves, and the sums of folded lanes
//! also through a pan. Each variant of a track's [`Columns`] has a file that draws it.

mod bars;
mod boxes;
mod levels;
mod occupants;
mod overlap;
mod ranges;
mod samples;
mod states;
mod sums;

use std::sync::Arc;

use ratatui::style::Color;
use rustc_hash::FxHashMap;
pub use states::LONG_READY_DIVISOR;
use unicode_width::UnicodeWidthStr;

use runlane_model::timeline::{GroupIndex, Load, Timeline};
use runlane_model::tracks::{Columns, LaneAddress};
use runlane_trace::event::{ThreadIndex, Time};

use super::lanes::{Lane, Lanes};
use super::viewport::Viewport;
use crate::report::units;
use crate::ui::document::Document;
use crate::ui::jobs::BackgroundQuery;
use crate::ui::theme::{self, Theme};

/// The cache starts afresh once scrolling has filled it with this many screens of lanes.
const MAX_CACHED_SCREENS: usize = 8;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct LaneCell {
    pub glyph: char,
    pub colour: Color,
    /// On a CPU's lane, the thread that runs for the whole cell.
    pub thread: Option<ThreadIndex>,
}

const fn cell(glyph: char, colour: Color) -> LaneCell {
    LaneCell { glyph, colour, thread: None }
}

const BLANK: LaneCell = cell(' ', Color::Reset);
const UNKNOWN: LaneCell = cell(theme::UNKNOWN, theme::WAITING);

/// Text that is written over a lane's cells.
pub struct Label {
    pub column: usize,
    pub text: String,
    /// Whether the label stands on a full bar, and so is drawn in reverse video.
    pub is_filled: bool,
}

#[derive(Default)]
pub struct LaneCells {
    pub cells: Vec<LaneCell>,
    pub labels: Vec<Label>,
    /// The number to the right of the lane, such as its share of running.
    pub figure: Option<(String, Color)>,
    /// The lane is waiting for background work, so it is queried again for the next frame.
    is_provisional: bool,
}

impl LaneCells {
    /// A lane that shows a message instead of cells.
    fn of_words(text: &str) -> LaneCells {
        let label = Label { column: 0, text: text.to_owned(), is_filled: false };
        LaneCells { labels: vec![label], ..LaneCells::default() }
    }

    fn provisional(self) -> LaneCells {
        LaneCells { is_provisional: true, ..self }
    }

    /// Replaces one cell, and drops any label that would hide it.
    fn overwrite(&mut self, column: usize, cell: LaneCell) {
        self.cells[column] = cell;
        self.labels.retain(|label| !(label.column..label.column + label.text.width()).contains(&column));
    }
}

#[derive(Default)]
pub struct CellCache {
    /// The view, and the versions of the timeline, the stacks and the list of lanes, that `lanes` was made for. The
    /// `bool` says whether the activity had been loaded.
    valid_for: Option<(Viewport, u64, u64, u64, bool)>,
    lanes: FxHashMap<Lane, LaneCells>,
    /// The mean numbers of running and of ready threads, in each column of the whole trace.
    pub overview: Vec<Load>,
    overview_version: u64,
    /// Speeds up the sums of large folded groups.
    index: BackgroundQuery<Partition, GroupIndex>,
    /// The sums that were last needed, for reuse after a pan.
    sums: Option<sums::LaneSums>,
    /// How many lanes have been queried, for tests.
    pub queries: u64,
}

/// For each thread, the group whose folded lane sums it: [`Lanes::summed_in`]. It is compared by address, since it is
/// replaced only when it changes.
#[derive(Clone)]
struct Partition(Arc<[Option<u32>]>);

impl PartialEq for Partition {
    fn eq(&self, other: &Partition) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }
}

/// All that a lane's cells depend on.
pub struct CellInputs<'a> {
    pub document: &'a Document,
    pub timeline: &'a Timeline,
    pub lanes: &'a Lanes,
    pub view: Viewport,
    pub theme: Theme,
}

impl CellCache {
    pub fn get(&self, lane: Lane) -> Option<&LaneCells> {
        self.lanes.get(&lane)
    }

    /// Starts to index the groups once a folded one is on screen.
    pub fn request_group_index(&mut self, document: &Document, lanes: &Lanes) {
        let is_folded = |lane: Lane| matches!(lane, Lane::Group(_)) && has_cells(lanes, lane);
        if !document.is_growing() && lanes.visible().iter().any(|entry| is_folded(entry.lane)) {
            let build =
                |timeline: &Timeline, Partition(summed_in), _: &_| GroupIndex::build(timeline, &summed_in);
            self.index.ask(Partition(Arc::clone(&lanes.summed_in)), &document.reader, build);
        }
    }

    /// Works out the cells of the visible lanes that are not cached.
    pub fn update(&mut self, inputs: &CellInputs) {
        let CellInputs { document, timeline, lanes, view, .. } = *inputs;
        let version = document.reader.version;
        if (self.overview_version, self.overview.len()) != (version, view.columns) {
            self.overview = timeline.load(view.whole, view.columns);
            self.overview_version = version;
        }
        let key =
            Some((view, version, document.stacks.version, lanes.revision, document.activity().is_some()));
        let is_stale = self.valid_for != key;
        self.valid_for = key;
        if is_stale || self.lanes.len() > MAX_CACHED_SCREENS * lanes.height {
            self.lanes.clear();
        }
        self.lanes.retain(|_, cells| !cells.is_provisional);
        let visible = lanes.visible().iter().map(|entry| entry.lane);
        let missing: Vec<Lane> =
            visible.filter(|&lane| has_cells(lanes, lane) && !self.lanes.contains_key(&lane)).collect();
        self.queries += missing.len() as u64;

        let edges = view.edges();
        let index = self.index.answer_to(&Partition(Arc::clone(&lanes.summed_in)));
        let sums = sums::LaneSums::of(&missing, index, self.sums.as_ref(), inputs);
        for lane in missing {
            let cells = match lane {
                Lane::Track(address) => track_cells(address, &edges, inputs),
                Lane::Cpus => sums.all_cpus(inputs),
                Lane::Group(key) => sums.group(key, &edges, inputs),
                Lane::More(key) => sums::hidden_exits(key, inputs),
                Lane::Pins | Lane::Quiet | Lane::ProcessTracks(_) => LaneCells::default(),
            };
            self.lanes.insert(lane, cells);
        }
        if !sums.is_empty() {
            self.sums = Some(sums);
        }
    }
}

/// Whether a lane has cells. An unfolded heading has none.
fn has_cells(lanes: &Lanes, lane: Lane) -> bool {
    match lane {
        Lane::Cpus => lanes.cpus_are_folded(),
        Lane::Group(key) => lanes.group(key).is_some_and(|group| lanes.is_folded(group)),
        Lane::Pins | Lane::Quiet | Lane::ProcessTracks(_) => false,
        Lane::Track(_) | Lane::More(_) => true,
    }
}

fn track_cells(lane: LaneAddress, edges: &[Time], inputs: &CellInputs) -> LaneCells {
    let document = inputs.document;
    let cells = match document.track(lane.track).columns(document.track_context(inputs.timeline), lane, edges)
    {
        Columns::Pending => LaneCells::of_words("working…").provisional(),
        Columns::States(thread, shares) => states::cells(thread, &shares, edges, inputs),
        Columns::Occupants(shares) => occupants::cells(&shares, inputs),
        Columns::Levels(means) => levels::cells(&means),
        Columns::Ranges(bounds, unit) => ranges::cells(bounds, unit, edges, inputs),
        Columns::Boxes(columns, label_of) => boxes::cells(&columns, &label_of, inputs),
        Columns::Bars(columns, name_of) => bars::cells(&columns, &name_of, inputs),
    };
    if document.is_deriving(lane.track) { cells.provisional() } else { cells }
}

/// A lane's figure, the number to its right, as a percentage.
fn share_of(part: u64, whole: u64) -> Option<(String, Color)> {
    Some((units::percent(part, whole), theme::DIM))
}

/// Neighbouring columns that have the same value.
struct ColumnRun<T> {
    first: usize,
    length: usize,
    value: T,
}

/// The runs of equal values, leaving out those of `None`.
fn runs<T: PartialEq + Copy>(values: &[Option<T>]) -> impl Iterator<Item = ColumnRun<T>> {
    let mut next = 0;
    values.chunk_by(|a, b| a == b).filter_map(move |run| {
        next += run.len();
        Some(ColumnRun { first: next - run.len(), length: run.len(), value: run[0]? })
    })
}
