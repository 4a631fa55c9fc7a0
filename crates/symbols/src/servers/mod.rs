//! Filling the cache from debuginfod and Windows symbol servers. Only the digits of an id choose a file's place.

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
use super::{Lack, Names, Symbolizer, pdb};
use download::{Failure, download};

/// A server that lacked a file is not asked for it again for this long, as with debuginfod's own client.
const MISS_LIFETIME: Duration = Duration::from_secs(600);
const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'.').remove(b'_').remove(b'-');

/// Returns the modules for which something came. A failure becomes its module's lack.
pub fn fetch(
    symbolizer: &Symbolizer,
    table: &StackTable,
    names: &mut Names,
    monitor: &Monitor,
) -> Vec<ModuleId> {
    let Some(cache) = symbolizer.sources.cache.as_ref().filter(|_| symbolizer.sources.has_servers()) else {
        return Vec::new();
    };
    let mut fetcher = Fetcher { symbolizer, cache, monitor, given_up: FxHashMap::default(), failure: None };
    let mut modules: Vec<ModuleId> = names.lacks.keys().copied().collect();
    modules.sort();
    modules.retain(|&id| {
        let module = table.module(id);
        let has_come = contained(|| match module.kind {
            ModuleKind::Elf | ModuleKind::LinkedElf | ModuleKind::LinuxKernel => fetcher.elf(module),
            ModuleKind::Pe | ModuleKind::Driver => fetcher.pdb(module).is_some(),
            ModuleKind::LinuxModule | ModuleKind::Jit => false,
        });
        names.lacks.extend(fetcher.failure.take().map(|failure| (id, failure)));
        has_come == Some(true)
    });
    modules
}

struct Fetcher<'a> {
    symbolizer: &'a Symbolizer,
    cache: &'a Path,
    monitor: &'a Monitor,
    /// Servers, and why.
    given_up: FxHashMap<&'a str, String>,
    failure: Option<Lack>,
}

/// What to ask for, and what to do with the answer.
struct Request<'a> {
    /// After the server's address, in order. One that ends in `_` is a cabinet.
    routes: &'a [String],
    key: &'a str,
    cached_as: &'static str,
    is_right: &'a dyn Fn(&Path) -> bool,
}

impl<'a> Fetcher<'a> {
    fn elf(&mut self, module: &Module) -> bool {
        let key = hex(&module.build_id);
        let found = self.symbolizer.find_elf(module).unwrap_or_default();
        let needs_binary = found.binary.is_none() && module.kind == ModuleKind::Elf;
        let kinds = [("debuginfo", !found.files().any(|file| file.has_dwarf)), ("executable", needs_binary)];
        let mut has_come = false;
        for (kind, _) in kinds.into_iter().filter(|&(_, is_needed)| is_needed && !key.is_empty()) {
            let is_right = |path: &Path| Elf::open(path).is_ok_and(|file| file.has_id(&module.build_id));
            let request = Request {
                routes: &[format!("buildid/{key}/{kind}")],
                key: &key,
                cached_as: kind,
                is_right: &is_right,
            };
            has_come |= self.get(&self.symbolizer.sources.debuginfod, &request).is_some();
        }
        has_come
    }

    fn pdb(&mut self, module: &Module) -> Option<()> {
        let servers = &self.symbolizer.sources.symbol_servers;
        let routes = |path: &str, key: &str| {
            let name = utf8_percent_encode(parts(path).pop()?, ESCAPED).to_string();
            Some([format!("{name}/{key}/{name}"), format!("{name}/{key}/{}_", &name[..name.len() - 1])])
        };
        if let Some(stamp) = module.stamp.filter(|_| self.symbolizer.pdb_id(module).is_err()) {
            let key = pdb::binary_key(stamp);
            let is_right = |path: &Path| pdb::pdb_of_binary(path, stamp).is_ok();
            self.get(
                servers,
                &Request {
                    routes: &routes(&module.path, &key)?,
                    key: &key,
                    cached_as: "executable",
                    is_right: &is_right,
                },
            )?;
        }
        let id = self.symbolizer.pdb_id(module).ok()?;
        let key = pdb::store_key(&id);
        let is_right = |path: &Path| pdb::open_pdb(path, &id).is_ok();
        self.get(
            servers,
            &Request { routes: &routes(&id.path, &key)?, key: &key, cached_as: "pdb", is_right: &is_right },
        )
    }

    fn get(&mut self, servers: &'a [String], request: &Request) -> Option<()> {
        let place = self.cache.join(request.key).join(request.cached_as);
        if (request.is_right)(&place) {
            return None;
        }
        for (server, route) in
            servers.iter().flat_map(|server| request.routes.iter().map(move |route| (server, route)))
        {
            let url = format!("{}/{route}", server.trim_end_matches('/'));
            let miss =
                self.cache.join("misses").join(hex(&XxHash3_128::oneshot(url.as_bytes()).to_le_bytes()));
            let age =
                miss.metadata().and_then(|note| note.modified()).ok().and_then(|time| time.elapsed().ok());
            if age.is_some_and(|age| age < MISS_LIFETIME) {
                continue;
            }
            let outcome = match self.given_up.get(server.as_str()) {
                Some(reason) => Err(Failure::OfFile(reason.clone())),
                None => self.get_from(url, request, &place),
            };
            match outcome {
                Ok(()) => {
                    self.failure = None;
                    return Some(());
                }
                // If this cannot be noted, the server is only asked again.
                Err(Failure::NotFound) => {
                    _ = fs::create_dir_all(self.cache.join("misses")).and_then(|()| fs::write(miss, ""))
                }
                Err(Failure::OfFile(reason)) => self.failure = Some(Lack::Server(server.clone(), reason)),
                Err(Failure::OfServer(reason)) => {
                    self.failure = Some(Lack::Server(server.clone(), reason.clone()));
                    self.given_up.insert(server, reason);
                }
            }
        }
        None
    }

    /// The cache gets the file only once it is whole and proves to be the right one.
    fn get_from(&self, url: String, request: &Request, place: &Path) -> Result<(), Failure> {
        let unwritable = |error: io::Error| {
            Failure::OfServer(format!("the cache, {}, cannot be written: {error}", self.cache.display()))
        };
        self.monitor.reach(0).map_err(|_| Failure::OfServer("the download was stopped".to_owned()))?;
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
                .map_err(|error| Failure::OfFile(format!("it sent a damaged cabinet ({error})")))?;
        }
        if !(request.is_right)(file.path()) {
            return Err(Failure::OfFile("it sent a file that is damaged, or of another build".to_owned()));
        }
        fs::create_dir_all(self.cache.join(request.key)).map_err(unwritable)?;
        file.persist(place).map(drop).map_err(|error| unwritable(error.error))
    }
}
