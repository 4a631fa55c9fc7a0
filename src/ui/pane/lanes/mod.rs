//! The list of lanes: which there are, in what order, and which one is current.

mod listing;
mod shelves;
mod strand;

use std::sync::Arc;

use rustc_hash::{FxHashMap, FxHashSet};
pub use shelves::Shelves;
pub use strand::Strand;

use runlane_analysis::filter::Filter;
use runlane_model::activity::Activity;
use runlane_model::timeline::Timeline;
use runlane_model::timeline::tracks::{Owner, TrackId};
use runlane_trace::event::{Span, ThreadIndex};

use super::groups::{self, Group, GroupKey, Grouping, Order};

const MAX_THREADS_ALL_OPEN: usize = 100;
/// The CPUs start out folded if they would take more than one line in this many.
const LINES_PER_OPEN_CPU: usize = 7;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Lane {
    Track(TrackId, Owner),
    /// With the owner that it lies under.
    Strand(Strand, Option<Owner>),
    /// Heads a process's asynchronous slices and its counters, or those of no process.
    Shelf(Option<u32>),
    Cpus,
    Pins,
    Group(GroupKey),
    /// Stands for the threads that a brief group leaves out.
    More(GroupKey),
    /// Stands for the threads that do nothing in the view.
    Quiet,
}

impl Lane {
    pub fn of(owner: Owner) -> Lane {
        Lane::Track(if owner.cpu().is_some() { TrackId::CPU } else { TrackId::THREAD }, owner)
    }

    pub fn owner(self) -> Option<Owner> {
        match self {
            Lane::Track(_, owner) => Some(owner),
            Lane::Strand(_, owner) => owner,
            _ => None,
        }
    }

    pub fn strand(self) -> Option<Strand> {
        if let Lane::Strand(strand, _) = self { Some(strand) } else { None }
    }
}

