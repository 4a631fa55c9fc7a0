//! What a stack's kernel functions say of why a thread was held up.
//!
//! The lists are patterns, as in `vocabulary`. They hold the names of several releases of Linux, since functions are
//! renamed and inlined. A kernel with none of them loses only the mechanism, and keeps the cause.

use runlane_trace::event::TcpTrouble;
use runlane_trace::stacks::StackId;
use serde::{Deserialize, Serialize};

use super::Code;
use super::vocabulary::matches_any;

/// The way in which the kernel took or withheld a thread's time. It refines a cause.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub enum Mechanism {
    /// Reclaim, or a sleep as a penalty, for passing a cgroup's `memory.high`.
    MemoryHigh,
    /// Reclaim at a cgroup's `memory.max`.
    MemoryMax,
    /// Direct reclaim, because the machine is short of memory.
    Reclaim,
    /// A read of what had been evicted from the page cache.
    Refault,
    Swap,
    Compaction,
    /// The copying of a large process's page tables.
    Fork,
    Journal,
    Sync,
    /// A wait for dirty pages to be written, outside any sync.
    Writeback,
    Read,
    Write,
    InodeLock,
    MmapLock,
    FrozenFileSystem,
    /// Any other lock of the kernel that sleeps.
    KernelLock,
    Tcp(TcpTrouble),
}

/// For each of these lists, the first entry with a function in the stack wins.
const OF_MEMORY: [(Mechanism, &str); 6] = [
    (Mechanism::MemoryHigh, "mem_cgroup_handle_over_high reclaim_high"),
    (Mechanism::MemoryMax, "try_to_free_mem_cgroup_pages mem_cgroup_out_of_memory mem_cgroup_oom*"),
    (Mechanism::Compaction, "try_to_compact_pages alloc_pages_direct_compact migration_entry_wait*"),
    (Mechanism::Reclaim, "try_to_free_pages alloc_pages_direct_reclaim throttle_direct_reclaim node_reclaim"),
    (Mechanism::Swap, "do_swap_page swapin_readahead swap_readpage swap_read_folio shmem_swapin*"),
    (Mechanism::Fork, "copy_page_range"),
];
const OF_DISKS: [(Mechanism, &str); 5] = [
    (
        Mechanism::Journal,
        "jbd2_log_wait_commit wait_transaction_locked wait_transaction_switching jbd2_log_wait_for_space \
        do_get_write_access xlog_wait_on_iclog xlog_grant_head_wait xlog_cil_force* wait_for_commit wait_current_trans \
        wait_log_commit",
    ),
    (
        Mechanism::Sync,
        "vfs_fsync* do_fsync ksys_sync sync_filesystem ext4_sync_file xfs_file_fsync btrfs_sync_file f2fs_sync_file \
        blkdev_fsync sync_file_range",
    ),
    (
        Mechanism::Writeback,
        "balance_dirty_pages* folio_wait_writeback* wait_on_page_writeback* wb_wait_for_completion",
    ),
    (
        Mechanism::Read,
        "filemap_fault filemap_read generic_file_buffered_read vfs_read* do_iter_read aio_read filemap_splice_read",
    ),
    (Mechanism::Write, "vfs_write* do_iter_write aio_write"),
];

/// The functions through which a thread sleeps for a lock.
const LOCK_FUNCTIONS: &str =
    "rwsem_down_* down_read* down_write* mutex_lock* percpu_rwsem_wait percpu_down_read rt_mutex_*";
/// A lock is told by the function that takes it.
const LOCK_TAKERS: [(Mechanism, &str); 2] = [
    (
        Mechanism::MmapLock,
        "mmap_read_lock* mmap_write_lock* lock_mm_and_find_vma do_user_addr_fault do_page_fault vm_mmap_pgoff vm_munmap \
        do_mprotect_pkey do_madvise madvise_lock do_sys_brk x64_sys_brk arm64_sys_brk do_sys_mremap do_mlock mm_populate \
        dup_mmap dup_mm access_remote_vm m_start process_vm_rw* vma_start_write",
    ),
    (
        Mechanism::InodeLock,
        "inode_lock* ext4_buffered_write_iter ext4_file_write_iter ext4_file_read_iter ext4_dio_* ext4_fallocate \
        ext4_llseek generic_file_write_iter shmem_file_write_iter shmem_fallocate f2fs_file_write_iter ovl_write_iter \
        fuse_file_write_iter xfs_ilock* btrfs_inode_lock nfs_start_io_* path_openat open_last_lookups lookup_slow \
        walk_component filename_create do_unlinkat vfs_unlink do_rmdir vfs_rmdir lock_rename vfs_rename iterate_dir \
        do_truncate chmod_common chown_common vfs_utimes vfs_setxattr",
    ),
];
/// Every change to a file system first takes, for reading, the lock that freezing holds. These are its takers.
const FILE_SYSTEM_WRITERS: &str = "sb_start_* vfs_write* do_iter_write do_writev aio_write io_write mnt_want_write* \
    ext4_page_mkwrite filemap_page_mkwrite xfs_filemap_fault xfs_trans_alloc start_transaction vfs_fallocate \
    do_sys_ftruncate do_ftruncate do_sendfile do_splice* vfs_copy_file_range ext4_evict_inode";
