//! Packing events into new buffers, for a cut or a save of marks.
//!
//! A *cut* is a time range of a trace, exported as a trace of its own. A *mark* is a user's comment on an instant or a
//! range. To *stamp* a buffer is to set the sequence number and flush time in its header. *Ticks* are times in the
//! units of the trace's own clock.

use super::buffer::{
    Buffer, CPU_OFFSET, FLAG_COMPRESSED, FLAG_WIDE_CPU, FLAGS_OFFSET, SAVED_BYTES_OFFSET, SIZE_OFFSET,
    STATE_OFFSET, TYPE_OFFSET, USED_BYTES_OFFSET,
};
use super::header::{BUFFER_HEADER_BYTES, LogfileHeader};
use super::record::{EventIter, FULL_HEADER_BYTES};
use super::stamps::BufferStamper;
use super::xpress;
use crate::base::bytes::{patch, u16_at};
use crate::base::error::{ErrorKind, Fallible};

/// The state that ordinary buffers have in real files.
const ORDINARY_STATE: u32 = 3;

/// Fills buffers with events, starting another whenever one is full.
pub struct BufferPacker {
    /// The header that each new buffer starts from.
    header: [u8; BUFFER_HEADER_BYTES],
    buffer_size: usize,
    /// The events of the buffer that is being filled.
    events: Vec<u8>,
    /// The finished buffers that have not been taken yet.
    packed: Vec<u8>,
    /// For each buffer in `packed`: where it starts, and the ticks of its latest event.
    unstamped: Vec<(usize, u64)>,
    /// How many buffers have been finished in all.
    pub buffer_count: u32,
}

impl BufferPacker {
    /// A packer of buffers with the same header as `template`, which are compressed if it is.
    pub fn like(template: &Buffer, buffer_size: usize) -> BufferPacker {
        BufferPacker {
            header: template.header,
            buffer_size,
            events: Vec::new(),
            packed: Vec::new(),
            unstamped: Vec::new(),
            buffer_count: 0,
        }
    }

    /// A packer of ordinary buffers for `cpu`. The logger's id and the header's other fields come from `template`.
    pub fn for_cpu(template: &Buffer, cpu: u32, buffer_size: usize, logfile: &LogfileHeader) -> BufferPacker {
        let mut packer = BufferPacker::like(template, buffer_size);
        let wide_flag = if cpu > 0xFF { FLAG_WIDE_CPU } else { template.field(FLAGS_OFFSET) & FLAG_WIDE_CPU };
        let flags = wide_flag | if logfile.is_compressed() { FLAG_COMPRESSED } else { 0 };
        patch(&mut packer.header, CPU_OFFSET, &(cpu as u16).to_le_bytes());
        patch(&mut packer.header, STATE_OFFSET, &ORDINARY_STATE.to_le_bytes());
        patch(&mut packer.header, FLAGS_OFFSET, &flags.to_le_bytes());
        patch(&mut packer.header, TYPE_OFFSET, &[0, 0]);
        packer
    }

    pub fn push(&mut self, event: &[u8]) -> Fallible<()> {
        let needed = BUFFER_HEADER_BYTES + event.len().next_multiple_of(8);
        if needed > self.buffer_size {
            return Err(ErrorKind::Unreadable(format!(
                "an event of {} bytes does not fit its {}-byte buffers",
                event.len(),
                self.buffer_size
            )));
        }
        if self.events.len() + needed > self.buffer_size {
            self.flush();
        }
        self.events.extend(event);
        self.events.resize(self.events.len().next_multiple_of(8), 0);
        Ok(())
    }

    /// The largest payload to put in one of runlane's own events. It is well within both a buffer and an
    /// event's 16-bit size.
    pub fn fragment_bytes(buffer_size: usize) -> usize {
        (buffer_size.min(64 << 10) / 2).saturating_sub(BUFFER_HEADER_BYTES + FULL_HEADER_BYTES).max(1)
    }

    /// Finishes the buffer that is being filled, if it has any events.
    pub fn flush(&mut self) {
        if self.events.is_empty() {
            return;
        }
        let start = self.packed.len();
        let used = (BUFFER_HEADER_BYTES + self.events.len()) as u32;
        self.packed.extend(self.header);
        if u16_at(&self.header, FLAGS_OFFSET).is_some_and(|flags| flags & FLAG_COMPRESSED != 0) {
            xpress::compress(&self.events, &mut self.packed);
            // dissect.etl reads no more of a buffer than its used length, so a buffer that grew is stored uncompressed.
            if self.packed.len() - start > used as usize {
                self.packed.truncate(start + BUFFER_HEADER_BYTES);
                self.packed[start + FLAGS_OFFSET] &= !(FLAG_COMPRESSED as u8);
                self.packed.extend(&self.events);
            }
        } else {
            self.packed.extend(&self.events);
            // The unused rest of an uncompressed buffer is padded with 0xFF.
            self.packed.resize(start + self.buffer_size, 0xFF);
        }
        let stored = (self.packed.len() - start) as u32;
        for (offset, value) in [(SIZE_OFFSET, stored), (SAVED_BYTES_OFFSET, used), (USED_BYTES_OFFSET, used)]
        {
            patch(&mut self.packed, start + offset, &value.to_le_bytes());
        }
        let last_ticks = EventIter::new(&self.events).filter_map(|event| event.ticks()).max().unwrap_or(0);
        self.unstamped.push((start, last_ticks));
        self.events.clear();
        self.buffer_count += 1;
    }

    /// Takes the finished buffers, each stamped with a new sequence number and flush time.
    pub fn take(&mut self, stamps: &mut BufferStamper) -> Vec<u8> {
        for (start, last_ticks) in self.unstamped.drain(..) {
            stamps.apply(&mut self.packed[start..], last_ticks);
        }
        std::mem::take(&mut self.packed)
    }

    /// Like [`Self::take`], but the last buffer replaces the template, and so keeps the template's stamps.
    pub fn take_as_replacement(&mut self, stamps: &mut BufferStamper) -> Vec<u8> {
        self.unstamped.pop();
        self.take(stamps)
    }
}

/// runlane's own events that wait to be inserted among others in time order. Each is its ticks and its bytes. The
/// latest event is first, so that the earliest can be popped.
pub struct PendingEvents(Vec<(u64, Vec<u8>)>);

impl PendingEvents {
    pub fn new(mut events: Vec<(u64, Vec<u8>)>) -> PendingEvents {
        events.sort_by_key(|&(ticks, _)| ticks);
        events.reverse();
        PendingEvents(events)
    }

    /// Packs every waiting event that is earlier than `ticks`.
    pub fn push_before(&mut self, ticks: u64, packer: &mut BufferPacker) -> Fallible<()> {
        while let Some((_, event)) = self.0.pop_if(|(event_ticks, _)| *event_ticks < ticks) {
            packer.push(&event)?;
        }
        Ok(())
    }
}
