//! The code of a finding: where its victim waited or ran, and where the other threads in it did meanwhile.

use std::cmp::Reverse;

use runlane_trace::event::{Span, State, ThreadIndex};
use runlane_trace::stacks::{StackId, StackRole};
use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};

use super::account::Share;
use super::candidate::Candidate;
use super::groups::{Doing, heaviest};
use super::hot_code::HotSpot;
use super::inner_slices::InnerSlice;
use crate::LoadedTrace;
use crate::code::{Code, FunctionId, WaitKind};
use crate::graph::{Idleness, ThreadWait};
use crate::labels::{Cause, ObjectKind, SmallCore};

/// The kernels' functions that call an interrupt's handler.
const DISPATCHERS: [&str; 5] = [
    "__do_softirq",
    "handle_softirqs",
    "__handle_irq_event_percpu",
    "KiExecuteAllDpcs",
    "KiCallInterruptServiceRoutine",
];
/// The number of a finding's longest steps from which its slice, and the stacks of ready threads, are told.
const EXAMINED_STEPS: usize = 64;

/// The part that a thread has in a finding.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Role {
    /// The subject's thread, waiting for the one in which the time went.
    Victim,
    /// The thread in which the time went. It may be the subject's own.
    Loser,
    /// The holder of a lock, where another thread is the culprit, or another thread of a deadlock.
    Holder,
    Culprit,
    /// A thread of the script that started the loser's process, and waited for it.
    Ancestor,
    /// Not a thread, but the handler of the interrupts that struck the loser.
    Interrupt,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct FindingStack {
    pub role: Role,
    pub thread: ThreadIndex,
    pub is_running: bool,
    /// The thread was waiting for work.
    pub is_idle: bool,
    pub code: HotSpot,
}

fn heaviest_first(weights: FxHashMap<StackId, u64>) -> Vec<(StackId, u64)> {
    let mut stacks: Vec<(StackId, u64)> =
        weights.into_iter().filter(|&(stack, _)| stack != StackId::EMPTY).collect();
    stacks.sort_by_key(|&(stack, weight)| (Reverse(weight), stack.at()));
    stacks
}

/// The function that an interrupt's dispatcher called.
fn handler(code: &Code, stack: StackId) -> Option<FunctionId> {
    let all: Vec<FunctionId> = code.functions_of(stack).collect();
    let is_dispatcher = |&id: &FunctionId| {
        code.functions[id].layer.is_kernel() && DISPATCHERS.contains(&&*code.functions[id].name)
    };
    all[..all.iter().rposition(is_dispatcher)?].last().copied()
}

impl Candidate {
    pub(super) fn longest_shares(&self) -> Vec<&Share> {
        let mut shares: Vec<&Share> = self.group.shares.iter().collect();
        shares.sort_by_key(|share| Reverse(share.nanos));
        shares.truncate(EXAMINED_STEPS);
        shares
    }

    pub fn inner_slice(&self, loaded: &LoadedTrace) -> Option<InnerSlice> {
        InnerSlice::of(loaded, &self.longest_shares())
    }

    pub fn small_core(&self, loaded: &LoadedTrace) -> Option<SmallCore> {
        let on_small_core = |share: &Share| match share.step.state {
            State::Running { cpu, .. } if share.step.wait.is_none() => {
                Some((SmallCore::of(loaded, cpu?)?, share.nanos))
            }
            _ => None,
        };
        let (core, nanos) = heaviest(self.group.shares.iter().filter_map(on_small_core))?;
        (nanos > self.group.nanos / 2).then_some(core)
    }

