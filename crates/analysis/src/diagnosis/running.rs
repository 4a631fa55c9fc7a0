//! Divides a group's running into the program's own code, its runtime's work and time in the kernel, and names what the kernel did.
//!
//! Without privilege there are no samples of the kernel. The kernel's counts then say how many reads, writes and page
//! faults there were, and the samples that fall in the C library's wrappers say which calls were made, and from where.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use runlane_trace::base::capped::CappedSum;
use runlane_trace::event::{InterruptKind, Span, State, ThreadIndex, Time, UsageCounts};
use runlane_trace::stacks::{StackId, StackRole, Unit};
use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};

use super::account::{Share, scaled};
use super::groups::{Group, heaviest};
use super::path::Step;
use crate::LoadedTrace;
use crate::code::{Code, Meaning};
use crate::labels::Cause;
use crate::policy::POLICY;

// Rough costs, which only decide whether a count can explain the time in the kernel.
const PAGE_FAULT_NANOS: u64 = 1000;
const CALL_NANOS: u64 = 300;
const BYTES_COPIED_PER_NANO: u64 = 4;
const MAX_NAMED_CALLS: usize = 3;

type StackTest = fn(&Code, StackId) -> bool;

/// Stacks with their parts of some time, the largest first.
type WeighedStacks = Vec<(StackId, u64)>;

/// What a finding says of some time in the kernel.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct KernelCounts {
    /// The kernel's counts for that running, if they were recorded.
    pub usage: Option<UsageCounts>,
    /// The system calls that samples fell in, the most frequent first.
    pub calls: Vec<String>,
}

pub struct KernelWork {
    /// `None` if the trace does not show what the kernel did.
    pub cause: Option<Cause>,
    pub nanos: u64,
    /// The code that caused it.
    pub stacks: WeighedStacks,
    pub counts: KernelCounts,
}

#[derive(Default)]
pub struct DividedRunning {
    /// The samples of the program's own work.
    pub stacks: WeighedStacks,
    pub kernel: Option<KernelWork>,
    /// The samples of the runtime's work for the program, which are not in `stacks`.
    pub overheads: Vec<(Cause, WeighedStacks)>,
}

impl DividedRunning {
    /// The time that is not the program's own work.
    pub fn other_nanos(&self) -> u64 {
        let overheads = self.overheads.iter().map(|(_, stacks)| total(stacks));
        overheads.chain(self.kernel.as_ref().map(|kernel| kernel.nanos)).capped_sum()
    }

    fn new(code: Option<&Code>, mut stacks: WeighedStacks, kernel: Option<KernelWork>) -> DividedRunning {
        let mut overheads = Vec::new();
        let mut take_out = |cause: Cause, is_part: StackTest| {
            let part: WeighedStacks = stacks
                .extract_if(.., |&mut (stack, _)| code.is_some_and(|code| is_part(code, stack)))
                .collect();
            if !part.is_empty() {
                overheads.push((cause, part));
            }
        };
        take_out(Cause::Gc, |code, stack| code.means(stack, Meaning::CollectsGarbage));
        take_out(Cause::Imports, Code::is_importing);
        DividedRunning { stacks, kernel, overheads }
    }
}

pub fn total(stacks: &[(StackId, u64)]) -> u64 {
    stacks.iter().map(|&(_, nanos)| nanos).capped_sum()
}

/// `stacks`, with weights that add up to `nanos`.
fn stretched_to(stacks: &[(StackId, u64)], nanos: u64) -> WeighedStacks {
    let weight = total(stacks);
    let mut stretched: WeighedStacks =
        stacks.iter().map(|&(stack, own)| (stack, scaled(own, nanos, weight))).collect();
    stretched.sort_by_key(|&(stack, nanos)| (Reverse(nanos), stack.at()));
    stretched
}

