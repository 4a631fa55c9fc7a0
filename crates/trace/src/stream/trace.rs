//! [`Trace`]: opening a file or a pipe, and what passes over it have learned so far.
//!
//! A *pass* is one read of a trace's events, in time order. A *chunk* is a piece of the file that decodes on its own. A
//! *cut* is a time range of a trace, exported as a trace of its own. Its *plan* stores what its events alone cannot
//! give.

use std::fs::File;
use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::sync::OnceLock;
use std::sync::atomic::AtomicBool;

use parking_lot::Mutex;
use same_file::Handle;
use serde::{Deserialize, Serialize};

use super::Catalog;
use super::content::{Metadata, TraceContent};
use crate::base::error::{Error, ErrorKind, Fallible};
use crate::base::monitor::Monitor;
use crate::event::{Clock, CutPlan, Kinds, Mark, Span, Time};
use crate::format::reader::Opened;
use crate::format::saved_index::SavedIndex;
use crate::format::{self, folder};
use crate::os::access::NamedFile;
use crate::os::cache::{CacheEntry, FileStamp};
use crate::os::overwrite;
use crate::os::source::Source;
use crate::os::spool::Spool;
use crate::stored::block::Stored;

/// A trace file, open for reading.
pub struct Trace {
    path: PathBuf,
    /// The file that marks are saved into: `path` itself, or the main file if that is a folder. A pipe has none.
    #[doc(hidden)]
    pub file: Option<PathBuf>,
    #[doc(hidden)]
    pub content: TraceContent,
    /// The file's stamp (a hash of its length, times and inode) when it was opened. `None` if the trace has further
    /// files, which the stamp would not cover.
    pub(super) stamp: Option<FileStamp>,
    /// The stored marks, as they were last read or saved.
    pub(crate) marks: Mutex<Vec<Mark>>,
    /// Set by the first complete pass over the scheduler's events.
    #[doc(hidden)]
    pub recording: OnceLock<Recording>,
    /// The remembered answer of [`Self::has_waking()`].
    pub(crate) has_waking: OnceLock<bool>,
    /// The kinds of event that decoding has come across, wanted or not.
    pub(super) seen: Mutex<Kinds>,
    /// Set together with `recording`.
    #[doc(hidden)]
    pub skippable_chunks: OnceLock<Vec<SkippableChunk>>,
    pub(super) catalog: OnceLock<Catalog>,
    /// Set once the trace's whole timeline has been read from the cache or written to it.
    #[doc(hidden)]
    pub is_cached: AtomicBool,
}

/// Whether opening a trace may take its metadata from the cache.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum CacheUse {
    Allowed,
    Never,
}

/// When a trace was recorded.
#[doc(hidden)]
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct Recording {
    pub clock: Clock,
    /// The span within which a mark may lie.
    pub span: Span,
}

/// A chunk with only momentary events, which matter only at their own times. Exporting or listing another time range
/// skips the chunk.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct SkippableChunk {
    /// The chunk's position in the index, which a save of marks does not change.
    pub number: usize,
    /// From the chunk's first event to its last.
    pub span: Span,
}

/// The facts about a trace that only a whole pass finds. The cache keeps them, to spare that pass.
#[derive(Serialize, Deserialize)]
pub struct PassFacts {
    recording: Recording,
    seen: Kinds,
    has_stacks: bool,
    skippable_chunks: Vec<SkippableChunk>,
}

impl Trace {
    /// Opens an ETL, perf.data, trace.dat, ftrace text or Perfetto file, plain, compressed or in an archive.
    ///
    /// The format is recognised from the content. A file that is partly damaged opens with what can be read.
    pub fn open(path: impl AsRef<Path>) -> Result<Trace, Error> {
        Trace::open_with(path.as_ref(), CacheUse::Never, &Monitor::default())
    }

