//! Event headers, of which there are seven kinds, and the kernel's event types.

use crate::base::bytes::{array, u16_at, u32_at, u64_at};
use crate::base::prefetch;

/// Kernel event types: group << 8 | opcode.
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
}

pub type Guid = [u8; 16];

/// ce1dbfb4-137e-4da6-87b0-3f59aa102cbc
pub const PERF_INFO: Guid = *b"\xb4\xbf\x1d\xce\x7e\x13\xa6\x4d\x87\xb0\x3f\x59\xaa\x10\x2c\xbc";
/// 3d6fa8d0-fe05-11d0-9dda-00c04fd7ba7c
const PROCESS: Guid = *b"\xd0\xa8\x6f\x3d\x05\xfe\xd0\x11\x9d\xda\x00\xc0\x4f\xd7\xba\x7c";
/// 3d6fa8d1-fe05-11d0-9dda-00c04fd7ba7c
const THREAD: Guid = *b"\xd1\xa8\x6f\x3d\x05\xfe\xd0\x11\x9d\xda\x00\xc0\x4f\xd7\xba\x7c";
/// b3e675d7-2554-4f18-830b-2762732560de, under which merging adds what identifies each image.
pub const IMAGE_ID: Guid = *b"\xd7\x75\xe6\xb3\x54\x25\x18\x4f\x83\x0b\x27\x62\x73\x25\x60\xde";
/// e13c0d23-ccbc-4e12-931b-d9cc2eee27e4
pub const DOTNET: Guid = *b"\x23\x0d\x3c\xe1\xbc\xcc\x12\x4e\x93\x1b\xd9\xcc\x2e\xee\x27\xe4";
/// a669021c-c450-4609-a035-5af59af4df18
pub const DOTNET_RUNDOWN: Guid = *b"\x1c\x02\x69\xa6\x50\xc4\x09\x46\xa0\x35\x5a\xf5\x9a\xf4\xdf\x18";
/// bbccf6c1-6cd1-48c4-80ff-839482e37671, under which merging adds the descriptions of providers' events.
pub const EVENT_DESCRIPTIONS: Guid = *b"\xc1\xf6\xcc\xbb\xd1\x6c\xc4\x48\x80\xff\x83\x94\x82\xe3\x76\x71";
/// Ours, for the block that describes a cut: 6c6e7572-6e61-4165-8063-75742d763100.
pub const CUT_BLOCK: Guid = *b"runlaneA\x80cut-v1\0";

/// Ours too, for the block that undoes the saves of marks: 6c6e7572-6e61-4165-8075-6e646f2d7631.
pub const UNDO_BLOCK: Guid = *b"runlaneA\x80undo-v1";

pub const FULL_HEADER_BYTES: usize = 48;
/// Most of the kernel's events are no longer.
const USUAL_BYTES: usize = 128;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Class {
    Kernel(u16),
    Provider(Guid),
    Other,
}

#[derive(Clone, Copy)]
pub struct RawEvent<'a> {
    /// Within the bytes that were walked.
    pub offset: usize,
    pub bytes: &'a [u8],
    pub payload: &'a [u8],
    pub class: Class,
    pub version: u8,
    pub pointer_size: usize,
    /// Where in `bytes` its time stamp is.
    pub ticks_at: Option<usize>,
}

impl<'a> RawEvent<'a> {
    #[inline]
    pub fn ticks(&self) -> Option<u64> {
        u64_at(self.bytes, self.ticks_at?)
    }

    pub fn pointer_at(&self, offset: usize) -> Option<u64> {
        if self.pointer_size == 4 {
            u32_at(self.payload, offset).map(u64::from)
        } else {
            u64_at(self.payload, offset)
        }
    }

    /// From `offset` to the end.
    pub fn pointers_from(&self, offset: usize) -> impl Iterator<Item = u64> {
        (offset..).step_by(self.pointer_size).map_while(|at| self.pointer_at(at))
    }

    /// The thread that was running, which the shortest header omits.
    pub fn running(&self) -> Option<u32> {
        u32_at(self.bytes, 8).filter(|&tid| self.ticks_at == Some(16) && tid != u32::MAX)
    }

    #[inline]
    pub fn end(&self) -> usize {
        self.offset + ((self.bytes.len() + 7) & !7)
    }

