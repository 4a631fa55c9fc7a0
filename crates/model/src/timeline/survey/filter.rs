//! Works out whether a filter on threads explains the missing switches, and which threads it let through.
//!
//! Each kind of filter predicts something that scattered losses do not, and is accepted only if that holds. A *hole* is
//! a pair of switches on one CPU that do not follow from each other.
//!
//! The filter is one that the recorder applied, and a thread that it let through is *watched*. The evidence comes from
//! the *survey*, which reads a trace's events to infer what was recorded. A thread's *partners* are those that it took
//! a CPU from or gave one to, and its *sightings* are what the survey saw of it.

use runlane_trace::event::{FilterClue, RecordedSwitches, ThreadFilter, Tid};

use super::{Survey, ThreadSightings};

/// A missed first or last switch is excused only in a thread with at least this many switches. Fewer say too little.
const MIN_SWITCHES_TO_EXCUSE: u64 = 8;
/// A filter leaves a sign, such as a hole, on at least one switch in this many.
const MAX_SWITCHES_PER_SIGN: u64 = 1000;
/// If there is more than one hole in this many switches, and no filter explains them, the recording is only a sample.
/// The other switches then follow from each other by chance, and no thread counts as watched.
const SAMPLED_SWITCHES_PER_HOLE: u64 = 4;

impl ThreadSightings {
    /// Whether the thread surely has switches that were not recorded. A filter by name takes a thread on when it is
    /// renamed, and lets go of it likewise, so its first and last switches are excused.
    fn has_missing_switches(&self) -> bool {
        let excused = match self.switches() {
            MIN_SWITCHES_TO_EXCUSE.. => u64::from(self.first_is_missed) + u64::from(self.latest_is_missed),
            _ => 0,
        };
        self.missed_leaves + self.missed_enters + self.contradictions > excused
    }
}

impl Survey<'_> {
    /// The filter that the recording was made with, or `None` if there is no sign of one. A filter with no tids means
    /// that no thread's switches are complete.
    pub(super) fn infer_filter(&self) -> Option<ThreadFilter> {
        let holes = self.holes.len() as u64;
        match self.clues.filter {
            Some(FilterClue::Leaving) => return Some(self.all_that_leave()),
            Some(FilterClue::Unspecified) => {
                return Some(self.two_sided_filter().or_else(|| self.one_sided_filter()).unwrap_or_default());
            }
            None => {}
        }
        // One thread leaves in every switch. It cannot leave twice without entering, so its entries were filtered out.
        let leavers = self.threads.values().filter(|thread| thread.leaves > 0);
        let leave_counts = leavers.map(|thread| thread.leaves);
        if self.switches > 1 && leave_counts.eq([self.switches]) {
            return self.one_sided_filter();
        }
        // A contradiction is usually counted for two threads.
        let evidence = holes + self.threads.values().map(|thread| thread.contradictions).sum::<u64>() / 2;
        if holes == 1
            && let Some(filter) = self.filter_of_one_thread()
        {
            return Some(filter);
        }
        if evidence < 2 || evidence * MAX_SWITCHES_PER_SIGN < self.switches {
            return None;
        }
        let is_sampled =
            holes >= SAMPLED_SWITCHES_PER_HOLE && holes * SAMPLED_SWITCHES_PER_HOLE > self.switches;
        if let Some(filter) = self.two_sided_filter()
            && self.takes_part_in_nearly_all(&filter)
        {
            return Some(filter);
        }
        if holes >= 2
            && let Some(filter) = self.one_sided_filter()
        {
            return Some(filter);
        }
        let watches_no_thread = ThreadFilter::default();
        if is_sampled { Some(watches_no_thread) } else { None }
    }

    /// Whether `tid` is surely outside a two-sided filter.
    fn is_unwatched(&self, tid: Tid) -> bool {
        tid == Tid::IDLE || self.threads.get(&tid).is_some_and(ThreadSightings::has_missing_switches)
    }

    /// A filter like ftrace's `set_event_pid`, which records a switch if either of its threads is watched. Two
    /// unwatched threads then never share a switch, and a thread that shares one with an unwatched thread is watched.
    /// Returns `None` if the events do not fit that.
    fn two_sided_filter(&self) -> Option<ThreadFilter> {
        let mut filter = ThreadFilter::default();
        for (&tid, thread) in &self.threads {
            if thread.partners.iter().any(|&partner| self.is_unwatched(partner)) {
                if self.is_unwatched(tid) {
                    return None;
                }
                filter.tids.insert(tid);
            }
        }
        Some(filter)
    }

    /// A two-sided filter on a single thread. One hole is enough evidence for it, if that thread is in every switch and
    /// others enter but never leave.
    fn filter_of_one_thread(&self) -> Option<ThreadFilter> {
        let filter = self.two_sided_filter().filter(|filter| filter.tids.len() == 1)?;
        let is_in_every_switch = filter.tids.iter().all(|tid| self.threads[tid].switches() == self.switches);
        let never_leave =
            self.threads.values().filter(|thread| thread.enters > 0 && thread.leaves == 0).count();
        (is_in_every_switch && never_leave >= 2).then_some(filter)
    }

    /// Whether the filter's threads take part in at least nine switches in ten.
    fn takes_part_in_nearly_all(&self, filter: &ThreadFilter) -> bool {
        let switches: u64 = filter.tids.iter().map(|tid| self.threads[tid].switches()).sum();
        switches * 10 >= self.switches * 9
    }

    /// A filter on only the outgoing or only the incoming thread of a switch. A thread that appears on that side then
    /// never lacks a switch on that side. If both sides fit, the filter with fewer threads wins.
    fn one_sided_filter(&self) -> Option<ThreadFilter> {
        let leaving = self.threads.values().all(|thread| thread.leaves == 0 || thread.missed_leaves == 0);
        let entering = self.threads.values().all(|thread| thread.enters == 0 || thread.missed_enters == 0);
        let candidates = [leaving.then(|| self.all_that_leave()), entering.then(|| self.all_that_enter())];
        candidates.into_iter().flatten().min_by_key(|filter| filter.tids.len())
    }

    fn all_that_leave(&self) -> ThreadFilter {
        self.filter_of(RecordedSwitches::Leaving, |thread| thread.leaves > 0)
    }

    fn all_that_enter(&self) -> ThreadFilter {
        self.filter_of(RecordedSwitches::Entering, |thread| thread.enters > 0)
    }

    fn filter_of(
        &self,
        recorded_switches: RecordedSwitches,
        is_watched: fn(&ThreadSightings) -> bool,
    ) -> ThreadFilter {
        let watched = self.threads.iter().filter(|(_, thread)| is_watched(thread));
        ThreadFilter { recorded_switches, tids: watched.map(|(&tid, _)| tid).collect() }
    }
}
