//! The rows of `runlane compare`: one for each change between the two sides.
//!
//! Two traces, or two ranges of one, are being compared; each is a *side*. A change's *subject* is what was measured.
//! Its cause is *shown* if the trace proves it, and otherwise only *likely*.

use runlane_analysis::compare::{AFTER, BEFORE};
use serde_json::{Value, json};

use crate::report::changes::{
    DescribedChange, direction_name, figure, kind_name, metric_name_and_unit, ratio,
};
use crate::report::table::Kind::{Formatted, Text};
use crate::report::table::{Column, Row};

pub struct ChangeRow<'a>(pub &'a DescribedChange);

impl ChangeRow<'_> {
    /// A typical case on one side as JSON, or null.
    fn example(&self, side: usize) -> Value {
        let Some(example) = &self.0.examples[side] else { return Value::Null };
        let [start, end] = example.ends;
        json!({"tid": example.tid, "at_ns": start, "end_ns": end})
    }
}

impl Row for ChangeRow<'_> {
    fn columns() -> Vec<Column<Self>> {
        vec![
            Column::new("direction", "change", Text(8), |row| direction_name(row.0.change.direction).into()),
            Column::new("subject", "subject", Text(36), |row| row.0.subject.clone().into()),
            Column::for_programs("kind", |row| kind_name(row.0.change.subject.kind).into()),
            Column::for_programs("name", |row| row.0.change.subject.name.clone().into()),
            Column::for_programs("process", |row| {
                Some(row.0.change.subject.process.clone()).filter(|name| !name.is_empty()).into()
            }),
            Column::new("metric", "metric", Text(8), |row| {
                let (name, _) = metric_name_and_unit(row.0.change.metric);
                name.into()
            }),
            Column::for_programs("unit", |row| {
                let (_, unit) = metric_name_and_unit(row.0.change.metric);
                unit.into()
            }),
            Column::for_programs("before", |row| row.0.change.figures[BEFORE].into()),
            Column::for_programs("after", |row| row.0.change.figures[AFTER].into()),
            Column::for_people("before", Formatted, |row| figure(&row.0.change, BEFORE).into()),
            Column::for_people("after", Formatted, |row| figure(&row.0.change, AFTER).into()),
            Column::for_people("by", Formatted, |row| ratio(row.0.change.figures).into()),
            Column::for_programs("before_count", |row| {
                row.0.change.counts.map(|counts| counts[BEFORE]).into()
            }),
            Column::for_programs("after_count", |row| row.0.change.counts.map(|counts| counts[AFTER]).into()),
            Column::for_programs("is_significant", |row| row.0.change.is_significant.into()),
            Column::for_programs("p_value", |row| {
                row.0.change.p_value.map(|p_value| p_value.min(1.0)).into()
            }),
            Column::for_programs("cost_ns", |row| row.0.change.cost.into()),
            Column::for_programs("cause", |row| row.0.cause.map(|cause| cause.name()).into()),
            Column::for_programs("certainty", |row| {
                let certainty = if row.0.is_shown { "shown" } else { "likely" };
                if row.0.cause.is_some() { certainty.into() } else { Value::Null }
            }),
            Column::for_programs("culprit", |row| row.0.culprit.clone().into()),
            Column::for_programs("functions", |row| row.0.functions.clone().into()),
            Column::for_programs("summary", |row| row.0.summary().into()),
            Column::for_programs("before_case", |row| row.example(BEFORE)),
            Column::for_programs("after_case", |row| row.example(AFTER)),
            Column::for_people("cause", Text(24), |row| row.0.why().into()),
        ]
    }
}
