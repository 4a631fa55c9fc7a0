//! Lists a perf.data's raw events, with their fields: every sample, and every other record that the kernel wrote.
//!
//! A *chunk* is a piece of the file that decodes on its own. A record's *stamp* gives its event, task, time and CPU.

use std::borrow::Cow;

use serde_json::Value;

use super::attr::RecordStamp;
use super::chunker::Chunker;
use super::file::PerfFile;
use super::purpose::{self, Purpose};
use super::record::{self, RawRecord};
use crate::base::bytes::{u32_at, u64_at, until_nul};
use crate::base::error::Fallible;
use crate::base::monitor::Monitor;
use crate::event::{Kinds, Span, Time};
use crate::format::linux::NO_CPU;
use crate::format::listing::{
    Fields, ListedEvent, ShownIn, Visit, bytes_value, fields_of, hex_value, text_value,
};
use crate::format::reader::Chunk;

/// The names of the kernel's record types, starting with type 1.
const RECORD_NAMES: [&str; 22] = [
    "PERF_RECORD_MMAP",
    "PERF_RECORD_LOST",
    "PERF_RECORD_COMM",
    "PERF_RECORD_EXIT",
    "PERF_RECORD_THROTTLE",
    "PERF_RECORD_UNTHROTTLE",
    "PERF_RECORD_FORK",
    "PERF_RECORD_READ",
    "PERF_RECORD_SAMPLE",
    "PERF_RECORD_MMAP2",
    "PERF_RECORD_AUX",
    "PERF_RECORD_ITRACE_START",
    "PERF_RECORD_LOST_SAMPLES",
    "PERF_RECORD_SWITCH",
    "PERF_RECORD_SWITCH_CPU_WIDE",
    "PERF_RECORD_NAMESPACES",
    "PERF_RECORD_KSYMBOL",
    "PERF_RECORD_BPF_EVENT",
    "PERF_RECORD_CGROUP",
    "PERF_RECORD_TEXT_POKE",
    "PERF_RECORD_AUX_OUTPUT_HW_ID",
    "PERF_RECORD_CALLCHAIN_DEFERRED",
];

pub fn record_name(kind: u32) -> Cow<'static, str> {
    match (kind, RECORD_NAMES.get((kind as usize).wrapping_sub(1))) {
        (_, Some(&name)) => name.into(),
        (record::AUXTRACE, _) => "hardware trace (AUXTRACE)".into(),
        (record::COUNTS, _) => "counts of perf stat".into(),
        _ => format!("PERF_RECORD_{kind}").into(),
    }
}

/// Whether a record has a real time. What perf lists before it starts, and its totals at the end, do not.
fn is_event(stamp: &RecordStamp) -> bool {
    stamp.time() > Time::MIN && stamp.time() < Time::MAX
}

/// Chunks that hold every event in `span`. The chunks for reading stacks serve if the file has them, since they cover
/// all of the kernel's records. Otherwise this walks the file.
pub fn chunks(perf: &PerfFile, span: Span, monitor: &Monitor) -> Fallible<Vec<Chunk>> {
    if !perf.stacks.chunks.is_empty() {
        let needed = perf.needed_bytes(span);
        let is_needed = |chunk: &&Chunk| {
            let next = needed.get(needed.partition_point(|bytes| bytes.end <= chunk.bytes.start));
            next.is_some_and(|bytes| bytes.start < chunk.bytes.end)
        };
        return Ok(perf.stacks.chunks.iter().filter(is_needed).cloned().collect());
    }
    let mut chunker = Chunker::new();
    let mut previous_end = 0;
    let mut previous_time = Time::MIN;
    monitor.begin("finding events", perf.record_bytes.end);
    perf.walk_needed(span, |bytes, raw| {
        // A chunk must not span skipped or damaged bytes.
        if bytes.start != previous_end {
            chunker.end_chunk();
        }
        previous_end = bytes.end;
        if let Some(stamp) = perf.header.attrs.stamp(raw).filter(is_event) {
            if stamp.time() < previous_time {
                chunker.step_back();
            }
            previous_time = stamp.time();
            let weight = 1;
            chunker.add(&bytes, stamp.time(), Kinds::ALL, weight);
        }
        monitor.advance_to(bytes.start)
    })?;
    Ok(chunker.finish())
}

