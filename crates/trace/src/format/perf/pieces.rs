//! What a *sketch* of a perf.data's index keeps of each *piece*, one of the equal parts that it divides the file into.
//! The module `sketch` fills it in.

use std::sync::OnceLock;

use super::scan::RecordScan;
use super::skippable::SkippableRun;
use crate::event::{Span, Time};
use crate::format::reader::Chunk;

/// What is known of each piece, in file order, once it has been walked.
pub struct Sketch(pub Vec<OnceLock<Piece>>);

pub enum Piece {
    Scanned(Box<RecordScan>),
    /// Nothing but one CPU's tracepoint samples, without stacks. Most pieces are such, and need no scan.
    Samples {
        chunk: Chunk,
        span: Span,
        cpu: u32,
        last: Time,
    },
}

impl Piece {
    pub fn to_scan(&self) -> RecordScan {
        match *self {
            Piece::Scanned(ref scanned) => (**scanned).clone(),
            Piece::Samples { ref chunk, span, cpu, last } => RecordScan {
                chunks: vec![chunk.clone()],
                skippable_runs: vec![SkippableRun { bytes: chunk.bytes.clone(), span }],
                last_by_cpu: [(cpu, last)].into_iter().collect(),
                ..RecordScan::default()
            },
        }
    }
}
