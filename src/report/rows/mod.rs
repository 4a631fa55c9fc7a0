//! The row types of every table, each with its columns. The JSON and CSV keys are a contract with scripts: add keys,
//! but never rename one.
//!
//! In every row type, `at` and other times are nanoseconds from time zero.

mod chain;
mod changes;
mod counters;
mod delays;
mod disk;
mod events;
mod exits;
mod findings;
mod hits;
mod identity;
mod interrupts;
mod marks;
mod slices;
mod stacks;
mod totals;
mod wait_stacks;
mod waits;

pub use chain::ChainRow;
pub use changes::ChangeRow;
pub use counters::CounterRow;
pub use delays::DelayRow;
pub use disk::DiskRow;
pub use events::EventRow;
pub use exits::ExitRow;
pub use findings::{CommandRow, FindingRow, LegRow, StepRow};
pub use hits::HitRow;
pub use interrupts::{InterruptRow, StolenTimeRow};
pub use marks::MarkRow;
pub use slices::{SliceNameRow, SliceRow};
pub use stacks::{Scale, StackRow, TallyRow};
pub use totals::{CpuRow, ProcessRow, ThreadRow};
pub use wait_stacks::FUNCTION_COLUMN;
pub use waits::{ObjectRow, WaitRow};
