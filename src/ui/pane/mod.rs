//! A pane is one view of a document: its range of time, cursor, selection, lanes and history of jumps.
//!
//! A *document* is an open trace. A *jump* is a move of the cursor and the view that Backspace undoes. It may *lift*
//! lanes, which lists them together at the top. A *quiet* thread does nothing in the view, and is normally hidden. The
//! *activity* is what a trace holds beside scheduling: slices, counters, interrupts and disk requests.

pub mod cells;
pub mod finder;
pub mod findings;
pub mod groups;
pub mod highlight;
pub mod lanes;
pub mod paired;
mod quiet;
mod tree;
pub mod viewport;

use std::sync::Arc;

use runlane_analysis::graph::chain::{Chain, Woken};
use runlane_model::timeline::Timeline;
use runlane_model::tracks::{Item, LaneAddress, Owner, Track, TrackContext};
use runlane_trace::event::{Mark, Span, ThreadIndex, Time};

use super::document::{Document, VisibleMarks};
use super::jobs::{BackgroundQuery, Job};
use cells::CellCache;
use lanes::{Lane, Lanes};
use viewport::Viewport;

/// How many jumps the user can go back through.
const MAX_HISTORY: usize = 1000;
/// A view that follows a recording shows about this much of it.
const LIVE_NANOS: u64 = 4_000_000_000;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Selection {
    #[default]
    None,
    /// The selection runs from this time to the cursor.
    Growing(Time),
    Fixed(Span),
}

/// How far a pane has come in choosing its first view.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Startup {
    /// The trace is loading, and the command line's options are applied at the end. While `is_untouched`, the user has
    /// not moved, and the view follows the trace as it grows.
    Loading {
        is_untouched: bool,
    },
    Over,
}

/// What going back from a jump restores.
struct JumpOrigin {
    view: Viewport,
    cursor: Time,
    lane: Option<Lane>,
    lifted_owners: Vec<Owner>,
    lifted_track: Option<LaneAddress>,
    links: Vec<Woken>,
}

/// The user's steps through the findings. A *rank* is an index into them.
#[derive(Default)]
pub struct Tour {
    /// The rank of the finding that the user last went to, and where that put the cursor.
    pub visited: Option<(usize, Time)>,
    /// The rank of the finding to go to once they have been worked out.
    pub awaited: Option<usize>,
}

/// The wake-ups that the user is following.
#[derive(Default)]
pub struct WakeTrail {
    /// The wake-ups that are drawn on the lanes.
    pub links: Vec<Woken>,
    /// The chain that the Chain panel lists.
    pub chain: Option<Chain>,
    pub search: Option<Job<WakeSearchResult>>,
}

/// The result of a background search for a waker, a woken thread or a whole chain.
pub enum WakeSearchResult {
    Waker(Option<Woken>),
    Woken(Option<Woken>),
    Chain(Option<Chain>, ChainUse),
}

/// What to do with a wake chain once it is found.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum ChainUse {
    Show,
    Pin,
    Mark,
}

pub struct Pane {
    /// An index into the app's documents.
    pub document: usize,
    pub view: Viewport,
    pub cursor: Time,
    pub selection: Selection,
    pub lanes: Lanes,
    pub cells: CellCache,
    pub tour: Tour,
    pub trail: WakeTrail,
    pub highlight: highlight::Highlight,
    pub finder: finder::Finder,
    pub findings: findings::FindingsState,
    /// Set while the pane is one side of a comparison.
    pub paired: Option<paired::Paired>,
    pub startup: Startup,
    /// The version of the timeline that the lanes were made from.
    pub version: u64,
    /// Whether the footer names the first finding. It does until the first jump after the filter was set.
    pub shows_headline: bool,
    history: Vec<JumpOrigin>,
    /// A jump has changed the lanes anyway, so hiding the quiet ones need not wait for a pause in the keys.
    has_just_jumped: bool,
    /// For each thread, whether it does nothing in the range that was asked about.
    quiet: BackgroundQuery<Span, Arc<[bool]>>,
}

