//! The pass that reads a Perfetto trace's stacks: those of CPU samples, and the single frames of
//! `sched_blocked_reason`. Stacks, frames and names are all interned by each sequence.
//!
//! A *sequence* is one writer's packets. It can *intern* a value: define it once, and then refer to it by an id. Its
//! *timebase* is the event that triggers its samples.

use rustc_hash::FxHashMap;

use super::file::PerfettoFile;
use super::packets::for_each_packet;
use super::schema::{blocked_reason, bundle, event, interned, packet, sample};
use super::sequence::clears_state;
use super::timebase::Timebase;
use crate::base::bytes::text;
use crate::base::error::Fallible;
use crate::base::monitor::Monitor;
use crate::base::wire::{self, fields, repeated};
use crate::event::{Problems, Tid, Time};
use crate::stacks::{
    Collector, FrameId, Module, ModuleKind, Occurrence, Sampling, StackId, StackRole, Symbol, Symbols,
};

/// What one sequence has interned, and what triggers its samples.
#[derive(Default)]
struct SampleSequence {
    /// The encoded entries by table and id. They are parsed only when a sample needs them.
    entries: FxHashMap<(u32, u64), Vec<u8>>,
    /// The stacks built so far, by interned id and by whether unwinding failed.
    stacks: FxHashMap<(u64, bool), StackId>,
    timebase: Option<Timebase>,
}

pub fn read(trace: &PerfettoFile, out: &mut Collector, monitor: &Monitor) -> Fallible<()> {
    let mut sequences: FxHashMap<u64, SampleSequence> = FxHashMap::default();
    let mut added_names: FxHashMap<String, FxHashMap<u64, Symbols>> = FxHashMap::default();
    // Samples of different events cannot be added up, so only those of the first event seen are used.
    let mut used_sampling: Option<Sampling> = None;
    let mut stackless_samples: u64 = 0;
    monitor.begin("reading stacks", trace.source.len());
    for_each_packet(&trace.source, monitor, &mut Problems::default(), |packet| {
        let number = |field: u32| wire::number(packet.body, field).unwrap_or(0);
        if number(packet::MACHINE_ID) != 0 || out.flow().is_break() {
            return Ok(());
        }
        let sequence = sequences.entry(number(packet::SEQUENCE_ID)).or_default();
        if clears_state(packet.body) {
            *sequence = SampleSequence { timebase: sequence.timebase.take(), ..SampleSequence::default() };
        }
        sequence.learn(packet.body);
        for field in fields(packet.body) {
            match field.number {
                packet::FTRACE_EVENTS => sequence.blocked_reasons(field.bytes, trace.clock_offset, out),
                packet::MODULE_SYMBOLS => learn_names(field.bytes, &mut added_names),
                packet::PERF_SAMPLE if let Some(tid) = wire::number(field.bytes, sample::TID) => {
                    let is_cut_short =
                        wire::number(field.bytes, sample::UNWIND_ERROR) > Some(sample::NO_UNWIND_ERROR);
                    let Some(stack) = wire::number(field.bytes, sample::STACK)
                        .and_then(|id| sequence.stack(id, is_cut_short, out))
                    else {
                        stackless_samples += 1;
                        continue;
                    };
                    // A sequence that names no timebase has that of an empty message, which is `cpu-clock`.
                    let timebase = sequence.timebase.get_or_insert_with(|| Timebase::parse(&[]));
                    let occurrence =
                        Occurrence::new(trace.samples.time(packet.body, number(packet::SEQUENCE_ID)), stack);
                    if timebase.is_switch {
                        out.samples_of_switches.push((Tid(tid as u32), occurrence));
                        continue;
                    }
                    let first_sampling = used_sampling.get_or_insert_with(|| timebase.sampling.clone());
                    if *first_sampling == timebase.sampling {
                        out.stacks.add(
                            StackRole::Sample,
                            Tid(tid as u32),
                            Occurrence { weight: timebase.weight, ..occurrence },
                        );
                    }
                }
                _ => {}
            }
        }
        Ok(())
    })?;
    out.stacks.sampling = used_sampling.unwrap_or_default();
    let timebases = sequences.values().filter_map(|sequence| sequence.timebase.as_ref());
    let unused: Vec<&Timebase> = timebases
        .filter(|timebase| !timebase.is_switch && timebase.sampling != out.stacks.sampling)
        .collect();
    if out.stacks.has(StackRole::Sample) {
        out.note_unused_events(unused.iter().map(|timebase| timebase.sampling.event.as_str()));
    }
    if stackless_samples > 0 {
        out.note(format!("The recorder took no stack for {stackless_samples} samples, which are left out."));
    }
    out.stacks.table.name_frames(|module, frame| added_names.get(&module.path)?.get(&frame.offset?).cloned());
    Ok(())
}

