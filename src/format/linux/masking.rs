//! Masking the credentials in a tracepoint's payload, which a cut copies.

use crate::base::secrets::Text;
use crate::event::Kinds;

/// `kinds` are those that the tracepoint gives. Each string in a payload ends in a NUL, so its layout is not needed.
pub fn mask_payload(text: Text, kinds: Kinds, payload: &mut [u8]) {
    // These are most of a trace, and hold no text but threads' names.
    if kinds.any_of(Kinds::SWITCHES | Kinds::WAKE_UPS | Kinds::INTERRUPTS) && text == Text::Message {
        return;
    }
    let mut start = 0;
    while start < payload.len() {
        let length = payload[start..].iter().position(|&byte| byte == 0).unwrap_or(payload.len() - start);
        text.mask_in_place(&mut payload[start..start + length]);
        start += length + 1;
    }
}
