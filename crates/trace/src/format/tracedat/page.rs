//! Reads and writes the pages of the kernel's ring buffer. A page has a time, a *commit* word with its length and
//! flags, and then events, each of which carries the time since the one before.

use serde::{Deserialize, Serialize};

use crate::base::bytes::{Endian, text};
use crate::format::linux::tracepoint::field;

/// In the commit word: events were lost before this page.
const MISSED_EVENTS: u64 = 1 << 31;
/// In the commit word: the number of lost events follows the page's data.
const MISSED_COUNT_STORED: u64 = 1 << 30;

// An event's header has 5 bits of kind, and 27 bits of time since the previous event.
const DELTA_BITS: u32 = 27;
const DELTA_MASK: u32 = (1 << DELTA_BITS) - 1;
/// The kind of an event whose length is in a second word.
const LONG_EVENT: u32 = 0;
/// The kinds from 1 to this are the payload's length in 4-byte words.
const MAX_SHORT_WORDS: u32 = 28;
/// A discarded event or, with a delta of 0, the unused rest of the page.
const PADDING: u32 = 29;
/// A delta that is too large for a header. A second word has its upper bits.
const TIME_EXTEND: u32 = 30;
/// An absolute time, laid out like [`TIME_EXTEND`].
const TIME_STAMP: u32 = 31;
/// How many bits of time a header and a second word hold together.
const EXTENDED_BITS: u32 = DELTA_BITS + 32;

/// The layout of a page's header, which depends on the traced kernel.
#[derive(Clone, Copy)]
pub struct PageLayout {
    pub endian: Endian,
    /// The kernel's word size, which may differ from that of the program that wrote the file.
    pub word_bytes: usize,
    /// Where a page's events start.
    data_offset: usize,
}

impl PageLayout {
    /// `description` is the file's text on the page header. `long_size` is the fallback for the word size.
    pub fn new(description: &[u8], endian: Endian, long_size: u8) -> PageLayout {
        let description = text(description);
        let commit_bytes = field(&description, "commit").map_or(long_size.into(), |commit| commit.size);
        let word_bytes = if commit_bytes == 4 { 4 } else { 8 };
        let stated_offset = field(&description, "data").map_or(0, |data| data.offset);
        // The events start after the 8-byte time and the commit word. An offset above 32 is taken for damage.
        PageLayout { endian, word_bytes, data_offset: stated_offset.clamp(8 + word_bytes, 32) }
    }

    /// Parses a page's header. `None` if it is damaged. `bytes` may be shorter than `page_size` at the end of
    /// a truncated file.
    #[inline]
    pub fn page<'a>(&self, bytes: &'a [u8], page_size: usize) -> Option<RingPage<'a>> {
        let commit = self.endian.sized_at(bytes, 8, self.word_bytes)?;
        // The length is in the bits below the two flags.
        let end = self.data_offset + (commit & (MISSED_COUNT_STORED - 1)) as usize;
        if end > page_size {
            return None;
        }
        let missed = if commit & MISSED_EVENTS == 0 {
            Missed::None
        } else if commit & MISSED_COUNT_STORED == 0 {
            Missed::Uncounted
        } else {
            self.endian.sized_at(bytes, end, self.word_bytes).map_or(Missed::Uncounted, Missed::Counted)
        };
        Some(RingPage {
            ticks: self.endian.u64_at(bytes, 0)?,
            missed,
            rest: bytes.get(self.data_offset..end.min(bytes.len()))?,
            endian: self.endian,
        })
    }
}

/// A page, as an iterator over each event's ticks and payload. It stops at the first damaged event.
pub struct RingPage<'a> {
    /// The page's own time at first, and then that of the latest event.
    pub ticks: u64,
    /// The events that were lost just before the page.
    pub missed: Missed,
    rest: &'a [u8],
    endian: Endian,
}

impl RingPage<'_> {
    /// After the iteration: whether it reached the page's end, rather than damage.
    pub fn is_finished(&self) -> bool {
        self.rest.is_empty()
    }
}

