//! Background work. Anything that could be slow is a [`Job`] on a worker thread, so that drawing never waits for it.
//!
//! Workers are kept between jobs. A [`BackgroundQuery`] runs a job again whenever its question or the timeline changes.
//!
//! Its *question* is the inputs that its answer depends on. A `Monitor` is shared with a job, to report its progress
//! and to stop it.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, Sender};
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use runlane_model::load::SharedTimeline;
use runlane_model::timeline::Timeline;
use runlane_trace::base::monitor::Monitor;
use runlane_trace::base::workers;

/// What wakes the event loop.
pub enum LoopEvent {
    Input(crossterm::event::Event),
    JobDone,
    /// The process got a signal to stop, as from Ctrl-z.
    Suspend,
    Terminate,
}

/// Most jobs end within this, so their answer is in the same frame and nothing flickers.
pub const BRIEF_WAIT: Duration = Duration::from_millis(3);
/// While a trace grows, a query is not run again for this many times as long as it last took. It holds the timeline's
/// lock while it runs, which keeps the loader waiting.
const REST_FACTOR: u32 = 20;

/// Starts jobs, and counts them.
#[derive(Clone)]
pub struct Jobs {
    pub wake: Sender<LoopEvent>,
    started: Arc<AtomicU64>,
    ended: Arc<AtomicU64>,
}

/// Counts a job as ended, also when it panics.
struct EndGuard(Jobs);

impl Drop for EndGuard {
    fn drop(&mut self) {
        self.0.ended.fetch_add(1, Ordering::SeqCst);
        let _ = self.0.wake.send(LoopEvent::JobDone);
    }
}

impl Jobs {
    pub fn new(wake: Sender<LoopEvent>) -> Jobs {
        Jobs { wake, started: Arc::default(), ended: Arc::default() }
    }

    pub fn started(&self) -> u64 {
        self.started.load(Ordering::SeqCst)
    }

    pub fn ended(&self) -> u64 {
        self.ended.load(Ordering::SeqCst)
    }

    pub fn spawn<T: Send + 'static>(&self, work: impl FnOnce(&Monitor) -> T + Send + 'static) -> Job<T> {
        let monitor = Monitor::default();
        let (sender, done) = mpsc::channel();
        let result = Arc::new(Mutex::new(None));
        let worker_result = Arc::clone(&result);
        let worker_monitor = monitor.clone();
        let end_guard = EndGuard(self.clone());
        self.started.fetch_add(1, Ordering::SeqCst);
        workers::detach(move || {
            *worker_result.lock() = Some(work(&worker_monitor));
            let _ = sender.send(());
            drop(end_guard);
        });
        Job { monitor, done, result }
    }
}

/// Work on another thread, with a result to come. Dropping the job asks the work to stop.
pub struct Job<T> {
    pub monitor: Monitor,
    /// Signals the end of the work. A channel of `T` would be compiled again for each type of result.
    done: Receiver<()>,
    result: Arc<Mutex<Option<T>>>,
}

impl<T> Job<T> {
    /// If the job in `slot` ends within `timeout`, empties the slot and returns the result. A panic gives no result.
    pub fn finish(slot: &mut Option<Job<T>>, timeout: Duration) -> Option<T> {
        if slot.as_ref()?.done.recv_timeout(timeout) == Err(RecvTimeoutError::Timeout) {
            return None;
        }
        slot.take()?.result.lock().take()
    }

    /// Stops the job, and waits until it has cleaned up.
    pub fn cancel_and_wait(self) {
        self.monitor.stop();
        let _ = self.done.recv();
    }
}

impl<T> Drop for Job<T> {
    fn drop(&mut self) {
        self.monitor.stop();
    }
}

/// Shared access to a document's timeline, and a way to start jobs that read it.
pub struct TimelineReader {
    pub timeline: Arc<SharedTimeline>,
    /// Rises whenever the viewer takes note that the timeline has grown.
    pub version: u64,
    pub is_growing: bool,
    pub jobs: Jobs,
}

impl TimelineReader {
    /// Starts a job that holds the timeline's read lock while it runs.
    pub fn spawn<T: Send + 'static>(
        &self,
        work: impl FnOnce(&Timeline, &Monitor) -> T + Send + 'static,
    ) -> Job<T> {
        let timeline = Arc::clone(&self.timeline);
        self.jobs.spawn(move |monitor| work(&timeline.read(), monitor))
    }
}

/// An answer that is worked out again whenever its question changes, or the timeline grows.
pub struct BackgroundQuery<Question, Answer> {
    /// The last question, with the version of the timeline that it was asked of.
    asked: Option<(Question, u64)>,
    answer: Option<Answer>,
    /// The job gives the answer and how long that took.
    job: Option<Job<(Answer, Duration)>>,
    /// While the trace grows, the same question is not asked again before this time.
    rests_until: Instant,
}

impl<Question, Answer> Default for BackgroundQuery<Question, Answer> {
    fn default() -> Self {
        BackgroundQuery { asked: None, answer: None, job: None, rests_until: Instant::now() }
    }
}

impl<Question: Clone + PartialEq + Send + 'static, Answer: Send + 'static> BackgroundQuery<Question, Answer> {
    /// Takes in an answer that has come, and starts `work` if a new answer is needed. Call this for every frame.
    ///
    /// A new question drops the old answer. If only the timeline has changed, the old answer stays meanwhile.
    pub fn ask(
        &mut self,
        question: Question,
        reader: &TimelineReader,
        work: impl FnOnce(&Timeline, Question, &Monitor) -> Answer + Send + 'static,
    ) {
        self.collect(Duration::ZERO);
        // The version of the timeline when this same question was last asked.
        let asked_version =
            self.asked.as_ref().filter(|(asked, _)| *asked == question).map(|&(_, version)| version);
        let is_resting = reader.is_growing && Instant::now() < self.rests_until;
        match asked_version {
            Some(version) if version == reader.version || self.job.is_some() || is_resting => return,
            Some(_) => {}
            None => self.answer = None,
        }
        self.asked = Some((question.clone(), reader.version));
        self.job = Some(reader.spawn(move |timeline, monitor| {
            let started = Instant::now();
            (work(timeline, question, monitor), started.elapsed())
        }));
        if asked_version.is_none() {
            self.collect(BRIEF_WAIT);
        }
    }

    fn collect(&mut self, timeout: Duration) {
        if let Some((answer, took)) = Job::finish(&mut self.job, timeout) {
            self.answer = Some(answer);
            self.rests_until = Instant::now() + took * REST_FACTOR;
        }
    }

    pub fn answer(&self) -> Option<&Answer> {
        self.answer.as_ref()
    }

    /// The answer, only if it is to this question.
    pub fn answer_to(&self, question: &Question) -> Option<&Answer> {
        let (asked, _) = self.asked.as_ref()?;
        if asked == question { self.answer.as_ref() } else { None }
    }

    pub fn is_working(&self) -> bool {
        self.job.is_some()
    }

    pub fn monitor(&self) -> Option<&Monitor> {
        self.job.as_ref().map(|job| &job.monitor)
    }

    /// Returns whether any work was under way. The question is not asked again until it or the timeline changes.
    pub fn cancel(&mut self) -> bool {
        self.job.take().is_some()
    }
}
