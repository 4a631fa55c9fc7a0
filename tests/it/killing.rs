//! Killing a command at a chosen write, so that a test of a kill knows that the kill landed in the middle of the work.
//!
//! The command runs under ptrace, which stops each of its threads as it enters a system call.

#![allow(unsafe_code)]

use std::io;
use std::os::unix::process::CommandExt;
use std::process::{Command, Stdio};

/// `struct ptrace_syscall_info`, as it is on entry to a call.
#[repr(C)]
#[derive(Default)]
struct SyscallInfo {
    operation: u8,
    architecture: u32,
    instruction_pointer: u64,
    stack_pointer: u64,
    number: u64,
    arguments: [u64; 6],
}

const PTRACE_GET_SYSCALL_INFO: libc::c_long = 0x420e;
const SYSCALL_ENTRY: u8 = 1;
/// How a stop at a system call is told from a signal, with `PTRACE_O_TRACESYSGOOD`.
const SYSCALL_STOP: i32 = libc::SIGTRAP | 0x80;

fn ptrace(request: libc::c_long, tid: i32, address: usize, data: usize) -> libc::c_long {
    // SAFETY: only PTRACE_GET_SYSCALL_INFO writes to our memory, and its caller passes the buffer's size.
    unsafe { libc::syscall(libc::SYS_ptrace, request, tid as libc::c_long, address, data) }
}

/// Waits for any thread that this thread traces, and returns its tid and status. Other tests' children are left alone.
fn wait() -> (i32, i32) {
    let mut status = 0;
    // SAFETY: `status` is a valid place for the result.
    let tid = unsafe { libc::waitpid(-1, &mut status, libc::__WALL | libc::__WNOTHREAD) };
    assert!(tid > 0, "{}", io::Error::last_os_error());
    (tid, status)
}

fn is_about_to_change_a_file(tid: i32) -> bool {
    let mut info = SyscallInfo::default();
    if ptrace(PTRACE_GET_SYSCALL_INFO, tid, size_of::<SyscallInfo>(), &raw mut info as usize) < 0 {
        return false;
    }
    let is_entry = info.operation == SYSCALL_ENTRY;
    let is_a_file = |descriptor: u64| {
        std::fs::metadata(format!("/proc/{tid}/fd/{descriptor}")).is_ok_and(|about| about.is_file())
    };
    match info.number as libc::c_long {
        libc::SYS_write | libc::SYS_pwrite64 => is_entry && is_a_file(info.arguments[0]),
        libc::SYS_copy_file_range | libc::SYS_ftruncate | libc::SYS_fsync | libc::SYS_fdatasync => is_entry,
        #[cfg(target_arch = "x86_64")]
        libc::SYS_rename => is_entry,
        libc::SYS_renameat2 => is_entry,
        _ => false,
    }
}

#[derive(Debug, PartialEq, Eq)]
pub enum Ending {
    Killed,
    /// It succeeded, after this many writes, truncations, syncs and renames.
    Finished(usize),
}

/// Lets the command change files `allowed` times, and kills it with SIGKILL as it begins the next change.
#[expect(clippy::zombie_processes, reason = "`wait` reaps it")]
pub fn kill_after_changes(mut command: Command, allowed: usize) -> Ending {
    let trace_me = || match ptrace(libc::PTRACE_TRACEME as _, 0, 0, 0) {
        0 => Ok(()),
        _ => Err(io::Error::last_os_error()),
    };
    // SAFETY: the closure makes one system call and allocates nothing.
    unsafe { command.pre_exec(trace_me) };
    let mut child = command.stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap();
    let pid = child.id() as i32;
    assert_eq!(wait().0, pid);
    let options = libc::PTRACE_O_TRACESYSGOOD | libc::PTRACE_O_TRACECLONE | libc::PTRACE_O_EXITKILL;
    ptrace(libc::PTRACE_SETOPTIONS as _, pid, 0, options as usize);
    ptrace(libc::PTRACE_SYSCALL as _, pid, 0, 0);

    let mut changes = 0;
    loop {
        let (tid, status) = wait();
        if !libc::WIFSTOPPED(status) {
            if tid != pid {
                continue;
            }
            if libc::WIFSIGNALED(status) && changes > allowed {
                return Ending::Killed;
            }
            assert_eq!(status, 0, "the command failed");
            return Ending::Finished(changes);
        }
        let signal = libc::WSTOPSIG(status);
        if signal == SYSCALL_STOP && is_about_to_change_a_file(tid) {
            changes += 1;
            if changes > allowed {
                child.kill().unwrap();
                continue;
            }
        }
        // A new thread reports SIGSTOP and its creator SIGTRAP. Neither is a signal of the command's own.
        let is_ptraces_own = [SYSCALL_STOP, libc::SIGSTOP, libc::SIGTRAP].contains(&signal);
        ptrace(libc::PTRACE_SYSCALL as _, tid, 0, if is_ptraces_own { 0 } else { signal as usize });
    }
}

/// Places to kill a command that makes `changes` changes: after each of the first and last few, and half-way.
pub fn kill_points(changes: usize) -> Vec<usize> {
    const AT_EACH_END: usize = 5;
    (0..changes).filter(|&at| at < AT_EACH_END || at == changes / 2 || at + AT_EACH_END >= changes).collect()
}
