//! The layouts of the two events in which ftrace writes stacks: `kernel_stack` and `user_stack`.

use super::metadata::{DatMetadata, description};
use crate::base::bytes::{Cursor, Endian, text};
use crate::format::linux::tracepoint::field;

#[derive(Clone, Copy)]
pub struct StackLayout {
    /// The event's id.
    pub id: u16,
    /// Where the payload has the number of addresses, if it has that.
    count_offset: Option<usize>,
    addresses_offset: usize,
}

impl StackLayout {
    /// The bytes of the addresses in a stack event's `payload`. Without a count, they run to its end.
    pub fn addresses(self, payload: &[u8], endian: Endian, word_bytes: usize) -> &[u8] {
        let rest = payload.get(self.addresses_offset..).unwrap_or_default();
        match self.count_offset.and_then(|offset| endian.u32_at(payload, offset)) {
            Some(count @ 1..) => &rest[..(count as usize).saturating_mul(word_bytes).min(rest.len())],
            _ => rest,
        }
    }
}

/// Each layout is `None` if the file does not describe that event.
pub struct StackEventLayouts {
    pub kernel: Option<StackLayout>,
    pub user: Option<StackLayout>,
}

impl StackEventLayouts {
    pub fn new(metadata: &DatMetadata) -> StackEventLayouts {
        let mut cursor = Cursor::new(&metadata.descriptions[description::FTRACE_FORMATS], metadata.endian);
        let count = cursor.u32().unwrap_or(0);
        let formats: Vec<String> = (0..count).map_while(|_| cursor.sized64()).map(text).collect();
        let layout = |name: &str| {
            let format = formats.iter().find(|format| format.starts_with(&format!("name: {name}\n")))?;
            Some(StackLayout {
                id: format.lines().find_map(|line| line.strip_prefix("ID:"))?.trim().parse().ok()?,
                count_offset: field(format, "size").map(|count| count.offset),
                addresses_offset: field(format, "caller")?.offset,
            })
        };
        StackEventLayouts { kernel: layout("kernel_stack"), user: layout("user_stack") }
    }

    /// The ids of the two events.
    pub fn ids(&self) -> [Option<u16>; 2] {
        [self.kernel, self.user].map(|layout| Some(layout?.id))
    }
}
