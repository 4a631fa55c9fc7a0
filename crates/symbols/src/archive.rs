//! Unpacks the file that `perf archive` writes into a temporary folder, with a subfolder for each build id.

use std::fs::{self, File};
use std::io::{self, BufRead, BufReader, Read};
use std::ops::RangeInclusive;
use std::path::Path;

use runlane_trace::base::bytes::text;
use runlane_trace::base::limits;
use runlane_trace::base::monitor::Monitor;
use tempfile::TempDir;

use super::MissingSymbols;
use super::files::{self, parts};

/// The lengths, in hexadecimal digits, that a build id can have.
const BUILD_ID_DIGITS: RangeInclusive<usize> = 16..=64;

pub fn unpack(path: &Path, monitor: &Monitor) -> Result<TempDir, MissingSymbols> {
    let file = files::open(path, limits::SYMBOL_FILE_BYTES)?;
    let folder = tempfile::tempdir().map_err(|error| MissingSymbols::unreadable(path, error))?;
    unpack_into(file, folder.path(), monitor).map_err(|error| {
        MissingSymbols::unreadable(path, format!("it is damaged or not a `perf archive` ({error})"))
    })?;
    Ok(folder)
}

fn unpack_into(file: File, folder: &Path, monitor: &Monitor) -> io::Result<()> {
    let limit = limits::unpacked_bytes(file.metadata()?.len()).min(limits::SYMBOL_FILE_BYTES);
    let mut packed = BufReader::new(file);
    let is_bzip2 = packed.fill_buf()?.starts_with(b"BZh");
    let plain: Box<dyn Read> =
        if is_bzip2 { Box::new(bzip2::bufread::MultiBzDecoder::new(packed)) } else { Box::new(packed) };
    for entry in tar::Archive::new(plain.take(limit)).entries()? {
        if monitor.is_stopped() {
            break;
        }
        let mut entry = entry?;
        let path = text(&entry.path_bytes());
        // The output path is made only of hexadecimal digits and a fixed name, so no entry can leave the folder.
        let (id, name) = match parts(&path)[..] {
            [.., id, name @ ("elf" | "debug" | "vdso" | "kallsyms")] => (id, name),
            [.., "[kernel.kallsyms]", id] => (id, "kallsyms"),
            [.., id] => (id, "elf"),
            [] => continue,
        };
        if entry.header().entry_type().is_file()
            && BUILD_ID_DIGITS.contains(&id.len())
            && id.bytes().all(|byte| byte.is_ascii_hexdigit())
        {
            fs::create_dir_all(folder.join(id))?;
            io::copy(&mut entry, &mut File::create(folder.join(id).join(name))?)?;
        }
    }
    Ok(())
}