    /// Like [`Self::open`], with progress and cancelling, and optionally from the cache.
    #[doc(hidden)]
    pub fn open_with(path: &Path, cache: CacheUse, monitor: &Monitor) -> Result<Trace, Error> {
        let open = || {
            let main = if path.is_dir() { path.join(folder::MAIN_FILE) } else { path.to_owned() };
            if path.is_dir() && !main.is_file() {
                return Err(ErrorKind::Unreadable("this is a folder; name a trace file in it".to_owned()));
            }
            let mut file = File::open(&main)?;
            if !file.metadata()?.is_file() {
                return Trace::spooled(path, &mut file, monitor);
            }
            let source = overwrite::whole_content(&Source::new(file)?)?;
            Trace::new(path, &source, Some(main), cache, monitor)
        };
        open().map_err(|kind| kind.at(path))
    }

    /// Reads `input` to its end into a temporary file, and opens that. Messages call the trace `name`.
    #[doc(hidden)]
    pub fn from_pipe(name: &Path, input: &mut dyn Read, monitor: &Monitor) -> Result<Trace, Error> {
        Trace::spooled(name, input, monitor).map_err(|kind| kind.at(name))
    }

    fn spooled(name: &Path, input: &mut dyn Read, monitor: &Monitor) -> Fallible<Trace> {
        let unknown_total = 0;
        monitor.begin("waiting for the end of the input", unknown_total);
        let no_size_limit = u64::MAX;
        let mut spool = Spool::new(no_size_limit)?;
        let head = format::checked_head(input)?;
        spool.add(&head)?;
        // With no total there is no progress to show, so `advance_to` only checks whether the work was cancelled.
        match spool.fill(input, || monitor.advance_to(0))? {
            Some(error) => Err(error.into()),
            None => Trace::nameless(name, &spool.finish()?, monitor),
        }
    }

    /// Opens a trace in a temporary file, into which no marks can be saved. Messages call the trace `name`.
    #[doc(hidden)]
    pub fn nameless(name: &Path, source: &Source, monitor: &Monitor) -> Fallible<Trace> {
        let file_for_marks = None;
        Trace::new(name, source, file_for_marks, CacheUse::Never, monitor)
    }

    fn new(
        path: &Path,
        source: &Source,
        file: Option<PathBuf>,
        cache: CacheUse,
        monitor: &Monitor,
    ) -> Fallible<Trace> {
        let stamp = FileStamp::of(&source.file().metadata()?);
        let entry = if cache == CacheUse::Allowed { CacheEntry::of(stamp) } else { None };
        let content = match entry.and_then(|entry| TraceContent::from_cache(source, entry)) {
            Some(content) => content,
            None => {
                let can_cache = entry.is_some();
                let mut saved =
                    if can_cache { SavedIndex::Saving(Default::default()) } else { SavedIndex::Off };
                let unwrapped = format::open(source, file.as_deref(), &mut saved, monitor)?;
                TraceContent::indexed(source, unwrapped, saved)?
            }
        };
        Ok(Trace::with_content(path, file, stamp, content))
    }

    pub(super) fn with_content(
        path: &Path,
        file: Option<PathBuf>,
        stamp: FileStamp,
        content: TraceContent,
    ) -> Trace {
        let has_parts = content.already_unwrapped().is_some_and(|unwrapped| !unwrapped.parts.is_empty());
        let mut marks = content.metadata.stored.marks.clone();
        marks.sort();
        Trace {
            path: path.to_owned(),
            stamp: if has_parts { None } else { Some(stamp) },
            file,
            content,
            marks: Mutex::new(marks),
            recording: OnceLock::new(),
            has_waking: OnceLock::new(),
            seen: Mutex::default(),
            skippable_chunks: OnceLock::new(),
            catalog: OnceLock::new(),
            is_cached: AtomicBool::new(false),
        }
    }

    /// The path that the trace was opened by.
    pub fn path(&self) -> &Path {
        &self.path
    }