/// Those of them that sleep for nothing else.
const THAW_WAITERS: &str = "sb_start_* vfs_write* mnt_want_write*";
/// The functions that copy a write into the page cache, and that slow down whoever does too much of that.
const DIRTYING_FUNCTIONS: &str =
    "generic_perform_write iomap_file_buffered_write btrfs_buffered_write balance_dirty_pages*";

/// What one function of the kernel tells. Matching names is slow, so it is done once for each function.
#[derive(Clone, Copy, Debug, Default)]
pub struct KernelRole {
    /// An index into `OF_MEMORY`.
    of_memory: Option<u8>,
    /// An index into `OF_DISKS`.
    of_disks: Option<u8>,
    is_lock_function: bool,
    is_per_cpu_lock: bool,
    takes_lock: Option<Mechanism>,
    writes_to_file_system: bool,
    only_waits_for_a_thaw: bool,
    dirties_pages: bool,
}

impl KernelRole {
    pub(super) fn of(name: &str) -> KernelRole {
        let index_in = |list: &[(Mechanism, &str)]| {
            list.iter().position(|(_, patterns)| matches_any(name, patterns)).map(|index| index as u8)
        };
        let is_lock_function = matches_any(name, LOCK_FUNCTIONS);
        KernelRole {
            of_memory: index_in(&OF_MEMORY),
            of_disks: index_in(&OF_DISKS),
            is_lock_function,
            is_per_cpu_lock: is_lock_function && name.contains("percpu"),
            takes_lock: index_in(&LOCK_TAKERS).map(|index| LOCK_TAKERS[usize::from(index)].0),
            writes_to_file_system: matches_any(name, FILE_SYSTEM_WRITERS),
            only_waits_for_a_thaw: matches_any(name, THAW_WAITERS),
            dirties_pages: matches_any(name, DIRTYING_FUNCTIONS),
        }
    }

    pub(crate) fn is_of_memory(self) -> bool {
        self.of_memory.is_some()
    }
}

impl Mechanism {
    /// The name used in JSON.
    pub fn name(self) -> &'static str {
        match self {
            Mechanism::MemoryHigh => "memory_high",
            Mechanism::MemoryMax => "memory_max",
            Mechanism::Reclaim => "reclaim",
            Mechanism::Refault => "refault",
            Mechanism::Swap => "swap",
            Mechanism::Compaction => "compaction",
            Mechanism::Fork => "fork",
            Mechanism::Journal => "journal",
            Mechanism::Sync => "sync",
            Mechanism::Writeback => "writeback",
            Mechanism::Read => "read",
            Mechanism::Write => "write",
            Mechanism::InodeLock => "inode_lock",
            Mechanism::MmapLock => "mmap_lock",
            Mechanism::FrozenFileSystem => "frozen_file_system",
            Mechanism::KernelLock => "kernel_lock",
            Mechanism::Tcp(TcpTrouble::Retransmit) => "retransmit",
            Mechanism::Tcp(TcpTrouble::FullListenQueue) => "full_listen_queue",
            Mechanism::Tcp(TcpTrouble::ZeroWindow) => "zero_window",
        }
    }

    pub fn is_of_memory(self) -> bool {
        self == Mechanism::Refault || OF_MEMORY.iter().any(|&(own, _)| own == self)
    }

    pub fn is_of_a_disk(self) -> bool {
        OF_DISKS.iter().any(|&(own, _)| own == self)
    }

    pub fn is_a_lock(self) -> bool {
        matches!(
            self,
            Mechanism::InodeLock | Mechanism::MmapLock | Mechanism::FrozenFileSystem | Mechanism::KernelLock
        )
    }
}

/// `roles` are those of a stack's kernel functions, innermost first, as in the functions below.
fn of_memory(roles: impl Iterator<Item = KernelRole>) -> Option<Mechanism> {
    roles.filter_map(|role| role.of_memory).min().map(|index| OF_MEMORY[usize::from(index)].0)
}

