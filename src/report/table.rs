//! Tables: rows of values under named columns, written as aligned text, JSON or CSV.
//!
//! A type becomes a table by implementing [`Row`]. Each column may appear for people (text), for programs (JSON and
//! CSV), or for both.

use std::io::{self, Write};

use serde_json::Value;
use unicode_width::UnicodeWidthStr;

use super::text::{json_text, padded, printable, spreadsheet_safe};
use super::units;

/// How a column's values are formatted for people.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    /// A whole number without thousands separators, such as a tid.
    Id,
    /// Left-aligned text, with the column's width in the viewer.
    Text(usize),
    /// A length of time in nanoseconds.
    Duration,
    /// Nanoseconds from time zero.
    Instant,
    Count,
    Bytes,
    /// A counter's value, which may be negative or fractional.
    Level,
    /// A number that is already formatted, such as `12.5%` or `3.20 ms`. It is right-aligned.
    Formatted,
}

pub trait Row: Sized {
    fn columns() -> Vec<Column<Self>>;
}

pub struct Column<R> {
    /// The column's name in JSON and CSV. `None` leaves it out of those.
    key: Option<&'static str>,
    /// The column's heading for people. `None` leaves it out of text tables.
    pub title: Option<&'static str>,
    pub kind: Kind,
    value: fn(&R) -> Value,
}

impl<R> Column<R> {
    /// A column for both people and programs.
    pub fn new(key: &'static str, title: &'static str, kind: Kind, value: fn(&R) -> Value) -> Self {
        Column { key: Some(key), title: Some(title), kind, value }
    }

    pub fn for_people(title: &'static str, kind: Kind, value: fn(&R) -> Value) -> Self {
        Column { key: None, title: Some(title), kind, value }
    }

    pub fn for_programs(key: &'static str, value: fn(&R) -> Value) -> Self {
        Column { key: Some(key), title: None, kind: Kind::Id, value }
    }

    pub fn hidden_from_people(self) -> Self {
        Column { title: None, ..self }
    }

    fn format_cell(&self, row: &R) -> String {
        let value = (self.value)(row);
        match (self.kind, value.as_i64()) {
            (Kind::Text(_), _) => printable(value.as_str().unwrap_or_default()),
            (Kind::Formatted, _) => value.as_str().unwrap_or_default().to_owned(),
            (Kind::Level, None) if let Some(real) = value.as_f64() => units::number(real),
            (_, None) => "-".to_owned(),
            (Kind::Level, Some(whole)) => units::signed(whole),
            (Kind::Bytes, Some(bytes)) => units::bytes(bytes as u64),
            (Kind::Id, Some(id)) => id.to_string(),
            (Kind::Duration, Some(nanos)) => units::duration(nanos as u64),
            (Kind::Instant, Some(nanos)) => units::instant(nanos),
            (Kind::Count, Some(count)) => units::count(count as u64),
        }
    }
}

/// A column as people see it.
#[derive(Clone, Copy, Debug)]
pub struct Heading {
    pub title: &'static str,
    pub kind: Kind,
}

impl Heading {
    pub fn is_numeric(self) -> bool {
        !matches!(self.kind, Kind::Text(_))
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, clap::ValueEnum)]
pub enum ReportFormat {
    #[default]
    Table,
    Json,
    Csv,
}

/// Rows are made as they are written, so a million take no more memory than one. `Rows` is cloned for each pass.
pub struct Table<R, Rows> {
    columns: Vec<Column<R>>,
    rows: Rows,
}

impl<R: Row, Rows: IntoIterator<Item = R> + Clone> Table<R, Rows> {
    pub fn of(rows: Rows) -> Self {
        Table { columns: R::columns(), rows }
    }

    /// Hides the column with this title from people unless `is_shown`, as when the trace has no data for it.
    pub fn showing(mut self, title: &str, is_shown: bool) -> Self {
        if !is_shown {
            for column in self.columns.iter_mut().filter(|column| column.title == Some(title)) {
                column.title = None;
            }
        }
        self
    }

    pub fn write(&self, format: ReportFormat, out: &mut dyn Write) -> io::Result<()> {
        match format {
            ReportFormat::Table => self.text_lines().try_for_each(|line| writeln!(out, "{line}")),
            ReportFormat::Json | ReportFormat::Csv => self.write_for_programs(format, out),
        }
    }

    /// For each row, its keys and values.
    fn records(&self) -> impl Iterator<Item = impl Iterator<Item = (&'static str, Value)>> {
        let fields =
            |row: R| self.columns.iter().filter_map(move |column| Some((column.key?, (column.value)(&row))));
        self.rows.clone().into_iter().map(fields)
    }

    pub fn to_json(&self) -> Value {
        self.records().map(Value::from_iter).collect()
    }

    fn write_for_programs(&self, format: ReportFormat, out: &mut dyn Write) -> io::Result<()> {
        let mut writer = RowWriter::start(format, &self.columns, out)?;
        for row in self.rows.clone() {
            writer.write(&self.columns, &row)?;
        }
        writer.finish()
    }

    pub fn to_text(&self) -> String {
        self.text_lines().map(|line| line + "\n").collect()
    }

    pub fn headings(&self) -> Vec<Heading> {
        let heading = |column: &Column<R>| Some(Heading { title: column.title?, kind: column.kind });
        self.columns.iter().filter_map(heading).collect()
    }

