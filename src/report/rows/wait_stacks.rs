//! The columns that say in which code a thread waited, and from which code it was woken.
//!
//! A `Code` is a trace's stacks with the function names found for them.

use runlane_analysis::code::{Code, Depth};
use runlane_trace::stacks::StackId;
use serde_json::Value;

use crate::report::code::{WaitStacks, frames_json, function_name};
use crate::report::table::Column;
use crate::report::table::Kind::Text;

/// The title of the function column, by which a table hides it if the trace has no stacks.
pub const FUNCTION_COLUMN: &str = "in";

/// The values of the stack columns for one wait. The default is for a trace without stacks.
#[derive(Clone, Debug, Default)]
pub struct WaitStackCells {
    function: Option<String>,
    kind: Option<&'static str>,
    stack: Value,
    waker_stack: Value,
}

impl WaitStackCells {
    pub fn new(code: &Code, wait: WaitStacks) -> WaitStackCells {
        let frames = |stack: Option<StackId>| {
            stack.map(|stack| frames_json(code, code.folded(stack, Depth::Whole))).into()
        };
        WaitStackCells {
            function: wait.stack.map(|stack| function_name(code, code.own_function(stack))),
            kind: wait.kind(code).map(|kind| kind.name()),
            stack: frames(wait.stack),
            waker_stack: frames(wait.waker_stack),
        }
    }
}

/// Gives a row type the stack columns.
pub trait HasWaitStacks: Sized {
    fn stacks(&self) -> &WaitStackCells;

    fn function_column() -> Column<Self> {
        Column::for_people(FUNCTION_COLUMN, Text(18), |row| row.stacks().function.clone().into())
    }

    /// The columns for programs. They go last, so that the earlier columns of a CSV keep their positions.
    fn stack_columns() -> Vec<Column<Self>> {
        vec![
            Column::for_programs("function", |row| row.stacks().function.clone().into()),
            Column::for_programs("wait_kind", |row| row.stacks().kind.into()),
            Column::for_programs("stack", |row| row.stacks().stack.clone()),
            Column::for_programs("waker_stack", |row| row.stacks().waker_stack.clone()),
        ]
    }
}
