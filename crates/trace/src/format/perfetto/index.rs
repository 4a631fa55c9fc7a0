//! Opens a Perfetto trace. One walk over its packets makes a chunk of each bundle and process tree, and collects what
//! decoding those needs.
//!
//! A *chunk* is a piece of the file that decodes on its own. A *bundle* is a packet with a batch of one CPU's kernel
//! events, where switches and wake-ups can be *compact*: stored as columns. A *sequence* is one writer's packets. A
//! *generic kernel* is Perfetto's term for one other than Linux and Windows. The index's *notices* are records that no
//! chunk yields, such as *sightings*, which say only that a thread existed at some time.

use std::collections::BTreeMap;
use std::ops::Range;

use serde::{Deserialize, Serialize};

use super::chunk_detail::{self, GENERIC_RUN, IN_FILE, IN_UNPACKED};
use super::coverage::{CoverageCollector, NewChunk};
use super::file::PerfettoFile;
use super::ftrace_names::FtraceNames;
use super::packets::{Packet, for_each_packet};
use super::samples::SampleIndex;
use super::schema::{
    CLOCK_BOOT, CLOCK_REALTIME, STATE_CLEARED, TRACE_PACKET, bundle, compact, event, generic, packet,
    system_info,
};
use super::values::running_sum;
use super::{clocks, marks};
use crate::base::bytes::text;
use crate::base::error::{ErrorKind, Fallible};
use crate::base::limits;
use crate::base::monitor::Monitor;
use crate::base::wire::{self, Field, Message, fields};
use crate::event::{OperatingSystem, ProblemKind, Problems, Time};
use crate::format::linux::state::StateTable;
use crate::format::linux::{KernelNames, events};
use crate::format::reader::{Chunk, Index, MarkRecords, Opened};
use crate::format::saved_index::SavedIndex;
use crate::os::source::Source;
use crate::os::spool::Spool;
use crate::stored::block::Stored;

/// The most packets of a generic kernel in one chunk.
const GENERIC_RUN_PACKETS: u32 = 4096;
// Rough sizes, for estimating how many records a chunk yields.
const PROCESS_TREE_ENTRY_BYTES: usize = 16;
const COMPACT_EVENT_BYTES: usize = 8;

pub fn open(source: &Source, saved: &mut SavedIndex, monitor: &Monitor) -> Fallible<Opened> {
    let mut indexer = saved.get_or_scan("packets", || Indexer::read(source, monitor))?;
    // An index that points into a temporary file cannot be saved, since that file ends with this process.
    let has_temporary_file = indexer.spool.is_some();
    if has_temporary_file {
        *saved = SavedIndex::Off;
    }
    let perfetto = PerfettoFile {
        source: source.clone(),
        unpacked: indexer.spool.take().map(Spool::finish).transpose()?,
        states: StateTable::for_release(&indexer.release),
        clock_offset: indexer.clock_offset.unwrap_or(0),
        is_cut: indexer.stored.cut.is_some(),
        samples: indexer.samples,
        ftrace_names: indexer.ftrace_names,
        legend: KernelNames { machine: indexer.machine, ..KernelNames::default() },
        has_track_events: indexer.has_track_events,
        track_events: Default::default(),
        unlisted: indexer.unlisted,
        mark_packets: MarkRecords {
            ranges: std::mem::take(&mut indexer.mark_packets),
            records_end: indexer.packets_end,
        },
    };
    let Indexer { cpus, os, wall_offset, chunks, problems, stored, .. } = indexer;
    let mut index = Index { cpus, os, wall_offset, chunks, problems, stored, ..Index::default() };
    index.stored.read_blocks(&indexer.large_blocks);
    indexer.coverage.describe(&mut index, |chunk| perfetto.end_of(chunk))?;
    // A trace with no kernel events gets its threads and its length from its samples and track events.
    if index.cpus == 0 {
        index.notices.extend(perfetto.samples.sightings());
        if perfetto.has_track_events && index.stored.cut.is_none() {
            let events = perfetto.track_events(monitor)?;
            index.notices.extend(events.sightings());
            index.problems.merge(&events.problems);
        }
    }
    index.stored.identity = perfetto.mark_packets.identity(source)?;
    Ok(Opened { index, reader: Box::new(perfetto) })
}

