//! An event's fields, as `key=value` or in the `name:tid [prio]` style of libtraceevent's plugin.

use memchr::memmem;

use super::line::Line;
use crate::event::{Kinds, ThreadState};
use crate::format::linux::events::{self, Decoding};
use crate::format::linux::printed::{name_then, number_field, plugin_task, subject};
use crate::format::linux::scanner::Scanner;
use crate::format::linux::state::StateTable;
use crate::format::linux::{Comm, KernelEvent, Switch, wake_target};
use crate::format::payloads::Payloads;

pub struct NotUnderstood;

pub fn mentions_an_event(line: &[u8]) -> bool {
    let names: [&[u8]; 3] = [b"sched_switch: ", b"sched_waking: ", b"sched_wakeup: "];
    !line.starts_with(b"#")
        && line.len() < 1024
        && names.iter().any(|name| memmem::find(line, name).is_some())
}

/// The tid that a switch says was running.
pub fn outgoing_tid(line: &Line, states: &StateTable) -> Option<i32> {
    match parse(line, states, Kinds::SWITCHES, &mut Payloads::default()) {
        Ok(Some(KernelEvent::Switch(switch))) => Some(switch.prev),
        _ => None,
    }
}

#[inline(always)]
pub fn parse(
    line: &Line,
    states: &StateTable,
    wanted: Kinds,
    payloads: &mut Payloads,
) -> Result<Option<KernelEvent>, NotUnderstood> {
    let Some(definition) = events::named(line.event) else { return parse_unlisted(line, wanted, payloads) };
    let mut body = Scanner(line.body);
    match &definition.decoding {
        _ if !wanted.any_of(definition.kinds) => Ok(None),
        Decoding::Switch => {
            let switch = keyed_switch(body, states)
                .or_else(|| plugin_switch(body, states))
                .or_else(|| sparse_switch(body, states));
            Ok(Some(KernelEvent::Switch(switch.ok_or(NotUnderstood)?)))
        }
        &Decoding::Wake(kind) => {
            let (comm, tid) = subject(&mut body).ok_or(NotUnderstood)?;
            Ok(Some(KernelEvent::Wake { kind, tid, comm, context: line.context(), target: target(body) }))
        }
        Decoding::Fields(fields) => {
            Ok((fields.build)(&(fields.from_text)(body).ok_or(NotUnderstood)?, payloads))
        }
    }
}

/// What stands in the place of an event's name and is not one, and the events of tracks.
fn parse_unlisted(
    line: &Line,
    wanted: Kinds,
    payloads: &mut Payloads,
) -> Result<Option<KernelEvent>, NotUnderstood> {
    match line.event {
        // The function that wrote a marker. Without kernel symbols it is a number.
        b"tracing_mark_write" | b"0" => Ok(Some(KernelEvent::marker(line.body, payloads))),
        b"PERF_RECORD_SWITCH" | b"PERF_RECORD_SWITCH_CPU_WIDE" => Err(NotUnderstood),
        _ if wanted.any_of(Kinds::ACTIVITY)
            && let Some(definition) =
                events::activity_named(line.event).filter(|event| wanted.any_of(event.kinds))
            && let Decoding::Fields(fields) = &definition.decoding =>
        {
            let values = (fields.from_text)(Scanner(line.body)).ok_or(NotUnderstood)?;
            Ok((fields.build)(&values.of_event(line.event), payloads))
        }
        _ => Ok(None),
    }
}

#[inline]
fn switch(
    (prev_comm, (prev, prev_priority)): (Comm, (i32, i16)),
    state: &[u8],
    next: (Comm, (i32, i16)),
    states: &StateTable,
) -> Option<Switch> {
    let (next_comm, (next, next_priority)) = next;
    let prev_priority = Some(prev_priority);
    let next_priority = Some(next_priority);
    Some(Switch {
        prev,
        prev_comm,
        prev_priority,
        state: states.parse(state)?,
        next,
        next_comm,
        next_priority,
        ..Switch::BLANK
    })
}

