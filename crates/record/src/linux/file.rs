//! The perf.data that is being written. At any moment, what it holds can be opened.

use std::collections::BTreeMap;
use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;
use std::path::Path;

use perf_event::{Builder, SampleFlag};
use runlane_trace::base::secrets::Text;
use runlane_trace::format::perf::record;
use runlane_trace::format::perf::write::{Surround, WrittenEvent, words};
use rustix::time::ClockId;
use tempfile::NamedTempFile;

use super::events::{self, Event};
use super::records::{
    self, COMMAND_LINE_ID, COMMAND_LINE_TYPE, HEARTBEAT_ID, HEARTBEAT_TYPE, MARKER_ID, MARKER_TYPE,
};
use super::reserve::Reserve;
use super::rings::Opened;
use super::{machine, sys};

/// perf refuses attributes that are longer than its own, and nothing of ours lies beyond these.
const ATTR_BYTES: usize = 112;
const OPENINGS_IN_A_RECORD: usize = 2000;

fn written(name: &str, builder: &Builder, ids: Vec<u64>) -> WrittenEvent {
    let mut attr = *builder.attrs();
    attr.size = ATTR_BYTES as u32;
    // The copies have become chains.
    attr.sample_type &= !(SampleFlag::REGS_USER | SampleFlag::STACK_USER).bits();
    attr.sample_regs_user = 0;
    attr.sample_stack_user = 0;
    WrittenEvent { name: name.to_owned(), attr: sys::bytes_of(&attr)[..ATTR_BYTES].to_vec(), ids }
}

/// With the credentials among them masked.
fn own_arguments() -> Vec<String> {
    let joined: String = std::env::args_os().map(|word| word.to_string_lossy().into_owned() + "\0").collect();
    Text::CommandLine.masked(&joined).split_terminator('\0').map(str::to_owned).collect()
}

pub fn surround(events: &[Event], opened: &[Opened], cpus: &[u32]) -> Surround {
    let ids =
        |place: usize| opened.iter().filter(|one| one.event == place).map(|one| one.counter.id()).collect();
    let mut all: Vec<WrittenEvent> = events
        .iter()
        .enumerate()
        .map(|(place, event)| written(&event.name, &event.builder, ids(place)))
        .collect();
    let mut described: Vec<(&str, String)> =
        events.iter().filter_map(|event| Some((event.name.as_str(), event.format.clone()?))).collect();
    for (name, id, kind, fields, printed) in [
        (
            "ftrace:print",
            MARKER_ID,
            MARKER_TYPE,
            ["unsigned long ip", "char buf[]"],
            r#""tracing_mark_write: %s", REC->buf"#,
        ),
        (
            "runlane:command_line",
            COMMAND_LINE_ID,
            COMMAND_LINE_TYPE,
            ["long pid", "char line[]"],
            r#""pid=%ld line=%s", REC->pid, REC->line"#,
        ),
        (
            "runlane:recording",
            HEARTBEAT_ID,
            HEARTBEAT_TYPE,
            ["long number", "char text[]"],
            r#""%s", REC->text"#,
        ),
    ] {
        all.push(written(name, &events::tracepoint(kind.into()), vec![id]));
        described.push((
            name,
            records::own_format(name.rsplit(':').next().unwrap_or(name), kind, fields, printed),
        ));
    }
    let mut formats: BTreeMap<String, Vec<String>> = BTreeMap::new();
    for (name, format) in described {
        formats.entry(name.split(':').next().unwrap_or(name).to_owned()).or_default().push(format);
    }
    let system = rustix::system::uname();
    Surround {
        events: all,
        formats,
        release: system.release().to_string_lossy().into_owned(),
        architecture: system.machine().to_string_lossy().into_owned(),
        cpus: [cpus.last().map_or(0, |last| last + 1), cpus.len() as u32],
        command_line: own_arguments(),
        clocks: [machine::nanos(ClockId::Realtime), machine::now()],
    }
}

/// They say on which CPUs and tasks the events were opened.
pub fn opening_records(opened: &[Opened]) -> Vec<u8> {
    let entry = |one: &Opened| {
        words(&[one.counter.id(), one.cpu.into(), one.cpu.into(), one.tid.map_or(u64::MAX, u64::from)])
    };
    let record = |some: &[Opened]| {
        record::encode(
            record::ID_INDEX,
            &[words(&[some.len() as u64]), some.iter().flat_map(entry).collect()].concat(),
        )
    };
    opened.chunks(OPENINGS_IN_A_RECORD).flat_map(record).collect()
}

/// A recording that has its head, and so can be opened, but does not have its name yet. Dropping it removes it.
pub struct Draft(NamedTempFile);

impl Draft {
    /// It holds other processes' arguments and the kernel's addresses, so only its owner may read it. Under sudo,
    /// that is whoever ran sudo.
    pub fn create(path: &Path, surround: &Surround) -> io::Result<Draft> {
        let folder = std::path::absolute(path)?.with_file_name("");
        let draft = tempfile::Builder::new().prefix(".runlane-").tempfile_in(folder)?;
        let id = |variable: &str| {
            std::env::var(variable).ok()?.parse().ok().filter(|_| rustix::process::geteuid().is_root())
        };
        // It is still root's if this fails.
        let _ = std::os::unix::fs::fchown(&draft, id("SUDO_UID"), id("SUDO_GID"));
        // It keeps marks out until the recording is whole. A file system without locks is no obstacle.
        let _ = draft.as_file().try_lock_shared();
        draft.as_file().write_all_at(&surround.head(0), 0)?;
        Ok(Draft(draft))
    }

    pub fn publish(self, path: &Path, may_replace: bool) -> io::Result<File> {
        Ok(if may_replace { self.0.persist(path) } else { self.0.persist_noclobber(path) }?)
    }
}

pub fn room_for_names(file: &File, reserve: Reserve) -> u64 {
    file.metadata().map_or(0, |about| reserve.halved().room(file, about.len()))
}

pub struct Writer<'a> {
    file: &'a File,
    surround: &'a Surround,
    records_at: u64,
    end: u64,
    tail_bytes: u64,
}

impl<'a> Writer<'a> {
    /// The file gets its final head in [`Self::finish`].
    pub fn after_head(file: &'a File, surround: &'a Surround) -> Writer<'a> {
        let records_at = surround.head(0).len() as u64;
        Writer { file, surround, records_at, end: records_at, tail_bytes: surround.tail(0).len() as u64 }
    }

    /// For more records, with the file's tail allowed for.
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

    /// After an error, the records that were written whole are kept.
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

    /// If there is no room for the end, the file stays as a killed recorder would leave it.
    pub fn finish(self) -> io::Result<()> {
        self.file
            .write_all_at(&self.surround.tail(self.end), self.end)
            .inspect_err(|_| _ = self.file.set_len(self.end))?;
        self.file.write_all_at(&self.surround.head(self.end - self.records_at), 0)
    }
}

/// The records that lie wholly within the first `max_bytes`.
fn whole_records(records: &[u8], max_bytes: u64) -> &[u8] {
    if records.len() as u64 <= max_bytes {
        return records;
    }
    &records[..record::all_in(&records[..max_bytes as usize]).map(|raw| raw.bytes.len()).sum()]
}
