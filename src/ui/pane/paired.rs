//! The state of a pane that is one side of a comparison.
//!
//! Two traces, or two marked ranges of one trace, are being compared. Each is a *side*, before or after, with a pane of
//! its own.

use std::sync::Arc;

use runlane_analysis::compare::Difference;

use crate::report::changes::Changes;

/// The result of a comparison, which both panes share.
pub struct Compared {
    pub changes: Changes,
    /// The flame graphs of both sides merged, one for each metric that both have stacks for.
    pub differences: Vec<Difference>,
}

#[derive(Clone)]
pub struct Paired {
    /// `BEFORE` or `AFTER`.
    pub side: usize,
    /// Whether the two panes' cursors and views move together.
    pub is_tied: bool,
    /// Whether the user stopped the comparison before it had a result.
    pub is_stopped: bool,
    pub compared: Option<Arc<Compared>>,
}
