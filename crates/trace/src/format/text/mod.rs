//! Ftrace events as text: tracefs, `trace-cmd report`, `perf script`, atrace and systrace pages.
//!
//! Any line that is no event is passed over, so titles, prompts and the page around the events do no harm.

mod abridged;
mod body;
mod colours;
mod cut;
mod frame;
mod graph;
mod index;
mod line;
mod listing;
mod quoted;
mod sample;
mod scan;
mod stacks;

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use memchr::memmem;

use super::linux::state::StateTable;
use super::linux::{KernelEvent, NO_CPU, Namespace, events};
use super::listing::Visit;
use super::reader::{Chunk, Cut, Decoded, Format, Index, Output, OwnRecords, Piece, Reader, Record, Scratch};
use crate::base::error::{ErrorKind, Fallible};
use crate::base::limits;
use crate::base::monitor::Monitor;
use crate::event::{Kinds, Mark, ProblemKind, Problems, Span};
use crate::format::linux::scanner::Scanner;
use crate::os::source::Source;
use crate::stacks::Collector;
use crate::stored::block::{self, Stored};
use line::{Line, lines};

pub const FORMAT: Format = Format {
    id: "text",
    title: "ftrace text",
    extension: "txt",
    recognise,
    open: |file, _, saved, monitor| index::open(file, saved, monitor),
    read_trailer: Stored::from_trailer,
};

fn recognise(head: &[u8]) -> bool {
    // A systrace page can have megabytes of scripts before its first event.
    // A cut can have no events at all.
    let signs: [&[u8]; 5] = [
        &block::OPENING[1..],
        b"# tracer: ",
        b"<title>Android System Trace",
        b"class=\"trace-data\"",
        b"linuxPerfData",
    ];
    signs.iter().any(|sign| memmem::find(head, sign).is_some())
        || lines(&colours::removed_from(head)).any(|line| Line::parse(line).is_some())
}

struct Text {
    source: Source,
    states: StateTable,
    /// Each chunk's `detail` is an index here.
    pieces: Vec<TextPiece>,
    /// Set if perf recorded it in a container.
    namespace: Option<Namespace>,
    /// Where several instances recorded switches, the one to take them from.
    instance: Option<Vec<u8>>,
    /// Blocks of marks that have other text after them.
    own: OwnRecords,
    /// Nothing but decoding tells.
    has_stacks: AtomicBool,
    /// Samples then give it its threads.
    lacks_switches: bool,
    /// It is a web page, such as systrace writes.
    is_page: bool,
}

/// Whole lines.
struct TextPiece {
    bytes: std::ops::Range<u64>,
    first_line: u64,
    has_escapes: bool,
    has_blocks: bool,
}

#[cold]
fn complain_of(number: u64, line: &[u8], problems: &mut Problems) {
    problems.add(ProblemKind::UnparsedLines, 1, || {
        let start: String = String::from_utf8_lossy(line.trim_ascii()).chars().take(100).collect();
        format!("line {number} looks like an event but was not understood, so open the binary trace if you have it: {start}")
    });
}

/// The last line of a file that was cut short can end in part of a tid, which would be another thread's.
fn may_end_within_a_tid(line: &[u8]) -> bool {
    let mut line = Scanner(line);
    line.last_unsigned().is_some() && line.0.ends_with(b"pid=")
}

impl Text {
    #[inline]
    fn is_of_another_instance(&self, line: &[u8], kernel_event: &KernelEvent) -> bool {
        self.instance.as_ref().is_some_and(|instance| {
            matches!(kernel_event, KernelEvent::Switch(_) | KernelEvent::Wake { .. })
                && line::instance(line) != instance
        })
    }
}

