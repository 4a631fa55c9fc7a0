//! An open trace's metadata, index and reader.
//!
//! Metadata and a timeline are enough for most answers. So when the metadata comes from the cache, the file is
//! indexed only if a pass over its events is needed after all, and then from the cache's *saved index*: the results of
//! the reader's scans through the whole file.
//!
//! The *index* lists the file's *chunks*, the pieces that decode on their own. A *load* is the pass that builds the
//! timeline. A file's *stamp* is a hash of its length, times and inode, which any write changes. An *unwrapped* trace
//! has been taken out of any compression or archive, and indexed.

use std::io;
use std::sync::OnceLock;
use std::time::Duration;

use parking_lot::Mutex;
use serde::{Deserialize, Serialize};

use crate::base::error::Fallible;
use crate::base::monitor::Monitor;
use crate::event::Kinds;
use crate::format::reader::{Format, Reader};
use crate::format::saved_index::{SavedIndex, SavedScans};
use crate::format::{self, OpenedTrace};
use crate::os::cache::{CacheEntry, FileStamp};
use crate::os::source::Source;
use crate::stored::block::Stored;

/// How often a thread that waits for another to build the index checks whether it was cancelled.
const CANCEL_CHECK_INTERVAL: Duration = Duration::from_millis(20);
const METADATA_SECTION: &str = "metadata";
const INDEX_SECTION: &str = "index";

/// The facts about a trace that opening it finds, apart from where its events lie.
#[derive(Clone, Serialize, Deserialize)]
pub struct Metadata {
    format_id: String,
    /// Whether the trace is compressed or in an archive.
    pub is_wrapped: bool,
    /// Whether the trace is a web page, such as systrace writes.
    pub is_html: bool,
    pub stored: Stored,
    /// What the user should know, though nothing is wrong with the file.
    pub notes: Vec<String>,
    /// For a trace without switches: what it holds instead, and what to record.
    pub advice: Option<String>,
    /// Unix time minus trace time, in nanoseconds.
    pub wall_offset: Option<i64>,
    /// The name of the machine that was recorded.
    pub host: Option<String>,
    /// How many events were lost at a time that the trace does not give.
    pub unplaced_loss: u64,
    pub has_modules: bool,
    /// Whether the trace has activity (slices, counters, interrupts or disk requests) outside the chunks that the index
    /// lists.
    pub has_unindexed_activity: bool,
    has_stacks: bool,
    has_switch_stacks: bool,
}

impl Metadata {
    /// Collects the metadata of an indexed file, moving `stored` out of its index.
    fn of(unwrapped: &mut OpenedTrace) -> Metadata {
        let index = &mut unwrapped.opened.index;
        let reader = &unwrapped.opened.reader;
        Metadata {
            format_id: unwrapped.format.id.to_owned(),
            is_wrapped: !unwrapped.layers.is_empty(),
            stored: std::mem::take(&mut index.stored),
            is_html: index.is_html,
            notes: index.notes.clone(),
            advice: index.advice.clone(),
            wall_offset: index.wall_offset,
            host: index.host.clone(),
            unplaced_loss: index.unplaced_loss,
            has_modules: index.chunks.iter().any(|chunk| chunk.kinds.intersects(Kinds::MODULES)),
            has_unindexed_activity: reader.has_unindexed_activity(),
            has_stacks: reader.has_stacks(),
            has_switch_stacks: reader.has_switch_stacks(),
        }
    }

    /// Whether a save of marks changes only the end of the file.
    pub fn takes_marks_in_place(&self) -> bool {
        self.stored.replaceable_trailer().is_some() && !self.is_wrapped
    }

    /// Reads the marks again after saves in place. Returns `None` if a save may have moved the file's events.
    fn with_marks_of(self, file: &Source) -> Option<Metadata> {
        if !self.takes_marks_in_place() {
            return None;
        }
        let format = format::by_id(&self.format_id)?;
        let stored = (format.read_trailer)(file).ok()?;
        if stored.identity != self.stored.identity {
            return None;
        }
        Some(Metadata { stored, ..self })
    }
}

/// The metadata as the cache holds it.
#[derive(Serialize, Deserialize)]
struct MetadataSection {
    /// The file's stamp when the section was written. It differs from the entry's once marks have been saved.
    stamp: u128,
    metadata: Metadata,
}

/// Where the metadata came from.
enum MetadataOrigin {
    /// The file was indexed. The results of its scans wait here until they go into the cache.
    File(Mutex<SavedScans>),
    Cache(CacheEntry),
}

struct Indexed {
    unwrapped: OpenedTrace,
    /// A hash of bytes that saving marks never changes, to notice that the file was overwritten.
    fingerprint: u64,
}

/// An open file's metadata, and its index once that has been made.
pub struct TraceContent {
    pub format: &'static Format,
    pub metadata: Metadata,
    origin: MetadataOrigin,
    /// The file as it lies on disk, which may be compressed or an archive.
    pub file: Source,
    indexed: OnceLock<Indexed>,
    /// Held while the index is made, so that only one thread does it.
    indexing: Mutex<()>,
}

/// A fingerprint of the bytes that a save in place does not change.
fn lasting_fingerprint(unwrapped: &OpenedTrace, stored: &Stored) -> io::Result<u64> {
    match stored.trailer {
        Some(trailer) => trailer.fingerprint(&unwrapped.source, trailer.content_end),
        None => unwrapped.source.fingerprint(),
    }
}

fn overwritten() -> io::Error {
    io::Error::other("the trace was overwritten or cut short after it was opened; open it again")
}

