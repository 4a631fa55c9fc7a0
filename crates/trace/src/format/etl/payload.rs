//! The parts of kernel event payloads that several passes read. Their offsets depend on the event's pointer size.
//!
//! A *key* is a number that stands for a file or a stack, and that another event defines. A *rundown* event lists
//! something that already exists when tracing starts, or still exists when it ends.

use std::ops::Range;

use super::record::EtlEvent;
use crate::base::bytes::u32_at;

/// The UTF-16 string that `bytes` start with, up to its NUL. `None` if it is empty.
pub fn utf16_text(bytes: &[u8]) -> Option<String> {
    let units = bytes.as_chunks().0.iter().map(|&unit| u16::from_le_bytes(unit));
    let units: Vec<u16> = units.take_while(|&unit| unit != 0).collect();
    (!units.is_empty()).then(|| String::from_utf16_lossy(&units))
}

/// Where the program's name is in the payload of a process event. The command line follows the name.
pub fn process_name_offset(event: &EtlEvent) -> usize {
    let pointer = event.pointer_size;
    // A key, then the pid, the parent's pid, the session and the exit status.
    let mut user_offset = pointer + 16;
    if event.version >= 3 {
        // The page directory.
        user_offset += pointer;
    }
    if event.version >= 4 {
        // Flags.
        user_offset += 4;
    }
    // The user is two pointers and a SID, which starts with revision 1. With no user there are four bytes instead.
    let sid_offset = user_offset + 2 * pointer;
    match event.payload.get(sid_offset..) {
        Some(&[1, sub_authorities, ..]) => sid_offset + 8 + 4 * usize::from(sub_authorities),
        _ => user_offset + 4,
    }
}

/// The key of the file that a disk read or write is of.
pub fn disk_file_key(event: &EtlEvent) -> Option<u64> {
    event.pointer_at(24)
}

/// The key of the file that a hard fault reads.
pub fn hard_fault_file_key(event: &EtlEvent) -> Option<u64> {
    event.pointer_at(16 + event.pointer_size)
}

/// The thread that took a hard fault.
pub fn hard_fault_tid(event: &EtlEvent) -> Option<u32> {
    u32_at(event.payload, 16 + 2 * event.pointer_size)
}

/// The size of what a stack event starts with: the ticks of the event that it belongs to, a pid and a tid. The
/// addresses or the stack key follow.
pub const STACK_PREFIX_BYTES: usize = 16;

/// The load, unload or rundown of an executable image.
pub struct ImageEvent {
    pub base: u64,
    pub size: u64,
    pub pid: u32,
    /// Empty if the event gives none.
    pub path: String,
}

impl ImageEvent {
    pub fn parse(event: &EtlEvent) -> Option<ImageEvent> {
        let pointer = event.pointer_size;
        let path_offset = if event.version >= 2 { 3 * pointer + 32 } else { 2 * pointer + 4 };
        Some(ImageEvent {
            base: event.pointer_at(0)?,
            size: event.pointer_at(pointer)?,
            pid: u32_at(event.payload, 2 * pointer)?,
            path: utf16_text(event.payload.get(path_offset..)?).unwrap_or_default(),
        })
    }

    pub fn addresses(&self) -> Range<u64> {
        self.base..self.base.saturating_add(self.size)
    }
}

/// Whether an address of 64-bit Windows is the kernel's.
#[inline]
pub fn is_kernel_address(address: u64) -> bool {
    address >> 63 == 1
}
