//! Saves marks: locks the file, reads the marks that it has now, applies the changes, and writes.
//!
//! Where the marks are a block at the end of the file, only that block is replaced. Otherwise a new file is written and
//! renamed over the trace, or copied into it if a rename would lose its links or permissions.
//!
//! A *mark* is a comment on an instant or a range of a trace. A *block* is a checksummed run of comment lines, and the
//! blocks at the end of a file are its *trailer*. *Layers* are the compression and archives around a trace.

use std::fs;
use std::io::{self, BufWriter, Write};
use std::path::{Path, PathBuf};

use super::append;
use super::guard::Guard;
use super::rules::{Change, MarkError, Unsaved};
use crate::base::error::{ErrorKind, Fallible};
use crate::base::monitor::Monitor;
use crate::event::Mark;
use crate::format::container::Layer;
use crate::format::reader::{FilePiece, Output};
use crate::format::saved_index::SavedIndex;
use crate::format::{self, OpenedTrace};
use crate::os::access::{self, NamedFile};
use crate::os::cache::{CacheEntry, FileStamp};
use crate::os::overwrite;
use crate::os::safe_file::NewFile;
use crate::os::source::Source;
use crate::stored::block::{self, Stored, Trailer};
use crate::stream::Trace;

/// Where a trace's marks are saved.
#[derive(Clone, Debug)]
pub struct MarkFile {
    pub path: PathBuf,
    /// False for a trace that came from a pipe.
    is_file: bool,
    /// What the open trace reads from.
    opened: Source,
    /// The [`Stored::identity`] of the trace when it was opened.
    identity: u64,
    /// Whether a save changes only the end of the file.
    can_append: bool,
    read_trailer: fn(&Source) -> io::Result<Stored>,
}

/// A [`MarkError`] that does not know the file's path yet.
enum SaveFailure {
    Refused(Unsaved),
    Rule(MarkError),
    Failed(ErrorKind),
}

impl From<io::Error> for SaveFailure {
    fn from(error: io::Error) -> SaveFailure {
        match error.kind() {
            io::ErrorKind::PermissionDenied | io::ErrorKind::ReadOnlyFilesystem => {
                SaveFailure::Refused(Unsaved::ReadOnly)
            }
            io::ErrorKind::ResourceBusy => SaveFailure::Refused(Unsaved::BeingWritten),
            kind => {
                let message = format!("the marks were not saved, and the trace is as it was: {error}");
                SaveFailure::Failed(io::Error::new(kind, message).into())
            }
        }
    }
}

impl From<ErrorKind> for SaveFailure {
    fn from(kind: ErrorKind) -> SaveFailure {
        if let ErrorKind::Io(error) = kind { error.into() } else { SaveFailure::Failed(kind) }
    }
}

impl MarkFile {
    pub fn of(trace: &Trace) -> MarkFile {
        MarkFile {
            path: trace.file.as_deref().unwrap_or(trace.path()).to_owned(),
            is_file: trace.file.is_some(),
            opened: trace.content.file.clone(),
            identity: trace.stored().identity,
            can_append: trace.metadata().takes_marks_in_place(),
            read_trailer: trace.content.format.read_trailer,
        }
    }

    /// Saves `changes`, and returns all the marks that the file then has, other writers' included.
    pub fn save(&self, changes: &mut [Change]) -> Result<Vec<Mark>, MarkError> {
        self.try_save(changes).map_err(|failure| match failure {
            SaveFailure::Refused(reason) => MarkError::Unsaved { path: self.path.clone(), reason },
            SaveFailure::Rule(error) => error,
            SaveFailure::Failed(kind) => kind.at(&self.path).into(),
        })
    }

