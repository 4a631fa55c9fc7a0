//! Writes the perf.data: a head, the records, and a tail.
//!
//! The head is valid before any record is written, and a reader can do without the tail. So the file can be opened at
//! any moment, and a killed recorder leaves a trace.
//!
//! The head and the tail together are the file's *surround*. The *reserve* is the free disk space that a recording
//! leaves alone. An event has one opened *copy* for each CPU, or for each thread on each CPU.

use std::collections::BTreeMap;
use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;
use std::path::Path;

use perf_event::{Builder, SampleFlag};
use runlane_trace::base::secrets::TextKind;
use runlane_trace::format::perf::record;
use runlane_trace::format::perf::write::{FileMetadata, WrittenEvent, words};
use rustix::time::ClockId;
use tempfile::NamedTempFile;

use super::events::{self, PerfEvent, StackUse};
use super::own_events;
use super::reserve::Reserve;
use super::rings::OpenedEvent;
use super::{machine, sys};

/// How much of each event's attributes is written. perf refuses attributes longer than its own, and ours end here.
const ATTR_BYTES: usize = 112;
/// The entries in one ID_INDEX record, whose size must fit in 16 bits.
const MAX_INDEX_ENTRIES: usize = 2000;

/// The size of the records in a file that has none yet.
const NO_RECORD_BYTES: u64 = 0;

/// An event as the file's head describes it. `ids` are those of all its opened copies.
fn written_event(name: &str, builder: &Builder, ids: Vec<u64>) -> WrittenEvent {
    let mut attr = *builder.attrs();
    attr.size = ATTR_BYTES as u32;
    // In the file, the copies of stacks have been turned into call chains.
    attr.sample_type &= !(SampleFlag::REGS_USER | SampleFlag::STACK_USER).bits();
    attr.sample_regs_user = 0;
    attr.sample_stack_user = 0;
    WrittenEvent { name: name.to_owned(), attr: sys::bytes_of(&attr)[..ATTR_BYTES].to_vec(), ids }
}

/// runlane's own command line, with credentials masked.
fn own_arguments() -> Vec<String> {
    let joined: String = std::env::args_os().map(|word| word.to_string_lossy().into_owned() + "\0").collect();
    TextKind::CommandLine.masked(&joined).split_terminator('\0').map(str::to_owned).collect()
}

/// What the file has around its records: descriptions of the events, our own among them, and of the machine.
pub fn surround(events: &[PerfEvent], opened: &[OpenedEvent], cpus: &[u32]) -> FileMetadata {
    let mut written_events: Vec<WrittenEvent> = Vec::new();
    for (index, event) in events.iter().enumerate() {
        let ids: Vec<u64> =
            opened.iter().filter(|copy| copy.event == index).map(|copy| copy.counter.id()).collect();
        match written_events.last_mut() {
            Some(rationed) if event.stack_use == StackUse::StandIn => rationed.ids.extend(ids),
            _ => written_events.push(written_event(&event.name, &event.builder, ids)),
        }
    }
    let mut described: Vec<(&str, String)> =
        events.iter().filter_map(|event| Some((event.name.as_str(), event.format.clone()?))).collect();
    described.dedup();
    let mut own = vec![
        own_events::MARKER,
        own_events::COMMAND_LINE,
        own_events::HEARTBEAT,
        own_events::WAIT,
        own_events::USAGE,
        own_events::THREAD_NAME,
        own_events::FRAME,
        own_events::NOTE,
        own_events::GOROUTINES,
        own_events::FOUND,
        own_events::CGROUP,
        own_events::COUNTER,
        own_events::DISK,
    ];
    // With no event of perf's, the states are sampled.
    if events.is_empty() {
        own.extend([own_events::SAMPLED_STATES, own_events::SAMPLE]);
    }
    for event in own {
        let mut builder = events::tracepoint(event.tracepoint().into());
        if event.has_chains {
            builder.sample(SampleFlag::CALLCHAIN);
        }
        builder.context_switch(event.id() == own_events::SAMPLED_STATES.id());
        written_events.push(written_event(event.name, &builder, vec![event.id()]));
        described.push((event.name, event.format()));
    }
    let mut formats: BTreeMap<String, Vec<String>> = BTreeMap::new();
    for (name, format) in described {
        let subsystem = name.split(':').next().unwrap_or(name);
        formats.entry(subsystem.to_owned()).or_default().push(format);
    }
    let system = rustix::system::uname();
    FileMetadata {
        events: written_events,
        formats,
        host: system.nodename().to_string_lossy().into_owned(),
        release: system.release().to_string_lossy().into_owned(),
        architecture: system.machine().to_string_lossy().into_owned(),
        cpus: [cpus.last().map_or(0, |last| last + 1), cpus.len() as u32],
        command_line: own_arguments(),
        clocks: [machine::nanos(ClockId::Realtime), machine::now()],
    }
}

