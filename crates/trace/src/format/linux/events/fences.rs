//! The `dma_fence` events of graphics drivers. A *fence* is signalled when a piece of a device's work is done. The
//! events give a slice from each fence's creation until it is signalled, and one for each wait by a thread. The slices
//! are named as in the Perfetto UI.
//!
//! Each event becomes a *step*: one end of a slice (a named piece of work), which is paired with the other later.

use super::{Decoding, Definition, FieldDecoder, FieldSpec, Value, Values};
use crate::event::{Kinds, SliceKind};
use crate::format::linux::KernelEvent;
use crate::format::linux::printed::{number_after, word_after};
use crate::format::linux::scanner::Scanner;
use crate::format::payloads::Payloads;
use crate::format::step::{ActivityStep, SlicePhase, SlicePlacement, SliceStep, key_of};

type BuildEvent = fn(&Values, &mut Payloads) -> Option<KernelEvent>;

pub static CREATED: Definition =
    define("dma_fence_init", 414, |values, payloads| fence(SlicePhase::Begin, values, payloads));
pub static SIGNALLED: Definition =
    define("dma_fence_signaled", 416, |values, payloads| fence(SlicePhase::End, values, payloads));
pub static WAIT_START: Definition =
    define("dma_fence_wait_start", 417, |_, payloads| wait(SlicePhase::Begin, payloads));
pub static WAIT_END: Definition =
    define("dma_fence_wait_end", 418, |_, payloads| wait(SlicePhase::End, payloads));

const fn define(name: &'static str, perfetto_field: u32, build: BuildEvent) -> Definition {
    const SPECS: &[FieldSpec] =
        &[FieldSpec::number("context", 1), FieldSpec::number("seqno", 3), FieldSpec::text("timeline", 4)];
    Definition {
        system: "dma_fence",
        name,
        perfetto_field,
        kinds: Kinds::SLICES,
        decoding: Decoding::Fields(FieldDecoder { specs: SPECS, from_text, build }),
    }
}

/// Parses `driver=mali timeline=render context=7 seqno=42`.
fn from_text(body: Scanner) -> Option<Values> {
    let number = |key: &[u8]| number_after(body, key).map(Value::Number);
    Some(Values::new(&[
        number(b"context=")?,
        number(b"seqno=")?,
        Value::Text(word_after(body, b"timeline=")?),
    ]))
}

/// Begins or ends a fence's lifetime, on a track named after its timeline.
fn fence(
    phase: SlicePhase,
    Values([context, serial, timeline, ..]): &Values,
    payloads: &mut Payloads,
) -> Option<KernelEvent> {
    let step = SliceStep::on_thread(phase, SliceKind::Fence, payloads.add(b"fence"));
    let key = key_of((context.or_zero(), serial.or_zero()));
    let track = payloads.add(timeline.string());
    Some(KernelEvent::Step(ActivityStep::Slice(SliceStep {
        place: SlicePlacement::Overlapping,
        key,
        track,
        ..step
    })))
}

/// Begins or ends the running thread's wait for a fence.
fn wait(phase: SlicePhase, payloads: &mut Payloads) -> Option<KernelEvent> {
    let step = SliceStep::on_thread(phase, SliceKind::Fence, payloads.add(b"dma_fence_wait"));
    Some(KernelEvent::Step(ActivityStep::Slice(step)))
}
