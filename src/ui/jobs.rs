//! Work that is kept off the drawing thread.

use std::sync::mpsc::{self, Receiver, RecvTimeoutError, Sender};
use std::time::Duration;

use crate::base::monitor::Monitor;
use crate::base::workers;

/// What wakes the event loop.
pub enum Message {
    Input(crossterm::event::Event),
    JobDone,
    Suspend,
    Terminate,
}

/// Most jobs end within this, so their answer is in the same frame and nothing flickers.
pub const MOMENT: Duration = Duration::from_millis(3);

/// Dropping it asks the work to stop.
pub struct Job<T> {
    pub monitor: Monitor,
    result: Receiver<T>,
}

impl<T: Send + 'static> Job<T> {
    pub fn spawn(wake: &Sender<Message>, work: impl FnOnce(&Monitor) -> T + Send + 'static) -> Job<T> {
        let (monitor, wake, (sender, result)) = (Monitor::default(), wake.clone(), mpsc::channel());
        let own = monitor.clone();
        workers::detach(move || {
            if sender.send(work(&own)).is_ok() {
                let _ = wake.send(Message::JobDone);
            }
        });
        Job { monitor, result }
    }

    /// Takes the result out of a slot, and empties it, if the job ends within `patience`.
    pub fn finish(slot: &mut Option<Job<T>>, patience: Duration) -> Option<T> {
        let result = slot.as_ref()?.result.recv_timeout(patience);
        if !matches!(result, Err(RecvTimeoutError::Timeout)) {
            *slot = None;
        }
        result.ok()
    }

    /// Stops it, and waits until it has cleaned up.
    pub fn cancel_and_wait(self) {
        self.monitor.stop();
        let _ = self.result.recv();
    }
}

impl<T> Drop for Job<T> {
    fn drop(&mut self) {
        self.monitor.stop();
    }
}

/// An answer that is worked out again whenever its question changes.
pub struct Query<Question, Answer> {
    asked: Option<(Question, u64)>,
    answer: Option<Answer>,
    job: Option<Job<Answer>>,
}

impl<Question, Answer> Default for Query<Question, Answer> {
    fn default() -> Self {
        Query { asked: None, answer: None, job: None }
    }
}

impl<Question: Clone + PartialEq + Send + 'static, Answer: Send + 'static> Query<Question, Answer> {
    /// `version` is of the timeline. While only that has changed, the old answer stays on screen.
    pub fn ask(
        &mut self,
        question: Question,
        version: u64,
        wake: &Sender<Message>,
        work: impl FnOnce(Question, &Monitor) -> Answer + Send + 'static,
    ) {
        let is_same = self.asked.as_ref().is_some_and(|(asked, _)| *asked == question);
        if is_same && (self.job.is_some() || self.asked.as_ref().is_some_and(|&(_, seen)| seen == version)) {
            return;
        }
        self.answer = self.answer.take().filter(|_| is_same);
        self.asked = Some((question.clone(), version));
        self.job = Some(Job::spawn(wake, move |monitor| work(question, monitor)));
        self.collect(MOMENT);
    }

    pub fn answer(&self) -> Option<&Answer> {
        self.answer.as_ref()
    }

    /// The answer, only if it is to this question.
    pub fn answer_to(&self, question: &Question) -> Option<&Answer> {
        self.answer.as_ref().filter(|_| self.asked.as_ref().is_some_and(|(asked, _)| asked == question))
    }
}

/// What the viewer does to all its queries alike.
pub trait Pending {
    fn collect(&mut self, patience: Duration);
    fn is_working(&self) -> bool;
    fn cancel(&mut self);
}

impl<Question, Answer: Send + 'static> Pending for Query<Question, Answer> {
    fn collect(&mut self, patience: Duration) {
        if let Some(answer) = Job::finish(&mut self.job, patience) {
            self.answer = Some(answer);
        }
    }

    fn is_working(&self) -> bool {
        self.job.is_some()
    }

    /// The question is not asked again until it changes.
    fn cancel(&mut self) {
        self.job = None;
    }
}
