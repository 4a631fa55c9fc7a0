//! Field numbers of Perfetto's `trace.proto`, a module for each message.

pub const TRACE_PACKET: u32 = 1;
pub const CLOCK_REALTIME: u64 = 1;
pub const CLOCK_MONOTONIC: u64 = 3;
pub const CLOCK_BOOT: u64 = 6;
/// Among a packet's sequence flags.
pub const STATE_CLEARED: u64 = 1;
pub const NEEDS_STATE: u64 = 2;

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
    pub const WITH_COMMAND_LINES: [u32; 7] = [
        PROCESS_TREE,
        GENERIC_PROCESS_TREE,
        TRACK_DESCRIPTOR,
        PROCESS_DESCRIPTOR,
        CHROME_EVENTS,
        CHROME_METADATA,
        CONFIG,
    ];
    /// They say what other packets mean.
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
    /// The same for one field within a packet of readings: power rails, GPU counters, GPU stages, energy, and
    /// power states.
    pub const LEGENDS: [(u32, u32); 5] = [(40, 1), (52, 1), (53, 7), (77, 1), (91, 1)];
    /// Ours, far above Perfetto's own: the block that describes a cut.
    pub const CUT_BLOCK: u32 = 727_663;
    /// Ours too: a part of the blocks with its stacks and tracks, which may be too large for one packet.
    pub const LARGE_BLOCKS: u32 = 727_664;
}

pub mod bundle {
    pub const CPU: u32 = 1;
    pub const EVENT: u32 = 2;
    pub const LOST_EVENTS: u32 = 3;
    pub const COMPACT_SCHED: u32 = 4;
    pub const FTRACE_TIMESTAMP: u32 = 6;
    pub const BOOT_TIMESTAMP: u32 = 7;
    pub const PREVIOUS_END: u32 = 10;
    pub const EVENT_DESCRIPTIONS: u32 = 11;
}

/// With the events that runlane writes. The table in `linux::events` has those that it reads.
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
    /// It gives its own name, and those of its fields.
    pub const GENERIC: u32 = 327;
    /// From here on, a bundle describes them.
    pub const FIRST_DESCRIBED: u32 = 65536;
}

/// Of `ProcessTree`, then of a process in it.
pub mod tree {
    pub const PROCESS: u32 = 1;
    pub const THREAD: u32 = 2;
    pub const PID: u32 = 1;
    pub const PARENT: u32 = 2;
    pub const COMMAND_WORD: u32 = 3;
    /// Of a thread in it.
    pub const THREADS_PID: u32 = 3;
}

pub mod waking {
    pub const TARGET: u32 = 5;
}

/// What a converted trace adds to its events' payloads. Perfetto passes over fields with numbers this high.
pub mod own {
    /// Of a wake-up that is not compact. There Perfetto shows `common_flags` as an event with no name.
    pub const FLAGS: u32 = 100;
    /// Of a switch, where Linux's state bits cannot say it.
    pub const WAIT_REASON: u32 = 100;
    /// Of a switch that only hands a run to the tid that an exec gave it.
    pub const IS_RENUMBERING: u32 = 101;
    /// A column beside the compact wake-ups, whose wakers a gap could otherwise hide.
    pub const WAKER: u32 = 100;
    /// Above the kernel's eight flags.
    pub const DPC_FLAG: u64 = 0x100;
}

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
}

pub mod sample {
    pub const PID: u32 = 2;
    pub const TID: u32 = 3;
    pub const STACK: u32 = 4;
    pub const RUNNING_COUNT: u32 = 6;
    pub const UNWIND_ERROR: u32 = 16;
    /// Its value for a whole stack.
    pub const NO_UNWIND_ERROR: u64 = 1;
    /// Of `TracePacketDefaults`.
    pub const DEFAULTS: u32 = 12;
    /// Of those defaults. The rest are its own.
    pub const TIMEBASE: u32 = 1;
    pub const PERIOD: u32 = 1;
    pub const FREQUENCY: u32 = 2;
    pub const TRACEPOINT: u32 = 3;
    pub const COUNTER: u32 = 4;
    pub const RAW_EVENT: u32 = 5;
}

