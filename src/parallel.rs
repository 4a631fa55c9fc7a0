//! Work spread over the cores, with results in order and little of it done ahead.

use std::sync::mpsc;
use std::thread;

const MAX_WORKERS: usize = 8;
const RESULTS_AHEAD: usize = 4;

/// Runs `work` on each job, and gives `consume` the results in the jobs' order.
///
/// Each worker keeps one scratch value. Workers stop soon after `consume` returns.
pub fn in_order<Job: Sync, Scratch: Default, Output: Send, Answer>(
    jobs: &[Job],
    work: impl Fn(&Job, &mut Scratch) -> Output + Sync,
    consume: impl FnOnce(&mut dyn Iterator<Item = Output>) -> Answer,
) -> Answer {
    if jobs.len() < 2 {
        return consume(&mut jobs.iter().map(|job| work(job, &mut Scratch::default())));
    }
    let workers = thread::available_parallelism().map_or(1, usize::from).min(MAX_WORKERS).min(jobs.len());
    thread::scope(|scope| {
        let work = &work;
        let start_worker = |first: usize| {
            let (sender, receiver) = mpsc::sync_channel(RESULTS_AHEAD);
            scope.spawn(move || {
                let mut scratch = Scratch::default();
                for job in jobs.iter().skip(first).step_by(workers) {
                    if sender.send(work(job, &mut scratch)).is_err() {
                        break;
                    }
                }
            });
            receiver
        };
        let receivers: Vec<_> = (0..workers).map(start_worker).collect();
        consume(&mut (0..jobs.len()).map_while(|job| receivers[job % workers].recv().ok()))
    })
}