/// Adds a `ModuleSymbols` packet, which `traceconv symbolize` appends, to `names`: the functions by path and address.
fn learn_names(message: &[u8], names: &mut FxHashMap<String, FxHashMap<u64, Symbols>>) {
    const PATH: u32 = 1;
    const ADDRESS_SYMBOLS: u32 = 3;
    // Within an address's symbols. It has several lines if functions were inlined there.
    const ADDRESS: u32 = 1;
    const LINE: u32 = 2;
    // Within a line.
    const FUNCTION: u32 = 1;
    const FILE: u32 = 2;
    const LINE_NUMBER: u32 = 3;
    let string = |message: &[u8], number: u32| {
        wire::find(message, number).map(|field| text(field.bytes)).filter(|text| !text.is_empty())
    };
    let names = names.entry(string(message, PATH).unwrap_or_default()).or_default();
    for address in fields(message).filter(|field| field.number == ADDRESS_SYMBOLS) {
        let symbol = |line: wire::Field| {
            let number = wire::number(line.bytes, LINE_NUMBER)
                .filter(|&number| number > 0)
                .map(|number| number as u32);
            Some(Symbol {
                function: string(line.bytes, FUNCTION)?.into(),
                file: string(line.bytes, FILE).map(Into::into),
                line: number,
            })
        };
        let symbols: Symbols =
            fields(address.bytes).filter(|field| field.number == LINE).filter_map(symbol).collect();
        if !symbols.is_empty()
            && let Some(address) = wire::number(address.bytes, ADDRESS)
        {
            names.insert(address, symbols);
        }
    }
}

impl SampleSequence {
    /// Takes in a packet's interned data and defaults.
    fn learn(&mut self, body: &[u8]) {
        for field in fields(body) {
            match field.number {
                packet::INTERNED_DATA => {
                    for entry in fields(field.bytes) {
                        let id = wire::number(entry.bytes, interned::ID).unwrap_or(0);
                        self.entries.insert((entry.number, id), entry.bytes.to_vec());
                    }
                }
                packet::DEFAULTS => {
                    self.timebase = Timebase::in_defaults(field.bytes).or(self.timebase.take())
                }
                _ => {}
            }
        }
    }

    fn entry(&self, table: u32, id: Option<u64>) -> Option<&[u8]> {
        self.entries.get(&(table, id?)).map(Vec::as_slice)
    }

    fn string(&self, table: u32, id: Option<u64>) -> Option<&[u8]> {
        Some(wire::find(self.entry(table, id)?, interned::CONTENT)?.bytes)
    }

    /// Builds the interned stack with this id. `None` if the stack or one of its frames is not defined.
    fn stack(&mut self, id: u64, is_cut_short: bool, out: &mut Collector) -> Option<StackId> {
        if let Some(&known) = self.stacks.get(&(id, is_cut_short)) {
            return Some(known);
        }
        let ids = repeated(self.entry(interned::STACKS, Some(id))?, interned::CONTENT);
        let mut frames: Vec<FrameId> = ids.map(|frame| self.frame(frame, out)).collect::<Option<_>>()?;
        // Perfetto lists the outermost frame first.
        frames.reverse();
        if is_cut_short {
            out.truncate(&mut frames);
        }
        Some(*self.stacks.entry((id, is_cut_short)).or_insert(out.stack(&frames)))
    }

    fn frame(&self, id: u64, out: &mut Collector) -> Option<FrameId> {
        let frame = self.entry(interned::FRAMES, Some(id))?;
        let function = text(
            self.string(interned::FUNCTIONS, wire::number(frame, interned::FRAME_FUNCTION))
                .unwrap_or_default(),
        );
        let mapping =
            self.entry(interned::MAPPINGS, wire::number(frame, interned::FRAME_MAPPING)).unwrap_or_default();
        let parts = repeated(mapping, interned::MAPPING_PATH)
            .filter_map(|part| self.string(interned::PATHS, Some(part)));
        let path: String = parts.map(|part| format!("/{}", text(part))).collect();
        if path == "/kernel" {
            return Some(out.named_frame(Module::linux_kernel(), None, &function));
        }
        let build_id = self
            .string(interned::BUILD_IDS, wire::number(mapping, interned::MAPPING_BUILD_ID))
            .unwrap_or_default()
            .to_vec();
        let module = Module {
            build_id,
            ..Module::new(if path.is_empty() { "[unknown]" } else { &path }, ModuleKind::LinkedElf)
        };
        Some(out.named_frame(module, wire::number(frame, interned::FRAME_ADDRESS), &function))
    }

    /// Reads `sched_blocked_reason` events, in which Android's kernels name the function where a thread waited
    /// uninterruptibly.
    fn blocked_reasons(&self, bundle: &[u8], clock_offset: i64, out: &mut Collector) {
        for event in fields(bundle).filter(|field| field.number == bundle::EVENT) {
            if let Some(reason) = wire::find(event.bytes, event::BLOCKED_REASON)
                && let Some(caller) =
                    self.string(interned::KERNEL_SYMBOLS, wire::number(reason.bytes, blocked_reason::CALLER))
                && let (Some(tid), Some(nanos)) = (
                    wire::number(reason.bytes, blocked_reason::PID),
                    wire::number(event.bytes, event::TIMESTAMP),
                )
            {
                let frame = out.named_frame(Module::linux_kernel(), None, &text(caller));
                let occurrence =
                    Occurrence::new(Time::from_nanos(nanos).shifted(clock_offset), out.stack(&[frame]));
                out.stacks.add(StackRole::Stopped, Tid(tid as u32), occurrence);
            }
        }
    }
}
