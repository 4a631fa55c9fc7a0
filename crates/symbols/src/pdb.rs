//! Names frames in Windows images, from their PDB files.
//!
//! A symbol store keeps each file as `NAME/KEY/NAME`, where the *key* identifies the build.

use std::fs::File;
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use object::read::pe::{ImageNtHeaders, ImageOptionalHeader};
use object::{LittleEndian, Object, ReadCache};
use pdb_addr2line::pdb::PDB;
use pdb_addr2line::{ContextPdbData, TypeFormatterFlags};
use runlane_trace::base::bytes::text;
use runlane_trace::base::limits;
use runlane_trace::base::monitor::Monitor;
use runlane_trace::stacks::{Frame, Module, PdbId, PeStamp, Symbol, Symbols};

use super::demangle::demangled;
use super::files::{self, as_local, first_that_opens, hex, in_any_case, parts};
use super::{MissingSymbols, Symbolizer};

/// Reorders a GUID's bytes as they are printed. Windows stores its first three fields little-endian.
fn printed_order(mut guid: [u8; 16]) -> [u8; 16] {
    for field in [0..4, 4..6, 6..8] {
        guid[field].reverse();
    }
    guid
}

/// The key of a PDB in a symbol store.
pub fn store_key(id: &PdbId) -> String {
    format!("{}{:X}", hex(&printed_order(id.guid)).to_uppercase(), id.age)
}

/// The key of a binary in a symbol store.
pub fn binary_key(stamp: PeStamp) -> String {
    format!("{:08X}{:x}", stamp.time, stamp.size)
}

/// Unpacks the first file of a cabinet. A store may keep a file as a cabinet, with `_` as the last letter of its name.
pub fn unpack_cabinet(packed: &Path, out: &mut File) -> io::Result<()> {
    let mut cabinet = cab::Cabinet::new(File::open(packed)?)?;
    let first = cabinet.folder_entries().flat_map(|folder| folder.file_entries()).next();
    let name = first.ok_or(io::ErrorKind::InvalidData)?.name().to_owned();
    io::copy(&mut cabinet.read_file(&name)?.take(limits::SYMBOL_FILE_BYTES), out).map(drop)
}

/// Opens a PDB, or a cabinet with one, if it is the build that `id` names.
pub fn open_pdb(path: &Path, id: &PdbId) -> Result<PDB<'static, File>, MissingSymbols> {
    let damaged = |error: pdb_addr2line::pdb::Error| {
        MissingSymbols::unreadable(path, format!("it is damaged or not a native PDB ({error})"))
    };
    let mut file = files::open(path, limits::SYMBOL_FILE_BYTES)?;
    if path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("pd_")) {
        let unpacked = tempfile::tempfile().and_then(|mut out| unpack_cabinet(path, &mut out).map(|()| out));
        file = unpacked.map_err(|error| {
            MissingSymbols::unreadable(path, format!("it is a damaged cabinet ({error})"))
        })?;
    }
    let mut pdb = PDB::open(file).map_err(damaged)?;
    let information = pdb.pdb_information().map_err(damaged)?;
    // Tools that add to a PDB raise the age in its information stream, but not that in its debug information.
    let age = pdb.debug_information().map_err(damaged)?.age().unwrap_or(information.age);
    let is_right = *information.guid.as_bytes() == printed_order(id.guid) && age == id.age;
    if is_right { Ok(pdb) } else { Err(MissingSymbols::OtherBuild(path.to_owned())) }
}

/// The PDB that the binary at `path` names, if the binary has the recorded `stamp`: its link time and image size.
pub fn pdb_of_binary(path: &Path, stamp: PeStamp) -> Result<PdbId, MissingSymbols> {
    fn stamp_of(headers: &impl ImageNtHeaders) -> PeStamp {
        PeStamp {
            time: headers.file_header().time_date_stamp.get(LittleEndian),
            size: headers.optional_header().size_of_image(),
        }
    }
    let data = ReadCache::new(files::open(path, limits::SYMBOL_FILE_BYTES)?);
    let file = object::File::parse(&data).map_err(|error| MissingSymbols::unreadable(path, error))?;
    let actual_stamp = match &file {
        object::File::Pe32(file) => Some(stamp_of(file.nt_headers())),
        object::File::Pe64(file) => Some(stamp_of(file.nt_headers())),
        _ => None,
    };
    if actual_stamp != Some(stamp) {
        return Err(MissingSymbols::OtherBuild(path.to_owned()));
    }
    let named = file.pdb_info().ok().flatten().ok_or(MissingSymbols::Stripped)?;
    Ok(PdbId { path: text(named.path()), guid: named.guid(), age: named.age() })
}

