//! The names and payload layouts of the kernel's events, which an ETL does not describe itself.
//!
//! A layout is a list of `Name:type`, which [`Schema::of_kernel`] parses. The name `_` marks padding.
//!
//! A *hook* identifies a kernel event's type: its group in the upper byte, and its opcode in the lower.

use std::sync::LazyLock;

use rustc_hash::FxHashMap;

use super::providers::Schema;
use crate::format::listing::ShownIn;

const TRANSFER: &str = "DiskNumber:u32 IrpFlags:x32 TransferSize:u32 _:u32 ByteOffset:u64 FileObject:ptr Irp:ptr HighResResponseTime:u64 IssuingThreadId:u32";
const DISK_START: &str = "Irp:ptr IssuingThreadId:u32";
const FAULT: &str = "VirtualAddress:ptr ProgramCounter:ptr";
const FILE: &str = "FileObject:ptr FileName:utf16";
const PROCESS_FIRST_FIELDS: &str =
    "UniqueProcessKey:ptr ProcessId:u32 ParentId:u32 SessionId:u32 ExitStatus:i32";
const PROCESS_LAST_FIELDS: &str = "UserSID:sid ImageFileName:ansi CommandLine:utf16";
const THREAD: &str = "ProcessId:u32 TThreadId:u32 StackBase:ptr StackLimit:ptr UserStackBase:ptr UserStackLimit:ptr Affinity:ptr Win32StartAddr:ptr \
    TebBase:ptr SubProcessTag:u32 BasePriority:u8 PagePriority:u8 IoPriority:u8 ThreadFlags:u8 ThreadName:utf16";
const IMAGE: &str = "ImageBase:ptr ImageSize:ptr ProcessId:u32 ImageChecksum:u32 TimeDateStamp:u32 _:u32 DefaultBase:ptr _:u64 _:u64 FileName:utf16";
const SWITCH: &str = "NewThreadId:u32 OldThreadId:u32 NewThreadPriority:i8 OldThreadPriority:i8 PreviousCState:u8 _:u8 OldThreadWaitReason:u8 \
    OldThreadWaitMode:u8 OldThreadState:u8 OldThreadWaitIdealProcessor:u8 NewThreadWaitTime:u32";
const DPC: &str = "InitialTime:u64 Routine:ptr";
const ISR: &str = "InitialTime:u64 Routine:ptr ReturnValue:u8 Vector:u16 _:u8 MessageNumber:u32";
const INTERVAL: &str = "Source:u32 NewInterval:u32 OldInterval:u32";
const STACK_OWNER: &str = "EventTimeStamp:u64 StackProcess:u32 StackThread:u32 Address:ptr";
const STACK_KEY: &str = "EventTimeStamp:u64 StackProcess:u32 StackThread:u32 StackKey:ptr";

