//! Writes a time range of a text trace, by copying the lines to keep.
//!
//! Throughout, `raw_line` is a line as the file has it, and `text` is the same line without colours and its ending.
//!
//! The new file is the *cut*. A *piece* is a range of whole lines, about 256 KiB. *Blocks* are runlane's own data
//! within a trace, such as the user's marks. A *loss notice* is a line that says that events are missing. A *marker* is
//! a text that a program wrote into the trace, and may open or close a *slice*, a named piece of work.

use std::borrow::Cow;
use std::io::{self, Write};
use std::ops::Range;

use memchr::memmem;
use rustc_hash::FxHashSet;

use super::file::{TextPiece, TextTrace};
use super::layouts::parse_line;
use super::line::{END_OF_EVENTS, EventLine};
use super::{body, colours, frame, quoted, scan};
use crate::base::error::Fallible;
use crate::base::secrets;
use crate::event::Kinds;
use crate::format::linux::{KernelEvent, OpenSlices, events};
use crate::format::payloads::Payloads;
use crate::format::reader::{Cut, Output};

/// The tag that opens a section of data in an HTML page.
const START_OF_SECTION: &[u8] = b"<script class=\"trace-data\"";

/// The byte range of each piece, and whether the piece is unneeded: it has only events outside the cut and
/// their stacks.
fn pieces<'a>(file: &'a TextTrace, cut: &'a Cut) -> impl Iterator<Item = (&'a Range<u64>, bool)> {
    let mut unneeded = cut.unneeded.iter().peekable();
    file.pieces.iter().map(move |TextPiece { bytes, .. }| {
        // Both lists are in file order, so only the next unneeded chunk can be this piece.
        let is_unneeded = unneeded.next_if(|chunk| chunk.bytes == *bytes).is_some();
        (bytes, is_unneeded)
    })
}

/// What part of the file the cutter is in. This decides what happens to a line that is no event.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Region {
    /// A header, or the HTML page around the events. Such lines are kept.
    OutsideEvents,
    /// The lines belong to the event before them, as a call chain or the rest of a marker does.
    AfterEvent { is_kept: bool },
    /// A page's section of data has opened, and has not yet shown what it holds.
    SectionStart,
    /// A section with events from another source, which cannot be cut to the range and is left out.
    OtherSection,
}

struct TextCutter<'a> {
    out: &'a mut Output,
    is_html: bool,
    region: Region,
    /// The lines are those of one of runlane's old blocks, which the cut leaves out.
    is_in_block: bool,
    /// The lines of loss notices since the last event. They are kept if the next event is.
    notices: Vec<u8>,
    /// The opening lines of a section, held until it is known whether the section is kept.
    section_start: Vec<u8>,
}

/// The line with the credentials in its fields masked, or `None` if it has none.
fn masked_event(raw_line: &[u8], text: &[u8], line: &EventLine) -> Option<Vec<u8>> {
    let kind = match events::named(line.event) {
        _ if line.event == b"command_line" => secrets::TextKind::CommandLine,
        // The scheduler's events are left alone: trace-cmd prints a thread as `name:tid`, and a thread may be
        // called `passwd`.
        Some(definition) if !definition.kinds.intersects(Kinds::MARKS) => return None,
        _ => secrets::TextKind::Message,
    };
    let body_offset = text.element_offset(line.body.first()?)?;
    let Cow::Owned(body) = kind.masked_bytes(&text[body_offset..]) else { return None };
    let ending = &raw_line[raw_line.trim_ascii_end().len()..];
    Some([&text[..body_offset], &body, ending].concat())
}

