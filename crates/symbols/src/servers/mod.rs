//! Fills the cache from debuginfod and Windows symbol servers. A file's path in the cache is made only of the digits of
//! its id and a fixed name, so a hostile trace cannot choose it.

mod download;

use std::fs;
use std::io;
use std::path::Path;
use std::time::Duration;

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use runlane_trace::base::contained::contained;
use runlane_trace::base::monitor::Monitor;
use runlane_trace::stacks::{Module, ModuleId, ModuleKind, StackTable};
use rustc_hash::FxHashMap;
use tempfile::NamedTempFile;
use twox_hash::XxHash3_128;

use super::elf::Elf;
use super::files::{hex, parts};
use super::{MissingSymbols, Names, Symbolizer, pdb};
use download::{DownloadError, download};

/// A server that lacked a file is not asked for it again for this long, as with debuginfod's own client.
const MISS_LIFETIME: Duration = Duration::from_secs(600);
/// The cache's folder with an empty file for each URL that was not found.
const MISSES_FOLDER: &str = "misses";
/// The characters of a file's name that are percent-encoded in a URL.
const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'.').remove(b'_').remove(b'-');

/// Fetches the files of the modules in `names.lacks`, whose symbols are missing or incomplete, and returns the modules
/// for which something arrived. A server's failure becomes its module's entry in `names.lacks`.
pub fn fetch(
    symbolizer: &Symbolizer,
    table: &StackTable,
    names: &mut Names,
    monitor: &Monitor,
) -> Vec<ModuleId> {
    let Some(cache) = &symbolizer.sources.cache else { return Vec::new() };
    if !symbolizer.sources.has_servers() {
        return Vec::new();
    }
    let mut fetcher = Fetcher { symbolizer, cache, monitor, given_up: FxHashMap::default(), failure: None };
    let mut modules: Vec<ModuleId> = names.lacks.keys().copied().collect();
    modules.sort();
    let mut fetched = Vec::new();
    for id in modules {
        let module = table.module(id);
        let has_arrived = contained(|| match module.kind {
            ModuleKind::Elf | ModuleKind::LinkedElf | ModuleKind::LinuxKernel => fetcher.fetch_elf(module),
            ModuleKind::Pe | ModuleKind::Driver => fetcher.fetch_pdb(module).is_some(),
            ModuleKind::LinuxModule | ModuleKind::Jit => false,
        });
        if let Some(failure) = fetcher.failure.take() {
            names.lacks.insert(id, failure);
        }
        if has_arrived == Some(true) {
            fetched.push(id);
        }
    }
    fetched
}

struct Fetcher<'a> {
    symbolizer: &'a Symbolizer,
    cache: &'a Path,
    monitor: &'a Monitor,
    /// The servers that are not asked again, each with the reason.
    given_up: FxHashMap<&'a str, String>,
    /// The latest failure for the current module, unless a later download succeeded.
    failure: Option<MissingSymbols>,
}

/// One file to ask the servers for.
struct FileRequest<'a> {
    /// The ends of the URLs to try after a server's address, in order. A route that ends in `_` leads to a cabinet.
    routes: &'a [String],
    /// The file's folder in the cache.
    key: &'a str,
    /// The file's name in that folder.
    cached_as: &'static str,
    /// Whether a file is the wanted build.
    is_right: &'a dyn Fn(&Path) -> bool,
}

impl<'a> Fetcher<'a> {
    /// Fetches whichever of the module's debug file and binary is missing. Returns whether anything arrived.
    fn fetch_elf(&mut self, module: &Module) -> bool {
        let key = hex(&module.build_id);
        let found = self.symbolizer.find_elf(module).unwrap_or_default();
        let needs_binary = found.binary.is_none() && module.kind == ModuleKind::Elf;
        let kinds = [("debuginfo", !found.files().any(|file| file.has_dwarf)), ("executable", needs_binary)];
        let mut has_arrived = false;
        for (kind, is_needed) in kinds {
            if !is_needed || key.is_empty() {
                continue;
            }
            let is_right = |path: &Path| Elf::open(path).is_ok_and(|file| file.has_id(&module.build_id));
            let request = FileRequest {
                routes: &[format!("buildid/{key}/{kind}")],
                key: &key,
                cached_as: kind,
                is_right: &is_right,
            };
            has_arrived |= self.get(&self.symbolizer.sources.debuginfod, &request).is_some();
        }
        has_arrived
    }

