//! Writes a profile in pprof's format: a gzipped `Profile` message of `profile.proto`.
//!
//! Strings, functions, locations and mappings are each written once, when first used, and referred to by number. Ids
//! start at 1, since 0 means none.
//!
//! A *profile* is a list of stacks with their weights. A `Code` is a trace's stacks with the function names found for
//! them. A `Message` wraps the encoded bytes of a protobuf message, which are its field `.0`.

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

/// The field numbers of `profile.proto`, by message.
mod field {
    pub const PROFILE_SAMPLE_TYPE: u32 = 1;
    pub const PROFILE_SAMPLE: u32 = 2;
    pub const PROFILE_MAPPING: u32 = 3;
    pub const PROFILE_LOCATION: u32 = 4;
    pub const PROFILE_FUNCTION: u32 = 5;
    pub const PROFILE_STRING_TABLE: u32 = 6;
    pub const PROFILE_DURATION_NANOS: u32 = 10;

    pub const VALUE_TYPE_TYPE: u32 = 1;
    pub const VALUE_TYPE_UNIT: u32 = 2;

    pub const SAMPLE_LOCATION_IDS: u32 = 1;
    pub const SAMPLE_VALUE: u32 = 2;

    pub const MAPPING_ID: u32 = 1;
    pub const MAPPING_MEMORY_LIMIT: u32 = 3;
    pub const MAPPING_FILENAME: u32 = 5;
    pub const MAPPING_BUILD_ID: u32 = 6;
    pub const MAPPING_HAS_FUNCTIONS: u32 = 7;
    pub const MAPPING_HAS_FILENAMES: u32 = 8;
    pub const MAPPING_HAS_LINE_NUMBERS: u32 = 9;
    pub const MAPPING_HAS_INLINE_FRAMES: u32 = 10;

    pub const LOCATION_ID: u32 = 1;
    pub const LOCATION_MAPPING_ID: u32 = 2;
    pub const LOCATION_ADDRESS: u32 = 3;
    pub const LOCATION_LINE: u32 = 4;

    pub const LINE_FUNCTION_ID: u32 = 1;
    pub const LINE_NUMBER: u32 = 2;

    pub const FUNCTION_ID: u32 = 1;
    pub const FUNCTION_NAME: u32 = 2;
    pub const FUNCTION_FILENAME: u32 = 4;
}

struct PprofWriter<'a> {
    code: &'a Code,
    out: Message,
    /// The index of each string in the string table.
    strings: FxHashMap<String, u64>,
    /// The pprof id for each function and the string index of its source file.
    functions: FxHashMap<(FunctionId, u64), u64>,
    written_frames: FxHashSet<FrameId>,
    /// For each module that has not been written yet, an address beyond all of its frames.
    unwritten_modules: FxHashMap<ModuleId, u64>,
}

/// Writes the gzipped profile. `kind` and `unit` say what the weights are, and `nanos` is the length of the range.
pub fn write(
    code: &Code,
    profile: &[Weighed],
    [kind, unit]: [&str; 2],
    nanos: u64,
    out: &mut dyn Write,
) -> io::Result<()> {
    let mut writer = PprofWriter {
        code,
        out: Message::default().number(field::PROFILE_DURATION_NANOS, nanos),
        strings: FxHashMap::default(),
        functions: FxHashMap::default(),
        written_frames: FxHashSet::default(),
        unwritten_modules: ends_of_modules(code),
    };
    // The string table must start with the empty string.
    writer.string("");
    // Each sample has two values: its count and its weight.
    for [kind, unit] in [["samples", "count"], [kind, unit]] {
        let sample_type = Message::default()
            .number(field::VALUE_TYPE_TYPE, writer.string(kind))
            .number(field::VALUE_TYPE_UNIT, writer.string(unit));
        writer.out.push(field::PROFILE_SAMPLE_TYPE, &sample_type.0);
    }
    for Weighed { stack, weight, .. } in profile {
        let mut locations = Vec::new();
        for frame in code.stacks.table.frames_of(*stack) {
            put_varint(&mut locations, writer.location(frame));
        }
        if *stack == StackId::EMPTY {
            put_varint(&mut locations, writer.no_stack_location());
        }
        let sample = Message::default()
            .bytes(field::SAMPLE_LOCATION_IDS, locations)
            .number(field::SAMPLE_VALUE, weight.count)
            .number(field::SAMPLE_VALUE, weight.total.min(i64::MAX as u64));
        writer.out.push(field::PROFILE_SAMPLE, &sample.0);
    }
    let mut packed = GzEncoder::new(out, flate2::Compression::default());
    packed.write_all(&writer.out.0)?;
    packed.finish().map(drop)
}