/// An ETL gives a path within its volume, or after the volume's device, with no drive letter. On Windows, returns that
/// path on each drive. A file is taken only if it is the recorded build, so trying the wrong drive does no harm.
fn on_each_drive(path: &str) -> Vec<PathBuf> {
    if !cfg!(windows) || !path.starts_with('\\') || path.starts_with(r"\\") {
        return Vec::new();
    }
    let within_volume = match path.split(['\\', '/']).skip(1).collect::<Vec<&str>>()[..] {
        ["Device", volume, ref rest @ ..] if volume.starts_with("HarddiskVolume") => rest.join(r"\"),
        ["Device", ..] => return Vec::new(),
        ["??", drive, ref rest @ ..] if drive.ends_with(':') => rest.join(r"\"),
        ["SystemRoot", ref rest @ ..] => format!(r"Windows\{}", rest.join(r"\")),
        ref all => all.join(r"\"),
    };
    ('C'..='Z').map(|drive| PathBuf::from(format!(r"{drive}:\{within_volume}"))).collect()
}

impl Symbolizer {
    /// The paths at which the recorded file `path` may be: in a symbol store, in a store with two levels, in runlane's
    /// cache under the name `cached_as`, in a copy of the recorded machine's folders, or at `path` itself.
    fn windows_candidates(&self, path: &str, key: &str, cached_as: &str) -> Vec<PathBuf> {
        const MAX_DEPTH: usize = 16;
        let parts = parts(path);
        let Some(&name) = parts.last() else { return Vec::new() };
        let initials: String = name.chars().take(2).collect();
        let mut in_stores =
            vec![vec![name, key, name], vec![&initials, name, key, name], vec![key, cached_as]];
        let packed = name.to_lowercase().strip_suffix(".pdb").map(|stem| format!("{stem}.pd_"));
        if let Some(packed) = &packed {
            in_stores.extend([vec![name, key, packed], vec![&initials, name, key, packed], vec![packed]]);
        }
        let copied = (parts.len().saturating_sub(MAX_DEPTH)..parts.len()).map(|skipped| &parts[skipped..]);
        let relative_paths: Vec<&[&str]> = in_stores
            .iter()
            .map(Vec::as_slice)
            .filter(|relative| relative[0] != "..")
            .chain(copied)
            .collect();
        let in_folders = self
            .all_folders()
            .flat_map(|folder| relative_paths.iter().filter_map(|relative| in_any_case(folder, relative)));
        in_folders.chain(as_local(path)).chain(on_each_drive(path)).collect()
    }

    /// Identifies the module's PDB. An ETL trace that was never merged lacks that id, so it is read from the binary.
    pub(super) fn pdb_id(&self, module: &Module) -> Result<PdbId, MissingSymbols> {
        if let Some(id) = &module.pdb {
            return Ok(id.clone());
        }
        let stamp = module.stamp.ok_or(MissingSymbols::NoIdentity)?;
        let candidates = self.windows_candidates(&module.path, &binary_key(stamp), "executable");
        first_that_opens(candidates, |path| pdb_of_binary(path, stamp)).map(|(id, _)| id)
    }

    /// Names the `frames` of a Windows module. Once `monitor` is stopped, the remaining frames get `None`.
    pub(super) fn resolve_in_pdb(
        &self,
        module: &Module,
        frames: &[&Frame],
        monitor: &Monitor,
    ) -> Result<Vec<Option<Symbols>>, MissingSymbols> {
        let id = self.pdb_id(module)?;
        let mut candidates = self.windows_candidates(&id.path, &store_key(&id), "pdb");
        // A PDB often lies beside its binary.
        let binary_folder = module.path.rsplit_once('\\').map_or("", |(folder, _)| folder);
        let beside = format!("{binary_folder}/{}", parts(&id.path).pop().unwrap_or_default());
        candidates.extend(self.windows_candidates(&beside, &store_key(&id), "pdb"));
        let (pdb, path) = first_that_opens(candidates, |path| open_pdb(path, &id))?;
        let damaged = |error: pdb_addr2line::Error| MissingSymbols::unreadable(&path, error);
        let data = ContextPdbData::try_from_pdb(pdb).map_err(damaged)?;
        let flags = TypeFormatterFlags::default() | TypeFormatterFlags::NO_ARGUMENTS;
        let context = data.make_context_with_formatter_flags(flags).map_err(damaged)?;
        let symbol = |frame: &pdb_addr2line::Frame| {
            let name = frame.function.as_deref().filter(|name| !name.is_empty())?;
            Some(Symbol {
                function: demangled(name).into(),
                file: frame.file.as_deref().map(Into::into),
                line: frame.line.filter(|&line| line > 0),
            })
        };
        let lookup = |frame: &&Frame| {
            if monitor.is_stopped() {
                return None;
            }
            let address = u32::try_from(frame.instruction()?).ok()?;
            let function = context.find_frames(address).ok()??;
            if function.end_rva.is_some_and(|end| address >= end) {
                return None;
            }
            let symbols: Symbols = function.frames.iter().filter_map(symbol).collect();
            (!symbols.is_empty()).then_some(symbols)
        };
        Ok(frames.iter().map(lookup).collect())
    }
}
