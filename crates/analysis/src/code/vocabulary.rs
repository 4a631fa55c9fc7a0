//! What the names of well-known functions say: whose code each is, and what a thread in it waits for.
//!
//! The lists here are patterns separated by spaces. A pattern is a whole name, or the start of one if it ends in `*`.
//! A name's leading underscores do not count.

use runlane_trace::format::linux::is_system_call;

/// Whose code a function is, from the innermost part of a stack to the outermost.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Layer {
    /// Kernel code that only records the event.
    Tracer,
    /// Kernel code that every switch or wake-up passes through.
    Scheduler,
    Kernel,
    /// The system's libraries and the language's, and code in no known module.
    Runtime,
    Program,
}

const TRACER_FUNCTIONS: &str = "\
    perf_trace_* perf_tp_event* perf_swevent_* perf_sw_event* perf_event_task_sched_* traceiter_* \
    trace_event_* trace_buffer_* trace_sched_* ftrace_trace_* trace_stack stack_trace_save event_triggers_* \
    stacktrace_* bpf_trace_run* bpf_prog_* EtwTrace* Etwp* RtlWalkFrameChain RtlpWalkFrameChain";
const SCHEDULER_FUNCTIONS: &str = "\
    schedule switch_to* finish_task_switch* context_switch preempt_schedule* schedule_timeout* \
    schedule_hrtimeout* schedule_preempt_disabled try_to_wake_up* ttwu_* wake_up_* default_wake_function \
    autoremove_wake_function woken_wake_function swake_up_* KiSwap* SwapContext* KiCommitThreadWait KiReadyThread \
    KiDeferredReady* KiExitDispatcher KiProcessThreadWaitList KiDirectSwitchThread";
/// The system's and the languages' libraries, in lower case.
const RUNTIME_MODULES: &str = "libc.so* libc-2* libpthread* ld-linux* ld-2* ld-musl* librt* libdl* libm.so* libstdc++* \
    libc++* libgcc_s* libgomp* linker linker64 [vdso] [unknown] libart.so libbinder.so libhwbinder.so libutils.so \
    libjvm.so libjli.so libjava.so libcoreclr.so libclrjit.so libuv.so* python python2* python3* libpython* node libnode* perl libperl* libruby* \
    ntdll.dll kernel32.dll kernelbase.dll win32u.dll user32.dll wow64* ucrtbase* msvcrt.dll msvcp* vcruntime*";
/// Runtime functions that may be linked or inlined into a program's own module.
const RUNTIME_FUNCTIONS: &str = "std::* <std::* core::* <core::* alloc::* <alloc::* parking_lot* <parking_lot* \
    mio::* tokio::runtime::* crossbeam_* gthread_* gnu_cxx::* runtime.* sync.* syscall.* internal/* pthread_* lll_* \
    futex_* libc_* GI_* syscall syscall_cancel* internal_syscall_* clock_nanosleep nanosleep usleep read write poll \
    epoll_wait start_thread clone clone3 java.lang.* java.util.concurrent.* jdk.internal.* System.*";

/// Functions that wait by running.
const SPINNING_FUNCTIONS: &str = "sched_yield pthread_spin_lock core::hint::spin_loop std::thread::yield_now \
    std::this_thread::yield runtime.osyield runtime.procyield";

pub fn is_spinning(function: &str) -> bool {
    matches_any(function, SPINNING_FUNCTIONS) || system_call_of(function) == Some("sched_yield")
}

/// A function's name without what a compiler adds to that of its copy, such as `.isra.0`. Those copies differ from build
/// to build.
pub fn without_copy_suffix(name: &str) -> &str {
    const SUFFIXES: [&str; 7] =
        [".constprop.", ".isra.", ".part.", ".cold", ".llvm.", ".lto_priv.", " [clone "];
    let suffix_start = SUFFIXES.iter().filter_map(|suffix| name.find(suffix)).min();
    &name[..suffix_start.unwrap_or(name.len())]
}

/// Whether a function of the C library asks a name server.
pub fn is_name_lookup(function: &str) -> bool {
    let name = function.trim_start_matches("__GI_");
    matches_any(
        name,
        "getaddrinfo getnameinfo gethostby* res_context_* res_nquery res_nsearch res_query res_search res_msend*",
    )
}

/// The system call that a function of the C library makes, going by its name: `read` for `__GI___libc_read`.
pub fn system_call_of(function: &str) -> Option<&str> {
    /// The library mostly answers these by itself.
    const WITHOUT_THE_KERNEL: [&str; 5] = ["clock_gettime", "gettimeofday", "time", "getcpu", "exit"];
    /// The kernel has other names for these.
    const NAMED_OTHERWISE: [&str; 9] =
        ["send", "recv", "fstatat", "pread", "pwrite", "pselect", "waitpid", "sigprocmask", "sigaction"];
    let mut name = function;
    for prefix in ["GI_", "libc_"] {
        name = name.trim_start_matches('_').trim_start_matches(prefix);
    }
    let name = name.trim_end_matches("_nocancel");
    let is_call = |name: &&str| is_system_call(name) || NAMED_OTHERWISE.contains(name);
    let call = [name, name.trim_end_matches("64")].into_iter().find(is_call);
    call.filter(|call| !WITHOUT_THE_KERNEL.contains(call))
}

