//! Builds the entries of the list of lanes, from the top down: lifted lanes, CPUs, tracks of no process, pinned
//! threads, and then the groups of threads.
//!
//! *Lifted* lanes are those that the last jump, such as to a delay, put at the top. An *owner* is a thread or a CPU,
//! and a track's *head* is its first row. A *brief* group lists only its first few threads. A *quiet* thread does
//! nothing in the view, and is normally hidden.

use runlane_model::timeline::Timeline;
use runlane_model::tracks::{Item, LaneAddress, Owner, TrackContext};
use runlane_trace::event::ThreadIndex;
use rustc_hash::FxHashSet;

use super::{Arrangement, Fold, Lane, LaneEntry, LaneRole, Lanes};
use crate::ui::pane::groups::{Group, GroupKey, ThreadGrouping};

/// How many threads a brief group lists.
const BRIEF_THREADS: usize = 6;
/// A tree is about processes, so it lists fewer threads of each.
const BRIEF_THREADS_IN_TREE: usize = 2;
/// With this many matching threads or fewer, quiet ones are listed too.
const MAX_THREADS_NEVER_QUIET: usize = 8;

pub fn entries(lanes: &Lanes, timeline: &Timeline) -> Vec<LaneEntry> {
    let context = TrackContext { timeline, activity: lanes.activity.as_deref() };
    let mut builder = ListBuilder { lanes, context, entries: Vec::new(), listed_above: FxHashSet::default() };
    builder.add_all();
    builder.entries
}

struct ListBuilder<'a> {
    lanes: &'a Lanes,
    context: TrackContext<'a>,
    entries: Vec<LaneEntry>,
    /// The lifted and pinned owners, which are left out of their usual positions.
    listed_above: FxHashSet<Owner>,
}

