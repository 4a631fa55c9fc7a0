//! The Threads panel: totals for each thread, process or CPU.

use runlane_analysis::filter::Filter;
use runlane_analysis::ranking::{self, Measure, Ranking, ThreadTotals};
use runlane_trace::event::{Span, ThreadIndex};

use super::list::{List, ListPanel, Listing, scope_in_words};
use super::{JumpTarget, Panel};
use crate::report::rows::{CpuRow, ProcessRow, ThreadRow};
use crate::report::{info, units};
use crate::ui::jobs::BackgroundQuery;
use crate::ui::keys::{Action, Binding, bind};
use crate::ui::pane::PaneContext;

pub fn panel() -> Box<dyn Panel> {
    ListPanel::<Threads>::boxed()
}

const SORT: &str = "sort";

/// What each row sums.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
enum Rollup {
    #[default]
    Threads,
    Processes,
    Cpus,
}

type RankingQuestion = (Span, Filter, Measure);

#[derive(Default)]
struct Threads {
    /// The column that the rows are sorted by.
    measure: Measure,
    rollup: Rollup,
    threads: BackgroundQuery<RankingQuestion, Vec<ThreadIndex>>,
    processes: BackgroundQuery<RankingQuestion, Ranking>,
}

impl Listing for Threads {
    const TITLE: &'static str = "Threads";

    fn keys(&self) -> Vec<Binding> {
        vec![bind("o", Action::PanelKey(SORT), "sort"), bind("Space", Action::PanelKey("group"), "group")]
    }

    fn act(&mut self, name: &str) {
        if name == SORT {
            let mut later = Measure::ALL.into_iter().skip_while(|&measure| measure != self.measure);
            self.measure = later.nth(1).unwrap_or_default();
        } else {
            self.rollup = match self.rollup {
                Rollup::Threads => Rollup::Processes,
                Rollup::Processes => Rollup::Cpus,
                Rollup::Cpus => Rollup::Threads,
            };
        }
    }

    fn update(&mut self, PaneContext { document, pane, .. }: PaneContext) {
        let question = (pane.scope(), pane.lanes.filter(), self.measure);
        match self.rollup {
            Rollup::Threads => {
                self.threads.ask(question, &document.reader, |timeline, (span, filter, measure), monitor| {
                    ranking::threads_in_order(timeline, span, &filter, measure, monitor)
                })
            }
            Rollup::Processes => self.processes.ask(
                question,
                &document.reader,
                |timeline, (span, filter, measure), monitor| {
                    ranking::by_process(
                        timeline,
                        &ranking::by_thread(timeline, span, &filter, measure, monitor),
                        measure,
                    )
                },
            ),
            Rollup::Cpus => {}
        }
    }

    fn cancel(&mut self) -> bool {
        match self.rollup {
            Rollup::Threads => self.threads.cancel(),
            Rollup::Processes => self.processes.cancel(),
            Rollup::Cpus => false,
        }
    }

    fn list<'a>(&'a self, PaneContext { timeline, pane, .. }: PaneContext<'a>) -> List<'a> {
        let span = pane.scope();
        let heading = |count: usize, noun: &str| {
            format!("{} in {}", units::counted(count as u64, noun), scope_in_words(pane))
        };
        let (list, is_working) = match self.rollup {
            Rollup::Threads => {
                let threads = self.threads.answer().map_or(&[][..], Vec::as_slice);
                let row = move |rank: usize| {
                    ThreadRow::new(timeline, &ThreadTotals::of(timeline, threads[rank], span), span)
                };
                let target = |rank: usize| JumpTarget::Thread(threads[rank], None);
                (
                    List::new(heading(threads.len(), "thread"), threads.len(), row, target),
                    self.threads.is_working(),
                )
            }
            Rollup::Processes => {
                let totals = self.processes.answer().unwrap_or(Ranking::EMPTY);
                let count = totals.iter().len();
                let row = |rank: usize| ProcessRow::new(timeline, totals.tally(rank));
                let target = |rank: usize| JumpTarget::Thread(totals.tally(rank).thread, None);
                (List::new(heading(count, "process"), count, row, target), self.processes.is_working())
            }
            Rollup::Cpus => {
                let count = timeline.cpu_count() as usize;
                let row = move |cpu: usize| CpuRow::new(timeline, cpu as u32, span);
                let list = List::new(heading(count, "CPU"), count, row, |cpu| JumpTarget::Cpu(cpu as u32));
                let is_working = false;
                return list.if_empty(is_working, &info::missing_cpus(timeline).unwrap_or_default());
            }
        };
        list.sorted_by(self.measure.name()).if_empty(is_working, "No threads.")
    }
}
