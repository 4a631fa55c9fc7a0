//! Which events to record: the most that this process may.

use std::ffi::CStr;
use std::io;
use std::path::Path;

use anyhow::{Result, anyhow};
use perf_event::events::Software;
use perf_event::{Builder, Clock, ReadFormat, SampleFlag};
use runlane_trace::base::bytes::u64_at;
use runlane_trace::format::perf::record::{self, RawRecord};

use super::Target;
use super::records::SAMPLE_START_BYTES;

const TRACEFS: [&str; 2] = ["/sys/kernel/tracing", "/sys/kernel/debug/tracing"];
const TRACEPOINT: u32 = 2;
/// The frame, stack and instruction pointers, and on ARM the link register. Other machines follow frame pointers alone.
pub const REGISTERS: u64 = if cfg!(target_arch = "x86_64") {
    0b111 << 6
} else if cfg!(target_arch = "aarch64") {
    0b1111 << 29
} else {
    0
};
/// So much of the stack is copied, to get through code without frame pointers. Switches can come a thousand times as
/// often as samples, and the way from a system call out of the C library is short.
const SAMPLED_STACK_BYTES: u32 = 8192;
const SWITCH_STACK_BYTES: u32 = 2048;

const CLOCK: &str = "cpu-clock";
const FIRST_WAKE_UP: &str = "sched:sched_wakeup_new";
const DISK_ISSUE: &str = "block:block_rq_issue";
const DISK_COMPLETION: &str = "block:block_rq_complete";
const SWITCH: &str = "sched:sched_switch";
const WAKING: &str = "sched:sched_waking";
/// They happen in the waker, which is often an interrupt on an idle CPU.
const WAKE_UPS: [&str; 2] = [WAKING, FIRST_WAKE_UP];
const OF_TASKS: [&str; 5] = [
    "sched:sched_process_exit",
    "irq:irq_handler_entry",
    "irq:irq_handler_exit",
    "irq:softirq_entry",
    "irq:softirq_exit",
];
/// Our own sampling keeps these coming on an idle CPU, where they hold nobody up.
const TIMER: [&str; 2] = ["irq_vectors:local_timer_entry", "irq_vectors:local_timer_exit"];
/// A request ends, and a speed changes, whichever task is running.
const OF_THE_MACHINE: [&str; 3] = [DISK_ISSUE, DISK_COMPLETION, "power:cpu_frequency"];

pub struct Event {
    pub name: String,
    pub builder: Builder<'static>,
    /// Of a tracepoint.
    pub format: Option<String>,
    pub condition: Option<&'static CStr>,
    pub is_on_tasks: bool,
}

/// What an event's records are needed for, beyond being written.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub enum Role {
    CpuSample,
    /// Taken from the whole machine, for a recording of some tasks. The numbers are offsets in the payload.
    WakeUp {
        woken_at: usize,
        is_first: bool,
    },
    DiskRequest {
        device_at: usize,
        sector_at: usize,
        is_issue: bool,
    },
    #[default]
    Other,
}

/// What an event's samples have after their common start.
#[derive(Clone, Copy, Default)]
pub struct Layout {
    pub has_chain: bool,
    pub has_payload: bool,
    pub has_copy: bool,
    pub role: Role,
    /// If it was opened on a task: its place among the events, and its CPU.
    pub on_task: Option<(usize, u32)>,
}

impl Layout {
    pub fn payload<'a>(&self, raw: &RawRecord<'a>) -> Option<&'a [u8]> {
        if raw.kind != record::SAMPLE || !self.has_payload {
            return None;
        }
        let chain_bytes =
            if self.has_chain { 8 + 8 * u64_at(raw.bytes, SAMPLE_START_BYTES)? as usize } else { 0 };
        raw.bytes.get(SAMPLE_START_BYTES + chain_bytes + 4..)
    }
}

/// What this kernel lets this process do.
#[derive(Clone, Copy)]
pub struct Powers {
    sees_kernel: bool,
    sees_machine: bool,
    tracefs: Option<&'static str>,
    /// Each of these came with some release of Linux.
    has_cgroups: bool,
    has_build_ids: bool,
    pub counts_losses: bool,
}

/// With the layout and the clock that all events of one ring must share.
pub fn blank(event: Software) -> Builder<'static> {
    let mut builder = Builder::new(event);
    let fields = SampleFlag::IDENTIFIER
        | SampleFlag::IP
        | SampleFlag::TID
        | SampleFlag::TIME
        | SampleFlag::CPU
        | SampleFlag::PERIOD;
    builder.sample(fields).sample_id_all(true).clockid(Clock::MONOTONIC).read_format(ReadFormat::empty());
    builder
}