/// For each event: its hook, its name, where it is shown, and its layout from version 2 on. The layout of a process
/// event depends more on its version, and is put together in [`schema_of`].
const EVENTS: [(u16, &str, ShownIn, &str); 59] = [
    (
        0x0000,
        "TraceHeader",
        ShownIn::OnlyListed,
        "BufferSize:u32 Version:x32 ProviderVersion:u32 NumberOfProcessors:u32",
    ),
    (0x010A, "DiskRead", ShownIn::Disk, TRANSFER),
    (0x010B, "DiskWrite", ShownIn::Disk, TRANSFER),
    (0x010C, "DiskReadInit", ShownIn::OnlyListed, DISK_START),
    (0x010D, "DiskWriteInit", ShownIn::OnlyListed, DISK_START),
    (
        0x010E,
        "DiskFlush",
        ShownIn::Disk,
        "DiskNumber:u32 IrpFlags:x32 HighResResponseTime:u64 Irp:ptr IssuingThreadId:u32",
    ),
    (0x010F, "DiskFlushInit", ShownIn::OnlyListed, DISK_START),
    (0x020A, "TransitionFault", ShownIn::OnlyListed, FAULT),
    (0x020B, "DemandZeroFault", ShownIn::OnlyListed, FAULT),
    (0x020C, "CopyOnWrite", ShownIn::OnlyListed, FAULT),
    (0x020D, "GuardPageFault", ShownIn::OnlyListed, FAULT),
    (0x020E, "HardPageFault", ShownIn::OnlyListed, FAULT),
    (0x020F, "AccessViolation", ShownIn::OnlyListed, FAULT),
    (
        0x0220,
        "HardFault",
        ShownIn::Slices,
        "InitialTime:u64 ReadOffset:u64 VirtualAddress:ptr FileObject:ptr TThreadId:u32 ByteCount:u32",
    ),
    (0x0301, "ProcessStart", ShownIn::Lanes, ""),
    (0x0302, "ProcessEnd", ShownIn::Lanes, ""),
    (0x0303, "ProcessDCStart", ShownIn::Lanes, ""),
    (0x0304, "ProcessDCEnd", ShownIn::Lanes, ""),
    (0x030A, "ImageLoad", ShownIn::Stacks, IMAGE),
    (0x0327, "ProcessDefunct", ShownIn::OnlyListed, ""),
    (0x0400, "FileName", ShownIn::Disk, FILE),
    (0x0420, "FileCreate", ShownIn::Disk, FILE),
    (0x0423, "FileDelete", ShownIn::Disk, FILE),
    (0x0424, "FileRundown", ShownIn::Disk, FILE),
    (0x0501, "ThreadStart", ShownIn::Lanes, THREAD),
    (0x0502, "ThreadEnd", ShownIn::Lanes, THREAD),
    (0x0503, "ThreadDCStart", ShownIn::Lanes, THREAD),
    (0x0504, "ThreadDCEnd", ShownIn::Lanes, THREAD),
    (0x0524, "CSwitch", ShownIn::Lanes, SWITCH),
    (0x0525, "CompactCSwitch", ShownIn::OnlyListed, ""),
    (0x0532, "ReadyThread", ShownIn::Lanes, "TThreadId:u32 AdjustReason:i8 AdjustIncrement:i8 Flag:u8"),
    (0x0548, "ThreadSetName", ShownIn::Lanes, "ProcessId:u32 TThreadId:u32 ThreadName:utf16"),
    (0x0F22, "Mark", ShownIn::Markers, "Message:ansi"),
    (0x0F2E, "SampledProfile", ShownIn::Stacks, "InstructionPointer:ptr ThreadId:u32 Count:u16"),
    (
        0x0F2F,
        "PmcCounterProfile",
        ShownIn::OnlyListed,
        "InstructionPointer:ptr ThreadId:u32 ProfileSource:u16",
    ),
    (0x0F32, "ISR-MSI", ShownIn::Interrupts, ISR),
    (0x0F33, "SysCallEnter", ShownIn::OnlyListed, "SysCallAddress:ptr"),
    (0x0F34, "SysCallExit", ShownIn::OnlyListed, "SysCallNtStatus:x32"),
    (0x0F42, "ThreadedDPC", ShownIn::Interrupts, DPC),
    (0x0F43, "ISR", ShownIn::Interrupts, ISR),
    (0x0F44, "DPC", ShownIn::Interrupts, DPC),
    (0x0F45, "TimerDPC", ShownIn::Interrupts, DPC),
    (0x0F48, "SampleIntervalChange", ShownIn::Stacks, INTERVAL),
    (0x0F49, "SampleCollectionStart", ShownIn::Stacks, INTERVAL),
    (0x0F4A, "SampleCollectionEnd", ShownIn::Stacks, INTERVAL),
    (
        0x1233,
        "PerfStateChange",
        ShownIn::OnlyListed,
        "Type:u32 NewState:u32 OldState:u32 Status:x32 Processors:x64",
    ),
    (0x1235, "IdleStateChange", ShownIn::OnlyListed, "NewState:u32 OldState:u32 Processors:x64"),
    (0x1239, "IdleEnter", ShownIn::Counters, "State:u32"),
    (0x123A, "IdleExit", ShownIn::Counters, "State:u32"),
    (0x1402, "ImageUnload", ShownIn::Stacks, IMAGE),
    (0x1403, "ImageDCStart", ShownIn::Stacks, IMAGE),
    (0x1404, "ImageDCEnd", ShownIn::Stacks, IMAGE),
    (0x140A, "ImageLoad", ShownIn::Stacks, IMAGE),
    (0x1421, "KernelBase", ShownIn::OnlyListed, "ImageBase:ptr"),
    (0x1820, "StackWalk", ShownIn::Stacks, STACK_OWNER),
    (0x1823, "StackKeyDelete", ShownIn::Stacks, "StackKey:ptr Address:ptr"),
    (0x1824, "StackKeyRundown", ShownIn::Stacks, "StackKey:ptr Address:ptr"),
    (0x1825, "StackKeyKernel", ShownIn::Stacks, STACK_KEY),
    (0x1826, "StackKeyUser", ShownIn::Stacks, STACK_KEY),
];

