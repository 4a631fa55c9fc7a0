//! Masking the credentials in a tracepoint's payload, which a cut copies.

use crate::base::secrets::Text;
use crate::event::Kinds;

/// `kinds` are those that the tracepoint gives. Each string in a payload ends in a NUL, so its layout is not needed.
pub fn mask_payload(text: Text, kinds: Kinds, payload: &mut [u8]) {
    // These are most of a trace, and hold no text but threads' names.
    let is_of_the_scheduler =
        kinds.any_of(Kinds::SCHEDULER | Kinds::INTERRUPTS) && !kinds.any_of(Kinds::MARKS);
    if is_of_the_scheduler && text == Text::Message {
        return;
    }
    for string in payload.split_mut(|&byte| byte == 0) {
        text.mask_in_place(string);
    }
}
