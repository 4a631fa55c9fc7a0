//! The field numbers and enum values of Perfetto's `trace.proto`, with a module for each message or group of
//! messages.
//!
//! A *sequence* is one writer's packets. It can *intern* a value: define it once, and then refer to it by an id. A
//! *bundle* is a packet with a batch of one CPU's kernel events. A *cut* is a time range of a trace, exported as a
//! trace of its own.

/// The only field of `Trace`, which is the whole file.
pub const TRACE_PACKET: u32 = 1;
// The ids of built-in clocks.
pub const CLOCK_REALTIME: u64 = 1;
pub const CLOCK_MONOTONIC: u64 = 3;
pub const CLOCK_BOOT: u64 = 6;
/// A packet's sequence flag: the sequence forgets its interned strings and defaults.
pub const STATE_CLEARED: u64 = 1;
/// A packet's sequence flag: the packet depends on earlier ones of its sequence.
pub const NEEDS_STATE: u64 = 2;

/// `TracePacket`.
pub mod packet {
    pub const FTRACE_EVENTS: u32 = 1;
    pub const PROCESS_TREE: u32 = 2;
    pub const CLOCK_SNAPSHOT: u32 = 6;
    pub const TIMESTAMP: u32 = 8;
    pub const SEQUENCE_ID: u32 = 10;
    pub const TRACK_EVENT: u32 = 11;
    pub const INTERNED_DATA: u32 = 12;
    pub const SEQUENCE_FLAGS: u32 = 13;
    pub const CONFIG: u32 = 33;
    pub const FTRACE_STATS: u32 = 34;
    pub const TRACE_STATS: u32 = 35;
    pub const SYNCHRONIZATION: u32 = 36;
    pub const ANDROID_LOG: u32 = 39;
    pub const INCREMENTAL_STATE_CLEARED: u32 = 41;
    /// `previous_packet_dropped`.
    pub const FOLLOWS_DROP: u32 = 42;
    pub const THREAD_DESCRIPTOR: u32 = 44;
    pub const SYSTEM_INFO: u32 = 45;
    pub const PACKAGES_LIST: u32 = 47;
    pub const DEFLATED_PACKETS: u32 = 50;
    pub const TIMESTAMP_CLOCK_ID: u32 = 58;
    pub const DEFAULTS: u32 = 59;
    pub const TRACK_DESCRIPTOR: u32 = 60;
    pub const PERF_SAMPLE: u32 = 66;
    pub const CPU_INFO: u32 = 67;
    pub const FRAME_TIMELINE: u32 = 76;
    pub const ETW_EVENTS: u32 = 95;
    pub const MACHINE_ID: u32 = 98;
    pub const TASK_STATE: u32 = 117;
    pub const CPU_FREQUENCY: u32 = 118;
    pub const TASK_RENAME: u32 = 120;
    pub const GENERIC_PROCESS_TREE: u32 = 122;
    pub const ZSTD_PACKETS: u32 = 133;
    pub const MODULE_SYMBOLS: u32 = 61;
    pub const DEOBFUSCATION: u32 = 64;
    pub const EXTENSIONS: u32 = 72;
    pub const CHROME_EVENTS: u32 = 5;
    pub const PROCESS_DESCRIPTOR: u32 = 43;
    pub const CHROME_METADATA: u32 = 51;
    /// The fields that can hold a command line.
    pub const WITH_COMMAND_LINES: [u32; 7] = [
        PROCESS_TREE,
        GENERIC_PROCESS_TREE,
        TRACK_DESCRIPTOR,
        PROCESS_DESCRIPTOR,
        CHROME_EVENTS,
        CHROME_METADATA,
        CONFIG,
    ];
    /// The fields that say what other packets mean, so a cut keeps them from outside its range.
    pub const DESCRIPTIONS: [u32; 15] = [
        PROCESS_DESCRIPTOR,
        THREAD_DESCRIPTOR,
        PROCESS_TREE,
        GENERIC_PROCESS_TREE,
        CLOCK_SNAPSHOT,
        SYSTEM_INFO,
        CPU_INFO,
        PACKAGES_LIST,
        TRACK_DESCRIPTOR,
        INTERNED_DATA,
        DEFAULTS,
        INCREMENTAL_STATE_CLEARED,
        MODULE_SYMBOLS,
        DEOBFUSCATION,
        EXTENSIONS,
    ];
    /// The parts of packets of readings that say what is being read, which a cut also keeps from outside its range.
    /// Each pair is the packet's field, and the field within it. In order, they are for power rails, GPU counters, GPU
    /// stages, energy, and power states.
    pub const LEGENDS: [(u32, u32); 5] = [(40, 1), (52, 1), (53, 7), (77, 1), (91, 1)];
    /// runlane's own field, numbered far above Perfetto's: the block that describes a cut.
    pub const CUT_BLOCK: u32 = 727_663;
    /// runlane's own field: a part of the blocks with a cut's stacks and tracks, which may be too large for one
    /// packet.
    pub const LARGE_BLOCKS: u32 = 727_664;
}

