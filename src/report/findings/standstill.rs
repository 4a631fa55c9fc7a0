//! Lists what every thread of a stuck program waits in. Threads that wait alike, as a pool's do, are listed together.

use runlane_analysis::LoadedTrace;
use runlane_analysis::code::Depth;
use runlane_analysis::diagnosis::Standstill;
use runlane_analysis::graph::ThreadWait;
use runlane_trace::event::ThreadIndex;
use runlane_trace::stacks::StackId;
use rustc_hash::FxHashMap;
use serde_json::{Value, json};

use super::thread_name;
use crate::report::calls::{self, FULL_WIDTH};
use crate::report::code::{frames_json, steps};
use crate::report::explain::listed;
use crate::report::profile::text::lines;
use crate::report::units::{self, counted};

const MAX_FRAMES: usize = 12;
const MAX_NAMED_THREADS: usize = 8;

/// Threads with the same stack and the same object.
pub struct AlikeWaits {
    /// `teller 412 waits for a lock at 0x4040 held by auditor 413`.
    pub heading: String,
    /// Indented lines, the innermost first.
    pub frames: Vec<String>,
}

pub fn heading(loaded: &LoadedTrace, standstill: &Standstill) -> String {
    let time = units::instant(loaded.timeline.clock.since_zero(standstill.time));
    format!("Every thread at {time}")
}

fn names(loaded: &LoadedTrace, threads: &[ThreadIndex]) -> String {
    listed(threads.iter().map(|&thread| thread_name(loaded, thread)), MAX_NAMED_THREADS, ", ", " and ")
}

fn frames(loaded: &LoadedTrace, stack: StackId) -> Vec<String> {
    let Some(code) = loaded.code else { return Vec::new() };
    let functions: Vec<_> = steps(code, code.folded(stack, Depth::Folded)).collect();
    let mut shown = lines(code, &functions[..functions.len().min(MAX_FRAMES)]);
    if functions.len() > MAX_FRAMES {
        shown.push(format!("    … {}", counted((functions.len() - MAX_FRAMES) as u64, "more frame")));
    }
    shown
}

pub fn groups(loaded: &LoadedTrace, standstill: &Standstill) -> Vec<AlikeWaits> {
    let mut alike: Vec<(String, StackId, Vec<ThreadIndex>)> = Vec::new();
    let mut places: FxHashMap<(String, StackId), usize> = FxHashMap::default();
    let is_runtimes_own = |wait: &&ThreadWait| loaded.serves_runtime(wait.thread);
    for wait in standstill.waits.iter().filter(|wait| !is_runtimes_own(wait)) {
        let awaited = match wait.call {
            _ if let Some(awaited) = calls::awaited_by_mechanism(loaded, wait) => awaited,
            Some(call) => calls::of_one_wait(loaded, call, standstill.time, FULL_WIDTH),
            None => "for something that the trace does not show".to_owned(),
        };
        let place = *places.entry((awaited.clone(), wait.stack)).or_insert_with(|| {
            alike.push((awaited, wait.stack, Vec::new()));
            alike.len() - 1
        });
        alike[place].2.push(wait.thread);
    }
    let mut groups: Vec<AlikeWaits> = Vec::new();
    for (awaited, stack, threads) in alike {
        let verb = if threads.len() == 1 { "waits" } else { "wait" };
        let heading = format!("{} {verb} {awaited}", names(loaded, &threads));
        groups.push(AlikeWaits { heading, frames: frames(loaded, stack) });
    }
    let of_runtime: Vec<ThreadIndex> =
        standstill.waits.iter().filter(is_runtimes_own).map(|wait| wait.thread).collect();
    if !of_runtime.is_empty() {
        let heading = format!("The runtime's own threads wait too: {}", names(loaded, &of_runtime));
        groups.push(AlikeWaits { heading, frames: Vec::new() });
    }
    if !standstill.others.is_empty() {
        let verb = if standstill.others.len() == 1 { "is" } else { "are" };
        let heading = format!("{} {verb} not waiting", names(loaded, &standstill.others));
        groups.push(AlikeWaits { heading, frames: Vec::new() });
    }
    groups
}

pub fn wait_json(loaded: &LoadedTrace, wait: &ThreadWait) -> Value {
    let timeline = loaded.timeline;
    json!({
        "tid": timeline.thread(wait.thread).tid.0,
        "name": timeline.thread(wait.thread).name,
        "at_ns": timeline.clock.since_zero(wait.span.from),
        "duration_ns": wait.span.nanos(),
        "call": wait.call.map(|call| calls::to_json(loaded, call.id)),
        "holder_tid": wait.call.and_then(|call| call.holder).map(|holder| timeline.thread(holder).tid.0),
        "frames": loaded.code.map_or(json!([]), |code| frames_json(code, wait.stack)),
    })
}

pub fn to_json(loaded: &LoadedTrace, standstill: &Standstill) -> Value {
    json!({
        "at_ns": loaded.timeline.clock.since_zero(standstill.time),
        "waits": standstill.waits.iter().map(|wait| wait_json(loaded, wait)).collect::<Value>(),
        "other_tids": standstill.others.iter().map(|&thread| loaded.timeline.thread(thread).tid.0).collect::<Value>(),
    })
}
