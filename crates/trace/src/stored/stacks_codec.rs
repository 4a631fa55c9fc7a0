//! The stacks of a cut, as a packed protobuf. docs/marks.md specifies it.

use std::io::Read;

use super::attachment::Attachment;
use crate::base::bytes::{put_varint, take_varint, text};
use crate::base::limits;
use crate::base::wire::{self, Field, Message, fields};
use crate::event::{Tid, Time};
use crate::stacks::{
    Anchor, Frame, FrameId, Module, ModuleId, ModuleKind, Occurrence, PdbId, PeStamp, Role, StackId, Stacks,
    Symbol, Symbols, Unit,
};

const MODULE: u32 = 1;
const FRAME: u32 = 2;
const CALLS: u32 = 3;
const SERIES: u32 = 4;
const EVENT: u32 = 5;
const UNIT: u32 = 6;
const MISSING_BINARY: u32 = 7;
const NOTE: u32 = 8;

fn varints(numbers: impl IntoIterator<Item = u64>) -> Vec<u8> {
    let mut bytes = Vec::new();
    numbers.into_iter().for_each(|number| put_varint(&mut bytes, number));
    bytes
}

pub const STACKS: Attachment<Stacks> = Attachment { kind: "stacks", version: 1, decode };

pub fn encode_block(stacks: &Stacks) -> std::io::Result<Vec<u8>> {
    Ok(STACKS.block(&encode(stacks)?))
}

fn encode(stacks: &Stacks) -> std::io::Result<Vec<u8>> {
    let table = &stacks.table;
    let mut out = Message::default();
    table.modules().iter().for_each(|module| out.push(MODULE, &encode_module(module).0));
    table.frames().iter().for_each(|frame| out.push(FRAME, &encode_frame(frame).0));
    let calls = (1..table.stack_count() as u32)
        .filter_map(|id| table.split(StackId(id)).map(|(frame, caller)| [frame.0, id - caller.0]));
    out.push(CALLS, &varints(calls.flatten().map(u64::from)));
    for role in Role::ALL {
        let mut all: Vec<_> = stacks.all(role).collect();
        all.sort_by_key(|&(tid, _)| tid);
        for (tid, series) in all {
            let steps = series
                .iter()
                .scan(Time::MIN, |last, next| Some(next.time - std::mem::replace(last, next.time)));
            let message =
                Message::default().number(1, role as u64).number(2, tid.0.into()).bytes(3, varints(steps));
            let message = message.bytes(
                4,
                varints(
                    series.iter().map(|next| u64::from(next.stack.0) << 1 | u64::from(next.in_interrupt)),
                ),
            );
            out.push(SERIES, &message.bytes(5, varints(series.iter().map(|next| next.weight))).0);
        }
    }
    out = out.bytes(EVENT, &stacks.sampling.event).number(UNIT, stacks.sampling.unit as u64);
    out = stacks.missing_binaries.iter().fold(out, |out, module| out.number(MISSING_BINARY, module.0.into()));
    stacks.notes.iter().for_each(|note| out.push(NOTE, note.as_bytes()));
    zstd::encode_all(&out.0[..], 0)
}

fn encode_module(module: &Module) -> Message {
    let mut out =
        Message::default().bytes(1, &module.path).number(2, module.kind as u64).bytes(3, &module.build_id);
    out = out.optional(4, module.inode).optional(5, module.pid.map(u64::from));
    out = out.optional(14, module.mapped_at);
    if let Some([started, recorded_until]) = module.lifetime {
        out = out.number(15, started).number(16, recorded_until);
    }
    if let Some(pdb) = &module.pdb {
        out = out.bytes(6, &pdb.path).bytes(7, pdb.guid).number(8, pdb.age.into());
    }
    if let Some(stamp) = module.stamp {
        out = out.number(9, stamp.time.into()).number(10, stamp.size.into());
    }
    module.anchor.iter().fold(out, |out, anchor| {
        out.bytes(11, &anchor.symbol).number(12, anchor.address).number(13, anchor.end)
    })
}

fn encode_frame(frame: &Frame) -> Message {
    let mut out = Message::default()
        .optional(1, frame.module.map(|module| module.0.into()))
        .optional(2, frame.offset)
        .number(3, frame.is_return.into());
    for symbol in frame.given.iter().flat_map(|symbols| symbols.iter()) {
        let place = Message::default().bytes(1, &*symbol.function).optional(3, symbol.line.map(u64::from));
        out.push(4, &symbol.file.iter().fold(place, |place, file| place.bytes(2, &**file)).0);
    }
    out
}

