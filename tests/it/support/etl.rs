//! Writes ETL files from the published layouts.

use super::script::{EPOCH, Leaves, Script, Step};

#[derive(Clone, Copy)]
pub enum Clock {
    Counter { hertz: u64 },
    SystemTime,
    Cycles { megahertz: u32 },
}

pub struct Options {
    pub clock: Clock,
    pub first_tick: u64,
    pub pointer: usize,
    pub buffer_size: usize,
    pub compact: bool,
    /// Buffers are stored from the middle on, then from the start.
    pub circular: bool,
    /// A circular file that is well short of it has not wrapped.
    pub max_megabytes: u32,
    /// Buffers hold LZ77 streams of literals alone.
    pub compressed: bool,
    pub events_lost: u32,
    pub switch_version: u8,
    pub switch_bytes: usize,
    /// Gives build 19041 another count of wait reasons than the 40 that a reader would guess.
    pub wait_reasons: u8,
}

impl Default for Options {
    fn default() -> Options {
        Options {
            clock: Clock::Counter { hertz: 1_000_000_000 },
            first_tick: EPOCH,
            pointer: 8,
            buffer_size: 4096,
            compact: false,
            circular: false,
            max_megabytes: 0,
            compressed: false,
            events_lost: 0,
            switch_version: 2,
            switch_bytes: 24,
            wait_reasons: 40,
        }
    }
}

/// 2020-01-01T00:00:00Z
pub const START_FILETIME: u64 = 132_223_104_000_000_000;

pub fn put(bytes: &mut [u8], at: usize, value: &[u8]) {
    bytes[at..at + value.len()].copy_from_slice(value);
}

impl Options {
    pub fn ticks(&self, time: u64) -> u64 {
        let hertz = match self.clock {
            Clock::Counter { hertz } => hertz,
            Clock::SystemTime => 10_000_000,
            Clock::Cycles { megahertz } => u64::from(megahertz) * 1_000_000,
        };
        self.first_tick + (u128::from(time - EPOCH) * u128::from(hertz) / 1_000_000_000) as u64
    }

    pub fn perfinfo(&self, hook: u16, version: u8, ticks: u64, payload: &[u8]) -> Vec<u8> {
        let kind = if self.pointer == 8 { 0x11 } else { 0x10 };
        [
            &[version, 0, kind, 0xC0][..],
            &(16 + payload.len() as u16).to_le_bytes(),
            &hook.to_le_bytes(),
            &ticks.to_le_bytes(),
            payload,
        ]
        .concat()
    }

    pub fn system(&self, hook: u16, version: u8, tid: u32, ticks: u64, payload: &[u8]) -> Vec<u8> {
        let head = [version, 0, if self.pointer == 8 { 2 } else { 1 }, 0xC0];
        [
            &head[..],
            &(32 + payload.len() as u16).to_le_bytes(),
            &hook.to_le_bytes(),
            &tid.to_le_bytes(),
            &[0; 4],
            &ticks.to_le_bytes(),
            &[0; 8],
            payload,
        ]
        .concat()
    }

    pub fn thread(&self, hook: u16, ticks: u64, tid: u32, pid: u32, name: &[u8]) -> Vec<u8> {
        let name: Vec<u8> =
            String::from_utf8_lossy(name).encode_utf16().chain([0]).flat_map(u16::to_le_bytes).collect();
        self.system(
            hook,
            3,
            tid,
            ticks,
            &[&pid.to_le_bytes()[..], &tid.to_le_bytes(), &vec![0; 7 * self.pointer + 8], &name].concat(),
        )
    }

    pub fn process(&self, ticks: u64, pid: u32, name: &str) -> Vec<u8> {
        let pointer = vec![0; self.pointer];
        let system_sid = [1, 1, 0, 0, 0, 0, 0, 5, 18, 0, 0, 0];
        let payload = [
            &pointer[..],
            &pid.to_le_bytes(),
            &[0; 12],
            &pointer,
            &[0; 4],
            &pointer,
            &pointer,
            &system_sid,
            name.as_bytes(),
            &[0; 7],
        ]
        .concat();
        self.system(0x0303, 4, 0, ticks, &payload)
    }

