//! Chooses the perf events to record: as many as this process's privileges and this kernel allow.

use std::ffi::CStr;
use std::io;
use std::path::Path;

use perf_event::events::Software;
use perf_event::{Builder, Clock, ReadFormat, SampleFlag};
use runlane_trace::base::bytes::{u32_at, u64_at};
use runlane_trace::format::perf::record::{self, RawRecord};

use super::Target;
use super::records::SAMPLE_START_BYTES;

/// Where tracefs may be mounted.
const TRACEFS: [&str; 2] = ["/sys/kernel/tracing", "/sys/kernel/debug/tracing"];
const PERF_TYPE_TRACEPOINT: u32 = 2;
/// The mask of user registers to sample: the frame, stack and instruction pointers, and on ARM64 the link register.
/// On other architectures no stack is copied, and only frame pointers are followed.
pub const REGISTERS: u64 = if cfg!(target_arch = "x86_64") {
    0b111 << 6
} else if cfg!(target_arch = "aarch64") {
    0b1111 << 29
} else {
    0
};
/// How much of the stack a CPU sample copies, to unwind through code without frame pointers.
const SAMPLED_STACK_BYTES: u32 = 8192;
/// How much of the stack a switch or a wake-up copies. It is less than for a sample, since these events can come a
/// thousand times as often, and little stack is needed to unwind from a system call out of the C library.
const SWITCH_STACK_BYTES: u32 = 2048;

/// One page fault in this many is sampled. A storm of them then gives about as many samples as the CPU's clock does.
const PAGE_FAULT_PERIOD: u64 = 512;

const CLOCK: &str = "cpu-clock";
const FIRST_WAKE_UP: &str = "sched:sched_wakeup_new";
/// Fires in the thread that asks for a disk request. A kernel worker often issues the request later, so only this
/// tracepoint tells whose request it is.
const DISK_SUBMISSION: &str = "block:block_getrq";
const DISK_ISSUE: &str = "block:block_rq_issue";
const DISK_COMPLETION: &str = "block:block_rq_complete";
const SWITCH: &str = "sched:sched_switch";
const WAKING: &str = "sched:sched_waking";
/// Wake-ups happen in the waker, which is often an interrupt on an idle CPU. So they are taken from the whole machine.
const WAKE_UPS: [&str; 2] = [WAKING, FIRST_WAKE_UP];
/// Tracepoints that fire in the task that they concern.
const TASK_TRACEPOINTS: [&str; 5] = [
    "sched:sched_process_exit",
    "irq:irq_handler_entry",
    "irq:irq_handler_exit",
    "irq:softirq_entry",
    "irq:softirq_exit",
];
/// The timer's interrupts. Those on an idle CPU are filtered out: our own sampling keeps them coming there, and they
/// delay nobody.
const TIMER: [&str; 2] = ["irq_vectors:local_timer_entry", "irq_vectors:local_timer_exit"];
/// A tracepoint filter that drops the events of the idle task, whose pid is 0.
const NOT_ON_IDLE_CPU: &CStr = c"common_pid != 0";
/// Tracepoints that are taken from the whole machine, since they fire in whichever task happens to be running.
const MACHINE_TRACEPOINTS: [&str; 3] = [DISK_ISSUE, DISK_COMPLETION, "power:cpu_frequency"];

/// An event to record, not yet opened.
pub struct PerfEvent {
    pub name: String,
    pub builder: Builder<'static>,
    /// A tracepoint's description, from its `format` file in tracefs.
    pub format: Option<String>,
    /// A filter for the kernel to apply to a tracepoint.
    pub condition: Option<&'static CStr>,
    /// Whether the event is opened on each recorded thread, and not on the whole machine.
    pub is_on_tasks: bool,
    pub stack_use: StackUse,
}

