//! runlane's blocks in a JSON trace. They are metadata events, which other viewers pass over. docs/marks.md specifies
//! them.
//!
//! *Blocks* are runlane's own data within a trace: the user's marks, and what a cut (an exported time range) stores.

use serde_json::json;

use super::event::JsonEvent;
use super::file::JsonTrace;
use crate::event::Mark;
use crate::format::reader::FilePiece;
use crate::stored::block;

pub const MARKS: &str = "runlane_marks";
pub const CUT: &str = "runlane_cut";
/// Blocks are divided among events, so that none passes a reader's limit on an event.
const PART_BYTES: usize = 1 << 20;

/// The events called `name` that hold `blocks`, each followed by a comma.
pub fn encode(name: &str, blocks: &[u8]) -> Vec<u8> {
    // Blocks are ASCII, so they can be divided anywhere.
    let event = |part: &[u8]| {
        let text = String::from_utf8_lossy(part);
        format!("{},", json!({"name": name, "ph": "M", "pid": 0, "tid": 0, "args": {"text": text}}))
    };
    blocks.chunks(PART_BYTES).map(event).collect::<String>().into_bytes()
}

/// The part of the blocks that an event of ours holds.
pub fn part_in(event: &JsonEvent) -> String {
    event.all_arguments().get("text").and_then(|text| text.as_str()).unwrap_or_default().to_owned()
}

/// The whole file with these marks. They come first in the array, which always has another event and may have no end.
pub fn with_marks(file: &JsonTrace, marks: &[Mark]) -> Vec<FilePiece> {
    let mut pieces = vec![
        FilePiece::Keep(0..file.array_start),
        FilePiece::New(encode(MARKS, &block::encode_marks(marks))),
    ];
    pieces.extend(file.without_marks(file.array_start..file.source.len()).into_iter().map(FilePiece::Keep));
    pieces
}
