//! Taking in what the background threads have done, and asking them for what the screen needs.

use std::sync::Arc;
use std::time::{Duration, Instant};

use crate::analysis::contention::contention;
use crate::analysis::delays::{self, Delay, Search};
use crate::analysis::ranking;
use crate::event::{Span, Tid};
use crate::report::rows::DelayRow;
use crate::report::{coverage, info};
use crate::timeline::{Stretch, Timeline, Totals};
use crate::ui::jobs::{Job, MOMENT};
use crate::ui::lanes::Lane;
use crate::ui::markbook::MarkBook;
use crate::ui::viewer::{MAX_SHARED_RECORDED_MARKS, Panel, Rollup, Selection, Viewer};

const LISTED_DELAYS: usize = 100;
const REFRESH: Duration = Duration::from_millis(150);

impl Viewer {
    /// Brings the state up to date for a frame. It never waits for more than a moment.
    pub fn update(&mut self) {
        self.collect_opening(Duration::ZERO);
        let loaded = Job::finish(&mut self.loading, Duration::ZERO);
        let errands = [Job::finish(&mut self.errand, MOMENT), Job::finish(&mut self.export, Duration::ZERO)];
        self.answers.all().into_iter().for_each(|query| query.collect(Duration::ZERO));
        self.collect_save();

        let shared = Arc::clone(&self.timeline);
        let timeline = shared.read();
        if loaded.is_some() || self.loading.is_some() && Instant::now() >= self.next_refresh {
            self.refresh(&timeline);
        }
        match loaded {
            Some(Ok(index)) => {
                self.index = index;
                self.failure = self
                    .begin(&timeline)
                    .err()
                    .map(|reason| format!("{}: {reason}", self.options.path.display()));
            }
            Some(Err(error)) => self.failure = Some(error.to_string()),
            None => {}
        }
        errands.into_iter().flatten().for_each(|errand| self.finish_errand(&timeline, errand));
        self.fit_to_screen(&timeline);
        self.ask_questions(self.ready_stretch_at_cursor(&timeline));
    }

    pub(in crate::ui) fn collect_opening(&mut self, patience: Duration) {
        match Job::finish(&mut self.opening, patience) {
            Some(Ok(trace)) => {
                self.book = MarkBook::new(&trace, self.options.read_only);
                let trace = Arc::clone(self.trace.insert(Arc::new(trace)));
                let (timeline, monitor) = (Arc::clone(&self.timeline), self.monitor.clone());
                self.loading = Some(Job::spawn(&self.wake, move |_| {
                    crate::load::load_into(&trace, &timeline, &monitor)?;
                    let timeline = timeline.read();
                    let processes: Vec<_> = timeline.threads.iter().map(|thread| thread.process).collect();
                    Ok(crate::timeline::GroupIndex::build(&timeline, &processes))
                }));
            }
            Some(Err(error)) => self.failure = Some(error.to_string()),
            None => {}
        }
    }

    fn refresh(&mut self, timeline: &Timeline) {
        let started = Instant::now();
        self.version += 1;
        self.fit_to_screen(timeline);
        self.view.adapt(self.extent(timeline), self.view.columns);
        self.lanes.regroup(timeline);
        self.cursor =
            if self.is_untouched { timeline.span.middle() } else { self.view.whole.clamp(self.cursor) };
        if self.is_untouched {
            self.lanes.select_first_thread();
        }
        // With very many threads, sorting them must not take the time that keys need.
        self.next_refresh = Instant::now() + REFRESH.max(started.elapsed() * 20);
    }

    /// The lanes, and any marks before or after them. The recording itself can begin hours before either.
    fn extent(&self, timeline: &Timeline) -> Span {
        if !timeline.is_complete {
            return timeline.span;
        }
        let marks = self.book.marks.iter().chain(&timeline.recorded_marks);
        marks.fold(timeline.span, |extent, mark| extent.joined(mark.span().clipped_to(timeline.reach)))
    }