#[inline]
fn keyed_switch(mut body: Scanner, states: &StateTable) -> Option<Switch> {
    let ids = |text: &mut Scanner, pid: &[u8], priority: &[u8]| {
        Some((text.literal(pid)?.signed()?, text.literal(priority)?.signed()? as i16))
    };
    let prev = name_then(body.literal(b"prev_comm=")?, b' ', |text| ids(text, b"prev_pid=", b" prev_prio="))?;
    let state = body.literal(b" prev_state=")?.take_while(|byte| byte != b' ');
    // Raw output has no arrow.
    body.literal(b" ==>");
    let next =
        name_then(body.literal(b" next_comm=")?, b' ', |text| ids(text, b"next_pid=", b" next_prio="))?;
    switch(prev, state, next, states)
}

#[inline]
fn plugin_switch<'a>(mut body: Scanner<'a>, states: &StateTable) -> Option<Switch> {
    let outgoing = |text: &mut Scanner<'a>| {
        let task = plugin_task(text)?;
        let state = text.literal(b" ")?.take_while(|byte| byte != b' ');
        text.literal(b" ==> ").map(|_| (task, state))
    };
    let (comm, (task, state)) = name_then(&mut body, b':', outgoing)?;
    switch((comm, task), state, name_then(&mut body, b':', plugin_task)?, states)
}

/// One task of a switch, of whose fields only the tid is needed.
#[derive(Default)]
struct Side<'a> {
    comm: Comm,
    tid: i32,
    priority: Option<i16>,
    state: Option<&'a [u8]>,
}

/// Takes fields that start with `prefix`, and any that are neither task's.
fn side<'a>(text: &mut Scanner<'a>, prefix: &[u8]) -> Option<Side<'a>> {
    let tid = |text: &mut Scanner| number_field(text.literal(prefix)?, b"pid=");
    let mut named = *text;
    let (comm, tid) = match named.literal(prefix)?.literal(b"comm=") {
        Some(_) => name_then(&mut named, b' ', tid).inspect(|_| *text = named)?,
        None => (Comm::default(), tid(text)?),
    };
    let mut side = Side { comm, tid, ..Side::default() };
    while !text.spaces().0.is_empty() && (prefix == b"next_" || !text.0.starts_with(b"next_")) {
        let word = text.take_while(|byte| byte != b' ').strip_prefix(prefix).unwrap_or_default();
        side.priority =
            side.priority.or(number_field(&mut Scanner(word), b"prio=").map(|priority| priority as i16));
        side.state = side.state.or(word.strip_prefix(b"state="));
    }
    Some(side)
}

/// For kernels that print fewer fields than Linux, or more.
#[cold]
fn sparse_switch(mut body: Scanner, states: &StateTable) -> Option<Switch> {
    let prev = side(&mut body, b"prev_")?;
    let next = side(&mut body, b"next_")?;
    // Then the line was cut short, perhaps within the tid.
    if prev.priority.is_some() && next.priority.is_none() {
        return None;
    }
    Some(Switch {
        prev: prev.tid,
        prev_comm: prev.comm,
        prev_priority: prev.priority,
        state: prev.state.map_or(Some(ThreadState::Unknown), |state| states.parse(state))?,
        next: next.tid,
        next_comm: next.comm,
        next_priority: next.priority,
        ..Switch::BLANK
    })
}

/// From `target_cpu=002`, or the plugin's `CPU:002`.
#[inline]
fn target(rest: Scanner) -> Option<u16> {
    let is_key = |before: &[u8]| before.ends_with(b"target_cpu=") || before.ends_with(b"CPU:");
    let mut at_end = rest;
    if let Some(cpu) = at_end.last_unsigned().filter(|_| is_key(at_end.0)) {
        return wake_target(cpu);
    }
    let value_at = (0..rest.0.len()).find(|&at| is_key(&rest.0[..at]))?;
    wake_target(Scanner(&rest.0[value_at..]).unsigned()?)
}
