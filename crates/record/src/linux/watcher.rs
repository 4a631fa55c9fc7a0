//! The *watcher* thread, which reads what no ring holds and what cannot wait for the next round: each new program's
//! arguments, and the markers that the command writes to its pipe.
//!
//! A *ring* is the buffer that the kernel writes one CPU's records to. A *round* is one reading of all the main rings,
//! by another thread. A *marker* is a line of text that goes into the trace.

use std::collections::VecDeque;
use std::io::{self, PipeReader, PipeWriter, Read, Write};
use std::os::fd::AsFd;
use std::time::Duration;

use perf_event::events::Software;
use runlane_trace::base::secrets::TextKind;
use runlane_trace::format::perf::record::{self, RawRecord};

use super::census::task_and_parent;
use super::events::{self, PerfEvent, StackUse};
use super::own_events::{self, MAX_TEXT_BYTES};
use super::records::{self, Task};
use super::rings::Rings;
use super::{SharedState, Target, machine};

const PIPE_BYTES: usize = 1 << 20;
/// While more than this awaits the processing thread, new markers are dropped and counted as lost.
const MAX_BACKLOG_BYTES: usize = 16 << 20;
/// How soon to try again to read a new program's arguments. The kernel reports an exec a little before it has put them
/// in place.
const RETRY_INTERVAL: Duration = Duration::from_micros(150);
/// How long after an exec to keep trying.
const MAX_EXEC_NANOS: u64 = 40_000_000;
/// How far before its writer's EXIT record a late marker is put. The scheduler's event of the exit comes in between.
const BEFORE_EXIT_NANOS: u64 = 100_000;
/// How often an idle watcher checks whether the recording has ended.
const IDLE_INTERVAL: Duration = Duration::from_millis(200);

pub struct Watcher {
    /// Small rings of its own, which wake the watcher at each exec.
    pub rings: Rings,
    markers: PipeReader,
    /// Our own write end, which keeps the pipe from reporting its end between two writers.
    writer: PipeWriter,
}

fn number<T: std::str::FromStr>(word: &[u8]) -> Option<T> {
    str::from_utf8(word).ok()?.parse().ok()
}

/// The parts of a marker line `TID NANOSECONDS TEXT`, if it has that form and its time lies between `began` and `now`.
fn parse_stamped(line: &[u8], began: u64, now: u64) -> Option<(u32, u64, &[u8])> {
    let mut words = line.splitn(3, |&byte| byte == b' ');
    let tid = number(words.next()?)?;
    let time = number(words.next()?)?;
    let text = words.next()?;
    (began..=now).contains(&time).then_some((tid, time, text))
}

/// The record for a line of the marker pipe. A line without a tid and a time is put at `now`, on its process's main
/// thread.
fn marker_record(line: &[u8], command_pid: u32, began: u64, now: u64) -> Vec<u8> {
    let (tid, time, text) = match parse_stamped(line, began, now) {
        Some((tid, time, text)) => (Some(tid), time, text),
        None => (None, now, line),
    };
    // An atrace marker has its pid in its second field, as in `B|PID|name`.
    let pid_in_text = text.split(|&byte| byte == b'|').nth(1).and_then(number);
    let pid = pid_in_text.or(tid.and_then(machine::process_of)).unwrap_or(command_pid);
    own_events::marker(Task { pid, tid: tid.unwrap_or(pid) }, time, &TextKind::Message.masked_bytes(text))
}

/// The event for the watcher's rings, which reports each exec.
pub fn exec_event(target: &Target) -> PerfEvent {
    let mut builder = events::blank(Software::DUMMY);
    builder.comm(true).comm_exec(true);
    let is_on_tasks = *target != Target::Machine;
    PerfEvent {
        name: "dummy".to_owned(),
        builder,
        format: None,
        condition: None,
        is_on_tasks,
        stack_use: StackUse::Always,
    }
}

impl Watcher {
    /// Creates the marker pipe. The watcher has no rings yet.
    pub fn new() -> io::Result<Watcher> {
        let (markers, writer) = io::pipe()?;
        // If the pipe cannot be enlarged, its usual size serves too.
        let _ = rustix::pipe::fcntl_setpipe_size(&markers, PIPE_BYTES);
        let is_non_blocking = true;
        rustix::io::ioctl_fionbio(&markers, is_non_blocking)?;
        Ok(Watcher { rings: Rings::default(), markers, writer })
    }

    pub fn markers(&self) -> &PipeReader {
        &self.markers
    }

