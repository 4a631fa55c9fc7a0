//! Parses an event's fields, which are printed as `key=value` or in the `name:tid [prio]` style of
//! libtraceevent's plugin.
//!
//! A *marker* is a text that a program wrote into the trace. *Activity* is what a trace holds beside scheduling: slices
//! (named pieces of work), counters, interrupts and disk requests.
//!
//! A `Scanner`'s `.0` is the bytes that it has not taken yet. Its `last_` methods take from the end.

use memchr::memmem;

use super::line::EventLine;
use crate::event::{Kinds, ThreadState};
use crate::format::linux::events::{self, Decoding};
use crate::format::linux::printed::{number_field, parse_name_then, parse_tid_and_priority, subject};
use crate::format::linux::scanner::Scanner;
use crate::format::linux::state::StateTable;
use crate::format::linux::{Comm, KernelEvent, Switch, wake_target};
use crate::format::payloads::Payloads;

/// The line is of an event that runlane needs, but its fields could not be parsed.
pub struct NotUnderstood;

/// Whether a line that could not be parsed looks like a switch or a wake-up, so that the user should be told of it.
/// Comments and lines far longer than any such event do not count.
pub fn mentions_scheduler_event(line: &[u8]) -> bool {
    let names: [&[u8]; 3] = [b"sched_switch: ", b"sched_waking: ", b"sched_wakeup: "];
    !line.starts_with(b"#")
        && line.len() < 1024
        && names.iter().any(|name| memmem::find(line, name).is_some())
}

/// The tid that leaves the CPU, if `line` is a switch.
pub fn outgoing_tid(line: &EventLine, states: &StateTable) -> Option<i32> {
    match parse(line, states, Kinds::SWITCHES, &mut Payloads::default()) {
        Ok(Some(KernelEvent::Switch(switch))) => Some(switch.prev),
        _ => None,
    }
}

/// `Ok(None)` for an event that runlane does not use, or that is not of the `wanted` kinds.
#[inline(always)]
pub fn parse(
    line: &EventLine,
    states: &StateTable,
    wanted: Kinds,
    payloads: &mut Payloads,
) -> Result<Option<KernelEvent>, NotUnderstood> {
    let Some(definition) = events::named(line.event) else {
        return parse_marker_or_activity(line, wanted, payloads);
    };
    if !wanted.intersects(definition.kinds) {
        return Ok(None);
    }
    let mut body = Scanner(line.body);
    match &definition.decoding {
        Decoding::Switch => {
            let switch = keyed_switch(body, states)
                .or_else(|| plugin_switch(body, states))
                .or_else(|| sparse_switch(body, states));
            Ok(Some(KernelEvent::Switch(switch.ok_or(NotUnderstood)?)))
        }
        &Decoding::Wake(kind) => {
            // The subject is the task that the event is about: here, the one that is woken.
            let (comm, tid) = subject(&mut body).ok_or(NotUnderstood)?;
            Ok(Some(KernelEvent::Wake { kind, tid, comm, context: line.context(), target: target_cpu(body) }))
        }
        Decoding::Fields(fields) => {
            let values = (fields.from_text)(Scanner(without_own_frame(line.body))).ok_or(NotUnderstood)?;
            Ok((fields.build)(&values, payloads))
        }
    }
}

/// Strips the frame that `perf script` appends to an event without a call chain when another tracepoint has chains.
/// That frame is a space, an address in 16 columns, a function and `(module)`.
fn without_own_frame(body: &[u8]) -> &[u8] {
    if !body.trim_ascii_end().ends_with(b")") {
        return body;
    }
    let is_address_column = |column: &[u8]| {
        let digits = column[1..17].trim_ascii_start();
        column[0] == b' '
            && column[17] == b' '
            && !digits.is_empty()
            && digits.iter().all(u8::is_ascii_hexdigit)
    };
    match body.windows(18).rposition(is_address_column) {
        Some(start) if memchr::memmem::find(&body[start + 18..], b" (").is_some() => &body[..start],
        _ => body,
    }
}

/// Parses a line whose event is not one of the scheduler's: a marker, or an event of activity.
fn parse_marker_or_activity(
    line: &EventLine,
    wanted: Kinds,
    payloads: &mut Payloads,
) -> Result<Option<KernelEvent>, NotUnderstood> {
    match line.event {
        // A marker is printed under the function that wrote it, which is `0` without kernel symbols.
        b"tracing_mark_write" | b"0" => Ok(Some(KernelEvent::marker(without_own_frame(line.body), payloads))),
        b"PERF_RECORD_SWITCH" | b"PERF_RECORD_SWITCH_CPU_WIDE" => Err(NotUnderstood),
        _ if wanted.intersects(Kinds::ACTIVITY)
            && let Some(definition) =
                events::activity_named(line.event).filter(|event| wanted.intersects(event.kinds))
            && let Decoding::Fields(fields) = &definition.decoding =>
        {
            let values = (fields.from_text)(Scanner(line.body)).ok_or(NotUnderstood)?;
            Ok((fields.build)(&values.of_event(line.event), payloads))
        }
        _ => Ok(None),
    }
}

/// A task's name, with its tid and priority.
type NamedTask = (Comm, (i32, i16));

