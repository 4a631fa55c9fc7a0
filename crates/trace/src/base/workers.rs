//! Worker threads that are kept between jobs, since starting a thread takes too long for a frame of the viewer.
//!
//! Each job has a thread to itself, so a job that blocks never holds up another.

use std::sync::Arc;

use parking_lot::Mutex;
use rayon_core::{ThreadPool, ThreadPoolBuilder};

/// A pool of one thread.
type Worker = Arc<ThreadPool>;

static IDLE: Mutex<Vec<Worker>> = Mutex::new(Vec::new());

/// An idle worker, or else a new one.
fn take_worker() -> Worker {
    let idle = IDLE.lock().pop();
    idle.unwrap_or_else(|| {
        // The panic hook has already reported a detached job's panic. Without a handler rayon would abort.
        let pool = ThreadPoolBuilder::new()
            .num_threads(1)
            .panic_handler(drop)
            .build()
            .expect("no thread can be started");
        // Waits until the thread has started. Linux often queues a new thread behind its parent for a tick or two,
        // whereas it wakes a sleeping thread on an idle core.
        pool.install(|| ());
        Arc::new(pool)
    })
}

/// Runs `work` on another thread, without waiting for it.
pub fn detach(work: impl FnOnce() + Send + 'static) {
    detach_boxed(Box::new(work));
}

/// Not generic, so that rayon's code is compiled once.
fn detach_boxed(work: Box<dyn FnOnce() + Send>) {
    let worker = take_worker();
    Arc::clone(&worker).spawn(move || {
        work();
        IDLE.lock().push(worker);
    });
}

/// Runs `there` on another thread and `here` on this one, and waits for both.
pub fn beside<Answer>(there: impl FnOnce() + Send, here: impl FnOnce() -> Answer) -> Answer {
    let mut answer = None;
    beside_boxed(Box::new(there), Box::new(|| answer = Some(here())));
    answer.expect("`here` has ended without a panic")
}

/// Not generic, so that rayon's code is compiled once.
fn beside_boxed(there: Box<dyn FnOnce() + Send + '_>, here: Box<dyn FnOnce() + '_>) {
    let worker = take_worker();
    worker.in_place_scope(|scope| {
        scope.spawn(|_| there());
        here();
    });
    IDLE.lock().push(worker);
}

/// Like [`beside`], with `there` running on each of `count` threads.
pub fn beside_many<Answer>(count: usize, there: &(dyn Fn() + Sync), here: impl FnOnce() -> Answer) -> Answer {
    if count == 0 { here() } else { beside(there, || beside_many(count - 1, there, here)) }
}

#[cfg(test)]
mod tests {
    use std::collections::HashSet;

    use super::*;

    #[test]
    fn threads_are_used_again() {
        let mut threads = HashSet::new();
        for _ in 0..1000 {
            beside(|| _ = threads.insert(std::thread::current().id()), || ());
        }
        // Other tests take and return workers too.
        assert!(threads.len() < 100 && !threads.contains(&std::thread::current().id()));
    }
}
