//! The user's cache of what large files took long to give. An entry is for one state of one file, and one build of ours.
//!
//! Nothing depends on it, so any failure only means that an entry is missing.

use std::env;
use std::fs::{self, File, Metadata};
use std::io::{self, Write};
use std::ops::Range;
use std::path::PathBuf;
use std::sync::OnceLock;
use std::time::{Duration, SystemTime};

use crc32fast::Hasher;
use tempfile::NamedTempFile;
use twox_hash::XxHash3_128;

use super::signals;
use super::source::Source;
use crate::base::bytes::u64_at;
use crate::base::monitor::Monitor;
use crate::base::{parallel, secrets};

const UNFINISHED: &str = "unfinished-";
/// An unfinished entry that has not grown for so long was left by a kill.
const ABANDONED_AFTER: Duration = Duration::from_secs(120);
/// Small enough to stay in a core's cache between the read and the sum.
const SUMMED_AT_ONCE: usize = 256 << 10;
const SUM_BYTES: u64 = 4;
pub const LENGTH_BYTES: u64 = 8;

/// Outlines and their digests get this part of the room.
const OUTLINES_DIVISOR: u64 = 32;

/// By [`Shelf`].
static SHELVES: OnceLock<[Cache; 2]> = OnceLock::new();

/// Each is a folder.
#[derive(Clone, Copy)]
pub enum Shelf {
    /// With the details that were read after them.
    Timelines,
    Outlines,
}

/// A file can have several entries on one shelf.
#[derive(Clone, Copy)]
pub struct Key<'a> {
    pub stamp: Stamp,
    /// It ends the entry's name. The main entry has none.
    pub part: &'a str,
}

impl From<Stamp> for Key<'_> {
    fn from(stamp: Stamp) -> Self {
        Key { stamp, part: "" }
    }
}

/// What a file system says of a file, which any write to it changes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Stamp(pub u128);

impl Stamp {
    pub fn of(about: &Metadata) -> Stamp {
        let facts = (about.len(), about.modified().ok());
        // A program can set the time of modification back, but not this one.
        #[cfg(unix)]
        let facts = {
            use std::os::unix::fs::MetadataExt;
            (facts, about.dev(), about.ino(), about.ctime(), about.ctime_nsec())
        };
        Stamp(XxHash3_128::oneshot(format!("{facts:?}").as_bytes()))
    }
}

pub fn folder_in(variable: &str) -> Option<PathBuf> {
    env::var_os(variable).map(PathBuf::from).filter(|folder| folder.is_absolute())
}

/// Where all of this user's programs keep theirs.
pub fn users_folder() -> Option<PathBuf> {
    folder_in("XDG_CACHE_HOME")
        .or(folder_in("LOCALAPPDATA"))
        .or(env::home_dir().map(|home| home.join(".cache")))
}

pub struct Cache {
    folder: PathBuf,
    max_bytes: u64,
    build: Stamp,
}

impl Cache {
    /// Only the program does this, so a caller of the library leaves nothing behind.
    pub fn enable(max_bytes: u64) {
        let program = env::current_exe().and_then(fs::metadata).ok().map(|about| Stamp::of(&about));
        // An entry that holds credentials must not answer a run that masks them.
        let build = program.map(|Stamp(stamp)| Stamp(stamp ^ u128::from(secrets::are_kept())));
        if let Some((folder, build)) = users_folder().zip(build) {
            let shelf = |name: &str, max_bytes: u64| Cache {
                folder: folder.join("runlane").join(name),
                max_bytes,
                build,
            };
            let for_outlines = max_bytes / OUTLINES_DIVISOR;
            SHELVES.get_or_init(|| {
                [shelf("timelines", max_bytes - for_outlines), shelf("outlines", for_outlines)]
            });
        }
    }

