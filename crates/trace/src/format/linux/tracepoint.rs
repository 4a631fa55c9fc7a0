//! Binary tracepoint payloads, decoded by the format descriptions that the file itself carries.

use std::marker::PhantomData;

use rustc_hash::FxHashMap;

use super::described::Described;
use super::events::{self, Decoding, Definition, FieldSpec, Fields, Value, Values};
use super::record::{Comm, KernelEvent, Switch, WakeKind, wake_context, wake_target};
use super::state::StateTable;
use crate::base::bytes::{Endian, array};
use crate::event::{Kinds, Sides, WakeContext};
use crate::format::payloads::Payloads;

#[derive(Clone, Copy, Debug)]
pub struct Field {
    pub offset: usize,
    pub size: usize,
    place: Place,
    /// It holds an address, and not what lies there.
    is_pointer: bool,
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
        let (declaration, _) = line.trim_start().strip_prefix("field")?.split_once(';')?;
        let declared = declaration.rsplit([' ', ':']).next()?.split('[').next()?;
        // An array's length can be an expression with spaces in it.
        (declared == name || declaration.contains(&format!(" {name}["))).then(|| field_on(line))?
    })
}

pub fn field_on(line: &str) -> Option<Field> {
    let (declaration, rest) = line.split_once(';')?;
    let number =
        |key: &str| rest.split_once(key)?.1.split(';').next()?.trim().parse::<u16>().ok().map(usize::from);
    let place = if declaration.contains("__data_loc") {
        Place::FromStart
    } else if declaration.contains("__rel_loc") {
        Place::FromField
    } else {
        Place::Inline
    };
    Some(Field {
        offset: number("offset:")?,
        size: number("size:")?,
        place,
        is_pointer: declaration.contains('*'),
    })
}

/// Where the low bytes of a number are, so that reading it does not depend on how wide its field is.
#[derive(Clone, Copy, Debug)]
struct Low<Number> {
    offset: u32,
    number: PhantomData<Number>,
}

