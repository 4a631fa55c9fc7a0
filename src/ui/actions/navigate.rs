//! Moving the cursor and the view: by cells, to the next thing, and by jumps that can be retraced.

use crate::analysis::delays::Delay;
use crate::event::{Occupant, Segment, Span, ThreadIndex, Time};
use crate::report::{explain, info};
use crate::timeline::{Stretch, Timeline};
use crate::ui::cells::LONG_READY_DIVISOR;
use crate::ui::jobs::Pending;
use crate::ui::keys::Direction;
use crate::ui::lanes::Lane;
use crate::ui::panels::Target;
use crate::ui::viewer::{Panel, Place, Selection, Viewer};

const MAX_HISTORY: usize = 1000;

impl Viewer {
    pub(super) fn move_cursor(&mut self, time: Time) {
        self.cursor = self.view.whole.clamp(time);
        self.view.reveal(self.cursor);
    }

    /// The cursor keeps its column.
    pub(super) fn pan(&mut self, columns: i64) {
        let moved = self.view.pan(columns);
        self.cursor = self.view.span().clamp(self.cursor.shifted(moved));
    }

    pub(super) fn remember_place(&mut self) {
        if self.history.len() == MAX_HISTORY {
            self.history.remove(0);
        }
        self.history.push(Place {
            view: self.view,
            cursor: self.cursor,
            lane: self.lanes.lane(),
            links: self.links.clone(),
        });
    }

    pub(super) fn go_back(&mut self, timeline: &Timeline) {
        let Some(Place { mut view, cursor, lane, links }) = self.history.pop() else {
            return self.say("There is no jump to go back from.");
        };
        view.adapt(self.view.whole, self.view.columns);
        (self.view, self.cursor, self.links) = (view, cursor, links);
        match lane {
            Some(Lane::Thread(thread)) => self.lanes.show_thread(timeline, thread),
            Some(lane) => drop(self.lanes.select(lane)),
            None => {}
        }
    }

    pub(super) fn jump(&mut self, timeline: &Timeline, thread: ThreadIndex, time: Time) {
        self.remember_place();
        if timeline.has_lane(thread) {
            self.lanes.show_thread(timeline, thread);
        }
        self.move_cursor(time);
    }

    fn jump_to_delay(&mut self, timeline: &Timeline, Delay { thread, segment }: Delay) {
        self.jump(timeline, thread, segment.span.from);
        self.view.frame(segment.span, 50);
        self.links.clear();
    }

    /// The stretch or tenure under the cursor.
    fn span_at_cursor(&self, timeline: &Timeline) -> Option<Span> {
        match self.lanes.lane()? {
            Lane::Thread(thread) => Some(
                timeline
                    .lane(thread)
                    .segment_at(self.cursor)
                    .map_or(timeline.lane(thread).life(), |segment| segment.span),
            ),
            Lane::Cpu(cpu) => timeline.cpu(cpu).tenure_at(self.cursor).map(|tenure| tenure.span),
            _ => None,
        }
    }

    pub(super) fn fit(&mut self, timeline: &Timeline) {
        let Some(span) =
            self.selected().filter(|span| span.nanos() > 0).or_else(|| self.span_at_cursor(timeline))
        else {
            return self.say("Select a range with v, or move to a thread or a CPU.");
        };
        self.remember_place();
        self.view.frame(span, 90);
        self.cursor = span.clamp(self.cursor);
    }

    /// A long ready stretch in the cursor's cell, or else whatever is under the cursor.
    pub(super) fn zoom_to_what_matters(&mut self, timeline: &Timeline) {
        match self.lanes.lane() {
            Some(Lane::Thread(thread)) => {
                let mut longest: Option<Segment> = None;
                let (cell, at_least) = (
                    self.view.cell(self.view.nearest_column(self.cursor)),
                    self.view.scale.div_ceil(LONG_READY_DIVISOR),
                );
                timeline.lane(thread).for_each_long(Stretch::Ready, cell, at_least, |segment| {
                    Some(longest.insert(segment).span.nanos() + 1)
                });
                match longest {
                    Some(segment) => self.jump_to_delay(timeline, Delay { thread, segment }),
                    None => self.fit(timeline),
                }
            }
            Some(Lane::Cpu(cpu)) => match timeline.cpu(cpu).tenure_at(self.cursor) {
                Some(Segment { span, state: Occupant::Thread(thread) }) => {
                    self.jump(timeline, thread, self.cursor);
                    self.view.frame(span, 50);
                }
                _ => self.fit(timeline),
            },
            _ => self.lanes.toggle_fold(timeline),
        }
    }

