//! Writes a range of a trace in any other format as a Perfetto trace.
//!
//! A *cut* is such an exported range, and a *native* cut is one in the source's own format. A cut's *plan* stores what
//! its events alone cannot give. A *pass* is one read of a trace's events.
//!
//! A *chunk* is a piece of a trace file that decodes on its own. *Activity* is a trace's slices, counters, interrupts
//! and disk requests.

use std::io::BufWriter;
use std::ops::ControlFlow;

use runlane_trace::base::error::Fallible;
use runlane_trace::event::{ActivityEvent, Event, Kinds, Span};
use runlane_trace::format::perfetto::convert::Converter;
use runlane_trace::format::reader::{Chunk, Cut, Opened, Output};
use runlane_trace::os::overflow;
use runlane_trace::os::source::Source;
use runlane_trace::stacks::Stacks;
use runlane_trace::stream::{Trace, run_pass};

use super::Export;

pub fn write(
    export: &Export,
    cut: &Cut,
    stacks: &Stacks,
    activity: &[ActivityEvent],
    out: &mut Output,
) -> Fallible<()> {
    let Export { trace, timeline, span, monitor, .. } = *export;
    let Opened { index, reader } = trace.opened(monitor)?;
    // A pass has to decode a trace from its start. For a late range it is faster to make a native cut first, and
    // convert that. If making the cut fails, the whole trace is used, which only takes longer.
    let is_faster_from_a_cut = has_more_before_than_within(&index.chunks, span)
        && reader.cut_reads_the_same()
        && timeline.cpus().any(|cpu| cpu.switches(span) > 0);
    let native_cut = if is_faster_from_a_cut { temporary_native_cut(export, cut).ok() } else { None };
    let mut converter = Converter::new(cut, out)?;
    let mut convert = |event: Event| {
        if event.kind().intersects(Kinds::SCHEDULER) && event.time() > span.to {
            return ControlFlow::Break(());
        }
        if span.contains(event.time()) {
            converter.event(&event);
        }
        ControlFlow::Continue(())
    };
    run_pass(native_cut.as_ref().unwrap_or(trace), Kinds::TIMELINE, monitor, &mut convert)?;
    converter.finish(stacks, activity)
}

/// Whether the file's chunks that start before `span` hold more records than those that start within it. A chunk's
/// `weight` is roughly its number of records.
fn has_more_before_than_within(chunks: &[Chunk], span: Span) -> bool {
    let mut before = 0;
    let mut within = 0;
    for chunk in chunks {
        if chunk.start < span.from {
            before += u64::from(chunk.weight);
        } else if chunk.start <= span.to {
            within += u64::from(chunk.weight);
        }
    }
    before > within
}

/// Cuts the trace in its own format into a temporary file, with only the events and the plan.
fn temporary_native_cut(Export { trace, monitor, .. }: &Export, cut: &Cut) -> Fallible<Trace> {
    let mut out = BufWriter::new(overflow::new_file()?);
    trace.opened(monitor)?.reader.cut(&Cut { large_blocks: &[], marks: &[], ..*cut }, &mut out)?;
    Trace::nameless(trace.path(), &Source::written(out)?, monitor)
}
