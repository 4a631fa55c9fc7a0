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

/// Rows are made as they are written, so a million take no more memory than one.
pub struct Table<Rows> {
    pub columns: &'static [Column],
    pub rows: Rows,
}

impl<Rows: IntoIterator<Item = Vec<Value>> + Clone> Table<Rows> {
    pub fn write(&self, format: ReportFormat, out: &mut dyn Write) -> io::Result<()> {
        match format {
            ReportFormat::Table => self.text_lines().try_for_each(|line| writeln!(out, "{line}")),
            ReportFormat::Json => self.write_json(out),
            ReportFormat::Csv => self.write_csv(out),
        }
    }

    fn for_programs(&self) -> impl Iterator<Item = impl Iterator<Item = (&'static str, Value)>> {
        let keys = self.columns.iter().map(|column| column.key);
        self.rows.clone().into_iter().map(move |row| keys.clone().zip(row).filter(|(key, _)| !key.is_empty()))
    }

    pub fn to_json(&self) -> Value {
        self.for_programs().map(Value::from_iter).collect()
    }

    fn write_json(&self, out: &mut dyn Write) -> io::Result<()> {
        let mut is_empty = true;
        for row in self.for_programs() {
            let object = json_text(&Value::from_iter(row), true).replace('\n', "\n  ");
            write!(out, "{}\n  {object}", if is_empty { "[" } else { "," })?;
            is_empty = false;
        }
        out.write_all(if is_empty { b"[]\n" } else { b"\n]\n" })
    }

    fn write_csv(&self, out: &mut dyn Write) -> io::Result<()> {
        // The writer's own errors would hide a closed pipe.
        let unwrapped = |error: csv::Error| match error.into_kind() {
            csv::ErrorKind::Io(error) => error,
            other => io::Error::other(format!("{other:?}")),
        };
        let mut writer = csv::Writer::from_writer(out);
        let keys = self.columns.iter().map(|column| column.key).filter(|key| !key.is_empty());
        writer.write_record(keys).map_err(unwrapped)?;
        for row in self.for_programs() {
            writer.write_record(row.map(|(_, value)| csv_cell(&value))).map_err(unwrapped)?;
        }
        writer.flush()
    }

    pub fn to_text(&self) -> String {
        self.text_lines().map(|line| line + "\n").collect()
    }

    /// The titles, then each row.
    fn cells(&self) -> impl Iterator<Item = Vec<String>> {
        let is_shown = |column: &Column| !column.title.is_empty();
        let titles =
            self.columns.iter().filter(|column| is_shown(column)).map(|column| column.title.to_owned());
        let show = move |row: Vec<Value>| {
            let shown = self.columns.iter().zip(&row).filter(|(column, _)| is_shown(column));
            shown.map(|(column, value)| column.show(value)).collect()
        };
        [titles.collect()].into_iter().chain(self.rows.clone().into_iter().map(show))
    }

    /// The rows are made twice, since each column is as wide as its widest cell.
    fn text_lines(&self) -> impl Iterator<Item = String> {
        let shown: Vec<&Column> = self.columns.iter().filter(|column| !column.title.is_empty()).collect();
        let mut widths = vec![0; shown.len()];
        for cells in self.cells() {
            for (width, cell) in widths.iter_mut().zip(cells) {
                *width = cell.width().max(*width);
            }
        }
        self.cells().map(move |cells| {
            let pad = |at: usize| padded(&cells[at], widths[at], shown[at].is_numeric());
            (0..shown.len()).map(pad).collect::<Vec<String>>().join("  ").trim_end().to_owned()
        })
    }
}

pub fn csv_cell(value: &Value) -> String {
    match value {
        Value::Null => String::new(),
        Value::String(text) => spreadsheet_safe(text),
        other => json_text(other, false),
    }
}
