//! Every event of an ETL, but for runlane's own.

use super::compact::{self, Entry};
use super::descriptions::Descriptions;
use super::providers::{ProviderEvent, guid_text};
use super::record::{CUT_BLOCK, Class, EVENT_DESCRIPTIONS, Events, IMAGE_ID, RawEvent, UNDO_BLOCK, hook};
use super::{Etl, activity, kernel_events, marks};
use crate::base::bytes::u32_at;
use crate::format::listing::{Fields, Listed, Shown, Visit, bytes_value, fields_of};

pub struct Lister<'a> {
    pub etl: &'a Etl,
    pub descriptions: &'a Descriptions,
    pub cpu: u32,
    pub visit: Visit<'a>,
}

impl Lister<'_> {
    pub fn buffer(&mut self, events: &[u8]) {
        let mut entries: Vec<Entry> = Vec::new();
        for event in Events::new(events).filter(|event| {
            !matches!(event.class, Class::Provider(CUT_BLOCK | UNDO_BLOCK))
                && marks::parse_own(event).is_none()
        }) {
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
                    self.add(entry.ticks, Some(entry.tid.0), "CSwitch", Shown::Lanes, &fields);
                }
            } else if let Some(ticks) = event.ticks() {
                self.event(&event, ticks);
            }
        }
    }

    fn add(&mut self, ticks: u64, tid: Option<u32>, name: &str, shown: Shown, fields: &dyn Fn() -> Fields) {
        (self.visit)(&Listed {
            time: self.etl.header.clock.time(ticks),
            cpu: Some(self.cpu),
            tid,
            name: name.as_bytes(),
            shown,
            fields,
        });
    }

    fn event(&mut self, event: &RawEvent, ticks: u64) {
        let descriptions = self.descriptions;
        let as_bytes = || fields_of([("payload", bytes_value(event.payload))]);
        match event.class {
            Class::Kernel(hook) if let Some((schema, shown)) = kernel_events::known(hook, event.version) => {
                let fields = || {
                    if schema.properties.iter().flatten().next().is_some() {
                        schema.decode(event.payload, event.pointer_size)
                    } else {
                        as_bytes()
                    }
                };
                self.add(ticks, thread_of(event, hook), &schema.name, shown, &fields);
            }
            Class::Kernel(hook) => self.add(
                ticks,
                event.running(),
                &kernel_events::rough_name(hook),
                Shown::OnlyListed,
                &as_bytes,
            ),
            Class::Provider(_) if let Some(own) = ProviderEvent::of(event) => {
                let schema = descriptions.providers.schema(&own);
                let shown = if activity::is_of_a_slice(&own) { Shown::Slices } else { Shown::OnlyListed };
                self.add(ticks, event.running(), &schema.name, shown, &|| schema.fields_of(&own));
            }
            Class::Provider(IMAGE_ID) => self.add(ticks, None, "ImageIdentity", Shown::Stacks, &as_bytes),
            Class::Provider(EVENT_DESCRIPTIONS) => {
                self.add(ticks, None, "EventDescription", Shown::OnlyListed, &as_bytes)
            }
            Class::Provider(guid) => self.add(
                ticks,
                event.running(),
                &format!("{}/{}", guid_text(&guid), event.bytes[4]),
                Shown::OnlyListed,
                &as_bytes,
            ),
            Class::Other => self.add(ticks, None, "WppMessage", Shown::OnlyListed, &as_bytes),
        }
    }
}

/// The shortest header names none, but then the payload may.
fn thread_of(event: &RawEvent, hook: u16) -> Option<u32> {
    let at = match hook {
        hook::SWITCH | hook::THREAD_START..=hook::THREAD_DC_END => 4,
        hook::SAMPLE => event.pointer_size,
        hook::HARD_FAULT => 16 + 2 * event.pointer_size,
        hook::STACK_WALK | hook::STACK_KEY_KERNEL | hook::STACK_KEY_USER => 12,
        _ => return event.running(),
    };
    u32_at(event.payload, at).filter(|&tid| tid != u32::MAX)
}