    pub fn buffer(&self, cpu: u32, events: &[u8], is_header: bool) -> Vec<u8> {
        let mut bytes = vec![0; 72];
        let is_packed = self.compressed && !is_header;
        match is_packed {
            true => bytes.extend(events.chunks(32).flat_map(|literals| [&[0; 4], literals].concat())),
            false => bytes.extend(events),
        }
        if !self.compressed {
            bytes.resize(self.buffer_size, 0xFF);
        }
        for (at, value) in [(0, bytes.len()), (4, 72 + events.len()), (0x2C, 3), (0x30, 72 + events.len())] {
            put(&mut bytes, at, &(value as u32).to_le_bytes());
        }
        put(&mut bytes, 0x28, &(cpu as u16).to_le_bytes());
        put(&mut bytes, 0x34, &[if is_packed { 0x60 } else { 0x20 }, 0, if is_header { 4 } else { 0 }, 0]);
        bytes
    }

    pub fn header_buffer(&self, cpus: u32, buffers: u32) -> Vec<u8> {
        let tail = if self.pointer == 8 { 248 } else { 240 };
        let mut payload = vec![0; tail + 40];
        let mode = if self.circular { 2 } else { 1 } | if self.compressed { 0x0400_0000 } else { 0 };
        let (clock, hertz, megahertz) = match self.clock {
            Clock::Counter { hertz } => (1, hertz, 2000),
            Clock::SystemTime => (2, 3_000_000, 2000),
            Clock::Cycles { megahertz } => (3, 3_000_000, megahertz),
        };
        let fields = [
            (0, self.buffer_size as u32),
            (4, 0x0501_000A),
            (8, 19041),
            (12, cpus),
            (24, 156_250),
            (28, self.max_megabytes),
            (32, mode),
            (36, buffers),
        ];
        for (at, value) in fields.into_iter().chain([
            (44, self.pointer as u32),
            (48, self.events_lost),
            (52, megahertz),
            (tail + 24, clock),
        ]) {
            put(&mut payload, at, &value.to_le_bytes());
        }
        for (at, value) in [(16, START_FILETIME + 10_000_000), (tail + 8, hertz), (tail + 16, START_FILETIME)]
        {
            put(&mut payload, at, &value.to_le_bytes());
        }
        self.buffer(0, &self.system(0, 2, 0, self.first_tick, &payload), true)
    }

    /// Each CPU's events, in order.
    pub fn file(&self, cpus: &[Vec<Vec<u8>>]) -> Vec<u8> {
        let mut buffers = Vec::new();
        for (cpu, events) in (0..).zip(cpus) {
            let mut filled = vec![Vec::new()];
            for event in events {
                if 72 + filled.last().unwrap().len() + event.len() + 8 > self.buffer_size {
                    filled.push(Vec::new());
                }
                let last = filled.last_mut().unwrap();
                last.extend(event);
                last.resize(last.len().next_multiple_of(8), 0);
            }
            buffers.extend(
                filled
                    .iter()
                    .filter(|events| !events.is_empty())
                    .map(|events| self.buffer(cpu, events, false)),
            );
        }
        let middle = if self.circular { buffers.len() / 3 } else { 0 };
        buffers.rotate_left(middle);
        [self.header_buffer(cpus.len() as u32, buffers.len() as u32 + 1), buffers.concat()].concat()
    }
}

/// A state and a wait reason.
fn state(leaves: Leaves) -> (u8, u8) {
    match leaves {
        Leaves::Preempted => (1, 32),
        Leaves::Asleep | Leaves::Bits(_) => (5, 6),
        Leaves::Blocked => (5, 0),
        Leaves::Dead => (4, 22),
    }
}

/// A compact batch being filled.
#[derive(Default)]
pub struct Batch {
    first: u64,
    last: u64,
    tids: Vec<u32>,
    entries: Vec<u8>,
}

