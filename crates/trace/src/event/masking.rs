//! Masking the credentials in what a trace recorded, before it is shown or handed on.

use super::{ActivityEvent, Mark};
use crate::base::secrets::TextKind;

impl Mark {
    /// Masks the text of a recorded mark. A mark that the user added stays as they wrote it.
    #[doc(hidden)]
    pub fn without_secrets(mut self) -> Mark {
        if self.is_recorded() {
            TextKind::Message.mask(&mut self.text);
        }
        self
    }
}

impl ActivityEvent {
    /// Masks the names and arguments of a slice, the name of a counter, and a call's object and holder.
    pub fn without_secrets(mut self) -> ActivityEvent {
        match &mut self {
            ActivityEvent::Slice(slice) => {
                TextKind::Message.mask(&mut slice.name);
                if let Some(track) = &mut slice.track {
                    TextKind::Message.mask(track);
                }
                slice.arguments = slice.arguments.as_deref().map(masked_arguments);
            }
            ActivityEvent::Counter(counter) => TextKind::Message.mask(&mut counter.name),
            ActivityEvent::Call(call) => {
                TextKind::Message.mask(&mut call.object);
                TextKind::Message.mask(&mut call.holder_name);
            }
            ActivityEvent::Interrupt(_)
            | ActivityEvent::Disk(_)
            | ActivityEvent::Usage(_)
            | ActivityEvent::Flow(_)
            | ActivityEvent::Membership(_)
            | ActivityEvent::DiskName(_)
            | ActivityEvent::Leftover(..) => {}
        }
        self
    }
}

/// Masks a slice's arguments, which are a JSON object.
fn masked_arguments(json: &str) -> String {
    let Ok(mut arguments) = serde_json::from_str(json) else { return json.to_owned() };
    TextKind::Message.mask_json(&mut arguments);
    arguments.to_string()
}
