//! What changed between two traces, or two ranges of one. docs/compare.md gives the method in words.

mod changes;
mod flames;
mod glossary;
mod ranking;
mod reasons;
mod series;
mod statistics;
mod subjects;
mod tally;

pub use changes::{Change, Direction, Metric};
pub use flames::Difference;
pub use reasons::Reason;
pub use series::Case;
pub use subjects::{Common, Kind, Subject};

use runlane_trace::base::parallel;
use runlane_trace::event::{Span, ThreadIndex};

use self::glossary::Glossary;
use self::tally::Tally;
use crate::LoadedTrace;

/// Places in each pair of things.
pub const BEFORE: usize = 0;
pub const AFTER: usize = 1;

pub struct Side<'a> {
    pub loaded: LoadedTrace<'a>,
    pub span: Span,
    /// In order. The others only show how the machine itself differed.
    pub threads: Vec<ThreadIndex>,
}

pub struct Comparison {
    /// The significant ones first: worse, better, appeared, vanished.
    pub changes: Vec<Change>,
    /// How many figures were set against each other.
    pub compared: usize,
    /// Of those, how many are on both sides.
    pub shared: usize,
    pub common: Common,
    /// How many times as long most pools' work took in the second. `None` if there are too few to tell.
    pub drift: Option<f64>,
}

/// Partial if a side's monitor is stopped.
pub fn compare(sides: &[Side; 2]) -> Comparison {
    let common = Common::of(sides);
    let glossary = Glossary::of(sides);
    let recurring = subjects::recurring_slice_names(sides);
    let tally =
        |&side: &usize, (): &mut ()| Tally::of(&sides[side], common, &recurring, glossary.of_side(side));
    let tallies: Vec<Tally> = parallel::in_order(&[BEFORE, AFTER], tally, |both| both.collect());
    let judged = changes::judge(sides, [&tallies[BEFORE], &tallies[AFTER]]);
    let mut changes = judged.changes;
    ranking::sort(&mut changes);
    reasons::add(sides, &glossary, &mut changes);
    ranking::put_consequences_later(sides, &mut changes);
    Comparison { changes, compared: judged.compared, shared: judged.shared, common, drift: judged.drift }
}
