//! What changed between two traces, or two ranges of one. docs/compare.md describes the method for users.
//!
//! A comparison has two *sides*, before and after. A *subject* is what is compared: a slice's name, a process, a
//! function, or a *pool* (threads whose names differ only in their numbers). A pool's *work item* is the time from the
//! end of one of a thread's waits for work to the start of its next.
//!
//! 1. `subjects` names the subjects, and finds what both recordings can show. `function_names` matches functions.
//! 2. `figures` measures each side. For each subject it keeps a `series`: a bounded sample of its lengths, or its time
//!    in 60 windows.
//! 3. `changes` tests the differences, with the tests in `statistics`.
//! 4. `reasons` finds a cause for each significant change, by walking only its typical cases.
//! 5. `ranking` puts the changes in order.
//!
//! `flames` makes differential flame graphs.

mod changes;
mod figures;
mod flames;
mod function_names;
mod ranking;
mod reasons;
mod series;
mod statistics;
mod subjects;

pub use changes::{Change, Direction, Metric};
pub use flames::Difference;
pub use reasons::Reason;
pub use series::Case;
pub use subjects::{Common, ComparedSubject, Kind};

use runlane_trace::base::parallel;
use runlane_trace::event::{Span, ThreadIndex};

use self::figures::SideFigures;
use self::function_names::FunctionNames;
use crate::LoadedTrace;

/// The index of the first side in any pair, such as the sides themselves or a change's figures.
pub const BEFORE: usize = 0;
/// The index of the second side in any pair.
pub const AFTER: usize = 1;

/// One side of a comparison: a range of a trace.
pub struct Side<'a> {
    pub loaded: LoadedTrace<'a>,
    pub span: Span,
    /// The threads to compare, sorted. The others only show how the machine itself differed.
    pub threads: Vec<ThreadIndex>,
}

pub struct Comparison {
    /// The significant changes come first, in the order worse, better, appeared, vanished.
    pub changes: Vec<Change>,
    /// How many figures were tested.
    pub compared: usize,
    /// How many of the tested figures are above 0 on both sides.
    pub shared: usize,
    pub common: Common,
    /// How many times as long the median pool's work items took after as before. `None` if there are too few pools.
    pub drift: Option<f64>,
}

/// Compares two sides. The answer is partial if a side's monitor is stopped.
pub fn compare(sides: &[Side; 2]) -> Comparison {
    let common = Common::of(sides);
    let names = FunctionNames::of(sides);
    let recurring = subjects::recurring_slice_names(sides);
    let measure =
        |&side: &usize, (): &mut ()| SideFigures::of(&sides[side], common, &recurring, names.of_side(side));
    let figures: Vec<SideFigures> = parallel::in_order(&[BEFORE, AFTER], measure, |both| both.collect());
    let tested = changes::test_all(sides, [&figures[BEFORE], &figures[AFTER]]);
    let mut changes = tested.changes;
    ranking::sort(&mut changes);
    reasons::add_reasons(sides, &names, &mut changes);
    ranking::demote_consequences(sides, &mut changes);
    Comparison { changes, compared: tested.compared, shared: tested.shared, common, drift: tested.drift }
}
