//! The Interrupts panel: by source, by CPU, or by the thread that they struck.

use runlane_analysis::activity::Scope;
use runlane_analysis::activity::interrupts::{self, InterruptTally, Theft};
use runlane_trace::event::Span;

use super::list::{List, ListPanel, Listing, scope_in_words, scope_of};
use super::{Panel, Target};
use crate::report::rows::{InterruptRow, TheftRow};
use crate::ui::jobs::Query;
use crate::ui::keys::{Action, Binding, bind};
use crate::ui::pane::Context;
use crate::ui::pane::lanes::Strand;

pub fn panel() -> Box<dyn Panel> {
    ListPanel::<Interrupts>::boxed()
}

#[derive(Clone, Copy, Default, PartialEq, Eq)]
enum View {
    #[default]
    Sources,
    Cpus,
    Threads,
}

#[derive(Default)]
struct Interrupts {
    view: View,
    tallies: Query<(Span, View), Vec<InterruptTally>>,
    thefts: Query<Scope, Vec<Theft>>,
}

impl Listing for Interrupts {
    const TITLE: &'static str = "Interrupts";

    fn is_offered(&self, context: Context) -> bool {
        context.document.activity().is_some_and(|all| !all.interrupts.is_empty())
    }

    fn keys(&self) -> Vec<Binding> {
        vec![bind("Space", Action::Own("group"), "group")]
    }

    fn act(&mut self, _: &str) {
        self.view = match self.view {
            View::Sources => View::Cpus,
            View::Cpus => View::Threads,
            View::Threads => View::Sources,
        };
    }

    fn update(&mut self, context: Context) {
        let (Some(all), reading) = (context.document.tracks.known.clone(), &context.document.reading) else {
            return;
        };
        match self.view {
            View::Threads => self.thefts.ask(scope_of(context), reading, move |timeline, scope, _| {
                interrupts::thefts(&all, timeline, &scope)
            }),
            view => {
                self.tallies.ask((scope_of(context).span, view), reading, move |_, (span, view), monitor| {
                    interrupts::tallies(&all, span, view == View::Sources, monitor)
                })
            }
        }
    }

    fn cancel(&mut self) -> bool {
        self.tallies.cancel() | self.thefts.cancel()
    }

    fn list<'a>(&'a self, Context { document, timeline, pane }: Context<'a>) -> List<'a> {
        let activity = document.activity().expect("it is offered only with interrupts");
        let tallies = self.tallies.answer().map_or(&[][..], Vec::as_slice);
        let range = super::list::range_in_words(pane);
        let heading = format!("Interrupts in {range}. Enter goes to the longest");
        let thefts = self.thefts.answer().map_or(&[][..], Vec::as_slice);
        let target = |at: usize| {
            Target::Item(Strand::Interrupts { cpu: tallies[at].longest.1 }, tallies[at].longest.0)
        };
        let list = match self.view {
            View::Sources => List::new(
                heading,
                tallies.len(),
                move |at| InterruptRow::<true> { activity, tally: &tallies[at] },
                target,
            )
            .sorted_by("total"),
            View::Cpus => List::new(
                heading,
                tallies.len(),
                move |at| InterruptRow::<false> { activity, tally: &tallies[at] },
                target,
            ),
            View::Threads => {
                let heading =
                    format!("What interrupts took from running threads in {}", scope_in_words(pane));
                List::new(
                    heading,
                    thefts.len(),
                    |at| TheftRow::new(timeline, thefts[at]),
                    |at| Target::Thread(thefts[at].thread, None),
                )
                .sorted_by("interrupted")
            }
        };
        list.or_else(self.tallies.is_working() || self.thefts.is_working(), "None.")
    }
}
