//! The events in a buffer: the seven types of header that they can have, and what identifies an event's type.
//!
//! A kernel event is identified by its *hook* id, and any other by its provider's GUID. Times are in *ticks* of the
//! trace's clock.
//!
//! A *cut* is a time range of a trace, exported as a trace of its own. A *rundown* event lists something that already
//! exists when tracing starts, or still exists when it ends. Windows' *merge step* (`xperf -merge`) post-processes a
//! recording and adds metadata to it.

use crate::base::bytes::{array, u16_at, u32_at, u64_at};
use header_type::*;

/// Kernel event types: `group << 8 | opcode`. "DC" events are the rundown, which lists what already exists when
/// tracing starts or still exists when it ends.
pub mod hook {
    pub const DISK_READ: u16 = 0x010A;
    pub const DISK_WRITE: u16 = 0x010B;
    pub const DISK_FLUSH: u16 = 0x010E;
    pub const HARD_FAULT: u16 = 0x0220;
    pub const PROCESS_START: u16 = 0x0301;
    pub const PROCESS_END: u16 = 0x0302;
    pub const PROCESS_DC_END: u16 = 0x0304;
    pub const IMAGE_LOAD_AS_PROCESS: u16 = 0x030A;
    pub const PROCESS_DEFUNCT: u16 = 0x0327;
    pub const FILE_NAME: u16 = 0x0400;
    pub const FILE_CREATE: u16 = 0x0420;
    pub const FILE_DELETE: u16 = 0x0423;
    pub const FILE_RUNDOWN: u16 = 0x0424;
    pub const THREAD_START: u16 = 0x0501;
    pub const THREAD_END: u16 = 0x0502;
    pub const THREAD_DC_START: u16 = 0x0503;
    pub const THREAD_DC_END: u16 = 0x0504;
    pub const SWITCH: u16 = 0x0524;
    pub const COMPACT_BATCH: u16 = 0x0525;
    pub const READY_THREAD: u16 = 0x0532;
    pub const THREAD_SET_NAME: u16 = 0x0548;
    pub const CONFIG_CPU: u16 = 0x0B0A;
    pub const MARK: u16 = 0x0F22;
    pub const SAMPLE: u16 = 0x0F2E;
    pub const MESSAGE_ISR: u16 = 0x0F32;
    pub const THREADED_DPC: u16 = 0x0F42;
    pub const ISR: u16 = 0x0F43;
    pub const DPC: u16 = 0x0F44;
    pub const TIMER_DPC: u16 = 0x0F45;
    pub const SAMPLE_INTERVAL_CHANGE: u16 = 0x0F48;
    pub const SAMPLE_INTERVAL: u16 = 0x0F49;
    pub const SAMPLING_END: u16 = 0x0F4A;
    pub const IDLE_ENTER: u16 = 0x1239;
    pub const IDLE_EXIT: u16 = 0x123A;
    pub const IMAGE_UNLOAD: u16 = 0x1402;
    pub const IMAGE_DC_END: u16 = 0x1404;
    pub const IMAGE_LOAD: u16 = 0x140A;
    pub const STACK_WALK: u16 = 0x1820;
    pub const STACK_KEY_DELETE: u16 = 0x1823;
    pub const STACK_KEY_RUNDOWN: u16 = 0x1824;
    pub const STACK_KEY_KERNEL: u16 = 0x1825;
    pub const STACK_KEY_USER: u16 = 0x1826;

    /// Whether the event ties a file's key to its path.
    #[inline]
    pub fn names_a_file(hook: u16) -> bool {
        matches!(hook, FILE_NAME | FILE_CREATE | FILE_DELETE | FILE_RUNDOWN)
    }
}

/// The upper bytes of hooks.
pub mod group {
    pub const PROCESS: u8 = 0x03;
    pub const THREAD: u8 = 0x05;
    pub const PERF_INFO: u8 = 0x0F;
    pub const IMAGE: u8 = 0x14;
}

/// The opcodes of events under the [`IMAGE_ID`] provider.
pub mod image_id {
    /// The image's size and link time.
    pub const STAMP: u8 = 0;
    /// The path, GUID and age of the image's PDB file.
    pub const PDB: u8 = 36;
}