/// `ClockSnapshot`.
pub mod snapshot {
    pub const CLOCK: u32 = 1;

    // Within a clock.
    pub const CLOCK_ID: u32 = 1;
    pub const TIMESTAMP: u32 = 2;
}

/// `SystemInfo`.
pub mod system_info {
    pub const UTSNAME: u32 = 1;

    // Within the utsname.
    pub const RELEASE: u32 = 3;
    pub const MACHINE: u32 = 4;
}

/// `FtraceEventBundle`.
pub mod bundle {
    pub const CPU: u32 = 1;
    pub const EVENT: u32 = 2;
    pub const LOST_EVENTS: u32 = 3;
    pub const COMPACT_SCHED: u32 = 4;
    /// With `BOOT_TIMESTAMP`, a reading of both clocks at one instant, if ftrace used another clock.
    pub const FTRACE_TIMESTAMP: u32 = 6;
    pub const BOOT_TIMESTAMP: u32 = 7;
    /// The time of the last event in the CPU's previous bundle.
    pub const PREVIOUS_END: u32 = 10;
    pub const EVENT_DESCRIPTIONS: u32 = 11;
}

/// `FtraceEvent`, with the events that this folder names. The table in `linux::events` has all that are decoded.
pub mod event {
    pub const TIMESTAMP: u32 = 1;
    pub const PID: u32 = 2;
    pub const PRINT: u32 = 3;
    pub const SWITCH: u32 = 4;
    pub const COMMON_FLAGS: u32 = 5;
    pub const FREQUENCY: u32 = 11;
    pub const IDLE: u32 = 13;
    pub const BLOCKED_REASON: u32 = 18;
    pub const WAKING: u32 = 20;
    pub const NEW_TASK: u32 = 235;
    pub const EXIT: u32 = 238;
    pub const FREE: u32 = 240;
    /// An event that gives its own name, and the names of its fields.
    pub const GENERIC: u32 = 327;
    /// Events with this number or a higher one are described in a bundle's `EVENT_DESCRIPTIONS`.
    pub const FIRST_DESCRIBED: u32 = 65536;
}

/// `GenericFtraceEvent`.
pub mod generic_event {
    pub const NAME: u32 = 1;
    pub const FIELD: u32 = 2;

    // Within a field. Its value has one of the higher numbers, by its type.
    pub const FIELD_NAME: u32 = 1;
    pub const SIGNED_VALUE: u32 = 4;
}

/// `ProcessTree`.
pub mod tree {
    pub const PROCESS: u32 = 1;
    pub const THREAD: u32 = 2;

    // Within a process.
    pub const PID: u32 = 1;
    pub const PARENT: u32 = 2;
    pub const COMMAND_WORD: u32 = 3;

    // Within a thread.
    pub const TID: u32 = 1;
    pub const THREAD_NAME: u32 = 2;
    pub const TGID: u32 = 3;
}

/// `sched_switch`.
pub mod sched_switch {
    pub const PREV_COMM: u32 = 1;
    pub const PREV_PID: u32 = 2;
    pub const PREV_PRIO: u32 = 3;
    pub const PREV_STATE: u32 = 4;
    pub const NEXT_COMM: u32 = 5;
    pub const NEXT_PID: u32 = 6;
    pub const NEXT_PRIO: u32 = 7;
}

