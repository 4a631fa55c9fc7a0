//! The fences of graphics drivers: from their making until they are signalled, and threads' waits for them.
//! They have the names that Perfetto gives them.

use super::{Definition, FieldSpec, Fields, Value, Values};
use crate::event::{Kinds, SliceKind};
use crate::format::linux::KernelEvent;
use crate::format::linux::printed::{number_after, word_after};
use crate::format::linux::scanner::Scanner;
use crate::format::payloads::Payloads;
use crate::format::step::{Phase, Place, SliceStep, Step, key_of};

type Build = fn(&Values, &mut Payloads) -> Option<KernelEvent>;

pub static MADE: Definition =
    define("dma_fence_init", 414, |values, texts| fence(Phase::Begin, values, texts));
pub static SIGNALLED: Definition =
    define("dma_fence_signaled", 416, |values, texts| fence(Phase::End, values, texts));
pub static WAIT: Definition = define("dma_fence_wait_start", 417, |_, texts| wait(Phase::Begin, texts));
pub static WAITED: Definition = define("dma_fence_wait_end", 418, |_, texts| wait(Phase::End, texts));

const fn define(name: &'static str, perfetto: u32, build: Build) -> Definition {
    const SPECS: &[FieldSpec] =
        &[FieldSpec::number("context", 1), FieldSpec::number("seqno", 3), FieldSpec::text("timeline", 4)];
    Definition::of_fields(
        "dma_fence",
        name,
        perfetto,
        Kinds::SLICES,
        Fields { specs: SPECS, from_text, build },
    )
}

/// `driver=mali timeline=render context=7 seqno=42`
fn from_text(body: Scanner) -> Option<Values> {
    let number = |key: &[u8]| number_after(body, key).map(Value::Number);
    Some(Values::new(&[
        number(b"context=")?,
        number(b"seqno=")?,
        Value::Text(word_after(body, b"timeline=")?),
    ]))
}

fn fence(
    phase: Phase,
    Values([context, serial, timeline, ..]): &Values,
    payloads: &mut Payloads,
) -> Option<KernelEvent> {
    let step = SliceStep::on_thread(phase, SliceKind::Fence, payloads.add(b"fence"));
    let key = key_of((context.or_zero(), serial.or_zero()));
    let track = payloads.add(timeline.string());
    Some(KernelEvent::Step(Step::Slice(SliceStep { place: Place::Overlapping, key, track, ..step })))
}

fn wait(phase: Phase, payloads: &mut Payloads) -> Option<KernelEvent> {
    let step = SliceStep::on_thread(phase, SliceKind::Fence, payloads.add(b"dma_fence_wait"));
    Some(KernelEvent::Step(Step::Slice(step)))
}