    /// `cycle` is empty unless the finding is a deadlock that the trace shows.
    pub fn stacks(&self, loaded: &LoadedTrace, cycle: &[ThreadWait]) -> Vec<FindingStack> {
        let Some(code) = loaded.code else { return Vec::new() };
        let finder = StackFinder { loaded, code };
        let finding = &self.finding;
        let longest = self.longest_shares();
        let spans_of =
            |shares: &[&Share]| -> Vec<Span> { shares.iter().map(|share| share.step.span).collect() };
        let mut stacks = Vec::new();
        if !cycle.is_empty() {
            for (index, member) in cycle.iter().enumerate() {
                let role = if index == 0 { Role::Loser } else { Role::Holder };
                stacks.extend(finder.off_cpu(role, member.thread, &[member.span]));
            }
            return stacks;
        }
        if finding.thread != finding.loser && !loaded.runs_goroutines(finding.thread) {
            let during_worst = longest.iter().filter(|share| finding.worst.holds(share.step.span));
            stacks.extend(finder.off_cpu(
                Role::Victim,
                finding.thread,
                &spans_of(&during_worst.copied().collect::<Vec<_>>()),
            ));
        }
        stacks.extend(self.losers_stack(&finder, &longest));
        if finding.cause == Cause::Lock
            && finding.is_on(ObjectKind::Goroutines)
            && let Some(waiters) = stacks.last()
            && let Some((code, is_running)) =
                loaded.likely_go_holder(finding.loser, finding.worst, &waiters.code)
        {
            stacks.push(FindingStack {
                role: Role::Culprit,
                thread: finding.loser,
                is_running,
                is_idle: false,
                code,
            });
        }
        if finding.cause == Cause::PriorityInversion {
            let holder = longest[0].step.thread;
            stacks.extend(finder.off_cpu(Role::Holder, holder, &[longest[0].step.span]));
        }
        let has_another_culprit = !self.group.is_work() && !finding.is_on(ObjectKind::Child);
        if has_another_culprit && let Some(culprit) = finding.culprit() {
            let held: Vec<&Share> =
                self.group.shares.iter().filter(|share| share.step.label.holder() == Some(culprit)).collect();
            stacks.extend(finder.meanwhile(culprit, &spans_of(&held)));
        }
        let is_new = |ancestor: &FindingStack| stacks.iter().all(|known| known.thread != ancestor.thread);
        let ancestor = self.ancestors_stack(loaded, code).filter(is_new);
        stacks.extend(ancestor);
        stacks
    }

    fn losers_stack(&self, finder: &StackFinder, longest: &[&Share]) -> Option<FindingStack> {
        let StackFinder { loaded, code } = *finder;
        let thread = self.finding.loser;
        let found = |role: Role, is_running: bool, code: HotSpot| FindingStack {
            role,
            thread,
            is_running,
            is_idle: false,
            code,
        };
        let mut weights: FxHashMap<StackId, u64> = FxHashMap::default();
        match self.group.key.doing {
            Doing::Unknown => None,
            Doing::Running if self.finding.cause == Cause::ProcessStarts => None,
            // The program's other samples say nothing of what made these calls or faults.
            Doing::Running if self.finding.is_on(ObjectKind::Kernel) && self.finding.kernel.is_some() => {
                Some(found(Role::Loser, true, self.hot_spot.clone()?))
            }
            Doing::Running if self.finding.cause == Cause::Interrupts => {
                let stacks = self.group.sampled_stacks(loaded);
                let handlers =
                    stacks.iter().filter_map(|&(stack, nanos)| Some((handler(code, stack)?, nanos)));
                let (function, nanos) = heaviest(handlers)?;
                let &(stack, _) =
                    stacks.iter().find(|&&(stack, _)| handler(code, stack) == Some(function))?;
                let spot =
                    HotSpot { stack, functions: vec![function], callee: None, modules: Vec::new(), nanos };
                Some(found(Role::Interrupt, true, spot))
            }
            Doing::Running => {
                let spot = self
                    .hot_spot
                    .clone()
                    .or_else(|| HotSpot::of(code, &self.group.sampled_stacks(loaded)))?;
                Some(found(Role::Loser, true, spot))
            }
            Doing::Waiting => {
                // The few waits that the recorder caught in a runtime's function speak for the others.
                for Share { step, nanos, .. } in &self.group.shares {
                    if let Some(wait) =
                        step.wait.filter(|_| step.label.object.is_some_and(|object| object.call.is_some()))
                        && let Some(stack) = code.seen_with_runtime(loaded.timeline, wait.thread, wait.span)
                    {
                        add_weight(&mut weights, stack, *nanos);
                    }
                }
                if weights.is_empty() {
                    for Share { step, nanos, .. } in &self.group.shares {
                        add_weight(&mut weights, step.wait.map_or(StackId::EMPTY, |wait| wait.stack), *nanos);
                    }
                }
                if self.finding.is_work_on_memory {
                    return Some(found(
                        Role::Loser,
                        true,
                        HotSpot::of(code, &self.group.sampled_stacks(loaded))?,
                    ));
                }
                Some(found(Role::Loser, false, HotSpot::of(code, &heaviest_first(weights))?))
            }
            Doing::Ready => {
                for Share { step, nanos, .. } in longest {
                    add_weight(&mut weights, loaded.stack_off_cpu(step.thread, step.span), *nanos);
                }
                // The function in which the kernel preempts a thread says nothing of the thread.
                Some(found(
                    Role::Loser,
                    false,
                    HotSpot { callee: None, ..HotSpot::of(code, &heaviest_first(weights))? },
                ))
            }
        }
    }
}

