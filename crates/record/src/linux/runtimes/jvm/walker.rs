//! Unwinds Java's frames on x86-64, interpreted and compiled. It needs no frame pointers, since each compiled method
//! has a frame of one size.

use runlane_trace::base::bytes::u64_at;
use runlane_trace::stacks::Registers;

use super::code_cache::{BlobKind, CodeCache};
use super::methods::{Activation, Methods};
use super::structs::Vm;
use crate::linux::machine;
use crate::linux::runtimes::memory::at;

const MAX_FRAMES: usize = 256;
/// Code is freed only long after it last ran, so what was seen this shortly before a stack still holds.
const FRESH_NANOS: u64 = 100_000_000;
// How far below its frame pointer an interpreted frame keeps each of these.
const SENDER_STACK_BYTES: u64 = 8;
const METHOD_BYTES: u64 = 24;
const BYTECODE_BYTES: u64 = 64;
/// The same for the `JavaCallWrapper` in the frame by which native code calls Java.
const WRAPPER_BYTES: u64 = 48;

#[derive(Clone, Copy, PartialEq)]
pub enum Ending {
    Whole,
    /// The copy of the stack ended.
    CutShort,
    /// A frame made no sense.
    Lost,
}

pub struct Walker<'a> {
    pub vm: &'a Vm,
    pub code: &'a mut CodeCache,
    pub methods: &'a mut Methods,
    /// The address and the bytes of the copy of the stack.
    pub copy: (u64, &'a [u8]),
    /// When the copy was taken.
    pub time: u64,
}

fn registers(instruction: u64, stack: u64, frame: u64) -> Registers {
    Registers { instruction, stack, frame, link: None }
}

/// The last Java frame before a call of native code, from the `JavaFrameAnchor` at `anchor`. `Some(None)` if there is no
/// such frame.
pub fn anchored(vm: &Vm, anchor: u64, word: impl Fn(u64) -> Option<u64>) -> Option<Option<Registers>> {
    let field = |name: &str| word(vm.address(anchor, name)?);
    let stack = field("JavaFrameAnchor::_last_Java_sp")?;
    if stack == 0 {
        return Some(None);
    }
    let instruction = match field("JavaFrameAnchor::_last_Java_pc")? {
        0 => word(stack.wrapping_sub(8))?,
        saved => saved,
    };
    Some(Some(registers(instruction, stack, field("JavaFrameAnchor::_last_Java_fp")?)))
}