/// The third byte of an event. Each type of header has one value for 32-bit pointers and one for 64-bit pointers.
mod header_type {
    pub const SYSTEM_32: u8 = 0x01;
    pub const SYSTEM_64: u8 = 0x02;
    pub const COMPACT_32: u8 = 0x03;
    pub const COMPACT_64: u8 = 0x04;
    pub const FULL_32: u8 = 0x0A;
    pub const FULL_64: u8 = 0x14;
    pub const INSTANCE_32: u8 = 0x0B;
    pub const INSTANCE_64: u8 = 0x15;
    pub const PERF_INFO_32: u8 = 0x10;
    pub const PERF_INFO_64: u8 = 0x11;
    pub const EVENT_HEADER_32: u8 = 0x12;
    pub const EVENT_HEADER_64: u8 = 0x13;
}

/// A GUID in the byte order of the file.
pub type Guid = [u8; 16];

/// A GUID in its usual spelling, in which the first three groups are little-endian numbers.
pub fn guid_text(guid: &Guid) -> String {
    let first = u32_at(guid, 0).unwrap_or(0);
    let second = u16_at(guid, 4).unwrap_or(0);
    let third = u16_at(guid, 6).unwrap_or(0);
    let last = u64_at(guid, 8).unwrap_or(0).swap_bytes();
    format!("{first:08x}-{second:04x}-{third:04x}-{:04x}-{:012x}", last >> 48, last & ((1 << 48) - 1))
}

/// ce1dbfb4-137e-4da6-87b0-3f59aa102cbc: the kernel's PerfInfo group, when its events come under a full header.
pub const PERF_INFO: Guid = *b"\xb4\xbf\x1d\xce\x7e\x13\xa6\x4d\x87\xb0\x3f\x59\xaa\x10\x2c\xbc";
/// 3d6fa8d0-fe05-11d0-9dda-00c04fd7ba7c: the kernel's process group, when its events come under a full header.
const PROCESS: Guid = *b"\xd0\xa8\x6f\x3d\x05\xfe\xd0\x11\x9d\xda\x00\xc0\x4f\xd7\xba\x7c";
/// 3d6fa8d1-fe05-11d0-9dda-00c04fd7ba7c: the kernel's thread group, when its events come under a full header.
const THREAD: Guid = *b"\xd1\xa8\x6f\x3d\x05\xfe\xd0\x11\x9d\xda\x00\xc0\x4f\xd7\xba\x7c";
/// b3e675d7-2554-4f18-830b-2762732560de, under which Windows' merge step adds the identity of each executable image.
pub const IMAGE_ID: Guid = *b"\xd7\x75\xe6\xb3\x54\x25\x18\x4f\x83\x0b\x27\x62\x73\x25\x60\xde";
/// e13c0d23-ccbc-4e12-931b-d9cc2eee27e4: the .NET runtime.
pub const DOTNET: Guid = *b"\x23\x0d\x3c\xe1\xbc\xcc\x12\x4e\x93\x1b\xd9\xcc\x2e\xee\x27\xe4";
/// a669021c-c450-4609-a035-5af59af4df18: the .NET runtime's rundown.
pub const DOTNET_RUNDOWN: Guid = *b"\x1c\x02\x69\xa6\x50\xc4\x09\x46\xa0\x35\x5a\xf5\x9a\xf4\xdf\x18";
/// bbccf6c1-6cd1-48c4-80ff-839482e37671, under which Windows' merge step adds the layouts of providers' events.
pub const EVENT_DESCRIPTIONS: Guid = *b"\xc1\xf6\xcc\xbb\xd1\x6c\xc4\x48\x80\xff\x83\x94\x82\xe3\x76\x71";
/// 6c6e7572-6e61-4165-8063-75742d763100: runlane's own provider for the blocks that describe a cut.
pub const CUT_BLOCK: Guid = *b"runlaneA\x80cut-v1\0";

/// 6c6e7572-6e61-4165-8075-6e646f2d7631: runlane's own provider for the recipe that undoes the saving of marks.
pub const UNDO_BLOCK: Guid = *b"runlaneA\x80undo-v1";

/// The size of an `EVENT_TRACE_HEADER`, the "full" header.
pub const FULL_HEADER_BYTES: usize = 48;

/// What identifies an event's type.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Class {
    /// A kernel event, with its [`hook`].
    Kernel(u16),
    Provider(Guid),
    /// A message of WPP, the Windows software trace preprocessor.
    Other,
}

