//! Splits a run into the thread's own running, running on a slow CPU, and the time that interrupts took.

use runlane_trace::event::{CounterValue, Span, Time};
use serde::{Deserialize, Serialize};

use super::{Cause, Label, Object, ObjectKind};
use crate::LoadedTrace;

/// A CPU is slow below this share of the highest frequency in the trace. More of a run is then lost than is used.
const SLOW_SHARE: f64 = 0.5;
/// A CPU that never passes this share of the highest frequency in the trace is likely a small core.
const SMALL_CORE_SHARE: f64 = 0.75;

/// The highest frequencies of a CPU that is likely a small core, and of any CPU, in kHz.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct SmallCore {
    pub own_top: u64,
    pub top: u64,
}

impl SmallCore {
    pub(crate) fn of(loaded: &LoadedTrace, cpu: u32) -> Option<SmallCore> {
        let frequencies = loaded.label_memo.frequencies.get_or_init(|| Frequencies::of(loaded));
        let counter = &loaded.activity.counters[(*frequencies.counters.get(cpu as usize)?)?];
        let own_top = counter.values.bounds()?.greatest.as_f64();
        // A cut has too little of each CPU's frequencies to tell its top.
        let is_small = own_top <= SMALL_CORE_SHARE * frequencies.top && !loaded.timeline.is_cut;
        is_small.then_some(SmallCore { own_top: own_top as u64, top: frequencies.top as u64 })
    }
}

#[derive(Clone)]
pub struct Frequencies {
    /// For each CPU, the index of its frequency counter.
    counters: Vec<Option<usize>>,
    /// The highest frequency of any CPU, in kHz.
    top: f64,
}

impl Frequencies {
    fn of(LoadedTrace { timeline, activity, .. }: &LoadedTrace) -> Frequencies {
        let mut counters = vec![None; timeline.cpu_count() as usize];
        for (index, counter) in activity.counters.iter().enumerate() {
            if activity.names.get(counter.name) == CounterValue::FREQUENCY
                && let Some(slot) = counter.holder.cpu.and_then(|cpu| counters.get_mut(cpu as usize))
            {
                *slot = Some(index);
            }
        }
        let bounds = counters.iter().flatten().filter_map(|&index| activity.counters[index].values.bounds());
        let top_before_cut = timeline.source_top_frequency.unwrap_or(0) as f64;
        let top = bounds.map(|bounds| bounds.greatest.as_f64()).fold(top_before_cut, f64::max);
        Frequencies { counters, top }
    }
}

/// Whether `cpu` is slow at `time`, and until when that holds.
fn is_slow_until(loaded: &LoadedTrace, cpu: Option<u32>, time: Time) -> (bool, Time) {
    let frequencies = loaded.label_memo.frequencies.get_or_init(|| Frequencies::of(loaded));
    let Some(counter) = cpu.and_then(|cpu| *frequencies.counters.get(cpu as usize)?) else {
        return (false, Time::MAX);
    };
    let values = &loaded.activity.counters[counter].values;
    match values.step_at(time) {
        Some((span, frequency)) => (frequency.as_f64() < SLOW_SHARE * frequencies.top, span.to),
        None => (false, values.extent().map_or(Time::MAX, |known| known.from)),
    }
}

/// Visits the parts of a run on `cpu`, in order. An interrupt that nests in another counts for the outer one.
pub fn of_run(loaded: &LoadedTrace, cpu: Option<u32>, run: Span, visit: &mut dyn FnMut(Span, Label)) {
    let visit_own = |own: Span, visit: &mut dyn FnMut(Span, Label)| {
        let mut from = own.from;
        while from < own.to {
            let (is_slow, until) = is_slow_until(loaded, cpu, from);
            let label = if is_slow {
                Label::shown(Cause::SlowCpu, Object::of(ObjectKind::Cpu))
            } else {
                Label::COMPUTE
            };
            let part = Span::new(from, until.min(own.to));
            visit(part, label);
            from = part.to;
        }
    };
    let interrupts = &loaded.activity.interrupts;
    let mut from = run.from;
    if let Some(on_cpu) = cpu.and_then(|cpu| interrupts.cpus.get(cpu as usize)) {
        for (whole, source) in on_cpu.outer.iter(on_cpu.outer.touching(run)) {
            let stolen = whole.clipped_to(run);
            if stolen.nanos() > 0 {
                visit_own(Span::new(from, stolen.from), visit);
                let name = Some(interrupts.sources[usize::from(source)].name);
                visit(
                    stolen,
                    Label::shown(Cause::Interrupts, Object { name, ..Object::of(ObjectKind::Interrupt) }),
                );
                from = stolen.to;
            }
        }
    }
    visit_own(Span::new(from, run.to), visit);
}
