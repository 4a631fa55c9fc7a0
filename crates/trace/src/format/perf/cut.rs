//! A time slice of a perf.data. It is always in file mode and uncompressed, which every perf tool reads.

use std::collections::BTreeMap;
use std::io::{Seek, SeekFrom, Write};

use rustc_hash::{FxHashMap, FxHashSet};

use super::attr::Stamp;
use super::header::{FILE_HEADER_BYTES, MAGIC, feature};
use super::record::{self, RawRecord};
use super::skippable::is_momentary;
use super::{Perf, trailer};
use crate::base::bytes::{Cursor, Endian, patch, u32_at, until_nul};
use crate::base::error::Fallible;
use crate::base::limits;
use crate::base::secrets::Text;
use crate::event::{Kinds, Pid, Span, Time};
use crate::format::linux::mask_payload;
use crate::format::reader::{Cut, Output};

fn words(values: &[u64]) -> Vec<u8> {
    values.iter().flat_map(|value| value.to_le_bytes()).collect()
}

/// The process whose name, memory, start or end a record gives.
fn process_of(raw: &RawRecord) -> Option<Pid> {
    let is_of_a_process =
        matches!(raw.kind, record::COMM | record::MMAP | record::MMAP2 | record::FORK | record::EXIT);
    u32_at(raw.body(), 0).filter(|_| is_of_a_process).map(Pid)
}

