//! Our own files, mapped into memory. Near the ceiling, the pages that have not been read of late are given back.
#![allow(unsafe_code)]

use std::fs::File;
use std::io;
use std::ops::Range;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicU8};
use std::sync::{Arc, Weak};

use memmap2::MmapOptions;
use parking_lot::Mutex;

use super::memory;

pub const PAGE_BYTES: usize = 4096;
/// Linux maps so many pages around one that is read.
const PAGES_AROUND: usize = 16;
/// With large pages, it maps up to this much.
const LARGEST_FAULT_BYTES: u64 = 2 << 20;

// What is known of a page. Each sweep takes it one step down.
const ABSENT: u8 = 0;
const OLD: u8 = 1;
const RECENT: u8 = 2;

/// On Linux it is private, so that single pages can be copied in. We never write to it.
#[cfg(target_os = "linux")]
type Map = memmap2::MmapMut;
#[cfg(not(target_os = "linux"))]
type Map = memmap2::Mmap;

pub struct Mapped {
    map: Map,
    states: Box<[AtomicU8]>,
    /// While bytes are added to the file, a copy of a page would miss them.
    is_finished: AtomicBool,
}

struct Ledger {
    all: Vec<Weak<Mapped>>,
    /// So many more bytes may come into memory before the resident size is measured again.
    allowance: u64,
}

static LEDGER: Mutex<Ledger> = Mutex::new(Ledger { all: Vec::new(), allowance: 0 });
/// Pages have had to be given back, so those around a read are no longer welcome.
static IS_TIGHT: AtomicBool = AtomicBool::new(false);

#[inline]
fn is_recent(state: &AtomicU8) -> bool {
    state.load(Relaxed) == RECENT
}

fn set_all(states: &[AtomicU8], new: u8) {
    states.iter().for_each(|state| state.store(new, Relaxed));
}

impl Mapped {
    /// Nothing may write to that part of `file` again. No trace is such a file.
    pub fn new(file: &File, offset: u64, len: usize) -> io::Result<Arc<Mapped>> {
        Mapped::growing(file, offset, len).inspect(|mapped| mapped.finish())
    }

    /// Until [`Self::finish`], the bytes that nobody has asked for yet may still be written.
    pub fn growing(file: &File, offset: u64, len: usize) -> io::Result<Arc<Mapped>> {
        let mut options = MmapOptions::new();
        options.offset(offset).len(len).no_reserve_swap();
        // SAFETY: the file is a temporary one with no name, or an entry in the user's private cache. Each byte of the
        // first is written once, before it is read, and the second is replaced by renaming. So what is read neither
        // changes nor goes away.
        #[cfg(target_os = "linux")]
        let map = unsafe { options.map_copy(file) }?;
        // SAFETY: as above.
        #[cfg(not(target_os = "linux"))]
        let map = unsafe { options.map(file) }?;
        let states = (0..len.div_ceil(PAGE_BYTES)).map(|_| AtomicU8::new(ABSENT)).collect();
        let mapped = Arc::new(Mapped { map, states, is_finished: AtomicBool::new(false) });
        let mut ledger = LEDGER.lock();
        ledger.all.retain(|other| other.strong_count() > 0);
        ledger.all.push(Arc::downgrade(&mapped));
        Ok(mapped)
    }

    pub fn finish(&self) {
        self.is_finished.store(true, Release);
    }

    #[inline]
    pub fn bytes(&self, range: Range<usize>) -> &[u8] {
        let pages = range.start / PAGE_BYTES..range.end.div_ceil(PAGE_BYTES);
        if !self.states[pages.clone()].iter().all(is_recent) {
            self.fetch(pages);
        }
        &self.map[range]
    }

    #[cold]
    fn fetch(&self, pages: Range<usize>) {
        let states = &self.states[pages.clone()];
        if states.iter().all(|state| state.load(Relaxed) != ABSENT) {
            return set_all(states, RECENT);
        }
        let wants_only_these = IS_TIGHT.load(Relaxed) && self.is_finished.load(Acquire);
        let (fetched, max_bytes) = if wants_only_these && self.copy_in(&pages) {
            (pages.clone(), (pages.len() * PAGE_BYTES) as u64)
        } else {
            let end = pages.end.next_multiple_of(PAGES_AROUND).min(self.states.len());
            (pages.start - pages.start % PAGES_AROUND..end, LARGEST_FAULT_BYTES)
        };
        set_all(&self.states[fetched], RECENT);
        LEDGER.lock().spend(max_bytes);
    }

    /// A frame reads thousands of scattered blocks. Mapped with what lies around them, they would not fit.
    /// Preparing a private page for a write takes that page alone. It needs Linux 5.14.
    #[cfg(target_os = "linux")]
    fn copy_in(&self, pages: &Range<usize>) -> bool {
        let bytes = self.bytes_of(pages);
        self.map.advise_range(memmap2::Advice::PopulateWrite, bytes.start, bytes.len()).is_ok()
    }

    #[cfg(not(target_os = "linux"))]
    fn copy_in(&self, _: &Range<usize>) -> bool {
        false
    }

    /// A recent page may be in use. If it went, the next read would bring in all around it, and nobody would count them.
    fn sweep(&self) {
        let mut first = 0;
        for run in self.states.chunk_by(|one, next| is_recent(one) == is_recent(next)) {
            if is_recent(&run[0]) {
                set_all(run, OLD);
            } else if run.iter().any(|state| state.load(Relaxed) == OLD) {
                set_all(run, ABSENT);
                self.give_back(self.bytes_of(&(first..first + run.len())));
            }
            first += run.len();
        }
    }

    #[cfg(unix)]
    fn give_back(&self, bytes: Range<usize>) {
        // SAFETY: nothing is written through the map, so a later read finds the same bytes in the file.
        let _ = unsafe {
            self.map.unchecked_advise_range(memmap2::UncheckedAdvice::DontNeed, bytes.start, bytes.len())
        };
    }

    /// Windows takes back a file's pages by itself.
    #[cfg(not(unix))]
    fn give_back(&self, _: Range<usize>) {}

    fn bytes_of(&self, pages: &Range<usize>) -> Range<usize> {
        pages.start * PAGE_BYTES..self.map.len().min(pages.end * PAGE_BYTES)
    }
}

impl Ledger {
    fn spend(&mut self, bytes: u64) {
        self.allowance = self.allowance.checked_sub(bytes).unwrap_or_else(|| self.next_allowance());
    }

    /// Sweeps begin at five eighths of the ceiling, and spare nothing at six. With an allowance of one more, the last
    /// is left for whatever is worked out from the pages.
    fn next_allowance(&self) -> u64 {
        let eighth = memory::ceiling() / 8;
        let mut resident = memory::resident();
        for limit in [5 * eighth, 6 * eighth] {
            if resident > limit {
                IS_TIGHT.store(true, Relaxed);
                self.all.iter().filter_map(Weak::upgrade).for_each(|mapped| mapped.sweep());
                resident = memory::resident();
            }
        }
        eighth
    }
}
