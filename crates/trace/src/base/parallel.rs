//! Work spread over the cores, with results in order and little of it done ahead.

use std::collections::VecDeque;
use std::ops::ControlFlow;
use std::sync::LazyLock;
use std::sync::mpsc::{self, Receiver, SyncSender};
use std::{iter, thread};

use parking_lot::Mutex;

use super::batch::{self, Droppable};
use super::{in_place, workers};

/// Asking reads several files on Linux, which is too slow for every frame.
static CORES: LazyLock<usize> = LazyLock::new(|| thread::available_parallelism().map_or(1, usize::from));

const MAX_THREADS: usize = 8;
/// For each thread.
const JOBS_AHEAD: usize = 4;

/// How many jobs run at once.
pub fn width() -> usize {
    CORES.min(MAX_THREADS)
}

/// Runs `work` on each job, and gives `consume` the results in the jobs' order.
///
/// Rather than wait for a result, the caller takes a job too: what it makes is then in its own core's cache.
/// Each thread keeps one scratch value. Workers stop soon after `consume` returns.
pub fn in_order<Job: Sync, Scratch: Default, Output: Send, Answer>(
    jobs: &[Job],
    work: impl Fn(&Job, &mut Scratch) -> Output + Sync,
    consume: impl FnOnce(&mut dyn Iterator<Item = Output>) -> Answer,
) -> Answer {
    let threads = width().min(jobs.len());
    let (poster, posted) = mpsc::channel();
    let posted = Mutex::new(posted);
    let run = |(job, result): (&Job, SyncSender<Output>), scratch: &mut Scratch| {
        result.send(work(job, scratch)).ok()
    };
    let help = || {
        let mut scratch = Scratch::default();
        iter::from_fn(|| posted.lock().recv().ok()).try_for_each(|task| run(task, &mut scratch));
    };
    workers::beside_many(threads.saturating_sub(1), &help, || {
        let mut unposted = jobs.iter().map(move |job| {
            let (sender, result) = mpsc::sync_channel(1);
            let _ = poster.send((job, sender));
            result
        });
        let mut awaited: VecDeque<Receiver<Output>> = unposted.by_ref().take(threads * JOBS_AHEAD).collect();
        let mut scratch = Scratch::default();
        consume(&mut iter::from_fn(|| {
            let result = awaited.pop_front()?;
            awaited.extend(unposted.next());
            loop {
                if let Ok(output) = result.try_recv() {
                    return Some(output);
                }
                // A worker holds the lock only while it waits for a job.
                let Some(task) = posted.try_lock().and_then(|posted| posted.try_recv().ok()) else {
                    return result.recv().ok();
                };
                run(task, &mut scratch);
            }
        }))
    })
}

/// Items in one hand-over: enough to make waking a thread negligible, and few enough to stay in the cache.
const PIPE_BATCH: usize = 4096;
/// About a time slice of work, so that neither end stalls while the other waits for a core.
const BATCHES_AHEAD: usize = 32;

/// The producer's end of [`pipe`].
pub struct Pipe<Item> {
    batch: Vec<Item>,
    /// Any item of the batch may.
    may_own_memory: bool,
    filled: SyncSender<(Vec<Item>, bool)>,
    emptied: Receiver<Vec<Item>>,
}

impl<Item: Droppable> Pipe<Item> {
    /// Breaks once the consumer has stopped.
    #[inline(always)]
    pub fn push(&mut self, item: Item) -> ControlFlow<()> {
        self.may_own_memory |= item.may_own_memory();
        in_place::push(&mut self.batch, item);
        if self.batch.len() < PIPE_BATCH { ControlFlow::Continue(()) } else { self.flush() }
    }

    #[inline(never)]
    fn flush(&mut self) -> ControlFlow<()> {
        let empty = self.emptied.try_recv().unwrap_or_else(|_| Vec::with_capacity(self.batch.len()));
        let batch = std::mem::replace(&mut self.batch, empty);
        self.filled
            .send((batch, std::mem::take(&mut self.may_own_memory)))
            .map_or(ControlFlow::Break(()), ControlFlow::Continue)
    }
}

/// Runs `produce` on another thread, and gives `consume` its items here, in order and in batches.
pub fn pipe<Item: Droppable + Send, Answer: Send>(
    produce: impl FnOnce(&mut Pipe<Item>) -> Answer + Send,
    mut consume: impl FnMut(&[Item]) -> ControlFlow<()>,
) -> Answer {
    let (filled, batches) = mpsc::sync_channel(BATCHES_AHEAD);
    let (recycle, emptied) = mpsc::channel();
    let mut answer = None;
    let producer = || {
        let mut pipe = Pipe { batch: Vec::new(), may_own_memory: false, filled, emptied };
        answer = Some(produce(&mut pipe));
        let _ = pipe.flush();
    };
    workers::beside(producer, || {
        for (mut items, may_own_memory) in batches {
            if consume(&items).is_break() {
                break;
            }
            batch::empty(&mut items, may_own_memory);
            let _ = recycle.send(items);
        }
    });
    answer.expect("the producer has ended without a panic")
}

#[cfg(test)]
mod tests {
    use std::sync::atomic::{AtomicUsize, Ordering};

    use super::*;

    #[test]
    fn results_keep_the_order_of_jobs_of_any_length() {
        for count in [0, 1, 2, 1000] {
            let jobs: Vec<u64> = (0..count).collect();
            let work = |&job: &u64, (): &mut ()| {
                (0..job * 7919 % 50).for_each(|_| thread::yield_now());
                job
            };
            assert_eq!(in_order(&jobs, work, |results| results.collect::<Vec<_>>()), jobs);
        }
    }

    #[test]
    fn little_is_done_beyond_what_is_consumed() {
        let done = AtomicUsize::new(0);
        let work = |(): &(), (): &mut ()| done.fetch_add(1, Ordering::Relaxed);
        assert_eq!(in_order(&[(); 1000], work, |results| results.take(10).count()), 10);
        assert!(done.into_inner() <= 10 + MAX_THREADS * JOBS_AHEAD);
    }

    #[test]
    #[should_panic]
    fn a_panic_in_a_job_reaches_the_caller() {
        let jobs: Vec<u64> = (0..100).collect();
        in_order(&jobs, |&job, (): &mut ()| assert_ne!(job, 50), |results| results.count());
    }
}