    fn try_save(&self, changes: &mut [Change]) -> Result<Vec<Mark>, SaveFailure> {
        if !self.is_file {
            return Err(SaveFailure::Refused(Unsaved::NotAFile));
        }
        let guard = Guard::acquire(&self.path)?;
        if guard.has_other_writer() {
            return Err(SaveFailure::Refused(Unsaved::BeingWritten));
        }
        let marks = self.write(&guard, changes)?;
        // The save has changed the file's stamp (its length and times), by which the cache knows it. What is cached
        // about its events still holds, so the entry is renamed.
        if let Ok(saved) = fs::metadata(&guard.path)
            && let Some(entry) = CacheEntry::of(FileStamp::of(&guard.metadata))
        {
            entry.move_to(FileStamp::of(&saved));
        }
        Ok(marks)
    }

    fn write(&self, guard: &Guard, changes: &mut [Change]) -> Result<Vec<Mark>, SaveFailure> {
        let source = Source::new(guard.file.try_clone()?)?;
        if self.can_append {
            let stored = (self.read_trailer)(&source)?;
            if stored.blocks_in_the_way().is_empty() {
                let marks = self.changed_marks(&stored, changes)?;
                let trailer = stored.replaceable_trailer().ok_or(SaveFailure::Refused(Unsaved::Changed))?;
                append::replace_block(&guard.file, trailer, &block::encode_marks(&marks))?;
                return Ok(marks);
            }
        }
        self.rewrite(guard, &source, changes)
    }

    /// Saves by writing the whole file anew. `source` reads the locked file.
    fn rewrite(
        &self,
        guard: &Guard,
        source: &Source,
        changes: &mut [Change],
    ) -> Result<Vec<Mark>, SaveFailure> {
        let current = format::open(source, Some(&guard.path), &mut SavedIndex::Off, &Monitor::default())
            .map_err(|kind| match kind {
                ErrorKind::Io(error) => error.into(),
                _ => SaveFailure::Refused(Unsaved::Changed),
            })?;
        let marks = self.changed_marks(&current.opened.index.stored, changes)?;
        if !current.layers.iter().all(|layer| layer.is_whole) {
            let reason =
                "the archive is damaged, and packing it again would drop what cannot be read; mark a copy";
            return Err(SaveFailure::Refused(Unsaved::WouldHarm(reason.to_owned())));
        }
        // With no marks before or after, the file is left alone, so that even an archive keeps its bytes.
        if marks.is_empty() && current.opened.index.stored.marks.is_empty() {
            return Ok(marks);
        }
        let mut file = NewFile::create(&guard.path, &[])?;
        write_marked(&current, &current.opened.index.stored, &current.layers, &marks, &mut file.out)?;
        // A program that takes no lock may have written to the trace meanwhile.
        let now = fs::metadata(&guard.path)?;
        if (now.len(), now.modified().ok()) != (guard.metadata.len(), guard.metadata.modified().ok()) {
            return Err(SaveFailure::Refused(Unsaved::Changed));
        }
        let can_rename_over =
            access::take_over(NamedFile { file: &guard.file, path: &guard.path }, file.named());
        if can_rename_over {
            let may_replace = true;
            file.commit(may_replace)?;
        } else {
            file.out.flush()?;
            // The open trace must go on reading the bytes that it has indexed.
            self.opened.freeze()?;
            overwrite::overwrite(&guard.file, &Source::new(file.named().file.try_clone()?)?)?;
        }
        Ok(marks)
    }

    /// Applies `changes` to the marks in `stored`, after checking that the file is still the same trace.
    fn changed_marks(&self, stored: &Stored, changes: &mut [Change]) -> Result<Vec<Mark>, SaveFailure> {
        if stored.identity != self.identity {
            return Err(SaveFailure::Refused(Unsaved::Changed));
        }
        if let Some(reason) = &stored.unreadable_marks {
            return Err(SaveFailure::Refused(Unsaved::WouldHarm(reason.clone())));
        }
        let mut marks = stored.marks.clone();
        Change::apply_all(changes, &mut marks).map_err(SaveFailure::Rule)?;
        Ok(marks)
    }
}

