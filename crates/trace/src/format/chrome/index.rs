//! Opens a JSON trace: walks all its events once, to find its threads and to divide it into chunks.
//!
//! A *chunk* is a piece of the file that decodes on its own. *Blocks* are runlane's own data within a trace.

use std::ops::Range;

use super::event::JsonEvent;
use super::file::JsonTrace;
use super::threads::ThreadTable;
use super::{array, own_events};
use crate::base::error::{ErrorKind, Fallible};
use crate::base::limits;
use crate::base::monitor::Monitor;
use crate::event::{Kinds, OperatingSystem, Problems, Time};
use crate::format::reader::{Chunk, Index, Opened, Record};
use crate::os::source::Source;

const ADVICE: &str = "A JSON trace has only the program's own events, so it cannot tell running from waiting. Run the program under `runlane record` for that.";

/// The events of one chunk.
struct Piece {
    bytes: Range<u64>,
    /// The earliest of their times, as the file gives it.
    first_nanos: i64,
    count: u32,
}

#[derive(Default)]
struct Indexer {
    threads: ThreadTable,
    pieces: Vec<Piece>,
    problems: Problems,
    cut_blocks: String,
    mark_blocks: String,
    mark_events: Vec<Range<u64>>,
    /// Where the last event ended, once one has come that holds no marks.
    last_end: Option<u64>,
    /// The last event holds marks and is to take the comma after it.
    awaits_comma: bool,
}

impl Indexer {
    /// Takes in the events of a piece of the array, which starts at `offset` in the file.
    fn piece(&mut self, offset: u64, bytes: &[u8]) -> Fallible<()> {
        let mut piece = Piece { bytes: offset..offset + bytes.len() as u64, first_nanos: i64::MAX, count: 0 };
        for range in array::events_in(bytes) {
            let in_file = offset + range.start as u64..offset + range.end as u64;
            if std::mem::take(&mut self.awaits_comma)
                && let Some(marks) = self.mark_events.last_mut()
            {
                marks.end = in_file.start
                    - bytes[..range.start].iter().rev().take_while(|byte| byte.is_ascii_whitespace()).count()
                        as u64;
            }
            let text = String::from_utf8_lossy(&bytes[range]);
            match JsonEvent::parse(&text) {
                Some(event) if event.is_metadata() && event.name() == own_events::MARKS => {
                    self.marks(&event, in_file);
                    continue;
                }
                Some(event) => self.event(&event, in_file.start, &mut piece),
                None => self.problems.damaged("an event", in_file.start),
            }
            self.last_end = Some(in_file.end);
        }
        if self.threads.thread_count > limits::THREADS {
            return Err(ErrorKind::Limit(format!("it has more than {} threads", limits::THREADS)));
        }
        if piece.count > 0 {
            self.pieces.push(piece);
        }
        Ok(())
    }

    /// An event with marks goes with one comma, so that the array stays valid without it. Another tool may have moved it
    /// from the front, even to the very end, and then that is the comma before it.
    fn marks(&mut self, event: &JsonEvent, in_file: Range<u64>) {
        self.mark_blocks += &own_events::part_in(event);
        self.mark_events.push(self.last_end.unwrap_or(in_file.start)..in_file.end);
        self.awaits_comma = self.last_end.is_none();
        self.last_end = self.last_end.map(|_| in_file.end);
    }

    fn event(&mut self, event: &JsonEvent, offset: u64, piece: &mut Piece) {
        match (event.phase(), event.nanos()) {
            (b'M', _) if event.name() == own_events::CUT => self.cut_blocks += &own_events::part_in(event),
            (b'M', _) => self.threads.learn(event),
            (0, _) => {}
            (_, None) => self.problems.damaged("the time of an event", offset),
            (phase, Some(nanos)) => {
                let length = if phase == b'X' { event.length().unwrap_or(0) } else { 0 };
                self.threads.see(event, nanos, nanos.saturating_add_unsigned(length));
                piece.first_nanos = piece.first_nanos.min(nanos);
                piece.count += 1;
            }
        }
    }
}

pub fn open(source: &Source, monitor: &Monitor) -> Fallible<Opened> {
    let array_start = array::find_start(source)?;
    let mut indexer = Indexer::default();
    let torn_event =
        array::for_each_piece(source, array_start, monitor, |offset, bytes| indexer.piece(offset, bytes))?;
    let Indexer { mut threads, pieces, mut problems, cut_blocks, mark_blocks, mark_events, .. } = indexer;
    if let Some(offset) = torn_event {
        problems.truncated("an event", offset);
    }
    if pieces.is_empty() && cut_blocks.is_empty() {
        return Err(ErrorKind::Unreadable("this JSON trace has no events with times".to_owned()));
    }
    threads.seal();
    let shift_nanos = pieces.iter().map(|piece| piece.first_nanos).fold(0, i64::min).saturating_neg();
    let chunk = |piece: Piece| Chunk {
        start: Time::from_wide(i128::from(piece.first_nanos) + i128::from(shift_nanos)),
        bytes: piece.bytes,
        weight: piece.count,
        kinds: Kinds::SLICES | Kinds::COUNTERS,
        detail: 0,
    };
    let mut index = Index {
        os: OperatingSystem::Other,
        chunks: pieces.into_iter().map(chunk).collect(),
        problems,
        advice: Some(ADVICE.to_owned()),
        ..Index::default()
    };
    index.stored.read_blocks((cut_blocks + &mark_blocks).as_bytes());
    if index.stored.cut.is_none() {
        index.notices = threads.sightings(shift_nanos).into_iter().map(Record::from).collect();
    }
    let file = JsonTrace { source: source.clone(), array_start, threads, shift_nanos, mark_events };
    index.stored.identity = source.fingerprint_of(&file.without_marks(0..source.len()))?;
    Ok(Opened { index, reader: Box::new(file) })
}
