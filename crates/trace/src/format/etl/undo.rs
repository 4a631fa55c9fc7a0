//! The way back from an ETL with marks to the bytes that it had before.
//!
//! A mark makes its buffer be packed anew, and a circular file be put in order. So a file with marks also holds a
//! recipe for the original: ranges to copy from the file, and the bytes that it no longer has.

use std::io::{Read, Write};
use std::ops::Range;

use super::Etl;
use super::buffer::Buffer;
use super::record::{Class, Events, UNDO_BLOCK};
use crate::base::error::Fallible;
use crate::base::limits;
use crate::base::wire::{self, Message, fields};
use crate::format::reader::{Piece, Scratch};

/// The fields of the stored message. Offsets and the length are those of the file without the recipe's own buffers.
const FILE_LENGTH: u32 = 1;
const RANGE: u32 = 2;
const BYTES: u32 = 3;
const RANGE_START: u32 = 1;
const RANGE_END: u32 = 2;

/// The original, in pieces of the file as it is.
pub struct Recipe(pub Vec<Piece>);

impl Recipe {
    /// `None` if the file has marks but no recipe that still fits it, as after another program has rewritten it.
    pub fn of(etl: &Etl) -> Fallible<Option<Recipe>> {
        if !etl.buffers.iter().any(|buffer| buffer.has_own_marks || buffer.has_undo_block) {
            return Ok(Some(Recipe(vec![Piece::Keep(0..etl.source.len())])));
        }
        let holders: Vec<&Buffer> = etl.buffers.iter().filter(|buffer| buffer.has_undo_block).collect();
        let Some((first, last)) = holders.first().zip(holders.last()) else { return Ok(None) };
        let mut packed = Vec::new();
        let mut scratch = Scratch::default();
        for buffer in &holders {
            let events = Events::new(buffer.events(&etl.source, &mut scratch)?.0);
            for event in events.filter(|event| event.class == Class::Provider(UNDO_BLOCK)) {
                packed.extend(event.payload);
            }
        }
        let own_bytes = first.bytes.start..last.bytes.end.min(etl.source.len());
        let recipe = Recipe::decode(&packed, own_bytes, etl.source.len());
        Ok(recipe.filter(|recipe| !recipe.copies_marks(etl)))
    }

    fn decode(packed: &[u8], own_bytes: Range<u64>, file_length: u64) -> Option<Recipe> {
        let mut message = Vec::new();
        let limit = limits::unpacked_bytes(file_length);
        zstd::Decoder::new(packed).ok()?.take(limit).read_to_end(&mut message).ok()?;
        let own_length = own_bytes.end - own_bytes.start;
        if wire::number(&message, FILE_LENGTH)? != file_length - own_length {
            return None;
        }
        let mut pieces = Vec::new();
        let mut copied = 0_u64;
        let mut walk = fields(&message);
        for field in &mut walk {
            match field.number {
                BYTES => pieces.push(Piece::New(field.bytes.to_vec())),
                RANGE => {
                    let start = wire::number(field.bytes, RANGE_START)?;
                    let end = wire::number(field.bytes, RANGE_END)?;
                    copied = copied.checked_add(end.checked_sub(start)?)?;
                    if end > file_length - own_length || copied > file_length {
                        return None;
                    }
                    let before = start..end.min(own_bytes.start);
                    let after = start.max(own_bytes.start) + own_length..end + own_length;
                    pieces.extend(
                        [before, after].into_iter().filter(|range| !range.is_empty()).map(Piece::Keep),
                    );
                }
                _ => {}
            }
        }
        walk.finished().map(|()| Recipe(pieces))
    }

    /// An earlier release may have put marks into a buffer that the recipe takes for untouched.
    fn copies_marks(&self, etl: &Etl) -> bool {
        let marked: Vec<&Buffer> = etl.buffers.iter().filter(|buffer| buffer.has_own_marks).collect();
        self.0.iter().any(|piece| {
            let Piece::Keep(range) = piece else { return false };
            let next = marked.partition_point(|buffer| buffer.bytes.end <= range.start);
            marked.get(next).is_some_and(|buffer| buffer.bytes.start < range.end)
        })
    }

    /// The stored form of the recipe for the file that `rewritten` makes of this one.
    pub fn encode_for(&self, rewritten: &[Piece], etl: &Etl) -> Fallible<Vec<u8>> {
        // What is kept of this file, each with its offset in the new one.
        let mut moved: Vec<(Range<u64>, u64)> = Vec::new();
        let mut length = 0;
        for piece in rewritten {
            if let Piece::Keep(range) = piece {
                moved.push((range.clone(), length));
            }
            length += piece.len();
        }
        moved.sort_by_key(|(range, _)| range.start);

        let mut message = Message::default().number(FILE_LENGTH, length);
        for piece in &self.0 {
            let mut rest = match piece {
                Piece::New(bytes) => {
                    message.push(BYTES, bytes);
                    continue;
                }
                Piece::Keep(range) => range.clone(),
            };
            while !rest.is_empty() {
                let next = moved.get(moved.partition_point(|(range, _)| range.end <= rest.start));
                rest.start = match next {
                    Some((range, offset)) if range.start <= rest.start => {
                        let end = range.end.min(rest.end);
                        let copy = Message::default()
                            .number(RANGE_START, offset + rest.start - range.start)
                            .number(RANGE_END, offset + end - range.start);
                        message.push(RANGE, &copy.0);
                        end
                    }
                    _ => {
                        let end = next.map_or(rest.end, |(range, _)| range.start.min(rest.end));
                        message.push(BYTES, &etl.source.bytes(rest.start, end - rest.start)?);
                        end
                    }
                };
            }
        }
        let mut encoder = zstd::Encoder::new(Vec::new(), zstd::DEFAULT_COMPRESSION_LEVEL)?;
        encoder.include_checksum(true)?;
        encoder.write_all(&message.0)?;
        Ok(encoder.finish()?)
    }
}
