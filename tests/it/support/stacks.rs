//! One story with stacks, in each format.
//!
//! `server` runs from 10 µs, in `parse`. At 100 it waits in `lookup`, and at 400 `flusher` wakes it from `flush`.
//! It runs again from 410 to 500. Each of its three samples weighs 10 µs, or on Windows 1 ms.

use super::perf::words;
use super::perfetto::{nested, number};
use super::profile::{Event, KERNEL, Profile, USER};
use super::script::{EPOCH, Leaves, Script, US};
use super::{elf, etl, kernel, perfetto, tracedat};

pub const SERVER: (u32, u32) = (100, 100);
pub const BUILD_ID: [u8; 20] = *b"twenty bytes of hash";
pub const FUNCTIONS: [&str; 5] = ["main", "handle", "parse", "lookup", "flush"];
/// Where the program is mapped, from its file's start.
pub const BASE: u64 = 0x5555_0000_0000;
pub const MAIN: u64 = BASE + elf::within(0);
pub const HANDLE: u64 = BASE + elf::within(1);
pub const PARSE: u64 = BASE + elf::within(2);
pub const LOOKUP: u64 = BASE + elf::within(3);
pub const FLUSH: u64 = BASE + elf::within(4);

pub const TEXT: u64 = 0xFFFF_FFFF_8100_0000;
const KERNEL_SYMBOLS: [&str; 9] = [
    "_text",
    "perf_trace_sched_switch",
    "__schedule",
    "futex_wait",
    "do_futex",
    "try_to_wake_up",
    "futex_wake",
    "spare",
    "_etext",
];
pub const KERNEL_WAIT: [u64; 4] = [TEXT + 0x110, TEXT + 0x210, TEXT + 0x310, TEXT + 0x410];
pub const KERNEL_WAKE: [u64; 3] = [TEXT + 0x510, TEXT + 0x610, TEXT + 0x410];

/// Of a boot in which the kernel lay at `start`.
pub fn kallsyms(start: u64) -> String {
    (0..)
        .zip(KERNEL_SYMBOLS)
        .map(|(number, name): (u64, &str)| format!("{:016x} T {name}\n", start + 0x100 * number))
        .collect()
}

pub fn program() -> Vec<u8> {
    elf::write(BUILD_ID, &FUNCTIONS)
}

pub fn story() -> Script {
    let script =
        Script::new(2).named(100, "server").named(101, "flusher").switch(5, 1, 0, Leaves::Preempted, 101);
    let script = script.run(10, 100, 0, 100, Leaves::Asleep).wake(400, 1, 101, 100).run(
        410,
        500,
        0,
        100,
        Leaves::Asleep,
    );
    script.switch(500, 1, 101, Leaves::Asleep, 0)
}

/// With the program and the kernel in place, and no samples yet.
pub fn mapped() -> Profile {
    let kernel = Profile::default().map(0, u32::MAX, [TEXT, 0x800, TEXT], "[kernel.kallsyms]_text", None);
    kernel.named(SERVER, "server").map(
        0,
        100,
        [BASE + elf::CODE_AT, 0x1000, elf::CODE_AT],
        "/opt/app/server",
        Some(BUILD_ID),
    )
}

pub fn sampled(profile: Profile) -> Profile {
    let parsing = [USER, PARSE, HANDLE, MAIN];
    profile.sample(20, SERVER, &parsing).sample(30, SERVER, &parsing).sample(
        450,
        SERVER,
        &[USER, HANDLE, MAIN],
    )
}

pub fn perf_data() -> Vec<u8> {
    let chain = |event: Event, running: u32| match (event, running) {
        (Event::Switch, 100) => [&[KERNEL][..], &KERNEL_WAIT, &[USER, LOOKUP, HANDLE, MAIN]].concat(),
        (Event::Waking, _) => [&[KERNEL][..], &KERNEL_WAKE, &[USER, FLUSH, MAIN]].concat(),
        _ => [&[KERNEL][..], &KERNEL_WAIT[..2]].concat(),
    };
    sampled(mapped().scheduling(&story(), 100, chain)).bytes(true)
}

pub fn trace_dat(kernel: kernel::Kernel) -> Vec<u8> {
    tracedat::write(
        &story(),
        &tracedat::Options { kernel: kernel::Kernel { has_stacks: true, ..kernel }, ..Default::default() },
    )
}

pub const PERF_SCRIPT: &str = "\
swapper     0 [001]     5.000005: sched:sched_switch: swapper/1:0 [120] R ==> flusher:101 [120]

