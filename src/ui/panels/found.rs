//! The Found panel: the hits of the pane's text search. It appears once there are any.

use super::list::{List, ListPanel, Listing};
use super::{JumpTarget, Panel};
use crate::report::rows::HitRow;
use crate::report::text::printable;
use crate::report::units;
use crate::search::MAX_HITS;
use crate::ui::pane::PaneContext;

pub fn panel() -> Box<dyn Panel> {
    ListPanel::<FoundList>::boxed()
}

#[derive(Default)]
struct FoundList;

impl Listing for FoundList {
    const TITLE: &'static str = "Found";
    const STAYS_OPEN: bool = true;

    fn has_tab(&self, context: PaneContext) -> bool {
        !context.pane.finder.hits.is_empty()
    }

    fn list<'a>(&'a self, PaneContext { document, timeline, pane }: PaneContext<'a>) -> List<'a> {
        let activity = document.activity().expect("a search waits for it");
        let hits = &pane.finder.hits;
        let limit = if hits.len() >= MAX_HITS {
            format!(", up to {} of each kind", units::count(MAX_HITS as u64))
        } else {
            String::new()
        };
        let heading = format!(
            "{} found with '{}'{limit}",
            units::count(hits.len() as u64),
            printable(&pane.finder.text)
        );
        List::new(
            heading,
            hits.len(),
            move |index| HitRow { activity, timeline, hit: &hits[index] },
            JumpTarget::Hit,
        )
        .if_empty(pane.finder.is_working(), "None.")
    }
}
