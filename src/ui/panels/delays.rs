//! The Delays panel: the longest ready intervals, or waits.

use runlane_analysis::LoadedTrace;
use runlane_analysis::code::Weighing;
use runlane_analysis::delays::{self, Delay, DelaySearch};
use runlane_analysis::filter::Filter;
use runlane_model::timeline::IntervalKind;
use runlane_trace::event::Span;

use super::list::{List, ListPanel, Listing, scope_in_words};
use super::{JumpTarget, Panel};
use crate::report::info;
use crate::report::rows::{DelayRow, FUNCTION_COLUMN};
use crate::ui::jobs::BackgroundQuery;
use crate::ui::keys::{Action, Binding, bind};
use crate::ui::pane::PaneContext;

/// How many delays the panel lists.
const LISTED: usize = 100;

pub fn panel() -> Box<dyn Panel> {
    ListPanel::<Delays>::boxed()
}

#[derive(Default)]
struct Delays {
    lists_waits: bool,
    /// The `u64` is the version of the stacks, so that the rows are worked out again when more functions get names.
    rows: BackgroundQuery<(Span, Filter, IntervalKind, u64, bool), Vec<DelayRow>>,
}

fn noun(are_waits: bool) -> &'static str {
    if are_waits { "waits" } else { "ready intervals" }
}

impl Listing for Delays {
    const TITLE: &'static str = "Delays";

    fn keys(&self) -> Vec<Binding> {
        vec![bind("o", Action::PanelKey("other kind"), noun(!self.lists_waits))]
    }

    fn act(&mut self, _: &str) {
        self.lists_waits = !self.lists_waits;
    }

    fn update(&mut self, PaneContext { document, pane, .. }: PaneContext) {
        let kind = if self.lists_waits { IntervalKind::Waiting } else { IntervalKind::Ready };
        let question =
            (pane.scope(), pane.lanes.filter(), kind, document.stacks.version, document.activity().is_some());
        let stacks = document.stacks.loaded.clone();
        let activity = document.activity_loader.loaded.clone().unwrap_or_default();
        self.rows.ask(question, &document.reader, move |timeline, (span, filter, kind, ..), monitor| {
            let found = delays::longest(
                timeline,
                &DelaySearch { kind, span, filter: &filter, count: LISTED },
                monitor,
            );
            let code = stacks.as_ref().map(|stacks| &stacks.code);
            let loaded = LoadedTrace::new(timeline, &activity, code).with_monitor(monitor).near(span);
            let row = |delay: &Delay| {
                let mut row = DelayRow::new(timeline, code, delay);
                if !activity.calls.is_empty() {
                    row.add_object(&loaded);
                }
                row
            };
            found.iter().take_while(|_| !monitor.is_stopped()).map(row).collect()
        });
    }

    fn cancel(&mut self) -> bool {
        self.rows.cancel()
    }

    fn list<'a>(&'a self, PaneContext { document, timeline, pane }: PaneContext<'a>) -> List<'a> {
        let rows = self.rows.answer().map_or(&[][..], Vec::as_slice);
        let heading = format!("The longest {} in {}", noun(self.lists_waits), scope_in_words(pane));
        let advice =
            document.trace.as_ref().and_then(|trace| info::missing_switches_or_wake_ups(trace, timeline));
        List::new(
            heading,
            rows.len(),
            |index| rows[index].clone(),
            |index| JumpTarget::Delay(rows[index].delay),
        )
        .sorted_by("length")
        .with_column_if(FUNCTION_COLUMN, document.code().is_some_and(|code| code.has(Weighing::OffCpu)))
        .if_empty(self.rows.is_working(), advice.as_deref().unwrap_or("None."))
    }
}