swapper     0 [000]     5.000010: sched:sched_switch: swapper/0:0 [120] R ==> server:100 [120]

server   100 [000]     5.000020:      10000 cpu-clock/period=10000/: 
\t            1210 scan+0x4 (inlined)
\t            1210 parse+0x10 (/opt/app/server)
\t            1110 handle+0x10 (/opt/app/server)
\t            1010 main+0x10 (/opt/app/server)

server   100 [000]     5.000030:      10000 cpu-clock/period=10000/: 
\t            1210 parse+0x10 (/opt/app/server)
\t            1110 handle+0x10 (/opt/app/server)
\t            1010 main+0x10 (/opt/app/server)

server   100 [000]     5.000100: sched:sched_switch: server:100 [120] S ==> swapper/0:0 [120]
\tffffffff81000110 perf_trace_sched_switch+0x10 ([kernel.kallsyms])
\tffffffff81000210 __schedule+0x10 ([kernel.kallsyms])
\tffffffff81000310 futex_wait+0x10 ([kernel.kallsyms])
\tffffffff81000410 do_futex+0x10 ([kernel.kallsyms])
\t            1310 lookup+0x10 (/opt/app/server)
\t            1110 handle+0x10 (/opt/app/server)
\t            1010 main+0x10 (/opt/app/server)

flusher   101 [001]     5.000400: sched:sched_waking: comm=server pid=100 prio=120 target_cpu=000
\tffffffff81000510 try_to_wake_up+0x10 ([kernel.kallsyms])
\tffffffff81000610 futex_wake+0x10 ([kernel.kallsyms])
\tffffffff81000410 do_futex+0x10 ([kernel.kallsyms])
\t            1410 flush+0x10 (/opt/app/server)
\t            1010 main+0x10 (/opt/app/server)

swapper     0 [000]     5.000410: sched:sched_switch: swapper/0:0 [120] R ==> server:100 [120]

server   100 [000]     5.000450:      10000 cpu-clock/period=10000/: 
\t            1110 handle+0x10 (/opt/app/server)
\t            1010 main+0x10 (/opt/app/server)

server   100 [000]     5.000500: sched:sched_switch: server:100 [120] S ==> swapper/0:0 [120]

flusher   101 [001]     5.000500: sched:sched_switch: flusher:101 [120] S ==> swapper/1:0 [120]
";

/// An interrupt comes between the wake-up and its stack.
pub const TRACEFS: &str = "\
# tracer: nop
  <idle>-0   [001] d..2. 5.000005: sched_switch: prev_comm=swapper/1 prev_pid=0 prev_prio=120 prev_state=R ==> next_comm=flusher next_pid=101 next_prio=120
  <idle>-0   [000] d..2. 5.000010: sched_switch: prev_comm=swapper/0 prev_pid=0 prev_prio=120 prev_state=R ==> next_comm=server next_pid=100 next_prio=120
  server-100 [000] d..2. 5.000100: sched_switch: prev_comm=server prev_pid=100 prev_prio=120 prev_state=S ==> next_comm=swapper/0 next_pid=0 next_prio=120
  server-100 [000] d..2. 5.000101: <stack trace>
 => trace_event_raw_event_sched_switch
 => __schedule+0x10/0x100
 => futex_wait
 => do_futex
 flusher-101 [001] ...1. 5.000400: sched_waking: comm=server pid=100 prio=120 target_cpu=000
 flusher-101 [001] d.h1. 5.000401: irq_handler_entry: irq=1 name=timer
 flusher-101 [001] d.h1. 5.000402: <stack trace>
 => handle_irq_event
 flusher-101 [001] ...1. 5.000403: <stack trace>
 => try_to_wake_up
 => futex_wake
 => do_futex
  <idle>-0   [000] d..2. 5.000410: sched_switch: prev_comm=swapper/0 prev_pid=0 prev_prio=120 prev_state=R ==> next_comm=server next_pid=100 next_prio=120
  server-100 [000] d..2. 5.000500: sched_switch: prev_comm=server prev_pid=100 prev_prio=120 prev_state=S ==> next_comm=swapper/0 next_pid=0 next_prio=120
 flusher-101 [001] d..2. 5.000500: sched_switch: prev_comm=flusher prev_pid=101 prev_prio=120 prev_state=S ==> next_comm=swapper/1 next_pid=0 next_prio=120
";

