//! The flags that say where to find symbol files.

use std::path::PathBuf;

use clap::builder::FalseyValueParser;
use clap::{Args, ValueHint};
use runlane_symbols::{SymbolSources, is_url};

#[derive(Args, Clone, Debug, Default)]
#[command(next_help_heading = "Symbols")]
pub struct SymbolArgs {
    /// A copy of the recorded machine's root folder, a symbol store, a flat folder or a `perf archive`; may be repeated
    #[arg(long = "symbols", value_name = "DIR", value_hint = ValueHint::AnyPath)]
    pub folders: Vec<PathBuf>,
    /// A copy of the recorded machine's /proc/kallsyms
    #[arg(long, value_name = "FILE", value_hint = ValueHint::FilePath)]
    pub kallsyms: Option<PathBuf>,
    /// Fetch symbols from the servers in DEBUGINFOD_URLS and _NT_SYMBOL_PATH, which tells them what programs ran
    #[arg(long = "fetch-symbols", env = "RUNLANE_FETCH_SYMBOLS", hide_env_values = true, value_parser = FalseyValueParser::new())]
    pub fetches: bool,
    /// Fetch symbols from this debuginfod server; may be repeated
    #[arg(long, value_name = "URL", value_parser = parse_url)]
    pub debuginfod: Vec<String>,
    /// Fetch symbols from this Windows symbol server; may be repeated
    #[arg(long = "symbol-server", value_name = "URL", value_parser = parse_url)]
    pub symbol_servers: Vec<String>,
    /// Give up on a server that sends nothing for this long; 0 is never [default: 30]
    #[arg(long = "symbol-timeout", value_name = "SECONDS", value_parser = clap::value_parser!(u64).range(0..=86_400))]
    pub timeout: Option<u64>,
    /// Ask no server, even if RUNLANE_FETCH_SYMBOLS is set
    #[arg(long, conflicts_with_all = ["debuginfod", "symbol_servers"])]
    pub offline: bool,
}

fn parse_url(text: &str) -> Result<String, String> {
    if is_url(text) {
        Ok(text.to_owned())
    } else {
        Err("write it as https://HOST/PATH, or give a folder with --symbols".to_owned())
    }
}

impl SymbolArgs {
    /// The sources that the flags name. `code::symbol_sources` adds the default folders and the environment's.
    pub fn sources(&self) -> SymbolSources {
        SymbolSources {
            folders: self.folders.clone(),
            kallsyms: self.kallsyms.clone(),
            fetches: self.fetches,
            debuginfod: self.debuginfod.clone(),
            symbol_servers: self.symbol_servers.clone(),
            timeout: self.timeout,
            offline: self.offline,
            ..SymbolSources::default()
        }
    }
}