impl Field {
    /// Of an array or a string.
    pub fn bytes_in(self, payload: &[u8], endian: Endian) -> Option<&[u8]> {
        RawEvent { bytes: payload, endian }.string(self)
    }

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

#[derive(Clone)]
enum Layout {
    Switch(SwitchLayout),
    Wake(WakeLayout),
    /// With the place of each of its fields that this kernel has, and its name.
    Fields(&'static Fields, Vec<Option<Field>>, Box<str>),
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

/// A tid with the name beside it.
#[derive(Clone, Copy, Debug)]
struct Named {
    tid: Low<u32>,
    comm: CommField,
}

#[derive(Clone)]
struct Tracepoint {
    kinds: Kinds,
    layout: Layout,
    flags: Option<Low<u8>>,
    running: Low<u32>,
}

impl Tracepoint {
    fn parse(
        definition: &'static Definition,
        name: &str,
        description: &str,
        endian: Endian,
    ) -> Option<Tracepoint> {
        let field = |name: &str| field(description, name);
        let number = |name: &str| field(name)?.low::<u32>(endian);
        let priority = |name: &str| field(name)?.low::<i16>(endian);
        let named = |tid: &str, comm: &str| {
            let comm = match field(comm) {
                Some(Field { offset, size: 16.., place: Place::Inline, .. }) => {
                    CommField::Whole(offset as u32)
                }
                other => CommField::Other(other),
            };
            Some(Named { tid: number(tid)?, comm })
        };
        let layout = match &definition.decoding {
            Decoding::Switch => Layout::Switch(SwitchLayout {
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
            &Decoding::Wake(kind) => {
                Layout::Wake(WakeLayout { kind, woken: named("pid", "comm")?, target: number("target_cpu") })
            }
            Decoding::Fields(fields) => {
                let places: Vec<Option<Field>> = fields.specs.iter().map(|spec| field(spec.name)).collect();
                if fields.specs.iter().zip(&places).any(|(spec, place)| place.is_none() && !spec.is_optional)
                {
                    return None;
                }
                Layout::Fields(fields, places, name.into())
            }
        };
        let flags = field("common_flags").and_then(|flags| flags.low(endian));
        Some(Tracepoint { kinds: definition.kinds, layout, flags, running: number("common_pid")? })
    }
}

/// A file's tracepoints, by id.
#[derive(Default)]
pub struct Tracepoints {
    /// Those that are in the table of events.
    by_id: Vec<Option<Box<Tracepoint>>>,
    all: FxHashMap<u16, Described>,
    pub endian: Endian,
}

impl Tracepoints {
    pub fn new(endian: Endian) -> Tracepoints {
        Tracepoints { endian, ..Tracepoints::default() }
    }

    pub fn learn(&mut self, system: &[u8], description: &[u8]) {
        let description = String::from_utf8_lossy(description);
        let value = |key: &str| description.lines().find_map(|line| line.strip_prefix(key)).map(str::trim);
        let (Some(name), Some(Ok(id))) = (value("name:"), value("ID:").map(str::parse::<u16>)) else {
            return;
        };
        self.all.insert(id, Described::new(name, &description));
        let definition = events::named(name.as_bytes())
            .or_else(|| events::activity_named(name.as_bytes()))
            .filter(|event| event.system.as_bytes() == system);
        if let Some(tracepoint) =
            definition.and_then(|event| Tracepoint::parse(event, name, &description, self.endian))
        {
            self.by_id.resize(self.by_id.len().max(usize::from(id) + 1), None);
            self.by_id[usize::from(id)] = Some(Box::new(tracepoint));
        }
    }

    #[inline]
    fn get(&self, id: u64) -> Option<&Tracepoint> {
        self.by_id.get(id as usize)?.as_deref()
    }

    pub fn described(&self, id: u64) -> Option<&Described> {
        self.all.get(&u16::try_from(id).ok()?)
    }

    pub fn knows(&self, id: u64) -> bool {
        self.get(id).is_some()
    }

    /// The passes that need it. None do if it is not in the table.
    #[inline]
    pub fn kinds(&self, id: u64) -> Kinds {
        self.get(id).map_or(Kinds::NONE, |tracepoint| tracepoint.kinds)
    }

    pub fn is_switch(&self, id: u64) -> bool {
        self.get(id).is_some_and(|tracepoint| matches!(tracepoint.layout, Layout::Switch(_)))
    }

    pub fn has_switch(&self) -> bool {
        (0..self.by_id.len() as u64).any(|id| self.is_switch(id))
    }

    pub fn is_marker(&self, id: u64) -> bool {
        self.get(id).is_some_and(|tracepoint| tracepoint.kinds.any_of(Kinds::MARKS))
    }

    /// The task that wrote an event, if that is one of interest.
    pub fn running_tid(&self, payload: &[u8]) -> Option<i32> {
        let tracepoint = self.get(self.endian.u16_at(payload, 0)?.into())?;
        RawEvent { bytes: payload, endian: self.endian }.id(tracepoint.running)
    }

    /// Calls `take` unless the event is not wanted, and returns its kinds. `None` if the payload is too short for
    /// its own format.
    #[inline(always)]
    pub fn decode(
        &self,
        payload: &[u8],
        wanted: Kinds,
        payloads: &mut Payloads,
        take: impl FnOnce(i32, KernelEvent),
    ) -> Option<Kinds> {
        let Some(tracepoint) = self.get(self.endian.u16_at(payload, 0)?.into()) else {
            return Some(Kinds::NONE);
        };
        if !wanted.any_of(tracepoint.kinds) {
            return Some(tracepoint.kinds);
        }
        let payload = RawEvent { bytes: payload, endian: self.endian };
        let running = payload.id(tracepoint.running)?;
        // A call for each of the common kinds lets it be built where it is to go, without a copy.
        match tracepoint.layout {
            Layout::Switch(ref layout) => take(running, KernelEvent::Switch(payload.switch(layout)?)),
            Layout::Wake(WakeLayout { kind, ref woken, target }) => {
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
            Layout::Fields(fields, ref places, ref name) => {
                if let Some(event) =
                    (fields.build)(&payload.values(fields.specs, places)?.of_event(name.as_bytes()), payloads)
                {
                    take(running, event);
                }
            }
        }
        Some(tracepoint.kinds)
    }
}

#[derive(Clone, Copy)]
struct RawEvent<'a> {
    bytes: &'a [u8],
    endian: Endian,
}

impl<'a> RawEvent<'a> {
    #[inline]
    fn number(self, field: Low<u32>) -> Option<u32> {
        self.endian.u32_at(self.bytes, field.offset as usize)
    }

    #[inline]
    fn id(self, field: Low<u32>) -> Option<i32> {
        self.number(field).map(|id| id as i32)
    }

    #[inline]
    fn string(self, field: Field) -> Option<&'a [u8]> {
        if field.place == Place::Inline {
            let rest = self.bytes.get(field.offset..)?;
            // An array with no length runs to the end. Old kernels declare it as a single `char`.
            return if field.size <= 1 { Some(rest) } else { rest.get(..field.size) };
        }
        let location = self.number(field.low(self.endian)?)? as usize;
        let base = if field.place == Place::FromField { field.offset + field.size } else { 0 };
        self.bytes.get(base + (location & 0xFFFF)..)?.get(..location >> 16 & 0xFFFF)
    }

    #[inline]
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

    #[inline]
    fn priority(self, field: Option<Low<i16>>) -> Option<i16> {
        Some(self.endian.u16_at(self.bytes, field?.offset as usize)? as i16)
    }

    #[inline(always)]
    fn switch(self, layout: &SwitchLayout) -> Option<Switch> {
        let (prev, prev_comm) = self.named(&layout.prev)?;
        let (next, next_comm) = self.named(&layout.next)?;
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
    fn values(self, specs: &[FieldSpec], places: &[Option<Field>]) -> Option<Values<'a>> {
        let mut values = Values::default();
        for ((value, spec), place) in values.0.iter_mut().zip(specs).zip(places) {
            *value = match *place {
                None => Value::Absent,
                Some(field) if spec.is_text && field.is_pointer => Value::Absent,
                Some(field) if spec.is_text => self.string(field).map_or(Value::Absent, Value::Text),
                Some(field) => Value::Number(self.endian.sized_at(self.bytes, field.offset, field.size)?),
            };
        }
        Some(values)
    }
}
