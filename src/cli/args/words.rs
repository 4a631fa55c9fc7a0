//! Reading the command line. A first word may be a trace or a subcommand, which makes clap's own complaints obscure.

use std::env;
use std::ffi::OsString;
use std::path::Path;

use clap::error::{ContextKind, ErrorKind};
use clap::{CommandFactory, Parser, Subcommand};

use super::{Cli, Command, RoomArgs, ViewArgs};

// The same without the viewer's arguments. The flags for large traces may then come first.
#[derive(Parser)]
#[command(name = "runlane")]
struct OnlySubcommands {
    #[command(flatten)]
    room: RoomArgs,
    #[arg(long, global = true)]
    keep_secrets: bool,
    #[command(subcommand)]
    command: Command,
}

/// It exits after help or wrong usage.
pub fn parse() -> Cli {
    let error = match Cli::try_parse() {
        Ok(cli) => return cli,
        Err(error) => error,
    };
    let is_subcommand = |word: &OsString| word.to_str().is_some_and(Command::has_subcommand);
    let words: Vec<_> = env::args_os().skip(1).collect();
    let names_a_subcommand = words.iter().any(is_subcommand);
    let has_stray_word = error.get(ContextKind::InvalidSubcommand).is_some();
    if !error.use_stderr() || !names_a_subcommand && !has_stray_word {
        error.exit();
    }
    let first = words.iter().find(|word| !word.as_encoded_bytes().starts_with(b"-"));
    if first.is_some_and(|word| !is_subcommand(word) && Path::new(word).is_file()) {
        let advice = "the viewer takes one trace. A subcommand goes before it, and `runlane compare BEFORE AFTER --view` opens two";
        Cli::command().error(ErrorKind::TooManyValues, advice).exit();
    }
    let OnlySubcommands { room, keep_secrets, command } = OnlySubcommands::parse();
    Cli { trace: None, keep_secrets, view: ViewArgs::default(), room, command: Some(command) }
}