/// An event whose header has been parsed, and whose payload has not.
#[derive(Clone, Copy)]
pub struct EtlEvent<'a> {
    /// Where the event starts in the bytes that are being walked.
    pub offset: usize,
    /// The whole event, header included, without padding.
    pub bytes: &'a [u8],
    pub payload: &'a [u8],
    pub class: Class,
    pub version: u8,
    /// 4 or 8. One file can have events of both widths.
    pub pointer_size: usize,
    /// Where in `bytes` the time stamp is. A WPP message may have none.
    pub ticks_offset: Option<usize>,
}

impl<'a> EtlEvent<'a> {
    #[inline]
    pub fn ticks(&self) -> Option<u64> {
        u64_at(self.bytes, self.ticks_offset?)
    }

    /// The pointer at `offset` in the payload.
    pub fn pointer_at(&self, offset: usize) -> Option<u64> {
        if self.pointer_size == 4 {
            u32_at(self.payload, offset).map(u64::from)
        } else {
            u64_at(self.payload, offset)
        }
    }

    /// The pointers from `offset` to the end of the payload.
    pub fn pointers_from(&self, offset: usize) -> impl Iterator<Item = u64> {
        (offset..).step_by(self.pointer_size).map_while(|offset| self.pointer_at(offset))
    }

    /// The thread that was running. `None` under a PerfInfo header, which omits it.
    pub fn running_tid(&self) -> Option<u32> {
        // Every header that has its time at byte 16 has the tid at byte 8. A tid of -1 stands for no thread.
        let header_has_tid = self.ticks_offset == Some(16);
        u32_at(self.bytes, 8).filter(|&tid| header_has_tid && tid != u32::MAX)
    }

    /// Whether the header is an `EVENT_TRACE_HEADER`, which names the event by a GUID and an opcode.
    pub fn has_full_header(&self) -> bool {
        matches!(self.bytes[2], FULL_32 | FULL_64)
    }

    /// Whether the header is an `EVENT_HEADER`, which modern providers use.
    #[inline]
    pub fn has_event_header(&self) -> bool {
        matches!(self.bytes[2], EVENT_HEADER_32 | EVENT_HEADER_64)
    }

    /// The opcode of an event that has a full or an instance header.
    pub fn classic_opcode(&self) -> u8 {
        self.bytes[4]
    }

    /// The offset of the next event. Events are aligned to 8 bytes.
    #[inline]
    pub fn end(&self) -> usize {
        self.offset + ((self.bytes.len() + 7) & !7)
    }

