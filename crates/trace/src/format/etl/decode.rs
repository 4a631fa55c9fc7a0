//! Kernel event payloads, turned into events.

use std::ops::Range;

use super::compact::{self, Entry};
use super::record::{Class, Events, RawEvent, hook};
use super::scan::kinds_of;
use super::{Etl, marks};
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

pub fn decode(
    etl: &Etl,
    chunk: &Chunk,
    wanted: Kinds,
    scratch: &mut Scratch,
    out: &mut Decoded,
) -> Fallible<()> {
    let part = &etl.parts[chunk.detail as usize];
    let buffer = &etl.buffers[part.buffer];
    let data = if !part.sifted.is_empty() {
        &part.sifted[..]
    } else if buffer.is_compressed() {
        let (data, _) = buffer.events(&etl.source, scratch)?;
        data.get(part.events.start..).unwrap_or_default()
    } else {
        // The last event's padding need not be in the file.
        let end = chunk.bytes.end.min(etl.source.len());
        Chunk { bytes: chunk.bytes.start..end, ..chunk.clone() }.read(
            &etl.source,
            &mut scratch.read,
            &mut out.problems,
        )?
    };
    // A buffer's modules lie among its other events, and have a chunk of their own.
    let wanted = wanted.within(chunk.kinds);
    let mut decoder = Decoder { etl, cpu: buffer.cpu(), wanted, out, entries: Vec::new(), unpaired: None };
    Events::new(data).visit_all(
        #[inline(always)]
        |event| {
            let (Class::Kernel(hook), Some(ticks)) = (event.class, event.ticks()) else { return };
            if wanted.any_of(kinds_of(hook))
                && decoder.event(&{ event }, hook, etl.header.clock.time(ticks)).is_none()
            {
                decoder.out.problems.damaged("an event in the buffer", buffer.bytes.start);
            }
        },
    );
    decoder.pair(part.next_outgoing);
    Ok(())
}

struct Decoder<'a> {
    etl: &'a Etl,
    cpu: u32,
    wanted: Kinds,
    out: &'a mut Decoded,
    entries: Vec<Entry>,
    /// The record of the latest compact switch, which has no incoming thread yet.
    unpaired: Option<usize>,
}

pub fn thread_state(state: u8, reason: u8) -> ThreadState {
    match state {
        // Ready, Running (the idle thread), Standby, DeferredReady.
        1 | 2 | 3 | 7 => ThreadState::Runnable,
        4 => ThreadState::Dead,
        5 | 8 => ThreadState::Waiting(WaitReason::windows(reason)),
        6 => ThreadState::Waiting(WaitReason::TRANSITION),
        9 => ThreadState::Waiting(WaitReason::PROCESS_IN_SWAP),
        _ => ThreadState::Unknown,
    }
}

fn tid_at(payload: &[u8], at: usize) -> Option<Tid> {
    u32_at(payload, at).filter(|&tid| tid != u32::MAX).map(Tid)
}

pub fn utf16_name(bytes: &[u8]) -> Option<String> {
    let units =
        bytes.as_chunks().0.iter().map(|&unit| u16::from_le_bytes(unit)).take_while(|&unit| unit != 0);
    Some(String::from_utf16_lossy(&units.collect::<Vec<u16>>())).filter(|name| !name.is_empty())
}

