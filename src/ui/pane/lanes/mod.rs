//! A pane's list of lanes: which there are, in what order, and which one is current. A lane is one line of the list.
//!
//! A jump *lifts* the lanes that it is about to the top of the list, so that they can be seen together.
//!
//! A *jump* is a move of the cursor and the view that Backspace undoes. An *owner* is the thread or CPU that a lane
//! belongs to. A *brief* group lists only its first few threads. The *activity* is what a trace holds beside
//! scheduling: slices, counters, interrupts and disk requests.

mod listing;

use std::sync::Arc;

use rustc_hash::{FxHashMap, FxHashSet};

use runlane_analysis::filter::Filter;
use runlane_model::activity::Activity;
use runlane_model::timeline::Timeline;
use runlane_model::tracks::{LaneAddress, Owner, TrackContext, TrackIndex, cpu_lane_count};
use runlane_trace::event::{Span, ThreadIndex};

use super::groups::{self, Group, GroupKey, ThreadGrouping, ThreadOrder};

/// With more matching threads than this, groups start out brief.
const MAX_THREADS_ALL_OPEN: usize = 100;
/// The CPUs start out folded if their lanes would take more than one part in this many of the pane's height.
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

/// A lane with its position in the list.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct LaneEntry {
    pub lane: Lane,
    pub role: LaneRole,
    /// The level of indentation.
    pub depth: usize,
    /// How many threads a `More` or `Quiet` lane stands for, or how many rows or tracks fold into any other.
    pub hidden: usize,
}

/// Why a lane is where it is, which decides how it is named.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum LaneRole {
    /// Among the lanes that the last jump lifted to the top.
    Lifted,
    /// Under the heading of its process.
    InProcess,
    /// The only thread of a process with children, which serves as their heading too.
    Parent,
    Plain,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fold {
    Folded,
    /// Only the group's first few threads are listed, so that one large process does not fill the first screen.
    Brief,
    Open,
}

/// The choices that shape the list, made by the user or by a jump.
#[derive(Clone, Default)]
pub struct Arrangement {
    pub filter_text: String,
    pub grouping: ThreadGrouping,
    pub order: ThreadOrder,
    pub pins: Vec<ThreadIndex>,
    /// The threads and CPUs that the last jump lifted to the top, whatever the filter and the folds.
    pub lifted_owners: Vec<Owner>,
    /// The first row of a track with no thread, which the last jump lifted to the top too.
    pub lifted_track: Option<LaneAddress>,
    /// The tracks' first rows and the `ProcessTracks` headings whose fold is the opposite of the default.
    pub toggled_folds: FxHashSet<Lane>,
    /// Whether optional tracks, such as run queues, are listed.
    pub shows_all_tracks: bool,
    pub shows_quiet: bool,
    /// Whether the user has folded the CPUs into one lane. `None` leaves it to the number of CPUs and the height of the
    /// screen.
    pub cpus_folded: Option<bool>,
    /// Reverses the default fold of all groups.
    pub all_folded: bool,
    /// The groups that the user has folded or unfolded one by one.
    pub folds: FxHashMap<GroupKey, Fold>,
}

impl Arrangement {
    /// The choices that name no thread or lane of this trace.
    pub fn for_another_trace(&self) -> Arrangement {
        let Arrangement { grouping, order, shows_all_tracks, shows_quiet, cpus_folded, all_folded, .. } =
            *self;
        let filter_text = self.filter_text.clone();
        Arrangement {
            filter_text,
            grouping,
            order,
            shows_all_tracks,
            shows_quiet,
            cpus_folded,
            all_folded,
            ..Arrangement::default()
        }
    }
}

