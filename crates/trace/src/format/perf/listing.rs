//! Every sample of a perf.data, and every record that the kernel wrote.

use std::borrow::Cow;
use std::ops::Range;

use serde_json::Value;

use super::attr::Stamp;
use super::chunker::Chunker;
use super::record::{self, RawRecord};
use super::{Perf, purpose};
use crate::base::bytes::{u32_at, u64_at, until_nul};
use crate::base::error::Fallible;
use crate::base::monitor::Monitor;
use crate::event::{Kinds, Span, Time};
use crate::format::linux::NO_CPU;
use crate::format::listing::{Fields, Listed, Shown, Visit, bytes_value, fields_of, hex_value, text_value};
use crate::format::reader::Chunk;

/// By type, from 1.
const RECORDS: [&str; 22] = [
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
const CGROUP: u32 = 19;

pub fn record_name(kind: u32) -> Cow<'static, str> {
    match (kind, RECORDS.get((kind as usize).wrapping_sub(1))) {
        (_, Some(&name)) => name.into(),
        (record::AUXTRACE, _) => "hardware trace (AUXTRACE)".into(),
        (record::COUNTS, _) => "counts of perf stat".into(),
        _ => format!("PERF_RECORD_{kind}").into(),
    }
}

/// What perf lists before it starts, and its totals at the end, happened at no time.
fn is_event(stamp: &Stamp) -> bool {
    stamp.time() > Time::MIN && stamp.time() < Time::MAX
}

pub fn chunks(perf: &Perf, span: Span, monitor: &Monitor) -> Fallible<Vec<Chunk>> {
    if !perf.stacks.chunks.is_empty() {
        let needed: Vec<Range<u64>> = perf.needed_bytes(span).collect();
        let is_needed = |chunk: &&Chunk| {
            let next = needed.get(needed.partition_point(|bytes| bytes.end <= chunk.bytes.start));
            next.is_some_and(|bytes| bytes.start < chunk.bytes.end)
        };
        return Ok(perf.stacks.chunks.iter().filter(is_needed).cloned().collect());
    }
    let mut chunker = Chunker::new();
    let mut expected = 0;
    let mut latest = Time::MIN;
    monitor.begin("finding events", perf.record_bytes.end);
    perf.walk_needed(span, |bytes, raw| {
        if std::mem::replace(&mut expected, bytes.end) != bytes.start {
            chunker.end_chunk();
        }
        if let Some(stamp) = perf.header.attrs.stamp(raw).filter(is_event) {
            if stamp.time() < std::mem::replace(&mut latest, stamp.time()) {
                chunker.step_back();
            }
            chunker.add(&bytes, stamp.time(), Kinds::ALL, 1);
        }
        monitor.reach(bytes.start)
    })?;
    Ok(chunker.finish())
}

pub fn list(perf: &Perf, bytes: &[u8], visit: Visit) {
    let (purposes, _) = purpose::choose(perf, &perf.names);
    for raw in record::all_in(bytes) {
        let Some(stamp) = perf.header.attrs.stamp(&raw).filter(is_event) else { continue };
        let event = perf.header.attrs.list.element_offset(stamp.attr).unwrap_or(0);
        let tracepoint = stamp.attr.tracepoint.filter(|_| raw.kind == record::SAMPLE);
        let described = tracepoint
            .and_then(|id| perf.tracepoints.described(id))
            .zip(tracepoint.and_then(|_| stamp.attr.payload(&raw)));
        let (name, shown): (Cow<str>, Shown) = match (raw.kind, described) {
            (_, Some((described, _))) => {
                (described.name.as_str().into(), Shown::of(perf.tracepoints.kinds(tracepoint.unwrap_or(0))))
            }
            (record::SAMPLE, None)
                if matches!(purposes[event], purpose::Purpose::None | purpose::Purpose::Unused) =>
            {
                (perf.names[event].as_str().into(), Shown::OnlyListed)
            }
            (record::SAMPLE, None) => (perf.names[event].as_str().into(), Shown::Stacks),
            (
                kind @ (record::SWITCH
                | record::SWITCH_CPU_WIDE
                | record::COMM
                | record::FORK
                | record::EXIT
                | record::LOST),
                _,
            ) => (record_name(kind), Shown::Lanes),
            (kind @ (record::MMAP | record::MMAP2 | record::KERNEL_SYMBOL | record::DEFERRED_CHAIN), _) => {
                (record_name(kind), Shown::Stacks)
            }
            (kind, _) => (record_name(kind), Shown::OnlyListed),
        };
        // A tracepoint has the host's id, also for a dying thread.
        let own_tid = described.and_then(|(_, payload)| u32_at(payload, 4));
        let stamped = || if stamp.task().tid == 0 { 0 } else { perf.on_host(stamp.task(), stamp.time()).tid };
        visit(&Listed {
            time: stamp.time(),
            cpu: Some(stamp.cpu()).filter(|&cpu| cpu != NO_CPU),
            tid: own_tid.or_else(|| u32::try_from(stamped()).ok()),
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

fn fields(raw: &RawRecord, stamp: Stamp) -> Fields {
    let body = raw.body();
    let id = |name: &'static str, at: usize| (name, u32_at(body, at).map(|id| Value::from(id as i32)));
    let address = |name: &'static str, at: usize| (name, u64_at(body, at).map(hex_value));
    let string =
        |name: &'static str, at: usize| (name, body.get(at..).map(|rest| text_value(until_nul(rest))));
    let flag = |name: &'static str, bit: u16| (name, Some(Value::from(raw.misc & bit != 0)));
    let is_out = flag("out", record::MISC_OUT_OR_EXEC);
    let is_preempted = flag("preempted", record::MISC_PREEMPTED);
    let all = match raw.kind {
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
        CGROUP => vec![("id", u64_at(body, 0).map(Value::from)), string("path", 8)],
        _ => vec![("payload", Some(bytes_value(body)))],
    };
    fields_of(all.into_iter().filter_map(|(name, value)| Some((name, value?))))
}
