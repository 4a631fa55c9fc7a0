//! Draws a table in a panel: a heading, the columns' titles, the rows on screen, and a footer.

use ratatui::buffer::Buffer;
use ratatui::layout::Rect;
use ratatui::style::{Style, Stylize};
use ratatui::widgets::{Paragraph, Widget, Wrap};
use unicode_width::UnicodeWidthStr;

use super::canvas::ScreenRow;
use crate::report::table::{Heading, Kind};
use crate::report::text::{padded, shortened_within};
use crate::ui::theme;

/// The spaces between columns.
const GAP: usize = 2;

pub struct TableView<'a> {
    /// The line above the table.
    pub heading: &'a str,
    /// `3 of 100`, if not all rows are on screen.
    pub position: Option<String>,
    /// The columns' titles and kinds.
    pub headings: &'a [Heading],
    /// The title of the column that the rows are sorted by.
    pub sorted_by: &'a str,
    /// The cells of the rows on screen.
    pub rows: Vec<Vec<String>>,
    /// An index into `rows`.
    pub chosen: usize,
    pub footer: Option<&'a str>,
}

struct FittedColumn {
    /// The column's index in a row.
    index: usize,
    heading: Heading,
    width: usize,
}

/// The columns that fit in `room`. Numeric columns are dropped from the right, but never the sorted one.
fn fitted(view: &TableView, room: usize) -> Vec<FittedColumn> {
    let measure = |(index, &heading): (usize, &Heading)| {
        let widest = view.rows.iter().map(|row| row[index].width()).max().unwrap_or(0);
        let width = match heading.kind {
            Kind::Text(max_width) => widest.min(max_width),
            Kind::Duration => widest.max(7),
            _ => widest,
        };
        let sort_arrow_width = if heading.title == view.sorted_by { 1 } else { 0 };
        FittedColumn { index, heading, width: width.max(heading.title.len() + sort_arrow_width) }
    };
    let mut columns: Vec<FittedColumn> = view.headings.iter().enumerate().map(measure).collect();
    let used = |columns: &[FittedColumn]| columns.iter().map(|column| column.width + GAP).sum::<usize>();
    let is_droppable =
        |column: &FittedColumn| column.heading.title != view.sorted_by && column.heading.is_numeric();
    // `used` counts a gap after the last column too, which needs no room.
    while used(&columns) > room + GAP
        && let Some(dropped) = columns.iter().rposition(is_droppable)
    {
        columns.remove(dropped);
    }
    let spare_room = (room + GAP).saturating_sub(used(&columns));
    if let Some(last) = columns.last_mut().filter(|column| !column.heading.is_numeric()) {
        last.width += spare_room;
    }
    columns
}

pub fn draw(view: &TableView, area: Rect, buffer: &mut Buffer) {
    let mut top = ScreenRow::of(area, 0, buffer);
    let end = top.write(0, view.heading, Style::new().bold());
    if let Some(position) = &view.position {
        top.line_at_right(end, &position.as_str().fg(theme::DIM).into());
    }
    if !view.rows.is_empty() {
        draw_rows(view, area, buffer);
    }
    if let Some(footer) = view.footer {
        // The heading takes a line, and so do the columns' titles if there are rows.
        let lines_above_rows = if view.rows.is_empty() { 1 } else { 2 };
        let used = (view.rows.len() + lines_above_rows).min(area.height.into()) as u16;
        let rest = Rect { y: area.y + used, height: area.height - used, ..area };
        Paragraph::new(footer).wrap(Wrap { trim: false }).render(rest, buffer);
    }
}

fn draw_rows(view: &TableView, area: Rect, buffer: &mut Buffer) {
    let dim = Style::new().fg(theme::DIM);
    let accent = Style::new().fg(theme::ACCENT);
    let mut x = 1;
    for FittedColumn { index, heading, width } in fitted(view, usize::from(area.width).saturating_sub(1)) {
        let (title, style) = if heading.title == view.sorted_by {
            (format!("▾{}", heading.title), dim.bold())
        } else {
            (heading.title.to_owned(), dim)
        };
        ScreenRow::of(area, 1, buffer).write(x, &padded(&title, width, heading.is_numeric()), style);
        // The last column is prose, and the others are names.
        let is_last = index + 1 == view.headings.len();
        for (number, row) in view.rows.iter().enumerate() {
            let text = if is_last { row[index].clone() } else { shortened_within(&row[index], width) };
            let style = match text.as_str() {
                _ if number == view.chosen => accent.bold(),
                "0" | "-" => dim,
                _ => Style::new(),
            };
            ScreenRow::of(area, 2 + number, buffer).write(
                x,
                &padded(&text, width, heading.is_numeric()),
                style,
            );
        }
        x += width + GAP;
    }
    ScreenRow::of(area, 2 + view.chosen, buffer).put(0, '▌', accent);
}
