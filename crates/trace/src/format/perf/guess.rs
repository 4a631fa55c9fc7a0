//! Tracepoint layouts for a file that has lost their descriptions, which perf writes last.

use std::collections::BTreeMap;
use std::ops::Range;

use super::attr::Attrs;
use super::record;
use crate::base::bytes::{Endian, u32_at, until_nul};
use crate::base::error::Fallible;
use crate::base::limits;
use crate::event::Problems;
use crate::format::linux::tracepoint::Tracepoints;
use crate::os::source::{Source, Window};

const SAMPLED_BYTES: u64 = 32 << 20;

/// Name, offset and size.
type Fields = &'static [(&'static str, usize, usize)];
const COMMON: Fields = &[("common_flags", 2, 1), ("common_pid", 4, 4)];
const SWITCH: Fields = &[
    ("prev_comm", 8, 16),
    ("prev_pid", 24, 4),
    ("prev_prio", 28, 4),
    ("prev_state", 32, 8),
    ("next_comm", 40, 16),
    ("next_pid", 56, 4),
    ("next_prio", 60, 4),
];
const WAKING: Fields = &[("comm", 8, 16), ("pid", 24, 4), ("target_cpu", 32, 4)];

fn is_task(payload: &[u8], at: usize) -> bool {
    let has_name = payload.get(at..at + 16).is_some_and(|name| (1..16).contains(&until_nul(name).len()));
    has_name && u32_at(payload, at + 20).is_some_and(|priority| (-1..=140).contains(&(priority as i32)))
}

#[derive(Default)]
struct Votes {
    samples: u64,
    switch: u64,
    waking: u64,
}

pub fn layouts(source: &Source, bytes: &Range<u64>, attrs: &Attrs) -> Fallible<Tracepoints> {
    let mut votes: BTreeMap<u64, Votes> = BTreeMap::new();
    let sampled = bytes.start..bytes.end.min(bytes.start + SAMPLED_BYTES);
    record::walk(source, sampled, &mut Window::default(), &mut Problems::default(), |_, raw| {
        let attr = attrs.stamp(raw).filter(|_| raw.kind == record::SAMPLE).map(|stamp| stamp.attr);
        if let Some((id, payload)) = attr.and_then(|attr| attr.tracepoint.zip(attr.payload(raw))) {
            let votes = votes.entry(id).or_default();
            let is_about_itself = u32_at(payload, 4) == u32_at(payload, 24);
            let has_cpu = u32_at(payload, 32).is_some_and(|cpu| (cpu as usize) < limits::CPUS);
            votes.samples += 1;
            votes.switch += u64::from(
                payload.len() == 68 && is_about_itself && is_task(payload, 8) && is_task(payload, 40),
            );
            votes.waking += u64::from(
                payload.len() == 36
                    && !is_about_itself
                    && is_task(payload, 8)
                    && has_cpu
                    && u32_at(payload, 24) != Some(0),
            );
        }
        Ok(())
    })?;
    // Several events have a wake-up's shape. The commonest is `sched_waking`, or its equal `sched_wakeup`.
    let best = |count: fn(&Votes) -> u64| {
        votes
            .iter()
            .filter(|(_, votes)| count(votes) * 10 >= votes.samples * 9)
            .max_by_key(|(_, votes)| count(votes))
    };
    let mut tracepoints = Tracepoints::new(Endian::Little);
    for (name, fields, found) in [
        ("sched_switch", SWITCH, best(|votes| votes.switch)),
        ("sched_waking", WAKING, best(|votes| votes.waking)),
    ] {
        if let Some((id, _)) = found {
            let lines = COMMON
                .iter()
                .chain(fields)
                .map(|(name, offset, size)| format!("field: {name}; offset:{offset}; size:{size};\n"));
            tracepoints
                .learn(b"sched", format!("name: {name}\nID: {id}\n{}", lines.collect::<String>()).as_bytes());
        }
    }
    Ok(tracepoints)
}
