//! File formats: recognising a trace by its content, reading it, storing marks in it, cutting it.
//!
//! This file recognises a trace, unwraps any archives around it, and opens it with its format's reader.
//!
//! | Module | Its job |
//! |---|---|
//! | `reader` | The interface that every format implements |
//! | `chrome`, `etl`, `perf`, `perfetto`, `text`, `tracedat` | One format each |
//! | `linux` | What the Linux formats share |
//! | `container`, `folder` | Traces that are compressed, archived or made of several files |
//! | `merge` | Puts the records of decoded chunks in time order |
//! | `listing`, `payloads`, `step` | What readers produce beside scheduler events |
//! | `saved_index` | Caches what a reader's scans of a file found |
//!
//! A *mark* is a user's comment on an instant or a range. A *cut* is a time range of a trace, exported as a trace of
//! its own. A *wrapping* is anything around a trace that must be taken off first, such as compression or an archive.

mod chrome;
pub mod container;
pub mod etl;
pub mod folder;
pub mod linux;
pub mod listing;
pub mod merge;
pub mod payloads;
pub mod perf;
pub mod perfetto;
pub mod reader;
pub mod saved_index;
pub mod step;
mod text;
mod tracedat;

use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

use crate::base::error::{ErrorKind, Fallible};
use crate::base::limits;
use crate::base::monitor::Monitor;
use crate::event::Problems;
use crate::os::source::Source;
use container::{Archive, ArchiveEntry, Container, HEAD_BYTES, Layer, Unpacker, Wrapping};
use reader::{Format, Opened};
use saved_index::SavedIndex;

/// Formats with a signature come first, since the others are recognised by guesswork.
const FORMATS: [&Format; 6] =
    [&perf::FORMAT, &tracedat::FORMAT, &etl::FORMAT, &chrome::FORMAT, &perfetto::FORMAT, &text::FORMAT];

pub fn by_id(id: &str) -> Option<&'static Format> {
    FORMATS.into_iter().find(|format| format.id == id)
}

/// An opened trace, and the wrappings that it came in.
pub struct OpenedTrace {
    pub format: &'static Format,
    /// The trace's own bytes, with every wrapping removed.
    pub source: Source,
    /// The other files of a recording that is a folder.
    pub parts: Vec<Source>,
    /// The wrappings, innermost first.
    pub layers: Vec<Layer>,
    pub opened: Opened,
}

