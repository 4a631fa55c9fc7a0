//! Lists every event of an ETL with its fields, except the events that runlane itself has added.
//!
//! A compact *batch* is one event that packs many context switches, each naming only the thread that leaves the CPU. A
//! *hook* is the id of a kernel event's type. A *provider* is a source of Windows events, identified by a GUID.

use super::compact::{self, CompactEntry};
use super::descriptions::Descriptions;
use super::file::Etl;
use super::payload::hard_fault_tid;
use super::providers::ProviderEvent;
use super::record::{
    CUT_BLOCK, Class, EVENT_DESCRIPTIONS, EtlEvent, EventIter, IMAGE_ID, UNDO_BLOCK, guid_text, hook,
};
use super::{kernel_events, marks};
use crate::base::bytes::u32_at;
use crate::format::listing::{Fields, ListedEvent, ShownIn, Visit, bytes_value, fields_of};

/// Lists the events in the buffers of one CPU.
pub struct BufferLister<'a> {
    pub etl: &'a Etl,
    pub descriptions: &'a Descriptions,
    pub cpu: u32,
    pub visit: Visit<'a>,
}

impl BufferLister<'_> {
    /// Visits each of `events`. A compact batch is listed as its switches.
    pub fn list_buffer(&mut self, events: &[u8]) {
        let mut entries: Vec<CompactEntry> = Vec::new();
        for event in EventIter::new(events) {
            let is_own = matches!(event.class, Class::Provider(CUT_BLOCK | UNDO_BLOCK))
                || marks::parse_own(&event).is_some();
            if is_own {
                continue;
            }
            if event.class == Class::Kernel(hook::COMPACT_BATCH)
                && compact::read(&event, &mut entries).is_ok()
            {
                for entry in &entries {
                    let fields = || {
                        fields_of([
                            ("OldThreadId", entry.tid.0.into()),
                            ("OldThreadPriority", entry.priority.into()),
                            ("OldThreadCode", entry.code.into()),
                        ])
                    };
                    self.emit(entry.ticks, Some(entry.tid.0), "CSwitch", ShownIn::Lanes, &fields);
                }
            } else if let Some(ticks) = event.ticks() {
                self.event(&event, ticks);
            }
        }
    }

    /// Visits one event. `ticks` is its time in the trace's own clock, and `tid` is `None` if it names no thread.
    fn emit(
        &mut self,
        ticks: u64,
        tid: Option<u32>,
        name: &str,
        shown: ShownIn,
        fields: &dyn Fn() -> Fields,
    ) {
        (self.visit)(&ListedEvent {
            time: self.etl.header.clock.time(ticks),
            cpu: Some(self.cpu),
            tid,
            name: name.as_bytes(),
            shown,
            fields,
        });
    }

    fn event(&mut self, event: &EtlEvent, ticks: u64) {
        let descriptions = self.descriptions;
        let as_bytes = || fields_of([("payload", bytes_value(event.payload))]);
        match event.class {
            Class::Kernel(hook)
                if let Some((schema, shown)) = kernel_events::schema_of(hook, event.version) =>
            {
                let fields = || {
                    if schema.properties.as_ref().is_some_and(|properties| !properties.is_empty()) {
                        schema.decode(event.payload, event.pointer_size)
                    } else {
                        as_bytes()
                    }
                };
                self.emit(ticks, thread_of(event, hook), &schema.name, shown, &fields);
            }
            Class::Kernel(hook) => self.emit(
                ticks,
                event.running_tid(),
                &kernel_events::fallback_name(hook),
                ShownIn::OnlyListed,
                &as_bytes,
            ),
            Class::Provider(_) if let Some(provider_event) = ProviderEvent::of(event) => {
                let schema = descriptions.providers.schema(&provider_event);
                let shown = if super::provider_slices::makes_slice(&schema, &provider_event) {
                    ShownIn::Slices
                } else {
                    ShownIn::OnlyListed
                };
                self.emit(ticks, event.running_tid(), &schema.name, shown, &|| {
                    schema.fields_of(&provider_event)
                });
            }
            Class::Provider(IMAGE_ID) => self.emit(ticks, None, "ImageIdentity", ShownIn::Stacks, &as_bytes),
            Class::Provider(EVENT_DESCRIPTIONS) => {
                self.emit(ticks, None, "EventDescription", ShownIn::OnlyListed, &as_bytes)
            }
            Class::Provider(guid) => self.emit(
                ticks,
                event.running_tid(),
                &format!("{}/{}", guid_text(&guid), event.classic_opcode()),
                ShownIn::OnlyListed,
                &as_bytes,
            ),
            Class::Other => self.emit(ticks, None, "WppMessage", ShownIn::OnlyListed, &as_bytes),
        }
    }
}

/// The thread that a kernel event is about. Many have a header that names no thread, but have one in the payload.
fn thread_of(event: &EtlEvent, hook: u16) -> Option<u32> {
    // Where the payload has the tid. For a switch, it is the outgoing thread's. `u32::MAX` stands for no thread.
    let offset = match hook {
        hook::SWITCH | hook::THREAD_START..=hook::THREAD_DC_END => 4,
        hook::SAMPLE => event.pointer_size,
        hook::HARD_FAULT => return hard_fault_tid(event).filter(|&tid| tid != u32::MAX),
        hook::STACK_WALK | hook::STACK_KEY_KERNEL | hook::STACK_KEY_USER => 12,
        _ => return event.running_tid(),
    };
    u32_at(event.payload, offset).filter(|&tid| tid != u32::MAX)
}
