//! Stories with slices, counters, interrupts and disk requests, in the formats that can hold them.

use super::perfetto::{nested, number};
use super::script::{EPOCH, Leaves, Script, Step, US};
use super::{etl, text};

pub fn marked(script: Script, markers: &[(u64, u32, &str)]) -> Script {
    let add = |script: Script, &(micros, by, text): &(u64, u32, &str)| {
        script.at(micros, by % 2, Step::Marker { by, text: text.to_owned() })
    };
    markers.iter().fold(script, add)
}

/// Thread 10 runs on CPU 0 from 10 to 100, sleeps, is woken at 300 and runs from 320 to 900. Thread 11 has
/// CPU 1 from 5 to 950.
pub fn two_threads() -> Script {
    let script = Script::new(2).named(10, "server").named(11, "helper").run(10, 100, 0, 10, Leaves::Asleep);
    script.wake(300, 1, 11, 10).run(320, 900, 0, 10, Leaves::Asleep).run(5, 950, 1, 11, Leaves::Asleep)
}

/// Every form of atrace marker.
pub fn markers() -> Script {
    marked(
        two_threads(),
        &[
            (20, 10, "B|10|request"),
            (30, 10, "B|10|parse|json"),
            (50, 10, "E|10"),
            (60, 10, "S|10|fetch|7"),
            (70, 10, "S|10|fetch|8"),
            (80, 10, "C|10|queue|3"),
            (200, 11, "F|10|fetch|7"),
            (210, 11, "G|10|network|connect|1"),
            (220, 11, "N|10|network|retry"),
            (250, 11, "H|10|network|1"),
            (280, 11, "C|10|queue|9000000000"),
            (400, 10, "E"),
            (410, 10, "I|10|done"),
            (420, 10, "F|10|fetch|8"),
            (430, 10, "C|10|queue|-1"),
            (500, 10, "B|10|request"),
            (510, 10, "E|10"),
            (800, 10, "B|10|request"),
        ],
    )
}

/// tracefs text of [`two_threads`] and these events: microseconds, a CPU, the running thread, and the line.
pub fn text_with(events: &[(u64, u32, u32, &str)]) -> Vec<u8> {
    let base = String::from_utf8(text::write(&two_threads(), text::Style::Keyed)).unwrap();
    let line = |&(micros, cpu, tid, event): &(u64, u32, u32, &str)| {
        format!("           <...>-{tid:<7} [{cpu:03}] .....     5.{:09}: {event}", micros * US)
    };
    let mut lines: Vec<String> = base.lines().map(str::to_owned).chain(events.iter().map(line)).collect();
    lines.sort_by_key(|line| line.split_once(" 5.").map(|(_, time)| time[..9].to_owned()));
    (lines.join("\n") + "\n").into_bytes()
}

