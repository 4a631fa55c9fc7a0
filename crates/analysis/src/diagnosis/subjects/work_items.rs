//! Pools' *work items*: what a thread does from the end of one wait for work to the start of the next. They stand in
//! for slices in a program that has none. Where a thread has too few to compare, its long stops are subjects instead.

use std::collections::BTreeMap;

use runlane_trace::base::parallel;
use runlane_trace::event::{Span, State, ThreadIndex, Waker};
use runlane_trace::stacks::StackId;

use super::family::Family;
use super::{Baseline, Member, Members, Subject, SubjectKind, is_kernel_thread};
use crate::LoadedTrace;
use crate::graph::Idleness;
use crate::labels::{is_background, priority_before};
use crate::policy::POLICY;
use crate::pools::PoolId;

const MAX_THREADS_PER_JOB: usize = 8;
/// A few busy threads should still be spread over the cores.
const MIN_JOBS: usize = 64;

#[derive(Clone, Copy, Debug)]
pub struct WorkItem {
    pub span: Span,
    /// The nanoseconds for which the thread was ready or blocked.
    pub stalled: u64,
    /// It has a wait for work at each end. The others are a thread's start or end, or are cut off by the trace's.
    pub is_whole: bool,
    /// The wait that ends it, if the trace cannot tell whether that is for work.
    unsure_wait: Option<Span>,
}

impl LoadedTrace<'_> {
    /// The whole of a wait that an edge of a cut may have clipped. Its call may have been seen beyond that edge.
    #[inline]
    fn unclipped(&self, thread: ThreadIndex, wait: Span) -> Span {
        if self.timeline.span.from < wait.from && wait.to < self.timeline.span.to {
            return wait;
        }
        self.timeline.history(thread).interval_at(wait.from).map_or(wait, |whole| wait.joined(whole.span))
    }

    /// Visits a thread's work items within `span`, in order. A wait that may be for work is taken to be.
    pub fn for_each_work_item(&self, thread: ThreadIndex, span: Span, visit: &mut dyn FnMut(WorkItem)) {
        let code = self.code.filter(|code| code.has_stop_stacks());
        let mut stops = code.map(|code| code.stops(self.timeline, thread, span).peekable());
        let mut open: Option<WorkItem> = None;
        let mut follows_idling = false;
        let mut intervals = self.timeline.history(thread).clipped_intervals_in(span).peekable();
        while let Some(interval) = intervals.next() {
            let part = interval.span.clipped_to(span);
            let mut idleness = Idleness::Blocked;
            if let State::Waiting(reason) = interval.state {
                let mut stack = StackId::EMPTY;
                if let Some(stops) = &mut stops {
                    while stops.next_if(|stop| stop.span.to < interval.span.to).is_some() {}
                    stack = stops.peek().map_or(stack, |stop| stop.stack);
                }
                let waker = || {
                    intervals
                        .peek()
                        .and_then(|next| next.state.wake())
                        .map_or(Waker::Unknown, |wake| wake.waker)
                };
                idleness = self.idleness(thread, self.unclipped(thread, interval.span), reason, stack, waker);
            }
            if idleness != Idleness::Blocked || interval.state == State::Unknown {
                follows_idling = idleness != Idleness::Blocked;
                if let Some(item) = open.take() {
                    let unsure_wait = (idleness == Idleness::Unsure).then_some(part);
                    visit(WorkItem { is_whole: item.is_whole && follows_idling, unsure_wait, ..item });
                }
                continue;
            }
            let item = open.get_or_insert(WorkItem {
                span: part,
                stalled: 0,
                is_whole: follows_idling,
                unsure_wait: None,
            });
            item.span.to = part.to;
            if !interval.state.is_running() {
                item.stalled += part.nanos();
            }
        }
        if let Some(item) = open {
            visit(WorkItem { is_whole: false, ..item });
        }
    }
}

/// The work of one thread, or of several of a pool.
#[derive(Default)]
struct Work {
    whole: Family,
    /// The running within the whole items.
    running: u64,
    /// The work items that are not whole, and that were stalled for more than a moment.
    stalled: Vec<WorkItemOf>,
    longest_unsure_wait: Option<Member>,
}

type WorkItemOf = (ThreadIndex, WorkItem);

impl Work {
    fn of(loaded: &LoadedTrace, thread: ThreadIndex, span: Span) -> Work {
        let mut work = Work::default();
        loaded.for_each_work_item(thread, span, &mut |item| {
            if item.is_whole {
                work.whole.add(Member::new(thread, item.span));
                work.running += item.span.nanos() - item.stalled;
            } else if item.stalled >= POLICY.brief_wait {
                work.stalled.push((thread, item));
            }
            if let Some(wait) = item.unsure_wait {
                work.note_unsure(Member::new(thread, wait));
            }
        });
        work
    }

    /// The mean running in an item, if there are enough items to tell.
    fn item_size(&self) -> Option<u64> {
        self.whole.is_comparable().then(|| self.running / self.whole.count())
    }

    #[inline]
    fn note_unsure(&mut self, wait: Member) {
        if self.longest_unsure_wait.is_none_or(|longest| wait.span.nanos() > longest.span.nanos()) {
            self.longest_unsure_wait = Some(wait);
        }
    }