    /// Applies the command line, which needs the whole trace.
    fn begin(&mut self, timeline: &Timeline) -> Result<(), String> {
        if timeline.recorded_marks.len() > MAX_SHARED_RECORDED_MARKS {
            timeline
                .recorded_marks
                .iter()
                .enumerate()
                .for_each(|(at, mark)| self.markers.entry(mark.thread).or_default().push(at));
        }
        if self.options.range.is_given() {
            let span = self.options.range.resolve(timeline.clock, self.view.whole, &self.book.marks)?;
            self.view.show(if span.nanos() > 0 { span } else { self.view.whole });
            self.cursor = span.middle();
            if self.options.range.mark.is_some() && span.nanos() > 0 {
                self.selection = Selection::Fixed(span);
                self.view.frame(span, 80);
            }
        }
        if let Some(at) = self.options.at {
            self.move_cursor(at.resolve(timeline.clock)?);
        }
        if let Some(tid) = self.options.tid {
            self.lanes.show_thread(
                timeline,
                timeline.lifetime_at(Tid(tid), self.cursor).ok_or(format!("no thread has the tid {tid}"))?,
            );
        }
        self.is_partial = !coverage::warnings(timeline).is_empty();
        if let Some(advice) = self.trace.as_ref().and_then(|trace| info::missing_switches(trace, timeline)) {
            self.say(advice);
        }
        Ok(())
    }

    pub(in crate::ui) fn ready_stretch_at_cursor(&self, timeline: &Timeline) -> Option<Delay> {
        let thread = self.lanes.thread()?;
        let segment = timeline.lane(thread).segment_at(self.cursor)?;
        Some(Delay::around(timeline, thread, segment)).filter(Delay::is_settled)
    }

    fn ask_questions(&mut self, ready: Option<Delay>) {
        let (scope, filter, version, wake) = (self.scope(), self.lanes.filter(), self.version, &self.wake);
        let is_loaded = !self.is_loading();
        let [a, b, c] = [(); 3].map(|()| Arc::clone(&self.timeline));
        // A long search would hold up the loader, so those wait until it is done.
        if is_loaded {
            self.answers.worst.ask((), version, wake, move |(), monitor| {
                let timeline = a.read();
                use crate::analysis::troubles::{TroubleKind, troubles};
                troubles(&timeline, &Default::default(), monitor).into_iter().find_map(
                    |trouble| match trouble.kind {
                        TroubleKind::Delay(delay, contention) => Some((delay, contention?)),
                        TroubleKind::Burn(_) => None,
                    },
                )
            });
        }
        match (self.panel.shown, self.lanes.lane()) {
            (Panel::Threads, _) => self.answers.totals.ask(
                (scope, filter, self.panel.measure, self.panel.rollup),
                version,
                wake,
                move |(span, filter, order, rollup), monitor| {
                    let timeline = b.read();
                    let threads = ranking::by_thread(&timeline, span, &filter, order, monitor);
                    if rollup == Rollup::Processes {
                        ranking::by_process(&timeline, &threads, order)
                    } else {
                        threads
                    }
                },
            ),
            (Panel::Delays, _) => {
                let stretch = if self.panel.lists_waits { Stretch::Waiting } else { Stretch::Ready };
                self.answers.delays.ask(
                    (scope, filter, stretch),
                    version,
                    wake,
                    move |(span, filter, stretch), monitor| {
                        let found = delays::longest(
                            &b.read(),
                            &Search { stretch, span, filter: &filter, count: LISTED_DELAYS },
                            monitor,
                        );
                        found
                            .into_iter()
                            .take_while(|_| !monitor.is_stopped())
                            .map(|delay| DelayRow::new(&b.read(), &delay))
                            .collect()
                    },
                );
            }
            (Panel::Exits, _) => {
                self.answers.exits.ask((scope, filter), version, wake, move |(span, filter), _| {
                    let timeline = b.read();
                    timeline
                        .exits_in(span)
                        .iter()
                        .copied()
                        .filter(|&(_, thread)| filter.matches(&timeline, thread))
                        .collect()
                })
            }
            (Panel::Details, Some(Lane::Thread(thread))) => {
                if let Some(delay) = ready {
                    self.answers
                        .contention
                        .ask(delay, version, wake, move |delay, _| contention(&b.read(), &delay));
                }
                if is_loaded {
                    self.answers.latencies.ask(
                        (scope, thread),
                        version,
                        wake,
                        move |(span, thread), monitor| delays::latencies(&c.read(), thread, span, monitor),
                    );
                }
            }
            (Panel::Details, Some(Lane::Group(key) | Lane::More(key))) if is_loaded => {
                let threads = self.lanes.group(key).map(|group| group.threads.clone()).unwrap_or_default();
                self.answers.group.ask(
                    (scope, key, self.lanes.generation),
                    version,
                    wake,
                    move |(span, ..), monitor| {
                        let (timeline, mut sum) = (b.read(), Totals::default());
                        threads
                            .iter()
                            .take_while(|_| !monitor.is_stopped())
                            .for_each(|&thread| sum.add(&timeline.lane(thread).totals(span)));
                        sum
                    },
                );
            }
            _ => {}
        }
    }
}
