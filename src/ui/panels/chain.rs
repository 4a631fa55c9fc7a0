//! The Chain panel: the wakers behind a wait. It appears once there is a chain.
//!
//! The chain goes from a thread that waited to the thread that woke it, to that one's waker, and so on. Each waker is a
//! *hop*.

use runlane_analysis::code::Weighing;
use runlane_analysis::graph::chain::Chain;

use super::list::{List, ListPanel, Listing};
use super::{JumpTarget, Panel};
use crate::report::explain;
use crate::report::rows::{ChainRow, FUNCTION_COLUMN};
use crate::ui::keys::{Action, Binding, bind};
use crate::ui::pane::PaneContext;

pub const TITLE: &str = "Chain";

pub fn panel() -> Box<dyn Panel> {
    ListPanel::<Wakers>::boxed()
}

#[derive(Default)]
struct Wakers;

/// Where a row leads. The first row is the thread that waited, and each later one a waker.
fn target(chain: &Chain, row: usize) -> JumpTarget {
    match row.checked_sub(1).map(|hop| chain.hops[hop]) {
        Some(hop) => JumpTarget::Thread(hop.thread, Some(hop.gave.time)),
        None => JumpTarget::Thread(chain.first.thread, Some(chain.first.wake.time)),
    }
}

impl Listing for Wakers {
    const TITLE: &'static str = TITLE;
    const STAYS_OPEN: bool = true;

    fn has_tab(&self, context: PaneContext) -> bool {
        context.pane.trail.chain.is_some()
    }

    fn keys(&self) -> Vec<Binding> {
        vec![
            bind("P", Action::PinChain, "pin"),
            bind("M", Action::MarkChain, "mark"),
            bind("y", Action::Copy, "copy"),
        ]
    }

    fn list<'a>(&'a self, PaneContext { document, timeline, pane }: PaneContext<'a>) -> List<'a> {
        let chain = pane.trail.chain.as_ref().expect("it is offered only with a chain");
        let rows = ChainRow::all(timeline, document.code(), chain);
        List::new(
            explain::chain_heading(timeline, chain),
            rows.len(),
            move |row| rows[row].clone(),
            |row| target(chain, row),
        )
        .with_column_if(FUNCTION_COLUMN, document.code().is_some_and(|code| code.has(Weighing::OffCpu)))
        .with_footer(Some(explain::chain_ending(timeline, chain)))
    }
}
