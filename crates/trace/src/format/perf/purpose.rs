//! What the samples of each of a file's events are good for.

use super::attr::Attr;
use super::header::feature;
use super::{Perf, SwitchSource, coverage};
use crate::base::error::Fallible;
use crate::stacks::{EventName, Sampling, Unit};

/// Types and numbers, as [`Attr::event`] gives them.
const CYCLES: (u32, u32) = (0, 0);
const REFERENCE_CYCLES: (u32, u32) = (0, 9);
const CPU_CLOCK: (u32, u32) = (1, 0);
const TASK_CLOCK: (u32, u32) = (1, 1);
const CONTEXT_SWITCHES: (u32, u32) = (1, 3);
pub const DUMMY: (u32, u32) = (1, 9);
const BPF_OUTPUT: (u32, u32) = (1, 10);
const TRACEPOINT: u32 = 2;
const SWITCH: &str = "sched_switch";
const OFF_CPU: &str = "offcpu-time";

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Purpose {
    None,
    /// A sample of another event than the one that is used.
    Unused,
    Sample,
    /// A switch or a wake-up, as its payload says.
    Tracepoint,
    /// A switch with no payload, such as the software event that counts them, which needs no tracefs.
    Switch,
    /// From `--off-cpu`.
    OffCpu,
}

/// For each attribute. A recording that was killed has no names.
pub fn names(perf: &Perf) -> Fallible<Vec<String>> {
    let mut given = coverage::event_names(&perf.header, &perf.source)?.into_iter();
    let notes = perf.header.feature(&perf.source, feature::SIMPLEPERF_NOTES)?;
    let traces_off_cpu = memchr::memmem::find(&notes, b"trace_offcpu\0true").is_some();
    let usual = |attr: &Attr| match attr.event() {
        CYCLES => "cycles".to_owned(),
        CPU_CLOCK => "cpu-clock".to_owned(),
        TASK_CLOCK => "task-clock".to_owned(),
        BPF_OUTPUT => OFF_CPU.to_owned(),
        (TRACEPOINT, _) if traces_off_cpu => SWITCH.to_owned(),
        (kind, number) => format!("event {number} of type {kind}"),
    };
    Ok(perf.header.attrs.list.iter().map(|attr| given.next().unwrap_or_else(|| usual(attr))).collect())
}

/// For each attribute. Samples of different events cannot be added up, so the one that best measures time is used.
pub fn choose(perf: &Perf, names: &[String]) -> (Vec<Purpose>, Sampling) {
    let attrs = &perf.header.attrs.list;
    let name = |at: usize| names[at].as_str();
    let has_switches = perf.switches != SwitchSource::None;
    let purpose_of = |(at, attr): (usize, &Attr)| match attr.event() {
        BPF_OUTPUT if name(at).starts_with(OFF_CPU) => Purpose::OffCpu,
        DUMMY | BPF_OUTPUT => Purpose::None,
        (TRACEPOINT, _) | CONTEXT_SWITCHES if !attr.has_chains() && has_switches => Purpose::None,
        (TRACEPOINT, _) if has_switches && attr.tracepoint.is_none() && name(at).contains(SWITCH) => {
            Purpose::Switch
        }
        (TRACEPOINT, _) if has_switches => Purpose::Tracepoint,
        CONTEXT_SWITCHES if has_switches => Purpose::Switch,
        _ if attr.samples_code() => Purpose::Sample,
        _ => Purpose::None,
    };
    let mut purposes: Vec<Purpose> = attrs.iter().enumerate().map(purpose_of).collect();
    let unit = |at: usize| match attrs[at].event() {
        CPU_CLOCK | TASK_CLOCK => Unit::Nanos,
        CYCLES | REFERENCE_CYCLES => Unit::EstimatedNanos,
        _ => Unit::of_event(name(at)),
    };
    let sampled: Vec<usize> = (0..attrs.len()).filter(|&at| purposes[at] == Purpose::Sample).collect();
    // An event may have written nothing, as Intel PT's has after `perf inject` made samples of its trace.
    let is_silent = |at: usize| !perf.stacks.sampled_events.contains(&at);
    let Some(best) = sampled.iter().copied().min_by_key(|&at| (is_silent(at), unit(at) as u8)) else {
        return (purposes, Sampling::default());
    };

    // A hybrid CPU counts cycles with an event for each kind of core.
    let is_alike = |at: usize| {
        attrs[at].event() == attrs[best].event()
            || EventName::parse(name(at)).is_complement_of(&EventName::parse(name(best)))
    };
    sampled.into_iter().filter(|&at| !is_alike(at)).for_each(|at| purposes[at] = Purpose::Unused);
    (purposes, Sampling { event: name(best).to_owned(), unit: unit(best) })
}

/// Its samples are taken in the kernel's timer interrupt.
pub fn is_timer(attr: &Attr) -> bool {
    matches!(attr.event(), CPU_CLOCK | TASK_CLOCK) && attr.samples_code()
}
