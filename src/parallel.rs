//! Work spread over the cores, with results in order and little of it done ahead.

use std::ops::ControlFlow;
use std::sync::LazyLock;
use std::sync::mpsc::{self, Receiver, SyncSender};
use std::thread;

use crate::in_place;

/// Asking reads several files on Linux, which is too slow for every frame.
static CORES: LazyLock<usize> = LazyLock::new(|| thread::available_parallelism().map_or(1, usize::from));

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
    let workers = CORES.min(MAX_WORKERS).min(jobs.len());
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

/// Items in one hand-over: enough to make waking a thread negligible, and few enough to stay in the cache.
const PIPE_BATCH: usize = 4096;
/// About a time slice of work, so that neither end stalls while the other waits for a core.
const BATCHES_AHEAD: usize = 32;

/// The producer's end of [`pipe`].
pub struct Pipe<Item> {
    batch: Vec<Item>,
    filled: SyncSender<Vec<Item>>,
    emptied: Receiver<Vec<Item>>,
}

impl<Item> Pipe<Item> {
    /// Breaks once the consumer has stopped.
    #[inline(always)]
    pub fn push(&mut self, item: Item) -> ControlFlow<()> {
        in_place::push(&mut self.batch, item);
        if self.batch.len() < PIPE_BATCH { ControlFlow::Continue(()) } else { self.flush() }
    }

    #[inline(never)]
    fn flush(&mut self) -> ControlFlow<()> {
        let empty = self.emptied.try_recv().unwrap_or_else(|_| Vec::with_capacity(self.batch.len()));
        let batch = std::mem::replace(&mut self.batch, empty);
        self.filled.send(batch).map_or(ControlFlow::Break(()), ControlFlow::Continue)
    }
}

/// Runs `produce` on another thread, and gives `consume` its items here, in order and in batches.
pub fn pipe<Item: Send, Answer: Send>(
    produce: impl FnOnce(&mut Pipe<Item>) -> Answer + Send,
    mut consume: impl FnMut(&[Item]) -> ControlFlow<()>,
) -> Answer {
    thread::scope(|scope| {
        let ((filled, batches), (recycle, emptied)) = (mpsc::sync_channel(BATCHES_AHEAD), mpsc::channel());
        let producer = scope.spawn(move || {
            let mut pipe = Pipe { batch: Vec::new(), filled, emptied };
            let answer = produce(&mut pipe);
            let _ = pipe.flush();
            answer
        });
        for mut batch in batches {
            if consume(&batch).is_break() {
                break;
            }
            batch.clear();
            let _ = recycle.send(batch);
        }
        producer.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
    })
}