impl Walker<'_> {
    fn word(&self, address: u64) -> Option<u64> {
        let (start, bytes) = self.copy;
        u64_at(bytes, usize::try_from(address.checked_sub(start)?).ok()?)
    }

    /// Tells a frame that lies beyond the copy from nonsense.
    fn read(&self, address: u64) -> Result<u64, Ending> {
        const MAX_FRAME_BYTES: u64 = 1 << 16;
        let (start, bytes) = self.copy;
        let is_just_beyond =
            address.wrapping_sub(at(start, bytes.len() as u64)).wrapping_add(8) < MAX_FRAME_BYTES;
        self.word(address).ok_or(if is_just_beyond { Ending::CutShort } else { Ending::Lost })
    }

    /// Adds the methods of one frame to `stack`, and returns its caller's registers.
    fn step(
        &mut self,
        own: Registers,
        is_return: bool,
        stack: &mut Vec<Activation>,
    ) -> Result<Registers, Ending> {
        let vm = self.vm;
        let fresh_since = self.time.saturating_sub(FRESH_NANOS);
        let now = machine::now();
        let instruction = own.instruction.wrapping_sub(is_return.into());
        let blob = self.code.blob_at(vm, instruction, fresh_since, now).ok_or(Ending::Lost)?;
        let frame_bytes = blob.frame_bytes;
        if matches!(blob.kind, BlobKind::Interpreter) {
            let method = self.read(own.frame.wrapping_sub(METHOD_BYTES))?;
            let method = self.methods.at(vm, method, fresh_since, now).ok_or(Ending::Lost)?;
            // The interpreter saves its place only when it calls something.
            let bytecode = if is_return { self.word(own.frame.wrapping_sub(BYTECODE_BYTES)) } else { None };
            let index =
                bytecode.and_then(|address| u16::try_from(address.checked_sub(method.bytecode)?).ok());
            stack.push((method, index.map(Into::into)));
            let sender_stack = self.read(own.frame.wrapping_sub(SENDER_STACK_BYTES))?;
            return Ok(registers(self.read(at(own.frame, 8))?, sender_stack, self.read(own.frame)?));
        }
        let is_framed = frame_bytes > 0 && (is_return || instruction >= blob.framed_from);
        stack.extend(blob.activations(vm, self.methods, instruction).ok_or(Ending::Lost)?.iter().cloned());
        if !is_framed {
            return Err(Ending::Lost);
        }
        let caller_stack = at(own.stack, frame_bytes);
        Ok(registers(
            self.read(caller_stack.wrapping_sub(8))?,
            caller_stack,
            self.read(caller_stack.wrapping_sub(16))?,
        ))
    }

    /// Adds the frames from `own`, whose instruction is a return address, outwards.
    pub fn walk(&mut self, mut own: Registers, stack: &mut Vec<Activation>) -> Ending {
        let call_stub = self.vm.global("StubRoutines::_call_stub_return_address");
        for _ in 0..MAX_FRAMES {
            let caller = if Some(own.instruction) == call_stub {
                self.before_native_code(own.frame)
            } else {
                self.step(own, true, stack)
            };
            match caller {
                Ok(caller) => own = caller,
                Err(ending) => return ending,
            }
        }
        Ending::CutShort
    }

    /// The Java frame that called the native code which called Java again, from the frame of that last call.
    fn before_native_code(&self, frame: u64) -> Result<Registers, Ending> {
        let wrapper = self.read(frame.wrapping_sub(WRAPPER_BYTES))?;
        let anchor = self.vm.address(wrapper, "JavaCallWrapper::_anchor").ok_or(Ending::Lost)?;
        self.read(anchor)?;
        anchored(self.vm, anchor, |address| self.word(address)).ok_or(Ending::CutShort)?.ok_or(Ending::Whole)
    }

    fn is_a_return_address(&mut self, address: u64) -> bool {
        let blob = self.code.blob_at(
            self.vm,
            address.wrapping_sub(1),
            self.time.saturating_sub(FRESH_NANOS),
            machine::now(),
        );
        blob.is_some_and(|blob| blob.may_return_to(address))
    }

    /// Unwinds a thread that was interrupted anywhere, perhaps in a stub or while a frame was half built. Each way in
    /// which it may have been called is tried, and one counts only if every frame from there on makes sense.
    pub fn walk_interrupted(&mut self, own: Registers, is_return: bool) -> (Vec<Activation>, Ending) {
        let mut stack = Vec::new();
        let by_frame = self.step(own, is_return, &mut stack);
        let Registers { stack: top, frame, .. } = own;
        let saved = |address: u64| self.word(address).unwrap_or(0);
        let without_frame = registers(saved(top), at(top, 8), frame);
        let after_push = registers(saved(at(top, 8)), at(top, 16), saved(top));
        let by_frame_pointer = registers(saved(at(frame, 8)), at(frame, 16), saved(frame));
        let own_count = stack.len();
        for caller in by_frame.ok().into_iter().chain([without_frame, after_push, by_frame_pointer]) {
            if !self.is_a_return_address(caller.instruction) {
                continue;
            }
            let ending = self.walk(caller, &mut stack);
            if ending != Ending::Lost {
                return (stack, ending);
            }
            stack.truncate(own_count);
        }
        (stack, Ending::Lost)
    }
}
