//! A trace whose index is only a *sketch*. A pass over it completes the index as it goes, so that a load reads the file
//! only once. What the pass yields counts only if [`Trace::confirmed`] then says so.

use std::fs::File;
use std::path::Path;

use super::content::TraceContent;
use super::trace::Trace;
use crate::base::monitor::Monitor;
use crate::format;
use crate::format::saved_index::SavedIndex;
use crate::os::cache::FileStamp;
use crate::os::overwrite;
use crate::os::source::Source;

/// The size of a sketch's pieces: a little less than one buffered read, since a piece ends only where a record does.
const PIECE_BYTES: u64 = 248 << 10;
/// A smaller file is indexed too quickly for a sketch to gain anything.
const MIN_FILE_BYTES: u64 = 16 << 20;

/// The size of the pieces in which to sketch the file at `path`, or `None` if it is better indexed whole.
pub fn piece_bytes_for(path: &Path) -> Option<u64> {
    // This is checked by name, since opening a named pipe would disturb its writer.
    let metadata = path.metadata().ok()?;
    if !metadata.is_file() || metadata.len() < MIN_FILE_BYTES {
        return None;
    }
    // From a disk, a sketch's scattered reads take longer than reading the whole file in order.
    Source::new(File::open(path).ok()?).ok()?.is_in_page_cache().then_some(PIECE_BYTES)
}

impl Trace {
    /// Opens a file with a sketch of its index. `None` if the file does not suit that, or fails to open. Opening it in
    /// the usual way then gives any error.
    #[doc(hidden)]
    pub fn open_sketched(path: &Path, piece_bytes: u64, monitor: &Monitor) -> Option<Trace> {
        let source = overwrite::whole_content(&Source::new(File::open(path).ok()?).ok()?).ok()?;
        let stamp = FileStamp::of(&source.file().metadata().ok()?);
        let sketched = format::open_sketched(&source, piece_bytes, monitor)?;
        let content = TraceContent::indexed(&source, sketched, SavedIndex::Off).ok()?;
        Some(Trace::with_content(path, Some(path.to_owned()), stamp, content))
    }

    /// After a whole pass over a trace from [`Self::open_sketched`], gives the trace with its whole index. `None` if with
    /// that index the pass might have gone otherwise.
    #[doc(hidden)]
    pub fn confirmed(self, monitor: &Monitor) -> Option<Trace> {
        let sketched = self.opened(monitor).ok()?;
        let scans = sketched.reader.completed_scans()?;
        let source = &self.content.file;
        let no_parts_beside = None;
        let whole =
            format::open(source, no_parts_beside, &mut SavedIndex::Loaded(scans.clone()), monitor).ok()?;
        if !whole.opened.index.loads_like(&sketched.index) {
            return None;
        }
        let content = TraceContent::indexed(source, whole, SavedIndex::Saving(scans)).ok()?;
        let trace = Trace::with_content(self.path(), self.file.clone(), self.stamp?, content);
        if trace.has_waking(monitor).ok()? != self.has_waking(monitor).ok()? {
            return None;
        }
        trace.learn(self.learned()?);
        Some(trace)
    }
}
