//! Parallel work that keeps its order and runs only a bounded distance ahead of its consumer: [`in_order`] spreads
//! jobs over the cores, and [`pipe`] runs a producer beside a consumer.

use std::collections::VecDeque;
use std::ops::ControlFlow;
use std::sync::LazyLock;
use std::sync::mpsc::{self, Receiver, SyncSender};
use std::vec::Drain;
use std::{iter, thread};

use parking_lot::Mutex;

use super::{in_place, workers};

/// Cached, because `available_parallelism` reads several files on Linux, which is too slow for every drawn frame.
static CORES: LazyLock<usize> = LazyLock::new(|| thread::available_parallelism().map_or(1, usize::from));

const MAX_THREADS: usize = 8;
/// How many jobs, for each thread, may be queued or finished ahead of the consumer.
const JOBS_AHEAD: usize = 4;

/// How many jobs run at once.
pub fn width() -> usize {
    CORES.min(MAX_THREADS)
}

/// Runs `work` on each job, and gives `consume` the results in the jobs' order.
///
/// Rather than wait for a result, the calling thread runs a job too, whose result is then in its own core's cache.
/// Each thread reuses one `Scratch` value for all its jobs. Workers stop soon after `consume` returns.
pub fn in_order<Job: Sync, Scratch: Default, Output: Send, Answer>(
    jobs: &[Job],
    work: impl Fn(&Job, &mut Scratch) -> Output + Sync,
    consume: impl FnOnce(&mut dyn Iterator<Item = Output>) -> Answer,
) -> Answer {
    let threads = width().min(jobs.len());
    let ahead = threads * JOBS_AHEAD;
    // Job `n` leaves its result in slot `n % slots.len()`. The channels carry only job numbers and signals, so they are
    // compiled once and not for each type of result.
    let slots: Vec<Mutex<Option<Output>>> = (0..=ahead).map(|_| Mutex::new(None)).collect();
    let (queue_sender, queue) = mpsc::channel();
    let queue = Mutex::new(queue);
    // Returns `None` if the consumer no longer wants the result.
    let run = |(number, done): (usize, SyncSender<()>), scratch: &mut Scratch| {
        *slots[number % slots.len()].lock() = Some(work(&jobs[number], scratch));
        done.send(()).ok()
    };
    let worker_loop = || {
        let mut scratch = Scratch::default();
        // The lock is released before the job runs.
        let next_task = || queue.lock().recv().ok();
        while let Some(task) = next_task() {
            let is_wanted = run(task, &mut scratch).is_some();
            if !is_wanted {
                break;
            }
        }
    };
    workers::beside_many(threads.saturating_sub(1), &worker_loop, || {
        // Each step of this iterator queues one job, and yields the channel that signals its end.
        let mut queue_jobs = (0..jobs.len()).map(move |number| {
            let (sender, done) = mpsc::sync_channel(1);
            let _ = queue_sender.send((number, sender));
            (number, done)
        });
        let mut awaited: VecDeque<(usize, Receiver<()>)> = queue_jobs.by_ref().take(ahead).collect();
        let mut scratch = Scratch::default();
        consume(&mut iter::from_fn(|| {
            let (number, done) = awaited.pop_front()?;
            if let Some(later) = queue_jobs.next() {
                awaited.push_back(later);
            }
            while done.try_recv().is_err() {
                // A worker holds the lock only while it waits for a job, so a busy lock counts as an empty queue.
                let Some(task) = queue.try_lock().and_then(|queue| queue.try_recv().ok()) else {
                    done.recv().ok()?;
                    break;
                };
                run(task, &mut scratch);
            }
            slots[number % slots.len()].lock().take()
        }))
    })
}

/// Items in one batch: enough to make the cost of waking a thread negligible, and few enough to stay in the cache.
const PIPE_BATCH: usize = 4096;
/// Batches that may wait in a pipe: about a time slice of work, so that neither end stalls while the other has no core.
const BATCHES_AHEAD: usize = 32;

/// The producer's end of [`pipe`].
pub struct Pipe<Item> {
    batch: Vec<Item>,
    /// Carries each full batch to the consumer.
    filled: SyncSender<Vec<Item>>,
    /// Brings emptied batches back for reuse.
    emptied: Receiver<Vec<Item>>,
}

impl<Item> Pipe<Item> {
    /// Adds an item. Returns `Break` once the consumer has stopped.
    #[inline(always)]
    pub fn push(&mut self, item: Item) -> ControlFlow<()> {
        in_place::push(&mut self.batch, item);
        if self.batch.len() < PIPE_BATCH { ControlFlow::Continue(()) } else { self.flush() }
    }

    #[inline(never)]
    fn flush(&mut self) -> ControlFlow<()> {
        let empty = self.emptied.try_recv().unwrap_or_else(|_| Vec::with_capacity(self.batch.len()));
        let batch = std::mem::replace(&mut self.batch, empty);

        match self.filled.send(batch) {
            Ok(()) => ControlFlow::Continue(()),
            Err(_) => ControlFlow::Break(()),
        }
    }
}

/// Runs `produce` on another thread, and gives its items to `consume` on this thread, in order and in batches.
/// Returns what `produce` returns.
pub fn pipe<Item: Send, Answer: Send>(
    produce: impl FnOnce(&mut Pipe<Item>) -> Answer + Send,
    mut consume: impl FnMut(Drain<Item>) -> ControlFlow<()>,
) -> Answer {
    let (filled, batches) = mpsc::sync_channel(BATCHES_AHEAD);
    let (recycle, emptied) = mpsc::channel();
    let mut answer = None;
    let producer = || {
        let mut pipe = Pipe { batch: Vec::new(), filled, emptied };
        answer = Some(produce(&mut pipe));
        let _ = pipe.flush();
    };
    workers::beside(producer, || {
        for mut items in batches {
            if consume(items.drain(..)).is_break() {
                break;
            }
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
                for _ in 0..job * 7919 % 50 {
                    thread::yield_now();
                }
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