/// What the walk has found so far. The final value is kept in the saved index.
#[derive(Default, Serialize, Deserialize)]
struct Indexer {
    cpus: u32,
    os: OperatingSystem,
    wall_offset: Option<i64>,
    chunks: Vec<Chunk>,
    problems: Problems,
    stored: Stored,
    /// The end of the last whole packet.
    packets_end: u64,
    /// The temporary file for chunks that cannot be read straight from the trace. It is created on first use.
    #[serde(skip)]
    spool: Option<Spool>,
    unpacked_limit: u64,
    /// The kernel's release, such as `6.1.0`.
    release: String,
    /// Nanoseconds to add to an ftrace time to get the boot clock's. It is fixed by the first bundle that has events.
    clock_offset: Option<i64>,
    mark_packets: Vec<Range<u64>>,
    marks: marks::MarkReader,
    coverage: CoverageCollector,
    samples: SampleIndex,
    ftrace_names: FtraceNames,
    machine: String,
    has_track_events: bool,
    /// By field number, how many packets hold data that runlane does not read.
    unlisted: BTreeMap<u32, u64>,
    /// The joined parts of the stacks and tracks that runlane stores in a trace that it exported.
    large_blocks: Vec<u8>,
}

impl Indexer {
    fn read(source: &Source, monitor: &Monitor) -> Fallible<Indexer> {
        let mut indexer =
            Indexer { unpacked_limit: limits::unpacked_bytes(source.len()), ..Indexer::default() };
        let mut problems = Problems::default();
        indexer.packets_end =
            for_each_packet(source, monitor, &mut problems, |packet| indexer.packet(&packet))?;
        indexer.problems.merge(&problems);
        Ok(indexer)
    }

    fn packet(&mut self, packet: &Packet) -> Fallible<()> {
        let mut sequence = 0;
        let mut machine = 0;
        let mut follows_drop = false;
        let mut is_cleared = false;
        for field in fields(packet.body) {
            match field.number {
                packet::SEQUENCE_ID => sequence = field.value,
                packet::MACHINE_ID => machine = field.value,
                packet::FOLLOWS_DROP => follows_drop = field.value != 0,
                packet::SEQUENCE_FLAGS | packet::INCREMENTAL_STATE_CLEARED => {
                    is_cleared |= field.value & STATE_CLEARED != 0
                }
                _ => {}
            }
        }
        if sequence == marks::SEQUENCE {
            self.marks.packet(packet.body, &mut self.stored);
            if packet.was_packed {
                let reason = "another tool has compressed its marks, so they cannot be changed; export the trace, and mark that";
                self.stored.unreadable_marks = Some(reason.to_owned());
            } else {
                self.mark_packets.push(packet.bytes.clone());
            }
            return Ok(());
        }
        if machine != 0 {
            self.problems.add(ProblemKind::UnknownVersion, 1, || {
                "packets from other machines than the host were left out".to_owned()
            });
            return Ok(());
        }
        self.coverage.packet(sequence, follows_drop);
        if is_cleared {
            self.ftrace_names.clear(sequence);
        }
        for field in fields(packet.body) {
            self.samples.field(packet.body, sequence, field);
            match field.number {
                packet::FTRACE_EVENTS | packet::ETW_EVENTS => self.bundle(packet, sequence, field)?,
                packet::TASK_STATE | packet::TASK_RENAME | packet::GENERIC_PROCESS_TREE => {
                    self.generic(packet, sequence, field)?
                }
                packet::CONFIG => self.coverage.config(field.bytes),
                packet::TRACE_STATS => self.coverage.trace_stats(field.bytes),
                packet::PROCESS_TREE => {
                    let time = Time::from_nanos(wire::number(packet.body, packet::TIMESTAMP).unwrap_or(0));
                    // A process tree refers to no interned kernel symbols, so any generation of them will do.
                    let generation = 0;
                    self.add_chunk(packet, time, field.bytes.len() / PROCESS_TREE_ENTRY_BYTES, generation)?;
                }
                packet::CLOCK_SNAPSHOT => {
                    self.wall_offset = self.wall_offset.or(wall_offset(field.bytes));
                    self.coverage.clock_snapshot(field.bytes);
                }
                packet::SYSTEM_INFO => {
                    let utsname = wire::find(field.bytes, system_info::UTSNAME)
                        .map_or(&[][..], |utsname| utsname.bytes);
                    let string = |number: u32| wire::find(utsname, number).map(|field| text(field.bytes));
                    self.release = string(system_info::RELEASE).unwrap_or_default();
                    self.machine = string(system_info::MACHINE).unwrap_or_default();
                }
                packet::FTRACE_STATS => self.coverage.ftrace_stats(field.bytes),
                packet::LARGE_BLOCKS => self.large_blocks.extend(field.bytes),
                packet::CUT_BLOCK => self.stored.read_blocks(field.bytes),
                packet::INTERNED_DATA => self.ftrace_names.learn_functions(sequence, field.bytes),
                packet::TRACK_EVENT | packet::FRAME_TIMELINE | packet::CPU_FREQUENCY => {
                    self.has_track_events |= !marks::is_own_sequence(sequence)
                }
                packet::DEFAULTS
                | packet::TRACK_DESCRIPTOR
                | packet::THREAD_DESCRIPTOR
                | packet::PERF_SAMPLE
                | packet::MODULE_SYMBOLS
                | packet::SYNCHRONIZATION => {}
                number if field.is_bytes() && self.unlisted.len() < limits::FIELDS => {
                    *self.unlisted.entry(number).or_default() += 1
                }
                _ => {}
            }
        }
        Ok(())
    }

