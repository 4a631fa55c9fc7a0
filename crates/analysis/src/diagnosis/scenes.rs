//! The code of a finding: where its victim stood or ran, and where the others did meanwhile.

use std::cmp::Reverse;

use runlane_trace::event::{Span, State, ThreadIndex};
use runlane_trace::stacks::{StackId, StackRole};
use rustc_hash::FxHashMap;

use super::occurrences::heaviest;
use super::{Cause, Finding, LoadedTrace, Step};
use crate::code::{Code, FunctionId, Layer};

/// The innermost is often a helper that says little alone.
const NAMED_FUNCTIONS: usize = 3;
const NAMED_MODULES: usize = 3;
const MIN_MODULE_PERCENT: u64 = 10;
/// The kernels' functions that call an interrupt's handler.
const DISPATCHERS: [&str; 5] = [
    "__do_softirq",
    "handle_softirqs",
    "__handle_irq_event_percpu",
    "KiExecuteAllDpcs",
    "KiCallInterruptServiceRoutine",
];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Part {
    Victim,
    /// Of a lock, where another thread is the culprit.
    Holder,
    Culprit,
    Interrupt,
}

#[derive(Clone, Debug)]
pub struct Scene {
    pub part: Part,
    pub thread: ThreadIndex,
    pub is_running: bool,
    pub stack: StackId,
    /// Innermost first. They are the program's own, or an interrupt's handler.
    pub functions: Vec<FunctionId>,
    /// Where it ran: the modules with most samples, and the percentage of each.
    pub modules: Vec<(u32, u64)>,
}

fn own_functions(code: &Code, stack: StackId) -> Vec<FunctionId> {
    let is_own = |&function: &FunctionId| code.functions[function].layer == Layer::Program;
    let own = code.functions_of(stack).filter(is_own);
    own.take_while(|&function| code.functions[function].is_named).take(NAMED_FUNCTIONS).collect()
}

fn handler(code: &Code, stack: StackId) -> Vec<FunctionId> {
    let all: Vec<FunctionId> = code.functions_of(stack).collect();
    let is_dispatcher = |&function: &FunctionId| {
        let function = &code.functions[function];
        function.layer.is_kernel() && DISPATCHERS.contains(&&*function.name)
    };
    all.iter().rposition(is_dispatcher).and_then(|at| all[..at].last()).into_iter().copied().collect()
}

impl LoadedTrace<'_> {
    /// Of its worst occurrence, whose path is `steps`.
    pub(super) fn scenes(&self, finding: &Finding, steps: &[Step]) -> Vec<Scene> {
        let own: Vec<&Step> = steps.iter().filter(|step| step.verdict.cause == finding.cause).collect();
        let spans: Vec<Span> = own.iter().map(|step| step.span).collect();
        let longest_of = |thread: ThreadIndex| {
            own.iter().filter(|step| step.thread == thread).min_by_key(|step| Reverse(step.span.nanos()))
        };
        let victim = match finding.cause {
            Cause::Compute | Cause::SlowCpu => self.running(Part::Victim, finding.thread, &finding.spans),
            Cause::Interrupts => self.running(Part::Interrupt, finding.thread, &finding.spans),
            _ => spans
                .iter()
                .min_by_key(|span| Reverse(span.nanos()))
                .and_then(|&span| self.standing(Part::Victim, finding.thread, span)),
        };
        let others = own
            .iter()
            .filter(|step| step.thread != finding.thread)
            .map(|step| (step.thread, step.span.nanos()));
        let holder = heaviest(others)
            .filter(|_| finding.cause == Cause::PriorityInversion)
            .and_then(|(holder, _)| self.standing(Part::Holder, holder, longest_of(holder)?.span));
        let culprit = finding.worst.blame.thread().and_then(|culprit| {
            let its = own.iter().filter(|step| step.thread == culprit);
            let is_waiting =
                heaviest(its.map(|step| (matches!(step.state, State::Waiting(_)), step.span.nanos())))
                    .is_some_and(|(is_waiting, _)| is_waiting);
            let waiting = longest_of(culprit)
                .filter(|_| is_waiting)
                .and_then(|step| self.standing(Part::Culprit, culprit, step.span));
            waiting.or_else(|| self.running(Part::Culprit, culprit, &spans))
        });
        [victim, holder, culprit].into_iter().flatten().collect()
    }

    fn standing(&self, part: Part, thread: ThreadIndex, span: Span) -> Option<Scene> {
        let code = self.code?;
        let stack = code
            .stop_around(self.timeline, thread, span)
            .map(|stop| stop.stack)
            .filter(|&stack| stack != StackId::EMPTY)?;
        Some(Scene {
            part,
            thread,
            is_running: false,
            stack,
            functions: own_functions(code, stack),
            modules: Vec::new(),
        })
    }

    fn running(&self, part: Part, thread: ThreadIndex, spans: &[Span]) -> Option<Scene> {
        let code = self.code?;
        let mut counts: FxHashMap<StackId, u64> = FxHashMap::default();
        for sample in
            spans.iter().flat_map(|&span| code.occurrences(self.timeline, StackRole::Sample, thread, span))
        {
            *counts.entry(sample.stack).or_default() += 1;
        }
        let mut counts: Vec<(StackId, u64)> = counts.into_iter().collect();
        counts.sort_by_key(|&(stack, count)| (Reverse(count), stack.at()));
        let functions_of = if part == Part::Interrupt { handler } else { own_functions };
        let mut paths: Vec<(Vec<FunctionId>, StackId, u64)> = Vec::new();
        let mut modules: FxHashMap<u32, u64> = FxHashMap::default();
        let mut places: FxHashMap<Vec<FunctionId>, usize> = FxHashMap::default();
        for &(stack, count) in &counts {
            let functions = functions_of(code, stack);
            let place = *places.entry(functions.clone()).or_insert(paths.len());
            paths.extend((place == paths.len()).then_some((functions, stack, 0)));
            paths[place].2 += count;
            let module = code.functions_of(stack).next().and_then(|leaf| code.functions[leaf].module);
            module.into_iter().for_each(|module| *modules.entry(module).or_default() += count);
        }
        let is_wanted = |functions: &[FunctionId]| part != Part::Interrupt || !functions.is_empty();
        let (functions, stack, _) =
            paths.into_iter().filter(|path| is_wanted(&path.0)).min_by_key(|path| Reverse(path.2))?;
        let total: u64 = counts.iter().map(|&(_, count)| count).sum();
        let mut modules: Vec<(u32, u64)> =
            modules.into_iter().map(|(module, count)| (module, 100 * count / total)).collect();
        modules.sort_by_key(|&(module, share)| (Reverse(share), module));
        modules.retain(|&(_, share)| share >= MIN_MODULE_PERCENT);
        modules.truncate(NAMED_MODULES);
        Some(Scene { part, thread, is_running: true, stack, functions, modules })
    }
}