    pub(super) fn go_to_state_change(&mut self, timeline: &Timeline, direction: Direction) {
        let cursor = self.cursor;
        let before = |span: Span| if span.to < cursor { span.to } else { span.from };
        let after = |span: Span| if span.from > cursor { span.from } else { span.to };
        let change = match (self.lanes.lane(), direction) {
            (Some(Lane::Thread(thread)), Direction::Next) => timeline
                .lane(thread)
                .segments_from(cursor)
                .map(|segment| after(segment.span))
                .find(|&time| time > cursor),
            (Some(Lane::Thread(thread)), Direction::Previous) => timeline
                .lane(thread)
                .segments_back_from(cursor)
                .map(|segment| before(segment.span))
                .find(|&time| time < cursor),
            (Some(Lane::Cpu(cpu)), Direction::Next) => {
                timeline.cpu(cpu).tenures_from(cursor).next().map(|tenure| after(tenure.span))
            }
            (Some(Lane::Cpu(cpu)), Direction::Previous) => {
                timeline.cpu(cpu).tenures_before(cursor).next().map(|tenure| before(tenure.span))
            }
            _ => return self.say("Move to a thread or a CPU to step through its changes."),
        };
        match change {
            Some(time) => self.move_cursor(time),
            None => self.say("This lane has no more changes that way."),
        }
    }

    /// Exits at one instant are visited one by one.
    pub(super) fn go_to_exit(&mut self, timeline: &Timeline, direction: Direction) {
        let (filter, exits) = (self.lanes.filter(), &timeline.exits);
        let (first, end) = (
            exits.partition_point(|&(time, _)| time < self.cursor),
            exits.partition_point(|&(time, _)| time <= self.cursor),
        );
        let here = (first..end).find(|&at| Some(exits[at].1) == self.lanes.thread());
        let is_shown = |&&(_, thread): &&(Time, ThreadIndex)| filter.matches(timeline, thread);
        let found = match direction {
            Direction::Next => exits[here.map_or(first, |at| at + 1)..].iter().find(is_shown),
            Direction::Previous => exits[..here.unwrap_or(first)].iter().rfind(is_shown),
        };
        match found {
            Some(&(time, thread)) => {
                self.jump(timeline, thread, time);
                self.say(format!("{} exits here.", explain::thread(timeline, thread)));
            }
            None if direction == Direction::Next => {
                self.say("No thread exits after the cursor. X looks before it.")
            }
            None => self.say("No thread exits before the cursor. x looks after it."),
        }
    }

    pub(super) fn go_to_worst_delay(&mut self, timeline: &Timeline) {
        match self.answers.worst.answer() {
            Some(&Some((delay, _))) => {
                self.show_panel(Panel::Details);
                self.jump_to_delay(timeline, delay);
            }
            Some(None) => {
                let advice = self
                    .trace
                    .as_ref()
                    .and_then(|trace| info::missing_switches(trace, timeline))
                    .or_else(|| info::missing_cpus(timeline));
                self.say(
                    advice.unwrap_or(
                        "No thread had to wait for a busy CPU. The Delays panel lists the other delays."
                            .to_owned(),
                    ),
                );
            }
            None => {
                if !self.answers.worst.is_working() {
                    self.answers.worst = Default::default();
                }
                self.say("Still looking for the longest delay.");
            }
        }
    }

    pub(super) fn jump_to_row(&mut self, timeline: &Timeline) {
        let Some(target) = self.list(timeline).and_then(|list| list.target(self.panel.row)) else { return };
        // The chain stays up, since its rows are visited in turn.
        if self.panel.shown != Panel::Chain {
            self.show_panel(Panel::Details);
            self.fit_to_screen(timeline);
        }
        match target {
            Target::Delay(delay) => self.jump_to_delay(timeline, delay),
            Target::Thread(thread, time) => self.jump(
                timeline,
                thread,
                time.unwrap_or_else(|| timeline.lane(thread).life().clamp(self.cursor)),
            ),
            Target::Cpu(cpu) => self.lanes.show_cpu(cpu),
            Target::Mark(mark) => {
                self.remember_place();
                self.visit_mark(timeline, &mark);
                if mark.end.is_some() {
                    let span = mark.span().clipped_to(self.view.whole);
                    self.selection = Selection::Fixed(span);
                    self.view.frame(span, 80);
                }
            }
        }
    }
}
