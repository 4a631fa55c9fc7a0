//! Streams a busy machine's trace of any length to a file.

use std::collections::VecDeque;
use std::fs::File;
use std::io::{BufWriter, Seek, Write};
use std::path::Path;

use super::etl::{self, Batch};
use super::perfetto::{self, Bundle, nested, number};
use super::script::{EPOCH, Leaves};

const THREADS_PER_PROCESS: u32 = 50;
const FIRST_TID: u32 = 1000;

#[derive(Clone, Copy)]
pub struct Machine {
    pub switches: u64,
    pub threads: u32,
    pub cpus: u32,
}

enum Happening {
    Wake { tid: u32, from_interrupt: bool },
    Switch { prev: u32, leaves: Leaves, next: u32 },
}

fn pid_of(tid: u32) -> u32 {
    tid - (tid - FIRST_TID) % THREADS_PER_PROCESS
}

/// Any sleeper may be woken next, which is the worst case for caches and for packing.
fn simulate(machine: Machine, mut emit: impl FnMut(u64, usize, Happening)) {
    let mut random = fastrand::Rng::with_seed(1);
    let mut asleep: Vec<u32> = (FIRST_TID..FIRST_TID + machine.threads).collect();
    let mut ready = VecDeque::new();
    let mut running = vec![0; machine.cpus as usize];
    let mut now = EPOCH;
    let mut switches = 0;
    while switches < machine.switches {
        let cpu = random.usize(..running.len());
        let longest = 1 << random.u32(8..15);
        now += random.u64(1..=longest);
        if random.usize(..ready.len() / 4 + 2) == 0 || ready.is_empty() && random.bool() {
            let tid = asleep.swap_remove(random.usize(..asleep.len()));
            ready.push_back(tid);
            emit(
                now,
                cpu,
                Happening::Wake { tid, from_interrupt: running[cpu] == 0 || random.u32(..4) == 0 },
            );
        } else if running[cpu] != 0 || !ready.is_empty() {
            let next = ready.pop_front().unwrap_or(0);
            let prev = std::mem::replace(&mut running[cpu], next);
            let leaves = match random.u32(..10) {
                _ if prev == 0 => Leaves::Preempted,
                0 => Leaves::Preempted,
                1 => Leaves::Blocked,
                _ => Leaves::Asleep,
            };
            match leaves {
                _ if prev == 0 => {}
                Leaves::Preempted => ready.push_back(prev),
                _ => asleep.push(prev),
            }
            switches += 1;
            emit(now, cpu, Happening::Switch { prev, leaves, next });
        }
    }
}

/// Each CPU's threads take turns, each woken the same time before it runs, so that all delays are equal.
fn take_turns(machine: Machine, mut emit: impl FnMut(u64, usize, Happening)) {
    const TURN_NANOS: u64 = 100_000;
    const DELAY_NANOS: u64 = 5000;
    let cpus = u64::from(machine.cpus);
    let threads_per_cpu = u64::from(machine.threads) / cpus;
    for switch in 0..machine.switches {
        let cpu = switch % cpus;
        let turn = switch / cpus;
        let thread_in = |turn: u64| FIRST_TID + (cpu * threads_per_cpu + turn % threads_per_cpu) as u32;
        let now = EPOCH + turn * TURN_NANOS;
        let prev = thread_in(turn);
        let next = thread_in(turn + 1);
        emit(now, cpu as usize, Happening::Wake { tid: next, from_interrupt: true });
        emit(now + DELAY_NANOS, cpu as usize, Happening::Switch { prev, leaves: Leaves::Asleep, next });
    }
}

pub fn perfetto(machine: Machine, path: &Path) {
    write_perfetto(machine, path, |emit| simulate(machine, emit));
}

pub fn periodic_perfetto(machine: Machine, path: &Path) {
    write_perfetto(machine, path, |emit| take_turns(machine, emit));
}

fn write_perfetto(machine: Machine, path: &Path, play: impl FnOnce(&mut dyn FnMut(u64, usize, Happening))) {
    let mut out = BufWriter::new(File::create(path).unwrap());
    let tids = FIRST_TID..FIRST_TID + machine.threads;
    let tree: Vec<u8> = tids.flat_map(|tid| nested(2, &[&number(1, tid), &number(3, pid_of(tid))])).collect();
    out.write_all(&[perfetto::release("6.1.0"), perfetto::packet(&nested(2, &[&tree]))].concat()).unwrap();
    let names: Vec<String> = (0..THREADS_PER_PROCESS).map(|number| format!("worker-{number}")).collect();
    let name = |tid: u32| if tid == 0 { b"swapper" } else { names[(tid - pid_of(tid)) as usize].as_bytes() };
    let mut bundles: Vec<Bundle> = (0..machine.cpus).map(|_| Bundle::default()).collect();
    play(&mut |time, cpu, happening| {
        match happening {
            Happening::Wake { tid, from_interrupt } => {
                bundles[cpu].compact_waking(time, tid, if from_interrupt { 9 } else { 1 }, name(tid))
            }
            Happening::Switch { leaves, next, .. } => {
                bundles[cpu].compact_switch(time, leaves.linux_bits(), next, name(next))
            }
        }
        if bundles[cpu].count == 1000 {
            out.write_all(&bundles[cpu].close(cpu as u32)).unwrap();
        }
    });
    (0..).zip(&mut bundles).for_each(|(cpu, bundle)| out.write_all(&bundle.close(cpu)).unwrap());
}