#[inline]
fn switch(outgoing: NamedTask, state: &[u8], incoming: NamedTask, states: &StateTable) -> Option<Switch> {
    let (prev_comm, (prev, prev_priority)) = outgoing;
    let (next_comm, (next, next_priority)) = incoming;
    Some(Switch {
        prev,
        prev_comm,
        prev_priority: Some(prev_priority),
        state: states.parse(state)?,
        next,
        next_comm,
        next_priority: Some(next_priority),
        ..Switch::BLANK
    })
}

/// Parses `prev_comm=a prev_pid=1 prev_prio=120 prev_state=S ==> next_comm=b next_pid=2 next_prio=120`.
#[inline]
fn keyed_switch(mut body: Scanner, states: &StateTable) -> Option<Switch> {
    let ids = |text: &mut Scanner, pid: &[u8], priority: &[u8]| {
        Some((text.literal(pid)?.signed()?, text.literal(priority)?.signed()? as i16))
    };
    let prev =
        parse_name_then(body.literal(b"prev_comm=")?, b' ', |text| ids(text, b"prev_pid=", b" prev_prio="))?;
    let state = body.literal(b" prev_state=")?.take_while(|byte| byte != b' ');
    // Raw output has no arrow.
    body.literal(b" ==>");
    let next =
        parse_name_then(body.literal(b" next_comm=")?, b' ', |text| ids(text, b"next_pid=", b" next_prio="))?;
    switch(prev, state, next, states)
}

/// Parses `a:1 [120] S ==> b:2 [120]`.
#[inline]
fn plugin_switch<'a>(mut body: Scanner<'a>, states: &StateTable) -> Option<Switch> {
    let outgoing = |text: &mut Scanner<'a>| {
        let task = parse_tid_and_priority(text)?;
        let state = text.literal(b" ")?.take_while(|byte| byte != b' ');
        text.literal(b" ==> ")?;
        Some((task, state))
    };
    let (comm, (task, state)) = parse_name_then(&mut body, b':', outgoing)?;
    switch((comm, task), state, parse_name_then(&mut body, b':', parse_tid_and_priority)?, states)
}

/// The outgoing or the incoming task of a switch. Only the tid must be printed.
#[derive(Default)]
struct SwitchTask<'a> {
    comm: Comm,
    tid: i32,
    priority: Option<i16>,
    state: Option<&'a [u8]>,
}

/// Takes one task's fields, which start with `prefix`, and skips any among them that belong to neither task.
fn sparse_task<'a>(text: &mut Scanner<'a>, prefix: &[u8]) -> Option<SwitchTask<'a>> {
    let tid = |text: &mut Scanner| number_field(text.literal(prefix)?, b"pid=");
    let mut named = *text;
    let (comm, tid) = match named.literal(prefix)?.literal(b"comm=") {
        Some(_) => {
            let comm_and_tid = parse_name_then(&mut named, b' ', tid)?;
            *text = named;
            comm_and_tid
        }
        None => (Comm::default(), tid(text)?),
    };
    let mut task = SwitchTask { comm, tid, ..SwitchTask::default() };
    loop {
        text.spaces();
        let is_at_incoming_task = prefix != b"next_" && text.0.starts_with(b"next_");
        if text.0.is_empty() || is_at_incoming_task {
            break;
        }
        let word = text.take_while(|byte| byte != b' ').strip_prefix(prefix).unwrap_or_default();
        task.priority =
            task.priority.or(number_field(&mut Scanner(word), b"prio=").map(|priority| priority as i16));
        task.state = task.state.or(word.strip_prefix(b"state="));
    }
    Some(task)
}

/// Parses a `key=value` switch from a kernel that prints fewer fields than Linux, or more.
#[cold]
fn sparse_switch(mut body: Scanner, states: &StateTable) -> Option<Switch> {
    let prev = sparse_task(&mut body, b"prev_")?;
    let next = sparse_task(&mut body, b"next_")?;
    // If only the first task has a priority, the line was truncated, perhaps within the second tid.
    if prev.priority.is_some() && next.priority.is_none() {
        return None;
    }
    Some(Switch {
        prev: prev.tid,
        prev_comm: prev.comm,
        prev_priority: prev.priority,
        state: match prev.state {
            Some(state) => states.parse(state)?,
            None => ThreadState::Unknown,
        },
        next: next.tid,
        next_comm: next.comm,
        next_priority: next.priority,
        ..Switch::BLANK
    })
}

/// The CPU that a wake-up sends its task to, from `target_cpu=002` or the plugin's `CPU:002`.
#[inline]
fn target_cpu(rest: Scanner) -> Option<u16> {
    let is_key = |before: &[u8]| before.ends_with(b"target_cpu=") || before.ends_with(b"CPU:");
    // The CPU is usually the last field.
    let mut from_end = rest;
    if let Some(cpu) = from_end.last_unsigned()
        && is_key(from_end.0)
    {
        return wake_target(cpu);
    }
    let value_offset = (0..rest.0.len()).find(|&offset| is_key(&rest.0[..offset]))?;
    wake_target(Scanner(&rest.0[value_offset..]).unsigned()?)
}