impl TraceContent {
    /// The content of a file that has just been indexed.
    pub fn indexed(file: &Source, mut unwrapped: OpenedTrace, saved: SavedIndex) -> io::Result<TraceContent> {
        let metadata = Metadata::of(&mut unwrapped);
        let fingerprint = lasting_fingerprint(&unwrapped, &metadata.stored)?;
        Ok(TraceContent {
            format: unwrapped.format,
            indexed: OnceLock::from(Indexed { unwrapped, fingerprint }),
            metadata,
            origin: MetadataOrigin::File(saved.into_new_scans().into()),
            file: file.clone(),
            indexing: Mutex::default(),
        })
    }

    /// The content of a file whose metadata is in the cache. The file is not indexed yet.
    pub fn from_cache(file: &Source, entry: CacheEntry) -> Option<TraceContent> {
        let section = entry.open(METADATA_SECTION, &Monitor::default()).ok()?;
        let MetadataSection { stamp, mut metadata } = section.decode()?;
        if stamp != entry.stamp.0 {
            metadata = metadata.with_marks_of(file)?;
        }
        Some(TraceContent {
            format: format::by_id(&metadata.format_id)?,
            metadata,
            origin: MetadataOrigin::Cache(entry),
            file: file.clone(),
            indexed: OnceLock::new(),
            indexing: Mutex::default(),
        })
    }

    /// The unpacked and indexed trace. If the metadata came from the cache, the first call does that work.
    pub fn unwrapped(&self, monitor: &Monitor) -> Fallible<&OpenedTrace> {
        loop {
            if let Some(unwrapped) = self.already_unwrapped() {
                return Ok(unwrapped);
            }
            if let Some(_guard) = self.indexing.try_lock_for(CANCEL_CHECK_INTERVAL)
                && self.indexed.get().is_none()
            {
                let indexed = self.index(monitor)?;
                return Ok(&self.indexed.get_or_init(|| indexed).unwrapped);
            }
            // This only checks whether the work was cancelled.
            monitor.advance_to(0)?;
        }
    }

    pub fn already_unwrapped(&self) -> Option<&OpenedTrace> {
        self.indexed.get().map(|indexed| &indexed.unwrapped)
    }

    /// The saved index from the cache. Returns `None` after any write to the file, which may have moved what it
    /// describes.
    fn cached_scans(&self) -> Option<SavedScans> {
        let MetadataOrigin::Cache(entry) = &self.origin else { return None };
        if FileStamp::of(&self.file.file().metadata().ok()?) != entry.stamp {
            return None;
        }
        entry.open(INDEX_SECTION, &Monitor::default()).ok()?.decode()
    }

    fn index(&self, monitor: &Monitor) -> Fallible<Indexed> {
        let mut saved = self.cached_scans().map_or(SavedIndex::Off, SavedIndex::Loaded);
        // Marks may have been saved at the file's end since it was opened.
        let unwrapped = format::open(&self.file.as_it_is_now()?, None, &mut saved, monitor)?;
        if unwrapped.opened.index.stored.identity != self.metadata.stored.identity {
            return Err(overwritten().into());
        }
        if self.metadata.has_stacks {
            unwrapped.opened.reader.expect_stacks();
        }
        Ok(Indexed { fingerprint: lasting_fingerprint(&unwrapped, &self.metadata.stored)?, unwrapped })
    }

    fn reader(&self) -> Option<&dyn Reader> {
        self.already_unwrapped().map(|unwrapped| &*unwrapped.opened.reader)
    }

    /// Whether the trace may have stacks. See [`Reader::has_stacks`].
    pub fn has_stacks(&self) -> bool {
        self.reader().map_or(self.metadata.has_stacks, Reader::has_stacks)
    }

    pub fn has_switch_stacks(&self) -> bool {
        self.reader().map_or(self.metadata.has_switch_stacks, Reader::has_switch_stacks)
    }

    /// See [`Reader::has_indexed_cpu_samples`]. False for a trace from the cache, which has not been indexed.
    pub fn has_indexed_cpu_samples(&self) -> bool {
        self.reader().is_some_and(Reader::has_indexed_cpu_samples)
    }

    /// Tells the reader that an earlier load found stacks.
    pub fn expect_stacks(&self) {
        if let Some(reader) = self.reader() {
            reader.expect_stacks();
        }
    }

    /// Adds the metadata and the index to the cache. Call it once, after a load, which may find that there are stacks.
    pub fn store_in(&self, entry: CacheEntry) -> io::Result<()> {
        let MetadataOrigin::File(scans) = &self.origin else { return Ok(()) };
        // A cut (an exported time range of a trace) is always opened from its file, because its plan, which holds what
        // its events alone cannot give, is not serialized with the metadata.
        if self.metadata.stored.cut.is_some() {
            return Ok(());
        }
        let metadata = Metadata {
            has_stacks: self.has_stacks(),
            has_switch_stacks: self.has_switch_stacks(),
            ..self.metadata.clone()
        };
        // The index goes first, so that new metadata never stands beside the index of an older state of the file.
        entry.write(INDEX_SECTION, &std::mem::take(&mut *scans.lock()))?;
        entry.write(METADATA_SECTION, &MetadataSection { stamp: entry.stamp.0, metadata })
    }

    /// Fails if the file was overwritten in place since it was indexed. A copy of it would then be of some other trace.
    pub fn check_unchanged(&self) -> io::Result<()> {
        if let Some(indexed) = self.indexed.get()
            && lasting_fingerprint(&indexed.unwrapped, &self.metadata.stored)? != indexed.fingerprint
        {
            return Err(overwritten());
        }
        Ok(())
    }
}
