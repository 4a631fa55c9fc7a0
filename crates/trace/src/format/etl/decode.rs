//! Decodes the scheduler's part of an ETL into events: switches, wake-ups, threads, processes, images and marks.
//!
//! `kernel_events.rs` has the layouts of the payloads.
//!
//! A *hook* is the id of a kernel event's type. A *run* is a range of one buffer's events, which is decoded as a unit.
//! A compact *batch* is one event that packs many context switches, each naming only the thread that leaves the CPU. An
//! *image* is a loaded executable or library.

use super::compact::{self, CompactEntry};
use super::file::Etl;
use super::marks;
use super::payload::{ImageEvent, process_name_offset, utf16_text};
use super::record::{Class, EtlEvent, EventIter, hook};
use crate::base::bytes::{array, text, u32_at, until_nul};
use crate::base::error::Fallible;
use crate::base::in_place;
use crate::event::{
    CompactContextSwitch, ContextSwitch, Event, Kinds, Mark, Module, Pid, ProblemKind, Process,
    ProcessChange, Sides, StartAddress, ThreadExit, ThreadInfo, ThreadStart, ThreadState, Tid, Time,
    WaitReason, WakeContext, WakeUp,
};
use crate::format::reader::{Body, Chunk, Decoded, Scratch};

const NEWEST_SWITCH_VERSION: u8 = 5;
/// In the flags of a ReadyThread event: a deferred procedure call woke the thread.
const READIED_BY_DPC: u8 = 1;

/// Decodes one chunk of the index, which is one run of events.
pub fn decode(
    etl: &Etl,
    chunk: &Chunk,
    wanted: Kinds,
    scratch: &mut Scratch,
    out: &mut Decoded,
) -> Fallible<()> {
    // A chunk's `detail` is the index of its run.
    let run = &etl.runs[chunk.detail as usize];
    let buffer = &etl.buffers[run.buffer];
    let data = if !run.cached_events.is_empty() {
        &run.cached_events[..]
    } else if buffer.is_compressed() {
        let (data, _) = buffer.events(&etl.source, scratch)?;
        data.get(run.events.start..).unwrap_or_default()
    } else {
        // The last event's padding need not be in the file.
        let end = chunk.bytes.end.min(etl.source.len());
        let present = Chunk { bytes: chunk.bytes.start..end, ..chunk.clone() };
        present.read(&etl.source, &mut scratch.read, &mut out.problems)?
    };
    // A buffer's image events have a run of their own, which overlaps its other runs. Each run decodes only
    // its own kinds.
    let wanted = wanted.intersection(chunk.kinds);
    let mut decoder =
        RunDecoder { etl, cpu: buffer.cpu(), wanted, out, entries: Vec::new(), unpaired_switch: None };
    EventIter::new(data).visit_all(
        #[inline(always)]
        |event| {
            let (Class::Kernel(hook), Some(ticks)) = (event.class, event.ticks()) else { return };
            if !wanted.intersects(kinds_of(hook)) {
                return;
            }
            // Borrowing a copy lets `event` itself stay in registers.
            let is_too_short = decoder.event(&{ event }, hook, etl.header.clock.time(ticks)).is_none();
            if is_too_short {
                decoder.out.problems.damaged("an event in the buffer", buffer.bytes.start);
            }
        },
    );
    decoder.set_incoming(run.next_outgoing);
    Ok(())
}

struct RunDecoder<'a> {
    etl: &'a Etl,
    cpu: u32,
    wanted: Kinds,
    out: &'a mut Decoded,
    /// Scratch space for the entries of one batch.
    entries: Vec<CompactEntry>,
    /// The index in `out` of the latest compact switch, whose incoming thread is not known yet.
    unpaired_switch: Option<usize>,
}

/// Translates a Windows thread state. The wait `reason` counts only in a waiting state.
pub fn thread_state(state: u8, reason: u8) -> ThreadState {
    match state {
        // Ready, Running (the idle thread), Standby, DeferredReady.
        1 | 2 | 3 | 7 => ThreadState::Runnable,
        // Terminated.
        4 => ThreadState::Dead,
        // Waiting, GateWait.
        5 | 8 => ThreadState::Waiting(WaitReason::windows(reason)),
        6 => ThreadState::Waiting(WaitReason::TRANSITION),
        9 => ThreadState::Waiting(WaitReason::PROCESS_IN_SWAP),
        _ => ThreadState::Unknown,
    }
}

/// A tid of -1 stands for no thread.
fn tid_at(payload: &[u8], offset: usize) -> Option<Tid> {
    u32_at(payload, offset).filter(|&tid| tid != u32::MAX).map(Tid)
}