    pub fn parse(data: &'a [u8], offset: usize) -> Option<EtlEvent<'a>> {
        EtlEvent::parse_kernel(data, offset).or_else(|| EtlEvent::parse_other(data, offset))
    }

    /// Parses an event under one of the kernel's own three headers, which name the event by its hook.
    #[inline(always)]
    fn parse_kernel(data: &'a [u8], offset: usize) -> Option<EtlEvent<'a>> {
        // In every header but a WPP message's, the top two bits of the fourth byte are set.
        let [version, counter_bits, header_type, 0xC0..=0xFF, size @ .., opcode, group] =
            array::<8>(data, offset)?
        else {
            return None;
        };
        let (header_bytes, ticks_offset) = match header_type {
            // Performance counter values and a PEBS index can sit between the header and the payload.
            PERF_INFO_32 | PERF_INFO_64 => {
                // Each takes 8 bytes. The low three bits of `counter_bits` count the counters, and its top bit flags
                // the index.
                (16 + 8 * usize::from((counter_bits & 7) + (counter_bits >> 7)), 8)
            }
            SYSTEM_32 | SYSTEM_64 => (32, 16),
            COMPACT_32 | COMPACT_64 => (24, 16),
            _ => return None,
        };
        let bytes = data.get(offset..offset + usize::from(u16::from_le_bytes(size)))?;
        Some(EtlEvent {
            offset,
            bytes,
            payload: bytes.get(header_bytes..)?,
            class: Class::Kernel(u16::from_le_bytes([opcode, group])),
            version,
            pointer_size: if matches!(header_type, SYSTEM_32 | COMPACT_32 | PERF_INFO_32) { 4 } else { 8 },
            ticks_offset: Some(ticks_offset),
        })
    }

    /// Parses an event under a full, instance or event header, or a WPP message.
    #[inline(always)]
    fn parse_other(data: &'a [u8], offset: usize) -> Option<EtlEvent<'a>> {
        let rest = data.get(offset..)?;
        let [size @ .., header_type, marker, opcode, _, version, _] = array::<8>(rest, 0)?;
        let in_group = |group: u8| Class::Kernel(u16::from_le_bytes([opcode, group]));
        let (header_bytes, ticks_offset, class, version) = match (marker & 0xC0, header_type) {
            (0xC0, FULL_32 | FULL_64) => {
                let class = match array(rest, 24)? {
                    PROCESS => in_group(group::PROCESS),
                    THREAD => in_group(group::THREAD),
                    PERF_INFO => in_group(group::PERF_INFO),
                    other => Class::Provider(other),
                };
                (FULL_HEADER_BYTES, Some(16), class, version)
            }
            (0xC0, INSTANCE_32 | INSTANCE_64) => (72, Some(16), Class::Provider(array(rest, 24)?), version),
            (0xC0, EVENT_HEADER_32 | EVENT_HEADER_64) => (80, Some(16), Class::Provider(array(rest, 24)?), 0),
            // A WPP message.
            (0x80, _) if marker & 0x10 != 0 => (8, message_ticks_offset(u16_at(rest, 6)?), Class::Other, 0),
            _ => return None,
        };
        let bytes = rest.get(..usize::from(u16::from_le_bytes(size)))?;
        let pointer_size = if matches!(header_type, FULL_32 | INSTANCE_32 | EVENT_HEADER_32) { 4 } else { 8 };
        Some(EtlEvent {
            offset,
            bytes,
            payload: bytes.get(header_bytes..)?,
            class,
            version,
            pointer_size,
            ticks_offset,
        })
    }
}

/// A WPP message's option bits say which fields come before its time.
fn message_ticks_offset(options: u16) -> Option<usize> {
    const HAS_SEQUENCE: u16 = 1;
    const HAS_GUID: u16 = 2;
    const HAS_COMPONENT_ID: u16 = 4;
    const HAS_TIME: u16 = 8;
    let sequence_bytes = if options & HAS_SEQUENCE != 0 { 4 } else { 0 };
    let identity_bytes = if options & HAS_COMPONENT_ID != 0 {
        4
    } else if options & HAS_GUID != 0 {
        16
    } else {
        0
    };
    (options & HAS_TIME != 0).then_some(8 + sequence_bytes + identity_bytes)
}

/// Walks a buffer's events, and stops at the first that cannot be parsed.
pub struct EventIter<'a> {
    data: &'a [u8],
    offset: usize,
}

impl<'a> EventIter<'a> {
    pub fn new(data: &'a [u8]) -> Self {
        EventIter { data, offset: 0 }
    }

    /// Like a `for` loop, but `visit` is compiled separately for the kernel's own headers, which most events have.
    ///
    /// An event whose address is taken must be built in memory rather than in registers. So a rare branch of `visit`
    /// should borrow a copy: `&{ event }`.
    #[inline(always)]
    pub fn visit_all(&mut self, mut visit: impl FnMut(EtlEvent<'a>)) {
        loop {
            while let Some(event) = EtlEvent::parse_kernel(self.data, self.offset) {
                self.offset = event.end();
                visit(event);
            }
            let Some(event) = EtlEvent::parse_other(self.data, self.offset) else { return };
            self.offset = event.end();
            visit(event);
        }
    }

    /// After the walk: the bytes that could not be parsed, unless they are all padding (0xFF).
    pub fn damaged_rest(&self) -> Option<&'a [u8]> {
        self.data.get(self.offset..).filter(|rest| rest.iter().any(|&byte| byte != 0xFF))
    }
}

impl<'a> Iterator for EventIter<'a> {
    type Item = EtlEvent<'a>;

    #[inline(always)]
    fn next(&mut self) -> Option<EtlEvent<'a>> {
        let event = EtlEvent::parse(self.data, self.offset)?;
        self.offset = event.end();
        Some(event)
    }
}

/// Builds an event under a 64-bit full header, as Windows Performance Recorder writes its marks.
pub fn full_event(guid: Guid, opcode: u8, ticks: u64, payload: &[u8]) -> Vec<u8> {
    let size = ((FULL_HEADER_BYTES + payload.len()) as u16).to_le_bytes();
    let type_and_opcode = [FULL_64, 0xC0, opcode, 0, 0, 0];
    let ids = [0; 8];
    let processor_time = [0; 8];
    [&size[..], &type_and_opcode, &ids, &ticks.to_le_bytes(), &guid, &processor_time, payload].concat()
}