/// An address beyond all frames of each module. Addresses are offsets into their modules, so every mapping starts at
/// 0.
fn ends_of_modules(code: &Code) -> FxHashMap<ModuleId, u64> {
    let mut ends = FxHashMap::default();
    for frame in code.stacks.table.frames() {
        let Some(module) = frame.module else { continue };
        let end: &mut u64 = ends.entry(module).or_default();
        *end = frame.offset.unwrap_or(0).saturating_add(1).max(*end);
    }
    ends
}

impl PprofWriter<'_> {
    /// Returns the string's index, and adds it to the string table if it is new.
    fn string(&mut self, text: &str) -> u64 {
        let next = self.strings.len() as u64;
        *self.strings.entry(escaped(text)).or_insert_with_key(|text| {
            self.out.push(field::PROFILE_STRING_TABLE, text.as_bytes());
            next
        })
    }

    /// Returns the frame's location id, and writes the location if it is new.
    fn location(&mut self, id: FrameId) -> u64 {
        let code = self.code;
        let number = u64::from(id.0) + 1;
        let is_new = self.written_frames.insert(id);
        if !is_new {
            return number;
        }
        let frame = code.stacks.table.frame(id);
        let mut location = Message::default()
            .number(field::LOCATION_ID, number)
            .optional(field::LOCATION_MAPPING_ID, frame.module.map(|module| self.mapping(module)))
            .optional(field::LOCATION_ADDRESS, frame.offset);
        for step in steps_in(code, id) {
            let file = self.string(step.symbol.and_then(|symbol| symbol.file.as_deref()).unwrap_or_default());
            let function = self.function(step.function, &code.functions[step.function].name, file);
            let line_number = step.symbol.and_then(|symbol| symbol.line).map(u64::from);
            let line = Message::default()
                .number(field::LINE_FUNCTION_ID, function)
                .optional(field::LINE_NUMBER, line_number);
            location.push(field::LOCATION_LINE, &line.0);
        }
        self.out.push(field::PROFILE_LOCATION, &location.0);
        number
    }

    /// Writes a placeholder location for a sample with no stack, whose weight would otherwise be in no function.
    fn no_stack_location(&mut self) -> u64 {
        // This location id and function id lie beyond those of every real frame and function.
        let number = self.code.stacks.table.frames().len() as u64 + 1;
        let empty_string_index = 0;
        let function = self.function(FunctionId(u32::MAX), NO_STACK, empty_string_index);
        let line = Message::default().number(field::LINE_FUNCTION_ID, function);
        let location =
            Message::default().number(field::LOCATION_ID, number).bytes(field::LOCATION_LINE, line);
        self.out.push(field::PROFILE_LOCATION, &location.0);
        number
    }

    /// Returns the function's id, and writes the function if it is new. `file` is a string index.
    fn function(&mut self, id: FunctionId, name: &str, file: u64) -> u64 {
        let name = self.string(name);
        let next = self.functions.len() as u64 + 1;
        *self.functions.entry((id, file)).or_insert_with(|| {
            let function = Message::default()
                .number(field::FUNCTION_ID, next)
                .number(field::FUNCTION_NAME, name)
                .number(field::FUNCTION_FILENAME, file);
            self.out.push(field::PROFILE_FUNCTION, &function.0);
            next
        })
    }

    /// Returns the module's mapping id, and writes the mapping if it is new.
    fn mapping(&mut self, id: ModuleId) -> u64 {
        let module = self.code.stacks.table.module(id);
        let number = u64::from(id.0) + 1;
        if let Some(end) = self.unwritten_modules.remove(&id) {
            // The `HAS_` flags tell readers not to look for symbols themselves.
            let mapping = Message::default()
                .number(field::MAPPING_ID, number)
                .number(field::MAPPING_MEMORY_LIMIT, end)
                .number(field::MAPPING_FILENAME, self.string(&module.path))
                .number(field::MAPPING_BUILD_ID, self.string(&hex(&module.build_id)))
                .number(field::MAPPING_HAS_FUNCTIONS, 1)
                .number(field::MAPPING_HAS_FILENAMES, 1)
                .number(field::MAPPING_HAS_LINE_NUMBERS, 1)
                .number(field::MAPPING_HAS_INLINE_FRAMES, 1);
            self.out.push(field::PROFILE_MAPPING, &mapping.0);
        }
        number
    }
}
