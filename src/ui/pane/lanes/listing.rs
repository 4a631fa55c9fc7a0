//! Making the entries of the list, from the top down.

use runlane_model::timeline::tracks::{Owner, TrackId};
use runlane_trace::event::ThreadIndex;
use rustc_hash::FxHashSet;

use super::{Arrangement, Entry, Fold, Lane, Lanes, Place, Strand};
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
        lanes.arrangement.featured.inspect(|&strand| listing.add_rows(strand, Place::Together, 0));
        if lanes.cpus > 0 {
            listing.add(Lane::Cpus, 0, 0);
            for cpu in (0..lanes.cpus).filter(|_| !lanes.cpus_are_folded()) {
                listing.add_owner(Owner::Cpu(cpu), Place::Elsewhere, 1);
            }
        }
        let devices = lanes.shelves.as_ref().map_or(0, |shelves| shelves.activity.disks.devices.len() as u32);
        (0..devices)
            .for_each(|device| listing.add_strand(Strand::Disk { device, row: 0 }, Place::Elsewhere, 0));
        listing.add_shelf(None, 0);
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
            let Some(shelves) = self.lanes.shelves.as_deref() else { return };
            match owner {
                Owner::Thread(thread) => shelves
                    .activity
                    .tracks_of(thread)
                    .for_each(|track| self.add_strand(Strand::Slices { track, row: 0 }, place, depth)),
                Owner::Cpu(cpu) if count > 1 => {
                    shelves.of_cpu(cpu).iter().for_each(|&strand| self.add_strand(strand, place, depth))
                }
                Owner::Cpu(_) => {}
            }
        }
    }

    /// The rows of a strand and its fellows that hold something in the window. The current one never vanishes.
    fn rows_of(&self, head: Strand) -> Vec<Strand> {
        let (Some(shelves), current) = (&self.lanes.shelves, self.lanes.lane().and_then(Lane::strand)) else {
            return Vec::new();
        };
        let rows = (0..head.rows(&shelves.activity)).map(|row| head.in_row(row));
        rows.filter(|&row| Some(row) == current || row.has_any_in(&shelves.activity, self.lanes.window))
            .collect()
    }

    fn add_strand(&mut self, head: Strand, place: Place, depth: usize) {
        if self.lanes.arrangement.featured != Some(head) {
            self.add_rows(head, place, depth);
        }
    }

    fn add_rows(&mut self, head: Strand, place: Place, depth: usize) {
        let lanes = self.lanes;
        let rows = self.rows_of(head);
        let deeper = rows.iter().filter(|&&row| row != head);
        let is_open = lanes.is_open(lanes.lane_of(head));
        if !rows.is_empty() {
            self.entries.push(Entry {
                lane: lanes.lane_of(head),
                place,
                depth,
                hidden: deeper.clone().count(),
            });
            self.entries.extend(deeper.filter(|_| is_open).map(|&row| Entry {
                lane: lanes.lane_of(row),
                place,
                depth,
                hidden: 0,
            }));
        }
    }

    fn add_shelf(&mut self, process: Option<u32>, depth: usize) {
        let lanes = self.lanes;
        let shelf = Lane::Shelf(process);
        let strands = lanes.shelves.as_ref().map_or(&[][..], |shelves| shelves.of_process(process));
        let count = strands
            .iter()
            .filter(|&&strand| lanes.arrangement.featured != Some(strand) && !self.rows_of(strand).is_empty())
            .count();
        if count > 0 || lanes.lane() == Some(shelf) {
            self.add(shelf, depth, count);
            strands
                .iter()
                .filter(|_| lanes.is_open(shelf))
                .for_each(|&strand| self.add_strand(strand, Place::InProcess, depth + 1));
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
        let depth = group.depth + usize::from(has_heading);
        let mut hidden = 0;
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
        if let GroupKey::Process(process @ Some(_)) = group.key {
            self.add_shelf(process, group.depth + 1);
        }
    }
}
