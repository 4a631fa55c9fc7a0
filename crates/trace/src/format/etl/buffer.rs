//! Buffers: finding them in a file, unpacking them, and packing events into new ones.

use std::io;
use std::ops::Range;

use serde::{Deserialize, Serialize};

use super::header::{BUFFER_HEADER_BYTES, Logfile};
use super::record::{Events, FULL_HEADER_BYTES};
use super::scan::{CodeEvents, Holds};
use super::skippable::Times;
use super::stamps::Stamps;
use super::xpress;
use crate::base::bytes::{array, patch, u16_at, u32_at};
use crate::base::error::{ErrorKind, Fallible};
use crate::base::limits;
use crate::base::monitor::Monitor;
use crate::event::Problems;
use crate::format::reader::Scratch;
use crate::os::source::{Source, Window};

const USED_AT: usize = 0x30;
const CPU_AT: usize = 0x28;
const FLAGS_AT: usize = 0x34;
const TYPE_AT: usize = 0x36;
const FLAG_WIDE_CPU: u16 = 0x20;
const FLAG_COMPRESSED: u16 = 0x40;

#[derive(Clone, Serialize, Deserialize)]
pub struct Buffer {
    pub bytes: Range<u64>,
    #[serde(with = "serde_bytes")]
    pub header: [u8; BUFFER_HEADER_BYTES],
    /// Of its first event that is not one of our marks.
    pub first_ticks: Option<u64>,
    pub has_own_marks: bool,
    pub has_undo_block: bool,
    pub code: CodeEvents,
    pub holds: Holds,
    pub times: Times,
    /// Every event in it could be read.
    pub is_sound: bool,
}

impl Buffer {
    fn parse(header: &[u8], offset: u64, logfile: &Logfile) -> Option<Buffer> {
        let (header, size) = (array(header, 0)?, u32_at(header, 0)?);
        let buffer = Buffer {
            bytes: offset..offset + u64::from(size),
            header,
            first_ticks: None,
            has_own_marks: false,
            has_undo_block: false,
            code: CodeEvents::default(),
            holds: Holds::default(),
            times: Times::default(),
            is_sound: false,
        };
        let used = u32_at(&header, USED_AT)?;
        let fits = match (buffer.is_compressed(), logfile.is_compressed() || offset == 0) {
            // Data that does not compress grows by an eighth.
            (true, _) => used <= logfile.buffer_size && size / 2 <= logfile.buffer_size,
            (false, true) => used <= size && u64::from(size) <= limits::RECORD_BYTES,
            (false, false) => used <= size && size == logfile.buffer_size,
        };
        (fits && used.min(size) as usize >= BUFFER_HEADER_BYTES && (buffer.cpu() as usize) < limits::CPUS)
            .then_some(buffer)
    }

    fn field(&self, at: usize) -> u16 {
        u16_at(&self.header, at).unwrap_or(0)
    }

    pub fn cpu(&self) -> u32 {
        u32::from(self.field(CPU_AT) & if self.field(FLAGS_AT) & FLAG_WIDE_CPU != 0 { 0x7FF } else { 0xFF })
    }

    pub fn is_compressed(&self) -> bool {
        self.field(FLAGS_AT) & FLAG_COMPRESSED != 0
    }

    /// Neither the header buffer nor one of the other special types.
    pub fn is_ordinary(&self) -> bool {
        self.field(TYPE_AT) == 0 && self.bytes.start > 0
    }

    pub fn events_at(&self) -> u64 {
        self.bytes.start + BUFFER_HEADER_BYTES as u64
    }

    fn events_len(&self) -> usize {
        u32_at(&self.header, USED_AT).unwrap_or(0) as usize - BUFFER_HEADER_BYTES
    }

    /// Its events, as far as the file has them and they unpack, and whether that is all of them.
    pub fn events<'a>(&self, source: &Source, scratch: &'a mut Scratch) -> io::Result<(&'a [u8], bool)> {
        let wanted = self.events_len();
        if !self.is_compressed() {
            let data = source.read(self.events_at()..self.events_at() + wanted as u64, &mut scratch.read)?;
            return Ok((data, data.len() == wanted));
        }
        let packed = source.read(self.events_at()..self.bytes.end, &mut scratch.read)?;
        let is_whole = xpress::decompress(packed, wanted, &mut scratch.unpacked);
        // A stream that is merely cut short is right as far as it goes. A damaged one may not be.
        let is_usable = is_whole || self.bytes.end > source.len();
        Ok((if is_usable { &scratch.unpacked } else { &[] }, is_whole))
    }
}

pub fn find_all(
    source: &Source,
    logfile: &Logfile,
    monitor: &Monitor,
    problems: &mut Problems,
) -> Fallible<Vec<Buffer>> {
    let mut buffers = Vec::new();
    let mut offset = 0;
    let mut scratch = Vec::new();
    while offset < source.len() {
        monitor.reach(0)?;
        let header = source.read(offset..offset + BUFFER_HEADER_BYTES as u64, &mut scratch)?;
        if let Some(buffer) = Buffer::parse(header, offset, logfile) {
            if buffer.bytes.end > source.len() {
                problems.truncated("a buffer", offset);
            }
            offset = buffer.bytes.end;
            buffers.push(buffer);
        } else if offset == 0 {
            return Err(ErrorKind::damaged("its first buffer"));
        } else if header.len() < BUFFER_HEADER_BYTES {
            problems.truncated("a buffer", offset);
            break;
        } else {
            // A file that was allocated ahead ends in zeros.
            if header.iter().any(|&byte| byte != 0) || buffers.len() < logfile.buffers_written as usize {
                problems.damaged("the buffer", offset);
            }
            offset = next_plausible(source, logfile, offset)?;
        }
    }
    if buffers.len() < logfile.buffers_written as usize
        && problems.list().is_empty()
        && !logfile.is_circular()
    {
        problems.truncated(&format!("its {} buffers", logfile.buffers_written), source.len());
    }
    Ok(buffers)
}