/// The pieces of a file in which `block` replaces everything from the marks on.
fn with_trailer(trailer: Trailer, block: Vec<u8>) -> Vec<FilePiece> {
    let mut pieces = match trailer.size_for(trailer.marks_start + block.len() as u64) {
        Some((offset, size)) => {
            let after_size = offset + size.len() as u64;
            vec![
                FilePiece::Keep(0..offset),
                FilePiece::New(size.to_vec()),
                FilePiece::Keep(after_size..trailer.marks_start),
            ]
        }
        None => vec![FilePiece::Keep(0..trailer.marks_start)],
    };
    pieces.push(FilePiece::New(block));
    pieces
}

/// Writes the trace with `marks` to `out`, packed in `layers` of compression or archives. The result is read back and
/// checked, because in a damaged file new records can be taken for part of a broken record.
fn write_marked(
    trace: &OpenedTrace,
    stored: &Stored,
    layers: &[Layer],
    marks: &[Mark],
    out: &mut Output,
) -> Fallible<()> {
    if let Some((outermost, inner)) = layers.split_last() {
        let mut content = BufWriter::new(tempfile::tempfile()?);
        write_marked(trace, stored, inner, marks, &mut content)?;
        return Ok(outermost.pack(&Source::written(content)?, out)?);
    }

    let pieces = match stored.replaceable_trailer() {
        Some(trailer) => {
            with_trailer(trailer, [stored.blocks_in_the_way(), block::encode_marks(marks)].concat())
        }
        None => trace.opened.reader.with_marks(stored, marks)?,
    };
    FilePiece::write_all(&pieces, &trace.source, out)?;
    out.flush()?;
    let written = Source::new(out.get_ref().try_clone()?)?;
    if !format::is_recognised_as(trace.format, &written)? {
        let reason = "with these marks it would look like another kind of file; change their text, or export it and mark that";
        return Err(ErrorKind::Unreadable(reason.to_owned()));
    }
    let mut after =
        (trace.format.open)(&written, &trace.parts, &mut SavedIndex::Off, &Monitor::default())?.index;
    after.stored.marks.sort();
    // The weight, an estimate of the number of records, must not change, unless the marks have moved. A text trace's
    // weight comes from its size, which includes its marks until they have been moved to its end.
    let marks_have_moved = stored.trailer.is_some() != after.stored.trailer.is_some();
    let is_same_trace = stored.identity == after.stored.identity
        && (trace.opened.index.weight() == after.weight() || marks_have_moved);
    if after.stored.marks != marks || !is_same_trace {
        let reason = "it is damaged where marks would go; export it, and mark that";
        return Err(ErrorKind::Unreadable(reason.to_owned()));
    }
    Ok(())
}

