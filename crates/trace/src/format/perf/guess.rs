//! Guesses which tracepoints are switches and wake-ups, in a file that has lost its tracepoint descriptions. perf
//! writes those last, so a killed recording lacks them.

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

/// How many bytes of records are examined.
const SAMPLED_BYTES: u64 = 32 << 20;

/// The name, offset and size of each field of a tracepoint, as 64-bit kernels usually have them.
type UsualFields = &'static [(&'static str, usize, usize)];
const COMMON: UsualFields = &[("common_flags", 2, 1), ("common_pid", 4, 4)];
const SWITCH: UsualFields = &[
    ("prev_comm", 8, 16),
    ("prev_pid", 24, 4),
    ("prev_prio", 28, 4),
    ("prev_state", 32, 8),
    ("next_comm", 40, 16),
    ("next_pid", 56, 4),
    ("next_prio", 60, 4),
];
const WAKING: UsualFields = &[("comm", 8, 16), ("pid", 24, 4), ("target_cpu", 32, 4)];

// Both events start with the name and tid of the task that they are about.
const FIRST_COMM_AT: usize = 8;
const FIRST_TID_AT: usize = 24;

/// Whether a plausible name lies at `offset`, followed by a tid and a plausible priority.
fn is_task(payload: &[u8], offset: usize) -> bool {
    let has_name =
        payload.get(offset..offset + 16).is_some_and(|name| (1..16).contains(&until_nul(name).len()));
    // The name takes 16 bytes and the tid 4. Kernel priorities run from -1, for deadline tasks, to 140.
    has_name && u32_at(payload, offset + 20).is_some_and(|priority| (-1..=140).contains(&(priority as i32)))
}

fn is_about_its_writer(payload: &[u8]) -> bool {
    const COMMON_PID_AT: usize = 4;
    u32_at(payload, COMMON_PID_AT) == u32_at(payload, FIRST_TID_AT)
}

/// A switch is written by its outgoing task.
fn looks_like_switch(payload: &[u8]) -> bool {
    const PAYLOAD_BYTES: usize = 68;
    const NEXT_COMM_AT: usize = 40;
    payload.len() == PAYLOAD_BYTES
        && is_about_its_writer(payload)
        && is_task(payload, FIRST_COMM_AT)
        && is_task(payload, NEXT_COMM_AT)
}

/// A wake-up is about another task than its writer, and never about the idle task.
fn looks_like_waking(payload: &[u8]) -> bool {
    const PAYLOAD_BYTES: usize = 36;
    const TARGET_CPU_AT: usize = 32;
    payload.len() == PAYLOAD_BYTES
        && !is_about_its_writer(payload)
        && is_task(payload, FIRST_COMM_AT)
        && u32_at(payload, TARGET_CPU_AT).is_some_and(|cpu| (cpu as usize) < limits::CPUS)
        && u32_at(payload, FIRST_TID_AT) != Some(0)
}

/// How many samples one tracepoint has, and how many of them look like each event.
#[derive(Default)]
struct Votes {
    samples: u64,
    switch: u64,
    waking: u64,
}

/// Makes up descriptions for the tracepoints whose samples look like `sched_switch` and `sched_waking`.
pub fn layouts(source: &Source, bytes: &Range<u64>, attrs: &Attrs) -> Fallible<Tracepoints> {
    let mut votes: BTreeMap<u64, Votes> = BTreeMap::new();
    let sampled = bytes.start..bytes.end.min(bytes.start + SAMPLED_BYTES);
    record::walk(source, sampled, &mut Window::default(), &mut Problems::default(), |_, raw| {
        let attr = attrs.sample_stamp(raw).map(|stamp| stamp.attr);
        if let Some(attr) = attr
            && let Some(id) = attr.tracepoint
            && let Some(payload) = attr.payload(raw)
        {
            let votes = votes.entry(id).or_default();
            votes.samples += 1;
            if looks_like_switch(payload) {
                votes.switch += 1;
            }
            if looks_like_waking(payload) {
                votes.waking += 1;
            }
        }
        Ok(())
    })?;
    // Nine in ten of a tracepoint's samples must fit. Several events have a wake-up's shape, and the commonest is
    // `sched_waking` or its equal, `sched_wakeup`.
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
            let description = format!("name: {name}\nID: {id}\n{}", lines.collect::<String>());
            tracepoints.learn(b"sched", description.as_bytes());
        }
    }
    Ok(tracepoints)
}