pub fn kernel_text() -> Vec<u8> {
    text_with(&[
        (12, 0, 10, "cpu_frequency: state=800000 cpu_id=1"),
        (15, 0, 10, "softirq_exit: vec=9 [action=RCU]"),
        (20, 0, 10, "softirq_entry: vec=3 [action=NET_RX]"),
        (25, 0, 10, "irq_handler_entry: irq=36 name=virtio1-req.0"),
        (28, 0, 10, "irq_handler_exit: irq=36 ret=handled"),
        (40, 0, 10, "softirq_exit: vec=3 [action=NET_RX]"),
        (50, 0, 10, "local_timer_entry: vector=236"),
        (52, 0, 10, "local_timer_exit: vector=236"),
        (60, 0, 10, "sys_fsync(fd: 3)"),
        (70, 0, 10, "block_rq_issue: 254,0 WS 4096 () 2048 + 8 0x2,0,4 [server]"),
        (101, 0, 0, "cpu_idle: state=0 cpu_id=0"),
        (150, 1, 11, "workqueue_execute_start: work struct 00000000a1b2c3d4: function vmstat_update"),
        (160, 1, 11, "block_rq_issue: 254,0 FF 0 () 0 + 0 0x2,0,4 [helper]"),
        (170, 1, 11, "workqueue_execute_end: work struct 00000000a1b2c3d4: function vmstat_update"),
        (180, 1, 11, "block_rq_complete: 254,0 FF () 18446744073709551615 + 0 0x2,0,4 [0]"),
        (298, 1, 11, "block_rq_complete: 254,0 WS () 2048 + 8 0x2,0,4 [0]"),
        (319, 0, 0, "cpu_idle: state=4294967295 cpu_id=0"),
        (330, 0, 10, "sys_fsync -> 0x0"),
        (412, 0, 10, "cpu_frequency: state=2000000 cpu_id=1"),
        (450, 0, 10, "tracing_mark_write: cpu_frequency: state=1 cpu_id=1"),
        (460, 0, 10, "ext4_sync_file_enter: dev=254,0 ino=12 datasync=0"),
        (
            500,
            0,
            10,
            "binder_transaction: transaction=5 dest_node=1 dest_proc=11 dest_thread=0 reply=0 flags=0x10 code=0x3",
        ),
        (520, 1, 11, "binder_transaction_received: transaction=5"),
        (
            580,
            1,
            11,
            "binder_transaction: transaction=6 dest_node=0 dest_proc=10 dest_thread=10 reply=1 flags=0x0 code=0x0",
        ),
        (600, 0, 10, "binder_transaction_received: transaction=6"),
    ])
}

fn utf16(text: &str) -> Vec<u8> {
    text.encode_utf16().chain([0]).flat_map(u16::to_le_bytes).collect()
}

/// A TraceLogging event of the provider `Shop`, with a text and a number.
pub fn trace_logging(micros: u64, tid: u32, name: &str, opcode: u8, item: &str, count: u32) -> Vec<u8> {
    let sized = |bytes: &[u8]| [&(bytes.len() as u16 + 2).to_le_bytes()[..], bytes].concat();
    let extended = |kind: u16, more: u16, data: Vec<u8>| {
        let size = (8 + data.len()).next_multiple_of(8);
        let mut item =
            [[size as u16, kind, more, data.len() as u16].map(u16::to_le_bytes).concat(), data].concat();
        item.resize(size, 0);
        item
    };
    let schema = [b"\0", name.as_bytes(), b"\0item\0\x01count\0\x08"].concat();
    let mut event = vec![0; 80];
    event.extend([extended(12, 1, sized(b"Shop\0")), extended(11, 0, sized(&schema)), utf16(item)].concat());
    event.extend(count.to_le_bytes());
    let size = event.len() as u16;
    etl::put(
        &mut event,
        0,
        &[&size.to_le_bytes()[..], &[0x13, 0xC0, 0x41, 0], &[0; 2], &tid.to_le_bytes(), &[4]].concat(),
    );
    etl::put(
        &mut event,
        16,
        &[&(EPOCH + micros * US).to_le_bytes()[..], &[7; 16], &[0, 0, 0, 11, 4, opcode]].concat(),
    );
    event
}

