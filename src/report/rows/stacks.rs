//! The rows of `runlane stacks`: a stack, a function or a module, with its weight.
//!
//! A *profile* is a list of stacks with their weights. A `Code` is a trace's stacks with the function names found for
//! them.

use runlane_analysis::code::{Code, CodeWeight, FunctionId, StackWeight, Weighed};
use serde_json::Value;

use crate::report::code::{frames_json, function_name, module_label};
use crate::report::table::Kind::{Count, Formatted, Text};
use crate::report::table::{Column, Row};
use crate::report::units;

/// What is needed to format the weights of one profile.
#[derive(Clone, Copy)]
pub struct Scale<'a> {
    pub code: &'a Code,
    /// The total weight of the profile, which shares are relative to.
    pub whole: u64,
    /// Weights are nanoseconds. Otherwise they count events.
    pub is_time: bool,
}

impl<'a> Scale<'a> {
    pub fn new(code: &'a Code, profile: &[StackWeight], is_time: bool) -> Scale<'a> {
        Scale {
            code,
            whole: profile.iter().fold(0, |sum, weighed| sum.saturating_add(weighed.weight.total)),
            is_time,
        }
    }

    pub fn amount(&self, weight: u64) -> String {
        if self.is_time { units::duration(weight) } else { units::count(weight) }
    }

    pub fn share(&self, weight: u64) -> String {
        units::percent(weight, self.whole)
    }

    /// The weight for a column of nanoseconds, or null if weights count events.
    fn nanos(&self, weight: u64) -> Value {
        if self.is_time { weight.into() } else { Value::Null }
    }

    /// The weight for a column of events, or null if weights are times.
    fn events(&self, weight: u64) -> Value {
        if self.is_time { Value::Null } else { weight.into() }
    }
}

/// One stack, for programs only. People get a block of lines from `profile::text`.
#[derive(Clone, Copy)]
pub struct StackRow<'a> {
    pub scale: Scale<'a>,
    pub weighed: &'a Weighed,
    pub is_wait: bool,
}

impl Row for StackRow<'_> {
    fn columns() -> Vec<Column<Self>> {
        vec![
            Column::for_programs("frames", |row| frames_json(row.scale.code, row.weighed.stack)),
            Column::for_programs("count", |row| row.weighed.weight.count.into()),
            Column::for_programs("total_ns", |row| row.scale.nanos(row.weighed.weight.total)),
            Column::for_programs("max_ns", |row| row.scale.nanos(row.weighed.weight.max)),
            Column::for_programs("total_events", |row| row.scale.events(row.weighed.weight.total)),
            Column::for_programs("wait_kind", |row| {
                let kind = if row.is_wait { row.scale.code.wait_kind(row.weighed.stack) } else { None };
                kind.map(|kind| kind.name()).into()
            }),
        ]
    }
}

/// The self and total weights of a function or a module. `Key` is a `FunctionId`, or a `u32` that indexes the
/// modules.
#[derive(Clone, Copy)]
pub struct TallyRow<'a, Key> {
    pub scale: Scale<'a>,
    pub tally: CodeWeight<Option<Key>>,
}

impl<Key> TallyRow<'_, Key> {
    fn weight_columns() -> Vec<Column<Self>> {
        vec![
            Column::for_people("self", Formatted, |row| row.scale.amount(row.tally.own.total).into()),
            Column::for_people("share", Formatted, |row| row.scale.share(row.tally.own.total).into()),
            Column::for_people("total", Formatted, |row| row.scale.amount(row.tally.total.total).into()),
            Column::for_people("share", Formatted, |row| row.scale.share(row.tally.total.total).into()),
            Column::new("self_count", "count", Count, |row| row.tally.own.count.into()),
            Column::for_programs("self_ns", |row| row.scale.nanos(row.tally.own.total)),
            Column::for_programs("total_count", |row| row.tally.total.count.into()),
            Column::for_programs("total_ns", |row| row.scale.nanos(row.tally.total.total)),
            Column::for_programs("self_events", |row| row.scale.events(row.tally.own.total)),
            Column::for_programs("total_events", |row| row.scale.events(row.tally.total.total)),
        ]
    }
}

impl Row for TallyRow<'_, FunctionId> {
    fn columns() -> Vec<Column<Self>> {
        let mut columns: Vec<Column<Self>> = vec![
            Column::for_programs("function", |row| {
                row.tally.key.map(|function| &*row.scale.code.functions[function].name).into()
            }),
            Column::for_programs("module", |row| {
                row.tally.key.and_then(|function| row.scale.code.functions.module_name(function)).into()
            }),
        ];
        columns.extend(Self::weight_columns());
        columns.push(Column::for_people("module", Text(18), |row| {
            row.tally.key.map(|function| module_label(row.scale.code.functions.module_name(function))).into()
        }));
        columns.push(Column::for_people("function", Text(20), |row| {
            function_name(row.scale.code, row.tally.key).into()
        }));
        columns
    }
}

impl<'a> TallyRow<'a, u32> {
    fn name(&self) -> Option<&'a str> {
        Some(&self.scale.code.functions.modules[self.tally.key? as usize])
    }
}

impl Row for TallyRow<'_, u32> {
    fn columns() -> Vec<Column<Self>> {
        let mut columns: Vec<Column<Self>> = vec![Column::for_programs("module", |row| row.name().into())];
        columns.extend(Self::weight_columns());
        columns.push(Column::for_people("module", Text(20), |row| module_label(row.name()).into()));
        columns
    }
}
