//! The *census*: which processes exist after the records so far, with their threads, names and mapped code.
//!
//! The records are perf's. A *listed* task existed before the recording began, so the recorder made up its records.

use std::collections::BTreeMap;

use runlane_trace::base::bytes::{u32_at, u64_at};
use runlane_trace::format::perf::record::{self, RawRecord};
use rustc_hash::FxHashSet;

use super::own_events;
use super::records::{self, CodeMap, Task};

#[derive(Clone, Default)]
struct ProcessState {
    parent: u32,
    /// When the process was forked or last ran exec, or 0 if that is unknown.
    started: u64,
    command_line: Vec<u8>,
    /// The threads' names, by tid.
    threads: BTreeMap<u32, Vec<u8>>,
    /// The mapped code, by start address.
    maps: BTreeMap<u64, CodeMap>,
}

#[derive(Default)]
pub struct Census {
    processes: BTreeMap<u32, ProcessState>,
    /// The threads of all those processes.
    tids: FxHashSet<u32>,
}

/// The task that a FORK or an EXIT record is about, and that task's parent.
pub fn task_and_parent(raw: &RawRecord) -> Option<(Task, Task)> {
    // The record starts with pid, parent's pid, tid and parent's tid.
    let id = |index: usize| u32_at(raw.body(), size_of::<u32>() * index);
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

    /// Updates the census with the next record. Returns `None` if the record was of no use.
    pub fn apply(&mut self, raw: &RawRecord) -> Option<()> {
        // On a COMM the flag marks an exec. On a FORK it marks a record that only lists an existing task.
        let is_exec_or_listed = raw.misc & record::MISC_OUT_OR_EXEC != 0;
        match raw.kind {
            record::COMM => {
                let task = Task::named_by(raw)?;
                self.tids.insert(task.tid);
                let process = self.processes.entry(task.pid).or_default();
                if is_exec_or_listed {
                    *process = ProcessState {
                        parent: process.parent,
                        started: records::time_of(raw),
                        ..ProcessState::default()
                    };
                }
                process.threads.insert(task.tid, records::name_in(raw)?.to_vec());
            }
            record::MMAP2 => {
                let map = CodeMap::of(raw)?;
                let maps = &mut self.processes.get_mut(&Task::named_by(raw)?.pid)?.maps;
                let [start, length, _] = map.extent();
                // Drops the mappings that start within the new mapping and are no longer than it.
                let is_replaced = |_: &u64, old: &mut CodeMap| {
                    let [_, old_length, _] = old.extent();
                    old_length <= length
                };
                maps.extract_if(start..start.saturating_add(length), is_replaced).for_each(drop);
                maps.insert(start, map);
            }
            record::FORK => {
                let (child, parent) = task_and_parent(raw)?;
                self.tids.insert(child.tid);
                // A listed task inherits nothing, since its own name and mappings are listed too.
                let inherited = if is_exec_or_listed { None } else { self.processes.get(&parent.pid) };
                let name = inherited
                    .and_then(|process| process.threads.get(&parent.tid))
                    .cloned()
                    .unwrap_or_default();
                if child.pid != parent.pid {
                    // In a FORK record, the time is at byte 16, after the four ids.
                    let copy = ProcessState {
                        parent: parent.pid,
                        started: u64_at(raw.body(), 16)?,
                        threads: BTreeMap::new(),
                        ..inherited.cloned().unwrap_or_default()
                    };
                    self.processes.insert(child.pid, copy);
                }
                self.processes.entry(child.pid).or_default().threads.insert(child.tid, name);
            }
            record::EXIT => {
                let (task, _) = task_and_parent(raw)?;
                self.tids.remove(&task.tid);
                let threads = &mut self.processes.get_mut(&task.pid)?.threads;
                threads.remove(&task.tid);
                if threads.is_empty() {
                    self.processes.remove(&task.pid);
                }
            }
            record::SAMPLE => {
                let line = own_events::command_line_in(raw)?;
                self.processes.get_mut(&records::task_of(raw).pid)?.command_line = line.to_vec();
            }
            _ => {}
        }
        Some(())
    }

    /// The records that list the whole census, as at the start of a recording.
    pub fn records(&self) -> Vec<u8> {
        let mut out = Vec::new();
        for (&pid, process) in &self.processes {
            let main_first = process
                .threads
                .get_key_value(&pid)
                .into_iter()
                .chain(process.threads.iter().filter(|&(&tid, _)| tid != pid));
            for (&tid, name) in main_first {
                let creator = Task::main_of(if tid == pid { process.parent } else { pid });
                out.extend(records::listed_fork(Task { pid, tid }, creator, process.started));
                out.extend(records::listed_name(Task { pid, tid }, name));
            }
            out.extend(process.maps.values().flat_map(|map| map.listed(pid)));
            if !process.command_line.is_empty() {
                // Listed records have time 0.
                let time = 0;
                out.extend(own_events::command_line(pid, time, &process.command_line));
            }
        }
        out
    }
}