/// The system calls that `stacks` are in, but for those that have little of them.
fn named_calls(code: &Code, stacks: &[(StackId, u64)]) -> Vec<String> {
    let mut rest = stacks.to_vec();
    let mut names = Vec::new();
    while names.len() < MAX_NAMED_CALLS
        && let Some((name, nanos)) =
            heaviest(rest.iter().filter_map(|&(stack, nanos)| Some((code.system_call(stack)?, nanos))))
        && POLICY.is_major(nanos, total(stacks))
    {
        rest.retain(|&(stack, _)| code.system_call(stack) != Some(name));
        names.push(name.to_owned());
    }
    names
}

impl Group {
    /// The stacks of `role` in the group's steps, with their weights.
    fn weighed_stacks(&self, loaded: &LoadedTrace, role: StackRole) -> WeighedStacks {
        let Some(code) = loaded.code.filter(|code| code.stacks.has(role)) else { return Vec::new() };
        let mut weights: FxHashMap<StackId, u64> = FxHashMap::default();
        for Share { step, nanos, .. } in &self.shares {
            let end = if self.is_work() { end_of_sampling(loaded, step) } else { step.span.to };
            let without_end = Span::new(step.span.from, end.shifted(-1));
            for sample in code.occurrences(loaded.timeline, role, step.thread, without_end) {
                let weight = weights.entry(sample.stack).or_default();
                *weight = weight.saturating_add(scaled(sample.weight, *nanos, step.span.nanos()));
            }
        }
        weights.into_iter().collect()
    }

    /// The group's time, divided among the stacks that were sampled in its steps.
    pub fn sampled_stacks(&self, loaded: &LoadedTrace) -> WeighedStacks {
        stretched_to(&self.weighed_stacks(loaded, StackRole::Sample), self.nanos)
    }

    /// The kernel's counts for the group's running, if they were recorded for most of it.
    fn usage(&self, loaded: &LoadedTrace) -> Option<UsageCounts> {
        let mut by_thread: BTreeMap<ThreadIndex, (Span, u64)> = BTreeMap::new();
        for Share { step, nanos, .. } in &self.shares {
            let (extent, sum) = by_thread.entry(step.thread).or_insert((step.span, 0));
            *extent = extent.joined(step.span);
            *sum = sum.saturating_add(*nanos);
        }
        let mut usage = UsageCounts::default();
        let mut covered = 0_u64;
        for (thread, (extent, nanos)) in by_thread {
            let mut counts = UsageCounts::default();
            let mut running = 0_u64;
            for (span, more) in loaded.activity.calls.usage_in(thread, extent) {
                counts += more;
                // Where events were lost, the kernel's counts include running that the lanes lack.
                let totals = loaded.timeline.history(thread).totals(span);
                let nanos =
                    if totals.unknown > 0 { more.cpu_nanos().max(totals.running) } else { totals.running };
                running = running.saturating_add(nanos);
            }
            // A thread's last moments have no counts, and only a part of its running may be in the group.
            if running > nanos / 2 {
                usage += counts.scaled(nanos as f64 / running as f64);
                covered = covered.saturating_add(nanos);
            }
        }
        (covered > self.nanos / 2).then_some(usage)
    }

