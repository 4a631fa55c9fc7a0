//! The recorder's own events. They pose as tracepoints, so that perf can print them. docs/marks.md specifies them,
//! under "Recordings".

use runlane_trace::base::bytes::{patch, until_nul};
use runlane_trace::base::secrets::TextKind;
use runlane_trace::event::{CallNumbers, UsageCounts};
use runlane_trace::format::perf::record::{self, RawRecord, own_tracepoint};
use runlane_trace::format::perf::write::words;

use super::records::{
    self, IN_USER, NO_CPU, PERF_CONTEXT_KERNEL, PERF_CONTEXT_USER, SAMPLE_START_BYTES, Task,
};

/// A longer text, such as a marker, a command line or a path, is truncated.
pub const MAX_TEXT_BYTES: usize = 4000;
/// The longest call chain. The kernel stops at this length, and perf takes a longer chain for a damaged one.
pub const MAX_ADDRESSES: usize = 127;
/// The size of the fields that all tracepoints start with.
const COMMON_BYTES: usize = 8;
/// The ids of our own events start here, beyond any that the kernel hands out.
const FIRST_ID: u64 = 1 << 62;
const NO_TASK: Task = Task { pid: 0, tid: 0 };

/// A field's declaration and its size. A size of 0 is a text that runs to the end.
type Field = (&'static str, usize);

pub struct OwnEvent {
    /// Both the event's id and its tracepoint's number follow from this. Recordings store those, so it never changes.
    number: u16,
    pub name: &'static str,
    fields: &'static [Field],
    pub has_chains: bool,
    /// How perf prints the event.
    printed: &'static str,
}

pub const MARKER: OwnEvent = OwnEvent {
    number: 0,
    name: "ftrace:print",
    fields: &[("unsigned long ip", 8), ("char buf[]", 0)],
    has_chains: false,
    printed: r#""tracing_mark_write: %s", REC->buf"#,
};

pub const COMMAND_LINE: OwnEvent = OwnEvent {
    number: 1,
    name: "runlane:command_line",
    fields: &[("long pid", 8), ("char line[]", 0)],
    has_chains: false,
    printed: r#""pid=%ld line=%s", REC->pid, REC->line"#,
};

pub const HEARTBEAT: OwnEvent = OwnEvent {
    number: 2,
    name: "runlane:recording",
    fields: &[("long number", 8), ("char text[]", 0)],
    has_chains: false,
    printed: r#""%s", REC->text"#,
};

pub const WAIT: OwnEvent = OwnEvent {
    number: own_tracepoint::WAIT,
    name: "runlane:wait",
    fields: &[
        ("unsigned int target", 4),
        ("unsigned int flags", 4),
        ("unsigned long timeout", 8),
        ("unsigned int holder_pid", 4),
        ("unsigned int holder_tid", 4),
        ("__data_loc char[] call", 4),
        ("__data_loc char[] holder", 4),
        ("__data_loc char[] object", 4),
    ],
    has_chains: true,
    printed: "\"target=%u flags=%u timeout=%lu holder_pid=%u holder_tid=%u call=%s holder=%s object=%s\", \
        REC->target, REC->flags, REC->timeout, REC->holder_pid, REC->holder_tid, \
        __get_str(call), __get_str(holder), __get_str(object)",
};

pub const USAGE: OwnEvent = OwnEvent {
    number: 4,
    name: "runlane:usage",
    fields: &[
        ("unsigned long nanos", 8),
        ("unsigned long user_nanos", 8),
        ("unsigned long kernel_nanos", 8),
        ("unsigned long reads", 8),
        ("unsigned long writes", 8),
        ("unsigned long bytes", 8),
        ("unsigned long page_faults", 8),
    ],
    has_chains: false,
    printed: "\"nanos=%lu user_nanos=%lu kernel_nanos=%lu reads=%lu writes=%lu bytes=%lu page_faults=%lu\", \
        REC->nanos, REC->user_nanos, REC->kernel_nanos, REC->reads, REC->writes, REC->bytes, REC->page_faults",
};

/// It has no samples. Its attributes name it as the source of the switches, which shows that those are made up.
pub const SAMPLED_STATES: OwnEvent = OwnEvent {
    number: 5,
    name: "runlane:sampled_states",
    fields: &[("long number", 8)],
    has_chains: false,
    printed: r#""%ld", REC->number"#,
};

pub const THREAD_NAME: OwnEvent = OwnEvent {
    number: 6,
    name: "runlane:thread_name",
    fields: &[("char name[]", 0)],
    has_chains: false,
    printed: r#""name=%s", REC->name"#,
};

pub const FRAME: OwnEvent = OwnEvent {
    number: own_tracepoint::FRAME,
    name: "runlane:frame",
    fields: &[
        ("unsigned long address", 8),
        ("unsigned int line", 4),
        ("__data_loc char[] module", 4),
        ("__data_loc char[] function", 4),
        ("__data_loc char[] file", 4),
    ],
    has_chains: false,
    printed: "\"address=%lx line=%u module=%s function=%s file=%s\", \
        REC->address, REC->line, __get_str(module), __get_str(function), __get_str(file)",
};

pub const NOTE: OwnEvent = OwnEvent {
    number: own_tracepoint::NOTE,
    name: "runlane:note",
    fields: &[("char text[]", 0)],
    has_chains: false,
    printed: r#""%s", REC->text"#,
};

/// It takes the place of perf's CPU samples where there are none.
pub const SAMPLE: OwnEvent = OwnEvent {
    number: own_tracepoint::SAMPLE,
    name: "runlane:sample",
    fields: &[("unsigned long nanos", 8)],
    has_chains: true,
    printed: r#""nanos=%lu", REC->nanos"#,
};

pub const GOROUTINES: OwnEvent =
    OwnEvent { number: own_tracepoint::GOROUTINES, name: "runlane:goroutines", ..SAMPLE };

pub const FOUND: OwnEvent = OwnEvent {
    number: 11,
    name: "runlane:found",
    fields: &[("unsigned int tid", 4), ("unsigned int reason", 4)],
    has_chains: false,
    printed: r#""tid=%u reason=%u", REC->tid, REC->reason"#,
};

pub const CGROUP: OwnEvent = OwnEvent {
    number: 12,
    name: "runlane:cgroup",
    fields: &[("char path[]", 0)],
    has_chains: false,
    printed: r#""path=%s", REC->path"#,
};

pub const COUNTER: OwnEvent = OwnEvent {
    number: 13,
    name: "runlane:counter",
    fields: &[("unsigned long value", 8), ("char name[]", 0)],
    has_chains: false,
    printed: r#""value=%lu name=%s", REC->value, REC->name"#,
};

pub const DISK: OwnEvent = OwnEvent {
    number: 14,
    name: "runlane:disk",
    fields: &[("unsigned int dev", 4), ("__data_loc char[] name", 4), ("__data_loc char[] mount", 4)],
    has_chains: false,
    printed: r#""dev=%u name=%s mount=%s", REC->dev, __get_str(name), __get_str(mount)"#,
};

impl OwnEvent {
    pub const fn id(&self) -> u64 {
        FIRST_ID + self.number as u64
    }

    pub fn tracepoint(&self) -> u16 {
        record::FIRST_OWN_TRACEPOINT + self.number
    }

    /// Whether `raw` is a sample of any of the recorder's own events.
    pub fn wrote_any(raw: &RawRecord) -> bool {
        raw.kind == record::SAMPLE && records::event_of(raw) >= FIRST_ID
    }

    pub fn wrote(&self, raw: &RawRecord) -> bool {
        raw.kind == record::SAMPLE && records::event_of(raw) == self.id()
    }

    /// Describes the event as tracefs would.
    pub fn format(&self) -> String {
        const COMMON: [Field; 4] = [
            ("unsigned short common_type", 2),
            ("unsigned char common_flags", 1),
            ("unsigned char common_preempt_count", 1),
            ("int common_pid", 4),
        ];
        let mut offset = 0;
        let [common, own] = [&COMMON[..], self.fields].map(|fields| {
            let mut lines = String::new();
            for &(declaration, size) in fields {
                let is_signed = u8::from(!declaration.starts_with("unsigned"));
                lines +=
                    &format!("\tfield:{declaration};\toffset:{offset};\tsize:{size};\tsigned:{is_signed};\n");
                offset += size;
            }
            lines
        });
        let short_name = self.name.rsplit(':').next().unwrap_or(self.name);
        format!(
            "name: {short_name}\nID: {}\nformat:\n{common}\n{own}\nprint fmt: {}\n",
            self.tracepoint(),
            self.printed
        )
    }

    /// A sample. `chain` and `rest` are what it has before and after its payload.
    fn sample(&self, task: Task, time: u64, chain: &[u8], fields: &[u8], rest: &[u8]) -> Vec<u8> {
        let common = u64::from(self.tracepoint()) | u64::from(task.tid) << 32;
        let mut payload = [&common.to_le_bytes(), fields].concat();
        // The payload and the 32-bit size before it are padded to whole words.
        payload.resize((payload.len() + 4).next_multiple_of(8) - 4, 0);
        let instruction = 0;
        let period = 1;
        let start = words(&[self.id(), instruction, task.word(), time, NO_CPU, period]);
        let body = [&start, chain, &(payload.len() as u32).to_le_bytes(), &payload, rest].concat();
        [&records::header(record::SAMPLE, IN_USER, body.len())[..], &body].concat()
    }

    /// A sample that stands for `nanos` in `stack`. Its period has that number too.
    fn weighed_stack(&self, task: Task, time: u64, nanos: u64, stack: &[u64]) -> Vec<u8> {
        let chain = [words(&[stack.len() as u64 + 1, PERF_CONTEXT_USER]), words(stack)].concat();
        let mut sample = self.sample(task, time, &chain, &words(&[nanos]), &[]);
        patch(&mut sample, SAMPLE_START_BYTES - 8, &nanos.to_le_bytes());
        sample
    }

    /// A sample of an event that has one number and one text.
    fn with_text(&self, task: Task, time: u64, number: u64, text: &[u8]) -> Vec<u8> {
        self.sample(task, time, &[], &[&number.to_le_bytes()[..], &terminated(text)].concat(), &[])
    }

    /// The text of a sample from [`Self::with_text`], if this event wrote it.
    pub fn text_in<'a>(&self, sample: &RawRecord<'a>) -> Option<&'a [u8]> {
        // The payload's 32-bit size, the common fields and the number come before the text.
        const TEXT_OFFSET: usize = SAMPLE_START_BYTES + 4 + COMMON_BYTES + 8;
        if self.wrote(sample) { Some(until_nul(sample.bytes.get(TEXT_OFFSET..)?)) } else { None }
    }
}