    /// Appends bytes to the temporary file, and returns where they are in it.
    fn set_aside(&mut self, bytes: &[u8]) -> Fallible<Range<u64>> {
        let spool = match &mut self.spool {
            Some(spool) => spool,
            none => none.insert(Spool::new(self.unpacked_limit)?),
        };
        spool.add(bytes)?;
        Ok(spool.len() - bytes.len() as u64..spool.len())
    }

    /// Makes a chunk of one packet. `weight` is roughly its number of events. `generation` says which set of interned
    /// kernel symbols the events refer to.
    fn add_chunk(&mut self, packet: &Packet, start: Time, weight: usize, generation: u32) -> Fallible<()> {
        let (bytes, location) = if packet.was_packed {
            (self.set_aside(packet.body)?, IN_UNPACKED)
        } else {
            (packet.bytes.end - packet.body.len() as u64..packet.bytes.end, IN_FILE)
        };
        self.chunks.push(Chunk {
            start,
            bytes,
            weight: weight as u32 + 1,
            kinds: events::all_kinds(),
            detail: chunk_detail::encode(location, generation),
        });
        Ok(())
    }

    /// Checks a CPU's number against the limit, and counts the CPU.
    fn add_cpu(&mut self, packet: &Packet, cpu: u64) -> Fallible<u32> {
        if cpu >= limits::CPUS as u64 {
            let offset = packet.bytes.start;
            let limit = limits::CPUS;
            return Err(ErrorKind::Limit(format!(
                "the packet at byte {offset} is of CPU {cpu}, beyond {limit}"
            )));
        }
        self.cpus = self.cpus.max(cpu as u32 + 1);
        Ok(cpu as u32)
    }

    fn bundle(&mut self, packet: &Packet, sequence: u64, bundle: Field) -> Fallible<()> {
        let mut cpu = 0;
        let mut follows_overrun = false;
        let mut weight = 0;
        let mut ftrace_clock = None;
        let mut boot_clock = None;
        let mut previous_end = None;
        for field in fields(bundle.bytes) {
            match field.number {
                bundle::CPU => cpu = field.value,
                bundle::LOST_EVENTS => follows_overrun = field.value != 0,
                bundle::EVENT => weight += 1,
                bundle::COMPACT_SCHED => weight += field.bytes.len() / COMPACT_EVENT_BYTES,
                bundle::FTRACE_TIMESTAMP => ftrace_clock = Some(field.value),
                bundle::BOOT_TIMESTAMP => boot_clock = Some(field.value),
                bundle::PREVIOUS_END => previous_end = Some(field.value),
                bundle::EVENT_DESCRIPTIONS => self.ftrace_names.learn_event(field.bytes),
                _ => {}
            }
        }
        let cpu = self.add_cpu(packet, cpu)?;
        if bundle.number == packet::ETW_EVENTS {
            self.os = OperatingSystem::Windows;
        }
        if let (None, Some(ftrace), Some(boot)) = (self.clock_offset, ftrace_clock, boot_clock) {
            self.clock_offset = Some(boot.wrapping_sub(ftrace) as i64);
        }
        // Each compact column is in time order, so its first value is enough to find the bundle's start.
        let values_per_column = 1;
        let Some(first) = timestamps(bundle.bytes, values_per_column).min() else { return Ok(()) };
        let offset = *self.clock_offset.get_or_insert(0);
        // A `previous_end` of 0 means that the CPU had no earlier bundle.
        let time = |nanos: u64| if nanos == 0 { Time::MIN } else { Time::from_nanos(nanos).shifted(offset) };
        let chunk = self.chunks.len();
        let start = Time::from_nanos(first).shifted(offset);
        let previous_end = previous_end.map(time);
        self.coverage.new_chunk(NewChunk {
            cpu: Some(cpu),
            sequence,
            chunk,
            start,
            follows_overrun,
            previous_end,
        });
        self.add_chunk(packet, start, weight, self.ftrace_names.generation(sequence))
    }