    /// The file's format: `etl`, `perf`, `trace-dat`, `text` or `perfetto`.
    pub fn format_name(&self) -> &'static str {
        self.content.format.id
    }

    /// The marks that were added with runlane, in time order. [`Stream::use_marks`](crate::Stream::use_marks)
    /// gives the recording's own marks as well.
    pub fn marks(&self) -> Vec<Mark> {
        self.marks.lock().clone()
    }

    /// The instant at a wall-clock time, in nanoseconds since 1970 UTC, if the trace has a wall clock.
    pub fn time_at_unix_nanos(&self, nanos: i64) -> Option<Time> {
        Some(Time::from_wide(i128::from(nanos) - i128::from(self.wall_offset()?)))
    }

    pub(crate) fn wall_offset(&self) -> Option<i64> {
        self.cut().map_or(self.metadata().wall_offset, |plan| plan.clock.wall_offset)
    }

    /// The trace's file, for checking its permissions. For a pipe, this is the private file that it was read into.
    #[doc(hidden)]
    pub fn named_file(&self) -> NamedFile<'_> {
        NamedFile { file: self.content.file.file(), path: self.file.as_deref().unwrap_or(&self.path) }
    }

    #[doc(hidden)]
    pub fn metadata(&self) -> &Metadata {
        &self.content.metadata
    }

    /// What runlane itself has stored in the file.
    #[doc(hidden)]
    pub fn stored(&self) -> &Stored {
        &self.metadata().stored
    }

    /// The index and the reader. If the open was served from the cache, the first call makes the index.
    #[doc(hidden)]
    pub fn opened(&self, monitor: &Monitor) -> Fallible<&Opened> {
        Ok(&self.content.unwrapped(monitor)?.opened)
    }

    /// The plan, if this trace is a cut.
    #[doc(hidden)]
    pub fn cut(&self) -> Option<&CutPlan> {
        self.stored().cut.as_ref()
    }

    /// The trace's entry in the cache. Returns `None` if there is no cache, or the file has changed since it was
    /// opened.
    #[doc(hidden)]
    pub fn cache_entry(&self) -> Option<CacheEntry> {
        let now = FileStamp::of(&self.file.as_ref()?.metadata().ok()?);
        if self.stamp == Some(now) { CacheEntry::of(now) } else { None }
    }

    /// What a whole pass has found, or `None` before there has been one.
    #[doc(hidden)]
    pub fn learned(&self) -> Option<PassFacts> {
        Some(PassFacts {
            recording: *self.recording.get()?,
            seen: *self.seen.lock(),
            has_stacks: self.content.has_stacks(),
            skippable_chunks: self.skippable_chunks.get()?.clone(),
        })
    }

    /// Takes over what an earlier run's pass found, in place of making that pass.
    #[doc(hidden)]
    pub fn learn(&self, learned: PassFacts) {
        self.recording.get_or_init(|| learned.recording);
        *self.seen.lock() |= learned.seen;
        self.skippable_chunks.get_or_init(|| learned.skippable_chunks);
        if learned.has_stacks {
            self.content.expect_stacks();
        }
    }

    /// Whether writing to `file` would harm this trace.
    #[doc(hidden)]
    pub fn is_stored_in(&self, file: &Handle) -> bool {
        let Some(main) = &self.file else { return self.came_from(file).unwrap_or(false) };
        let mut paths = folder::parts_beside(main).into_iter().chain([main.clone()]);
        paths.any(|path| Handle::from_path(path).is_ok_and(|handle| handle == *file))
    }

    /// Whether this piped trace came from `file`. A pipe does not say who feeds it, so a file with the same fingerprint
    /// is taken for its source.
    fn came_from(&self, file: &Handle) -> io::Result<bool> {
        if Handle::stdin().is_ok_and(|input| input == *file) {
            return Ok(true);
        }

        Ok(Source::new(file.as_file().try_clone()?)?.fingerprint()? == self.content.file.fingerprint()?)
    }
}
