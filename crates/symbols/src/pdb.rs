//! Names in Windows images, from their PDB files.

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
use super::files::{self, as_local, hex, in_any_case, parts};
use super::{Lack, Symbolizer};

/// In the order in which it is printed.
fn printed_order(mut guid: [u8; 16]) -> [u8; 16] {
    for field in [0..4, 4..6, 6..8] {
        guid[field].reverse();
    }
    guid
}

/// The folder that a symbol store keeps it in.
pub fn store_key(id: &PdbId) -> String {
    format!("{}{:X}", hex(&printed_order(id.guid)).to_uppercase(), id.age)
}

pub fn binary_key(stamp: PeStamp) -> String {
    format!("{:08X}{:x}", stamp.time, stamp.size)
}

/// A store may keep a file packed, with `_` for the last letter of its name.
pub fn unpack_cabinet(packed: &Path, out: &mut File) -> io::Result<()> {
    let mut cabinet = cab::Cabinet::new(File::open(packed)?)?;
    let first = cabinet.folder_entries().flat_map(|folder| folder.file_entries()).next();
    let name = first.ok_or(io::ErrorKind::InvalidData)?.name().to_owned();
    io::copy(&mut cabinet.read_file(&name)?.take(limits::SYMBOL_FILE_BYTES), out).map(drop)
}

pub fn open_pdb(path: &Path, id: &PdbId) -> Result<PDB<'static, File>, Lack> {
    let damaged = |error: pdb_addr2line::pdb::Error| {
        Lack::unreadable(path, format!("it is damaged or not a native PDB ({error})"))
    };
    let mut file = files::open(path, limits::SYMBOL_FILE_BYTES)?;
    if path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("pd_")) {
        let unpacked = tempfile::tempfile().and_then(|mut out| unpack_cabinet(path, &mut out).map(|()| out));
        file =
            unpacked.map_err(|error| Lack::unreadable(path, format!("it is a damaged cabinet ({error})")))?;
    }
    let mut pdb = PDB::open(file).map_err(damaged)?;
    let information = pdb.pdb_information().map_err(damaged)?;
    // Tools that add to a PDB raise the age in its information stream, and not this one.
    let age = pdb.debug_information().map_err(damaged)?.age().unwrap_or(information.age);
    let is_right = *information.guid.as_bytes() == printed_order(id.guid) && age == id.age;
    if is_right { Ok(pdb) } else { Err(Lack::OtherBuild(path.to_owned())) }
}

/// The PDB that a binary names, if that is the recorded binary.
pub fn pdb_of_binary(path: &Path, stamp: PeStamp) -> Result<PdbId, Lack> {
    fn stamp_of(headers: &impl ImageNtHeaders) -> PeStamp {
        PeStamp {
            time: headers.file_header().time_date_stamp.get(LittleEndian),
            size: headers.optional_header().size_of_image(),
        }
    }
    let data = ReadCache::new(files::open(path, limits::SYMBOL_FILE_BYTES)?);
    let file = object::File::parse(&data).map_err(|error| Lack::unreadable(path, error))?;
    let own = match &file {
        object::File::Pe32(file) => Some(stamp_of(file.nt_headers())),
        object::File::Pe64(file) => Some(stamp_of(file.nt_headers())),
        _ => None,
    };
    if own != Some(stamp) {
        return Err(Lack::OtherBuild(path.to_owned()));
    }
    let named = file.pdb_info().ok().flatten().ok_or_else(|| Lack::Stripped(path.to_owned()))?;
    Ok(PdbId { path: text(named.path()), guid: named.guid(), age: named.age() })
}

fn first_that_opens<Opened>(
    places: Vec<PathBuf>,
    open: impl Fn(&Path) -> Result<Opened, Lack>,
) -> Result<(Opened, PathBuf), Lack> {
    let mut lack = Lack::NotFound;
    for place in places {
        match open(&place) {
            Ok(opened) => return Ok((opened, place)),
            Err(reason) => lack = lack.max(reason),
        }
    }
    Err(lack)
}

impl Symbolizer {
    /// In a store, in one with two levels, in runlane's cache, or in a copy of the machine's folders.
    fn windows_places(&self, path: &str, key: &str, cached_as: &str) -> Vec<PathBuf> {
        const DEEPEST: usize = 16;
        let parts = parts(path);
        let Some(&name) = parts.last() else { return Vec::new() };
        let initials: String = name.chars().take(2).collect();
        let mut filed = vec![vec![name, key, name], vec![&initials, name, key, name], vec![key, cached_as]];
        let packed = name.to_lowercase().strip_suffix(".pdb").map(|stem| format!("{stem}.pd_"));
        if let Some(packed) = &packed {
            filed.extend([vec![name, key, packed], vec![&initials, name, key, packed], vec![packed]]);
        }
        let copied = (parts.len().saturating_sub(DEEPEST)..parts.len()).map(|skipped| &parts[skipped..]);
        let routes: Vec<&[&str]> =
            filed.iter().map(Vec::as_slice).filter(|route| route[0] != "..").chain(copied).collect();
        let in_folders = self
            .all_folders()
            .flat_map(|folder| routes.iter().filter_map(|route| in_any_case(folder, route)));
        in_folders.chain(as_local(path)).collect()
    }

    /// A trace that was never merged does not say, and then the binary does.
    pub(super) fn pdb_id(&self, module: &Module) -> Result<PdbId, Lack> {
        if let Some(id) = &module.pdb {
            return Ok(id.clone());
        }
        let stamp = module.stamp.ok_or(Lack::NoIdentity)?;
        let places = self.windows_places(&module.path, &binary_key(stamp), "executable");
        first_that_opens(places, |place| pdb_of_binary(place, stamp)).map(|(id, _)| id)
    }

    pub(super) fn resolve_in_pdb(
        &self,
        module: &Module,
        frames: &[&Frame],
        monitor: &Monitor,
    ) -> Result<Vec<Option<Symbols>>, Lack> {
        let id = self.pdb_id(module)?;
        let mut places = self.windows_places(&id.path, &store_key(&id), "pdb");
        // It often lies beside its binary.
        let beside = format!(
            "{}/{}",
            module.path.rsplit_once('\\').map_or("", |(folder, _)| folder),
            parts(&id.path).pop().unwrap_or_default()
        );
        places.extend(self.windows_places(&beside, &store_key(&id), "pdb"));
        let (pdb, path) = first_that_opens(places, |place| open_pdb(place, &id))?;
        let damaged = |error: pdb_addr2line::Error| Lack::unreadable(&path, error);
        let data = ContextPdbData::try_from_pdb(pdb).map_err(damaged)?;
        let flags = TypeFormatterFlags::default() | TypeFormatterFlags::NO_ARGUMENTS;
        let context = data.make_context_with_formatter_flags(flags).map_err(damaged)?;
        let at = |frame: &&Frame| {
            let address = u32::try_from(frame.instruction().filter(|_| !monitor.is_stopped())?).ok()?;
            let found = context
                .find_frames(address)
                .ok()?
                .filter(|found| found.end_rva.is_none_or(|end| address < end))?;
            let symbol = |place: &pdb_addr2line::Frame| {
                let function = demangled(place.function.as_deref().filter(|name| !name.is_empty())?).into();
                Some(Symbol {
                    function,
                    file: place.file.as_deref().map(Into::into),
                    line: place.line.filter(|&line| line > 0),
                })
            };
            Some(found.frames.iter().filter_map(symbol).collect::<Symbols>())
                .filter(|symbols| !symbols.is_empty())
        };
        Ok(frames.iter().map(at).collect())
    }
}
