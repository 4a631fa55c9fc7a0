//! A time slice of a perf.data. It is always in file mode and uncompressed, which every perf tool reads.

use std::collections::BTreeMap;
use std::io::{Seek, SeekFrom, Write};

use super::fleeting::is_fleeting;
use super::header::{FILE_HEADER_BYTES, MAGIC, feature};
use super::record::{self, RawRecord};
use super::{Perf, trailer};
use crate::base::error::Fallible;
use crate::event::{Span, Time};
use crate::format::reader::{Cut, Output};

fn words(values: &[u64]) -> Vec<u8> {
    values.iter().flat_map(|value| value.to_le_bytes()).collect()
}

fn is_kept(perf: &Perf, raw: &RawRecord, span: Span) -> bool {
    let Some(stamp) = perf.header.attrs.stamp(raw) else {
        let is_header = matches!(raw.kind, record::ATTR | record::TRACING_DATA | record::FEATURE)
            && raw.inner_descriptions_at().is_none();
        let is_ours = raw.kind == record::FINISHED_ROUND && !raw.body().is_empty();
        return raw.kind > record::ATTR && !is_header && !is_ours && raw.kind != record::AUXTRACE;
    };
    match raw.kind {
        kind if is_fleeting(kind) => span.contains(stamp.time()),
        record::LOST_SAMPLES => false,
        // perf needs earlier forks, names and mappings to make sense of the samples.
        _ => stamp.time() <= span.to || stamp.time() == Time::MIN,
    }
}

fn write_records(perf: &Perf, cut: &Cut, out: &mut Output) -> Fallible<()> {
    let (span, mut last_kind) = (cut.plan.reach(), 0);
    cut.monitor.begin("writing the cut", perf.record_bytes.end);
    perf.walk_needed(span, |bytes, raw| {
        if is_kept(perf, raw, span)
            && (raw.kind, last_kind) != (record::FINISHED_ROUND, record::FINISHED_ROUND)
        {
            last_kind = raw.kind;
            out.write_all(raw.bytes)?;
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
        entries.extend(attr.bytes.iter().copied().chain(std::iter::repeat(0)).take(attr_size));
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
    let (mut mask, mut places) = ([0; 4], BTreeMap::new());
    out.write_all(&vec![0; 16 * bits.len()])?;
    for &bit in &bits {
        let content = match bit {
            feature::SAMPLE_TIME => words(&[cut.plan.reach().from.nanos(), cut.plan.reach().to.nanos()]),
            _ => perf.header.feature(&perf.source, bit)?,
        };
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
