//! Whether a filter explains the switches that are missing, and which threads it let through.
//!
//! Each kind of filter predicts something that scattered losses do not, and is taken only if that holds.

use runlane_trace::event::{FilterClue, ThreadFilter, Tid, Watch};

use super::{Sightings, Survey};

/// A thread with fewer switches says too little for one of them to be excused.
const WELL_KNOWN_SWITCHES: u64 = 8;
/// A filter leaves its mark on at least one switch in this many.
const SPARSEST_EVIDENCE: u64 = 1000;
/// With a hole after one switch in this many, and no filter to explain it, the rest follow only by chance.
const DENSEST_HOLES: u64 = 4;

impl Sightings {
    /// Whether it surely has switches that were not recorded. A filter by name takes a thread on when it is
    /// renamed, and lets go of it likewise, so its first and last switches are excused.
    fn is_broken(&self) -> bool {
        let excused = match self.switches() {
            WELL_KNOWN_SWITCHES.. => u64::from(self.first_is_missed) + u64::from(self.latest_is_missed),
            _ => 0,
        };
        self.missed_leaves + self.missed_enters + self.contradictions > excused
    }
}

impl Survey<'_> {
    pub(super) fn infer_filter(&self) -> Option<ThreadFilter> {
        let holes = self.holes.len() as u64;
        let nobody = ThreadFilter::default;
        match self.clues.filter {
            Some(FilterClue::Leaving) => return Some(self.all_that_leave()),
            Some(FilterClue::Unspecified) => {
                return Some(
                    self.two_sided_filter().or_else(|| self.one_sided_filter()).unwrap_or_else(nobody),
                );
            }
            None => {}
        }
        // No thread can leave twice without entering.
        let leavers = self.threads.values().filter(|thread| thread.leaves > 0);
        if self.switches > 1 && leavers.map(|thread| thread.leaves).eq([self.switches]) {
            return self.one_sided_filter();
        }
        let evidence = holes + self.threads.values().map(|thread| thread.contradictions).sum::<u64>() / 2;
        if holes == 1
            && let Some(filter) = self.filter_of_one_thread()
        {
            return Some(filter);
        }
        if evidence < 2 || evidence * SPARSEST_EVIDENCE < self.switches {
            return None;
        }
        let is_sampled = holes >= DENSEST_HOLES && holes * DENSEST_HOLES > self.switches;
        self.two_sided_filter()
            .filter(|filter| self.takes_part_in_nearly_all(filter))
            .or_else(|| self.one_sided_filter().filter(|_| holes >= 2))
            .or_else(|| is_sampled.then(nobody))
    }

    fn is_bystander(&self, tid: Tid) -> bool {
        tid == Tid::IDLE || self.threads.get(&tid).is_some_and(Sightings::is_broken)
    }

    /// As `set_event_pid`: a switch is recorded if either of its threads is watched. So two bystanders never
    /// meet, and whoever meets one is watched.
    fn two_sided_filter(&self) -> Option<ThreadFilter> {
        let mut filter = ThreadFilter::default();
        for (&tid, thread) in &self.threads {
            if thread.partners.iter().any(|&partner| self.is_bystander(partner)) {
                if self.is_bystander(tid) {
                    return None;
                }
                filter.tids.insert(tid);
            }
        }
        Some(filter)
    }

    /// One hole is enough evidence if a single thread is in every switch, and others enter but never leave.
    fn filter_of_one_thread(&self) -> Option<ThreadFilter> {
        let filter = self.two_sided_filter().filter(|filter| filter.tids.len() == 1)?;
        let is_in_every_switch = filter.tids.iter().all(|tid| self.threads[tid].switches() == self.switches);
        let never_leave =
            self.threads.values().filter(|thread| thread.enters > 0 && thread.leaves == 0).count();
        (is_in_every_switch && never_leave >= 2).then_some(filter)
    }

    fn takes_part_in_nearly_all(&self, filter: &ThreadFilter) -> bool {
        let switches: u64 = filter.tids.iter().map(|tid| self.threads[tid].switches()).sum();
        switches * 10 >= self.switches * 9
    }

    /// A filter on one thread of a switch. Then none that appears on that side ever lacks a switch on it.
    fn one_sided_filter(&self) -> Option<ThreadFilter> {
        let leaving = self.threads.values().all(|thread| thread.leaves == 0 || thread.missed_leaves == 0);
        let entering = self.threads.values().all(|thread| thread.enters == 0 || thread.missed_enters == 0);
        let candidates = [leaving.then(|| self.all_that_leave()), entering.then(|| self.all_that_enter())];
        candidates.into_iter().flatten().min_by_key(|filter| filter.tids.len())
    }

    fn all_that_leave(&self) -> ThreadFilter {
        self.filter_of(Watch::Leaving, |thread| thread.leaves > 0)
    }

    fn all_that_enter(&self) -> ThreadFilter {
        self.filter_of(Watch::Entering, |thread| thread.enters > 0)
    }

    fn filter_of(&self, watch: Watch, is_watched: fn(&Sightings) -> bool) -> ThreadFilter {
        let watched = self.threads.iter().filter(|(_, thread)| is_watched(thread));
        ThreadFilter { watch, tids: watched.map(|(&tid, _)| tid).collect() }
    }
}
