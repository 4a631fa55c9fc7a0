//! An indexed text trace: the state that every pass over the file shares.
//!
//! A *chunk* is a piece of the file that decodes on its own. *Blocks* are runlane's own data within a trace, such as
//! the user's marks. An ftrace *instance* is a further ring buffer beside the main one.

use std::io;
use std::ops::Range;
use std::sync::atomic::AtomicBool;

use super::colours;
use super::line::{self, EventLine};
use crate::format::linux::state::StateTable;
use crate::format::linux::{KernelEvent, Namespace, Task};
use crate::format::reader::MarkRecords;
use crate::os::source::Source;

pub struct TextTrace {
    pub source: Source,
    /// What the letters of a switch's `prev_state` mean.
    pub states: StateTable,
    /// The runs of lines that decode on their own. `Chunk::detail` is an index into this list.
    pub pieces: Vec<TextPiece>,
    /// Set if perf recorded the trace in a container, whose tids differ from the host's.
    pub namespace: Option<Namespace>,
    /// If several ftrace instances recorded switches, the one to take switches and wake-ups from.
    pub instance: Option<Vec<u8>>,
    /// Where runlane's blocks of marks lie, if they do not simply end the file.
    pub own_records: MarkRecords,
    /// Set once decoding has come across a stack. Indexing does not look for them.
    pub has_stacks: AtomicBool,
    /// The trace has no switches, so its threads are taken from its samples.
    pub lacks_switches: bool,
    /// The trace is an HTML page, such as systrace writes.
    pub is_html: bool,
}

/// A range of the file that holds whole lines.
pub struct TextPiece {
    pub bytes: Range<u64>,
    /// The number of the piece's first line, counted from 1.
    pub first_line: u64,
    /// The piece may have colour escapes.
    pub has_escapes: bool,
    /// One of runlane's blocks starts in the piece.
    pub has_blocks: bool,
}

impl TextTrace {
    /// The text of the piece with this index, without colour escapes.
    pub fn read_piece(&self, index: usize) -> io::Result<Vec<u8>> {
        let bytes = &self.pieces[index].bytes;
        Ok(colours::removed_from(&self.source.bytes(bytes.start, bytes.end - bytes.start)?).into_owned())
    }

    /// Whether `event`, parsed from `line`, is a switch or a wake-up from an instance other than the chosen one.
    #[inline]
    pub fn is_from_other_instance(&self, line: &[u8], event: &KernelEvent) -> bool {
        self.instance.as_ref().is_some_and(|instance| {
            matches!(event, KernelEvent::Switch(_) | KernelEvent::Wake { .. })
                && line::instance(line) != instance
        })
    }

    /// The task on `line`, with the host's ids. Tid 0 stays the idle task.
    pub fn host_task_or_idle(&self, line: &EventLine) -> Task {
        match &self.namespace {
            Some(namespace) if line.task.tid != 0 => namespace.on_host(line.task, line.time),
            _ => line.task,
        }
    }
}