fn of_lock(roles: &[KernelRole]) -> Option<Mechanism> {
    let Some(first) = roles.iter().position(|role| role.is_lock_function) else {
        // A stack from `/proc` leaves out the functions that only sleep, and so ends in the one that takes the lock.
        let leaf = roles.first()?;
        return if leaf.only_waits_for_a_thaw { Some(Mechanism::FrozenFileSystem) } else { leaf.takes_lock };
    };
    let taker = roles[first..].iter().find(|role| !role.is_lock_function).copied().unwrap_or_default();
    if roles[first].is_per_cpu_lock && taker.writes_to_file_system {
        return Some(Mechanism::FrozenFileSystem);
    }
    Some(taker.takes_lock.unwrap_or(Mechanism::KernelLock))
}

fn of_wait(roles: &[KernelRole]) -> Option<Mechanism> {
    let of_disks =
        || roles.iter().filter_map(|role| role.of_disks).min().map(|index| OF_DISKS[usize::from(index)].0);
    of_memory(roles.iter().copied()).or_else(|| of_lock(roles)).or_else(of_disks)
}

impl Code {
    fn kernel_roles(&self, stack: StackId) -> impl Iterator<Item = KernelRole> {
        let functions = self.functions_of(stack).map(|function| &self.functions[function]);
        functions.take_while(|function| function.layer.is_kernel()).map(|function| function.kernel_role)
    }

    /// What holds up a thread that waits in `stack`. A disk's mechanism holds only if the wait is for a disk.
    pub fn mechanism_of_wait(&self, stack: StackId) -> Option<Mechanism> {
        of_wait(&self.kernel_roles(stack).collect::<Vec<_>>())
    }

    /// The work on memory that a sample fell in.
    pub fn mechanism_of_sample(&self, stack: StackId) -> Option<Mechanism> {
        of_memory(self.kernel_roles(stack))
    }

    pub fn dirties_pages(&self, stack: StackId) -> bool {
        self.kernel_roles(stack).any(|role| role.dirties_pages)
    }

    /// The name of the kernel's function that takes the lock for which a thread waits in `stack`.
    pub fn lock_taker(&self, stack: StackId) -> Option<&str> {
        let functions = self.functions_of(stack).map(|function| &self.functions[function]);
        let mut from_lock = functions.skip_while(|function| !function.kernel_role.is_lock_function);
        let taker = from_lock.find(|function| !function.kernel_role.is_lock_function)?;
        (taker.layer.is_kernel() && taker.is_named).then_some(&taker.name)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_stack_gives_the_mechanism_that_explains_the_others() {
        for (stack, expected) in [
            ("schedule_timeout __mem_cgroup_handle_over_high exit_to_user_mode_prepare", "memory_high"),
            ("shrink_node try_to_free_mem_cgroup_pages reclaim_high.constprop.0", "memory_high"),
            ("reclaim_throttle try_to_free_mem_cgroup_pages try_charge_memcg filemap_read", "memory_max"),
            ("io_schedule __folio_lock_or_retry do_swap_page handle_mm_fault", "swap"),
            ("jbd2_log_wait_commit ext4_sync_file __x64_sys_fdatasync", "journal"),
            ("folio_wait_writeback file_write_and_wait_range ext4_sync_file", "sync"),
            ("io_schedule_timeout balance_dirty_pages generic_perform_write vfs_write", "writeback"),
            ("rwsem_down_write_slowpath down_write ext4_buffered_write_iter vfs_write", "inode_lock"),
            ("rwsem_down_read_slowpath down_read do_user_addr_fault exc_page_fault", "mmap_lock"),
            ("percpu_rwsem_wait __percpu_down_read vfs_write ksys_write", "frozen_file_system"),
            ("percpu_rwsem_wait __percpu_down_read cgroup_can_fork copy_process", "kernel_lock"),
            ("__mutex_lock.constprop.0 rtnetlink_rcv_msg vfs_write", "kernel_lock"),
            ("ext4_buffered_write_iter vfs_write", "inode_lock"),
            ("vfs_write ksys_write", "frozen_file_system"),
            ("pipe_write vfs_write", "write"),
            ("futex_wait do_futex", ""),
        ] {
            let roles: Vec<KernelRole> = stack.split(' ').map(KernelRole::of).collect();
            assert_eq!(of_wait(&roles).map_or("", Mechanism::name), expected, "{stack}");
        }
    }
}
