//! Describes what a file descriptor leads to.
//!
//! The file itself is never touched, since that could block on a network's disk, or mount one.

use std::os::unix::ffi::OsStrExt;

use procfs::process::FDTarget;
use runlane_trace::base::bytes::text;
use runlane_trace::event::WaitTarget;

use rustc_hash::FxHashMap;

use super::files;
use super::holders::{Holders, OpenFile};
use super::sockets::Sockets;
use super::waits::{BlockedCall, WaitObject};
use crate::linux::records::Task;

const MAX_REMEMBERED: usize = 4096;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Access {
    Read,
    Write,
}

impl Access {
    pub fn opposite(self) -> Access {
        if self == Access::Read { Access::Write } else { Access::Read }
    }
}

/// A descriptor's link, such as a path or `pipe:[7]`. It is empty if the descriptor is closed.
pub fn path(task: Task, descriptor: i32) -> String {
    let link = std::fs::read_link(files::path_of(task, &format!("fd/{descriptor}")));
    link.map(|link| text(link.as_os_str().as_bytes())).unwrap_or_default()
}

/// Whether a thread that waits in this function of the kernel waits on a pipe.
pub fn is_of_a_pipe(kernel_function: &str) -> bool {
    ["pipe", "fifo", "wait_for_partner"].iter().any(|part| kernel_function.contains(part))
}

fn is_a_terminal(path: &str) -> bool {
    ["/dev/pts/", "/dev/tty", "/dev/console", "/dev/ptmx"].iter().any(|start| path.starts_with(start))
}

#[derive(Default)]
pub struct Descriptors {
    pub holders: Holders,
    sockets: Sockets,
    /// Whether a process has the other end too, by its pid and the link of a pipe or a socket.
    own_ends: FxHashMap<(u32, String), bool>,
}

impl Descriptors {
    pub fn describe(&mut self, call: &BlockedCall, descriptor: i32, access: Access) -> WaitObject {
        let link = path(call.task, descriptor);
        let object = match link.parse() {
            Ok(FDTarget::Socket(inode)) => self.sockets.describe(call, inode, access, &mut self.holders),
            Ok(FDTarget::Pipe(_)) => self.pipe(call, link, access),
            Ok(FDTarget::AnonInode(kind)) if kind == "[timerfd]" => WaitObject::nameless(WaitTarget::Timer),
            Ok(FDTarget::AnonInode(kind)) if kind == "[signalfd]" => WaitObject::nameless(WaitTarget::Signal),
            Ok(FDTarget::AnonInode(kind)) if kind == "[pidfd]" => WaitObject::nameless(WaitTarget::Child),
            Ok(FDTarget::AnonInode(_)) => WaitObject::new(WaitTarget::Events, link),
            _ if is_a_terminal(&link) => WaitObject::new(WaitTarget::Terminal, link),
            _ if link.is_empty() => WaitObject::default(),
            _ if call.is_uninterruptible => WaitObject::new(WaitTarget::File, link),
            _ if is_of_a_pipe(&call.kernel_function()) => self.pipe(call, link, access),
            _ if ["/dev/", "/proc/", "/sys/"].iter().any(|start| link.starts_with(start)) => {
                WaitObject::new(WaitTarget::Unknown, link)
            }
            _ => WaitObject::new(WaitTarget::File, link),
        };
        WaitObject { is_write: access == Access::Write, ..object }
    }

    /// Whether the descriptor is a pipe or a pair of sockets whose other end is in the same process.
    pub fn has_both_ends(&mut self, call: &BlockedCall, descriptor: i32, access: Access) -> bool {
        let pid = call.task.pid;
        let link = path(call.task, descriptor);
        if let Some(&known) = self.own_ends.get(&(pid, link.clone())) {
            return known;
        }
        let other_end = match link.parse() {
            Ok(FDTarget::Pipe(_)) => Some(OpenFile { link: link.clone(), access: Some(access.opposite()) }),
            Ok(FDTarget::Socket(inode)) => self.sockets.other_of_pair(call, inode),
            _ => None,
        };
        let Some(other_end) = other_end else { return false };
        let has_both = other_end.descriptors_in(pid).next().is_some();
        if self.own_ends.len() >= MAX_REMEMBERED {
            self.own_ends.clear();
        }
        self.own_ends.insert((pid, link), has_both);
        has_both
    }

    fn pipe(&mut self, call: &BlockedCall, link: String, access: Access) -> WaitObject {
        let other_end = OpenFile { link: link.clone(), access: Some(access.opposite()) };
        WaitObject { holder: self.holders.of(call, other_end), ..WaitObject::new(WaitTarget::Pipe, link) }
    }
}
