//! The Interrupts panel: totals by source, by CPU, or by the thread that was interrupted.
//!
//! The *activity* is what a trace holds beside scheduling: slices, counters, interrupts and disk requests. A *tally* is
//! the totals of one source or CPU.

use runlane_analysis::activity::Scope;
use runlane_analysis::activity::interrupts::{self, InterruptTally, StolenTime};
use runlane_model::tracks;
use runlane_trace::event::Span;

use super::list::{List, ListPanel, Listing, scope_in_words, scope_of};
use super::{JumpTarget, Panel};
use crate::report::rows::{InterruptRow, StolenTimeRow};
use crate::ui::jobs::BackgroundQuery;
use crate::ui::keys::{Action, Binding, bind};
use crate::ui::pane::PaneContext;

pub fn panel() -> Box<dyn Panel> {
    ListPanel::<InterruptsList>::boxed()
}

#[derive(Clone, Copy, Default, PartialEq, Eq)]
enum InterruptGrouping {
    #[default]
    Sources,
    Cpus,
    Threads,
}

#[derive(Default)]
struct InterruptsList {
    grouping: InterruptGrouping,
    tallies: BackgroundQuery<(Span, InterruptGrouping), Vec<InterruptTally>>,
    /// The time that interrupts took from each thread.
    thefts: BackgroundQuery<Scope, Vec<StolenTime>>,
}

impl Listing for InterruptsList {
    const TITLE: &'static str = "Interrupts";

    fn has_tab(&self, context: PaneContext) -> bool {
        context.document.activity().is_some_and(|activity| !activity.interrupts.is_empty())
    }

    fn keys(&self) -> Vec<Binding> {
        vec![bind("Space", Action::PanelKey("group"), "group")]
    }

    fn act(&mut self, _: &str) {
        self.grouping = match self.grouping {
            InterruptGrouping::Sources => InterruptGrouping::Cpus,
            InterruptGrouping::Cpus => InterruptGrouping::Threads,
            InterruptGrouping::Threads => InterruptGrouping::Sources,
        };
    }

    fn update(&mut self, context: PaneContext) {
        let Some(activity) = context.document.activity_loader.loaded.clone() else { return };
        let reader = &context.document.reader;
        match self.grouping {
            InterruptGrouping::Threads => {
                self.thefts.ask(scope_of(context), reader, move |timeline, scope, _| {
                    interrupts::thefts(&activity, timeline, &scope)
                })
            }
            grouping => self.tallies.ask(
                (scope_of(context).span, grouping),
                reader,
                move |_, (span, grouping), monitor| {
                    interrupts::tallies(&activity, span, grouping == InterruptGrouping::Sources, monitor)
                },
            ),
        }
    }

    fn cancel(&mut self) -> bool {
        let was_tallying = self.tallies.cancel();
        let was_summing_thefts = self.thefts.cancel();
        was_tallying || was_summing_thefts
    }

    fn list<'a>(&'a self, PaneContext { document, timeline, pane }: PaneContext<'a>) -> List<'a> {
        let activity = document.activity().expect("it is offered only with interrupts");
        let tallies = self.tallies.answer().map_or(&[][..], Vec::as_slice);
        let range = super::list::range_in_words(pane);
        let heading = format!("Interrupts in {range}. Enter goes to the longest");
        let thefts = self.thefts.answer().map_or(&[][..], Vec::as_slice);
        let target = move |index: usize| {
            let (span, cpu) = tallies[index].longest;
            JumpTarget::Item(tracks::interrupts::lane_of(timeline, cpu), span)
        };
        // The parameter of `InterruptRow` says whether the row is of a source, rather than of a CPU.
        let list = match self.grouping {
            InterruptGrouping::Sources => List::new(
                heading,
                tallies.len(),
                move |index| InterruptRow::<true> { activity, tally: &tallies[index] },
                target,
            )
            .sorted_by("total"),
            InterruptGrouping::Cpus => List::new(
                heading,
                tallies.len(),
                move |index| InterruptRow::<false> { activity, tally: &tallies[index] },
                target,
            ),
            InterruptGrouping::Threads => {
                let heading =
                    format!("What interrupts took from running threads in {}", scope_in_words(pane));
                List::new(
                    heading,
                    thefts.len(),
                    |index| StolenTimeRow::new(timeline, thefts[index]),
                    |index| JumpTarget::Thread(thefts[index].thread, None),
                )
                .sorted_by("interrupted")
            }
        };
        list.if_empty(self.tallies.is_working() || self.thefts.is_working(), "None.")
    }
}