pub fn tracepoint(number: u64) -> Builder<'static> {
    let mut builder = blank(Software::DUMMY);
    builder.sample_period(1).sample(SampleFlag::RAW).exclude_kernel(false);
    builder.attrs_mut().type_ = TRACEPOINT;
    builder.attrs_mut().config = number;
    builder
}

fn paranoia() -> String {
    let level = std::fs::read_to_string("/proc/sys/kernel/perf_event_paranoid").unwrap_or_default();
    format!(
        "kernel.perf_event_paranoid is {}",
        Some(level.trim()).filter(|level| !level.is_empty()).unwrap_or("unknown")
    )
}

fn forbidden(error: &io::Error) -> anyhow::Error {
    let in_container = "In a container, that is the host's setting, and the seccomp profile must allow the call too: \
        with Docker, add `--cap-add PERFMON`, or `--cap-add SYS_ADMIN` to get past a setting above 2";
    match error.raw_os_error() {
        Some(libc::ENOSYS) => anyhow!(
            "this kernel or sandbox has no perf_event_open ({error}); record in a virtual machine or on the host, with a kernel that has CONFIG_PERF_EVENTS"
        ),
        Some(libc::EINVAL | libc::E2BIG) => {
            anyhow!("this kernel refuses to record ({error}); it must be Linux 4.17 or later")
        }
        _ => anyhow!(
            "perf_event_open is not allowed here ({error}), and {}. It must be 2 or less: \
            run `sudo sysctl kernel.perf_event_paranoid=2`, or record with sudo. {in_container}",
            paranoia()
        ),
    }
}

impl Powers {
    /// It opens events that are never enabled.
    pub fn probe(target: &Target, cpu: u32) -> Result<Powers> {
        let allows = |change: &dyn Fn(&mut Builder)| {
            let mut builder = blank(Software::DUMMY);
            change(&mut builder);
            builder.build().map(drop)
        };
        allows(&|builder| _ = builder.context_switch(true)).map_err(|error| forbidden(&error))?;
        let sees_kernel = allows(&|builder| _ = builder.exclude_kernel(false)).is_ok();
        let sees_machine =
            sees_kernel && allows(&|builder| _ = builder.any_pid().one_cpu(cpu as usize)).is_ok();
        if *target == Target::Machine && !sees_machine {
            return Err(anyhow!(
                "-a needs privilege, since {}: record with sudo, or set it to 0. Without -a, a command needs none",
                paranoia()
            ));
        }
        let is_usable = |folder: &&str| {
            described(folder, WAKING).is_some_and(|(number, _)| tracepoint(number).build().is_ok())
        };
        Ok(Powers {
            sees_kernel,
            sees_machine,
            tracefs: if sees_machine { TRACEFS.into_iter().find(is_usable) } else { None },
            has_cgroups: sees_machine
                && allows(&|builder| _ = builder.cgroup(true).sample(SampleFlag::CGROUP)).is_ok(),
            has_build_ids: allows(&|builder| _ = builder.build_id(true)).is_ok(),
            counts_losses: allows(&|builder| _ = builder.read_format(ReadFormat::LOST)).is_ok(),
        })
    }

    pub fn sees_kernel(self) -> bool {
        self.sees_kernel
    }

    pub fn has_cgroups(self) -> bool {
        self.has_cgroups
    }

