//! Puts the results of analysis into sentences and tables. The viewer and the subcommands share this code, so their
//! figures cannot differ.

pub mod activity;
pub mod calls;
pub mod cgroups;
pub mod changes;
pub mod code;
pub mod coverage;
pub mod explain;
pub mod findings;
pub mod info;
pub mod inventory;
pub mod names;
pub mod profile;
pub mod rows;
pub mod rule_arg;
pub mod symbols;
pub mod table;
pub mod text;
pub mod time_arg;
pub mod units;
pub mod verdicts;
