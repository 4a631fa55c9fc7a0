//! The parts of a finding's summary, and its remedy, where the trace shows the *mechanism*: the way in which the kernel
//! took the time, such as reclaim, a journal, an inode's lock or a retransmit.
//!
//! The *loser* is the thread in which the time went.

use runlane_analysis::LoadedTrace;
use runlane_analysis::code::Mechanism;
use runlane_analysis::diagnosis::{Cause, Finding, Role};
use runlane_trace::event::{CgroupFigure, TcpTrouble, WaitTarget};

use super::sentences::Wording;
use super::thread_name;
use crate::report::calls::CallWords;
use crate::report::cgroups;
use crate::report::text::printable;
use crate::report::units::bytes;

/// A mechanism in a word or three, for a label.
pub fn mechanism_words(mechanism: Mechanism) -> &'static str {
    match mechanism {
        Mechanism::MemoryHigh => "memory.high",
        Mechanism::MemoryMax => "memory.max",
        Mechanism::Reclaim => "direct reclaim",
        Mechanism::Refault => "refault",
        Mechanism::Swap => "swap",
        Mechanism::Compaction => "compaction",
        Mechanism::Fork => "fork",
        Mechanism::Journal => "journal",
        Mechanism::Sync => "sync",
        Mechanism::Writeback => "writeback",
        Mechanism::Read => "read",
        Mechanism::Write => "write",
        Mechanism::InodeLock => "inode lock",
        Mechanism::MmapLock => "mmap_lock",
        Mechanism::FrozenFileSystem => "frozen file system",
        Mechanism::KernelLock => "kernel lock",
        Mechanism::Tcp(TcpTrouble::Retransmit) => "retransmit",
        Mechanism::Tcp(TcpTrouble::FullListenQueue) => "full listen queue",
        Mechanism::Tcp(TcpTrouble::ZeroWindow) => "zero window",
    }
}