    /// Fetches the module's PDB, and first its binary if only that can identify the PDB. Returns `Some` if the PDB
    /// arrived.
    fn fetch_pdb(&mut self, module: &Module) -> Option<()> {
        let servers = &self.symbolizer.sources.symbol_servers;
        let routes = |path: &str, key: &str| {
            let name = utf8_percent_encode(parts(path).pop()?, ESCAPED).to_string();
            Some([format!("{name}/{key}/{name}"), format!("{name}/{key}/{}_", &name[..name.len() - 1])])
        };
        if let Some(stamp) = module.stamp
            && self.symbolizer.pdb_id(module).is_err()
        {
            let key = pdb::binary_key(stamp);
            let is_right = |path: &Path| pdb::pdb_of_binary(path, stamp).is_ok();
            let routes = routes(&module.path, &key)?;
            self.get(
                servers,
                &FileRequest { routes: &routes, key: &key, cached_as: "executable", is_right: &is_right },
            )?;
        }
        let id = self.symbolizer.pdb_id(module).ok()?;
        let key = pdb::store_key(&id);
        let is_right = |path: &Path| pdb::open_pdb(path, &id).is_ok();
        self.get(
            servers,
            &FileRequest {
                routes: &routes(&id.path, &key)?,
                key: &key,
                cached_as: "pdb",
                is_right: &is_right,
            },
        )
    }

    /// Asks each server in turn. Returns `Some` if the file arrived, and `None` if it did not or was already cached.
    fn get(&mut self, servers: &'a [String], request: &FileRequest) -> Option<()> {
        let cached_path = self.cache.join(request.key).join(request.cached_as);
        if (request.is_right)(&cached_path) {
            return None;
        }
        for (server, route) in
            servers.iter().flat_map(|server| request.routes.iter().map(move |route| (server, route)))
        {
            let url = format!("{}/{route}", server.trim_end_matches('/'));
            let misses = self.cache.join(MISSES_FOLDER);
            let miss_note = misses.join(hex(&XxHash3_128::oneshot(url.as_bytes()).to_le_bytes()));
            let age = miss_note
                .metadata()
                .and_then(|note| note.modified())
                .ok()
                .and_then(|time| time.elapsed().ok());
            if age.is_some_and(|age| age < MISS_LIFETIME) {
                continue;
            }
            let outcome = match self.given_up.get(server.as_str()) {
                Some(reason) => Err(DownloadError::File(reason.clone())),
                None => self.get_from(url, request, &cached_path),
            };
            match outcome {
                Ok(()) => {
                    self.failure = None;
                    return Some(());
                }
                Err(DownloadError::NotFound) => {
                    // If the miss cannot be noted, the only harm is that the server is asked again.
                    let _ = fs::create_dir_all(misses).and_then(|()| fs::write(miss_note, ""));
                }
                Err(DownloadError::File(reason)) => {
                    self.failure = Some(MissingSymbols::Server(server.clone(), reason))
                }
                Err(DownloadError::Server(reason)) => {
                    self.failure = Some(MissingSymbols::Server(server.clone(), reason.clone()));
                    self.given_up.insert(server, reason);
                }
            }
        }
        None
    }

    /// Downloads `url` to `cached_path`. The cache gets the file only once it is whole and proves to be the right
    /// build.
    fn get_from(&self, url: String, request: &FileRequest, cached_path: &Path) -> Result<(), DownloadError> {
        let unwritable = |error: io::Error| {
            DownloadError::Server(format!("the cache, {}, cannot be written: {error}", self.cache.display()))
        };
        // Reporting progress fails if the user has stopped the work.
        self.monitor
            .advance_to(0)
            .map_err(|_| DownloadError::Server("the download was stopped".to_owned()))?;
        let new_file = || {
            fs::create_dir_all(self.cache)
                .and_then(|()| NamedTempFile::new_in(self.cache))
                .map_err(unwritable)
        };
        let mut file = new_file()?;
        let is_cabinet = url.ends_with('_');
        download(url, file.as_file_mut(), self.symbolizer.sources.patience(), self.monitor)?;
        if is_cabinet {
            let packed = std::mem::replace(&mut file, new_file()?);
            pdb::unpack_cabinet(packed.path(), file.as_file_mut())
                .map_err(|error| DownloadError::File(format!("it sent a damaged cabinet ({error})")))?;
        }
        if !(request.is_right)(file.path()) {
            return Err(DownloadError::File(
                "it sent a file that is damaged, or of another build".to_owned(),
            ));
        }
        fs::create_dir_all(self.cache.join(request.key)).map_err(unwritable)?;
        file.persist(cached_path).map(drop).map_err(|error| unwritable(error.error))
    }
}