    /// For each row, the formatted cell under each heading.
    pub fn cells(&self) -> impl Iterator<Item = Vec<String>> {
        let shown = self.columns.iter().filter(|column| column.title.is_some());
        self.rows
            .clone()
            .into_iter()
            .map(move |row| shown.clone().map(|column| column.format_cell(&row)).collect())
    }

    fn text_lines(&self) -> impl Iterator<Item = String> {
        aligned(self.headings(), || self.cells())
    }
}

/// Writes rows as they come, for a source that cannot produce them twice.
pub enum RowWriter<'a> {
    Json {
        out: &'a mut dyn Write,
        is_empty: bool,
    },
    Csv(Box<csv::Writer<&'a mut dyn Write>>),
    /// Each column starts at its usual width, and widens when a cell needs more.
    Text {
        out: &'a mut dyn Write,
        widths: Vec<usize>,
    },
}

/// Extracts the I/O error, so that callers can recognise a closed pipe. The csv crate's own conversion hides its
/// kind.
fn into_io_error(error: csv::Error) -> io::Error {
    match error.into_kind() {
        csv::ErrorKind::Io(error) => error,
        other => io::Error::other(format!("{other:?}")),
    }
}

/// Writes one line of text with `cell` for each titled column, and widens `widths` to fit.
fn write_line<R>(
    out: &mut dyn Write,
    columns: &[Column<R>],
    widths: &mut [usize],
    cell: impl Fn(&Column<R>) -> String,
) -> io::Result<()> {
    let pad = |(column, width): (&Column<R>, &mut usize)| {
        let text = cell(column);
        *width = text.width().max(*width);
        let align_right = !matches!(column.kind, Kind::Text(_));
        padded(&text, *width, align_right)
    };
    let cells: Vec<String> =
        columns.iter().zip(widths).filter(|(column, _)| column.title.is_some()).map(pad).collect();
    writeln!(out, "{}", cells.join("  ").trim_end())
}

impl<'a> RowWriter<'a> {
    /// Writes the header, if the format has one.
    pub fn start<R>(
        format: ReportFormat,
        columns: &[Column<R>],
        out: &'a mut dyn Write,
    ) -> io::Result<RowWriter<'a>> {
        Ok(match format {
            ReportFormat::Json => RowWriter::Json { out, is_empty: true },
            ReportFormat::Csv => {
                let mut writer = csv::Writer::from_writer(out);
                writer.write_record(columns.iter().filter_map(|column| column.key)).map_err(into_io_error)?;
                RowWriter::Csv(Box::new(writer))
            }
            ReportFormat::Table => {
                const MAX_TEXT_WIDTH: usize = 24;
                const NUMBER_WIDTH: usize = 7;
                let initial_width = |column: &Column<R>| match column.kind {
                    Kind::Text(width) => width.min(MAX_TEXT_WIDTH),
                    Kind::Instant => "10.123456789 s".len(),
                    _ => NUMBER_WIDTH,
                };
                let mut widths: Vec<usize> = columns.iter().map(initial_width).collect();
                write_line(out, columns, &mut widths, |column| column.title.unwrap_or_default().to_owned())?;
                RowWriter::Text { out, widths }
            }
        })
    }

    pub fn write<R>(&mut self, columns: &[Column<R>], row: &R) -> io::Result<()> {
        let fields = columns.iter().filter_map(|column| Some((column.key?, (column.value)(row))));
        match self {
            RowWriter::Json { out, is_empty } => {
                let is_pretty = true;
                let object = json_text(&Value::from_iter(fields), is_pretty).replace('\n', "\n  ");
                let separator = if *is_empty { "[" } else { "," };
                *is_empty = false;
                write!(out, "{separator}\n  {object}")
            }
            RowWriter::Csv(writer) => {
                writer.write_record(fields.map(|(_, value)| csv_cell(&value))).map_err(into_io_error)
            }
            RowWriter::Text { out, widths } => {
                write_line(*out, columns, widths, |column| column.format_cell(row))
            }
        }
    }

    pub fn finish(self) -> io::Result<()> {
        match self {
            RowWriter::Json { out, is_empty } => out.write_all(if is_empty { b"[]\n" } else { b"\n]\n" }),
            RowWriter::Csv(mut writer) => writer.flush(),
            RowWriter::Text { .. } => Ok(()),
        }
    }
}

/// The lines of a text table: the titles, then each row. `rows` is called twice, first to find each column's widest
/// cell.
pub fn aligned<Cells: Iterator<Item = Vec<String>>>(
    headings: Vec<Heading>,
    rows: impl Fn() -> Cells,
) -> impl Iterator<Item = String> {
    let mut widths: Vec<usize> = headings.iter().map(|heading| heading.title.width()).collect();
    for cells in rows() {
        for (width, cell) in widths.iter_mut().zip(cells) {
            *width = cell.width().max(*width);
        }
    }
    let titles: Vec<String> = headings.iter().map(|heading| heading.title.to_owned()).collect();
    [titles].into_iter().chain(rows()).map(move |cells| {
        let pad = |index: usize| padded(&cells[index], widths[index], headings[index].is_numeric());
        (0..headings.len()).map(pad).collect::<Vec<String>>().join("  ").trim_end().to_owned()
    })
}

/// A value as CSV text. Arrays and objects become JSON.
pub fn csv_cell(value: &Value) -> String {
    match value {
        Value::Null => String::new(),
        Value::String(text) => spreadsheet_safe(text),
        other => {
            let is_pretty = false;
            json_text(other, is_pretty)
        }
    }
}
