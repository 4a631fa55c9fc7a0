//! The list of lanes: which there are, in what order, and which one is current.

mod listing;

use std::sync::Arc;

use rustc_hash::{FxHashMap, FxHashSet};

use runlane_analysis::filter::Filter;
use runlane_model::activity::Activity;
use runlane_model::timeline::Timeline;
use runlane_model::tracks::{LaneAddress, Owner, TrackContext, TrackIndex, cpu_lane_count};
use runlane_trace::event::{Span, ThreadIndex};

use super::groups::{self, Group, GroupKey, ThreadGrouping, ThreadOrder};

const MAX_THREADS_ALL_OPEN: usize = 100;
/// The CPUs start out folded if they would take more than one line in this many.
const LINES_PER_OPEN_CPU: usize = 7;

/// One line of the list: a row of a track, or a heading.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Lane {
    Track(LaneAddress),
    /// The heading of a process's own tracks, such as counters. `None` heads the tracks of no process.
    ProcessTracks(Option<u32>),
    /// The heading of the CPUs.
    Cpus,
    /// The heading of the pinned threads.
    Pins,
    /// The heading of a group of threads.
    Group(GroupKey),
    /// Stands for the threads that a brief group leaves out.
    More(GroupKey),
    /// Stands for the threads that do nothing in the view.
    Quiet,
}

impl Lane {
    /// The main lane of a thread or a CPU.
    pub fn of(owner: Owner) -> Lane {
        Lane::Track(LaneAddress::main_lane_of(owner))
    }

    pub fn address(self) -> Option<LaneAddress> {
        if let Lane::Track(address) = self { Some(address) } else { None }
    }

    pub fn owner(self) -> Option<Owner> {
        self.address()?.owner
    }

    /// The owner, if this lane shows the owner's state rather than events under it.
    pub fn state_owner(self) -> Option<Owner> {
        self.address().filter(|address| address.is_state())?.owner
    }

    /// Whether the lane shows recorded events, such as slices.
    pub fn shows_events(self) -> bool {
        self.address().is_some_and(|address| !address.is_state())
    }
}

