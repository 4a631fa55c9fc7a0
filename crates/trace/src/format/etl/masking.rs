//! Masking the credentials in an event that a cut copies.

use super::decode::process_name_at;
use super::record::{Class, RawEvent, hook};
use crate::base::bytes::until_nul;
use crate::base::secrets::Text;

/// `copy` has the event's bytes.
pub fn mask_event(event: &RawEvent, copy: &mut [u8]) {
    let Some(payload) = copy.get_mut(event.bytes.len() - event.payload.len()..) else { return };
    match event.class {
        Class::Kernel(hook::PROCESS_START..=hook::PROCESS_DC_END | hook::PROCESS_DEFUNCT) => {
            let from_name = payload.get_mut(process_name_at(event)..).unwrap_or_default();
            let after_name = until_nul(from_name).len() + 1;
            mask_wide_strings(Text::CommandLine, from_name.get_mut(after_name..).unwrap_or_default());
        }
        Class::Kernel(hook::MARK) | Class::Provider(_) | Class::Other => {
            // Most providers do not describe their events, so a string may be of either width and start anywhere.
            for string in payload.split_mut(|&byte| byte == 0) {
                Text::Message.mask_in_place(string);
            }
            mask_wide_strings(Text::Message, payload);
            mask_wide_strings(Text::Message, payload.get_mut(1..).unwrap_or_default());
        }
        Class::Kernel(_) => {}
    }
}

fn mask_wide_strings(text: Text, bytes: &mut [u8]) {
    for string in bytes.as_chunks_mut::<2>().0.split_mut(|&unit| unit == [0, 0]) {
        text.mask_utf16_in_place(string.as_flattened_mut());
    }
}