impl TextCutter<'_> {
    /// Takes a line that is an event.
    fn event(&mut self, raw_line: &[u8], text: &[u8], line: &EventLine, is_kept: bool) -> io::Result<()> {
        self.out.write_all(&std::mem::take(&mut self.section_start))?;
        let notices = std::mem::take(&mut self.notices);
        if is_kept {
            self.out.write_all(&notices)?;
        }
        self.region = Region::AfterEvent { is_kept };
        let masked = if is_kept { masked_event(raw_line, text, line) } else { None };
        self.write_event_line(masked.as_deref().unwrap_or(raw_line), text, is_kept)
    }

    /// Writes an event's line, or a line that belongs to an event, if it `is_kept`. Any markup at its end that closes
    /// the page's events is written either way.
    fn write_event_line(&mut self, raw_line: &[u8], text: &[u8], is_kept: bool) -> io::Result<()> {
        // An old systrace page has its events in a JavaScript string, which a quote ends.
        let closing = [END_OF_EVENTS, b"\\n\";"].into_iter().find(|&closing| text.ends_with(closing));
        let closing_offset = closing.and_then(|closing| memmem::rfind(raw_line, closing));
        let (event_text, rest) = raw_line.split_at(closing_offset.unwrap_or(raw_line.len()));
        if is_kept {
            self.out.write_all(event_text)?;
        }
        if closing.is_some() {
            self.region = Region::OutsideEvents;
        }
        self.out.write_all(rest)
    }

    /// Takes a line that is neither an event nor a loss notice.
    fn other_line(&mut self, raw_line: &[u8], text: &[u8]) -> io::Result<()> {
        let mut content = text.trim_ascii_start();
        if content.starts_with(START_OF_SECTION) {
            self.region = Region::SectionStart;
            content = content.splitn(2, |&byte| byte == b'>').nth(1).unwrap_or_default().trim_ascii_start();
        }
        if self.region == Region::SectionStart {
            if content.is_empty() {
                self.section_start.extend(raw_line);
                return Ok(());
            }
            let start = std::mem::take(&mut self.section_start);
            // Sections of ftrace text are kept. So is the process dump, from which the page's viewer takes names.
            if [&b"#"[..], b"TRACE:", b"PROCESS DUMP"].iter().any(|sign| content.starts_with(sign)) {
                self.region = Region::OutsideEvents;
                self.out.write_all(&start)?;
            } else {
                self.region = Region::OtherSection;
            }
        }
        match self.region {
            Region::AfterEvent { is_kept: true } if !frame::is_part_of_a_chain(text) => {
                let is_kept = true;
                self.write_event_line(&secrets::TextKind::Message.masked_bytes(raw_line), text, is_kept)
            }
            Region::AfterEvent { is_kept } => self.write_event_line(raw_line, text, is_kept),
            Region::OtherSection | Region::SectionStart => {
                if memmem::find(text, END_OF_EVENTS).is_some() {
                    self.region = Region::OutsideEvents;
                }
                Ok(())
            }
            // A header or a pasted prompt can give the recorder's command line. A page's own code must stay as it is.
            Region::OutsideEvents if self.is_html && !content.starts_with(b"# ") => {
                self.out.write_all(raw_line)
            }
            Region::OutsideEvents => {
                self.out.write_all(&secrets::TextKind::CommandLine.masked_bytes(raw_line))
            }
        }
    }
}

/// Keeps the events of the range with all lines that belong to them, the header, and any HTML page around them.
pub fn write(file: &TextTrace, cut: &Cut, out: &mut Output) -> Fallible<()> {
    let slice_openers = lines_that_open_slices(file, cut)?;
    let mut buffer = Vec::new();
    let mut cutter = TextCutter {
        out,
        is_html: file.is_html,
        region: Region::OutsideEvents,
        is_in_block: false,
        notices: Vec::new(),
        section_start: Vec::new(),
    };
    cut.monitor.begin("writing the cut", file.source.len());
    for (bytes, is_unneeded) in pieces(file, cut) {
        // After a kept event even an unneeded piece must be read, since it may start with the rest of that
        // event's stack.
        if is_unneeded && cutter.region == (Region::AfterEvent { is_kept: false }) && !cutter.is_in_block {
            cutter.notices.clear();
            continue;
        }
        cut.monitor.advance_to(bytes.start)?;
        let mut offset = bytes.start;
        for raw_line in file.source.read(bytes.clone(), &mut buffer)?.split_inclusive(|&byte| byte == b'\n') {
            // `offset` becomes the end of the line, by which `slice_openers` names lines.
            offset += raw_line.len() as u64;
            let plain = colours::removed_from(raw_line);
            let text = plain.trim_ascii_end();
            cutter.is_in_block |= text.contains(&b'#') && quoted::opening(text).is_some();
            match parse_line(text) {
                None if cutter.is_in_block && text.contains(&b'#') => {
                    cutter.is_in_block = !quoted::is_closing(text)
                }
                Some(line) => {
                    // `reach` is the range that the user asked for.
                    let is_kept = cut.plan.reach().contains(line.time) || slice_openers.contains(&offset);
                    cutter.event(raw_line, text, &line, is_kept)?;
                }
                None if scan::parse_notice(text).is_some() => cutter.notices.extend(raw_line),
                None => cutter.other_line(raw_line, text)?,
            }
        }
    }
    cut.write_trailer(out)
}

/// The marker lines before the range whose slices are still open when it starts. Each is given by the offset
/// of its end.
fn lines_that_open_slices(file: &TextTrace, cut: &Cut) -> Fallible<FxHashSet<u64>> {
    let mut slices = OpenSlices::default();
    let mut buffer = Vec::new();
    let marker = memmem::Finder::new(b"mark_write");
    cut.monitor.begin("planning the cut", file.source.len());
    for (bytes, _) in pieces(file, cut).filter(|&(_, is_unneeded)| !is_unneeded) {
        cut.monitor.advance_to(bytes.start)?;
        let mut offset = bytes.start;
        for raw_line in file.source.read(bytes.clone(), &mut buffer)?.split_inclusive(|&byte| byte == b'\n') {
            offset += raw_line.len() as u64;
            if marker.find(raw_line).is_none() {
                continue;
            }
            let plain = colours::removed_from(raw_line);
            let mut payloads = Payloads::default();
            if let Some(line) =
                parse_line(plain.trim_ascii_end()).filter(|line| line.time < cut.plan.reach().from)
                && let Ok(Some(KernelEvent::Marker(text))) =
                    body::parse(&line, &file.states, Kinds::MARKS, &mut payloads)
            {
                slices.marker(line.time, line.task.tid, &payloads.text(text).unwrap_or_default(), || offset);
            }
        }
    }
    Ok(slices.finish().into_iter().collect())
}
