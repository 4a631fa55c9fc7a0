//! The columns that say in which code a thread stood.

use runlane_analysis::code::{Code, Depth};
use runlane_trace::stacks::StackId;
use serde_json::Value;

use crate::report::code::{Whereabouts, frames_json, function_name};
use crate::report::table::Column;
use crate::report::table::Kind::Text;

/// The title of the one that people see, for tables to hide where there are no stacks.
pub const IN_CODE: &str = "in";

#[derive(Clone, Debug, Default)]
pub struct InCode {
    function: Option<String>,
    kind: Option<&'static str>,
    stack: Value,
    waker_stack: Value,
}

impl InCode {
    pub fn new(code: &Code, place: Whereabouts) -> InCode {
        let frames = |stack: Option<StackId>| {
            stack.map(|stack| frames_json(code, code.folded(stack, Depth::Whole))).into()
        };
        InCode {
            function: place.stack.map(|stack| function_name(code, code.own_function(stack))),
            kind: place.kind(code).map(|kind| kind.name()),
            stack: frames(place.stack),
            waker_stack: frames(place.waker_stack),
        }
    }
}

pub trait Located: Sized {
    fn in_code(&self) -> &InCode;

    fn function_column() -> Column<Self> {
        Column::for_people(IN_CODE, Text(18), |row| row.in_code().function.clone().into())
    }

    /// They come last, so that the earlier columns of a CSV keep their places.
    fn stack_columns() -> Vec<Column<Self>> {
        vec![
            Column::for_programs("function", |row| row.in_code().function.clone().into()),
            Column::for_programs("wait_kind", |row| row.in_code().kind.into()),
            Column::for_programs("stack", |row| row.in_code().stack.clone()),
            Column::for_programs("waker_stack", |row| row.in_code().waker_stack.clone()),
        ]
    }
}