pub(super) fn matches_any(name: &str, patterns: &str) -> bool {
    let name = name.trim_start_matches('_');
    // A compiler's copies of a function end in `.isra.0` or the like.
    let matches_whole_name = |pattern: &str| {
        name.strip_prefix(pattern).is_some_and(|rest| rest.is_empty() || rest.starts_with('.'))
    };
    let matches = |pattern: &str| match pattern.strip_suffix('*') {
        Some(start) => name.starts_with(start),
        None => matches_whole_name(pattern),
    };
    !name.is_empty() && patterns.split(' ').any(matches)
}

/// Whether a source file is one of a compiler's or the system's libraries.
pub fn is_library_source(path: &str) -> bool {
    const FOLDERS: [&str; 8] = [
        "/usr/include/",
        "/include/c++/",
        "/lib/gcc/",
        "/lib/clang/",
        "/rustc/",
        "/lib/rustlib/",
        "/.cargo/registry/",
        "\\VC\\Tools\\MSVC\\",
    ];
    FOLDERS.iter().any(|folder| path.contains(folder))
}

impl Layer {
    /// `function` is empty if the function has no name.
    pub fn of(function: &str, module: Option<&str>, is_in_kernel: bool) -> Layer {
        if is_in_kernel {
            return if matches_any(function, TRACER_FUNCTIONS) {
                Layer::Tracer
            } else if matches_any(function, SCHEDULER_FUNCTIONS) {
                Layer::Scheduler
            } else {
                Layer::Kernel
            };
        }
        let is_runtime = module.is_none_or(|module| matches_any(&module.to_lowercase(), RUNTIME_MODULES))
            || matches_any(function, RUNTIME_FUNCTIONS)
            || function == "_start"
            || function.ends_with("@plt");
        if is_runtime { Layer::Runtime } else { Layer::Program }
    }

    pub fn is_kernel(self) -> bool {
        !matches!(self, Layer::Runtime | Layer::Program)
    }
}

/// What a blocked thread is waiting for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum WaitKind {
    Lock,
    Condition,
    /// A lock or a condition. Both are built on futexes, and the stack does not show which this is.
    Futex,
    Timer,
    Poll,
    PipeOrSocket,
    Disk,
    PageFault,
    /// A child process, or a thread that is being joined.
    Child,
    Binder,
}

/// The functions that show each kind of wait. The first entry that matches a function wins.
const WAIT_FUNCTIONS: [(WaitKind, &str); 10] = [
    (
        WaitKind::PageFault,
        "handle_mm_fault do_user_addr_fault do_page_fault exc_page_fault filemap_fault do_swap_page MmAccessFault MiIssueHardFault MiWaitForInPageComplete",
    ),
    (WaitKind::Binder, "binder_thread_read binder_wait_for_work binder_ioctl* android::IPCThreadState::*"),
    (
        WaitKind::Disk,
        "io_schedule* bit_wait_io folio_wait_* wait_on_page_* lock_page* folio_lock* wait_on_buffer submit_bio_wait \
        blk_* blkdev_* iomap_dio_* rq_qos_wait jbd2_log_wait_commit wait_transaction_locked balance_dirty_pages* vfs_fsync* \
        do_fsync wait_for_completion_io* NtFlushBuffersFile* Ntfs* CcFlushCache* CcCopyRead*",
    ),
    (
        WaitKind::Child,
        "do_wait kernel_wait4 kernel_waitid wait_for_vfork_done kernel_clone waitpid wait4 pthread_join \
        pthread_clockjoin_* pthread_timedjoin_* std::thread::join std::thread::JoinInner*",
    ),
    (
        WaitKind::Poll,
        "ep_poll do_epoll_wait do_sys_poll do_poll do_select poll_schedule_timeout io_cqring_wait epoll_wait \
        epoll_pwait* poll ppoll select pselect NtRemoveIoCompletion* ZwRemoveIoCompletion* NtWaitForWorkViaWorkerFactory \
        ZwWaitForWorkViaWorkerFactory NtUserGetMessage NtUserMsgWaitFor* NtUserWaitMessage",
    ),
    (
        WaitKind::PipeOrSocket,
        "pipe_read pipe_write pipe_wait* anon_pipe_* unix_stream_* unix_dgram_* unix_wait_for_peer sk_wait_data \
        sk_stream_wait_* skb_wait_for_more_packets sock_alloc_send_pskb inet_csk_accept inet_stream_connect tcp_recvmsg* \
        tcp_sendmsg* sock_recvmsg sock_sendmsg WSARecv* WSASend* Afd* NpFsd*",
    ),
    (
        WaitKind::Timer,
        "do_nanosleep hrtimer_nanosleep msleep* usleep_range* timerfd_read* clock_nanosleep nanosleep usleep \
        KeDelayExecutionThread NtDelayExecution ZwDelayExecution SleepEx",
    ),
    (
        WaitKind::Condition,
        "pthread_cond_* sem_wait* sem_timedwait new_sem_wait* pthread_barrier_wait std::condition_variable* \
        std::__1::condition_variable* std::sys::sync::condvar* std::sync::poison::condvar* std::thread::park* \
        parking_lot::condvar* art::ConditionVariable* art::Monitor::Wait RtlSleepConditionVariable* System.Threading.Monitor.Wait",
    ),
    (
        WaitKind::Lock,
        "mutex_lock* rt_mutex_* rwsem_down_* down_read* down_write* percpu_rwsem_wait futex_lock_pi* \
        locks_lock_inode_wait fcntl_setlk* lll_lock_wait* lll_clocklock* pthread_mutex_* pthread_rwlock_* std::mutex* \
        std::sys::sync::mutex* std::sys::sync::rwlock* parking_lot::raw_* art::Mutex::* art::Monitor::Lock* \
        RtlpWaitOnCriticalSection RtlEnterCriticalSection RtlAcquireSRWLock* ExpWaitForResource ExfAcquirePushLock* \
        ExpAcquireFastMutexContended System.Threading.Monitor.Enter",
    ),
    (WaitKind::Futex, "futex_wait* do_futex NtWaitForAlertByThreadId ZwWaitForAlertByThreadId"),
];

