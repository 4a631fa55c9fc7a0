//! What the panels say, apart from how it is drawn. `y` copies the same content.

mod details;

use super::jobs::Pending;
use super::viewer::{Panel, Rollup, Viewer};
use crate::analysis::delays::Delay;
use crate::analysis::ranking::Ranking;
use crate::event::{Mark, Span, ThreadIndex, Time};
use crate::report::rows::{ChainRow, CpuRow, ExitRow, MarkRow, ProcessRow, ThreadRow};
use crate::report::table::{Heading, Row, Table};
use crate::report::text::printable;
use crate::report::{explain, info, units};
use crate::timeline::Timeline;

/// Where a row leads.
pub enum Target {
    Thread(ThreadIndex, Option<Time>),
    Cpu(u32),
    Delay(Delay),
    Mark(Mark),
}

type RowSource<'a> = Box<dyn Fn(usize) -> (Vec<String>, Target) + 'a>;

/// A table whose rows are made only when they are on screen.
pub struct List<'a> {
    pub heading: String,
    pub columns: Vec<Heading>,
    /// The title of the column that it is sorted by.
    pub sorted_by: &'static str,
    /// Under the rows, or in their place.
    pub footing: Option<String>,
    len: usize,
    source: RowSource<'a>,
}

impl<'a> List<'a> {
    fn new<R: Row + Clone>(
        heading: String,
        len: usize,
        source: impl Fn(usize) -> (R, Target) + 'a,
    ) -> List<'a> {
        let columns = Table::of(Vec::<R>::new()).headings();
        let source = move |number: usize| {
            let (row, target) = source(number);
            (Table::of([row]).cells().next().unwrap_or_default(), target)
        };
        List { heading, columns, sorted_by: "", footing: None, len, source: Box::new(source) }
    }

    fn or_if_empty(self, text: impl FnOnce() -> String) -> List<'a> {
        if self.len == 0 { List { footing: Some(text()), ..self } } else { self }
    }

    pub fn len(&self) -> usize {
        self.len
    }

    pub fn row(&self, row: usize) -> Vec<String> {
        (self.source)(row).0
    }

    pub fn target(&self, row: usize) -> Option<Target> {
        (row < self.len).then(|| (self.source)(row).1)
    }
}

/// The recording's marks that are on show, in time order.
#[derive(Clone, Copy)]
pub struct Recorded<'a> {
    all: &'a [Mark],
    chosen: Option<&'a [usize]>,
}

impl<'a> Recorded<'a> {
    pub fn all(marks: &'a [Mark]) -> Recorded<'a> {
        Recorded { all: marks, chosen: None }
    }

    pub fn len(&self) -> usize {
        self.chosen.map_or(self.all.len(), <[usize]>::len)
    }

    pub fn get(&self, at: usize) -> &'a Mark {
        &self.all[self.chosen.map_or(at, |chosen| chosen[at])]
    }

    /// How many start before `time`.
    pub fn count_before(&self, time: Time) -> usize {
        match self.chosen {
            Some(chosen) => chosen.partition_point(|&at| self.all[at].time < time),
            None => self.all.partition_point(|mark| mark.time < time),
        }
    }

    /// Those that start before `time` and reach it. Ranges nest, so they are not far back.
    pub fn reaching(self, time: Time) -> impl Iterator<Item = &'a Mark> {
        const LOOK_BACK: usize = 2000;
        let end = self.count_before(time);
        (end.saturating_sub(LOOK_BACK)..end)
            .map(move |at| self.get(at))
            .filter(move |mark| mark.span().to >= time)
    }
}

fn progress_of(query: &dyn Pending, otherwise: &str) -> String {
    if query.is_working() { "Working… Esc cancels.".to_owned() } else { otherwise.to_owned() }
}

impl Viewer {
    /// The Chain panel appears once there is a chain.
    pub(super) fn panels(&self) -> Vec<Panel> {
        Panel::ALL.into_iter().filter(|&panel| panel != Panel::Chain || self.chain.is_some()).collect()
    }

    /// All of them, or only the current thread's where there are thousands.
    pub(super) fn recorded_marks<'a>(&'a self, timeline: &'a Timeline) -> Recorded<'a> {
        let writer = self.lanes.thread().map(|thread| timeline.thread(thread).tid);
        match () {
            () if self.is_loading() => Recorded::all(&[]),
            () if self.markers.is_empty() => Recorded::all(&timeline.recorded_marks),
            () => {
                let chosen = self.markers.get(&writer).or(self.markers.get(&None));
                Recorded { all: &timeline.recorded_marks, chosen: Some(chosen.map_or(&[], Vec::as_slice)) }
            }
        }
    }

    fn scope_in_words(&self) -> String {
        let range = match self.scope() {
            Span::ALL => "the whole trace".to_owned(),
            span => format!("the selected {}", units::duration(span.nanos())),
        };
        if self.lanes.filter_text.is_empty() {
            range
        } else {
            format!("{range}, matching '{}'", printable(&self.lanes.filter_text))
        }
    }