impl Wording<'_> {
    /// The predicate of a sentence about the loser, if the mechanism says more than the cause. `amount` and `place` are
    /// empty or start with a space.
    pub(super) fn by_mechanism(&self, amount: &str, place: &str, likely: &str) -> Option<String> {
        let finding = self.finding;
        let waited = format!("waited{amount}{place}{likely}");
        Some(match (finding.cause, finding.mechanism()) {
            (Cause::Memory, Some(mechanism)) => self.of_memory(mechanism, amount, place, likely),
            (Cause::Disk, mechanism) if !self.loaded.timeline.is_windows() => {
                format!("{waited} for {}{}", self.disk(), self.disk_work(mechanism))
            }
            (Cause::Lock, Some(mechanism)) => format!("{waited} {}", self.kernel_lock(mechanism)),
            (Cause::Network, Some(Mechanism::Tcp(trouble))) => {
                format!("{waited} {}", self.connection(trouble))
            }
            (Cause::Throttled, _) if finding.is_shown && !self.loaded.timeline.is_windows() => {
                let quota = self.limit(CgroupFigure::CpuQuota, |percent| format!("{percent}% of one CPU"));
                format!("{} throttled{amount}{place} by the CPU quota of {quota}", self.was())
            }
            _ => return None,
        })
    }

    /// The loser's cgroup that has this limit, and the limit: `cache.service (40 MiB)`.
    fn limit(&self, figure: CgroupFigure, in_words: fn(u64) -> String) -> String {
        let Wording { loaded, finding, .. } = *self;
        match loaded.cgroup_limit(finding.loser, figure, finding.worst.to) {
            Some((cgroup, limit)) => format!("{} ({})", cgroups::name(cgroup), in_words(limit)),
            None => cgroups::of_thread(loaded, finding.loser).unwrap_or("its cgroup".to_owned()),
        }
    }

    fn of_memory(&self, mechanism: Mechanism, amount: &str, place: &str, likely: &str) -> String {
        let held_up = format!("{} held up{amount}{place}", self.was());
        let waited = format!("waited{amount}{place}{likely}");
        match mechanism {
            Mechanism::MemoryHigh => {
                format!(
                    "{held_up} for passing the memory.high limit of {}",
                    self.limit(CgroupFigure::MemoryHigh, bytes)
                )
            }
            Mechanism::MemoryMax => format!(
                "{held_up} by reclaim at the memory.max limit of {}",
                self.limit(CgroupFigure::MemoryMax, bytes)
            ),
            Mechanism::Reclaim => {
                format!("{held_up} by direct reclaim, because the machine is short of memory")
            }
            Mechanism::Refault => format!(
                "{waited} to read again what had been evicted from memory{}{}",
                self.file().map(|file| format!(", from {file}")).unwrap_or_default(),
                self.memory_limit()
            ),
            Mechanism::Swap => {
                format!("{held_up} while its memory was read back from swap{}", self.memory_limit())
            }
            Mechanism::Compaction => format!("{held_up} while the kernel compacted memory for a large page"),
            _ => format!(
                "spent{} in fork{}, copying the page tables of all its memory",
                if amount.is_empty() { " that time" } else { amount.trim_start_matches(" for") },
                place.replacen(" in ", ", from ", 1)
            ),
        }
    }

    /// A clause on the limit that the loser's cgroup had reached, or nothing.
    fn memory_limit(&self) -> String {
        reached_memory_limit(self.loaded, self.finding)
            .map(|(figure, file)| format!(", under the {file} limit of {}", self.limit(figure, bytes)))
            .unwrap_or_default()
    }

    /// The file that the loser's call was on.
    fn file(&self) -> Option<String> {
        let words = self.call_words()?;
        let is_on_a_file = self.loaded.call(words.id).target == WaitTarget::File;
        if is_on_a_file {
            words.objects(&self.finding.object_names, self.brevity.max_functions.max(2))
        } else {
            None
        }
    }

    /// `the disk vdb (mounted on /data)`.
    fn disk(&self) -> String {
        let activity = self.loaded.activity;
        let Some(device) = self.finding.object.and_then(|object| object.device) else {
            return "the disk".to_owned();
        };
        // A device's numbers mean nothing to a reader.
        let Some(disk) = activity.disks.named.get(&device) else { return "the disk".to_owned() };
        let text = |name| self.short(&printable(activity.names.get(name)));
        match disk.mount_points[..] {
            [mount_point] => format!("the disk {} (mounted on {})", text(disk.name), text(mount_point)),
            _ => format!("the disk {}", text(disk.name)),
        }
    }

    /// What the loser had asked of the disk, and who else filled it: `, in fsync on a.db, until the journal was committed`.
    fn disk_work(&self, mechanism: Option<Mechanism>) -> String {
        let Wording { loaded, finding, .. } = *self;
        let words = self.call_words();
        let target = words.map(|words| loaded.call(words.id).target);
        let call = words.filter(|_| target == Some(WaitTarget::File)).and_then(|words| words.system_call());
        let is_sync_call = call.as_deref().is_some_and(|name| name.contains("sync"));
        let mut text = match (call, mechanism) {
            _ if target == Some(WaitTarget::PageFault) => ", for a page of memory to be read in".to_owned(),
            (Some(call), _) => format!(", in {call}"),
            (None, Some(Mechanism::Sync)) => ", in a sync".to_owned(),
            (None, Some(Mechanism::Read)) => ", in a read".to_owned(),
            (None, Some(Mechanism::Write)) => ", in a write".to_owned(),
            (None, _) => String::new(),
        };
        let file_of_request =
            finding.object.and_then(|object| object.name.filter(|&name| Some(name) != object.device));
        let file_of_request = file_of_request.filter(|_| target.is_none());
        let file = self
            .file()
            .or(file_of_request.map(|name| self.short(&printable(loaded.activity.names.get(name)))));
        if let Some(file) = file {
            text += &format!("{} on {file}", if text.is_empty() { "," } else { "" });
        }
        text += match mechanism {
            Some(Mechanism::Journal) => ", until the journal was committed",
            Some(Mechanism::Writeback) if !is_sync_call => ", until dirty pages were written back",
            _ => "",
        };
        if let Some(neighbour) = finding.noisy_neighbour() {
            let is_likely = finding.object.is_some_and(|object| object.is_holder_likely);
            let name = thread_name(loaded, neighbour);
            text += &if is_likely {
                format!(", while writeback filled that disk, likely with what {name} wrote")
            } else {
                format!(", while {name} filled that disk")
            };
        }
        text
    }

    /// What follows "waited" for one of the kernel's locks.
    fn kernel_lock(&self, mechanism: Mechanism) -> String {
        let on_file = |words: &str| self.file().map(|file| format!(" {words} {file}")).unwrap_or_default();
        let holder = match self.finding.object {
            Some(lock) if lock.holder.is_none_or(|holder| holder == self.finding.thread) => String::new(),
            Some(lock) if lock.is_holder_likely => format!(",{}", self.culprit("likely held by")),
            _ => format!(",{}", self.culprit("held by")),
        };
        match mechanism {
            Mechanism::FrozenFileSystem => format!("to write{} on a frozen file system", on_file("to")),
            Mechanism::InodeLock => format!("for the inode's lock{}{holder}", on_file("of")),
            Mechanism::MmapLock => format!("for the mmap_lock of its process{holder}"),
            _ => {
                let stack = self.stack(Role::Loser).map(|stack| stack.code.stack);
                let taker = self.loaded.code.zip(stack).and_then(|(code, stack)| code.lock_taker(stack));
                let taker = taker.map(|name| format!(" that {} takes", self.short(&printable(name))));
                format!("for a lock of the kernel{}{}{holder}", taker.unwrap_or_default(), on_file("for"))
            }
        }
    }

    /// What follows "waited" on a stuck connection.
    fn connection(&self, trouble: TcpTrouble) -> String {
        let Some(words) = self.call_words() else { return "for the network".to_owned() };
        let peer = words.object().unwrap_or("its peer".to_owned());
        let process = words.holder_process().map(|process| format!(" of {process}")).unwrap_or_default();
        match trouble {
            TcpTrouble::Retransmit => {
                format!("for TCP to retransmit a lost packet on its connection to {peer}{process}")
            }
            TcpTrouble::FullListenQueue => format!(
                "to connect to {peer}: the listen queue{process} was full, so each SYN was dropped and had to be retransmitted"
            ),
            TcpTrouble::ZeroWindow => {
                format!("to send to {peer}{process}, which was not reading (a zero window)")
            }
        }
    }

    /// A sentence, after a space, on the full connection through which the victim waited for the loser, or nothing.
    pub(super) fn stuck_send(&self) -> String {
        let Some(id) = self.finding.stuck_send.filter(|_| self.finding.cause != Cause::Network) else {
            return String::new();
        };
        let words = CallWords { loaded: self.loaded, id, max_name_width: self.brevity.max_name_width };
        let peer = words.object().map(|peer| format!(" to {peer}")).unwrap_or_default();
        format!(" The connection{peer} was full, since its reader was slow (a zero window).")
    }
}