/// Writes the trace as it was opened, with `marks`, to a new file. Returns that file, for later saves.
pub fn save_copy(trace: &Trace, marks: &[Mark], path: &Path) -> Result<MarkFile, MarkError> {
    let write = || {
        if fs::symlink_metadata(path).is_ok() {
            return Err(
                io::Error::new(io::ErrorKind::AlreadyExists, "the file exists; choose another name").into()
            );
        }
        let content = trace.content.unwrapped(&Monitor::default())?;
        trace.content.check_unchanged()?;
        let layers = &content.layers;
        if layers.is_empty() && !content.parts.is_empty() {
            let reason = "the recording is a folder; export it instead, which makes one file with the marks";
            return Err(ErrorKind::Unreadable(reason.to_owned()));
        }
        let mut file = NewFile::create(path, &[trace.named_file()])?;
        // A damaged archive cannot be packed again, so the copy is then the trace alone.
        let layers: &[Layer] = if layers.iter().all(|layer| layer.is_whole) { layers } else { &[] };
        write_marked(content, trace.stored(), layers, marks, &mut file.out)?;
        let may_replace = false;
        Ok(file.commit(may_replace)?)
    };
    write().map_err(|kind: ErrorKind| kind.at(path))?;
    Ok(MarkFile::of(&Trace::open(path)?))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::os::safe_file::fault::PLAN;

    /// Runs `attempt` on a trace of each format, with each step of its write failing in turn: once, or for good as
    /// after a kill. `attempt` calls its second argument to stop the failures.
    fn at_each_step(mut attempt: impl FnMut(&Trace, &dyn Fn() -> bool)) {
        for name in ["marks.etl", "marks.pftrace", "marks.data", "marks-pipe.data", "marks.dat", "marks.txt"]
        {
            for is_final in [false, true] {
                for step in 0.. {
                    let folder = tempfile::tempdir().unwrap();
                    let path = folder.path().join(name);
                    fs::copy(Path::new("../../tests/fixtures/v1").join(name), &path).unwrap();
                    let trace = Trace::open(&path).unwrap();
                    let was_reached = std::cell::Cell::new(false);
                    let disarm = || {
                        was_reached.set(PLAN.take().is_none_or(|(left, is_final)| left == 0 && is_final));
                        was_reached.get()
                    };
                    PLAN.set(Some((step, is_final)));
                    attempt(&trace, &disarm);
                    if !was_reached.get() || step > 20 {
                        assert!((2..=20).contains(&step), "{name} has {step} steps");
                        break;
                    }
                }
            }
        }
    }

    fn check_events(trace: &Trace) {
        let mut switches = 0;
        let mut stream = trace.stream();
        stream.use_context_switches(|_| switches += 1);
        let problems = stream.process().unwrap().problems;
        assert_eq!((switches, problems), (48, Vec::new()));
    }

    fn files_beside(trace: &Trace) -> usize {
        fs::read_dir(trace.path().parent().unwrap()).unwrap().count() - 1
    }

    #[test]
    fn a_failure_at_any_step_leaves_the_old_marks_or_the_new() {
        at_each_step(|trace, disarm| {
            let old = trace.marks();
            let time = trace.time_zero().unwrap();
            let saved = trace.comment_mark_at(time, None, "new");
            disarm();
            let reopened = Trace::open(trace.path()).unwrap();
            match saved {
                Ok(new) => assert_eq!(reopened.marks(), [vec![new], old].concat()),
                Err(error) => {
                    assert!(reopened.marks() == old && error.to_string().contains("the trace is as it was"))
                }
            }
            check_events(&reopened);

            reopened.save_marks(&mut [Change::Clear]).unwrap();
            let bytes = fs::read(trace.path()).unwrap();
            assert!(memchr::memmem::find(&bytes, b"runlane").is_none() && files_beside(trace) == 0);
        });
    }

    #[test]
    fn a_failure_at_any_step_leaves_another_name_of_the_file_whole() {
        at_each_step(|trace, disarm| {
            let link = trace.path().with_file_name("link");
            fs::hard_link(trace.path(), &link).unwrap();
            let old = trace.marks();
            let time = trace.time_zero().unwrap();
            let saved = trace.comment_mark_at(time, None, "new");
            disarm();
            let by_link = Trace::open(&link).unwrap();
            assert_eq!(by_link.marks(), saved.into_iter().chain(old).collect::<Vec<_>>());
            check_events(trace);
            check_events(&by_link);

            by_link.save_marks(&mut [Change::Clear]).unwrap();
            let bytes = fs::read(trace.path()).unwrap();
            assert!(memchr::memmem::find(&bytes, b"runlane").is_none() && bytes == fs::read(&link).unwrap());
        });
    }

    #[test]
    fn a_failed_copy_leaves_nothing() {
        at_each_step(|trace, disarm| {
            let written = save_copy(trace, &[], &trace.path().with_file_name("copy"));
            disarm();
            assert_eq!(files_beside(trace), usize::from(written.is_ok()));
        });
    }
}
