//! The Counters panel: each counter's figures within the selection. A row leads to where its counter is greatest.
//!
//! The *activity* is what a trace holds beside scheduling: slices, counters, interrupts and disk requests. A *scope* is
//! the time range and the threads that a query covers.

use runlane_analysis::activity::Scope;
use runlane_analysis::activity::counters::{self, CounterTally};
use runlane_model::tracks;

use super::list::{List, ListPanel, Listing, scope_in_words, scope_of};
use super::{JumpTarget, Panel};
use crate::report::rows::CounterRow;
use crate::report::units;
use crate::ui::jobs::BackgroundQuery;
use crate::ui::pane::PaneContext;

pub fn panel() -> Box<dyn Panel> {
    ListPanel::<Counters>::boxed()
}

#[derive(Default)]
struct Counters {
    tallies: BackgroundQuery<Scope, Vec<CounterTally>>,
}

impl Listing for Counters {
    const TITLE: &'static str = "Counters";

    fn has_tab(&self, context: PaneContext) -> bool {
        context.document.activity().is_some_and(|activity| !activity.counters.is_empty())
    }

    fn update(&mut self, context: PaneContext) {
        let Some(activity) = context.document.activity_loader.loaded.clone() else { return };
        self.tallies.ask(scope_of(context), &context.document.reader, move |timeline, scope, monitor| {
            counters::tallies(&activity, timeline, &scope, monitor)
        });
    }

    fn cancel(&mut self) -> bool {
        self.tallies.cancel()
    }

    fn list<'a>(&'a self, PaneContext { document, timeline, pane }: PaneContext<'a>) -> List<'a> {
        let activity = document.activity().expect("it is offered only with counters");
        let tallies = self.tallies.answer().map_or(&[][..], Vec::as_slice);
        let heading =
            format!("{} in {}", units::counted(tallies.len() as u64, "counter"), scope_in_words(pane));
        let target = move |index: usize| {
            let tally = &tallies[index];
            JumpTarget::Instant(tracks::counters::lane_of(timeline, activity, tally.counter), tally.peak)
        };
        List::new(
            heading,
            tallies.len(),
            move |index| CounterRow { activity, timeline, tally: &tallies[index] },
            target,
        )
        .if_empty(self.tallies.is_working(), "None has a value here.")
    }
}
