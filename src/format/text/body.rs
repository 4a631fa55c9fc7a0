//! An event's fields, as `key=value` or in the `name:tid [prio]` style of libtraceevent's plugin.
//!
//! A name can hold any separator, so it ends where a whole run of numeric fields begins.

use memchr::memmem;

use super::line::Line;
use super::scanner::Scanner;
use crate::event::{Kinds, ThreadState};
use crate::format::linux::state::StateTable;
use crate::format::linux::{Comm, KernelEvent, Switch, Task, WakeKind, needs_switches, wake_target};

const LONGEST_NAME: usize = 15;
/// Some vendors' kernels have longer names.
const LONGEST_TOLERATED: usize = 64;

pub struct NotUnderstood;

pub fn mentions_an_event(line: &[u8]) -> bool {
    let names: [&[u8]; 3] = [b"sched_switch: ", b"sched_waking: ", b"sched_wakeup: "];
    !line.starts_with(b"#")
        && line.len() < 1024
        && names.iter().any(|name| memmem::find(line, name).is_some())
}

/// The tid that a switch says was running.
pub fn outgoing_tid(line: &Line, states: &StateTable) -> Option<i32> {
    match parse(line, states, Kinds::SWITCHES) {
        Ok(Some(KernelEvent::Switch(switch))) => Some(switch.prev),
        _ => None,
    }
}

#[inline(always)]
pub fn parse(line: &Line, states: &StateTable, wanted: Kinds) -> Result<Option<KernelEvent>, NotUnderstood> {
    let (body, wants_wakes) = (Scanner(line.body), wanted.any_of(Kinds::WAKE_UPS));
    let wake = |kind: WakeKind| {
        let mut rest = body;
        let (comm, tid) = subject(&mut rest)?;
        Some(KernelEvent::Wake { kind, tid, comm, context: line.context(), target: target(rest) })
    };
    let kernel_event = match line.event {
        b"sched_switch" if needs_switches(wanted) => {
            let keyed = keyed_switch(body, states);
            let usual = if keyed.is_some() { keyed } else { plugin_switch(body, states) };
            if usual.is_some() { usual } else { sparse_switch(body, states) }.map(KernelEvent::Switch)
        }
        b"sched_waking" if wants_wakes => wake(WakeKind::Waking),
        b"sched_wakeup" if wants_wakes => wake(WakeKind::Wakeup),
        b"sched_wakeup_new" => wake(WakeKind::New),
        b"suspend_resume" => return Ok(suspend(body)),
        b"sched_process_exit" => subject(&mut { body }).map(|(comm, tid)| KernelEvent::Exit { tid, comm }),
        b"sched_process_fork" => fork(body),
        b"sched_process_exec" => exec(body),
        b"task_newtask" => new_task(body),
        b"task_rename" => rename(body, line.task),
        // Without kernel symbols, the writer's name is a number.
        b"tracing_mark_write" | b"0" => Some(KernelEvent::marker(line.body)),
        b"print" => Some(KernelEvent::marker(
            memmem::find(line.body, b": ")
                .map_or(line.body, |colon| line.body[colon + 2..].trim_ascii_start()),
        )),
        b"PERF_RECORD_SWITCH" | b"PERF_RECORD_SWITCH_CPU_WIDE" => None,
        _ => return Ok(None),
    };
    kernel_event.map(Some).ok_or(NotUnderstood)
}

/// Takes the longest possible name after which `fields` match. They start with `separator`.
#[inline]
fn name_then<'a, T>(
    text: &mut Scanner<'a>,
    separator: u8,
    fields: impl Fn(&mut Scanner<'a>) -> Option<T>,
) -> Option<(Comm, T)> {
    let bytes = text.0;
    let lengths = (0..=LONGEST_NAME).rev().chain(LONGEST_NAME + 1..LONGEST_TOLERATED);
    for length in lengths.filter(|&length| bytes.get(length) == Some(&separator)) {
        let mut rest = Scanner(&bytes[length + 1..]);
        if let Some(found) = fields(&mut rest) {
            *text = rest;
            return Some((Comm::from_start(bytes, length), found));
        }
    }
    None
}

#[inline(always)]
fn plugin_task(text: &mut Scanner) -> Option<(i32, i16)> {
    let (tid, priority) = (text.signed()?, text.literal(b" [")?.signed()?);
    text.literal(b"]").map(|_| (tid, priority as i16))
}