fn terminated(text: &[u8]) -> Vec<u8> {
    [&text[..text.len().min(MAX_TEXT_BYTES)], &[0]].concat()
}

/// Adds a field for each of `texts`, with its length and its offset in the payload, and then the texts.
fn add_located_texts<const COUNT: usize>(fields: &mut Vec<u8>, texts: [&[u8]; COUNT]) {
    let texts = texts.map(terminated);
    let mut offset = COMMON_BYTES + fields.len() + 4 * texts.len();
    for text in &texts {
        fields.extend(((text.len() << 16 | offset) as u32).to_le_bytes());
        offset += text.len();
    }
    fields.extend(texts.concat());
}

/// A record must stay under 64 KB, and no chain is written whole that is longer than this.
fn bounded(stack: &[u64]) -> &[u64] {
    &stack[..stack.len().min(2 * MAX_ADDRESSES)]
}

pub fn thread_name(task: Task, time: u64, name: &str) -> Vec<u8> {
    THREAD_NAME.sample(task, time, &[], &terminated(TextKind::Message.masked(name).as_bytes()), &[])
}

/// Defines a made-up address. `texts` are the frame's module, its function and its file.
pub fn frame(task: Task, time: u64, address: u64, line: u32, texts: [&[u8]; 3]) -> Vec<u8> {
    let mut fields = [&address.to_le_bytes()[..], &line.to_le_bytes()].concat();
    add_located_texts(&mut fields, texts);
    FRAME.sample(task, time, &[], &fields, &[])
}

