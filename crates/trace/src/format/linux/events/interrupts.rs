//! A CPU enters or leaves an interrupt.

use super::{Definition, FieldSpec, Fields, Value, Values};
use crate::event::Kinds;
use crate::format::linux::KernelEvent;
use crate::format::linux::printed::number_after;
use crate::format::linux::scanner::Scanner;
use crate::format::payloads::Payloads;
use crate::format::step::{InterruptLayer, Step};

const SOFT_VECTORS: [&str; 10] =
    ["HI", "TIMER", "NET_TX", "NET_RX", "BLOCK", "IRQ_POLL", "TASKLET", "SCHED", "HRTIMER", "RCU"];
/// x86 has a pair of events for each of these, and no handler.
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

const fn bare(build: fn(&Values, &mut Payloads) -> Option<KernelEvent>) -> Fields {
    Fields { specs: &[], from_text: |_| Some(Values::default()), build }
}

fn entry(layer: InterruptLayer, source: &[u8], payloads: &mut Payloads) -> Option<KernelEvent> {
    Some(KernelEvent::Step(Step::InterruptEntry { layer, source: payloads.add(source) }))
}

fn exit(layer: InterruptLayer) -> Option<KernelEvent> {
    Some(KernelEvent::Step(Step::InterruptExit(layer)))
}

pub static HANDLER_ENTRY: Definition = Definition::of_fields(
    "irq",
    "irq_handler_entry",
    36,
    Kinds::INTERRUPTS,
    Fields {
        specs: &[FieldSpec::number("irq", 1), FieldSpec::text("name", 2)],
        from_text: handler_from_text,
        build: |Values([irq, name, ..]), payloads| match name.string() {
            [] => entry(InterruptLayer::Handler, format!("irq {}", irq.id()).as_bytes(), payloads),
            name => entry(InterruptLayer::Handler, name, payloads),
        },
    },
);

fn handler_from_text(mut body: Scanner) -> Option<Values> {
    let irq = body.literal(b"irq=")?.signed()?;
    Some(Values::new(&[Value::of_id(irq), Value::Text(body.literal(b" name=")?.0)]))
}

pub static HANDLER_EXIT: Definition = Definition::of_fields(
    "irq",
    "irq_handler_exit",
    37,
    Kinds::INTERRUPTS,
    bare(|_, _| exit(InterruptLayer::Handler)),
);

pub static SOFT_ENTRY: Definition = Definition::of_fields(
    "irq",
    "softirq_entry",
    24,
    Kinds::INTERRUPTS,
    Fields {
        specs: &[FieldSpec::number("vec", 1)],
        from_text: |body| Some(Values::new(&[Value::Number(number_after(body, b"vec=")?)])),
        build: |Values([vector, ..]), payloads| match SOFT_VECTORS.get(vector.or_zero() as usize) {
            Some(name) => entry(InterruptLayer::Soft, name.as_bytes(), payloads),
            None => entry(InterruptLayer::Soft, format!("softirq {}", vector.or_zero()).as_bytes(), payloads),
        },
    },
);

pub static SOFT_EXIT: Definition = Definition::of_fields(
    "irq",
    "softirq_exit",
    25,
    Kinds::INTERRUPTS,
    bare(|_, _| exit(InterruptLayer::Soft)),
);

/// It stands for each of [`VECTORS`].
pub static VECTOR_ENTRY: Definition = Definition::of_fields(
    "irq_vectors",
    "local_timer_entry",
    559,
    Kinds::INTERRUPTS,
    bare(|values, payloads| {
        entry(InterruptLayer::Vector, values.event_name().strip_suffix(b"_entry")?, payloads)
    }),
);

pub static VECTOR_EXIT: Definition = Definition::of_fields(
    "irq_vectors",
    "local_timer_exit",
    560,
    Kinds::INTERRUPTS,
    bare(|_, _| exit(InterruptLayer::Vector)),
);

pub static IPI_ENTRY: Definition = Definition::of_fields(
    "ipi",
    "ipi_entry",
    21,
    Kinds::INTERRUPTS,
    bare(|_, payloads| entry(InterruptLayer::Vector, b"IPI", payloads)),
);

pub static IPI_EXIT: Definition = Definition::of_fields(
    "ipi",
    "ipi_exit",
    22,
    Kinds::INTERRUPTS,
    bare(|_, _| exit(InterruptLayer::Vector)),
);

pub fn of_a_vector(name: &[u8]) -> Option<&'static Definition> {
    let (vector, definition) = match name.strip_suffix(b"_entry") {
        Some(vector) => (vector, &VECTOR_ENTRY),
        None => (name.strip_suffix(b"_exit")?, &VECTOR_EXIT),
    };
    VECTORS.iter().any(|known| known.as_bytes() == vector).then_some(definition)
}