/// `None` if it is damaged, or past a limit.
pub fn decode(packed: &[u8]) -> Option<Stacks> {
    let mut plain = Vec::new();
    let limit = limits::unpacked_bytes(packed.len() as u64);
    zstd::Decoder::with_buffer(packed)
        .ok()?
        .take(limit)
        .read_to_end(&mut plain)
        .ok()
        .filter(|&read| (read as u64) < limit)?;
    let mut stacks = Stacks::default();
    let mut walk = fields(&plain);
    // Entries that were told apart only by what this release does not read become one.
    let mut modules = Vec::new();
    let mut frames = Vec::<FrameId>::new();
    let mut calls = vec![(StackId::EMPTY, 0)];
    for field in &mut walk {
        match field.number {
            MODULE if modules.len() < limits::FRAMES => {
                modules.push(stacks.table.add_module(decode_module(field.bytes)?))
            }
            FRAME if frames.len() < limits::FRAMES => {
                frames.push(stacks.table.add_frame(decode_frame(field.bytes, &modules)?))
            }
            MODULE | FRAME => return None,
            CALLS => {
                let mut rest = field.bytes;
                while let Some(frame) = take_varint(&mut rest) {
                    let (caller, depth) =
                        *calls.get(calls.len().checked_sub(take_varint(&mut rest)? as usize)?)?;
                    let frame = frames
                        .get(frame as usize)
                        .filter(|_| depth < limits::STACK_DEPTH && calls.len() <= limits::CALLS)?;
                    calls.push((stacks.table.add_call(caller, *frame), depth + 1));
                }
            }
            SERIES => {
                let [_, role, tid, steps, ids, weights] = wire::small(field.bytes)?;
                let Some(&role) = Role::ALL.get(role?.value as usize) else { continue };
                let mut time = Time::MIN;
                for ((step, id), weight) in
                    wire::packed(steps?.bytes).zip(wire::packed(ids?.bytes)).zip(wire::packed(weights?.bytes))
                {
                    time = time + step;
                    let (stack, _) = *calls.get((id >> 1) as usize)?;
                    stacks.add(
                        role,
                        Tid(tid?.value as u32),
                        Occurrence { time, stack, weight, in_interrupt: id & 1 == 1 },
                    );
                }
            }
            EVENT => stacks.sampling.event = text(field.bytes),
            UNIT => stacks.sampling.unit = *Unit::ALL.get(field.value as usize)?,
            MISSING_BINARY => _ = stacks.missing_binaries.insert(*modules.get(field.value as usize)?),
            NOTE => stacks.notes.push(text(field.bytes)),
            _ => {}
        }
    }
    stacks.seal();
    walk.finished().map(|()| stacks)
}

fn decode_module(bytes: &[u8]) -> Option<Module> {
    let all: [Option<Field>; 17] = wire::small(bytes)?;
    let number = |at: usize| Some(all[at]?.value);
    let string = |at: usize| Some(text(all[at]?.bytes));
    let pdb =
        || Some(PdbId { path: string(6)?, guid: all[7]?.bytes.try_into().ok()?, age: number(8)? as u32 });
    let anchor = || Some(Anchor { symbol: string(11)?, address: number(12)?, end: number(13)? });
    Some(Module {
        path: string(1)?,
        kind: *ModuleKind::ALL.get(number(2)? as usize)?,
        build_id: all[3]?.bytes.to_vec(),
        inode: number(4),
        pid: number(5).map(|pid| pid as u32),
        mapped_at: number(14),
        lifetime: number(15).zip(number(16)).map(Into::into),
        pdb: pdb(),
        stamp: number(9).zip(number(10)).map(|(time, size)| PeStamp { time: time as u32, size: size as u32 }),
        anchor: anchor(),
    })
}

fn decode_frame(bytes: &[u8], modules: &[ModuleId]) -> Option<Frame> {
    let symbol = |field: Field| {
        let [_, function, file, line] = wire::small(field.bytes)?;
        Some(Symbol {
            function: text(function?.bytes).into(),
            file: file.map(|file| text(file.bytes).into()),
            line: line.map(|line| line.value as u32),
        })
    };
    let symbols: Symbols = fields(bytes)
        .filter(|field| field.number == 4)
        .take(limits::STACK_DEPTH)
        .map(symbol)
        .collect::<Option<_>>()?;
    let module = match wire::number(bytes, 1) {
        Some(place) => Some(*modules.get(place as usize)?),
        None => None,
    };
    Some(Frame {
        module,
        offset: wire::number(bytes, 2),
        is_return: wire::number(bytes, 3)? != 0,
        given: Some(symbols).filter(|symbols| !symbols.is_empty()),
    })
}
