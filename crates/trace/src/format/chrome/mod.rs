//! Chrome's JSON trace format, which clang, Bazel, Node and PyTorch write too. It has slices, counters and flows, and
//! no scheduler events.
//!
//! | File | Its job |
//! |---|---|
//! | `array` | Finds the array of events, and splits it into events without holding all of it |
//! | `event` | Parses one event |
//! | `threads` | Gives each of the file's threads and processes a number of its own |
//! | `index`, `decode`, `cut` | Opening the file, and the passes over it |
//! | `own_events` | Stores runlane's blocks as metadata events, so that the file stays valid for other viewers |
//!
//! A *cut* is a time range of a trace, exported as a trace of its own. *Blocks* are runlane's own data within a trace,
//! such as the user's marks. A file that has ftrace text under `systemTraceEvents` is read as that text instead.

mod array;
mod cut;
mod decode;
mod event;
mod file;
mod index;
mod own_events;
mod threads;

use self::file::JsonTrace;
use super::listing::Visit;
use super::reader::{Chunk, Cut, Decoded, FilePiece, Format, Index, Output, Reader, Scratch};
use crate::base::error::Fallible;
use crate::base::monitor::Monitor;
use crate::event::{Kinds, Mark, Problems};
use crate::stacks::Collector;
use crate::stored::block::Stored;

pub const FORMAT: Format = Format {
    id: "chrome_json",
    title: "Chrome JSON",
    extension: "json",
    recognise: super::container::is_chrome_json,
    open: |file, _, _, monitor| index::open(file, monitor),
    read_trailer: Stored::from_trailer,
};

impl Reader for JsonTrace {
    fn decode(&self, chunk: &Chunk, _: Kinds, scratch: &mut Scratch, out: &mut Decoded) -> Fallible<()> {
        let bytes = chunk.read(&self.source, &mut scratch.read, &mut out.problems)?;
        decode::decode(self, bytes, out);
        Ok(())
    }

    fn has_stacks(&self) -> bool {
        false
    }

    fn read_stacks(&self, _: &Index, _: &mut Collector, _: &Monitor) -> Fallible<()> {
        Ok(())
    }

    fn has_unindexed_activity(&self) -> bool {
        true
    }

    fn list(&self, chunk: &Chunk, scratch: &mut Scratch, visit: Visit) -> Fallible<()> {
        decode::list(self, chunk.read(&self.source, &mut scratch.read, &mut Problems::default())?, visit);
        Ok(())
    }

    fn with_marks(&self, _: &Stored, marks: &[Mark]) -> Fallible<Vec<FilePiece>> {
        Ok(own_events::with_marks(self, marks))
    }

    fn cut(&self, cut: &Cut, out: &mut Output) -> Fallible<()> {
        cut::write(self, cut, out)
    }
}
