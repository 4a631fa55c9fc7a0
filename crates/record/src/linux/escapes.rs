//! Tasks that the kernel stops recording: those that run a program with other privileges, or one they cannot read.
//!
//! It writes an exit for them, though they go on. That comes before the new program is mapped, as no real one does.

use std::collections::BTreeSet;

use runlane_trace::base::bytes::{text, until_nul};
use runlane_trace::format::perf::record::{self, RawRecord};
use rustc_hash::FxHashMap;

use super::census::family_in;
use super::records::{self, Task};

#[derive(Default)]
pub struct Escapes {
    /// By tid, the names of programs that have not been mapped yet.
    unmapped: FxHashMap<u32, String>,
    pub programs: BTreeSet<String>,
}

impl Escapes {
    /// Takes records in time order.
    pub fn is_false_exit(&mut self, raw: &RawRecord) -> bool {
        self.escaped_program(raw).map(|program| self.programs.insert(program)).is_some()
    }

    fn escaped_program(&mut self, raw: &RawRecord) -> Option<String> {
        match raw.kind {
            record::EXIT => return self.unmapped.remove(&family_in(raw)?.0.tid),
            record::COMM if raw.misc & record::MISC_OUT_OR_EXEC != 0 => {
                let name = text(until_nul(records::content(raw).get(8..)?));
                self.unmapped.insert(Task::named_by(raw)?.tid, name);
            }
            record::MMAP2 => _ = self.unmapped.remove(&Task::named_by(raw)?.tid),
            // Their mappings may be among those.
            record::LOST => self.unmapped.clear(),
            _ => {}
        }
        None
    }
}