impl Reader for Text {
    fn decode(&self, chunk: &Chunk, wanted: Kinds, scratch: &mut Scratch, out: &mut Decoded) -> Fallible<()> {
        let piece = &self.pieces[chunk.detail as usize];
        let stored = chunk.read(&self.source, &mut scratch.read, &mut out.problems)?;
        let text = if piece.has_escapes { colours::removed_from(stored) } else { stored.into() };
        let (mut text, unended) = (&text[..], text.rsplit(|&byte| byte == b'\n').next().unwrap_or_default());
        if may_end_within_a_tid(unended) && memmem::find(unended, b"sched_wak").is_some() {
            text = &text[..text.len() - unended.len()];
            complain_of(piece.first_line + lines(text).count() as u64, unended, &mut out.problems);
        }
        let mut has_stacks = false;
        let mut span = None::<Span>;
        // A save moves marks that lie within the text, and so the pieces after them. What is cached of those would be wrong.
        let mut is_skippable = self.own.ranges.is_empty() && !piece.has_blocks && unended.is_empty();
        for (number, bytes) in (piece.first_line..).zip(lines(text)) {
            let Some(line) = Line::parse(bytes) else {
                has_stacks = has_stacks || frame::in_perf_chain(bytes).is_some();
                is_skippable &= cut::is_part_of_a_chain(bytes);
                if body::mentions_an_event(bytes) {
                    complain_of(number, bytes, &mut out.problems);
                }
                continue;
            };
            let now = Span::new(line.time, line.time);
            span = Some(span.map_or(now, |span| span.joined(now)));
            is_skippable &= !bytes.ends_with(cut::END_OF_EVENTS);
            match body::parse(&line, &self.states, wanted, &mut out.payloads) {
                Ok(Some(_)) if line.cpu as usize >= limits::CPUS && line.cpu != NO_CPU => {
                    let cpu = line.cpu;
                    let most = limits::CPUS;
                    return Err(ErrorKind::Limit(format!("line {number} is of CPU {cpu}, beyond {most}")));
                }
                Ok(Some(kernel_event)) if !self.is_of_another_instance(bytes, &kernel_event) => {
                    let task =
                        self.namespace.as_ref().map_or(line.task, |ids| ids.on_host(line.task, line.time));
                    if let KernelEvent::Marker(_) = kernel_event {
                        out.seen = Kinds::ACTIVITY;
                        is_skippable = false;
                    }
                    Record::push_linux(&mut out.records, line.time, line.cpu, task, kernel_event);
                }
                Ok(None) if let Some(sample) = sample::parse(&line) => {
                    has_stacks = true;
                    if self.lacks_switches {
                        Record::push_linux(
                            &mut out.records,
                            line.time,
                            NO_CPU,
                            line.task,
                            KernelEvent::Sampled(sample.comm),
                        );
                    }
                }
                Ok(_) => {
                    has_stacks |= stacks::is_about_a_stack(&line);
                    if out.seen == Kinds::NONE && events::activity_named(line.event).is_some() {
                        out.seen = Kinds::ACTIVITY;
                    }
                }
                Err(body::NotUnderstood) => complain_of(number, bytes, &mut out.problems),
            }
        }
        out.skippable_span = span.filter(|_| is_skippable);
        self.has_stacks.fetch_or(has_stacks, Relaxed);
        Ok(())
    }

    fn has_stacks(&self) -> bool {
        self.has_stacks.load(Relaxed)
    }

    fn expect_stacks(&self) {
        self.has_stacks.store(true, Relaxed);
    }

    fn read_stacks(&self, _: &Index, out: &mut Collector, monitor: &Monitor) -> Fallible<()> {
        stacks::read(self, out, monitor)
    }

    fn list(&self, chunk: &Chunk, _: &mut Scratch, visit: Visit) -> Fallible<()> {
        listing::list(self, &self.read_piece(chunk.detail as usize)?, visit);
        Ok(())
    }

    fn with_marks(&self, _: &Stored, marks: &[Mark]) -> Fallible<Vec<Piece>> {
        Ok(self.own.replaced_by(block::encode_marks(marks), &self.source))
    }

    fn is_read_alike_in_a_cut(&self) -> bool {
        self.namespace.is_none() && self.instance.is_none()
    }

    fn cut(&self, cut: &Cut, out: &mut Output) -> Fallible<()> {
        cut::write(self, cut, out)
    }
}