    /// One line, with how to get it.
    pub fn left_out(self, target: &Target) -> Option<&'static str> {
        match (self.tracefs, self.sees_machine, target) {
            (Some(_), _, Target::Machine) => None,
            (Some(_), true, _) => Some("left out: other processes, and so who ran instead; -a adds them"),
            (Some(_), false, _) => {
                Some("left out: disk requests, CPU speeds and other processes; sudo and -a add them")
            }
            (None, true, _) => Some(
                "left out: wake-ups, interrupts, disk and CPU speeds; they need tracefs, readable at /sys/kernel/tracing",
            ),
            (None, false, _) if self.sees_kernel => Some(
                "left out: wake-ups, interrupts, disk, CPU speeds and other processes; sudo and -a add them",
            ),
            (None, false, _) => Some(
                "left out: wake-ups, stacks of waits, the kernel, disk and other processes; sudo and -a add them",
            ),
        }
    }

    fn with_stack(self, mut builder: Builder<'static>, bytes: u32) -> Builder<'static> {
        builder
            .sample(SampleFlag::CALLCHAIN)
            .exclude_kernel(!self.sees_kernel)
            .exclude_callchain_kernel(!self.sees_kernel);
        if REGISTERS != 0 {
            builder
                .sample(SampleFlag::REGS_USER | SampleFlag::STACK_USER)
                .sample_regs_user(REGISTERS)
                .sample_stack_user(bytes);
        }
        if self.has_cgroups {
            builder.sample(SampleFlag::CGROUP);
        }
        builder
    }

    /// `frequency` is that of CPU samples.
    pub fn events(self, target: &Target, frequency: u64) -> Vec<Event> {
        let is_on_tasks = *target != Target::Machine;
        let event = |name: &str, builder: Builder<'static>| Event {
            name: name.to_owned(),
            builder,
            format: None,
            condition: None,
            is_on_tasks,
        };
        let mut clock = self.with_stack(blank(Software::CPU_CLOCK), SAMPLED_STACK_BYTES);
        clock.sample_period(1_000_000_000 / frequency).exclude_idle(true);
        // On tasks, sched_switch sees them leave but never enter, so the kernel's own records of switches are needed too.
        let mut side_band = blank(Software::DUMMY);
        side_band
            .mmap(true)
            .mmap2(true)
            .comm(true)
            .comm_exec(true)
            .task(true)
            .build_id(self.has_build_ids)
            .cgroup(self.has_cgroups);
        side_band.context_switch(is_on_tasks || self.tracefs.is_none());
        let mut events = vec![event(CLOCK, clock), event("dummy", side_band)];
        let Some(folder) = self.tracefs else {
            let mut switches = self.with_stack(blank(Software::CONTEXT_SWITCHES), SWITCH_STACK_BYTES);
            switches.sample_period(1);
            events.extend(self.sees_kernel.then(|| event("context-switches", switches)));
            return events;
        };
        for name in [SWITCH].iter().chain(&WAKE_UPS).chain(&OF_TASKS).chain(&TIMER).chain(&OF_THE_MACHINE) {
            let Some((number, format)) = described(folder, name) else { continue };
            let builder = if [SWITCH, WAKING].contains(name) {
                self.with_stack(tracepoint(number), SWITCH_STACK_BYTES)
            } else {
                tracepoint(number)
            };
            events.push(Event {
                format: Some(format),
                condition: TIMER.contains(name).then_some(c"common_pid != 0"),
                is_on_tasks: is_on_tasks && !OF_THE_MACHINE.contains(name) && !WAKE_UPS.contains(name),
                ..event(name, builder)
            });
        }
        events
    }
}

impl Event {
    pub fn layout(&self, target: &Target) -> Layout {
        let has = |field: SampleFlag| self.builder.attrs().sample_type & field.bits() != 0;
        Layout {
            has_chain: has(SampleFlag::CALLCHAIN),
            has_payload: has(SampleFlag::RAW),
            has_copy: has(SampleFlag::STACK_USER),
            role: self.role(target).unwrap_or_default(),
            on_task: None,
        }
    }

    fn role(&self, target: &Target) -> Option<Role> {
        match self.name.as_str() {
            CLOCK => Some(Role::CpuSample),
            _ if *target == Target::Machine => None,
            name @ (WAKING | FIRST_WAKE_UP) => {
                Some(Role::WakeUp { woken_at: self.offset_of("pid")?, is_first: name == FIRST_WAKE_UP })
            }
            name @ (DISK_ISSUE | DISK_COMPLETION) => Some(Role::DiskRequest {
                device_at: self.offset_of("dev")?,
                sector_at: self.offset_of("sector")?,
                is_issue: name == DISK_ISSUE,
            }),
            _ => None,
        }
    }

    /// Where a field lies in its payload.
    fn offset_of(&self, field: &str) -> Option<usize> {
        let (_, rest) = self.format.as_ref()?.split_once(&format!(" {field};\toffset:"))?;
        rest.split(';').next()?.parse().ok()
    }
}

/// Its number and its description, if this kernel has it.
fn described(tracefs: &str, name: &str) -> Option<(u64, String)> {
    let format = std::fs::read_to_string(
        Path::new(tracefs).join("events").join(name.replace(':', "/")).join("format"),
    )
    .ok()?;
    Some((format.lines().find_map(|line| line.strip_prefix("ID: "))?.trim().parse().ok()?, format))
}
