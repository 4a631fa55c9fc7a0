//! Making the entries of the list, from the top down.

use rustc_hash::FxHashSet;

use super::{Arrangement, Entry, Fold, Lane, Lanes, Place};
use crate::event::ThreadIndex;
use crate::timeline::tracks::{Owner, TrackId};
use crate::ui::pane::groups::{Group, GroupKey, Grouping};

const BRIEF_THREADS: usize = 6;
/// A tree is about processes.
const BRIEF_THREADS_IN_TREE: usize = 2;
/// So few are in nobody's way, even if they are quiet.
const MAX_THREADS_NEVER_QUIET: usize = 8;

pub fn entries(lanes: &Lanes) -> Vec<Entry> {
    Listing::of(lanes).entries
}

struct Listing<'a> {
    lanes: &'a Lanes,
    entries: Vec<Entry>,
    /// Those that are listed above their usual place.
    lifted: FxHashSet<Owner>,
}

impl<'a> Listing<'a> {
    fn of(lanes: &'a Lanes) -> Listing<'a> {
        let Arrangement { together, pins, .. } = &lanes.arrangement;
        let mut listing = Listing { lanes, entries: Vec::new(), lifted: FxHashSet::default() };
        together.iter().for_each(|&owner| listing.add_owner(owner, Place::Together, 0));
        listing.lifted.extend(together);
        if lanes.cpus > 0 {
            listing.add(Lane::Cpus, 0, 0);
            for cpu in (0..lanes.cpus).filter(|_| !lanes.cpus_are_folded()) {
                listing.add_owner(Owner::Cpu(cpu), Place::Elsewhere, 1);
            }
        }
        if !pins.is_empty() {
            listing.add(Lane::Pins, 0, 0);
            pins.iter().for_each(|&thread| listing.add_owner(Owner::Thread(thread), Place::Elsewhere, 1));
            listing.lifted.extend(pins.iter().copied().map(Owner::Thread));
        }
        listing.add_groups();
        listing
    }

    fn add(&mut self, lane: Lane, depth: usize, hidden: usize) {
        self.entries.push(Entry { lane, place: Place::Elsewhere, depth, hidden });
    }

    fn add_owner(&mut self, owner: Owner, place: Place, depth: usize) {
        if !self.lifted.contains(&owner) {
            let count = if self.lanes.arrangement.shows_all_tracks { usize::MAX } else { 1 };
            let entry = |track: TrackId| Entry { lane: Lane::Track(track, owner), place, depth, hidden: 0 };
            self.entries.extend(TrackId::all_of(owner).take(count).map(entry));
        }
    }

    fn add_groups(&mut self) {
        let (lanes, current) = (self.lanes, self.lanes.lane());
        // The current lane never vanishes from under the user.
        let is_quiet = |thread: ThreadIndex| {
            lanes.matching > MAX_THREADS_NEVER_QUIET
                && lanes.quiet.get(thread.at()) == Some(&true)
                && lanes.thread() != Some(thread)
        };
        let is_wanted = |thread: &ThreadIndex| lanes.arrangement.shows_quiet || !is_quiet(*thread);
        // For each group, the first from it on that has something to show.
        let mut next_wanted = vec![usize::MAX; lanes.groups.len() + 1];
        for (place, group) in lanes.groups.iter().enumerate().rev() {
            let has_any = current == Some(Lane::Group(group.key)) || group.threads.iter().any(is_wanted);
            next_wanted[place] = if has_any { place } else { next_wanted[place + 1] };
        }
        let mut place = 0;
        while let Some(group) = lanes.groups.get(place) {
            if next_wanted[place] > place + group.descendants {
                place += 1 + group.descendants;
            } else if lanes.is_folded(group) {
                self.add(Lane::Group(group.key), group.depth, 0);
                place += 1 + group.descendants;
            } else {
                // A quiet parent with no heading stays, for its children's sake.
                let threads = group.threads.iter().filter(|thread| !group.has_heading() || is_wanted(thread));
                self.add_open(group, threads.copied().collect());
                place += 1;
            }
        }
        let quiet = lanes.groups.iter().flat_map(|group| &group.threads).filter(|&&thread| is_quiet(thread));
        let quiet = quiet.filter(|&&thread| !self.lifted.contains(&Owner::Thread(thread))).count();
        if quiet > 0 {
            self.add(Lane::Quiet, 0, quiet);
        }
    }

    fn add_open(&mut self, group: &Group, mut threads: Vec<ThreadIndex>) {
        threads.retain(|&thread| !self.lifted.contains(&Owner::Thread(thread)));
        let is_current = self.lanes.lane() == Some(Lane::Group(group.key));
        let heads_threads = group.has_heading() && (!threads.is_empty() || is_current);
        let has_heading = heads_threads || group.descendants > 0 && threads.len() != 1;
        let place = match group.key {
            GroupKey::Process(Some(_)) if has_heading => Place::InProcess,
            _ if group.descendants > 0 => Place::Parent,
            _ => Place::Elsewhere,
        };
        if has_heading {
            self.add(Lane::Group(group.key), group.depth, 0);
        }
        let brief = if self.lanes.arrangement.grouping == Grouping::Tree {
            BRIEF_THREADS_IN_TREE
        } else {
            BRIEF_THREADS
        };
        let is_brief = self.lanes.fold_of(group) == Fold::Brief && threads.len() > brief + 1;
        let (depth, mut hidden) = (group.depth + usize::from(has_heading), 0);
        for (at, &thread) in threads.iter().enumerate() {
            if is_brief && at >= brief && self.lanes.thread() != Some(thread) {
                hidden += 1;
            } else {
                self.add_owner(Owner::Thread(thread), place, depth);
            }
        }
        if hidden > 0 {
            self.add(Lane::More(group.key), depth, hidden);
        }
    }
}
