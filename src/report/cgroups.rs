//! Puts cgroups into words and JSON. People know a cgroup as the *service* or container that it holds.

use runlane_analysis::LoadedTrace;
use runlane_trace::event::{CgroupFigure, ROOT_CGROUP, Span, ThreadIndex};
use serde_json::{Value, json};

use super::text::{printable, shortened_within};

/// Container runtimes show this many digits of an id.
const SHORT_ID_DIGITS: usize = 12;
const MIN_ID_DIGITS: usize = 32;
const MAX_NAME_WIDTH: usize = 40;

/// The id in a path's part such as `docker-3f9a….scope`, `cri-containerd-3f9a….scope` or a bare `3f9a…`.
fn container_id(part: &str) -> Option<&str> {
    let id = part.trim_end_matches(".scope").rsplit(['-', ':']).next()?;
    (id.len() >= MIN_ID_DIGITS && id.bytes().all(|byte| byte.is_ascii_hexdigit())).then_some(id)
}

/// What people call the cgroup at `path`: `redis.service`, `container 3f9a0c1d22b4`, or else the path's last part.
pub fn name(path: &str) -> String {
    let parts = || path.rsplit('/').filter(|part| !part.is_empty());
    if let Some(id) = parts().find_map(container_id) {
        return format!("container {}", &id[..SHORT_ID_DIGITS]);
    }
    // A service may divide its cgroup further.
    let unit = parts().find(|part| part.ends_with(".service") || part.ends_with(".scope"));
    shortened_within(&printable(unit.or(parts().next()).unwrap_or(ROOT_CGROUP)), MAX_NAME_WIDTH)
}

/// The name of the last cgroup that the thread was in, unless that is the root.
pub fn of_thread(loaded: &LoadedTrace, thread: ThreadIndex) -> Option<String> {
    loaded.cgroup_of(thread, loaded.timeline.span.to).filter(|&path| path != ROOT_CGROUP).map(name)
}

/// Like [`of_thread`], but only for a service or a container, and not for a user's session.
pub fn service_of(loaded: &LoadedTrace, thread: ThreadIndex) -> Option<String> {
    of_thread(loaded, thread).filter(|name| name.ends_with(".service") || name.starts_with("container "))
}

/// The thread's cgroup and what its files counted around `span`, or null.
pub fn to_json(loaded: &LoadedTrace, thread: ThreadIndex, span: Span) -> Value {
    let Some(path) = loaded.cgroup_of(thread, span.middle()) else { return Value::Null };
    let limit = |figure| loaded.cgroup_limit(thread, figure, span.to).map(|(_, limit)| limit);
    let rise = |figure| loaded.cgroup_rise(path, figure, span).map(|rise| rise.amount);
    let nanos = |figure| rise(figure).map(|micros| micros.saturating_mul(1000));
    json!({
        "path": path,
        "name": name(path),
        "cpu_quota_percent": limit(CgroupFigure::CpuQuota),
        "memory_high_bytes": limit(CgroupFigure::MemoryHigh),
        "memory_max_bytes": limit(CgroupFigure::MemoryMax),
        "throttled_ns": nanos(CgroupFigure::Throttled),
        "refaulted_bytes": rise(CgroupFigure::Refaulted),
        "cpu_pressure_ns": nanos(CgroupFigure::CpuPressure),
        "memory_pressure_ns": nanos(CgroupFigure::MemoryPressure),
        "io_pressure_ns": nanos(CgroupFigure::IoPressure),
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_cgroup_goes_by_its_service_or_container() {
        let id = "3f9a0c1d22b4".to_owned() + &"e".repeat(52);
        for (path, expected) in [
            ("/system.slice/redis.service".to_owned(), "redis.service"),
            ("/system.slice/systemd-udevd.service/udev".to_owned(), "systemd-udevd.service"),
            ("/user.slice/user@1000.service/app.slice/term-7.scope".to_owned(), "term-7.scope"),
            (format!("/system.slice/docker-{id}.scope"), "container 3f9a0c1d22b4"),
            (format!("/docker/{id}"), "container 3f9a0c1d22b4"),
            (format!("/kubepods.slice/cri-containerd-{id}.scope/init.scope"), "container 3f9a0c1d22b4"),
            ("/batch/nightly".to_owned(), "nightly"),
            ("/".to_owned(), "/"),
        ] {
            assert_eq!(name(&path), expected);
        }
    }
}