pub fn note(task: Task, time: u64, text: &str) -> Vec<u8> {
    NOTE.sample(task, time, &[], &terminated(text.as_bytes()), &[])
}

/// A thread ran for `nanos` since its last sample, and is now in `stack`.
pub fn sample(task: Task, time: u64, nanos: u64, stack: &[u64]) -> Vec<u8> {
    SAMPLE.weighed_stack(task, time, nanos, bounded(stack))
}

/// Goroutines were parked in `stack`, for `nanos` in all since the last look at them.
pub fn goroutines(task: Task, time: u64, nanos: u64, stack: &[u64]) -> Vec<u8> {
    GOROUTINES.weighed_stack(task, time, nanos, bounded(stack))
}

pub fn marker(task: Task, time: u64, line: &[u8]) -> Vec<u8> {
    let unused_number = 0;
    MARKER.with_text(task, time, unused_number, line)
}

pub fn command_line(pid: u32, time: u64, line: &[u8]) -> Vec<u8> {
    COMMAND_LINE.with_text(Task::main_of(pid), time, pid.into(), line)
}

/// The text of a sample, if that is one of our command lines.
pub fn command_line_in<'a>(sample: &RawRecord<'a>) -> Option<&'a [u8]> {
    COMMAND_LINE.text_in(sample)
}