/// The ID_INDEX records, which say on which CPUs and tasks the events were opened.
pub fn opening_records(opened: &[OpenedEvent]) -> Vec<u8> {
    let mut out = Vec::new();
    for group in opened.chunks(MAX_INDEX_ENTRIES) {
        let mut body = words(&[group.len() as u64]);
        for copy in group {
            // An entry is the event's id, its ring's index (here the CPU), its CPU and its tid, which is -1 for all
            // threads.
            let tid = copy.tid.map_or(u64::MAX, u64::from);
            body.extend(words(&[copy.counter.id(), copy.cpu.into(), copy.cpu.into(), tid]));
        }
        out.extend(record::encode(record::ID_INDEX, &body));
    }
    out
}

/// A file that has its head, and so can be opened, but does not have its final name yet. Dropping it removes the file.
pub struct UnnamedRecording(NamedTempFile);

impl UnnamedRecording {
    /// Creates the file beside `path`. It will hold other processes' arguments and the kernel's addresses, so only its
    /// owner may read it. Under sudo, the owner is whoever ran sudo.
    pub fn create(path: &Path, surround: &FileMetadata) -> io::Result<UnnamedRecording> {
        let folder = std::path::absolute(path)?.with_file_name("");
        let draft = tempfile::Builder::new().prefix(".runlane-").tempfile_in(folder)?;
        if rustix::process::geteuid().is_root() {
            let id = |variable: &str| std::env::var(variable).ok()?.parse().ok();
            // If this fails, the file stays root's.
            let _ = std::os::unix::fs::fchown(&draft, id("SUDO_UID"), id("SUDO_GID"));
        }
        // The lock keeps a viewer from saving marks (users' comments) into the file until the recording is whole. A
        // file system without locks is no obstacle.
        let _ = draft.as_file().try_lock_shared();
        draft.as_file().write_all_at(&surround.head(NO_RECORD_BYTES), 0)?;
        Ok(UnnamedRecording(draft))
    }

    /// Renames the file to `path`. Unless `may_replace`, fails if that exists.
    pub fn publish(self, path: &Path, may_replace: bool) -> io::Result<File> {
        let file = if may_replace { self.0.persist(path)? } else { self.0.persist_noclobber(path)? };
        Ok(file)
    }
}

/// How many more bytes the finished `file` may take for the names of its functions.
pub fn room_for_names(file: &File, reserve: Reserve) -> u64 {
    file.metadata().map_or(0, |metadata| reserve.halved().room(file, metadata.len()))
}

/// Appends records to a perf.data.
pub struct RecordWriter<'a> {
    file: &'a File,
    surround: &'a FileMetadata,
    records_start: u64,
    /// The end of the records so far.
    end: u64,
    /// The size of the tail that [`Self::finish`] will add.
    tail_bytes: u64,
}

impl<'a> RecordWriter<'a> {
    /// A writer that starts past the room for the file's head. The final head is written by [`Self::finish`].
    pub fn after_head(file: &'a File, surround: &'a FileMetadata) -> RecordWriter<'a> {
        let records_start = surround.head(NO_RECORD_BYTES).len() as u64;
        RecordWriter {
            file,
            surround,
            records_start,
            end: records_start,
            tail_bytes: surround.tail(0).len() as u64,
        }
    }

    /// How many more bytes of records fit, leaving room for the file's tail.
    pub fn room(&self, reserve: Reserve) -> u64 {
        reserve.room(self.file, self.end).saturating_sub(self.tail_bytes)
    }

    /// Adds as many records as there is room for, and returns whether that was all of them.
    pub fn add_within(&mut self, reserve: Reserve, records: &[u8]) -> io::Result<bool> {
        let room = self.room(reserve);
        let fitting = whole_records(records, room);
        self.add(fitting)?;
        Ok(fitting.len() == records.len())
    }

    /// Appends `records`. After an error, the file keeps those of them that were written whole.
    pub fn add(&mut self, records: &[u8]) -> io::Result<()> {
        if let Err(error) = self.file.write_all_at(records, self.end) {
            let written = self.file.metadata()?.len().saturating_sub(self.end);
            self.end += whole_records(records, written).len() as u64;
            self.file.set_len(self.end)?;
            return Err(error);
        }
        self.end += records.len() as u64;
        Ok(())
    }

    /// Writes the tail and the final head. If the tail does not fit, the file stays as a killed recorder would leave
    /// it.
    pub fn finish(self) -> io::Result<()> {
        if let Err(error) = self.file.write_all_at(&self.surround.tail(self.end), self.end) {
            let _ = self.file.set_len(self.end);
            return Err(error);
        }
        self.file.write_all_at(&self.surround.head(self.end - self.records_start), 0)
    }
}

/// The records that lie wholly within the first `max_bytes`.
fn whole_records(records: &[u8], max_bytes: u64) -> &[u8] {
    if records.len() as u64 <= max_bytes {
        return records;
    }
    &records[..record::all_in(&records[..max_bytes as usize]).map(|raw| raw.bytes.len()).sum()]
}
