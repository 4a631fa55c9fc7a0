//! The events of providers other than the kernel, and the three ways in which a file describes them.

mod manifest;
mod merged;
mod schema;
mod trace_logging;

use std::borrow::Cow;
use std::collections::BTreeMap;

use rustc_hash::FxHashMap;
pub use schema::Schema;

use super::record::{Class, EVENT_DESCRIPTIONS, Guid, RawEvent};
use crate::base::bytes::{array, text, u16_at, u32_at, u64_at, until_nul};
use crate::base::limits;
use crate::format::listing::{Fields, bytes_value, fields_of};

pub const START: u8 = 1;
pub const STOP: u8 = 2;
const MANIFEST_ID: u16 = 65534;

/// One under an `EVENT_HEADER`.
#[derive(Clone, Copy)]
pub struct ProviderEvent<'a> {
    pub provider: Guid,
    pub pid: u32,
    pub id: u16,
    pub version: u8,
    pub opcode: u8,
    pub task: u16,
    /// All zeros for none.
    pub activity: Guid,
    /// After any extended items.
    pub payload: &'a [u8],
    is_one_string: bool,
    pointer_size: usize,
    /// A TraceLogging event's own description.
    schema: Option<&'a [u8]>,
    provider_name: Option<&'a [u8]>,
}

impl<'a> ProviderEvent<'a> {
    /// Without the cost of [`Self::of`].
    #[inline]
    pub fn opcode_of(event: &RawEvent) -> Option<u8> {
        event.bytes.get(45).copied().filter(|_| matches!(event.bytes[2], 0x12 | 0x13))
    }

    pub fn of(event: &RawEvent<'a>) -> Option<ProviderEvent<'a>> {
        const SCHEMA: u16 = 11;
        const TRAITS: u16 = 12;
        let header = event.bytes;
        let flags = u16_at(event.bytes, 4)?;
        let mut own = ProviderEvent {
            opcode: ProviderEvent::opcode_of(event)?,
            provider: array(header, 24)?,
            pid: u32_at(header, 12)?,
            id: u16_at(header, 40)?,
            version: header[42],
            task: u16_at(header, 46)?,
            activity: array(header, 64)?,
            payload: event.payload,
            is_one_string: flags & 4 != 0,
            pointer_size: event.pointer_size,
            schema: None,
            provider_name: None,
        };
        let mut has_item = flags & 1 != 0;
        while has_item {
            let data = own.payload.get(8..8 + usize::from(u16_at(own.payload, 6)?))?;
            match u16_at(own.payload, 2)? {
                SCHEMA => own.schema = Some(data),
                TRAITS => own.provider_name = data.get(2..).map(until_nul),
                _ => {}
            }
            has_item = u16_at(own.payload, 4)? & 1 != 0;
            own.payload = own.payload.get((8 + data.len()).next_multiple_of(8)..)?;
        }
        Some(own)
    }

    /// Whether it is a piece of its provider's manifest.
    pub fn is_manifest(&self) -> bool {
        self.id == MANIFEST_ID && self.schema.is_none()
    }
}

pub fn guid_text(guid: &Guid) -> String {
    let [first, second, third] =
        [u32_at(guid, 0), u16_at(guid, 4).map(u32::from), u16_at(guid, 6).map(u32::from)]
            .map(Option::unwrap_or_default);
    let last = u64_at(guid, 8).unwrap_or(0).swap_bytes();
    format!("{first:08x}-{second:04x}-{third:04x}-{:04x}-{:012x}", last >> 48, last & ((1 << 48) - 1))
}

#[derive(Default)]
pub struct Providers {
    /// By provider, id and version.
    schemas: FxHashMap<(Guid, u16, u8), Schema>,
    names: FxHashMap<Guid, String>,
    /// Of the manifests that are not whole yet, by number.
    pieces: FxHashMap<Guid, BTreeMap<u16, Vec<u8>>>,
}

impl Providers {
    /// Takes any event.
    pub fn learn(&mut self, event: &RawEvent) -> Option<()> {
        const EVENT_INFO: u8 = 32;
        if event.class == Class::Provider(EVENT_DESCRIPTIONS) && event.bytes[4] == EVENT_INFO {
            let (key, provider, schema) = merged::parse(event.payload)?;
            self.names.insert(key.0, provider);
            self.schemas.insert(key, schema);
            return Some(());
        }
        let own = ProviderEvent::of(event).filter(ProviderEvent::is_manifest)?;
        let count = u16_at(own.payload, 4)?;
        let number = u16_at(own.payload, 6)?;
        let pieces = self.pieces.entry(own.provider).or_default();
        pieces.insert(number, own.payload[8..].to_vec());
        if pieces.len() >= count.into() || pieces.len() * own.payload.len() > limits::RECORD_BYTES as usize {
            let whole: Vec<u8> = self.pieces.remove(&own.provider)?.into_values().flatten().collect();
            let (provider, schemas) = manifest::parse(&text(until_nul(&whole)))?;
            self.names.insert(own.provider, provider);
            self.schemas.extend(
                schemas.into_iter().map(|((id, version), schema)| ((own.provider, id, version), schema)),
            );
        }
        Some(())
    }

    /// With none in the file, one that has only a name.
    pub fn schema(&self, event: &ProviderEvent) -> Cow<'_, Schema> {
        if let Some(known) =
            self.schemas.get(&(event.provider, event.id, event.version)).filter(|_| event.schema.is_none())
        {
            return Cow::Borrowed(known);
        }
        let provider = event
            .provider_name
            .map(text)
            .or_else(|| self.names.get(&event.provider).cloned())
            .unwrap_or_else(|| guid_text(&event.provider));
        let described = event.schema.and_then(|schema| trace_logging::parse(&provider, schema));
        Cow::Owned(described.unwrap_or_else(|| Schema {
            name: if event.is_manifest() {
                format!("{provider}/ManifestData")
            } else {
                format!("{provider}/{}", event.id)
            },
            task: format!("{provider}/task {}", event.task),
            properties: None,
        }))
    }
}

impl Schema {
    pub fn fields_of(&self, event: &ProviderEvent) -> Fields {
        match &self.properties {
            _ if event.is_one_string => {
                fields_of([("text", super::decode::utf16_name(event.payload).into())])
            }
            Some(_) => self.decode(event.payload, event.pointer_size),
            None => fields_of([("opcode", event.opcode.into()), ("payload", bytes_value(event.payload))]),
        }
    }
}
