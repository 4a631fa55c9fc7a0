//! A profile in pprof's format: `profile.proto`, gzipped.

use std::io::{self, Write};

use flate2::write::GzEncoder;
use runlane_analysis::code::{Code, FunctionId, Weighed};
use runlane_symbols::files::hex;
use runlane_trace::base::bytes::put_varint;
use runlane_trace::base::wire::Message;
use runlane_trace::stacks::{FrameId, ModuleId, StackId};
use rustc_hash::{FxHashMap, FxHashSet};

use crate::report::code::{NO_STACK, steps_in};
use crate::report::text::escaped;

const SAMPLE_TYPE: u32 = 1;
const SAMPLE: u32 = 2;
const MAPPING: u32 = 3;
const LOCATION: u32 = 4;
const FUNCTION: u32 = 5;
const STRING: u32 = 6;
const DURATION: u32 = 10;

struct Writer<'a> {
    code: &'a Code,
    out: Message,
    strings: FxHashMap<String, u64>,
    functions: FxHashMap<(FunctionId, u64), u64>,
    frames: FxHashSet<FrameId>,
    /// For each module that has not been written yet, an end that all its addresses lie before.
    unwritten: FxHashMap<ModuleId, u64>,
}

/// `kind` and `unit` say what the weights are, and `nanos` is the length of the range.
pub fn write(
    code: &Code,
    profile: &[Weighed],
    [kind, unit]: [&str; 2],
    nanos: u64,
    out: &mut dyn Write,
) -> io::Result<()> {
    let mut writer = Writer {
        code,
        out: Message::default().number(DURATION, nanos),
        strings: FxHashMap::default(),
        functions: FxHashMap::default(),
        frames: FxHashSet::default(),
        unwritten: ends_of_modules(code),
    };
    writer.string("");
    for [kind, unit] in [["samples", "count"], [kind, unit]] {
        let sample_type = Message::default().number(1, writer.string(kind)).number(2, writer.string(unit));
        writer.out.push(SAMPLE_TYPE, &sample_type.0);
    }
    for Weighed { stack, weight, .. } in profile {
        let mut locations = Vec::new();
        code.stacks
            .table
            .frames_of(*stack)
            .for_each(|frame| put_varint(&mut locations, writer.location(frame)));
        if *stack == StackId::EMPTY {
            put_varint(&mut locations, writer.nowhere());
        }
        let sample = Message::default()
            .bytes(1, locations)
            .number(2, weight.count)
            .number(2, weight.total.min(i64::MAX as u64));
        writer.out.push(SAMPLE, &sample.0);
    }
    let mut packed = GzEncoder::new(out, flate2::Compression::default());
    packed.write_all(&writer.out.0)?;
    packed.finish().map(drop)
}

/// An address is an offset in its module, so each is said to be mapped from 0.
fn ends_of_modules(code: &Code) -> FxHashMap<ModuleId, u64> {
    let mut ends = FxHashMap::default();
    for frame in code.stacks.table.frames() {
        let Some(module) = frame.module else { continue };
        let end: &mut u64 = ends.entry(module).or_default();
        *end = frame.offset.unwrap_or(0).saturating_add(1).max(*end);
    }
    ends
}

impl Writer<'_> {
    fn string(&mut self, text: &str) -> u64 {
        let next = self.strings.len() as u64;
        *self.strings.entry(escaped(text)).or_insert_with_key(|text| {
            self.out.push(STRING, text.as_bytes());
            next
        })
    }

    fn location(&mut self, id: FrameId) -> u64 {
        let code = self.code;
        let number = u64::from(id.0) + 1;
        if !self.frames.insert(id) {
            return number;
        }
        let frame = code.stacks.table.frame(id);
        let mut location = Message::default()
            .number(1, number)
            .optional(2, frame.module.map(|module| self.mapping(module)))
            .optional(3, frame.offset);
        for step in steps_in(code, id) {
            let file = self.string(step.symbol.and_then(|symbol| symbol.file.as_deref()).unwrap_or_default());
            let line = Message::default()
                .number(1, self.function(step.function, &code.functions[step.function].name, file));
            location.push(4, &line.optional(2, step.symbol.and_then(|symbol| symbol.line).map(u64::from)).0);
        }
        self.out.push(LOCATION, &location.0);
        number
    }

    /// A sample needs a location, or its weight would be in no function.
    fn nowhere(&mut self) -> u64 {
        let number = self.code.stacks.table.frames().len() as u64 + 1;
        let line = Message::default().number(1, self.function(FunctionId(u32::MAX), NO_STACK, 0));
        self.out.push(LOCATION, &Message::default().number(1, number).bytes(4, line).0);
        number
    }

    fn function(&mut self, id: FunctionId, name: &str, file: u64) -> u64 {
        let name = self.string(name);
        let next = self.functions.len() as u64 + 1;
        *self.functions.entry((id, file)).or_insert_with(|| {
            self.out.push(FUNCTION, &Message::default().number(1, next).number(2, name).number(4, file).0);
            next
        })
    }

    fn mapping(&mut self, id: ModuleId) -> u64 {
        let module = self.code.stacks.table.module(id);
        let number = u64::from(id.0) + 1;
        if let Some(end) = self.unwritten.remove(&id) {
            let mapping = Message::default()
                .number(1, number)
                .number(3, end)
                .number(5, self.string(&module.path))
                .number(6, self.string(&hex(&module.build_id)));
            // It says that it has functions, files and lines, so that no reader looks for others.
            self.out.push(MAPPING, &mapping.number(7, 1).number(8, 1).number(9, 1).number(10, 1).0);
        }
        number
    }
}
