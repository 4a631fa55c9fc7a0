//! Track descriptors, and whose each track is.

use rustc_hash::{FxHashMap, FxHashSet};

use super::super::schema::track;
use crate::base::bytes::text_up_to;
use crate::base::{limits, wire};
use crate::event::Pid;

/// Parents can make a ring.
const MAX_ANCESTORS: usize = 32;
const PLAIN_COUNTING: (i64, bool) = (1, false);

#[derive(Default)]
pub struct Descriptor {
    parent: Option<u64>,
    name: String,
    pid: Option<i32>,
    tid: Option<i32>,
    thread_name: Option<String>,
    /// Of a counter: what to multiply its values by, and whether each is a step from the last.
    multiplier: Option<i64>,
    is_incremental: bool,
}

#[derive(Default)]
pub struct Tracks {
    by_uuid: FxHashMap<u64, Descriptor>,
    process_names: FxHashMap<i32, String>,
    /// Counters that had a value while their descriptors said nothing of how to read it.
    read_as_plain: FxHashSet<u64>,
}

#[derive(Clone, Copy, Default)]
pub struct Home<'a> {
    pub pid: Option<i32>,
    pub tid: Option<i32>,
    pub thread_name: Option<&'a str>,
    /// Empty for a thread's or a process's own track.
    pub name: &'a str,
}

impl<'a> Home<'a> {
    pub fn counter_name(&self) -> &'a str {
        if self.name.is_empty() { "counter" } else { self.name }
    }
}

fn string(message: &[u8], number: u32) -> Option<String> {
    wire::find(message, number).map(|field| text_up_to(field.bytes, limits::NAME_BYTES))
}

impl Tracks {
    /// A descriptor may be repeated with fewer fields.
    pub fn learn(&mut self, message: &[u8]) {
        const THREAD_TIME: u64 = 1;
        let own = self.by_uuid.entry(wire::number(message, track::UUID).unwrap_or(0)).or_default();
        own.parent = wire::number(message, track::PARENT).or(own.parent);
        if let Some(name) = [track::NAME, track::STATIC_NAME, track::ATRACE_NAME]
            .into_iter()
            .find_map(|field| string(message, field))
        {
            own.name = name;
        }
        if let Some(process) = wire::find(message, track::PROCESS) {
            own.pid = wire::number(process.bytes, track::PID).map(|pid| pid as i32);
            self.process_names.extend(own.pid.zip(
                string(process.bytes, track::PROCESS_NAME).or(string(process.bytes, track::COMMAND_WORD)),
            ));
        }
        if let Some(thread) = wire::find(message, track::THREAD) {
            own.take_thread(thread.bytes);
        }
        if let Some(counter) = wire::find(message, track::COUNTER) {
            own.multiplier = wire::number(counter.bytes, track::MULTIPLIER).map(|factor| factor as i64);
            own.is_incremental = wire::number(counter.bytes, track::IS_INCREMENTAL) > Some(0);
            if own.name.is_empty() && wire::number(counter.bytes, track::COUNTER_TYPE) == Some(THREAD_TIME) {
                own.name = "thread_time".to_owned();
            }
        }
    }

    /// Old traces describe a thread, and no track.
    pub fn learn_thread(&mut self, uuid: u64, thread: &[u8]) {
        self.by_uuid.entry(uuid).or_default().take_thread(thread);
    }

    /// For an old trace's asynchronous slices, which have only an id.
    pub fn learn_child_of_process(&mut self, uuid: u64, of_thread: u64) {
        let pid = self.home_of(of_thread).pid;
        self.by_uuid.entry(uuid).or_insert(Descriptor { pid, ..Descriptor::default() });
    }

    /// What to multiply a counter's next value by, and whether that is a step from the last.
    pub fn counting(&mut self, uuid: u64) -> (i64, bool) {
        let counting = self.get(uuid).map_or(PLAIN_COUNTING, Descriptor::counting);
        if counting == PLAIN_COUNTING {
            self.read_as_plain.insert(uuid);
        }
        counting
    }

    /// Whether the descriptor of a counter came after a value that needed it.
    pub fn had_late_counter(&self) -> bool {
        self.read_as_plain
            .iter()
            .filter_map(|&uuid| self.get(uuid))
            .any(|own| own.counting() != PLAIN_COUNTING)
    }

    fn get(&self, uuid: u64) -> Option<&Descriptor> {
        self.by_uuid.get(&uuid)
    }

    pub fn len(&self) -> usize {
        self.by_uuid.len()
    }

    pub fn home_of(&self, uuid: u64) -> Home<'_> {
        let Some(own) = self.get(uuid) else { return Home::default() };
        let mut line = std::iter::successors(Some(own), |track| self.get(track.parent?)).take(MAX_ANCESTORS);
        let owner = line.find(|track| track.pid.is_some() || track.tid.is_some()).unwrap_or(own);
        let name = match own {
            Descriptor { tid: Some(_), .. } | Descriptor { pid: Some(_), .. } => "",
            // Without a name it would be taken for its thread's own.
            _ if own.name.is_empty() && owner.tid.is_some() => "track",
            _ => &own.name,
        };
        Home { pid: owner.pid, tid: owner.tid, thread_name: owner.thread_name.as_deref(), name }
    }

    pub fn process_name(&self, pid: Pid) -> Option<String> {
        self.process_names.get(&(pid.0 as i32)).cloned()
    }
}

impl Descriptor {
    fn counting(&self) -> (i64, bool) {
        (self.multiplier.unwrap_or(1), self.is_incremental)
    }

    fn take_thread(&mut self, thread: &[u8]) {
        self.pid = wire::number(thread, track::PID).map(|pid| pid as i32);
        self.tid = wire::number(thread, track::TID).map(|tid| tid as i32);
        self.thread_name = string(thread, track::THREAD_NAME).or(self.thread_name.take());
    }
}