/// When an event is enabled, going by how fast switches and wake-ups come.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub enum StackUse {
    #[default]
    Always,
    /// The event takes a stack at each switch or wake-up, while those are few enough.
    Rationed,
    /// The event records the same without a stack meanwhile. It directly follows its rationed event in the list, and the
    /// file has the two as one.
    StandIn,
}

/// What an event's records are needed for, beyond being written.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub enum EventRole {
    CpuSample,
    /// A wake-up from the whole machine, in a recording of some tasks. Offsets are into the tracepoint's payload.
    WakeUp {
        woken_offset: usize,
        /// Whether it is the first wake-up of a new thread.
        is_first: bool,
    },
    /// A stage in a disk request's life, in a recording of some tasks.
    DiskRequest {
        device_offset: usize,
        sector_offset: usize,
        stage: DiskStage,
    },
    #[default]
    Other,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum DiskStage {
    Submission,
    Issue,
    Completion,
}

/// What an event's samples hold after the start that all samples share.
#[derive(Clone, Copy, Default)]
pub struct SampleLayout {
    /// Whether they hold a call chain.
    pub has_chain: bool,
    /// Whether they hold a tracepoint's fields.
    pub has_payload: bool,
    /// Whether they hold the user registers and a copy of the stack.
    pub has_stack_copy: bool,
    pub role: EventRole,
    pub stack_use: StackUse,
    /// For a switch or a wake-up: the offset in its payload of the tid that gets the CPU or is woken.
    pub next_to_run_offset: Option<usize>,
    /// For an event that was opened on a task: its index among the events, and its CPU.
    pub on_task: Option<(usize, u32)>,
}

impl SampleLayout {
    /// The tracepoint's fields in a sample.
    pub fn payload<'a>(&self, raw: &RawRecord<'a>) -> Option<&'a [u8]> {
        if raw.kind != record::SAMPLE || !self.has_payload {
            return None;
        }
        // A chain is a 64-bit count and that many addresses. A 32-bit size comes before the payload.
        let chain_bytes =
            if self.has_chain { 8 + 8 * u64_at(raw.bytes, SAMPLE_START_BYTES)? as usize } else { 0 };
        let sized = raw.bytes.get(SAMPLE_START_BYTES + chain_bytes..)?;
        sized.get(4..4 + u32_at(sized, 0)? as usize)
    }
}

/// What this kernel lets this process do.
#[derive(Clone, Copy)]
pub struct Capabilities {
    /// Whether events may include the kernel's code.
    sees_kernel: bool,
    /// Whether events may be opened on all processes.
    sees_machine: bool,
    /// The folder of tracefs, if its tracepoints can be recorded.
    tracefs: Option<&'static str>,
    // Each of the following came with some release of Linux.
    /// Whether samples can name their cgroup.
    has_cgroups: bool,
    /// Whether mappings can have build ids.
    has_build_ids: bool,
    /// Whether an event can be asked how many records it has lost.
    pub counts_losses: bool,
}

/// A builder for `event`, with the sample layout and the clock that all events of one ring buffer must share.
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

/// A builder for the tracepoint with this id.
pub fn tracepoint(number: u64) -> Builder<'static> {
    let mut builder = blank(Software::DUMMY);
    builder.sample_period(1).sample(SampleFlag::RAW).exclude_kernel(false);
    builder.attrs_mut().type_ = PERF_TYPE_TRACEPOINT;
    builder.attrs_mut().config = number;
    builder
}

fn paranoia() -> Option<i32> {
    std::fs::read_to_string("/proc/sys/kernel/perf_event_paranoid").ok()?.trim().parse().ok()
}

/// Why the simplest event is refused, and how to have it allowed.
fn explain_refusal(error: &io::Error) -> String {
    let is_allowed_by_setting = paranoia().is_some_and(|level| level <= 2);
    match error.raw_os_error() {
        Some(libc::ENOSYS) => "this kernel or sandbox has no perf_event_open".to_owned(),
        Some(libc::EINVAL | libc::E2BIG) => "they need Linux 4.17 or later".to_owned(),
        _ if is_allowed_by_setting => {
            "perf_event_open is forbidden here, and Docker allows it with `--cap-add PERFMON`".to_owned()
        }
        _ => "sudo, or `sysctl kernel.perf_event_paranoid=2`, adds them".to_owned(),
    }
}

