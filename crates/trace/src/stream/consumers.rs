//! The public API of the stream: registering consumers, and scheduling them into passes.
//!
//! A *consumer* is a closure or an object that takes events of one type. A *pass* is one read of a trace's events, in
//! time order.

use std::ops::ControlFlow;

use super::pass::run_pass_inlined;
use super::stream_event::StreamEvent;
use super::trace::Trace;
use crate::base::error::{Error, ErrorKind};
use crate::base::monitor::Monitor;
use crate::event::{
    CompactContextSwitch, ContextSwitch, Event, Kinds, Mark, Problem, Problems, Process, ThreadExit,
    ThreadInfo, ThreadStart, WakeUp,
};

/// The pass over the file in which a consumer runs.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum ConsumerSchedule {
    /// The first pass.
    #[default]
    Default,
    /// After every first-pass consumer has seen the whole trace.
    SecondPass,
}

/// An object that takes events of one kind.
pub trait Consumer<E> {
    /// Called for each event, in time order.
    fn consume(&mut self, event: &E);

    /// The pass in which the consumer runs.
    fn schedule(&self) -> ConsumerSchedule {
        ConsumerSchedule::Default
    }
}

/// Stops a stream, from a consumer or from another thread.
#[derive(Clone, Debug)]
pub struct StopHandle(Monitor);

impl StopHandle {
    /// Stops the stream. No event is delivered after the current event.
    pub fn stop(&self) {
        self.0.stop();
    }
}

/// How far a stream has come.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Progress {
    /// The current pass, from 1.
    pub pass: u32,
    /// How many passes the consumers need.
    pub passes: u32,
    /// How much of the current pass is done, from 0 to 1.
    pub fraction: f64,
}

/// How processing ended.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Outcome {
    /// How many passes were begun.
    pub passes: u32,
    /// Whether a [`StopHandle`] ended the processing early.
    pub stopped: bool,
    /// What the trace lacks, or could not be read.
    pub problems: Vec<Problem>,
}

struct RegisteredConsumer<'a> {
    kinds: Kinds,
    schedule: ConsumerSchedule,
    consume: Box<dyn FnMut(&Event) + 'a>,
}

/// Consumers for a trace, waiting to be run by [`Stream::process`].
///
/// [`Stream::on`] takes a closure for any [`StreamEvent`], [`Stream::on_in`] a closure with a [`ConsumerSchedule`], and
/// [`Stream::on_consumer`] a [`Consumer`]. The `use_` methods do the same three things for one named event each.
///
/// Consumers run on the calling thread and may borrow from the caller. Two consumers that share a value, such as one in
/// each pass, do so through a `RefCell`.
#[must_use = "nothing is read until `process` is called"]
pub struct Stream<'a> {
    trace: &'a Trace,
    consumers: Vec<RegisteredConsumer<'a>>,
    monitor: Monitor,
    on_progress: Box<dyn FnMut(Progress) + 'a>,
}

impl Trace {
    /// A stream with no consumers yet.
    pub fn stream(&self) -> Stream<'_> {
        Stream {
            trace: self,
            consumers: Vec::new(),
            monitor: Monitor::default(),
            on_progress: Box::new(|_| {}),
        }
    }
}