#[inline]
fn switch(
    (prev_comm, (prev, prev_priority)): (Comm, (i32, i16)),
    state: &[u8],
    next: (Comm, (i32, i16)),
    states: &StateTable,
) -> Option<Switch> {
    let (next_comm, (next, next_priority)) = next;
    let (prev_priority, next_priority) = (Some(prev_priority), Some(next_priority));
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
        let (task, state) = (plugin_task(text)?, text.literal(b" ")?.take_while(|byte| byte != b' '));
        text.literal(b" ==> ").map(|_| (task, state))
    };
    let (comm, (task, state)) = name_then(&mut body, b':', outgoing)?;
    switch((comm, task), state, name_then(&mut body, b':', plugin_task)?, states)
}

/// The number after `key`, which must be a word of its own.
fn number_field(text: &mut Scanner, key: &[u8]) -> Option<i32> {
    let number = text.literal(key)?.signed()?;
    matches!(text.0, [] | [b' ', ..]).then_some(number)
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
    let (prev, next) = (side(&mut body, b"prev_")?, side(&mut body, b"next_")?);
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

/// The task that a wake-up or an exit is about. `body` is left at the fields after its tid.
#[inline]
fn subject(body: &mut Scanner) -> Option<(Comm, i32)> {
    let usual =
        |text: &mut Scanner| text.literal(b"pid=")?.signed().filter(|_| text.literal(b" prio=").is_some());
    let mut keyed = *body;
    if let Some(found) = keyed.literal(b"comm=").and_then(|text| name_then(text, b' ', usual)) {
        *body = keyed;
        return Some(found);
    }
    name_then(body, b':', |text| Some(plugin_task(text)?.0)).or_else(|| sparse_subject(body))
}

#[cold]
fn sparse_subject(body: &mut Scanner) -> Option<(Comm, i32)> {
    match body.literal(b"comm=") {
        Some(name) => name_then(name, b' ', |text| number_field(text, b"pid=")),
        None => Some((Comm::default(), number_field(body, b"pid=")?)),
    }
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

/// `machine_suspend[3] begin`, or raw fields.
fn suspend(mut body: Scanner) -> Option<KernelEvent> {
    body.literal(b"action=");
    let name = body.take_while(|byte| byte != b'[' && byte != b' ');
    KernelEvent::suspend(
        name,
        memmem::find(body.0, b"] begin").or(memmem::find(body.0, b"start=1")).is_some(),
    )
}

fn fork(mut body: Scanner) -> Option<KernelEvent> {
    // Raw output spells out the parent's keys.
    let prefix: &[u8] = if body.literal(b"parent_").is_some() { b"parent_" } else { b"" };
    name_then(body.literal(b"comm=")?, b' ', |text| {
        text.literal(prefix)?.literal(b"pid=")?.signed().filter(|_| text.literal(b" child_comm=").is_some())
    })?;
    let (comm, tid) = name_then(&mut body, b' ', |text| text.literal(b"child_pid=")?.signed())?;
    Some(KernelEvent::Fork { child: Task::with_tid(tid), comm, is_thread: None })
}

/// A file's name can hold anything, and perf may put an address and a symbol after the fields.
fn exec(body: Scanner) -> Option<KernelEvent> {
    let pid_at = memmem::rfind(body.0, b" pid=")?;
    let mut ids = Scanner(&body.0[pid_at..]);
    let tid = number_field(&mut ids, b" pid=")?;
    Some(KernelEvent::Exec { tid, old_tid: number_field(&mut ids, b" old_pid=").unwrap_or(tid) })
}

fn new_task(mut body: Scanner) -> Option<KernelEvent> {
    let tid = body.literal(b"pid=")?.signed()?;
    let flags = |text: &mut Scanner| {
        text.literal(b"clone_flags=")?.literal(b"0x");
        u64::from_str_radix(str::from_utf8(text.take_while(|byte| byte.is_ascii_hexdigit())).ok()?, 16).ok()
    };
    name_then(body.literal(b" comm=")?, b' ', flags)
        .map(|(comm, flags)| KernelEvent::new_task(tid, comm, flags))
}

fn rename(mut body: Scanner, running: Task) -> Option<KernelEvent> {
    let tid = body.literal(b"pid=").and_then(Scanner::signed).unwrap_or(running.tid);
    name_then(body.spaces().literal(b"oldcomm=")?, b' ', |text| text.literal(b"newcomm=").map(drop))?;
    let named = name_then(&mut body, b' ', |text| text.literal(b"oom_score_adj=").map(drop));
    let comm = named.map(|(comm, ())| comm).or((body.0.len() <= LONGEST_NAME).then(|| Comm::new(body.0)))?;
    Some(KernelEvent::Rename { tid, comm })
}
