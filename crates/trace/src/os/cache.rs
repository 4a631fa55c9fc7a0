//! The user's cache of results that took long to get from large traces.
//!
//! A trace has one *entry*, which is valid for one state of its file and one build of runlane. An entry has named
//! *sections*. Each is a file `KEY.SECTION` that ends in a checksum, so sections can be added later and read alone.
//! When the cache is full, whole entries are removed, the least recently used first.
//!
//! Nothing depends on the cache, so any failure only means that a section is missing.

use std::collections::BTreeMap;
use std::env;
use std::fs::{self, File, Metadata};
use std::io::{self, BufWriter, Write};
use std::ops::Range;
use std::path::PathBuf;
use std::sync::OnceLock;
use std::time::{Duration, SystemTime};

use crc32fast::Hasher;
use serde::Serialize;
use serde::de::DeserializeOwned;
use tempfile::NamedTempFile;
use twox_hash::XxHash3_128;

use super::signals;
use super::source::Source;
use crate::base::monitor::Monitor;
use crate::base::{limits, parallel, secrets};

/// The start of the file name of a *draft*, a section that is still being written.
const DRAFT_PREFIX: &str = "unfinished-";
/// A draft that has not grown for this long was left by a killed process.
const ABANDONED_AFTER: Duration = Duration::from_secs(120);
/// Small enough to stay in a core's cache between the read and the checksum.
const BUFFER_BYTES: usize = 256 << 10;
const CHECKSUM_BYTES: u64 = 4;

static CACHE: OnceLock<Cache> = OnceLock::new();

/// A hash of a file's length, times and inode. Any write to the file changes it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct FileStamp(pub u128);

impl FileStamp {
    pub fn of(metadata: &Metadata) -> FileStamp {
        let facts = (metadata.len(), metadata.modified().ok());
        // A program can set the modification time back, but not the change time.
        #[cfg(unix)]
        let facts = {
            use std::os::unix::fs::MetadataExt;
            (facts, metadata.dev(), metadata.ino(), metadata.ctime(), metadata.ctime_nsec())
        };
        FileStamp(XxHash3_128::oneshot(format!("{facts:?}").as_bytes()))
    }
}

/// The folder that an environment variable names, if its path is absolute.
pub fn folder_in(variable: &str) -> Option<PathBuf> {
    env::var_os(variable).map(PathBuf::from).filter(|folder| folder.is_absolute())
}

/// The folder in which the user's programs keep their caches.
pub fn users_folder() -> Option<PathBuf> {
    folder_in("XDG_CACHE_HOME")
        .or(folder_in("LOCALAPPDATA"))
        .or(env::home_dir().map(|home| home.join(".cache")))
}

pub struct Cache {
    folder: PathBuf,
    max_bytes: u64,
    /// Identifies this executable. Sections are not a stored format, so no other build may read them.
    build: FileStamp,
}

/// The files of one entry, or one draft.
#[derive(Default)]
struct DiskUsage {
    paths: Vec<PathBuf>,
    bytes: u64,
    last_used: Option<SystemTime>,
}

impl Cache {
    /// Turns the cache on. Only the program calls this, so a user of the library leaves nothing on disk.
    pub fn enable(max_bytes: u64) {
        let Some(folder) = users_folder() else { return };
        let Ok(program) = env::current_exe().and_then(fs::metadata) else { return };
        // Runs that keep credentials count as another build, since an entry that holds credentials must not answer a
        // run that masks them.
        let build = FileStamp(FileStamp::of(&program).0 ^ u128::from(secrets::are_kept()));
        CACHE.get_or_init(|| Cache { folder: folder.join("runlane").join("timelines"), max_bytes, build });
    }

    /// Groups the cache's files by the part of their name before the dot.
    fn usage(&self) -> BTreeMap<String, DiskUsage> {
        let mut by_key: BTreeMap<String, DiskUsage> = BTreeMap::new();
        for file in fs::read_dir(&self.folder).into_iter().flatten().flatten() {
            let Ok(metadata) = file.metadata() else { continue };
            let path = file.path();
            let key = path.file_stem().unwrap_or_default().to_string_lossy().into_owned();
            let usage = by_key.entry(key).or_default();
            usage.paths.push(path);
            usage.bytes += metadata.len();
            usage.last_used = usage.last_used.max(metadata.modified().ok());
        }
        by_key
    }
}

