//! Accounts for all the time that somebody was waiting for, and ranks it. docs/explain.md gives the rules in words.
//!
//! 1. `subjects` chooses what to account for: the recorded command, families of slices, pools' work items and so on.
//! 2. `path` follows each through the wait-for graph, in labelled steps that add up to its time. `account` walks all of
//!    a subject, or a sample of a very large one. `goroutines` says what a Go program with idle threads waited for.
//! 3. `groups` sums the steps by cause and object, and `breakdown` also by function. `running` tells the kernel's time
//!    from the program's.
//! 4. `baselines` picks the groups that are well above what is expected, and `candidate` describes each as one of the
//!    `findings`. `hot_code` and `stacks` find its code, and `inner_slices` its slice.
//! 5. `ranking` merges the findings that tell of one trouble, and orders the rest.
//! 6. `replay` works out what each would gain.
//!
//! `explanation` runs those stages for a `question`. `route` sums a path by thread, `build` lists a build's commands,
//! `standstill` lists a stuck program's threads, and `contrast` serves the comparison of traces.

mod account;
mod ancestors;
mod baselines;
mod breakdown;
mod build;
mod candidate;
mod circumstances;
mod contrast;
mod explanation;
mod findings;
mod goroutines;
mod groups;
mod hot_code;
mod inner_slices;
mod path;
mod question;
mod ranking;
mod replay;
mod route;
mod running;
mod stacks;
mod standstill;
mod subjects;

pub use breakdown::{BreakdownRow, ByCause};
pub use build::{Build, Command};
pub use circumstances::Circumstance;
pub use explanation::{AccountedSubject, Explanation, Limit, explain};
pub use findings::{Finding, Outliers};
pub(crate) use groups::heaviest;
pub use hot_code::HotSpot;
pub use inner_slices::InnerSlice;
pub use path::Step;
pub use question::{Question, Topic, slices_named};
pub(crate) use ranking::is_same_trouble;
pub use replay::Replay;
pub use route::{Leg, Route};
pub use running::KernelCounts;
pub use stacks::{FindingStack, Role};
pub use standstill::Standstill;
pub(crate) use subjects::is_kernel_thread;
pub use subjects::{Occasion, SubjectKind, WorkItem, is_profiler};

pub use crate::labels::{Cause, Label, MonitorContention, Object, ObjectKind, SmallCore};