/// Its samples are on a clock that is a second behind, and its ids are used again after the state is cleared.
pub fn perfetto_trace(has_switches: bool) -> Vec<u8> {
    let packet = |micros: u64, flags: u64, parts: &[&[u8]]| {
        nested(
            1,
            &[
                &number(8, EPOCH + micros * US - 1_000_000_000),
                &number(10, 7_u64),
                &number(13, flags),
                &parts.concat(),
            ],
        )
    };
    let clock = |id: u64, nanos: u64| nested(1, &[&number(1, id), &number(2, nanos)]);
    let string =
        |table: u64, id: u64, text: &str| nested(table, &[&number(1, id), &nested(2, &[text.as_bytes()])]);
    let tables = |names: &[&str]| {
        let frame = |(id, name): (u64, &&str)| {
            [string(5, id, name), nested(6, &[&number(1, id), &number(2, id), &number(3, 1_u64)])].concat()
        };
        let stack: Vec<u8> = (1..=names.len() as u64).flat_map(|id| number(2, id)).collect();
        let mapping = nested(19, &[&number(1, 1_u64), &number(7, 1_u64)]);
        let frames: Vec<u8> = (1..).zip(names).flat_map(frame).collect();
        nested(
            12,
            &[
                &string(17, 1, "server"),
                &mapping,
                &frames,
                &nested(7, &[&number(1, 1_u64), &stack]),
                &string(26, 9, "futex_wait"),
            ],
        )
    };
    let defaults = nested(59, &[&number(58, 5_u64), &nested(12, &[&nested(1, &[&number(2, 100_000_u64)])])]);
    let sample = nested(66, &[&number(2, 100_u64), &number(3, 100_u64), &number(4, 1_u64)]);
    let reason = nested(
        2,
        &[
            &number(1, EPOCH + 400 * US),
            &number(2, 101_u64),
            &nested(18, &[&number(1, 100_u64), &number(2, 9_u64)]),
        ],
    );
    let switches =
        [perfetto::write(&story(), true), packet(400, 2, &[&nested(1, &[&number(1, 1_u64), &reason])])]
            .concat();
    [
        nested(1, &[&nested(6, &[&clock(6, EPOCH), &clock(5, EPOCH - 1_000_000_000)])]),
        packet(20, 1, &[&defaults, &tables(&["main", "handle", "_ZN5parseE"]), &sample]),
        packet(30, 2, &[&sample]),
        packet(450, 1, &[&defaults, &tables(&["main", "handle"]), &sample]),
        if has_switches { switches } else { Vec::new() },
    ]
    .concat()
}

pub const IMAGE: u64 = 0x1_4000_0000;
const NTOSKRNL: u64 = 0xFFFF_F800_0000_0000;

/// What a made-up ETL says of its program.
#[derive(Clone, Copy, Default)]
pub struct Identity {
    pub pdb: Option<([u8; 16], u32)>,
    /// Its time stamp and size.
    pub stamp: (u32, u32),
}

fn utf16(text: &str) -> Vec<u8> {
    text.encode_utf16().chain([0]).flat_map(u16::to_le_bytes).collect()
}