impl RunDecoder<'_> {
    #[inline(always)]
    fn push(&mut self, event: Event) {
        in_place::push(&mut self.out.records, event.into());
    }

    /// Decodes one event of a hook that [`kinds_of`] knows. Returns `None` if its payload is too short.
    #[inline]
    fn event(&mut self, event: &EtlEvent, hook: u16, time: Time) -> Option<()> {
        match hook {
            hook::SWITCH => self.switch(event, time)?,
            hook::COMPACT_BATCH => self.batch(event),
            hook::READY_THREAD => {
                let [_, _, _, _, _, _, flags] = array(event.payload, 0)?;
                let context =
                    if flags & READIED_BY_DPC != 0 { WakeContext::Dpc } else { WakeContext::Thread };
                let tid = tid_at(event.payload, 0)?;
                let running_tid = event.running_tid().map(Tid);
                self.push(Event::WakeUp(WakeUp {
                    names_running: true,
                    time,
                    cpu: Some(self.cpu),
                    tid,
                    running: running_tid,
                    context,
                    target: None,
                }));
            }
            // runlane's own marks were collected by the scan.
            hook::MARK if marks::parse_own(event).is_some() => {}
            hook::MARK => {
                let text = text(until_nul(event.payload));
                self.push(Event::Mark(Box::new(Mark { time, id: None, end: None, text, thread: None })));
            }
            hook::PROCESS_START..=hook::PROCESS_DC_END => self.process(event, hook, time)?,
            hook::THREAD_START..=hook::THREAD_DC_END | hook::THREAD_SET_NAME => {
                self.thread(event, hook, time)?
            }
            hook::IMAGE_LOAD_AS_PROCESS | hook::IMAGE_LOAD | hook::IMAGE_UNLOAD..=hook::IMAGE_DC_END => {
                self.module(event, time)?;
            }
            _ => debug_assert!(false, "`kinds_of` lists the hook {hook:#x}, which has no decoder"),
        }
        Some(())
    }

    #[inline]
    fn switch(&mut self, event: &EtlEvent, time: Time) -> Option<()> {
        let payload_bytes = if event.version <= 1 { 16 } else { 24 };
        let payload = event.payload.get(..payload_bytes)?;
        if event.version > NEWEST_SWITCH_VERSION {
            self.out.problems.add(ProblemKind::UnknownVersion, 1, || {
                format!("context switches are of version {}, newer than runlane knows; their known fields were read", event.version)
            });
        }
        let (state, wait_reason) = (payload[14], payload[12]);
        self.push(Event::Switch(ContextSwitch {
            time,
            cpu: Some(self.cpu),
            outgoing: tid_at(payload, 4),
            outgoing_state: thread_state(state, wait_reason),
            outgoing_priority: Some((payload[9] as i8).into()),
            incoming: tid_at(payload, 0),
            incoming_priority: Some((payload[8] as i8).into()),
            sides: Sides::Both,
        }));
        Some(())
    }

    /// Decodes a batch of compact switches.
    fn batch(&mut self, event: &EtlEvent) {
        let mut entries = std::mem::take(&mut self.entries);
        // The scan has reported a damaged batch already. The switch before it cannot be paired.
        let is_damaged = compact::read(event, &mut entries).is_err();
        if is_damaged {
            self.set_incoming(None);
        }
        for entry in &entries {
            let time = self.etl.header.clock.time(entry.ticks);
            let outgoing_state = self.outgoing_state(entry);
            if self.wanted.intersects(Kinds::COMPACT_SWITCHES) {
                self.push(Event::CompactSwitch(CompactContextSwitch {
                    time,
                    cpu: self.cpu,
                    outgoing: entry.tid,
                    outgoing_state,
                    outgoing_priority: entry.priority,
                    incoming_wait_ticks: entry.incoming_wait,
                }));
            }
            if self.wanted.intersects(Kinds::SWITCHES) {
                self.set_incoming(Some(entry.tid));
                self.unpaired_switch = Some(self.out.records.len());
                self.push(Event::Switch(ContextSwitch {
                    time,
                    cpu: Some(self.cpu),
                    outgoing: Some(entry.tid),
                    outgoing_state,
                    outgoing_priority: entry.priority,
                    incoming: None,
                    incoming_priority: None,
                    sides: Sides::Out,
                }));
            }
        }
        self.entries = entries;
    }

    /// Completes the latest compact switch: the thread that it brought in is the next one to leave the CPU. If that
    /// thread is unknown (`None`), the switch stays without an incoming thread.
    #[inline]
    fn set_incoming(&mut self, next_outgoing: Option<Tid>) {
        let unpaired_switch = self.unpaired_switch.take();
        if let Some(index) = unpaired_switch
            && next_outgoing.is_some()
            && let Body::Event(Event::Switch(switch)) = &mut self.out.records[index].body
        {
            switch.incoming = next_outgoing;
            switch.sides = Sides::Both;
        }
    }

    /// The state in which a compact switch's thread leaves the CPU.
    #[inline]
    fn outgoing_state(&mut self, entry: &CompactEntry) -> ThreadState {
        let Some(code) = entry.code else { return ThreadState::Runnable };
        let state = match code.checked_sub(self.etl.wait_reasons) {
            // The code is a thread state, so it gives no wait reason, and 0 stands in for one.
            Some(state) => thread_state(state, 0),
            None => ThreadState::Waiting(WaitReason::windows(code)),
        };
        if state == ThreadState::Unknown {
            self.out.problems.add(ProblemKind::CompactMismatch, 1, || {
                format!("a compact switch has code {code}, which is no state that a thread can leave in; what follows it is unknown")
            });
        }
        state
    }

    fn thread(&mut self, event: &EtlEvent, hook: u16, time: Time) -> Option<()> {
        let pid = Some(Pid(u32_at(event.payload, 0)?));
        let tid = Tid(u32_at(event.payload, 4)?);
        if tid == Tid::IDLE {
            return Some(());
        }
        let name_offset = match hook {
            hook::THREAD_SET_NAME => Some(8),
            // Newer Windows appends a name and still calls the event version 3.
            _ if event.version >= 3 => Some(16 + 7 * event.pointer_size),
            _ => None,
        };
        let name = name_offset.and_then(|offset| utf16_text(event.payload.get(offset..)?));
        match hook {
            hook::THREAD_START => self.push(Event::ThreadStart(ThreadStart { time, tid, pid })),
            hook::THREAD_END => self.push(Event::ThreadExit(ThreadExit { time, tid, pid })),
            _ => {}
        }
        self.push(Event::ThreadInfo(ThreadInfo { time, tid, pid, name }));
        if self.wanted.intersects(Kinds::START_ADDRESSES)
            && hook != hook::THREAD_SET_NAME
            && event.version >= 2
        {
            // The pid, the tid, the bounds of the thread's two stacks and its affinity come before the start address.
            let address = event.pointer_at(8 + 5 * event.pointer_size)?;
            self.push(Event::StartAddress(StartAddress { time, tid, pid: pid?, address }));
        }
        Some(())
    }

    fn process(&mut self, event: &EtlEvent, hook: u16, time: Time) -> Option<()> {
        let payload = event.payload;
        let pointer = event.pointer_size;
        let pid = Pid(u32_at(payload, pointer)?);
        let name_offset = process_name_offset(event);
        let name =
            payload.get(name_offset..).map(|name| text(until_nul(name))).filter(|name| !name.is_empty());
        let change = match hook {
            hook::PROCESS_START => ProcessChange::Start,
            hook::PROCESS_END => ProcessChange::Exit,
            _ => ProcessChange::Rundown,
        };
        let after_name = payload.get(name_offset..).and_then(|rest| rest.get(until_nul(rest).len() + 1..));
        let command_line = if event.version >= 2 { after_name.and_then(utf16_text) } else { None };
        self.push(Event::Process(Box::new(Process {
            name,
            parent: u32_at(payload, pointer + 4).filter(|&parent| parent != 0).map(Pid),
            command_line,
            ..Process::new(time, pid, change)
        })));
        Some(())
    }

    fn module(&mut self, event: &EtlEvent, time: Time) -> Option<()> {
        let image = ImageEvent::parse(event)?;
        let module = Module { time, pid: Pid(image.pid), addresses: image.addresses(), path: image.path };
        self.push(Event::Module(Box::new(module)));
        Some(())
    }
}

/// The kinds of event that this file decodes from a kernel event with this hook.
#[inline]
pub fn kinds_of(hook: u16) -> Kinds {
    match hook {
        hook::SWITCH => Kinds::SWITCHES,
        hook::COMPACT_BATCH => Kinds::SWITCHES | Kinds::COMPACT_SWITCHES,
        hook::READY_THREAD => Kinds::WAKE_UPS,
        hook::THREAD_START => Kinds::STARTS | Kinds::THREAD_INFO | Kinds::START_ADDRESSES,
        hook::THREAD_END => Kinds::EXITS | Kinds::THREAD_INFO | Kinds::START_ADDRESSES,
        hook::THREAD_DC_START | hook::THREAD_DC_END => Kinds::THREAD_INFO | Kinds::START_ADDRESSES,
        hook::THREAD_SET_NAME => Kinds::THREAD_INFO,
        hook::IMAGE_LOAD_AS_PROCESS | hook::IMAGE_LOAD | hook::IMAGE_UNLOAD..=hook::IMAGE_DC_END => {
            Kinds::MODULES
        }
        hook::PROCESS_START..=hook::PROCESS_DC_END => Kinds::PROCESSES,
        hook::MARK => Kinds::MARKS,
        _ => Kinds::NONE,
    }
}
