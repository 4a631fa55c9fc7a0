//! What no ring holds and cannot wait for a round: each new program's arguments, and the program's own markers.

use std::collections::VecDeque;
use std::io::{self, PipeReader, PipeWriter, Read};
use std::os::fd::AsFd;
use std::time::Duration;

use anyhow::Result;
use perf_event::events::Software;
use runlane_trace::base::secrets::Text;
use runlane_trace::format::perf::record::{self, RawRecord};

use super::census::family_in;
use super::events::{self, Event};
use super::records::{self, LONGEST_TEXT, Task};
use super::rings::Rings;
use super::{Shared, Target, machine};

const RING_BYTES: usize = 32 << 10;
const PIPE_BYTES: usize = 1 << 20;
/// Markers that come while so many records await the slower thread are dropped, and counted as lost.
const MAX_BACKLOG_BYTES: usize = 16 << 20;
/// The kernel tells of an exec a little before it has put the arguments in place.
const RETRY: Duration = Duration::from_micros(150);
const LONGEST_EXEC_NANOS: u64 = 40_000_000;
/// The scheduler's own event of an exit comes a little before this one.
const BEFORE_EXIT_NANOS: u64 = 100_000;
const IDLE: Duration = Duration::from_millis(200);

pub struct Watcher {
    pub rings: Rings,
    markers: PipeReader,
    /// It keeps the pipe from ending between two writers.
    writer: PipeWriter,
}

fn number<T: std::str::FromStr>(word: &[u8]) -> Option<T> {
    str::from_utf8(word).ok()?.parse().ok()
}

/// `TID NANOSECONDS TEXT`, or only the text, which is then of `now` and of its process's main thread.
fn marker(line: &[u8], command: u32, began: u64, now: u64) -> Vec<u8> {
    let stamped = || {
        let mut words = line.splitn(3, |&byte| byte == b' ');
        Some((
            Some(number::<u32>(words.next()?)?),
            number(words.next()?).filter(|time| (began..=now).contains(time))?,
            words.next()?,
        ))
    };
    let (tid, time, text) = stamped().unwrap_or((None, now, line));
    let pid = text
        .split(|&byte| byte == b'|')
        .nth(1)
        .and_then(number)
        .or(tid.and_then(machine::process_of))
        .unwrap_or(command);
    records::marker(Task { pid, tid: tid.unwrap_or(pid) }, time, &Text::Message.masked_bytes(text))
}

/// The event that tells of each exec at once.
pub fn exec_event(target: &Target) -> Event {
    let mut builder = events::blank(Software::DUMMY);
    builder.comm(true).comm_exec(true);
    let is_on_tasks = *target != Target::Machine;
    Event { name: "dummy".to_owned(), builder, format: None, condition: None, is_on_tasks }
}

impl Watcher {
    /// Its rings have no events yet.
    pub fn new(cpus: &[u32]) -> Result<Watcher> {
        let (markers, writer) = io::pipe()?;
        // The usual size serves too.
        let _ = rustix::pipe::fcntl_setpipe_size(&markers, PIPE_BYTES);
        rustix::io::ioctl_fionbio(&markers, true)?;
        Ok(Watcher { rings: Rings::new(RING_BYTES, true, cpus)?, markers, writer })
    }

    pub fn markers(&self) -> &PipeReader {
        &self.markers
    }

    /// Adds records to the shared ones until the recording ends. Returns how many markers were lost.
    pub fn run(mut self, shared: &Shared, command_pid: u32, began: u64) -> u64 {
        let mut execs = Vec::<(u32, u64)>::new();
        let mut names = Vec::new();
        let mut lines = Vec::new();
        let mut lost = 0;
        loop {
            self.rings.wait(Some(self.markers.as_fd()), if execs.is_empty() { IDLE } else { RETRY });
            let is_last = shared.is_drained();
            let mut found = Vec::new();
            names.clear();
            self.rings.drain(&mut names);
            for raw in record::all_in(&names)
                .filter(|raw| raw.kind == record::COMM && raw.misc & record::MISC_OUT_OR_EXEC != 0)
            {
                execs.extend(Task::named_by(&raw).map(|task| (task.pid, records::time_of(&raw))));
            }
            execs.retain(|&(pid, time)| {
                let line = machine::command_line(pid);
                if !line.is_empty() {
                    found.extend(records::command_line(pid, time + 1, &line));
                }
                line.is_empty() && machine::now() < time + LONGEST_EXEC_NANOS && machine::is_alive(pid)
            });
            // It ends with an error once the pipe is empty.
            let _ = (&self.markers).take(PIPE_BYTES as u64).read_to_end(&mut lines);
            let whole = match memchr::memrchr(b'\n', &lines) {
                Some(last) => last + 1,
                None if lines.len() > LONGEST_TEXT => lines.len(),
                None => 0,
            };
            let now = machine::now();
            let texts = lines[..whole]
                .split(|&byte| byte == b'\n')
                .map(<[u8]>::trim_ascii)
                .filter(|line| !line.is_empty());
            if shared.own_records.lock().len() < MAX_BACKLOG_BYTES {
                texts.for_each(|line| found.extend(marker(line, command_pid, began, now)));
            } else if let count @ 1.. = texts.count() as u64 {
                found.extend(records::lost(count, now, records::NO_CPU));
                lost += count;
            }
            lines.drain(..whole);
            shared.own_records.lock().extend(found);
            if is_last {
                self.discard_later_markers();
                return lost;
            }
        }
    }

    /// The command may go on. Its writes must not block, and the keeper takes over only once we have exited.
    fn discard_later_markers(self) {
        let Watcher { mut markers, writer, .. } = self;
        std::thread::spawn(move || {
            let _kept_open = writer;
            rustix::io::ioctl_fionbio(&markers, false)?;
            io::copy(&mut markers, &mut io::sink())
        });
    }
}

/// A marker with no time of its own is read a moment after it was written, when its writer may have exited.
#[derive(Default)]
pub struct LateMarkers {
    exits: VecDeque<(u32, u64)>,
}

impl LateMarkers {
    /// Takes records in time order. Returns a time within its writer's life, for such a marker.
    pub fn better_time(&mut self, raw: &RawRecord) -> Option<u64> {
        const LATEST_NANOS: u64 = 200_000_000;
        if raw.kind == record::EXIT {
            let time = records::time_of(raw);
            while self.exits.pop_front_if(|&mut (_, exit)| exit + LATEST_NANOS < time).is_some() {}
            self.exits.push_back((family_in(raw)?.0.tid, time));
        }
        if raw.kind != record::SAMPLE || records::event_of(raw) != records::MARKER_ID {
            return None;
        }
        let tid = records::task_of(raw).tid;
        let &(_, exit) = self
            .exits
            .iter()
            .rfind(|&&(own, exit)| own == tid && exit + LATEST_NANOS >= records::time_of(raw))?;
        Some(exit - BEFORE_EXIT_NANOS)
    }
}