/// What a file's first bytes show it to be.
enum FileKind {
    Trace(&'static Format),
    Container(Container),
}

/// For a file that runlane cannot read, the error says what to do instead.
fn recognise(head: &[u8]) -> Fallible<FileKind> {
    if let Some(container) = container::recognise(head) {
        return Ok(FileKind::Container(container));
    }
    if let Some(format) = FORMATS.into_iter().find(|format| (format.recognise)(head)) {
        return Ok(FileKind::Trace(format));
    }
    let reason = match head {
        [] => "it is empty",
        [b'M', b'I', b'K', b'E', ..] => {
            "this is a Visual Studio .vsp file, whose format is unpublished; record an ETL instead, with `wpr -start CPU` and `wpr -stop trace.etl`"
        }
        [0xD0, 0xCF, 0x11, 0xE0, ..] => {
            "this is an OLE compound file, as some .diagsession files are; extract the .etl in it with 7-Zip and open that"
        }
        [b'7', b'z', 0xBC, ..] | [b'R', b'a', b'r', b'!', ..] | [0x04, 0x22, 0x4D, 0x18, ..] => {
            "runlane unpacks only gzip, zstd, xz, bzip2, zip and tar; unpack this archive and open the trace in it"
        }
        _ => {
            "not a scheduler trace: runlane reads ETL, perf.data, trace.dat, ftrace text, Perfetto and Chrome's JSON, plain, compressed or in an archive"
        }
    };
    Err(ErrorKind::Unreadable(reason.to_owned()))
}

/// Whether `source` would be opened as a trace of that format.
pub fn is_recognised_as(format: &Format, source: &Source) -> io::Result<bool> {
    Ok(
        matches!(recognise(&source.bytes(0, HEAD_BYTES)?), Ok(FileKind::Trace(recognised)) if recognised.id == format.id),
    )
}

/// Unwraps and indexes the trace in `source`. If that is a file, `path` is its path, beside which further
/// parts may lie.
pub fn open(
    source: &Source,
    path: Option<&Path>,
    saved: &mut SavedIndex,
    monitor: &Monitor,
) -> Fallible<OpenedTrace> {
    let part_paths = path.map(folder::parts_beside).unwrap_or_default();
    let parts = part_paths.iter().map(|path| Source::new(File::open(path)?)).collect::<io::Result<_>>()?;
    let accept = |head: &[u8]| recognise(head).map(drop);
    let unpacker = Unpacker { limit: limits::unpacked_bytes(source.len()), monitor, accept: &accept };
    let depth = 0;
    open_within(source, parts, depth, saved, &unpacker)
}

/// Opens a trace with only a sketch of its index, in pieces of `piece_bytes`. `None` if the trace does not suit that.
pub fn open_sketched(source: &Source, piece_bytes: u64, monitor: &Monitor) -> Option<OpenedTrace> {
    if !is_recognised_as(&perf::FORMAT, source).ok()? {
        return None;
    }
    let opened = perf::sketch::open(source, piece_bytes, monitor).ok()?;
    Some(OpenedTrace {
        format: &perf::FORMAT,
        source: source.clone(),
        parts: Vec::new(),
        layers: Vec::new(),
        opened,
    })
}

/// Opens `source`, which lies within `depth` containers.
fn open_within(
    source: &Source,
    parts: Vec<Source>,
    depth: usize,
    saved: &mut SavedIndex,
    unpacker: &Unpacker,
) -> Fallible<OpenedTrace> {
    let mut kind = recognise(&source.bytes(0, HEAD_BYTES)?)?;
    if matches!(kind, FileKind::Trace(format) if format.id == chrome::FORMAT.id)
        && let Some(ftrace_text) = container::find_chrome_text(source, unpacker.monitor)?
    {
        kind = FileKind::Container(Container::Wrapping(ftrace_text));
    }
    let wrapping = match kind {
        FileKind::Trace(format) => {
            unpacker.monitor.begin("indexing", source.len());
            let opened = (format.open)(source, &parts, saved, unpacker.monitor)?;
            return Ok(OpenedTrace { format, source: source.clone(), parts, layers: Vec::new(), opened });
        }
        FileKind::Container(_) if depth == limits::ARCHIVE_DEPTH => {
            return Err(ErrorKind::Limit(format!("it nests more than {depth} archives")));
        }
        FileKind::Container(Container::Archive(archive)) => {
            return open_best_entry(source, archive, depth, unpacker);
        }
        FileKind::Container(Container::Wrapping(wrapping)) => wrapping,
    };
    let no_archive_entries = &[];
    open_wrapped(source, wrapping, no_archive_entries, depth, unpacker)
}

/// Unpacks one wrapping and opens what is inside. If the wrapping is an entry of an archive, the trace's further
/// parts are looked for among `archive_entries`.
fn open_wrapped(
    source: &Source,
    wrapping: Wrapping,
    archive_entries: &[ArchiveEntry],
    depth: usize,
    unpacker: &Unpacker,
) -> Fallible<OpenedTrace> {
    let mut problems = Problems::default();
    let (mut layer, inner) = unpacker.unpack(source, wrapping, &mut problems)?;
    let mut parts = Vec::new();
    if let Wrapping::Entry(main) = &layer.wrapping {
        // A part is no trace on its own, so its first bytes are not checked.
        let mut any_content = Unpacker { accept: &|_| Ok(()), ..*unpacker };
        for entry in folder::parts_among(main, archive_entries) {
            let (unpacked, part) =
                any_content.unpack(source, Wrapping::Entry(entry.clone()), &mut problems)?;
            any_content.limit -= part.len();
            layer.is_whole &= unpacked.is_whole;
            parts.push(part);
        }
    }
    // Compared with the time that unpacking takes, a saved index would save little.
    let mut trace = open_within(&inner, parts, depth + 1, &mut SavedIndex::Off, unpacker)?;
    problems.merge(&trace.opened.index.problems);
    trace.opened.index.problems = problems;
    trace.layers.push(layer);
    Ok(trace)
}

/// Opens the archive's trace with the most records. A `.diagsession` holds several traces, of which the kernel's has
/// the most scheduler events.
fn open_best_entry(
    source: &Source,
    archive: Archive,
    depth: usize,
    unpacker: &Unpacker,
) -> Fallible<OpenedTrace> {
    let entries = archive.entries(source)?;
    let mut best: Option<(OpenedTrace, &ArchiveEntry)> = None;
    let mut trace_count = 0;
    let mut refusal = "it has no files".to_owned();
    for entry in &entries {
        match open_wrapped(source, Wrapping::Entry(entry.clone()), &entries, depth, unpacker) {
            Ok(trace) => {
                trace_count += 1;
                let weight = trace.opened.index.weight();
                if best.as_ref().is_none_or(|(best, _)| weight > best.opened.index.weight()) {
                    best = Some((trace, entry));
                }
            }
            Err(ErrorKind::Unreadable(reason)) => refusal = format!("of its last entry: {reason}"),
            Err(error) => return Err(error),
        }
    }
    let (mut trace, entry) =
        best.ok_or_else(|| ErrorKind::Unreadable(format!("the archive holds no trace; {refusal}")))?;
    if trace_count > 1 {
        trace.opened.index.notes.push(format!(
            "The archive holds {trace_count} traces, and only the largest is shown: {}. Unpack it to open another.",
            entry.name
        ));
    }
    Ok(trace)
}

/// Reads the start of a pipe, and fails unless it is a trace or a container, so that an endless stream of something
/// else cannot fill the disk.
pub fn checked_head(input: &mut dyn Read) -> Fallible<Vec<u8>> {
    let mut head = Vec::new();
    input.take(HEAD_BYTES).read_to_end(&mut head)?;
    recognise(&head)?;
    Ok(head)
}
