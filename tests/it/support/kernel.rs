//! Tracepoint descriptions and payloads, as a kernel of a chosen kind would write them.

use super::script::{Script, Step, WakeEvent};
use super::stacks;

pub const NEW_STATES: &str = r#"{ 0x01, "S" }, { 0x02, "D" }, { 0x04, "T" }, { 0x08, "t" }, { 0x10, "X" }, { 0x20, "Z" }, { 0x40, "P" }, { 0x80, "I" }"#;
pub const OLD_STATES: &str = r#"{ 1, "S"} , { 2, "D" }, { 4, "T" }, { 8, "t" }, { 16, "Z" }, { 32, "X" }, { 64, "x" }, { 128, "K" }, { 256, "W" }, { 512, "P" }"#;

#[derive(Clone, Copy)]
pub struct Kernel {
    /// A trace.dat has a stack after each switch and wake-up, and the kernel's symbols.
    pub has_stacks: bool,
    pub big_endian: bool,
    pub long: usize,
    /// Where a payload's own fields begin.
    pub fields_at: usize,
    pub states: &'static str,
}

impl Default for Kernel {
    fn default() -> Kernel {
        Kernel { has_stacks: false, big_endian: false, long: 8, fields_at: 8, states: NEW_STATES }
    }
}

/// System, name, and fields with their sizes: 16 for a name, 0 for a long. An event's id is its place plus 300.
type Event = (&'static str, &'static str, &'static [(&'static str, usize)]);
const TASK: &[(&str, usize)] = &[("comm", 16), ("pid", 4), ("prio", 4), ("target_cpu", 4)];
pub const EVENTS: [Event; 8] = [
    (
        "sched",
        "sched_switch",
        &[
            ("prev_comm", 16),
            ("prev_pid", 4),
            ("prev_prio", 4),
            ("prev_state", 0),
            ("next_comm", 16),
            ("next_pid", 4),
            ("next_prio", 4),
        ],
    ),
    ("sched", "sched_waking", TASK),
    ("sched", "sched_wakeup", TASK),
    ("sched", "sched_process_exit", TASK),
    ("sched", "sched_process_free", TASK),
    ("task", "task_newtask", &[("pid", 4), ("comm", 16), ("clone_flags", 0)]),
    ("ftrace", "print", &[("ip", 0), ("buf", 200)]),
    ("ftrace", "kernel_stack", &[("size", 0), ("caller", 0)]),
];

impl Kernel {
    pub fn number(&self, value: impl TryInto<u64>, size: usize) -> Vec<u8> {
        let mut bytes = value.try_into().ok().unwrap().to_le_bytes()[..size].to_vec();
        if self.big_endian {
            bytes.reverse();
        }
        bytes
    }

    pub fn sized(&self, bytes: impl AsRef<[u8]>, size: usize) -> Vec<u8> {
        [&self.number(bytes.as_ref().len(), size), bytes.as_ref()].concat()
    }