impl Pane {
    pub fn new(document: usize, filter_text: &str) -> Pane {
        let mut lanes = Lanes::default();
        filter_text.clone_into(&mut lanes.arrangement.filter_text);
        Pane {
            document,
            view: Viewport::new(Span::default(), 1),
            cursor: Time::MIN,
            selection: Selection::None,
            lanes,
            cells: CellCache::default(),
            tour: Tour::default(),
            trail: WakeTrail::default(),
            highlight: Default::default(),
            finder: Default::default(),
            findings: Default::default(),
            paired: None,
            startup: Startup::Loading { is_untouched: true },
            version: 0,
            shows_headline: true,
            history: Vec::new(),
            has_just_jumped: false,
            quiet: BackgroundQuery::default(),
        }
    }

    /// A new pane that starts out showing the same.
    pub fn duplicate(&self) -> Pane {
        let Pane { document, view, cursor, version, .. } = *self;
        // Version 0 means that none of the timeline has loaded yet.
        let startup = if version == 0 { self.startup } else { Startup::Over };
        Pane { view, cursor, version, lanes: self.lanes.clone(), startup, ..Pane::new(document, "") }
    }

    /// Notes that the user has acted, so the pane no longer moves by itself.
    pub fn touch(&mut self) {
        if self.findings.request.is_none() {
            self.findings.is_awaited = false;
        }
        self.startup = match self.startup {
            Startup::Loading { .. } => Startup::Loading { is_untouched: false },
            Startup::Over => Startup::Over,
        };
    }

    /// Whether the view moves by itself, as the trace loads or the recording goes on.
    pub fn is_following(&self) -> bool {
        self.startup == Startup::Loading { is_untouched: true }
    }

    /// Takes the user's choices and position from `old`, a pane on an earlier part of the same recording.
    pub fn take_over(&mut self, old: &Pane, old_timeline: &Timeline, timeline: &Timeline) {
        let same_thread = |thread: ThreadIndex| {
            timeline.lifetime_at(old_timeline.thread(thread).tid, old_timeline.history(thread).life().to)
        };
        self.lanes.arrangement = old.lanes.arrangement.for_another_trace();
        self.lanes.arrangement.pins =
            old.lanes.arrangement.pins.iter().filter_map(|&pin| same_thread(pin)).collect();
        self.lanes.regroup(timeline);
        if old.is_following() {
            return;
        }
        self.touch();
        let whole = self.view.whole;
        self.view = Viewport { whole, ..old.view };
        self.cursor = whole.clamp(old.cursor);
        self.selection = old.selection;
        if let Some(thread) = old.lanes.thread().and_then(same_thread) {
            self.lanes.select_thread_or_its_group(thread);
        }
    }

    /// Follows a timeline that has grown.
    pub fn refresh(&mut self, document: &Document, timeline: &Timeline) {
        self.version = document.reader.version;
        self.view.adapt(document.extent(timeline), self.view.columns);
        self.lanes.regroup(timeline);
        self.cursor = self.view.whole.clamp(self.cursor);
        if self.is_following() {
            let whole = self.view.whole;
            if document.options.is_live {
                self.view.show_latest(LIVE_NANOS);
            } else {
                self.view.show(whole);
            }
            self.cursor = if document.options.is_live { whole.to } else { timeline.span.middle() };
            self.lanes.select_first_thread();
        }
    }

    /// Orders the threads by their samples once those have loaded, in a trace without switches.
    pub fn follow_samples(&mut self, document: &Document, timeline: &Timeline) {
        let sampled = document.stacks.loaded.as_ref().map(|stacks| &stacks.sampled_by_thread);
        if let Some(sampled) = sampled.filter(|sampled| sampled.len() != self.lanes.sampled.len()) {
            self.lanes.sampled = Arc::clone(sampled);
            self.lanes.regroup(timeline);
            if self.findings.is_awaited && self.findings.request.is_none() && timeline.coverage.lacks_switches
            {
                self.lanes.select_first_thread();
            }
        }
    }

