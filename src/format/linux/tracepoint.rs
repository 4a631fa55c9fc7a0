//! Binary tracepoint payloads, decoded by the format descriptions that the file itself carries.

use std::marker::PhantomData;

use super::record::{
    Comm, KernelEvent, SuspendStep, Switch, Task, WakeKind, needs_switches, wake_context, wake_target,
};
use super::state::StateTable;
use crate::base::bytes::{Endian, array};
use crate::event::{Kinds, Sides, WakeContext};

#[derive(Clone, Copy, Debug)]
pub struct Field {
    pub offset: usize,
    pub size: usize,
    place: Place,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Place {
    Inline,
    /// `__data_loc`: the field holds a length, and an offset from the start of the payload.
    FromStart,
    /// `__rel_loc`: the offset counts from the end of the field.
    FromField,
}

/// Finds a line such as `field:char comm[16]; offset:8; size:16; signed:0;`.
pub fn field(description: &str, name: &str) -> Option<Field> {
    description.lines().find_map(|line| {
        let (declaration, rest) = line.trim_start().strip_prefix("field")?.split_once(';')?;
        let declared = declaration.rsplit([' ', ':']).next()?.split('[').next()?;
        // An array's length can be an expression with spaces in it.
        if declared != name && !declaration.contains(&format!(" {name}[")) {
            return None;
        }
        let number = |key: &str| {
            rest.split_once(key)?.1.split(';').next()?.trim().parse::<u16>().ok().map(usize::from)
        };
        let place = match () {
            () if declaration.contains("__data_loc") => Place::FromStart,
            () if declaration.contains("__rel_loc") => Place::FromField,
            () => Place::Inline,
        };
        Some(Field { offset: number("offset:")?, size: number("size:")?, place })
    })
}

/// Where the low bytes of a number are, so that reading it does not depend on how wide its field is.
#[derive(Clone, Copy, Debug)]
struct Low<Number> {
    offset: u32,
    number: PhantomData<Number>,
}

impl Field {
    fn low<Number>(self, endian: Endian) -> Option<Low<Number>> {
        let spare = self.size.checked_sub(size_of::<Number>())?;
        let offset = self.offset + if endian == Endian::Big { spare } else { 0 };
        Some(Low { offset: offset as u32, number: PhantomData })
    }
}

/// Where a task's name is.
#[derive(Clone, Copy, Debug)]
enum CommField {
    /// The usual array of 16 bytes, at this offset.
    Whole(u32),
    Other(Option<Field>),
}

#[derive(Clone, Debug)]
enum Layout {
    Switch(SwitchLayout),
    Wake(WakeLayout),
    Rare(RareLayout),
}

#[derive(Clone, Debug)]
struct SwitchLayout {
    prev: Named,
    prev_priority: Option<Low<i16>>,
    state: Low<u32>,
    next: Named,
    next_priority: Option<Low<i16>>,
    states: StateTable,
}

#[derive(Clone, Debug)]
struct WakeLayout {
    kind: WakeKind,
    woken: Named,
    target: Option<Low<u32>>,
}

#[derive(Clone, Debug)]
enum RareLayout {
    Fork(Named),
    NewTask(Named, Low<u32>),
    Exit(Named),
    Exec { tid: Low<u32>, old_tid: Low<u32> },
    Rename(Named),
    Print(Field),
    Suspend { begins: Low<u8> },
}

/// A tid with the name beside it.
#[derive(Clone, Copy, Debug)]
struct Named {
    tid: Low<u32>,
    comm: CommField,
}

#[derive(Clone, Debug)]
struct Tracepoint {
    layout: Layout,
    flags: Option<Low<u8>>,
    running: Low<u32>,
}

impl Tracepoint {
    fn parse(name: &str, description: &str, endian: Endian) -> Option<Tracepoint> {
        let field = |name: &str| field(description, name);
        let number = |name: &str| field(name)?.low::<u32>(endian);
        let priority = |name: &str| field(name)?.low::<i16>(endian);
        let named = |tid: &str, comm: &str| {
            let comm = match field(comm) {
                Some(Field { offset, size: 16.., place: Place::Inline }) => CommField::Whole(offset as u32),
                other => CommField::Other(other),
            };
            Some(Named { tid: number(tid)?, comm })
        };
        let wake = |kind: WakeKind| {
            Some(Layout::Wake(WakeLayout {
                kind,
                woken: named("pid", "comm")?,
                target: number("target_cpu"),
            }))
        };
        let layout = match name {
            "sched_switch" => Layout::Switch(SwitchLayout {
                prev: named("prev_pid", "prev_comm")?,
                prev_priority: priority("prev_prio"),
                state: number("prev_state")?,
                next: named("next_pid", "next_comm")?,
                next_priority: priority("next_prio"),
                states: description
                    .split_once("print fmt:")
                    .and_then(|(_, format)| StateTable::from_print_format(format))
                    .unwrap_or_else(StateTable::for_any_kernel),
            }),
            "sched_waking" => wake(WakeKind::Waking)?,
            "sched_wakeup" => wake(WakeKind::Wakeup)?,
            "sched_wakeup_new" => wake(WakeKind::New)?,
            _ => Layout::Rare(match name {
                "sched_process_fork" => RareLayout::Fork(named("child_pid", "child_comm")?),
                "task_newtask" => RareLayout::NewTask(named("pid", "comm")?, number("clone_flags")?),
                "sched_process_exit" => RareLayout::Exit(named("pid", "comm")?),
                "sched_process_exec" => RareLayout::Exec { tid: number("pid")?, old_tid: number("old_pid")? },
                "task_rename" => {
                    RareLayout::Rename(named("pid", "newcomm").or_else(|| named("common_pid", "newcomm"))?)
                }
                "suspend_resume" => RareLayout::Suspend { begins: field("start")?.low(endian)? },
                "print" => RareLayout::Print(field("buf")?),
                _ => return None,
            }),
        };
        let flags = field("common_flags").and_then(|flags| flags.low(endian));
        Some(Tracepoint { layout, flags, running: number("common_pid")? })
    }
}

/// The tracepoints that matter to a scheduler timeline, by id.
#[derive(Clone, Debug, Default)]
pub struct Tracepoints {
    by_id: Vec<Option<Box<Tracepoint>>>,
    pub endian: Endian,
}

impl Tracepoints {
    pub fn new(endian: Endian) -> Tracepoints {
        Tracepoints { by_id: Vec::new(), endian }
    }

