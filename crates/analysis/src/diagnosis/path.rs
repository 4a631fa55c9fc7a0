//! The critical path: a thread's own time, and for each wait the path of whoever ended it.

use runlane_model::activity::SliceId;
use runlane_trace::event::{Interval, Span, State, ThreadIndex, WaitReason};
use rustc_hash::FxHashSet;

use super::causes::{self, Cause, Verdict};
use super::waits::Link;
use super::{Blame, LoadedTrace};
use crate::chain::MAX_HOPS;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Step {
    pub thread: ThreadIndex,
    pub span: Span,
    pub state: State,
    pub verdict: Verdict,
    /// A link on the way to it is shown by no wake-up.
    pub is_inferred: bool,
}

/// How a path came to the thread that it is on.
#[derive(Clone, Copy, Default)]
struct Way {
    hops: usize,
    is_inferred: bool,
    /// That of the last wait for a lock on the way, and the priority of the first such waiter.
    lock: Option<(Verdict, Option<i16>)>,
}

impl Way {
    fn through(self, link: Link) -> Way {
        Way { hops: self.hops + 1, is_inferred: self.is_inferred || link.is_inferred, ..self }
    }
}

type Visit<'a> = &'a mut dyn FnMut(Step);

impl LoadedTrace<'_> {
    /// Visits steps that tile the thread's life within `span`, in order.
    pub fn walk(&self, thread: ThreadIndex, span: Span, visit: Visit) {
        if self.timeline.lives_in(thread, span) {
            let life = self.timeline.history(thread).life().clipped_to(span).clipped_to(self.timeline.span);
            self.tile(thread, life, Way::default(), visit);
        }
    }

    /// The same for a slice, whole. For an asynchronous one, the path is followed back from the thread that ended it.
    pub fn walk_slice(&self, id: SliceId, visit: Visit) {
        let slice = self.activity.slice(id);
        match (slice.track.holder.thread, self.thread_of(id)) {
            (Some(thread), _) => self.tile(thread, slice.span, Way::default(), visit),
            (None, Some(ender)) => self.walk_back_to_its_work(ender, slice.span, visit),
            (None, None) => {}
        }
    }

    /// Wake-ups alone lead to whichever timer came last, such as a display's. So where they pass a thread whose own
    /// slices fill most of the time before, that time is taken to be this thread's.
    fn walk_back_to_its_work(&self, ender: ThreadIndex, span: Span, visit: Visit) {
        let steps = self.path_back(ender, span);
        let mut tried = FxHashSet::default();
        let is_filled_before = |step: &Step| {
            let before = Span::new(span.from, step.span.to);
            let outermost = self
                .activity
                .tracks_of(step.thread)
                .flat_map(|track| self.activity.slices_in(track, 0, before));
            let own = outermost.filter(|(_, own, label)| {
                before.holds(*own) && label.is_ended && label.kind.is_named_by_program()
            });
            own.map(|(_, own, _)| own.nanos()).sum::<u64>() > before.nanos() / 2
        };
        let worker = steps.iter().rposition(|step| tried.insert(step.thread) && is_filled_before(step));
        if let Some(Step { thread, span: last, .. }) = worker.map(|at| steps[at]) {
            self.tile(
                thread,
                Span::new(span.from, last.to),
                Way { is_inferred: true, ..Way::default() },
                visit,
            );
        }
        steps[worker.map_or(0, |at| at + 1)..].iter().copied().for_each(visit);
    }

    /// Its own, or the one that wrote its end.
    pub fn thread_of(&self, id: SliceId) -> Option<ThreadIndex> {
        let slice = self.activity.slice(id);
        slice.track.holder.thread.or_else(|| {
            let end = slice.span.to;
            let is_of_its_process =
                |&thread: &ThreadIndex| self.timeline.thread(thread).process == slice.track.holder.process;
            let by_event = slice.ended_by().and_then(|tid| self.activity.threads.at(tid, end));
            by_event.or_else(|| self.running_at(end).find(is_of_its_process))
        })
    }

    fn tile(&self, thread: ThreadIndex, span: Span, way: Way, visit: Visit) {
        let mut from = span.from;
        let known = span.clipped_to(self.timeline.span);
        for interval in self.timeline.history(thread).intervals_in(known) {
            let part = interval.span.clipped_to(known);
            if self.monitor.is_stopped() {
                return;
            }
            if part.nanos() > 0 && part.from >= from {
                self.before(thread, Span::new(from, part.from), way, visit);
                self.walk_interval(thread, interval, part, way, visit);
                from = part.to;
            }
        }
        unknown(thread, Span::new(from, span.to), way, visit);
    }

    /// Time in which the thread has no interval. Before its birth, that is its creator's.
    fn before(&self, thread: ThreadIndex, span: Span, way: Way, visit: Visit) {
        let is_unborn =
            span.nanos() > 0 && self.timeline.thread(thread).started.is_some_and(|born| born >= span.to);
        match (is_unborn && way.hops < MAX_HOPS).then(|| self.creator(thread)).flatten() {
            Some(creator) => {
                self.tile(creator.thread, span, Way { lock: None, ..way.through(creator) }, visit)
            }
            None => unknown(thread, span, way, visit),
        }
    }

    fn walk_interval(&self, thread: ThreadIndex, interval: Interval, part: Span, way: Way, visit: Visit) {
        let step = |span: Span, verdict: Verdict| Step {
            thread,
            span,
            state: interval.state,
            verdict,
            is_inferred: way.is_inferred,
        };
        let lock = way.lock.map(|(verdict, _)| verdict);
        match interval.state {
            State::Unknown => visit(step(part, Verdict::UNKNOWN)),
            State::Running { cpu, .. } if way.hops == 0 => {
                causes::of_run(self, cpu, part, &mut |span, verdict| visit(step(span, verdict)))
            }
            State::Running { .. } => {
                let work = Verdict {
                    cause: Cause::Dependency,
                    blame: Blame::Thread(thread),
                    is_shown: !way.is_inferred,
                };
                visit(step(part, lock.unwrap_or(work)))
            }
            State::Ready { .. } => {
                let queueing = self.queueing(thread, interval, part);
                let verdict = match way.lock {
                    Some((lock, priority)) => {
                        queueing.and_then(|own| causes::inversion(self, &own, lock, priority)).unwrap_or(lock)
                    }
                    None => queueing.map_or(Verdict::UNKNOWN, |own| causes::of_queueing(self, &own)),
                };
                visit(step(part, verdict))
            }
            State::Waiting(reason) => {
                let wait = self.wait(thread, interval.span, reason);
                let verdict = causes::of_wait(self, &wait);
                let is_followed =
                    matches!(verdict.cause, Cause::Lock | Cause::Dependency) && way.hops < MAX_HOPS;
                let Some(link) = wait.link.filter(|link| is_followed && self.timeline.has_lane(link.thread))
                else {
                    return visit(step(part, lock.unwrap_or(verdict)));
                };
                let mut way = way.through(link);
                if verdict.cause == Cause::Lock {
                    let priority = way
                        .lock
                        .map_or_else(|| self.priority_before(thread, wait.span.from), |(_, first)| first);
                    way.lock = Some((
                        Verdict {
                            is_shown: verdict.is_shown && lock.is_none_or(|outer| outer.is_shown),
                            ..verdict
                        },
                        priority,
                    ));
                }
                // A child is gone a little before its parent runs.
                let gone = part.clamp(self.timeline.history(link.thread).life().to);
                self.tile(link.thread, Span::new(part.from, gone), way, visit);
                if gone < part.to {
                    visit(Step {
                        is_inferred: way.is_inferred,
                        ..step(Span::new(gone, part.to), lock.unwrap_or(verdict))
                    });
                }
            }
        }
    }

    /// The thread whose work ended this interval.
    pub(super) fn link_back(&self, thread: ThreadIndex, interval: Interval) -> Option<Link> {
        let link = match interval.state {
            State::Waiting(reason) => {
                let wait = self.wait(thread, interval.span, reason);
                wait.link.filter(|_| causes::disk::judge(self, &wait).is_none())
            }
            // Whatever it did before, it went on only once it was woken.
            State::Unknown => {
                self.wait(thread, interval.span, WaitReason::SLEEP).link.filter(|link| !link.is_inferred)
            }
            State::Running { .. } | State::Ready { .. } => None,
        };
        link.filter(|link| self.timeline.has_lane(link.thread))
    }

    /// The chain of work that led up to the end of `span`, in order. Unlike [`Self::walk`], it stays with each waker
    /// until that one's own wait or birth.
    fn path_back(&self, mut thread: ThreadIndex, span: Span) -> Vec<Step> {
        let mut steps = Vec::new();
        let mut to = span.to;
        let mut way = Way::default();
        let known = span.clipped_to(self.timeline.span);
        while to > known.from && way.hops < MAX_HOPS && !self.monitor.is_stopped() {
            let mut earlier = self.timeline.history(thread).intervals_back_from(to.shifted(-1));
            let Some(interval) = earlier.find(|interval| interval.span.nanos() > 0) else {
                let Some(creator) = self.creator(thread) else { break };
                thread = creator.thread;
                way = Way { is_inferred: creator.is_inferred, ..way.through(creator) };
                continue;
            };
            if let Some(link) = self.link_back(thread, interval) {
                thread = link.thread;
                way = Way { is_inferred: link.is_inferred, ..way.through(link) };
                continue;
            }
            let part = interval.span.clipped_to(Span::new(known.from, to)).clipped_to(known);
            let first = steps.len();
            way.hops = 0;
            if part.nanos() > 0 {
                self.walk_interval(thread, interval, part, way, &mut |step| steps.push(step));
            }
            unknown(thread, Span::new(part.to, to), way, &mut |step| steps.push(step));
            steps[first..].reverse();
            to = part.from;
        }
        unknown(thread, Span::new(span.from, to.max(span.from)), way, &mut |step| steps.push(step));
        steps.reverse();
        steps
    }
}

fn unknown(thread: ThreadIndex, span: Span, way: Way, visit: Visit) {
    if span.nanos() > 0 {
        visit(Step {
            thread,
            span,
            state: State::Unknown,
            verdict: Verdict::UNKNOWN,
            is_inferred: way.is_inferred,
        });
    }
}
