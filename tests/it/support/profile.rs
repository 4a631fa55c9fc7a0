//! Writes a perf.data with call chains, record by record, as `perf record -g` does. Times are microseconds.

use super::kernel::Kernel;
use super::perf::{record, words};
use super::script::{EPOCH, Script, US};

pub const KERNEL: u64 = -128_i64 as u64;
pub const USER: u64 = -512_i64 as u64;
pub const DEFERRED: u64 = -640_i64 as u64;

/// Each event's id is its place here plus one.
#[derive(Clone, Copy)]
pub enum Event {
    Switch,
    Waking,
    Clock,
    OffCpu,
    PageFaults,
}

#[derive(Default)]
pub struct Profile {
    data: Vec<u8>,
}

fn ids(pid: u32, tid: u32) -> u64 {
    u64::from(tid) << 32 | u64::from(pid)
}

fn padded(text: &str) -> Vec<u8> {
    text.bytes().chain(std::iter::repeat(0)).take((text.len() + 1).next_multiple_of(8)).collect()
}

impl Profile {
    /// Time 0 is that of the records that perf makes up before it starts.
    fn side_band(
        mut self,
        kind: u32,
        misc: u16,
        micros: u64,
        (pid, tid): (u32, u32),
        body: &[u8],
    ) -> Profile {
        let time = if micros == 0 { 0 } else { EPOCH + micros * US };
        self.data.extend(record(
            kind,
            misc,
            &[body, &words(&[ids(pid, tid), time, 0, Event::Clock as u64 + 1])],
        ));
        self
    }

    pub fn named(self, (pid, tid): (u32, u32), name: &str) -> Profile {
        self.side_band(3, 0, 0, (pid, tid), &[words(&[ids(pid, tid)]), padded(name)].concat())
    }

    pub fn throttled(self, micros: u64, task: (u32, u32)) -> Profile {
        self.side_band(5, 0, micros, task, &words(&[EPOCH + micros * US, 1, 1]))
    }

    pub fn exec(self, micros: u64, pid: u32, name: &str) -> Profile {
        self.side_band(3, 0x2000, micros, (pid, pid), &[words(&[ids(pid, pid)]), padded(name)].concat())
    }

    pub fn fork(self, micros: u64, parent: u32, child: u32) -> Profile {
        self.side_band(
            7,
            0,
            micros,
            (parent, parent),
            &words(&[ids(child, parent), ids(child, parent), EPOCH + micros * US]),
        )
    }

    /// `place` is the address, the length and the file offset.
    pub fn map(
        self,
        micros: u64,
        pid: u32,
        place: [u64; 3],
        path: &str,
        build_id: Option<[u8; 20]>,
    ) -> Profile {
        let identity = build_id.map_or(vec![0; 24], |id| [&[20, 0, 0, 0][..], &id].concat());
        let body = [words(&[ids(pid, pid)]), words(&place), identity, words(&[5]), padded(path)].concat();
        self.side_band(10, if build_id.is_some() { 0x4000 } else { 0 }, micros, (pid, pid), &body)
    }

    pub fn deferred(self, micros: u64, task: (u32, u32), cookie: u64, chain: &[u64]) -> Profile {
        self.side_band(22, 0, micros, task, &[words(&[cookie, chain.len() as u64]), words(chain)].concat())
    }

    /// With a time in nanoseconds.
    pub fn raw_sample(
        mut self,
        event: Event,
        (time, cpu): (u64, u32),
        (pid, tid): (u32, u32),
        period: u64,
        chain: &[u64],
        raw: &[u8],
    ) -> Profile {
        let mut raw = raw.to_vec();
        raw.resize((raw.len() + 4).next_multiple_of(8) - 4, 0);
        let head = [
            event as u64 + 1,
            chain.get(1).copied().unwrap_or(0),
            ids(pid, tid),
            time,
            cpu.into(),
            period,
            chain.len() as u64,
        ];
        let misc = if chain.first() == Some(&KERNEL) { 1 } else { 2 };
        self.data.extend(record(
            9,
            misc,
            &[&words(&head), &words(chain), &(raw.len() as u32).to_le_bytes(), &raw],
        ));
        self
    }

    /// It weighs 10 µs.
    pub fn sample(self, micros: u64, task: (u32, u32), chain: &[u64]) -> Profile {
        self.raw_sample(Event::Clock, (EPOCH + micros * US, 0), task, 10 * US, chain, &[])
    }

    /// The switches and wake-ups of one process. `chain` gets the event and the running thread.
    pub fn scheduling(self, script: &Script, pid: u32, chain: impl Fn(Event, u32) -> Vec<u64>) -> Profile {
        script.steps.iter().fold(self, |profile, (time, cpu, step)| {
            let (number, running, payload) = Kernel::default().payload(script, step).unwrap();
            let event = [Event::Switch, Event::Waking][number];
            profile.raw_sample(
                event,
                (*time, *cpu),
                (if running == 0 { 0 } else { pid }, running),
                1,
                &chain(event, running),
                &payload,
            )
        })
    }

    /// Without `has_tracepoints` it is what a plain `perf record -g` writes.
    pub fn bytes(&self, has_tracepoints: bool) -> Vec<u8> {
        const FIELDS: u64 = 1 << 16 | 1 | 1 << 1 | 1 << 2 | 1 << 7 | 1 << 8 | 1 << 5 | 1 << 10;
        let events = [(2, 300), (2, 301), (1, 0), (1, 10), (1, 2)]
            .into_iter()
            .zip(0..)
            .skip(if has_tracepoints { 0 } else { 2 });
        let attr = |((kind, config), place): ((u64, u64), u64)| {
            words(&[64 << 32 | kind, config, 1, FIELDS, 0, 1 << 18, 0, 0, 104 + 8 * place, 8])
        };
        let ids: Vec<u8> = words(&[1, 2, 3, 4, 5]);
        let attrs: Vec<u8> = events.flat_map(attr).collect();
        let attrs_at = 104 + ids.len() as u64;
        let kernel = Kernel::default();
        let data_at = attrs_at + attrs.len() as u64;
        let data_bytes = self.data.len() as u64;
        let tracing = [kernel.preamble("0.6", 4096), kernel.descriptions().concat()].concat();
        let header =
            words(&[104, 80, attrs_at, attrs.len() as u64, data_at, data_bytes, 0, 0, 1 << 1, 0, 0, 0]);
        [
            b"PERFILE2".to_vec(),
            header,
            ids,
            attrs,
            self.data.clone(),
            words(&[data_at + data_bytes + 16, tracing.len() as u64]),
            tracing,
        ]
        .concat()
    }
}
