//! Finds out whether a watched process has a language's runtime, and holds on to it.

use procfs::process::Stat;

use super::{MILLISECOND, Sweep};
use crate::linux::records::Task;
use crate::linux::runtimes::SharedRuntime;
use crate::linux::{machine, own_events};

/// A runtime that cannot be read this long after it was first met is not just starting.
const STARTING_NANOS: u64 = 1000 * MILLISECOND;
/// For this long after a program starts, its waits are held back for its runtime.
const UNDECIDED_NANOS: u64 = 200 * MILLISECOND;
const MAX_REST_NANOS: u64 = 2000 * MILLISECOND;
/// After a failed attempt, the next waits at least this many times as long as that one took.
const REST_FACTOR: u64 = 3;

#[derive(Default)]
pub struct RuntimeSearch {
    pub found: Option<SharedRuntime>,
    /// The addresses of the program's code and stack, which each exec places anew.
    program: (u64, u64),
    /// When that program was first seen.
    since: u64,
    due_at: u64,
    /// The size of the address space when it was last found to have no runtime.
    searched_size: u64,
    seen_size: u64,
    /// Why the runtime cannot be read, and since when.
    failure: Option<(String, u64)>,
}

impl RuntimeSearch {
    /// Tries to attach, if that is due. `stat` is that of any of the process's threads.
    pub fn advance(&mut self, pid: u32, stat: &Stat, is_new: bool, sweep: &mut Sweep) {
        let now = machine::now();
        let program = (stat.startcode, stat.startstack);
        // A process that is exiting, or in the midst of its exec, has no code.
        if stat.startcode != 0 && program != self.program {
            self.end(pid, sweep);
            // Most new processes are gone again by the next sweep.
            let due_at = if is_new && self.since == 0 { now + MILLISECOND } else { now };
            *self = RuntimeSearch { program, since: now, due_at, ..RuntimeSearch::default() };
        }
        self.seen_size = stat.vsize;
        if self.found.is_some() || now < self.due_at || stat.vsize == self.searched_size {
            return;
        }
        match sweep.runtimes.attach(pid) {
            Ok(found) => {
                self.found = found;
                self.searched_size = stat.vsize;
                self.failure = None;
            }
            Err(reason) => _ = self.failure.get_or_insert((reason, if is_new { now } else { 0 })),
        }
        let finished = machine::now();
        self.due_at =
            finished + ((now - self.since) / 8).max((finished - now) * REST_FACTOR).min(MAX_REST_NANOS);
    }

    /// Whether a runtime may be about to be found. A wait that was written before that would lack its frames.
    pub fn is_undecided(&self, now: u64) -> bool {
        self.found.is_none() && self.seen_size != self.searched_size && now < self.since + UNDECIDED_NANOS
    }

    /// Writes what the user should know, once the program or the recording has ended.
    pub fn end(&mut self, pid: u32, sweep: &mut Sweep) {
        let now = machine::now();
        let lasting_failure = self.failure.take().filter(|&(_, since)| now - since >= STARTING_NANOS);
        let note = self.found.take().and_then(|runtime| runtime.lock().last_note());
        for text in note.into_iter().chain(lasting_failure.map(|(reason, _)| reason)) {
            sweep.out.extend(own_events::note(Task::main_of(pid), now, &text));
        }
    }
}
