//! Reads from V8's heap which functions an instruction of optimized code stands for. The map names only the function
//! that the others were inlined into, and that is seldom the one in which the time goes.
//!
//! Node exports the numbers of V8's types for debuggers, but few of its offsets. So a field is found by its type.

use std::sync::Arc;

use runlane_trace::base::bytes::{u32_at, u64_at};

use crate::linux::runtimes::memory::{RemoteMemory, at};

pub const EXPORTS: [&str; 11] = [
    "v8dbg_type_Code__CODE_TYPE",
    "v8dbg_type_SharedFunctionInfo__SHARED_FUNCTION_INFO_TYPE",
    "v8dbg_type_ScopeInfo__SCOPE_INFO_TYPE",
    "v8dbg_type_Script__SCRIPT_TYPE",
    "v8dbg_type_FixedArray__FIXED_ARRAY_TYPE",
    "v8dbg_class_Script__line_ends__Object",
    // Not every release has the rest.
    "v8dbg_type_InstructionStream__INSTRUCTION_STREAM_TYPE",
    "v8dbg_type_ProtectedFixedArray__PROTECTED_FIXED_ARRAY_TYPE",
    "v8dbg_type_TrustedFixedArray__TRUSTED_FIXED_ARRAY_TYPE",
    "v8dbg_DeoptimizationDataLiteralArrayIndex",
    "v8dbg_DeoptimizationDataInliningPositionsIndex",
];
/// The longest header before a function's instructions.
const MAX_HEADER_BYTES: u64 = 128;
/// Arrays and strings have a map and a length before their contents.
const CONTENTS_OFFSET: u64 = 16;
const FIRST_NON_STRING_TYPE: u64 = 128;
const MAX_STRING_LENGTH: u64 = 1024;
/// A scope with this many variables or more keeps their names in a table of their own.
const MAX_LISTED_VARIABLES: u64 = 75;
const MAX_INLINED: usize = 512;

/// V8's heap. A reference to an object is its address plus one, and a small integer is in the upper half of a word.
pub struct V8Heap {
    memory: RemoteMemory,
    code: u64,
    function: u64,
    scope: u64,
    script: u64,
    array: u64,
    line_ends_offset: u64,
    instruction_stream: Option<u64>,
    /// The types that later releases use for the arrays of code.
    code_arrays: [Option<u64>; 2],
    literals_index: u64,
    inlinings_index: u64,
}

/// An offset in a script, and the index of the inlined function that it is in, if it is in one.
#[derive(Clone, Copy)]
struct SourcePosition(u64);

impl SourcePosition {
    // Both fields are stored plus one.
    fn offset(self) -> Option<u64> {
        (self.0 >> 1 & 0x3FFF_FFFF).checked_sub(1)
    }

    fn inlining(self) -> Option<usize> {
        ((self.0 >> 31 & 0xFFFF) as usize).checked_sub(1)
    }
}

#[derive(Clone)]
pub struct JsFunction {
    pub name: String,
    pub script: String,
    /// The offset at which each line of its script ends. Empty if V8 has not worked them out.
    line_ends: Arc<[u32]>,
}

pub struct OptimizedCode {
    outer: JsFunction,
    /// Each inlined function, with the position of its call.
    inlined: Vec<(JsFunction, SourcePosition)>,
    /// By offset in the code.
    positions: Vec<(u64, SourcePosition)>,
}

fn zigzag_varint(bytes: &mut &[u8]) -> Option<i64> {
    let length = bytes.iter().take(10).position(|&byte| byte < 0x80)? + 1;
    let value = bytes
        .split_off(..length)?
        .iter()
        .rev()
        .fold(0_u64, |value, &byte| value << 7 | u64::from(byte & 0x7F));
    Some((value >> 1) as i64 ^ -((value & 1) as i64))
}

/// Each entry is a step in the code and one in the position. The sign of the first only tells statements from
/// expressions.
fn decode_positions(mut bytes: &[u8]) -> Option<Vec<(u64, SourcePosition)>> {
    let mut positions = Vec::new();
    let mut offset = 0_u64;
    let mut position = 0_u64;
    while !bytes.is_empty() {
        let step = zigzag_varint(&mut bytes)?;
        offset = offset.checked_add(if step < 0 { !step } else { step } as u64)?;
        position = position.wrapping_add_signed(zigzag_varint(&mut bytes)?);
        positions.push((offset, SourcePosition(position)));
    }
    Some(positions)
}

