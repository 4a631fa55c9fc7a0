//! Go: the stacks of parked goroutines, which hold no thread, and why each waits.
//!
//! A thread's own stack is native, and needs nothing from here.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

use runlane_symbols::GoroutineLayout;
use runlane_trace::base::bytes::{text, u32_at, u64_at};
use runlane_trace::event::WaitTarget;
use runlane_trace::stacks::{Language, TRUNCATION_ADDRESS};
use rustc_hash::FxHashMap;

use super::frames::{FrameTable, SourceFrame};
use super::host::Host;
use super::memory::{RemoteMemory, at};
use super::{Attempt, Look, Runtime, RuntimeWait};
use crate::linux::records::Task;
use crate::linux::{machine, own_events};

const MIN_INTERVAL_NANOS: u64 = 10_000_000;
/// While no thread runs, nothing changes, and the last stacks are only written again.
const STILL_INTERVAL_NANOS: u64 = 200_000_000;
/// After a look, the next waits at least this many times as long as that one took.
const REST_FACTOR: u64 = 25;
/// Of more goroutines than this, each look takes a sample.
const MAX_GOROUTINES_READ: u64 = 400;
const MAX_STACK_BYTES: u64 = 16 << 10;
const MAX_DEPTH: usize = 120;
/// `_Gwaiting`. The collector adds a bit while it scans the stack.
const WAITING: u32 = 4;
const BEING_SCANNED: u32 = 0x1000;
/// The runtime's own goroutines wait for these reasons, or for one that ends in `(idle)`.
const RUNTIMES_OWN_REASONS: [&str; 4] =
    ["GC sweep wait", "GC scavenge wait", "finalizer wait", "cleanup wait"];
/// Only the scheduler makes these calls from Go's own code.
const SCHEDULER_CALLS: [&str; 4] = ["futex", "nanosleep", "epoll_pwait", "epoll_wait"];

pub struct Go {
    pid: u32,
    memory: RemoteMemory,
    frames: Arc<FrameTable>,
    code: Range<u64>,
    layout: Option<GoroutineLayout>,
    /// The frame that stands for each reason, or `None` for one of the runtime's own.
    reasons: FxHashMap<u8, Option<u64>>,
    /// How many goroutines were parked in each stack.
    parked: BTreeMap<Vec<u64>, u64>,
    looked_at: u64,
    due_at: u64,
    has_moved: bool,
    random: fastrand::Rng,
}

pub fn attach(host: &Host) -> Attempt {
    let Some(program) = host.open(&host.executable).filter(|program| program.file.is_go()) else {
        return Attempt::Absent;
    };
    let layout = program.file.goroutine_layout();
    let frames = Arc::clone(&host.runtimes.frames);
    Attempt::Attached(Box::new(Go::new(host.pid, host.memory(), frames, program.code, layout)))
}

impl Go {
    pub fn new(
        pid: u32,
        memory: RemoteMemory,
        frames: Arc<FrameTable>,
        code: Range<u64>,
        layout: Option<GoroutineLayout>,
    ) -> Go {
        Go {
            pid,
            memory,
            frames,
            code,
            layout,
            reasons: FxHashMap::default(),
            parked: BTreeMap::new(),
            looked_at: 0,
            due_at: 0,
            has_moved: true,
            random: fastrand::Rng::new(),
        }
    }

    fn reason_frame(&mut self, layout: &GoroutineLayout, reason: u8) -> Option<u64> {
        const MAX_REASON_BYTES: u64 = 64;
        *self.reasons.entry(reason).or_insert_with(|| {
            // A string is a pointer and a length.
            let string = at(layout.reason_texts, 16 * u64::from(reason));
            let length = self.memory.word(at(string, 8))?.min(MAX_REASON_BYTES);
            let words = text(&self.memory.bytes(self.memory.word(string)?, length)?);
            let is_runtimes_own = words.ends_with("(idle)") || RUNTIMES_OWN_REASONS.contains(&words.as_str());
            let frame = SourceFrame::of_runtime(Language::Go, &format!("({words})"));
            (!is_runtimes_own).then(|| self.frames.address_of(frame))
        })
    }

