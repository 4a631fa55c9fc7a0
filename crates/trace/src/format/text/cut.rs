//! A time slice of a text trace.

use std::borrow::Cow;
use std::io::{self, Write};
use std::ops::Range;

use memchr::memmem;
use rustc_hash::FxHashSet;

use super::line::Line;
use super::{Text, TextPiece, body, colours, frame, quoted, scan};
use crate::base::error::Fallible;
use crate::base::secrets;
use crate::event::Kinds;
use crate::format::linux::{KernelEvent, OpenSlices, events};
use crate::format::payloads::Payloads;
use crate::format::reader::{Cut, Output};

/// The tag that closes a page's events. It can share the last one's line.
pub const END_OF_EVENTS: &[u8] = b"</script>";

const START_OF_SECTION: &[u8] = b"<script class=\"trace-data\"";

/// For a line that is no event.
pub fn is_part_of_a_chain(line: &[u8]) -> bool {
    frame::is_blank_line(line)
        || frame::in_perf_chain(line).is_some()
        || frame::in_ftrace_stack(line).is_some()
}

/// The bytes of each piece, and whether it has only events outside the range and their chains.
fn pieces<'a>(file: &'a Text, cut: &'a Cut) -> impl Iterator<Item = (&'a Range<u64>, bool)> {
    let mut unneeded = cut.unneeded.iter().peekable();
    file.pieces.iter().map(move |TextPiece { bytes, .. }| {
        (bytes, unneeded.next_if(|chunk| chunk.bytes == *bytes).is_some())
    })
}

/// Where in a text a line that is no event lies.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Part {
    /// A header, or the page around the events.
    Frame,
    /// It belongs to the event before it, as a call chain or the rest of a marker does.
    AfterEvent { is_kept: bool },
    /// A page's section of data has opened, and has yet to show what it holds.
    SectionStart,
    /// A section with another source's events, which cannot be cut to the range.
    OtherSection,
}

struct Cutter<'a> {
    out: &'a mut Output,
    is_page: bool,
    part: Part,
    is_in_block: bool,
    /// Loss notices, which are kept if the next event is.
    notices: Vec<u8>,
    /// The opening of a section, until it is known whether that is kept.
    section_start: Vec<u8>,
}

/// The line with the credentials in its fields masked, if it has any. `text` is `whole` without colours and its ending.
fn masked_event(whole: &[u8], text: &[u8], line: &Line) -> Option<Vec<u8>> {
    let kind = match events::named(line.event) {
        _ if line.event == b"command_line" => secrets::Text::CommandLine,
        // trace-cmd prints a thread as `name:tid`, and a thread may be called `passwd`.
        Some(definition) if !definition.kinds.any_of(Kinds::MARKS) => return None,
        _ => secrets::Text::Message,
    };
    let body_at = text.element_offset(line.body.first()?)?;
    let Cow::Owned(body) = kind.masked_bytes(&text[body_at..]) else { return None };
    let ending = &whole[whole.trim_ascii_end().len()..];
    Some([&text[..body_at], &body, ending].concat())
}

impl Cutter<'_> {
    fn event(&mut self, whole: &[u8], text: &[u8], line: &Line, is_kept: bool) -> io::Result<()> {
        self.out.write_all(&std::mem::take(&mut self.section_start))?;
        let notices = std::mem::take(&mut self.notices);
        if is_kept {
            self.out.write_all(&notices)?;
        }
        self.part = Part::AfterEvent { is_kept };
        let masked = if is_kept { masked_event(whole, text, line) } else { None };
        self.part_of_event(masked.as_deref().unwrap_or(whole), text, is_kept)
    }

    fn part_of_event(&mut self, whole: &[u8], text: &[u8], is_kept: bool) -> io::Result<()> {
        // An old page has its events in a string, which a quote ends.
        let closing = [END_OF_EVENTS, b"\\n\";"].into_iter().find(|&closing| text.ends_with(closing));
        let closing_at = closing.and_then(|closing| memmem::rfind(whole, closing));
        let (own, rest) = whole.split_at(closing_at.unwrap_or(whole.len()));
        if is_kept {
            self.out.write_all(own)?;
        }
        if closing.is_some() {
            self.part = Part::Frame;
        }
        self.out.write_all(rest)
    }

    fn other_line(&mut self, whole: &[u8], text: &[u8]) -> io::Result<()> {
        let mut content = text.trim_ascii_start();
        if content.starts_with(START_OF_SECTION) {
            self.part = Part::SectionStart;
            content = content.splitn(2, |&byte| byte == b'>').nth(1).unwrap_or_default().trim_ascii_start();
        }
        if self.part == Part::SectionStart {
            if content.is_empty() {
                self.section_start.extend(whole);
                return Ok(());
            }
            let start = std::mem::take(&mut self.section_start);
            // The page's viewer takes the names of processes from the dump.
            if [&b"#"[..], b"TRACE:", b"PROCESS DUMP"].iter().any(|sign| content.starts_with(sign)) {
                self.part = Part::Frame;
                self.out.write_all(&start)?;
            } else {
                self.part = Part::OtherSection;
            }
        }
        match self.part {
            Part::AfterEvent { is_kept: true } if !is_part_of_a_chain(text) => {
                self.part_of_event(&secrets::Text::Message.masked_bytes(whole), text, true)
            }
            Part::AfterEvent { is_kept } => self.part_of_event(whole, text, is_kept),
            Part::OtherSection | Part::SectionStart => {
                if memmem::find(text, END_OF_EVENTS).is_some() {
                    self.part = Part::Frame;
                }
                Ok(())
            }
            // A header or a pasted prompt can give the recorder's command line. A page's own code must stay as it is.
            Part::Frame if self.is_page && !content.starts_with(b"# ") => self.out.write_all(whole),
            Part::Frame => self.out.write_all(&secrets::Text::CommandLine.masked_bytes(whole)),
        }
    }
}