impl Batch {
    /// Returns the previous batch's payload if this entry did not fit in it.
    pub fn push(&mut self, ticks: u64, tid: u32, leaves: Leaves, wait_reasons: u8) -> Option<Vec<u8>> {
        let is_full = self.entries.len() > 900
            || self.tids.len() == 16 && !self.tids.contains(&tid)
            || ticks - self.last >= 1 << 30;
        let closed = if is_full { self.close() } else { None };
        if self.entries.is_empty() {
            self.first = ticks;
            self.last = ticks;
        }
        let delta = ticks - std::mem::replace(&mut self.last, ticks);
        if tid != 0 && !self.tids.contains(&tid) {
            self.tids.push(tid);
        }
        let code = u64::from(match state(leaves) {
            (5, reason) => reason,
            (state, _) => wait_reasons + state,
        });
        match self.tids.iter().position(|&known| known == tid).map(|slot| slot as u64) {
            None if delta < 1 << 14 => self.entries.extend(((delta << 2) as u16).to_le_bytes()),
            None => self.entries.extend(((delta << 2 | 1) as u32).to_le_bytes()),
            Some(slot) if delta < 1 << 17 => {
                self.entries.extend(((2 | slot << 2 | code << 9 | delta << 15) as u32).to_le_bytes())
            }
            Some(slot) => {
                self.entries.extend((3 | delta << 2 | slot << 32 | code << 36 | 8 << 42).to_le_bytes())
            }
        }
        closed
    }

    pub fn close(&mut self) -> Option<Vec<u8>> {
        let Batch { first, mut tids, entries, .. } = std::mem::take(self);
        tids.resize(16, 0);
        let table: Vec<u8> = tids.iter().flat_map(|tid| tid.to_le_bytes()).collect();
        (!entries.is_empty()).then(|| [&first.to_le_bytes()[..], &table, &[8; 16], &entries].concat())
    }
}

pub fn write(script: &Script, options: &Options) -> Vec<u8> {
    let mut cpus: Vec<Vec<Vec<u8>>> = vec![Vec::new(); script.cpus as usize];
    let mut batches: Vec<Batch> = cpus.iter().map(|_| Batch::default()).collect();
    for (time, cpu, step) in &script.steps {
        let ticks = options.ticks(*time);
        let cpu = *cpu as usize;
        let thread =
            |hook: u16, tid: u32, pid: u32| Some(options.thread(hook, ticks, tid, pid, &script.name(tid)));
        cpus[cpu].extend(match *step {
            Step::Switch { prev, leaves, .. } if options.compact => batches[cpu]
                .push(ticks, prev, leaves, options.wait_reasons)
                .map(|payload| options.perfinfo(0x0525, 2, ticks, &payload)),
            Step::Switch { prev, leaves, next } => {
                let (state, reason) = state(leaves);
                let mut payload = [
                    &next.unwrap_or(u32::MAX).to_le_bytes()[..],
                    &prev.to_le_bytes(),
                    &[8, 8, 0, 0, reason, 1, state, 0],
                ]
                .concat();
                payload.resize(options.switch_bytes, 0);
                Some(options.perfinfo(0x0524, options.switch_version, ticks, &payload))
            }
            Step::Wake { tid, from_interrupt, .. } => Some(options.perfinfo(
                0x0532,
                2,
                ticks,
                &[&tid.to_le_bytes()[..], &[0, 0, from_interrupt.into(), 0]].concat(),
            )),
            Step::Start { tid, pid, .. } => thread(0x0501, tid, pid),
            Step::Exit { tid, pid } => thread(0x0502, tid, pid),
            Step::Rundown { tid, pid, at_end } => thread(if at_end { 0x0504 } else { 0x0503 }, tid, pid),
            Step::Marker { ref text, .. } => {
                Some(options.perfinfo(0x0F22, 2, ticks, &[text.as_bytes(), b"\0"].concat()))
            }
            Step::Free { .. } | Step::Lost(_) => None,
        });
    }
    let end = options.ticks(script.steps.last().unwrap().0);
    for (events, batch) in cpus.iter_mut().zip(&mut batches) {
        events.extend(batch.close().map(|payload| options.perfinfo(0x0525, 2, end, &payload)));
    }
    options.file(&cpus)
}