impl DiskUsage {
    fn is_older_than(&self, age: Duration) -> bool {
        self.last_used.and_then(|time| time.elapsed().ok()).is_some_and(|elapsed| elapsed > age)
    }

    fn remove(&self) {
        for path in &self.paths {
            // Another runlane may have removed it first.
            let _ = fs::remove_file(path);
        }
    }
}

/// The cache's entry for one state of one trace file. It need not exist yet.
#[derive(Clone, Copy)]
pub struct CacheEntry {
    cache: &'static Cache,
    pub stamp: FileStamp,
}

impl CacheEntry {
    /// Returns `None` if the cache is not enabled.
    pub fn of(stamp: FileStamp) -> Option<CacheEntry> {
        Some(CacheEntry { cache: CACHE.get()?, stamp })
    }

    /// The stem of the entry's file names, which depends on both the trace and the build.
    fn key(&self) -> String {
        // The rotation keeps two equal stamps from cancelling out.
        format!("{:032x}", self.stamp.0 ^ self.cache.build.0.rotate_left(1))
    }

    fn path_of(&self, section: &str) -> PathBuf {
        self.cache.folder.join(self.key()).with_extension(section)
    }

    /// Whether there is a section of this name, which may yet fail its check.
    pub fn has(&self, section: &str) -> bool {
        self.path_of(section).exists()
    }

    /// Whether the whole cache is large enough for an entry of this size.
    pub fn can_hold(&self, bytes: u64) -> bool {
        bytes.saturating_add(CHECKSUM_BYTES) <= self.cache.max_bytes
    }

    /// Opens a section after checking all of it against its checksum.
    pub fn open(&self, section: &str, monitor: &Monitor) -> io::Result<CheckedSection> {
        let path = self.path_of(section);
        let whole = Source::new(File::open(&path)?)?;
        let content = whole.up_to(whole.len().saturating_sub(CHECKSUM_BYTES));
        let checksum = checksum_of(&content, monitor)?;
        if whole.bytes(content.len(), CHECKSUM_BYTES)? != checksum.to_le_bytes() {
            return Err(io::ErrorKind::InvalidData.into());
        }
        // The modification time records when an entry was last used.
        let _ = File::options().append(true).open(path).and_then(|file| file.set_modified(SystemTime::now()));
        Ok(CheckedSection { content, checksum })
    }

    /// Stores a value as a section, replacing any section of that name.
    pub fn write(&self, section: &str, value: &impl Serialize) -> io::Result<()> {
        let size = postcard::serialize_with_flavor(value, postcard::ser_flavors::Size::default())
            .map_err(io::Error::other)?;
        let mut draft = self.draft()?;
        draft.make_room(size as u64)?;
        postcard::to_io(value, BufWriter::with_capacity(BUFFER_BYTES, &mut draft))
            .map_err(io::Error::other)?
            .into_inner()
            .map_err(io::IntoInnerError::into_error)?;
        draft.finish(section).map(drop)
    }

    /// Starts a section that is written piece by piece.
    pub fn draft(&self) -> io::Result<Draft> {
        let mut folder = fs::DirBuilder::new();
        #[cfg(unix)]
        std::os::unix::fs::DirBuilderExt::mode(&mut folder, 0o700);
        folder.recursive(true).create(&self.cache.folder)?;
        signals::survive_size_limit();
        let file = tempfile::Builder::new().prefix(DRAFT_PREFIX).tempfile_in(&self.cache.folder)?;
        Ok(Draft { entry: *self, file, checksum: Hasher::new(), written: 0 })
    }

    /// Removes all of the entry's sections.
    pub fn clear(&self) {
        if let Some(usage) = self.cache.usage().get(&self.key()) {
            usage.remove();
        }
    }

    /// Renames the entry for the file's new `stamp`, which has changed only because marks (users' comments) were saved.
    pub fn move_to(&self, stamp: FileStamp) {
        let moved = CacheEntry { stamp, ..*self };
        for path in self.cache.usage().remove(&self.key()).unwrap_or_default().paths {
            let section = path.extension().unwrap_or_default().to_string_lossy();
            let _ = fs::rename(&path, moved.path_of(&section));
        }
    }
}

/// A section whose checksum was right.
pub struct CheckedSection {
    pub content: Source,
    pub checksum: u32,
}

