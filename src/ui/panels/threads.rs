//! The Threads panel: totals for each thread, process or CPU.

use super::list::{List, ListPanel, Listing, scope_in_words};
use super::{Panel, Target};
use crate::analysis::filter::Filter;
use crate::analysis::ranking::{self, Measure, Ranking};
use crate::event::Span;
use crate::report::rows::{CpuRow, ProcessRow, ThreadRow};
use crate::report::{info, units};
use crate::ui::jobs::Query;
use crate::ui::keys::{Action, Binding, bind};
use crate::ui::pane::Context;

pub fn panel() -> Box<dyn Panel> {
    ListPanel::<Threads>::boxed()
}

const SORT: &str = "sort";

#[derive(Clone, Copy, Default, PartialEq, Eq)]
enum Rollup {
    #[default]
    Threads,
    Processes,
    Cpus,
}

#[derive(Default)]
struct Threads {
    measure: Measure,
    rollup: Rollup,
    totals: Query<(Span, Filter, Measure, Rollup), Ranking>,
}

impl Listing for Threads {
    const TITLE: &'static str = "Threads";

    fn keys(&self) -> Vec<Binding> {
        vec![bind("o", Action::Own(SORT), "sort"), bind("Space", Action::Own("group"), "group")]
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

    fn update(&mut self, Context { document, pane, .. }: Context) {
        let question = (pane.scope(), pane.lanes.filter(), self.measure, self.rollup);
        self.totals.ask(question, &document.reading, |timeline, (span, filter, order, rollup), monitor| {
            let threads = ranking::by_thread(timeline, span, &filter, order, monitor);
            if rollup == Rollup::Processes { ranking::by_process(timeline, &threads, order) } else { threads }
        });
    }

    fn cancel(&mut self) -> bool {
        self.totals.cancel()
    }

    fn list<'a>(&'a self, Context { timeline, pane, .. }: Context<'a>) -> List<'a> {
        let (span, totals) = (pane.scope(), self.totals.answer().unwrap_or(Ranking::EMPTY));
        let count =
            if self.rollup == Rollup::Cpus { timeline.cpu_count() as usize } else { totals.iter().len() };
        let heading =
            |noun: &str| format!("{} in {}", units::counted(count as u64, noun), scope_in_words(pane));
        let target = |rank: usize| Target::Thread(totals.tally(rank).thread, None);
        let list = match self.rollup {
            Rollup::Threads => List::new(
                heading("thread"),
                count,
                move |rank| ThreadRow::new(timeline, totals.tally(rank), span),
                target,
            ),
            Rollup::Processes => List::new(
                heading("process"),
                count,
                |rank| ProcessRow::new(timeline, totals.tally(rank)),
                target,
            ),
            Rollup::Cpus => {
                let row = move |cpu: usize| CpuRow::new(timeline, cpu as u32, span);
                let list = List::new(heading("CPU"), count, row, |cpu| Target::Cpu(cpu as u32));
                return list.or_else(false, &info::missing_cpus(timeline).unwrap_or_default());
            }
        };
        list.sorted_by(self.measure.name()).or_else(self.totals.is_working(), "No threads.")
    }
}