    /// Adds the activity's tracks to the lanes once it has loaded.
    pub fn follow_activity(&mut self, document: &Document, timeline: &Timeline) {
        if let Some(activity) = &document.activity_loader.loaded
            && self.lanes.activity.is_none()
            && (!activity.is_empty() || activity.cgroups.are_several())
        {
            self.view.adapt(document.extent(timeline), self.view.columns);
            self.cursor = self.view.whole.clamp(self.cursor);
            self.lanes.take_activity(Arc::clone(activity), timeline, self.view.span());
        }
    }

    /// `lines` is the height that is left for lanes, and `screen_height` the pane's share of the screen.
    pub fn resize(&mut self, columns: usize, lines: usize, screen_height: usize, document: &Document) {
        self.view.adapt(self.view.whole, columns);
        // Behind a panel that fills the screen, the lanes stay as they were.
        if lines > 0 && (self.lanes.height, self.lanes.screen_height) != (lines, screen_height) {
            self.lanes.height = lines;
            self.lanes.screen_height = screen_height;
            self.lanes.lay_out(&document.reader.timeline.read());
        }
    }

    /// Starts or collects the background search for findings.
    pub fn look_for_findings(&mut self, document: &Document) {
        self.findings.follow(self.lanes.filter(), document);
    }

    /// Hides the lanes with nothing in view, and starts the background work that the visible ones need.
    ///
    /// `has_paused` says that no key is being held, so lanes may come and go.
    pub fn update_lane_queries(&mut self, document: &mut Document, has_paused: bool) {
        // Quiet threads are looked for only once all has loaded. Until then a thread's lane ends at its last switch, so
        // one that runs on would seem quiet.
        if (has_paused || self.has_just_jumped) && !document.is_growing() {
            self.quiet.ask(self.view.span(), &document.reader, quiet::quiet_threads);
            if !self.quiet.is_working() {
                self.has_just_jumped = false;
            }
            let window = self.view.span();
            if self.lanes.activity.is_some() && self.lanes.window != window {
                self.lanes.window = window;
                self.lanes.lay_out(&document.reader.timeline.read());
            }
            if let Some(quiet) = self.quiet.answer().filter(|&quiet| !Arc::ptr_eq(quiet, &self.lanes.quiet)) {
                self.lanes.quiet = Arc::clone(quiet);
                self.lanes.lay_out(&document.reader.timeline.read());
            }
        }
        for entry in self.lanes.visible() {
            if let Lane::Track(address) = entry.lane {
                document.want_track(address.track);
            }
        }
        self.cells.request_group_index(document, &self.lanes);
    }

    /// Whether the quiet threads are out of date, so that a pause in the keys would give the pane work.
    pub fn awaits_pause(&self) -> bool {
        self.quiet.answer_to(&self.view.span()).is_none_or(|quiet| !Arc::ptr_eq(quiet, &self.lanes.quiet))
    }

    pub fn selected(&self) -> Option<Span> {
        match self.selection {
            Selection::None => None,
            Selection::Growing(anchor) => Some(Span::new(anchor.min(self.cursor), anchor.max(self.cursor))),
            Selection::Fixed(span) => Some(span),
        }
    }

    /// The selection, unless it is a mere instant.
    pub fn selected_range(&self) -> Option<Span> {
        self.selected().filter(|span| span.nanos() > 0)
    }

    /// The range that totals and lists cover: the selection, or else all time, which stays the same as a trace grows.
    pub fn scope(&self) -> Span {
        self.selected_range().unwrap_or(Span::ALL)
    }

    pub fn cursor_cell(&self) -> Span {
        self.view.cell(self.view.nearest_column(self.cursor))
    }

    pub fn move_cursor(&mut self, time: Time) {
        self.cursor = self.view.whole.clamp(time);
        self.view.reveal(self.cursor);
    }

