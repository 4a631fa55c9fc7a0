//! Interrupts or DPCs took its CPU while it was running.

use runlane_trace::event::Span;

use super::{Advice, Blame, Cause, LoadedTrace, Verdict};

pub static ADVICE: Advice = Advice {
    name: "interrupts",
    remedy: "Steer that source to another CPU (IRQ affinity, RPS or RSS), move the thread, or lower the rate of interrupts.",
    to_be_sure: "Record interrupts.",
};

/// In order. One that nests in another counts for the outer one.
pub fn within(loaded: &LoadedTrace, cpu: u32, run: Span) -> impl Iterator<Item = (Span, Verdict)> {
    let all = &loaded.activity.interrupts;
    let touching =
        all.cpus.get(cpu as usize).into_iter().flat_map(move |own| own.outer.iter(own.outer.touching(run)));
    touching.filter(move |(span, _)| span.clipped_to(run).nanos() > 0).map(move |(span, source)| {
        (
            span.clipped_to(run),
            Verdict::shown(Cause::Interrupts, Blame::Named(all.sources[usize::from(source)].name)),
        )
    })
}