/// The events about one task: `sched_waking`, `sched_process_exit` and `sched_process_free`.
pub mod task_event {
    pub const COMM: u32 = 1;
    pub const PID: u32 = 2;
    /// Only in `sched_waking`.
    pub const TARGET_CPU: u32 = 5;
}

/// `task_newtask`.
pub mod new_task {
    pub const PID: u32 = 1;
    pub const COMM: u32 = 2;
    pub const CLONE_FLAGS: u32 = 3;
}

/// `cpu_frequency` and `cpu_idle`.
pub mod power {
    pub const STATE: u32 = 1;
    pub const CPU: u32 = 2;
}

/// `print`.
pub mod print {
    pub const LINE: u32 = 2;
}

/// `sched_blocked_reason`.
pub mod blocked_reason {
    pub const PID: u32 = 1;
    /// The id of an interned kernel symbol.
    pub const CALLER: u32 = 2;
}

/// The fields that runlane adds to events' payloads when it converts a trace. Perfetto ignores numbers this high.
pub mod own {
    /// The `common_flags` of a wake-up that is not compact. In the usual field, Perfetto would show them as an event
    /// with no name.
    pub const FLAGS: u32 = 100;
    /// A switch's wait reason, where Linux's state bits cannot express it.
    pub const WAIT_REASON: u32 = 100;
    /// Set on a made-up switch that only hands a run over to the tid that an exec gave the thread.
    pub const IS_RENUMBERING: u32 = 101;
    /// An extra column of the compact wake-ups, with wakers that a gap in the switches could otherwise hide.
    pub const WAKER: u32 = 100;
    /// A bit in `common_flags`, above the kernel's eight: the wake-up came from a Windows DPC.
    pub const DPC_FLAG: u64 = 0x100;
}

/// `CompactSched`. Each field is a packed column, except for `INTERN_TABLE`, the names that the comm columns index.
pub mod compact {
    pub const SWITCH_TIMESTAMP: u32 = 1;
    pub const SWITCH_PREV_STATE: u32 = 2;
    pub const SWITCH_NEXT_PID: u32 = 3;
    pub const SWITCH_NEXT_PRIO: u32 = 4;
    pub const INTERN_TABLE: u32 = 5;
    pub const SWITCH_NEXT_COMM: u32 = 6;
    pub const WAKING_TIMESTAMP: u32 = 7;
    pub const WAKING_PID: u32 = 8;
    pub const WAKING_TARGET: u32 = 9;
    pub const WAKING_PRIO: u32 = 10;
    pub const WAKING_COMM: u32 = 11;
    pub const WAKING_FLAGS: u32 = 12;
    /// One more than the highest known column's number.
    pub const COLUMN_LIMIT: u32 = 13;
}

/// `PerfSample`, and the defaults that say what triggers a sequence's samples.
pub mod sample {
    pub const PID: u32 = 2;
    pub const TID: u32 = 3;
    pub const STACK: u32 = 4;
    /// `timebase_count`, the running total of the sampled event.
    pub const RUNNING_COUNT: u32 = 6;
    pub const UNWIND_ERROR: u32 = 16;
    /// The value of `UNWIND_ERROR` for a whole stack.
    pub const NO_UNWIND_ERROR: u64 = 1;
    /// The field of `TracePacketDefaults` that holds `PerfSampleDefaults`.
    pub const DEFAULTS: u32 = 12;
    /// Within `PerfSampleDefaults`.
    pub const TIMEBASE: u32 = 1;

    // Within the timebase.
    pub const PERIOD: u32 = 1;
    pub const FREQUENCY: u32 = 2;
    pub const TRACEPOINT: u32 = 3;
    pub const COUNTER: u32 = 4;
    pub const RAW_EVENT: u32 = 5;
    /// The value of `COUNTER` for `cpu-clock`.
    pub const CPU_CLOCK: u64 = 1;
    /// Within the tracepoint.
    pub const TRACEPOINT_NAME: u32 = 1;
}

