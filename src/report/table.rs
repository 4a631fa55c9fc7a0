//! Rows of values under named columns, written as aligned text, JSON or CSV.

use std::io::{self, Write};

use serde_json::Value;
use unicode_width::UnicodeWidthStr;

use super::text::{json_text, padded, printable, spreadsheet_safe};
use super::units;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Id,
    /// With the width that it gets on the viewer's screen.
    Text(usize),
    Duration,
    Instant,
    Count,
}

#[derive(Clone, Copy, Debug)]
pub struct Column {
    /// Its name in JSON and CSV. Empty for one that only people see.
    pub key: &'static str,
    /// Empty for one that only programs see.
    pub title: &'static str,
    pub kind: Kind,
}

impl Column {
    pub fn is_numeric(&self) -> bool {
        !matches!(self.kind, Kind::Text(_))
    }

    pub fn show(&self, value: &Value) -> String {
        match (self.kind, value.as_i64()) {
            (Kind::Text(_), _) => printable(value.as_str().unwrap_or_default()),
            (_, None) => "-".to_owned(),
            (Kind::Id, Some(id)) => id.to_string(),
            (Kind::Duration, Some(nanos)) => units::duration(nanos as u64),
            (Kind::Instant, Some(nanos)) => units::instant(nanos),
            (Kind::Count, Some(count)) => units::count(count as u64),
        }
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, clap::ValueEnum)]
pub enum ReportFormat {
    #[default]
    Table,
    Json,
    Csv,
}

pub struct Table {
    pub columns: &'static [Column],
    pub rows: Vec<Vec<Value>>,
}

impl Table {
    pub fn write(&self, format: ReportFormat, out: &mut dyn Write) -> io::Result<()> {
        match format {
            ReportFormat::Table => out.write_all(self.to_text().as_bytes()),
            ReportFormat::Json => writeln!(out, "{}", json_text(&self.to_json(), true)),
            ReportFormat::Csv => out.write_all(&self.to_csv()?),
        }
    }

    fn for_programs<'a>(&self, row: &'a [Value]) -> impl Iterator<Item = (&'static str, &'a Value)> {
        self.columns.iter().map(|column| column.key).zip(row).filter(|(key, _)| !key.is_empty())
    }

    pub fn to_json(&self) -> Value {
        self.rows
            .iter()
            .map(|row| self.for_programs(row).map(|(key, value)| (key, value.clone())).collect::<Value>())
            .collect()
    }

    fn to_csv(&self) -> io::Result<Vec<u8>> {
        let mut writer = csv::Writer::from_writer(Vec::new());
        writer.write_record(self.columns.iter().map(|column| column.key).filter(|key| !key.is_empty()))?;
        for row in &self.rows {
            writer.write_record(self.for_programs(row).map(|(_, value)| match value {
                Value::Null => String::new(),
                Value::String(text) => spreadsheet_safe(text),
                other => json_text(other, false),
            }))?;
        }
        writer.into_inner().map_err(csv::IntoInnerError::into_error)
    }

    pub fn to_text(&self) -> String {
        let shown: Vec<(usize, &Column)> =
            self.columns.iter().enumerate().filter(|(_, column)| !column.title.is_empty()).collect();
        let mut lines: Vec<Vec<String>> =
            vec![shown.iter().map(|(_, column)| column.title.to_owned()).collect()];
        lines.extend(
            self.rows.iter().map(|row| shown.iter().map(|&(at, column)| column.show(&row[at])).collect()),
        );
        let widths: Vec<usize> =
            (0..shown.len()).map(|at| lines.iter().map(|line| line[at].width()).max().unwrap_or(0)).collect();
        let render = |line: &Vec<String>| {
            let cells: Vec<String> = line
                .iter()
                .zip(&widths)
                .zip(&shown)
                .map(|((cell, &width), (_, column))| padded(cell, width, column.is_numeric()))
                .collect();
            cells.join("  ").trim_end().to_owned() + "\n"
        };
        lines.iter().map(render).collect()
    }
}
