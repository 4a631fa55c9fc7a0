//! Writes perf.data files from the layouts of `perf_event.h`.

use super::kernel::{EVENTS, Kernel};
use super::script::{Leaves, Script, Step};

#[derive(Clone, Copy, Default, PartialEq)]
pub enum Switches {
    #[default]
    Tracepoints,
    CpuWide,
    Both,
    /// With no CPU in the samples.
    PerTask,
}

#[derive(Default)]
pub struct Options {
    pub kernel: Kernel,
    pub switches: Switches,
    /// Samples also have an address, a group's counter values and a call chain.
    pub rich_samples: bool,
    /// With switches per task: also the kernel's records of forks, names and exits. Each thread is a process.
    pub has_lifetimes: bool,
    /// The number of steps after which every ring is emptied, if not 200.
    pub round_steps: Option<usize>,
    pub pipe: bool,
    /// The type of the compressed records: 81 or 83.
    pub packed: Option<u32>,
}

pub fn words(values: &[u64]) -> Vec<u8> {
    values.iter().flat_map(|value| value.to_le_bytes()).collect()
}

pub fn record(kind: u32, misc: u16, parts: &[&[u8]]) -> Vec<u8> {
    let body = parts.concat();
    [&kind.to_le_bytes()[..], &misc.to_le_bytes(), &(body.len() as u16 + 8).to_le_bytes(), &body].concat()
}

/// `perf record --switch-events` of a command that was never switched out: only its exec and its exit.
pub fn undisturbed_command(tid: u32, exec: u64, exit: u64, exit_flags: u16) -> Vec<u8> {
    let task = u64::from(tid) << 32 | u64::from(tid);
    let task_and_time = 1 << 1 | 1 << 2;
    let has_trailers_and_switches = 1 << 18 | 1 << 26;
    let dummy = words(&[64 << 32 | 1, 9, 1, task_and_time, 0, has_trailers_and_switches, 0, 0, 1]);
    [
        b"PERFILE2".to_vec(),
        words(&[16]),
        record(64, 0, &[&dummy]),
        record(3, 0x2000, &[&words(&[task]), b"true\0\0\0\0", &words(&[task, exec])]),
        record(
            4,
            exit_flags,
            &[&words(&[1 << 32 | u64::from(tid), 1 << 32 | u64::from(tid), exit, task, exit])],
        ),
    ]
    .concat()
}

