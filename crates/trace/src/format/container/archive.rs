//! Archives of several files: zip and tar.

use std::io::{self, Write};
use std::ops::Range;

use zip::write::SimpleFileOptions;
use zip::{CompressionMethod, ZipArchive, ZipWriter};

use crate::base::error::{ErrorKind, Fallible};
use crate::base::limits;
use crate::format::reader::Output;
use crate::os::source::Source;

const TAR_BLOCK: u64 = 512;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Archive {
    Zip,
    Tar,
}

/// A file in an archive.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Entry {
    pub name: String,
    pub place: Place,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Place {
    /// Its number in the directory.
    Zip(usize),
    /// Its bytes, which directly follow its header.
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
        // A name in a trace can put the signature in its place.
        let mut summed = header.clone();
        summed.set_cksum();
        let has_signature = header.as_ustar().is_some() || header.as_gnu().is_some();
        (has_signature && header.cksum().ok()? == summed.cksum().ok()?).then_some(Archive::Tar)
    }

    pub fn entries(self, outer: &Source) -> Fallible<Vec<Entry>> {
        let entries = match self {
            Archive::Zip => zip_entries(outer)?,
            Archive::Tar => tar_entries(outer)?,
        };
        if entries.len() > limits::ARCHIVE_ENTRIES {
            let most = limits::ARCHIVE_ENTRIES;
            return Err(ErrorKind::Limit(format!("the archive has more than {most} entries")));
        }
        Ok(entries)
    }

    /// Writes an archive of this one file, which unpacks as private to whoever does so.
    pub fn pack(self, name: &str, content: &Source, out: &mut Output) -> io::Result<()> {
        match self {
            Archive::Zip => {
                let mut writer = ZipWriter::new(out);
                add_to_zip(&mut writer, name, SimpleFileOptions::default().unix_permissions(0o600), content)?;
                writer.finish()?;
            }
            Archive::Tar => {
                let mut header = tar::Header::new_gnu();
                header.set_size(content.len());
                header.set_mode(0o600);
                header.set_mtime(std::time::UNIX_EPOCH.elapsed().unwrap_or_default().as_secs());
                let mut builder = tar::Builder::new(out);
                builder.append_data(&mut header, name, content.reader(0))?;
                builder.finish()?;
            }
        }
        Ok(())
    }
}

fn zip_entries(outer: &Source) -> Fallible<Vec<Entry>> {
    let mut archive = ZipArchive::new(outer.reader(0)).map_err(zip_error)?;
    let count = archive.len().min(limits::ARCHIVE_ENTRIES + 1);
    let entry = |number: usize| {
        let name = archive.by_index_raw(number).ok().and_then(|file| Some(file.name().ok()?.to_string()));
        Entry { name: name.unwrap_or_default(), place: Place::Zip(number) }
    };
    Ok((0..count).map(entry).collect())
}

/// Those before any damage.
fn tar_entries(outer: &Source) -> Fallible<Vec<Entry>> {
    let mut archive = tar::Archive::new(outer.reader(0));
    let readable = archive.entries_with_seek()?.map_while(Result::ok);
    let files = readable.filter(|file| file.header().entry_type().is_file());
    let entries = files.take(limits::ARCHIVE_ENTRIES + 1).map(|file| {
        let start = file.raw_file_position();
        Entry {
            name: String::from_utf8_lossy(&file.path_bytes()).into_owned(),
            place: Place::Tar(start..start.saturating_add(file.size())),
        }
    });
    Ok(entries.collect())
}

impl Entry {
    /// Writes the archive with new content for this entry. The others are copied as they are.
    pub fn replace(&self, outer: &Source, content: &Source, out: &mut Output) -> io::Result<()> {
        match &self.place {
            Place::Zip(number) => replace_in_zip(outer, *number, content, out),
            Place::Tar(bytes) => replace_in_tar(outer, bytes, content, out),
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

fn replace_in_zip(outer: &Source, replaced: usize, content: &Source, out: &mut Output) -> io::Result<()> {
    let mut archive = ZipArchive::new(outer.reader(0))?;
    let mut writer = ZipWriter::new(out);
    writer.set_raw_comment(archive.comment().into())?;
    for number in 0..archive.len() {
        let entry = archive.by_index_raw(number)?;
        if number != replaced {
            writer.raw_copy_file(entry)?;
            continue;
        }
        // Deflate64 can only be read.
        let method = match entry.compression() {
            CompressionMethod::Stored => CompressionMethod::Stored,
            _ => CompressionMethod::Deflated,
        };
        add_to_zip(&mut writer, &entry.name()?, entry.options().compression_method(method), content)?;
    }
    writer.finish()?;
    Ok(())
}

fn replace_in_tar(outer: &Source, old: &Range<u64>, content: &Source, out: &mut Output) -> io::Result<()> {
    let header_at = old.start - TAR_BLOCK;
    let mut header = tar::Header::new_old();
    io::Read::read_exact(&mut outer.reader(header_at), header.as_mut_bytes())?;
    if header.entry_size()? != old.end - old.start {
        return Err(io::Error::other("its size in the tar archive is in an extended header; unpack it"));
    }
    header.set_size(content.len());
    header.set_cksum();
    outer.copy(0..header_at, out)?;
    out.write_all(header.as_bytes())?;
    content.copy_all(out)?;
    out.write_all(&vec![0; (content.len().next_multiple_of(TAR_BLOCK) - content.len()) as usize])?;
    outer.copy(old.end.next_multiple_of(TAR_BLOCK).min(outer.len())..outer.len(), out)
}
