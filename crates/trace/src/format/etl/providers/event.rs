//! Parsing the `EVENT_HEADER` that modern providers put on their events, and the extended items that follow it.
//!
//! A *provider* is a source of Windows events, identified by a GUID. An *activity* is Windows' term for a piece of work
//! between a start event and a stop event. A *manifest* is an XML description of a provider's events.

use crate::base::bytes::{array, u16_at, u32_at, until_nul};
use crate::format::etl::record::{EtlEvent, Guid};

/// The opcode of an event that begins an activity.
pub const START: u8 = 1;
/// The opcode of an event that ends an activity.
pub const STOP: u8 = 2;
/// The id of the events in which a .NET EventSource writes its manifest.
const MANIFEST_ID: u16 = 65534;

// The header's flags.
const HAS_EXTENDED_ITEMS: u16 = 1;
const IS_STRING_ONLY: u16 = 4;

// The types of extended item.
const ITEM_SCHEMA: u16 = 11;
const ITEM_PROVIDER_TRAITS: u16 = 12;
const ITEM_HEADER_BYTES: usize = 8;

/// An event under an `EVENT_HEADER`.
#[derive(Clone, Copy)]
pub struct ProviderEvent<'a> {
    pub provider: Guid,
    pub pid: u32,
    pub id: u16,
    pub version: u8,
    pub opcode: u8,
    pub task: u16,
    /// The id that ties a start to its stop. All zeros if there is none.
    pub activity: Guid,
    /// The event's fields, which follow any extended items.
    pub payload: &'a [u8],
    /// The payload is a single UTF-16 string, whatever the schema says.
    pub(super) is_one_string: bool,
    pub(super) pointer_size: usize,
    /// The description that a TraceLogging event carries of itself.
    pub(super) schema: Option<&'a [u8]>,
    pub(super) provider_name: Option<&'a [u8]>,
}

impl<'a> ProviderEvent<'a> {
    /// Only the opcode, which is cheaper than [`Self::of`]. `None` if `event` has another type of header.
    #[inline]
    pub fn opcode_of(event: &EtlEvent) -> Option<u8> {
        if event.has_event_header() { event.bytes.get(45).copied() } else { None }
    }

    /// `None` if `event` has another type of header, or its extended items are damaged.
    pub fn of(event: &EtlEvent<'a>) -> Option<ProviderEvent<'a>> {
        let header = event.bytes;
        let flags = u16_at(header, 4)?;
        let mut parsed = ProviderEvent {
            opcode: ProviderEvent::opcode_of(event)?,
            provider: array(header, 24)?,
            pid: u32_at(header, 12)?,
            id: u16_at(header, 40)?,
            version: header[42],
            task: u16_at(header, 46)?,
            activity: array(header, 64)?,
            payload: event.payload,
            is_one_string: flags & IS_STRING_ONLY != 0,
            pointer_size: event.pointer_size,
            schema: None,
            provider_name: None,
        };
        let mut item_follows = flags & HAS_EXTENDED_ITEMS != 0;
        while item_follows {
            let item = parsed.payload;
            let item_type = u16_at(item, 2)?;
            item_follows = u16_at(item, 4)? & 1 != 0;
            let item_end = ITEM_HEADER_BYTES + usize::from(u16_at(item, 6)?);
            let data = item.get(ITEM_HEADER_BYTES..item_end)?;
            match item_type {
                ITEM_SCHEMA => parsed.schema = Some(data),
                // The name follows a 16-bit size.
                ITEM_PROVIDER_TRAITS => parsed.provider_name = data.get(2..).map(until_nul),
                _ => {}
            }
            parsed.payload = item.get(item_end.next_multiple_of(8)..)?;
        }
        Some(parsed)
    }

    /// Whether the event is a fragment of its provider's manifest.
    pub fn is_manifest(&self) -> bool {
        let is_trace_logging = self.schema.is_some();
        self.id == MANIFEST_ID && !is_trace_logging
    }
}
