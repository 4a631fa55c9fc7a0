//! A flight recorder: the last seconds of records, in fixed memory, and a judge who looks at them now and then.

use std::collections::VecDeque;
use std::fs::File;
use std::io;
use std::os::fd::AsRawFd;
use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use runlane_trace::event::Span;
use runlane_trace::format::perf::record;
use runlane_trace::format::perf::write::Surround;
use rustix::fs::MemfdFlags;

use super::census::Census;
use super::file::Writer;
use super::reserve::Reserve;
use super::{Shared, machine};

/// A busy machine's window is shorter rather than larger.
const MAX_BYTES: usize = 256 << 20;
/// A judge takes a copy of the window, and about as much again for what it makes of that.
const MAX_JUDGED_BYTES: usize = MAX_BYTES / 4;
/// The judge looks at least this many times in a window.
const LOOKS_IN_A_WINDOW: u32 = 3;
/// It rests this many times as long as a look took, if it may.
const REST_FACTOR: u32 = 300;
const MIN_REST: Duration = Duration::from_millis(250);
/// Of the window, this part comes after the stall.
const AFTERMATH_DIVISOR: u64 = 4;

/// Given a perf.data, it returns any stall in it.
pub type Judge = Box<dyn FnMut(&Path) -> Option<Span> + Send>;

pub struct Flight {
    pub keep: Duration,
    pub judge: Option<Judge>,
}

pub struct Window {
    keep: u64,
    /// What holds for any part of the recording.
    lasting: Vec<u8>,
    /// As it was before the first slab.
    census: Census,
    /// Each with the time that it reaches to.
    slabs: VecDeque<(u64, Arc<[u8]>)>,
    bytes: usize,
    max_bytes: usize,
    /// No record up to this time is still to come.
    reach: u64,
    /// How far the window reached when the judge last looked. A whole window before that is kept for the next look,
    /// so that the start of a stall is still there however late the look comes.
    judged_to: Option<u64>,
    /// Once there is a stall: what is to be saved.
    wanted: Option<[u64; 2]>,
    /// If records that were still wanted have been dropped for room: the longest stall that is sure to have shown.
    pub shortened_to: Option<u64>,
}

impl Window {
    pub fn new(flight: &Flight, lasting: Vec<u8>, listing: &[u8]) -> Window {
        let mut census = Census::default();
        record::all_in(listing).for_each(|raw| _ = census.apply(&raw));
        Window {
            keep: flight.keep.as_nanos() as u64,
            lasting,
            census,
            slabs: VecDeque::new(),
            bytes: 0,
            max_bytes: if flight.judge.is_some() { MAX_JUDGED_BYTES } else { MAX_BYTES },
            reach: 0,
            judged_to: flight.judge.as_ref().map(|_| machine::now()),
            wanted: None,
            shortened_to: None,
        }
    }

    /// Returns the time that the dropped slab reached to.
    fn drop_oldest(&mut self) -> u64 {
        let Some((reach, slab)) = self.slabs.pop_front() else { return self.reach };
        record::all_in(&slab).for_each(|raw| _ = self.census.apply(&raw));
        self.bytes -= slab.len();
        reach
    }

    /// `end` is where the window ends, unless there is a stall.
    fn drop_unwanted(&mut self, end: u64) {
        let start = self.wanted.map_or(end.saturating_sub(self.keep), |[from, _]| from);
        while self.slabs.front().is_some_and(|&(reach, _)| reach < start) {
            self.drop_oldest();
        }
        while self.bytes > self.max_bytes {
            let length = end.saturating_sub(self.drop_oldest());
            self.shortened_to = Some(self.shortened_to.map_or(length, |shortest| shortest.min(length)));
        }
    }

    /// Returns whether all that is wanted is there.
    pub fn add(&mut self, reach: u64, records: &[u8]) -> bool {
        if !records.is_empty() {
            self.slabs.push_back((reach, records.into()));
            self.bytes += records.len();
        }
        self.reach = reach;
        self.drop_unwanted(self.judged_to.unwrap_or(reach));
        self.wanted.is_some_and(|[_, to]| reach >= to)
    }

    fn want_around(&mut self, stall: Span) {
        let aftermath = self.keep / AFTERMATH_DIVISOR;
        let to = stall.to.nanos() + aftermath;
        self.wanted =
            Some([to.saturating_sub(self.keep).min(stall.from.nanos().saturating_sub(aftermath)), to]);
    }

    pub fn has_stall(&self) -> bool {
        self.wanted.is_some()
    }

    /// The judge needs no code.
    fn parts(&self, with_maps: bool) -> Vec<Arc<[u8]>> {
        let listed = [&self.lasting[..], &self.census.records(with_maps)].concat();
        [listed.into()].into_iter().chain(self.slabs.iter().map(|(_, slab)| Arc::clone(slab))).collect()
    }

    /// Returns whether there was room for all of it. If not, its oldest part is left out.
    pub fn save(&mut self, writer: Writer, reserve: Reserve) -> io::Result<bool> {
        self.drop_unwanted(self.reach);
        let listed_bytes = self.parts(true)[0].len() as u64;
        let room = writer.room(reserve).saturating_sub(listed_bytes);
        let has_room = self.bytes as u64 <= room;
        while self.bytes as u64 > room {
            self.drop_oldest();
        }
        write(self.parts(true), writer)?;
        Ok(has_room)
    }
}

fn write(parts: Vec<Arc<[u8]>>, mut writer: Writer) -> io::Result<()> {
    parts.into_iter().try_for_each(|part| writer.add(&part))?;
    writer.finish()
}

/// The window is locked only while it is noted which slabs it has, so recording never waits for the judge.
pub fn look(window: &Mutex<Window>, surround: &Surround, judge: &mut Judge) -> io::Result<()> {
    let (parts, reach) = {
        let window = window.lock();
        (window.parts(false), window.reach)
    };
    let file = File::from(rustix::fs::memfd_create("runlane", MemfdFlags::CLOEXEC)?);
    write(parts, Writer::after_head(&file, surround))?;
    let stall = judge(Path::new(&format!("/proc/self/fd/{}", file.as_raw_fd())));
    let mut window = window.lock();
    window.judged_to = window.judged_to.max(Some(reach));
    if let Some(stall) = stall {
        window.want_around(stall);
    }
    Ok(())
}

/// Until there is a stall, or the recording ends.
pub fn keep_looking(
    window: &Mutex<Window>,
    surround: &Surround,
    judge: &mut Judge,
    shared: &Shared,
) -> io::Result<()> {
    let longest_rest = Duration::from_nanos(window.lock().keep) / LOOKS_IN_A_WINDOW;
    let mut rest = MIN_REST;
    while !window.lock().has_stall() && !shared.sleep_until_drained(rest.min(longest_rest)) {
        let started = Instant::now();
        look(window, surround, judge)?;
        rest = (started.elapsed() * REST_FACTOR).max(MIN_REST);
    }
    Ok(())
}
