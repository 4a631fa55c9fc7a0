//! Walking a trace's packets, through compressed ones and past damage.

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

const PACKET_TAG: u8 = 0x0A;

fn is_message(bytes: &[u8]) -> bool {
    let mut walk = fields(bytes);
    walk.by_ref().count();
    walk.finished().is_some()
}

fn leading_packets(bytes: &[u8]) -> impl Iterator<Item = Field<'_>> {
    fields(bytes).take_while(|field| field.encoded[0] == PACKET_TAG && is_message(field.bytes))
}

/// There is no signature, and the first byte is a newline, as in many texts.
pub fn recognise(head: &[u8]) -> bool {
    let is_telling = |packet: Field| {
        packet.encoded.iter().any(|&byte| byte < b'\t')
            || wire::find(packet.bytes, packet::CUT_BLOCK).is_some()
    };
    leading_packets(head).take(4).any(is_telling)
}

pub struct Packet<'a> {
    /// Of the packet in the file, with its tag and length.
    pub place: Range<u64>,
    pub body: &'a [u8],
    /// It came out of the compressed packet at `place`.
    pub was_packed: bool,
}

/// Visits every packet, compressed ones unpacked. Returns where a torn or damaged end starts.
pub fn for_each_packet(
    source: &Source,
    monitor: &Monitor,
    problems: &mut Problems,
    visit: impl FnMut(Packet) -> Fallible<()>,
) -> Fallible<u64> {
    for_each_packet_but(source, &[], monitor, problems, visit)
}

/// Of the packet whose body is this chunk, if its length is written in as few bytes as it can be.
fn place_of(chunk: &Chunk) -> Range<u64> {
    let length_bytes = (chunk.bytes.end - chunk.bytes.start).max(1).ilog2() / 7 + 1;
    chunk.bytes.start - 1 - u64::from(length_bytes)..chunk.bytes.end
}

/// The same, but it need not read or visit the `unneeded` chunks, which are packets of the file in their order.
pub fn for_each_packet_but(
    source: &Source,
    unneeded: &[&Chunk],
    monitor: &Monitor,
    problems: &mut Problems,
    mut visit: impl FnMut(Packet) -> Fallible<()>,
) -> Fallible<u64> {
    let mut unneeded = unneeded.iter().copied().map(place_of).peekable();
    let mut window = Window::default();
    let mut unpacked = Vec::new();
    let mut offset = 0;
    while offset < source.len() {
        if let Some(place) = unneeded.next_if(|place| place.start <= offset) {
            if place.start == offset {
                offset = place.end;
            }
            continue;
        }
        monitor.reach(offset)?;
        let mut head = window.at(source, offset, 16)?;
        let available = head.len();
        let length =
            head.split_off_first().filter(|&&tag| tag == PACKET_TAG).and_then(|_| take_varint(&mut head));
        let body_at = available - head.len();
        let end = length.map(|length| offset.saturating_add(body_at as u64).saturating_add(length));
        let size = end
            .filter(|&end| end <= source.len() && end - offset <= limits::RECORD_BYTES)
            .map(|end| (end - offset) as usize);
        let body = match size {
            Some(size) => window.at(source, offset, size)?.get(body_at..size).filter(|body| is_message(body)),
            None => None,
        };
        let (Some(body), Some(end)) = (body, end) else {
            let resumed = next_plausible(source, &mut window, offset + 1, monitor)?;
            match (resumed, size, length) {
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
            None => visit(Packet { place: offset..end, body, was_packed: false })?,
            Some(mut is_whole) => {
                let mut inner = fields(&unpacked);
                for field in inner.by_ref().filter(|field| field.number == TRACE_PACKET) {
                    match is_message(field.bytes) {
                        true => visit(Packet { place: offset..end, body: field.bytes, was_packed: true })?,
                        false => is_whole = false,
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

/// For a compressed packet, whether all of it unpacked.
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

/// The next place where a packet with a sequence id, which nested messages lack, is followed by another.
fn next_plausible(
    source: &Source,
    window: &mut Window,
    from: u64,
    monitor: &Monitor,
) -> Fallible<Option<u64>> {
    const LOOK_AHEAD: usize = 1 << 20;
    for start in (from..source.len()).step_by(LOOK_AHEAD) {
        monitor.reach(start)?;
        let bytes = window.at(source, start, 2 * LOOK_AHEAD)?;
        let is_plausible = |&at: &usize| {
            let Some(first) = fields(&bytes[at..]).next() else { return false };
            let has_id = fields(first.bytes)
                .take(16)
                .any(|field| field.encoded[0] == (packet::SEQUENCE_ID << 3) as u8);
            has_id
                && matches!(bytes.get(at + first.encoded.len()), None | Some(&PACKET_TAG))
                && is_message(first.bytes)
        };
        if let Some(at) =
            memchr::memchr_iter(PACKET_TAG, &bytes[..bytes.len().min(LOOK_AHEAD)]).find(is_plausible)
        {
            return Ok(Some(start + at as u64));
        }
    }
    Ok(None)
}