impl CheckedSection {
    /// Reads what [`CacheEntry::write`] stored.
    pub fn decode<Value: DeserializeOwned>(&self) -> Option<Value> {
        postcard::from_bytes(&self.content.bytes(0, self.content.len()).ok()?).ok()
    }

    /// Slower than [`Self::decode`], but never has the whole section in memory. For values that can spill to disk.
    pub fn decode_in_pieces<Value: DeserializeOwned>(&self) -> Option<Value> {
        let mut text_buffer = vec![0; limits::RECORD_BYTES as usize];
        let (value, _) = postcard::from_io((self.content.reader(0), &mut text_buffer)).ok()?;
        Some(value)
    }
}

/// The CRC-32 of `content`, computed on all cores.
fn checksum_of(content: &Source, monitor: &Monitor) -> io::Result<u32> {
    const JOB_BYTES: u64 = 8 << 20;
    let job = |start: u64| start..content.len().min(start + JOB_BYTES);
    let jobs: Vec<Range<u64>> = (0..content.len()).step_by(JOB_BYTES as usize).map(job).collect();
    let sum_job = |job: &Range<u64>, buffer: &mut Vec<u8>| {
        let mut sum = Hasher::new();
        for start in job.clone().step_by(BUFFER_BYTES) {
            sum.update(content.read(start..start + BUFFER_BYTES as u64, buffer)?);
        }
        monitor.advance_to(job.end).map_err(io::Error::other)?;
        io::Result::Ok(sum)
    };
    monitor.begin("checking the cache", content.len());
    parallel::in_order(&jobs, sum_job, |sums| {
        let mut total = Hasher::new();
        for sum in sums {
            total.combine(&sum?);
        }
        Ok(total.finalize())
    })
}

/// A section that is being written. Dropping it removes its file.
pub struct Draft {
    entry: CacheEntry,
    file: NamedTempFile,
    checksum: Hasher,
    written: u64,
}

impl Draft {
    /// How many bytes have been written so far.
    pub fn written(&self) -> u64 {
        self.written
    }

    /// Removes older entries until `bytes` more can be written. Fails if this entry alone would overfill the cache.
    pub fn make_room(&self, bytes: u64) -> io::Result<()> {
        let mut others = self.entry.cache.usage();
        let finished_bytes = others.remove(&self.entry.key()).map_or(0, |usage| usage.bytes);
        let mut kept_bytes = finished_bytes + self.written + bytes;
        if !self.entry.can_hold(kept_bytes) {
            return Err(io::ErrorKind::FileTooLarge.into());
        }
        // This draft is already counted.
        others.retain(|_, usage| usage.paths != [self.file.path()]);
        let mut latest_first: Vec<(String, DiskUsage)> = others.into_iter().collect();
        latest_first.sort_by_key(|(_, usage)| std::cmp::Reverse(usage.last_used));
        for (key, usage) in latest_first {
            let is_abandoned = key.starts_with(DRAFT_PREFIX) && usage.is_older_than(ABANDONED_AFTER);
            if !is_abandoned && self.entry.can_hold(kept_bytes + usage.bytes) {
                kept_bytes += usage.bytes;
            } else {
                usage.remove();
            }
        }
        Ok(())
    }

    /// Like [`Self::make_room`], but makes extra room if the cache is large enough, and returns how many bytes extra.
    /// Making room lists the whole folder, so a writer of many small pieces should not do it for each.
    pub fn make_spare_room(&self, bytes: u64) -> io::Result<u64> {
        const SPARE_BYTES: u64 = 4 << 20;
        let spare = if self.entry.can_hold(self.written + bytes + SPARE_BYTES) { SPARE_BYTES } else { 0 };
        self.make_room(bytes + spare)?;
        Ok(spare)
    }

    /// Adds the draft to its entry, and returns its checksum.
    pub fn finish(mut self, section: &str) -> io::Result<u32> {
        let checksum = self.checksum.finalize();
        self.file.write_all(&checksum.to_le_bytes())?;
        // Unlike `NamedTempFile::persist`, this replaces a file that is open on Windows.
        fs::rename(self.file.path(), self.entry.path_of(section))?;
        Ok(checksum)
    }
}

impl Write for Draft {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let count = self.file.write(bytes)?;
        self.checksum.update(&bytes[..count]);
        self.written += count as u64;
        Ok(count)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