impl<'a> Iterator for RingPage<'a> {
    type Item = (u64, &'a [u8]);

    #[inline]
    fn next(&mut self) -> Option<(u64, &'a [u8])> {
        loop {
            let header = self.endian.u32_at(self.rest, 0)?;
            let (kind, delta) = match self.endian {
                Endian::Little => (header & 31, u64::from(header >> 5)),
                Endian::Big => (header >> DELTA_BITS, u64::from(header & DELTA_MASK)),
            };
            let second_word = || self.endian.u32_at(self.rest, 4);
            // Padding and times have no payload.
            let (payload_offset, size, ticks) = match kind {
                1..=MAX_SHORT_WORDS => (Some(4), 4 + 4 * kind as usize, self.ticks.wrapping_add(delta)),
                LONG_EVENT => {
                    // The stated length leaves out the 4-byte header. The total is rounded up to a multiple of 4.
                    (Some(8), (second_word()? as usize).checked_add(7)? & !3, self.ticks.wrapping_add(delta))
                }
                PADDING if delta == 0 => (None, self.rest.len(), self.ticks),
                PADDING => (None, (second_word()? as usize).checked_add(4)?, self.ticks.wrapping_add(delta)),
                TIME_EXTEND => {
                    (None, 8, self.ticks.wrapping_add(u64::from(second_word()?) << DELTA_BITS | delta))
                }
                // An absolute time has no room for the top five bits, so those stay as they were.
                TIME_STAMP.. => (
                    None,
                    8,
                    self.ticks >> EXTENDED_BITS << EXTENDED_BITS
                        | u64::from(second_word()?) << DELTA_BITS
                        | delta,
                ),
            };
            let header_bytes = payload_offset.unwrap_or(4);
            if size < header_bytes {
                return None;
            }
            let (event, rest) = self.rest.split_at_checked(size)?;
            self.rest = rest;
            self.ticks = ticks;
            if let Some(payload_offset) = payload_offset {
                return Some((ticks, &event[payload_offset..]));
            }
        }
    }
}

/// Lays one CPU's events out in new pages.
pub struct PageWriter {
    layout: PageLayout,
    page_size: usize,
    /// The events of the page that is being filled.
    events: Vec<u8>,
    first_ticks: u64,
    last_ticks: u64,
    missed: Missed,
    /// The finished pages, for the caller to take.
    pub pages: Vec<u8>,
}

impl PageWriter {
    pub fn new(layout: PageLayout, page_size: usize) -> PageWriter {
        PageWriter {
            layout,
            page_size,
            events: Vec::new(),
            first_ticks: 0,
            last_ticks: 0,
            missed: Missed::None,
            pages: Vec::new(),
        }
    }

    fn header(&mut self, kind: u32, delta: u32) {
        let endian = self.layout.endian;
        endian.put_u32(
            &mut self.events,
            if endian == Endian::Big { kind << DELTA_BITS | delta } else { delta << 5 | kind },
        );
    }

    /// Adds an event. `missed` is a loss to record before it, which takes a new page.
    pub fn push(&mut self, ticks: u64, payload: &[u8], missed: Missed) {
        // Room for a time extension, a long header, and a count of missed events.
        let needed = self.layout.data_offset + self.events.len() + payload.len() + 24;
        // The delta also overflows if time goes back.
        let delta_overflows = ticks.wrapping_sub(self.last_ticks) >> EXTENDED_BITS != 0;
        if missed != Missed::None || needed > self.page_size || delta_overflows {
            self.flush();
        }
        if self.events.is_empty() {
            self.first_ticks = ticks;
            self.last_ticks = ticks;
            self.missed = missed;
        }
        let mut delta = ticks - self.last_ticks;
        self.last_ticks = ticks;
        if delta > u64::from(DELTA_MASK) {
            self.header(TIME_EXTEND, delta as u32 & DELTA_MASK);
            self.layout.endian.put_u32(&mut self.events, (delta >> DELTA_BITS) as u32);
            delta = 0;
        }
        match payload.len() as u32 / 4 {
            words @ 1..=MAX_SHORT_WORDS => self.header(words, delta as u32),
            _ => {
                self.header(LONG_EVENT, delta as u32);
                self.layout.endian.put_u32(&mut self.events, payload.len() as u32 + 4);
            }
        }
        self.events.extend(payload);
    }

    fn put_word(&mut self, value: u64) {
        match self.layout.word_bytes {
            4 => self.layout.endian.put_u32(&mut self.pages, value as u32),
            _ => self.layout.endian.put_u64(&mut self.pages, value),
        }
    }

    /// Finishes the page that is being filled, if it has any events.
    pub fn flush(&mut self) {
        if self.events.is_empty() {
            return;
        }
        let start = self.pages.len();
        let has_room_for_count = self.layout.data_offset + self.events.len() + 8 <= self.page_size;
        let count = if has_room_for_count { self.missed.count() } else { None };
        let mut commit = self.events.len() as u64;
        if self.missed != Missed::None {
            commit |= MISSED_EVENTS;
        }
        if count.is_some() {
            commit |= MISSED_COUNT_STORED;
        }
        self.layout.endian.put_u64(&mut self.pages, self.first_ticks);
        self.put_word(commit);
        self.pages.resize(start + self.layout.data_offset, 0);
        self.pages.append(&mut self.events);
        self.put_word(count.unwrap_or(0));
        self.pages.resize(start + self.page_size, 0);
    }
}

/// Events that were lost just before a page.
#[derive(Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum Missed {
    #[default]
    None,
    Counted(u64),
    Uncounted,
}

impl Missed {
    pub fn count(self) -> Option<u64> {
        if let Missed::Counted(count) = self { Some(count) } else { None }
    }
}