/// A lane, and where it stands.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct LaneEntry {
    pub lane: Lane,
    pub role: LaneRole,
    /// How far it is indented.
    pub depth: usize,
    /// The threads that it stands for if it is `More` or `Quiet`, or the lanes that are folded into it.
    pub hidden: usize,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum LaneRole {
    /// Among the lanes that the last jump was about.
    Lifted,
    /// Under the heading of its process.
    InProcess,
    /// It is the only thread of a process with children, and so their heading too.
    Parent,
    Plain,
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
    pub grouping: ThreadGrouping,
    pub order: ThreadOrder,
    pub pins: Vec<ThreadIndex>,
    /// They come first, whatever the filter and the folds.
    pub lifted_owners: Vec<Owner>,
    /// The first row of a track with no thread, which the last jump lifted to the top too.
    pub lifted_track: Option<LaneAddress>,
    /// The first rows and the shelves that are not folded as they are at first.
    pub toggled_folds: FxHashSet<Lane>,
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
    pub entries: Vec<LaneEntry>,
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
    /// `None` until the activity has been read, and for a trace that has none.
    pub activity: Option<Arc<Activity>>,
    pub tracks: Arc<TrackIndex>,
    /// Rows of events that hold nothing in this range are not listed.
    pub window: Span,
    /// There is little else to see, so tracks start out open.
    unfolds_tracks: bool,
    groups: Vec<Group>,
    group_indices: FxHashMap<GroupKey, usize>,
    /// For each thread that matches the filter, its group's place.
    group_index_of_thread: Vec<Option<u32>>,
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

    /// The address of the current lane, unless that is a heading.
    pub fn address(&self) -> Option<LaneAddress> {
        self.lane()?.address()
    }

    pub fn thread(&self) -> Option<ThreadIndex> {
        self.lane()?.owner()?.thread()
    }

    pub fn visible(&self) -> &[LaneEntry] {
        &self.entries[self.scroll.min(self.entries.len())..self.entries.len().min(self.scroll + self.height)]
    }

    pub fn has_matches(&self) -> bool {
        self.matching > 0
    }

    pub fn group_index(&self, key: GroupKey) -> Option<u32> {
        self.group_indices.get(&key).map(|&place| place as u32)
    }

    pub fn group(&self, key: GroupKey) -> Option<&Group> {
        self.group_indices.get(&key).map(|&place| &self.groups[place])
    }

    pub fn group_of(&self, thread: ThreadIndex) -> Option<&Group> {
        Some(&self.groups[(*self.group_index_of_thread.get(thread.at())?)? as usize])
    }

    /// A group, and its descendants if they are folded into it.
    pub fn groups_in(&self, key: GroupKey) -> &[Group] {
        let Some(&place) = self.group_indices.get(&key) else { return &[] };
        let group = &self.groups[place];
        &self.groups[place..=place + if self.is_folded(group) { group.descendants } else { 0 }]
    }

    pub fn cpus_are_folded(&self) -> bool {
        let are_many = self.cpus > 2 && self.cpus as usize * LINES_PER_OPEN_CPU > self.screen_height;
        self.arrangement.cpus_folded.unwrap_or(are_many && !self.arrangement.shows_all_tracks)
    }

    fn fold_of(&self, group: &Group) -> Fold {
        let Arrangement { grouping, all_folded, .. } = self.arrangement;
        let usual = if all_folded != (grouping == ThreadGrouping::Name) {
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

    /// Adds the tracks that the activity has. `window` is the view.
    pub fn take_activity(&mut self, activity: Arc<Activity>, timeline: &Timeline, window: Span) {
        self.tracks = Arc::new(TrackIndex::new(TrackContext { timeline, activity: Some(&activity) }));
        self.activity = Some(activity);
        self.unfolds_tracks = timeline.coverage.lacks_switches;
        self.window = window;
        self.lay_out(timeline);
    }

    /// Whether `head`, a track's first row or a [`Lane::ProcessTracks`], is unfolded.
    pub fn is_open(&self, head: Lane) -> bool {
        self.unfolds_tracks != self.arrangement.toggled_folds.contains(&head)
    }

    fn set_open(&mut self, head: Lane, is_open: bool) {
        if is_open == self.unfolds_tracks {
            self.arrangement.toggled_folds.remove(&head);
        } else {
            self.arrangement.toggled_folds.insert(head);
        }
    }

    /// Lifts a lane's whole track to the top, with its thread if it has one, and makes the lane current.
    ///
    /// The lanes of the owners in `beside` go above it. `window` is the view.
    pub fn lift_track(
        &mut self,
        lane: LaneAddress,
        mut beside: Vec<Owner>,
        window: Span,
        timeline: &Timeline,
    ) {
        self.set_open(Lane::Track(lane.first_row()), true);
        if let Some(thread) = lane.thread().map(Owner::Thread) {
            beside.retain(|&other| other != thread);
            beside.push(thread);
            self.arrangement.lifted_track = None;
        } else {
            self.arrangement.lifted_track = Some(lane.first_row());
        }
        self.arrangement.lifted_owners = beside;
        self.window = window;
        self.lay_out(timeline);
        self.scroll = 0;
        self.select(Lane::Track(lane));
    }

    /// Returns the lanes that the last jump lifted to their usual positions.
    pub fn clear_lifted(&mut self, timeline: &Timeline) {
        self.arrangement.lifted_owners.clear();
        self.arrangement.lifted_track = None;
        self.lay_out(timeline);
    }

    pub fn regroup(&mut self, timeline: &Timeline) {
        self.groups = groups::gather(
            timeline,
            &self.filter(),
            self.arrangement.grouping,
            self.arrangement.order,
            &self.sampled,
        );
        self.group_indices =
            self.groups.iter().enumerate().map(|(place, group)| (group.key, place)).collect();
        self.matching = self.groups.iter().map(|group| group.threads.len()).sum();
        self.group_index_of_thread = vec![None; timeline.threads.len()];
        for (place, group) in (0..).zip(&self.groups) {
            group.threads.iter().for_each(|thread| self.group_index_of_thread[thread.at()] = Some(place));
        }
        self.cpus = cpu_lane_count(timeline);
        self.refold(timeline);
    }

    /// After a change of folds.
    fn refold(&mut self, timeline: &Timeline) {
        let mut summing = Vec::with_capacity(self.groups.len());
        while let Some(group) = self.groups.get(summing.len()) {
            summing.extend(std::iter::repeat_n(summing.len() as u32, self.groups_in(group.key).len()));
        }
        let summed_in =
            self.group_index_of_thread.iter().map(|place| place.map(|place| summing[place as usize]));
        if !summed_in.clone().eq(self.summed_in.iter().copied()) {
            self.summed_in = summed_in.collect();
        }
        self.lay_out(timeline);
    }

    /// The current lane stays current if it is still there, and on the same line if it can.
    pub fn lay_out(&mut self, timeline: &Timeline) {
        // Until there is activity the index is tiny, and the timeline may still be growing.
        if self.activity.is_none() {
            self.tracks = Arc::new(TrackIndex::new(TrackContext { timeline, activity: None }));
        }
        let current = self.lane();
        let line = self.current.saturating_sub(self.scroll);
        self.entries = listing::entries(self, timeline);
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
        let is_of_threads = |entry: &&LaneEntry| match entry.lane {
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
    pub fn show(&mut self, owner: Owner, timeline: &Timeline) {
        if !self.select(Lane::of(owner)) {
            self.lift_to_top(vec![owner], owner, timeline);
        }
    }

    pub fn lift_to_top(&mut self, owners: Vec<Owner>, current: Owner, timeline: &Timeline) {
        let mut seen = FxHashSet::default();
        self.arrangement.lifted_track = None;
        self.arrangement.lifted_owners = owners.into_iter().filter(|&owner| seen.insert(owner)).collect();
        self.lay_out(timeline);
        self.scroll = 0;
        self.select(Lane::of(current));
    }

    pub fn step(&mut self, lines: isize) {
        self.current = self.current.saturating_add_signed(lines).min(self.entries.len().saturating_sub(1));
        let lowest = (self.current + 1).saturating_sub(self.height.max(1));
        self.scroll =
            self.scroll.min(self.entries.len().saturating_sub(self.height)).clamp(lowest, self.current);
    }

    /// Folds or unfolds whatever the current lane heads or belongs to.
    pub fn toggle_fold(&mut self, timeline: &Timeline) {
        let Some(lane) = self.lane() else { return };
        match lane {
            Lane::Track(address) => match lane.state_owner() {
                Some(Owner::Cpu(_)) => self.toggle_cpus(timeline),
                Some(Owner::Thread(thread)) => self.fold_group_of(thread, timeline),
                None => {
                    let head = Lane::Track(address.first_row());
                    self.set_open(head, !self.is_open(head));
                    self.select(head);
                    self.lay_out(timeline);
                }
            },
            Lane::ProcessTracks(_) => {
                self.set_open(lane, !self.is_open(lane));
                self.lay_out(timeline);
            }
            Lane::Cpus => self.toggle_cpus(timeline),
            Lane::Quiet => {
                self.arrangement.shows_quiet = !self.arrangement.shows_quiet;
                self.lay_out(timeline);
            }
            Lane::More(key) => self.set_fold(key, Fold::Open, timeline),
            Lane::Group(key) => {
                let is_folded = self.group(key).is_some_and(|group| self.is_folded(group));
                self.set_fold(key, if is_folded { Fold::Open } else { Fold::Folded }, timeline);
            }
            Lane::Pins => {}
        }
    }

    fn toggle_cpus(&mut self, timeline: &Timeline) {
        self.arrangement.cpus_folded = Some(!self.cpus_are_folded());
        self.lay_out(timeline);
        self.select(Lane::Cpus);
    }

    /// Does nothing for a pinned thread, which is not listed in its group.
    fn fold_group_of(&mut self, thread: ThreadIndex, timeline: &Timeline) {
        if !self.arrangement.pins.contains(&thread)
            && let Some(group) = self.group_of(thread)
        {
            self.set_fold(group.key, Fold::Folded, timeline);
        }
    }

    fn set_fold(&mut self, key: GroupKey, fold: Fold, timeline: &Timeline) {
        self.arrangement.folds.insert(key, fold);
        self.refold(timeline);
        if fold == Fold::Folded {
            self.select(Lane::Group(key));
        }
    }

    pub fn toggle_all_folds(&mut self, timeline: &Timeline) {
        let thread = self.thread();
        self.arrangement.all_folded = !self.arrangement.all_folded;
        self.arrangement.folds.clear();
        self.refold(timeline);
        if let Some(thread) = thread {
            self.select_thread_or_its_group(thread);
        }
    }
}