impl Capabilities {
    /// Finds out by opening events, which are never enabled. `cpu` is any CPU that is online. If perf's events cannot
    /// serve for `target`, the error says why and what would allow them.
    pub fn probe(target: &Target, cpu: u32) -> Result<Capabilities, String> {
        let allows = |change: &dyn Fn(&mut Builder)| {
            let mut builder = blank(Software::DUMMY);
            change(&mut builder);
            builder.build().map(drop)
        };
        allows(&|builder| _ = builder.context_switch(true)).map_err(|error| explain_refusal(&error))?;
        let sees_kernel = allows(&|builder| _ = builder.exclude_kernel(false)).is_ok();
        let sees_machine =
            sees_kernel && allows(&|builder| _ = builder.any_pid().one_cpu(cpu as usize)).is_ok();
        if *target == Target::Machine && !sees_machine {
            return Err("with -a they need sudo, or `sysctl kernel.perf_event_paranoid=0`".to_owned());
        }
        let is_usable = |folder: &&str| {
            read_tracepoint(folder, WAKING).is_some_and(|(number, _)| tracepoint(number).build().is_ok())
        };
        Ok(Capabilities {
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

    pub fn has_tracepoints(self) -> bool {
        self.tracefs.is_some()
    }

    /// One line for the user on what cannot be recorded, and how to get it.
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
                "left out: wake-ups, the kernel, disk requests and other processes; sudo and -a add them",
            ),
        }
    }

    /// Makes an event record call chains, a copy of the top `bytes` of the stack, and cgroups, as far as is possible.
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

    /// Gives an event the layout that [`Self::with_stack`] has in the file, with an empty call chain.
    fn with_empty_stack(self, mut builder: Builder<'static>) -> Builder<'static> {
        builder.sample(SampleFlag::CALLCHAIN).exclude_callchain_kernel(true).exclude_callchain_user(true);
        if self.has_cgroups {
            builder.sample(SampleFlag::CGROUP);
        }
        builder
    }

    /// The events to record. `frequency` is the number of CPU samples in a second.
    pub fn events(self, target: &Target, frequency: u64) -> Vec<PerfEvent> {
        let is_on_tasks = *target != Target::Machine;
        let event = |name: &str, builder: Builder<'static>| PerfEvent {
            name: name.to_owned(),
            builder,
            format: None,
            condition: None,
            is_on_tasks,
            stack_use: StackUse::Always,
        };
        let mut clock = self.with_stack(blank(Software::CPU_CLOCK), SAMPLED_STACK_BYTES);
        clock.sample_period(1_000_000_000 / frequency).exclude_idle(true);
        // A dummy event carries the side-band records: mappings, names, forks and exits. Opened on tasks, sched_switch
        // sees them leave but never enter, so the kernel's own switch records are then needed too.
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
        let mut page_faults = self.with_stack(blank(Software::PAGE_FAULTS), SAMPLED_STACK_BYTES);
        // The kernel samples every occurrence of a counted event whose samples give their period. The fault's address
        // takes that field's place, so that all samples' starts stay equally long.
        page_faults.sample_period(PAGE_FAULT_PERIOD).sample(SampleFlag::ADDR);
        page_faults.attrs_mut().sample_type &= !SampleFlag::PERIOD.bits();
        let mut events =
            vec![event(CLOCK, clock), event("dummy", side_band), event("page-faults", page_faults)];
        let Some(folder) = self.tracefs else {
            if self.sees_kernel {
                // Without tracepoints, this software event still gives a stack at each switch.
                let mut switches = self.with_stack(blank(Software::CONTEXT_SWITCHES), SWITCH_STACK_BYTES);
                switches.sample_period(1);
                events
                    .push(PerfEvent { stack_use: StackUse::Rationed, ..event("context-switches", switches) });
            }
            return events;
        };
        let submissions: &[&str] = if is_on_tasks { &[DISK_SUBMISSION] } else { &[] };
        for name in [SWITCH]
            .iter()
            .chain(&WAKE_UPS)
            .chain(&TASK_TRACEPOINTS)
            .chain(&TIMER)
            .chain(&MACHINE_TRACEPOINTS)
            .chain(submissions)
        {
            let Some((number, format)) = read_tracepoint(folder, name) else { continue };
            let is_on_tasks = is_on_tasks && !MACHINE_TRACEPOINTS.contains(name) && !WAKE_UPS.contains(name);
            let mut add = |builder: Builder<'static>, stack_use: StackUse| {
                events.push(PerfEvent {
                    format: Some(format.clone()),
                    condition: if TIMER.contains(name) { Some(NOT_ON_IDLE_CPU) } else { None },
                    is_on_tasks,
                    stack_use,
                    ..event(name, builder)
                })
            };
            if ![SWITCH, WAKING].contains(name) {
                add(tracepoint(number), StackUse::Always);
                continue;
            }
            add(self.with_stack(tracepoint(number), SWITCH_STACK_BYTES), StackUse::Rationed);
            // On tasks, the times come from the kernel's switch records, and the tracepoint gives only the stack.
            if !is_on_tasks {
                add(self.with_empty_stack(tracepoint(number)), StackUse::StandIn);
            }
        }
        events
    }
}

