//! Running time of whole processes, so that a folded group costs no more to draw than a thread.
//!
//! A table holds each large process's total at checkpoints some thousand switches apart. The rest of the
//! way to an edge is read from the CPU lanes. It is built last, since a trace may name processes at its end.

use super::model::{CHECKPOINT_SWITCHES, Timeline};
use crate::event::{Occupant, Span, Time};
use crate::parallel;

/// Smaller processes are summed thread by thread.
const MIN_THREADS: usize = 3;
const MAX_PROCESSES: usize = 1024;
/// With 8 bytes an entry, the table then takes at most one byte a switch.
const SWITCHES_PER_PROCESS: usize = 8;

#[derive(Default)]
pub struct ProcessIndex {
    /// For each process, its column in the table.
    column_of_process: Vec<Option<u16>>,
    /// By [`Occupant::code`]. Those of no large process share a last, unused column.
    column_of_occupant: Vec<u16>,
    width: usize,
    times: Vec<Time>,
    table: Vec<u64>,
}

/// Threads of no known process count as one more process.
fn slot(process: Option<u32>) -> usize {
    process.map_or(0, |process| process as usize + 1)
}

impl ProcessIndex {
    pub fn build(timeline: &Timeline) -> ProcessIndex {
        let mut sizes = vec![0; timeline.processes.len() + 1];
        timeline.threads.iter().for_each(|thread| sizes[slot(thread.process)] += 1);
        let mut large: Vec<usize> =
            (0..sizes.len()).filter(|&process| sizes[process] >= MIN_THREADS).collect();
        large.sort_by_key(|&process| std::cmp::Reverse(sizes[process]));
        large.truncate(if timeline.cpu_count() == 0 { 0 } else { MAX_PROCESSES });
        if large.is_empty() {
            return ProcessIndex::default();
        }
        let mut column_of_process = vec![None; sizes.len()];
        (0..).zip(&large).for_each(|(column, &process)| column_of_process[process] = Some(column));
        let of_threads = timeline.threads.iter().map(|thread| column_of_process[slot(thread.process)]);
        let column_of_occupant = [None; 3]
            .into_iter()
            .chain(of_threads)
            .map(|column| column.unwrap_or(large.len() as u16))
            .collect();
        let stride = (large.len() * SWITCHES_PER_PROCESS).div_ceil(CHECKPOINT_SWITCHES as usize);
        let times: Vec<Time> = [timeline.span.from]
            .into_iter()
            .chain(timeline.checkpoints.iter().copied().step_by(stride))
            .collect();
        let mut index = ProcessIndex {
            column_of_process,
            column_of_occupant,
            width: large.len() + 1,
            times,
            table: Vec::new(),
        };

        let steps: Vec<Span> = index.times.windows(2).map(|pair| Span::new(pair[0], pair[1])).collect();
        let jobs: Vec<&[Span]> = steps.chunks(64).collect();
        let sum_job = |steps: &&[Span], (): &mut ()| {
            let mut sums = vec![0; steps.len() * index.width];
            index.add_running(timeline, steps, &mut sums);
            sums
        };
        let mut table = Vec::with_capacity(index.times.len() * index.width);
        table.resize(index.width, 0);
        parallel::in_order(&jobs, sum_job, |results| {
            results
                .flatten()
                .for_each(|nanos: u64| table.push(nanos.wrapping_add(table[table.len() - index.width])));
        });
        index.table = table;
        index
    }

    /// `sums` has a row of the table for each of the `steps`, which adjoin.
    fn add_running(&self, timeline: &Timeline, steps: &[Span], sums: &mut [u64]) {
        let (Some(first), Some(last)) = (steps.first(), steps.last()) else { return };
        for lane in timeline.cpus() {
            let mut step = 0;
            lane.for_each_within(Span::new(first.from, last.to), |occupant: Occupant, mut part| {
                let column = usize::from(self.column_of_occupant[occupant.code() as usize]);
                loop {
                    let end = steps[step].to.clamp(part.from, part.to);
                    let sum = &mut sums[step * self.width + column];
                    *sum = sum.wrapping_add(end - part.from);
                    if end == part.to {
                        break;
                    }
                    (step, part.from) = (step + 1, end);
                }
            });
        }
    }

    pub fn covers(&self, process: Option<u32>) -> bool {
        self.column_of_process.get(slot(process)).is_some_and(Option::is_some)
    }

    /// For each of these covered processes, its running time between each two of the ascending `edges`.
    pub fn running(&self, timeline: &Timeline, processes: &[Option<u32>], edges: &[Time]) -> Vec<Vec<u64>> {
        let columns: Vec<usize> = processes
            .iter()
            .filter_map(|&process| self.column_of_process[slot(process)])
            .map(usize::from)
            .collect();
        let mut at_edges = vec![Vec::with_capacity(edges.len()); columns.len()];
        let (mut sums, mut summed_to) = (vec![0; self.width], None);
        for &edge in edges.iter().filter(|_| !columns.is_empty()) {
            let checkpoint = self.times.partition_point(|&time| time <= edge).saturating_sub(1);
            let from = summed_to.filter(|&time| time >= self.times[checkpoint]).unwrap_or_else(|| {
                sums.copy_from_slice(&self.table[checkpoint * self.width..][..self.width]);
                self.times[checkpoint]
            });
            self.add_running(timeline, &[Span::new(from, edge)], &mut sums);
            summed_to = Some(edge.max(from));
            at_edges.iter_mut().zip(&columns).for_each(|(at_edges, &column)| at_edges.push(sums[column]));
        }
        at_edges
            .iter()
            .map(|sums| sums.windows(2).map(|pair| pair[1].wrapping_sub(pair[0])).collect())
            .collect()
    }
}
