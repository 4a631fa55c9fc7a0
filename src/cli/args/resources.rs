//! The global flags that limit how much memory and disk space runlane uses.

use clap::Args;
use clap::builder::FalseyValueParser;
use runlane_trace::os::cache::Cache;
use runlane_trace::os::memory;

#[derive(Args)]
#[command(next_help_heading = "Large traces")]
pub struct ResourceArgs {
    /// Keep a trace within this much memory, and the rest in temporary files [default: half of the machine's or cgroup's]
    #[arg(long, global = true, value_name = "SIZE", env = "RUNLANE_MEMORY", hide_env_values = true, value_parser = parse_memory_limit)]
    memory: Option<u64>,
    /// Disk space for the cache that makes large traces reopen faster
    #[arg(long, global = true, value_name = "SIZE", env = "RUNLANE_CACHE_SIZE", hide_env_values = true, default_value = "4G", value_parser = parse_bytes)]
    cache_size: u64,
    /// Neither read nor write the cache
    #[arg(long, global = true, env = "RUNLANE_NO_CACHE", hide_env_values = true, value_parser = FalseyValueParser::new())]
    no_cache: bool,
}

fn parse_bytes(text: &str) -> Result<u64, String> {
    parse_size::Config::new()
        .with_binary()
        .parse_size(text)
        .map_err(|_| "write a size as 500M or 2G".to_owned())
}

fn parse_memory_limit(text: &str) -> Result<u64, String> {
    match parse_bytes(text)? {
        ..memory::MIN_CEILING => Err(format!("it must be at least {}M", memory::MIN_CEILING >> 20)),
        bytes => Ok(bytes),
    }
}

impl ResourceArgs {
    /// Sets the memory limit and enables the cache, for the whole process.
    pub fn apply(&self) {
        if let Some(bytes) = self.memory {
            memory::set_ceiling(bytes);
        }
        if !self.no_cache {
            Cache::enable(self.cache_size);
        }
    }
}