    /// `None` for Details.
    pub(super) fn list<'a>(&'a self, timeline: &'a Timeline) -> Option<List<'a>> {
        match self.panel.shown {
            Panel::Details => None,
            Panel::Threads => Some(self.totals_list(timeline)),
            Panel::Delays => Some(self.delay_list(timeline)),
            Panel::Chain => self.chain_list(timeline),
            Panel::Exits => Some(self.exit_list(timeline)),
            Panel::Marks => Some(self.mark_list(timeline)),
        }
    }

    fn totals_list<'a>(&'a self, timeline: &'a Timeline) -> List<'a> {
        let (span, totals) = (self.scope(), self.answers.totals.answer().unwrap_or(Ranking::EMPTY));
        let count = totals.iter().len();
        let heading = |count: usize, noun: &str| {
            format!("{} in {}", units::counted(count as u64, noun), self.scope_in_words())
        };
        let target = |row: usize| Target::Thread(totals.tally(row).thread, None);
        let list = match self.panel.rollup {
            Rollup::Threads => List::new(heading(count, "thread"), count, move |row| {
                (ThreadRow::new(timeline, totals.tally(row), span), target(row))
            }),
            Rollup::Processes => List::new(heading(count, "process"), count, move |row| {
                (ProcessRow::new(timeline, totals.tally(row)), target(row))
            }),
            Rollup::Cpus => {
                let count = timeline.cpu_count() as usize;
                let list = List::new(heading(count, "CPU"), count, move |cpu| {
                    (CpuRow::new(timeline, cpu as u32, span), Target::Cpu(cpu as u32))
                });
                return list.or_if_empty(|| info::missing_cpus(timeline).unwrap_or_default());
            }
        };
        List { sorted_by: self.panel.measure.name(), ..list }
            .or_if_empty(|| progress_of(&self.answers.totals, "No threads."))
    }

    fn delay_list<'a>(&'a self, timeline: &'a Timeline) -> List<'a> {
        let delays = self.answers.delays.answer().map_or(&[][..], Vec::as_slice);
        let heading = format!(
            "The longest {} in {}",
            if self.panel.lists_waits { "waits" } else { "ready stretches" },
            self.scope_in_words()
        );
        let list = List::new(heading, delays.len(), move |row| {
            (delays[row].clone(), Target::Delay(delays[row].delay))
        });
        let advice = self.trace.as_ref().and_then(|trace| {
            info::missing_switches(trace, timeline).or_else(|| info::missing_wake_ups(trace, timeline))
        });
        let list = List { sorted_by: "length", footing: advice.clone(), ..list };
        list.or_if_empty(|| progress_of(&self.answers.delays, advice.as_deref().unwrap_or("None.")))
    }

    fn chain_list<'a>(&'a self, timeline: &'a Timeline) -> Option<List<'a>> {
        let chain = self.chain.as_ref()?;
        let rows = ChainRow::all(timeline, chain);
        let target = move |row: usize| match row.checked_sub(1).map(|hop| chain.hops[hop]) {
            Some(hop) => Target::Thread(hop.thread, Some(hop.gave.time)),
            None => Target::Thread(chain.first.thread, Some(chain.first.wake.time)),
        };
        let list = List::new(explain::chain_heading(timeline, chain), rows.len(), move |row| {
            (rows[row].clone(), target(row))
        });
        Some(List { footing: Some(explain::chain_ending(timeline, chain)), ..list })
    }

    fn exit_list<'a>(&'a self, timeline: &'a Timeline) -> List<'a> {
        let exits = self.answers.exits.answer().map_or(&[][..], Vec::as_slice);
        let heading = format!("{} in {}", units::counted(exits.len() as u64, "exit"), self.scope_in_words());
        let list = List::new(heading, exits.len(), move |row| {
            (ExitRow::new(timeline, &exits[row]), Target::Thread(exits[row].1, Some(exits[row].0)))
        });
        list.or_if_empty(|| progress_of(&self.answers.exits, "No thread exits here."))
    }

    /// The user's own come first.
    fn mark_list<'a>(&'a self, timeline: &'a Timeline) -> List<'a> {
        let (own, recorded) = (&self.book.marks, self.recorded_marks(timeline));
        let whose = if self.markers.is_empty() { "recorded" } else { "recorded by the current thread" };
        let heading = format!(
            "{}, then {} {whose}",
            units::counted(own.len() as u64, "added mark"),
            units::count(recorded.len() as u64)
        );
        let row = move |row: usize| {
            let mark = own.get(row).unwrap_or_else(|| recorded.get(row - own.len()));
            (MarkRow::new(timeline.clock, mark), Target::Mark(mark.clone()))
        };
        List::new(heading, own.len() + recorded.len(), row).or_if_empty(|| {
            "m marks the cursor or the selection, and saves the mark into the trace.".to_owned()
        })
    }
}
