//! Replaces the block of marks at the end of a file in place, so that a whole block is there at every moment.
//!
//! Readers take the last whole block. So the new block is written first after the old block, then over it, and then
//! the file is truncated:
//!
//! ```text
//! trace old  ->  trace old padding new  ->  trace new leftovers new  ->  trace new
//! ```
//!
//! A *block* is a checksummed run of comment lines. The *trailer* says where the blocks lie at the file's end. In a
//! perf.data, the size field of the last *section* is stretched to cover them. `fault::step` marks a point at which
//! tests can make a write fail.

use std::fs::File;
use std::io::{self, Seek, SeekFrom, Write};

use crate::os::safe_file::fault;
use crate::stored::block::Trailer;

fn write_at(mut file: &File, offset: u64, bytes: &[u8]) -> io::Result<()> {
    file.seek(SeekFrom::Start(offset))?;
    // In tests the write is split, so that a failure can come half-way through, as it can on a full disk.
    let (first, second) = bytes.split_at(if cfg!(test) { bytes.len() / 2 } else { 0 });
    fault::step()?;
    file.write_all(first)?;
    fault::step()?;
    file.write_all(second)
}

fn truncate(file: &File, length: u64) -> io::Result<()> {
    fault::step()?;
    file.set_len(length)
}

/// Sets the size of the format's last section, if it has one to stretch, so that the section ends at `end`. This is one
/// write over existing bytes, which a full disk cannot tear.
fn end_section(mut file: &File, trailer: Trailer, end: u64) -> io::Result<()> {
    let Some((offset, size)) = trailer.size_for(end) else { return Ok(()) };
    fault::step()?;
    file.seek(SeekFrom::Start(offset))?;
    file.write_all(&size)
}

/// Replaces the file's marks with `block`, or removes them if `block` is empty. A section that is stretched over the
/// marks is first shrunk to end before them, so that it never reaches past the end of the file.
pub fn replace_block(file: &File, trailer: Trailer, block: &[u8]) -> io::Result<()> {
    if trailer.marks_end > trailer.marks_start {
        end_section(file, trailer, trailer.marks_start)?;
    }
    let replaced = write_and_tidy(file, trailer, block);
    // Stretches the section again. The marks are safe either way, and if this fails the next save does it.
    let _ = match replaced {
        Ok(()) => file.metadata().and_then(|now| end_section(file, trailer, now.len())),
        Err(_) => end_section(file, trailer, trailer.marks_end),
    };
    replaced
}

fn write_and_tidy(file: &File, trailer: Trailer, block: &[u8]) -> io::Result<()> {
    let Trailer { marks_start, marks_end, .. } = trailer;
    if block.is_empty() {
        return truncate(file, marks_start);
    }
    // Drops what an interrupted save left.
    if file.metadata()?.len() > marks_end {
        truncate(file, marks_end)?;
    }
    let has_old = marks_end > marks_start;
    let final_end = marks_start + block.len() as u64;
    // The padding keeps the first copy of the new block clear of where the second will go.
    let padding = if has_old { vec![b'#'; final_end.saturating_sub(marks_end) as usize] } else { Vec::new() };
    if let Err(error) = write_at(file, marks_end, &[&padding, block].concat()) {
        let _ = truncate(file, marks_end);
        return Err(error);
    }
    // The new marks are saved. If tidying fails, the next save does it.
    if has_old {
        let _ = write_at(file, marks_start, block).and_then(|()| truncate(file, final_end));
    }
    Ok(())
}