    /// Pans the view. The cursor keeps its column.
    pub fn pan(&mut self, columns: i64) {
        let moved = self.view.pan(columns);
        self.cursor = self.view.span().clamp(self.cursor.shifted(moved));
    }

    pub fn set_filter(&mut self, text: &str, timeline: &Timeline) {
        text.clone_into(&mut self.lanes.arrangement.filter_text);
        self.lanes.regroup(timeline);
        self.tour.visited = None;
        self.shows_headline = true;
    }

    /// Saves the position for [`Pane::go_back`]. Call this before each jump.
    pub fn remember_position(&mut self) {
        self.has_just_jumped = true;
        self.shows_headline = false;
        if self.history.len() == MAX_HISTORY {
            self.history.remove(0);
        }
        self.history.push(JumpOrigin {
            view: self.view,
            cursor: self.cursor,
            lane: self.lanes.lane(),
            lifted_owners: self.lanes.arrangement.lifted_owners.clone(),
            lifted_track: self.lanes.arrangement.lifted_track,
            links: self.trail.links.clone(),
        });
    }

    /// Returns whether there was a jump to go back from.
    pub fn go_back(&mut self, timeline: &Timeline) -> bool {
        let Some(mut origin) = self.history.pop() else { return false };
        origin.view.adapt(self.view.whole, self.view.columns);
        self.view = origin.view;
        self.cursor = origin.cursor;
        self.trail.links = origin.links;
        self.findings.critical_path = None;
        self.lanes.arrangement.lifted_owners = origin.lifted_owners;
        self.lanes.arrangement.lifted_track = origin.lifted_track;
        self.lanes.window = self.view.span();
        self.has_just_jumped = true;
        self.shows_headline = self.history.is_empty();
        // What was quiet after the jump may be what the user was looking at before it.
        self.lanes.quiet = Arc::default();
        self.lanes.lay_out(timeline);
        if let Some(lane) = origin.lane {
            let is_listed = self.lanes.select(lane);
            if !is_listed && let Some(owner) = lane.owner() {
                self.lanes.show(owner, timeline);
            }
        }
        true
    }

    pub fn recorded_marks<'a>(&self, document: &'a Document, timeline: &'a Timeline) -> VisibleMarks<'a> {
        document.recorded_marks(timeline, self.lanes.thread().map(|thread| timeline.thread(thread).tid))
    }

    /// Of the user's marks in the cursor's cell, the shortest. Those that start exactly at the cursor come first.
    pub fn mark_at_cursor<'a>(&self, document: &'a Document) -> Option<&'a Mark> {
        let cell = self.cursor_cell();
        let here =
            document.book.marks.iter().filter(|mark| mark.time < cell.to && mark.span().to >= cell.from);
        here.min_by_key(|mark| (mark.time != self.cursor, mark.span().nanos()))
    }
}

/// A read-only pane with its document and that document's locked timeline.
#[derive(Clone, Copy)]
pub struct PaneContext<'a> {
    pub document: &'a Document,
    pub timeline: &'a Timeline,
    pub pane: &'a Pane,
}

impl<'a> PaneContext<'a> {
    /// The track of a lane, and the data to pass to its methods.
    pub fn track_of(self, lane: LaneAddress) -> (&'a dyn Track, TrackContext<'a>) {
        (self.document.track(lane.track), self.document.track_context(self.timeline))
    }

    /// The item that the current lane has at the cursor, or else the first in the cursor's cell.
    pub fn item_at_cursor(self) -> Option<Item> {
        let lane = self.pane.lanes.address()?;
        let (track, data) = self.track_of(lane);
        track.item_at(data, lane, self.pane.cursor, self.pane.cursor_cell())
    }

    /// The range that holds all the current lane's items.
    pub fn lane_extent(self) -> Option<Span> {
        let lane = self.pane.lanes.address()?;
        let (track, data) = self.track_of(lane);
        track.extent(data, lane)
    }
}
