//! Encodes the stacks of a cut as a protobuf, compressed with zstd. docs/marks.md specifies the fields, under "Stacks".
//!
//! A *cut* is a time range of a trace, exported as a trace of its own. An *occurrence* is a stack at a time, and its
//! *role* says why it was taken, such as for a CPU sample or a wake-up. A *series* is one thread's occurrences of one
//! role.

use super::attachment::{self, Attachment};
use crate::base::bytes::{put_varint, take_varint, text};
use crate::base::limits;
use crate::base::wire::{self, Field, Message, fields};
use crate::event::{Tid, Time};
use crate::stacks::{
    Anchor, Frame, FrameId, Module, ModuleId, ModuleKind, Occurrence, PdbId, PeStamp, Series, StackId,
    StackRole, StackTable, Stacks, Symbol, Symbols, Unit,
};

// The field numbers of the outermost message.
const MODULE: u32 = 1;
const FRAME: u32 = 2;
const CALLS: u32 = 3;
const SERIES: u32 = 4;
const EVENT: u32 = 5;
const UNIT: u32 = 6;
const MISSING_BINARY: u32 = 7;
const NOTE: u32 = 8;

mod module_field {
    pub const PATH: u32 = 1;
    pub const KIND: u32 = 2;
    pub const BUILD_ID: u32 = 3;
    pub const INODE: u32 = 4;
    pub const PID: u32 = 5;
    pub const PDB_PATH: u32 = 6;
    pub const PDB_GUID: u32 = 7;
    pub const PDB_AGE: u32 = 8;
    pub const PE_TIME: u32 = 9;
    pub const PE_SIZE: u32 = 10;
    pub const ANCHOR_SYMBOL: u32 = 11;
    pub const ANCHOR_ADDRESS: u32 = 12;
    pub const ANCHOR_END: u32 = 13;
    pub const MAPPED_AT: u32 = 14;
    pub const LIFETIME_START: u32 = 15;
    pub const LIFETIME_END: u32 = 16;
}

mod frame_field {
    pub const MODULE: u32 = 1;
    pub const OFFSET: u32 = 2;
    pub const IS_RETURN: u32 = 3;
    pub const SYMBOL: u32 = 4;
}

mod symbol_field {
    pub const FUNCTION: u32 = 1;
    pub const FILE: u32 = 2;
    pub const LINE: u32 = 3;
}

mod series_field {
    pub const ROLE: u32 = 1;
    pub const TID: u32 = 2;
    pub const TIME_DELTAS: u32 = 3;
    /// Each stack's id, shifted left over a bit that says whether the sample was in an interrupt.
    pub const STACKS: u32 = 4;
    pub const WEIGHTS: u32 = 5;
}

/// The content of a packed field.
fn varints(numbers: impl IntoIterator<Item = u64>) -> Vec<u8> {
    let mut bytes = Vec::new();
    for number in numbers {
        put_varint(&mut bytes, number);
    }
    bytes
}

pub const STACKS: Attachment<Stacks> = Attachment { kind: "stacks", version: 1, decode };

pub fn encode_block(stacks: &Stacks) -> std::io::Result<Vec<u8>> {
    Ok(STACKS.block(&encode(stacks)?))
}

fn encode(stacks: &Stacks) -> std::io::Result<Vec<u8>> {
    let table = &stacks.table;
    let mut out = Message::default();
    for module in table.modules() {
        out.push(MODULE, &encode_module(module).0);
    }
    for frame in table.frames() {
        out.push(FRAME, &encode_frame(frame).0);
    }
    // Each stack is two numbers: its innermost frame, and its own id minus that of its caller's stack. Id 0 is the
    // empty stack, which is not stored.
    let calls = (1..table.stack_count() as u32)
        .filter_map(|id| table.split(StackId(id)).map(|(frame, caller)| [frame.0, id - caller.0]));
    out.push(CALLS, &varints(calls.flatten().map(u64::from)));
    for role in StackRole::ALL {
        let mut by_tid: Vec<_> = stacks.all(role).collect();
        by_tid.sort_by_key(|&(tid, _)| tid);
        for (tid, series) in by_tid {
            out.push(SERIES, &encode_series(role, tid, series).0);
        }
    }
    out = out.bytes(EVENT, &stacks.sampling.event).number(UNIT, stacks.sampling.unit as u64);
    for module in &stacks.missing_binaries {
        out = out.number(MISSING_BINARY, module.0.into());
    }
    for note in &stacks.notes {
        out.push(NOTE, note.as_bytes());
    }
    attachment::compress(&out.0)
}

