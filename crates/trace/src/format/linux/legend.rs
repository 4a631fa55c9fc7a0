//! What a trace file says about the kernel's addresses and system call numbers, so that they can be shown as names.

use rustc_hash::FxHashMap;

use super::state::parse_number;
use crate::stacks::Kallsyms;

/// The names for one trace's kernel. Readers call this the trace's *legend*.
#[derive(Default)]
pub struct KernelNames {
    pub kallsyms: Kallsyms,
    /// The kernel's constant strings by address, for events that hold only a pointer to one.
    pub strings: FxHashMap<u64, String>,
    /// The architecture, as `uname -m` prints it. Empty if the file does not say.
    pub machine: String,
}

/// Whether Linux has a system call of this name. The usual names are the same on every architecture.
pub fn is_system_call(name: &str) -> bool {
    name.parse::<syscalls::x86_64::Sysno>().is_ok()
}

impl KernelNames {
    /// Adds the strings in `printk_formats`, whose lines look like `0xffffffff82a1 : "text"`.
    pub fn learn_strings(&mut self, text: &str) {
        let entry = |line: &str| {
            let (address, string) = line.split_once(" : ")?;
            Some((parse_number(address)?, string.trim_matches('"').trim_end_matches("\\n").to_owned()))
        };
        self.strings.extend(text.lines().filter_map(entry));
    }

    pub fn function_at(&self, address: u64) -> Option<&str> {
        self.kallsyms.function_at(address).map(|(function, _)| function)
    }

    /// A system call's name on this architecture, such as `sys_futex`, or else `sys_` and its number.
    pub fn system_call(&self, number: u64) -> String {
        let id = number as u32 as usize;
        let name = match self.machine.as_str() {
            "x86_64" => syscalls::x86_64::Sysno::new(id).map(|call| call.name()),
            "aarch64" | "arm64" | "armv8l" => syscalls::aarch64::Sysno::new(id).map(|call| call.name()),
            "riscv64" => syscalls::riscv64::Sysno::new(id).map(|call| call.name()),
            "i386" | "i586" | "i686" => syscalls::x86::Sysno::new(id).map(|call| call.name()),
            arm if arm.starts_with("arm") => syscalls::arm::Sysno::new(id).map(|call| call.name()),
            _ => None,
        };
        name.map_or_else(|| format!("sys_{}", number as i64), |name| format!("sys_{name}"))
    }
}
