//! The names of a trace's providers and the schemas of their events, collected from wherever the file gives them.
//!
//! A *provider* is a source of Windows events, identified by a GUID. A *schema* is the name and field layout of one
//! kind of event. A *manifest* is an XML list of a provider's schemas, written into the trace in fragments.

use std::borrow::Cow;
use std::collections::BTreeMap;

use rustc_hash::FxHashMap;

use super::event::ProviderEvent;
use super::schema::Schema;
use super::{manifest, merged, trace_logging};
use crate::base::bytes::{text, u16_at, until_nul};
use crate::base::limits;
use crate::format::etl::record::{Class, EVENT_DESCRIPTIONS, EtlEvent, Guid, guid_text};

/// The opcode of an [`EVENT_DESCRIPTIONS`] event that holds a `TRACE_EVENT_INFO`.
const EVENT_INFO_OPCODE: u8 = 32;

#[derive(Default)]
pub struct Providers {
    /// By provider, event id and version.
    schemas: FxHashMap<(Guid, u16, u8), Schema>,
    names: FxHashMap<Guid, String>,
    /// For each provider whose manifest is not complete yet, the fragments so far, by their numbers.
    manifest_fragments: FxHashMap<Guid, BTreeMap<u16, Vec<u8>>>,
}

impl Providers {
    /// Takes the schemas that `event` describes. Returns `None` if it is no description, or a malformed one.
    pub fn learn(&mut self, event: &EtlEvent) -> Option<()> {
        if event.class == Class::Provider(EVENT_DESCRIPTIONS) && event.classic_opcode() == EVENT_INFO_OPCODE {
            let (key @ (provider, ..), provider_name, schema) = merged::parse(event.payload)?;
            self.names.insert(provider, provider_name);
            self.schemas.insert(key, schema);
            return Some(());
        }
        let event = ProviderEvent::of(event).filter(ProviderEvent::is_manifest)?;
        self.add_manifest_fragment(&event)
    }

    /// Parses the manifest once its last fragment is there, or it has grown past the limit on a record's size.
    fn add_manifest_fragment(&mut self, event: &ProviderEvent) -> Option<()> {
        let fragment_count = u16_at(event.payload, 4)?;
        let fragment_number = u16_at(event.payload, 6)?;
        let fragments = self.manifest_fragments.entry(event.provider).or_default();
        fragments.insert(fragment_number, event.payload[8..].to_vec());
        let is_too_large = fragments.len() * event.payload.len() > limits::RECORD_BYTES as usize;
        if fragments.len() >= fragment_count.into() || is_too_large {
            let xml: Vec<u8> =
                self.manifest_fragments.remove(&event.provider)?.into_values().flatten().collect();
            let (provider_name, schemas) = manifest::parse(&text(until_nul(&xml)))?;
            self.names.insert(event.provider, provider_name);
            for ((id, version), schema) in schemas {
                self.schemas.insert((event.provider, id, version), schema);
            }
        }
        Some(())
    }

    /// The schema of `event`. If the file has none, the result has a name but no properties.
    pub fn schema(&self, event: &ProviderEvent) -> Cow<'_, Schema> {
        let describes_itself = event.schema.is_some();
        if !describes_itself
            && let Some(schema) = self.schemas.get(&(event.provider, event.id, event.version))
        {
            return Cow::Borrowed(schema);
        }
        let provider = event
            .provider_name
            .map(text)
            .or_else(|| self.names.get(&event.provider).cloned())
            .unwrap_or_else(|| guid_text(&event.provider));
        if let Some(schema) = event.schema.and_then(|schema| trace_logging::parse(&provider, schema)) {
            return Cow::Owned(schema);
        }
        let name = if event.is_manifest() {
            format!("{provider}/ManifestData")
        } else {
            format!("{provider}/{}", event.id)
        };
        Cow::Owned(Schema { name, task: format!("{provider}/task {}", event.task), properties: None })
    }
}