impl V8Heap {
    /// `constants` are the values of [`EXPORTS`].
    pub fn new(memory: RemoteMemory, constants: [Option<u64>; 11]) -> Option<V8Heap> {
        let [
            code,
            function,
            scope,
            script,
            array,
            line_ends,
            instruction_stream,
            protected_array,
            trusted_array,
            literals,
            inlinings,
        ] = constants;
        Some(V8Heap {
            memory,
            code: code?,
            function: function?,
            scope: scope?,
            script: script?,
            array: array?,
            line_ends_offset: line_ends?,
            instruction_stream,
            code_arrays: [protected_array, trusted_array],
            // Node 18 does not export these.
            literals_index: literals.unwrap_or(2),
            inlinings_index: inlinings.unwrap_or(7),
        })
    }

    /// The address of the object that the word at `address` refers to, strongly or weakly.
    fn object_at(&self, address: u64) -> Option<u64> {
        self.memory.word(address).filter(|word| word & 1 == 1).map(|word| word & !3)
    }

    fn type_of(&self, object: u64) -> Option<u64> {
        self.memory.number(at(self.object_at(object)?, 12), 2)
    }

    /// The address of the first of an object's first fields that refers to an object of a wanted type.
    fn field_of_type(&self, object: u64, is_wanted: impl Fn(u64) -> bool) -> Option<u64> {
        let mut fields = (1..=6).map(|index| at(object, 8 * index));
        fields.find(|&field| {
            self.object_at(field).and_then(|other| self.type_of(other)).is_some_and(&is_wanted)
        })
    }

    fn member(&self, object: u64, wanted_type: u64) -> Option<u64> {
        self.object_at(self.field_of_type(object, |own| own == wanted_type)?)
    }

    fn element(&self, array: u64, index: u64) -> Option<u64> {
        self.object_at(at(array, at(CONTENTS_OFFSET, index.wrapping_mul(8))))
    }

    fn contents(&self, array: u64, element_bytes: u64) -> Option<Vec<u8>> {
        self.memory.bytes(at(array, CONTENTS_OFFSET), element_bytes * (self.memory.word(at(array, 8))? >> 32))
    }

    /// A string may consist of two others, or stand for one. `budget` bounds how many such parts are followed.
    fn string(&self, object: u64, budget: &mut u32) -> Option<String> {
        const IS_ONE_BYTE: u64 = 8;
        *budget = budget.checked_sub(1)?;
        let kind = self.type_of(object).filter(|&kind| kind < FIRST_NON_STRING_TYPE)?;
        let length = self.memory.number(at(object, 12), 4).filter(|&length| length <= MAX_STRING_LENGTH)?;
        let contents = at(object, CONTENTS_OFFSET);
        match kind & 7 {
            0 if kind & IS_ONE_BYTE != 0 => {
                Some(self.memory.bytes(contents, length)?.into_iter().map(char::from).collect())
            }
            0 => {
                let bytes = self.memory.bytes(contents, 2 * length)?;
                let units: Vec<u16> =
                    bytes.as_chunks().0.iter().map(|&unit| u16::from_le_bytes(unit)).collect();
                Some(String::from_utf16_lossy(&units))
            }
            1 => Some(
                self.string(self.object_at(contents)?, budget)?
                    + &self.string(self.object_at(at(contents, 8))?, budget)?,
            ),
            5 => self.string(self.object_at(contents)?, budget),
            _ => None,
        }
    }

    fn string_at(&self, address: u64) -> Option<String> {
        self.string(self.object_at(address)?, &mut 32)
    }

    /// A compiled function's name is in its scope, after those of its variables. An inferred name follows its own.
    fn name_in_scope(&self, scope: u64) -> Option<String> {
        let variable_count = self.memory.word(at(scope, 24))? >> 32;
        let listed_count = if variable_count < MAX_LISTED_VARIABLES { variable_count } else { 0 };
        let slots = (4..4 + 2 * variable_count.min(1000) + 8).map(|index| at(scope, 8 * index));
        let objects = slots.filter_map(|slot| Some((slot, self.type_of(self.object_at(slot)?)?)));
        let before_outer_scope = objects.take_while(|&(_, kind)| kind != self.scope);
        let strings =
            before_outer_scope.filter(|&(_, kind)| kind < FIRST_NON_STRING_TYPE).skip(listed_count as usize);
        Some(
            strings
                .take(2)
                .filter_map(|(slot, _)| self.string_at(slot))
                .find(|name| !name.is_empty())
                .unwrap_or_default(),
        )
    }