/// A lane, and where it stands.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Entry {
    pub lane: Lane,
    pub place: Place,
    /// How far it is indented.
    pub depth: usize,
    /// The threads that it stands for if it is `More` or `Quiet`, or the lanes that are folded into it.
    pub hidden: usize,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Place {
    /// Among the lanes that the last jump was about.
    Together,
    /// Under the heading of its process.
    InProcess,
    /// It is the only thread of a process with children, and so their heading too.
    Parent,
    Elsewhere,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fold {
    Folded,
    /// Only its first few threads, so that one large process does not fill the first screen.
    Brief,
    Open,
}

/// What the user has chosen, or a jump has.
#[derive(Clone, Default)]
pub struct Arrangement {
    pub filter_text: String,
    pub grouping: Grouping,
    pub order: Order,
    pub pins: Vec<ThreadIndex>,
    /// They come first, whatever the filter and the folds.
    pub together: Vec<Owner>,
    /// One of no thread that comes first too.
    pub featured: Option<Strand>,
    /// The first rows and the shelves that are not folded as they are at first.
    pub flipped: FxHashSet<Lane>,
    pub shows_all_tracks: bool,
    pub shows_quiet: bool,
    pub cpus_folded: Option<bool>,
    pub all_folded: bool,
    pub folds: FxHashMap<GroupKey, Fold>,
}

/// After a change to the arrangement, call `regroup` if it is to the filter, the grouping or the order, and
/// `lay_out` if not.
#[derive(Clone, Default)]
pub struct Lanes {
    pub arrangement: Arrangement,
    pub entries: Vec<Entry>,
    pub current: usize,
    pub scroll: usize,
    /// The entries that there is room for.
    pub height: usize,
    /// Of the pane with the usual panel, so that opening a list does not fold the CPUs.
    pub screen_height: usize,
    /// Rises whenever the entries or what they stand for may have changed.
    pub revision: u64,
    /// For each thread, the place of the group whose lane would sum it.
    pub summed_in: Arc<[Option<u32>]>,
    /// For each thread.
    pub quiet: Arc<[bool]>,
    /// For each thread, the weight of its samples, in a trace without switches.
    pub sampled: Arc<[u64]>,
    pub shelves: Option<Arc<Shelves>>,
    /// Strands that hold nothing in this are not listed.
    pub window: Span,
    /// There is little else to see, so tracks start out open.
    unfolds_tracks: bool,
    groups: Vec<Group>,
    places: FxHashMap<GroupKey, usize>,
    /// For each thread that matches the filter, its group's place.
    place_of_thread: Vec<Option<u32>>,
    matching: usize,
    cpus: u32,
}

impl Lanes {
    pub fn filter(&self) -> Filter {
        Filter::new(&self.arrangement.filter_text)
    }

    pub fn lane(&self) -> Option<Lane> {
        self.entries.get(self.current).map(|entry| entry.lane)
    }

    pub fn thread(&self) -> Option<ThreadIndex> {
        self.lane()?.owner()?.thread()
    }

    pub fn visible(&self) -> &[Entry] {
        &self.entries[self.scroll.min(self.entries.len())..self.entries.len().min(self.scroll + self.height)]
    }

    pub fn has_matches(&self) -> bool {
        self.matching > 0
    }

    pub fn place_of(&self, key: GroupKey) -> Option<u32> {
        self.places.get(&key).map(|&place| place as u32)
    }

    pub fn group(&self, key: GroupKey) -> Option<&Group> {
        self.places.get(&key).map(|&place| &self.groups[place])
    }

    pub fn group_of(&self, thread: ThreadIndex) -> Option<&Group> {
        Some(&self.groups[(*self.place_of_thread.get(thread.at())?)? as usize])
    }

    /// A group, and its descendants if they are folded into it.
    pub fn groups_in(&self, key: GroupKey) -> &[Group] {
        let Some(&place) = self.places.get(&key) else { return &[] };
        let group = &self.groups[place];
        &self.groups[place..=place + if self.is_folded(group) { group.descendants } else { 0 }]
    }

    pub fn cpus_are_folded(&self) -> bool {
        let are_many = self.cpus > 2 && self.cpus as usize * LINES_PER_OPEN_CPU > self.screen_height;
        self.arrangement.cpus_folded.unwrap_or(are_many && !self.arrangement.shows_all_tracks)
    }

    fn fold_of(&self, group: &Group) -> Fold {
        let Arrangement { grouping, all_folded, .. } = self.arrangement;
        let usual = if all_folded != (grouping == Grouping::Name) {
            Fold::Folded
        } else if self.matching <= MAX_THREADS_ALL_OPEN || self.groups.len() == 1 {
            Fold::Open
        } else {
            Fold::Brief
        };
        self.arrangement.folds.get(&group.key).copied().unwrap_or(usual)
    }

    pub fn is_folded(&self, group: &Group) -> bool {
        (group.has_heading() || group.descendants > 0) && self.fold_of(group) == Fold::Folded
    }

    pub fn take_activity(&mut self, activity: Arc<Activity>, timeline: &Timeline, window: Span) {
        self.shelves = Some(Arc::new(Shelves::new(activity, timeline, self.cpus)));
        self.unfolds_tracks = timeline.coverage.lacks_switches;
        self.window = window;
        self.lay_out();
    }

    pub fn lane_of(&self, strand: Strand) -> Lane {
        Lane::Strand(
            strand,
            self.shelves.as_ref().and_then(|shelves| strand.owner(&shelves.activity, shelves.cpus)),
        )
    }

    /// For a shelf, or a strand's first row.
    pub fn is_open(&self, head: Lane) -> bool {
        self.unfolds_tracks != self.arrangement.flipped.contains(&head)
    }

    fn set_open(&mut self, head: Lane, is_open: bool) {
        match is_open == self.unfolds_tracks {
            true => self.arrangement.flipped.remove(&head),
            false => self.arrangement.flipped.insert(head),
        };
    }

    /// Brings it to the top with its fellow rows, under its thread if it has one. `window` is the view.
    pub fn show_strand(&mut self, strand: Strand, beside: Vec<Owner>, window: Span) {
        let lane = self.lane_of(strand);
        let thread = lane.owner().filter(|owner| owner.thread().is_some());
        self.set_open(self.lane_of(strand.in_row(0)), true);
        self.arrangement.featured = Some(strand.in_row(0)).filter(|_| thread.is_none());
        self.arrangement.together =
            beside.into_iter().filter(|&other| Some(other) != thread).chain(thread).collect();
        self.window = window;
        self.lay_out();
        self.scroll = 0;
        self.select(lane);
    }

    /// The lanes of the last jump go back to their places.
    pub fn disperse(&mut self) {
        self.arrangement.together.clear();
        self.arrangement.featured = None;
        self.lay_out();
    }

    pub fn regroup(&mut self, timeline: &Timeline) {
        self.groups = groups::gather(
            timeline,
            &self.filter(),
            self.arrangement.grouping,
            self.arrangement.order,
            &self.sampled,
        );
        self.places = self.groups.iter().enumerate().map(|(place, group)| (group.key, place)).collect();
        self.matching = self.groups.iter().map(|group| group.threads.len()).sum();
        self.place_of_thread = vec![None; timeline.threads.len()];
        for (place, group) in (0..).zip(&self.groups) {
            group.threads.iter().for_each(|thread| self.place_of_thread[thread.at()] = Some(place));
        }
        self.cpus = if timeline.shows_scheduling() || timeline.is_cut { timeline.cpu_count() } else { 0 };
        self.refold();
    }

    /// After a change of folds.
    fn refold(&mut self) {
        let mut summing = Vec::with_capacity(self.groups.len());
        while let Some(group) = self.groups.get(summing.len()) {
            summing.extend(std::iter::repeat_n(summing.len() as u32, self.groups_in(group.key).len()));
        }
        let summed_in = self.place_of_thread.iter().map(|place| place.map(|place| summing[place as usize]));
        if !summed_in.clone().eq(self.summed_in.iter().copied()) {
            self.summed_in = summed_in.collect();
        }
        self.lay_out();
    }

    /// The current lane stays current if it is still there, and on the same line if it can.
    pub fn lay_out(&mut self) {
        let current = self.lane();
        let line = self.current.saturating_sub(self.scroll);
        self.entries = listing::entries(self);
        self.revision += 1;
        if let Some(at) = current.and_then(|lane| self.position(lane)) {
            self.current = at;
            self.scroll = if self.scroll == 0 && at < self.height { 0 } else { at.saturating_sub(line) };
        }
        self.step(0);
    }

    pub fn position(&self, lane: Lane) -> Option<usize> {
        self.entries.iter().position(|entry| entry.lane == lane)
    }

    /// Whether there is such a lane.
    pub fn select(&mut self, lane: Lane) -> bool {
        let Some(at) = self.position(lane) else { return false };
        self.current = at;
        if at < self.scroll || at >= self.scroll + self.height {
            self.scroll = if at < self.height { 0 } else { at - self.height / 2 };
        }
        self.step(0);
        true
    }

    /// Or the first group, if all are folded.
    pub fn select_first_thread(&mut self) {
        let is_of_threads = |entry: &&Entry| match entry.lane {
            Lane::Group(key) => self.group(key).is_some_and(|group| self.is_folded(group)),
            lane => lane.owner().and_then(Owner::thread).is_some(),
        };
        if let Some(entry) = self.entries.iter().find(is_of_threads) {
            self.select(entry.lane);
        }
    }

    pub fn select_thread_or_its_group(&mut self, thread: ThreadIndex) {
        if !self.select(Lane::of(Owner::Thread(thread)))
            && let Some(&Some(place)) = self.summed_in.get(thread.at())
        {
            self.select(Lane::Group(self.groups[place as usize].key));
        }
    }

    /// One that the filter or a fold hides is put at the top.
    pub fn show(&mut self, owner: Owner) {
        if !self.select(Lane::of(owner)) {
            self.bring_together(vec![owner], owner);
        }
    }

    pub fn bring_together(&mut self, owners: Vec<Owner>, current: Owner) {
        let mut seen = FxHashSet::default();
        self.arrangement.featured = None;
        self.arrangement.together = owners.into_iter().filter(|&owner| seen.insert(owner)).collect();
        self.lay_out();
        self.scroll = 0;
        self.select(Lane::of(current));
    }

    pub fn step(&mut self, lines: isize) {
        self.current = self.current.saturating_add_signed(lines).min(self.entries.len().saturating_sub(1));
        let lowest = (self.current + 1).saturating_sub(self.height.max(1));
        self.scroll =
            self.scroll.min(self.entries.len().saturating_sub(self.height)).clamp(lowest, self.current);
    }

    pub fn toggle_fold(&mut self) {
        match self.lane() {
            Some(Lane::Strand(strand, _)) => {
                let head = self.lane_of(strand.in_row(0));
                self.set_open(head, !self.is_open(head));
                self.select(head);
                self.lay_out();
            }
            Some(shelf @ Lane::Shelf(_)) => {
                self.set_open(shelf, !self.is_open(shelf));
                self.lay_out();
            }
            Some(Lane::Cpus | Lane::Track(_, Owner::Cpu(_))) => {
                self.arrangement.cpus_folded = Some(!self.cpus_are_folded());
                self.lay_out();
                self.select(Lane::Cpus);
            }
            Some(Lane::Quiet) => {
                self.arrangement.shows_quiet = !self.arrangement.shows_quiet;
                self.lay_out();
            }
            Some(Lane::More(key)) => self.set_fold(key, Fold::Open),
            Some(Lane::Group(key)) => {
                let is_folded = self.group(key).is_some_and(|group| self.is_folded(group));
                self.set_fold(key, if is_folded { Fold::Open } else { Fold::Folded });
            }
            Some(Lane::Track(_, Owner::Thread(thread))) if !self.arrangement.pins.contains(&thread) => {
                if let Some(group) = self.group_of(thread) {
                    self.set_fold(group.key, Fold::Folded);
                }
            }
            _ => {}
        }
    }

    fn set_fold(&mut self, key: GroupKey, fold: Fold) {
        self.arrangement.folds.insert(key, fold);
        self.refold();
        if fold == Fold::Folded {
            self.select(Lane::Group(key));
        }
    }

    pub fn toggle_all_folds(&mut self) {
        let thread = self.thread();
        self.arrangement.all_folded = !self.arrangement.all_folded;
        self.arrangement.folds.clear();
        self.refold();
        if let Some(thread) = thread {
            self.select_thread_or_its_group(thread);
        }
    }
}
