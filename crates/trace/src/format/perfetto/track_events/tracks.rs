//! Collects track descriptors, and finds the thread or process that each track belongs to.

use rustc_hash::{FxHashMap, FxHashSet};

use crate::base::bytes::text_up_to;
use crate::base::{limits, wire};
use crate::event::Pid;
use crate::format::perfetto::schema::track;

/// Bounds the walk up a track's parents, which can form a cycle.
const MAX_ANCESTORS: usize = 32;
/// The default for a counter: values are multiplied by 1, and are not deltas.
const PLAIN_COUNTING: (i64, bool) = (1, false);

#[derive(Default)]
pub struct Descriptor {
    parent: Option<u64>,
    name: String,
    pid: Option<i32>,
    tid: Option<i32>,
    thread_name: Option<String>,
    /// For a counter: what to multiply its values by.
    multiplier: Option<i64>,
    /// For a counter: each value is a delta from the one before.
    is_incremental: bool,
}

#[derive(Default)]
pub struct TrackTable {
    by_uuid: FxHashMap<u64, Descriptor>,
    process_names: FxHashMap<i32, String>,
    /// The counters that had a value read with [`PLAIN_COUNTING`], perhaps because their descriptor had not come yet.
    read_as_plain: FxHashSet<u64>,
}

/// A track's name, and the thread or process that it belongs to.
#[derive(Clone, Copy, Default)]
pub struct TrackInfo<'a> {
    pub pid: Option<i32>,
    pub tid: Option<i32>,
    pub thread_name: Option<&'a str>,
    /// Empty for a thread's or a process's own track.
    pub name: &'a str,
}

impl<'a> TrackInfo<'a> {
    pub fn counter_name(&self) -> &'a str {
        if self.name.is_empty() { "counter" } else { self.name }
    }
}

fn string(message: &[u8], number: u32) -> Option<String> {
    wire::find(message, number).map(|field| text_up_to(field.bytes, limits::NAME_BYTES))
}

impl TrackTable {
    /// Takes in a `TrackDescriptor`. One may be repeated with fewer fields, so it adds to what is known.
    pub fn learn(&mut self, message: &[u8]) {
        const THREAD_TIME: u64 = 1;
        let descriptor = self.by_uuid.entry(wire::number(message, track::UUID).unwrap_or(0)).or_default();
        descriptor.parent = wire::number(message, track::PARENT).or(descriptor.parent);
        if let Some(name) = [track::NAME, track::STATIC_NAME, track::ATRACE_NAME]
            .into_iter()
            .find_map(|field| string(message, field))
        {
            descriptor.name = name;
        }
        if let Some(process) = wire::find(message, track::PROCESS) {
            descriptor.pid = wire::number(process.bytes, track::PID).map(|pid| pid as i32);
            let name =
                string(process.bytes, track::PROCESS_NAME).or(string(process.bytes, track::COMMAND_WORD));
            if let (Some(pid), Some(name)) = (descriptor.pid, name) {
                self.process_names.insert(pid, name);
            }
        }
        if let Some(thread) = wire::find(message, track::THREAD) {
            descriptor.set_thread(thread.bytes);
        }
        if let Some(counter) = wire::find(message, track::COUNTER) {
            descriptor.multiplier =
                wire::number(counter.bytes, track::MULTIPLIER).map(|factor| factor as i64);
            descriptor.is_incremental = wire::number(counter.bytes, track::IS_INCREMENTAL) > Some(0);
            if descriptor.name.is_empty()
                && wire::number(counter.bytes, track::COUNTER_TYPE) == Some(THREAD_TIME)
            {
                descriptor.name = "thread_time".to_owned();
            }
        }
    }

    /// Makes a track from a `ThreadDescriptor`, which old Chrome traces have in place of track descriptors.
    pub fn learn_thread(&mut self, uuid: u64, thread: &[u8]) {
        self.by_uuid.entry(uuid).or_default().set_thread(thread);
    }

    /// Makes a track in the same process as `thread_track`, for an old Chrome trace's asynchronous slices, which have
    /// only an id.
    pub fn learn_child_of_process(&mut self, uuid: u64, thread_track: u64) {
        let pid = self.info_of(thread_track).pid;
        self.by_uuid.entry(uuid).or_insert(Descriptor { pid, ..Descriptor::default() });
    }

    /// What to multiply a counter's next value by, and whether that value is a delta.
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
            .any(|descriptor| descriptor.counting() != PLAIN_COUNTING)
    }

    fn get(&self, uuid: u64) -> Option<&Descriptor> {
        self.by_uuid.get(&uuid)
    }

    pub fn len(&self) -> usize {
        self.by_uuid.len()
    }

    /// A track's name and owner. The owner is the track itself or its nearest ancestor with a pid or a tid.
    pub fn info_of(&self, uuid: u64) -> TrackInfo<'_> {
        let Some(descriptor) = self.get(uuid) else { return TrackInfo::default() };
        let mut ancestry =
            std::iter::successors(Some(descriptor), |track| self.get(track.parent?)).take(MAX_ANCESTORS);
        let owner = ancestry.find(|track| track.pid.is_some() || track.tid.is_some()).unwrap_or(descriptor);
        let name = match descriptor {
            Descriptor { tid: Some(_), .. } | Descriptor { pid: Some(_), .. } => "",
            // Without a name, the track would be taken for its thread's main track.
            _ if descriptor.name.is_empty() && owner.tid.is_some() => "track",
            _ => &descriptor.name,
        };
        TrackInfo { pid: owner.pid, tid: owner.tid, thread_name: owner.thread_name.as_deref(), name }
    }

    pub fn process_name(&self, pid: Pid) -> Option<String> {
        self.process_names.get(&(pid.0 as i32)).cloned()
    }
}

impl Descriptor {
    fn counting(&self) -> (i64, bool) {
        (self.multiplier.unwrap_or(1), self.is_incremental)
    }

    fn set_thread(&mut self, thread: &[u8]) {
        self.pid = wire::number(thread, track::PID).map(|pid| pid as i32);
        self.tid = wire::number(thread, track::TID).map(|tid| tid as i32);
        self.thread_name = string(thread, track::THREAD_NAME).or(self.thread_name.take());
    }
}
