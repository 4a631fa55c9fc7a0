//! Ring buffer pages: a time, a length, then events that each carry the time since the last.

use serde::{Deserialize, Serialize};

use crate::base::bytes::{Endian, text};
use crate::format::linux::tracepoint::field;

const MISSED: u64 = 1 << 31;
const MISSED_COUNT_STORED: u64 = 1 << 30;
const LONGEST_SHORT: u32 = 28;
const PADDING: u32 = 29;
const TIME_EXTEND: u32 = 30;
const TIME_STAMP: u32 = 31;
const DELTA_BITS: u32 = 27;
const DELTA_MASK: u32 = (1 << DELTA_BITS) - 1;

#[derive(Clone, Copy)]
pub struct PageLayout {
    pub endian: Endian,
    /// The kernel's word size, which may differ from that of the program that wrote the file.
    pub word: usize,
    data_at: usize,
}

impl PageLayout {
    pub fn new(description: &[u8], endian: Endian, long_size: u8) -> PageLayout {
        let description = text(description);
        let word = if field(&description, "commit").map_or(long_size.into(), |commit| commit.size) == 4 {
            4
        } else {
            8
        };
        PageLayout {
            endian,
            word,
            data_at: field(&description, "data").map_or(0, |data| data.offset).clamp(8 + word, 32),
        }
    }

    /// `bytes` may be shorter than `page_size` at the end of a file that was cut short.
    #[inline]
    pub fn page<'a>(&self, bytes: &'a [u8], page_size: usize) -> Option<Page<'a>> {
        let commit = self.endian.sized_at(bytes, 8, self.word)?;
        let end = self.data_at + (commit & (MISSED_COUNT_STORED - 1)) as usize;
        let count = self.endian.sized_at(bytes, end, self.word).filter(|_| commit & MISSED_COUNT_STORED != 0);
        Some(Page {
            ticks: self.endian.u64_at(bytes, 0)?,
            missed: if commit & MISSED == 0 {
                Missed::None
            } else {
                count.map_or(Missed::Uncounted, Missed::Counted)
            },
            rest: bytes.get(self.data_at..end.min(bytes.len())).filter(|_| end <= page_size)?,
            endian: self.endian,
        })
    }
}

/// Yields each event's time and payload.
pub struct Page<'a> {
    pub ticks: u64,
    /// Events were lost before it: this many, if it says.
    pub missed: Missed,
    rest: &'a [u8],
    endian: Endian,
}

impl Page<'_> {
    /// After the walk: whether it reached the end.
    pub fn is_finished(&self) -> bool {
        self.rest.is_empty()
    }
}

impl<'a> Iterator for Page<'a> {
    type Item = (u64, &'a [u8]);

    #[inline]
    fn next(&mut self) -> Option<(u64, &'a [u8])> {
        loop {
            let header = self.endian.u32_at(self.rest, 0)?;
            let (kind, delta) = match self.endian {
                Endian::Little => (header & 31, u64::from(header >> 5)),
                Endian::Big => (header >> DELTA_BITS, u64::from(header & DELTA_MASK)),
            };
            let second = || self.endian.u32_at(self.rest, 4);
            let (payload, size, ticks) = match kind {
                1..=LONGEST_SHORT => (Some(4), 4 + 4 * kind as usize, self.ticks.wrapping_add(delta)),
                0 => (Some(8), (second()? as usize).checked_add(7)? & !3, self.ticks.wrapping_add(delta)),
                PADDING if delta == 0 => (None, self.rest.len(), self.ticks),
                PADDING => (None, (second()? as usize).checked_add(4)?, self.ticks.wrapping_add(delta)),
                TIME_EXTEND => (None, 8, self.ticks.wrapping_add(u64::from(second()?) << DELTA_BITS | delta)),
                // An absolute time has no room for the top five bits.
                TIME_STAMP.. => {
                    (None, 8, self.ticks >> 59 << 59 | u64::from(second()?) << DELTA_BITS | delta)
                }
            };
            let (event, rest) = self.rest.split_at_checked(size).filter(|_| size >= payload.unwrap_or(4))?;
            self.rest = rest;
            self.ticks = ticks;
            if let Some(payload) = payload {
                return Some((ticks, &event[payload..]));
            }
        }
    }
}

/// Lays one CPU's events out in new pages.
pub struct PageWriter {
    layout: PageLayout,
    page_size: usize,
    events: Vec<u8>,
    first_ticks: u64,
    last_ticks: u64,
    missed: Missed,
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

    /// `missed`: a loss to record before this event.
    pub fn push(&mut self, ticks: u64, payload: &[u8], missed: Missed) {
        // Room for a time extension, a long header, and a count of missed events.
        let needed = self.layout.data_at + self.events.len() + payload.len() + 24;
        if missed != Missed::None || needed > self.page_size || ticks.wrapping_sub(self.last_ticks) >> 59 != 0
        {
            self.flush();
        }
        if self.events.is_empty() {
            self.first_ticks = ticks;
            self.last_ticks = ticks;
            self.missed = missed;
        }
        let mut delta = ticks - std::mem::replace(&mut self.last_ticks, ticks);
        if delta > u64::from(DELTA_MASK) {
            self.header(TIME_EXTEND, delta as u32 & DELTA_MASK);
            self.layout.endian.put_u32(&mut self.events, (delta >> DELTA_BITS) as u32);
            delta = 0;
        }
        match payload.len() as u32 / 4 {
            words @ 1..=LONGEST_SHORT => self.header(words, delta as u32),
            _ => {
                self.header(0, delta as u32);
                self.layout.endian.put_u32(&mut self.events, payload.len() as u32 + 4);
            }
        }
        self.events.extend(payload);
    }

    fn put_word(&mut self, value: u64) {
        match self.layout.word {
            4 => self.layout.endian.put_u32(&mut self.pages, value as u32),
            _ => self.layout.endian.put_u64(&mut self.pages, value),
        }
    }

    pub fn flush(&mut self) {
        if self.events.is_empty() {
            return;
        }
        let start = self.pages.len();
        let count =
            self.missed.count().filter(|_| self.layout.data_at + self.events.len() + 8 <= self.page_size);
        self.layout.endian.put_u64(&mut self.pages, self.first_ticks);
        self.put_word(
            self.events.len() as u64
                | if self.missed == Missed::None { 0 } else { MISSED }
                | count.map_or(0, |_| MISSED_COUNT_STORED),
        );
        self.pages.resize(start + self.layout.data_at, 0);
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