    /// A way to wake the watcher at once. An empty line is no marker.
    pub fn bell(&self) -> io::Result<impl FnOnce() + use<>> {
        let mut writer = self.writer.try_clone()?;
        Ok(move || {
            // If the pipe has something to read already, it may be full, and the watcher needs no waking.
            if rustix::io::ioctl_fionread(&writer) == Ok(0) {
                let _ = writer.write_all(b"\n");
            }
        })
    }

    /// Adds command lines and markers to the shared records until the recording ends. Returns how many markers were
    /// lost.
    pub fn run(mut self, shared: &SharedState, command_pid: u32, began: u64) -> u64 {
        // The pid and the time of each exec whose arguments have not been read yet.
        let mut execs = Vec::<(u32, u64)>::new();
        let mut ring_records = Vec::new();
        // What has been read from the pipe and is not a record yet.
        let mut lines = Vec::new();
        let mut lost = 0;
        loop {
            self.rings
                .wait(&[self.markers.as_fd()], if execs.is_empty() { IDLE_INTERVAL } else { RETRY_INTERVAL });
            let is_last = shared.is_drained.is_set();
            let mut found = Vec::new();
            ring_records.clear();
            self.rings.drain(&mut ring_records);
            for raw in record::all_in(&ring_records)
                .filter(|raw| raw.kind == record::COMM && raw.misc & record::MISC_OUT_OR_EXEC != 0)
            {
                if let Some(task) = Task::named_by(&raw) {
                    execs.push((task.pid, records::time_of(&raw)));
                }
            }
            execs.retain(|&(pid, time)| {
                let line = machine::command_line(pid);
                if !line.is_empty() {
                    // One nanosecond later, so that the command line sorts after its exec.
                    found.extend(own_events::command_line(pid, time + 1, &line));
                }
                line.is_empty() && machine::now() < time + MAX_EXEC_NANOS && machine::is_alive(pid)
            });
            // The read ends with an error once the pipe is empty.
            let _ = (&self.markers).take(PIPE_BYTES as u64).read_to_end(&mut lines);
            let complete_bytes = match memchr::memrchr(b'\n', &lines) {
                Some(last) => last + 1,
                None if lines.len() > MAX_TEXT_BYTES => lines.len(),
                None => 0,
            };
            let now = machine::now();
            let texts = lines[..complete_bytes]
                .split(|&byte| byte == b'\n')
                .map(<[u8]>::trim_ascii)
                .filter(|line| !line.is_empty());
            if shared.own_records.lock().len() < MAX_BACKLOG_BYTES {
                for line in texts {
                    found.extend(marker_record(line, command_pid, began, now));
                }
            } else {
                let count = texts.count() as u64;
                if count > 0 {
                    found.extend(records::lost(count, now, records::NO_CPU));
                    lost += count;
                }
            }
            lines.drain(..complete_bytes);
            shared.own_records.lock().extend(found);
            if is_last {
                self.discard_later_markers();
                return lost;
            }
        }
    }

    /// Keeps emptying the pipe, so that a command that goes on does not block. The helper process that holds the pipe
    /// open starts to empty it only once we exit.
    fn discard_later_markers(self) {
        let Watcher { mut markers, writer, .. } = self;
        std::thread::spawn(move || {
            let _kept_open = writer;
            let is_non_blocking = false;
            rustix::io::ioctl_fionbio(&markers, is_non_blocking)?;
            io::copy(&mut markers, &mut io::sink())
        });
    }
}

/// Moves markers back into their writers' lives. A marker with no time of its own is stamped when it is read, and by
/// then its writer may have exited.
#[derive(Default)]
pub struct LateMarkers {
    /// The tid and the time of each recent exit.
    exits: VecDeque<(u32, u64)>,
}

impl LateMarkers {
    /// Takes records in time order. For a marker that follows its writer's exit, returns a time just before that exit.
    pub fn better_time(&mut self, raw: &RawRecord) -> Option<u64> {
        /// How long after an exit a marker with the same tid still counts as that thread's.
        const MAX_DELAY_NANOS: u64 = 200_000_000;
        if raw.kind == record::EXIT {
            let time = records::time_of(raw);
            while self.exits.front().is_some_and(|&(_, exit)| exit + MAX_DELAY_NANOS < time) {
                self.exits.pop_front();
            }
            let (task, _parent) = task_and_parent(raw)?;
            self.exits.push_back((task.tid, time));
        }
        if !own_events::MARKER.wrote(raw) {
            return None;
        }
        let tid = records::task_of(raw).tid;
        let &(_, exit) = self
            .exits
            .iter()
            .rfind(|&&(exited, exit)| exited == tid && exit + MAX_DELAY_NANOS >= records::time_of(raw))?;
        Some(exit - BEFORE_EXIT_NANOS)
    }
}
