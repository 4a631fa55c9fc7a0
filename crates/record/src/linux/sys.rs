//! The few calls that `perf-event2` and `rustix` do not wrap.
#![allow(unsafe_code)]

use std::ffi::CStr;
use std::io;
use std::os::fd::{AsRawFd, BorrowedFd};

use perf_event::Counter;
use perf_event_open_sys::bindings::perf_event_attr;
use perf_event_open_sys::ioctls;

fn checked(result: std::ffi::c_int) -> io::Result<()> {
    if result < 0 { Err(io::Error::last_os_error()) } else { Ok(()) }
}

/// Sends the records of `event` to the ring buffer of the event `ring`.
pub fn redirect(event: &Counter, ring: &Counter) -> io::Result<()> {
    // SAFETY: both descriptors are open while they are borrowed, and the argument is no pointer.
    checked(unsafe { ioctls::SET_OUTPUT(event.as_raw_fd(), ring.as_raw_fd()) })
}

/// Makes the kernel record a tracepoint only when `condition` holds.
pub fn filter(event: &Counter, condition: &CStr) -> io::Result<()> {
    // SAFETY: the descriptor is open, and the kernel only reads the string, up to its NUL, during the call.
    checked(unsafe { ioctls::SET_FILTER(event.as_raw_fd(), condition.as_ptr().cast_mut()) })
}

pub fn descriptor(event: &Counter) -> BorrowedFd<'_> {
    // SAFETY: a counter owns its descriptor and closes it only when dropped, which the borrow rules out.
    unsafe { BorrowedFd::borrow_raw(event.as_raw_fd()) }
}

pub fn bytes_of(attr: &perf_event_attr) -> &[u8] {
    // SAFETY: the struct holds only integers and has no padding, since the kernel's layout names every reserved field.
    // Its unions' members are as large as the unions, and it starts out zeroed.
    unsafe { std::slice::from_raw_parts(std::ptr::from_ref(attr).cast(), size_of::<perf_event_attr>()) }
}

/// Copies another process's memory into `buffer`, and returns how much of it could be read. The process is not stopped.
pub fn read_memory(tid: u32, address: u64, buffer: &mut [u8]) -> Option<usize> {
    let local = libc::iovec { iov_base: buffer.as_mut_ptr().cast(), iov_len: buffer.len() };
    let remote =
        libc::iovec { iov_base: std::ptr::without_provenance_mut(address as usize), iov_len: buffer.len() };
    // SAFETY: the kernel writes only to `buffer`, within its length. The other address is not in our memory.
    let count = unsafe { libc::process_vm_readv(tid as i32, &raw const local, 1, &raw const remote, 1, 0) };
    usize::try_from(count).ok()
}

/// The CPU time of all of a process's threads.
pub fn cpu_nanos_of_process(pid: u32) -> Option<u64> {
    let mut clock = 0;
    // SAFETY: all zeros is a valid `timespec`, and each call only fills in the value that it is given.
    let time = unsafe {
        let mut time: libc::timespec = std::mem::zeroed();
        let is_read = libc::clock_getcpuclockid(pid as i32, &raw mut clock) == 0
            && libc::clock_gettime(clock, &raw mut time) == 0;
        is_read.then_some(time)?
    };
    Some(time.tv_sec as u64 * 1_000_000_000 + time.tv_nsec as u64)
}