fn encode_series(role: StackRole, tid: Tid, series: &Series) -> Message {
    let mut previous = Time::MIN;
    let time_deltas = series.iter().map(|occurrence| {
        let delta = occurrence.time - previous;
        previous = occurrence.time;
        delta
    });
    let stack_ids = series
        .iter()
        .map(|occurrence| u64::from(occurrence.stack.0) << 1 | u64::from(occurrence.in_interrupt));
    let weights = series.iter().map(|occurrence| occurrence.weight);
    Message::default()
        .number(series_field::ROLE, role as u64)
        .number(series_field::TID, tid.0.into())
        .bytes(series_field::TIME_DELTAS, varints(time_deltas))
        .bytes(series_field::STACKS, varints(stack_ids))
        .bytes(series_field::WEIGHTS, varints(weights))
}

fn encode_module(module: &Module) -> Message {
    use module_field::*;
    let mut out = Message::default()
        .bytes(PATH, &module.path)
        .number(KIND, module.kind as u64)
        .bytes(BUILD_ID, &module.build_id)
        .optional(INODE, module.inode)
        .optional(PID, module.pid.map(u64::from))
        .optional(MAPPED_AT, module.mapped_at);
    if let Some([started, recorded_until]) = module.lifetime {
        out = out.number(LIFETIME_START, started).number(LIFETIME_END, recorded_until);
    }
    if let Some(pdb) = &module.pdb {
        out = out.bytes(PDB_PATH, &pdb.path).bytes(PDB_GUID, pdb.guid).number(PDB_AGE, pdb.age.into());
    }
    if let Some(stamp) = module.stamp {
        out = out.number(PE_TIME, stamp.time.into()).number(PE_SIZE, stamp.size.into());
    }
    if let Some(anchor) = &module.anchor {
        out = out
            .bytes(ANCHOR_SYMBOL, &anchor.symbol)
            .number(ANCHOR_ADDRESS, anchor.address)
            .number(ANCHOR_END, anchor.end);
    }
    out
}

fn encode_frame(frame: &Frame) -> Message {
    let mut out = Message::default()
        .optional(frame_field::MODULE, frame.module.map(|module| module.0.into()))
        .optional(frame_field::OFFSET, frame.offset)
        .number(frame_field::IS_RETURN, frame.is_return.into());
    for symbol in frame.given.as_deref().unwrap_or_default() {
        let message = Message::default()
            .bytes(symbol_field::FUNCTION, &*symbol.function)
            .optional(symbol_field::LINE, symbol.line.map(u64::from))
            .optional_bytes(symbol_field::FILE, symbol.file.as_deref());
        out.push(frame_field::SYMBOL, &message.0);
    }
    out
}

/// Decodes a block's payload. Returns `None` if the payload is damaged, or past a limit.
pub fn decode(packed: &[u8]) -> Option<Stacks> {
    let plain = attachment::decompress(packed)?;
    let mut stacks = Stacks::default();
    let mut walk = fields(&plain);
    // These lists map stored indices to ids in the new table. The two can differ, since entries become one if they
    // differ only in fields that this release does not read.
    let mut modules = Vec::new();
    let mut frames = Vec::new();
    let mut calls = vec![DecodedStack { id: StackId::EMPTY, depth: 0 }];
    for field in &mut walk {
        match field.number {
            MODULE if modules.len() < limits::FRAMES => {
                modules.push(stacks.table.add_module(decode_module(field.bytes)?))
            }
            FRAME if frames.len() < limits::FRAMES => {
                frames.push(stacks.table.add_frame(decode_frame(field.bytes, &modules)?))
            }
            MODULE | FRAME => return None,
            CALLS => decode_calls(field.bytes, &frames, &mut calls, &mut stacks.table)?,
            SERIES => decode_series(field.bytes, &calls, &mut stacks)?,
            EVENT => stacks.sampling.event = text(field.bytes),
            UNIT => stacks.sampling.unit = *Unit::ALL.get(field.value as usize)?,
            MISSING_BINARY => _ = stacks.missing_binaries.insert(*modules.get(field.value as usize)?),
            NOTE => stacks.notes.push(text(field.bytes)),
            _ => {}
        }
    }
    walk.finished()?;
    stacks.seal();
    Some(stacks)
}

#[derive(Clone, Copy)]
struct DecodedStack {
    id: StackId,
    /// The number of frames, for checking against the limit.
    depth: usize,
}

