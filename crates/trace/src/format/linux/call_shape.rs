//! The system calls that can block, sorted by how their arguments name what they wait on.

/// A `usize` is the index of an argument.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum CallShape {
    /// Reads from a descriptor of any kind.
    Read(usize),
    /// Writes to a descriptor of any kind.
    Write(usize),
    /// The first argument is a socket.
    Receive,
    Send,
    Accept,
    /// The first argument is a file's descriptor.
    OnFile,
    /// Works on the file at a path.
    OnPath(usize),
    /// Writes out all files.
    SyncAll,
    Poll,
    Select,
    Epoll,
    Futex,
    Flock,
    Fcntl,
    Wait4,
    Waitid,
    /// Starts a process, and may wait until that runs its program.
    Fork,
    Sleep,
    Signal,
    Other,
}

impl CallShape {
    /// `name` is without the kernel's `sys_`.
    pub fn of(name: &str) -> CallShape {
        match name {
            "read" | "readv" | "pread64" | "preadv" | "preadv2" | "splice" | "tee" => CallShape::Read(0),
            "write" | "writev" | "pwrite64" | "pwritev" | "pwritev2" | "sendfile" | "vmsplice" => {
                CallShape::Write(0)
            }
            "copy_file_range" => CallShape::Write(2),
            "recvfrom" | "recvmsg" | "recvmmsg" => CallShape::Receive,
            "sendto" | "sendmsg" | "sendmmsg" | "connect" => CallShape::Send,
            "accept" | "accept4" => CallShape::Accept,
            "fsync" | "fdatasync" | "syncfs" | "sync_file_range" | "ftruncate" | "fallocate"
            | "getdents64" | "fstat" | "readahead" | "fchmod" | "fchown" => CallShape::OnFile,
            "open" | "creat" | "stat" | "lstat" | "access" | "unlink" | "rename" | "mkdir" | "rmdir"
            | "readlink" | "truncate" | "statfs" | "execve" => CallShape::OnPath(0),
            "openat" | "openat2" | "newfstatat" | "fstatat" | "statx" | "faccessat" | "faccessat2"
            | "unlinkat" | "renameat" | "renameat2" | "mkdirat" | "readlinkat" | "linkat" => {
                CallShape::OnPath(1)
            }
            "sync" | "msync" => CallShape::SyncAll,
            "poll" | "ppoll" => CallShape::Poll,
            "select" | "pselect6" => CallShape::Select,
            "epoll_wait" | "epoll_pwait" | "epoll_pwait2" => CallShape::Epoll,
            "futex" => CallShape::Futex,
            "flock" => CallShape::Flock,
            "fcntl" => CallShape::Fcntl,
            "wait4" => CallShape::Wait4,
            "waitid" => CallShape::Waitid,
            "vfork" | "clone" | "clone3" => CallShape::Fork,
            "nanosleep" | "clock_nanosleep" => CallShape::Sleep,
            "pause" | "rt_sigsuspend" | "rt_sigtimedwait" => CallShape::Signal,
            _ => CallShape::Other,
        }
    }
}
