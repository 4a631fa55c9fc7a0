//! A time slice of a text trace.

use std::io::Write;

use memchr::memmem;
use rustc_hash::FxHashSet;

use super::line::Line;
use super::{Text, TextPiece, body, colours, quoted, scan};
use crate::base::error::Fallible;
use crate::event::Kinds;
use crate::format::linux::{KernelEvent, OpenSlices};
use crate::format::payloads::Payloads;
use crate::format::reader::{Cut, Output};

/// Drops the events outside the range, with their call chains and loss notices. All else stays.
pub fn write(file: &Text, cut: &Cut, out: &mut Output) -> Fallible<()> {
    let opening = lines_that_open_slices(file, cut)?;
    let (mut buffer, mut notices, mut offset) = (Vec::new(), Vec::new(), 0);
    let (mut keeps_chain, mut is_in_block) = (true, false);
    cut.monitor.begin("writing the cut", file.source.len());
    for TextPiece { bytes, .. } in &file.pieces {
        cut.monitor.reach(bytes.start)?;
        for whole in file.source.read(bytes.clone(), &mut buffer)?.split_inclusive(|&byte| byte == b'\n') {
            offset += whole.len() as u64;
            let plain = colours::removed_from(whole);
            let text = plain.trim_ascii_end();
            is_in_block |= text.contains(&b'#') && quoted::opening(text).is_some();
            match Line::parse(text) {
                None if is_in_block && text.contains(&b'#') => is_in_block = !quoted::is_closing(text),
                Some(line) => {
                    keeps_chain = cut.plan.reach().contains(line.time) || opening.contains(&offset);
                    // The tag that closes a page's events can share the last one's line.
                    let closing = memmem::find(whole, b"</script>").filter(|_| text.ends_with(b"</script>"));
                    out.write_all(if keeps_chain { &notices } else { &[] })?;
                    out.write_all(if keeps_chain { whole } else { closing.map_or(&[], |at| &whole[at..]) })?;
                    notices.clear();
                }
                None if scan::parse_notice(text).is_some() => notices.extend(whole),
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

/// Each by the number of bytes of lines up to its end.
fn lines_that_open_slices(file: &Text, cut: &Cut) -> Fallible<FxHashSet<u64>> {
    let (mut slices, mut buffer, mut offset) = (OpenSlices::default(), Vec::new(), 0);
    let marker = memmem::Finder::new(b"mark_write");
    cut.monitor.begin("planning the cut", file.source.len());
    for TextPiece { bytes, .. } in &file.pieces {
        cut.monitor.reach(bytes.start)?;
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