/// Recordings store these numbers, so they never change.
#[derive(Clone, Copy)]
pub enum FoundReason {
    Unknown = 0,
    Sleep = 1,
    Uninterruptible = 2,
}

/// The thread was already waiting at `time`, in a recording that has no switch of it before that.
pub fn found(task: Task, time: u64, reason: FoundReason) -> Vec<u8> {
    FOUND.sample(task, time, &[], &words(&[u64::from(task.tid) | (reason as u64) << 32]), &[])
}

pub fn cgroup(task: Task, time: u64, path: &str) -> Vec<u8> {
    CGROUP.sample(task, time, &[], &terminated(path.as_bytes()), &[])
}

/// A new value of one of the machine's counters.
pub fn counter(time: u64, name: &str, value: u64) -> Vec<u8> {
    COUNTER.with_text(NO_TASK, time, value, name.as_bytes())
}

/// Names the disk with the kernel's number `device`, for the whole recording. `mount_point` may be empty.
pub fn disk(device: u32, name: &[u8], mount_point: &[u8]) -> Vec<u8> {
    let mut fields = device.to_le_bytes().to_vec();
    add_located_texts(&mut fields, [name, mount_point]);
    let time = 0;
    DISK.sample(NO_TASK, time, &[], &fields, &[])
}

/// Says that recording was under way at this time.
pub fn heartbeat(time: u64) -> Vec<u8> {
    let unused_number = 0;
    HEARTBEAT.with_text(NO_TASK, time, unused_number, b"")
}

/// What a thread used in the `nanos` up to `time`.
pub fn usage(task: Task, time: u64, nanos: u64, counts: UsageCounts) -> Vec<u8> {
    USAGE.sample(task, time, &[], &[words(&[nanos]), words(&counts.to_array())].concat(), &[])
}

/// What `/proc` gives of a blocked thread's stack.
pub struct BlockedStack {
    pub instruction: u64,
    pub pointer: u64,
    /// A copy of the stack, from its pointer on.
    pub memory: Vec<u8>,
    /// The made-up addresses of the frames that its runtime gave, innermost first.
    pub runtime_frames: Vec<u64>,
    /// The same for its frames in the kernel.
    pub kernel_frames: Vec<u64>,
}

/// A wait that a thread was seen in. `texts` are its call, its holder and its object.
///
/// The sample's chain has any frames in the kernel, the instruction and the runtime's frames. The sample ends with the
/// stack's pointer and copy, which [`blocked_stack_in`] reads and unwinding then removes.
pub fn seen_wait(
    task: Task,
    time: u64,
    numbers: CallNumbers,
    texts: [&[u8]; 3],
    stack: Option<&BlockedStack>,
) -> Vec<u8> {
    let CallNumbers { target, flags, timeout, holder_pid, holder_tid } = numbers;
    let mut fields =
        words(&[target | flags << 32, timeout, u64::from(holder_pid) | u64::from(holder_tid) << 32]);
    add_located_texts(&mut fields, texts);
    match stack {
        None => WAIT.sample(task, time, &words(&[0]), &fields, &[]),
        Some(BlockedStack { instruction, pointer, memory, runtime_frames, kernel_frames }) => {
            let kernel_marker: &[u64] = if kernel_frames.is_empty() { &[] } else { &[PERF_CONTEXT_KERNEL] };
            let addresses =
                [kernel_marker, kernel_frames, &[PERF_CONTEXT_USER, *instruction], bounded(runtime_frames)]
                    .concat();
            let chain = [words(&[addresses.len() as u64]), words(&addresses)].concat();
            let whole_words = &memory[..memory.len() / 8 * 8];
            WAIT.sample(task, time, &chain, &fields, &[&pointer.to_le_bytes(), whole_words].concat())
        }
    }
}

/// The stack's pointer and copy, given what follows the payload of a sample from [`seen_wait`].
pub fn blocked_stack_in(rest: &[u8]) -> Option<(u64, &[u8])> {
    let (pointer, memory) = rest.split_first_chunk()?;
    Some((u64::from_le_bytes(*pointer), memory))
}