    pub fn enabled(shelf: Shelf) -> Option<&'static Cache> {
        SHELVES.get().map(|shelves| &shelves[shelf as usize])
    }

    fn name_of(&self, stamp: Stamp) -> String {
        format!("{:032x}", stamp.0 ^ self.build.0.rotate_left(1))
    }

    fn path_of(&self, key: Key) -> PathBuf {
        self.folder.join(self.name_of(key.stamp) + key.part)
    }

    /// What was stored, once all of it has been checked.
    pub fn fetch(&self, key: Key, monitor: &Monitor) -> io::Result<Source> {
        let whole = Source::new(File::open(self.path_of(key))?)?;
        let content = whole.up_to(whole.len().saturating_sub(SUM_BYTES));
        if whole.bytes(content.len(), SUM_BYTES)? != sum_of(&content, monitor)?.to_le_bytes() {
            return Err(io::ErrorKind::InvalidData.into());
        }
        // Those that were used longest ago go first.
        let _ = File::options()
            .append(true)
            .open(self.path_of(key))
            .and_then(|file| file.set_modified(SystemTime::now()));
        Ok(content)
    }

    pub fn can_hold(&self, bytes: u64) -> bool {
        bytes.saturating_add(SUM_BYTES) <= self.max_bytes
    }

    pub fn draft(&self) -> io::Result<Draft<'_>> {
        let mut folder = fs::DirBuilder::new();
        #[cfg(unix)]
        std::os::unix::fs::DirBuilderExt::mode(&mut folder, 0o700);
        folder.recursive(true).create(&self.folder)?;
        signals::survive_size_limit();
        let file = tempfile::Builder::new().prefix(UNFINISHED).tempfile_in(&self.folder)?;
        Ok(Draft { cache: self, file, sum: Hasher::new(), written: 0 })
    }

    /// The file has changed in no way but for its marks.
    pub fn follow(before: Stamp, after: Stamp) {
        for shelf in SHELVES.get().into_iter().flatten() {
            let old_name = shelf.name_of(before);
            for entry in fs::read_dir(&shelf.folder).into_iter().flatten().flatten() {
                if let Some(part) = entry.file_name().to_string_lossy().strip_prefix(&old_name) {
                    let _ = fs::rename(entry.path(), shelf.path_of(Key { stamp: after, part }));
                }
            }
        }
    }

    fn trim_to(&self, max_bytes: u64) -> io::Result<()> {
        let described = |entry: fs::DirEntry| {
            let about = entry.metadata().ok()?;
            Some((about.modified().ok()?.elapsed().unwrap_or_default(), about.len(), entry))
        };
        let mut entries: Vec<_> = fs::read_dir(&self.folder)?.flatten().filter_map(described).collect();
        entries.sort_by_key(|&(age, ..)| age);
        let mut kept = 0;
        for (age, bytes, entry) in entries {
            let is_abandoned =
                age > ABANDONED_AFTER && entry.file_name().to_string_lossy().starts_with(UNFINISHED);
            if kept + bytes <= max_bytes && !is_abandoned {
                kept += bytes;
            } else {
                // Another runlane may have been quicker.
                let _ = fs::remove_file(entry.path());
            }
        }
        Ok(())
    }
}

/// The bulk of an entry, and the bytes of the description after it. The bulk's length comes last.
pub fn split(entry: &Source) -> Option<(Source, Vec<u8>)> {
    let description_end = entry.len().checked_sub(LENGTH_BYTES)?;
    let bulk_bytes = u64_at(&entry.bytes(description_end, LENGTH_BYTES).ok()?, 0)?;
    Some((entry.up_to(bulk_bytes), entry.bytes(bulk_bytes, description_end.checked_sub(bulk_bytes)?).ok()?))
}

fn sum_of(content: &Source, monitor: &Monitor) -> io::Result<u32> {
    const JOB_BYTES: u64 = 8 << 20;
    let job = |start: u64| start..content.len().min(start + JOB_BYTES);
    let jobs: Vec<Range<u64>> = (0..content.len()).step_by(JOB_BYTES as usize).map(job).collect();
    let sum_job = |job: &Range<u64>, buffer: &mut Vec<u8>| {
        let mut sum = Hasher::new();
        for start in job.clone().step_by(SUMMED_AT_ONCE) {
            sum.update(content.read(start..start + SUMMED_AT_ONCE as u64, buffer)?);
        }
        monitor.reach(job.end).map_err(io::Error::other)?;
        io::Result::Ok(sum)
    };
    monitor.begin("checking the cache", content.len());
    parallel::in_order(&jobs, sum_job, |sums| {
        let mut all = Hasher::new();
        for sum in sums {
            all.combine(&sum?);
        }
        Ok(all.finalize())
    })
}

/// An entry that is being written. If it is dropped, nothing is left of it.
pub struct Draft<'a> {
    cache: &'a Cache,
    file: NamedTempFile,
    sum: Hasher,
    written: u64,
}

impl Draft<'_> {
    pub fn written(&self) -> u64 {
        self.written
    }

    /// For so many more bytes, at the cost of older entries.
    pub fn make_room(&self, bytes: u64) -> io::Result<()> {
        if !self.cache.can_hold(self.written + bytes) {
            return Err(io::ErrorKind::FileTooLarge.into());
        }
        self.cache.trim_to(self.cache.max_bytes - bytes - SUM_BYTES)
    }

    /// The same, and if the cache can hold them for some bytes more, whose number it returns. Making room lists the folder.
    pub fn make_room_ahead(&self, bytes: u64) -> io::Result<u64> {
        const AHEAD: u64 = 4 << 20;
        let ahead = if self.cache.can_hold(self.written + bytes + AHEAD) { AHEAD } else { 0 };
        self.make_room(bytes + ahead).map(|()| ahead)
    }

    pub fn finish(mut self, key: Key) -> io::Result<()> {
        self.file.write_all(&self.sum.finalize().to_le_bytes())?;
        // Unlike the crate's own, this rename replaces a file that is open on Windows.
        fs::rename(self.file.path(), self.cache.path_of(key))
    }
}

impl Write for Draft<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let count = self.file.write(bytes)?;
        self.sum.update(&bytes[..count]);
        self.written += count as u64;
        Ok(count)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
