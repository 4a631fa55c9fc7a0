//! Everything in a trace.dat but its events, in one form for both versions of the format.
//!
//! The *descriptions* are six parts of it that hold layouts, event formats, kernel symbols, strings and task names.

use std::ops::Range;

use super::section::Compression;
use crate::base::bytes::{Cursor, Endian, text, until_nul};
use crate::base::error::{ErrorKind, Fallible};
use crate::base::limits;
use crate::format::linux::tracepoint::Tracepoints;
use crate::format::linux::tracing_data;

/// The ids of the file's options, which are tagged pieces of optional data.
pub mod option {
    pub const DONE: u16 = 0;
    pub const DATE: u16 = 1;
    pub const CPU_STATISTICS: u16 = 2;
    pub const BUFFER: u16 = 3;
    pub const TRACE_CLOCK: u16 = 4;
    pub const UNAME: u16 = 5;
    pub const OFFSET: u16 = 7;
    pub const CPU_COUNT: u16 = 8;
    pub const TIME_SHIFT: u16 = 12;
    pub const TSC_TO_NANOS: u16 = 14;
    /// Version 7's pointers to the sections with its six descriptions. Those sections have the same ids.
    pub const DESCRIPTIONS: std::ops::Range<u16> = 16..22;
    /// Version 7's section with the names of other sections.
    pub const STRINGS: u16 = 15;
    /// Version 7's pointer to a latency tracer's text.
    pub const BUFFER_TEXT: u16 = 22;
}

/// Indexes into [`DatMetadata::descriptions`]. The sixth description has the saved names of tasks.
pub mod description {
    /// The layouts of a page's header and of an event's header.
    pub const HEADERS: usize = 0;
    /// The formats of ftrace's own events, such as stacks.
    pub const FTRACE_FORMATS: usize = 1;
    /// The formats of tracepoints.
    pub const EVENT_FORMATS: usize = 2;
    pub const KALLSYMS: usize = 3;
    pub const PRINTK_STRINGS: usize = 4;
}

/// In version 6, this tag comes before the options.
pub const OPTIONS_TAG: &[u8] = b"options  \0";
/// In version 6, this tag comes before a buffer's table of CPUs.
pub const FLYRECORD_TAG: &[u8] = b"flyrecord\0";

/// ftrace's main ring buffer, or that of a further *instance*.
pub struct RingBuffer {
    /// Empty for the main buffer.
    pub name: Vec<u8>,
    /// The name of the ftrace clock, or empty if the file does not say.
    pub clock: String,
    pub page_size: usize,
    pub compression: Option<Compression>,
    /// Each CPU's number, and where its pages lie in the file.
    pub cpus: Vec<(u32, Range<u64>)>,
}

#[derive(Default)]
pub struct DatMetadata {
    pub endian: Endian,
    /// The size of a `long` in the program that wrote the file.
    pub long_size: u8,
    pub cpus: u32,
    /// The six descriptions as version 6 stores them, indexed by [`description`].
    pub descriptions: [Vec<u8>; 6],
    /// The id and data of each option, except those that only point to parts of the file.
    pub options: Vec<(u16, Vec<u8>)>,
    pub buffers: Vec<RingBuffer>,
}

pub fn check_page_size(size: u32) -> Fallible<usize> {
    if size < 64 {
        Err(ErrorKind::damaged("its page size"))
    } else {
        limits::check_record("a page", size.into())
    }
}

impl DatMetadata {
    /// The words of `uname` on the recorded machine, or nothing.
    pub fn uname(&self) -> String {
        self.option(option::UNAME).next().map(|uname| text(until_nul(uname))).unwrap_or_default()
    }

    /// The data of every option with the `wanted` id.
    pub fn option(&self, wanted: u16) -> impl Iterator<Item = &[u8]> {
        self.options.iter().filter(move |(id, _)| *id == wanted).map(|(_, data)| &data[..])
    }

    /// The text that describes the layout of a page's header.
    pub fn page_description(&self) -> &[u8] {
        tracing_data::headers(&mut Cursor::new(&self.descriptions[description::HEADERS], self.endian))
            .unwrap_or_default()
    }

    pub fn tracepoints(&self) -> Tracepoints {
        let mut tracepoints = Tracepoints::new(self.endian);
        tracing_data::formats(
            &mut Cursor::new(&self.descriptions[description::FTRACE_FORMATS], self.endian),
            tracing_data::FTRACE_SYSTEM,
            &mut tracepoints,
        );
        tracing_data::systems(
            &mut Cursor::new(&self.descriptions[description::EVENT_FORMATS], self.endian),
            &mut tracepoints,
        );
        tracepoints
    }
}

/// Moves `cursor` past the description with this index in [`DatMetadata::descriptions`].
pub fn skip_description(index: usize, cursor: &mut Cursor) -> Option<()> {
    match index {
        description::HEADERS => tracing_data::headers(cursor).map(drop),
        description::FTRACE_FORMATS => {
            tracing_data::formats(cursor, tracing_data::FTRACE_SYSTEM, &mut Tracepoints::default())
        }
        description::EVENT_FORMATS => tracing_data::systems(cursor, &mut Tracepoints::default()),
        description::KALLSYMS | description::PRINTK_STRINGS => cursor.sized32().map(drop),
        _ => cursor.sized64().map(drop),
    }
}