/// Visits each event in a chunk's `bytes`.
pub fn list(perf: &PerfFile, bytes: &[u8], visit: Visit) {
    let purposes = purpose::choose(perf).purposes;
    for raw in record::all_in(bytes) {
        let Some(stamp) = perf.header.attrs.stamp(&raw).filter(is_event) else { continue };
        let attr_index = perf.header.attrs.list.element_offset(stamp.attr).unwrap_or(0);
        let tracepoint = if raw.kind == record::SAMPLE { stamp.attr.tracepoint } else { None };
        // The tracepoint's description and the sample's payload, if both are there.
        let described =
            tracepoint.and_then(|id| Some((perf.tracepoints.described(id)?, stamp.attr.payload(&raw)?)));
        let (name, shown): (Cow<str>, ShownIn) = match (raw.kind, described) {
            (_, Some((described, _)))
                if matches!(
                    purposes[attr_index],
                    Purpose::Sample | Purpose::Parked | Purpose::Frame | Purpose::Note
                ) && stamp.attr.is_own_tracepoint() =>
            {
                (described.name.as_str().into(), ShownIn::Stacks)
            }
            (_, Some((described, _))) => {
                (described.name.as_str().into(), ShownIn::of(perf.tracepoints.kinds(tracepoint.unwrap_or(0))))
            }
            (record::SAMPLE, None) if matches!(purposes[attr_index], Purpose::None | Purpose::Unused) => {
                (perf.event_names[attr_index].as_str().into(), ShownIn::OnlyListed)
            }
            (record::SAMPLE, None) => (perf.event_names[attr_index].as_str().into(), ShownIn::Stacks),
            (
                kind @ (record::SWITCH
                | record::SWITCH_CPU_WIDE
                | record::COMM
                | record::FORK
                | record::EXIT
                | record::LOST),
                _,
            ) => (record_name(kind), ShownIn::Lanes),
            (kind @ (record::MMAP | record::MMAP2 | record::KERNEL_SYMBOL | record::DEFERRED_CHAIN), _) => {
                (record_name(kind), ShownIn::Stacks)
            }
            (kind, _) => (record_name(kind), ShownIn::OnlyListed),
        };
        // A tracepoint's `common_pid` is the host's tid, and is right even for a dying thread.
        let payload_tid = described.and_then(|(_, payload)| u32_at(payload, 4));
        let stamped_tid =
            || if stamp.task().tid == 0 { 0 } else { perf.on_host(stamp.task(), stamp.time()).tid };
        visit(&ListedEvent {
            time: stamp.time(),
            cpu: Some(stamp.cpu()).filter(|&cpu| cpu != NO_CPU),
            tid: payload_tid.or_else(|| u32::try_from(stamped_tid()).ok()),
            name: name.as_bytes(),
            shown,
            fields: &|| match described {
                Some((described, payload)) => {
                    described.fields(payload, perf.tracepoints.endian, &perf.legend)
                }
                None => fields(&raw, stamp),
            },
        });
    }
}

/// The fields of a record that is not a described tracepoint, named as in `linux/perf_event.h`.
fn fields(raw: &RawRecord, stamp: RecordStamp) -> Fields {
    let body = raw.body();
    let id =
        |name: &'static str, offset: usize| (name, u32_at(body, offset).map(|id| Value::from(id as i32)));
    let address = |name: &'static str, offset: usize| (name, u64_at(body, offset).map(hex_value));
    let string = |name: &'static str, offset: usize| {
        (name, body.get(offset..).map(|rest| text_value(until_nul(rest))))
    };
    let flag = |name: &'static str, bit: u16| (name, Some(Value::from(raw.misc & bit != 0)));
    let is_out = flag("out", record::MISC_OUT_OR_EXEC);
    let is_preempted = flag("preempted", record::MISC_PREEMPTED);
    let values = match raw.kind {
        record::SAMPLE => {
            let code = stamp.attr.code(raw).unwrap_or_default();
            vec![("ip", code.instruction.map(hex_value)), ("period", code.period.map(Value::from))]
        }
        record::MMAP | record::MMAP2 => {
            let path = string("filename", if raw.kind == record::MMAP { 32 } else { 64 });
            vec![id("pid", 0), address("start", 8), address("len", 16), address("pgoff", 24), path]
        }
        record::COMM => {
            vec![id("pid", 0), id("tid", 4), string("comm", 8), flag("exec", record::MISC_OUT_OR_EXEC)]
        }
        record::FORK | record::EXIT => vec![id("pid", 0), id("ppid", 4), id("tid", 8), id("ptid", 12)],
        record::LOST => vec![("lost", u64_at(body, 8).map(Value::from))],
        record::SWITCH => vec![is_out, is_preempted],
        record::SWITCH_CPU_WIDE => vec![is_out, is_preempted, id("next_prev_pid", 0), id("next_prev_tid", 4)],
        record::KERNEL_SYMBOL => vec![address("addr", 0), string("name", 16)],
        record::CGROUP => vec![("id", u64_at(body, 0).map(Value::from)), string("path", 8)],
        _ => vec![("payload", Some(bytes_value(body)))],
    };
    fields_of(values.into_iter().filter_map(|(name, value)| Some((name, value?))))
}
