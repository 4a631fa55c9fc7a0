//! What held up a Go program while one of its threads had no goroutine to run.
//!
//! The recorder takes a *look* at the parked goroutines every 10 ms or so. No trace shows which goroutine waits for
//! which, so unless the main goroutine's own wait settles it, the answer is only likely.

use std::cmp::Reverse;

use runlane_trace::event::{Span, ThreadIndex, Tid, Time, WaitTarget};
use runlane_trace::stacks::{Occurrence, StackId, StackRole};

use super::groups::heaviest;
use super::hot_code::{HotSpot, own_functions};
use crate::LoadedTrace;
use crate::code::{Code, Meaning};
use crate::labels::{Cause, Label, Object, ObjectKind};

/// Time that no look covers is divided into parts of this length.
const UNSEEN_PART_NANOS: u64 = 10_000_000;
/// Bounds the search in a process of very many threads.
const MAX_THREADS_TRIED: usize = 256;

#[derive(Clone, Copy, PartialEq)]
pub enum Holdup {
    /// That thread was running a goroutine, or was in a system call for one.
    Thread(ThreadIndex),
    /// The stack is empty if the goroutines were not seen.
    Parked(Label, StackId),
}

/// What a goroutine that is parked in `stack` waits for, unless that is another goroutine or a client.
fn cause_of(code: &Code, stack: StackId) -> Option<Cause> {
    let causes = [
        (Meaning::AwaitsClient, None),
        (Meaning::TakesMutex, Some(Cause::Lock)),
        (Meaning::Sleeps, Some(Cause::Sleep)),
        (Meaning::CollectsGarbage, Some(Cause::Gc)),
        (Meaning::UsesNetwork, Some(Cause::Network)),
    ];
    causes.into_iter().find(|&(meaning, _)| code.means(stack, meaning))?.1
}

fn parked(cause: Cause, is_shown: bool, stack: StackId) -> Holdup {
    Holdup::Parked(Label { cause, object: Some(Object::of(ObjectKind::Goroutines)), is_shown }, stack)
}

