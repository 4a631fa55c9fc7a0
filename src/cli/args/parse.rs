//! Parses the command line. The first word may be a trace or a subcommand, which makes clap's own errors obscure, so
//! a failed parse is examined here.

use std::env;
use std::ffi::OsString;
use std::path::Path;

use clap::error::{ContextKind, ErrorKind};
use clap::{CommandFactory, Parser, Subcommand};

use super::{Cli, Command, ResourceArgs, ViewArgs};

// `Cli` without the viewer's arguments. With this parser, global flags may come before the subcommand.
#[derive(Parser)]
#[command(name = "runlane")]
struct OnlySubcommands {
    #[command(flatten)]
    resources: ResourceArgs,
    #[arg(long, global = true)]
    keep_secrets: bool,
    #[command(subcommand)]
    command: Command,
}

/// Parses the process's arguments. Exits after printing help or a usage error.
pub fn parse() -> Cli {
    let error = match Cli::try_parse() {
        Ok(cli) => return cli,
        Err(error) => error,
    };
    let is_subcommand = |word: &OsString| word.to_str().is_some_and(Command::has_subcommand);
    let words: Vec<_> = env::args_os().skip(1).collect();
    let names_a_subcommand = words.iter().any(is_subcommand);
    let has_stray_word = error.get(ContextKind::InvalidSubcommand).is_some();
    let is_help_or_version = !error.use_stderr();
    if is_help_or_version || (!names_a_subcommand && !has_stray_word) {
        error.exit();
    }
    let first_positional = words.iter().find(|word| !word.as_encoded_bytes().starts_with(b"-"));
    if first_positional.is_some_and(|word| !is_subcommand(word) && Path::new(word).is_file()) {
        let advice = "the viewer takes one trace. A subcommand goes before it, and `runlane compare BEFORE AFTER --view` opens two";
        Cli::command().error(ErrorKind::TooManyValues, advice).exit();
    }
    let OnlySubcommands { resources, keep_secrets, command } = OnlySubcommands::parse();
    Cli { trace: None, keep_secrets, view: ViewArgs::default(), resources, command: Some(command) }
}
