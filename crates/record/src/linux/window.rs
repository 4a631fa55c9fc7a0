//! The flight recorder. It keeps a *window* of the last seconds of records in bounded memory, and now and then gives a
//! copy to the *judge*, which looks for a stall. The judge reads that copy as a perf.data in memory.
//!
//! A *census* is a list of processes, with their threads, names and mapped code. The window keeps one for its start, so
//! that a saved file still describes what older, dropped records told.

use std::collections::VecDeque;
use std::fs::File;
use std::io;
use std::os::fd::AsRawFd;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use runlane_trace::event::Span;
use runlane_trace::format::perf::record;
use runlane_trace::format::perf::write::FileMetadata;
use rustix::fs::MemfdFlags;

use super::census::Census;
use super::file::RecordWriter;
use super::lasting_names::LastingNames;
use super::lasting_waits::LastingWaits;
use super::reserve::Reserve;
use super::{SharedState, machine};

/// The limit on the window's memory. A busy machine's window gets shorter rather than larger.
const MAX_BYTES: usize = 256 << 20;
/// The limit with a judge, which takes a copy of the window, and about as much again for what it builds from that.
const MAX_JUDGED_BYTES: usize = MAX_BYTES / 4;
/// The judge runs at least this many times in the length of a window.
const MIN_JUDGEMENTS_PER_WINDOW: u32 = 3;
/// Within that bound, the judge rests this many times as long as its last run took.
const REST_FACTOR: u32 = 300;
const MIN_REST: Duration = Duration::from_millis(250);
/// The window's length divided by this is how much is recorded after a stall.
const AFTERMATH_DIVISOR: u64 = 4;

/// A function that is given the path of a perf.data, and returns any stall in it.
pub type Judge = Box<dyn FnMut(&Path) -> Option<Span> + Send>;

/// The settings of a flight recorder.
pub struct Flight {
    /// The length of the window.
    pub keep: Duration,
    /// With no judge, the window is saved whenever the recording ends.
    pub judge: Option<Judge>,
}

/// The latest records. Times are nanoseconds on the events' clock.
pub struct FlightWindow {
    /// The length of the window.
    keep: u64,
    /// The records that hold for any part of the recording.
    lasting: Vec<u8>,
    /// The processes as they were before the first slab.
    census: Census,
    /// The waits that were under way before the first slab.
    lasting_waits: LastingWaits,
    lasting_names: LastingNames,
    /// The *slabs*, or runs of records, oldest first. Each has the time up to which the records are complete with it.
    slabs: VecDeque<(u64, Arc<[u8]>)>,
    /// The total size of the slabs.
    bytes: usize,
    max_bytes: usize,
    /// No record up to this time is still to come.
    complete_until: u64,
    /// How far the window was complete when the judge last ran. A whole window before that is kept for the next run, so
    /// that the start of a stall is still there however late that run comes.
    judged_to: Option<u64>,
    /// Once there is a stall: the start and the end of the time to save.
    wanted: Option<[u64; 2]>,
    /// Set if records that were still wanted have been dropped for lack of memory: the shortest that the window has
    /// been. A stall shorter than that many nanoseconds is sure to have fitted in the window.
    pub shortened_to: Option<u64>,
}

impl FlightWindow {
    /// `listing` has the records of the processes that exist at the start. `is_of_machine` says that the switches are
    /// samples of the scheduler's tracepoint.
    pub fn new(flight: &Flight, lasting: Vec<u8>, listing: &[u8], is_of_machine: bool) -> FlightWindow {
        let is_judged = flight.judge.is_some();
        let max_bytes = if is_judged { MAX_JUDGED_BYTES } else { MAX_BYTES };
        let window = FlightWindow::unjudged(flight.keep, max_bytes, lasting, listing, is_of_machine);
        FlightWindow { judged_to: is_judged.then(machine::now), ..window }
    }

    pub fn unjudged(
        keep: Duration,
        max_bytes: usize,
        lasting: Vec<u8>,
        listing: &[u8],
        is_of_machine: bool,
    ) -> FlightWindow {
        let mut census = Census::default();
        for raw in record::all_in(listing) {
            census.apply(&raw);
        }
        FlightWindow {
            keep: keep.as_nanos() as u64,
            lasting,
            census,
            lasting_waits: LastingWaits::new(is_of_machine),
            lasting_names: LastingNames::default(),
            slabs: VecDeque::new(),
            bytes: 0,
            max_bytes,
            complete_until: 0,
            judged_to: None,
            wanted: None,
            shortened_to: None,
        }
    }

    /// Drops the oldest slab, keeping what it says of processes in the census. Returns the time at which it ended.
    fn drop_oldest(&mut self) -> u64 {
        let Some((complete_until, slab)) = self.slabs.pop_front() else { return self.complete_until };
        for raw in record::all_in(&slab) {
            self.census.apply(&raw);
            self.lasting_waits.apply(&raw);
            self.lasting_names.apply(&raw);
        }
        self.lasting_waits.until = complete_until;
        self.bytes -= slab.len();
        complete_until
    }