/// The limit on memory that the loser's cgroup ran into, with the name of the file that sets it.
fn reached_memory_limit(loaded: &LoadedTrace, finding: &Finding) -> Option<(CgroupFigure, &'static str)> {
    let limits = [(CgroupFigure::MemoryHigh, "memory.high"), (CgroupFigure::MemoryMax, "memory.max")];
    limits
        .into_iter()
        .find(|&(figure, _)| loaded.cgroup_limit(finding.loser, figure, finding.worst.to).is_some())
}

/// The remedy that follows from the mechanism, if that says more than the cause.
pub(super) fn remedy(loaded: &LoadedTrace, finding: &Finding) -> Option<&'static str> {
    if finding.noisy_neighbour().is_some() {
        return Some("Limit that neighbour's I/O, as with io.max, or move one of the two to another disk.");
    }
    if finding.stuck_send.is_some() {
        return Some(
            "Have the reader keep up, or send to it without blocking, with a limit on what is queued.",
        );
    }
    let is_limited = reached_memory_limit(loaded, finding).is_some();
    Some(match finding.mechanism()? {
        Mechanism::MemoryHigh | Mechanism::MemoryMax => "Raise that limit, or have it use less memory.",
        Mechanism::Refault | Mechanism::Swap if is_limited => "Raise that limit, or have it use less memory.",
        Mechanism::Reclaim | Mechanism::Refault => {
            "Add memory, limit what else uses it, or protect this service with memory.low."
        }
        Mechanism::Swap => "Add memory, or keep this service out of swap with memory.swap.max or memory.low.",
        Mechanism::Compaction => "Set transparent_hugepage/defrag to defer, or reserve huge pages ahead.",
        Mechanism::Fork => "Fork less often or from a smaller process, use posix_spawn, or use huge pages.",
        Mechanism::Writeback => "Write less or more evenly, or use a faster device.",
        Mechanism::InodeLock => "Write to separate files or folders, or make the holder's writes smaller.",
        Mechanism::MmapLock => {
            "Map, unmap and protect memory less often or in smaller parts, or use separate processes."
        }
        Mechanism::FrozenFileSystem => {
            "Thaw it with `fsfreeze -u`, and look for the backup or snapshot that froze it."
        }
        Mechanism::Tcp(TcpTrouble::Retransmit) => {
            "Look for what drops packets on that path, such as a firewall or a full queue."
        }
        Mechanism::Tcp(TcpTrouble::FullListenQueue) => {
            "Raise the server's listen backlog and net.core.somaxconn, or have it accept faster."
        }
        Mechanism::Tcp(TcpTrouble::ZeroWindow) => {
            "Look at why that peer is slow to read, or send to it without blocking."
        }
        Mechanism::Journal | Mechanism::Sync | Mechanism::Read | Mechanism::Write | Mechanism::KernelLock => {
            return None;
        }
    })
}
