//! Writes a *cut*: a time range of a perf.data, as a new perf.data. A cut is always in file mode and uncompressed,
//! which every perf tool reads.
//!
//! *File mode* is perf.data's layout for files, as opposed to pipes. The cut's *plan* stores what its events alone
//! cannot give, and the plan's `reach` is the range that was asked for. runlane's *blocks* are the data that it stores
//! in a trace file, such as the user's marks (comments on times). A *feature* is a numbered section of a perf.data's
//! metadata. A *momentary* record matters only at its own time.

use std::collections::BTreeMap;
use std::io::{Seek, SeekFrom, Write};

use rustc_hash::{FxHashMap, FxHashSet};

use super::attr::RecordStamp;
use super::file::PerfFile;
use super::header::{FILE_HEADER_BYTES, MAGIC, SECTION_BYTES, feature, words};
use super::record::{self, RawRecord};
use super::skippable::is_momentary;
use super::trailer;
use crate::base::bytes::{Cursor, Endian, patch, u32_at, until_nul};
use crate::base::error::Fallible;
use crate::base::limits;
use crate::base::secrets::TextKind;
use crate::event::{Kinds, Pid, Span, Time};
use crate::format::linux::mask_payload;
use crate::format::reader::{Cut, Output};

/// The process that a record of a name, a mapping, a fork or an exit is about.
fn process_of(raw: &RawRecord) -> Option<Pid> {
    let is_of_a_process =
        matches!(raw.kind, record::COMM | record::MMAP | record::MMAP2 | record::FORK | record::EXIT);
    if is_of_a_process { u32_at(raw.body(), 0).map(Pid) } else { None }
}

/// The processes whose records the cut can omit: those that do not live in its range, except for the ancestors of those
/// that do, since a child inherits its parent's mappings.
fn unneeded_processes(perf: &PerfFile, cut: &Cut) -> Fallible<FxHashSet<Pid>> {
    let span = cut.plan.reach();
    // In a container, the records of names, mappings, forks and exits have the container's pids, while
    // `absent_processes` has the host's.
    let is_in_container = perf.namespace.is_some();
    if is_in_container || cut.absent_processes.is_empty() {
        return Ok(FxHashSet::default());
    }
    let mut unneeded = cut.absent_processes.clone();
    let mut parents: FxHashMap<Pid, Vec<Pid>> = FxHashMap::default();
    cut.monitor.begin("planning the cut", perf.record_bytes.end);
    perf.walk_needed(span, |bytes, raw| {
        if let Some(stamp) = perf.header.attrs.stamp(raw) {
            // The launched command is kept too, since its exec shows that the recording is of a command.
            if span.contains(stamp.time()) || Some(stamp.time()) == perf.launch {
                unneeded.remove(&Pid(stamp.task().tgid as u32));
            }
            if let (record::FORK, Some(child), Some(parent)) =
                (raw.kind, process_of(raw), u32_at(raw.body(), 4))
                && child != Pid(parent)
                && stamp.time() <= span.to
            {
                parents.entry(child).or_default().push(Pid(parent));
            }
        }
        cut.monitor.advance_to(bytes.start)
    })?;
    let mut needed: Vec<Pid> = parents.keys().copied().filter(|child| !unneeded.contains(child)).collect();
    while let Some(child) = needed.pop() {
        for parent in parents.remove(&child).unwrap_or_default() {
            unneeded.remove(&parent);
            needed.push(parent);
        }
    }
    Ok(unneeded)
}

/// The sample with credentials masked, and with a call chain in place of any copy of its stack. `None` if it is
/// damaged.
fn adapted_sample(perf: &PerfFile, cut: &Cut, raw: &RawRecord, stamp: RecordStamp) -> Option<Vec<u8>> {
    let mut bytes = raw.bytes.to_vec();
    if let Some(id) = stamp.attr.tracepoint
        && let Some(payload) = stamp.attr.payload(raw)
        && let Some(start) = payload.first().and_then(|first| raw.bytes.element_offset(first))
    {
        let kinds = perf.tracepoints.kinds(id);
        // The recorder's `command_line` event is of these kinds, and its text is masked as a command line.
        let text = if stamp.attr.is_own_tracepoint() && kinds == Kinds::OF_TASKS {
            TextKind::CommandLine
        } else {
            TextKind::Message
        };
        mask_payload(text, kinds, &mut bytes[start..start + payload.len()]);
    }
    if !stamp.attr.copies_stacks() {
        return Some(bytes);
    }
    let chain = cut.user_chains.get(&(stamp.task().tid, stamp.time())).map_or(&[][..], Vec::as_slice);
    let chain = &chain[..chain.len().min(limits::STACK_DEPTH)];
    let body = stamp.attr.with_chain_for_copy(&RawRecord::parse(&bytes)?, chain)?;
    bytes.truncate(raw.bytes.len() - raw.body().len());
    bytes.extend(body);
    let size = u16::try_from(bytes.len()).ok()?;
    patch(&mut bytes, record::SIZE_AT, &size.to_le_bytes());
    Some(bytes)
}

/// Masks the credentials in perf's own command line. The feature is a count, then each word after its length.
fn mask_command_line(feature: &mut [u8]) {
    let mut cursor = Cursor::new(feature, Endian::Little);
    let mut words = Vec::new();
    for _ in 0..cursor.u32().unwrap_or(0) {
        let Some(padded) = cursor.sized32() else { break };
        let start = feature.len() - cursor.rest.len() - padded.len();
        words.push(start..start + until_nul(padded).len());
    }
    TextKind::CommandLine.mask_words_in_place(feature, &words);
}

