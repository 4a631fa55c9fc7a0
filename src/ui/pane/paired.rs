//! What a pane knows of being one side of a comparison.

use std::sync::Arc;

use runlane_analysis::compare::Difference;

use crate::report::changes::Changes;

pub struct Compared {
    pub changes: Changes,
    pub differences: Vec<Difference>,
}

#[derive(Clone)]
pub struct Paired {
    pub side: usize,
    /// The two scrub together.
    pub is_tied: bool,
    pub is_stopped: bool,
    pub compared: Option<Arc<Compared>>,
}
