//! Memory maps of runlane's own temporary files and cache entries, kept under the *ceiling*, which is the limit on this
//! process's resident size.
//!
//! Every read notes which pages it touches. Once the newly touched pages could have used an eighth of the ceiling, the
//! reading thread measures the resident size, so no thread has to watch it. Near the ceiling that thread *sweeps* all
//! maps: the pages that were not read since the previous sweep are given back to the system.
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
/// On a page fault Linux maps an aligned group of this many pages ("fault-around").
const PAGES_AROUND: usize = 16;
/// The most that one page fault can map, which it does with huge pages.
const LARGEST_FAULT_BYTES: u64 = 2 << 20;

// The states of a page. A read makes it `RECENT`, and each sweep takes it one step towards `ABSENT`.
const ABSENT: u8 = 0;
const OLD: u8 = 1;
const RECENT: u8 = 2;

/// On Linux the mapping is private and writable, so that [`Mapped::copy_in`] works. Nothing is ever written to it.
#[cfg(target_os = "linux")]
type RawMap = memmap2::MmapMut;
#[cfg(not(target_os = "linux"))]
type RawMap = memmap2::Mmap;

/// A mapped part of a file, whose resident pages are accounted for.
pub struct Mapped {
    map: RawMap,
    /// The state of each page.
    states: Box<[AtomicU8]>,
    /// False while bytes are still added to the file, when a private copy of a page would miss them.
    is_finished: AtomicBool,
}

/// The process-wide account of mapped memory.
struct Ledger {
    maps: Vec<Weak<Mapped>>,
    /// How many more bytes may become resident before the resident size is measured again.
    allowance: u64,
}

static LEDGER: Mutex<Ledger> = Mutex::new(Ledger { maps: Vec::new(), allowance: 0 });
/// Set by the first sweep. From then on a read avoids bringing in the pages around it.
static IS_TIGHT: AtomicBool = AtomicBool::new(false);

#[inline]
fn is_recent(state: &AtomicU8) -> bool {
    state.load(Relaxed) == RECENT
}

fn set_all(states: &[AtomicU8], new: u8) {
    for state in states {
        state.store(new, Relaxed);
    }
}

impl Mapped {
    /// Maps a part of `file` that nothing may write to again. That rules out traces.
    pub fn new(file: &File, offset: u64, len: usize) -> io::Result<Arc<Mapped>> {
        let mapped = Mapped::growing(file, offset, len)?;
        mapped.finish();
        Ok(mapped)
    }

    /// Like [`Self::new`], but until [`Self::finish`] the bytes that nobody has read yet may still be written.
    pub fn growing(file: &File, offset: u64, len: usize) -> io::Result<Arc<Mapped>> {
        let mut options = MmapOptions::new();
        options.offset(offset).len(len).no_reserve_swap();
        // SAFETY: the file is either a nameless temporary file, each byte of which is written once and before it is
        // read, or an entry in the user's private cache, which is replaced only by renaming. So the bytes that are
        // read neither change nor go away.
        #[cfg(target_os = "linux")]
        let map = unsafe { options.map_copy(file) }?;
        // SAFETY: as above.
        #[cfg(not(target_os = "linux"))]
        let map = unsafe { options.map(file) }?;
        let states = (0..len.div_ceil(PAGE_BYTES)).map(|_| AtomicU8::new(ABSENT)).collect();
        let mapped = Arc::new(Mapped { map, states, is_finished: AtomicBool::new(false) });
        let mut ledger = LEDGER.lock();
        ledger.maps.retain(|other| other.strong_count() > 0);
        ledger.maps.push(Arc::downgrade(&mapped));
        Ok(mapped)
    }

    /// Declares that nothing more will be written to the file.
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

    /// Marks `pages` as recent, and charges the ledger for the memory that reading them may make resident.
    #[cold]
    fn fetch(&self, pages: Range<usize>) {
        let states = &self.states[pages.clone()];
        if states.iter().all(|state| state.load(Relaxed) != ABSENT) {
            set_all(states, RECENT);
            return;
        }
        let avoids_neighbours = IS_TIGHT.load(Relaxed) && self.is_finished.load(Acquire);
        let (fetched, max_bytes) = if avoids_neighbours && self.copy_in(&pages) {
            (pages.clone(), (pages.len() * PAGE_BYTES) as u64)
        } else {
            let end = pages.end.next_multiple_of(PAGES_AROUND).min(self.states.len());
            (pages.start - pages.start % PAGES_AROUND..end, LARGEST_FAULT_BYTES)
        };
        set_all(&self.states[fetched], RECENT);
        LEDGER.lock().spend(max_bytes);
    }

    /// Makes exactly these pages resident, and returns whether that worked, which takes Linux 5.14.
    ///
    /// One frame of the viewer reads thousands of scattered blocks, which would not fit together with their
    /// neighbouring pages. Preparing a private page for a write brings in that page alone.
    #[cfg(target_os = "linux")]
    fn copy_in(&self, pages: &Range<usize>) -> bool {
        let bytes = self.bytes_of(pages);
        self.map.advise_range(memmap2::Advice::PopulateWrite, bytes.start, bytes.len()).is_ok()
    }

    #[cfg(not(target_os = "linux"))]
    fn copy_in(&self, _: &Range<usize>) -> bool {
        false
    }

    /// Gives back the old pages, and makes the recent pages old. A recent page may still be in use: if it were given
    /// back, the next access would bring in its neighbours too, without the ledger counting them.
    fn sweep(&self) {
        let mut first_page = 0;
        for run in self.states.chunk_by(|state, next| is_recent(state) == is_recent(next)) {
            if is_recent(&run[0]) {
                set_all(run, OLD);
            } else if run.iter().any(|state| state.load(Relaxed) == OLD) {
                set_all(run, ABSENT);
                self.give_back(self.bytes_of(&(first_page..first_page + run.len())));
            }
            first_page += run.len();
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
    /// Charges `bytes` to the allowance, and renews the allowance when it runs out.
    fn spend(&mut self, bytes: u64) {
        self.allowance = self.allowance.checked_sub(bytes).unwrap_or_else(|| self.next_allowance());
    }

    /// Measures the resident size, sweeps if that is near the ceiling, and returns an eighth of the ceiling.
    ///
    /// Above five eighths there is one sweep. Above six eighths there is a second, which spares no page. The allowance
    /// takes the seventh eighth, and the last is left for whatever is computed from the pages.
    fn next_allowance(&self) -> u64 {
        let eighth = memory::ceiling() / 8;
        let mut resident = memory::resident();
        for limit in [5 * eighth, 6 * eighth] {
            if resident > limit {
                IS_TIGHT.store(true, Relaxed);
                for mapped in self.maps.iter().filter_map(Weak::upgrade) {
                    mapped.sweep();
                }
                resident = memory::resident();
            }
        }
        eighth
    }
}
