//! Reads a trace.dat's metadata with the parser for its version.

use super::metadata::DatMetadata;
use super::{version6, version7};
use crate::base::bytes::{Cursor, Endian, text};
use crate::base::error::{ErrorKind, Fallible};
use crate::event::Problems;
use crate::format::linux::tracing_data;
use crate::os::source::Source;

/// Without `with_symbols`, version 7 leaves out the kernel's symbols, printk strings and saved names. They take longer
/// to decompress than a small trace's events.
pub fn read_metadata(source: &Source, with_symbols: bool, problems: &mut Problems) -> Fallible<DatMetadata> {
    let head = source.bytes(0, 64)?;
    match tracing_data::preamble(&mut Cursor::new(&head, Endian::Little)).map(|preamble| preamble.version) {
        Some(b"6") => version6::read(source),
        Some(b"7") => version7::read(source, with_symbols, problems),
        Some(other) => Err(ErrorKind::Unreadable(format!(
            "it is a trace.dat of version {}, and runlane reads 6 and 7; run `trace-cmd convert --file-version 7` on it",
            text(other)
        ))),
        None => Err(ErrorKind::damaged("its header")),
    }
}
