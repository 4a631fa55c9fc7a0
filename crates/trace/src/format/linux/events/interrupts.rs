//! The events with which a CPU enters and leaves an interrupt: device handlers, softirqs, x86's vectors, and
//! inter-processor interrupts (IPIs).
//!
//! Each event becomes a *step*: one end of an interrupt, which is paired with the other later.

use super::{Decoding, Definition, FieldDecoder, FieldSpec, Value, Values};
use crate::event::Kinds;
use crate::format::linux::KernelEvent;
use crate::format::linux::printed::number_after;
use crate::format::linux::scanner::Scanner;
use crate::format::payloads::Payloads;
use crate::format::step::{ActivityStep, InterruptLayer};

/// The names of softirqs, indexed by the event's `vec` field.
const SOFTIRQ_NAMES: [&str; 10] =
    ["HI", "TIMER", "NET_TX", "NET_RX", "BLOCK", "IRQ_POLL", "TASKLET", "SCHED", "HRTIMER", "RCU"];
/// The x86 interrupts that have a pair of `NAME_entry` and `NAME_exit` events in place of a handler's events.
const VECTORS: [&str; 11] = [
    "local_timer",
    "reschedule",
    "call_function",
    "call_function_single",
    "irq_work",
    "x86_platform_ipi",
    "thermal_apic",
    "threshold_apic",
    "deferred_error_apic",
    "error_apic",
    "spurious_apic",
];

/// The decoder of an event whose fields are not needed.
const fn without_fields(build: fn(&Values, &mut Payloads) -> Option<KernelEvent>) -> FieldDecoder {
    FieldDecoder { specs: &[], from_text: |_| Some(Values::default()), build }
}

fn entry(layer: InterruptLayer, source: &[u8], payloads: &mut Payloads) -> Option<KernelEvent> {
    Some(KernelEvent::Step(ActivityStep::InterruptEntry { layer, source: payloads.add(source) }))
}

fn exit(layer: InterruptLayer) -> Option<KernelEvent> {
    Some(KernelEvent::Step(ActivityStep::InterruptExit(layer)))
}

pub static HANDLER_ENTRY: Definition = Definition {
    system: "irq",
    name: "irq_handler_entry",
    perfetto_field: 36,
    kinds: Kinds::INTERRUPTS,
    decoding: Decoding::Fields(FieldDecoder {
        specs: &[FieldSpec::number("irq", 1), FieldSpec::text("name", 2)],
        from_text: handler_from_text,
        build: |Values([irq, name, ..]), payloads| match name.string() {
            [] => entry(InterruptLayer::Handler, format!("irq {}", irq.id()).as_bytes(), payloads),
            name => entry(InterruptLayer::Handler, name, payloads),
        },
    }),
};

fn handler_from_text(mut body: Scanner) -> Option<Values> {
    let irq = body.literal(b"irq=")?.signed()?;
    Some(Values::new(&[Value::of_id(irq), Value::Text(body.literal(b" name=")?.0)]))
}

pub static HANDLER_EXIT: Definition = Definition {
    system: "irq",
    name: "irq_handler_exit",
    perfetto_field: 37,
    kinds: Kinds::INTERRUPTS,
    decoding: Decoding::Fields(without_fields(|_, _| exit(InterruptLayer::Handler))),
};

pub static SOFT_ENTRY: Definition = Definition {
    system: "irq",
    name: "softirq_entry",
    perfetto_field: 24,
    kinds: Kinds::INTERRUPTS,
    decoding: Decoding::Fields(FieldDecoder {
        specs: &[FieldSpec::number("vec", 1)],
        from_text: |body| Some(Values::new(&[Value::Number(number_after(body, b"vec=")?)])),
        build: |Values([vector, ..]), payloads| match SOFTIRQ_NAMES.get(vector.or_zero() as usize) {
            Some(name) => entry(InterruptLayer::Soft, name.as_bytes(), payloads),
            None => entry(InterruptLayer::Soft, format!("softirq {}", vector.or_zero()).as_bytes(), payloads),
        },
    }),
};

pub static SOFT_EXIT: Definition = Definition {
    system: "irq",
    name: "softirq_exit",
    perfetto_field: 25,
    kinds: Kinds::INTERRUPTS,
    decoding: Decoding::Fields(without_fields(|_, _| exit(InterruptLayer::Soft))),
};

/// Stands for the entry event of each of [`VECTORS`].
pub static VECTOR_ENTRY: Definition = Definition {
    system: "irq_vectors",
    name: "local_timer_entry",
    perfetto_field: 559,
    kinds: Kinds::INTERRUPTS,
    decoding: Decoding::Fields(without_fields(|values, payloads| {
        entry(InterruptLayer::Vector, values.event_name().strip_suffix(b"_entry")?, payloads)
    })),
};

/// Stands for the exit event of each of [`VECTORS`].
pub static VECTOR_EXIT: Definition = Definition {
    system: "irq_vectors",
    name: "local_timer_exit",
    perfetto_field: 560,
    kinds: Kinds::INTERRUPTS,
    decoding: Decoding::Fields(without_fields(|_, _| exit(InterruptLayer::Vector))),
};

pub static IPI_ENTRY: Definition = Definition {
    system: "ipi",
    name: "ipi_entry",
    perfetto_field: 21,
    kinds: Kinds::INTERRUPTS,
    decoding: Decoding::Fields(without_fields(|_, payloads| entry(InterruptLayer::Vector, b"IPI", payloads))),
};

pub static IPI_EXIT: Definition = Definition {
    system: "ipi",
    name: "ipi_exit",
    perfetto_field: 22,
    kinds: Kinds::INTERRUPTS,
    decoding: Decoding::Fields(without_fields(|_, _| exit(InterruptLayer::Vector))),
};

/// The definition for the entry or exit event of one of [`VECTORS`].
pub fn vector_event_named(name: &[u8]) -> Option<&'static Definition> {
    let (vector, definition) = match name.strip_suffix(b"_entry") {
        Some(vector) => (vector, &VECTOR_ENTRY),
        None => (name.strip_suffix(b"_exit")?, &VECTOR_EXIT),
    };
    VECTORS.iter().any(|known| known.as_bytes() == vector).then_some(definition)
}