/// The list itself. After changing the arrangement, call `regroup` for a new filter, grouping or order, and `lay_out`
/// for anything else.
#[derive(Clone, Default)]
pub struct Lanes {
    pub arrangement: Arrangement,
    pub entries: Vec<LaneEntry>,
    /// The index of the current entry.
    pub current: usize,
    /// The index of the first entry on screen.
    pub scroll: usize,
    /// How many entries fit on screen.
    pub height: usize,
    /// The pane's share of the screen's height. Unlike `height`, it stays the same when a panel opens.
    pub screen_height: usize,
    /// Rises whenever the entries or what they stand for may have changed.
    pub revision: u64,
    /// For each thread, the index of the group whose folded lane would sum it.
    pub summed_in: Arc<[Option<u32>]>,
    /// For each thread, whether it does nothing in the view.
    pub quiet: Arc<[bool]>,
    /// For each thread, the weight of its samples, in a trace without switches.
    pub sampled: Arc<[u64]>,
    /// `None` until the activity has been read, and for a trace that has none.
    pub activity: Option<Arc<Activity>>,
    pub tracks: Arc<TrackIndex>,
    /// Rows of events that hold nothing in this range are not listed.
    pub window: Span,
    /// Tracks start out unfolded, because the trace has no switches and so little else to see.
    unfolds_tracks: bool,
    groups: Vec<Group>,
    group_indices: FxHashMap<GroupKey, usize>,
    /// For each thread that matches the filter, the index of its group.
    group_index_of_thread: Vec<Option<u32>>,
    /// How many threads match the filter.
    matching: usize,
    /// How many CPUs have lanes.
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
        self.group_indices.get(&key).map(|&index| index as u32)
    }

    pub fn group(&self, key: GroupKey) -> Option<&Group> {
        self.group_indices.get(&key).map(|&index| &self.groups[index])
    }

    pub fn group_of(&self, thread: ThreadIndex) -> Option<&Group> {
        Some(&self.groups[(*self.group_index_of_thread.get(thread.at())?)? as usize])
    }

    /// A group, and its descendants if they are folded into it.
    pub fn groups_in(&self, key: GroupKey) -> &[Group] {
        let Some(&index) = self.group_indices.get(&key) else { return &[] };
        let group = &self.groups[index];
        &self.groups[index..=index + if self.is_folded(group) { group.descendants } else { 0 }]
    }

    pub fn cpus_are_folded(&self) -> bool {
        let are_many = self.cpus > 2 && self.cpus as usize * LINES_PER_OPEN_CPU > self.screen_height;
        self.arrangement.cpus_folded.unwrap_or(are_many && !self.arrangement.shows_all_tracks)
    }

    fn fold_of(&self, group: &Group) -> Fold {
        let Arrangement { grouping, all_folded, .. } = self.arrangement;
        // Groups by name and by cgroup start out folded, and the others open.
        let usual = if all_folded != matches!(grouping, ThreadGrouping::Name | ThreadGrouping::Cgroup) {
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
        if self.arrangement.grouping == ThreadGrouping::Cgroup {
            self.regroup(timeline);
        } else {
            self.lay_out(timeline);
        }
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
        let is_open = true;
        self.set_open(Lane::Track(lane.first_row()), is_open);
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

    /// Sorts the threads into groups again, and rebuilds the list.
    pub fn regroup(&mut self, timeline: &Timeline) {
        self.groups = groups::gather(
            timeline,
            self.activity.as_deref(),
            &self.filter(),
            self.arrangement.grouping,
            self.arrangement.order,
            &self.sampled,
        );
        self.group_indices =
            self.groups.iter().enumerate().map(|(index, group)| (group.key, index)).collect();
        self.matching = self.groups.iter().map(|group| group.threads.len()).sum();
        self.group_index_of_thread = vec![None; timeline.threads.len()];
        for (index, group) in (0..).zip(&self.groups) {
            for thread in &group.threads {
                self.group_index_of_thread[thread.at()] = Some(index);
            }
        }
        self.cpus = cpu_lane_count(timeline);
        self.refold(timeline);
    }

    /// Works out which group's lane sums each thread, and rebuilds the list. Call this after a group's fold changes.
    fn refold(&mut self, timeline: &Timeline) {
        // For each group, the index of the group that sums it: its own, or a folded ancestor's.
        let mut summing = Vec::with_capacity(self.groups.len());
        while let Some(group) = self.groups.get(summing.len()) {
            summing.extend(std::iter::repeat_n(summing.len() as u32, self.groups_in(group.key).len()));
        }
        let summed_in =
            self.group_index_of_thread.iter().map(|index| index.map(|index| summing[index as usize]));
        // The `Arc` is replaced only if its contents differ, because a new one makes the cell cache rebuild its index
        // of groups.
        if !summed_in.clone().eq(self.summed_in.iter().copied()) {
            self.summed_in = summed_in.collect();
        }
        self.lay_out(timeline);
    }

    /// Rebuilds the entries. The current lane stays current if it is still listed, and on the same line if it can.
    pub fn lay_out(&mut self, timeline: &Timeline) {
        // Until there is activity the index is tiny, and the timeline may still be growing.
        if self.activity.is_none() {
            self.tracks = Arc::new(TrackIndex::new(TrackContext { timeline, activity: None }));
        }
        let current = self.lane();
        let line = self.current.saturating_sub(self.scroll);
        self.entries = listing::entries(self, timeline);
        self.revision += 1;
        if let Some(position) = current.and_then(|lane| self.position(lane)) {
            self.current = position;
            self.scroll =
                if self.scroll == 0 && position < self.height { 0 } else { position.saturating_sub(line) };
        }
        self.step(0);
    }

    pub fn position(&self, lane: Lane) -> Option<usize> {
        self.entries.iter().position(|entry| entry.lane == lane)
    }

    /// Makes `lane` current and scrolls to it. Returns whether it is listed.
    pub fn select(&mut self, lane: Lane) -> bool {
        let Some(position) = self.position(lane) else { return false };
        self.current = position;
        if position < self.scroll || position >= self.scroll + self.height {
            self.scroll = if position < self.height { 0 } else { position - self.height / 2 };
        }
        self.step(0);
        true
    }

    /// Selects the first thread or folded group.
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
            && let Some(&Some(index)) = self.summed_in.get(thread.at())
        {
            self.select(Lane::Group(self.groups[index as usize].key));
        }
    }

    /// Selects the main lane of `owner`, and lifts it to the top if the filter or a fold hides it.
    pub fn show(&mut self, owner: Owner, timeline: &Timeline) {
        if !self.select(Lane::of(owner)) {
            self.lift_to_top(vec![owner], owner, timeline);
        }
    }

    /// Lifts the lanes of `owners` to the top, in place of any that were there, and selects that of `current`.
    pub fn lift_to_top(&mut self, owners: Vec<Owner>, current: Owner, timeline: &Timeline) {
        let mut seen = FxHashSet::default();
        self.arrangement.lifted_track = None;
        // `insert` is false for a repeat, so each owner is listed once.
        self.arrangement.lifted_owners = owners.into_iter().filter(|&owner| seen.insert(owner)).collect();
        self.lay_out(timeline);
        self.scroll = 0;
        self.select(Lane::of(current));
    }

    /// Moves the current lane by `lines`, and scrolls to keep it on screen. With 0, it only clamps and scrolls.
    pub fn step(&mut self, lines: isize) {
        self.current = self.current.saturating_add_signed(lines).min(self.entries.len().saturating_sub(1));
        let min_scroll = (self.current + 1).saturating_sub(self.height.max(1));
        self.scroll =
            self.scroll.min(self.entries.len().saturating_sub(self.height)).clamp(min_scroll, self.current);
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