    fn merge(&mut self, other: Work) {
        self.whole.merge(other.whole);
        self.running = self.running.saturating_add(other.running);
        self.stalled.extend(other.stalled);
        if let Some(wait) = other.longest_unsure_wait {
            self.note_unsure(wait);
        }
    }
}

/// Adds a thread's work to that of its pool. Threads of one name may do different kinds of work, so a pool has a `Work`
/// for each size of item, and a thread joins the first that is near its own. One with too few items joins the first of
/// all.
fn add_to_pool(kinds: &mut Vec<(Option<u64>, Work)>, work: Work) {
    let size = work.item_size();
    let is_near = |other: Option<u64>| match (size, other) {
        (Some(own), Some(other)) => own.max(other) / POLICY.slow_factor <= own.min(other),
        _ => true,
    };
    match kinds.iter_mut().find(|(other, _)| is_near(*other)) {
        Some((other, kind)) => {
            *other = other.or(size);
            kind.merge(work);
        }
        None => kinds.push((size, work)),
    }
}

pub fn subjects(loaded: &LoadedTrace, threads: &[ThreadIndex], span: Span) -> Vec<Subject> {
    let timeline = loaded.timeline;
    let asks_to_go_last = |thread: ThreadIndex| {
        let end = timeline.history(thread).life().clipped_to(span).to;
        priority_before(timeline, thread, end).is_some_and(|priority| is_background(timeline.os, priority))
    };
    let matters = |thread: ThreadIndex| {
        threads.len() == 1 || !is_kernel_thread(timeline, thread) && !asks_to_go_last(thread)
    };
    let work_of = |job: &&[ThreadIndex], (): &mut ()| -> Vec<_> {
        let chosen = job.iter().copied().filter(|&thread| !loaded.monitor.is_stopped() && matters(thread));
        chosen.map(|thread| (thread, Work::of(loaded, thread, span))).collect()
    };
    let jobs: Vec<&[ThreadIndex]> =
        threads.chunks(threads.len().div_ceil(MIN_JOBS).clamp(1, MAX_THREADS_PER_JOB)).collect();
    let mut pools: BTreeMap<Option<PoolId>, Vec<(Option<u64>, Work)>> = BTreeMap::new();
    parallel::in_order(&jobs, work_of, |results| {
        for (thread, work) in results.flatten() {
            add_to_pool(pools.entry(loaded.pool(thread)).or_default(), work);
        }
    });
    pools.into_values().flatten().flat_map(|(_, work)| subjects_of(loaded, work)).collect()
}

fn subjects_of(loaded: &LoadedTrace, mut work: Work) -> Vec<Subject> {
    let timeline = loaded.timeline;
    let is_hung = |stall: &Member| {
        let last = loaded.wait_at(stall.thread, stall.span.to.shifted(-1));
        last.is_some_and(|wait| wait.is_ongoing && wait.span.nanos() >= POLICY.noticeable)
    };
    let mut subjects = Vec::new();
    let mut uncompared: Vec<(Member, u64)> =
        work.stalled.iter().map(|(thread, item)| (Member::new(*thread, item.span), item.stalled)).collect();
    if work.whole.is_comparable() {
        // A thread's first or last item joins the family if it is as long as they are, and does no more work.
        let median = work.whole.median();
        let is_like_the_rest = |(item, stalled): &mut (Member, u64)| {
            let running = item.span.nanos() - *stalled;
            item.span.nanos() >= median && running / POLICY.slow_factor <= median && !is_hung(item)
        };
        for (item, _) in uncompared.extract_if(.., is_like_the_rest) {
            work.whole.add(item);
        }
        subjects.push(work.whole.into_subject(SubjectKind::WorkItems));
    } else {
        let stalled =
            |item: Member| item.span.nanos() - timeline.history(item.thread).totals(item.span).running;
        uncompared.extend(work.whole.into_members().list.into_iter().map(|item| (item, stalled(item))));
    }
    let mut stalls = Vec::new();
    for (item, stalled) in uncompared.into_iter().filter(|&(_, stalled)| stalled >= POLICY.noticeable) {
        if stalled >= item.span.nanos() / POLICY.slow_factor {
            stalls.push(item);
        } else {
            // In a long run, the many short delays are the price of sharing a machine. Only a long one is a stall.
            let intervals = timeline.history(item.thread).clipped_intervals_in(item.span);
            let stops =
                intervals.filter(|own| !own.state.is_running()).map(|own| own.span.clipped_to(item.span));
            stalls.extend(
                stops
                    .filter(|stop| stop.nanos() >= POLICY.noticeable)
                    .map(|stop| Member::new(item.thread, stop)),
            );
        }
    }
    stalls.sort_by_key(|stall| (stall.span.from, stall.thread));
    let (hangs, stalls): (Vec<Member>, Vec<Member>) = stalls.into_iter().partition(is_hung);
    for (kind, list) in [(SubjectKind::Hang, hangs), (SubjectKind::Stalls, stalls)] {
        if !list.is_empty() {
            subjects.push(Subject::new(kind, Members::of(list), Baseline::Work));
        }
    }
    // A pool that only waits has no member, but the answer must still say that its waits could not be judged.
    if subjects.is_empty() {
        subjects.push(Subject::new(SubjectKind::WorkItems, Members::default(), Baseline::Work));
    }
    subjects[0].longest_unsure_wait = work.longest_unsure_wait;
    subjects
}