impl PerfEvent {
    pub fn layout(&self, target: &Target) -> SampleLayout {
        let has = |field: SampleFlag| self.builder.attrs().sample_type & field.bits() != 0;
        SampleLayout {
            has_chain: has(SampleFlag::CALLCHAIN),
            has_payload: has(SampleFlag::RAW),
            has_stack_copy: has(SampleFlag::STACK_USER),
            role: self.role(target).unwrap_or_default(),
            stack_use: self.stack_use,
            next_to_run_offset: match self.name.as_str() {
                SWITCH => self.offset_of("next_pid"),
                WAKING => self.offset_of("pid"),
                _ => None,
            },
            on_task: None,
        }
    }

    fn role(&self, target: &Target) -> Option<EventRole> {
        match self.name.as_str() {
            CLOCK => Some(EventRole::CpuSample),
            _ if *target == Target::Machine => None,
            name @ (WAKING | FIRST_WAKE_UP) => Some(EventRole::WakeUp {
                woken_offset: self.offset_of("pid")?,
                is_first: name == FIRST_WAKE_UP,
            }),
            DISK_SUBMISSION => self.disk_role(DiskStage::Submission),
            DISK_ISSUE => self.disk_role(DiskStage::Issue),
            DISK_COMPLETION => self.disk_role(DiskStage::Completion),
            _ => None,
        }
    }

    fn disk_role(&self, stage: DiskStage) -> Option<EventRole> {
        Some(EventRole::DiskRequest {
            device_offset: self.offset_of("dev")?,
            sector_offset: self.offset_of("sector")?,
            stage,
        })
    }

    /// The offset of a field in the tracepoint's payload.
    fn offset_of(&self, field: &str) -> Option<usize> {
        let (_, rest) = self.format.as_ref()?.split_once(&format!(" {field};\toffset:"))?;
        rest.split(';').next()?.parse().ok()
    }
}

/// The id and the description of a tracepoint, if this kernel has it.
fn read_tracepoint(tracefs: &str, name: &str) -> Option<(u64, String)> {
    let path = Path::new(tracefs).join("events").join(name.replace(':', "/")).join("format");
    let format = std::fs::read_to_string(path).ok()?;
    let id = format.lines().find_map(|line| line.strip_prefix("ID: "))?.trim().parse().ok()?;
    Some((id, format))
}
