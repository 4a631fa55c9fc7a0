//! Decodes a piece of a text trace into Linux records.
//!
//! A *piece* is a range of whole lines, about 256 KiB. Each piece is one *chunk* of the index, whose `detail` is the
//! piece's number. A chunk is *skippable* if its events matter only at their own time, so that a *cut* (an exported
//! time range) elsewhere need not read it. *Activity* is what a trace holds beside scheduling: slices (named pieces of
//! work), counters, interrupts and disk requests.

use std::sync::atomic::Ordering::Relaxed;

use memchr::memmem;

use super::file::TextTrace;
use super::layouts::parse_line;
use super::line::{END_OF_EVENTS, lines};
use super::{body, colours, frame, sample};
use crate::base::error::{ErrorKind, Fallible};
use crate::base::limits;
use crate::event::{Kinds, ProblemKind, Problems, Span};
use crate::format::linux::scanner::Scanner;
use crate::format::linux::{KernelEvent, NO_CPU, events};
use crate::format::reader::{Chunk, Decoded, Record, Scratch};

/// Also finds out whether the trace has stacks, and whether the chunk is skippable.
pub fn decode(
    file: &TextTrace,
    chunk: &Chunk,
    wanted: Kinds,
    scratch: &mut Scratch,
    out: &mut Decoded,
) -> Fallible<()> {
    let piece = &file.pieces[chunk.detail as usize];
    let stored = chunk.read(&file.source, &mut scratch.read, &mut out.problems)?;
    let plain = if piece.has_escapes { colours::removed_from(stored) } else { stored.into() };
    let mut text = &plain[..];
    // Empty unless the file's last line has no line feed.
    let unended_line = text.rsplit(|&byte| byte == b'\n').next().unwrap_or_default();
    if may_end_within_a_tid(unended_line) && memmem::find(unended_line, b"sched_wak").is_some() {
        text = &text[..text.len() - unended_line.len()];
        report_unparsed(piece.first_line + lines(text).count() as u64, unended_line, &mut out.problems);
    }
    let mut has_stacks = false;
    let mut span: Option<Span> = None;
    // No chunk is skippable if the user's marks lie within the text. A save would move the pieces after them, and a
    // cached list of skippable chunks would then be wrong.
    let mut is_skippable = file.own_records.ranges.is_empty() && !piece.has_blocks && unended_line.is_empty();
    for (line_number, bytes) in (piece.first_line..).zip(lines(text)) {
        let Some(line) = parse_line(bytes) else {
            has_stacks = has_stacks || frame::in_perf_chain(bytes).is_some();
            is_skippable &= frame::is_part_of_a_chain(bytes);
            if body::mentions_scheduler_event(bytes) {
                report_unparsed(line_number, bytes, &mut out.problems);
            }
            continue;
        };
        // Lines can be out of order, so the span may grow at either end.
        let instant = Span::new(line.time, line.time);
        span = Some(span.unwrap_or(instant).joined(instant));
        is_skippable &= !bytes.ends_with(END_OF_EVENTS);
        match body::parse(&line, &file.states, wanted, &mut out.payloads) {
            Ok(Some(_)) if line.cpu as usize >= limits::CPUS && line.cpu != NO_CPU => {
                let cpu = line.cpu;
                let max = limits::CPUS;
                return Err(ErrorKind::Limit(format!("line {line_number} is of CPU {cpu}, beyond {max}")));
            }
            Ok(Some(event)) if !file.is_from_other_instance(bytes, &event) => {
                let task = file.namespace.as_ref().map_or(line.task, |ids| ids.on_host(line.task, line.time));
                // A marker, a text that a program wrote into the trace, may open a slice that lasts into a later cut.
                if let KernelEvent::Marker(_) = event {
                    out.seen = Kinds::ACTIVITY;
                    is_skippable = false;
                }
                Record::push_linux(&mut out.records, line.time, line.cpu, task, event);
            }
            Ok(None) if let Some(sample) = sample::parse(&line) => {
                has_stacks = true;
                if file.lacks_switches {
                    let event = KernelEvent::Sampled(sample.comm);
                    Record::push_linux(&mut out.records, line.time, NO_CPU, line.task, event);
                }
            }
            Ok(_) => {
                has_stacks |= line.is_about_a_stack();
                if out.seen == Kinds::NONE && events::activity_named(line.event).is_some() {
                    out.seen = Kinds::ACTIVITY;
                }
            }
            Err(body::NotUnderstood) => report_unparsed(line_number, bytes, &mut out.problems),
        }
    }
    out.skippable_span = if is_skippable { span } else { None };
    file.has_stacks.fetch_or(has_stacks, Relaxed);
    Ok(())
}

#[cold]
fn report_unparsed(line_number: u64, line: &[u8], problems: &mut Problems) {
    problems.add(ProblemKind::UnparsedLines, 1, || {
        let start: String = String::from_utf8_lossy(line.trim_ascii()).chars().take(100).collect();
        format!("line {line_number} looks like an event but was not understood, so open the binary trace if you have it: {start}")
    });
}

/// The last line of a truncated file can end in part of a tid, which would read as another thread's.
fn may_end_within_a_tid(line: &[u8]) -> bool {
    let mut line = Scanner(line);
    let ends_in_number = line.last_unsigned().is_some();
    let Scanner(before_number) = line;
    ends_in_number && before_number.ends_with(b"pid=")
}
