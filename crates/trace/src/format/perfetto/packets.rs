//! Walks a trace's packets in file order. It unpacks compressed packets, and resumes after damage.

use std::io::Read;
use std::ops::Range;

use super::schema::{TRACE_PACKET, packet};
use crate::base::bytes::take_varint;
use crate::base::error::Fallible;
use crate::base::limits;
use crate::base::monitor::Monitor;
use crate::base::wire::{self, Field, fields};
use crate::event::Problems;
use crate::format::reader::Chunk;
use crate::os::source::{Source, Window};

/// The first byte of every packet: the tag of field 1 with a length.
const PACKET_TAG: u8 = 0x0A;

/// Whether all of `bytes` parses as protobuf fields.
pub fn is_message(bytes: &[u8]) -> bool {
    let mut walk = fields(bytes);
    walk.by_ref().count();
    walk.finished().is_some()
}

fn leading_packets(bytes: &[u8]) -> impl Iterator<Item = Field<'_>> {
    fields(bytes).take_while(|field| field.encoded[0] == PACKET_TAG && is_message(field.bytes))
}

/// Whether a file starts like a Perfetto trace. There is no signature, and the first byte is a newline, as in many
/// texts. So one of the first four packets must have a control byte that text lacks, or be the block with which runlane
/// describes an exported range.
pub fn recognise(head: &[u8]) -> bool {
    let is_not_text = |packet: Field| {
        packet.encoded.iter().any(|&byte| byte < b'\t')
            || wire::find(packet.bytes, packet::CUT_BLOCK).is_some()
    };
    leading_packets(head).take(4).any(is_not_text)
}

pub struct Packet<'a> {
    /// Where the packet is in the file, with its tag and length.
    pub bytes: Range<u64>,
    pub body: &'a [u8],
    /// The packet came out of a compressed one, and `bytes` is where that one is.
    pub was_packed: bool,
}

/// Visits every packet. Returns the offset at which a torn or damaged end starts, or else the file's length.
pub fn for_each_packet(
    source: &Source,
    monitor: &Monitor,
    problems: &mut Problems,
    visit: impl FnMut(Packet) -> Fallible<()>,
) -> Fallible<u64> {
    let no_unneeded_chunks = &[];
    for_each_packet_except(source, no_unneeded_chunks, monitor, problems, visit)
}

/// Where the packet whose body is `chunk` lies, assuming that its length is encoded in as few bytes as possible.
fn packet_bytes(chunk: &Chunk) -> Range<u64> {
    // The length is a varint with 7 bits in each byte, and one byte of tag comes before it.
    let length_bytes = (chunk.bytes.end - chunk.bytes.start).max(1).ilog2() / 7 + 1;
    chunk.bytes.start - 1 - u64::from(length_bytes)..chunk.bytes.end
}

