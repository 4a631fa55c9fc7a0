//! Reads the stacks in a text trace. A stack's lines have no times, so the file is read from start to end.

use std::collections::BTreeMap;

use rustc_hash::FxHashMap;

use super::file::TextTrace;
use super::frame::{self, PrintedFrame};
use super::layouts::parse_line;
use super::line::{EventLine, lines};
use super::{body, sample, scan};
use crate::base::bytes::text;
use crate::base::error::Fallible;
use crate::base::monitor::Monitor;
use crate::event::{Kinds, Tid, Time, WakeContext};
use crate::format::linux::printed::number_field;
use crate::format::linux::scanner::Scanner;
use crate::format::linux::{FTRACE_USER_FRAMES, PERF_CHAIN_FRAMES, StackOwners};
use crate::format::payloads::Payloads;
use crate::stacks::{
    Collector, EventName, Frame, FrameId, Module, Occurrence, Sampling, StackRole, Symbol,
    TRUNCATION_ADDRESS, Unit,
};

pub fn read(file: &TextTrace, out: &mut Collector, monitor: &Monitor) -> Fallible<()> {
    let mut reader = StackReader {
        file,
        out,
        owners: StackOwners::default(),
        last_event_context: None,
        sample: None,
        samples: BTreeMap::new(),
        pending: PendingFrame::default(),
        chain: ChainLength::default(),
        inlined: Vec::new(),
        frame_cache: FxHashMap::default(),
    };
    monitor.begin("reading stacks", file.source.len());
    for piece in 0..file.pieces.len() {
        monitor.advance_to(file.pieces[piece].bytes.start)?;
        for line in lines(&file.read_piece(piece)?) {
            reader.line(line);
        }
        if reader.out.flow().is_break() {
            break;
        }
    }
    reader.finish();
    Ok(())
}

/// A sample whose call chain is being read.
struct OpenSample {
    event: Vec<u8>,
    tid: Tid,
    time: Time,
    period: Option<u64>,
    frames: Vec<FrameId>,
}

/// All samples of one perf event, such as `cycles`.
#[derive(Default)]
struct CounterSamples {
    samples: Vec<(Tid, Occurrence)>,
    /// Some sample's line gave no period.
    lacks_periods: bool,
}

/// The text of the latest frame, which is held back because its source line may follow.
#[derive(Default)]
struct PendingFrame {
    /// Empty if no frame is held. A source line is appended after a line feed.
    text: Vec<u8>,
    /// The frame ends a sample's own line, and so counts only if no call chain follows.
    is_on_sample_line: bool,
}

/// How many frames have followed the latest event. A stack that is as long as its recorder's limit counts as truncated.
#[derive(Default)]
struct ChainLength {
    perf_frames: usize,
    ftrace_user_frames: usize,
    /// The latest event introduces an ftrace user stack.
    is_user_stack: bool,
}

struct StackReader<'a, 'b> {
    file: &'a TextTrace,
    out: &'a mut Collector<'b>,
    /// The switches and wake-ups that a following stack may belong to.
    owners: StackOwners,
    /// The CPU and context of the latest event, which the following frames belong to. `None` after an unrelated line.
    last_event_context: Option<(u32, WakeContext)>,
    /// The latest event, if it is a sample.
    sample: Option<OpenSample>,
    /// The finished samples, by perf event. Which event makes the profile is chosen only at the end.
    samples: BTreeMap<Vec<u8>, CounterSamples>,
    pending: PendingFrame,
    chain: ChainLength,
    /// The inlined functions that have been read, which belong to the next real frame.
    inlined: Vec<Symbol>,
    /// The frames of the texts seen so far, which saves parsing nearly all lines. The array is indexed by whether the
    /// address is a return address.
    frame_cache: FxHashMap<Vec<u8>, [Option<FrameId>; 2]>,
}

impl StackReader<'_, '_> {
    fn line(&mut self, bytes: &[u8]) {
        // A thread's name can look like an address, but no event's line starts with a tab.
        let event = if bytes.starts_with(b"\t") { None } else { parse_line(bytes) };
        match event {
            Some(line) => self.event_line(bytes, &line),
            None => self.other_line(bytes),
        }
    }

