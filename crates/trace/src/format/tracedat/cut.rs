//! Writes a time range of a trace.dat as a new file. That is always version 6, which every trace-cmd and
//! KernelShark reads.
//!
//! The new file is the *cut*. The *descriptions* are the six parts of the header that hold event formats, kernel
//! symbols and the like. An ftrace *instance* is a further ring buffer beside the main one. A *run* is a series of
//! consecutive pages of one CPU in one ring buffer.

use std::io::{Seek, SeekFrom, Write};

use super::file::TraceDat;
use super::metadata::{DatMetadata, FLYRECORD_TAG, OPTIONS_TAG, RingBuffer, option, skip_description};
use super::page::PageWriter;
use super::versions::read_metadata;
use crate::base::bytes::{Cursor, Endian};
use crate::base::error::{ErrorKind, Fallible};
use crate::base::secrets::TextKind;
use crate::event::Problems;
use crate::format::linux::mask_payload;
use crate::format::linux::tracing_data::MAGIC;
use crate::format::reader::{Cut, Output, Scratch};

/// For each description, how many zero bytes stand for it if it is absent: a length or a count of 0.
const EMPTY_DESCRIPTION_BYTES: [usize; 6] = [0, 4, 4, 4, 4, 8];

pub fn write(trace: &TraceDat, cut: &Cut, out: &mut Output) -> Fallible<()> {
    let with_symbols = true;
    let metadata = read_metadata(&trace.source, with_symbols, &mut Problems::default())?;
    // Version 6 has no lengths around its descriptions, so a damaged one would make the rest of the cut unreadable.
    for (index, description) in
        metadata.descriptions.iter().enumerate().filter(|(_, bytes)| !bytes.is_empty())
    {
        let mut cursor = Cursor::new(description, metadata.endian);
        let parses = skip_description(index, &mut cursor).is_some();
        if !parses || !cursor.rest.is_empty() {
            return Err(ErrorKind::Unreadable(
                "the trace's descriptions of its events are damaged; export it as a .pftrace".to_owned(),
            ));
        }
    }
    let buffers = &trace.metadata.buffers;
    let page_size = buffers.iter().map(|buffer| buffer.page_size).max().unwrap_or(4096);
    let main = buffers.iter().position(|buffer| buffer.name.is_empty());
    let instances: Vec<usize> = (0..buffers.len()).filter(|&buffer| Some(buffer) != main).collect();
    let header = |offsets: &[u64]| {
        header(
            &metadata,
            page_size,
            instances.iter().map(|&buffer| &buffers[buffer]).zip(offsets.iter().copied()),
        )
    };

    // The header holds each instance's offset, so it is written again once those are known.
    out.write_all(&header(&vec![0; instances.len()]))?;
    cut.monitor.begin("writing the cut", trace.runs.len() as u64);
    write_buffer(trace, main, page_size, cut, out)?;
    let mut offsets = Vec::new();
    for &buffer in &instances {
        offsets.push(out.stream_position()?);
        write_buffer(trace, Some(buffer), page_size, cut, out)?;
    }
    out.rewind()?;
    out.write_all(&header(&offsets))?;
    cut.write_trailer(out)
}

/// The file up to the main buffer's table of CPUs. `instances` are the other buffers, each with the offset of
/// its table.
fn header<'a>(
    metadata: &DatMetadata,
    page_size: usize,
    instances: impl Iterator<Item = (&'a RingBuffer, u64)>,
) -> Vec<u8> {
    let endian = metadata.endian;
    let big_endian_flag = u8::from(endian == Endian::Big);
    let mut header = [MAGIC, b"6\0", &[big_endian_flag, metadata.long_size]].concat();
    endian.put_u32(&mut header, page_size as u32);
    for (description, empty_bytes) in metadata.descriptions.iter().zip(EMPTY_DESCRIPTION_BYTES) {
        header.extend(description);
        if description.is_empty() {
            header.resize(header.len() + empty_bytes, 0);
        }
    }
    endian.put_u32(&mut header, metadata.cpus);
    header.extend(OPTIONS_TAG);
    let instance_option = |(buffer, offset): (&RingBuffer, u64)| {
        let mut data = Vec::new();
        endian.put_u64(&mut data, offset);
        (option::BUFFER, [&data, &buffer.name, &b"\0"[..]].concat())
    };
    // The clock's name follows each table of CPUs, but readers look for it only if there is a `TRACE_CLOCK` option.
    let other_options = metadata.options.iter().filter(|(id, _)| *id != option::TRACE_CLOCK).cloned();
    for (id, data) in
        other_options.chain([(option::TRACE_CLOCK, Vec::new())]).chain(instances.map(instance_option))
    {
        endian.put_u16(&mut header, id);
        endian.put_u32(&mut header, data.len() as u32);
        header.extend(data);
    }
    endian.put_u16(&mut header, option::DONE);
    header
}

