//! Which strands lie under each CPU and each process. A thread's are found in the store itself.

use std::sync::Arc;

use runlane_model::activity::Activity;
use runlane_model::timeline::Timeline;
use rustc_hash::FxHashMap;

use super::Strand;

pub struct Shelves {
    pub activity: Arc<Activity>,
    by_cpu: FxHashMap<u32, Vec<Strand>>,
    /// By a place among the timeline's processes. `None` has what belongs under no other lane.
    by_process: FxHashMap<Option<u32>, Vec<Strand>>,
    pub cpus: u32,
}

impl Shelves {
    /// `cpus` of them have lanes.
    pub fn new(activity: Arc<Activity>, timeline: &Timeline, cpus: u32) -> Shelves {
        let mut has_threads = vec![false; timeline.processes.len()];
        timeline
            .threads
            .iter()
            .filter_map(|thread| thread.process)
            .for_each(|process| has_threads[process as usize] = true);
        let mut by_cpu: FxHashMap<u32, Vec<Strand>> = FxHashMap::default();
        let mut by_process: FxHashMap<Option<u32>, Vec<Strand>> = FxHashMap::default();
        let mut add =
            |strand: Strand, cpu: Option<u32>, process: Option<u32>| match cpu.filter(|&cpu| cpu < cpus) {
                Some(cpu) => by_cpu.entry(cpu).or_default().push(strand),
                None => by_process
                    .entry(process.filter(|&process| has_threads[process as usize]))
                    .or_default()
                    .push(strand),
            };
        for (cpu, _) in (0..).zip(&activity.interrupts.cpus).filter(|(_, own)| !own.outer.is_empty()) {
            add(Strand::Interrupts { cpu }, Some(cpu), None);
        }
        for (track, own) in (0..).zip(&activity.tracks).filter(|(_, track)| track.holder.thread.is_none()) {
            add(Strand::Slices { track, row: 0 }, None, own.holder.process);
        }
        for (counter, own) in (0..).zip(&activity.counters) {
            add(Strand::Counter(counter), own.holder.cpu, own.holder.process);
        }
        Shelves { activity, by_cpu, by_process, cpus }
    }

    pub fn of_cpu(&self, cpu: u32) -> &[Strand] {
        self.by_cpu.get(&cpu).map_or(&[], Vec::as_slice)
    }

    pub fn of_process(&self, process: Option<u32>) -> &[Strand] {
        self.by_process.get(&process).map_or(&[], Vec::as_slice)
    }
}
