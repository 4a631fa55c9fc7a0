//! Slices and counters that Android's drivers write through events of their own, which are read only from Perfetto
//! traces. In text traces they look like any other marker.
//!
//! Each event becomes a *step*: a counter's value, an instant, or one end of a slice, which is paired with the other
//! later.

use super::{Decoding, Definition, FieldDecoder, FieldSpec, Values};
use crate::event::{Kinds, Level, SliceKind};
use crate::format::linux::KernelEvent;
use crate::format::payloads::Payloads;
use crate::format::step::{ActivityStep, SlicePhase, SliceStep};

/// Takes the event's name and Perfetto field number, then the field numbers of the marker's atrace letter, name, pid
/// and value.
macro_rules! driver_marker {
    ($name:literal, $perfetto_field:literal, [$letter:literal, $text:literal, $pid:literal, $value:literal]) => {
        Definition {
            system: "",
            name: $name,
            perfetto_field: $perfetto_field,
            kinds: Kinds::SLICES.union(Kinds::COUNTERS),
            decoding: Decoding::Fields(FieldDecoder {
                specs: &[
                    FieldSpec::number("type", $letter),
                    FieldSpec::text("name", $text),
                    FieldSpec::number("pid", $pid),
                    FieldSpec::number("value", $value),
                ],
                from_text: |_| None,
                build,
            }),
        }
    };
}

pub static ZERO: Definition = driver_marker!("zero", 331, [1, 2, 3, 4]);
pub static DISPLAY: Definition = driver_marker!("dpu_tracing_mark_write", 348, [5, 4, 1, 6]);
pub static GRAPHICS_2D: Definition = driver_marker!("g2d_tracing_mark_write", 349, [5, 4, 1, 6]);
pub static MALI: Definition = driver_marker!("mali_tracing_mark_write", 350, [3, 1, 2, 4]);
pub static SAMSUNG: Definition = driver_marker!("samsung_tracing_mark_write", 484, [4, 2, 1, 5]);
pub static QUALCOMM: Definition = driver_marker!("sde_tracing_mark_write", 333, [3, 2, 1, 4]);

fn build(Values([letter, name, pid, value, ..]): &Values, payloads: &mut Payloads) -> Option<KernelEvent> {
    let name = payloads.add(name.string());
    let slice = |phase: SlicePhase| ActivityStep::Slice(SliceStep::on_thread(phase, SliceKind::Marker, name));
    // The `zero` event has the flags 1, 2 and 4 in place of atrace's letters.
    Some(KernelEvent::Step(match letter.or_zero() as u8 {
        b'B' | 1 => slice(SlicePhase::Begin),
        b'E' | 2 => slice(SlicePhase::End),
        b'I' => slice(SlicePhase::Instant),
        b'C' | 4 => ActivityStep::Counter {
            name,
            pid: pid.id(),
            // The counter belongs to the process, and not to a thread.
            tid: -1,
            value: Level::Whole(value.or_zero() as i64),
        },
        _ => return None,
    }))
}