/// Like [`for_each_packet`], but may skip the `unneeded` chunks, which must be packets of the file, in file order.
pub fn for_each_packet_except(
    source: &Source,
    unneeded: &[&Chunk],
    monitor: &Monitor,
    problems: &mut Problems,
    mut visit: impl FnMut(Packet) -> Fallible<()>,
) -> Fallible<u64> {
    let mut unneeded = unneeded.iter().copied().map(packet_bytes).peekable();
    let mut window = Window::default();
    let mut unpacked = Vec::new();
    let mut offset = 0;
    while offset < source.len() {
        if let Some(skipped) = unneeded.next_if(|skipped| skipped.start <= offset) {
            // If the packet's length was padded, the offsets differ and the packet is read after all.
            if skipped.start == offset {
                offset = skipped.end;
            }
            continue;
        }
        monitor.advance_to(offset)?;
        // 16 bytes are enough for the tag and the longest varint, which has 10.
        let mut head = window.at(source, offset, 16)?;
        let available = head.len();
        let has_packet_tag = head.split_off_first() == Some(&PACKET_TAG);
        let length = if has_packet_tag { take_varint(&mut head) } else { None };
        let body_at = available - head.len();
        let end = length.map(|length| offset.saturating_add(body_at as u64).saturating_add(length));
        let size = end
            .filter(|&end| end <= source.len() && end - offset <= limits::RECORD_BYTES)
            .map(|end| (end - offset) as usize);
        let body = match size {
            Some(size) => window.at(source, offset, size)?.get(body_at..size).filter(|body| is_message(body)),
            None => None,
        };
        // The packet is torn, damaged or too large.
        let (Some(body), Some(end)) = (body, end) else {
            let resumed = next_plausible(source, &mut window, offset + 1, monitor)?;
            match (resumed, size, length) {
                // The packet lies within the file, so it was refused for its size.
                (None, None, Some(length)) if end <= Some(source.len()) => {
                    limits::check_record("a packet", length).map(drop)?
                }
                (None, None, _) => problems.truncated("a packet", offset),
                _ => problems.damaged("the packet", offset),
            }
            let Some(resumed) = resumed else { return Ok(offset) };
            offset = resumed;
            continue;
        };
        match unpack(body, &mut unpacked)? {
            None => visit(Packet { bytes: offset..end, body, was_packed: false })?,
            Some(mut is_whole) => {
                let mut inner = fields(&unpacked);
                for field in inner.by_ref().filter(|field| field.number == TRACE_PACKET) {
                    if is_message(field.bytes) {
                        visit(Packet { bytes: offset..end, body: field.bytes, was_packed: true })?;
                    } else {
                        is_whole = false;
                    }
                }
                if !is_whole || inner.finished().is_none() {
                    problems.damaged("part of the compressed packet", offset);
                }
            }
        }
        offset = end;
    }
    Ok(offset)
}

/// Unpacks a compressed packet into `out`, and returns whether all of it unpacked. `None` for any other packet.
fn unpack(body: &[u8], out: &mut Vec<u8>) -> Fallible<Option<bool>> {
    let Some(field) =
        fields(body).find(|field| matches!(field.number, packet::DEFLATED_PACKETS | packet::ZSTD_PACKETS))
    else {
        return Ok(None);
    };
    let decoder: Box<dyn Read> = match field.number {
        packet::ZSTD_PACKETS => Box::new(zstd::Decoder::with_buffer(field.bytes)?),
        _ => Box::new(flate2::bufread::ZlibDecoder::new(field.bytes)),
    };
    out.clear();
    let is_whole = decoder.take(limits::RECORD_BYTES + 1).read_to_end(out).is_ok();
    limits::check_record("a compressed packet", out.len() as u64)?;
    Ok(Some(is_whole))
}

/// Guesses where a packet starts, at `from` or later: it must have a sequence id, which nested messages lack, and be
/// followed by another packet or the end.
fn next_plausible(
    source: &Source,
    window: &mut Window,
    from: u64,
    monitor: &Monitor,
) -> Fallible<Option<u64>> {
    const LOOK_AHEAD: usize = 1 << 20;
    for start in (from..source.len()).step_by(LOOK_AHEAD) {
        monitor.advance_to(start)?;
        let bytes = window.at(source, start, 2 * LOOK_AHEAD)?;
        let is_plausible = |&candidate: &usize| {
            let Some(first) = fields(&bytes[candidate..]).next() else { return false };
            // Only the first 16 fields are searched, to bound the work. The tag of a varint field is its number shifted
            // left by 3.
            let has_id = fields(first.bytes)
                .take(16)
                .any(|field| field.encoded[0] == (packet::SEQUENCE_ID << 3) as u8);
            has_id
                && matches!(bytes.get(candidate + first.encoded.len()), None | Some(&PACKET_TAG))
                && is_message(first.bytes)
        };
        if let Some(candidate) =
            memchr::memchr_iter(PACKET_TAG, &bytes[..bytes.len().min(LOOK_AHEAD)]).find(is_plausible)
        {
            return Ok(Some(start + candidate as u64));
        }
    }
    Ok(None)
}