/// Thread 8 runs from 10 to 100, waits for a read, and runs again from 300 to 900.
pub fn windows() -> Vec<u8> {
    let options = etl::Options::default();
    let at = |micros: u64| EPOCH + micros * US;
    let words = |words: &[u64]| words.iter().flat_map(|word| word.to_le_bytes()).collect::<Vec<u8>>();
    let switch = |micros: u64, next: u32, prev: u32| {
        let payload =
            [&next.to_le_bytes()[..], &prev.to_le_bytes(), &[8, 8, 0, 0, 0, 1, 5, 0], &[0; 8]].concat();
        options.perfinfo(0x0524, 2, at(micros), &payload)
    };
    let routine = |hook: u16, from: u64, to: u64| {
        options.perfinfo(hook, 2, at(to), &words(&[at(from), 0xFFFF_F800_0000_1000, 0]))
    };
    let file = 0xABCD;
    let read = words(&[0, 8192, 1 << 20, 0xABCD, 0, 200 * US, 8]);
    options.file(&[vec![
        options.thread(0x0503, at(0), 8, 4, b"clerk"),
        switch(10, 8, 0),
        trace_logging(20, 8, "Order", 1, "tea", 2),
        routine(0x0F43, 35, 38),
        routine(0x0F44, 30, 50),
        trace_logging(60, 8, "Note", 0, "Fragile", 1),
        switch(100, 0, 8),
        options.perfinfo(0x010A, 3, at(290), &read),
        options.perfinfo(0x0532, 2, at(295), &[8, 0, 0, 0, 0, 0, 1, 0]),
        switch(300, 8, 0),
        options.perfinfo(0x0220, 2, at(310), &words(&[at(85), 4096, 0, file, 8 | 8192 << 32])),
        trace_logging(400, 8, "Order", 2, "tea", 3),
        switch(900, 0, 8),
        options.perfinfo(0x0424, 2, at(950), &[words(&[file]), utf16("\\Device\\Disk\\stock.db")].concat()),
    ]])
}

/// What the C++ SDK writes: interned names, a default track, and an incremental clock in microseconds.
pub fn track_events() -> Vec<u8> {
    let packet = |parts: &[&[u8]]| nested(1, &[&parts.concat(), &number(10, 5_u32)]);
    let event = |delta: u64, parts: &[&[u8]], interned: &[u8]| {
        packet(&[&number(8, delta), &nested(11, parts), interned, &number(13, 2_u32)])
    };
    let entry = |table: u64, text: &str| nested(table, &[&number(1, 1_u32), &nested(2, &[text.as_bytes()])]);
    let own_clock =
        nested(1, &[&number(1, 64_u32), &number(2, 700_u32), &number(3, true), &number(4, 1000_u32)]);
    let clocks = nested(6, &[&nested(1, &[&number(1, 6_u32), &number(2, EPOCH)]), &own_clock]);
    let defaults = nested(59, &[&number(58, 64_u32), &nested(11, &[&number(11, 21_u32)])]);
    let track = |uuid: u32, parts: &[&[u8]]| packet(&[&nested(60, &[&number(1, uuid), &parts.concat()])]);
    let begin = number(9, 1_u32);
    let end = number(9, 2_u32);
    let named = number(10, 1_u32);
    let argument = nested(4, &[&number(1, 1_u32), &number(4, 42_u32)]);
    [
        super::perfetto::write(&two_threads(), false),
        packet(&[&clocks, &defaults, &number(13, 1_u32)]),
        track(20, &[&nested(3, &[&number(1, 10_u32), &nested(6, &[b"shop"])])]),
        track(21, &[&nested(4, &[&number(1, 10_u32), &number(2, 10_u32)])]),
        track(22, &[&number(5, 20_u32), &nested(2, &[b"heap"]), &nested(8, &[])]),
        event(20, &[&begin, &named, &argument], &nested(12, &[&entry(2, "draw"), &entry(3, "frame")])),
        event(10, &[&begin, &nested(23, &[b"layout"])], &[]),
        event(15, &[&end], &[]),
        event(5, &[&number(9, 4_u32), &number(11, 22_u32), &number(30, 512_u32)], &[]),
        event(350, &[&end], &[]),
        event(100, &[&begin, &named], &[]),
        event(7, &[&end], &[]),
    ]
    .concat()
}

/// The part of a name before its first dot is the parser that it is for.
pub fn everywhere() -> Vec<(&'static str, Vec<u8>)> {
    let names = ["perfetto.markers", "perf.markers", "tracedat.markers", "text.markers"];
    let with_markers = names.into_iter().zip(markers().on_linux()).map(|(name, (_, bytes))| (name, bytes));
    let others =
        [("text.kernel", kernel_text()), ("etl.tracks", windows()), ("perfetto.sdk", track_events())];
    with_markers.chain(others).collect()
}