impl ListBuilder<'_> {
    fn add_all(&mut self) {
        let lanes = self.lanes;
        let Arrangement { lifted_owners, lifted_track, pins, .. } = &lanes.arrangement;
        for &owner in lifted_owners {
            self.add_owner(owner, LaneRole::Lifted, 0);
        }
        self.listed_above.extend(lifted_owners);
        if let Some(head) = *lifted_track {
            self.add_rows(head, LaneRole::Lifted, 0);
        }
        if lanes.cpus > 0 {
            self.add(Lane::Cpus, 0, 0);
            if !lanes.cpus_are_folded() {
                for cpu in 0..lanes.cpus {
                    self.add_owner(Owner::Cpu(cpu), LaneRole::Plain, 1);
                }
            }
        }
        for head in lanes.tracks.top_level() {
            self.add_track(head, LaneRole::Plain, 0);
        }
        self.add_process_tracks(None, 0);
        if !pins.is_empty() {
            self.add(Lane::Pins, 0, 0);
            for &thread in pins {
                self.add_owner(Owner::Thread(thread), LaneRole::Plain, 1);
            }
            self.listed_above.extend(pins.iter().copied().map(Owner::Thread));
        }
        self.add_groups();
    }

    /// `depth` is the level of indentation, and `hidden` is how many threads or tracks the lane stands for.
    fn add(&mut self, lane: Lane, depth: usize, hidden: usize) {
        self.entries.push(LaneEntry { lane, role: LaneRole::Plain, depth, hidden });
    }

    /// Adds the main lane of a thread or a CPU, and the tracks under it.
    fn add_owner(&mut self, owner: Owner, role: LaneRole, depth: usize) {
        if self.listed_above.contains(&owner) {
            return;
        }
        let lanes = self.lanes;
        for head in lanes.tracks.of_owner(owner) {
            if lanes.arrangement.shows_all_tracks || !head.kind().is_optional {
                self.add_track(head, role, depth);
            }
        }
    }

    /// Adds the track whose first row is `head`, unless a jump has lifted it to the top.
    fn add_track(&mut self, head: LaneAddress, role: LaneRole, depth: usize) {
        if self.lanes.arrangement.lifted_track != Some(head) {
            self.add_rows(head, role, depth);
        }
    }

    /// Adds `head` if any row of its track is worth listing, and the deeper rows too if the track is unfolded.
    fn add_rows(&mut self, head: LaneAddress, role: LaneRole, depth: usize) {
        let entry =
            |row: LaneAddress, hidden: usize| LaneEntry { lane: Lane::Track(row), role, depth, hidden };
        let has_first_row = self.is_worth_listing(head);
        let deeper_rows: Vec<LaneAddress> =
            self.rows_of(head).skip(1).filter(|&row| self.is_worth_listing(row)).collect();
        if !has_first_row && deeper_rows.is_empty() {
            return;
        }
        self.entries.push(entry(head, deeper_rows.len()));
        if !deeper_rows.is_empty() && self.lanes.is_open(Lane::Track(head)) {
            self.entries.extend(deeper_rows.into_iter().map(|row| entry(row, 0)));
        }
    }

    fn rows_of(&self, head: LaneAddress) -> impl Iterator<Item = LaneAddress> + use<> {
        (0..head.kind().track.row_count(self.context, head)).map(move |row| head.with_row(row))
    }

    /// A row of events is listed only if it has an item in `Lanes::window`, the range in view. A row of states and the
    /// current lane are always listed.
    fn is_worth_listing(&self, row: LaneAddress) -> bool {
        if row.is_state() || self.lanes.address() == Some(row) {
            return true;
        }
        let window = self.lanes.window;
        row.kind().track.item_at(self.context, row, window.from, window).and_then(Item::span).is_some()
    }

    /// Adds the heading of a process's own tracks, and those tracks if it is unfolded.
    fn add_process_tracks(&mut self, process: Option<u32>, depth: usize) {
        let lanes = self.lanes;
        let heading = Lane::ProcessTracks(process);
        let is_listed_here = |&head: &LaneAddress| {
            lanes.arrangement.lifted_track != Some(head)
                && self.rows_of(head).any(|row| self.is_worth_listing(row))
        };
        let count = lanes.tracks.of_process(process).filter(is_listed_here).count();
        if count == 0 && lanes.lane() != Some(heading) {
            return;
        }
        self.add(heading, depth, count);
        if lanes.is_open(heading) {
            for head in lanes.tracks.of_process(process) {
                self.add_track(head, LaneRole::InProcess, depth + 1);
            }
        }
    }

    fn add_groups(&mut self) {
        let lanes = self.lanes;
        let current = self.lanes.lane();
        // The current lane never vanishes from under the user.
        let is_quiet = |thread: ThreadIndex| {
            lanes.matching > MAX_THREADS_NEVER_QUIET
                && lanes.quiet.get(thread.at()) == Some(&true)
                && lanes.thread() != Some(thread)
        };
        let is_wanted = |thread: &ThreadIndex| lanes.arrangement.shows_quiet || !is_quiet(*thread);
        // For each group, the index of the first group from there on that has something to show.
        let mut next_wanted = vec![usize::MAX; lanes.groups.len() + 1];
        for (index, group) in lanes.groups.iter().enumerate().rev() {
            let has_any = current == Some(Lane::Group(group.key)) || group.threads.iter().any(is_wanted);
            next_wanted[index] = if has_any { index } else { next_wanted[index + 1] };
        }
        let mut index = 0;
        while let Some(group) = lanes.groups.get(index) {
            let after_descendants = index + 1 + group.descendants;
            if next_wanted[index] >= after_descendants {
                index = after_descendants;
            } else if lanes.is_folded(group) {
                self.add(Lane::Group(group.key), group.depth, 0);
                index = after_descendants;
            } else {
                // A quiet parent with no heading stays, for its children's sake.
                let threads = group.threads.iter().filter(|thread| !group.has_heading() || is_wanted(thread));
                self.add_open(group, threads.copied().collect());
                index += 1;
            }
        }
        let quiet = lanes.groups.iter().flat_map(|group| &group.threads).filter(|&&thread| is_quiet(thread));
        let quiet = quiet.filter(|&&thread| !self.listed_above.contains(&Owner::Thread(thread))).count();
        if quiet > 0 {
            self.add(Lane::Quiet, 0, quiet);
        }
    }

    /// Adds a group that is not folded: its heading if it needs one, `threads`, and its process's tracks.
    fn add_open(&mut self, group: &Group, mut threads: Vec<ThreadIndex>) {
        threads.retain(|&thread| !self.listed_above.contains(&Owner::Thread(thread)));
        let is_current = self.lanes.lane() == Some(Lane::Group(group.key));
        let heads_threads = group.has_heading() && (!threads.is_empty() || is_current);
        let has_heading = heads_threads || group.descendants > 0 && threads.len() != 1;
        let role = match group.key {
            GroupKey::Process(Some(_)) if has_heading => LaneRole::InProcess,
            _ if group.descendants > 0 => LaneRole::Parent,
            _ => LaneRole::Plain,
        };
        if has_heading {
            self.add(Lane::Group(group.key), group.depth, 0);
        }
        let brief_count = if self.lanes.arrangement.grouping == ThreadGrouping::Tree {
            BRIEF_THREADS_IN_TREE
        } else {
            BRIEF_THREADS
        };
        // Hiding a single thread would save nothing, since the `More` lane would take its line.
        let is_brief = self.lanes.fold_of(group) == Fold::Brief && threads.len() > brief_count + 1;
        let depth = if has_heading { group.depth + 1 } else { group.depth };
        let mut hidden = 0;
        for (rank, &thread) in threads.iter().enumerate() {
            if is_brief && rank >= brief_count && self.lanes.thread() != Some(thread) {
                hidden += 1;
            } else {
                self.add_owner(Owner::Thread(thread), role, depth);
            }
        }
        if hidden > 0 {
            self.add(Lane::More(group.key), depth, hidden);
        }
        if let GroupKey::Process(process @ Some(_)) = group.key {
            self.add_process_tracks(process, group.depth + 1);
        }
    }
}
