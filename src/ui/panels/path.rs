//! The Path panel: the critical path that is drawn in the lanes, with its largest parts first.
//!
//! A critical path is the chain of work and waits, across threads, that decided how long something took. Each row is a
//! *leg*, which sums like parts of the path on one thread.

use runlane_analysis::diagnosis::Route;

use super::list::{List, ListPanel, Listing};
use super::{JumpTarget, Panel};
use crate::report::findings;
use crate::report::rows::LegRow;
use crate::ui::pane::PaneContext;

pub fn panel() -> Box<dyn Panel> {
    ListPanel::<Path>::boxed()
}

#[derive(Default)]
struct Path;

impl Listing for Path {
    const TITLE: &'static str = "Path";
    const STAYS_OPEN: bool = true;

    fn has_tab(&self, context: PaneContext) -> bool {
        context.pane.findings.critical_path.is_some()
    }

    fn list<'a>(&'a self, PaneContext { timeline, pane, .. }: PaneContext<'a>) -> List<'a> {
        let critical_path = pane.findings.critical_path.as_ref();
        let legs = critical_path.map_or(&[][..], |critical_path| &critical_path.legs);
        let heading = critical_path
            .map(|critical_path| findings::breakdown(&critical_path.route.by_cause))
            .unwrap_or_default();
        let row = move |index: usize| {
            LegRow::new(
                timeline,
                critical_path.map_or(&Route::default(), |critical_path| &critical_path.route),
                &legs[index],
            )
        };
        let is_working = false;
        List::new(heading, legs.len(), row, |index| {
            JumpTarget::Thread(legs[index].thread, Some(legs[index].longest.from))
        })
        .sorted_by("time")
        .with_column_if("link", legs.iter().any(|leg| leg.is_inferred))
        .if_empty(is_working, "No path is drawn. r follows that of the selection.")
    }
}