pub fn write(script: &Script, options: &Options) -> Vec<u8> {
    let has_cpu = options.switches != Switches::PerTask;
    let sample_type: u64 = 1 << 16
        | 1 << 1
        | 1 << 2
        | u64::from(has_cpu) << 7
        | 1 << 10
        | if options.rich_samples { 1 << 3 | 1 << 4 | 1 << 5 } else { 0 };
    let task = |tid: u32| u64::from(tid) << 32 | u64::from(tid);
    // Each CPU's records come in runs, as they do when perf empties its rings in turn.
    let mut data = Vec::new();
    let mut rings = vec![Vec::new(); script.cpus as usize];
    for (number, &(time, cpu, ref step)) in script.steps.iter().enumerate() {
        let ring = &mut rings[cpu as usize];
        let cpu = if has_cpu { words(&[cpu.into()]) } else { Vec::new() };
        let trailer = |tid: u32, time: u64| [words(&[task(tid), time]), cpu.clone(), words(&[1])].concat();
        let is_switch = matches!(step, Step::Switch { .. });
        let uses_sample =
            matches!(options.switches, Switches::Tracepoints | Switches::Both) || !is_switch && has_cpu;
        if let Some((event, running, mut payload)) =
            options.kernel.payload(script, step).filter(|_| uses_sample)
        {
            payload.resize((payload.len() + 4).next_multiple_of(8) - 4, 0);
            let ids = if matches!(step, Step::Switch { leaves: Leaves::Dead, .. }) {
                u64::MAX
            } else {
                task(running)
            };
            let (address, values_and_chain) = if options.rich_samples {
                (words(&[7]), words(&[2, 9, 5, 1, 6, 2, 3, 10, 11, 12]))
            } else {
                Default::default()
            };
            let head = words(&[event as u64 + 1, ids, time]);
            ring.extend(record(
                9,
                0,
                &[&head, &address, &cpu, &values_and_chain, &(payload.len() as u32).to_le_bytes(), &payload],
            ));
        }
        match (step, options.switches) {
            (&Step::Switch { prev, leaves, next: Some(next) }, mode) if mode != Switches::Tracepoints => {
                let out = if leaves == Leaves::Preempted { 0x6000 } else { 0x2000 };
                if mode == Switches::PerTask {
                    ring.extend(
                        [(prev, out), (next, 0)]
                            .into_iter()
                            .filter(|&(tid, _)| tid != 0)
                            // A thread's events end with its exit record.
                            .filter(|&(tid, _)| {
                                !(options.has_lifetimes && tid == prev && leaves == Leaves::Dead)
                            })
                            .flat_map(|(tid, misc)| record(14, misc, &[&trailer(tid, time)])),
                    );
                } else {
                    ring.extend(record(15, out, &[&words(&[task(next)]), &trailer(prev, time)]));
                    ring.extend(record(15, 0, &[&words(&[task(prev)]), &trailer(next, time + 1000)]));
                }
            }
            (&Step::Start { by, tid, .. }, Switches::PerTask) if options.has_lifetimes => {
                let ids = words(&[u64::from(by) << 32 | u64::from(tid)]);
                ring.extend(record(7, 0, &[&ids, &ids, &words(&[time]), &trailer(by, time)]));
                let name = [script.name(tid), vec![0; 16]].concat();
                ring.extend(record(3, 0x2000, &[&words(&[task(tid)]), &name[..16], &trailer(tid, time)]));
            }
            (&Step::Exit { tid, .. }, Switches::PerTask) if options.has_lifetimes => {
                let ids = words(&[tid.into()]);
                ring.extend(record(4, 0, &[&ids, &ids, &words(&[time]), &trailer(tid, time)]));
            }
            (&Step::Lost(count), _) => {
                ring.extend(record(2, 0, &[&words(&[1, count.into()]), &trailer(0, time)]))
            }
            _ => {}
        }
        if (number + 1) % options.round_steps.unwrap_or(200) == 0 || number + 1 == script.steps.len() {
            rings.iter_mut().for_each(|ring| data.append(ring));
            data.extend(record(68, 0, &[]));
        }
    }

    if let Some(kind) = options.packed {
        // Pieces this small make inner records straddle outer ones.
        let piece = |piece: &[u8]| match kind {
            81 => record(81, 0, &[piece]),
            _ => record(83, 0, &[&words(&[piece.len() as u64]), piece, &[0; 3]]),
        };
        data = zstd::bulk::compress(&data, 1).unwrap().chunks(100).flat_map(piece).collect();
    }

    let count = EVENTS.len() as u64;
    let ids = words(&(1..=count).collect::<Vec<_>>());
    let read_format = 1 | 4 | 8;
    let attr = |event: u64| {
        words(&[64 << 32 | 2, 300 + event, 1, sample_type, read_format, 1 << 18, 0, 0, 104 + 8 * event, 8])
    };
    let attrs: Vec<u8> = (0..count).flat_map(attr).collect();
    let attrs_at = 104 + 8 * count;
    let data_at = 104 + 88 * count;
    let mut tracing = [options.kernel.preamble("0.6", 4096), options.kernel.descriptions().concat()].concat();
    if options.pipe {
        tracing.resize(tracing.len().next_multiple_of(8), 0);
        let attrs =
            (0..count).flat_map(|event| record(64, 0, &[&attr(event)[..64], &words(&[event + 1])])).collect();
        return [
            b"PERFILE2".to_vec(),
            words(&[16]),
            attrs,
            record(66, 0, &[&words(&[tracing.len() as u64])]),
            tracing,
            data,
        ]
        .concat();
    }
    let table = words(&[data_at + data.len() as u64 + 16, tracing.len() as u64]);
    let header = words(&[104, 80, attrs_at, 80 * count, data_at, data.len() as u64, 0, 0, 1 << 1, 0, 0, 0]);
    [b"PERFILE2".to_vec(), header, ids, attrs, data, table, tracing].concat()
}
