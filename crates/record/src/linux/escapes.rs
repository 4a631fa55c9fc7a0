//! Finds the tasks that *escape* a recording: the kernel stops recording a task that runs a program with other
//! privileges, or a program that the task cannot read.
//!
//! The kernel writes an exit for such a task, though it goes on. That exit comes between the exec and the mapping of
//! the new program, where no real exit does.

use std::collections::BTreeSet;

use runlane_trace::base::bytes::text;
use runlane_trace::format::perf::record::{self, RawRecord};
use rustc_hash::FxHashMap;

use super::census::task_and_parent;
use super::records::{self, Task};

#[derive(Default)]
pub struct Escapes {
    /// The name of the new program of each thread that has run exec and has not mapped that program yet, by tid.
    unmapped: FxHashMap<u32, String>,
    /// The names of the programs that have escaped.
    pub programs: BTreeSet<String>,
}

impl Escapes {
    /// Takes records in time order, and returns whether `raw` is the exit of a task that only escaped.
    pub fn is_false_exit(&mut self, raw: &RawRecord) -> bool {
        let Some(program) = self.escaped_program(raw) else { return false };
        self.programs.insert(program);
        true
    }

    /// Follows execs and mappings. If `raw` is the exit of a task that escaped, returns the name of its program.
    fn escaped_program(&mut self, raw: &RawRecord) -> Option<String> {
        match raw.kind {
            record::EXIT => {
                let (task, _parent) = task_and_parent(raw)?;
                return self.unmapped.remove(&task.tid);
            }
            record::COMM if raw.misc & record::MISC_OUT_OR_EXEC != 0 => {
                let name = text(records::name_in(raw)?);
                self.unmapped.insert(Task::named_by(raw)?.tid, name);
            }
            record::MMAP2 => _ = self.unmapped.remove(&Task::named_by(raw)?.tid),
            // The awaited mappings may be among the lost records.
            record::LOST => self.unmapped.clear(),
            _ => {}
        }
        None
    }
}
