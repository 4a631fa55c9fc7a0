//! The Exits panel: the threads that exit within the selection. It is the simplest example of a [`Listing`].

use runlane_analysis::filter::Filter;
use runlane_trace::event::{Span, ThreadIndex, Time};

use super::list::{List, ListPanel, Listing, scope_in_words};
use super::{JumpTarget, Panel};
use crate::report::rows::ExitRow;
use crate::report::units;
use crate::ui::jobs::BackgroundQuery;
use crate::ui::pane::PaneContext;

pub fn panel() -> Box<dyn Panel> {
    ListPanel::<ExitsList>::boxed()
}

#[derive(Default)]
struct ExitsList {
    exits: BackgroundQuery<(Span, Filter), Vec<(Time, ThreadIndex)>>,
}

impl Listing for ExitsList {
    const TITLE: &'static str = "Exits";

    fn update(&mut self, PaneContext { document, pane, .. }: PaneContext) {
        self.exits.ask(
            (pane.scope(), pane.lanes.filter()),
            &document.reader,
            |timeline, (span, filter), _| {
                timeline
                    .exits_in(span)
                    .iter()
                    .copied()
                    .filter(|&(_, thread)| filter.matches(timeline, thread))
                    .collect()
            },
        );
    }

    fn cancel(&mut self) -> bool {
        self.exits.cancel()
    }

    fn list<'a>(&'a self, PaneContext { timeline, pane, .. }: PaneContext<'a>) -> List<'a> {
        let exits = self.exits.answer().map_or(&[][..], Vec::as_slice);
        let heading = format!("{} in {}", units::counted(exits.len() as u64, "exit"), scope_in_words(pane));
        let target = |index: usize| {
            let (time, thread) = exits[index];
            JumpTarget::Thread(thread, Some(time))
        };
        List::new(heading, exits.len(), |index| ExitRow::new(timeline, &exits[index]), target)
            .if_empty(self.exits.is_working(), "No thread exits here.")
    }
}