impl LoadedTrace<'_> {
    /// Whether the thread has been seen to wait for a goroutine to run.
    pub(crate) fn runs_goroutines(&self, thread: ThreadIndex) -> bool {
        let sightings = self.activity.calls.sightings_in(thread, Span::ALL);
        sightings.iter().any(|seen| self.call(seen.call).target == WaitTarget::Scheduler)
    }

    /// The stacks of the parked goroutines of the thread's process, from the looks at `from` or later.
    fn parked_from(&self, thread: ThreadIndex, from: Time) -> impl Iterator<Item = Occurrence> {
        let main_thread = self
            .timeline
            .process_of(thread)
            .and_then(|process| self.activity.threads.at(Tid(process.pid.0), from));
        let both = self.code.zip(main_thread).into_iter();
        both.flat_map(move |(code, main)| {
            code.occurrences(self.timeline, StackRole::Parked, main, Span::new(from, Time::MAX))
        })
    }

    /// Divides `part`, in which `thread` was idle, by what held up its process. `passed` are not followed again.
    pub(super) fn go_holdups(
        &self,
        thread: ThreadIndex,
        part: Span,
        passed: &[ThreadIndex],
    ) -> Vec<(Span, Holdup)> {
        let mut occurrences = self.parked_from(thread, part.from + 1).peekable();
        let mut look: Vec<Occurrence> = Vec::new();
        let mut holdups: Vec<(Span, Holdup)> = Vec::new();
        let mut from = part.from;
        while from < part.to && !self.monitor.is_stopped() {
            if look.first().is_none_or(|first| first.time <= from) {
                look.clear();
                let time = occurrences.peek().map(|next| next.time);
                look.extend(std::iter::from_fn(|| occurrences.next_if(|next| Some(next.time) == time)));
            }
            // The lightest stack has one goroutine, whose weight is the time since the look before.
            let seen = look
                .iter()
                .min_by_key(|own| own.weight)
                .map(|own| Span::new(own.time.shifted(-(own.weight.min(i64::MAX as u64) as i64)), own.time));
            let (end, stacks) = match seen {
                Some(seen) if seen.from <= from => (seen.to, &look[..]),
                _ => (
                    (from + UNSEEN_PART_NANOS.max(part.nanos() / 1000))
                        .min(seen.map_or(Time::MAX, |seen| seen.from)),
                    &[][..],
                ),
            };
            let span = Span::new(from, end.min(part.to));
            let holdup = self.go_holdup(thread, span, stacks, passed);
            match holdups.last_mut() {
                Some((last, same)) if *same == holdup => last.to = span.to,
                _ => holdups.push((span, holdup)),
            }
            from = span.to;
        }
        holdups
    }

    fn go_holdup(
        &self,
        thread: ThreadIndex,
        span: Span,
        stacks: &[Occurrence],
        passed: &[ThreadIndex],
    ) -> Holdup {
        let siblings =
            self.timeline.thread(thread).process.map_or(&[][..], |process| self.threads_of(process));
        let others = || {
            let living = siblings.iter().copied().filter(|&other| self.timeline.lives_in(other, span));
            living
                .filter(|other| !passed.contains(other) && !self.serves_runtime(*other))
                .take(MAX_THREADS_TRIED)
        };
        let busy_nanos = |other: ThreadIndex| {
            let (running, ready) = self.timeline.history(other).running_and_ready(span);
            running + ready
        };
        let busy = others()
            .map(|other| (busy_nanos(other), Reverse(other)))
            .max()
            .filter(|&(nanos, _)| nanos > span.nanos() / 2);
        let in_a_call = || {
            let waits = others().filter_map(|other| self.wait_at(other, span.middle()));
            let for_goroutines =
                waits.filter(|wait| wait.call.is_some_and(|call| call.target != WaitTarget::Scheduler));
            // A goroutine that reads its input for good holds up nothing, so the latest call is taken.
            for_goroutines.max_by_key(|wait| wait.span.from).map(|wait| wait.thread)
        };
        let unseen = parked(Cause::Unknown, true, StackId::EMPTY);
        let at_work = busy.map(|(_, Reverse(other))| Holdup::Thread(other));
        let Some(code) = self.code.filter(|_| !stacks.is_empty()) else {
            return at_work.or_else(|| in_a_call().map(Holdup::Thread)).unwrap_or(unseen);
        };
        let main = stacks.iter().find(|own| code.means(own.stack, Meaning::MainGoroutine));
        if let Some(main) = main
            && let Some(cause) = cause_of(code, main.stack)
        {
            return self.with_server(parked(cause, true, main.stack), siblings, span);
        }
        let users = || stacks.iter().filter(|own| own_functions(code, own.stack).next().is_some());
        let most_parked = |causes: &[Cause]| {
            let chosen = users().filter_map(|own| {
                Some((own, cause_of(code, own.stack).filter(|cause| causes.contains(cause))?))
            });
            let (own, cause) = chosen.max_by_key(|(own, cause)| (own.weight, *cause == Cause::Network))?;
            Some(self.with_server(parked(cause, false, own.stack), siblings, span))
        };
        let most_waiting = || {
            users()
                .filter(|own| Some(own.stack) != main.map(|main| main.stack))
                .max_by_key(|own| own.weight)
                .or(main)
        };
        // A queue at a lock costs nothing while every CPU has other work.
        let has_spare_cpu = || {
            others().filter(|&other| busy_nanos(other) > span.nanos() / 2).count()
                < self.used_cpus().len().max(2)
        };
        let in_a_queue =
            if main.is_some() { most_parked(&[Cause::Lock]).filter(|_| has_spare_cpu()) } else { None };
        in_a_queue
            .or(at_work)
            .or_else(|| in_a_call().map(Holdup::Thread))
            .or_else(|| most_parked(&[Cause::Network, Cause::Sleep, Cause::Gc]))
            .or_else(|| most_waiting().map(|own| parked(Cause::Unknown, true, own.stack)))
            .unwrap_or(unseen)
    }

    /// Gives a wait for the network the server that the thread which polls it was waiting for.
    fn with_server(&self, holdup: Holdup, threads: &[ThreadIndex], span: Span) -> Holdup {
        let Holdup::Parked(mut label @ Label { cause: Cause::Network, .. }, stack) = holdup else {
            return holdup;
        };
        let calls = threads
            .iter()
            .take(MAX_THREADS_TRIED)
            .filter_map(|&other| self.wait_at(other, span.middle())?.call);
        let mut polls =
            calls.map(|call| self.call(call.id)).filter(|call| call.target == WaitTarget::Scheduler);
        label.object =
            label.object.map(|object| Object { name: polls.find_map(|call| call.object), ..object });
        Holdup::Parked(label, stack)
    }

    /// The sorted spans in which some of the goroutines of the thread's process waited for a mutex.
    pub(super) fn go_lock_queues(&self, thread: ThreadIndex, span: Span) -> Vec<Span> {
        let Some(code) = self.code else { return Vec::new() };
        let mut queues: Vec<Span> = Vec::new();
        let mut looks = [span.from; 2];
        for own in self.parked_from(thread, span.from).take_while(|own| own.time <= span.to) {
            if own.time > looks[1] {
                looks = [looks[1], own.time];
            }
            let from = looks[0].max(own.time.shifted(-(own.weight.min(i64::MAX as u64) as i64)));
            match queues.last_mut() {
                _ if !code.means(own.stack, Meaning::TakesMutex) => {}
                Some(last) if last.to >= from => last.to = own.time,
                _ => queues.push(Span::new(from, own.time)),
            }
        }
        queues
    }

    /// How many goroutines were parked in `stack` during `span`, on average.
    pub fn parked_count(&self, thread: ThreadIndex, span: Span, stack: StackId) -> u64 {
        let within = self.parked_from(thread, span.from + 1).take_while(|own| own.time <= span.to);
        let nanos: f64 =
            within.filter(|own| self.is_same_site(own.stack, stack)).map(|own| own.weight as f64).sum();
        (nanos / span.nanos().max(1) as f64).round() as u64
    }

    /// Go's mutexes have no owner. The likely one is a goroutine that is in the waiters' own function without waiting for
    /// the mutex. Returns its code, and whether it was running.
    pub(super) fn likely_go_holder(
        &self,
        thread: ThreadIndex,
        span: Span,
        waiters: &HotSpot,
    ) -> Option<(HotSpot, bool)> {
        let code = self.code?;
        let function = *waiters.functions.first()?;
        let is_within = |own: &Occurrence| {
            code.functions_of(own.stack).any(|other| other == function)
                && !code.means(own.stack, Meaning::TakesMutex)
        };
        let parked = self.parked_from(thread, span.from).take_while(|own| own.time <= span.to);
        let threads = self.threads_of(self.timeline.thread(thread).process?).iter().take(MAX_THREADS_TRIED);
        let running =
            threads.flat_map(|&other| code.occurrences(self.timeline, StackRole::Sample, other, span));
        let all = parked
            .map(|own| (own, false))
            .chain(running.map(|own| (own, true)))
            .filter(|(own, _)| is_within(own));
        let stacks: Vec<((StackId, bool), u64)> =
            all.map(|(own, is_running)| ((own.stack, is_running), own.weight)).collect();
        let (is_running, nanos) =
            heaviest(stacks.iter().map(|&((_, is_running), nanos)| (is_running, nanos)))?;
        let ((stack, _), _) = heaviest(stacks.into_iter().filter(|&((_, own), _)| own == is_running))?;
        // A holder has the lock for most of the time that others queue, and is one goroutine at a time.
        let is_one_holder = (span.nanos() / 3..span.nanos().saturating_mul(3) / 2).contains(&nanos);
        Some((HotSpot::of(code, &[(stack, 1)]).filter(|_| is_one_holder)?, is_running))
    }
}