/// The names of the event groups, indexed by the upper byte of a hook.
const GROUPS: [&str; 31] = [
    "Trace",
    "DiskIo",
    "Memory",
    "Process",
    "FileIo",
    "Thread",
    "TcpIp",
    "Job",
    "UdpIp",
    "Registry",
    "DbgPrint",
    "SystemConfig",
    "Spare",
    "Wnf",
    "Pool",
    "PerfInfo",
    "Heap",
    "Object",
    "Power",
    "ModBound",
    "Image",
    "Dpc",
    "Cache",
    "CritSec",
    "StackWalk",
    "Ums",
    "Alpc",
    "SplitIo",
    "ThreadPool",
    "Hypervisor",
    "HypervisorX",
];

/// The layout of a kernel event and where it is shown, if it is in [`EVENTS`].
pub fn schema_of(hook: u16, version: u8) -> Option<(&'static Schema, ShownIn)> {
    /// Each hook has four schemas: for versions up to 1, for 2, for 3, and for later ones.
    static BY_HOOK: LazyLock<FxHashMap<u16, ([Schema; 4], ShownIn)>> = LazyLock::new(|| {
        let schemas = |hook: u16, name: &str, fields: &str| {
            let process = |more: &str| {
                Schema::of_kernel(name, &format!("{PROCESS_FIRST_FIELDS} {more} {PROCESS_LAST_FIELDS}"))
            };
            match hook {
                // Process events.
                0x0301..=0x0304 | 0x0327 => {
                    ["", "", "DirectoryTableBase:ptr", "DirectoryTableBase:ptr Flags:x32"].map(process)
                }
                // Version 1 of image and thread events has another layout, and is listed as bytes.
                _ if [IMAGE, THREAD].contains(&fields) => {
                    ["", fields, fields, fields].map(|fields| Schema::of_kernel(name, fields))
                }
                _ => [fields; 4].map(|fields| Schema::of_kernel(name, fields)),
            }
        };
        EVENTS
            .into_iter()
            .map(|(hook, name, shown, fields)| (hook, (schemas(hook, name, fields), shown)))
            .collect()
    });
    let schema_index = usize::from(version.clamp(1, 4) - 1);
    BY_HOOK.get(&hook).map(|(schemas, shown)| (&schemas[schema_index], *shown))
}

/// A name for an event that is not in [`EVENTS`]: its group and its opcode.
pub fn fallback_name(hook: u16) -> String {
    let [opcode, group] = hook.to_le_bytes();
    GROUPS
        .get(usize::from(group))
        .map_or_else(|| format!("Kernel#{group}/{opcode}"), |group| format!("{group}/{opcode}"))
}
