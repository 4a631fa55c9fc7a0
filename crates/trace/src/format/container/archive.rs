//! Archives of several files, zip and tar: listing their entries, replacing one, and writing a new archive.
//!
//! Throughout, `outer` is the archive and `content` is a file that goes into it.

use std::io::{self, Write};
use std::ops::Range;

use zip::write::SimpleFileOptions;
use zip::{CompressionMethod, ZipArchive, ZipWriter};

use crate::base::error::{ErrorKind, Fallible};
use crate::base::limits;
use crate::format::reader::Output;
use crate::os::source::Source;

const TAR_BLOCK: u64 = 512;
const OWNER_ONLY_MODE: u32 = 0o600;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Archive {
    Zip,
    Tar,
}

/// A file in an archive.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ArchiveEntry {
    pub name: String,
    pub location: EntryLocation,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum EntryLocation {
    /// The entry's index in the zip's directory.
    Zip(usize),
    /// The range of the entry's data, which directly follows its header.
    Tar(Range<u64>),
}

pub fn zip_error(error: zip::result::ZipError) -> ErrorKind {
    ErrorKind::Unreadable(format!(
        "cannot read the zip archive ({error}); unpack it with another tool and open the trace"
    ))
}

impl Archive {
    pub fn recognise(head: &[u8]) -> Option<Archive> {
        if head.starts_with(b"PK\x03\x04") {
            return Some(Archive::Zip);
        }
        let header = tar::Header::from_byte_slice(head.get(..size_of::<tar::Header>())?);
        // A name in a trace can spell the signature at the right offset by chance, so the checksum must match too.
        let mut with_checksum = header.clone();
        with_checksum.set_cksum();
        let has_signature = header.as_ustar().is_some() || header.as_gnu().is_some();
        let is_tar = has_signature && header.cksum().ok()? == with_checksum.cksum().ok()?;
        if is_tar { Some(Archive::Tar) } else { None }
    }

    pub fn entries(self, outer: &Source) -> Fallible<Vec<ArchiveEntry>> {
        let entries = match self {
            Archive::Zip => zip_entries(outer)?,
            Archive::Tar => tar_entries(outer)?,
        };
        if entries.len() > limits::ARCHIVE_ENTRIES {
            let max = limits::ARCHIVE_ENTRIES;
            return Err(ErrorKind::Limit(format!("the archive has more than {max} entries")));
        }
        Ok(entries)
    }

    /// Writes a new archive with one file, which only the user who unpacks it can read.
    pub fn pack(self, name: &str, content: &Source, out: &mut Output) -> io::Result<()> {
        match self {
            Archive::Zip => {
                let mut writer = ZipWriter::new(out);
                add_to_zip(
                    &mut writer,
                    name,
                    SimpleFileOptions::default().unix_permissions(OWNER_ONLY_MODE),
                    content,
                )?;
                writer.finish()?;
            }
            Archive::Tar => {
                let mut header = tar::Header::new_gnu();
                header.set_size(content.len());
                header.set_mode(OWNER_ONLY_MODE);
                header.set_mtime(std::time::UNIX_EPOCH.elapsed().unwrap_or_default().as_secs());
                let mut builder = tar::Builder::new(out);
                builder.append_data(&mut header, name, content.reader(0))?;
                builder.finish()?;
            }
        }
        Ok(())
    }
}

/// Stops at one entry past the limit, so that the caller can tell that there are too many.
fn zip_entries(outer: &Source) -> Fallible<Vec<ArchiveEntry>> {
    let mut archive = ZipArchive::new(outer.reader(0)).map_err(zip_error)?;
    let count = archive.len().min(limits::ARCHIVE_ENTRIES + 1);
    let entry = |index: usize| {
        let name = archive.by_index_raw(index).ok().and_then(|file| Some(file.name().ok()?.to_string()));
        ArchiveEntry { name: name.unwrap_or_default(), location: EntryLocation::Zip(index) }
    };
    Ok((0..count).map(entry).collect())
}

/// The regular files that come before any damage, up to one past the limit on entries.
fn tar_entries(outer: &Source) -> Fallible<Vec<ArchiveEntry>> {
    let mut archive = tar::Archive::new(outer.reader(0));
    let readable = archive.entries_with_seek()?.map_while(Result::ok);
    let files = readable.filter(|file| file.header().entry_type().is_file());
    let entries = files.take(limits::ARCHIVE_ENTRIES + 1).map(|file| {
        let start = file.raw_file_position();
        ArchiveEntry {
            name: String::from_utf8_lossy(&file.path_bytes()).into_owned(),
            location: EntryLocation::Tar(start..start.saturating_add(file.size())),
        }
    });
    Ok(entries.collect())
}

impl ArchiveEntry {
    /// Writes the archive with new content for this entry. The others are copied as they are.
    pub fn replace(&self, outer: &Source, content: &Source, out: &mut Output) -> io::Result<()> {
        match &self.location {
            EntryLocation::Zip(index) => replace_in_zip(outer, *index, content, out),
            EntryLocation::Tar(bytes) => replace_in_tar(outer, bytes, content, out),
        }
    }
}

fn add_to_zip(
    writer: &mut ZipWriter<&mut Output>,
    name: &str,
    options: SimpleFileOptions,
    content: &Source,
) -> io::Result<()> {
    writer.start_file(name, options.large_file(content.len() >= u64::from(u32::MAX)))?;
    content.copy_all(writer)
}

fn replace_in_zip(
    outer: &Source,
    replaced_index: usize,
    content: &Source,
    out: &mut Output,
) -> io::Result<()> {
    let mut archive = ZipArchive::new(outer.reader(0))?;
    let mut writer = ZipWriter::new(out);
    writer.set_raw_comment(archive.comment().into())?;
    for index in 0..archive.len() {
        let entry = archive.by_index_raw(index)?;
        if index != replaced_index {
            writer.raw_copy_file(entry)?;
            continue;
        }
        // The zip crate can read Deflate64 but not write it.
        let method = match entry.compression() {
            CompressionMethod::Stored => CompressionMethod::Stored,
            _ => CompressionMethod::Deflated,
        };
        add_to_zip(&mut writer, &entry.name()?, entry.options().compression_method(method), content)?;
    }
    writer.finish()?;
    Ok(())
}

/// `old` is the range of the replaced entry's data.
fn replace_in_tar(outer: &Source, old: &Range<u64>, content: &Source, out: &mut Output) -> io::Result<()> {
    let header_offset = old.start - TAR_BLOCK;
    let mut header = tar::Header::new_old();
    io::Read::read_exact(&mut outer.reader(header_offset), header.as_mut_bytes())?;
    if header.entry_size()? != old.end - old.start {
        return Err(io::Error::other("its size in the tar archive is in an extended header; unpack it"));
    }
    header.set_size(content.len());
    header.set_cksum();
    outer.copy(0..header_offset, out)?;
    out.write_all(header.as_bytes())?;
    content.copy_all(out)?;
    out.write_all(&vec![0; (content.len().next_multiple_of(TAR_BLOCK) - content.len()) as usize])?;
    outer.copy(old.end.next_multiple_of(TAR_BLOCK).min(outer.len())..outer.len(), out)
}