    fn description(&self, event: usize) -> String {
        let (_, name, fields) = EVENTS[event];
        let line = |declaration: &str, at: usize, size: usize| {
            format!("\tfield:{declaration};\toffset:{at};\tsize:{size};\tsigned:1;\n")
        };
        let common = [
            line("unsigned short common_type", 0, 2),
            line("unsigned char common_flags", 2, 1),
            line("unsigned char common_preempt_count", 3, 1),
            line("int common_pid", 4, 4),
        ];
        let mut text = format!("name: {name}\nID: {}\nformat:\n{}\n", 300 + event, common.concat());
        let mut at = self.fields_at;
        for &(field, size) in fields {
            let (declaration, size) = match size {
                0 => (format!("long {field}"), self.long),
                4 => (format!("int {field}"), 4),
                _ => (format!("char {field}[{size}]"), size),
            };
            text += &line(&declaration, at, size);
            at += size;
        }
        let format = if event == 0 {
            format!(r#""%s", __print_flags(REC->prev_state, "|", {})"#, self.states)
        } else {
            "\"\"".to_owned()
        };
        format!("{text}\nprint fmt: {format}\n")
    }

    /// The six descriptions of a trace.dat.
    pub fn descriptions(&self) -> [Vec<u8>; 6] {
        let page = format!(
            "\tfield: u64 timestamp;\toffset:0;\tsize:8;\tsigned:0;\n\tfield: local_t commit;\toffset:8;\tsize:{0};\tsigned:1;\n\tfield: int overwrite;\toffset:8;\tsize:1;\tsigned:1;\n\tfield: char data;\toffset:{1};\tsize:4080;\tsigned:1;\n",
            self.long,
            8 + self.long
        );
        let formats = |system: &str| {
            let events: Vec<_> = (0..EVENTS.len())
                .filter(|&event| EVENTS[event].0 == system)
                .map(|event| self.sized(self.description(event), 8))
                .collect();
            [self.number(events.len(), 4), events.concat()].concat()
        };
        [
            [&b"header_page\0"[..], &self.sized(page, 8), b"header_event\0", &self.sized("", 8)].concat(),
            formats("ftrace"),
            [&self.number(2, 4), &b"sched\0"[..], &formats("sched"), b"task\0", &formats("task")].concat(),
            self.sized(if self.has_stacks { stacks::kallsyms(self.text_start()) } else { String::new() }, 4),
            vec![0; 4],
            vec![0; 8],
        ]
    }

    fn text_start(&self) -> u64 {
        if self.long == 8 { stacks::TEXT } else { 0xC100_0000 }
    }

    /// The event that follows one with this payload.
    pub fn stack_after(&self, event: usize, payload: &[u8]) -> Option<Vec<u8>> {
        let chain = [&stacks::KERNEL_WAIT[..], &stacks::KERNEL_WAKE]
            .get(event)
            .copied()
            .filter(|_| self.has_stacks)?;
        let mut count = self.number(chain.len(), 4);
        count.resize(self.long, 0);
        let addresses = chain
            .iter()
            .flat_map(|address| self.number(address - stacks::TEXT + self.text_start(), self.long));
        Some([self.number(307, 2), payload[2..self.fields_at].to_vec(), count, addresses.collect()].concat())
    }

    pub fn preamble(&self, version: &str, page_size: usize) -> Vec<u8> {
        [
            &b"\x17\x08\x44tracing"[..],
            version.as_bytes(),
            &[0, self.big_endian.into(), 8],
            &self.number(page_size, 4),
        ]
        .concat()
    }

    /// The event's place in `EVENTS`, the running task, and the payload.
    pub fn payload(&self, script: &Script, step: &Step) -> Option<(usize, u32, Vec<u8>)> {
        let padded = |bytes: &[u8], size: usize| {
            bytes.iter().copied().chain(std::iter::repeat(0)).take(size).collect::<Vec<u8>>()
        };
        let task =
            |tid: u32| [padded(&script.name(tid), 16), self.number(tid, 4), self.number(120, 4)].concat();
        let (event, running, flags, fields) = match *step {
            Step::Switch { prev, leaves, next } => (
                0,
                prev,
                1,
                [task(prev), self.number(leaves.linux_bits(), self.long), task(next.unwrap_or(u32::MAX))]
                    .concat(),
            ),
            Step::Wake { by, tid, from_interrupt, event, target } => (
                if event == WakeEvent::Waking { 1 } else { 2 },
                by,
                if from_interrupt { 9 } else { 1 },
                [task(tid), self.number(target, 4)].concat(),
            ),
            Step::Exit { tid, .. } => (3, tid, 0, padded(&task(tid), 28)),
            Step::Free { tid } => (4, 0, 0, padded(&task(tid), 28)),
            Step::Start { by, tid, pid } => (
                5,
                by,
                0,
                [
                    self.number(tid, 4),
                    padded(&script.name(tid), 16),
                    self.number(if tid == pid { 0 } else { 0x10000 }, self.long),
                ]
                .concat(),
            ),
            Step::Marker { by, ref text } => {
                (6, by, 0, [vec![0; self.long], padded(text.as_bytes(), 200)].concat())
            }
            Step::Rundown { .. } | Step::Lost(_) => return None,
        };
        let common = [self.number(300 + event, 2), vec![flags, 0], self.number(running, 4)].concat();
        Some((event, running, [padded(&common, self.fields_at), fields].concat()))
    }
}