fn next_plausible(source: &Source, logfile: &Logfile, damaged: u64) -> io::Result<u64> {
    if !logfile.is_compressed() {
        return Ok(damaged + u64::from(logfile.buffer_size));
    }
    // Compressed buffers are not aligned. Their clock field is zero, and both used lengths agree.
    let mut window = Window::default();
    for offset in damaged + 1..source.len() {
        let header = window.at(source, offset, BUFFER_HEADER_BYTES)?;
        let agrees = u32_at(header, 4) == u32_at(header, USED_AT) && array(header, 0x20) == Some([0; 8]);
        if agrees && Buffer::parse(header, offset, logfile).is_some_and(|buffer| buffer.is_compressed()) {
            return Ok(offset);
        }
    }
    Ok(source.len())
}

/// Fills buffers with events, starting another whenever one is full.
pub struct Packer {
    header: [u8; BUFFER_HEADER_BYTES],
    size: usize,
    events: Vec<u8>,
    packed: Vec<u8>,
    /// Where each buffer of `packed` starts, and the ticks of its last event.
    ends: Vec<(usize, u64)>,
    pub count: u32,
}

impl Packer {
    /// Buffers like `template`, compressed if it is.
    pub fn like(template: &Buffer, size: usize) -> Packer {
        Packer {
            header: template.header,
            size,
            events: Vec::new(),
            packed: Vec::new(),
            ends: Vec::new(),
            count: 0,
        }
    }

    /// Ordinary buffers for a CPU, taking the logger's id and so on from `template`.
    pub fn for_cpu(template: &Buffer, cpu: u32, size: usize, logfile: &Logfile) -> Packer {
        let mut packer = Packer::like(template, size);
        let wide = if cpu > 0xFF { FLAG_WIDE_CPU } else { template.field(FLAGS_AT) & FLAG_WIDE_CPU };
        let flags = wide | if logfile.is_compressed() { FLAG_COMPRESSED } else { 0 };
        patch(&mut packer.header, CPU_AT, &(cpu as u16).to_le_bytes());
        patch(&mut packer.header, 0x2C, &3_u32.to_le_bytes());
        patch(&mut packer.header, FLAGS_AT, &flags.to_le_bytes());
        patch(&mut packer.header, TYPE_AT, &[0, 0]);
        packer
    }

    pub fn push(&mut self, event: &[u8]) -> Fallible<()> {
        let needed = BUFFER_HEADER_BYTES + event.len().next_multiple_of(8);
        if needed > self.size {
            return Err(ErrorKind::Unreadable(format!(
                "an event of {} bytes does not fit its {}-byte buffers",
                event.len(),
                self.size
            )));
        }
        if self.events.len() + needed > self.size {
            self.flush();
        }
        self.events.extend(event);
        self.events.resize(self.events.len().next_multiple_of(8), 0);
        Ok(())
    }

    /// The most payload that an event of ours should have, well within both a buffer and an event's 16-bit size.
    pub fn fragment_bytes(buffer_size: usize) -> usize {
        (buffer_size.min(64 << 10) / 2).saturating_sub(BUFFER_HEADER_BYTES + FULL_HEADER_BYTES).max(1)
    }

    pub fn flush(&mut self) {
        if self.events.is_empty() {
            return;
        }
        let start = self.packed.len();
        let used = (BUFFER_HEADER_BYTES + self.events.len()) as u32;
        self.packed.extend(self.header);
        if u16_at(&self.header, FLAGS_AT).is_some_and(|flags| flags & FLAG_COMPRESSED != 0) {
            xpress::compress(&self.events, &mut self.packed);
            // dissect.etl reads no more of a buffer than its used length, so one that grew is stored plain.
            if self.packed.len() - start > used as usize {
                self.packed.truncate(start + BUFFER_HEADER_BYTES);
                self.packed[start + FLAGS_AT] &= !(FLAG_COMPRESSED as u8);
                self.packed.extend(&self.events);
            }
        } else {
            self.packed.extend(&self.events);
            self.packed.resize(start + self.size, 0xFF);
        }
        let size = (self.packed.len() - start) as u32;
        for (at, value) in [(0, size), (4, used), (USED_AT, used)] {
            patch(&mut self.packed, start + at, &value.to_le_bytes());
        }
        self.ends
            .push((start, Events::new(&self.events).filter_map(|event| event.ticks()).max().unwrap_or(0)));
        self.events.clear();
        self.count += 1;
    }

    /// The buffers that are full, as new ones.
    pub fn take(&mut self, stamps: &mut Stamps) -> Vec<u8> {
        for (start, last_ticks) in self.ends.drain(..) {
            stamps.apply(&mut self.packed[start..], last_ticks);
        }
        std::mem::take(&mut self.packed)
    }

    /// The same, but the last stands in for the template.
    pub fn take_in_its_place(&mut self, stamps: &mut Stamps) -> Vec<u8> {
        self.ends.pop();
        self.take(stamps)
    }
}
