//! The processes that exist after some records, with their threads, names and code.

use std::collections::BTreeMap;

use runlane_trace::base::bytes::{u32_at, u64_at, until_nul};
use runlane_trace::format::perf::record::{self, RawRecord};
use rustc_hash::FxHashSet;

use super::records::{self, Map, Task};

#[derive(Clone, Default)]
struct Process {
    parent: u32,
    /// When it began its program, or 0 if that is unknown.
    started: u64,
    command_line: Vec<u8>,
    /// Their names, by tid.
    threads: BTreeMap<u32, Vec<u8>>,
    /// By their starts.
    maps: BTreeMap<u64, Map>,
}

#[derive(Default)]
pub struct Census {
    processes: BTreeMap<u32, Process>,
    tids: FxHashSet<u32>,
}

/// A fork's or an exit's own task, and its parent.
pub fn family_in(raw: &RawRecord) -> Option<(Task, Task)> {
    let id = |at: usize| u32_at(raw.body(), 4 * at);
    Some((Task { pid: id(0)?, tid: id(2)? }, Task { pid: id(1)?, tid: id(3)? }))
}

impl Census {
    pub fn has(&self, pid: u32) -> bool {
        self.processes.contains_key(&pid)
    }

    pub fn pids(&self) -> impl Iterator<Item = u32> {
        self.processes.keys().copied()
    }

    pub fn has_thread(&self, tid: u32) -> bool {
        self.tids.contains(&tid)
    }

    pub fn apply(&mut self, raw: &RawRecord) -> Option<()> {
        let is_flagged = raw.misc & record::MISC_OUT_OR_EXEC != 0;
        match raw.kind {
            record::COMM => {
                let task = Task::named_by(raw)?;
                self.tids.insert(task.tid);
                let process = self.processes.entry(task.pid).or_default();
                if is_flagged {
                    *process = Process {
                        parent: process.parent,
                        started: records::time_of(raw),
                        ..Process::default()
                    };
                }
                process.threads.insert(task.tid, until_nul(records::content(raw).get(8..)?).to_vec());
            }
            record::MMAP2 => {
                let map = Map::of(raw)?;
                let maps = &mut self.processes.get_mut(&Task::named_by(raw)?.pid)?.maps;
                let [start, length, _] = map.place();
                maps.extract_if(start..start.saturating_add(length), |_, old| old.place()[1] <= length)
                    .for_each(drop);
                maps.insert(start, map);
            }
            record::FORK => {
                let (child, parent) = family_in(raw)?;
                self.tids.insert(child.tid);
                let known = self.processes.get(&parent.pid).filter(|_| !is_flagged);
                let name =
                    known.and_then(|process| process.threads.get(&parent.tid)).cloned().unwrap_or_default();
                if child.pid != parent.pid {
                    let copy = Process {
                        parent: parent.pid,
                        started: u64_at(raw.body(), 16)?,
                        threads: BTreeMap::new(),
                        ..known.cloned().unwrap_or_default()
                    };
                    self.processes.insert(child.pid, copy);
                }
                self.processes.entry(child.pid).or_default().threads.insert(child.tid, name);
            }
            record::EXIT => {
                let (task, _) = family_in(raw)?;
                self.tids.remove(&task.tid);
                let threads = &mut self.processes.get_mut(&task.pid)?.threads;
                threads.remove(&task.tid);
                if threads.is_empty() {
                    self.processes.remove(&task.pid);
                }
            }
            record::SAMPLE => {
                let line = records::command_line_in(raw)?;
                self.processes.get_mut(&records::task_of(raw).pid)?.command_line = line.to_vec();
            }
            _ => {}
        }
        Some(())
    }

    /// All of it, as a recording lists it at its start.
    pub fn records(&self, with_maps: bool) -> Vec<u8> {
        let mut out = Vec::new();
        for (&pid, process) in &self.processes {
            let main_first = process
                .threads
                .get_key_value(&pid)
                .into_iter()
                .chain(process.threads.iter().filter(|&(&tid, _)| tid != pid));
            for (&tid, name) in main_first {
                out.extend(records::listed_fork(
                    Task { pid, tid },
                    Task::main_of(if tid == pid { process.parent } else { pid }),
                    process.started,
                ));
                out.extend(records::listed_name(Task { pid, tid }, name));
            }
            out.extend(process.maps.values().filter(|_| with_maps).flat_map(|map| map.listed(pid)));
            if !process.command_line.is_empty() {
                out.extend(records::command_line(pid, 0, &process.command_line));
            }
        }
        out
    }
}
