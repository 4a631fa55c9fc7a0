//! The Slices panel: slices summed and ranked by name, or listed one by one in time order.
//!
//! A *slice* is a named piece of a program's or the kernel's work. Slices are part of the *activity*, which is what a
//! trace holds beside scheduling. A *scope* is the time range and the threads that a query covers.

use std::cmp::Reverse;

use runlane_analysis::activity::Scope;
use runlane_analysis::activity::slices::{self, NameTally};
use runlane_model::activity::SliceId;

use super::list::{List, ListPanel, Listing, scope_in_words, scope_of};
use super::{JumpTarget, Panel};
use crate::report::rows::{SliceNameRow, SliceRow};
use crate::report::units;
use crate::ui::jobs::BackgroundQuery;
use crate::ui::keys::{Action, Binding, bind};
use crate::ui::pane::PaneContext;

const SORT: &str = "sort";
/// The title of a column to sort by, and how to get its value.
type SortColumn = (&'static str, fn(&NameTally) -> u64);
const ORDERS: [SortColumn; 6] = [
    ("total", |tally| tally.total),
    ("self", |tally| tally.own),
    ("longest", |tally| tally.longest),
    ("p99", |tally| tally.p99),
    ("median", |tally| tally.median),
    ("count", |tally| tally.count),
];

pub const TITLE: &str = "Slices";

pub fn panel() -> Box<dyn Panel> {
    ListPanel::<SlicesList>::boxed()
}

#[derive(Default)]
struct SlicesList {
    is_by_time: bool,
    /// An index into `ORDERS`.
    order: usize,
    /// What the slices' names must contain.
    text: String,
    by_name: BackgroundQuery<(Scope, usize, String), Vec<NameTally>>,
    by_time: BackgroundQuery<(Scope, String), Vec<SliceId>>,
}

impl Listing for SlicesList {
    const TITLE: &'static str = TITLE;

    fn has_tab(&self, context: PaneContext) -> bool {
        context.document.has_slices()
    }

    fn keys(&self) -> Vec<Binding> {
        let view =
            bind("Space", Action::PanelKey("view"), if self.is_by_time { "by name" } else { "list all" });
        vec![
            bind("o", Action::PanelKey(SORT), "sort"),
            view,
            bind("f", Action::PanelKey(super::list::FIND), "find"),
        ]
    }

    fn act(&mut self, name: &str) {
        if name == SORT && !self.is_by_time {
            self.order = (self.order + 1) % ORDERS.len();
        } else {
            self.is_by_time = !self.is_by_time;
        }
    }

    fn search_text(&mut self) -> Option<&mut String> {
        Some(&mut self.text)
    }

    fn update(&mut self, context: PaneContext) {
        let Some(activity) = context.document.activity_loader.loaded.clone() else { return };
        let reader = &context.document.reader;
        if self.is_by_time {
            self.by_time.ask(
                (scope_of(context), self.text.clone()),
                reader,
                move |timeline, (scope, text), monitor| {
                    slices::by_time(&activity, timeline, &scope, &activity.names.having(&text), monitor)
                },
            );
            return;
        }
        self.by_name.ask(
            (scope_of(context), self.order, self.text.clone()),
            reader,
            move |timeline, (scope, order, text), monitor| {
                let mut tallies = slices::by_name(&activity, timeline, &scope, monitor);
                let wanted = activity.names.having(&text);
                tallies.retain(|tally| wanted[tally.name.at()]);
                let (_, value_of) = ORDERS[order];
                tallies.sort_by_key(|tally| Reverse(value_of(tally)));
                tallies
            },
        );
    }

    fn cancel(&mut self) -> bool {
        let was_ranking = self.by_name.cancel();
        let was_listing = self.by_time.cancel();
        was_ranking || was_listing
    }

    fn list<'a>(&'a self, PaneContext { document, timeline, pane }: PaneContext<'a>) -> List<'a> {
        let activity = document.activity().expect("it is offered only with slices");
        let named = if self.text.is_empty() {
            String::new()
        } else {
            format!(" named '{}'", crate::report::text::printable(&self.text))
        };
        if self.is_by_time {
            let ids = self.by_time.answer().map_or(&[][..], Vec::as_slice);
            let heading =
                format!("{}{named} in {}", units::counted(ids.len() as u64, "slice"), scope_in_words(pane));
            return List::new(
                heading,
                ids.len(),
                |index| SliceRow::new(activity, timeline, ids[index]),
                |index| JumpTarget::Slice(ids[index]),
            )
            .if_empty(self.by_time.is_working(), "None.");
        }
        let tallies = self.by_name.answer().map_or(&[][..], Vec::as_slice);
        let heading = format!("Slices{named} in {}. Enter goes to the slowest", scope_in_words(pane));
        let (sorted_column, _) = ORDERS[self.order];
        List::new(
            heading,
            tallies.len(),
            move |index| SliceNameRow { activity, tally: &tallies[index] },
            |index| JumpTarget::Slice(tallies[index].slowest),
        )
        .sorted_by(sorted_column)
        .if_empty(self.by_name.is_working(), "None.")
    }
}
