//! The Disk panel.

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

pub fn panel() -> Box<dyn Panel> {
    ListPanel::<DiskList>::boxed()
}

#[derive(Default)]
struct DiskList {
    is_by_length: bool,
    /// Their places, and the bytes that they moved.
    requests: BackgroundQuery<(Scope, bool), (Vec<u32>, u64)>,
}

impl Listing for DiskList {
    const TITLE: &'static str = "Disk";

    fn is_available(&self, context: PaneContext) -> bool {
        context.document.activity().is_some_and(|all| !all.disks.requests.is_empty())
    }

    fn keys(&self) -> Vec<Binding> {
        vec![bind("o", Action::PanelKey("sort"), "sort")]
    }

    fn act(&mut self, _: &str) {
        self.is_by_length = !self.is_by_length;
    }

    fn update(&mut self, context: PaneContext) {
        let Some(all) = context.document.activity_loader.loaded.clone() else { return };
        self.requests.ask(
            (scope_of(context), self.is_by_length),
            &context.document.reader,
            move |timeline, (scope, is_by_length), _| {
                let mut places = disk::by_time(&all, timeline, &scope);
                let request = |place: &u32| &all.disks.requests[*place as usize];
                places.sort_by_key(|place| {
                    Reverse((is_by_length && request(place).is_complete).then(|| request(place).span.nanos()))
                });
                let transfers = places
                    .iter()
                    .map(request)
                    .filter(|one| matches!(one.operation, DiskOperation::Read | DiskOperation::Write));
                let bytes = transfers.map(|one| one.bytes).capped_sum();
                (places, bytes)
            },
        );
    }

    fn cancel(&mut self) -> bool {
        self.requests.cancel()
    }

    fn list<'a>(&'a self, PaneContext { document, timeline, pane }: PaneContext<'a>) -> List<'a> {
        let activity = document.activity().expect("it is offered only with requests");
        let (places, bytes) = self.requests.answer().map_or((&[][..], 0), |(places, bytes)| (places, *bytes));
        let heading = format!(
            "{} for {} in {}",
            units::counted(places.len() as u64, "request"),
            units::bytes(bytes),
            scope_in_words(pane)
        );
        List::new(
            heading,
            places.len(),
            |at| DiskRow::new(activity, timeline, places[at]),
            |at| JumpTarget::Request(places[at]),
        )
        .sorted_by(if self.is_by_length { "length" } else { "" })
        .with_column_if(
            "file",
            activity.disks.requests.iter().take(1000).any(|request| request.file.is_some()),
        )
        .if_empty(self.requests.is_working(), "None.")
    }
}