/// `InternedData`. Each of its fields is a table.
pub mod interned {
    pub const CATEGORIES: u32 = 1;
    pub const EVENT_NAMES: u32 = 2;
    pub const ANNOTATION_NAMES: u32 = 3;
    pub const LOG_MESSAGES: u32 = 20;
    pub const ANNOTATION_STRINGS: u32 = 29;
    /// The tables of the strings that are shown for track events.
    pub const OF_TRACK_EVENTS: [u32; 4] = [CATEGORIES, EVENT_NAMES, ANNOTATION_NAMES, ANNOTATION_STRINGS];
    pub const FUNCTIONS: u32 = 5;
    pub const FRAMES: u32 = 6;
    pub const STACKS: u32 = 7;
    pub const BUILD_IDS: u32 = 16;
    pub const PATHS: u32 = 17;
    pub const MAPPINGS: u32 = 19;
    pub const KERNEL_SYMBOLS: u32 = 26;
    // Within an entry of a table.
    pub const ID: u32 = 1;
    /// A string's bytes, or one of a stack's frames.
    pub const CONTENT: u32 = 2;
    pub const FRAME_FUNCTION: u32 = 2;
    pub const FRAME_MAPPING: u32 = 3;
    pub const FRAME_ADDRESS: u32 = 4;
    pub const MAPPING_BUILD_ID: u32 = 2;
    pub const MAPPING_PATH: u32 = 7;
}

/// `TrackDescriptor`.
pub mod track {
    pub const UUID: u32 = 1;
    pub const NAME: u32 = 2;
    pub const PROCESS: u32 = 3;
    pub const THREAD: u32 = 4;
    pub const PARENT: u32 = 5;
    pub const COUNTER: u32 = 8;
    pub const STATIC_NAME: u32 = 10;
    pub const ATRACE_NAME: u32 = 13;

    // Within its process or thread descriptor.
    pub const PID: u32 = 1;
    pub const TID: u32 = 2;
    pub const COMMAND_WORD: u32 = 2;
    pub const THREAD_NAME: u32 = 5;
    pub const PROCESS_NAME: u32 = 6;

    // Within its counter descriptor.
    pub const COUNTER_TYPE: u32 = 1;
    pub const MULTIPLIER: u32 = 4;
    pub const IS_INCREMENTAL: u32 = 5;
}

/// The fields that only old traces of Chrome have.
pub mod legacy {
    // Within `TrackEvent`.
    pub const DELTA_MICROS: u32 = 1;
    pub const ABSOLUTE_MICROS: u32 = 16;

    // Within its `LegacyEvent`.
    pub const PHASE: u32 = 2;
    pub const DURATION_MICROS: u32 = 3;
    /// The three fields in which an asynchronous slice can have its id.
    pub const IDS: [u32; 3] = [6, 10, 11];
    pub const FLOW_ID: u32 = 8;
    pub const BINDS_TO_ENCLOSING: u32 = 12;
    /// Bit 0 is set if a flow arrives, and bit 1 if it leaves.
    pub const FLOW_DIRECTION: u32 = 13;

    // Within `ThreadDescriptor`.
    pub const REFERENCE_MICROS: u32 = 6;
}

/// `TrackEvent`.
pub mod track_event {
    pub const CATEGORY_IDS: u32 = 3;
    pub const ANNOTATION: u32 = 4;
    pub const LEGACY: u32 = 6;
    pub const TYPE: u32 = 9;
    pub const NAME_ID: u32 = 10;
    pub const TRACK_UUID: u32 = 11;
    pub const EXTRA_VALUES: u32 = 12;
    pub const LOG_MESSAGE: u32 = 21;
    /// Within `LOG_MESSAGE`.
    pub const LOG_BODY_ID: u32 = 2;
    pub const CATEGORIES: u32 = 22;
    pub const NAME: u32 = 23;
    pub const VALUE: u32 = 30;
    pub const EXTRA_TRACKS: u32 = 31;
    pub const REAL_VALUE: u32 = 44;
    pub const EXTRA_REAL_TRACKS: u32 = 45;
    pub const EXTRA_REAL_VALUES: u32 = 46;
    /// Each pair has a field of varints and its successor, a field of 64-bit numbers.
    pub const FLOW_IDS: [u32; 2] = [36, 47];
    pub const ENDING_FLOW_IDS: [u32; 2] = [42, 48];
    /// What became of one of Chrome's frames. Later releases of Chrome use the second field.
    pub const FRAME_REPORTERS: [u32; 2] = [32, 1075];
    // Within a frame reporter.
    pub const FRAME_STATE: u32 = 1;
    pub const AFFECTS_SMOOTHNESS: u32 = 5;
    // The values of `TYPE`.
    pub const BEGIN: u64 = 1;
    pub const END: u64 = 2;
    pub const INSTANT: u64 = 3;
    pub const COUNTER: u64 = 4;
}