    /// The stack of the goroutine at `address`, under its reason for waiting. `None` unless it stayed parked while it
    /// was read.
    fn parked_stack(&mut self, layout: &GoroutineLayout, address: u64) -> Option<Vec<u64>> {
        let offsets = [layout.instruction, layout.stack_pointer, layout.frame_pointer, layout.stack_end];
        let length = at(offsets.into_iter().max()?.max(layout.status).max(layout.wait_reason), 8);
        let read_state = |memory: &RemoteMemory| {
            let fields = memory.bytes(address, length)?;
            let is_waiting = u32_at(&fields, layout.status as usize)? & !BEING_SCANNED == WAITING;
            let registers = offsets.map(|offset| u64_at(&fields, offset as usize).unwrap_or(0));
            is_waiting.then_some((registers, *fields.get(layout.wait_reason as usize)?))
        };
        let state @ ([instruction, pointer, mut frame, end], reason) = read_state(&self.memory)?;
        let mut stack = vec![self.reason_frame(layout, reason)?, instruction];
        let copy = self.memory.bytes(pointer, end.checked_sub(pointer)?.min(MAX_STACK_BYTES))?;
        let word = |address: u64| u64_at(&copy, usize::try_from(address.checked_sub(pointer)?).ok()?);
        // A frame starts with its caller's frame pointer and its return address. The outermost has no caller.
        while frame != 0 {
            let Some((caller_frame, caller)) =
                word(frame).zip(word(at(frame, 8))).filter(|_| stack.len() < MAX_DEPTH)
            else {
                stack.push(TRUNCATION_ADDRESS);
                break;
            };
            if !self.code.contains(&caller) || caller_frame != 0 && caller_frame <= frame {
                return None;
            }
            stack.push(caller);
            frame = caller_frame;
        }
        (read_state(&self.memory) == Some(state)).then_some(stack)
    }

    fn read_goroutines(&mut self, layout: &GoroutineLayout) -> Option<()> {
        self.parked.clear();
        let list = self.memory.pointer(layout.all)?;
        let count = self.memory.word(at(layout.all, 8)).filter(|&count| u32::try_from(count).is_ok())?;
        let stride = count.div_ceil(MAX_GOROUTINES_READ).max(1);
        // The main goroutine is the first, and is always read.
        let others =
            (1 + self.random.u64(..stride)..count).step_by(stride as usize).map(|index| (index, stride));
        for (index, stands_for) in [(0, 1)].into_iter().chain(others) {
            let goroutine = self.memory.pointer(at(list, 8 * index))?;
            if let Some(stack) = self.parked_stack(layout, goroutine) {
                *self.parked.entry(stack).or_default() += stands_for;
            }
        }
        Some(())
    }
}

impl Runtime for Go {
    fn look(&mut self, look: &mut Look) {
        let Some(layout) = self.layout else { return };
        self.has_moved |= look.has_moved;
        let due_at = if self.has_moved { self.due_at } else { self.looked_at + STILL_INTERVAL_NANOS };
        if look.time < due_at && !look.is_last {
            return;
        }
        // What was found stood until the process moved again.
        let has_been_still = look.time > self.due_at + STILL_INTERVAL_NANOS / 4 && self.looked_at > 0;
        let write = |go: &Go, out: &mut Vec<u8>| {
            for (stack, count) in &go.parked {
                let weight = count.saturating_mul(look.time - go.looked_at);
                out.extend(own_events::goroutines(Task::main_of(go.pid), look.time, weight, stack));
            }
        };
        if has_been_still {
            write(self, look.out);
        }
        if std::mem::take(&mut self.has_moved) {
            self.read_goroutines(&layout);
        }
        if !has_been_still && self.looked_at > 0 {
            write(self, look.out);
        }
        self.looked_at = look.time;
        self.due_at = look.time
            + (machine::now().saturating_sub(look.time) * REST_FACTOR)
                .clamp(MIN_INTERVAL_NANOS, STILL_INTERVAL_NANOS);
    }

    fn describe_wait(&mut self, wait: &mut RuntimeWait) {
        if SCHEDULER_CALLS.contains(&wait.call) && self.code.contains(&wait.stack.instruction) {
            // The thread that polls the network knows whom the goroutines are talking to.
            let server = if *wait.target == WaitTarget::Server { wait.object.clone() } else { String::new() };
            wait.set(WaitTarget::Scheduler, &server, None);
        }
    }
}
