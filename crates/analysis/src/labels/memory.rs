//! Time that a shortage of memory, or the work of managing it, took: as waits, and as running in the kernel.

use runlane_trace::base::capped::CappedSum;
use runlane_trace::event::{CgroupFigure, DiskOperation, ROOT_CGROUP, Span, ThreadIndex, Time};
use runlane_trace::stacks::{StackRole, Unit};

use super::{Cause, Label, Object, ObjectKind};
use crate::LoadedTrace;
use crate::code::Mechanism;
use crate::graph::Wait;

/// Any process copies its page tables to fork. It is a cause only in one so large that the copy takes this long.
const MIN_FORK_NANOS: u64 = 10_000_000;

fn of_memory(mechanism: Mechanism) -> Label {
    Label::shown(Cause::Memory, Object { mechanism: Some(mechanism), ..Object::of(ObjectKind::Memory) })
}

pub fn label(loaded: &LoadedTrace, wait: &Wait) -> Option<Label> {
    match loaded.site(wait.stack).mechanism? {
        mechanism if mechanism.is_of_memory() => Some(of_memory(mechanism)),
        Mechanism::Read if is_refault(loaded, wait) => {
            // The kernel counts refaults for a whole cgroup, and not for one read.
            Some(Label { is_shown: false, ..of_memory(Mechanism::Refault) })
        }
        _ => None,
    }
}

fn is_refault(loaded: &LoadedTrace, wait: &Wait) -> bool {
    if loaded.cgroup_counters().is_empty() || !super::disk::is_for_a_disk(wait) {
        return false;
    }
    let all = loaded.label_memo.refaulting.get_or_init(|| {
        loaded.cgroup_counters().keys().map(|cgroup| (cgroup.clone(), refaulting(loaded, cgroup))).collect()
    });
    let time = wait.span.middle();
    let Some(spans) = all.get(loaded.cgroup_of(wait.thread, time).unwrap_or(ROOT_CGROUP)) else {
        return false;
    };
    spans.get(spans.partition_point(|span| span.to < time)).is_some_and(|span| span.contains(time))
}

/// The sorted spans between two readings in which the cgroup's refaults were most of the bytes that it read.
fn refaulting(loaded: &LoadedTrace, cgroup: &str) -> Vec<Span> {
    let Some(totals) = loaded.cgroup_values(cgroup, CgroupFigure::Refaulted) else { return Vec::new() };
    let requests = &loaded.activity.disks.requests;
    let mut spans = Vec::new();
    let mut previous = (Time::MIN, 0);
    for (time, total) in totals.around_and_after(Time::MIN) {
        let total = total.as_f64() as u64;
        let span = Span::new(previous.0, time);
        let from_start = &requests[requests.partition_point(|request| request.span.from < span.from)..];
        let reads = from_start.iter().take_while(|request| request.span.from < span.to).filter(|request| {
            let is_within = |issuer| loaded.cgroups_around(issuer, time).any(|own| own == cgroup);
            request.operation == DiskOperation::Read && request.thread.is_some_and(is_within)
        });
        let read_bytes = reads.map(|request| request.bytes).capped_sum();
        if read_bytes > 0 && total.saturating_sub(previous.1) > read_bytes / 2 {
            spans.push(span);
        }
        previous = (time, total);
    }
    spans
}

/// The parts of a run that samples show to be the kernel's work on memory, in order.
pub fn of_run(loaded: &LoadedTrace, thread: ThreadIndex, run: Span) -> Vec<(Span, Label)> {
    let Some(code) = loaded.code.filter(|code| code.stacks.sampling.unit != Unit::Events) else {
        return Vec::new();
    };
    let has_any = || code.functions.list.iter().any(|function| function.kernel_role.is_of_memory());
    if !*loaded.label_memo.has_work_on_memory.get_or_init(has_any) {
        return Vec::new();
    }
    let mut parts: Vec<(Span, Mechanism)> = Vec::new();
    let mut previous = None;
    for sample in code.occurrences(loaded.timeline, StackRole::Sample, thread, run) {
        let mechanism = code.mechanism_of_sample(sample.stack);
        // The part takes in the sample's own instant, so that the sample is found in it again.
        let to = run.clamp(sample.time + 1);
        match (mechanism, parts.last_mut()) {
            (None, _) => {}
            (_, Some((last, _))) if mechanism == previous => last.to = to,
            (Some(mechanism), last) => {
                let earliest = last.map_or(run.from, |(last, _)| last.to);
                parts
                    .push((Span::new(to.shifted(-(sample.weight.min(to - earliest) as i64)), to), mechanism));
            }
        }
        previous = mechanism;
    }
    // A fork is preempted now and then, so its length is told from the samples around the part too.
    let is_in_a_long_fork = |span: Span| {
        let reach = MIN_FORK_NANOS as i64;
        let around = Span::new(span.from.shifted(-reach), span.to.shifted(reach));
        let samples = code.occurrences(loaded.timeline, StackRole::Sample, thread, around);
        let forking = samples.filter(|own| code.mechanism_of_sample(own.stack) == Some(Mechanism::Fork));
        forking.map(|own| own.weight).capped_sum() >= MIN_FORK_NANOS
    };
    parts.retain(|&(span, mechanism)| mechanism != Mechanism::Fork || is_in_a_long_fork(span));
    parts.into_iter().map(|(span, mechanism)| (span, of_memory(mechanism))).collect()
}
