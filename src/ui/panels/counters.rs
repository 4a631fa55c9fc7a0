//! The Counters panel. A row leads to where its counter is greatest.

use runlane_analysis::activity::Scope;
use runlane_analysis::activity::counters::{self, CounterTally};

use super::list::{List, ListPanel, Listing, scope_in_words, scope_of};
use super::{Panel, Target};
use crate::report::rows::CounterRow;
use crate::report::units;
use crate::ui::jobs::Query;
use crate::ui::pane::Context;
use crate::ui::pane::lanes::Strand;

pub fn panel() -> Box<dyn Panel> {
    ListPanel::<Counters>::boxed()
}

#[derive(Default)]
struct Counters {
    tallies: Query<Scope, Vec<CounterTally>>,
}

impl Listing for Counters {
    const TITLE: &'static str = "Counters";

    fn is_offered(&self, context: Context) -> bool {
        context.document.activity().is_some_and(|all| !all.counters.is_empty())
    }

    fn update(&mut self, context: Context) {
        let Some(all) = context.document.tracks.known.clone() else { return };
        self.tallies.ask(scope_of(context), &context.document.reading, move |timeline, scope, monitor| {
            counters::tallies(&all, timeline, &scope, monitor)
        });
    }

    fn cancel(&mut self) -> bool {
        self.tallies.cancel()
    }

    fn list<'a>(&'a self, Context { document, timeline, pane }: Context<'a>) -> List<'a> {
        let activity = document.activity().expect("it is offered only with counters");
        let tallies = self.tallies.answer().map_or(&[][..], Vec::as_slice);
        let heading =
            format!("{} in {}", units::counted(tallies.len() as u64, "counter"), scope_in_words(pane));
        let target = |at: usize| Target::Instant(Strand::Counter(tallies[at].counter), tallies[at].peak);
        List::new(
            heading,
            tallies.len(),
            move |at| CounterRow { activity, timeline, tally: &tallies[at] },
            target,
        )
        .or_else(self.tallies.is_working(), "None has a value here.")
    }
}
