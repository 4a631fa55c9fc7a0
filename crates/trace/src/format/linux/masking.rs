//! Masks the credentials in a tracepoint's payload, before a cut copies the payload into a new file.
//!
//! A *cut* is a time range of a trace, exported as a trace of its own.

use crate::base::secrets::TextKind;
use crate::event::Kinds;

/// Masks each string in `payload` in place. Every string ends in a NUL, so the layout is not needed.
///
/// `text` says which masking rules to apply, and `kinds` are the kinds of event that the tracepoint yields.
pub fn mask_payload(text: TextKind, kinds: Kinds, payload: &mut [u8]) {
    // Scheduler and interrupt events are most of a trace, and hold no text but names, so they are not searched.
    let has_only_names =
        kinds.intersects(Kinds::SCHEDULER | Kinds::INTERRUPTS) && !kinds.intersects(Kinds::MARKS);
    if has_only_names && text == TextKind::Message {
        return;
    }
    for string in payload.split_mut(|&byte| byte == 0) {
        text.mask_in_place(string);
    }
}