/// Defines `on`, `on_in` and `on_consumer` for one kind of event, under names of its own.
macro_rules! named_methods {
    ($($(#[$doc:meta])* $plain:ident, $scheduled:ident, $object:ident: $event:ty;)*) => {$(
        $(#[$doc])*
        pub fn $plain(&mut self, consume: impl FnMut(&$event) + 'a) -> &mut Self {
            self.on(consume)
        }

        #[doc = concat!("Like [`Self::", stringify!($plain), "`], in the given pass.")]
        pub fn $scheduled(&mut self, schedule: ConsumerSchedule, consume: impl FnMut(&$event) + 'a) -> &mut Self {
            self.on_in(schedule, consume)
        }

        #[doc = concat!("Like [`Self::", stringify!($plain), "`], with an object that states its own schedule.")]
        pub fn $object(&mut self, consumer: &'a mut impl Consumer<$event>) -> &mut Self {
            self.on_consumer(consumer)
        }
    )*};
}

impl<'a> Stream<'a> {
    /// Calls `consume` for each event of type `E`, in the first pass.
    ///
    /// ```
    /// # fn main() -> Result<(), runlane_trace::Error> {
    /// let trace = runlane_trace::Trace::open("../../assets/demo.pftrace")?;
    /// let mut stream = trace.stream();
    /// stream.on::<runlane_trace::ThreadExit>(|exit| println!("{} exits", exit.tid));
    /// stream.process()?;
    /// # Ok(())
    /// # }
    /// ```
    pub fn on<E: StreamEvent>(&mut self, consume: impl FnMut(&E) + 'a) -> &mut Self {
        self.on_in(ConsumerSchedule::Default, consume)
    }

    /// Like [`Self::on`], in the given pass.
    pub fn on_in<E: StreamEvent>(
        &mut self,
        schedule: ConsumerSchedule,
        mut consume: impl FnMut(&E) + 'a,
    ) -> &mut Self {
        let consume = Box::new(move |event: &Event| {
            if let Some(event) = E::select(event) {
                consume(event);
            }
        });
        self.consumers.push(RegisteredConsumer { kinds: E::KINDS, schedule, consume });
        self
    }

    /// Like [`Self::on`], with an object that states its own schedule.
    pub fn on_consumer<E: StreamEvent>(&mut self, consumer: &'a mut impl Consumer<E>) -> &mut Self {
        self.on_in(consumer.schedule(), |event| consumer.consume(event))
    }

    named_methods! {
        /// Context switches with both the outgoing and the incoming thread, whichever way they were recorded.
        use_context_switches, use_context_switches_in, use_context_switch_consumer: ContextSwitch;
        /// The entries of an ETL's compact context switch batches, as recorded. Other formats have none.
        use_compact_context_switch_events, use_compact_context_switch_events_in, use_compact_context_switch_consumer:
            CompactContextSwitch;
        /// Wake-ups: ReadyThread; `sched_waking`, or `sched_wakeup` in a trace without it; `sched_wakeup_new`.
        use_wake_up_events, use_wake_up_events_in, use_wake_up_consumer: WakeUp;
        /// Threads that start during the trace.
        use_thread_start_events, use_thread_start_events_in, use_thread_start_consumer: ThreadStart;
        /// Threads that exit during the trace.
        use_thread_exit_events, use_thread_exit_events_in, use_thread_exit_consumer: ThreadExit;
        /// Threads' names and processes, which Windows may write only at the end of a trace.
        use_thread_info_events, use_thread_info_events_in, use_thread_info_consumer: ThreadInfo;
        /// Processes that start, exit or are named.
        use_process_events, use_process_events_in, use_process_consumer: Process;
        /// Marks, both runlane's and the recording's own. A `trace_marker` range arrives when it ends.
        use_marks, use_marks_in, use_mark_consumer: Mark;
    }

    /// Calls `report` now and then, and at the end of each pass.
    pub fn on_progress(&mut self, report: impl FnMut(Progress) + 'a) -> &mut Self {
        self.on_progress = Box::new(report);
        self
    }

    /// A handle for stopping this stream.
    pub fn stop_handle(&self) -> StopHandle {
        StopHandle(self.monitor.clone())
    }

    /// Makes as few passes as the consumers need, decoding only what they asked for.
    pub fn process(mut self) -> Result<Outcome, Error> {
        let (first, second): (Vec<_>, Vec<_>) =
            self.consumers.into_iter().partition(|consumer| consumer.schedule == ConsumerSchedule::Default);
        let schedule: Vec<Vec<RegisteredConsumer>> =
            [first, second].into_iter().filter(|consumers| !consumers.is_empty()).collect();
        let passes = schedule.len() as u32;
        let monitor = &self.monitor;
        let mut problems = Problems::default();
        let mut begun = 0;
        for mut consumers in schedule {
            if monitor.is_stopped() {
                break;
            }
            begun += 1;
            // `NOTICES` include losses of events, which the outcome counts whatever the consumers want.
            let wanted = consumers.iter().fold(Kinds::NOTICES, |wanted, consumer| wanted | consumer.kinds);
            let deliver = |event: Event| {
                for consumer in &mut consumers {
                    (consumer.consume)(&event);
                }
                if monitor.is_stopped() { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
            };
            let mut report = |fraction: f64| (self.on_progress)(Progress { pass: begun, passes, fraction });
            match run_pass_inlined(self.trace, wanted, monitor, deliver, || report(monitor.fraction())) {
                Ok(found) => problems.unite(&found),
                Err(ErrorKind::Stopped) => {}
                Err(kind) => return Err(kind.at(self.trace.path())),
            }
            if !monitor.is_stopped() {
                report(1.0);
            }
        }
        Ok(Outcome { passes: begun, stopped: monitor.is_stopped(), problems: problems.list().to_vec() })
    }
}