    /// `known` are the functions read so far, which mostly share one script.
    fn function<'a>(
        &self,
        mut object: u64,
        mut known: impl Iterator<Item = &'a JsFunction>,
    ) -> Option<JsFunction> {
        if self.type_of(object)? != self.function {
            // Later releases wrap it.
            object = self.member(object, self.function)?;
        }
        let script_object = self.member(object, self.script)?;
        let script = self.string_at(at(script_object, 16)).unwrap_or_default();
        let read_line_ends = || {
            let array = self.object_at(at(script_object, self.line_ends_offset))?;
            let words = self.contents(array, 8).filter(|_| self.type_of(array) == Some(self.array))?;
            Some(words.as_chunks().0.iter().map(|&word| (u64::from_le_bytes(word) >> 32) as u32).collect())
        };
        let shared = known.find(|other| other.script == script).map(|other| Arc::clone(&other.line_ends));
        Some(JsFunction {
            name: self.name_in_scope(self.member(object, self.scope)?)?,
            line_ends: shared.or_else(read_line_ends).unwrap_or_default(),
            script,
        })
    }

    /// The object that describes the instructions at `start`. Their header is that object, or points to it.
    fn code_object(&self, start: u64) -> Option<u64> {
        (1..=MAX_HEADER_BYTES / 8).map(|words| start.wrapping_sub(8 * words)).find_map(|header| {
            match self.type_of(header)? {
                kind if kind == self.code => Some(header),
                kind if Some(kind) == self.instruction_stream => self.member(header, self.code),
                _ => None,
            }
        })
    }

    /// `None` if the code at `start` is not optimized, or is gone.
    pub fn optimized_code(&self, start: u64, length: u64) -> Option<OptimizedCode> {
        let is_array = |kind: u64| kind == self.array || self.code_arrays.contains(&Some(kind));
        // The table of positions follows the data for deoptimizing, in every release.
        let data_field = self.field_of_type(self.code_object(start)?, is_array)?;
        let data = self.object_at(data_field)?;
        let positions = decode_positions(&self.contents(self.object_at(at(data_field, 8))?, 1)?)?;
        let outer = self.function(self.element(data, self.inlinings_index.wrapping_sub(1))?, [].iter())?;
        let literals = self.element(data, self.literals_index)?;
        let mut inlined: Vec<(JsFunction, SourcePosition)> = Vec::new();
        for entry in
            self.contents(self.element(data, self.inlinings_index)?, 1)?.chunks_exact(16).take(MAX_INLINED)
        {
            // An index of -1 is the outer function, inlined into itself.
            let function = match u32_at(entry, 8)? {
                u32::MAX => outer.clone(),
                index => {
                    let known = inlined.iter().map(|(function, _)| function).chain([&outer]);
                    self.function(self.element(literals, index.into())?, known)?
                }
            };
            inlined.push((function, SourcePosition(u64_at(entry, 0)?)));
        }
        let is_sound = |&(offset, position): &(u64, SourcePosition)| {
            offset <= length && position.inlining().is_none_or(|index| index < inlined.len())
        };
        positions.iter().all(is_sound).then_some(OptimizedCode { outer, inlined, positions })
    }
}

impl OptimizedCode {
    /// The functions that the instruction at `offset` is in, innermost first, each with its line or 0.
    pub fn functions_at(&self, offset: u64) -> Vec<(&JsFunction, u32)> {
        let started = &self.positions[..self.positions.partition_point(|&(own, _)| own <= offset)];
        let mut next = started.last().map(|&(_, position)| position);
        let mut functions = Vec::new();
        while let Some(position) = next
            && functions.len() <= self.inlined.len()
        {
            let inlined = position.inlining().and_then(|index| self.inlined.get(index));
            let function = inlined.map_or(&self.outer, |(function, _)| function);
            let line = position.offset().filter(|_| !function.line_ends.is_empty()).map_or(0, |offset| {
                function.line_ends.partition_point(|&end| u64::from(end) < offset) as u32 + 1
            });
            functions.push((function, line));
            next = inlined.map(|&(_, call)| call);
        }
        functions
    }
}
