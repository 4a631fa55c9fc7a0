//! The Marks panel: the user's marks, then the recording's.
//!
//! A *mark* is a comment on an instant or a range. The document's `book` holds the user's.

use super::list::{List, ListPanel, Listing};
use super::{JumpTarget, Panel};
use crate::report::rows::MarkRow;
use crate::report::units;
use crate::ui::keys::{Action, Binding, bind};
use crate::ui::pane::PaneContext;

pub fn panel() -> Box<dyn Panel> {
    ListPanel::<Marks>::boxed()
}

#[derive(Default)]
struct Marks;

impl Listing for Marks {
    const TITLE: &'static str = "Marks";

    fn keys(&self) -> Vec<Binding> {
        vec![bind("c", Action::ChangeMark, "change"), bind("Delete", Action::RemoveMark, "remove")]
    }

    fn list<'a>(&'a self, PaneContext { document, timeline, pane }: PaneContext<'a>) -> List<'a> {
        let added = &document.book.marks;
        let recorded = pane.recorded_marks(document, timeline);
        let whose =
            if document.shows_marks_by_thread() { "recorded by the current thread" } else { "recorded" };
        let heading = format!(
            "{}, then {} {whose}",
            units::counted(added.len() as u64, "added mark"),
            units::count(recorded.len() as u64)
        );
        let mark = move |index: usize| added.get(index).unwrap_or_else(|| recorded.get(index - added.len()));
        let row = move |index: usize| MarkRow::new(timeline.clock, mark(index));
        let is_working = false;
        List::new(heading, added.len() + recorded.len(), row, move |index| {
            JumpTarget::Mark(mark(index).clone())
        })
        .if_empty(is_working, "m marks the cursor or the selection, and saves the mark into the trace.")
    }
}
