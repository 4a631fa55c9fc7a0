//! Replaces a file's content without replacing the file, so that its hard links and its attributes stay.
//!
//! The part that changes is first *staged* at the end of the file, with a footer that says which version is whole.
//! Below, `same` is the start that both versions share:
//!
//! ```text
//! same old                          ->  same old ... footer(old)  ->  same old new footer(old)
//! ->  same old new footer(new)      ->  same new new footer(new)  ->  same new
//! ```
//!
//! After a kill, [`whole_content`] reads the whole version under any of the file's names, and [`finish`] tidies up.
//! `fault::step` marks a point at which tests can make a write fail.

use std::fs::File;
use std::io::{self, BufWriter, Read, Seek, SeekFrom, Write};

use super::safe_file::fault;
use super::source::Source;
use crate::base::bytes::{Cursor, Endian};

const MAGIC: &[u8; 16] = b"runlane-saving-1";
/// Four 64-bit numbers and [`MAGIC`].
const FOOTER_BYTES: u64 = 48;
const BLOCK_BYTES: u64 = 1 << 20;

#[derive(Clone, Copy)]
struct Footer {
    old_length: u64,
    /// The length of the start that both versions share.
    same_length: u64,
    new_length: u64,
    /// Whether the changed part has been staged completely.
    is_new_whole: bool,
}

impl Footer {
    /// Where the changed part is staged, past the ends of both versions. `None` if the lengths are impossible.
    fn staged(self) -> Option<std::ops::Range<u64>> {
        let start = self.old_length.max(self.new_length);
        Some(start..start.checked_add(self.new_length.checked_sub(self.same_length)?)?)
    }

    fn read(source: &Source) -> io::Result<Option<Footer>> {
        let Some(footer_offset) = source.len().checked_sub(FOOTER_BYTES) else { return Ok(None) };
        let bytes = source.bytes(footer_offset, FOOTER_BYTES)?;
        let parse = || {
            let mut numbers = Cursor::new(bytes.strip_suffix(MAGIC)?, Endian::Little);
            let footer = Footer {
                old_length: numbers.u64()?,
                same_length: numbers.u64()?,
                new_length: numbers.u64()?,
                is_new_whole: numbers.u64()? != 0,
            };
            (footer.staged()?.end == footer_offset).then_some(footer)
        };
        Ok(parse())
    }

    fn write(self, mut file: &File, footer_offset: u64) -> io::Result<()> {
        let numbers = [self.old_length, self.same_length, self.new_length, self.is_new_whole.into()];
        fault::step()?;
        file.seek(SeekFrom::Start(footer_offset))?;
        file.write_all(&[numbers.map(u64::to_le_bytes).as_flattened(), MAGIC].concat())?;
        file.sync_data()
    }
}

/// The length of the start that both files share.
fn common_start(old: &Source, new: &Source) -> io::Result<u64> {
    let mut length = 0;
    loop {
        let old_block = old.bytes(length, BLOCK_BYTES)?;
        let new_block = new.bytes(length, BLOCK_BYTES)?;
        let same = old_block.iter().zip(&new_block).take_while(|(old, new)| old == new).count() as u64;
        length += same;
        if same < BLOCK_BYTES {
            return Ok(length);
        }
    }
}

/// Copies the range `bytes` of `source` to `offset` in `file`. It seeks before each write, because `source` may be
/// `file` itself, whose position a read moves on Windows.
fn copy_into(mut file: &File, offset: u64, source: &Source, bytes: std::ops::Range<u64>) -> io::Result<()> {
    let mut buffer = Vec::new();
    for start in bytes.clone().step_by(BLOCK_BYTES as usize) {
        let block = source.read(start..bytes.end.min(start + BLOCK_BYTES), &mut buffer)?;
        fault::step()?;
        file.seek(SeekFrom::Start(offset + start - bytes.start))?;
        file.write_all(block)?;
    }
    file.sync_data()
}

/// Gives `file` the content of `new`. After a failure the file has its old content.
pub fn overwrite(mut file: &File, new: &Source) -> io::Result<()> {
    let old = Source::new(file.try_clone()?)?;
    let same_length = common_start(&old, new)?;
    let footer = Footer { old_length: old.len(), same_length, new_length: new.len(), is_new_whole: false };
    let staged = footer.staged().ok_or(io::ErrorKind::FileTooLarge)?;
    let mut stage = || {
        footer.write(file, staged.end)?;
        // The room that the new version grows into is taken now, so that a full disk cannot stop it half-way.
        file.seek(SeekFrom::Start(old.len()))?;
        let mut out = BufWriter::with_capacity(BLOCK_BYTES as usize, file);
        io::copy(&mut io::repeat(0).take(staged.start - old.len()), &mut out)?;
        out.flush()?;
        copy_into(file, staged.start, new, same_length..new.len())?;
        Footer { is_new_whole: true, ..footer }.write(file, staged.end)
    };
    if let Err(error) = stage() {
        let _ = fault::step().and_then(|()| file.set_len(old.len()));
        return Err(error);
    }
    // The new version is saved. If tidying fails, the next save does it.
    let _ = finish(file);
    Ok(())
}

/// Completes or undoes an [`overwrite`] that was interrupted, if there was one.
pub fn finish(file: &File) -> io::Result<()> {
    let source = Source::new(file.try_clone()?)?;
    let Some(footer) = Footer::read(&source)? else { return Ok(()) };
    if footer.is_new_whole {
        copy_into(file, footer.same_length, &source, footer.staged().unwrap_or_default())?;
    }
    fault::step()?;
    file.set_len(if footer.is_new_whole { footer.new_length } else { footer.old_length })
}

/// The content that [`finish`] would leave, read without changing the file.
pub fn whole_content(source: &Source) -> io::Result<Source> {
    match Footer::read(source)? {
        None => Ok(source.clone()),
        Some(footer) if !footer.is_new_whole => Ok(source.up_to(footer.old_length)),
        Some(footer) => {
            let mut out = BufWriter::new(tempfile::tempfile()?);
            source.copy(0..footer.same_length, &mut out)?;
            source.copy(footer.staged().unwrap_or_default(), &mut out)?;
            Source::written(out)
        }
    }
}