    pub fn learn(&mut self, description: &[u8]) {
        let description = String::from_utf8_lossy(description);
        let value = |key: &str| description.lines().find_map(|line| line.strip_prefix(key)).map(str::trim);
        let (Some(name), Some(Ok(id))) = (value("name:"), value("ID:").map(str::parse::<u16>)) else {
            return;
        };
        if let Some(tracepoint) = Tracepoint::parse(name, &description, self.endian) {
            self.by_id.resize(self.by_id.len().max(usize::from(id) + 1), None);
            self.by_id[usize::from(id)] = Some(Box::new(tracepoint));
        }
    }

    #[inline(always)]
    fn get(&self, id: u64) -> Option<&Tracepoint> {
        self.by_id.get(id as usize)?.as_deref()
    }

    pub fn knows(&self, id: u64) -> bool {
        self.get(id).is_some()
    }

    pub fn is_switch(&self, id: u64) -> bool {
        self.get(id).is_some_and(|tracepoint| matches!(tracepoint.layout, Layout::Switch(_)))
    }

    pub fn has_switch(&self) -> bool {
        (0..self.by_id.len() as u64).any(|id| self.is_switch(id))
    }

    pub fn is_marker(&self, id: u64) -> bool {
        self.get(id).is_some_and(|tracepoint| matches!(tracepoint.layout, Layout::Rare(RareLayout::Print(_))))
    }

    /// The task that wrote an event, if that is one of interest.
    pub fn running_tid(&self, payload: &[u8]) -> Option<i32> {
        let tracepoint = self.get(self.endian.u16_at(payload, 0)?.into())?;
        Payload { bytes: payload, endian: self.endian }.id(tracepoint.running)
    }