/// Writes a ring buffer's table of CPUs and then its pages. `buffer` is its index, or `None` for an empty main buffer,
/// which version 6 needs even if the source has none.
fn write_buffer(
    trace: &TraceDat,
    buffer: Option<usize>,
    page_size: usize,
    cut: &Cut,
    out: &mut Output,
) -> Fallible<()> {
    let endian = trace.layout.endian;
    let cpus = trace.metadata.cpus;
    let clock = trace
        .metadata
        .buffers
        .get(buffer.unwrap_or(0))
        .map(|buffer| &buffer.clock[..])
        .filter(|clock| !clock.is_empty());
    let clock = format!("[{}]", clock.unwrap_or("local"));
    let table_offset = out.stream_position()?;
    // The table is its tag, an 8-byte offset and size for each CPU, and the clock's name after its 8-byte length.
    let table_end = table_offset + (FLYRECORD_TAG.len() + 16 * cpus as usize + 8 + clock.len()) as u64;
    // Leave room for the table, which is filled in last. The pages start on a page boundary.
    out.write_all(&vec![0; (table_end.next_multiple_of(page_size as u64) - table_offset) as usize])?;
    let mut table = FLYRECORD_TAG.to_vec();
    for cpu in 0..cpus {
        let start = out.stream_position()?;
        if let Some(buffer) = buffer {
            write_cpu(trace, buffer, cpu, PageWriter::new(trace.layout, page_size), cut, out)?;
        }
        endian.put_u64(&mut table, start);
        endian.put_u64(&mut table, out.stream_position()? - start);
    }
    endian.put_u64(&mut table, clock.len() as u64);
    out.seek(SeekFrom::Start(table_offset))?;
    out.write_all(&[&table, clock.as_bytes()].concat())?;
    out.seek(SeekFrom::End(0))?;
    Ok(())
}

/// Writes one CPU's events in the cut's range as new pages, with credentials masked.
fn write_cpu(
    trace: &TraceDat,
    buffer: usize,
    cpu: u32,
    mut writer: PageWriter,
    cut: &Cut,
    out: &mut Output,
) -> Fallible<()> {
    // The plan, which describes the cut, has as its `reach` the range that the user asked for.
    let span = cut.plan.reach();
    let mut scratch = Scratch::default();
    let mut masked = Vec::new();
    for (index, (chunk, run)) in trace.runs.iter().enumerate() {
        if (run.buffer, run.cpu) != (buffer, cpu)
            || chunk.start > span.to
            || trace.ends_before(index, span.from)
        {
            continue;
        }
        // A chunk's `detail` is the index of its run.
        cut.monitor.advance_to(chunk.detail.into())?;
        trace.for_each_page(chunk, buffer, &mut scratch, &mut Problems::default(), |page| {
            let mut missed = page.as_ref().map(|page| page.missed).unwrap_or_default();
            for (ticks, payload) in page.into_iter().flatten() {
                // A page's loss goes with its first event, and so is kept only if that event is.
                let missed = std::mem::take(&mut missed);
                if span.contains(trace.clock.time(ticks, cpu)) {
                    let id = trace.layout.endian.u16_at(payload, 0).unwrap_or(0);
                    masked.clear();
                    masked.extend(payload);
                    mask_payload(TextKind::Message, trace.tracepoints.kinds(id.into()), &mut masked);
                    writer.push(ticks, &masked, missed);
                }
            }
            Ok(out.write_all(&std::mem::take(&mut writer.pages))?)
        })?;
    }
    writer.flush();
    Ok(out.write_all(&writer.pages)?)
}
