//! Ftrace events as text: tracefs, `trace-cmd report`, `perf script`, atrace and systrace pages.
//!
//! Any line that is no event is passed over, so titles, prompts and the page around the events do no harm.

mod body;
mod index;
mod line;
mod scanner;

use std::io::Write;

use memchr::memmem;

use super::block::{self, Stored};
use super::linux::Action;
use super::linux::state::StateTable;
use super::reader::{Chunk, Cut, Decoded, Format, Output, OwnRecords, Piece, Reader, Record, Scratch};
use super::source::Source;
use crate::error::Fallible;
use crate::event::{Kinds, Mark, ProblemKind};
use line::{Line, lines};

pub const FORMAT: Format = Format {
    id: "text",
    title: "ftrace text",
    extension: "txt",
    recognise,
    open: |file, _, monitor| index::open(file, monitor),
    read_trailer: Stored::from_trailer,
};

fn recognise(head: &[u8]) -> bool {
    // A systrace page can have megabytes of scripts before its first event.
    let signs: [&[u8]; 4] =
        [b"# tracer: ", b"<title>Android System Trace", b"class=\"trace-data\"", b"linuxPerfData"];
    signs.iter().any(|sign| memmem::find(head, sign).is_some())
        || lines(head).any(|line| Line::parse(line).is_some())
}

struct Text {
    source: Source,
    states: StateTable,
    /// Whole lines, with the number of the first. Each chunk's `detail` is an index here.
    pieces: Vec<(std::ops::Range<u64>, u64)>,
    /// Where several instances recorded switches, the one to take them from.
    instance: Option<Vec<u8>>,
    /// Blocks of marks that have other text after them.
    own: OwnRecords,
}

impl Reader for Text {
    fn decode(&self, chunk: &Chunk, wanted: Kinds, scratch: &mut Scratch, out: &mut Decoded) -> Fallible<()> {
        let first_line = self.pieces[chunk.detail as usize].1;
        for (number, bytes) in
            (first_line..).zip(lines(chunk.read(&self.source, &mut scratch.read, &mut out.problems)?))
        {
            let parsed = Line::parse(bytes);
            match parsed.as_ref().map(|line| (line, body::parse(line, &self.states, wanted))) {
                Some((_, Ok(None))) => {}
                Some((_, Ok(Some(Action::Switch(_) | Action::Wake { .. })))) if self.instance.as_ref().is_some_and(|instance| line::instance(bytes) != instance) => {}
                Some((line, Ok(Some(action)))) => {
                    Record::push_linux(&mut out.records, line.time, line.cpu, line.task, action);
                }
                None if !body::mentions_an_event(bytes) => {}
                _ => out.problems.add(ProblemKind::UnparsedLines, 1, || {
                    let start: String = String::from_utf8_lossy(bytes.trim_ascii()).chars().take(100).collect();
                    format!("line {number} looks like an event but was not understood, so open the binary trace if you have it: {start}")
                }),
            }
        }
        Ok(())
    }

    fn with_marks(&self, marks: &[Mark]) -> Fallible<Vec<Piece>> {
        Ok(self.own.replaced_by(block::encode_marks(marks), &self.source))
    }

    /// Drops the events outside the range, with their call chains and loss notices. All else stays.
    fn cut(&self, cut: &Cut, out: &mut Output) -> Fallible<()> {
        let (mut buffer, mut notices) = (Vec::new(), Vec::new());
        let (mut keeps_chain, mut is_in_block) = (true, false);
        cut.monitor.begin("writing the cut", self.source.len());
        for (bytes, _) in &self.pieces {
            cut.monitor.reach(bytes.start)?;
            for whole in self.source.read(bytes.clone(), &mut buffer)?.split_inclusive(|&byte| byte == b'\n')
            {
                let text = whole.trim_ascii_end();
                is_in_block |= text.starts_with(&block::OPENING[1..]);
                match Line::parse(text) {
                    _ if is_in_block && text.starts_with(b"#") => is_in_block = text != b"#-->",
                    Some(line) => {
                        keeps_chain = cut.plan.span.contains(line.time);
                        // The tag that closes a page's events can share the last one's line.
                        let closing =
                            memmem::find(whole, b"</script>").filter(|_| text.ends_with(b"</script>"));
                        out.write_all(if keeps_chain { &notices } else { &[] })?;
                        out.write_all(if keeps_chain {
                            whole
                        } else {
                            closing.map_or(&[], |at| &whole[at..])
                        })?;
                        notices.clear();
                    }
                    None if index::parse_notice(text).is_some() => notices.extend(whole),
                    None if !keeps_chain
                        && (text.is_empty()
                            || text.starts_with(b"\t")
                            || text.trim_ascii_start().starts_with(b"=> ")) => {}
                    None => {
                        keeps_chain = true;
                        out.write_all(whole)?;
                    }
                }
            }
        }
        cut.write_trailer(out)
    }
}