    /// Takes a line that is no event: a frame, a frame's source line, or other text, which ends the stack unless blank.
    fn other_line(&mut self, bytes: &[u8]) {
        if let Some(frame) = frame::in_perf_chain(bytes) {
            self.chain.perf_frames += 1;
            self.hold_frame(frame);
        } else if let Some(frame) = frame::in_ftrace_stack(bytes) {
            if self.chain.is_user_stack {
                self.chain.ftrace_user_frames += 1;
            }
            self.hold_frame(frame);
        } else if !self.pending.text.is_empty() && frame::is_source_line(bytes) {
            self.pending.text.push(b'\n');
            self.pending.text.extend(bytes);
        } else if !frame::is_blank_line(bytes) {
            self.end_chain();
            if let Some(scan::LossNotice::Lost { cpu, .. }) = scan::parse_notice(bytes) {
                self.owners.forget(cpu, self.out);
            }
            self.last_event_context = None;
        }
    }

    /// Holds `frame`. The frame that was held before is added to its stack, unless it was on the sample's own line.
    fn hold_frame(&mut self, frame: &[u8]) {
        if self.pending.is_on_sample_line {
            self.pending.text.clear();
        }
        self.add_pending();
        self.pending.text.extend(frame);
    }

    /// Adds the held frame to its stack, and keeps the buffer for the next.
    fn add_pending(&mut self) {
        let mut text = std::mem::take(&mut self.pending.text);
        if !text.is_empty() {
            self.add_frame(&text);
        }
        text.clear();
        self.pending = PendingFrame { text, is_on_sample_line: false };
    }

    /// Ends the stack of the latest event, and that event too if it is a sample.
    fn end_chain(&mut self) {
        self.add_pending();
        let length = std::mem::take(&mut self.chain);
        if length.perf_frames == PERF_CHAIN_FRAMES || length.ftrace_user_frames == FTRACE_USER_FRAMES {
            let truncation = self.out.truncation_frame();
            if let Some(frames) = self.frames().filter(|frames| frames.last() != Some(&truncation)) {
                frames.push(truncation);
            }
        }
        self.end_sample();
    }

    fn event_line(&mut self, bytes: &[u8], line: &EventLine) {
        self.end_chain();
        self.chain.is_user_stack = line.event == b"user_stack" || bytes.ends_with(b"<user stack trace>");
        self.last_event_context = Some((line.cpu, line.context()));
        if line.event == b"sched_blocked_reason" {
            self.blocked_reason(line);
        } else if line.is_about_a_stack() {
            return;
        }
        if let Some(sampled) = sample::parse(line) {
            let task = self.file.host_task_or_idle(line);
            let event = sampled.event.to_vec();
            let tid = Tid(task.tid as u32);
            self.sample =
                Some(OpenSample { event, tid, time: line.time, period: sampled.period, frames: Vec::new() });
            self.pending.text.extend(frame::last_on_line(sampled.fields).unwrap_or_default());
            self.pending.is_on_sample_line = true;
            return;
        }
        let event =
            body::parse(line, &self.file.states, Kinds::SWITCHES | Kinds::WAKE_UPS, &mut Payloads::default());
        let event = event.ok().flatten().filter(|event| !self.file.is_from_other_instance(bytes, event));
        let role = event.and_then(|event| event.stack_role(self.out.has_waking));
        self.owners.event(line.cpu, line.context(), line.time, role, self.out);
    }

    /// Stores the caller in a line like `pid=12 iowait=0 caller=msleep+0x18/0x24` as a stack of one frame.
    fn blocked_reason(&mut self, line: &EventLine) -> Option<()> {
        let tid = number_field(&mut Scanner(line.body), b"pid=")?;
        let body = text(line.body);
        let (_, from_caller) = body.split_once("caller=")?;
        let caller = frame::bare_name(from_caller.split(' ').next()?);
        if !caller.is_empty() && !caller.starts_with("0x") {
            let offset = None;
            let frame = self.out.named_frame(Module::linux_kernel(), offset, caller);
            let stack = self.out.stack(&[frame]);
            self.out.stacks.add(StackRole::Stopped, Tid(tid as u32), Occurrence::new(line.time, stack));
        }
        Some(())
    }