impl WaitKind {
    /// The kind of wait that a function shows. A program may call its own functions anything, so their names do not
    /// count.
    pub fn of_function(function: &str, layer: Layer) -> Option<WaitKind> {
        if layer == Layer::Program {
            return None;
        }
        let function = function.trim_start_matches(['_', '<']).trim_start_matches("GI_");
        WAIT_FUNCTIONS.iter().find(|(_, patterns)| matches_any(function, patterns)).map(|&(kind, _)| kind)
    }

    /// Chooses among the kinds of a stack's functions, which come innermost first. The innermost wins, except that a
    /// page fault beats any other kind, and any other beats a bare futex.
    pub fn of_stack(kinds: impl Iterator<Item = WaitKind>) -> Option<WaitKind> {
        // A fault waits for the disk or a lock, but the program only touched memory.
        kinds.min_by_key(|kind| match kind {
            WaitKind::PageFault => 0,
            WaitKind::Futex => 2,
            _ => 1,
        })
    }

    pub fn name(self) -> &'static str {
        match self {
            WaitKind::Lock => "lock",
            WaitKind::Condition => "condition",
            WaitKind::Futex => "lock or condition",
            WaitKind::Timer => "timer",
            WaitKind::Poll => "poll",
            WaitKind::PipeOrSocket => "pipe or socket",
            WaitKind::Disk => "disk",
            WaitKind::PageFault => "page fault",
            WaitKind::Child => "child",
            WaitKind::Binder => "binder",
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn kind(kernel: &str, user: &[(&str, &str)]) -> Option<WaitKind> {
        let kernel = kernel.split(' ').map(|name| (name, Layer::of(name, None, true)));
        let user = user.iter().map(|&(name, module)| (name, Layer::of(name, Some(module), false)));
        WaitKind::of_stack(kernel.chain(user).filter_map(|(name, layer)| WaitKind::of_function(name, layer)))
    }

    #[test]
    fn a_wrapper_gives_its_system_call() {
        let calls = ["__GI___libc_read", "pread64", "__open64_nocancel", "clock_gettime", "memcpy"]
            .map(system_call_of);
        assert_eq!(calls, [Some("read"), Some("pread64"), Some("open"), None, None]);
    }

    #[test]
    fn a_wait_is_classed_by_the_function_that_tells_most() {
        let futex = "__schedule schedule futex_wait_queue futex_wait do_futex";
        assert_eq!(kind(futex, &[]), Some(WaitKind::Futex));
        assert_eq!(kind(futex, &[("__GI___lll_lock_wait", "libc.so.6")]), Some(WaitKind::Lock));
        assert_eq!(kind(futex, &[("___pthread_cond_wait", "libc.so.6")]), Some(WaitKind::Condition));
        assert_eq!(kind(futex, &[("mutex_lock_helper", "app")]), Some(WaitKind::Futex));
        assert_eq!(kind("io_schedule folio_wait_bit_common filemap_fault", &[]), Some(WaitKind::PageFault));
        assert_eq!(kind("__mutex_lock.constprop.0 pipe_read", &[]), Some(WaitKind::Lock));
        assert_eq!(kind("schedule_hrtimeout_range_clock ep_poll", &[]), Some(WaitKind::Poll));
        assert_eq!(kind("schedule worker_thread", &[]), None);
    }
}