/// The absent processes, less those from which a present one has inherited its mappings.
fn unneeded_processes(perf: &Perf, cut: &Cut) -> Fallible<FxHashSet<Pid>> {
    let span = cut.plan.reach();
    // In a container, these records have other ids than the timeline.
    if perf.namespace.is_some() || cut.absent_processes.is_empty() {
        return Ok(FxHashSet::default());
    }
    let mut unneeded = cut.absent_processes.clone();
    let mut parents: FxHashMap<Pid, Vec<Pid>> = FxHashMap::default();
    cut.monitor.begin("planning the cut", perf.record_bytes.end);
    perf.walk_needed(span, |bytes, raw| {
        if let Some(stamp) = perf.header.attrs.stamp(raw) {
            // The first exec is what tells that the recording is of a command.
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
        cut.monitor.reach(bytes.start)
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

/// The sample with a call chain in place of its stack memory, and with credentials masked. `None` if it is damaged.
fn adapted_sample(perf: &Perf, cut: &Cut, raw: &RawRecord, stamp: Stamp) -> Option<Vec<u8>> {
    let mut bytes = raw.bytes.to_vec();
    let kinds = stamp.attr.tracepoint.map(|id| perf.tracepoints.kinds(id));
    if let Some(payload) = stamp.attr.payload(raw).filter(|_| kinds.is_some())
        && let Some(start) = payload.first().and_then(|first| raw.bytes.element_offset(first))
    {
        let text = if stamp.attr.is_own_tracepoint() && kinds == Some(Kinds::OF_TASKS) {
            Text::CommandLine
        } else {
            Text::Message
        };
        mask_payload(text, kinds.unwrap_or(Kinds::NONE), &mut bytes[start..start + payload.len()]);
    }
    if !stamp.attr.copies_stacks() {
        return Some(bytes);
    }
    let chain = cut.user_chains.get(&(stamp.task().tid, stamp.time())).map_or(&[][..], Vec::as_slice);
    let body = stamp
        .attr
        .with_chain_for_copy(&RawRecord::parse(&bytes)?, &chain[..chain.len().min(limits::STACK_DEPTH)])?;
    bytes.truncate(raw.bytes.len() - raw.body().len());
    bytes.extend(body);
    let size = u16::try_from(bytes.len()).ok()?;
    patch(&mut bytes, 6, &size.to_le_bytes());
    Some(bytes)
}

/// The feature is a count, then each word after its length.
fn mask_command_line(feature: &mut [u8]) {
    let mut cursor = Cursor::new(feature, Endian::Little);
    let mut words = Vec::new();
    for _ in 0..cursor.u32().unwrap_or(0) {
        let Some(padded) = cursor.sized32() else { break };
        let start = feature.len() - cursor.rest.len() - padded.len();
        words.push(start..start + until_nul(padded).len());
    }
    Text::CommandLine.mask_words_in_place(feature, &words);
}

fn is_kept(perf: &Perf, raw: &RawRecord, span: Span, unneeded: &FxHashSet<Pid>) -> bool {
    let Some(stamp) = perf.header.attrs.stamp(raw) else {
        let is_header = matches!(raw.kind, record::ATTR | record::TRACING_DATA | record::FEATURE)
            && raw.inner_descriptions_at().is_none();
        let is_ours = raw.kind == record::FINISHED_ROUND && !raw.body().is_empty();
        return raw.kind > record::ATTR && !is_header && !is_ours && raw.kind != record::AUXTRACE;
    };
    match raw.kind {
        kind if is_momentary(kind) => span.contains(stamp.time()),
        record::LOST_SAMPLES => false,
        _ if !span.contains(stamp.time()) && process_of(raw).is_some_and(|pid| unneeded.contains(&pid)) => {
            false
        }
        // perf needs earlier forks, names and mappings to make sense of the samples.
        _ => stamp.time() <= span.to || stamp.time() == Time::MIN,
    }
}

fn write_records(perf: &Perf, cut: &Cut, out: &mut Output) -> Fallible<()> {
    let span = cut.plan.reach();
    let mut last_kind = 0;
    let unneeded = unneeded_processes(perf, cut)?;
    cut.monitor.begin("writing the cut", perf.record_bytes.end);
    perf.walk_needed(span, |bytes, raw| {
        if is_kept(perf, raw, span, &unneeded)
            && (raw.kind, last_kind) != (record::FINISHED_ROUND, record::FINISHED_ROUND)
        {
            last_kind = raw.kind;
            match perf.header.attrs.stamp(raw).filter(|_| raw.kind == record::SAMPLE) {
                Some(stamp) => out.write_all(&adapted_sample(perf, cut, raw, stamp).unwrap_or_default())?,
                None => out.write_all(raw.bytes)?,
            }
            if raw.extent() > raw.bytes.len() as u64 {
                perf.records.copy(bytes.start + raw.bytes.len() as u64..bytes.end, out)?;
            }
        }
        cut.monitor.reach(bytes.start)
    })
}

pub fn write(perf: &Perf, cut: &Cut, out: &mut Output) -> Fallible<()> {
    let attrs = &perf.header.attrs.list;
    let attr_size = attrs.iter().map(|attr| attr.bytes.len()).max().unwrap_or(0);
    out.write_all(&[0; FILE_HEADER_BYTES as usize])?;
    let mut entries = Vec::new();
    for attr in attrs {
        entries.extend(attr.bytes_without_copies().into_iter().chain(std::iter::repeat(0)).take(attr_size));
        entries.extend(words(&[out.stream_position()?, 8 * attr.ids.len() as u64]));
        out.write_all(&words(&attr.ids))?;
    }
    let attrs_at = out.stream_position()?;
    out.write_all(&entries)?;

    let data_at = out.stream_position()?;
    write_records(perf, cut, out)?;
    // A size of 0 would mean that the recording was killed.
    if out.stream_position()? == data_at {
        out.write_all(&record::encode(record::FINISHED_ROUND, &[]))?;
    }
    let data_end = out.stream_position()?;

    let is_dropped = |bit: u64| matches!(bit, feature::COMPRESSED | feature::AUXTRACE | feature::FOLDER);
    let mut bits: Vec<u64> = perf.header.features.keys().copied().filter(|&bit| !is_dropped(bit)).collect();
    // The last one in the file is stretched over our blocks.
    bits.sort_by_key(|&bit| trailer::can_stretch(bit));
    let mut mask = [0; 4];
    let mut places = BTreeMap::new();
    out.write_all(&vec![0; 16 * bits.len()])?;
    for &bit in &bits {
        let mut content = match bit {
            feature::SAMPLE_TIME => words(&[cut.plan.reach().from.nanos(), cut.plan.reach().to.nanos()]),
            _ => perf.header.feature(&perf.source, bit)?,
        };
        if bit == feature::COMMAND_LINE {
            mask_command_line(&mut content);
        }
        mask[bit as usize / 64] |= 1 << (bit % 64);
        places.insert(bit, [out.stream_position()?, content.len() as u64]);
        out.write_all(&content)?;
    }
    cut.write_trailer(out)?;
    let stretched = bits.last().filter(|&&bit| trailer::can_stretch(bit));
    if let Some([start, size]) = stretched.and_then(|bit| places.get_mut(bit)) {
        *size = out.stream_position()? - *start;
    }
    let table: Vec<u64> = places.into_values().flatten().collect();
    out.seek(SeekFrom::Start(data_end))?;
    out.write_all(&words(&table))?;
    out.rewind()?;
    let fields = [
        FILE_HEADER_BYTES,
        attr_size as u64 + 16,
        attrs_at,
        entries.len() as u64,
        data_at,
        data_end - data_at,
        0,
        0,
    ];
    Ok(out.write_all(&[MAGIC, &words(&fields), &words(&mask)].concat())?)
}