    /// The stack that the next frame goes into, if it belongs to any.
    fn frames(&mut self) -> Option<&mut Vec<FrameId>> {
        match &mut self.sample {
            Some(sample) => Some(&mut sample.frames),
            None => self.last_event_context.and_then(|(cpu, context)| self.owners.frames(cpu, context)),
        }
    }

    fn add_frame(&mut self, bytes: &[u8]) {
        // Every frame but a stack's first has a return address.
        let Some(is_return) = self.frames().map(|frames| !frames.is_empty()) else { return };
        // A frame with inlined functions depends on more than its own text.
        let is_cacheable = self.inlined.is_empty();
        let slot = usize::from(is_return);
        let cached =
            if is_cacheable { self.frame_cache.get(bytes).and_then(|frames| frames[slot]) } else { None };
        let Some(frame) = cached.or_else(|| self.parse_frame(&text(bytes), is_return)) else { return };
        if cached.is_none() && is_cacheable {
            self.frame_cache.entry(bytes.to_vec()).or_default()[slot] = Some(frame);
        }
        if let Some(frames) = self.frames() {
            frames.push(frame);
        }
    }

    /// Parses a frame's line and any source line after it. Returns `None` also for an inlined function, which is kept
    /// for the next frame.
    fn parse_frame(&mut self, lines: &str, is_return: bool) -> Option<FrameId> {
        let (line, source_line) = lines.split_once('\n').unwrap_or((lines, ""));
        let PrintedFrame { offset, function, module, is_inlined } =
            frame::from_ftrace(line).or_else(|| frame::from_perf(line))?;
        if offset == Some(TRUNCATION_ADDRESS) {
            return Some(self.out.truncation_frame());
        }
        if let Some(function) = function {
            let mut symbol = Symbol::named(function);
            if let Some((file, number)) = frame::source_location(source_line) {
                symbol.file = Some(file.into());
                symbol.line = Some(number);
            }
            self.inlined.push(symbol);
        }
        if is_inlined || source_line.ends_with(" (inlined)") {
            return None;
        }
        let symbols = std::mem::take(&mut self.inlined);
        let table = &mut self.out.stacks.table;
        let module = module.map(|module| table.add_module(module));
        Some(table.add_frame(Frame {
            module,
            offset,
            is_return,
            given: if symbols.is_empty() { None } else { Some(symbols.into()) },
        }))
    }

    fn end_sample(&mut self) {
        self.inlined.clear();
        let Some(OpenSample { event, tid, time, period, frames }) = self.sample.take() else { return };
        let stack = self.out.stack(&frames);
        let CounterSamples { samples, lacks_periods } = self.samples.entry(event).or_default();
        samples.push((tid, Occurrence { weight: period.unwrap_or(1), ..Occurrence::new(time, stack) }));
        *lacks_periods |= period.is_none();
    }

    /// Stores the samples of the event that measures time best, and of any events that complement it, such as the same
    /// counter on the other kind of core. A note names the events that are left out.
    fn finish(mut self) {
        self.end_chain();
        self.owners.finish(self.out);
        let names: Vec<String> = self.samples.keys().map(|event| text(event)).collect();
        // Lower units measure time better: nanoseconds, then estimated nanoseconds, then plain counts.
        let Some(main_counter) = names.iter().min_by_key(|name| Unit::of_event(name) as u8) else { return };
        let mut unit = Unit::of_event(main_counter);
        let mut used = vec![EventName::parse(main_counter)];
        let mut unused = Vec::new();
        for (name, CounterSamples { samples, lacks_periods }) in names.iter().zip(self.samples.into_values())
        {
            if name != main_counter {
                let event = EventName::parse(name);
                if !used.iter().all(|other| other.is_complement_of(&event)) {
                    unused.push(name.as_str());
                    continue;
                }
                used.push(event);
            }
            if lacks_periods && unit == Unit::Nanos {
                unit = Unit::EstimatedNanos;
            }
            for (tid, sample) in samples {
                self.out.stacks.add(StackRole::Sample, tid, sample);
            }
        }
        let event = if used.len() > 1 { used[0].counter } else { main_counter };
        self.out.stacks.sampling = Sampling { event: event.to_owned(), unit };
        self.out.note_unused_events(unused.into_iter());
    }
}
