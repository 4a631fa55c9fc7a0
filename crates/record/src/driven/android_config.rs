//! What perfetto is asked to record on Android, as its `TraceConfig` message.
//!
//! The message is sent in binary. An old release passes over a field that it does not know there, but refuses the whole
//! config if it meets one in text.

use runlane_trace::base::wire::Message;

use super::Options;

// The fields of `TraceConfig`.
const BUFFERS: u32 = 1;
const DATA_SOURCES: u32 = 2;
const DURATION_MS: u32 = 3;
const WRITE_INTO_FILE: u32 = 8;
const FILE_WRITE_PERIOD_MS: u32 = 9;
const MAX_FILE_SIZE_BYTES: u32 = 10;
const FLUSH_PERIOD_MS: u32 = 13;
const INCREMENTAL_STATE_CONFIG: u32 = 21;
// The fields of `DataSourceConfig`.
const SOURCE_NAME: u32 = 1;
const TARGET_BUFFER: u32 = 2;
const FTRACE_CONFIG: u32 = 100;
const PROCESS_STATS_CONFIG: u32 = 103;
const PERF_EVENT_CONFIG: u32 = 111;

pub const EVENTS_BUFFER_MIB: u64 = 128;
/// Names have a buffer of their own, so that they outlast the ring of events.
const NAMES_BUFFER_MIB: u64 = 4;
/// A recording that is not a flight recorder's ends at this size, so that a pulled cable cannot fill the device.
pub const MAX_FILE_BYTES: u64 = 4 << 30;
const PERIOD_MS: u64 = 2500;
/// With `--for`, perfetto ends by itself this long after runlane should have ended it.
const GRACE_MS: u128 = 60_000;

const KERNEL_EVENTS: [&str; 19] = [
    "sched/sched_switch",
    "sched/sched_waking",
    "sched/sched_wakeup_new",
    "sched/sched_process_exit",
    "sched/sched_process_free",
    "sched/sched_blocked_reason",
    "task/task_newtask",
    "task/task_rename",
    "power/cpu_frequency",
    "power/suspend_resume",
    "irq/irq_handler_entry",
    "irq/irq_handler_exit",
    "irq/softirq_entry",
    "irq/softirq_exit",
    "block/block_rq_issue",
    "block/block_rq_complete",
    "binder/binder_transaction",
    "binder/binder_transaction_received",
    "ftrace/print",
];
const ATRACE_CATEGORIES: [&str; 7] = ["am", "wm", "gfx", "view", "input", "dalvik", "res"];

fn ring(mebibytes: u64) -> Message {
    const SIZE_KB: u32 = 1;
    const FILL_POLICY: u32 = 4;
    const RING_BUFFER: u64 = 1;
    Message::default().number(SIZE_KB, mebibytes << 10).number(FILL_POLICY, RING_BUFFER)
}

fn ftrace() -> Message {
    const EVENTS: u32 = 1;
    const CATEGORIES: u32 = 2;
    const APPS: u32 = 3;
    const COMPACT_SCHED: u32 = 12;
    const COMPACT_ENABLED: u32 = 1;
    const SYMBOLIZE_KSYMS: u32 = 13;
    let with_events =
        KERNEL_EVENTS.iter().fold(Message::default(), |config, event| config.bytes(EVENTS, event));
    let config =
        ATRACE_CATEGORIES.iter().fold(with_events, |config, category| config.bytes(CATEGORIES, category));
    // `*` asks for the slices of every app.
    config
        .bytes(APPS, "*")
        .bytes(COMPACT_SCHED, Message::default().number(COMPACT_ENABLED, 1))
        .number(SYMBOLIZE_KSYMS, 1)
}

fn process_names() -> Message {
    const SCAN_ALL_ON_START: u32 = 2;
    const RECORD_THREAD_NAMES: u32 = 3;
    Message::default().number(SCAN_ALL_ON_START, 1).number(RECORD_THREAD_NAMES, 1)
}

fn cpu_samples(frequency: u64) -> Message {
    const TIMEBASE: u32 = 15;
    const FREQUENCY: u32 = 2;
    const CALLSTACK_SAMPLING: u32 = 16;
    Message::default()
        .bytes(TIMEBASE, Message::default().number(FREQUENCY, frequency))
        .bytes(CALLSTACK_SAMPLING, Message::default())
}

pub fn encode(options: &Options) -> Vec<u8> {
    const CONFIG: u32 = 1;
    const CLEAR_PERIOD_MS: u32 = 1;
    let of_events = |name: &str| Message::default().bytes(SOURCE_NAME, name);
    let of_names = |name: &str| of_events(name).number(TARGET_BUFFER, 1);
    let mut sources = vec![
        of_events("linux.ftrace").bytes(FTRACE_CONFIG, ftrace()),
        of_events("android.surfaceflinger.frametimeline"),
        of_events("track_event"),
        of_names("linux.process_stats").bytes(PROCESS_STATS_CONFIG, process_names()),
        of_names("linux.system_info"),
    ];
    sources.extend(
        options.frequency.map(|own| of_events("linux.perf").bytes(PERF_EVENT_CONFIG, cpu_samples(own))),
    );
    let mut config =
        Message::default().bytes(BUFFERS, ring(EVENTS_BUFFER_MIB)).bytes(BUFFERS, ring(NAMES_BUFFER_MIB));
    for source in sources {
        config = config.bytes(DATA_SOURCES, Message::default().bytes(CONFIG, source));
    }
    config = if options.is_flight_recorder {
        // What the ring overwrites includes the definitions of names, so those are repeated.
        config.bytes(INCREMENTAL_STATE_CONFIG, Message::default().number(CLEAR_PERIOD_MS, PERIOD_MS))
    } else {
        config
            .number(WRITE_INTO_FILE, 1)
            .number(FILE_WRITE_PERIOD_MS, PERIOD_MS)
            .number(MAX_FILE_SIZE_BYTES, MAX_FILE_BYTES)
    };
    let duration_ms =
        options.duration.and_then(|duration| u32::try_from(duration.as_millis() + GRACE_MS).ok());
    config.number(FLUSH_PERIOD_MS, 4 * PERIOD_MS).optional(DURATION_MS, duration_ms.map(u64::from)).0
}
