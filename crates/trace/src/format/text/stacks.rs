//! The stacks in a text trace, which is read from start to end, since a stack's lines have no times.

use std::collections::BTreeMap;

use rustc_hash::FxHashMap;

use super::frame::{self, PrintedFrame};
use super::line::{Line, lines};
use super::{Text, body, sample, scan};
use crate::base::bytes::text;
use crate::base::error::Fallible;
use crate::base::monitor::Monitor;
use crate::event::{Kinds, Tid, Time, WakeContext};
use crate::format::linux::printed::number_field;
use crate::format::linux::scanner::Scanner;
use crate::format::linux::{FTRACE_USER_FRAMES, PERF_CHAIN_FRAMES, StackOwners};
use crate::format::payloads::Payloads;
use crate::stacks::{
    Collector, EventName, Frame, FrameId, Module, Occurrence, Role, Sampling, Symbol, TRUNCATION_ADDRESS,
    Unit,
};

/// Whether a line of this event has a stack, or introduces one.
pub fn is_about_a_stack(line: &Line) -> bool {
    matches!(line.event, STACK_FOLLOWS | b"kernel_stack" | b"user_stack" | b"sched_blocked_reason")
}

/// Stands for the event of a line that has `<stack trace>` or `<user stack trace>` in its place.
pub const STACK_FOLLOWS: &[u8] = b"<stack trace>";

pub fn read(file: &Text, out: &mut Collector, monitor: &Monitor) -> Fallible<()> {
    let mut reader = StackReader {
        file,
        out,
        owners: StackOwners::default(),
        place: None,
        sample: None,
        samples: BTreeMap::new(),
        pending: Pending::default(),
        chain: ChainLength::default(),
        inlined: Vec::new(),
        known: FxHashMap::default(),
    };
    monitor.begin("reading stacks", file.source.len());
    for piece in 0..file.pieces.len() {
        monitor.reach(file.pieces[piece].bytes.start)?;
        lines(&file.read_piece(piece)?).for_each(|line| reader.line(line));
        if reader.out.flow().is_break() {
            break;
        }
    }
    reader.finish();
    Ok(())
}

struct Sample {
    event: Vec<u8>,
    tid: Tid,
    time: Time,
    period: Option<u64>,
    frames: Vec<FrameId>,
}

#[derive(Default)]
struct OfOneEvent {
    samples: Vec<(Tid, Occurrence)>,
    lacks_periods: bool,
}

/// The last frame, which is held back since its source line may follow.
#[derive(Default)]
struct Pending {
    /// Empty if there is none. A source line is added after a line feed.
    text: Vec<u8>,
    /// It ends a sample's own line, and so counts only if no chain follows.
    is_on_sample_line: bool,
}

/// How many frames have followed the last event, by which to tell that its recorder's limit cut them short.
#[derive(Default)]
struct ChainLength {
    of_perf: usize,
    of_ftrace_user_stack: usize,
    is_user_stack: bool,
}

struct StackReader<'a, 'b> {
    file: &'a Text,
    out: &'a mut Collector<'b>,
    owners: StackOwners,
    /// The CPU and context of the last line that had them.
    place: Option<(u32, WakeContext)>,
    /// The last line, if it was a sample.
    sample: Option<Sample>,
    /// By event, until all have been seen and one can be chosen.
    samples: BTreeMap<Vec<u8>, OfOneEvent>,
    pending: Pending,
    chain: ChainLength,
    /// They belong to the next frame.
    inlined: Vec<Symbol>,
    /// The frames of lines, and whether each is a caller's, which saves parsing nearly all.
    known: FxHashMap<Vec<u8>, [Option<FrameId>; 2]>,
}

impl StackReader<'_, '_> {
    fn line(&mut self, bytes: &[u8]) {
        // A thread's name can look like an address, but no event's line starts with a tab.
        let event = if bytes.starts_with(b"\t") { None } else { Line::parse(bytes) };
        match event {
            Some(line) => self.event_line(bytes, &line),
            None => self.other_line(bytes),
        }
    }

    fn other_line(&mut self, bytes: &[u8]) {
        if let Some(frame) = frame::in_perf_chain(bytes) {
            self.chain.of_perf += 1;
            self.hold(frame);
        } else if let Some(frame) = frame::in_ftrace_stack(bytes) {
            self.chain.of_ftrace_user_stack += usize::from(self.chain.is_user_stack);
            self.hold(frame);
        } else if !self.pending.text.is_empty() && frame::is_source_line(bytes) {
            self.pending.text.push(b'\n');
            self.pending.text.extend(bytes);
        } else if !frame::is_blank_line(bytes) {
            self.end_chain();
            if let Some(scan::Notice::Lost { cpu, .. }) = scan::parse_notice(bytes) {
                self.owners.forget(cpu, self.out);
            }
            self.place = None;
        }
    }

    fn hold(&mut self, frame: &[u8]) {
        if std::mem::take(&mut self.pending.is_on_sample_line) {
            self.pending.text.clear();
        }
        self.add_pending();
        self.pending.text.extend(frame);
    }

    fn add_pending(&mut self) {
        let mut text = std::mem::take(&mut self.pending.text);
        if !text.is_empty() {
            self.add_frame(&text);
        }
        text.clear();
        self.pending = Pending { text, is_on_sample_line: false };
    }

