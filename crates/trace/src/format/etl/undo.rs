//! Restores an ETL with saved marks to the exact bytes that it had before.
//!
//! Saving a mark repacks its buffer, and puts a circular file in order. So a file with marks also holds a *recipe* for
//! the original: ranges to copy from the file, and the bytes that the file no longer has. The recipe is stored as a
//! zstd-compressed protobuf message.
//!
//! A *mark* is a user's comment on an instant or a range. A *circular* file is one whose newest buffers overwrite its
//! oldest.

use std::io::{Read, Write};
use std::ops::Range;

use super::buffer::Buffer;
use super::file::Etl;
use super::record::{Class, EventIter, UNDO_BLOCK};
use crate::base::error::Fallible;
use crate::base::limits;
use crate::base::wire::{self, Message, fields};
use crate::format::reader::{FilePiece, Scratch};

// The numbers of the stored message's fields. Offsets and the length are those of the file without the
// recipe's buffers.
const FILE_LENGTH: u32 = 1;
const RANGE: u32 = 2;
const BYTES: u32 = 3;
// The numbers of the fields within a `RANGE`.
const RANGE_START: u32 = 1;
const RANGE_END: u32 = 2;

/// The original file, as pieces of the present one.
pub struct UndoRecipe(pub Vec<FilePiece>);

impl UndoRecipe {
    /// The recipe for `etl`. `None` if the file has marks but no recipe that still fits, as after another
    /// program rewrote it.
    pub fn of(etl: &Etl) -> Fallible<Option<UndoRecipe>> {
        if !etl.buffers.iter().any(|buffer| buffer.contents.has_own_marks || buffer.contents.has_undo_block) {
            return Ok(Some(UndoRecipe(vec![FilePiece::Keep(0..etl.source.len())])));
        }
        let recipe_buffers: Vec<&Buffer> =
            etl.buffers.iter().filter(|buffer| buffer.contents.has_undo_block).collect();
        let (Some(first), Some(last)) = (recipe_buffers.first(), recipe_buffers.last()) else {
            return Ok(None);
        };
        let mut packed = Vec::new();
        let mut scratch = Scratch::default();
        for buffer in &recipe_buffers {
            let (data, _) = buffer.events(&etl.source, &mut scratch)?;
            let events = EventIter::new(data);
            for event in events.filter(|event| event.class == Class::Provider(UNDO_BLOCK)) {
                packed.extend(event.payload);
            }
        }
        let recipe_bytes = first.bytes.start..last.bytes.end.min(etl.source.len());
        let recipe = UndoRecipe::decode(&packed, recipe_bytes, etl.source.len());
        Ok(recipe.filter(|recipe| !recipe.copies_marks(etl)))
    }

    /// Decodes a stored recipe. `recipe_bytes` is where the recipe's own buffers lie in the file.
    fn decode(packed: &[u8], recipe_bytes: Range<u64>, file_length: u64) -> Option<UndoRecipe> {
        let mut message = Vec::new();
        let limit = limits::unpacked_bytes(file_length);
        zstd::Decoder::new(packed).ok()?.take(limit).read_to_end(&mut message).ok()?;
        let recipe_length = recipe_bytes.end - recipe_bytes.start;
        if wire::number(&message, FILE_LENGTH)? != file_length - recipe_length {
            return None;
        }
        let mut pieces = Vec::new();
        let mut copied = 0_u64;
        let mut message_fields = fields(&message);
        for field in &mut message_fields {
            match field.number {
                BYTES => pieces.push(FilePiece::New(field.bytes.to_vec())),
                RANGE => {
                    let start = wire::number(field.bytes, RANGE_START)?;
                    let end = wire::number(field.bytes, RANGE_END)?;
                    copied = copied.checked_add(end.checked_sub(start)?)?;
                    if end > file_length - recipe_length || copied > file_length {
                        return None;
                    }
                    // Stored offsets leave out the recipe's buffers, so a range may have to be split around them.
                    let before = start..end.min(recipe_bytes.start);
                    let after = start.max(recipe_bytes.start) + recipe_length..end + recipe_length;
                    pieces.extend(
                        [before, after].into_iter().filter(|range| !range.is_empty()).map(FilePiece::Keep),
                    );
                }
                _ => {}
            }
        }
        message_fields.finished().map(|()| UndoRecipe(pieces))
    }

    /// Whether the recipe copies from a buffer with marks. An earlier release may have saved marks without updating
    /// the recipe.
    fn copies_marks(&self, etl: &Etl) -> bool {
        let marked: Vec<&Buffer> =
            etl.buffers.iter().filter(|buffer| buffer.contents.has_own_marks).collect();
        self.0.iter().any(|piece| {
            let FilePiece::Keep(range) = piece else { return false };
            let next = marked.partition_point(|buffer| buffer.bytes.end <= range.start);
            marked.get(next).is_some_and(|buffer| buffer.bytes.start < range.end)
        })
    }

    /// The stored form of this recipe, adapted to the new file that the pieces `rewritten` make of `etl`.
    pub fn encode_for(&self, rewritten: &[FilePiece], etl: &Etl) -> Fallible<Vec<u8>> {
        // The ranges of the present file that the new one keeps, each with its offset there.
        let mut moved: Vec<(Range<u64>, u64)> = Vec::new();
        let mut length = 0;
        for piece in rewritten {
            if let FilePiece::Keep(range) = piece {
                moved.push((range.clone(), length));
            }
            length += piece.len();
        }
        moved.sort_by_key(|(range, _)| range.start);

        let mut message = Message::default().number(FILE_LENGTH, length);
        for piece in &self.0 {
            let mut rest = match piece {
                FilePiece::New(bytes) => {
                    message.push(BYTES, bytes);
                    continue;
                }
                FilePiece::Keep(range) => range.clone(),
            };
            while !rest.is_empty() {
                let next = moved.get(moved.partition_point(|(range, _)| range.end <= rest.start));
                rest.start = match next {
                    // The new file has these bytes, so the recipe refers to them.
                    Some((range, offset)) if range.start <= rest.start => {
                        let end = range.end.min(rest.end);
                        let copy = Message::default()
                            .number(RANGE_START, offset + rest.start - range.start)
                            .number(RANGE_END, offset + end - range.start);
                        message.push(RANGE, &copy.0);
                        end
                    }
                    // The new file lacks these bytes, so the recipe holds them.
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
