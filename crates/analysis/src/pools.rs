//! Groups names that differ only in their numbers, such as those of a pool's threads or of numbered slices.

use runlane_model::timeline::Timeline;
use runlane_trace::base::command_line;
use runlane_trace::event::ThreadIndex;
use rustc_hash::{FxHashMap, FxHashSet};

/// `name` with a `*` for each number, so that `worker-1` and `worker-12` both become `worker-*`.
pub fn without_numbers(name: &str) -> String {
    // Android numbers its binder threads in hexadecimal.
    let is_hexadecimal =
        |end: &str| !end.is_empty() && end.chars().all(|c| matches!(c, '0'..='9' | 'A'..='F'));
    let name = match name.rsplit_once('_') {
        Some((start, end)) if is_hexadecimal(end) => format!("{start}_0"),
        _ => name.to_owned(),
    };
    let mut pattern = String::with_capacity(name.len());
    for c in name.chars() {
        if !c.is_ascii_digit() {
            pattern.push(c);
        } else if !pattern.ends_with('*') {
            pattern.push('*');
        }
    }
    pattern
}

/// Identifies a *pool*: the threads whose names, and whose processes' names, differ only in their numbers.
///
/// Two scripts that were running before the recording are two services, though one interpreter runs both. The commands
/// that are started meanwhile count together whatever their arguments, as the compilers of a build do.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct PoolId(u32);

/// The pool of each thread that has a lane.
#[derive(Clone)]
pub struct Pools {
    of_thread: Vec<PoolId>,
    threads: Vec<Vec<ThreadIndex>>,
}

impl Pools {
    pub fn new(timeline: &Timeline) -> Pools {
        let mut pools = Pools { of_thread: Vec::new(), threads: Vec::new() };
        let mut by_name: FxHashMap<[String; 3], PoolId> = FxHashMap::default();
        let script_of = |thread: ThreadIndex| {
            command_line::telling_argument(timeline.process_of(thread)?.origin.command_line.as_deref()?)
        };
        let old_threads =
            timeline.thread_indices().filter(|&thread| timeline.thread(thread).started.is_none());
        let services: FxHashSet<&str> = old_threads.filter_map(script_of).collect();
        for thread in timeline.thread_indices() {
            let name = timeline.thread(thread).name.as_deref();
            let process_name = timeline.process_of(thread).and_then(|process| process.name.as_deref());
            let new_pool = PoolId(pools.threads.len() as u32);
            // Nothing says that two unnamed threads, such as most of those on Windows, do the same work.
            let pool = match name {
                Some(name) => {
                    let service = script_of(thread).filter(|script| services.contains(script));
                    let names = [name, process_name.unwrap_or_default(), service.unwrap_or_default()]
                        .map(without_numbers);
                    *by_name.entry(names).or_insert(new_pool)
                }
                None => new_pool,
            };
            if pool == new_pool {
                pools.threads.push(Vec::new());
            }
            pools.threads[pool.0 as usize].push(thread);
            pools.of_thread.push(pool);
        }
        pools
    }

    /// `None` for a thread without a lane.
    pub fn of(&self, thread: ThreadIndex) -> Option<PoolId> {
        self.of_thread.get(thread.at()).copied()
    }

    /// The threads of the pool that `thread` is in, in order. Empty for a thread without a lane.
    pub fn peers_of(&self, thread: ThreadIndex) -> &[ThreadIndex] {
        self.of(thread).map_or(&[], |pool| &self.threads[pool.0 as usize])
    }
}
