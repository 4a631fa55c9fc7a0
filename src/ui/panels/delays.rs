//! The Delays panel: the longest ready intervals, or waits.

use runlane_analysis::code::Weighing;
use runlane_analysis::delays::{self, Search};
use runlane_analysis::filter::Filter;
use runlane_model::timeline::IntervalKind;
use runlane_trace::event::Span;

use super::list::{List, ListPanel, Listing, scope_in_words};
use super::{Panel, Target};
use crate::report::info;
use crate::report::rows::{DelayRow, IN_CODE};
use crate::ui::jobs::Query;
use crate::ui::keys::{Action, Binding, bind};
use crate::ui::pane::Context;

const LISTED: usize = 100;

pub fn panel() -> Box<dyn Panel> {
    ListPanel::<Delays>::boxed()
}

#[derive(Default)]
struct Delays {
    lists_waits: bool,
    /// The question has the version of the stacks.
    rows: Query<(Span, Filter, IntervalKind, u64), Vec<DelayRow>>,
}

fn noun(are_waits: bool) -> &'static str {
    if are_waits { "waits" } else { "ready intervals" }
}

impl Listing for Delays {
    const TITLE: &'static str = "Delays";

    fn keys(&self) -> Vec<Binding> {
        vec![bind("o", Action::Own("other kind"), noun(!self.lists_waits))]
    }

    fn act(&mut self, _: &str) {
        self.lists_waits = !self.lists_waits;
    }

    fn update(&mut self, Context { document, pane, .. }: Context) {
        let kind = if self.lists_waits { IntervalKind::Waiting } else { IntervalKind::Ready };
        let question = (pane.scope(), pane.lanes.filter(), kind, document.stacks.version);
        let known = document.stacks.known.clone();
        self.rows.ask(question, &document.reading, move |timeline, (span, filter, kind, _), monitor| {
            let found =
                delays::longest(timeline, &Search { kind, span, filter: &filter, count: LISTED }, monitor);
            found
                .iter()
                .take_while(|_| !monitor.is_stopped())
                .map(|delay| DelayRow::new(timeline, known.as_ref().map(|known| &known.code), delay))
                .collect()
        });
    }

    fn cancel(&mut self) -> bool {
        self.rows.cancel()
    }

    fn list<'a>(&'a self, Context { document, timeline, pane }: Context<'a>) -> List<'a> {
        let rows = self.rows.answer().map_or(&[][..], Vec::as_slice);
        let heading = format!("The longest {} in {}", noun(self.lists_waits), scope_in_words(pane));
        let advice =
            document.trace.as_ref().and_then(|trace| info::missing_switches_or_wake_ups(trace, timeline));
        List::new(heading, rows.len(), |at| rows[at].clone(), |at| Target::Delay(rows[at].delay))
            .sorted_by("length")
            .showing(IN_CODE, document.code().is_some_and(|code| code.has(Weighing::OffCpu)))
            .or_else(self.rows.is_working(), advice.as_deref().unwrap_or("None."))
    }
}