    /// Drops the slabs before the window, and more if memory is short. The window ends at `end`, unless there is a
    /// stall.
    fn drop_unwanted(&mut self, end: u64) {
        let start = self.wanted.map_or(end.saturating_sub(self.keep), |[from, _]| from);
        while self.slabs.front().is_some_and(|&(complete_until, _)| complete_until < start) {
            self.drop_oldest();
        }
        while self.bytes > self.max_bytes {
            let length = end.saturating_sub(self.drop_oldest());
            self.shortened_to = Some(self.shortened_to.map_or(length, |shortest| shortest.min(length)));
        }
    }

    /// Adds a slab. Returns whether there is a stall, and all that is to be saved around it has arrived.
    pub fn add(&mut self, complete_until: u64, records: &[u8]) -> bool {
        if !records.is_empty() {
            self.slabs.push_back((complete_until, records.into()));
            self.bytes += records.len();
        }
        self.complete_until = complete_until;
        self.drop_unwanted(self.judged_to.unwrap_or(complete_until));
        self.wanted.is_some_and(|[_, to]| complete_until >= to)
    }

    /// Chooses the time to save: a window that ends a little after `stall`, lengthened if it would not start before it.
    fn want_around(&mut self, stall: Span) {
        let aftermath = self.keep / AFTERMATH_DIVISOR;
        let to = stall.to.nanos() + aftermath;
        let from = to.saturating_sub(self.keep).min(stall.from.nanos().saturating_sub(aftermath));
        self.wanted = Some([from, to]);
    }

    pub fn has_stall(&self) -> bool {
        self.wanted.is_some()
    }

    /// The window's records: first one part with all that was there before it, then the slabs.
    fn parts(&self) -> Vec<Arc<[u8]>> {
        let names = self.lasting_names.records(self.lasting_waits.until);
        let listed =
            [&self.lasting[..], &self.census.records(), &names, &self.lasting_waits.records()].concat();
        [listed.into()].into_iter().chain(self.slabs.iter().map(|(_, slab)| Arc::clone(slab))).collect()
    }

    /// Writes the window. Returns whether the disk had room for all of it. If not, its oldest part is left out.
    pub fn save(&mut self, writer: RecordWriter, reserve: Reserve) -> io::Result<bool> {
        self.drop_unwanted(self.complete_until);
        let listed_bytes = self.parts()[0].len() as u64;
        let room = writer.room(reserve).saturating_sub(listed_bytes);
        let has_room = self.bytes as u64 <= room;
        while self.bytes as u64 > room {
            self.drop_oldest();
        }
        write(self.parts(), writer)?;
        Ok(has_room)
    }
}

fn write(parts: Vec<Arc<[u8]>>, mut writer: RecordWriter) -> io::Result<()> {
    for part in parts {
        writer.add(&part)?;
    }
    writer.finish()
}

/// A window's records as a perf.data in memory.
pub struct WindowCopy {
    file: File,
    /// No record up to this time was still to come.
    complete_until: u64,
}

impl WindowCopy {
    /// The window is locked only to note which slabs it has, so recording never waits for the copying.
    pub(super) fn of(window: &Mutex<FlightWindow>, surround: &FileMetadata) -> io::Result<WindowCopy> {
        let (parts, complete_until) = {
            let window = window.lock();
            (window.parts(), window.complete_until)
        };
        let file = File::from(rustix::fs::memfd_create("runlane", MemfdFlags::CLOEXEC)?);
        write(parts, RecordWriter::after_head(&file, surround))?;
        Ok(WindowCopy { file, complete_until })
    }

    /// The path is valid until the copy is dropped. A file that was opened by it stays valid after that.
    pub fn path(&self) -> PathBuf {
        format!("/proc/self/fd/{}", self.file.as_raw_fd()).into()
    }
}

/// Runs the judge on a copy of the window.
pub fn judge_once(
    window: &Mutex<FlightWindow>,
    surround: &FileMetadata,
    judge: &mut Judge,
) -> io::Result<()> {
    let copy = WindowCopy::of(window, surround)?;
    let stall = judge(&copy.path());
    let mut window = window.lock();
    window.judged_to = window.judged_to.max(Some(copy.complete_until));
    if let Some(stall) = stall {
        window.want_around(stall);
    }
    Ok(())
}

/// Runs the judge now and then, until it finds a stall or the recording ends.
pub fn keep_judging(
    window: &Mutex<FlightWindow>,
    surround: &FileMetadata,
    judge: &mut Judge,
    shared: &SharedState,
) -> io::Result<()> {
    let longest_rest = Duration::from_nanos(window.lock().keep) / MIN_JUDGEMENTS_PER_WINDOW;
    let mut rest = MIN_REST;
    while !window.lock().has_stall() {
        let has_recording_ended = shared.is_drained.wait(rest.min(longest_rest));
        if has_recording_ended {
            break;
        }
        let started = Instant::now();
        judge_once(window, surround, judge)?;
        rest = (started.elapsed() * REST_FACTOR).max(MIN_REST);
    }
    Ok(())
}
