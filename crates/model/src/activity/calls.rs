//! The calls that threads blocked in, and what threads used of the kernel, stored by thread.
//!
//! A *sighting* is one record of a call. It spans the whole call if a trace has both its ends, and is one instant if
//! runlane's recorder saw the thread in it.

use runlane_trace::base::limits;
use runlane_trace::event::{Pid, Span, TcpTrouble, ThreadIndex, Time, Timeout, UsageCounts, WaitTarget};
use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};

use super::NameId;

/// A wait of at most this length may have fallen between two of the recorder's looks. It borrows the call and the stack
/// of the nearest brief wait that was seen.
const MAX_BORROWING_NANOS: u64 = 12_000_000;
/// How far from such a wait that other one may be. While the recorder shares a CPU with a thread, it seldom sees that
/// thread blocked, and that can go on for most of a second.
const BORROWING_REACH_NANOS: i64 = 1_000_000_000;
/// Calls nest, as a file access does in a system call, but never this deep.
const MAX_NESTED: usize = 8;
/// A wait on a connection is seen again only when its description changes, and so seldom more often than this.
const MAX_SEARCHED_FOR_TROUBLE: usize = 8;

/// The span in which to look for a brief wait to borrow from, or `None` if `wait` is too long to borrow.
pub fn borrowing_reach(wait: Span) -> Option<Span> {
    let reach = Span::new(wait.from.shifted(-BORROWING_REACH_NANOS), wait.to.shifted(BORROWING_REACH_NANOS));
    (wait.nanos() <= MAX_BORROWING_NANOS).then_some(reach)
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct CallId(u32);

/// What many sightings can have in common.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Call {
    /// The system call.
    pub name: Option<NameId>,
    pub target: WaitTarget,
    pub is_write: bool,
    pub tcp_trouble: Option<TcpTrouble>,
    pub object: Option<NameId>,
    pub holder_pid: Option<Pid>,
    pub holder_name: Option<NameId>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct CallSighting {
    pub span: Span,
    pub call: CallId,
    /// The holder, if it is certain and is in the trace.
    pub holder: Option<ThreadIndex>,
    pub has_other_holders: bool,
    pub timeout: Timeout,
    pub is_brief: bool,
}

/// Each list is in the order of its items' ends.
#[derive(Default, Serialize, Deserialize)]
struct ThreadCalls {
    sightings: Vec<CallSighting>,
    /// The indices of the brief sightings.
    brief: Vec<u32>,
    usage: Vec<(Span, UsageCounts)>,
}

#[derive(Default, Serialize, Deserialize)]
pub struct Calls {
    list: Vec<Call>,
    /// For each call, the same call with no holder.
    without_holder: Vec<CallId>,
    /// Finds a call's id while the activity is built.
    #[serde(skip)]
    ids: FxHashMap<Call, CallId>,
    by_thread: FxHashMap<ThreadIndex, ThreadCalls>,
}

impl Calls {
    /// Returns `None` for a new call beyond the limit on names.
    pub(super) fn intern(&mut self, call: Call) -> Option<CallId> {
        if let Some(&id) = self.ids.get(&call) {
            return Some(id);
        }
        if self.list.len() >= limits::NAMES {
            return None;
        }
        let anonymous = Call { holder_pid: None, holder_name: None, ..call };
        let twin = if anonymous == call { None } else { Some(self.intern(anonymous)?) };
        let id = CallId(self.list.len() as u32);
        self.list.push(call);
        self.without_holder.push(twin.unwrap_or(id));
        self.ids.insert(call, id);
        Some(id)
    }

    pub(super) fn add_sighting(&mut self, thread: ThreadIndex, sighting: CallSighting) {
        self.by_thread.entry(thread).or_default().sightings.push(sighting);
    }

    pub(super) fn add_usage(&mut self, thread: ThreadIndex, span: Span, counts: UsageCounts) {
        self.by_thread.entry(thread).or_default().usage.push((span, counts));
    }

    /// Finishes the lists for queries. Nothing may be added afterwards.
    pub(super) fn seal(&mut self) {
        self.ids = FxHashMap::default();
        for own in self.by_thread.values_mut() {
            own.sightings.sort_by_key(|sighting| sighting.span.to);
            own.sightings.shrink_to_fit();
            own.usage.sort_by_key(|(span, _)| span.to);
            own.brief =
                (0..).zip(&own.sightings).filter(|(_, one)| one.is_brief).map(|(index, _)| index).collect();
        }
    }

    pub fn is_empty(&self) -> bool {
        self.list.is_empty()
    }

    pub fn get(&self, id: CallId) -> &Call {
        &self.list[id.0 as usize]
    }

    pub fn has_sightings_of(&self, thread: ThreadIndex) -> bool {
        self.by_thread.get(&thread).is_some_and(|own| !own.sightings.is_empty())
    }

    pub fn without_holder(&self, id: CallId) -> CallId {
        self.without_holder[id.0 as usize]
    }

    /// The thread's sightings that end within `span`.
    pub fn sightings_in(&self, thread: ThreadIndex, span: Span) -> &[CallSighting] {
        let Some(own) = self.by_thread.get(&thread) else { return &[] };
        let from_start =
            &own.sightings[own.sightings.partition_point(|sighting| sighting.span.to < span.from)..];
        &from_start[..from_start.partition_point(|sighting| sighting.span.to <= span.to)]
    }

    /// The sighting of a whole wait that holds at `time`, since the holder can change during a wait.
    pub fn of_wait(&self, thread: ThreadIndex, wait: Span, time: Time) -> Option<CallSighting> {
        let is_instant = |sighting: &&CallSighting| sighting.span.nanos() == 0;
        let within = self.sightings_in(thread, wait);
        // A connection's trouble may show only some time into the wait that it causes.
        if let Some(troubled) = within
            .iter()
            .take(MAX_SEARCHED_FOR_TROUBLE)
            .find(|seen| self.get(seen.call).tcp_trouble.is_some())
        {
            return Some(*troubled);
        }
        let (earlier, later) = within.split_at(within.partition_point(|sighting| sighting.span.to <= time));
        if let Some(seen) = earlier.last().or(later.first()).filter(is_instant) {
            return Some(*seen);
        }
        // The innermost call around the wait ends first.
        let mut ending_later =
            self.sightings_in(thread, Span::new(wait.to, Time::MAX)).iter().take(MAX_NESTED);
        ending_later.find(|sighting| sighting.span.holds(wait)).copied()
    }

    /// The number of the thread's brief sightings.
    pub fn brief_count(&self, thread: ThreadIndex) -> usize {
        self.by_thread.get(&thread).map_or(0, |own| own.brief.len())
    }

    /// For a short wait that no look caught: the nearest brief wait of the thread that one did, and its number among
    /// those.
    pub fn to_borrow(&self, thread: ThreadIndex, wait: Span) -> Option<(usize, CallSighting)> {
        let reach = borrowing_reach(wait)?;
        let own = self.by_thread.get(&thread)?;
        let sighting = |&index: &u32| own.sightings[index as usize];
        let first = own.brief.partition_point(|index| sighting(index).span.to < wait.from).saturating_sub(1);
        let neighbours = (first..).zip(own.brief[first..].iter().take(2).map(sighting));
        neighbours
            .filter(|(_, seen)| reach.contains(seen.span.to))
            .min_by_key(|(_, seen)| seen.span.to.nanos().abs_diff(wait.from.nanos()))
    }

    /// The thread's counts for each span that overlaps `span`.
    pub fn usage_in(&self, thread: ThreadIndex, span: Span) -> impl Iterator<Item = (Span, UsageCounts)> {
        let all = self.by_thread.get(&thread).map_or(&[][..], |own| &own.usage);
        let from_start = &all[all.partition_point(|(own, _)| own.to <= span.from)..];
        from_start.iter().copied().take_while(move |(own, _)| own.from < span.to)
    }
}