/// With compact batches and ReadyThread events.
pub fn etl(machine: Machine, path: &Path) {
    let options = etl::Options { buffer_size: 64 << 10, ..etl::Options::default() };
    let mut out = BufWriter::new(File::create(path).unwrap());
    out.write_all(&options.header_buffer(machine.cpus, 0)).unwrap();
    let mut filling = vec![Vec::new(); machine.cpus as usize];
    let mut written = 1;
    // No event flushes the buffer.
    let mut push = |cpu: usize, event: &[u8]| {
        if event.is_empty() || filling[cpu].len() + event.len() + 80 > options.buffer_size {
            out.write_all(&options.buffer(cpu as u32, &std::mem::take(&mut filling[cpu]), false)).unwrap();
            written += 1;
        }
        filling[cpu].extend(event.iter().chain(&[0; 7]).take(event.len().next_multiple_of(8)));
    };
    for tid in FIRST_TID..FIRST_TID + machine.threads {
        push(0, &options.thread(0x0503, EPOCH, tid, pid_of(tid), b"worker"));
    }
    let mut batches: Vec<Batch> = (0..machine.cpus).map(|_| Batch::default()).collect();
    let mut end: u64 = 0;
    simulate(machine, |time, cpu, happening| {
        end = time;
        match happening {
            Happening::Wake { tid, from_interrupt } => push(
                cpu,
                &options.perfinfo(
                    0x0532,
                    2,
                    time,
                    &[tid.to_le_bytes(), [0, 0, from_interrupt.into(), 0]].concat(),
                ),
            ),
            Happening::Switch { prev, leaves, .. } => {
                if let Some(payload) = batches[cpu].push(time, prev, leaves, options.wait_reasons) {
                    push(cpu, &options.perfinfo(0x0525, 2, time, &payload));
                }
            }
        }
    });
    for (cpu, batch) in batches.iter_mut().enumerate() {
        batch.close().inspect(|payload| push(cpu, &options.perfinfo(0x0525, 2, end, payload)));
        push(cpu, &[]);
    }
    out.rewind().and_then(|()| out.write_all(&options.header_buffer(machine.cpus, written))).unwrap();
}

/// Each CPU's threads take turns, and write nested markers as they run.
pub fn slices(count: usize, path: &Path) {
    const CPUS: usize = 8;
    const THREADS_PER_CPU: usize = 8;
    const NAMES: u32 = 2000;
    const DEPTH: usize = 8;
    let mut out = BufWriter::new(File::create(path).unwrap());
    let mut random = fastrand::Rng::with_seed(1);
    out.write_all(&perfetto::release("6.1.0")).unwrap();
    let mut bundles: Vec<Bundle> = (0..CPUS).map(|_| Bundle::default()).collect();
    let mut now = EPOCH;
    let mut begun = 0;
    let mut running = [0; CPUS];
    let mut depths = [0; CPUS * THREADS_PER_CPU];
    while begun < count {
        let cpu = random.usize(..CPUS);
        let longest = 1 << random.u32(8..14);
        let bundle = &mut bundles[cpu];
        let thread = cpu * THREADS_PER_CPU + running[cpu];
        let tid = 1000 + thread as u32;
        let pid = 1000 + cpu * THREADS_PER_CPU;
        let print = |text: String| nested(3, &[&nested(2, &[text.as_bytes()])]);
        now += random.u64(1..longest);
        match random.u32(..24) {
            0 => {
                running[cpu] = (running[cpu] + 1) % THREADS_PER_CPU;
                bundle.compact_switch(now, 1, (pid + running[cpu]) as u32, b"worker");
            }
            1 => bundle.event(now, tid, 0, &print(format!("C|{pid}|queue|{}", random.u32(..5000)))),
            2 => {
                bundle.event(now, tid, 0, &nested(24, &[&number(1, 3_u32)]));
                now += random.u64(1..900);
                bundle.event(now, tid, 0, &nested(25, &[&number(1, 3_u32)]));
            }
            _ if random.usize(..DEPTH) >= depths[thread] => {
                begun += 1;
                depths[thread] += 1;
                let commonest = random.u32(1..=NAMES);
                bundle.event(now, tid, 0, &print(format!("B|{pid}|step {}", random.u32(..commonest))));
            }
            _ => {
                depths[thread] -= 1;
                bundle.event(now, tid, 0, &print(format!("E|{pid}")));
            }
        }
        if bundle.count >= 500 {
            out.write_all(&bundle.close(cpu as u32)).unwrap();
        }
    }
    (0..).zip(&mut bundles).for_each(|(cpu, bundle)| out.write_all(&bundle.close(cpu)).unwrap());
}