/// Adds each stored stack to `table` and to `calls`.
fn decode_calls(
    mut bytes: &[u8],
    frames: &[FrameId],
    calls: &mut Vec<DecodedStack>,
    table: &mut StackTable,
) -> Option<()> {
    while let Some(frame_index) = take_varint(&mut bytes) {
        let stacks_back = take_varint(&mut bytes)? as usize;
        let caller = *calls.get(calls.len().checked_sub(stacks_back)?)?;
        let frame = *frames.get(frame_index as usize)?;
        if caller.depth >= limits::STACK_DEPTH || calls.len() > limits::CALLS {
            return None;
        }
        calls.push(DecodedStack { id: table.add_call(caller.id, frame), depth: caller.depth + 1 });
    }
    Some(())
}

/// Adds the occurrences of one stored series to `stacks`.
fn decode_series(bytes: &[u8], calls: &[DecodedStack], stacks: &mut Stacks) -> Option<()> {
    // The fields are in the order of `series_field`.
    let [_, role, tid, time_deltas, stack_ids, weights] = wire::by_number(bytes)?;
    // A role that a later release added is skipped.
    let Some(&role) = StackRole::ALL.get(role?.value as usize) else { return Some(()) };
    let time_deltas = wire::packed(time_deltas?.bytes);
    let stack_ids = wire::packed(stack_ids?.bytes);
    let weights = wire::packed(weights?.bytes);
    let mut time = Time::MIN;
    for ((delta, stack_id), weight) in time_deltas.zip(stack_ids).zip(weights) {
        time = time + delta;
        let stack = calls.get((stack_id >> 1) as usize)?.id;
        let occurrence = Occurrence { time, stack, weight, in_interrupt: stack_id & 1 == 1 };
        stacks.add(role, Tid(tid?.value as u32), occurrence);
    }
    Some(())
}

fn decode_module(bytes: &[u8]) -> Option<Module> {
    use module_field::*;
    let slots: [Option<Field>; LIFETIME_END as usize + 1] = wire::by_number(bytes)?;
    let field = |field_number: u32| slots[field_number as usize];
    let number = |field_number: u32| Some(field(field_number)?.value);
    let string = |field_number: u32| Some(text(field(field_number)?.bytes));
    let pdb = || {
        let guid = field(PDB_GUID)?.bytes.try_into().ok()?;
        Some(PdbId { path: string(PDB_PATH)?, guid, age: number(PDB_AGE)? as u32 })
    };
    let stamp = || Some(PeStamp { time: number(PE_TIME)? as u32, size: number(PE_SIZE)? as u32 });
    let lifetime = || Some([number(LIFETIME_START)?, number(LIFETIME_END)?]);
    let anchor = || {
        Some(Anchor {
            symbol: string(ANCHOR_SYMBOL)?,
            address: number(ANCHOR_ADDRESS)?,
            end: number(ANCHOR_END)?,
        })
    };
    Some(Module {
        path: string(PATH)?,
        kind: *ModuleKind::ALL.get(number(KIND)? as usize)?,
        build_id: field(BUILD_ID)?.bytes.to_vec(),
        inode: number(INODE),
        pid: number(PID).map(|pid| pid as u32),
        mapped_at: number(MAPPED_AT),
        lifetime: lifetime(),
        pdb: pdb(),
        stamp: stamp(),
        anchor: anchor(),
    })
}

fn decode_frame(bytes: &[u8], modules: &[ModuleId]) -> Option<Frame> {
    let symbol = |field: Field| {
        // The fields are in the order of `symbol_field`.
        let [_, function, file, line] = wire::by_number(field.bytes)?;
        Some(Symbol {
            function: text(function?.bytes).into(),
            file: file.map(|file| text(file.bytes).into()),
            line: line.map(|line| line.value as u32),
        })
    };
    let symbols: Symbols = fields(bytes)
        .filter(|field| field.number == frame_field::SYMBOL)
        .take(limits::STACK_DEPTH)
        .map(symbol)
        .collect::<Option<_>>()?;
    let module = match wire::number(bytes, frame_field::MODULE) {
        Some(index) => Some(*modules.get(index as usize)?),
        None => None,
    };
    Some(Frame {
        module,
        offset: wire::number(bytes, frame_field::OFFSET),
        is_return: wire::number(bytes, frame_field::IS_RETURN)? != 0,
        given: if symbols.is_empty() { None } else { Some(symbols) },
    })
}