    pub fn parse(data: &'a [u8], offset: usize) -> Option<RawEvent<'a>> {
        RawEvent::parse_kernel(data, offset).or_else(|| RawEvent::parse_other(data, offset))
    }

    #[inline(always)]
    fn parse_kernel(data: &'a [u8], offset: usize) -> Option<RawEvent<'a>> {
        let [version, extras, kind, 0xC0..=0xFF, size @ .., opcode, group] = array::<8>(data, offset)? else {
            return None;
        };
        let (header, ticks_at) = match kind {
            // Performance counter values and a PEBS index can sit between the header and the payload.
            0x10 | 0x11 => (16 + 8 * usize::from((extras & 7) + (extras >> 7)), 8),
            0x01 | 0x02 => (32, 16),
            0x03 | 0x04 => (24, 16),
            _ => return None,
        };
        let bytes = data.get(offset..offset + usize::from(u16::from_le_bytes(size)))?;
        Some(RawEvent {
            offset,
            bytes,
            payload: bytes.get(header..)?,
            class: Class::Kernel(u16::from_le_bytes([opcode, group])),
            version,
            pointer_size: if matches!(kind, 0x01 | 0x03 | 0x10) { 4 } else { 8 },
            ticks_at: Some(ticks_at),
        })
    }

    #[inline(always)]
    fn parse_other(data: &'a [u8], offset: usize) -> Option<RawEvent<'a>> {
        let rest = data.get(offset..)?;
        let [size @ .., kind, marker, opcode, _, version, _] = array::<8>(rest, 0)?;
        let group = |group: u16| Class::Kernel(group << 8 | u16::from(opcode));
        let (header, ticks_at, class, version) = match (marker & 0xC0, kind) {
            (0xC0, 0x0A | 0x14) => {
                let class = match array(rest, 24)? {
                    PROCESS => group(0x03),
                    THREAD => group(0x05),
                    PERF_INFO => group(0x0F),
                    other => Class::Provider(other),
                };
                (FULL_HEADER_BYTES, Some(16), class, version)
            }
            (0xC0, 0x0B | 0x15) => (72, Some(16), Class::Provider(array(rest, 24)?), version),
            (0xC0, 0x12 | 0x13) => (80, Some(16), Class::Provider(array(rest, 24)?), 0),
            (0x80, _) if marker & 0x10 != 0 => (8, message_ticks_at(u16_at(rest, 6)?), Class::Other, 0),
            _ => return None,
        };
        let bytes = rest.get(..usize::from(u16::from_le_bytes(size)))?;
        let pointer_size = if matches!(kind, 0x0A | 0x0B | 0x12) { 4 } else { 8 };
        Some(RawEvent {
            offset,
            bytes,
            payload: bytes.get(header..)?,
            class,
            version,
            pointer_size,
            ticks_at,
        })
    }
}

/// A WPP message's option bits say which fields come before its time.
fn message_ticks_at(options: u16) -> Option<usize> {
    let sequence = if options & 1 != 0 { 4 } else { 0 };
    let identity = match options {
        _ if options & 4 != 0 => 4,
        _ if options & 2 != 0 => 16,
        _ => 0,
    };
    (options & 8 != 0).then_some(8 + sequence + identity)
}

/// Walks a buffer's events, and stops at the first that makes no sense.
pub struct Events<'a> {
    data: &'a [u8],
    offset: usize,
}

impl<'a> Events<'a> {
    pub fn new(data: &'a [u8]) -> Self {
        Events { data, offset: 0 }
    }

    /// Like a `for` loop, but `visit` is compiled apart for the kernel's own headers, which most events have.
    ///
    /// An event whose address is taken is built in memory, so a rare branch should lend a copy: `&{ event }`.
    #[inline(always)]
    pub fn visit_all(&mut self, mut visit: impl FnMut(RawEvent<'a>)) {
        loop {
            while let Some(event) = RawEvent::parse_kernel(self.data, self.offset) {
                prefetch::after(event.bytes, USUAL_BYTES);
                self.offset = event.end();
                visit(event);
            }
            let Some(event) = RawEvent::parse_other(self.data, self.offset) else { return };
            self.offset = event.end();
            visit(event);
        }
    }

    /// After the walk: what it could not read. Padding is 0xFF.
    pub fn damaged_rest(&self) -> Option<&'a [u8]> {
        self.data.get(self.offset..).filter(|rest| rest.iter().any(|&byte| byte != 0xFF))
    }
}

impl<'a> Iterator for Events<'a> {
    type Item = RawEvent<'a>;

    #[inline(always)]
    fn next(&mut self) -> Option<RawEvent<'a>> {
        let event = RawEvent::parse(self.data, self.offset)?;
        self.offset = event.end();
        Some(event)
    }
}

/// An event under a 64-bit full header, as WPR writes its marks.
pub fn full_event(guid: Guid, opcode: u8, ticks: u64, payload: &[u8]) -> Vec<u8> {
    let size = ((FULL_HEADER_BYTES + payload.len()) as u16).to_le_bytes();
    let kind_and_class = [0x14, 0xC0, opcode, 0, 0, 0];
    let ids = [0; 8];
    let processor_time = [0; 8];
    [&size[..], &kind_and_class, &ids, &ticks.to_le_bytes(), &guid, &processor_time, payload].concat()
}
