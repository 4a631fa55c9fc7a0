//! File formats: recognising a trace by its content, reading it, storing marks in it, cutting it.

pub mod block;
pub mod bytes;
pub mod container;
pub mod etl;
pub mod linux;
mod perf;
pub mod perfetto;
pub mod plan_codec;
pub mod reader;
pub mod source;
pub mod spool;
mod text;
mod tracedat;

use std::io::Read;

use container::{HEAD_BYTES, Layer, Unpacker, Wrapping};
use reader::{Format, Opened};
use source::Source;

use crate::error::{ErrorKind, Fallible};
use crate::event::Problems;
use crate::limits;
use crate::monitor::Monitor;

/// Those with a signature come first.
const FORMATS: [&Format; 5] =
    [&perf::FORMAT, &tracedat::FORMAT, &etl::FORMAT, &perfetto::FORMAT, &text::FORMAT];

/// A trace, and the wrappings that it came in.
pub struct Unwrapped {
    pub format: &'static Format,
    /// The trace itself.
    pub source: Source,
    /// Innermost first.
    pub layers: Vec<Layer>,
    pub opened: Opened,
}

enum Content {
    Trace(&'static Format),
    Wrapped(Wrapping),
}

fn recognise(head: &[u8]) -> Fallible<Content> {
    if let Some(wrapping) = container::recognise(head) {
        return Ok(Content::Wrapped(wrapping));
    }
    if let Some(format) = FORMATS.into_iter().find(|format| (format.recognise)(head)) {
        return Ok(Content::Trace(format));
    }
    let reason = match head {
        [] => "it is empty",
        [b'M', b'I', b'K', b'E', ..] => {
            "this is a Visual Studio .vsp file, whose format is unpublished; record an ETL instead, with `wpr -start CPU` and `wpr -stop trace.etl`"
        }
        [0xD0, 0xCF, 0x11, 0xE0, ..] => {
            "this is an OLE compound file, as some .diagsession files are; extract the .etl in it with 7-Zip and open that"
        }
        [0xFD, b'7', b'z', b'X', b'Z', ..] | [b'B', b'Z', b'h', ..] | [b'7', b'z', 0xBC, ..] => {
            "runlane unpacks only gzip, zstd and zip; unpack this archive and open the trace in it"
        }
        _ => {
            "not a scheduler trace: runlane reads ETL, perf.data, trace.dat, ftrace text and Perfetto, plain or in gzip, zstd or zip"
        }
    };
    Err(ErrorKind::Unreadable(reason.to_owned()))
}

pub fn open(source: &Source, monitor: &Monitor) -> Fallible<Unwrapped> {
    let accept = |head: &[u8]| recognise(head).map(drop);
    open_within(
        source,
        0,
        &Unpacker { limit: limits::unpacked_bytes(source.len()), monitor, accept: &accept },
    )
}

fn open_within(source: &Source, depth: usize, unpacker: &Unpacker) -> Fallible<Unwrapped> {
    match recognise(&source.bytes(0, HEAD_BYTES)?)? {
        Content::Trace(format) => {
            unpacker.monitor.begin("indexing", source.len());
            let opened = (format.open)(source, unpacker.monitor)?;
            Ok(Unwrapped { format, source: source.clone(), layers: Vec::new(), opened })
        }
        Content::Wrapped(_) if depth == limits::ARCHIVE_DEPTH => {
            Err(ErrorKind::Limit(format!("it nests more than {depth} archives")))
        }
        Content::Wrapped(Wrapping::Zip(_)) => open_best_entry(source, depth, unpacker),
        Content::Wrapped(wrapping) => open_wrapped(source, wrapping, depth, unpacker),
    }
}

fn open_wrapped(
    source: &Source,
    wrapping: Wrapping,
    depth: usize,
    unpacker: &Unpacker,
) -> Fallible<Unwrapped> {
    let mut problems = Problems::default();
    let (layer, inner) = unpacker.unpack(source, wrapping, &mut problems)?;
    let mut trace = open_within(&inner, depth + 1, unpacker)?;
    problems.merge(&trace.opened.index.problems);
    trace.opened.index.problems = problems;
    trace.layers.push(layer);
    Ok(trace)
}

/// A `.diagsession` holds several traces. The kernel's is the one with the most scheduler events.
fn open_best_entry(source: &Source, depth: usize, unpacker: &Unpacker) -> Fallible<Unwrapped> {
    let weight = |trace: &Unwrapped| trace.opened.index.weight();
    let entries = container::zip_entries(source)?;
    if entries > limits::ZIP_ENTRIES {
        return Err(ErrorKind::Limit(format!("the archive has more than {} entries", limits::ZIP_ENTRIES)));
    }
    let mut best: Option<Unwrapped> = None;
    let mut refusal = "it has no entries".to_owned();
    for entry in 0..entries {
        match open_wrapped(source, Wrapping::Zip(entry), depth, unpacker) {
            Ok(trace) if best.as_ref().is_none_or(|best| weight(&trace) > weight(best)) => best = Some(trace),
            Ok(_) => {}
            Err(ErrorKind::Unreadable(reason)) => refusal = reason,
            Err(error) => return Err(error),
        }
    }
    best.ok_or_else(|| {
        ErrorKind::Unreadable(format!("the archive holds no trace; of its last entry: {refusal}"))
    })
}

/// The start of a pipe. An endless one of something else is refused here, before it fills the disk.
pub fn checked_head(input: &mut dyn Read) -> Fallible<Vec<u8>> {
    let mut head = Vec::new();
    input.take(HEAD_BYTES).read_to_end(&mut head)?;
    recognise(&head).map(|_| head)
}