/// `places` are the offsets of main, handle, parse, lookup and flush.
///
/// The samples at 20 and 30 use one key for different stacks, and the one at 450 is in a .NET method and has no
/// stack. The wait's user half carries the time of an earlier event, and comes on the other CPU.
pub fn etl_file(places: [u64; 5], identity: Identity) -> Vec<u8> {
    let o = etl::Options::default();
    let at = |micros: u64| EPOCH + micros * US;
    let [main, handle, parse, lookup, flush] = places.map(|place| IMAGE + place);
    let pair = |low: u32, high: u32| u64::from(high) << 32 | u64::from(low);
    let image = |base: u64, size: u32, pid: u32, path: &str| {
        o.perfinfo(
            0x140A,
            2,
            at(1),
            &[words(&[base, size.into(), pair(pid, 0), identity.stamp.0.into(), 0, 0, 0]), utf16(path)]
                .concat(),
        )
    };
    let provider = |kind: u8, guid: &[u8], opcode: u8, rest: &[u8]| {
        let size = (40 + rest.len() as u16).to_le_bytes();
        [&size[..], &[kind, 0xC0, opcode, 0, 0, 0], &words(&[pair(100, 96), at(1)]), guid, rest].concat()
    };
    let pdb = identity.pdb.map(|(guid, age)| {
        let payload = [
            &words(&[0, IMAGE])[..],
            &96_u32.to_le_bytes(),
            &guid,
            &age.to_le_bytes(),
            b"D:\\build\\..\\App.pdb\0",
        ]
        .concat();
        provider(0x14, b"\xd7\x75\xe6\xb3\x54\x25\x18\x4f\x83\x0b\x27\x62\x73\x25\x60\xde", 36, &payload)
    });
    let method = [
        words(&[144, 0, 0, 0, 0, 1, 2, 0x7000_0000, 0x100]),
        vec![0; 4],
        utf16("Shop.Cart"),
        utf16("Total"),
        utf16("void ()"),
    ]
    .concat();
    let method =
        provider(0x13, b"\x1c\x02\x69\xa6\x50\xc4\x09\x46\xa0\x35\x5a\xf5\x9a\xf4\xdf\x18", 0, &method);
    let switch = |micros: u64, from: u32, to: u32| {
        o.perfinfo(
            0x0524,
            2,
            at(micros),
            &words(&[pair(to, from), pair(0, if from == 0 { 2 << 16 } else { 5 << 16 | 6 }), 0]),
        )
    };
    let sample =
        |micros: u64, address: u64| o.perfinfo(0x0F2E, 2, at(micros), &words(&[address, pair(100, 1)]));
    let half = |hook: u16, micros: u64, owner: u64, tid: u32, rest: &[u64]| {
        o.perfinfo(hook, 2, at(micros), &[words(&[at(owner), pair(96, tid)]), words(rest)].concat())
    };
    let key = |hook: u16, micros: u64, stack: &[u64]| {
        o.perfinfo(hook, 2, at(micros), &[words(&[77]), words(stack)].concat())
    };
    let mut first = vec![
        o.process(at(1), 96, "app.exe"),
        o.thread(0x0503, at(1), 100, 96, b"server"),
        o.thread(0x0503, at(1), 101, 96, b"flusher"),
    ];
    first.extend([
        image(IMAGE, identity.stamp.1.max(0x3000), 96, "\\Device\\HarddiskVolume3\\app\\app.exe"),
        image(NTOSKRNL, 0x9000, 0, "\\SystemRoot\\ntoskrnl.exe"),
        method,
    ]);
    first.extend(pdb);
    first.extend([
        switch(10, 0, 100),
        sample(20, parse),
        half(0x1826, 21, 20, 100, &[77]),
        key(0x1823, 25, &[parse, handle, main]),
    ]);
    first.extend([
        sample(30, handle),
        half(0x1826, 31, 30, 100, &[77]),
        switch(100, 100, 0),
        switch(410, 0, 100),
    ]);
    first.extend([
        half(0x1820, 411, 410, 100, &[NTOSKRNL + 0x10, NTOSKRNL + 0x20]),
        sample(450, 0x7000_0010),
        switch(500, 100, 0),
        key(0x1824, 600, &[handle, main]),
    ]);
    let second = vec![
        switch(5, 0, 101),
        o.perfinfo(0x0532, 2, at(400), &words(&[100])),
        half(0x1820, 401, 400, 101, &[NTOSKRNL + 0x30]),
        half(0x1820, 405, 400, 101, &[flush, main]),
        half(0x1820, 420, 95, 100, &[lookup, handle, main]),
        switch(500, 101, 0),
    ];
    o.file(&[first, second])
}

pub const ETL_PLACES: [u64; 5] = [0x1010, 0x1110, 0x1210, 0x1310, 0x1410];

/// Named as [`seeds`](super::samples::seeds) are.
pub fn everywhere() -> Vec<(&'static str, Vec<u8>)> {
    vec![
        ("perf.stacks", perf_data()),
        ("perf.samples", sampled(mapped()).bytes(false)),
        ("tracedat.stacks", trace_dat(kernel::Kernel::default())),
        ("text.chains", PERF_SCRIPT.into()),
        ("text.stacks", TRACEFS.into()),
        ("perfetto.stacks", perfetto_trace(true)),
        ("etl.stacks", etl_file(ETL_PLACES, Identity { pdb: Some(([7; 16], 1)), stamp: (1, 0) })),
    ]
}

/// One function is loaded at 0x70000800, and then moved to 0x70000200.
pub fn jitdump() -> Vec<u8> {
    let load = [words(&[64 << 32, 1, 0, 0, 0x7000_0800, 0x20, 9]), b"moved\0\0\0".to_vec()].concat();
    [
        b"DTiJ\x01\0\0\0".to_vec(),
        words(&[40, 0, 0, 0]),
        load,
        words(&[64 << 32 | 1, 2, 0, 0, 0x7000_0800, 0x7000_0200, 0x20, 9]),
    ]
    .concat()
}