/// The tables of `InternedData`. Each entry has its id in field 1.
pub mod interned {
    pub const CATEGORIES: u32 = 1;
    pub const EVENT_NAMES: u32 = 2;
    pub const ANNOTATION_NAMES: u32 = 3;
    pub const LOG_MESSAGES: u32 = 20;
    pub const ANNOTATION_STRINGS: u32 = 29;
    pub const OF_TRACK_EVENTS: [u32; 4] = [CATEGORIES, EVENT_NAMES, ANNOTATION_NAMES, ANNOTATION_STRINGS];
    pub const FUNCTIONS: u32 = 5;
    pub const FRAMES: u32 = 6;
    pub const STACKS: u32 = 7;
    pub const BUILD_IDS: u32 = 16;
    pub const PATHS: u32 = 17;
    pub const MAPPINGS: u32 = 19;
    pub const KERNEL_SYMBOLS: u32 = 26;
    pub const ID: u32 = 1;
    /// A string's bytes, or one of a stack's frames.
    pub const CONTENT: u32 = 2;
    pub const FRAME_FUNCTION: u32 = 2;
    pub const FRAME_MAPPING: u32 = 3;
    pub const FRAME_ADDRESS: u32 = 4;
    pub const MAPPING_BUILD_ID: u32 = 2;
    pub const MAPPING_PATH: u32 = 7;
}

/// Of `TrackDescriptor`, then of its process or thread, then of its counter.
pub mod track {
    pub const UUID: u32 = 1;
    pub const NAME: u32 = 2;
    pub const PROCESS: u32 = 3;
    pub const THREAD: u32 = 4;
    pub const PARENT: u32 = 5;
    pub const COUNTER: u32 = 8;
    pub const STATIC_NAME: u32 = 10;
    pub const ATRACE_NAME: u32 = 13;

    pub const PID: u32 = 1;
    pub const TID: u32 = 2;
    pub const COMMAND_WORD: u32 = 2;
    pub const THREAD_NAME: u32 = 5;
    pub const PROCESS_NAME: u32 = 6;

    pub const COUNTER_TYPE: u32 = 1;
    pub const MULTIPLIER: u32 = 4;
    pub const IS_INCREMENTAL: u32 = 5;
}

/// What old traces of Chrome have: in `TrackEvent`, in its `LegacyEvent`, and in `ThreadDescriptor`.
pub mod legacy {
    pub const DELTA_MICROS: u32 = 1;
    pub const ABSOLUTE_MICROS: u32 = 16;

    pub const PHASE: u32 = 2;
    pub const DURATION_MICROS: u32 = 3;
    pub const IDS: [u32; 3] = [6, 10, 11];

    pub const REFERENCE_MICROS: u32 = 6;
}

pub mod track_event {
    pub const CATEGORY_IDS: u32 = 3;
    pub const ANNOTATION: u32 = 4;
    pub const LEGACY: u32 = 6;
    pub const TYPE: u32 = 9;
    pub const NAME_ID: u32 = 10;
    pub const TRACK_UUID: u32 = 11;
    pub const EXTRA_VALUES: u32 = 12;
    pub const LOG_MESSAGE: u32 = 21;
    /// Of that message.
    pub const LOG_BODY_ID: u32 = 2;
    pub const CATEGORIES: u32 = 22;
    pub const NAME: u32 = 23;
    pub const VALUE: u32 = 30;
    pub const EXTRA_TRACKS: u32 = 31;
    pub const REAL_VALUE: u32 = 44;
    pub const EXTRA_REAL_TRACKS: u32 = 45;
    pub const EXTRA_REAL_VALUES: u32 = 46;
    pub const BEGIN: u64 = 1;
    pub const END: u64 = 2;
    pub const INSTANT: u64 = 3;
    pub const COUNTER: u64 = 4;
}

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
    pub const ENTRY: u32 = 11;
    pub const ITEM: u32 = 12;
    pub const STRING_ID: u32 = 17;
}

/// Its bundles have these two in common with ftrace's.
pub mod etw {
    pub use super::bundle::{CPU, EVENT};
}

pub mod generic {
    pub const CREATED: u64 = 1;
    pub const RUNNABLE: u64 = 2;
    pub const RUNNING: u64 = 3;
    pub const SLEEPING: u64 = 4;
    pub const UNINTERRUPTIBLE: u64 = 5;
    pub const STOPPED: u64 = 6;
    pub const DEAD: u64 = 7;
    pub const DESTROYED: u64 = 8;
    pub const PROCESS: u32 = 1;
    pub const THREAD: u32 = 2;
}

/// Of `FtraceStats`, then of `TraceStats`.
pub mod stats {
    pub const PHASE: u32 = 1;
    pub const END_OF_TRACE: u64 = 2;
    pub const CPU: u32 = 2;
    pub const OVERRUN: u32 = 3;
    pub const BUFFER: u32 = 1;
    pub const CHUNKS_OVERWRITTEN: u32 = 3;
    pub const CHUNKS_DISCARDED: u32 = 18;
}

/// From `TraceConfig` down to `FtraceConfig`.
pub mod config {
    pub const DATA_SOURCE: u32 = 2;
    pub const OF_SOURCE: u32 = 1;
    pub const TARGET_BUFFER: u32 = 2;
    pub const FTRACE: u32 = 100;
    pub const TRACED_TID: u32 = 35;
    pub const CPU_MASK: u32 = 37;
}