impl Decoder<'_> {
    #[inline(always)]
    fn push(&mut self, event: Event) {
        in_place::push(&mut self.out.records, event.into());
    }

    /// `None` if the payload is too short.
    #[inline]
    fn event(&mut self, event: &RawEvent, hook: u16, time: Time) -> Option<()> {
        match hook {
            hook::SWITCH => self.switch(event, time)?,
            hook::COMPACT_BATCH => self.batch(event),
            hook::READY_THREAD => {
                let [_, _, _, _, _, _, flags] = array(event.payload, 0)?;
                let context = if flags & 1 != 0 { WakeContext::Dpc } else { WakeContext::Thread };
                let tid = tid_at(event.payload, 0)?;
                let running = event.running().map(Tid);
                self.push(Event::WakeUp(WakeUp {
                    names_running: true,
                    time,
                    cpu: Some(self.cpu),
                    tid,
                    running,
                    context,
                    target: None,
                }));
            }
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
    fn switch(&mut self, event: &RawEvent, time: Time) -> Option<()> {
        let payload = event.payload.get(..if event.version <= 1 { 16 } else { 24 })?;
        if event.version > NEWEST_SWITCH_VERSION {
            self.out.problems.add(ProblemKind::UnknownVersion, 1, || {
                format!("context switches are of version {}, newer than runlane knows; their known fields were read", event.version)
            });
        }
        self.push(Event::Switch(ContextSwitch {
            time,
            cpu: Some(self.cpu),
            outgoing: tid_at(payload, 4),
            outgoing_state: thread_state(payload[14], payload[12]),
            outgoing_priority: Some((payload[9] as i8).into()),
            incoming: tid_at(payload, 0),
            incoming_priority: Some((payload[8] as i8).into()),
            sides: Sides::Both,
        }));
        Some(())
    }

    fn batch(&mut self, event: &RawEvent) {
        let mut entries = std::mem::take(&mut self.entries);
        // The index has reported an unreadable batch already.
        if compact::read(event, &mut entries).is_err() {
            self.pair(None);
        }
        for entry in &entries {
            let time = self.etl.header.clock.time(entry.ticks);
            let outgoing_state = self.compact_state(entry);
            if self.wanted.any_of(Kinds::COMPACT_SWITCHES) {
                self.push(Event::CompactSwitch(CompactContextSwitch {
                    time,
                    cpu: self.cpu,
                    outgoing: entry.tid,
                    outgoing_state,
                    outgoing_priority: entry.priority,
                    incoming_wait_ticks: entry.incoming_wait,
                }));
            }
            if self.wanted.any_of(Kinds::SWITCHES) {
                self.pair(Some(entry.tid));
                self.unpaired = Some(self.out.records.len());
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

    /// The thread that goes out next is the one that came in.
    #[inline]
    fn pair(&mut self, next_outgoing: Option<Tid>) {
        let unpaired = self.unpaired.take().map(|record| &mut self.out.records[record].body);
        if let (Some(Body::Event(Event::Switch(switch))), Some(_)) = (unpaired, next_outgoing) {
            switch.incoming = next_outgoing;
            switch.sides = Sides::Both;
        }
    }

    #[inline]
    fn compact_state(&mut self, entry: &Entry) -> ThreadState {
        let Some(code) = entry.code else { return ThreadState::Runnable };
        let state = match code.checked_sub(self.etl.wait_reasons) {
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

    fn thread(&mut self, event: &RawEvent, hook: u16, time: Time) -> Option<()> {
        let pid = Some(Pid(u32_at(event.payload, 0)?));
        let tid = Tid(u32_at(event.payload, 4)?);
        if tid == Tid::IDLE {
            return Some(());
        }
        let name_at = match hook {
            hook::THREAD_SET_NAME => Some(8),
            // Newer Windows appends a name and still calls the event version 3.
            _ => (event.version >= 3).then_some(16 + 7 * event.pointer_size),
        };
        let name = name_at.and_then(|at| utf16_name(event.payload.get(at..)?));
        match hook {
            hook::THREAD_START => self.push(Event::ThreadStart(ThreadStart { time, tid, pid })),
            hook::THREAD_END => self.push(Event::ThreadExit(ThreadExit { time, tid, pid })),
            _ => {}
        }
        self.push(Event::ThreadInfo(ThreadInfo { time, tid, pid, name }));
        if self.wanted.any_of(Kinds::START_ADDRESSES) && hook != hook::THREAD_SET_NAME && event.version >= 2 {
            // The limits of its two stacks and its affinity come first.
            let address = event.pointer_at(8 + 5 * event.pointer_size)?;
            self.push(Event::StartAddress(StartAddress { time, tid, pid: pid?, address }));
        }
        Some(())
    }

    fn process(&mut self, event: &RawEvent, hook: u16, time: Time) -> Option<()> {
        let payload = event.payload;
        let pointer = event.pointer_size;
        let pid = Pid(u32_at(payload, pointer)?);
        let name_at = process_name_at(event);
        let name = payload.get(name_at..).map(|name| text(until_nul(name))).filter(|name| !name.is_empty());
        let change = match hook {
            hook::PROCESS_START => ProcessChange::Start,
            hook::PROCESS_END => ProcessChange::Exit,
            _ => ProcessChange::Rundown,
        };
        let after_name = payload.get(name_at..).and_then(|rest| rest.get(until_nul(rest).len() + 1..));
        self.push(Event::Process(Box::new(Process {
            name,
            parent: u32_at(payload, pointer + 4).filter(|&parent| parent != 0).map(Pid),
            command_line: after_name.filter(|_| event.version >= 2).and_then(utf16_name),
            ..Process::new(time, pid, change)
        })));
        Some(())
    }

    fn module(&mut self, event: &RawEvent, time: Time) -> Option<()> {
        let (addresses, pid, path) = image_parts(event)?;
        self.push(Event::Module(Box::new(Module { time, pid, addresses, path })));
        Some(())
    }
}

/// Where the program's name is in the payload of a process event. Its command line follows the name.
pub fn process_name_at(event: &RawEvent) -> usize {
    let pointer = event.pointer_size;
    let sid =
        pointer + 16 + if event.version >= 3 { pointer } else { 0 } + if event.version >= 4 { 4 } else { 0 };
    match event.payload.get(sid + 2 * pointer..) {
        Some(&[1, authorities, ..]) => sid + 2 * pointer + 8 + 4 * usize::from(authorities),
        _ => sid + 4,
    }
}

/// Of an image's load, unload or rundown.
pub fn image_parts(event: &RawEvent) -> Option<(Range<u64>, Pid, String)> {
    let pointer = event.pointer_size;
    let base = event.pointer_at(0)?;
    let size = event.pointer_at(pointer)?;
    let path_at = if event.version >= 2 { 3 * pointer + 32 } else { 2 * pointer + 4 };
    let path = utf16_name(event.payload.get(path_at..)?).unwrap_or_default();
    Some((base..base.saturating_add(size), Pid(u32_at(event.payload, 2 * pointer)?), path))
}