/// `DebugAnnotation`: one argument of a track event.
pub mod annotation {
    pub const NAME_ID: u32 = 1;
    pub const BOOL_VALUE: u32 = 2;
    pub const UINT_VALUE: u32 = 3;
    pub const INT_VALUE: u32 = 4;
    pub const DOUBLE_VALUE: u32 = 5;
    pub const STRING_VALUE: u32 = 6;
    pub const POINTER_VALUE: u32 = 7;
    pub const JSON_VALUE: u32 = 9;
    pub const NAME: u32 = 10;
    /// An annotation within a dictionary.
    pub const ENTRY: u32 = 11;
    /// An annotation within an array.
    pub const ITEM: u32 = 12;
    pub const STRING_ID: u32 = 17;
}

/// `EtwTraceEventBundle`.
pub mod etw {
    pub const CPU: u32 = 1;
    pub const EVENT: u32 = 2;

    // Within an event.
    pub const TIMESTAMP: u32 = 1;
    pub const CONTEXT_SWITCH: u32 = 2;
    pub const READY_THREAD: u32 = 3;
    pub const EVENT_CPU: u32 = 4;
    pub const TID: u32 = 5;
}

/// The packets of *generic kernels*: those other than Linux and Windows. They record each task's new state.
pub mod generic {
    // Within a `TASK_STATE` packet.
    pub const STATE_CPU: u32 = 1;
    pub const STATE_TID: u32 = 3;
    /// Within a `TASK_RENAME` packet.
    pub const RENAME_TID: u32 = 1;
    // Within a `CPU_FREQUENCY` packet.
    pub const FREQUENCY_CPU: u32 = 1;
    pub const FREQUENCY_HERTZ: u32 = 2;
    /// Within a thread of a process tree.
    pub const THREAD_PID: u32 = 2;

    // A task's states.
    pub const CREATED: u64 = 1;
    pub const RUNNABLE: u64 = 2;
    pub const RUNNING: u64 = 3;
    pub const SLEEPING: u64 = 4;
    pub const UNINTERRUPTIBLE: u64 = 5;
    pub const STOPPED: u64 = 6;
    pub const DEAD: u64 = 7;
    pub const DESTROYED: u64 = 8;
    // Within a `GENERIC_PROCESS_TREE` packet.
    pub const PROCESS: u32 = 1;
    pub const THREAD: u32 = 2;
}

/// The recorder's statistics.
pub mod stats {
    // Within `FtraceStats`.
    pub const PHASE: u32 = 1;
    /// A value of `PHASE`.
    pub const END_OF_TRACE: u64 = 2;
    pub const CPU: u32 = 2;
    /// Within a CPU's statistics.
    pub const OVERRUN: u32 = 3;

    /// Within `TraceStats`.
    pub const BUFFER: u32 = 1;
    // Within a buffer's statistics.
    pub const CHUNKS_OVERWRITTEN: u32 = 3;
    pub const CHUNKS_DISCARDED: u32 = 18;
}

/// The recording's configuration.
pub mod config {
    /// Within `TraceConfig`.
    pub const DATA_SOURCE: u32 = 2;
    /// Within a data source.
    pub const SOURCE_CONFIG: u32 = 1;

    // Within `DataSourceConfig`.
    pub const TARGET_BUFFER: u32 = 2;
    pub const FTRACE: u32 = 100;

    // Within `FtraceConfig`.
    pub const TRACED_TID: u32 = 35;
    pub const CPU_MASK: u32 = 37;
}
