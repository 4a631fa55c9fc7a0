//! The pass that reads samples and blocked reasons. Their stacks and names are interned for each sequence.

use rustc_hash::FxHashMap;

use super::Perfetto;
use super::packets::for_each_packet;
use super::schema::{STATE_CLEARED, bundle, event, interned, packet, sample};
use super::timebase::Timebase;
use crate::base::bytes::text;
use crate::base::error::Fallible;
use crate::base::monitor::Monitor;
use crate::base::wire::{self, fields, repeated};
use crate::event::{Problems, Tid, Time};
use crate::stacks::{
    Collector, FrameId, Module, ModuleKind, Occurrence, Role, Sampling, StackId, Symbol, Symbols,
};

#[derive(Default)]
struct Sequence {
    /// By table and id, until a sample needs them.
    entries: FxHashMap<(u32, u64), Vec<u8>>,
    /// By id, and whether unwinding failed.
    stacks: FxHashMap<(u64, bool), StackId>,
    timebase: Option<Timebase>,
}

pub fn read(trace: &Perfetto, out: &mut Collector, monitor: &Monitor) -> Fallible<()> {
    let mut sequences: FxHashMap<u64, Sequence> = FxHashMap::default();
    let mut added_names: FxHashMap<String, FxHashMap<u64, Symbols>> = FxHashMap::default();
    let mut used: Option<Sampling> = None;
    let mut stackless: u64 = 0;
    monitor.begin("reading stacks", trace.source.len());
    for_each_packet(&trace.source, monitor, &mut Problems::default(), |packet| {
        let number = |field: u32| wire::number(packet.body, field).unwrap_or(0);
        if number(packet::MACHINE_ID) != 0 || out.flow().is_break() {
            return Ok(());
        }
        let sequence = sequences.entry(number(packet::SEQUENCE_ID)).or_default();
        if number(packet::SEQUENCE_FLAGS) & STATE_CLEARED != 0
            || number(packet::INCREMENTAL_STATE_CLEARED) != 0
        {
            *sequence = Sequence { timebase: sequence.timebase.take(), ..Sequence::default() };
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
                        stackless += 1;
                        continue;
                    };
                    let timebase = sequence.timebase.get_or_insert_with(|| Timebase::parse(&[]));
                    let occurrence =
                        Occurrence::new(trace.samples.time(packet.body, number(packet::SEQUENCE_ID)), stack);
                    if timebase.is_switch {
                        out.samples_of_switches.push((Tid(tid as u32), occurrence));
                    } else if *used.get_or_insert_with(|| timebase.sampling.clone()) == timebase.sampling {
                        out.stacks.add(
                            Role::Sample,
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
    out.stacks.sampling = used.unwrap_or_default();
    let timebases = sequences.values().filter_map(|sequence| sequence.timebase.as_ref());
    let unused: Vec<&Timebase> = timebases
        .filter(|timebase| !timebase.is_switch && timebase.sampling != out.stacks.sampling)
        .collect();
    if out.stacks.has(Role::Sample) {
        out.note_unused_events(unused.iter().map(|timebase| timebase.sampling.event.as_str()));
    }
    if stackless > 0 {
        out.note(format!("The recorder took no stack for {stackless} samples, which are left out."));
    }
    out.stacks.table.name_frames(|module, frame| added_names.get(&module.path)?.get(&frame.offset?).cloned());
    Ok(())
}

/// Takes what `traceconv symbolize` appends: a path, and the functions at some addresses.
fn learn_names(message: &[u8], names: &mut FxHashMap<String, FxHashMap<u64, Symbols>>) {
    let string = |message: &[u8], number: u32| {
        wire::find(message, number).map(|field| text(field.bytes)).filter(|text| !text.is_empty())
    };
    let names = names.entry(string(message, 1).unwrap_or_default()).or_default();
    for address in fields(message).filter(|field| field.number == 3) {
        let symbol = |line: wire::Field| {
            let number = wire::number(line.bytes, 3).filter(|&number| number > 0).map(|number| number as u32);
            Some(Symbol {
                function: string(line.bytes, 1)?.into(),
                file: string(line.bytes, 2).map(Into::into),
                line: number,
            })
        };
        let symbols: Symbols =
            fields(address.bytes).filter(|field| field.number == 2).filter_map(symbol).collect();
        names.extend(
            wire::number(address.bytes, 1).filter(|_| !symbols.is_empty()).map(|address| (address, symbols)),
        );
    }
}

impl Sequence {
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

    fn stack(&mut self, id: u64, is_cut_short: bool, out: &mut Collector) -> Option<StackId> {
        if let Some(&known) = self.stacks.get(&(id, is_cut_short)) {
            return Some(known);
        }
        let ids = repeated(self.entry(interned::STACKS, Some(id))?, interned::CONTENT);
        let mut frames: Vec<FrameId> = ids.map(|frame| self.frame(frame, out)).collect::<Option<_>>()?;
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

    /// Android's kernels say in which function a thread was in an uninterruptible wait.
    fn blocked_reasons(&self, bundle: &[u8], clock_offset: i64, out: &mut Collector) {
        for event in fields(bundle).filter(|field| field.number == bundle::EVENT) {
            if let Some(reason) = wire::find(event.bytes, event::BLOCKED_REASON)
                && let Some(caller) = self.string(interned::KERNEL_SYMBOLS, wire::number(reason.bytes, 2))
                && let (Some(tid), Some(nanos)) =
                    (wire::number(reason.bytes, 1), wire::number(event.bytes, event::TIMESTAMP))
            {
                let frame = out.named_frame(Module::linux_kernel(), None, &text(caller));
                let occurrence =
                    Occurrence::new(Time::from_nanos(nanos).shifted(clock_offset), out.stack(&[frame]));
                out.stacks.add(Role::Stopped, Tid(tid as u32), occurrence);
            }
        }
    }
}