/// Whether a record goes into the cut of `span`.
fn is_kept(perf: &PerfFile, raw: &RawRecord, span: Span, unneeded: &FxHashSet<Pid>) -> bool {
    let Some(stamp) = perf.header.attrs.stamp(raw) else {
        // A pipe's header records become the cut's header, and runlane's old blocks are replaced.
        let is_header = matches!(raw.kind, record::ATTR | record::TRACING_DATA | record::FEATURE)
            && raw.inner_descriptions_at().is_none();
        let holds_old_blocks = raw.kind == record::FINISHED_ROUND && !raw.body().is_empty();
        return raw.kind > record::ATTR && !is_header && !holds_old_blocks && raw.kind != record::AUXTRACE;
    };
    match raw.kind {
        kind if is_momentary(kind) => span.contains(stamp.time()),
        // These totals are for the whole recording, and would be wrong for the cut.
        record::LOST_SAMPLES => false,
        _ if !span.contains(stamp.time()) && process_of(raw).is_some_and(|pid| unneeded.contains(&pid)) => {
            false
        }
        // perf needs earlier forks, names and mappings to make sense of the samples. Those that list what existed
        // before the recording have the time `Time::MIN`.
        _ => stamp.time() <= span.to || stamp.time() == Time::MIN,
    }
}

fn write_records(perf: &PerfFile, cut: &Cut, out: &mut Output) -> Fallible<()> {
    let span = cut.plan.reach();
    let mut last_kind = 0;
    let unneeded = unneeded_processes(perf, cut)?;
    cut.monitor.begin("writing the cut", perf.record_bytes.end);
    perf.walk_needed(span, |bytes, raw| {
        let repeats_end_of_round = raw.kind == record::FINISHED_ROUND && last_kind == record::FINISHED_ROUND;
        if is_kept(perf, raw, span, &unneeded) && !repeats_end_of_round {
            last_kind = raw.kind;
            match perf.header.attrs.sample_stamp(raw) {
                Some(stamp) => out.write_all(&adapted_sample(perf, cut, raw, stamp).unwrap_or_default())?,
                None => out.write_all(raw.bytes)?,
            }
            if raw.extent() > raw.bytes.len() as u64 {
                perf.records.copy(bytes.start + raw.bytes.len() as u64..bytes.end, out)?;
            }
        }
        cut.monitor.advance_to(bytes.start)
    })
}

/// Writes the cut. The header and the feature table start as zeros, and are filled in once the offsets are known.
pub fn write(perf: &PerfFile, cut: &Cut, out: &mut Output) -> Fallible<()> {
    let attrs = &perf.header.attrs.list;
    let attr_size = attrs.iter().map(|attr| attr.bytes.len()).max().unwrap_or(0);
    out.write_all(&[0; FILE_HEADER_BYTES as usize])?;
    let mut entries = Vec::new();
    for attr in attrs {
        let mut attr_bytes = attr.bytes_without_copies();
        attr_bytes.resize(attr_size, 0);
        entries.extend(attr_bytes);
        entries.extend(words(&[out.stream_position()?, 8 * attr.ids.len() as u64]));
        out.write_all(&words(&attr.ids))?;
    }
    let attrs_at = out.stream_position()?;
    out.write_all(&entries)?;

    let data_at = out.stream_position()?;
    write_records(perf, cut, out)?;
    // Write at least one record, since a data size of 0 would mean that the recording was killed.
    if out.stream_position()? == data_at {
        out.write_all(&record::encode(record::FINISHED_ROUND, &[]))?;
    }
    let data_end = out.stream_position()?;

    let is_dropped = |bit: u64| matches!(bit, feature::COMPRESSED | feature::AUXTRACE | feature::FOLDER);
    let mut bits: Vec<u64> = perf.header.features.keys().copied().filter(|&bit| !is_dropped(bit)).collect();
    // The size of the file's last feature is stretched to cover runlane's blocks after it, so the features whose
    // readers ignore extra bytes go last.
    bits.sort_by_key(|&bit| trailer::can_stretch(bit));
    let mut mask = [0; 4];
    let mut sections = BTreeMap::new();
    out.write_all(&vec![0; SECTION_BYTES as usize * bits.len()])?;
    for &bit in &bits {
        let mut content = match bit {
            feature::SAMPLE_TIME => words(&[cut.plan.reach().from.nanos(), cut.plan.reach().to.nanos()]),
            _ => perf.header.feature(&perf.source, bit)?,
        };
        if bit == feature::COMMAND_LINE {
            mask_command_line(&mut content);
        }
        mask[bit as usize / 64] |= 1 << (bit % 64);
        sections.insert(bit, [out.stream_position()?, content.len() as u64]);
        out.write_all(&content)?;
    }
    cut.write_trailer(out)?;
    let stretched = bits.last().filter(|&&bit| trailer::can_stretch(bit));
    if let Some([start, size]) = stretched.and_then(|bit| sections.get_mut(bit)) {
        *size = out.stream_position()? - *start;
    }
    let table: Vec<u64> = sections.into_values().flatten().collect();
    out.seek(SeekFrom::Start(data_end))?;
    out.write_all(&words(&table))?;
    out.rewind()?;
    let fields = [
        FILE_HEADER_BYTES,
        attr_size as u64 + SECTION_BYTES,
        attrs_at,
        entries.len() as u64,
        data_at,
        data_end - data_at,
        // The obsolete section of event types.
        0,
        0,
    ];
    Ok(out.write_all(&[MAGIC, &words(&fields), &words(&mask)].concat())?)
}
