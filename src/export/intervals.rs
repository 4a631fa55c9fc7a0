//! Writes every state interval of every thread in a range as CSV or JSON. There can be millions of rows, so they are
//! streamed without going through `report::table`.

use std::io::{self, Write};

use runlane_trace::base::error::Fallible;
use runlane_trace::event::{State, ThreadIndex};

use super::Export;
use crate::report::text::{json_text, spreadsheet_safe};

const COLUMNS: [&str; 12] = [
    "tid",
    "pid",
    "name",
    "process",
    "state",
    "start_ns",
    "end_ns",
    "duration_ns",
    "cpu",
    "priority",
    "reason",
    "waker_tid",
];

enum CellValue {
    Null,
    Number(i64),
    Text(String),
}

fn number(value: Option<impl Into<i64>>) -> CellValue {
    value.map_or(CellValue::Null, |value| CellValue::Number(value.into()))
}

fn text(value: Option<impl ToString>) -> CellValue {
    value.map_or(CellValue::Null, |value| CellValue::Text(value.to_string()))
}

/// Calls `write` with the cells of each interval, clipped to the range, in the order of [`COLUMNS`].
fn for_each_row(export: &Export, mut write: impl FnMut([CellValue; 12]) -> io::Result<()>) -> Fallible<()> {
    let Export { timeline, span: range, filter, monitor, .. } = *export;
    monitor.begin("writing", timeline.threads.len() as u64);
    for index in filter.threads(timeline) {
        let thread = timeline.thread(index);
        let process = timeline.process_of(index);
        for interval in timeline.lane(index).intervals_in(range) {
            monitor.advance_to(index.0.into())?;
            let span = interval.span.clipped_to(range);
            // Skip an interval that only touches an edge of the range, but keep one that truly has no length.
            if span.nanos() == 0 && span != interval.span {
                continue;
            }
            let (cpu, priority, reason) = match interval.state {
                State::Running { cpu, priority, .. } => (cpu, priority, None),
                State::Ready { cause, .. } => (None, None, Some(cause.name().to_owned())),
                State::Waiting(reason) => (None, None, Some(reason.to_string())),
                State::Unknown => (None, None, None),
            };
            let waker: Option<ThreadIndex> = interval.state.wake().and_then(|wake| wake.waker.thread());
            write([
                number(Some(thread.tid.0)),
                number(process.map(|process| process.pid.0)),
                text(thread.name.as_ref()),
                text(process.and_then(|process| process.name.as_ref())),
                text(Some(interval.state.name())),
                CellValue::Number(timeline.clock.since_zero(span.from)),
                CellValue::Number(timeline.clock.since_zero(span.to)),
                CellValue::Number(span.nanos() as i64),
                number(cpu),
                number(priority),
                text(reason),
                number(waker.map(|waker| timeline.thread(waker).tid.0)),
            ])?;
        }
    }
    Ok(())
}

pub fn write_csv(export: &Export, out: &mut impl Write) -> Fallible<()> {
    let mut writer = csv::Writer::from_writer(out);
    writer.write_record(COLUMNS).map_err(io::Error::from)?;
    let mut digits = Vec::new();
    for_each_row(export, |cells| {
        for cell in cells {
            match cell {
                CellValue::Null => writer.write_field("")?,
                CellValue::Number(number) => {
                    digits.clear();
                    write!(digits, "{number}")?;
                    writer.write_field(&digits)?
                }
                CellValue::Text(text) => writer.write_field(spreadsheet_safe(&text))?,
            }
        }
        // An empty record ends the row.
        Ok(writer.write_record(None::<&[u8]>)?)
    })?;
    Ok(writer.flush()?)
}

pub fn write_json(export: &Export, out: &mut impl Write) -> Fallible<()> {
    let mut separator = "";
    out.write_all(b"[")?;
    for_each_row(export, |cells| {
        write!(out, "{separator}\n{{")?;
        separator = ",";
        for (position, (key, cell)) in COLUMNS.iter().zip(cells).enumerate() {
            write!(out, "{}\"{key}\":", if position == 0 { "" } else { "," })?;
            match cell {
                CellValue::Null => write!(out, "null")?,
                CellValue::Number(number) => write!(out, "{number}")?,
                CellValue::Text(text) => {
                    let is_pretty = false;
                    write!(out, "{}", json_text(&text.into(), is_pretty))?
                }
            }
        }
        write!(out, "}}")
    })?;
    Ok(out.write_all(b"\n]\n")?)
}
