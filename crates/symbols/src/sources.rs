//! Where symbols may be looked for, as the user says by flags, or by the environment variables that other tools read
//! too.

use std::env;
use std::path::PathBuf;
use std::time::Duration;

use runlane_trace::os::cache::{folder_in, users_folder};

const DEFAULT_TIMEOUT_SECONDS: u64 = 30;

#[derive(Clone, Debug, Default)]
pub struct SymbolSources {
    /// Folders and archives that the user named for this trace.
    pub folders: Vec<PathBuf>,
    /// The kallsyms file that the user named.
    pub kallsyms: Option<PathBuf>,
    /// Whether the user has asked for the servers that other tools' variables name.
    pub fetches: bool,
    /// The debuginfod servers to use.
    pub debuginfod: Vec<String>,
    /// The Windows symbol servers to use.
    pub symbol_servers: Vec<String>,
    /// How many seconds a server may be silent. 0 means no limit.
    pub timeout: Option<u64>,
    /// Whether the network locations in other tools' variables are ignored altogether.
    pub offline: bool,
    /// The network locations that other tools' variables name. None is used until the user asks.
    pub unasked: Remote,
    /// Folders that the user did not name for this trace. A file in such a folder must prove that it is the right
    /// build.
    pub stores: Vec<PathBuf>,
    /// Where downloads are kept.
    pub cache: Option<PathBuf>,
}

/// Sources of symbols on the network.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Remote {
    debuginfod: Vec<String>,
    symbol_servers: Vec<String>,
    /// Folders on Windows' file servers.
    shares: Vec<PathBuf>,
}

pub fn is_url(text: &str) -> bool {
    ["http://", "https://"]
        .iter()
        .any(|scheme| text.get(..scheme.len()).is_some_and(|start| start.eq_ignore_ascii_case(scheme)))
}

impl SymbolSources {
    /// Adds the usual folders on this machine, and what the environment variables name.
    pub fn with_environment(mut self) -> SymbolSources {
        let text = |variable: &str| env::var(variable).unwrap_or_default();
        self.unasked
            .debuginfod
            .extend(text("DEBUGINFOD_URLS").split_whitespace().filter(|url| is_url(url)).map(str::to_owned));
        self.add_symbol_path(&text("_NT_ALT_SYMBOL_PATH"));
        self.add_symbol_path(&text("_NT_SYMBOL_PATH"));
        self.timeout = self.timeout.or(text("DEBUGINFOD_TIMEOUT").parse().ok());
        if self.offline {
            self.unasked = Remote::default();
        } else if self.fetches {
            self.enable_remote();
        }
        let in_home = |name: &str| env::home_dir().map(|home| home.join(name));
        let caches = users_folder();
        self.cache = caches.as_ref().map(|caches| caches.join("runlane").join("symbols"));
        self.stores.extend(folder_in("PERF_BUILDID_DIR").or(in_home(".debug")));
        if cfg!(unix) {
            self.stores.push(PathBuf::from("/usr/lib/debug"));
        }
        self.stores.extend(
            folder_in("DEBUGINFOD_CACHE_PATH").or(caches.map(|caches| caches.join("debuginfod_client"))),
        );
        self
    }

    /// Adds a Windows symbol path, such as `C:\pdbs;srv*C:\cache*https://host/symbols`. Its caches are only read.
    fn add_symbol_path(&mut self, path: &str) {
        for part in path.split([';', '*']).map(str::trim) {
            match part.to_lowercase().as_str() {
                "" | "srv" | "cache" | "symsrv" | "symsrv.dll" => {}
                _ if is_url(part) => self.unasked.symbol_servers.push(part.to_owned()),
                _ if part.starts_with(r"\\") || cfg!(windows) && part.starts_with("//") => {
                    self.unasked.shares.push(part.into())
                }
                _ => self.stores.push(part.into()),
            }
        }
    }

    /// Starts using the network locations that the variables name.
    pub fn enable_remote(&mut self) {
        let Remote { debuginfod, symbol_servers, shares } = std::mem::take(&mut self.unasked);
        self.debuginfod.extend(debuginfod);
        self.symbol_servers.extend(symbol_servers);
        self.stores.extend(shares);
    }

    pub fn has_servers(&self) -> bool {
        !self.debuginfod.is_empty() || !self.symbol_servers.is_empty()
    }

    /// How long a server may be silent, or `None` for no limit.
    pub fn patience(&self) -> Option<Duration> {
        let seconds = self.timeout.unwrap_or(DEFAULT_TIMEOUT_SECONDS);
        (seconds > 0).then(|| Duration::from_secs(seconds))
    }

    /// Checks that the named paths exist and that this build can use servers. A mistyped path would otherwise look like
    /// missing symbols.
    pub fn check(&self) -> Result<(), String> {
        let named = self
            .folders
            .iter()
            .map(|path| ("--symbols", path))
            .chain(self.kallsyms.iter().map(|path| ("--kallsyms", path)));
        for (flag, path) in named {
            path.metadata().map_err(|error| format!("{flag} {}: {error}", path.display()))?;
        }
        if !cfg!(feature = "servers") && self.has_servers() {
            return Err("this runlane was built without the `servers` feature, so it cannot fetch symbols; add --offline".to_owned());
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_windows_symbol_path_gives_folders_and_servers() {
        let mut sources = SymbolSources::default();
        sources.add_symbol_path(
            r"D:\pdbs;SRV*C:\cache*https://example.test/symbols;cache*;symsrv*symsrv.dll*E:\store;\\host\share",
        );
        assert_eq!(sources.stores, [r"D:\pdbs", r"C:\cache", r"E:\store"].map(PathBuf::from));
        assert!(!sources.has_servers());
        sources.enable_remote();
        assert_eq!(sources.symbol_servers, ["https://example.test/symbols"]);
        assert_eq!(sources.stores[3], PathBuf::from(r"\\host\share"));
    }
}
