//! A time slice of a text trace.

use std::io::Write;
use std::ops::Range;

use memchr::memmem;
use rustc_hash::FxHashSet;

use super::line::Line;
use super::{Text, TextPiece, body, colours, frame, quoted, scan};
use crate::base::error::Fallible;
use crate::event::Kinds;
use crate::format::linux::{KernelEvent, OpenSlices};
use crate::format::payloads::Payloads;
use crate::format::reader::{Cut, Output};

/// The tag that closes a page's events. It can share the last one's line.
pub const END_OF_EVENTS: &[u8] = b"</script>";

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

/// Drops the events outside the range, with their call chains and loss notices. All else stays.
pub fn write(file: &Text, cut: &Cut, out: &mut Output) -> Fallible<()> {
    let opening = lines_that_open_slices(file, cut)?;
    let (mut buffer, mut notices) = (Vec::new(), Vec::new());
    let (mut keeps_chain, mut is_in_block) = (true, false);
    cut.monitor.begin("writing the cut", file.source.len());
    for (bytes, is_unneeded) in pieces(file, cut) {
        // It may start with the rest of a chain that is kept.
        if is_unneeded && !keeps_chain && !is_in_block {
            notices.clear();
            continue;
        }
        cut.monitor.reach(bytes.start)?;
        let mut offset = bytes.start;
        for whole in file.source.read(bytes.clone(), &mut buffer)?.split_inclusive(|&byte| byte == b'\n') {
            offset += whole.len() as u64;
            let plain = colours::removed_from(whole);
            let text = plain.trim_ascii_end();
            is_in_block |= text.contains(&b'#') && quoted::opening(text).is_some();
            match Line::parse(text) {
                None if is_in_block && text.contains(&b'#') => is_in_block = !quoted::is_closing(text),
                Some(line) => {
                    keeps_chain = cut.plan.reach().contains(line.time) || opening.contains(&offset);
                    let closing =
                        memmem::find(whole, END_OF_EVENTS).filter(|_| text.ends_with(END_OF_EVENTS));
                    out.write_all(if keeps_chain { &notices } else { &[] })?;
                    out.write_all(if keeps_chain { whole } else { closing.map_or(&[], |at| &whole[at..]) })?;
                    notices.clear();
                }
                None if scan::parse_notice(text).is_some() => notices.extend(whole),
                None if !keeps_chain && is_part_of_a_chain(text) => {}
                None => {
                    keeps_chain = true;
                    out.write_all(whole)?;
                }
            }
        }
    }
    cut.write_trailer(out)
}

/// Each by the offset of its end.
fn lines_that_open_slices(file: &Text, cut: &Cut) -> Fallible<FxHashSet<u64>> {
    let (mut slices, mut buffer) = (OpenSlices::default(), Vec::new());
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
            let (plain, mut payloads) = (colours::removed_from(whole), Payloads::default());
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
