//! Decides what the samples of each recorded event are used for when stacks are read.
//!
//! An *attribute* is the `perf_event_attr` of one recorded event.

use super::attr::{
    Attr, BPF_OUTPUT, CONTEXT_SWITCHES, CPU_CLOCK, CYCLES, DUMMY, PAGE_FAULTS, REFERENCE_CYCLES, TASK_CLOCK,
    TRACEPOINT,
};
use super::file::{PerfFile, SwitchSource};
use super::header::feature;
use super::record::own_tracepoint;
use crate::base::error::Fallible;
use crate::stacks::{EventName, Sampling, Unit};

const SWITCH_NAME: &str = "sched_switch";
const OFF_CPU_NAME: &str = "offcpu-time";

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Purpose {
    /// The event has no stacks of use.
    None,
    /// CPU samples that are left out, because another event's are used.
    Unused,
    /// The CPU samples that profiles are made of.
    Sample,
    /// A switch or a wake-up, as its payload says.
    Tracepoint,
    /// A switch with no payload, such as the software event that counts them, which needs no tracefs.
    Switch,
    /// Time spent off the CPU, from `perf record --off-cpu`.
    OffCpu,
    /// A wait that runlane's recorder saw a thread in.
    SeenWait,
    /// Page faults that runlane's recorder sampled beside its CPU samples.
    PageFault,
    /// The stacks of parked goroutines, from runlane's recorder.
    Parked,
    /// The frame that one of the recorder's made-up addresses stands for.
    Frame,
    /// What the recorder has to say about its stacks.
    Note,
}

pub struct EventPurposes {
    /// The purpose of each attribute.
    pub purposes: Vec<Purpose>,
    /// The name and unit of the event whose samples are used as CPU samples.
    pub sampling: Sampling,
}

/// The event name of each attribute. A recording that was killed has no names, so they are made from the attributes.
pub fn event_names(perf: &PerfFile) -> Fallible<Vec<String>> {
    let mut given = perf.header.event_names(&perf.source)?.into_iter();
    let notes = perf.header.feature(&perf.source, feature::SIMPLEPERF_NOTES)?;
    let traces_off_cpu = memchr::memmem::find(&notes, b"trace_offcpu\0true").is_some();
    let default_name = |attr: &Attr| match attr.event() {
        CYCLES => "cycles".to_owned(),
        CPU_CLOCK => "cpu-clock".to_owned(),
        TASK_CLOCK => "task-clock".to_owned(),
        BPF_OUTPUT => OFF_CPU_NAME.to_owned(),
        (TRACEPOINT, _) if traces_off_cpu => SWITCH_NAME.to_owned(),
        (kind, number) => format!("event {number} of type {kind}"),
    };
    Ok(perf.header.attrs.list.iter().map(|attr| given.next().unwrap_or_else(|| default_name(attr))).collect())
}

/// Gives each attribute a purpose. Samples of different events cannot be added up, so only the event that best
/// measures time gives CPU samples.
pub fn choose(perf: &PerfFile) -> EventPurposes {
    let attrs = &perf.header.attrs.list;
    let name = |index: usize| perf.event_names[index].as_str();
    let has_switches = perf.switches != SwitchSource::None;
    let is_own_recording = attrs.iter().any(Attr::is_own_tracepoint);
    let purpose_of = |(index, attr): (usize, &Attr)| match attr.event() {
        _ if attr.is_own(own_tracepoint::WAIT) => Purpose::SeenWait,
        _ if attr.is_own(own_tracepoint::FRAME) => Purpose::Frame,
        _ if attr.is_own(own_tracepoint::NOTE) => Purpose::Note,
        _ if attr.is_own(own_tracepoint::SAMPLE) => Purpose::Sample,
        _ if attr.is_own(own_tracepoint::GOROUTINES) => Purpose::Parked,
        PAGE_FAULTS if is_own_recording => Purpose::PageFault,
        BPF_OUTPUT if name(index).starts_with(OFF_CPU_NAME) => Purpose::OffCpu,
        DUMMY | BPF_OUTPUT => Purpose::None,
        (TRACEPOINT, _) | CONTEXT_SWITCHES if !attr.has_chains() && has_switches => Purpose::None,
        (TRACEPOINT, _) if has_switches && attr.tracepoint.is_none() && name(index).contains(SWITCH_NAME) => {
            Purpose::Switch
        }
        (TRACEPOINT, _) if has_switches => Purpose::Tracepoint,
        CONTEXT_SWITCHES if has_switches => Purpose::Switch,
        _ if attr.samples_code() => Purpose::Sample,
        _ => Purpose::None,
    };
    let mut purposes: Vec<Purpose> = attrs.iter().enumerate().map(purpose_of).collect();
    let unit = |index: usize| match attrs[index].event() {
        CPU_CLOCK | TASK_CLOCK => Unit::Nanos,
        _ if attrs[index].is_own_tracepoint() => Unit::Nanos,
        CYCLES | REFERENCE_CYCLES => Unit::EstimatedNanos,
        _ => Unit::of_event(name(index)),
    };
    let sampled: Vec<usize> = (0..attrs.len()).filter(|&index| purposes[index] == Purpose::Sample).collect();
    // An event may have written nothing, as Intel PT's has after `perf inject` made samples of its trace.
    let is_silent = |index: usize| !perf.stacks.sampled_events.contains(&index);
    // Prefer an event that wrote samples. Then go by the order of `Unit`: time, estimated time, other counts.
    let Some(best) = sampled.iter().copied().min_by_key(|&index| (is_silent(index), unit(index) as u8))
    else {
        return EventPurposes { purposes, sampling: Sampling::default() };
    };

    // A hybrid CPU counts cycles with an event for each kind of core.
    let is_alike = |index: usize| {
        attrs[index].event() == attrs[best].event()
            || EventName::parse(name(index)).is_complement_of(&EventName::parse(name(best)))
    };
    for index in sampled {
        if !is_alike(index) {
            purposes[index] = Purpose::Unused;
        }
    }
    let sampling = Sampling { event: name(best).to_owned(), unit: unit(best) };
    EventPurposes { purposes, sampling }
}

/// Whether the event's samples are taken in the kernel's timer interrupt.
pub fn is_timer(attr: &Attr) -> bool {
    matches!(attr.event(), CPU_CLOCK | TASK_CLOCK) && attr.samples_code()
}