fn add_weight(weights: &mut FxHashMap<StackId, u64>, stack: StackId, nanos: u64) {
    let weight = weights.entry(stack).or_default();
    *weight = weight.saturating_add(nanos);
}

#[derive(Clone, Copy)]
struct StackFinder<'a> {
    loaded: &'a LoadedTrace<'a>,
    code: &'a Code,
}

impl StackFinder<'_> {
    /// Where `thread` was off its CPU for most of `spans`, going by the middles of the longest of them.
    fn off_cpu(&self, role: Role, thread: ThreadIndex, spans: &[Span]) -> Option<FindingStack> {
        let mut longest = spans.to_vec();
        longest.sort_by_key(|span| Reverse(span.nanos()));
        longest.truncate(EXAMINED_STEPS);
        let stack_in =
            |span: &Span| self.loaded.stack_off_cpu(thread, Span::new(span.middle(), span.middle()));
        let (stack, _) = heaviest(longest.iter().map(|span| (stack_in(span), span.nanos())))?;
        let time = longest.iter().find(|span| stack_in(span) == stack)?.middle();
        let wait = self.loaded.wait_at(thread, time);
        let is_idle =
            wait.is_some_and(|wait| wait.idleness == Idleness::Idle && wait.kind != Some(WaitKind::Timer));
        if stack == StackId::EMPTY {
            return None;
        }
        let seen = wait.and_then(|wait| self.code.seen_with_runtime(self.loaded.timeline, thread, wait.span));
        let mut code = HotSpot::of(self.code, &[(seen.unwrap_or(stack), 1)])?;
        if wait.is_none() {
            code.callee = None;
        }
        Some(FindingStack { role, thread, is_running: false, is_idle, code })
    }

    /// Where the culprit waited during `spans`, if it mostly did, and otherwise where it ran.
    fn meanwhile(&self, culprit: ThreadIndex, spans: &[Span]) -> Option<FindingStack> {
        let timeline = self.loaded.timeline;
        let is_waiting = |span: &Span| {
            let interval = timeline.history(culprit).interval_at(span.middle());
            interval.is_some_and(|interval| matches!(interval.state, State::Waiting(_)))
        };
        let (mut waits, others): (Vec<Span>, Vec<Span>) = spans.iter().partition(|span| is_waiting(span));
        // A lock passes on between two looks at it, so its holder may seem to be queueing for it again.
        let is_for_no_lock = |span: &Span| {
            self.loaded.wait_at(culprit, span.middle()).is_some_and(|wait| wait.kind != Some(WaitKind::Lock))
        };
        if waits.iter().any(is_for_no_lock) {
            waits.retain(is_for_no_lock);
        }
        let nanos = |spans: &[Span]| spans.iter().map(|span| u128::from(span.nanos())).sum::<u128>();
        if nanos(&waits) > nanos(&others) {
            return self.off_cpu(Role::Culprit, culprit, &waits);
        }
        let mut weights: FxHashMap<StackId, u64> = FxHashMap::default();
        for sample in
            others.iter().flat_map(|&span| self.code.occurrences(timeline, StackRole::Sample, culprit, span))
        {
            *weights.entry(sample.stack).or_default() += 1;
        }
        let code = HotSpot::of(self.code, &heaviest_first(weights))?;
        Some(FindingStack { role: Role::Culprit, thread: culprit, is_running: true, is_idle: false, code })
    }
}