    /// Calls `take` unless the event is of no interest. `None` if the payload is too short for its own format.
    #[inline(always)]
    pub fn decode(&self, payload: &[u8], wanted: Kinds, take: impl FnOnce(i32, KernelEvent)) -> Option<()> {
        let Some(tracepoint) = self.get(self.endian.u16_at(payload, 0)?.into()) else { return Some(()) };
        let payload = Payload { bytes: payload, endian: self.endian };
        let running = payload.id(tracepoint.running)?;
        // A call for each of the common kinds lets it be built where it is to go, without a copy.
        match tracepoint.layout {
            Layout::Switch(ref layout) if needs_switches(wanted) => {
                take(running, KernelEvent::Switch(payload.switch(layout)?))
            }
            Layout::Wake(WakeLayout { kind, ref woken, target }) if wanted.any_of(Kinds::WAKE_UPS) => {
                let (tid, comm) = payload.named(woken)?;
                let flags = tracepoint.flags.and_then(|flags| payload.bytes.get(flags.offset as usize));
                take(
                    running,
                    KernelEvent::Wake {
                        kind,
                        tid,
                        comm,
                        target: target.and_then(|target| wake_target(payload.number(target)?.into())),
                        context: flags.map_or(WakeContext::Unrecorded, |&flags| wake_context(flags.into())),
                    },
                );
            }
            Layout::Switch(_) | Layout::Wake(..) => {}
            Layout::Rare(ref layout) => take(running, payload.rare(layout)?),
        }
        Some(())
    }
}

#[derive(Clone, Copy)]
struct Payload<'a> {
    bytes: &'a [u8],
    endian: Endian,
}

impl<'a> Payload<'a> {
    #[inline(always)]
    fn number(self, field: Low<u32>) -> Option<u32> {
        self.endian.u32_at(self.bytes, field.offset as usize)
    }

    #[inline(always)]
    fn id(self, field: Low<u32>) -> Option<i32> {
        self.number(field).map(|id| id as i32)
    }

    #[inline(always)]
    fn string(self, field: Field) -> Option<&'a [u8]> {
        if field.place == Place::Inline {
            let rest = self.bytes.get(field.offset..)?;
            return if field.size == 0 { Some(rest) } else { rest.get(..field.size) };
        }
        let location = self.number(field.low(self.endian)?)? as usize;
        let base = if field.place == Place::FromField { field.offset + field.size } else { 0 };
        self.bytes.get(base + (location & 0xFFFF)..)?.get(..location >> 16 & 0xFFFF)
    }

    #[inline(always)]
    fn named(self, named: &Named) -> Option<(i32, Comm)> {
        let comm = match named.comm {
            CommField::Whole(offset) => {
                Comm::new(&array::<16>(self.bytes, offset as usize).unwrap_or_default())
            }
            CommField::Other(field) => {
                field.and_then(|field| self.string(field)).map(Comm::new).unwrap_or_default()
            }
        };
        Some((self.id(named.tid)?, comm))
    }

    #[inline(always)]
    fn priority(self, field: Option<Low<i16>>) -> Option<i16> {
        Some(self.endian.u16_at(self.bytes, field?.offset as usize)? as i16)
    }

    #[inline(always)]
    fn switch(self, layout: &SwitchLayout) -> Option<Switch> {
        let ((prev, prev_comm), (next, next_comm)) = (self.named(&layout.prev)?, self.named(&layout.next)?);
        Some(Switch {
            prev,
            prev_comm,
            prev_priority: self.priority(layout.prev_priority),
            state: layout.states.decode(self.number(layout.state)?.into()),
            next,
            next_comm,
            next_priority: self.priority(layout.next_priority),
            sides: Sides::Both,
        })
    }

    #[inline(never)]
    fn rare(self, layout: &RareLayout) -> Option<KernelEvent> {
        Some(match *layout {
            RareLayout::Fork(child) => {
                let (tid, comm) = self.named(&child)?;
                KernelEvent::Fork { child: Task::with_tid(tid), comm, is_thread: None }
            }
            RareLayout::NewTask(child, flags) => {
                let (tid, comm) = self.named(&child)?;
                KernelEvent::new_task(tid, comm, self.number(flags)?.into())
            }
            RareLayout::Exit(task) => self.named(&task).map(|(tid, comm)| KernelEvent::Exit { tid, comm })?,
            RareLayout::Exec { tid, old_tid } => {
                KernelEvent::Exec { tid: self.id(tid)?, old_tid: self.id(old_tid)? }
            }
            RareLayout::Rename(task) => {
                self.named(&task).map(|(tid, comm)| KernelEvent::Rename { tid, comm })?
            }
            RareLayout::Suspend { begins } => KernelEvent::Suspend(SuspendStep {
                begins: *self.bytes.get(begins.offset as usize)? != 0,
                is_named: false,
            }),
            RareLayout::Print(text) => KernelEvent::marker(self.string(Field { size: 0, ..text })?),
        })
    }
}
