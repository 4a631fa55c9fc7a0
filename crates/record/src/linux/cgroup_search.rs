//! Finds the cgroup that a user names, and the processes in it.

use std::path::{Path, PathBuf};

use anyhow::{Result, bail};

use super::machine::{self, CGROUP_FOLDER};

/// Docker shows this much of a container's id.
const SHORT_ID_LENGTH: usize = 12;
const MAX_LISTED: usize = 3;

/// Whether `name` stands for the cgroup whose folder is called `folder`: as its whole name, as a service's without
/// `.service`, or as the start of a container's id.
fn is_called(folder: &str, name: &str) -> bool {
    let is_container_id = name.len() >= SHORT_ID_LENGTH && name.bytes().all(|byte| byte.is_ascii_hexdigit());
    let id = folder.rsplit('-').next().unwrap_or(folder);
    folder == name || folder.strip_suffix(".service") == Some(name) || is_container_id && id.starts_with(name)
}

fn folder_of(name: &str) -> Result<PathBuf> {
    let root = Path::new(CGROUP_FOLDER);
    let root = if machine::has_unified_cgroups() { root.to_owned() } else { root.join("systemd") };
    let by_path =
        root.join(Path::new(name).strip_prefix(&root).unwrap_or(Path::new(name.trim_start_matches('/'))));
    if by_path.join("cgroup.procs").exists() {
        return Ok(by_path);
    }
    let mut found = machine::cgroups_in(&root);
    found.retain(|folder| folder.file_name().is_some_and(|own| is_called(&own.to_string_lossy(), name)));
    match &found[..] {
        [] => bail!("no cgroup is called {name}; `cat /proc/PID/cgroup` gives that of a process"),
        [only] => Ok(only.clone()),
        several => {
            let paths: Vec<_> = several.iter().take(MAX_LISTED).map(|path| path.to_string_lossy()).collect();
            bail!(
                "{} cgroups are called {name}; give a whole path, such as {}",
                several.len(),
                paths.join(" or ")
            )
        }
    }
}

/// The processes in the named cgroup and in those within it, without runlane itself.
pub fn processes_in_cgroup(name: &str) -> Result<Vec<u32>> {
    let mut pids: Vec<u32> = Vec::new();
    for folder in machine::cgroups_in(&folder_of(name)?) {
        let listed = std::fs::read_to_string(folder.join("cgroup.procs")).unwrap_or_default();
        pids.extend(listed.lines().filter_map(|line| line.parse::<u32>().ok()));
    }
    // A process of another pid namespace is listed as 0.
    pids.retain(|&pid| pid != 0 && pid != std::process::id());
    if pids.is_empty() {
        bail!("the cgroup {name} has no process; start its service, or record the machine with -a");
    }
    Ok(pids)
}

#[cfg(test)]
mod tests {
    use super::is_called;

    #[test]
    fn a_cgroup_goes_by_its_service_or_its_containers_id() {
        assert!(is_called("redis.service", "redis") && is_called("redis.service", "redis.service"));
        assert!(is_called("docker-0123456789abcdef.scope", "0123456789ab"));
        assert!(is_called("0123456789abcdef", "0123456789ab"));
        assert!(!is_called("redis-cache.service", "redis") && !is_called("docker-db0.scope", "db"));
    }
}