    /// Adds a generic kernel's packet to a run of them. Each holds one event, and a chunk for each would take more
    /// memory than the timeline does.
    fn generic(&mut self, packet: &Packet, sequence: u64, event: Field) -> Fallible<()> {
        if event.number == packet::TASK_STATE {
            self.os = OperatingSystem::Other;
            self.add_cpu(packet, wire::number(event.bytes, generic::STATE_CPU).unwrap_or(0))?;
        }
        let start = Time::from_nanos(wire::number(packet.body, packet::TIMESTAMP).unwrap_or(0));
        let bytes = self.set_aside(&Message::default().bytes(TRACE_PACKET, packet.body).0)?;
        let follows_drop = wire::number(packet.body, packet::FOLLOWS_DROP) > Some(0);
        match self.chunks.last_mut() {
            Some(run) if run.detail == GENERIC_RUN && run.weight < GENERIC_RUN_PACKETS && !follows_drop => {
                run.start = run.start.min(start);
                run.bytes.end = bytes.end;
                run.weight += 1;
            }
            _ => {
                let chunk = self.chunks.len();
                let new_chunk = NewChunk {
                    cpu: None,
                    sequence,
                    chunk,
                    start,
                    follows_overrun: false,
                    previous_end: None,
                };
                self.coverage.new_chunk(new_chunk);
                self.chunks.push(Chunk {
                    start,
                    bytes,
                    weight: 1,
                    kinds: events::all_kinds(),
                    detail: GENERIC_RUN,
                });
            }
        }
        Ok(())
    }
}

impl PerfettoFile {
    /// The time of a chunk's last event.
    fn end_of(&self, chunk: &Chunk) -> Fallible<Option<Time>> {
        let bytes = self.source_of(chunk).bytes(chunk.bytes.start, chunk.bytes.end - chunk.bytes.start)?;
        if chunk.detail == GENERIC_RUN {
            let times = fields(&bytes).filter_map(|packet| wire::number(packet.bytes, packet::TIMESTAMP));
            return Ok(times.max().map(Time::from_nanos));
        }
        let bundle = wire::find(&bytes, packet::FTRACE_EVENTS).or(wire::find(&bytes, packet::ETW_EVENTS));
        let last = bundle.and_then(|bundle| timestamps(bundle.bytes, usize::MAX).max());
        Ok(last.map(|last| Time::from_nanos(last).shifted(self.clock_offset)))
    }
}

/// The ftrace times of a bundle's plain events, of its first `limit` compact switches, and of its first `limit`
/// compact wake-ups.
fn timestamps(bundle: &[u8], limit: usize) -> impl Iterator<Item = u64> {
    let plain = fields(bundle)
        .filter(|field| field.number == bundle::EVENT)
        .filter_map(|field| wire::number(field.bytes, event::TIMESTAMP));
    let columns = fields(bundle)
        .filter(|field| field.number == bundle::COMPACT_SCHED)
        .flat_map(|field| fields(field.bytes));
    let time_columns = columns
        .filter(|column| matches!(column.number, compact::SWITCH_TIMESTAMP | compact::WAKING_TIMESTAMP));
    plain.chain(time_columns.flat_map(move |column| running_sum(column.bytes).take(limit)))
}

/// Unix time minus the boot clock's time in a snapshot, in nanoseconds.
fn wall_offset(snapshot: &[u8]) -> Option<i64> {
    let wall = clocks::ticks_of(snapshot, CLOCK_REALTIME)?;
    let boot = clocks::ticks_of(snapshot, CLOCK_BOOT)?;
    Some(wall.wrapping_sub(boot) as i64)
}
