//! The Path panel: the critical path that is drawn in the lanes, with its largest parts first.

use runlane_analysis::diagnosis::Route;

use super::list::{List, ListPanel, Listing};
use super::{Panel, Target};
use crate::report::findings;
use crate::report::rows::LegRow;
use crate::ui::pane::Context;

pub fn panel() -> Box<dyn Panel> {
    ListPanel::<Path>::boxed()
}

#[derive(Default)]
struct Path;

impl Listing for Path {
    const TITLE: &'static str = "Path";
    const STAYS_OPEN: bool = true;

    fn is_offered(&self, context: Context) -> bool {
        context.pane.inquiry.drawn.is_some()
    }

    fn list<'a>(&'a self, Context { timeline, pane, .. }: Context<'a>) -> List<'a> {
        let drawn = pane.inquiry.drawn.as_ref();
        let legs = drawn.map_or(&[][..], |drawn| &drawn.legs);
        let heading = drawn.map(|drawn| findings::breakdown(&drawn.route.breakdown)).unwrap_or_default();
        let row = move |at: usize| {
            LegRow::new(timeline, drawn.map_or(&Route::default(), |drawn| &drawn.route), &legs[at])
        };
        List::new(heading, legs.len(), row, |at| Target::Thread(legs[at].thread, Some(legs[at].longest.from)))
            .sorted_by("time")
            .showing("link", legs.iter().any(|leg| leg.is_inferred))
            .or_else(false, "No path is drawn. r follows that of the selection.")
    }
}
