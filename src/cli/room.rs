//! The flags for how much memory and disk any subcommand may take.

use clap::Args;
use clap::builder::FalseyValueParser;
use runlane_trace::os::cache::Cache;
use runlane_trace::os::memory;

#[derive(Args)]
#[command(next_help_heading = "Large traces")]
pub struct RoomArgs {
    /// Keep a trace within this much memory, and the rest in temporary files [default: half of what there is]
    #[arg(long, global = true, value_name = "SIZE", env = "RUNLANE_MEMORY", hide_env_values = true, value_parser = ceiling)]
    memory: Option<u64>,
    /// The most that cached timelines take on disk
    #[arg(long, global = true, value_name = "SIZE", env = "RUNLANE_CACHE_SIZE", hide_env_values = true, default_value = "4G", value_parser = size)]
    cache_size: u64,
    /// Neither read nor write that cache
    #[arg(long, global = true, env = "RUNLANE_NO_CACHE", hide_env_values = true, value_parser = FalseyValueParser::new())]
    no_cache: bool,
}

fn size(text: &str) -> Result<u64, String> {
    parse_size::Config::new()
        .with_binary()
        .parse_size(text)
        .map_err(|_| "write a size as 500M or 2G".to_owned())
}

fn ceiling(text: &str) -> Result<u64, String> {
    match size(text)? {
        ..memory::MIN_CEILING => Err(format!("it must be at least {}M", memory::MIN_CEILING >> 20)),
        bytes => Ok(bytes),
    }
}

impl RoomArgs {
    pub fn apply(&self) {
        self.memory.inspect(|&bytes| memory::set_ceiling(bytes));
        if !self.no_cache {
            Cache::enable(self.cache_size);
        }
    }
}
