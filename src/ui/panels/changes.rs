//! The Changes panel: what differs between the two sides of a comparison. A row shows a typical case on both.
//!
//! Two traces, or two marked ranges of one trace, are being compared. Each is a *side*, before or after, with a pane of
//! its own. A *case* is one occurrence of a change.

use super::list::{List, ListPanel, Listing};
use super::{JumpTarget, Panel};
use crate::report::changes::{Changes, DescribedChange};
use crate::report::rows::ChangeRow;
use crate::ui::pane::PaneContext;

pub const TITLE: &str = "Changes";

pub fn panel() -> Box<dyn Panel> {
    ListPanel::<ChangeList>::boxed()
}

#[derive(Default)]
struct ChangeList;

fn changes<'a>(context: PaneContext<'a>) -> Option<&'a Changes> {
    Some(&context.pane.paired.as_ref()?.compared.as_ref()?.changes)
}

impl Listing for ChangeList {
    const TITLE: &'static str = TITLE;
    const STAYS_OPEN: bool = true;
    const ROW_SUMMARY_LINES: usize = 2;

    fn has_tab(&self, context: PaneContext) -> bool {
        context.pane.paired.is_some()
    }

    fn row_summary(&self, row: usize, context: PaneContext) -> Option<String> {
        Some(changes(context)?.significant().get(row)?.summary())
    }

    fn list<'a>(&'a self, context: PaneContext<'a>) -> List<'a> {
        let changes = changes(context);
        let is_stopped = context.pane.paired.as_ref().is_some_and(|paired| paired.is_stopped);
        let rows: &[DescribedChange] = changes.map_or(&[], Changes::significant);
        let heading = changes.map(Changes::verdict).unwrap_or_default();
        let remarks = changes.map(|changes| changes.remarks().collect::<Vec<_>>().join(" "));
        List::new(heading, rows.len(), |index| ChangeRow(&rows[index]), JumpTarget::Change).if_empty(
            changes.is_none() && !is_stopped,
            remarks.as_deref().unwrap_or("The comparison was stopped. B starts it again."),
        )
    }
}
