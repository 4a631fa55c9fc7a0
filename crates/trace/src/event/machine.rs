//! What a trace says of the machine around its threads: which cgroup each is in, what the cgroups' own files counted,
//! and what the disks are called.

use super::{Tid, Time};

/// The path of the cgroup that holds all others.
pub const ROOT_CGROUP: &str = "/";
/// The counter of the time in which a hypervisor ran something else, in microseconds and summed over the CPUs.
pub const STOLEN_COUNTER: &str = "stolen_usec";
/// Starts the name of a counter of the CPU time that an unrecorded program used while recorded threads queued for a
/// CPU, in microseconds. The program's name follows.
pub const OUTSIDER_COUNTER_PREFIX: &str = "unrecorded_cpu_usec ";

/// A thread's process was seen in a cgroup.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Membership {
    pub time: Time,
    pub tid: Tid,
    /// The cgroup's path, such as `/system.slice/redis.service`.
    pub cgroup: String,
}

/// A disk's name, and one file system that lies on it. A disk with several has one of these for each.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct DiskName {
    pub time: Time,
    /// The device as disk requests give it, such as `254,16`.
    pub device: String,
    /// The disk's name in `/dev`, such as `vdb`.
    pub name: String,
    /// Empty if nothing on the disk is mounted.
    pub mount_point: String,
}

/// A figure from a cgroup's files, which the recorder stores as a counter. A total counts from the recorder's first
/// reading, and has a value only where it rose.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum CgroupFigure {
    /// The quota of `cpu.max`, in percent of one CPU.
    CpuQuota,
    /// The total time for which the quota stopped the cgroup.
    Throttled,
    MemoryHigh,
    MemoryMax,
    /// The total bytes of files that were read again after they had been evicted.
    Refaulted,
    /// The total times in which some thread stalled for a CPU, for memory and for I/O.
    CpuPressure,
    MemoryPressure,
    IoPressure,
}

impl CgroupFigure {
    pub const ALL: [CgroupFigure; 8] = [
        CgroupFigure::CpuQuota,
        CgroupFigure::Throttled,
        CgroupFigure::MemoryHigh,
        CgroupFigure::MemoryMax,
        CgroupFigure::Refaulted,
        CgroupFigure::CpuPressure,
        CgroupFigure::MemoryPressure,
        CgroupFigure::IoPressure,
    ];

    /// Recordings store these names, so they never change.
    pub fn name(self) -> &'static str {
        match self {
            CgroupFigure::CpuQuota => "cpu_quota_percent",
            CgroupFigure::Throttled => "throttled_usec",
            CgroupFigure::MemoryHigh => "memory_high_bytes",
            CgroupFigure::MemoryMax => "memory_max_bytes",
            CgroupFigure::Refaulted => "refaulted_bytes",
            CgroupFigure::CpuPressure => "cpu_pressure_usec",
            CgroupFigure::MemoryPressure => "memory_pressure_usec",
            CgroupFigure::IoPressure => "io_pressure_usec",
        }
    }

    pub fn counter_name(self, cgroup: &str) -> String {
        format!("{} {cgroup}", self.name())
    }

    /// The figure and the cgroup of a name from [`Self::counter_name`].
    pub fn of_counter(name: &str) -> Option<(CgroupFigure, &str)> {
        let (own_name, cgroup) = name.split_once(' ')?;
        Some((CgroupFigure::ALL.into_iter().find(|figure| figure.name() == own_name)?, cgroup))
    }
}

/// The cgroup and then each that holds it, up to the root.
pub fn cgroup_and_ancestors(cgroup: &str) -> impl Iterator<Item = &str> {
    std::iter::successors(Some(cgroup), |&path| match path.rsplit_once('/')? {
        ("", "") => None,
        ("", _) => Some(ROOT_CGROUP),
        (parent, _) => Some(parent),
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ancestors_end_with_the_root() {
        assert_eq!(Vec::from_iter(cgroup_and_ancestors("/a/b c")), ["/a/b c", "/a", "/"]);
        assert_eq!(Vec::from_iter(cgroup_and_ancestors("/")), ["/"]);
        assert_eq!(Vec::from_iter(cgroup_and_ancestors("odd")), ["odd"]);
    }
}