/// Keeps the events of the range with all that belongs to them, the header, and the page around them.
pub fn write(file: &Text, cut: &Cut, out: &mut Output) -> Fallible<()> {
    let opening = lines_that_open_slices(file, cut)?;
    let mut buffer = Vec::new();
    let mut cutter = Cutter {
        out,
        is_page: file.is_page,
        part: Part::Frame,
        is_in_block: false,
        notices: Vec::new(),
        section_start: Vec::new(),
    };
    cut.monitor.begin("writing the cut", file.source.len());
    for (bytes, is_unneeded) in pieces(file, cut) {
        // It may start with the rest of a chain that is kept.
        if is_unneeded && cutter.part == (Part::AfterEvent { is_kept: false }) && !cutter.is_in_block {
            cutter.notices.clear();
            continue;
        }
        cut.monitor.reach(bytes.start)?;
        let mut offset = bytes.start;
        for whole in file.source.read(bytes.clone(), &mut buffer)?.split_inclusive(|&byte| byte == b'\n') {
            offset += whole.len() as u64;
            let plain = colours::removed_from(whole);
            let text = plain.trim_ascii_end();
            cutter.is_in_block |= text.contains(&b'#') && quoted::opening(text).is_some();
            match Line::parse(text) {
                None if cutter.is_in_block && text.contains(&b'#') => {
                    cutter.is_in_block = !quoted::is_closing(text)
                }
                Some(line) => {
                    let is_kept = cut.plan.reach().contains(line.time) || opening.contains(&offset);
                    cutter.event(whole, text, &line, is_kept)?;
                }
                None if scan::parse_notice(text).is_some() => cutter.notices.extend(whole),
                None => cutter.other_line(whole, text)?,
            }
        }
    }
    cut.write_trailer(out)
}

/// Each by the offset of its end.
fn lines_that_open_slices(file: &Text, cut: &Cut) -> Fallible<FxHashSet<u64>> {
    let mut slices = OpenSlices::default();
    let mut buffer = Vec::new();
    let marker = memmem::Finder::new(b"mark_write");
    cut.monitor.begin("planning the cut", file.source.len());
    for (bytes, _) in pieces(file, cut).filter(|&(_, is_unneeded)| !is_unneeded) {
        cut.monitor.reach(bytes.start)?;
        let mut offset = bytes.start;
        for whole in file.source.read(bytes.clone(), &mut buffer)?.split_inclusive(|&byte| byte == b'\n') {
            offset += whole.len() as u64;
            if marker.find(whole).is_none() {
                continue;
            }
            let plain = colours::removed_from(whole);
            let mut payloads = Payloads::default();
            if let Some(line) =
                Line::parse(plain.trim_ascii_end()).filter(|line| line.time < cut.plan.reach().from)
                && let Ok(Some(KernelEvent::Marker(text))) =
                    body::parse(&line, &file.states, Kinds::MARKS, &mut payloads)
            {
                slices.marker(line.time, line.task.tid, &payloads.text(text).unwrap_or_default(), || offset);
            }
        }
    }
    Ok(slices.finish().into_iter().collect())
}
