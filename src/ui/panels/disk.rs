//! The Disk panel: the disk requests within the selection, by time or by length.
//!
//! The *activity* is what a trace holds beside scheduling: slices, counters, interrupts and disk requests. A *scope* is
//! the time range and the threads that a query covers.

use std::cmp::Reverse;

use runlane_analysis::activity::{Scope, disk};
use runlane_trace::base::capped::CappedSum;
use runlane_trace::event::DiskOperation;

use super::list::{List, ListPanel, Listing, scope_in_words, scope_of};
use super::{JumpTarget, Panel};
use crate::report::rows::DiskRow;
use crate::report::units;
use crate::ui::jobs::BackgroundQuery;
use crate::ui::keys::{Action, Binding, bind};
use crate::ui::pane::PaneContext;

/// How many requests are checked for a file name, to decide whether to show that column.
const PROBED_FOR_FILES: usize = 1000;

pub fn panel() -> Box<dyn Panel> {
    ListPanel::<DiskList>::boxed()
}

#[derive(Default)]
struct DiskList {
    is_by_length: bool,
    /// The requests' indices, and the bytes that they read and wrote.
    /// The `bool` is `is_by_length`.
    requests: BackgroundQuery<(Scope, bool), (Vec<u32>, u64)>,
}

impl Listing for DiskList {
    const TITLE: &'static str = "Disk";

    fn has_tab(&self, context: PaneContext) -> bool {
        context.document.activity().is_some_and(|activity| !activity.disks.requests.is_empty())
    }

    fn keys(&self) -> Vec<Binding> {
        vec![bind("o", Action::PanelKey("sort"), "sort")]
    }

    fn act(&mut self, _: &str) {
        self.is_by_length = !self.is_by_length;
    }

    fn update(&mut self, context: PaneContext) {
        let Some(activity) = context.document.activity_loader.loaded.clone() else { return };
        self.requests.ask(
            (scope_of(context), self.is_by_length),
            &context.document.reader,
            move |timeline, (scope, is_by_length), _| {
                let mut indices = disk::by_time(&activity, timeline, &scope);
                let request = |index: &u32| &activity.disks.requests[*index as usize];
                if is_by_length {
                    indices.sort_by_key(|index| {
                        Reverse(request(index).is_complete.then(|| request(index).span.nanos()))
                    });
                }
                let transfers = indices.iter().map(request).filter(|request| {
                    matches!(request.operation, DiskOperation::Read | DiskOperation::Write)
                });
                let bytes = transfers.map(|request| request.bytes).capped_sum();
                (indices, bytes)
            },
        );
    }

    fn cancel(&mut self) -> bool {
        self.requests.cancel()
    }

    fn list<'a>(&'a self, PaneContext { document, timeline, pane }: PaneContext<'a>) -> List<'a> {
        let activity = document.activity().expect("it is offered only with requests");
        let (indices, bytes) =
            self.requests.answer().map_or((&[][..], 0), |(indices, bytes)| (indices, *bytes));
        let heading = format!(
            "{} for {} in {}",
            units::counted(indices.len() as u64, "request"),
            units::bytes(bytes),
            scope_in_words(pane)
        );
        List::new(
            heading,
            indices.len(),
            |row| DiskRow::new(activity, timeline, indices[row]),
            |row| JumpTarget::Request(indices[row]),
        )
        .sorted_by(if self.is_by_length { "length" } else { "" })
        .with_column_if(
            "file",
            activity.disks.requests.iter().take(PROBED_FOR_FILES).any(|request| request.file.is_some()),
        )
        .if_empty(self.requests.is_working(), "None.")
    }
}
