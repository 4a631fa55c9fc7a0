//! Masking the credentials in an event that a cut copies.
//!
//! A *cut* is a time range of a trace, exported as a trace of its own. A *provider* is a source of Windows events,
//! identified by a GUID.

use super::descriptions::Descriptions;
use super::payload::process_name_offset;
use super::providers::ProviderEvent;
use super::record::{Class, EtlEvent, hook};
use crate::base::bytes::until_nul;
use crate::base::secrets::TextKind;
use crate::format::listing::Fields;

/// Masks any credentials in `copy`, which holds the bytes of `event`. No length changes.
pub fn mask_event(event: &EtlEvent, descriptions: &Descriptions, copy: &mut [u8]) {
    let Some(payload) = copy.get_mut(event.bytes.len() - event.payload.len()..) else { return };
    match event.class {
        Class::Kernel(hook::PROCESS_START..=hook::PROCESS_DC_END | hook::PROCESS_DEFUNCT) => {
            let from_name = payload.get_mut(process_name_offset(event)..).unwrap_or_default();
            let after_name = until_nul(from_name).len() + 1;
            mask_wide_strings(TextKind::CommandLine, from_name.get_mut(after_name..).unwrap_or_default());
        }
        Class::Kernel(hook::MARK) | Class::Provider(_) | Class::Other => {
            if let Some(provider_event) = ProviderEvent::of(event) {
                mask_fields(
                    &descriptions.providers.schema(&provider_event).fields_of(&provider_event),
                    payload,
                );
            }
            // Most providers do not describe their events, so a string may be 8-bit or UTF-16, and start at any byte.
            for string in payload.split_mut(|&byte| byte == 0) {
                TextKind::Message.mask_in_place(string);
            }
            mask_wide_strings(TextKind::Message, payload);
            mask_wide_strings(TextKind::Message, payload.get_mut(1..).unwrap_or_default());
        }
        Class::Kernel(_) => {}
    }
}

/// Masks the fields whose names suggest a credential. Each is found in `payload` by its value, since decoding
/// keeps no offsets.
fn mask_fields(fields: &Fields, payload: &mut [u8]) {
    for (name, value) in fields {
        let Some(text) = value.as_str() else { continue };
        let mut masked = text.as_bytes().to_vec();
        TextKind::Message.mask_field_in_place(name.as_bytes(), &mut masked);
        if masked == text.as_bytes() {
            continue;
        }
        let widen = |text: &str| text.encode_utf16().flat_map(u16::to_le_bytes).collect::<Vec<u8>>();
        let wide = widen(text);
        // Non-ASCII text is masked whole in its UTF-16 form. Masking goes by bytes of UTF-8, so masking only a part
        // would change the UTF-16 length.
        let wide_masked = if text.is_ascii() {
            widen(&String::from_utf8_lossy(&masked))
        } else {
            widen(&"*".repeat(wide.len() / 2))
        };
        for (clear, masked) in [(text.as_bytes(), &masked), (&wide, &wide_masked)] {
            if let Some(offset) = memchr::memmem::find(payload, clear) {
                payload[offset..offset + clear.len()].copy_from_slice(masked);
            }
        }
    }
}

/// Masks each NUL-terminated UTF-16 string in `bytes`.
fn mask_wide_strings(kind: TextKind, bytes: &mut [u8]) {
    for string in bytes.as_chunks_mut::<2>().0.split_mut(|&unit| unit == [0, 0]) {
        kind.mask_utf16_in_place(string.as_flattened_mut());
    }
}