    fn end_chain(&mut self) {
        self.add_pending();
        let length = std::mem::take(&mut self.chain);
        if length.of_perf == PERF_CHAIN_FRAMES || length.of_ftrace_user_stack == FTRACE_USER_FRAMES {
            let truncation = self.out.truncation_frame();
            if let Some(frames) = self.frames().filter(|frames| frames.last() != Some(&truncation)) {
                frames.push(truncation);
            }
        }
        self.end_sample();
    }

    fn event_line(&mut self, bytes: &[u8], line: &Line) {
        self.end_chain();
        self.chain.is_user_stack = line.event == b"user_stack" || bytes.ends_with(b"<user stack trace>");
        self.place = Some((line.cpu, line.context()));
        if line.event == b"sched_blocked_reason" {
            self.blocked_reason(line);
        } else if is_about_a_stack(line) {
            return;
        }
        if let Some(sampled) = sample::parse(line) {
            let is_idle = line.task.tid == 0;
            let task = self
                .file
                .namespace
                .as_ref()
                .filter(|_| !is_idle)
                .map_or(line.task, |ids| ids.on_host(line.task, line.time));
            let event = sampled.event.to_vec();
            let tid = Tid(task.tid as u32);
            self.sample =
                Some(Sample { event, tid, time: line.time, period: sampled.period, frames: Vec::new() });
            self.pending.text.extend(frame::last_on_line(sampled.fields).unwrap_or_default());
            self.pending.is_on_sample_line = true;
            return;
        }
        let event =
            body::parse(line, &self.file.states, Kinds::SWITCHES | Kinds::WAKE_UPS, &mut Payloads::default());
        let event = event.ok().flatten().filter(|event| !self.file.is_of_another_instance(bytes, event));
        let role = event.and_then(|event| event.stack_role(self.out.has_waking));
        self.owners.event(line.cpu, line.context(), line.time, role, self.out);
    }

    /// `pid=12 iowait=0 caller=msleep+0x18/0x24`
    fn blocked_reason(&mut self, line: &Line) -> Option<()> {
        let tid = number_field(&mut Scanner(line.body), b"pid=")?;
        let body = text(line.body);
        let caller = frame::bare_name(body.split_once("caller=")?.1.split(' ').next()?);
        if !caller.is_empty() && !caller.starts_with("0x") {
            let frame = self.out.named_frame(Module::linux_kernel(), None, caller);
            let stack = self.out.stack(&[frame]);
            self.out.stacks.add(Role::Stopped, Tid(tid as u32), Occurrence::new(line.time, stack));
        }
        Some(())
    }

    fn frames(&mut self) -> Option<&mut Vec<FrameId>> {
        match &mut self.sample {
            Some(sample) => Some(&mut sample.frames),
            None => self.place.and_then(|(cpu, context)| self.owners.frames(cpu, context)),
        }
    }

    fn add_frame(&mut self, bytes: &[u8]) {
        let Some(is_return) = self.frames().map(|frames| !frames.is_empty()) else { return };
        let is_plain = self.inlined.is_empty();
        let known =
            self.known.get(bytes).and_then(|frames| frames[usize::from(is_return)]).filter(|_| is_plain);
        let Some(frame) = known.or_else(|| self.parse_frame(&text(bytes), is_return)) else { return };
        if known.is_none() && is_plain {
            self.known.entry(bytes.to_vec()).or_default()[usize::from(is_return)] = Some(frame);
        }
        self.frames().into_iter().for_each(|frames| frames.push(frame));
    }

    fn parse_frame(&mut self, lines: &str, is_return: bool) -> Option<FrameId> {
        let (line, source_line) = lines.split_once('\n').unwrap_or((lines, ""));
        let PrintedFrame { offset, function, module, is_inlined } =
            frame::from_ftrace(line).or_else(|| frame::from_perf(line))?;
        if offset == Some(TRUNCATION_ADDRESS) {
            return Some(self.out.truncation_frame());
        }
        if let Some(function) = function {
            let mut symbol = Symbol::named(function);
            if let Some((file, number)) = frame::source_place(source_line) {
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
            given: (!symbols.is_empty()).then(|| symbols.into()),
        }))
    }

    fn end_sample(&mut self) {
        self.inlined.clear();
        let Some(Sample { event, tid, time, period, frames }) = self.sample.take() else { return };
        let stack = self.out.stack(&frames);
        let OfOneEvent { samples, lacks_periods } = self.samples.entry(event).or_default();
        samples.push((tid, Occurrence { weight: period.unwrap_or(1), ..Occurrence::new(time, stack) }));
        *lacks_periods |= period.is_none();
    }

    fn finish(mut self) {
        self.end_chain();
        self.owners.finish(self.out);
        let names: Vec<String> = self.samples.keys().map(|event| text(event)).collect();
        let Some(best) = names.iter().min_by_key(|name| Unit::of_event(name) as u8) else { return };
        let mut unit = Unit::of_event(best);
        let mut used = vec![EventName::parse(best)];
        let mut unused = Vec::new();
        for (name, OfOneEvent { samples, lacks_periods }) in names.iter().zip(self.samples.into_values()) {
            if name != best {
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
                self.out.stacks.add(Role::Sample, tid, sample);
            }
        }
        let event = if used.len() > 1 { used[0].counter } else { best };
        self.out.stacks.sampling = Sampling { event: event.to_owned(), unit };
        self.out.note_unused_events(unused.into_iter());
    }
}