    pub fn divided_running(&self, loaded: &LoadedTrace) -> DividedRunning {
        let mut samples = self.weighed_stacks(loaded, StackRole::Sample);
        let usage = self.usage(loaded);
        let code = loaded.code.filter(|code| code.stacks.has(StackRole::Sample));
        let in_kernel = match code {
            // Weights in other units say nothing of the time between samples.
            Some(code) if code.stacks.sampling.unit != Unit::Nanos => 0,
            // A runtime's stacks that were sampled from `/proc` stand for the time in the kernel too.
            Some(code) if !code.has_kernel_frames() && !loaded.timeline.has_sampled_states => {
                self.nanos.saturating_sub(total(&samples))
            }
            _ => usage.map_or(0, |usage| scaled(self.nanos, usage.kernel_nanos, usage.cpu_nanos())),
        };
        // A short time may lack samples by chance.
        let is_much = |nanos: u64| nanos >= POLICY.noticeable && POLICY.is_major(nanos, self.nanos);
        let in_kernel = if is_much(in_kernel) { in_kernel } else { 0 };
        let has_kernel_samples = code.is_some_and(Code::has_kernel_frames);
        samples = stretched_to(&samples, self.nanos - if has_kernel_samples { 0 } else { in_kernel });

        let (cause, is_part): (Option<Cause>, StackTest) =
            match kernel_cause(code, &samples, usage, in_kernel, self.nanos) {
                Some(Cause::Spinning) => (Some(Cause::Spinning), Code::is_spinning),
                Some(Cause::SystemCalls) => {
                    (Some(Cause::SystemCalls), |code, stack| code.system_call(stack).is_some())
                }
                Some(cause) => (Some(cause), Code::is_in_kernel),
                None if in_kernel == 0 || has_kernel_samples => {
                    return DividedRunning::new(code, samples, None);
                }
                None => (None, Code::is_in_kernel),
            };
        let (mut stacks, own): (WeighedStacks, WeighedStacks) =
            samples.into_iter().partition(|&(stack, _)| code.is_some_and(|code| is_part(code, stack)));
        let nanos = total(&stacks) + if has_kernel_samples { 0 } else { in_kernel };
        let calls = code.map(|code| named_calls(code, &stacks)).unwrap_or_default();
        if loaded.timeline.has_sampled_states {
            stacks.clone_from(&own);
        } else if cause == Some(Cause::Memory) {
            stacks = self.weighed_stacks(loaded, StackRole::PageFault);
        }
        let kernel = KernelWork {
            cause,
            nanos,
            stacks: stretched_to(&stacks, nanos),
            counts: KernelCounts { usage, calls },
        };
        DividedRunning::new(code, own, (nanos > 0).then_some(kernel))
    }
}

/// What explains `in_kernel` of the `whole` time. Spinning needs no time in the kernel.
fn kernel_cause(
    code: Option<&Code>,
    samples: &[(StackId, u64)],
    usage: Option<UsageCounts>,
    in_kernel: u64,
    whole: u64,
) -> Option<Cause> {
    let nanos_where = |holds: StackTest| -> u64 {
        let chosen = samples.iter().filter(|&&(stack, _)| code.is_some_and(|code| holds(code, stack)));
        chosen.map(|&(_, nanos)| nanos).capped_sum()
    };
    let spinning = nanos_where(Code::is_spinning);
    let in_calls = nanos_where(|code, stack| code.system_call(stack).is_some());
    // Entering and leaving a call take some of the program's own time, so frequent calls have samples.
    let are_calls_sampled = in_kernel > 0 && in_calls > in_kernel / (2 * POLICY.minor_divisor);
    if POLICY.is_major(spinning, whole) || are_calls_sampled && spinning > in_calls / 2 {
        return Some(Cause::Spinning);
    }
    if in_kernel == 0 {
        return None;
    }
    let usage = usage.unwrap_or_default();
    let of_faults = usage.page_faults.saturating_mul(PAGE_FAULT_NANOS);
    let call_count = usage.reads.saturating_add(usage.writes);
    let of_calls = call_count.saturating_mul(CALL_NANOS).saturating_add(usage.bytes / BYTES_COPIED_PER_NANO);
    if of_faults > of_calls && POLICY.is_major(of_faults, in_kernel) {
        Some(Cause::Memory)
    } else if are_calls_sampled || POLICY.is_major(of_calls, in_kernel) {
        Some(Cause::SystemCalls)
    } else {
        None
    }
}

/// Until when samples show the code of a step of running. A timer takes its samples from within a hard interrupt, so
/// those in the interrupt that follows the step are the step's.
fn end_of_sampling(loaded: &LoadedTrace, step: &Step) -> Time {
    let interrupts = &loaded.activity.interrupts;
    let end = step.span.to;
    let State::Running { cpu: Some(cpu), .. } = step.state else { return end };
    let Some(on_cpu) = interrupts.cpus.get(cpu as usize) else { return end };
    let mut at_end = on_cpu.outer.iter(on_cpu.outer.touching(Span::new(end, end)));
    let following = at_end.find(|&(span, source)| {
        span.from == end && interrupts.sources[usize::from(source)].kind == InterruptKind::Irq
    });
    following.map_or(end, |(span, _)| span.to)
}
